//! Signals: who gets one, and what becomes of it.
//!
//! Entering a handler means saving registers, which is left to the caller: see [`Delivery`].

use std::ops::Range;

use callpipe_guest::memory::{Memory, MemoryFault};
use callpipe_guest::{Interrupt, Signal};

use super::errno::{Errno, Result, fail};
use super::waiting::{Cause, Wait};
use super::world::{Change, Id, Process, State, World};
use super::{Kernel, USER_ID, read_fields, write_fields};

/// `SIGKILL` and `SIGSTOP`.
const UNCATCHABLE: u64 = bit(Signal::KILL) | bit(Signal::STOP);

/// The signal's bit in a set of them.
const fn bit(signal: Signal) -> u64 {
    1 << (signal.number() - 1)
}

fn signal_argument(number: u64) -> Result<Signal> {
    Signal::new(number as u32).map_or(fail(Errno::INVAL), Ok)
}

const SIG_DFL: u64 = 0;
const SIG_IGN: u64 = 1;
const SA_NOCLDSTOP: u64 = 1;
const SA_NOCLDWAIT: u64 = 2;
const SA_ONSTACK: u64 = 0x0800_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

/// Values of `si_code`, which say where a signal comes from.
pub(super) mod code {
    /// `kill`, or a write to a closed pipe.
    pub const PROCESS: i32 = 0;
    pub const TIMER: i32 = -2;
    /// `raise`.
    pub const THREAD: i32 = -6;
    /// The terminal, a debugger or a fault.
    pub const KERNEL: i32 = 0x80;
}

/// A signal, and what a handler can learn of its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalInfo {
    /// The signal.
    pub signal: Signal,
    /// `si_code`.
    pub code: i32,
    /// `si_pid`.
    pub sender: Id,
    /// `si_status` or `si_value`.
    pub value: u64,
}

impl SignalInfo {
    pub(super) fn of_kernel(signal: Signal) -> SignalInfo {
        SignalInfo {
            signal,
            code: code::KERNEL,
            sender: 0,
            value: 0,
        }
    }

    /// Whether it has come from outside the run.
    pub fn is_from_outside(&self) -> bool {
        self.code == code::KERNEL
    }

    /// Writes a `siginfo_t` for a guest whose pointers have `word` bytes.
    pub fn write(&self, memory: &mut Memory, at: u64, word: u64) -> Result<(), MemoryFault> {
        memory.bytes_mut(at, 128)?.fill(0);
        memory.store(at, 4, self.signal.number().into())?;
        memory.store(at + 8, 4, self.code as u64)?;
        let details = at + 12_u64.next_multiple_of(word);
        memory.store(details, 4, self.sender.into())?;
        if ![code::KERNEL, code::TIMER].contains(&self.code) {
            memory.store(details + 4, 4, USER_ID.into())?;
        }
        memory.store(details + 8, word, self.value)
    }
}

/// What must happen because of a signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The process dies of it.
    Fatal(SignalInfo),
    /// A function of the guest's is called.
    Handler(Handler),
}

/// A call of a signal handler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handler {
    /// The signal and its cause.
    pub info: SignalInfo,
    /// The function.
    pub address: u64,
    /// What to pass to [`Kernel::interrupt_wait`].
    pub restarts_calls: bool,
    /// What to pass to [`Kernel::set_blocked_signals`] when it returns.
    pub blocked_before: u64,
    /// The alternate stack, if the handler is to run on one.
    pub stack: Option<Range<u64>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Action {
    handler: u64,
    flags: u64,
    mask: u64,
}

impl Action {
    pub fn is_ignore(&self) -> bool {
        self.handler == SIG_IGN
    }
}

/// Signals that have been sent and not delivered, each at most once.
#[derive(Debug, Default)]
pub(super) struct Pending(Vec<SignalInfo>);

impl Pending {
    pub fn set(&self) -> u64 {
        self.0.iter().map(|info| bit(info.signal)).sum()
    }

    /// Takes the lowest of `set`, but `SIGKILL` before any.
    fn take(&mut self, set: u64) -> Option<SignalInfo> {
        let candidates = (0..self.0.len()).filter(|&at| bit(self.0[at].signal) & set != 0);
        let rank = |signal: Signal| (signal != Signal::KILL, signal.number());
        let first = candidates.min_by_key(|&at| rank(self.0[at].signal))?;
        Some(self.0.swap_remove(first))
    }
}

impl Process {
    fn action(&self, signal: Signal) -> Action {
        (self.actions.get(&signal.number()).copied()).unwrap_or_default()
    }

    fn discard(&mut self, is_meant: impl Fn(Signal) -> bool) {
        let own = self.threads.values_mut().map(|thread| &mut thread.pending);
        for pending in own.chain([&mut self.pending]) {
            pending.0.retain(|info| !is_meant(info.signal));
        }
    }

    pub fn is_killed(&self) -> bool {
        self.pending.set() & bit(Signal::KILL) != 0
    }

    /// The pending signals that a thread is to take. One that was sent to the whole process goes to
    /// the oldest thread that does not block it.
    pub fn signals_for(&self, id: Id) -> u64 {
        let (thread, mut common) = (&self.threads[&id], self.pending.set());
        if common != 0 && !self.is_killed() {
            common = (self.threads.range(..id)).fold(common, |set, (_, it)| set & it.blocked);
        }
        (thread.pending.set() | common) & !thread.blocked
    }

    fn take_signal(&mut self, thread: Id, set: u64) -> Option<SignalInfo> {
        let own = self.threads.get_mut(&thread)?.pending.take(set);
        own.or_else(|| self.pending.take(set))
    }

    /// Whether its children leave nothing to wait for.
    pub fn disowns_children(&self) -> bool {
        let action = self.action(Signal::CHILD);
        action.is_ignore() || action.flags & SA_NOCLDWAIT != 0
    }
}

impl World {
    /// Sends a signal to a process, or to one of its threads.
    pub fn send(&mut self, id: Id, thread: Option<Id>, info: SignalInfo) {
        let (signal, process) = (info.signal, self.process(id));
        if process.state == State::Ended {
            return;
        } else if signal == Signal::CONTINUE {
            process.discard(Signal::stops);
        } else if signal.stops() {
            process.discard(|other| other == Signal::CONTINUE);
        }
        let thread = thread.filter(|_| signal != Signal::KILL);
        let pending = match thread.and_then(|thread| process.threads.get_mut(&thread)) {
            Some(thread) => &mut thread.pending,
            None => &mut process.pending,
        };
        if pending.set() & bit(signal) == 0 {
            pending.0.push(info);
        }
        if process.state == State::Stopped && [Signal::CONTINUE, Signal::KILL].contains(&signal) {
            (process.state, process.change) = (State::Running, None);
            if signal == Signal::CONTINUE {
                self.tell_parent(id, Change::Continued);
            }
        }
    }

    pub fn tell_parent(&mut self, id: Id, change: Change) {
        let child = self.process(id);
        child.change = Some(change);
        let (parent_id, has_ended) = (child.parent, child.state == State::Ended);
        let Some(parent) = self.processes.get_mut(&parent_id) else {
            return;
        };
        parent.wake(|cause| matches!(cause, Cause::Child));
        if has_ended || parent.action(Signal::CHILD).flags & SA_NOCLDSTOP == 0 {
            self.send(parent_id, None, change.as_signal(id));
        }
    }

    /// Whether a key such as Ctrl-C would let a process go on, rather than end it.
    pub fn awaits_terminal(&self) -> bool {
        let expects = |process: &Process, signal: Signal| {
            let mut waits = process.threads.values().flat_map(|thread| &thread.wait);
            process.action(signal).handler > SIG_IGN
                || waits.any(|it| matches!(it.cause, Cause::Signal(set) if set & bit(signal) != 0))
        };
        let mut hearers = self.processes.iter().filter(|&(&id, process)| {
            process.state == State::Running
                && (id == self.first || process.group == self.foreground)
        });
        self.schedule.hears_terminal
            && hearers.any(|(_, it)| Interrupt::SIGNALS.iter().any(|&key| expects(it, key)))
    }
}

impl Kernel {
    /// Makes a signal from a debugger pending.
    pub fn raise(&mut self, signal: Signal) {
        let info = SignalInfo::of_kernel(signal);
        self.world().send(self.process, Some(self.thread), info);
    }

    /// Passes on a signal that callpipe has had: from the terminal to the processes in the
    /// foreground, and otherwise to the first. False if that is to stop, and callpipe in its place.
    pub fn pass_on(&mut self, interrupt: Interrupt) -> bool {
        let mut world = self.world();
        let first = world.first;
        let receivers = match interrupt.is_from_terminal {
            true => world.members(world.foreground),
            false => vec![first],
        };
        if interrupt.signal.stops()
            && receivers.contains(&first)
            && world.process(first).action(interrupt.signal).handler == SIG_DFL
        {
            return false;
        }
        for id in receivers {
            world.send(id, None, SignalInfo::of_kernel(interrupt.signal));
        }
        true
    }

    fn info_from_here(&self, signal: Signal, code: i32) -> SignalInfo {
        SignalInfo {
            signal,
            code,
            sender: self.process,
            value: 0,
        }
    }

    pub(super) fn raise_in_thread(&self, signal: Signal) {
        let info = self.info_from_here(signal, code::PROCESS);
        self.world().send(self.process, Some(self.thread), info);
    }

    /// Takes a pending signal that is neither blocked nor ignored, if there is one. One that stops
    /// the process gives `None` too: see [`Kernel::is_stopped`].
    pub fn next_signal(&mut self) -> Option<Delivery> {
        while !self.is_stopped() {
            let ready = self.process().signals_for(self.thread);
            let info = self.process().take_signal(self.thread, ready)?;
            if let Some(delivery) = self.deliver(info) {
                return Some(delivery);
            }
        }
        None
    }

    fn deliver(&mut self, info: SignalInfo) -> Option<Delivery> {
        let signal = info.signal;
        let action = self.process().action(signal);
        match action.handler {
            // Nobody could continue the only process.
            SIG_DFL if signal.stops() && self.world().processes.len() > 1 => {
                self.process().state = State::Stopped;
                (self.world()).tell_parent(self.process, Change::Stopped(signal.number()));
                return None;
            }
            SIG_DFL if !signal.is_harmless() => return Some(Delivery::Fatal(info)),
            SIG_DFL | SIG_IGN => return None,
            _ if action.flags & SA_RESETHAND != 0 => {
                self.process().actions.remove(&signal.number());
            }
            _ => {}
        }
        let mut thread = self.thread();
        let handler = Handler {
            info,
            address: action.handler,
            restarts_calls: action.flags & SA_RESTART != 0,
            blocked_before: thread.usual_blocked.take().unwrap_or(thread.blocked),
            stack: (thread.alternate_stack.clone()).filter(|_| action.flags & SA_ONSTACK != 0),
        };
        thread.blocked |= action.mask & !UNCATCHABLE;
        if action.flags & SA_NODEFER == 0 {
            thread.blocked |= bit(signal);
        }
        Some(Delivery::Handler(handler))
    }

    /// What becomes of the signal for a fault, which is fatal if blocked or ignored.
    pub fn fault_signal(&mut self, signal: Signal) -> Delivery {
        let info = SignalInfo::of_kernel(signal);
        let is_blocked = self.thread().blocked & bit(signal) != 0;
        let delivery = if is_blocked { None } else { self.deliver(info) };
        delivery.unwrap_or(Delivery::Fatal(info))
    }

    /// Replaces the set of blocked signals.
    pub fn set_blocked_signals(&mut self, mask: u64) {
        self.thread().blocked = mask & !UNCATCHABLE;
    }

    /// The same, until the call that is about to wait has ended.
    pub(super) fn block_while_waiting(&mut self, mask: u64) {
        let thread = &mut *self.thread();
        thread.usual_blocked = Some(thread.blocked);
        thread.blocked = mask & !UNCATCHABLE;
    }

    /// Only the processes of the run can be reached.
    pub(super) fn kill(&mut self, target: u64, signal: u64) -> Result {
        let group = self.process().group;
        let mut world = self.world();
        let all = world.processes.keys().copied();
        let receivers = match target as i32 {
            0 => world.members(group),
            -1 => all.filter(|&id| id != self.process).collect(),
            group @ ..0 => world.members(group.unsigned_abs()),
            one => all.filter(|&id| id == one as Id).collect(),
        };
        if receivers.is_empty() {
            return fail(Errno::SRCH);
        } else if signal != 0 {
            let info = self.info_from_here(signal_argument(signal)?, code::PROCESS);
            for id in receivers {
                world.send(id, None, info);
            }
        }
        Ok(0)
    }

    pub(super) fn tkill(&mut self, thread: u64, signal: u64) -> Result {
        let (thread, mut world) = (thread as Id, self.world());
        let mut all = world.processes.iter();
        let owner = all.find(|(_, process)| process.threads.contains_key(&thread));
        let (&id, _) = owner.ok_or(Errno::SRCH)?;
        if signal != 0 {
            let info = self.info_from_here(signal_argument(signal)?, code::THREAD);
            world.send(id, Some(thread), info);
        }
        Ok(0)
    }

    pub(super) fn rt_sigaction(
        &mut self,
        memory: &mut Memory,
        signal: u64,
        new: u64,
        old: u64,
    ) -> Result {
        let (signal, word) = (signal_argument(signal)?, self.word);
        let mut process = self.process();
        let before = process.action(signal);
        if new != 0 {
            if bit(signal) & UNCATCHABLE != 0 {
                return fail(Errno::INVAL);
            }
            let [handler, flags] = read_fields(memory, new, word)?;
            let action = Action {
                handler,
                flags,
                mask: memory.load(new + 2 * word, 8)?,
            };
            process.actions.insert(signal.number(), action);
            if handler == SIG_IGN {
                process.discard(|other| other == signal);
            }
        }
        if old != 0 {
            write_fields(memory, old, word, &[before.handler, before.flags])?;
            memory.store(old + 2 * word, 8, before.mask)?;
        }
        Ok(0)
    }

    pub(super) fn rt_sigprocmask(
        &mut self,
        memory: &mut Memory,
        how: u64,
        new: u64,
        old: u64,
    ) -> Result {
        let before = self.thread().blocked;
        if new != 0 {
            let set = memory.load(new, 8)?;
            self.set_blocked_signals(match how {
                0 => before | set,
                1 => before & !set,
                2 => set,
                _ => return fail(Errno::INVAL),
            });
        }
        if old == 0 {
            Ok(0)
        } else {
            write_fields(memory, old, 8, &[before])
        }
    }

    pub(super) fn rt_sigpending(&self, memory: &mut Memory, set: u64) -> Result {
        let own = self.thread().pending.set();
        write_fields(memory, set, 8, &[own | self.process().pending.set()])
    }

    pub(super) fn rt_sigsuspend(&mut self, memory: &Memory, mask: u64) -> Result {
        self.block_while_waiting(memory.load(mask, 8)?);
        Wait::new(Cause::Signal(0), None).begin()
    }

    pub(super) fn rt_sigtimedwait(&mut self, memory: &mut Memory, arguments: [u64; 3]) -> Result {
        let [set, result, timeout] = arguments;
        let set = memory.load(set, 8)? & !UNCATCHABLE;
        let deadline = self.deadline(self.read_timeout(memory, timeout)?);
        let taken = self.process().take_signal(self.thread, set);
        match taken {
            Some(info) => {
                if result != 0 {
                    info.write(memory, result, self.word)?;
                }
                Ok(info.signal.number().into())
            }
            None if self.has_passed(deadline) => fail(Errno::AGAIN),
            None => Wait::new(Cause::Signal(set), deadline).begin(),
        }
    }

    pub(super) fn sigaltstack(&mut self, memory: &mut Memory, new: u64, old: u64) -> Result {
        const SS_DISABLE: u64 = 2;
        const MINSIGSTKSZ: u64 = 2048;
        let before = match &self.thread().alternate_stack {
            Some(stack) => [stack.start, 0, stack.end - stack.start],
            None => [0, SS_DISABLE, 0],
        };
        if new != 0 {
            self.thread().alternate_stack = match read_fields(memory, new, self.word)? {
                [_, flags, _] if flags & SS_DISABLE != 0 => None,
                [_, _, ..MINSIGSTKSZ] => return fail(Errno::NOMEM),
                [start, _, size] => Some(start..start.saturating_add(size)),
            };
        }
        if old == 0 {
            Ok(0)
        } else {
            write_fields(memory, old, self.word, &before)
        }
    }
}
