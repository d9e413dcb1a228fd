//! The calls on files and on names in folders. There are no symbolic links, and no locks on whole
//! files. Permissions are kept but not enforced.

use std::ffi::{CStr, CString, OsStr};
pub use std::io::SeekFrom;

use bitflags::bitflags;

use crate::fd::{AsFd, OwnedFd};
use crate::io::{Errno, Result};
use crate::node::{Contents, Node};

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Mode: u32 {
        const RWXG = 0o070;
        const RWXO = 0o007;
        const _ = 0o7777;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct OFlags: u32 {
        const RDONLY = 0;
        const WRONLY = 1;
        const RDWR = 1 << 1;
        const CREATE = 1 << 2;
        const EXCL = 1 << 3;
        const TRUNC = 1 << 4;
        const APPEND = 1 << 5;
        const NONBLOCK = 1 << 6;
        const SYNC = 1 << 7;
        const DIRECTORY = 1 << 8;
        const NOFOLLOW = 1 << 9;
        const CLOEXEC = 1 << 10;
        const NOCTTY = 1 << 11;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct AtFlags: u32 {
        const REMOVEDIR = 1;
        const SYMLINK_NOFOLLOW = 1 << 1;
    }
}

impl Mode {
    pub fn from_raw_mode(mode: u32) -> Mode {
        Mode::from_bits_truncate(mode)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum FileType {
    Unknown = 0,
    CharacterDevice = 0o020_000,
    Directory = 0o040_000,
    RegularFile = 0o100_000,
}

impl FileType {
    pub fn from_raw_mode(mode: u32) -> FileType {
        let mut known = [Self::CharacterDevice, Self::Directory, Self::RegularFile].into_iter();
        (known.find(|&kind| kind as u32 == mode & 0o170_000)).unwrap_or(Self::Unknown)
    }

    pub fn as_raw_mode(self) -> u32 {
        self as u32
    }

    pub fn is_file(self) -> bool {
        self == Self::RegularFile
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timespec {
    pub tv_sec: i64,
    pub tv_nsec: i64,
}

impl Timespec {
    pub(crate) fn now() -> Timespec {
        let now = callpipe_core::host::now();
        Timespec {
            tv_sec: now.as_secs() as i64,
            tv_nsec: now.subsec_nanos().into(),
        }
    }
}

pub const UTIME_NOW: i64 = -1;
pub const UTIME_OMIT: i64 = -2;

pub struct Timestamps {
    pub last_access: Timespec,
    pub last_modification: Timespec,
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub st_dev: Dev,
    pub st_ino: u64,
    pub st_mode: u32,
    pub st_nlink: u64,
    pub st_size: i64,
    pub st_blocks: i64,
    pub st_atime: i64,
    pub st_atime_nsec: i64,
    pub st_mtime: i64,
    pub st_mtime_nsec: i64,
    pub st_ctime: i64,
    pub st_ctime_nsec: i64,
}

pub type Dev = u64;

pub fn major(device: Dev) -> u32 {
    (device >> 8) as u32
}

pub fn minor(device: Dev) -> u32 {
    device as u32 & 0xff
}

pub(crate) fn status(node: &Node) -> Stat {
    let state = node.state();
    let (kind, size) = match &state.contents {
        Contents::File(bytes) => (FileType::RegularFile, bytes.len()),
        Contents::Folder(_) => (FileType::Directory, 0),
        Contents::Stream(_) => (FileType::CharacterDevice, 0),
    };
    Stat {
        st_dev: 1,
        st_ino: state.number,
        st_mode: kind as u32 | state.permissions,
        st_nlink: state.links,
        st_size: size as i64,
        st_blocks: size.div_ceil(512) as i64,
        st_atime: state.accessed.tv_sec,
        st_atime_nsec: state.accessed.tv_nsec,
        st_mtime: state.modified.tv_sec,
        st_mtime_nsec: state.modified.tv_nsec,
        st_ctime: state.modified.tv_sec,
        st_ctime_nsec: state.modified.tv_nsec,
    }
}

pub fn fstat(file: impl AsFd) -> Result<Stat> {
    Ok(status(file.as_fd().node()))
}

pub fn statat(folder: impl AsFd, name: &OsStr, _: AtFlags) -> Result<Stat> {
    Ok(status(&folder.as_fd().node().child(name)?))
}

pub fn openat(folder: impl AsFd, name: &OsStr, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    let folder = folder.as_fd().node();
    let node = match folder.child(name) {
        Ok(_) if flags.contains(OFlags::CREATE | OFlags::EXCL) => return Err(Errno::EXIST),
        Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => {
            let node = Node::new(Contents::File(Vec::new()), mode.bits());
            folder.link(name, &node)?;
            node
        }
        found => found?,
    };
    if node.is_folder() && flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE) {
        return Err(Errno::ISDIR);
    } else if !node.is_folder() && flags.contains(OFlags::DIRECTORY) {
        return Err(Errno::NOTDIR);
    } else if flags.contains(OFlags::TRUNC) {
        node.state().resize(0)?;
    }
    Ok(OwnedFd::new(node, flags))
}

pub fn seek(file: impl AsFd, target: SeekFrom) -> Result<u64> {
    let size = file.as_fd().node().state().bytes()?.len() as u64;
    let mut cursor = file.as_fd().cursor();
    let position = match target {
        SeekFrom::Start(position) => Some(position),
        SeekFrom::Current(offset) => cursor.position.checked_add_signed(offset),
        SeekFrom::End(offset) => size.checked_add_signed(offset),
    };
    cursor.position = position.filter(|&it| it as i64 >= 0).ok_or(Errno::INVAL)?;
    Ok(cursor.position)
}

pub fn tell(file: impl AsFd) -> Result<u64> {
    seek(file, SeekFrom::Current(0))
}

pub fn ftruncate(file: impl AsFd, size: u64) -> Result<()> {
    let file = file.as_fd();
    if !(file.cursor().flags).intersects(OFlags::WRONLY | OFlags::RDWR) {
        return Err(Errno::INVAL);
    }
    file.node().state().resize(size).map(drop)
}

/// There is no disk to wait for.
pub fn fsync(_: impl AsFd) -> Result<()> {
    Ok(())
}

pub fn fchmod(file: impl AsFd, mode: Mode) -> Result<()> {
    file.as_fd().node().state().permissions = mode.bits();
    Ok(())
}

pub fn fcntl_setfl(file: impl AsFd, flags: OFlags) -> Result<()> {
    file.as_fd().cursor().flags = flags;
    Ok(())
}

pub fn futimens(file: impl AsFd, times: &Timestamps) -> Result<()> {
    let state = &mut *file.as_fd().node().state();
    for (old, new) in [
        (&mut state.accessed, times.last_access),
        (&mut state.modified, times.last_modification),
    ] {
        *old = match new.tv_nsec {
            UTIME_NOW => Timespec::now(),
            UTIME_OMIT => *old,
            _ => new,
        };
    }
    Ok(())
}

pub fn utimensat(folder: impl AsFd, name: &OsStr, times: &Timestamps, _: AtFlags) -> Result<()> {
    futimens(openat(folder, name, OFlags::RDONLY, Mode::empty())?, times)
}

pub fn mkdirat(folder: impl AsFd, name: &OsStr, mode: Mode) -> Result<()> {
    folder.as_fd().node().link(name, &Node::folder(mode.bits()))
}

pub fn unlinkat(folder: impl AsFd, name: &OsStr, flags: AtFlags) -> Result<()> {
    let folder = folder.as_fd().node();
    let is_empty = (folder.child(name)?.state().entries()).map(|all| all.is_empty());
    match (is_empty, flags.contains(AtFlags::REMOVEDIR)) {
        (Ok(_), false) => Err(Errno::ISDIR),
        (Ok(false), true) => Err(Errno::NOTEMPTY),
        (Err(_), true) => Err(Errno::NOTDIR),
        _ => folder.unlink(name),
    }
}

pub fn linkat(from: impl AsFd, old: &OsStr, to: impl AsFd, new: &OsStr, _: AtFlags) -> Result<()> {
    match from.as_fd().node().child(old)? {
        node if node.is_folder() => Err(Errno::PERM),
        node => to.as_fd().node().link(new, &node),
    }
}

pub fn renameat(from: impl AsFd, old: &OsStr, to: impl AsFd, new: &OsStr) -> Result<()> {
    let (source, target) = (from.as_fd().node(), to.as_fd().node());
    let node = source.child(old)?;
    match target.child(new) {
        Ok(replaced) if replaced.is(&node) => return Ok(()),
        _ if old == "." || node.holds(target) => return Err(Errno::INVAL),
        Ok(_) if node.is_folder() => unlinkat(&to, new, AtFlags::REMOVEDIR)?,
        Ok(_) => unlinkat(&to, new, AtFlags::empty())?,
        Err(_) => {}
    }
    target.link(new, &node)?;
    source.unlink(old)
}

pub fn readlinkat(folder: impl AsFd, name: &OsStr, _: Vec<u8>) -> Result<CString> {
    folder.as_fd().node().child(name).and(Err(Errno::INVAL))
}

pub enum FlockOperation {
    LockShared,
    LockExclusive,
    NonBlockingLockShared,
    NonBlockingLockExclusive,
    Unlock,
}

pub fn flock(_: impl AsFd, _: FlockOperation) -> Result<()> {
    Err(Errno::NOLCK)
}

/// The listing of a folder.
pub struct Dir;

impl Dir {
    pub fn read_from(folder: impl AsFd) -> Result<impl Iterator<Item = Result<DirEntry>>> {
        let folder = folder.as_fd().node();
        let entries = folder.state().entries()?.clone();
        // A folder does not know its parent, so `..` has the number of `.`.
        let dots = [".", ".."].map(|name| (name.into(), folder.clone()));
        Ok(dots.into_iter().chain(entries).map(|(name, node)| {
            let name = CString::new(name.into_encoded_bytes()).map_err(|_| Errno::INVAL)?;
            Ok(DirEntry(name, status(&node)))
        }))
    }
}

pub struct DirEntry(CString, Stat);

impl DirEntry {
    pub fn file_name(&self) -> &CStr {
        &self.0
    }

    pub fn ino(&self) -> u64 {
        self.1.st_ino
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.1.st_mode)
    }
}
