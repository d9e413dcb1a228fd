//! Calls that cannot finish yet.
//!
//! Such a call leaves a [`Wait`] with its thread and has no result. It is made again, with the same
//! arguments, when that is over; and then finds the `Wait`, to go on from where it was.

use std::rc::Rc;
use std::time::Duration;

use callpipe_guest::memory::Memory;

use super::Kernel;
use super::clock::write_time;
use super::descriptors::OpenFile;
use super::errno::{Errno, Failure, Result, linux_number};
use super::futex::Futex;
use super::world::{Process, Thread};

/// What a thread is waiting for.
#[derive(Debug)]
pub(super) enum Cause {
    /// Nothing: a signal to callpipe has cut a call of the host's short.
    Retry,
    /// Only the deadline. What is left of the time goes to this address, unless that is 0.
    Sleep(u64),
    /// One of a set of signals, or one that has a handler.
    Signal(u64),
    /// A read or a write, as the events of `poll` name them.
    Transfer(Rc<OpenFile>, u16),
    Poll(Vec<(Rc<OpenFile>, u16)>),
    Futex {
        futex: Futex,
        bits: u32,
        ticket: u64,
    },
    Child,
    FileLock,
}

#[derive(Debug)]
pub(super) struct Wait {
    pub cause: Cause,
    /// On the monotonic clock.
    pub deadline: Option<Duration>,
    pub is_woken: bool,
    /// The bytes that a write has got rid of so far.
    pub done: u64,
}

impl Wait {
    pub fn new(cause: Cause, deadline: Option<Duration>) -> Wait {
        Wait {
            cause,
            deadline,
            is_woken: false,
            done: 0,
        }
    }

    pub fn begin<T>(self) -> Result<T> {
        Err(Failure::Wait(self.into()))
    }

    /// The files that it watches, each with its events.
    pub fn files(&self) -> impl Iterator<Item = (&OpenFile, u16)> {
        let (one, many) = match &self.cause {
            Cause::Transfer(file, events) => (Some((&**file, *events)), &[][..]),
            Cause::Poll(files) => (None, &files[..]),
            _ => (None, &[][..]),
        };
        (many.iter().map(|(file, events)| (&**file, *events))).chain(one)
    }

    pub fn is_over(&self, process: &Process, thread: &Thread, now: Duration) -> bool {
        let has_come = match self.cause {
            Cause::Retry => true,
            Cause::Signal(set) => (process.pending.set() | thread.pending.set()) & set != 0,
            _ => self.files().any(|(file, events)| file.poll(events) != 0),
        };
        has_come || self.is_woken || self.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// What it is for, to follow the word "waits".
    pub fn describe(&self) -> &'static str {
        match self.cause {
            Cause::Retry | Cause::Sleep(_) => "for time to pass",
            Cause::Signal(_) => "for a signal",
            Cause::Transfer(_, super::polling::READABLE) => "for input",
            Cause::Transfer(..) => "for room in a pipe",
            Cause::Poll(_) => "for a file to be ready",
            Cause::Futex { .. } => "for another thread",
            Cause::Child => "for a child",
            Cause::FileLock => "for the lock on a file",
        }
    }
}

impl Process {
    /// Has the calls that wait for such a cause made again.
    pub fn wake(&mut self, is_meant: impl Fn(&Cause) -> bool) {
        for wait in self.threads.values_mut().flat_map(|it| &mut it.wait) {
            wait.is_woken |= is_meant(&wait.cause);
        }
    }
}

impl Kernel {
    /// When a call with this timeout gives up. That is settled the first time that it is made.
    pub(super) fn deadline(&self, timeout: Option<Duration>) -> Option<Duration> {
        match &self.resumed {
            Some(wait) => wait.deadline,
            None => timeout.map(|timeout| self.world().clock.now().saturating_add(timeout)),
        }
    }

    pub(super) fn has_passed(&self, deadline: Option<Duration>) -> bool {
        deadline.is_some_and(|deadline| deadline <= self.world().clock.now())
    }

    /// Treats a call that has failed with `EINTR` as one that waits, since the signal was
    /// callpipe's. Whether the guest sees that error depends on its own handler.
    pub fn retry_call(&mut self) {
        self.thread().wait = Some(Wait::new(Cause::Retry, None));
    }

    /// Ends the thread's wait, if any, since a handler is about to run. Gives the result of the
    /// call, unless that is to be made afresh when the handler returns.
    pub fn interrupt_wait(&mut self, memory: &mut Memory, restarts_calls: bool) -> Option<i64> {
        let wait = self.thread().wait.take()?;
        let is_restartable = match wait.cause {
            _ if wait.done > 0 => return Some(wait.done as i64),
            Cause::Futex { .. } if wait.is_woken => return Some(0),
            Cause::Futex { .. } => wait.deadline.is_none(),
            Cause::Sleep(address @ 1..) => {
                let now = self.world().clock.now();
                let rest = wait.deadline.unwrap_or_default().saturating_sub(now);
                if write_time(memory, address, rest).is_err() {
                    return Some(-linux_number(Errno::FAULT));
                }
                false
            }
            Cause::Sleep(_) | Cause::Signal(_) | Cause::Poll(_) => false,
            Cause::Retry | Cause::Transfer(..) | Cause::Child | Cause::FileLock => true,
        };
        (!is_restartable || !restarts_calls).then(|| -linux_number(Errno::INTR))
    }

    /// What a thread of this process is waiting for, to follow the word "waits".
    pub fn describe_wait(&self, thread: super::Id) -> Option<&'static str> {
        let process = self.process();
        if process.state == super::world::State::Stopped {
            return Some("to be continued");
        }
        Some(process.threads.get(&thread)?.wait.as_ref()?.describe())
    }
}
