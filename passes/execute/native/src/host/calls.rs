//! Serves or refuses the system calls that the filter does not let through.

use std::io;

use callpipe_guest::Limit;
use callpipe_linux::{FIXED_PROCESS_ID, system_names};
use libc::*;
use rustix::io::Errno;

use super::filter::ALLOCATING;
use super::process::Process;
use super::tracee::Call;

/// A program could otherwise fill callpipe's memory with warnings.
const MAX_REFUSALS: usize = 16;

/// What becomes of a call that the kernel does not just perform as it is.
pub enum Answer {
    /// It has this result.
    Value(u64),
    /// The kernel performs this call instead.
    Perform(Call),
    /// The process first needs its scratch pages.
    MapScratch(u64),
}

pub type Answered = Result<Answer, Errno>;

fn error_number(errno: Errno) -> i64 {
    -i64::from(errno.raw_os_error())
}

impl Process {
    /// Deals with the call at which the process has stopped.
    pub(super) fn serve_call(&mut self) -> io::Result<()> {
        let stopped = self.tracee.registers()?;
        let call = Call::of(&stopped);
        let result = match self.answer(call) {
            Err(errno) => error_number(errno),
            Ok(Answer::Value(value)) => value as i64,
            Ok(Answer::Perform(instead)) => self.tracee.perform(&stopped, instead)?,
            Ok(Answer::MapScratch(bytes)) => {
                let (rights, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
                let map = Call::new(SYS_mmap, &[0, bytes, rights as u64, flags as u64, u64::MAX]);
                match self.tracee.perform(&stopped, map)? {
                    address @ 0.. => {
                        self.scratch = Some(address as u64);
                        return self.tracee.repeat(&stopped);
                    }
                    failure => failure,
                }
            }
        };
        // These calls stop only under `max-memory`. `brk` fails by giving back the old break.
        let is_short = call.number == SYS_brk && (result as u64) < call.arguments[0];
        if ALLOCATING.contains(&call.number) && (is_short || result == error_number(Errno::NOMEM)) {
            _ = self.notices.limit.set(Limit::Memory);
        }
        self.tracee.reply(&stopped, result)
    }

    #[allow(non_upper_case_globals)]
    fn answer(&mut self, call: Call) -> Answered {
        let [a, b, c, ..] = call.arguments;
        if let Some(answered) = self.answer_about_files(call) {
            return answered;
        } else if let Some(fixed) = &mut self.fixed
            && let Some(result) = fixed.answer(call, &self.tracee)
        {
            return result.map(Answer::Value);
        }
        let (what, errno) = match call.number {
            SYS_brk | SYS_mmap | SYS_mremap => return Ok(Answer::Perform(call)),
            // The number 0 means every process of the group, of which it sees only itself.
            SYS_kill => {
                let is_own = a as c_int == 0 || self.is_own(a);
                let call = Call::new(SYS_kill, &[self.tracee.number() as u64, b]);
                return is_own.then_some(Answer::Perform(call)).ok_or(Errno::SRCH);
            }
            SYS_tkill => return self.signal_itself(self.is_own(a), b),
            SYS_tgkill => return self.signal_itself(self.is_own(a) && self.is_own(b), c),
            SYS_getppid => return Ok(Answer::Value(1)),
            SYS_uname => {
                let written = self.tracee.write(a, &system_names("x86_64"));
                return written.map(|()| Answer::Value(0));
            }
            SYS_wait4 | SYS_waitid => return Err(Errno::CHILD),
            SYS_sched_getaffinity => return Err(Errno::SRCH),
            // The C library then tries the older call.
            SYS_clone3 | SYS_openat2 | SYS_fchmodat2 => return Err(Errno::NOSYS),
            SYS_clone if a & CLONE_THREAD as u64 != 0 => ("threads".into(), Errno::NOSYS),
            SYS_clone | SYS_fork | SYS_vfork | SYS_execve | SYS_execveat => {
                ("another process".into(), Errno::NOSYS)
            }
            SYS_socket | SYS_socketpair => ("a socket".into(), Errno::NOSYS),
            SYS_setrlimit | SYS_prlimit64 => ("a change of limits".into(), Errno::PERM),
            SYS_ioctl => (format!("`ioctl` {:#x}", b as u32), Errno::NOTTY),
            SYS_fcntl => (format!("`fcntl` {}", b as u32), Errno::INVAL),
            number => (format!("system call {number}"), Errno::NOSYS),
        };
        if !self.refusals.contains(&what) && self.refusals.len() < MAX_REFUSALS {
            self.refusals.push(what);
        }
        Err(errno)
    }

    fn is_own(&self, number: u64) -> bool {
        number as c_int == self.tracee.number()
            || self.fixed.is_some() && number == FIXED_PROCESS_ID
    }

    fn signal_itself(&self, is_own: bool, signal: u64) -> Answered {
        let own = self.tracee.number() as u64;
        let call = Call::new(SYS_tgkill, &[own, own, signal]);
        is_own.then_some(Answer::Perform(call)).ok_or(Errno::SRCH)
    }
}
