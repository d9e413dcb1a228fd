//! How a system call fails.

use std::io;

pub(super) use rustix::io::Errno;

use callpipe_guest::memory::MemoryFault;

use super::Stop;
use super::waiting::Wait;

/// Why a system call has no result.
#[derive(Debug)]
pub(super) enum Failure {
    /// An error for the guest, in the host's numbering until it is returned.
    Error(Errno),
    /// The guest does not go on.
    Stop(Stop),
    /// The call cannot finish yet.
    Wait(Box<Wait>),
}

pub(super) type Result<T = u64, E = Failure> = std::result::Result<T, E>;

pub(super) fn fail<T>(errno: Errno) -> Result<T> {
    Err(Failure::Error(errno))
}

pub(super) fn errno_of(failure: Failure) -> Errno {
    match failure {
        Failure::Error(errno) => errno,
        Failure::Stop(_) | Failure::Wait(_) => Errno::IO,
    }
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Failure {
        Failure::Error(errno)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        // The errors without a number are cap-std's refusals to leave a folder.
        Failure::Error(Errno::from_io_error(&error).unwrap_or(Errno::ACCESS))
    }
}

impl From<MemoryFault> for Failure {
    fn from(_: MemoryFault) -> Failure {
        Failure::Error(Errno::FAULT)
    }
}

/// The number that Linux gives the error (`asm-generic/errno.h`); `EIO` for an unexpected one.
pub(super) fn linux_number(errno: Errno) -> i64 {
    use Errno as E;
    #[rustfmt::skip]
    const NUMBERS: &[(Errno, i64)] = &[
        (E::PERM, 1), (E::NOENT, 2), (E::SRCH, 3), (E::INTR, 4), (E::NXIO, 6), (E::TOOBIG, 7),
        (E::NOEXEC, 8), (E::BADF, 9),
        (E::CHILD, 10), (E::AGAIN, 11), (E::NOMEM, 12), (E::ACCESS, 13), (E::FAULT, 14),
        (E::BUSY, 16), (E::EXIST, 17), (E::XDEV, 18), (E::NODEV, 19), (E::NOTDIR, 20),
        (E::ISDIR, 21), (E::INVAL, 22), (E::NFILE, 23), (E::MFILE, 24), (E::NOTTY, 25),
        (E::TXTBSY, 26), (E::FBIG, 27), (E::NOSPC, 28), (E::SPIPE, 29), (E::ROFS, 30),
        (E::MLINK, 31), (E::PIPE, 32), (E::RANGE, 34), (E::DEADLK, 35), (E::NAMETOOLONG, 36),
        (E::NOLCK, 37), (E::NOSYS, 38), (E::NOTEMPTY, 39), (E::LOOP, 40), (E::OVERFLOW, 75),
        (E::OPNOTSUPP, 95), (E::TIMEDOUT, 110), (E::DQUOT, 122),
    ];
    let row = NUMBERS.iter().find(|row| row.0 == errno);
    row.map_or(5, |row| row.1)
}
