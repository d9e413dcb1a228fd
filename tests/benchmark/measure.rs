//! Times whole processes.

use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

/// A short job is repeated until it has taken this long, within the limits below.
const SECONDS_PER_JOB: f64 = 2.0;
const ROUNDS: std::ops::RangeInclusive<usize> = 3..=41;

/// Commands that run one after another and are timed as one.
pub type Job = Vec<Command>;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub wall: f64,
    pub cpu: f64,
    pub peak_mib: f64,
}

/// Runs `job`, which must succeed.
pub fn once(job: &mut Job) -> Usage {
    let mut usage = Usage::default();
    for command in job {
        let start = Instant::now();
        let child = command.stdout(Stdio::null()).spawn();
        let done = child
            .and_then(Wait4::wait4)
            .unwrap_or_else(|why| panic!("cannot run {command:?}: {why}"));
        usage.wall += start.elapsed().as_secs_f64();
        assert!(done.status.success(), "{command:?} failed");
        usage.cpu += (done.rusage.utime + done.rusage.stime).as_secs_f64();
        usage.peak_mib = usage
            .peak_mib
            .max(done.rusage.maxrss as f64 / f64::from(1 << 20));
    }
    usage
}

/// The median usage of each job. The jobs take turns, so that a busy spell slows them all alike.
pub fn side_by_side<const N: usize>(mut jobs: [Job; N]) -> [Usage; N] {
    let mut samples = jobs.each_mut().map(|job| vec![once(job)]);
    let slowest = samples
        .iter()
        .map(|first| first[0].wall)
        .fold(0.0, f64::max);
    for _ in 1..((SECONDS_PER_JOB / slowest) as usize).clamp(*ROUNDS.start(), *ROUNDS.end()) {
        jobs.iter_mut()
            .zip(&mut samples)
            .for_each(|(job, samples)| samples.push(once(job)));
    }
    samples.map(|samples| {
        let median = |field: fn(&Usage) -> f64| {
            let mut values: Vec<_> = samples.iter().map(field).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Usage {
            wall: median(|usage| usage.wall),
            cpu: median(|usage| usage.cpu),
            peak_mib: median(|usage| usage.peak_mib),
        }
    })
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}
