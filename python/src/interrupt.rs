//! Work that Ctrl-C can cut short.
//!
//! Python hears a signal only between its own instructions, and the engine cannot be stopped from
//! outside. So long work gets a thread of its own, which the caller abandons if it is interrupted.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use callpipe::engine::with_own_thread;
use pyo3::prelude::*;

use crate::errors::error;

const PATIENCE: Duration = Duration::from_millis(50);

/// A pass may catch the exception that should end it, or be in a call that does not see it.
const MOST_ATTEMPTS: usize = 40;

/// What a caller and its thread know of each other.
#[derive(Default)]
struct Watch {
    is_abandoned: AtomicBool,
    is_in_python: AtomicBool,
    /// Python's number for the thread.
    thread: AtomicU64,
}

thread_local! {
    static WATCH: OnceCell<Arc<Watch>> = const { OnceCell::new() };
}

/// Runs `work`, and every pass within it, on one new thread.
pub fn interruptible<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let watch = Arc::new(Watch::default());
    let ((sender, receiver), shared) = (mpsc::channel(), watch.clone());
    thread::Builder::new().spawn(move || {
        with_own_thread(move || {
            _ = WATCH.with(|own| own.set(shared));
            _ = sender.send(work());
        })
    })?;
    let receiver = Mutex::new(receiver);
    loop {
        match py.detach(|| receiver.lock().unwrap().recv_timeout(PATIENCE)) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Disconnected) => return Err(error("callpipe panicked")),
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| watch.abandon(py))?
            }
        }
    }
}

impl Watch {
    /// Gets the thread out of Python for good, since the interpreter may be about to end.
    fn abandon(&self, py: Python) {
        self.is_abandoned.store(true, SeqCst);
        for _ in 0..MOST_ATTEMPTS {
            if !self.is_in_python.load(SeqCst) {
                return;
            }
            let passes = py.import("callpipe._passes");
            _ = passes.and_then(|it| it.call_method1("interrupt", (self.thread.load(SeqCst),)));
            py.detach(|| thread::sleep(PATIENCE));
        }
    }
}

/// Runs `work` with the interpreter, unless nobody waits for this thread any more.
pub fn attach<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    let Some(watch) = WATCH.with(|watch| watch.get().cloned()) else {
        return Some(Python::attach(work));
    };
    let work = |py: Python| {
        let number = py
            .import("threading")
            .and_then(|it| it.call_method0("get_ident")?.extract());
        watch.thread.store(number.unwrap_or_default(), SeqCst);
        work(py)
    };
    let was_in_python = watch.is_in_python.swap(true, SeqCst);
    let result = (!watch.is_abandoned.load(SeqCst)).then(|| Python::attach(work));
    watch.is_in_python.store(was_in_python, SeqCst);
    result
}

/// Whether this thread is one that [`interruptible`] has started.
pub fn has_caller() -> bool {
    WATCH.with(|watch| watch.get().is_some())
}
