//! A confined run from start to end, and what becomes of its signals.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use callpipe_core::{Context, Diagnostic, Guest, Name, Origin, Result};
use callpipe_guest::memory::ADDRESS_SPACE;
use callpipe_guest::{
    DEFAULT_MEMORY, Ending, Fault, Interrupt, Interrupts, Limit, Signal, Terminal,
    stragglers_warning,
};
use callpipe_link::Executable;
use callpipe_linux::{Captured, FIXED_PROCESS_ID, Sandbox};
use callpipe_load::{library_files, program_path};
use libc::c_int;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::attendant::{Attendant, Notices};
use super::image::Image;
use super::launch::{Failure, Launch, STACK_BYTES, take_back_terminal};
use super::repeatable::FixedWorld;
use super::shared::MEMORY_CALLS;
use super::tasks::{Others, Running, Sequel, Task, status_field};
use super::tracee::{Stop, Tracee};
use super::{filter, rules};
use crate::{Limits, cannot_run};

const UNREPEATABLE: &str = "threads and processes on the host do not repeat, so from the first of \
                            them on, the clock was the real one";

/// The first process, with all that it has started.
pub struct Process {
    /// The task that is being served.
    pub(super) tracee: Tracee,
    pub(super) task: Task,
    pub(super) others: Others,
    /// The number of the first process.
    pub(super) first: c_int,
    pub(super) limits: Limits,
    /// Whether it may make threads and processes, and run other programs.
    pub(super) may_multiply: bool,
    pub(super) has_moved_foreground: bool,
    pub(super) terminal: Terminal,
    catches_keys: bool,
    /// How the first process has ended, and when the time of the others is up.
    aftermath: Option<(Ending, Instant)>,
    /// The first process's processor time, once it has ended.
    pub(super) time: Duration,
    pub(super) sandbox: Sandbox,
    /// The files that a program which was never saved is to get, until `ld.so` has asked for each.
    pub(super) linked_libraries: Vec<(Name, PathBuf)>,
    pub(super) fixed: Option<FixedWorld>,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) notices: Arc<Notices>,
    /// With the pipe whose closing ends it.
    attendant: Option<(JoinHandle<Captured>, io::PipeWriter)>,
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
    pub warnings: Vec<Diagnostic>,
    /// Its processor time.
    pub time: Duration,
}

impl Process {
    /// Loads the program, and stops before its first instruction.
    pub(crate) fn start(
        executable: &Executable,
        limits: Limits,
        bin: Option<&Path>,
        sharing: Option<Sharing>,
        cx: &Context,
    ) -> Result<Self> {
        let guest = cx.guest();
        let refuse = |why: String| cannot_run(executable, why);
        let image = Image::read(&executable.bytes).map_err(refuse)?;
        let mut sandbox = Sandbox::new(guest).map_err(|why| refuse(why.to_string()))?;
        if let Some(folder) = bin {
            (sandbox.show_as_bin(guest, folder)).map_err(|why| refuse(why.to_string()))?;
        }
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
            let (first, (life, life_end)) = (tracee.number(), io::pipe()?);
            let catch = if tracee.is_traced && sharing.is_none() {
                Interrupts::catch_all
            } else {
                Interrupts::catch
            };
            let process = match Pid::from_raw(first).filter(|_| tracee.end.is_none()) {
                Some(first) => Some(pidfd_open(first, PidfdFlags::empty())?),
                None => None,
            };
            let attendant = Attendant {
                process,
                life,
                pipes: [output, error],
                time_limit: limits.time,
                patience: sharing.map(|sharing| sharing.patience),
                clock: tracee.clock(),
                interrupts: guest.receives_interrupts.then(catch).flatten(),
                notices: notices.clone(),
            };
            Ok(Self {
                fixed: guest.repeatable.then(|| FixedWorld::enter(&tracee)),
                tracee,
                task: Task {
                    process: first,
                    program: Running {
                        path,
                        is_first: true,
                    },
                    next_program: None,
                    scratch: None,
                    pending: None,
                },
                others: Others::default(),
                first,
                limits,
                may_multiply: sharing.is_none(),
                has_moved_foreground: false,
                terminal: Terminal::default(),
                catches_keys: attendant.interrupts.is_some() && sharing.is_none(),
                aftermath: None,
                time: Duration::ZERO,
                sandbox,
                linked_libraries: if executable.is_foreign() {
                    Vec::new()
                } else {
                    libraries
                },
                warnings: Vec::new(),
                notices,
                attendant: Some((attendant.start()?, life_end)),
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

    /// Runs to the end. After a fault or a limit, the task is still there to be examined. So it is
    /// when `crashed` hears of a fault in a child.
    pub fn run(&mut self, crashed: &mut dyn FnMut(&Process, Ending)) -> io::Result<Ending> {
        let mut signal = 0;
        loop {
            signal = match self.run_to_signal(signal, &mut |_| Ok(false))? {
                Ok(signal) => signal,
                Err(ending) => return Ok(ending),
            };
            match self.ending_by(signal) {
                Some(ending) if self.task.process == self.first => return Ok(ending),
                // Its parent hears of any other signal, and has most likely sent it.
                Some(ending) if self.is_crash(signal) => crashed(self, ending),
                _ => {}
            }
        }
    }

    fn is_crash(&self, signal: c_int) -> bool {
        let faults = [
            libc::SIGSEGV,
            libc::SIGBUS,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGTRAP,
        ];
        signal == libc::SIGABRT
            || faults.contains(&signal) && self.tracee.cause().is_ok_and(|cause| cause.code > 0)
    }

    /// Delivers `signal` to the current task unless that is 0, and serves system calls until the
    /// next one comes to any. Each call is offered to `first`.
    pub(super) fn run_to_signal(
        &mut self,
        signal: c_int,
        first: Server,
    ) -> io::Result<Result<c_int, Ending>> {
        let mut release = Some((libc::PTRACE_CONT, signal));
        loop {
            if let Some(&limit) = self.notices.limit.get() {
                return Ok(Err(Ending::Limit(limit)));
            }
            if let Some((request, signal)) = release.replace((libc::PTRACE_CONT, 0)) {
                self.tracee.release(request, signal);
            }
            // While a call names a path, no other may move a link or use the scratch pages.
            let is_busy = |run: &Self| run.count_pending(|it| it == Sequel::ReplyAboutPath) > 0;
            let stop = if !is_busy(self)
                && let Some(waiting) = self.others.queue.pop_front()
            {
                self.turn_to(waiting);
                Stop::Call
            } else {
                match self.next_stop(self.aftermath.map(|(_, end)| end))? {
                    Some(stop) => stop,
                    None => return Ok(Err(self.end_aftermath())),
                }
            };
            let number = self.tracee.number();
            self.others.queue.retain(|&waiting| waiting != number);
            let served = match stop {
                Stop::Exited(_) | Stop::Killed(_) => match self.bury(stop) {
                    Some(ending) => return Ok(Err(ending)),
                    None => Ok(()),
                },
                Stop::Signal(signal) if self.is_for_program(signal) => return Ok(Ok(signal)),
                Stop::Call if is_busy(self) && !self.is_free_call() => {
                    self.others.queue.push_back(number);
                    release = None;
                    Ok(())
                }
                Stop::Call => first(&mut self.tracee).and_then(|is_served| {
                    if !is_served && self.serve_call()? {
                        release = Some((libc::PTRACE_SYSCALL, 0));
                    }
                    Ok(())
                }),
                Stop::Returned => self.finish_call(),
                Stop::Born => {
                    if self.fixed.is_some() {
                        self.warn(UNREPEATABLE.into());
                    }
                    self.adopt_child()
                }
                Stop::Loaded => {
                    (self.fixed.iter_mut()).for_each(|fixed| fixed.hide_shortcuts(&self.tracee));
                    self.follow_exec()
                }
                Stop::Suspended => {
                    release = Some((libc::PTRACE_LISTEN, 0));
                    Ok(())
                }
                Stop::Signal(_) | Stop::Roused => Ok(()),
            };
            match served {
                // It was killed meanwhile, as its next stop will say.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                served => served?,
            }
            if self.aftermath.is_some_and(|(_, end)| Instant::now() >= end) {
                return Ok(Err(self.end_aftermath()));
            }
        }
    }

    /// Whether the call at which the task has stopped is one that may end another's wait.
    fn is_free_call(&self) -> bool {
        let number = self
            .tracee
            .registers()
            .map_or(0, |it| it.orig_rax as libc::c_long);
        [libc::SYS_kill, libc::SYS_tgkill].contains(&number)
    }

    /// Takes note of the end of the current task. Gives the end of the run, if it is that too.
    fn bury(&mut self, end: Stop) -> Option<Ending> {
        let number = self.tracee.number();
        if number == self.first {
            self.note_time();
            let ending = match end {
                Stop::Killed(signal) => killed_by(signal),
                Stop::Exited(status) => Ending::Exit(status),
                _ => return None,
            };
            let now = Instant::now();
            self.aftermath = Some((ending, now.checked_add(self.limits.linger).unwrap_or(now)));
        } else if number == self.task.process {
            self.others.ended.push(number);
        }
        let (ending, _) = self.aftermath?;
        self.tasks().next().is_none().then_some(ending)
    }

    fn end_aftermath(&mut self) -> Ending {
        let (count, linger) = (self.processes().count(), self.limits.linger);
        (self.warnings).push(stragglers_warning(count, linger, "execute-native"));
        self.aftermath.expect("only that has a deadline").0
    }

    /// Whether a signal that is about to be delivered is to be, rather than dropped.
    fn is_for_program(&self, signal: c_int) -> bool {
        let sender = self.tracee.cause().ok().and_then(|cause| cause.sender);
        let is_from_run = sender.is_some_and(|sender| self.processes().any(|own| own == sender));
        let is_first = self.task.process == self.first;
        if is_first && !is_from_run && sender != Some(std::process::id() as c_int) {
            self.notices.heard.fetch_or(1 << (signal % 64), Relaxed);
        }
        if self.fixed.is_some() {
            // If the process was killed meanwhile, the next stop says so.
            _ = (self.tracee).rename_sender(self.first, FIXED_PROCESS_ID as c_int);
        }
        if !is_first || !known(signal).stops() || self.is_handled(signal) {
            return true;
        }
        // Ctrl-Z stops callpipe in the place of the first process, which waits for it meanwhile.
        if signal == libc::SIGTSTP && !is_from_run && self.catches_keys {
            Interrupt::suspend_host();
        }
        // Nobody could continue the only process.
        is_from_run && self.processes().count() > 1
    }

    /// Whether the current task catches or ignores the signal.
    fn is_handled(&self, signal: c_int) -> bool {
        ["SigCgt", "SigIgn"].into_iter().any(|name| {
            let digits = status_field(self.tracee.number(), name);
            let set = digits.and_then(|digits| u64::from_str_radix(&digits, 16).ok());
            set.is_some_and(|set| set >> (signal - 1) & 1 == 1)
        })
    }

    /// The ending, if delivering `signal` would be the end of the current task's process.
    pub(super) fn ending_by(&self, signal: c_int) -> Option<Ending> {
        (!known(signal).is_harmless() && !self.is_handled(signal)).then(|| killed_by(signal))
    }

    /// Ends every process, and removes their `/tmp`.
    pub fn finish(mut self) -> Finished {
        self.end_all();
        let (attendant, life) = self.attendant.take().expect("only this takes it");
        drop(life);
        Finished {
            captured: attendant.join().expect("the attendant does not panic"),
            limit: self.notices.limit.get().copied(),
            warnings: std::mem::take(&mut self.warnings),
            time: self.time,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end_all();
        if self.has_moved_foreground {
            take_back_terminal();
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
