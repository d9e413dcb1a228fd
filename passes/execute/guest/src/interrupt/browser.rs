//! What stands in for the module `signals` in a browser, which has none to catch.

use super::Interrupt;

impl Interrupt {
    /// A page has no shell to return to, so the guest goes on at once.
    pub fn suspend_host() {}
}

/// There is never one of these.
#[derive(Debug)]
pub enum Interrupts {}

impl Interrupts {
    /// `None`.
    pub fn catch() -> Option<Interrupts> {
        None
    }

    /// `None`.
    pub fn catch_all() -> Option<Interrupts> {
        None
    }

    /// Cannot be called.
    pub fn take(&self) -> Option<Interrupt> {
        match *self {}
    }
}
