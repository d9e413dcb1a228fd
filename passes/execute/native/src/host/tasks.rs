//! The threads and processes of a run, which Linux calls tasks. Each inherits the confinement, and
//! is traced from its first instruction.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use libc::c_int;

use super::tracee::{Registers, Stop, Tracee, first_to_report};

/// Pages of a task's address space for the paths that replace its own.
#[derive(Clone, Copy)]
pub struct Scratch {
    pub address: u64,
    /// Whether they lie where the filter keeps the program from changing them.
    pub is_sealed: bool,
}

/// What is done when the call that a task has been let into returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    Reply,
    /// The same, and until then no other call may name a path.
    ReplyAboutPath,
    /// The same, unless another task is born of it.
    ReplyOrBirth {
        is_process: bool,
    },
    /// It has mapped the scratch pages, and the program's own call is made again.
    KeepScratch {
        is_sealed: bool,
    },
}

/// The program that a process is running.
#[derive(Clone)]
pub struct Running {
    /// What `/proc/self/exe` leads to.
    pub path: PathBuf,
    /// Whether it is the one that the run began with.
    pub is_first: bool,
}

/// What is known of a task besides its registers.
#[derive(Clone)]
pub struct Task {
    /// The number of its process.
    pub process: c_int,
    pub program: Running,
    /// The program that a call under way is to load.
    pub next_program: Option<Running>,
    /// They are mapped when first needed.
    pub scratch: Option<Scratch>,
    /// The call that is under way, as the program made it.
    pub pending: Option<(Registers, Sequel)>,
}

/// All tasks but the one that is being served.
#[derive(Default)]
pub struct Others {
    pub tasks: BTreeMap<c_int, (Tracee, Task)>,
    /// Those that have stopped at a call, and must wait until no other names a path.
    pub queue: VecDeque<c_int>,
    /// Processes that have ended, and may not have been waited for.
    pub ended: Vec<c_int>,
    /// Whether there has ever been a second task.
    pub has_had_any: bool,
}

/// A field of `/proc/N/status`.
pub fn status_field(task: c_int, name: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{task}/status")).ok()?;
    let value = (status.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().into())
}

pub fn is_zombie(process: c_int) -> bool {
    status_field(process, "State").is_some_and(|state| state.starts_with('Z'))
}

/// A task that this thread traces without having heard of its birth, since its parent was killed.
fn is_stray(task: c_int) -> bool {
    let field = |name| status_field(task, name)?.parse::<u32>().ok();
    field("TracerPid") == Some(rustix::thread::gettid().as_raw_nonzero().get() as u32)
        && (field("PPid") != Some(std::process::id()) || field("Tgid") != Some(task as u32))
}

impl super::Process {
    pub(super) fn tasks(&self) -> impl Iterator<Item = (&Tracee, &Task)> + Clone {
        let others = self.others.tasks.values().map(|(one, task)| (one, task));
        let all = others.chain([(&self.tracee, &self.task)]);
        all.filter(|(tracee, _)| tracee.end.is_none())
    }

    /// The numbers of the living processes.
    pub(super) fn processes(&self) -> impl Iterator<Item = c_int> {
        let leaders = self
            .tasks()
            .filter(|(one, task)| one.number() == task.process);
        leaders.map(|(_, task)| task.process)
    }

    pub(super) fn count_pending(&self, is_meant: impl Fn(Sequel) -> bool) -> usize {
        let calls = self.tasks().filter_map(|(_, task)| task.pending.as_ref());
        calls.filter(|(_, sequel)| is_meant(*sequel)).count()
    }

    /// Makes another task the one that is being served.
    pub(super) fn turn_to(&mut self, number: c_int) {
        if let Some((tracee, task)) = self.others.tasks.remove(&number) {
            let tracee = std::mem::replace(&mut self.tracee, tracee);
            let task = std::mem::replace(&mut self.task, task);
            if tracee.end.is_none() {
                self.others.tasks.insert(tracee.number(), (tracee, task));
            }
        }
    }

    /// Waits until any task stops, and turns to it. `None` if the deadline comes first.
    pub(super) fn next_stop(&mut self, deadline: Option<Instant>) -> io::Result<Option<Stop>> {
        const PAUSE: Duration = Duration::from_micros(200);
        let is_being_born = self.count_pending(|it| matches!(it, Sequel::ReplyOrBirth { .. })) > 0;
        if !self.others.has_had_any && !is_being_born {
            return self.tracee.wait().map(Some);
        }
        loop {
            let first = first_to_report(deadline.is_none());
            let numbers = Vec::from_iter(self.tasks().map(|(tracee, _)| tracee.number()));
            // This thread may have children that are not the run's, and are not ours to wait for.
            let candidates = match first {
                Some(first) if numbers.contains(&first) => vec![first],
                Some(first) if !is_being_born && is_stray(first) => {
                    Tracee::of_task(first).kill();
                    continue;
                }
                Some(_) => numbers,
                None => Vec::new(),
            };
            for number in candidates {
                self.turn_to(number);
                if let Some(stop) = self.tracee.poll()? {
                    return Ok(Some(stop));
                }
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(None);
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Takes note of the task that the current one has just made.
    pub(super) fn adopt_child(&mut self) -> io::Result<()> {
        let number = self.tracee.event_task()?;
        let is_thread = matches!(
            self.task.pending.take(),
            Some((_, Sequel::ReplyOrBirth { is_process: false }))
        );
        let task = Task {
            process: if is_thread { self.task.process } else { number },
            ..self.task.clone()
        };
        (self.others.tasks).insert(number, (Tracee::of_task(number), task));
        self.others.has_had_any = true;
        Ok(())
    }

    /// Takes note of an `execve`, which gives its thread the number of the process.
    pub(super) fn follow_exec(&mut self) -> io::Result<()> {
        if let Some((mut former, task)) = self.others.tasks.remove(&self.tracee.event_task()?) {
            former.end = Some(Stop::Exited(0));
            self.task = task;
        }
        if let Some(program) = self.task.next_program.take() {
            self.task.program = program;
        }
        (self.task.pending, self.task.scratch) = (None, None);
        self.linked_libraries.clear();
        Ok(())
    }

    /// Kills every task, and waits until all are gone.
    pub(super) fn end_all(&mut self) {
        for (tracee, _) in self.tasks() {
            tracee.signal_process(libc::SIGKILL);
        }
        while self.others.has_had_any && self.tasks().next().is_some() {
            match self.next_stop(None) {
                Ok(Some(Stop::Born)) => {
                    _ = self
                        .tracee
                        .event_task()
                        .map(|it| Tracee::of_task(it).kill())
                }
                Ok(_) => self.note_time(),
                Err(_) => break,
            }
        }
        while let Some(stray) = first_to_report(false).filter(|&task| is_stray(task)) {
            Tracee::of_task(stray).kill();
        }
        self.tracee.kill();
        self.note_time();
    }

    /// Keeps the processor time of the first process, which includes that of its children.
    pub(super) fn note_time(&mut self) {
        if self.tracee.number() == self.first && self.tracee.end.is_some() {
            self.time = self.tracee.kill();
        }
    }
}
