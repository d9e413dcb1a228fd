//! Serves or refuses the system calls that the filter does not let through.

use std::io;
use std::os::unix::fs::MetadataExt;

use callpipe_core::{Diagnostic, Origin};
use callpipe_guest::{Limit, Modes, Terminal};
use callpipe_linux::system_names;
use libc::*;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::OptionalActions;

use super::filter::{ALLOCATING, REMAPPING, SCRATCH, UNREPEATABLE};
use super::process::Process;
use super::tasks::{Scratch, Sequel};
use super::tracee::{Call, Registers};

/// A program could otherwise fill callpipe's memory with warnings.
const MAX_WARNINGS: usize = 16;

/// What becomes of a call that the kernel does not just perform as it is.
pub enum Answer {
    /// It has this result.
    Value(u64),
    /// The kernel performs this call instead.
    Perform(Call),
    /// The same, and more is to be done than to give its result.
    Follow(Call, Sequel),
    /// The process first needs its scratch pages.
    MapScratch,
}

pub type Answered = Result<Answer, Errno>;

fn error_number(errno: Errno) -> i64 {
    -i64::from(errno.raw_os_error())
}

impl Process {
    /// Deals with the call at which the task has stopped. True if it is to be followed to its end.
    pub(super) fn serve_call(&mut self) -> io::Result<bool> {
        let stopped = self.tracee.registers()?;
        let (instead, sequel) = match self.answer(Call::of(&stopped)) {
            Err(errno) => return self.reply(&stopped, error_number(errno)).map(|()| false),
            Ok(Answer::Value(value)) => return self.reply(&stopped, value as i64).map(|()| false),
            Ok(Answer::Perform(instead)) => (instead, Sequel::Reply),
            Ok(Answer::Follow(instead, sequel)) => (instead, sequel),
            Ok(Answer::MapScratch) => {
                // Until there is a second task, pages anywhere will do if that place is taken.
                let is_sealed = self.others.has_had_any || self.may_multiply && self.is_low_free();
                let (address, fixed) = match is_sealed {
                    true => (SCRATCH.start, MAP_FIXED_NOREPLACE),
                    false => (0, 0),
                };
                let (size, flags) = (
                    SCRATCH.end - SCRATCH.start,
                    MAP_PRIVATE | MAP_ANONYMOUS | fixed,
                );
                let arguments = [address, size, PROT_READ as u64, flags as u64, u64::MAX];
                (
                    Call::new(SYS_mmap, &arguments),
                    Sequel::KeepScratch { is_sealed },
                )
            }
        };
        self.tracee.substitute(&stopped, instead)?;
        self.task.pending = Some((stopped, sequel));
        Ok(true)
    }

    fn is_low_free(&self) -> bool {
        let mappings = super::maps::mappings(&self.tracee);
        mappings.iter().all(|it| it.addresses.start >= SCRATCH.end)
    }

    /// Deals with the end of a call that has been followed.
    pub(super) fn finish_call(&mut self) -> io::Result<()> {
        let Some((stopped, sequel)) = self.task.pending.take() else {
            return Ok(());
        };
        match (self.tracee.registers()?.rax as i64, sequel) {
            (address @ 0.., Sequel::KeepScratch { is_sealed }) => {
                let address = address as u64;
                self.task.scratch = Some(Scratch { address, is_sealed });
                self.tracee.repeat(&stopped)
            }
            (result, _) => self.reply(&stopped, result),
        }
    }

    fn reply(&self, stopped: &Registers, result: i64) -> io::Result<()> {
        let call = Call::of(stopped);
        // `brk` fails by giving back the old break.
        let is_short = call.number == SYS_brk && (result as u64) < call.arguments[0];
        if self.limits.memory.is_some()
            && ALLOCATING.contains(&call.number)
            && (is_short || result == error_number(Errno::NOMEM))
        {
            _ = self.notices.limit.set(Limit::Memory);
        }
        self.tracee.reply(stopped, result)
    }

    #[allow(non_upper_case_globals)]
    fn answer(&mut self, call: Call) -> Answered {
        let [a, b, c, _, e, _] = call.arguments;
        if let Some(answered) =
            (self.answer_about_files(call)).or_else(|| self.answer_about_tasks(call))
        {
            return answered;
        } else if let Some(fixed) = &mut self.fixed
            && UNREPEATABLE.contains(&call.number)
        {
            // Tasks that sleep must do so in earnest, for the others to get ahead.
            let is_real = self.others.has_had_any && call.number != SYS_getrandom;
            return match (!is_real)
                .then(|| fixed.answer(call, &self.tracee))
                .flatten()
            {
                Some(result) => result.map(Answer::Value),
                None => Ok(Answer::Perform(call)),
            };
        }
        let (what, errno) = match call.number {
            SYS_brk => return Ok(Answer::Perform(call)),
            number if REMAPPING.contains(&number) => {
                let is_fixed = |flag: c_int| call.arguments[3] & flag as u64 != 0;
                let is_low = match number {
                    SYS_mmap => a < SCRATCH.end && is_fixed(MAP_FIXED),
                    SYS_mremap => a < SCRATCH.end || e < SCRATCH.end && is_fixed(MREMAP_FIXED),
                    _ => a < SCRATCH.end,
                };
                match self.task.scratch {
                    Some(scratch) if scratch.is_sealed && is_low => return Err(Errno::INVAL),
                    _ => return Ok(Answer::Perform(call)),
                }
            }
            SYS_uname => {
                let written = self.tracee.write(a, &system_names("x86_64"));
                return written.map(|()| Answer::Value(0));
            }
            // The C library then tries the older call.
            SYS_clone3 | SYS_openat2 | SYS_fchmodat2 => return Err(Errno::NOSYS),
            SYS_clone => (format!("`clone` with the flags {a:#x}"), Errno::INVAL),
            SYS_socket | SYS_socketpair => ("a socket".into(), Errno::NOSYS),
            SYS_setrlimit | SYS_prlimit64 => ("a change of limits".into(), Errno::PERM),
            SYS_ioctl => match Terminal::timing_of(b as u32) {
                Some(when) => return self.set_terminal_modes(a as c_int, when, c),
                None => (format!("`ioctl` {:#x}", b as u32), Errno::NOTTY),
            },
            SYS_fcntl => (format!("`fcntl` {}", b as u32), Errno::INVAL),
            number => (format!("system call {number}"), Errno::NOSYS),
        };
        self.refuse(&what, errno)
    }

    /// Only callpipe's own stream is ever changed, whatever becomes of the descriptor meanwhile.
    fn set_terminal_modes(&mut self, file: c_int, when: OptionalActions, address: u64) -> Answered {
        let theirs = std::fs::metadata(self.tracee.proc_file(&format!("fd/{file}")));
        let theirs = theirs.map(|it| (it.dev(), it.ino())).or(Err(Errno::BADF))?;
        let stream = [stdin(), stdout(), stderr()].into_iter().find(|stream| {
            rustix::fs::fstat(stream).is_ok_and(|ours| (ours.st_dev, ours.st_ino) == theirs)
        });
        let stream = stream.ok_or(Errno::NOTTY)?;
        let mut modes: Modes = [0; _];
        if self.tracee.read(address, &mut modes) < modes.len() {
            return Err(Errno::FAULT);
        }
        let mut set = || self.terminal.set(stream, when, &modes);
        let is_whole = match self.has_moved_foreground {
            true => Terminal::even_in_background(set)?,
            false => set()?,
        };
        if !is_whole {
            // By POSIX, the call succeeds if any part of it does.
            _ = self.refuse(Terminal::REFUSED, Errno::INVAL);
        }
        Ok(Answer::Value(0))
    }

    pub(super) fn refuse(&mut self, what: &str, errno: Errno) -> Answered {
        self.warn(format!(
            "the program asked for {what}, which callpipe does not provide"
        ));
        Err(errno)
    }

    pub(super) fn warn(&mut self, message: String) {
        let is_new = self.warnings.iter().all(|known| known.message != message);
        if is_new && self.warnings.len() < MAX_WARNINGS {
            self.warnings
                .push(Diagnostic::warning(Origin::NONE, message));
        }
    }
}
