//! Turns an executable into a file that the kernel can run, without touching the disk.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use callpipe_linux::{Purpose, Sandbox};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};
use rustix::fs::{MemfdFlags, memfd_create};

/// What has to be known of an executable before it starts.
pub struct Image<'a> {
    bytes: &'a [u8],
    /// The path of `ld.so`, and the place in the file of the program header that holds it.
    interpreter: Option<(&'a [u8], u64)>,
}

impl<'a> Image<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, String> {
        let damaged = |error: object::Error| format!("it is damaged ({error})");
        let header = elf::FileHeader64::<LE>::parse(bytes).ok();
        let header = header
            .filter(|header| header.is_little_endian() && header.e_machine(LE) == elf::EM_X86_64)
            .ok_or("it is not a program for x86-64")?;
        let mut interpreter = None;
        for (index, segment) in (0..).zip(header.program_headers(LE, bytes).map_err(damaged)?) {
            if segment.p_type(LE) == elf::PT_LOAD && segment.data(LE, bytes).is_err() {
                return Err("it is damaged (a segment lies outside the file)".into());
            }
            // Like Linux, take the first.
            let place = header.e_phoff(LE) + index * u64::from(header.e_phentsize(LE));
            let path = segment.interpreter(LE, bytes).map_err(damaged)?;
            interpreter = interpreter.or(path.map(|path| (path, place)));
        }
        Ok(Self { bytes, interpreter })
    }

    pub fn is_dynamic(&self) -> bool {
        self.interpreter.is_some()
    }

    /// The file that the kernel would take for `ld.so`.
    pub fn host_interpreter(&self) -> Option<PathBuf> {
        Path::new(OsStr::from_bytes(self.interpreter?.0))
            .canonicalize()
            .ok()
    }

    /// The host's file for the `ld.so` that the program asks for, which it must be able to see.
    pub fn find_interpreter(&self, sandbox: &mut Sandbox) -> Result<Option<PathBuf>, String> {
        let Some((path, _)) = self.interpreter else {
            return Ok(None);
        };
        let found = sandbox
            .locate(
                &PathBuf::from("/").into(),
                path,
                Purpose::Use { follows: true },
            )
            .ok();
        let found = found.map(|found| found.path).filter(|path| path.is_file());
        found.map(Some).ok_or_else(|| {
            format!(
                "it asks for `{}`; name the system that has that file with `--sysroot`",
                path.escape_ascii()
            )
        })
    }

    /// The executable as a file in memory.
    ///
    /// The kernel opens `ld.so` by itself, knowing nothing of the sysroot. So its host path is
    /// added at the end of the file, and the header is pointed there.
    pub fn to_file(&self, interpreter: Option<&Path>) -> io::Result<File> {
        let create = |flags| memfd_create("callpipe-program", flags | MemfdFlags::CLOEXEC);
        // Linux has had `EXEC` since 6.3, and may be set to insist on it.
        let mut file =
            File::from(create(MemfdFlags::EXEC).or_else(|_| create(MemfdFlags::empty()))?);
        file.write_all(self.bytes)?;
        if let (Some(path), Some((_, header))) = (interpreter, self.interpreter) {
            type Header = elf::ProgramHeader64<LE>;
            let path = [path.as_os_str().as_bytes(), &[0]].concat();
            file.write_all(&path)?;
            for (field, value) in [
                (std::mem::offset_of!(Header, p_offset), self.bytes.len()),
                (std::mem::offset_of!(Header, p_filesz), path.len()),
            ] {
                file.write_all_at(&value.to_le_bytes(), header + field as u64)?;
            }
        }
        Ok(file)
    }
}
