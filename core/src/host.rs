//! What the engine needs of the machine that it runs on: files, a clock, randomness and the
//! standard streams.
//!
//! An operating system supplies them through the standard library. In a browser that has none,
//! so the program that embeds callpipe registers a [`Host`].

use std::io;
use std::path::Path;
use std::time::Duration;

#[cfg(not(target_family = "wasm"))]
pub use std::time::Instant;

/// Whether this is a browser, which has one thread, and no processes or sockets.
pub const IS_BROWSER: bool = cfg!(target_family = "wasm");

/// What stands in for the operating system in a browser. Nothing uses it elsewhere.
pub struct Host {
    /// The time since 1970. It never goes back.
    pub now: fn() -> Duration,
    /// Fills a buffer with random bytes.
    pub random: fn(&mut [u8]),
    /// The whole of a file, if there is one.
    pub read_file: fn(&Path) -> Option<Vec<u8>>,
    /// Makes or replaces a file.
    pub write_file: fn(&Path, &[u8]),
    /// Reads from standard input, and says how many bytes there were.
    pub read_input: fn(&mut [u8]) -> usize,
    /// Writes to descriptor 1 or 2.
    pub write_output: fn(u8, &[u8]),
}

inventory::collect!(Host);

impl Host {
    /// The registered one.
    pub fn get() -> &'static Host {
        (inventory::iter::<Host>().next()).expect("a program for browsers registers a `Host`")
    }
}

/// The time since 1970.
pub fn now() -> Duration {
    match IS_BROWSER {
        true => (Host::get().now)(),
        false => std::time::UNIX_EPOCH.elapsed().unwrap_or_default(),
    }
}

/// How many bytes of addresses the process may use, if `ulimit -v` has set that.
pub fn address_limit() -> Option<u64> {
    cfg_select! {
        target_family = "wasm" => None,
        _ => rustix::process::getrlimit(rustix::process::Resource::As).current,
    }
}

/// The whole of a file.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    match IS_BROWSER {
        true => Ok((Host::get().read_file)(path).ok_or(io::ErrorKind::NotFound)?),
        false => std::fs::read(path),
    }
}

/// callpipe's own standard error.
pub fn standard_error() -> Box<dyn io::Write + Send> {
    struct OfHost;

    impl io::Write for OfHost {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            (Host::get().write_output)(2, bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    match IS_BROWSER {
        true => Box::new(OfHost),
        false => Box::new(io::stderr()),
    }
}

/// A moment, for measuring how long something takes.
#[cfg(target_family = "wasm")]
#[derive(Clone, Copy, Debug)]
pub struct Instant(Duration);

#[cfg(target_family = "wasm")]
impl Instant {
    /// The present one.
    pub fn now() -> Instant {
        Instant(now())
    }

    /// The time since.
    pub fn elapsed(&self) -> Duration {
        now().saturating_sub(self.0)
    }
}
