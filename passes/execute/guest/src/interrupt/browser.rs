//! What stands in for the module `signals` in a browser, which has none to catch. There the
//! program that embeds callpipe may end a guest, from within one of the guest's own calls.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Interrupt;
use crate::signal::Signal;

static IS_KILLED: AtomicBool = AtomicBool::new(false);

impl Interrupt {
    /// A page has no shell to return to, so the guest goes on at once.
    pub fn suspend_host() {}
}

/// Hears of [`Interrupts::kill`].
#[derive(Debug)]
pub struct Interrupts(());

impl Interrupts {
    /// Starts to listen.
    pub fn catch() -> Option<Interrupts> {
        IS_KILLED.store(false, Relaxed);
        Some(Interrupts(()))
    }

    /// The same.
    pub fn catch_all() -> Option<Interrupts> {
        Self::catch()
    }

    /// Ends the guest that is listening, before its next instruction.
    pub fn kill() {
        IS_KILLED.store(true, Relaxed);
    }

    /// The signal, if one has come since the last call.
    #[inline]
    pub fn take(&self) -> Option<Interrupt> {
        IS_KILLED.swap(false, Relaxed).then_some(Interrupt {
            signal: Signal::KILL,
            is_from_terminal: false,
        })
    }
}
