//! Signals that a process sends itself or earns by a fault.
//!
//! This file decides what becomes of a signal. Entering a handler means saving registers, which is
//! left to the caller: see [`Delivery`].

use std::ops::Range;

use callpipe_guest::Signal;
use callpipe_guest::memory::Memory;

use super::errno::{Errno, Result, fail};
use super::{Kernel, read_fields, write_fields};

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
const SA_ONSTACK: u64 = 0x0800_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

/// Where a signal comes from. The numbers are those of `si_code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// `kill`, or a write to a closed pipe.
    Process = 0,
    /// `raise`.
    Thread = -6,
    /// The terminal, a debugger or a fault.
    Kernel = 0x80,
}

/// What must happen because of a signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The process dies of it.
    Fatal(Signal),
    /// A function of the guest's is called.
    Handler(Handler),
}

/// A call of a signal handler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handler {
    /// The first argument.
    pub signal: Signal,
    /// The function.
    pub address: u64,
    /// Where the signal came from.
    pub sender: Sender,
    /// Whether a read or write that the signal has cut short is to be made again.
    pub restarts_calls: bool,
    /// What to pass to [`Kernel::set_blocked_signals`] when it returns.
    pub blocked_before: u64,
    /// The alternate stack, if the handler is to run on one.
    pub stack: Option<Range<u64>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Action {
    handler: u64,
    flags: u64,
    mask: u64,
}

#[derive(Debug)]
pub(super) struct Signals {
    actions: [Action; 65],
    blocked: u64,
    pending: u64,
    senders: [Sender; 65],
    alternate_stack: Option<Range<u64>>,
}

impl Default for Signals {
    fn default() -> Signals {
        Signals {
            actions: [Action::default(); 65],
            blocked: 0,
            pending: 0,
            senders: [Sender::Kernel; 65],
            alternate_stack: None,
        }
    }
}

impl Signals {
    pub fn raise(&mut self, signal: Signal, sender: Sender) {
        self.pending |= bit(signal);
        self.senders[usize::from(signal.number())] = sender;
    }

    fn deliver(&mut self, signal: Signal) -> Option<Delivery> {
        let action = &mut self.actions[usize::from(signal.number())];
        let handler = match action.handler {
            SIG_DFL if !signal.is_harmless() => return Some(Delivery::Fatal(signal)),
            SIG_DFL | SIG_IGN => return None,
            address => Handler {
                signal,
                address,
                sender: self.senders[usize::from(signal.number())],
                restarts_calls: action.flags & SA_RESTART != 0,
                blocked_before: self.blocked,
                stack: self
                    .alternate_stack
                    .clone()
                    .filter(|_| action.flags & SA_ONSTACK != 0),
            },
        };
        self.blocked |= action.mask & !UNCATCHABLE;
        if action.flags & SA_NODEFER == 0 {
            self.blocked |= bit(signal);
        }
        if action.flags & SA_RESETHAND != 0 {
            action.handler = SIG_DFL;
        }
        Some(Delivery::Handler(handler))
    }
}

impl Kernel {
    /// Makes a signal from outside pending.
    pub fn raise(&mut self, signal: Signal) {
        self.signals.raise(signal, Sender::Kernel);
    }

    /// Whether the last system call was a sleep that is not over. No handler lets that go on.
    pub fn is_asleep(&self) -> bool {
        self.clock.rest_of_sleep.is_some()
    }

    /// Takes a pending signal that is neither blocked nor ignored, if there is one.
    pub fn next_signal(&mut self) -> Option<Delivery> {
        let signals = &mut self.signals;
        while let ready @ 1.. = signals.pending & !signals.blocked {
            let signal = Signal::new(ready.trailing_zeros() + 1)?;
            signals.pending &= !bit(signal);
            if let Some(delivery) = signals.deliver(signal) {
                self.clock.rest_of_sleep = None;
                return Some(delivery);
            }
        }
        None
    }

    /// What becomes of the signal for a fault, which is fatal if blocked or ignored.
    pub fn fault_signal(&mut self, signal: Signal) -> Delivery {
        let is_blocked = self.signals.blocked & bit(signal) != 0;
        let delivery = if is_blocked {
            None
        } else {
            self.signals.deliver(signal)
        };
        delivery.unwrap_or(Delivery::Fatal(signal))
    }

    /// Replaces the set of blocked signals.
    pub fn set_blocked_signals(&mut self, mask: u64) {
        self.signals.blocked = mask & !UNCATCHABLE;
    }

    /// The guest is alone: it can reach only itself, by number or as its group.
    pub(super) fn kill(&mut self, process: u64, signal: u64, sender: Sender) -> Result {
        if ![0, self.process_id()].contains(&(process as i32).unsigned_abs().into()) {
            return fail(Errno::SRCH);
        }
        if signal != 0 {
            self.signals.raise(signal_argument(signal)?, sender);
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
        let action = &mut self.signals.actions[usize::from(signal.number())];
        let before = *action;
        if new != 0 {
            if bit(signal) & UNCATCHABLE != 0 {
                return fail(Errno::INVAL);
            }
            let [handler, flags] = read_fields(memory, new, word)?;
            *action = Action {
                handler,
                flags,
                mask: memory.load(new + 2 * word, 8)?,
            };
            if handler == SIG_IGN {
                self.signals.pending &= !bit(signal);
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
        let before = self.signals.blocked;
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
        write_fields(memory, set, 8, &[self.signals.pending])
    }

    pub(super) fn sigaltstack(&mut self, memory: &mut Memory, new: u64, old: u64) -> Result {
        const SS_DISABLE: u64 = 2;
        const MINSIGSTKSZ: u64 = 2048;
        let before = match &self.signals.alternate_stack {
            Some(stack) => [stack.start, 0, stack.end - stack.start],
            None => [0, SS_DISABLE, 0],
        };
        if new != 0 {
            self.signals.alternate_stack = match read_fields(memory, new, self.word)? {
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
