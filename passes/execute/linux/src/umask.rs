//! The mask that a guest's new files are made under.
//!
//! The host applies callpipe's own mask to them, and all of callpipe's threads share that. So a
//! guest starts with the same mask, and if it chooses a laxer one, the lost bits are put back.

use std::sync::LazyLock;

use rustix::fs::Mode;
use rustix::process::umask;

/// A mask can be read only by replacing it. What another thread makes meanwhile is private.
static HOST_MASK: LazyLock<Mode> = LazyLock::new(|| {
    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    mask
});

/// The guest's mask, once it has set one.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Umask(Option<Mode>);

impl Umask {
    /// The system call.
    pub fn replace(&mut self, mask: u64) -> u64 {
        let old = self.0.replace(Mode::from_raw_mode((mask & 0o777) as _));
        old.unwrap_or(*HOST_MASK).bits().into()
    }

    /// The mode to make a file with, and the bits of it that the host will take away.
    pub fn apply(&self, wanted: Mode) -> (Mode, u32) {
        match self.0 {
            Some(mask) => (wanted - mask, ((wanted - mask) & *HOST_MASK).bits() as _),
            None => (wanted, 0),
        }
    }
}
