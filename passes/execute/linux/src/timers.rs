//! Timers that send a signal: the three of `setitimer`, which `alarm` uses, and `timer_create`'s.

use std::time::Duration;

use callpipe_guest::memory::Memory;

use super::clock::{MONOTONIC, PROCESSOR, REALTIME, clock_kind, timeval, write_time};
use super::errno::{Errno, Result, fail};
use super::signals::{SignalInfo, code};
use super::world::{Id, Process, World};
use super::{Kernel, Signal, read_fields, write_fields};

/// The timers of `setitimer` have the numbers below this.
pub(super) const FIRST_CREATED: u32 = 3;
const MAX_TIMERS: u32 = 1024;

#[derive(Debug)]
pub(super) struct Timer {
    clock: u64,
    notice: Option<SignalInfo>,
    /// When it expires: in the process's own time if that is its clock, else on the monotonic one.
    next: Option<Duration>,
    interval: Duration,
}

impl Timer {
    fn new(clock: u64, notice: Option<SignalInfo>) -> Timer {
        Timer {
            clock,
            notice,
            next: None,
            interval: Duration::ZERO,
        }
    }

    pub fn is_set(&self) -> bool {
        self.next.is_some()
    }
}

impl Process {
    /// When a timer next expires even if nothing runs.
    pub fn next_alarm(&self) -> Option<Duration> {
        let timers = self.timers.values().filter(|it| it.clock != PROCESSOR);
        timers.flat_map(|timer| timer.next).min()
    }
}

impl World {
    pub fn fire_timers(&mut self, id: Id, now: Duration) {
        if self.process(id).timers.is_empty() {
            return;
        }
        let instructions = self.process(id).instructions;
        let used = self.clock.processor_time(instructions);
        let mut notices = Vec::new();
        for timer in self.process(id).timers.values_mut() {
            let now = if timer.clock == PROCESSOR { used } else { now };
            if let Some(due) = timer.next.take_if(|next| *next <= now) {
                let late = (now - due)
                    .as_nanos()
                    .checked_rem(timer.interval.as_nanos());
                let last = late.map(|late| now - Duration::from_nanos(late as u64));
                timer.next = last.map(|last| last.saturating_add(timer.interval));
                notices.extend(timer.notice);
            }
        }
        for notice in notices {
            self.send(id, None, notice);
        }
    }
}

impl Kernel {
    /// Gives a timer's interval and the time until it expires, and then perhaps replaces them.
    fn exchange_timer(&mut self, number: u32, new: Option<[Duration; 2]>) -> Result<[Duration; 2]> {
        let clock = self.timer_clock(number)?;
        let now = self.read_clock(if clock == REALTIME { MONOTONIC } else { clock })?;
        let mut process = self.process();
        let timer = process.timers.get_mut(&number).ok_or(Errno::INVAL)?;
        // A time of zero would say that it is not set.
        let rest = |next: Duration| next.saturating_sub(now).max(Duration::from_micros(1));
        let old = [timer.interval, timer.next.map(rest).unwrap_or_default()];
        if let Some([interval, first]) = new {
            timer.interval = interval;
            timer.next = (!first.is_zero()).then(|| now.saturating_add(first));
        }
        Ok(old)
    }

    fn timer_clock(&self, number: u32) -> Result {
        Ok(self
            .process()
            .timers
            .get(&number)
            .ok_or(Errno::INVAL)?
            .clock)
    }

    /// `getitimer` too, where `new` is 0.
    pub(super) fn setitimer(&mut self, memory: &mut Memory, [which, new, old]: [u64; 3]) -> Result {
        let (clock, signal) = match which {
            0 => (MONOTONIC, Signal::ALARM),
            1 => (PROCESSOR, Signal::VIRTUAL_ALARM),
            2 => (PROCESSOR, Signal::PROFILE),
            _ => return fail(Errno::INVAL),
        };
        let read = |address| match read_fields(memory, address, self.word)? {
            [seconds, micros @ ..1_000_000] if seconds >> (8 * self.word - 1) == 0 => {
                Ok(Duration::new(seconds, micros as u32 * 1000))
            }
            _ => fail(Errno::INVAL),
        };
        let new = match new {
            0 => None,
            _ => Some([read(new)?, read(new + 2 * self.word)?]),
        };
        let timer = Timer::new(clock, Some(SignalInfo::of_kernel(signal)));
        self.process().timers.entry(which as u32).or_insert(timer);
        let before = self.exchange_timer(which as u32, new)?.map(timeval);
        match old {
            0 => Ok(0),
            _ => write_fields(memory, old, self.word, before.as_flattened()),
        }
    }

    pub(super) fn timer_create(&mut self, memory: &mut Memory, arguments: [u64; 3]) -> Result {
        const BY_SIGNAL: u64 = 0;
        const SILENTLY: u64 = 1;
        let [clock, event, result] = arguments;
        let is_free = |number: &u32| !self.process().timers.contains_key(number);
        let number = (FIRST_CREATED..MAX_TIMERS).find(is_free);
        let number = number.ok_or(Errno::AGAIN)?;
        let (value, [signal, how]) = match event {
            0 => (number.into(), [Signal::ALARM.number().into(), BY_SIGNAL]),
            _ => (
                memory.load(event, self.word)?,
                read_fields(memory, event + self.word, 4)?,
            ),
        };
        let notice = match how {
            SILENTLY => None,
            BY_SIGNAL => Some(SignalInfo {
                signal: Signal::new(signal as u32).ok_or(Errno::INVAL)?,
                code: code::TIMER,
                sender: number,
                value,
            }),
            _ => return self.refuse("a timer that starts a thread", Errno::INVAL),
        };
        let timer = Timer::new(clock_kind(clock)?, notice);
        memory.store(result, 4, number.into())?;
        self.process().timers.insert(number, timer);
        Ok(0)
    }

    /// `timer_gettime` too, where `new` is 0.
    pub(super) fn timer_settime(&mut self, memory: &mut Memory, arguments: [u64; 4]) -> Result {
        const TIMER_ABSTIME: u64 = 1;
        let [number, flags, new, old] = arguments;
        let mut times = None;
        if new != 0 {
            let interval = self.read_time(memory, new)?;
            let mut first = self.read_time(memory, new + 16)?;
            if flags & TIMER_ABSTIME != 0 && !first.is_zero() {
                let now = self.read_clock(self.timer_clock(number as u32)?)?;
                first = first.saturating_sub(now).max(Duration::from_nanos(1));
            }
            times = Some([interval, first]);
        }
        let [interval, rest] = self.exchange_timer(number as u32, times)?;
        if old != 0 {
            write_time(memory, old, interval)?;
            write_time(memory, old + 16, rest)?;
        }
        Ok(0)
    }

    pub(super) fn timer_delete(&mut self, number: u64) -> Result {
        let removed = self.process().timers.remove(&(number as u32));
        removed.map_or(fail(Errno::INVAL), |_| Ok(0))
    }
}
