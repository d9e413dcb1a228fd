//! Time. A repeatable clock starts at a fixed date and takes a nanosecond for each instruction.

use std::time::Duration;

use callpipe_core::host::{self, Instant};
use callpipe_guest::memory::Memory;

use super::errno::{Errno, Result, fail};
use super::waiting::{Cause, Wait};
use super::{Kernel, read_fields, write_fields};

pub(super) const REALTIME: u64 = 0;
pub(super) const MONOTONIC: u64 = 1;
pub(super) const PROCESSOR: u64 = 2;

/// When a repeatable run begins: the start of 2025, as the time since 1970.
pub const FIXED_DATE: Duration = Duration::from_secs(1_735_689_600);

/// Sleeps, unless Ctrl-C comes first. Then it gives the time that is left.
#[cfg(not(target_family = "wasm"))]
fn sleep(duration: Duration) -> Result<Option<Duration>> {
    use rustix::thread::{NanosleepRelativeResult, nanosleep};
    let time = duration.try_into().map_err(|_| Errno::INVAL)?;
    match nanosleep(&time) {
        NanosleepRelativeResult::Ok => Ok(None),
        NanosleepRelativeResult::Interrupted(rest) => Ok(rest.try_into().ok()),
        NanosleepRelativeResult::Err(errno) => fail(errno),
    }
}

#[cfg(target_family = "wasm")]
fn sleep(duration: Duration) -> Result<Option<Duration>> {
    rustix::sleep(duration);
    Ok(None)
}

#[derive(Debug)]
enum Source {
    Host {
        started: Instant,
        processor_before: Duration,
    },
    Repeatable {
        slept: Duration,
    },
}

#[derive(Debug)]
pub(super) struct Clock {
    source: Source,
    /// Those of all processes.
    pub instructions: u64,
    /// What is left of a [`Kernel::sleep`] that was cut short, for when it is called again.
    rest_of_sleep: Option<Duration>,
}

/// A run has one host thread to itself, so that thread's time is the run's.
fn thread_time() -> Duration {
    cfg_select! {
        target_family = "wasm" => host::now(),
        _ => {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
            Duration::try_from(time).unwrap_or_default()
        }
    }
}

impl Clock {
    pub fn new(repeatable: bool) -> Clock {
        let source = if repeatable {
            Source::Repeatable {
                slept: Duration::ZERO,
            }
        } else {
            Source::Host {
                started: Instant::now(),
                processor_before: thread_time(),
            }
        };
        Clock {
            source,
            instructions: 0,
            rest_of_sleep: None,
        }
    }

    pub fn is_repeatable(&self) -> bool {
        matches!(self.source, Source::Repeatable { .. })
    }

    /// The monotonic clock.
    pub fn now(&self) -> Duration {
        match self.source {
            Source::Host { started, .. } => started.elapsed(),
            Source::Repeatable { slept } => {
                slept.saturating_add(Duration::from_nanos(self.instructions))
            }
        }
    }

    /// The time that some of the run's instructions have taken, as their share of the whole.
    pub fn processor_time(&self, instructions: u64) -> Duration {
        let Source::Host {
            processor_before, ..
        } = self.source
        else {
            return Duration::from_nanos(instructions);
        };
        let whole = thread_time().saturating_sub(processor_before);
        match instructions {
            0 => Duration::ZERO,
            _ if instructions >= self.instructions => whole,
            _ => whole.mul_f64(instructions as f64 / self.instructions as f64),
        }
    }

    /// Moves a repeatable clock on. The host's moves by itself.
    pub fn skip(&mut self, duration: Duration) {
        if let Source::Repeatable { slept } = &mut self.source {
            *slept = slept.saturating_add(duration);
        }
    }
}

/// The thread, coarse, raw and boot-time clocks stand for the three that they resemble.
pub(super) fn clock_kind(id: u64) -> Result {
    match id {
        0 | 5 => Ok(REALTIME),
        1 | 4 | 6 | 7 => Ok(MONOTONIC),
        2 | 3 => Ok(PROCESSOR),
        _ => fail(Errno::INVAL),
    }
}

pub(super) fn timeval(time: Duration) -> [u64; 2] {
    [time.as_secs(), time.subsec_micros().into()]
}

/// Writes a `timespec`.
pub(super) fn write_time(memory: &mut Memory, address: u64, time: Duration) -> Result {
    let fields = [time.as_secs(), time.subsec_nanos().into()];
    write_fields(memory, address, 8, &fields)
}

impl Kernel {
    pub(super) fn read_clock(&self, id: u64) -> Result<Duration> {
        let instructions = self.process().instructions;
        let clock = &self.world().clock;
        Ok(match clock_kind(id)? {
            REALTIME if self.repeatable => FIXED_DATE.saturating_add(clock.now()),
            REALTIME => host::now(),
            MONOTONIC => clock.now(),
            _ => clock.processor_time(instructions),
        })
    }

    /// Reads a `timespec`.
    pub(super) fn read_time(&self, memory: &Memory, address: u64) -> Result<Duration> {
        let seconds = memory.load(address, 8)?;
        // On a 32-bit guest the upper half of `tv_nsec` is padding.
        let [nanoseconds] = read_fields(memory, address + 8, self.word)?;
        if (seconds as i64) < 0 || nanoseconds >= 1_000_000_000 {
            return fail(Errno::INVAL);
        }
        Ok(Duration::new(seconds, nanoseconds as u32))
    }

    /// The same, where a null pointer means no limit.
    pub(super) fn read_timeout(&self, memory: &Memory, address: u64) -> Result<Option<Duration>> {
        let time = (address != 0).then(|| self.read_time(memory, address));
        time.transpose()
    }

    pub(super) fn clock_gettime(&self, memory: &mut Memory, id: u64, address: u64) -> Result {
        write_time(memory, address, self.read_clock(id)?)
    }

    pub(super) fn clock_getres(&self, memory: &mut Memory, id: u64, address: u64) -> Result {
        clock_kind(id)?;
        if address == 0 {
            Ok(0)
        } else {
            write_fields(memory, address, 8, &[0, 1])
        }
    }

    pub(super) fn clock_nanosleep(
        &mut self,
        memory: &mut Memory,
        id: u64,
        flags: u64,
        address: u64,
        rest_address: u64,
    ) -> Result {
        const TIMER_ABSTIME: u64 = 1;
        let (time, now) = (self.read_time(memory, address)?, self.read_clock(id)?);
        let (duration, rest_address) = match flags & TIMER_ABSTIME {
            0 => (time, rest_address),
            _ => (time.saturating_sub(now), 0),
        };
        match self.deadline(Some(duration)) {
            deadline if self.has_passed(deadline) => Ok(0),
            deadline => Wait::new(Cause::Sleep(rest_address), deadline).begin(),
        }
    }

    /// The time since 1970.
    pub fn now(&self) -> Duration {
        self.read_clock(REALTIME).unwrap_or_default()
    }

    pub(super) fn pass_time(&mut self, duration: Duration) -> Result {
        let clock = &mut self.world().clock;
        let duration = clock.rest_of_sleep.take().unwrap_or(duration);
        clock.skip(duration);
        if !self.repeatable {
            clock.rest_of_sleep = sleep(duration)?;
        }
        clock.rest_of_sleep.map_or(Ok(0), |_| fail(Errno::INTR))
    }

    pub(super) fn gettimeofday(&self, memory: &mut Memory, time: u64, zone: u64) -> Result {
        if time != 0 {
            write_fields(memory, time, 8, &timeval(self.now()))?;
        }
        if zone == 0 {
            Ok(0)
        } else {
            write_fields(memory, zone, 4, &[0, 0])
        }
    }

    pub(super) fn times(&self, memory: &mut Memory, address: u64) -> Result {
        let ticks = |time: Duration| (time.as_millis() / 10) as u64;
        if address != 0 {
            let children = self.process().children_instructions;
            let children = self.world().clock.processor_time(children);
            let fields = [ticks(self.read_clock(PROCESSOR)?), 0, ticks(children), 0];
            write_fields(memory, address, self.word, &fields)?;
        }
        Ok(ticks(self.uptime()))
    }

    pub(super) fn getrusage(&self, memory: &mut Memory, who: u64, address: u64) -> Result {
        const RUSAGE_CHILDREN: i32 = -1;
        let (instructions, bytes) = match who as i32 {
            RUSAGE_CHILDREN => (self.process().children_instructions, 0),
            _ => (self.process().instructions, memory.used()),
        };
        self.write_usage(memory, address, instructions, bytes)
    }

    /// Writes a `struct rusage`.
    pub(super) fn write_usage(
        &self,
        memory: &mut Memory,
        address: u64,
        instructions: u64,
        bytes: u64,
    ) -> Result {
        let mut fields = [0; 18];
        fields[..2].copy_from_slice(&timeval(self.world().clock.processor_time(instructions)));
        fields[4] = bytes / 1024;
        write_fields(memory, address, self.word, &fields)
    }
}
