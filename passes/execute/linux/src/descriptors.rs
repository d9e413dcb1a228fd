//! A guest's table of open files. Its numbers are its own and say nothing about the host's.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::io::Cursor;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use callpipe_core::Guest;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};

use super::directories::Listing;
use super::errno::{Errno, Result, fail};
use super::pipes::PipeEnd;
use super::sandbox::Start;

/// The guest's `RLIMIT_NOFILE`.
pub(super) const MAX_DESCRIPTORS: usize = 1024;

/// The flags of `openat`.
pub(super) mod open {
    pub const READ_ONLY: u64 = 0;
    pub const WRITE_ONLY: u64 = 1;
    pub const ACCESS_MODE: u64 = 3;
    pub const CREATE: u64 = 0o100;
    pub const EXCLUSIVE: u64 = 0o200;
    pub const TRUNCATE: u64 = 0o1000;
    pub const APPEND: u64 = 0o2000;
    pub const NONBLOCK: u64 = 0o4000;
    pub const DATA_SYNC: u64 = 0o1_0000;
    pub const DIRECTORY: u64 = 0o20_0000;
    pub const NO_FOLLOW: u64 = 0o40_0000;
    pub const CLOSE_ON_EXEC: u64 = 0o200_0000;
    pub const UNNAMED: u64 = 0o2000_0000;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Device {
    Null,
    Zero,
    Random,
}

#[derive(Debug)]
pub(super) enum Stream {
    /// A file inside the sandbox.
    File(Arc<OwnedFd>),
    /// One of callpipe's own standard streams.
    Inherited(BorrowedFd<'static>),
    /// A folder, which has no host descriptor if it only leads to others.
    Folder {
        host: Option<OwnedFd>,
        place: RefCell<Start>,
        listing: RefCell<Listing>,
    },
    /// One end of a pipe that the guest has made.
    Pipe(PipeEnd),
    Device(Device),
    GivenInput(RefCell<Cursor<Vec<u8>>>),
    CapturedOutput,
    CapturedError,
}

/// What POSIX calls an open file description: duplicated descriptors share it.
#[derive(Debug)]
pub(super) struct OpenFile {
    pub stream: Stream,
    /// What `F_GETFL` reports.
    pub flags: Cell<u64>,
    /// Whether even its mode and times must stay as they are.
    pub is_read_only: Cell<bool>,
}

impl OpenFile {
    pub fn new(stream: Stream, flags: u64) -> Rc<OpenFile> {
        let flags = Cell::new(flags);
        Rc::new(OpenFile {
            stream,
            flags,
            is_read_only: Cell::new(false),
        })
    }

    pub fn access_mode(&self) -> u64 {
        self.flags.get() & open::ACCESS_MODE
    }

    pub fn host(&self) -> Option<BorrowedFd<'_>> {
        match &self.stream {
            Stream::File(host) => Some(host.as_fd()),
            Stream::Folder {
                host: Some(host), ..
            } => Some(host.as_fd()),
            Stream::Inherited(host) => Some(*host),
            _ => None,
        }
    }

    /// The host descriptor, for a call that changes the file other than by writing to it.
    /// The standard streams lie outside the sandbox, so they do not allow that.
    pub fn host_in_sandbox(&self) -> Result<BorrowedFd<'_>> {
        match self.host() {
            _ if self.is_read_only.get() => fail(Errno::ROFS),
            Some(host) if !matches!(self.stream, Stream::Inherited(_)) => Ok(host),
            _ => fail(Errno::PERM),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Descriptor {
    file: Rc<OpenFile>,
    pub close_on_exec: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Descriptors(Vec<Option<Descriptor>>);

impl Descriptors {
    pub fn standard(guest: &Guest) -> Descriptors {
        let input = match &guest.input {
            Some(bytes) => Stream::GivenInput(RefCell::new(Cursor::new(bytes.clone()))),
            None => Stream::Inherited(rustix::stdio::stdin()),
        };
        let [output, error] = if guest.capture_output {
            [Stream::CapturedOutput, Stream::CapturedError]
        } else {
            [rustix::stdio::stdout(), rustix::stdio::stderr()].map(Stream::Inherited)
        };
        let streams = [
            (input, open::READ_ONLY),
            (output, open::WRITE_ONLY),
            (error, open::WRITE_ONLY),
        ];
        let descriptors = streams.map(|(stream, flags)| {
            let file = OpenFile::new(stream, flags);
            Some(Descriptor {
                file,
                close_on_exec: false,
            })
        });
        Descriptors(descriptors.into())
    }

    pub fn descriptor(&mut self, number: u64) -> Result<&mut Descriptor> {
        let slot = self.0.get_mut(number as u32 as usize);
        Ok(slot.and_then(Option::as_mut).ok_or(Errno::BADF)?)
    }

    pub fn get(&mut self, number: u64) -> Result<Rc<OpenFile>> {
        Ok(self.descriptor(number)?.file.clone())
    }

    /// The lowest unused number that is at least `lowest`.
    pub fn first_free(&self, lowest: u64) -> Result {
        let is_free = |&number: &u64| self.0.get(number as usize).is_none_or(Option::is_none);
        Ok((lowest..MAX_DESCRIPTORS as u64)
            .find(is_free)
            .ok_or(Errno::MFILE)?)
    }

    pub fn set(&mut self, number: u64, file: Rc<OpenFile>, close_on_exec: bool) -> Result {
        let index = number as u32 as usize;
        if index >= MAX_DESCRIPTORS {
            return fail(Errno::BADF);
        }
        self.0.resize(self.0.len().max(index + 1), None);
        self.0[index] = Some(Descriptor {
            file,
            close_on_exec,
        });
        Ok(index as u64)
    }

    pub fn duplicate(&mut self, number: u64, lowest: u64, close_on_exec: bool) -> Result {
        let file = self.get(number)?;
        self.set(self.first_free(lowest)?, file, close_on_exec)
    }

    pub fn dup3(&mut self, old: u64, new: u64, flags: u64) -> Result {
        if old == new || flags & !open::CLOSE_ON_EXEC != 0 {
            return fail(Errno::INVAL);
        }
        let file = self.get(old)?;
        self.set(new, file, flags != 0)
    }

    /// Tells each open folder of a change of names.
    pub fn follow(&self, old: &Path, new: Option<&Path>) {
        let mut seen = HashSet::new();
        for Descriptor { file, .. } in self.0.iter().flatten() {
            if let Stream::Folder { place, .. } = &file.stream
                && seen.insert(Rc::as_ptr(file))
            {
                place.borrow_mut().follow(old, new);
            }
        }
    }

    pub fn closed_on_exec(&self) -> Vec<u64> {
        let open = (0..)
            .zip(&self.0)
            .filter_map(|(number, slot)| Some((number, slot.as_ref()?)));
        (open
            .filter(|(_, it)| it.close_on_exec)
            .map(|(number, _)| number))
        .collect()
    }

    pub fn close(&mut self, number: u64) -> Result {
        self.descriptor(number)?;
        self.0[number as u32 as usize] = None;
        Ok(0)
    }
}
