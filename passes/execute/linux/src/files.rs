//! Opening files, and the calls on open ones.

use std::cell::RefCell;
use std::io::{Read, SeekFrom};
use std::rc::Rc;

use callpipe_guest::Limit;
use callpipe_guest::memory::Memory;
use rustix::fd::OwnedFd;
use rustix::fs::{self, FileType, Mode, OFlags};

use super::descriptors::{Device, OpenFile, Stream, open};
use super::errno::{Errno, Failure, Result, fail};
use super::pipes::wait_for;
use super::polling::READABLE;
use super::sandbox::{Entry, Node, Purpose};
use super::{Kernel, MAX_CAPTURED, Signal, Stop, read_fields};

/// `read` or `write`: a descriptor, a buffer, its size and perhaps a position.
type Transfer = fn(&mut Kernel, &mut Memory, u64, u64, u64, Option<u64>) -> Result;

/// Permission bits for the host. Set-user-ID and set-group-ID are not the guest's to give.
pub(super) fn host_mode(mode: u64) -> Mode {
    Mode::from_raw_mode((mode & 0o1777) as _)
}

fn host_flags(flags: u64) -> OFlags {
    let access = match flags & open::ACCESS_MODE {
        open::READ_ONLY => OFlags::RDONLY,
        open::WRITE_ONLY => OFlags::WRONLY,
        _ => OFlags::RDWR,
    };
    let others = [
        (open::CREATE, OFlags::CREATE),
        (open::EXCLUSIVE, OFlags::EXCL),
        (open::TRUNCATE, OFlags::TRUNC),
        (open::APPEND, OFlags::APPEND),
        (open::NONBLOCK, OFlags::NONBLOCK),
        (open::DATA_SYNC, OFlags::SYNC),
        (open::DIRECTORY, OFlags::DIRECTORY),
    ];
    let wanted = others.into_iter().filter(|(bit, _)| flags & bit != 0);
    wanted.fold(access, |all, (_, flag)| all | flag)
}

/// The first `size` bytes of a file of the host's, or all that it has.
pub(super) fn read_start(file: &OwnedFd, size: u64) -> Result<Vec<u8>> {
    let (mut bytes, mut done) = (vec![0; size as usize], 0);
    while let count @ 1.. = rustix::io::pread(file, &mut bytes[done..], done as u64)? {
        done += count;
    }
    bytes.truncate(done);
    Ok(bytes)
}

impl Kernel {
    pub(super) fn openat(
        &mut self,
        memory: &Memory,
        at: u64,
        name: u64,
        flags: u64,
        mode: u64,
    ) -> Result {
        if flags & open::UNNAMED != 0 {
            // C libraries then fall back on a name that they unlink.
            return fail(Errno::OPNOTSUPP);
        }
        let must_create = !flags & (open::CREATE | open::EXCLUSIVE) == 0;
        let follows = flags & open::NO_FOLLOW == 0 && !must_create;
        let purpose = match flags & open::CREATE {
            0 => Purpose::Use { follows },
            _ => Purpose::Create { follows },
        };
        let path = self.path_at(memory, (at, name), purpose)?;
        let number = self.descriptors.first_free(0)?;
        let close_on_exec = flags & open::CLOSE_ON_EXEC != 0;
        let node = self.sandbox.node(&path)?;
        let folder = |host| Stream::Folder {
            host,
            place: RefCell::new(path.into()),
            listing: Default::default(),
        };
        let is_read_only = matches!(&node, Node::Entry(entry) if entry.is_read_only);
        let changes = open::ACCESS_MODE | open::CREATE | open::TRUNCATE;
        let stream = match node {
            _ if is_read_only && flags & changes != 0 => return fail(Errno::ROFS),
            Node::Entry(entry) => {
                let host = self.open_entry(&entry, host_flags(flags), host_mode(mode))?;
                match FileType::from_raw_mode(fs::fstat(&host)?.st_mode) {
                    FileType::Directory => folder(Some(host)),
                    _ => Stream::File(host.into()),
                }
            }
            _ if must_create => return fail(Errno::EXIST),
            Node::Passage if flags & open::ACCESS_MODE == open::READ_ONLY => folder(None),
            Node::Passage => return fail(Errno::ISDIR),
            _ if flags & open::DIRECTORY != 0 => return fail(Errno::NOTDIR),
            Node::Device(device) => Stream::Device(device),
            Node::Descriptor(old) => return self.descriptors.duplicate(old, 0, close_on_exec),
        };
        let only_for_opening =
            open::CREATE | open::EXCLUSIVE | open::TRUNCATE | open::CLOSE_ON_EXEC;
        let file = OpenFile::new(stream, flags & !only_for_opening);
        file.is_read_only.set(is_read_only);
        self.descriptors.set(number, file, close_on_exec)
    }

    fn open_entry(&self, entry: &Entry, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NOCTTY;
        let (mode, lost) = self.umask.apply(mode);
        // Only a file that this call has made may have its mode put right.
        if flags.contains(OFlags::CREATE)
            && lost != 0
            && let Ok(made) = fs::openat(&entry.folder, &entry.name, flags | OFlags::EXCL, mode)
        {
            // Some file systems have no modes.
            _ = fs::fchmod(&made, mode);
            return Ok(made);
        }
        Ok(fs::openat(&entry.folder, &entry.name, flags, mode)?)
    }

    pub(super) fn read(
        &mut self,
        memory: &mut Memory,
        descriptor: u64,
        buffer: u64,
        size: u64,
        position: Option<u64>,
    ) -> Result {
        self.open_for(descriptor, open::WRITE_ONLY)?;
        self.read_into(descriptor, memory.bytes_mut(buffer, size)?, position)
    }

    /// The file of a descriptor, unless it was opened with the access mode `wrong`.
    fn open_for(&mut self, descriptor: u64, wrong: u64) -> Result<Rc<OpenFile>> {
        let file = self.descriptors.get(descriptor)?;
        if file.access_mode() == wrong {
            return fail(Errno::BADF);
        }
        Ok(file)
    }

    pub(super) fn read_into(
        &mut self,
        descriptor: u64,
        buffer: &mut [u8],
        position: Option<u64>,
    ) -> Result {
        let file = self.open_for(descriptor, open::WRITE_ONLY)?;
        let count = match (&file.stream, file.host(), position) {
            (Stream::Folder { .. }, ..) => return fail(Errno::ISDIR),
            (Stream::Pipe(end), _, None) => match end.read(buffer) {
                Some(count) => count,
                None => return wait_for(&file, READABLE, 0),
            },
            // The host may be left to wait only if nothing else could happen meanwhile.
            (Stream::Inherited(_), _, None) if !self.is_alone() && file.poll(READABLE) == 0 => {
                return self.wait_for_input(&file);
            }
            (_, Some(host), None) => rustix::io::read(host, buffer)?,
            (_, Some(host), Some(at)) => rustix::io::pread(host, buffer, at)?,
            (Stream::GivenInput(input), _, None) => input.borrow_mut().read(buffer)?,
            (Stream::Device(Device::Null), ..) => 0,
            (Stream::Device(Device::Zero), ..) => {
                buffer.fill(0);
                buffer.len()
            }
            (Stream::Device(Device::Random), ..) => self.fill_random(buffer)?,
            _ => return fail(Errno::SPIPE),
        };
        Ok(count as u64)
    }

    pub(super) fn write(
        &mut self,
        memory: &mut Memory,
        descriptor: u64,
        buffer: u64,
        size: u64,
        position: Option<u64>,
    ) -> Result {
        self.open_for(descriptor, open::READ_ONLY)?;
        self.write_from(descriptor, memory.bytes(buffer, size)?, position)
    }

    pub(super) fn write_from(
        &mut self,
        descriptor: u64,
        bytes: &[u8],
        position: Option<u64>,
    ) -> Result {
        let file = self.open_for(descriptor, open::READ_ONLY)?;
        if let Some(host) = file.host() {
            let written = match position {
                None => rustix::io::write(host, bytes),
                Some(position) => rustix::io::pwrite(host, bytes, position),
            };
            if written == Err(Errno::PIPE) {
                self.raise_in_thread(Signal::PIPE);
            }
            return Ok(written? as u64);
        }
        if let (Stream::Pipe(end), None) = (&file.stream, position) {
            return self.write_pipe(&file, end, bytes);
        }
        let captured = &mut self.world().captured;
        let total = captured.output.len() + captured.error.len() + bytes.len();
        match (&file.stream, position) {
            (Stream::Device(_), _) => {}
            (_, Some(_)) => return fail(Errno::SPIPE),
            _ if total > MAX_CAPTURED => return Err(Failure::Stop(Stop::Limit(Limit::Output))),
            (Stream::CapturedOutput, _) => captured.output.extend_from_slice(bytes),
            _ => captured.error.extend_from_slice(bytes),
        }
        Ok(bytes.len() as u64)
    }

    /// `readv` and its kin: one transfer for each buffer, until one falls short.
    pub(super) fn vectored(
        &mut self,
        memory: &mut Memory,
        transfer: Transfer,
        [descriptor, vectors, count]: [u64; 3],
        position: Option<u64>,
    ) -> Result {
        const IOV_MAX: u64 = 1024;
        if count > IOV_MAX {
            return fail(Errno::INVAL);
        }
        self.descriptors.get(descriptor)?;
        let mut total = 0;
        let mut resumed = self.resumed.take();
        for index in 0..count {
            let [buffer, size] = read_fields(memory, vectors + index * 2 * self.word, self.word)?;
            let position = position.map(|start| start.wrapping_add(total));
            // A write that has had to wait goes on in the buffer where it was.
            if let Some(wait) = resumed.as_mut().filter(|wait| wait.done >= size) {
                wait.done -= size;
                total += size;
                continue;
            }
            self.resumed = resumed.take();
            let done = match transfer(self, memory, descriptor, buffer, size, position) {
                Err(Failure::Error(_)) if total > 0 => break,
                Err(Failure::Wait(mut wait)) => {
                    if total > 0 && wait.files().any(|(_, events)| events == READABLE) {
                        break;
                    }
                    wait.done += total;
                    return wait.begin();
                }
                result => result?,
            };
            total += done;
            if done < size {
                break;
            }
        }
        Ok(total)
    }

    pub(super) fn close(&mut self, descriptor: u64) -> Result {
        let file = self.descriptors.get(descriptor)?;
        self.release_locks(Some(&file));
        self.descriptors.close(descriptor)
    }

    pub(super) fn lseek(&mut self, descriptor: u64, offset: u64, whence: u64) -> Result {
        let file = self.descriptors.get(descriptor)?;
        let target = match whence {
            0 => SeekFrom::Start(offset),
            1 => SeekFrom::Current(offset as i64),
            2 => SeekFrom::End(offset as i64),
            _ => return fail(Errno::INVAL),
        };
        match (&file.stream, file.host()) {
            (Stream::Folder { listing, .. }, _) => listing.borrow_mut().seek(target),
            (Stream::Device(_), _) => Ok(0),
            (_, None) => fail(Errno::SPIPE),
            (_, Some(host)) => Ok(fs::seek(
                host,
                match target {
                    SeekFrom::Start(offset) => fs::SeekFrom::Start(offset),
                    SeekFrom::Current(offset) => fs::SeekFrom::Current(offset),
                    SeekFrom::End(offset) => fs::SeekFrom::End(offset),
                },
            )?),
        }
    }

    pub(super) fn ftruncate(&mut self, descriptor: u64, size: u64) -> Result {
        fs::ftruncate(self.descriptors.get(descriptor)?.host_in_sandbox()?, size)?;
        Ok(0)
    }

    pub(super) fn truncate(&mut self, memory: &Memory, name: u64, size: u64) -> Result {
        let descriptor = self.openat(
            memory,
            super::directories::CURRENT,
            name,
            open::WRITE_ONLY,
            0,
        )?;
        let result = self.ftruncate(descriptor, size);
        self.descriptors.close(descriptor)?;
        result
    }

    pub(super) fn fsync(&mut self, descriptor: u64) -> Result {
        fs::fsync(
            self.descriptors
                .get(descriptor)?
                .host()
                .ok_or(Errno::INVAL)?,
        )?;
        Ok(0)
    }

    pub(super) fn fchmod(&mut self, descriptor: u64, mode: u64) -> Result {
        fs::fchmod(
            self.descriptors.get(descriptor)?.host_in_sandbox()?,
            host_mode(mode),
        )?;
        Ok(0)
    }

    pub(super) fn fcntl(
        &mut self,
        memory: &mut Memory,
        descriptor: u64,
        command: u64,
        argument: u64,
    ) -> Result {
        let file = self.descriptors.get(descriptor)?;
        // A 32-bit guest asks for 64-bit offsets with `F_GETLK64` (12) and the two after it.
        let first_lock_command = if self.word == 8 { 5 } else { 12 };
        match command {
            // F_DUPFD and F_DUPFD_CLOEXEC.
            0 | 1030 => self
                .descriptors
                .duplicate(descriptor, argument, command != 0),
            // F_GETFD and F_SETFD.
            1 => Ok(self
                .descriptors
                .descriptor(descriptor)?
                .close_on_exec
                .into()),
            2 => {
                self.descriptors.descriptor(descriptor)?.close_on_exec = argument & 1 != 0;
                Ok(0)
            }
            // F_GETFL and F_SETFL.
            3 => Ok(file.flags.get()),
            4 => {
                let changed = (file.flags.get() ^ argument) & (open::APPEND | open::NONBLOCK);
                let flags = file.flags.get() ^ changed;
                if changed != 0 && file.host().is_some() {
                    fs::fcntl_setfl(file.host_in_sandbox()?, host_flags(flags))?;
                }
                file.flags.set(flags);
                Ok(0)
            }
            _ => match command.checked_sub(first_lock_command) {
                Some(which @ 0..3) => self.record_lock(memory, &file, which as usize, argument),
                _ => self.refuse(&format!("`fcntl` command {command}"), Errno::INVAL),
            },
        }
    }
}
