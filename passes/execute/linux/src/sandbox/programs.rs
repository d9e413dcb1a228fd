//! The files that a guest can run.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use callpipe_core::Guest;
use rustix::fs::{self, FileType, Mode, OFlags};

use super::{Grant, Node, OWN_PATH, Purpose, Sandbox, Start};
use crate::errno::{Errno, Result, errno_of, fail};
use crate::files::read_start;

const MAX_PROGRAM_BYTES: i64 = 1 << 30;

/// How many scripts may name another as their interpreter, as in Linux.
const MAX_SCRIPTS: usize = 4;

/// A program that a guest asks to run.
#[derive(Debug)]
pub struct Program {
    /// The guest's path for it.
    pub path: PathBuf,
    /// Its file, or `None` for the program that the process is running, which may have none.
    pub bytes: Option<Vec<u8>>,
}

/// The interpreter that a script names, and the one argument that may follow.
fn interpreter_of(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let line = bytes.strip_prefix(b"#!")?.split(|&it| it == b'\n').next()?;
    let words = line.trim_ascii().splitn(2, u8::is_ascii_whitespace);
    Some(words.map(|word| word.trim_ascii().to_vec()).collect())
}

impl Sandbox {
    /// The program that `execve` of `name` runs. For a script that is its interpreter, whose own
    /// arguments then take the place of the first of `arguments`.
    pub fn find_program(
        &mut self,
        start: &Start,
        name: &[u8],
        arguments: &mut Vec<Vec<u8>>,
    ) -> std::result::Result<Program, Errno> {
        let mut name = name.to_vec();
        for _ in 0..=MAX_SCRIPTS {
            let program = self.read_program(start, &name).map_err(errno_of)?;
            let Some(words) = program.bytes.as_deref().and_then(interpreter_of) else {
                return Ok(program);
            };
            let script = std::mem::replace(&mut name, words[0].clone());
            let first = ..arguments.len().min(1);
            arguments.splice(first, words.into_iter().chain([script]));
        }
        Err(Errno::LOOP)
    }

    fn read_program(&mut self, start: &Start, name: &[u8]) -> Result<Program> {
        if name.is_empty() {
            return fail(Errno::NOEXEC);
        }
        let own = self.program.clone();
        if let Some(path) = own.clone().filter(|_| name == OWN_PATH.as_bytes()) {
            return Ok(Program { path, bytes: None });
        }
        let path = self.resolve(start, name, Purpose::Use { follows: true })?;
        let Node::Entry(entry) = self.node(&path)? else {
            return fail(Errno::ACCESS);
        };
        let flags = OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
        let file = match fs::openat(&entry.folder, &entry.name, flags, Mode::empty()) {
            // A program that was built in this run has a name, but has never been saved.
            Err(Errno::NOENT) if own.as_ref() == Some(&path) => {
                return Ok(Program { path, bytes: None });
            }
            file => file?,
        };
        let status = fs::fstat(&file)?;
        if !FileType::from_raw_mode(status.st_mode).is_file() || status.st_mode & 0o100 == 0 {
            return fail(Errno::ACCESS);
        } else if status.st_size > MAX_PROGRAM_BYTES {
            return fail(Errno::NOMEM);
        }
        let bytes = Some(read_start(&file, status.st_size as u64)?);
        Ok(Program { path, bytes })
    }

    /// Shows a folder that the guest can see already at `/bin` too, read-only.
    pub fn show_as_bin(&mut self, guest: &Guest, folder: &Path) -> io::Result<()> {
        let explain = |why: &dyn Display| {
            io::Error::other(format!(
                "cannot show `{}` as `/bin`: {why}",
                folder.display()
            ))
        };
        let folder = guest.start().join(folder);
        let real = folder.canonicalize().map_err(|why| explain(&why))?;
        self.fetch(&real, true);
        let host = guest.host_folder(&real)?;
        if !self.shows(&host) {
            return Err(explain(&"it is outside the sandbox; grant it with `--dir`"));
        }
        let grant = Grant::open(Path::new("/bin"), &host, true);
        self.grants.push(grant.map_err(|why| explain(&why))?);
        Ok(())
    }

    /// Whether the guest can read this file of the host's.
    pub(crate) fn shows(&self, host: &Path) -> bool {
        host.canonicalize().is_ok_and(|host| {
            self.all_grants().any(|grant| host.starts_with(&grant.host))
                || self.files.iter().any(|(_, file)| *file == host)
        })
    }
}
