//! File locks. They are the host's, so a guest's database is safe from other processes.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;

use callpipe_guest::memory::Memory;
use rustix::fs::FlockOperation;

use super::descriptors::OpenFile;
use super::errno::{Errno, Result, fail};
use super::{Kernel, read_fields, write_fields};

impl Kernel {
    /// `F_GETLK` (0), `F_SETLK` (1) or `F_SETLKW` (2) with the `struct flock64` at `address`.
    pub(super) fn record_lock(
        &self,
        memory: &mut Memory,
        file: &OpenFile,
        which: usize,
        address: u64,
    ) -> Result {
        let kinds = [libc::F_RDLCK, libc::F_WRLCK, libc::F_UNLCK].map(|kind| kind as libc::c_short);
        let command = [libc::F_GETLK, libc::F_SETLK, libc::F_SETLKW][which];
        let host = file.host_in_sandbox()?;
        let [kind, whence] = read_fields(memory, address, 2)?;
        let [start, length] = read_fields(memory, address + 8, 8)?;
        // SAFETY: `flock` holds only integers, for which zero is a value.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = *kinds.get(kind as usize).ok_or(Errno::INVAL)?;
        lock.l_whence = whence as _;
        lock.l_start = start as _;
        lock.l_len = length as _;
        // SAFETY: the descriptor is open, and each of the three commands takes one `flock`.
        if unsafe { libc::fcntl(host.as_raw_fd(), command, &raw mut lock) } < 0 {
            return Err(std::io::Error::last_os_error().into());
        }
        if command == libc::F_GETLK {
            let kind = kinds.iter().position(|&kind| kind == lock.l_type);
            write_fields(
                memory,
                address,
                2,
                &[kind.ok_or(Errno::IO)? as u64, lock.l_whence as u64],
            )?;
            // The holder's process number is 0, as for any process that the caller cannot see.
            write_fields(
                memory,
                address + 8,
                8,
                &[lock.l_start as u64, lock.l_len as u64, 0],
            )?;
        }
        Ok(0)
    }

    pub(super) fn flock(&mut self, descriptor: u64, operation: u64) -> Result {
        let operation = match operation {
            1 => FlockOperation::LockShared,
            2 => FlockOperation::LockExclusive,
            5 => FlockOperation::NonBlockingLockShared,
            6 => FlockOperation::NonBlockingLockExclusive,
            8 | 12 => FlockOperation::Unlock,
            _ => return fail(Errno::INVAL),
        };
        rustix::fs::flock(
            self.descriptors.get(descriptor)?.host_in_sandbox()?,
            operation,
        )?;
        Ok(0)
    }
}
