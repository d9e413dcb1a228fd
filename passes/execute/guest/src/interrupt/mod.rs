//! Ctrl-C, and the terminal's other keys, while a guest runs.

#[cfg_attr(target_family = "wasm", path = "browser.rs")]
mod signals;

use crate::signal::Signal;
pub use signals::Interrupts;

/// A signal that callpipe has had on behalf of a guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupt {
    /// Which.
    pub signal: Signal,
    /// Whether a key has caused it, rather than `kill`.
    pub is_from_terminal: bool,
}

impl Interrupt {
    /// Those of Ctrl-C, Ctrl-\ and Ctrl-Z.
    pub const SIGNALS: [Signal; 3] = [Signal::INTERRUPT, Signal::QUIT, Signal::SUSPEND];
}
