//! The calls that make, replace or signal tasks. A program can reach only those of its own run.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use callpipe_guest::Limit;
use callpipe_linux::{FIXED_PROCESS_ID, Purpose};
use libc::*;
use rustix::io::{Errno, Result};

use super::calls::{Answer, Answered};
use super::image::Image;
use super::process::Process;
use super::tasks::{Running, Sequel, is_zombie};
use super::tracee::Call;

const AS_THREAD: c_int = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
const OPTIONAL: c_int = CLONE_SYSVSEM
    | CLONE_SETTLS
    | CLONE_PARENT_SETTID
    | CLONE_CHILD_SETTID
    | CLONE_CHILD_CLEARTID
    | CLONE_DETACHED;

/// The most arguments that a script can be given.
const MAX_SCRIPT_ARGUMENTS: u64 = 4096;

fn group_of(process: c_int) -> Option<c_int> {
    let group = rustix::process::getpgid(rustix::process::Pid::from_raw(process));
    Some(group.ok()?.as_raw_nonzero().get())
}

impl Process {
    /// `None` for any other call.
    #[allow(non_upper_case_globals)]
    pub(super) fn answer_about_tasks(&mut self, call: Call) -> Option<Answered> {
        let [a, b, c, ..] = call.arguments;
        let with = |arguments: &[u64]| Answer::Perform(Call::new(call.number, arguments));
        Some(match call.number {
            SYS_fork | SYS_vfork => self.multiply(call, true),
            SYS_clone if a & !(OPTIONAL as u64) == AS_THREAD as u64 => self.multiply(call, false),
            SYS_clone => {
                let kind = a as c_int & !OPTIONAL ^ SIGCHLD;
                let is_fork = [0, CLONE_VFORK, CLONE_VFORK | CLONE_VM].contains(&kind);
                is_fork.then(|| self.multiply(call, true))?
            }
            SYS_execve if self.may_multiply => self.execute(a, b, c),
            SYS_execve => self.stop_at(Limit::Processes),
            SYS_kill => self.kill(a as c_int, b),
            SYS_tkill => self.own(a).map(|task| with(&[task, b])),
            SYS_tgkill => (self.own(a)).and_then(|process| Ok(with(&[process, self.own(b)?, c]))),
            SYS_getpgid | SYS_getsid | SYS_sched_getaffinity => {
                self.own_or_zero(a).map(|task| with(&[task, b, c]))
            }
            SYS_setpgid => self.own_or_zero(a).and_then(|process| {
                let group = self.real(b as c_int);
                let is_own =
                    group == 0 || self.own(b).is_ok() || self.members(group).next().is_some();
                is_own
                    .then(|| with(&[process, group as u64]))
                    .ok_or(Errno::PERM)
            }),
            SYS_getpid => Ok(Answer::Value(self.shown(self.task.process))),
            SYS_gettid => Ok(Answer::Value(self.shown(self.tracee.number()))),
            SYS_getppid => {
                let parent = super::tasks::status_field(self.tracee.number(), "PPid");
                let parent = parent.and_then(|digits| digits.parse().ok());
                let parent = parent.filter(|&parent| self.processes().any(|own| own == parent));
                Ok(Answer::Value(parent.map_or(1, |parent| self.shown(parent))))
            }
            SYS_ioctl if b as u32 == TIOCSPGRP as u32 => self.set_foreground(call),
            _ => return None,
        })
    }

    /// The number that the program knows a task by.
    fn shown(&self, task: c_int) -> u64 {
        match self.fixed.is_some() && task == self.first {
            true => FIXED_PROCESS_ID,
            false => task as u64,
        }
    }

    fn real(&self, number: c_int) -> c_int {
        match self.fixed.is_some() && number == FIXED_PROCESS_ID as c_int {
            true => self.first,
            false => number,
        }
    }

    /// The host's number for a living task of the run.
    fn own(&self, number: u64) -> Result<u64> {
        let number = self.real(number as c_int);
        let is_own = self.tasks().any(|(tracee, _)| tracee.number() == number);
        (is_own || self.is_unclaimed(number))
            .then_some(number as u64)
            .ok_or(Errno::SRCH)
    }

    fn own_or_zero(&self, number: u64) -> Result<u64> {
        match number as c_int {
            0 => Ok(0),
            _ => self.own(number),
        }
    }

    /// Whether this process of the run has ended and not been waited for.
    fn is_unclaimed(&self, process: c_int) -> bool {
        self.others.ended.contains(&process) && is_zombie(process)
    }

    fn members(&self, group: c_int) -> impl Iterator<Item = c_int> {
        let ended = self.others.ended.iter().copied();
        let all = self.processes().chain(ended.filter(|&it| is_zombie(it)));
        all.filter(move |&process| group_of(process) == Some(group))
    }

    fn kill(&mut self, target: c_int, signal: u64) -> Answered {
        let send_to = |target: c_int| {
            Ok(Answer::Perform(Call::new(
                SYS_kill,
                &[target as u64, signal],
            )))
        };
        let caller = self.task.process;
        let group = match target {
            1.. => return send_to(self.own(target as u64)? as c_int),
            0 => group_of(caller),
            -1 => None,
            _ => Some(self.real(target.saturating_neg())),
        };
        let mut receivers = match group {
            Some(group) => Vec::from_iter(self.members(group)),
            None => Vec::from_iter(self.processes().filter(|&other| other != caller)),
        };
        // Only the group that the run began in holds processes that are not the run's.
        match group {
            _ if receivers.is_empty() => return Err(Errno::SRCH),
            Some(group) if Some(group) != group_of(0) => return send_to(-group),
            _ => receivers.sort_by_key(|&process| process == caller),
        }
        let last = receivers.pop().ok_or(Errno::SRCH)?;
        for (tracee, _) in self
            .tasks()
            .filter(|(it, _)| receivers.contains(&it.number()))
        {
            tracee.signal_process(signal as c_int);
        }
        send_to(last)
    }

    /// `tcsetpgrp`, to a group of the run's.
    fn set_foreground(&mut self, call: Call) -> Answered {
        let mut bytes = [0; 4];
        if self.tracee.read(call.arguments[2], &mut bytes) < bytes.len() {
            return Err(Errno::FAULT);
        }
        let group = self.real(c_int::from_le_bytes(bytes));
        self.members(group).next().ok_or(Errno::PERM)?;
        self.has_moved_foreground = true;
        self.redirect_to(call, &[(2, &group.to_le_bytes())])
    }

    fn multiply(&mut self, call: Call, is_process: bool) -> Answered {
        match self.task.scratch {
            _ if !self.may_multiply => return self.stop_at(Limit::Threads),
            None => return Ok(Answer::MapScratch),
            Some(scratch) if !scratch.is_sealed => {
                return self.refuse(
                    "another thread or process, with memory below 128 KiB",
                    Errno::NOSYS,
                );
            }
            Some(_) => {}
        }
        self.others.ended.retain(|&process| is_zombie(process));
        let coming =
            |is_process| self.count_pending(|it| it == Sequel::ReplyOrBirth { is_process });
        let processes = self.processes().count() + self.others.ended.len() + coming(true);
        let threads = self.tasks().count() + coming(true) + coming(false);
        let limit = if is_process && processes >= self.limits.processes as usize {
            Limit::Processes
        } else if threads >= self.limits.threads as usize {
            Limit::Threads
        } else {
            return Ok(Answer::Follow(call, Sequel::ReplyOrBirth { is_process }));
        };
        self.stop_at(limit)
    }

    fn stop_at(&self, limit: Limit) -> Answered {
        _ = self.notices.limit.set(limit);
        Err(Errno::AGAIN)
    }

    fn execute(&mut self, name: u64, arguments: u64, environment: u64) -> Answered {
        let (start, name) = self.start_and_path(AT_FDCWD as u64, name)?;
        // Scripts put their interpreters in the place of the first argument, which this stands for.
        let mut first = vec![Vec::new()];
        self.sandbox.program = Some(self.task.program.path.clone());
        let program = self.sandbox.find_program(&start, &name, &mut first)?;
        let host = match &program.bytes {
            None => "/proc/thread-self/exe".into(),
            Some(bytes) => {
                self.check_program(bytes, &program.path)?;
                let path = program.path.as_os_str().as_bytes();
                (self
                    .sandbox
                    .locate(&start, path, Purpose::Use { follows: true })?)
                .path
            }
        };
        self.task.next_program = Some(Running {
            is_first: self.task.program.is_first && program.bytes.is_none(),
            path: program.path,
        });
        let call = Call::new(SYS_execve, &[0, arguments, environment]);
        let path = [host.as_os_str().as_bytes(), &[0]].concat();
        let Some(scratch) = self.task.scratch.filter(|_| first.len() > 1) else {
            return self.redirect_to(call, &[(0, &path)]);
        };
        let mut rest = Vec::new();
        while arguments != 0
            && let pointer @ 1.. =
                (self.tracee.read_word(arguments + 8 * rest.len() as u64)).ok_or(Errno::FAULT)?
        {
            rest.push(pointer);
            if rest.len() as u64 > MAX_SCRIPT_ARGUMENTS {
                return Err(Errno::TOOBIG);
            }
        }
        // The list comes first in the scratch pages, and the new strings after it.
        let rest = rest.into_iter().skip(1).chain([0]);
        let mut next = scratch.address + 8 * (first.len() + rest.clone().count()) as u64;
        let mut list = Vec::new();
        for string in &first {
            list.extend(next.to_le_bytes());
            next += string.len() as u64 + 1;
        }
        list.extend(rest.flat_map(u64::to_le_bytes));
        list.extend(first.iter().flat_map(|string| string.iter().chain(&[0])));
        self.redirect_to(call, &[(1, &list), (0, &path)])
    }

    /// The kernel opens `ld.so` by itself, so that must be the same file on the host as in the sandbox.
    fn check_program(&mut self, bytes: &[u8], path: &Path) -> Result<()> {
        if !bytes.starts_with(b"\x7fELF") {
            return Err(Errno::NOEXEC);
        }
        let why = match Image::read(bytes).and_then(|image| {
            Ok((
                image.find_interpreter(&mut self.sandbox)?,
                image.host_interpreter(),
            ))
        }) {
            Ok((found, on_host)) if found == on_host => return Ok(()),
            Ok(_) => "its `ld.so` is the sysroot's, which only the first program can use".into(),
            Err(why) => why,
        };
        self.warn(format!(
            "an `exec` has failed: cannot run `{}`: {why}",
            path.display()
        ));
        Err(Errno::NOEXEC)
    }
}
