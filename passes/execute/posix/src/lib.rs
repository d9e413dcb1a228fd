//! The part of POSIX that the simulated Linux asks of its host, for a browser, which has none.
//!
//! The names and signatures are those of `rustix` and `cap-std`, so the system calls are written
//! once and a browser's build only imports this crate in their place. Files are kept in memory.
//! The standard streams and the clock are those of the engine's `Host`.
//!
//! For any other target the crate is empty.
#![cfg(target_family = "wasm")]

pub mod fd;
pub mod folder;
pub mod fs;
pub mod io;
mod node;

/// The standard streams.
pub mod stdio {
    use std::sync::LazyLock;

    use crate::fd::{BorrowedFd, OwnedFd};
    use crate::fs::OFlags;
    use crate::node::{Contents, Node};

    static STREAMS: LazyLock<[OwnedFd; 3]> = LazyLock::new(|| {
        let stream = |number| Node::new(Contents::Stream(number), 0o600);
        [0, 1, 2].map(|number| OwnedFd::new(stream(number), OFlags::RDWR))
    });

    pub fn stdin() -> BorrowedFd<'static> {
        &STREAMS[0]
    }

    pub fn stdout() -> BorrowedFd<'static> {
        &STREAMS[1]
    }

    pub fn stderr() -> BorrowedFd<'static> {
        &STREAMS[2]
    }
}

/// The standard streams are a terminal of the usual size.
pub mod termios {
    use crate::fd::BorrowedFd;
    use crate::node::Contents;

    pub struct Winsize {
        pub ws_row: u16,
        pub ws_col: u16,
    }

    pub fn isatty(file: BorrowedFd) -> bool {
        matches!(file.node().state().contents, Contents::Stream(_))
    }

    pub fn tcgetwinsize(_: BorrowedFd) -> crate::io::Result<Winsize> {
        Ok(Winsize {
            ws_row: 24,
            ws_col: 80,
        })
    }
}

pub mod process {
    use crate::fs::Mode;

    /// The usual mask, which cannot be changed.
    pub fn umask(_: Mode) -> Mode {
        Mode::from_raw_mode(crate::node::UMASK)
    }
}

/// Names as bytes.
pub mod ffi {
    use std::ffi::OsStr;

    pub trait OsStrExt {
        fn from_bytes(name: &[u8]) -> &Self;
    }

    impl OsStrExt for OsStr {
        /// A name must be UTF-8 here. Any other becomes one that no file may have.
        fn from_bytes(name: &[u8]) -> &OsStr {
            OsStr::new(str::from_utf8(name).unwrap_or("\0"))
        }
    }
}

/// Lets time pass. A worker that shares no memory has nothing to block on, so it spins.
pub fn sleep(duration: std::time::Duration) {
    let start = callpipe_core::host::Instant::now();
    while start.elapsed() < duration {}
}
