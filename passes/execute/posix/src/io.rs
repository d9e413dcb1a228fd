//! Errors, reading and writing.

use std::{fmt, io};

use callpipe_core::host::Host;

use crate::fd::AsFd;
use crate::fs::OFlags;
use crate::node::Contents;

pub type Result<T> = std::result::Result<T, Errno>;

/// The reason why a call has failed. Only the guest's kernel gives these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Errno {
    ACCESS, AGAIN, BADF, BUSY, CHILD, DEADLK, DQUOT, EXIST, FAULT, FBIG, INTR, INVAL, IO, ISDIR, LOOP,
    MFILE, MLINK, NAMETOOLONG, NFILE, NODEV, NOENT, NOEXEC, NOLCK, NOMEM, NOSPC, NOSYS, NOTDIR,
    NOTEMPTY, NOTTY, NXIO, OPNOTSUPP, OVERFLOW, PERM, PIPE, RANGE, ROFS, SPIPE, SRCH, TIMEDOUT, TOOBIG,
    TXTBSY, XDEV,
}

impl Errno {
    pub fn from_io_error(error: &io::Error) -> Option<Errno> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "E{self:?}")
    }
}

impl std::error::Error for Errno {}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> io::Error {
        io::Error::other(errno)
    }
}

pub fn pread(file: impl AsFd, buffer: &mut [u8], position: u64) -> Result<usize> {
    let mut state = file.as_fd().node().state();
    let bytes = state.bytes()?;
    let rest = &bytes[position.min(bytes.len() as u64) as usize..];
    let count = rest.len().min(buffer.len());
    buffer[..count].copy_from_slice(&rest[..count]);
    Ok(count)
}

pub fn pwrite(file: impl AsFd, bytes: &[u8], position: u64) -> Result<usize> {
    let mut state = file.as_fd().node().state();
    let size = state.bytes()?.len() as u64;
    if !bytes.is_empty() {
        let all = state.resize(position.saturating_add(bytes.len() as u64).max(size))?;
        all[position as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    Ok(bytes.len())
}

pub fn read(file: impl AsFd, buffer: &mut [u8]) -> Result<usize> {
    let file = file.as_fd();
    if let Contents::Stream(_) = file.node().state().contents {
        return Ok((Host::get().read_input)(buffer));
    }
    let mut cursor = file.cursor();
    let count = pread(file, buffer, cursor.position)?;
    cursor.position += count as u64;
    Ok(count)
}

pub fn write(file: impl AsFd, bytes: &[u8]) -> Result<usize> {
    let file = file.as_fd();
    if let Contents::Stream(number) = file.node().state().contents {
        (Host::get().write_output)(number, bytes);
        return Ok(bytes.len());
    }
    let mut cursor = file.cursor();
    if cursor.flags.contains(OFlags::APPEND) {
        cursor.position = file.node().state().bytes()?.len() as u64;
    }
    let count = pwrite(file, bytes, cursor.position)?;
    cursor.position += count as u64;
    Ok(count)
}
