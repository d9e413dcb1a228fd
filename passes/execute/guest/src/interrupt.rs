//! Ctrl-C while a guest runs.
//!
//! The host's signal only sets a flag, which the machine looks at between instructions. It is
//! passed on to the guest's thread, so that a system call in which that is waiting returns.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

static IS_PENDING: AtomicBool = AtomicBool::new(false);

/// The guest's thread, or zero.
static RECEIVER: AtomicUsize = AtomicUsize::new(0);

/// While this lives, Ctrl-C goes to the thread that made it.
#[derive(Debug)]
pub struct Interrupts {
    previous: libc::sighandler_t,
}

fn this_thread() -> usize {
    // SAFETY: this has no preconditions, and may be called in a signal handler.
    unsafe { libc::pthread_self() as usize }
}

/// Sets what the signal does, and returns what it did. System calls are not restarted.
fn set_handler(handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and `handler` is `handle` or an earlier one.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = handler;
        // Translated code runs on a stack that may be full.
        action.sa_flags = libc::SA_ONSTACK;
        libc::sigaction(libc::SIGINT, &action, ptr::from_mut(&mut previous));
        previous.sa_sigaction
    }
}

extern "C" fn handle(_: libc::c_int) {
    match RECEIVER.load(Relaxed) {
        0 => {}
        receiver if receiver == this_thread() => IS_PENDING.store(true, Relaxed),
        // SAFETY: guests run on the engine's threads, which last as long as the process.
        receiver => _ = unsafe { libc::pthread_kill(receiver as libc::pthread_t, libc::SIGINT) },
    }
}

impl Interrupts {
    /// `None` if another guest has them, or if the signal is ignored, as in a background job.
    pub fn catch() -> Option<Interrupts> {
        RECEIVER
            .compare_exchange(0, this_thread(), Relaxed, Relaxed)
            .ok()?;
        let previous = set_handler(handle as *const () as libc::sighandler_t);
        Some(Interrupts { previous }).filter(|_| previous != libc::SIG_IGN)
    }

    /// Whether one has come since the last call.
    #[inline]
    pub fn take(&self) -> bool {
        IS_PENDING.load(Relaxed) && IS_PENDING.swap(false, Relaxed)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        set_handler(self.previous);
        RECEIVER.store(0, Relaxed);
    }
}
