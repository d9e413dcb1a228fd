//! Time. A repeatable clock starts at a fixed date and takes a nanosecond for each instruction.

use std::time::{Duration, Instant, SystemTime};

use callpipe_guest::memory::Memory;
use rustix::thread::{NanosleepRelativeResult, nanosleep};
use rustix::time::{ClockId, clock_gettime};

use super::errno::{Errno, Result, fail};
use super::{Kernel, read_fields, write_fields};

const REALTIME: u64 = 0;
pub(super) const MONOTONIC: u64 = 1;
const PROCESSOR: u64 = 2;

/// When a repeatable run begins: the start of 2025, as the time since 1970.
pub const FIXED_DATE: Duration = Duration::from_secs(1_735_689_600);

/// Sleeps, unless Ctrl-C comes first. Then it gives the time that is left.
fn sleep(duration: Duration) -> Result<Option<Duration>> {
    let time = duration.try_into().map_err(|_| Errno::INVAL)?;
    match nanosleep(&time) {
        NanosleepRelativeResult::Ok => Ok(None),
        NanosleepRelativeResult::Interrupted(rest) => Ok(rest.try_into().ok()),
        NanosleepRelativeResult::Err(errno) => fail(errno),
    }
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
    pub instructions: u64,
    /// What is left of a sleep that was cut short, for when the call is made again.
    pub rest_of_sleep: Option<Duration>,
}

/// A guest has one host thread to itself, so that thread's time is the guest's.
fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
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

    pub fn read(&self, id: u64) -> Result<Duration> {
        // The thread, coarse, raw and boot-time clocks stand for the three that they resemble.
        let id = match id {
            0 | 5 => REALTIME,
            1 | 4 | 6 | 7 => MONOTONIC,
            2 | 3 => PROCESSOR,
            _ => return fail(Errno::INVAL),
        };
        let computed = Duration::from_nanos(self.instructions);
        Ok(match (&self.source, id) {
            (Source::Host { .. }, REALTIME) => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            (Source::Host { started, .. }, MONOTONIC) => started.elapsed(),
            (
                Source::Host {
                    processor_before, ..
                },
                _,
            ) => thread_time().saturating_sub(*processor_before),
            (Source::Repeatable { slept }, REALTIME) => slept.saturating_add(FIXED_DATE + computed),
            (Source::Repeatable { slept }, MONOTONIC) => slept.saturating_add(computed),
            (Source::Repeatable { .. }, _) => computed,
        })
    }
}

fn timeval(time: Duration) -> [u64; 2] {
    [time.as_secs(), time.subsec_micros().into()]
}

impl Kernel {
    pub(super) fn clock_gettime(&self, memory: &mut Memory, id: u64, address: u64) -> Result {
        let time = self.clock.read(id)?;
        write_fields(
            memory,
            address,
            8,
            &[time.as_secs(), time.subsec_nanos().into()],
        )
    }

    pub(super) fn clock_getres(&self, memory: &mut Memory, id: u64, address: u64) -> Result {
        self.clock.read(id)?;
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
        let seconds = memory.load(address, 8)?;
        // On a 32-bit guest the upper half of `tv_nsec` is padding.
        let [nanoseconds] = read_fields(memory, address + 8, self.word)?;
        if (seconds as i64) < 0 || nanoseconds >= 1_000_000_000 {
            return fail(Errno::INVAL);
        }
        let now = self.clock.read(id)?;
        let since = if flags & TIMER_ABSTIME == 0 {
            Duration::ZERO
        } else {
            now
        };
        let duration = Duration::new(seconds, nanoseconds as u32).saturating_sub(since);
        let slept = self.pass_time(duration);
        if let Some(rest) = self.clock.rest_of_sleep
            && rest_address != 0
            && flags & TIMER_ABSTIME == 0
        {
            let fields = [rest.as_secs(), rest.subsec_nanos().into()];
            write_fields(memory, rest_address, 8, &fields)?;
        }
        slept
    }

    /// The time since 1970.
    pub fn now(&self) -> Duration {
        self.clock.read(REALTIME).unwrap_or_default()
    }

    pub(super) fn pass_time(&mut self, duration: Duration) -> Result {
        let duration = self.clock.rest_of_sleep.take().unwrap_or(duration);
        match &mut self.clock.source {
            Source::Host { .. } => self.clock.rest_of_sleep = sleep(duration)?,
            Source::Repeatable { slept } => *slept = slept.saturating_add(duration),
        }
        if self.is_asleep() {
            fail(Errno::INTR)
        } else {
            Ok(0)
        }
    }

    pub(super) fn gettimeofday(&self, memory: &mut Memory, time: u64, zone: u64) -> Result {
        if time != 0 {
            write_fields(memory, time, 8, &timeval(self.clock.read(REALTIME)?))?;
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
            write_fields(
                memory,
                address,
                self.word,
                &[ticks(self.clock.read(PROCESSOR)?), 0, 0, 0],
            )?;
        }
        Ok(ticks(self.clock.read(MONOTONIC)?))
    }

    pub(super) fn getrusage(&self, memory: &mut Memory, who: u64, address: u64) -> Result {
        const RUSAGE_CHILDREN: i32 = -1;
        let mut fields = [0; 18];
        if who as i32 != RUSAGE_CHILDREN {
            fields[..2].copy_from_slice(&timeval(self.clock.read(PROCESSOR)?));
            fields[4] = memory.used() / 1024;
        }
        write_fields(memory, address, self.word, &fields)
    }
}
