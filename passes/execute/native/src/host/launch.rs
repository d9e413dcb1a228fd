//! Starts the process: `fork`, then everything that confines it, then `execveat`.
//!
//! Other threads may hold locks at the moment of `fork`, so the child only makes system calls, on
//! data that the parent has prepared.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr;

use callpipe_guest::Terminal;
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::thread::{self, CapabilitySet};

use super::tracee::Tracee;

/// The size of the stack, as in the simulator.
pub const STACK_BYTES: u64 = 8 << 20;

/// What the child does, in order. It reports the position of the one that fails.
#[derive(Clone, Copy)]
enum Step {
    Prepare,
    CloseDescriptors,
    Trace,
    Landlock,
    Filter,
    Execute,
}

/// What the kernel lacks, if a step fails.
const NEEDS: [Option<&str>; 6] = [
    None,
    Some("close_range"),
    Some("ptrace"),
    Some("Landlock"),
    Some("seccomp"),
    None,
];

/// Why a process did not start.
pub enum Failure {
    /// The kernel does not offer this means of confinement.
    Lacks(&'static str, io::Error),
    Other(io::Error),
}

impl<E: Into<io::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure::Other(error.into())
    }
}

/// Everything that the child needs.
pub struct Launch {
    pub program: File,
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    pub folder: Option<CString>,
    /// What replaces standard input, output and error.
    pub streams: [Option<OwnedFd>; 3],
    /// A further descriptor that the program gets.
    pub inherited: Option<RawFd>,
    pub address_space: u64,
    pub rules: Option<OwnedFd>,
    pub filter: seccompiler::BpfProgram,
    /// Whether to go on without a means of confinement that the kernel lacks.
    pub is_lenient: bool,
}

fn check(result: libc::c_long) -> Result<(), Errno> {
    match result {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        _ => Ok(()),
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    let each = strings.iter().map(|string| string.as_ptr());
    each.chain([ptr::null()]).collect()
}

impl Launch {
    /// The process, which if it is traced has stopped before its first instruction.
    pub fn start(self) -> Result<Tracee, Failure> {
        let lists = [&self.arguments, &self.environment].map(|strings| pointers(strings));
        let (mut report, reporter) = io::pipe()?;
        let parent = process::getpid();
        // SAFETY: the child neither allocates nor takes a lock, and never returns.
        let child = unsafe { libc::fork() };
        check(child.into())?;
        let Some(child) = Pid::from_raw(child) else {
            let (step, errno) = self.become_program(parent, &lists);
            _ = rustix::io::write(&reporter, &[step as u8, errno.raw_os_error() as u8]);
            // SAFETY: this ends the process without running any of the parent's clean-up.
            unsafe { libc::_exit(127) }
        };
        drop((reporter, self));

        let mut tracee = Tracee::of_task(child.as_raw_nonzero().get());
        let mut failure = Vec::new();
        tracee.run_to_entry()?;
        report.read_to_end(&mut failure)?;
        let [step, errno] = failure[..] else {
            return Ok(tracee);
        };
        let error = io::Error::from_raw_os_error(errno.into());
        Err(match NEEDS[usize::from(step)] {
            Some(means) => Failure::Lacks(means, error),
            None => Failure::Other(error),
        })
    }

    /// Returns only if it fails.
    fn become_program(&self, parent: Pid, lists: &[Vec<*const c_char>; 2]) -> (Step, Errno) {
        if let Err(errno) = self.prepare(parent) {
            return (Step::Prepare, errno);
        } else if let Err(failure) = self.confine() {
            return failure;
        }
        let [arguments, environment] = [lists[0].as_ptr(), lists[1].as_ptr()];
        let (program, flags) = (self.program.as_raw_fd(), libc::AT_EMPTY_PATH);
        let (call, path) = (libc::SYS_execveat, c"".as_ptr());
        // SAFETY: both lists end in a null pointer, and their strings are alive in `self`.
        let failed = unsafe { libc::syscall(call, program, path, arguments, environment, flags) };
        (Step::Execute, check(failed).err().unwrap_or(Errno::IO))
    }

    fn prepare(&self, parent: Pid) -> Result<(), Errno> {
        drop_privileges()?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            return Err(Errno::SRCH);
        }
        if let Some(folder) = &self.folder {
            process::chdir(folder.as_c_str())?;
        }
        for (number, stream) in (0..).zip(&self.streams) {
            if let Some(stream) = stream {
                // SAFETY: no Rust value of the child owns descriptors 0 to 2.
                check(unsafe { libc::dup2(stream.as_raw_fd(), number) }.into())?;
            }
        }
        // A limit of 1 is the only one that also keeps a core dump from a program that collects them.
        for (resource, wanted) in [
            (Resource::Core, 1),
            (Resource::Stack, STACK_BYTES),
            (Resource::As, self.address_space),
        ] {
            let most = process::getrlimit(resource).maximum;
            let limit = Some(most.map_or(wanted, |most| most.min(wanted)));
            let (current, maximum) = (limit, limit);
            process::setrlimit(resource, Rlimit { current, maximum })?;
        }
        // SAFETY: these change only how the coming program starts. Rust ignores `SIGPIPE`, which
        // would be inherited. Where addresses cannot be fixed, the program runs all the same.
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
        }
        thread::set_no_new_privs(true)
    }

    fn confine(&self) -> Result<(), (Step, Errno)> {
        let attempt = |step, result: Result<(), Errno>| match result {
            Err(errno) if !self.is_lenient => Err((step, errno)),
            _ => Ok(result.is_ok()),
        };
        let (all, flags) = (libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
        // SAFETY: the descriptors stay open until `execveat`.
        let closed = unsafe { libc::syscall(libc::SYS_close_range, 3, all, flags) };
        attempt(Step::CloseDescriptors, check(closed))?;
        if let Some(descriptor) = self.inherited {
            // SAFETY: this only clears the descriptor's flags.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
        }

        // SAFETY: this request takes no arguments.
        let traced = unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) };
        let is_traced = attempt(Step::Trace, check(traced))?;
        // The parent must ask for the filter's stops before there is one.
        _ = process::kill_process(process::getpid(), Signal::STOP);

        let rules = self.rules.as_ref().ok_or(Errno::NOSYS);
        let restricted = rules.and_then(|rules| {
            // SAFETY: this takes a descriptor and flags.
            check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) })
        });
        attempt(Step::Landlock, restricted)?;

        // With no tracer, the filter would fail every call that names a path.
        if is_traced {
            let filtered = seccompiler::apply_filter(&self.filter).or_else(|_| check(-1));
            attempt(Step::Filter, filtered)?;
        }
        Ok(())
    }
}

/// Of root's powers, keeps only that of using granted files whoever owns them, as a simulated
/// guest does. With `no_new_privs`, `execveat` does not bring the others back.
fn drop_privileges() -> Result<(), Errno> {
    let mut sets = thread::capabilities(None)?;
    if sets.effective.contains(CapabilitySet::SETPCAP) {
        // Otherwise root's `execveat` counts as an attempt to regain them, and gets random addresses.
        let each = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
        for power in each.filter(|&power| power != CapabilitySet::DAC_OVERRIDE) {
            _ = thread::remove_capability_from_bounding_set(power);
        }
    }
    sets.permitted &= CapabilitySet::DAC_OVERRIDE;
    sets.effective &= sets.permitted;
    sets.inheritable = CapabilitySet::empty();
    thread::set_capabilities(None, sets)
}

/// Makes callpipe's group the terminal's foreground one again, after a program has made its own.
pub fn take_back_terminal() {
    Terminal::even_in_background(|| {
        for stream in [stdin(), stdout(), stderr()] {
            _ = rustix::termios::tcsetpgrp(stream, process::getpgrp());
        }
    });
}
