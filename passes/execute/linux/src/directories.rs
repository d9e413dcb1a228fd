//! The calls that name files and list folders.

use std::ffi::OsStr;
use std::io::SeekFrom;
#[cfg(not(target_family = "wasm"))]
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use callpipe_guest::memory::Memory;
#[cfg(not(target_family = "wasm"))]
use cap_std::fs::{Permissions, PermissionsExt};
use rustix::fs::{self, AtFlags, FileType};
#[cfg(target_family = "wasm")]
use rustix::{ffi::OsStrExt, folder::Permissions};

use super::Kernel;
use super::descriptors::Stream;
use super::errno::{Errno, Result, fail};
use super::files::host_mode;
use super::sandbox::{Entry, Node, OWN_PATH, Purpose, Start};

/// `AT_FDCWD`, as the low half of an argument.
pub(super) const CURRENT: u64 = -100_i32 as u32 as u64;
/// `AT_SYMLINK_NOFOLLOW`.
const NO_FOLLOW: u64 = 0x100;

const PATH_MAX: u64 = 4096;

/// A folder's descriptor and the address of a path that starts there.
pub(super) type NameAt = (u64, u64);

#[derive(Debug)]
struct Listed {
    name: Vec<u8>,
    inode: u64,
    kind: FileType,
}

/// A folder's entries as they were when reading began, and how many the guest has seen.
#[derive(Debug, Default)]
pub(super) struct Listing {
    entries: Vec<Listed>,
    position: usize,
}

impl Listing {
    pub fn seek(&mut self, target: SeekFrom) -> Result {
        match target {
            SeekFrom::Start(position) => self.position = position as u32 as usize,
            SeekFrom::Current(0) => {}
            _ => return fail(Errno::INVAL),
        }
        Ok(self.position as u64)
    }
}

pub(super) fn path_argument(memory: &Memory, address: u64) -> Result<&[u8]> {
    match memory.c_string(address, PATH_MAX)? {
        [] => fail(Errno::NOENT),
        path if path.len() as u64 == PATH_MAX => fail(Errno::NAMETOOLONG),
        path => Ok(path),
    }
}

/// What a call that takes `AT_SYMLINK_NOFOLLOW` does with its path.
pub(super) fn use_with(flags: u64) -> Purpose {
    Purpose::Use {
        follows: flags & NO_FOLLOW == 0,
    }
}

impl Kernel {
    pub(super) fn start_at(&mut self, descriptor: u64) -> Result<Start> {
        if descriptor as u32 == CURRENT as u32 {
            return Ok(self.sandbox.current.clone());
        }
        match &self.descriptors.get(descriptor)?.stream {
            Stream::Folder { place, .. } => Ok(place.borrow().clone()),
            _ => fail(Errno::NOTDIR),
        }
    }

    /// The path argument of an `…at` call, and where it starts.
    fn start_and_path<'a>(
        &mut self,
        memory: &'a Memory,
        (at, name): NameAt,
    ) -> Result<(Start, &'a [u8])> {
        let path = path_argument(memory, name)?;
        let start = self.start_at(if path[0] == b'/' { CURRENT } else { at })?;
        Ok((start, path))
    }

    pub(super) fn path_at(
        &mut self,
        memory: &Memory,
        name: NameAt,
        purpose: Purpose,
    ) -> Result<PathBuf> {
        let (start, path) = self.start_and_path(memory, name)?;
        self.sandbox.resolve(&start, path, purpose)
    }

    pub(super) fn entry_at(
        &mut self,
        memory: &Memory,
        name: NameAt,
        purpose: Purpose,
    ) -> Result<Entry> {
        let path = self.path_at(memory, name, purpose)?;
        self.sandbox.entry(&path)
    }

    /// Keeps the working directory and the open folders the same ones, now that what was at `old`
    /// is at `new`, or gone.
    fn follow(&mut self, old: &Path, new: Option<&Path>) {
        self.sandbox.current.follow(old, new);
        self.descriptors.follow(old, new);
    }

    pub(super) fn getcwd(&self, memory: &mut Memory, buffer: u64, size: u64) -> Result {
        let current = &self.sandbox.current;
        let path = [current.path.as_os_str().as_encoded_bytes(), b"\0"].concat();
        if current.is_removed {
            return fail(Errno::NOENT);
        } else if path.len() as u64 > size {
            return fail(Errno::RANGE);
        }
        memory.write(buffer, &path)?;
        Ok(path.len() as u64)
    }

    pub(super) fn chdir(&mut self, memory: &Memory, name: u64) -> Result {
        let path = self.path_at(memory, (CURRENT, name), use_with(0))?;
        if !self.sandbox.is_folder(&path)? {
            return fail(Errno::NOTDIR);
        }
        self.sandbox.current = path.into();
        Ok(0)
    }

    pub(super) fn fchdir(&mut self, descriptor: u64) -> Result {
        self.sandbox.current = self.start_at(descriptor)?;
        Ok(0)
    }

    pub(super) fn mkdirat(&mut self, memory: &Memory, at: u64, name: u64, mode: u64) -> Result {
        let path = self.path_at(memory, (at, name), Purpose::MakeFolder)?;
        let Node::Entry(entry) = self.sandbox.node(&path)? else {
            return fail(Errno::EXIST);
        };
        if entry.is_read_only {
            return fail(if entry.folder.exists(&entry.name) {
                Errno::EXIST
            } else {
                Errno::ROFS
            });
        }
        let (mode, lost) = self.umask.apply(host_mode(mode));
        fs::mkdirat(&entry.folder, &entry.name, mode)?;
        if lost != 0 {
            // It may also have inherited the set-group-ID bit.
            let mut permissions = entry.folder.metadata(&entry.name)?.permissions();
            permissions.set_mode(permissions.mode() | lost);
            entry.folder.set_permissions(entry.name, permissions)?;
        }
        Ok(0)
    }

    pub(super) fn unlinkat(&mut self, memory: &Memory, at: u64, name: u64, flags: u64) -> Result {
        const AT_REMOVEDIR: u64 = 0x200;
        let (purpose, flags) = match flags {
            0 => (Purpose::Unlink, AtFlags::empty()),
            AT_REMOVEDIR => (Purpose::RemoveFolder, AtFlags::REMOVEDIR),
            _ => return fail(Errno::INVAL),
        };
        let path = self.path_at(memory, (at, name), purpose)?;
        let entry = self.sandbox.entry(&path)?;
        fs::unlinkat(&entry.folder, &entry.name, flags)?;
        self.follow(&path, None);
        Ok(0)
    }

    pub(super) fn renameat2(
        &mut self,
        memory: &Memory,
        old: NameAt,
        new: NameAt,
        flags: u64,
    ) -> Result {
        if flags != 0 {
            return self.refuse("`renameat2` with flags", Errno::INVAL);
        }
        let old = self.start_and_path(memory, old)?;
        let new = self.start_and_path(memory, new)?;
        let (old, new) = (self.sandbox).resolve_move((&old.0, old.1), (&new.0, new.1))?;
        let (from, to) = (self.sandbox.entry(&old)?, self.sandbox.entry(&new)?);
        fs::renameat(&from.folder, &from.name, &to.folder, &to.name)?;
        self.follow(&old, Some(&new));
        Ok(0)
    }

    pub(super) fn linkat(
        &mut self,
        memory: &Memory,
        old: NameAt,
        new: NameAt,
        flags: u64,
    ) -> Result {
        const AT_SYMLINK_FOLLOW: u64 = 0x400;
        let follows = flags & AT_SYMLINK_FOLLOW != 0;
        let old = self.entry_at(memory, old, Purpose::Use { follows })?;
        old.folder.symlink_metadata(&old.name)?;
        let new = self.entry_at(memory, new, Purpose::MakeLink)?;
        fs::linkat(
            &old.folder,
            &old.name,
            &new.folder,
            &new.name,
            AtFlags::empty(),
        )?;
        Ok(0)
    }

    /// `cap-std` refuses an absolute target, which would mean something else to the host.
    pub(super) fn symlinkat(&mut self, memory: &Memory, target: u64, at: u64, name: u64) -> Result {
        let target = OsStr::from_bytes(path_argument(memory, target)?);
        let entry = self.entry_at(memory, (at, name), Purpose::MakeLink)?;
        entry.folder.symlink(target, entry.name)?;
        Ok(0)
    }

    pub(super) fn readlinkat(
        &mut self,
        memory: &mut Memory,
        at: u64,
        name: u64,
        buffer: u64,
        size: u64,
    ) -> Result {
        let path = self.path_at(memory, (at, name), use_with(NO_FOLLOW))?;
        let mut target = match self.sandbox.program.clone().filter(|_| path == *OWN_PATH) {
            Some(program) => program.into_os_string().into_encoded_bytes(),
            None => match self.sandbox.node(&path)? {
                Node::Entry(entry) => {
                    fs::readlinkat(&entry.folder, &entry.name, Vec::new())?.into_bytes()
                }
                _ => return fail(Errno::INVAL),
            },
        };
        target.truncate(size as usize);
        memory.write(buffer, &target)?;
        Ok(target.len() as u64)
    }

    pub(super) fn fchmodat(&mut self, memory: &Memory, at: u64, name: u64, mode: u64) -> Result {
        let entry = self.entry_at(memory, (at, name), use_with(0))?;
        let permissions = Permissions::from_mode(host_mode(mode).bits() as _);
        entry.folder.set_permissions(entry.name, permissions)?;
        Ok(0)
    }

    pub(super) fn getdents64(
        &mut self,
        memory: &mut Memory,
        descriptor: u64,
        buffer: u64,
        size: u64,
    ) -> Result {
        let file = self.descriptors.get(descriptor)?;
        let Stream::Folder {
            host,
            place,
            listing,
        } = &file.stream
        else {
            return fail(Errno::NOTDIR);
        };
        let listing = &mut *listing.borrow_mut();
        if listing.position == 0 {
            listing.entries.clear();
            if let Some(host) = host {
                for entry in fs::Dir::read_from(host)? {
                    let entry = entry?;
                    let name = entry.file_name().to_bytes().to_vec();
                    listing.entries.push(Listed {
                        name,
                        inode: entry.ino(),
                        kind: entry.file_type(),
                    });
                }
            } else {
                let names = [".".into(), "..".into()]
                    .into_iter()
                    .chain(self.sandbox.passage_names(&place.borrow().path));
                let listed = names.map(|name| Listed {
                    name: name.into_encoded_bytes(),
                    inode: 1,
                    kind: FileType::Unknown,
                });
                listing.entries.extend(listed);
            }
            // The host's order is arbitrary, and a run should not depend on it.
            listing.entries.sort_by(|a, b| a.name.cmp(&b.name));
        }
        let mut records = Vec::new();
        while let Some(entry) = listing.entries.get(listing.position) {
            const HEADER: usize = 19;
            let length = (HEADER + entry.name.len() + 1).next_multiple_of(8);
            let end = records.len() + length;
            if end as u64 > size {
                if records.is_empty() {
                    return fail(Errno::INVAL);
                }
                break;
            }
            listing.position += 1;
            records.extend(entry.inode.to_le_bytes());
            records.extend((listing.position as u64).to_le_bytes());
            records.extend((length as u16).to_le_bytes());
            records.push(match entry.kind {
                FileType::Unknown => 0,
                kind => (kind.as_raw_mode() >> 12) as u8,
            });
            records.extend(&entry.name);
            records.resize(end, 0);
        }
        memory.write(buffer, &records)?;
        Ok(records.len() as u64)
    }
}
