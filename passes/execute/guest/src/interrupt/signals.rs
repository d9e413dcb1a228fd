//! Catches the host's signals.
//!
//! The host's signal only sets a flag, which the machine looks at between instructions. It is
//! passed on to the guest's thread, so that a system call in which that is waiting returns.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

use libc::c_int;

use super::Interrupt;
use crate::terminal::hand_back_during;

/// The host's numbers for [`Interrupt::SIGNALS`].
const HOST_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP];

/// Two bits for each of those: it has come from a process, and it has come from the terminal.
static PENDING: AtomicU8 = AtomicU8::new(0);

/// The guest's thread, or zero.
static RECEIVER: AtomicUsize = AtomicUsize::new(0);

/// This one does nothing by default, so it serves to end a wait of that thread.
const NUDGE: c_int = libc::SIGURG;

impl Interrupt {
    /// Stops callpipe, as Ctrl-Z would have, until it is continued.
    pub fn suspend_host() {
        // SAFETY: all zeros is the default action, and the one before is put back.
        hand_back_during(|| unsafe {
            let previous = set_action(libc::SIGTSTP, &mem::zeroed());
            libc::raise(libc::SIGTSTP);
            set_action(libc::SIGTSTP, &previous);
        });
    }
}

/// While this lives, those signals go to the thread that made it.
#[derive(Debug)]
pub struct Interrupts {
    previous: Vec<(c_int, libc::sigaction)>,
}

fn this_thread() -> usize {
    // SAFETY: this has no preconditions, and may be called in a signal handler.
    unsafe { libc::pthread_self() as usize }
}

/// Sets what the signal does, and returns what it did.
fn set_action(signal: c_int, action: &libc::sigaction) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and the handler is `handle` or an earlier one.
    unsafe {
        let mut previous = mem::zeroed();
        libc::sigaction(signal, action, ptr::from_mut(&mut previous));
        previous
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let Some(index) = HOST_SIGNALS.iter().position(|&known| known == signal) else {
        return;
    };
    // SAFETY: the kernel passes this structure to a handler with `SA_SIGINFO`.
    let is_from_terminal = unsafe { (*info).si_code > 0 && (*info).si_pid() == 0 };
    PENDING.fetch_or(1 << (2 * index + usize::from(is_from_terminal)), Relaxed);
    let receiver = RECEIVER.load(Relaxed);
    if receiver != 0 && receiver != this_thread() {
        // SAFETY: guests run on the engine's threads, which last as long as the process.
        unsafe { libc::pthread_kill(receiver as libc::pthread_t, NUDGE) };
    }
}

impl Interrupts {
    /// Catches Ctrl-C. `None` if another guest has it.
    pub fn catch() -> Option<Interrupts> {
        Interrupts::catch_each(&HOST_SIGNALS[..1])
    }

    /// The same for all of [`Interrupt::SIGNALS`].
    pub fn catch_all() -> Option<Interrupts> {
        Interrupts::catch_each(&HOST_SIGNALS)
    }

    fn catch_each(signals: &[c_int]) -> Option<Interrupts> {
        RECEIVER
            .compare_exchange(0, this_thread(), Relaxed, Relaxed)
            .ok()?;
        // SAFETY: all zeros is a valid `sigaction`.
        let mut action: libc::sigaction = unsafe { mem::zeroed() };
        action.sa_sigaction = handle as *const () as libc::sighandler_t;
        // System calls are not restarted. Translated code runs on a stack that may be full.
        action.sa_flags = libc::SA_ONSTACK | libc::SA_SIGINFO;
        let mut previous = Vec::new();
        for &signal in signals.iter().chain(&[NUDGE]) {
            let before = set_action(signal, &action);
            // One that is ignored, as in a background job, stays so.
            if before.sa_sigaction == libc::SIG_IGN && signal != NUDGE {
                set_action(signal, &before);
            }
            previous.push((signal, before));
        }
        Some(Interrupts { previous })
    }

    /// One that has come since it was last taken.
    #[inline]
    pub fn take(&self) -> Option<Interrupt> {
        let bit = PENDING.load(Relaxed).trailing_zeros();
        let &signal = Interrupt::SIGNALS.get(bit as usize / 2)?;
        PENDING.fetch_and(!(1 << bit), Relaxed);
        Some(Interrupt {
            signal,
            is_from_terminal: bit % 2 == 1,
        })
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        for (signal, action) in &self.previous {
            set_action(*signal, action);
        }
        RECEIVER.store(0, Relaxed);
    }
}
