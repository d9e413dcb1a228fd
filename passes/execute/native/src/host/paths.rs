//! The system calls that name files.
//!
//! The simulator's own [`Sandbox`](callpipe_linux::Sandbox) resolves each path, so a
//! program sees the same files either way. The host path that comes of it replaces the program's,
//! and the kernel performs the call, under Landlock. Landlock has no say in modes and times, so
//! callpipe changes those itself, through a handle that no exchange of links can redirect.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use callpipe_linux::{HostPath, OWN_PATH, Purpose, Reach, Start};
use libc::*;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};

use super::calls::{Answer, Answered};
use super::filter::SCRATCH;
use super::process::Process;
use super::tasks::Sequel;
use super::tracee::Call;

const HERE: u64 = AT_FDCWD as u64;
const NO_FOLLOW: u64 = AT_SYMLINK_NOFOLLOW as u64;

/// What `/proc` puts behind the last name of a file that has none any more.
const REMOVED: &str = " (deleted)";

/// The bits of a mode that a program may set: not set-user-ID or set-group-ID.
const MODE_BITS: u64 = 0o1777;

fn mode_of(mode: u64) -> Mode {
    Mode::from_raw_mode((mode & MODE_BITS) as u32)
}

/// The same call in its newest form, which has a folder before each path.
#[allow(non_upper_case_globals)]
fn modernise(call: Call) -> Call {
    let [a, b, c, d, ..] = call.arguments;
    let new = Call::new;
    match call.number {
        SYS_open => new(SYS_openat, &[HERE, a, b, c]),
        SYS_creat => new(
            SYS_openat,
            &[HERE, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64, b],
        ),
        SYS_stat => new(SYS_newfstatat, &[HERE, a, b, 0]),
        SYS_lstat => new(SYS_newfstatat, &[HERE, a, b, NO_FOLLOW]),
        SYS_access => new(SYS_faccessat2, &[HERE, a, b, 0]),
        SYS_faccessat => new(SYS_faccessat2, &[a, b, c, 0]),
        SYS_readlink => new(SYS_readlinkat, &[HERE, a, b, c]),
        SYS_mkdir => new(SYS_mkdirat, &[HERE, a, b]),
        SYS_unlink => new(SYS_unlinkat, &[HERE, a, 0]),
        SYS_rmdir => new(SYS_unlinkat, &[HERE, a, AT_REMOVEDIR as u64]),
        SYS_rename => new(SYS_renameat2, &[HERE, a, HERE, b, 0]),
        SYS_renameat => new(SYS_renameat2, &[a, b, c, d, 0]),
        SYS_link => new(SYS_linkat, &[HERE, a, HERE, b, 0]),
        SYS_symlink => new(SYS_symlinkat, &[a, HERE, b]),
        SYS_chmod => new(SYS_fchmodat, &[HERE, a, b]),
        SYS_chown => new(SYS_fchownat, &[HERE, a, b, c, 0]),
        SYS_lchown => new(SYS_fchownat, &[HERE, a, b, c, NO_FOLLOW]),
        _ => call,
    }
}

/// What a call that takes `AT_SYMLINK_NOFOLLOW` does with its path.
fn use_with(flags: u64) -> Purpose {
    Purpose::Use {
        follows: flags & NO_FOLLOW == 0,
    }
}

fn writable(found: HostPath) -> Result<HostPath> {
    match found.reach {
        Reach::Writable => Ok(found),
        Reach::ReadOnly => Err(Errno::ROFS),
        _ => Err(Errno::ACCESS),
    }
}

impl Process {
    /// `None` for a call that is not about files.
    #[allow(non_upper_case_globals)]
    pub(super) fn answer_about_files(&mut self, call: Call) -> Option<Answered> {
        let call = modernise(call);
        let [a, b, c, d, e, _] = call.arguments;
        Some(match call.number {
            SYS_openat => self.open(a, b, c as c_int, d),
            SYS_newfstatat => self.examine(call, d),
            SYS_statx => self.examine(call, c),
            SYS_faccessat2 => self.locate(a, b, use_with(d)).and_then(|found| {
                let is_shut = [Reach::ReadOnly, Reach::Passage].contains(&found.reach);
                match is_shut && c & W_OK as u64 != 0 {
                    true => Err(Errno::ROFS),
                    false => self.redirect(call, &[(1, &found.path)]),
                }
            }),
            SYS_readlinkat => self.read_link(call),
            SYS_getcwd => self.current_folder(a, b),
            SYS_chdir => (self.locate(HERE, a, use_with(0)))
                .and_then(|found| self.redirect(call, &[(0, &found.path)])),
            SYS_truncate => (self.locate(HERE, a, use_with(0)).and_then(writable))
                .and_then(|found| self.redirect(call, &[(0, &found.path)])),
            SYS_mkdirat => self.locate(a, b, Purpose::MakeFolder).and_then(|found| {
                // `mkdir -p` goes through every folder from the root down.
                let found = match found.path.symlink_metadata() {
                    Ok(_) => return Err(Errno::EXIST),
                    Err(_) => writable(found)?,
                };
                let call = Call::new(SYS_mkdirat, &[a, b, c & MODE_BITS]);
                self.redirect(call, &[(1, &found.path)])
            }),
            SYS_unlinkat => {
                let purpose = match c & AT_REMOVEDIR as u64 {
                    0 => Purpose::Unlink,
                    _ => Purpose::RemoveFolder,
                };
                (self.locate(a, b, purpose).and_then(writable))
                    .and_then(|found| self.redirect(call, &[(1, &found.path)]))
            }
            // A whiteout is a device.
            SYS_renameat2 if e & u64::from(RENAME_WHITEOUT) != 0 => Err(Errno::INVAL),
            SYS_renameat2 => self.rename(call),
            SYS_linkat => self.make_hard_link(call),
            SYS_symlinkat => self.make_link(a, b, c),
            SYS_fchmodat => self.change_mode(a, b, c),
            SYS_fchmod => self.change_open_file(a, |file| fs::chmod(file, mode_of(b))),
            SYS_utimensat if b == 0 => self.times_at(c).and_then(|times| {
                self.change_open_file(a, |file| {
                    fs::utimensat(fs::CWD, file, &times, AtFlags::empty())
                })
            }),
            SYS_utimensat => self.change_times(a, b, c, use_with(d)),
            // The one user owns every file already.
            SYS_fchown => Ok(Answer::Value(0)),
            SYS_fchownat => self
                .locate(a, b, use_with(e))
                .and_then(|found| fs::lstat(writable(found)?.path).map(|_| Answer::Value(0))),
            _ => return None,
        })
    }

    /// The program's name for what one of its descriptors, or its working directory, refers to.
    fn name_of(&self, descriptor: u64) -> Result<Start> {
        let link = match descriptor as c_int {
            AT_FDCWD => self.tracee.proc_file("cwd"),
            number => self.tracee.proc_file(&format!("fd/{number}")),
        };
        let host = link.read_link().map_err(|_| Errno::BADF)?;
        if !host.is_absolute() {
            return Err(Errno::NOTDIR);
        }
        let bytes = host.as_os_str().as_bytes();
        let last_name = match bytes.strip_suffix(REMOVED.as_bytes()) {
            Some(name) if fs::stat(&link)?.st_nlink == 0 => Some(OsStr::from_bytes(name)),
            _ => None,
        };
        Ok(Start {
            path: self.sandbox.guest_path(last_name.map_or(&host, Path::new)),
            is_removed: last_name.is_some(),
        })
    }

    /// The path at `address`, and where it starts if it is relative to `folder`.
    pub(super) fn start_and_path(&self, folder: u64, address: u64) -> Result<(Start, Vec<u8>)> {
        let path = self.tracee.read_path(address)?;
        let start = match path.first() {
            None => return Err(Errno::NOENT),
            Some(b'/') => PathBuf::from("/").into(),
            Some(_) => self.name_of(folder)?,
        };
        Ok((start, path))
    }

    /// Where the path at `address` leads from `folder`.
    fn locate(&mut self, folder: u64, address: u64, purpose: Purpose) -> Result<HostPath> {
        let (start, path) = self.start_and_path(folder, address)?;
        self.sandbox.program = Some(self.task.program.path.clone());
        let mut found = self.sandbox.locate(&start, &path, purpose)?;
        if let Reach::Stream(number) = found.reach {
            found.path = format!("/proc/thread-self/fd/{number}").into();
        }
        Ok(found)
    }

    /// Has `call` performed with `paths` in the place of the arguments at these positions.
    fn redirect(&self, call: Call, paths: &[(usize, &Path)]) -> Answered {
        let strings = paths
            .iter()
            .map(|&(at, path)| (at, [path.as_os_str().as_bytes(), &[0]].concat()));
        let strings = Vec::from_iter(strings);
        self.redirect_to(
            call,
            &Vec::from_iter(strings.iter().map(|(at, bytes)| (*at, &bytes[..]))),
        )
    }

    /// The same with pointers to any bytes, which lie one after another in the scratch pages.
    pub(super) fn redirect_to(&self, mut call: Call, contents: &[(usize, &[u8])]) -> Answered {
        let Some(scratch) = self.task.scratch else {
            return Ok(Answer::MapScratch);
        };
        let mut offset = 0;
        for &(position, bytes) in contents {
            let address = scratch.address + offset;
            offset += bytes.len().next_multiple_of(8) as u64;
            if offset > SCRATCH.end - SCRATCH.start {
                return Err(Errno::NAMETOOLONG);
            }
            self.tracee.force(address, bytes)?;
            call.arguments[position] = address;
        }
        Ok(Answer::Follow(call, Sequel::ReplyAboutPath))
    }

    fn rename(&mut self, call: Call) -> Answered {
        let [a, b, c, d, ..] = call.arguments;
        let (old, new) = (self.start_and_path(a, b)?, self.start_and_path(c, d)?);
        let [old, new] = (self.sandbox).locate_move((&old.0, &old.1), (&new.0, &new.1))?;
        self.redirect(
            call,
            &[(1, &writable(old)?.path), (3, &writable(new)?.path)],
        )
    }

    fn make_hard_link(&mut self, call: Call) -> Answered {
        let [a, b, c, d, flags, _] = call.arguments;
        let follows = flags & AT_SYMLINK_FOLLOW as u64 != 0;
        let old = writable(self.locate(a, b, Purpose::Use { follows })?)?;
        fs::lstat(&old.path)?;
        let new = writable(self.locate(c, d, Purpose::MakeLink)?)?;
        self.redirect(call, &[(1, &old.path), (3, &new.path)])
    }

    /// The library of the link, if the path at `address` is `ld.so`'s first guess at where it is.
    fn linked_library(&mut self, address: u64) -> Option<PathBuf> {
        if self.linked_libraries.is_empty() {
            return None;
        }
        let guess = PathBuf::from(OsString::from_vec(self.tracee.read_path(address).ok()?));
        let mut all = self.linked_libraries.iter();
        let index = all.position(|(name, _)| guess.ends_with(name.as_str()))?;
        // Without scratch pages, the call will come again.
        Some(match self.task.scratch {
            Some(_) => self.linked_libraries.remove(index).1,
            None => guess,
        })
    }

    fn open(&mut self, folder: u64, path: u64, flags: c_int, mode: u64) -> Answered {
        if let Some(library) = self.linked_library(path) {
            let call = Call::new(SYS_openat, &[HERE, 0, (O_RDONLY | O_CLOEXEC) as u64]);
            return self.redirect(call, &[(1, &library)]);
        }
        let is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL && flags & O_PATH == 0;
        let follows = flags & O_NOFOLLOW == 0 && !is_exclusive;
        let purpose = match flags & (O_CREAT | O_PATH) {
            O_CREAT => Purpose::Create { follows },
            _ => Purpose::Use { follows },
        };
        let found = self.locate(folder, path, purpose)?;
        let changes = flags & (O_ACCMODE | O_CREAT | O_TRUNC) != O_RDONLY;
        match found.reach {
            Reach::Stream(number) => Ok(Answer::Perform(Call::new(SYS_dup, &[number]))),
            Reach::ReadOnly if changes => Err(Errno::ROFS),
            Reach::Passage if flags & O_PATH == 0 => Err(Errno::ACCESS),
            _ => {
                let call = Call::new(SYS_openat, &[HERE, 0, flags as u64, mode & MODE_BITS]);
                self.redirect(call, &[(1, &found.path)])
            }
        }
    }

    /// `stat` and its kin, which with an empty path ask about a descriptor.
    fn examine(&mut self, call: Call, flags: u64) -> Answered {
        let [folder, path, ..] = call.arguments;
        if flags & AT_EMPTY_PATH as u64 != 0
            && (path == 0 || self.tracee.read_path(path)?.is_empty())
        {
            // Another thread could fill in the program's own empty path.
            return match self.others.has_had_any {
                true => self.redirect(call, &[(1, Path::new(""))]),
                false => Ok(Answer::Perform(call)),
            };
        }
        let found = self.locate(folder, path, use_with(flags))?;
        self.redirect(call, &[(1, &found.path)])
    }

    fn read_link(&mut self, call: Call) -> Answered {
        let [folder, path, buffer, size, ..] = call.arguments;
        if self.tracee.read_path(path)? == OWN_PATH.as_bytes() {
            let own = self.task.program.path.as_os_str().as_bytes();
            let own = &own[..own.len().min(size as usize)];
            self.tracee.write(buffer, own)?;
            return Ok(Answer::Value(own.len() as u64));
        }
        let found = self.locate(folder, path, use_with(NO_FOLLOW))?;
        match found.reach {
            Reach::Writable | Reach::ReadOnly => self.redirect(call, &[(1, &found.path)]),
            _ => Err(Errno::INVAL),
        }
    }

    fn current_folder(&self, buffer: u64, size: u64) -> Answered {
        let current = self.name_of(HERE)?;
        let path = [current.path.as_os_str().as_bytes(), &[0]].concat();
        if current.is_removed {
            return Err(Errno::NOENT);
        } else if path.len() as u64 > size {
            return Err(Errno::RANGE);
        }
        self.tracee.write(buffer, &path)?;
        Ok(Answer::Value(path.len() as u64))
    }

    /// An absolute target would mean another file to whoever follows the link on the host.
    fn make_link(&mut self, target: u64, folder: u64, path: u64) -> Answered {
        let link = writable(self.locate(folder, path, Purpose::MakeLink)?)?;
        let target = self.tracee.read_path(target)?;
        match target.first() {
            Some(b'/') => Err(Errno::PERM),
            _ => self.redirect(
                Call::new(SYS_symlinkat, &[0, HERE]),
                &[(0, Path::new(OsStr::from_bytes(&target))), (2, &link.path)],
            ),
        }
    }

    /// A descriptor may be open for reading only, or be a stream that leads out of the sandbox.
    fn change_open_file(
        &mut self,
        descriptor: u64,
        change: impl FnOnce(&str) -> Result<()>,
    ) -> Answered {
        let name = self.name_of(descriptor)?;
        let (root, path) = (PathBuf::from("/").into(), name.path.as_os_str().as_bytes());
        let found = self.sandbox.locate(&root, path, use_with(NO_FOLLOW));
        let found = writable(found.map_err(|_| Errno::PERM)?)?;
        // A file in the host's `/tmp` has the same name as one in the program's.
        let host = self
            .tracee
            .proc_file(&format!("fd/{}", descriptor as c_int));
        // Another thread could give the number to another file.
        let file = fs::open(host, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let host = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut expected = found.path.into_os_string();
        if name.is_removed {
            expected.push(REMOVED);
        }
        match Path::new(&host)
            .read_link()
            .is_ok_and(|host| host == expected)
        {
            true => change(&host).map(|()| Answer::Value(0)),
            false => Err(Errno::PERM),
        }
    }

    /// Calls `change` with a path that leads to just that file, whatever happens meanwhile.
    fn change(&self, found: HostPath, change: impl FnOnce(&str) -> Result<()>) -> Answered {
        let (folder, name) = writable(found)?.entry.ok_or(Errno::ACCESS)?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = fs::openat(folder, name, flags, Mode::empty())?;
        if FileType::from_raw_mode(fs::fstat(&file)?.st_mode) == FileType::Symlink {
            return Err(Errno::OPNOTSUPP);
        }
        change(&format!("/proc/self/fd/{}", file.as_raw_fd())).map(|()| Answer::Value(0))
    }

    fn change_mode(&mut self, folder: u64, path: u64, mode: u64) -> Answered {
        let found = self.locate(folder, path, use_with(0))?;
        self.change(found, |file| fs::chmod(file, mode_of(mode)))
    }

    fn times_at(&self, times: u64) -> Result<Timestamps> {
        let time = |offset| {
            let word = |at| {
                self.tracee
                    .read_word(times.wrapping_add(at))
                    .ok_or(Errno::FAULT)
            };
            let (tv_sec, tv_nsec) = match times {
                0 => (0, UTIME_NOW),
                _ => (word(offset)? as i64, word(offset + 8)? as i64),
            };
            Ok::<_, Errno>(Timespec { tv_sec, tv_nsec })
        };
        Ok(Timestamps {
            last_access: time(0)?,
            last_modification: time(16)?,
        })
    }

    fn change_times(&mut self, folder: u64, path: u64, times: u64, purpose: Purpose) -> Answered {
        let times = self.times_at(times)?;
        let found = self.locate(folder, path, purpose)?;
        self.change(found, |file| {
            fs::utimensat(fs::CWD, file, &times, AtFlags::empty())
        })
    }
}
