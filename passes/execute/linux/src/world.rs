//! What the processes of one run have in common, and what each can learn of the others.
//!
//! A [`Kernel`] holds what only its own process uses, such as its descriptors. Whatever another
//! process can change or wait for is here.

use std::cell::RefMut;
use std::collections::BTreeMap;
use std::ops::Range;

use super::clock::Clock;
use super::locks::RecordLock;
use super::signals::{Action, Pending};
use super::timers::Timer;
use super::turns::Schedule;
use super::waiting::Wait;
use super::{Captured, Kernel};

/// The number of a process or a thread. A process has that of its first thread.
pub type Id = u32;

/// The parent of the first process and of orphans, which is not part of the run.
pub(super) const INIT: Id = 1;

#[derive(Debug)]
pub(super) struct World {
    pub clock: Clock,
    pub entropy_drawn: u64,
    pub captured: Captured,
    pub refusals: Vec<String>,
    pub processes: BTreeMap<Id, Process>,
    /// The process that the run began with. It stays in the table after its end.
    pub first: Id,
    pub last_id: Id,
    /// The group that the terminal's keys signal.
    pub foreground: Id,
    #[cfg(not(target_family = "wasm"))]
    pub terminal: callpipe_guest::Terminal,
    pub schedule: Schedule,
    /// How many waits for a futex have begun, which gives them their order.
    pub tickets: u64,
    pub locks: Vec<RecordLock>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Running,
    Stopped,
    Ended,
}

/// What `wait` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Exited(u8),
    Killed(u8),
    Stopped(u8),
    Continued,
}

#[derive(Debug, Default)]
pub(super) struct Process {
    pub parent: Id,
    pub group: Id,
    pub session: Id,
    pub state: State,
    /// What its parent has not yet waited for.
    pub change: Option<Change>,
    pub has_replaced_program: bool,
    /// By signal; the default where there is none.
    pub actions: BTreeMap<u8, Action>,
    pub pending: Pending,
    pub threads: BTreeMap<Id, Thread>,
    pub timers: BTreeMap<u32, Timer>,
    pub instructions: u64,
    /// Those of the children that it has waited for, and of theirs.
    pub children_instructions: u64,
}

#[derive(Debug, Default)]
pub(super) struct Thread {
    pub blocked: u64,
    /// The mask to go back to, while a call such as `sigsuspend` waits with another.
    pub usual_blocked: Option<u64>,
    pub pending: Pending,
    pub alternate_stack: Option<Range<u64>>,
    /// The futex that is cleared and woken when it ends, or 0.
    pub end_notice: u64,
    pub wait: Option<Wait>,
}

impl World {
    pub fn new(first: Id, clock: Clock) -> World {
        let process = Process {
            parent: INIT,
            group: first,
            session: INIT,
            threads: [(first, Thread::default())].into(),
            ..Process::default()
        };
        World {
            clock,
            entropy_drawn: 0,
            captured: Captured::default(),
            refusals: Vec::new(),
            processes: [(first, process)].into(),
            first,
            last_id: first,
            foreground: first,
            #[cfg(not(target_family = "wasm"))]
            terminal: Default::default(),
            schedule: Schedule::default(),
            tickets: 0,
            locks: Vec::new(),
        }
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn process(&mut self, id: Id) -> &mut Process {
        (self.processes.get_mut(&id)).expect("a process is removed only after its last call")
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        (self.processes.values()).flat_map(|process| process.threads.values())
    }

    pub fn members(&self, group: Id) -> Vec<Id> {
        let members = self.processes.iter().filter(|(_, it)| it.group == group);
        members.map(|(&id, _)| id).collect()
    }
}

impl Kernel {
    pub(super) fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    pub(super) fn process(&self) -> RefMut<'_, Process> {
        RefMut::map(self.world(), |world| world.process(self.process))
    }

    pub(super) fn thread(&self) -> RefMut<'_, Thread> {
        RefMut::map(self.process(), |process| {
            (process.threads.get_mut(&self.thread)).expect("a thread that has ended makes no call")
        })
    }

    /// The number of this process.
    pub fn process_id(&self) -> Id {
        self.process
    }

    /// Whether a thread of this process has not ended.
    pub fn has_thread(&self, id: Id) -> bool {
        self.process().threads.contains_key(&id)
    }

    /// The number of the thread whose turn it is.
    pub fn thread_id(&self) -> Id {
        self.thread
    }
}
