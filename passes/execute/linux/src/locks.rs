//! File locks. They are the host's, so a guest's database is safe from other processes.
//!
//! To the host, the processes of a run are one. So their record locks are also kept in a list here.
#![allow(unsafe_code)]

use std::ops::Range;
use std::time::Duration;

use callpipe_guest::memory::Memory;
use rustix::fd::BorrowedFd;
use rustix::fs::FlockOperation;

use super::descriptors::OpenFile;
use super::errno::{Errno, Result, fail};
use super::status::FileId;
use super::waiting::{Cause, Wait};
use super::world::Id;
use super::{Kernel, read_fields, write_fields};

const WRITE: u64 = 1;
const UNLOCK: u64 = 2;

#[derive(Clone, Debug)]
pub(super) struct RecordLock {
    file: FileId,
    owner: Id,
    bytes: Range<u64>,
    kind: u64,
}

impl RecordLock {
    fn excludes(&self, other: &RecordLock) -> bool {
        (self.file == other.file && self.owner != other.owner)
            && (self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end)
            && (self.kind == WRITE || other.kind == WRITE)
    }
}

/// The bytes that the fields of a `struct flock` name.
fn locked_bytes(host: BorrowedFd, whence: u64, start: i64, length: i64) -> Result<Range<u64>> {
    let base = match whence {
        0 => 0,
        1 => rustix::fs::tell(host)? as i64,
        2 => rustix::fs::fstat(host)?.st_size,
        _ => return fail(Errno::INVAL),
    };
    let start = base.saturating_add(start);
    match (start.min(start.saturating_add(length)), length) {
        (..0, _) => fail(Errno::INVAL),
        (first, 0) => Ok(first as u64..u64::MAX),
        (first, _) => Ok(first as u64..first as u64 + length.unsigned_abs()),
    }
}

impl Kernel {
    /// Waits a while for a lock of the host's, without holding up other threads.
    fn try_again_soon<T>(&self) -> Result<T> {
        let deadline = self.uptime() + Duration::from_millis(10);
        Wait::new(Cause::FileLock, Some(deadline)).begin()
    }

    /// Makes the list say that this process has `new`, in place of what it had of those bytes.
    fn record(&self, new: RecordLock) {
        let world = &mut *self.world();
        let mut locks = Vec::new();
        for old in world.locks.drain(..) {
            if (old.file, old.owner) != (new.file, new.owner) {
                locks.push(old);
                continue;
            }
            let Range { start, end } = old.bytes;
            let sides = [
                start..end.min(new.bytes.start),
                start.max(new.bytes.end)..end,
            ];
            let kept = sides.into_iter().filter(|bytes| !bytes.is_empty());
            locks.extend(kept.map(|bytes| RecordLock { bytes, ..old }));
        }
        locks.extend((new.kind != UNLOCK).then_some(new));
        world.locks = locks;
        for process in world.processes.values_mut() {
            process.wake(|cause| matches!(cause, Cause::FileLock));
        }
    }

    /// Takes this process's locks on a file, or on all, off the list.
    pub(super) fn release_locks(&self, only: Option<&OpenFile>) {
        let locks = self.world().locks.clone();
        for lock in locks.into_iter().filter(|lock| lock.owner == self.process) {
            let id_of = |file: &OpenFile| FileId::of(file.host()?).ok();
            if only.is_none_or(|file| id_of(file) == Some(lock.file)) {
                self.record(RecordLock {
                    kind: UNLOCK,
                    ..lock
                });
            }
        }
    }

    /// `F_GETLK` (0), `F_SETLK` (1) or `F_SETLKW` (2) with the `struct flock64` at `address`.
    pub(super) fn record_lock(
        &self,
        memory: &mut Memory,
        file: &OpenFile,
        which: usize,
        address: u64,
    ) -> Result {
        let host = file.host_in_sandbox()?;
        let [kind, whence] = read_fields(memory, address, 2)?;
        let [start, length] = read_fields(memory, address + 8, 8)?;
        let wanted = RecordLock {
            file: FileId::of(host)?,
            owner: self.process,
            bytes: locked_bytes(host, whence, start as i64, length as i64)?,
            kind,
        };
        let rival = self
            .world()
            .locks
            .iter()
            .find(|it| it.excludes(&wanted))
            .cloned();
        match (rival.filter(|_| kind != UNLOCK), which) {
            (None, _) => {}
            (
                Some(RecordLock {
                    bytes, kind, owner, ..
                }),
                0,
            ) => {
                let length = if bytes.end == u64::MAX {
                    0
                } else {
                    bytes.end - bytes.start
                };
                write_fields(memory, address, 2, &[kind, 0])?;
                return write_fields(memory, address + 8, 8, &[bytes.start, length, owner.into()]);
            }
            (Some(_), 1) => return fail(Errno::AGAIN),
            (Some(_), _) => return Wait::new(Cause::FileLock, None).begin(),
        }
        self.lock_on_host(memory, host, wanted, which, address)
    }

    /// In a browser no other process can hold a lock.
    #[cfg(target_family = "wasm")]
    fn lock_on_host(
        &self,
        memory: &mut Memory,
        _: BorrowedFd,
        wanted: RecordLock,
        which: usize,
        address: u64,
    ) -> Result {
        match which {
            _ if wanted.kind > UNLOCK => return fail(Errno::INVAL),
            0 => return write_fields(memory, address, 2, &[UNLOCK]),
            _ => self.record(wanted),
        }
        Ok(0)
    }

    /// The rest of [`Kernel::record_lock`], once no process of the run is in the way.
    #[cfg(not(target_family = "wasm"))]
    fn lock_on_host(
        &self,
        memory: &mut Memory,
        host: BorrowedFd,
        wanted: RecordLock,
        which: usize,
        address: u64,
    ) -> Result {
        use std::os::fd::AsRawFd;
        let kinds = [libc::F_RDLCK, libc::F_WRLCK, libc::F_UNLCK].map(|kind| kind as libc::c_short);
        let waits = if self.is_alone() {
            libc::F_SETLKW
        } else {
            libc::F_SETLK
        };
        let command = [libc::F_GETLK, libc::F_SETLK, waits][which];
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
            let error = std::io::Error::last_os_error();
            return match Errno::from_io_error(&error) {
                Some(Errno::AGAIN | Errno::ACCESS) if which == 2 => self.try_again_soon(),
                _ => Err(error.into()),
            };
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
        } else {
            self.record(wanted);
        }
        Ok(0)
    }

    pub(super) fn flock(&mut self, descriptor: u64, operation: u64) -> Result {
        const NONBLOCKING: u64 = 4;
        let kind = match operation {
            1 if self.is_alone() => FlockOperation::LockShared,
            2 if self.is_alone() => FlockOperation::LockExclusive,
            1 | 5 => FlockOperation::NonBlockingLockShared,
            2 | 6 => FlockOperation::NonBlockingLockExclusive,
            8 | 12 => FlockOperation::Unlock,
            _ => return fail(Errno::INVAL),
        };
        match rustix::fs::flock(self.descriptors.get(descriptor)?.host_in_sandbox()?, kind) {
            Err(Errno::AGAIN) if operation & NONBLOCKING == 0 => self.try_again_soon(),
            result => Ok(result.map(|()| 0)?),
        }
    }
}
