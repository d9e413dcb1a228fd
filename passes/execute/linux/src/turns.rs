//! Whose turn it is. Threads run one at a time, each for a number of instructions that depends only
//! on the seed, so a run can be repeated.

use std::time::Duration;

use callpipe_guest::{MAX_PROCESSES, MAX_THREADS};

use super::Kernel;
use super::polling::wait_for_host;
use super::waiting::{Cause, Wait};
use super::world::{Id, Process, State};

/// How threads take turns, and how many there may be.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The average number of instructions in a turn.
    pub turn: u32,
    /// Chooses the lengths of the turns. Any but 0 also makes many of them far shorter.
    pub seed: u64,
    /// The most processes, with those that have ended and not been waited for.
    pub max_processes: u32,
    /// The most threads in all processes together.
    pub max_threads: u32,
    /// Whether a user can send the run signals, as with Ctrl-C.
    pub hears_terminal: bool,
}

impl Default for Schedule {
    fn default() -> Schedule {
        Schedule {
            turn: 100_000,
            seed: 0,
            max_processes: MAX_PROCESSES,
            max_threads: MAX_THREADS,
            hears_terminal: false,
        }
    }
}

/// The `index`th number of SplitMix64 (Steele, Lea and Flood, 2014).
fn random(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl Process {
    /// The first thread after `last` that can go on.
    fn next_thread(&self, last: Id, now: Duration) -> Option<Id> {
        if self.state != State::Running {
            return None;
        }
        let mut order = (self.threads.range(last + 1..)).chain(self.threads.range(..=last));
        let found = order.find(|&(&id, thread)| {
            (thread.wait.as_ref()).is_none_or(|wait| wait.is_over(self, thread, now))
                || thread.pending.set() | self.pending.set() != 0 && self.signals_for(id) != 0
        });
        found.map(|(&id, _)| id)
    }
}

impl Kernel {
    /// Replaces the schedule of the whole run.
    pub fn set_schedule(&mut self, schedule: Schedule) {
        self.world().schedule = schedule;
    }

    /// Whether only the running thread can make anything happen, so that its turn need never end.
    pub fn is_alone(&self) -> bool {
        let world = self.world();
        let is_quiet = |process: &Process| {
            process.threads.len() == 1 && !process.timers.values().any(|timer| timer.is_set())
        };
        world.processes.len() == 1 && world.processes.values().all(is_quiet)
    }

    /// The number of instructions in a turn that begins now.
    pub fn turn_length(&self) -> u64 {
        if self.is_alone() {
            return u64::MAX;
        }
        let world = self.world();
        let Schedule { turn, seed, .. } = world.schedule;
        let bits = random(random(seed, 1), world.clock.instructions);
        let turn = u64::from(turn.max(1));
        let length = turn.div_ceil(2) + (bits >> 32) % turn;
        // Otherwise a short program would run the same way under every seed.
        let shortening = if seed == 0 { 0 } else { bits % 16 };
        (length >> shortening).max(1)
    }

    /// Makes the next thread of this process that can go on the current one, if there is any.
    pub fn choose_thread(&mut self) -> Option<Id> {
        let mut world = self.world.borrow_mut();
        let now = world.clock.now();
        world.fire_timers(self.process, now);
        self.thread = world.process(self.process).next_thread(self.thread, now)?;
        Some(self.thread)
    }

    /// Whether the current thread's call is to be made again before any handler runs.
    pub fn is_wait_over(&self) -> bool {
        let now = self.world().clock.now();
        let process = self.process();
        let thread = &process.threads[&self.thread];
        let is_over = |wait: &Wait| {
            !matches!(wait.cause, Cause::Retry) && wait.is_over(&process, thread, now)
        };
        !process.is_killed() && thread.wait.as_ref().is_some_and(is_over)
    }

    /// Whether a signal has stopped the process.
    pub fn is_stopped(&self) -> bool {
        self.process().state == State::Stopped
    }

    /// The first process of the run after `last` that has a thread that can go on.
    pub fn next_process(&self, last: Id) -> Option<Id> {
        let world = &mut *self.world();
        let now = world.clock.now();
        let timed = (world.processes.iter()).filter(|(_, it)| !it.timers.is_empty());
        for id in Vec::from_iter(timed.map(|(&id, _)| id)) {
            world.fire_timers(id, now);
        }
        let mut order = (world.processes.range(last + 1..)).chain(world.processes.range(..=last));
        let found = order.find(|(_, process)| process.next_thread(0, now).is_some());
        found.map(|(&id, _)| id)
    }

    /// Lets some time pass while no thread can go on, but not beyond `end` on the monotonic clock.
    /// False if none ever will: that is a deadlock.
    pub fn idle(&mut self, end: Option<Duration>) -> bool {
        /// A signal that comes just before the host's wait begins is noticed this much later.
        const LONGEST: Duration = Duration::from_millis(50);
        let world = &mut *self.world();
        let running = (world.processes.values()).filter(|it| it.state == State::Running);
        let waits = (running.clone().flat_map(|it| it.threads.values())).flat_map(|it| &it.wait);
        let alarms = running.flat_map(Process::next_alarm);
        let next = waits.clone().flat_map(|it| it.deadline).chain(alarms).min();
        let files = waits.flat_map(|wait| wait.files());
        let files = Vec::from_iter(files.filter(|(file, _)| file.host().is_some()));
        if next.is_none() && files.is_empty() && !world.awaits_terminal() {
            return false;
        }
        let now = world.clock.now();
        let rest = (next.into_iter().chain(end).min()).map(|time| time.saturating_sub(now));
        let waited = match rest {
            Some(rest) if world.clock.is_repeatable() && files.is_empty() => rest,
            _ => wait_for_host(&files, rest.map_or(LONGEST, |rest| rest.min(LONGEST))),
        };
        world.clock.skip(waited);
        true
    }

    /// The time on the monotonic clock.
    pub fn uptime(&self) -> Duration {
        self.world().clock.now()
    }

    /// How many instructions all processes have run, as far as they have told.
    pub fn total_instructions(&self) -> u64 {
        self.world().clock.instructions
    }
}
