//! A confined process from start to end, and what becomes of its signals.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use callpipe_core::{Context, Diagnostic, Guest, Name, Origin, Result};
use callpipe_guest::memory::ADDRESS_SPACE;
use callpipe_guest::{DEFAULT_MEMORY, Ending, Fault, Interrupts, Limit, Signal};
use callpipe_link::Executable;
use callpipe_linux::{Captured, FIXED_PROCESS_ID, Sandbox};
use callpipe_load::{library_files, program_path};
use libc::c_int;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

use super::attendant::{Attendant, Notices};
use super::image::Image;
use super::launch::{Failure, Launch, STACK_BYTES};
use super::repeatable::FixedWorld;
use super::shared::MEMORY_CALLS;
use super::tracee::{Stop, Tracee};
use super::{filter, rules};
use crate::{Limits, cannot_run};

pub struct Process {
    pub(super) tracee: Tracee,
    pub(super) sandbox: Sandbox,
    /// What `/proc/self/exe` leads to.
    pub(super) path: PathBuf,
    /// The files that a program which was never saved is to get, until `ld.so` has asked for each.
    pub(super) linked_libraries: Vec<(Name, PathBuf)>,
    /// Pages of the process for the paths that replace its own, mapped when first needed.
    pub(super) scratch: Option<u64>,
    pub(super) fixed: Option<FixedWorld>,
    pub(super) refusals: Vec<String>,
    pub(super) notices: Arc<Notices>,
    attendant: JoinHandle<Captured>,
}

/// What a process needs in order to share its memory.
#[derive(Clone, Copy)]
pub struct Sharing<'a> {
    pub file: BorrowedFd<'a>,
    /// The most processor time for one stretch of running.
    pub patience: Duration,
}

/// Serves the call at which a process has stopped and says so, or leaves it alone.
pub type Server<'a> = &'a mut dyn FnMut(&mut Tracee) -> io::Result<bool>;

/// What is left of a process.
pub struct Finished {
    pub captured: Captured,
    pub limit: Option<Limit>,
    /// What it asked for and was refused, each named once.
    pub refusals: Vec<String>,
    /// Its processor time.
    pub time: Duration,
}

impl Process {
    /// Loads the program, and stops before its first instruction.
    pub(crate) fn start(
        executable: &Executable,
        limits: Limits,
        sharing: Option<Sharing>,
        cx: &Context,
    ) -> Result<Self> {
        let guest = cx.guest();
        let refuse = |why: String| cannot_run(executable, why);
        let image = Image::read(&executable.bytes).map_err(refuse)?;
        let mut sandbox = Sandbox::new(guest).map_err(|why| refuse(why.to_string()))?;
        let path = program_path(executable, guest);
        let is_input = cx
            .sources()
            .paths_read()
            .contains(&executable.name.clone().into());
        let mut files = Vec::from_iter(is_input.then(|| path.clone()));
        let mut libraries = Vec::new();
        if image.is_dynamic() {
            libraries = library_files(executable, cx)?;
            files.extend(libraries.iter().map(|(_, path)| path.clone()));
            if guest.sysroot.is_none() {
                let shown = sandbox.show_system(Path::new("/"));
                shown.map_err(|why| refuse(why.to_string()))?;
            }
        }
        sandbox.show_program(&path, &files);
        let interpreter = image.find_interpreter(&mut sandbox).map_err(refuse)?;

        let launch = || -> Result<Self, Failure> {
            let mut watched = Vec::new();
            watched.extend(
                filter::ALLOCATING
                    .iter()
                    .filter(|_| limits.memory.is_some()),
            );
            watched.extend(filter::UNREPEATABLE.iter().filter(|_| guest.repeatable));
            watched.extend(sharing.iter().flat_map(|_| MEMORY_CALLS.map(|call| call.0)));
            let name = OsStr::new(&executable.name);
            let arguments = guest.arguments.iter().map(|argument| &**argument);
            let [(output, output_end), (error, error_end)] = [pipe(guest)?, pipe(guest)?];
            let memory = limits.memory.unwrap_or(DEFAULT_MEMORY);
            let shared_bytes = sharing.map_or(0, |_| ADDRESS_SPACE);
            let tracee = Launch {
                program: image.to_file(interpreter.as_deref())?,
                arguments: c_strings([name].into_iter().chain(arguments))?,
                environment: c_strings(&guest.environment)?,
                folder: c_strings([guest.host_folder(guest.start())?])?.pop(),
                streams: [input(guest)?, output_end, error_end],
                address_space: memory.saturating_add(STACK_BYTES + shared_bytes),
                inherited: sharing.map(|sharing| sharing.file.as_raw_fd()),
                rules: rules::rule_set(&sandbox.host_roots()?, interpreter.as_deref())
                    .map_err(io::Error::other)?,
                filter: filter::program(&watched).map_err(io::Error::other)?,
                is_lenient: guest.may_be_unconfined,
            }
            .start()?;
            let notices = Arc::<Notices>::default();
            if tracee.is_traced && tracee.end == Some(Stop::Killed(libc::SIGSEGV)) {
                // The segments of a sound file fail to load only for want of room.
                if limits.memory.is_none() {
                    let why = "Linux cannot load it: it is damaged, or needs more than 4 GiB";
                    return Err(io::Error::other(why).into());
                }
                _ = notices.limit.set(Limit::Memory);
            }
            let attendant = Attendant {
                process: tracee.handle.try_clone()?,
                pipes: [output, error],
                time_limit: limits.time,
                patience: sharing.map(|sharing| sharing.patience),
                clock: tracee.clock(),
                interrupts: guest.receives_interrupts.then(Interrupts::catch).flatten(),
                notices: notices.clone(),
            };
            Ok(Self {
                fixed: guest.repeatable.then(|| FixedWorld::enter(&tracee)),
                tracee,
                sandbox,
                path,
                linked_libraries: if executable.is_foreign() {
                    Vec::new()
                } else {
                    libraries
                },
                scratch: None,
                refusals: Vec::new(),
                notices,
                attendant: attendant.start()?,
            })
        };
        launch().map_err(|failure| match failure {
            Failure::Other(why) => refuse(why.to_string()),
            Failure::Lacks(means, why) => {
                let name = &executable.name;
                let message = format!("cannot confine `{name}`: {means} is not available: {why}");
                let help = "if you trust the program, `--allow-commands` runs it all the same";
                Diagnostic::error(Origin::NONE, message).help(help).into()
            }
        })
    }

    /// Runs to the end. After a fault or a limit, the process is still there to be examined.
    pub fn run(&mut self) -> io::Result<Ending> {
        let mut signal = 0;
        loop {
            signal = match self.run_to_signal(signal, &mut |_| Ok(false))? {
                Ok(signal) => signal,
                Err(ending) => return Ok(ending),
            };
            if let Some(ending) = self.ending_by(signal) {
                return Ok(ending);
            }
        }
    }

    /// Delivers `signal` unless that is 0, and serves system calls until the next one comes.
    /// Each call is offered to `first`.
    pub(super) fn run_to_signal(
        &mut self,
        mut signal: c_int,
        first: Server,
    ) -> io::Result<Result<c_int, Ending>> {
        loop {
            if let Some(&limit) = self.notices.limit.get() {
                return Ok(Err(Ending::Limit(limit)));
            }
            match self.tracee.resume(std::mem::take(&mut signal))? {
                Stop::Exited(status) => return Ok(Err(Ending::Exit(status))),
                Stop::Killed(signal) => return Ok(Err(killed_by(signal))),
                // Ctrl-Z stops callpipe as well, and the process waits for that to go on.
                Stop::Signal(libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => {}
                Stop::Signal(signal) => {
                    if self.fixed.is_some() {
                        // If the process was killed meanwhile, the next stop says so.
                        _ = self.tracee.rename_sender(FIXED_PROCESS_ID as c_int);
                    }
                    return Ok(Ok(signal));
                }
                Stop::Call => match first(&mut self.tracee)
                    .and_then(|is_served| if is_served { Ok(()) } else { self.serve_call() })
                {
                    // It was killed meanwhile, as the next stop will say.
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    served => served?,
                },
                Stop::Loaded | Stop::Returned => {}
            }
        }
    }

    /// The ending, if delivering `signal` would be the end of the process.
    pub(super) fn ending_by(&self, signal: c_int) -> Option<Ending> {
        let is_from_terminal = || self.tracee.cause().is_ok_and(|cause| cause.code > 0);
        if signal == libc::SIGINT && is_from_terminal() {
            self.notices.was_interrupted.store(true, Relaxed);
        }
        let status = std::fs::read_to_string(self.tracee.proc_file("status")).ok()?;
        let is_handled = status.lines().any(|line| {
            let set = line
                .strip_prefix("SigIgn:")
                .or(line.strip_prefix("SigCgt:"));
            let set = set.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
            set.is_some_and(|set| set >> (signal - 1) & 1 == 1)
        });
        (!is_handled && !known(signal).is_harmless()).then(|| killed_by(signal))
    }

    /// Ends the process, and removes its `/tmp`.
    pub fn finish(mut self) -> Finished {
        let time = self.tracee.kill();
        Finished {
            captured: self.attendant.join().expect("the attendant does not panic"),
            limit: self.notices.limit.get().copied(),
            refusals: self.refusals,
            time,
        }
    }
}

fn known(signal: c_int) -> Signal {
    Signal::new(signal as u32).unwrap_or(Signal::KILL)
}

fn killed_by(signal: c_int) -> Ending {
    Ending::Fault(Fault::Signal(known(signal)))
}

fn c_strings(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    let each = texts.into_iter();
    each.map(|text| Ok(CString::new(text.as_ref().as_bytes())?))
        .collect()
}

/// Our end and the program's of a stream that is captured.
fn pipe(guest: &Guest) -> io::Result<(Option<io::PipeReader>, Option<OwnedFd>)> {
    let ends = guest.capture_output.then(io::pipe).transpose()?;
    Ok(ends.map(|(ours, theirs)| (ours, theirs.into())).unzip())
}

/// The standard input that the guest is given, as a file that cannot be changed.
fn input(guest: &Guest) -> io::Result<Option<OwnedFd>> {
    let Some(bytes) = &guest.input else {
        return Ok(None);
    };
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(memfd_create("callpipe-input", flags)?);
    file.write_all(bytes)?;
    file.rewind()?;
    fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK,
    )?;
    Ok(Some(file.into()))
}
