//! A thread that looks after a running process: it collects the output, watches the clock and
//! passes on Ctrl-C. The thread that traces the process cannot, since it is waiting for it.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use callpipe_guest::{Interrupts, Limit, MAX_CAPTURED};
use callpipe_linux::Captured;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, pidfd_send_signal};

use super::tracee::Clock;

/// A process that waits uses no processor time, so it may take this many times as long in all.
const WAITING_FACTOR: u32 = 40;

/// How often the clock and Ctrl-C are looked at.
const TICK: Duration = Duration::from_millis(20);

/// What the attendant and the tracing thread tell each other.
#[derive(Default)]
pub struct Notices {
    /// The limit that was reached. The process is then sent `SIGSTOP`, so that it can be examined.
    pub limit: OnceLock<Limit>,
    /// A bit for each signal that the process has had from outside, as from the terminal, which
    /// sends it to callpipe too.
    pub heard: AtomicU64,
    /// Goes up as each stretch of running begins and ends, so it is odd during one.
    pub stretch: AtomicU64,
}

pub struct Attendant {
    /// The first process, unless it never started.
    pub process: Option<OwnedFd>,
    /// The other end of this is closed when the run is over.
    pub life: PipeReader,
    /// Its standard output and error, if they are captured.
    pub pipes: [Option<PipeReader>; 2],
    pub time_limit: Option<Duration>,
    /// The most processor time for one stretch, by `clock`.
    pub patience: Option<Duration>,
    pub clock: Clock,
    pub interrupts: Option<Interrupts>,
    pub notices: Arc<Notices>,
}

impl Attendant {
    /// The thread ends when the run does.
    pub fn start(self) -> io::Result<JoinHandle<Captured>> {
        thread::Builder::new().spawn(|| self.attend())
    }

    fn attend(mut self) -> Captured {
        let started = Instant::now();
        let mut outputs = [Vec::new(), Vec::new()];
        let mut interrupts = VecDeque::new();
        let mut stretch = (0, started, Duration::ZERO);
        let mut buffer = [0; 1 << 16];
        loop {
            let [has_ended, ready @ ..] = self.wait();
            for index in (0..2).filter(|&index| ready[index]) {
                let pipe = &mut self.pipes[index];
                match pipe.as_ref().map(|mut pipe| pipe.read(&mut buffer)) {
                    Some(Ok(count @ 1..)) => outputs[index].extend_from_slice(&buffer[..count]),
                    _ => *pipe = None,
                }
            }
            if outputs[0].len() + outputs[1].len() > MAX_CAPTURED {
                self.stop(Limit::Output);
                break;
            } else if has_ended && ready == [false; 2] {
                break;
            } else if !has_ended && self.time_limit.is_some_and(|most| started.elapsed() > most) {
                self.stop(Limit::Time);
            }
            if !has_ended && self.hangs(&mut stretch) {
                self.stop(Limit::Time);
            }
            while let Some(interrupt) = self.interrupts.as_ref().and_then(Interrupts::take) {
                interrupts.push_back((Instant::now(), interrupt.signal.number()));
            }
            // The wait shows whether the signal was for callpipe alone.
            while let Some(&(at, number)) = interrupts.front()
                && at.elapsed() >= TICK
            {
                interrupts.pop_front();
                if self.notices.heard.fetch_and(!(1 << number), Relaxed) >> number & 1 == 0
                    && let Some(signal) = Signal::from_named_raw(number.into())
                {
                    self.send(signal);
                }
            }
        }
        let [output, error] = outputs;
        Captured { output, error }
    }

    /// Whether the process is still in the stretch `seen`, which began at those times, and has
    /// used up the patience.
    fn hangs(&self, seen: &mut (u64, Instant, Duration)) -> bool {
        let (Some(patience), stretch) = (self.patience, self.notices.stretch.load(Relaxed)) else {
            return false;
        };
        if seen.0 != stretch {
            *seen = (stretch, Instant::now(), self.clock.read());
        }
        stretch % 2 == 1
            && (self.clock.read().saturating_sub(seen.2) > patience
                || seen.1.elapsed() > patience.saturating_mul(WAITING_FACTOR))
    }

    /// Waits a tick at most, and says whether the run has ended and each pipe can be read.
    fn wait(&self) -> [bool; 3] {
        let mut all = vec![PollFd::new(&self.life, PollFlags::IN)];
        let open = self.pipes.iter().flatten();
        all.extend(open.map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        _ = poll(&mut all, Timespec::try_from(TICK).ok().as_ref());
        let mut ready = all.iter().map(|one| !one.revents().is_empty());
        [true, self.pipes[0].is_some(), self.pipes[1].is_some()]
            .map(|was_polled| was_polled && ready.next() == Some(true))
    }

    fn send(&self, signal: Signal) {
        if let Some(process) = &self.process {
            _ = pidfd_send_signal(process, signal);
        }
    }

    fn stop(&self, limit: Limit) {
        _ = self.notices.limit.set(limit);
        // One that is stopped already would not report that again.
        for signal in [Signal::CONT, Signal::STOP] {
            self.send(signal);
        }
    }
}
