//! Times the way from source to objects.
//!
//! A trial has a thread to itself, so that thread's processor time is the trial's own, however
//! busy the machine is; that of external commands is added. Linking is left out, because it may
//! first have to build the C library.

use std::sync::Arc;
use std::time::Duration;

use callpipe_core::external::CommandOutcome;
use callpipe_core::pipeline::Selector;
use callpipe_core::plan::Stop;
use callpipe_core::{Artifact, Result, Session, Sources};
use callpipe_machine::Outcome;
use rustix::time::{ClockId, clock_gettime};

use crate::Trial;
use crate::run_time::keep_host_busy;
use crate::times::Times;

const FAILS_AGAIN: &str = "fails when it is compiled again";

const AFTER_COMPILING: [&str; 4] = ["executable", "process", Outcome::KIND, CommandOutcome::KIND];

/// The times of compiling the program again and again. There are none if the pipeline has no stage
/// for that apart from linking, or the program's files pass them all by.
pub fn measure(trial: &Trial) -> Result<Option<Times>, String> {
    if trial.subject.compilations == 0 {
        return Ok(None);
    }
    if let Some(peer) = &trial.subject.peer {
        let _busy = keep_host_busy();
        return Times::of(trial.subject.compilations, || {
            let compiled = peer.compile(trial.program, &Sources::default());
            Ok(compiled.map_err(|_| FAILS_AGAIN)?.1.as_secs_f64())
        });
    }
    let stages = trial.subject.outline.stages().iter();
    let compiling = stages.take_while(|stage| !AFTER_COMPILING.contains(&stage.makes()));
    let last = compiling.last();
    let stop = last.and_then(|stage| Selector::parse(&stage.label).ok().map(Stop::After));
    let Some(stop) = stop.filter(|stop| trial.plan(&Sources::default(), stop).is_ok()) else {
        return Ok(None);
    };
    let _busy = keep_host_busy();
    Times::of(trial.subject.compilations, || {
        let time = compile(trial, &stop).map_err(|_| FAILS_AGAIN)?;
        Ok(time.as_secs_f64())
    })
}

fn compile(trial: &Trial, stop: &Stop) -> Result<Duration> {
    let session = Session::new(Arc::default(), trial.subject.target.clone());
    let plan = trial.plan(session.sources(), stop)?;
    let start = thread_time();
    let _objects = plan.run(&session, &[], &mut drop)?;
    Ok(thread_time().saturating_sub(start) + session.time_in_commands())
}

fn thread_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}
