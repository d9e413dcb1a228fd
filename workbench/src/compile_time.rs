//! Times the way from source to objects.
//!
//! A trial has a thread to itself, so that thread's processor time is the trial's own, however
//! busy the machine is. Linking is left out, because it may first have to build the C library.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use callpipe_core::external::CommandOutcome;
use callpipe_core::plan::{Observation, Stage};
use callpipe_core::{Artifact, Observer, Result};
use callpipe_machine::Outcome;
use rustix::time::{ClockId, clock_gettime};

use crate::Subject;

const AFTER_COMPILING: [&str; 4] = ["executable", "process", Outcome::KIND, CommandOutcome::KIND];

enum Start {
    Processor(Duration),
    /// External passes spend their time in other processes.
    Wall(Instant),
}

/// An observer that notes when the last file leaves the last stage of compiling.
pub struct CompileTimer {
    last_stage: Option<usize>,
    start: Start,
    elapsed: Mutex<Duration>,
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

impl CompileTimer {
    /// Starts now, on the thread that will run all the passes.
    pub fn start(subject: &Subject) -> Self {
        let compiling = subject
            .outline
            .stages()
            .iter()
            .take_while(|stage| !AFTER_COMPILING.contains(&stage.makes()));
        Self {
            last_stage: compiling.last().map(|stage| stage.index),
            start: match subject.pipeline.starts_commands() {
                true => Start::Wall(Instant::now()),
                false => Start::Processor(processor_time()),
            },
            elapsed: Mutex::default(),
        }
    }

    pub fn seconds(&self) -> f64 {
        self.elapsed.lock().unwrap().as_secs_f64()
    }
}

impl Observer for CompileTimer {
    fn wants(&self, stage: &Stage) -> bool {
        Some(stage.index) == self.last_stage
    }

    fn observe(&self, _: &Observation) -> Result<()> {
        *self.elapsed.lock().unwrap() = match self.start {
            Start::Processor(start) => processor_time().saturating_sub(start),
            Start::Wall(start) => start.elapsed(),
        };
        Ok(())
    }
}
