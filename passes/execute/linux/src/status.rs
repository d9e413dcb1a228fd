//! What is known about a file: `stat`, `statx`, `access`, its owner and its times.

use callpipe_guest::memory::Memory;
use rustix::fs::{self, AtFlags, Timespec, Timestamps};

use super::descriptors::Stream;
use super::directories::{CURRENT, NameAt, use_with};
use super::errno::{Errno, Result, fail};
use super::sandbox::Node;
use super::{Kernel, USER_ID, read_fields, write_fields};

const PIPE: u64 = 0o010_600;
const DEVICE: u64 = 0o020_666;
const PASSAGE: u64 = 0o040_555;
const BLOCK_SIZE: u64 = 4096;

/// A file's status. Every file appears to belong to the guest's one user.
#[derive(Debug, Default)]
pub(super) struct Status {
    device: u64,
    inode: u64,
    mode: u64,
    links: u64,
    size: u64,
    blocks: u64,
    /// Each as seconds and nanoseconds.
    accessed: [u64; 2],
    modified: [u64; 2],
    changed: [u64; 2],
}

impl From<fs::Stat> for Status {
    // The types of the fields differ from host to host.
    #[allow(clippy::unnecessary_cast)]
    fn from(host: fs::Stat) -> Status {
        Status {
            device: host.st_dev as u64,
            inode: host.st_ino as u64,
            mode: host.st_mode as u64,
            links: host.st_nlink as u64,
            size: host.st_size as u64,
            blocks: host.st_blocks as u64,
            accessed: [host.st_atime as u64, host.st_atime_nsec as u64],
            modified: [host.st_mtime as u64, host.st_mtime_nsec as u64],
            changed: [host.st_ctime as u64, host.st_ctime_nsec as u64],
        }
    }
}

/// What tells a file of the host's from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FileId([u64; 2]);

impl FileId {
    pub fn of(host: impl rustix::fd::AsFd) -> Result<FileId> {
        let status = Status::from(fs::fstat(host)?);
        Ok(FileId([status.device, status.inode]))
    }
}

impl Status {
    fn invented(mode: u64) -> Status {
        Status {
            mode,
            links: 1,
            ..Status::default()
        }
    }

    /// Writes the `struct stat` of a 64-bit guest.
    pub fn write_stat(&self, memory: &mut Memory, address: u64) -> Result {
        let user = USER_ID.into();
        write_fields(memory, address, 8, &[self.device, self.inode])?;
        write_fields(
            memory,
            address + 16,
            4,
            &[self.mode, self.links, user, user],
        )?;
        write_fields(
            memory,
            address + 32,
            8,
            &[0, 0, self.size, BLOCK_SIZE, self.blocks],
        )?;
        let times = [self.accessed, self.modified, self.changed];
        write_fields(memory, address + 72, 8, times.as_flattened())?;
        write_fields(memory, address + 120, 8, &[0])
    }

    pub fn write_statx(&self, memory: &mut Memory, address: u64) -> Result {
        const STATX_BASIC_STATS: u64 = 0x7ff;
        let user = USER_ID.into();
        memory.bytes_mut(address, 256)?.fill(0);
        write_fields(
            memory,
            address,
            4,
            &[
                STATX_BASIC_STATS,
                BLOCK_SIZE,
                0,
                0,
                self.links,
                user,
                user,
                self.mode,
            ],
        )?;
        write_fields(
            memory,
            address + 32,
            8,
            &[self.inode, self.size, self.blocks],
        )?;
        let times = [self.accessed, [0, 0], self.changed, self.modified];
        write_fields(memory, address + 64, 8, times.as_flattened())?;
        let device = self.device as fs::Dev;
        write_fields(
            memory,
            address + 136,
            4,
            &[fs::major(device).into(), fs::minor(device).into()],
        )
    }
}

impl Kernel {
    pub(super) fn status_of(&mut self, descriptor: u64) -> Result<Status> {
        let file = self.descriptors.get(descriptor)?;
        Ok(match (&file.stream, file.host()) {
            (_, Some(host)) => fs::fstat(host)?.into(),
            (Stream::Folder { .. }, _) => Status::invented(PASSAGE),
            (Stream::Device(_), _) => Status::invented(DEVICE),
            _ => Status::invented(PIPE),
        })
    }

    pub(super) fn status_at(
        &mut self,
        memory: &Memory,
        at: u64,
        name: u64,
        flags: u64,
    ) -> Result<Status> {
        const AT_EMPTY_PATH: u64 = 0x1000;
        let path = if flags & AT_EMPTY_PATH == 0 || name != 0 && memory.load(name, 1)? != 0 {
            self.path_at(memory, (at, name), use_with(flags))?
        } else if at as u32 == CURRENT as u32 {
            self.sandbox.current.path.clone()
        } else {
            return self.status_of(at);
        };
        match self.sandbox.node(&path)? {
            Node::Entry(entry) => {
                Ok(fs::statat(&entry.folder, &entry.name, AtFlags::SYMLINK_NOFOLLOW)?.into())
            }
            Node::Descriptor(descriptor) => self.status_of(descriptor),
            Node::Device(_) => Ok(Status::invented(DEVICE)),
            Node::Passage => Ok(Status::invented(PASSAGE)),
        }
    }

    /// Answers from the owner's permission bits, so that the answer agrees with `stat`.
    pub(super) fn faccessat(
        &mut self,
        memory: &Memory,
        at: u64,
        name: u64,
        wanted: u64,
        flags: u64,
    ) -> Result {
        let allowed = self.status_at(memory, at, name, flags)?.mode >> 6;
        match wanted {
            8.. => fail(Errno::INVAL),
            _ if wanted & !allowed != 0 => fail(Errno::ACCESS),
            _ => Ok(0),
        }
    }

    pub(super) fn fchown(&mut self, descriptor: u64, owner: [u64; 2]) -> Result {
        self.descriptors.get(descriptor)?;
        keep_owner(owner)
    }

    pub(super) fn fchownat(
        &mut self,
        memory: &Memory,
        (at, name): NameAt,
        owner: [u64; 2],
        flags: u64,
    ) -> Result {
        self.status_at(memory, at, name, flags)?;
        keep_owner(owner)
    }

    pub(super) fn utimensat(
        &mut self,
        memory: &Memory,
        at: u64,
        name: u64,
        times: u64,
        flags: u64,
    ) -> Result {
        const UTIME_NOW: u32 = (1 << 30) - 1;
        const UTIME_OMIT: u32 = (1 << 30) - 2;
        let fields = match times {
            0 => [0, UTIME_NOW.into(), 0, UTIME_NOW.into()],
            _ => read_fields(memory, times, 8)?,
        };
        let time = |seconds: u64, nanoseconds: u64| Timespec {
            tv_sec: seconds as i64,
            tv_nsec: match nanoseconds as u32 {
                UTIME_NOW => fs::UTIME_NOW,
                UTIME_OMIT => fs::UTIME_OMIT,
                nanoseconds => nanoseconds as _,
            },
        };
        let times = Timestamps {
            last_access: time(fields[0], fields[1]),
            last_modification: time(fields[2], fields[3]),
        };
        if name == 0 {
            fs::futimens(self.descriptors.get(at)?.host_in_sandbox()?, &times)?;
        } else {
            let entry = self.entry_at(memory, (at, name), use_with(flags))?;
            fs::utimensat(
                &entry.folder,
                &entry.name,
                &times,
                AtFlags::SYMLINK_NOFOLLOW,
            )?;
        }
        Ok(0)
    }
}

/// An ordinary user may "change" the owner and group only to what they are, or to -1.
fn keep_owner(owner: [u64; 2]) -> Result {
    let unchanged = owner
        .iter()
        .all(|&id| [USER_ID, u32::MAX].contains(&(id as u32)));
    if unchanged { Ok(0) } else { fail(Errno::PERM) }
}
