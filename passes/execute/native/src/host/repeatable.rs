//! The clock and entropy of a repeatable run.
//!
//! Nothing counts instructions here, so the clock counts the times that it is read. A program then
//! sees the same times however it was compiled.

use std::time::Duration;

use callpipe_linux::{FIXED_DATE, random_bytes};
use libc::*;
use rustix::io::{Errno, Result};

use super::tracee::{Call, Tracee};

/// How far the clock moves each time that it is read.
const TICK: Duration = Duration::from_micros(10);

/// The most random bytes that one call gives.
const MAX_DRAW: u64 = 1 << 16;

#[derive(Default)]
pub struct FixedWorld {
    working: Duration,
    sleeping: Duration,
    draws: u64,
}

impl FixedWorld {
    /// Takes from a process that has not started what it could learn without a system call: the
    /// kernel's random bytes, and the vDSO, through which a C library reads the clock.
    pub fn enter(tracee: &Tracee) -> Self {
        let mut world = Self::default();
        world.hide_shortcuts(tracee);
        world
    }

    /// The same after an `execve`.
    pub fn hide_shortcuts(&mut self, tracee: &Tracee) {
        for (address, [key, value]) in auxiliary_vector(tracee).unwrap_or_default() {
            // The first stack is writable, so neither fails.
            match key {
                AT_SYSINFO_EHDR => _ = tracee.write_words(address, &[AT_IGNORE]),
                AT_RANDOM => _ = self.draw(tracee, value, 16),
                _ => {}
            }
        }
    }

    fn draw(&mut self, tracee: &Tracee, address: u64, size: u64) -> Result<u64> {
        let mut bytes = vec![0; size.min(MAX_DRAW) as usize];
        random_bytes(&mut bytes, true, self.draws).map_err(|_| Errno::IO)?;
        self.draws += 1;
        tracee.write(address, &bytes).map(|()| bytes.len() as u64)
    }

    fn read(&mut self, clock: clockid_t) -> Duration {
        self.working += TICK;
        let passed = self.working.saturating_add(self.sleeping);
        match clock {
            CLOCK_PROCESS_CPUTIME_ID | CLOCK_THREAD_CPUTIME_ID => self.working,
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE => FIXED_DATE.saturating_add(passed),
            _ => passed,
        }
    }

    /// Moves the clock on by, or with `until` up to, the time at `address`.
    fn sleep(&mut self, tracee: &Tracee, address: u64, until: Option<clockid_t>) -> Result<u64> {
        let word = |at| {
            tracee
                .read_word(address.wrapping_add(at))
                .ok_or(Errno::FAULT)
        };
        let (seconds @ ..0x8000_0000_0000_0000, nanoseconds @ ..1_000_000_000) =
            (word(0)?, word(8)?)
        else {
            return Err(Errno::INVAL);
        };
        let now = until.map_or(Duration::ZERO, |clock| self.read(clock));
        let time = Duration::new(seconds, nanoseconds as u32).saturating_sub(now);
        self.sleeping = self.sleeping.saturating_add(time);
        Ok(0)
    }

    /// `None` for a call that is the same in every run.
    #[allow(non_upper_case_globals)]
    pub fn answer(&mut self, call: Call, tracee: &Tracee) -> Option<Result<u64>> {
        let [a, b, c, ..] = call.arguments;
        let give = |address, words: &[u64], result| match address {
            0 => Ok(result),
            _ => tracee.write_words(address, words).map(|()| result),
        };
        Some(match call.number {
            SYS_clock_gettime => {
                let now = self.read(a as clockid_t);
                give(b, &[now.as_secs(), now.subsec_nanos().into()], 0)
            }
            SYS_gettimeofday => {
                let now = self.read(CLOCK_REALTIME);
                give(a, &[now.as_secs(), now.subsec_micros().into()], 0).and(give(b, &[0], 0))
            }
            SYS_time => {
                let now = self.read(CLOCK_REALTIME).as_secs();
                give(a, &[now], now)
            }
            SYS_times => {
                let mut ticks = |clock| (self.read(clock).as_millis() / 10) as u64;
                give(
                    a,
                    &[ticks(CLOCK_PROCESS_CPUTIME_ID), 0, 0, 0],
                    ticks(CLOCK_MONOTONIC),
                )
            }
            SYS_getrusage => {
                let used = self.read(CLOCK_PROCESS_CPUTIME_ID);
                let mut usage = [0; size_of::<rusage>() / 8];
                usage[..2].copy_from_slice(&[used.as_secs(), used.subsec_micros().into()]);
                give(b, &usage, 0)
            }
            SYS_nanosleep => self.sleep(tracee, a, None),
            SYS_clock_nanosleep => {
                let is_absolute = b as c_int & TIMER_ABSTIME != 0;
                self.sleep(tracee, c, is_absolute.then_some(a as clockid_t))
            }
            SYS_getrandom => self.draw(tracee, a, b),
            _ => return None,
        })
    }
}

/// Each entry of the auxiliary vector on the first stack, with its address (psABI 3.4.1).
pub fn auxiliary_vector(tracee: &Tracee) -> Option<Vec<(u64, [u64; 2])>> {
    let stack = tracee.registers().ok()?.rsp;
    let mut address = stack + 8 * (tracee.read_word(stack)? + 2);
    while tracee.read_word(address)? != 0 {
        address += 8;
    }
    let entry = |at| Some((at, [tracee.read_word(at)?, tracee.read_word(at + 8)?]));
    let entries = (address + 8..).step_by(16).map_while(entry);
    Some(
        entries
            .take_while(|(_, [key, _])| *key != AT_NULL)
            .collect(),
    )
}
