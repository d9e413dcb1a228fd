//! Times whole processes.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;

/// A comparison is repeated until its slowest job has taken this long, within the limits below.
const SECONDS_PER_JOB: f64 = 1.5;
const ROUNDS: std::ops::RangeInclusive<usize> = 3..=41;

/// A job that takes this long has averaged out the short disturbances by itself, and is run once.
const LONG_SECONDS: f64 = 4.0;

/// Commands that run one after another and are timed as one.
pub struct Job {
    commands: Vec<Command>,
    preparation: Box<dyn FnMut()>,
}

impl Job {
    /// The same job with something to do, untimed, before each run.
    pub fn prepared_by(self, preparation: impl FnMut() + 'static) -> Job {
        Job {
            preparation: Box::new(preparation),
            ..self
        }
    }

    /// Runs the commands, which must succeed.
    pub fn run(&mut self) -> Usage {
        (self.preparation)();
        let mut usage = Usage::default();
        for command in &mut self.commands {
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
}

impl FromIterator<Command> for Job {
    fn from_iter<T: IntoIterator<Item = Command>>(commands: T) -> Job {
        Job {
            commands: Vec::from_iter(commands),
            preparation: Box::new(|| {}),
        }
    }
}

impl From<Command> for Job {
    fn from(command: Command) -> Job {
        Job::from_iter([command])
    }
}

/// Times are in seconds.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub wall: f64,
    pub cpu: f64,
    pub peak_mib: f64,
}

impl Usage {
    /// Combines several, each field by itself.
    pub fn summary(all: &[Usage], combine: fn(Vec<f64>) -> f64) -> Usage {
        let of = |field: fn(&Usage) -> f64| combine(all.iter().map(field).collect());
        Usage {
            wall: of(|usage| usage.wall),
            cpu: of(|usage| usage.cpu),
            peak_mib: of(|usage| usage.peak_mib),
        }
    }
}

/// The median usage of each job. The jobs take turns, so that a busy spell slows them all alike.
pub fn side_by_side<const N: usize>(mut jobs: [Job; N]) -> [Usage; N] {
    let mut samples = jobs.each_mut().map(|job| vec![job.run()]);
    let times = samples.iter().map(|first| first[0].wall);
    let slowest = times.fold(0.0, f64::max);
    for _ in 1..((SECONDS_PER_JOB / slowest) as usize).clamp(*ROUNDS.start(), *ROUNDS.end()) {
        for (job, samples) in jobs.iter_mut().zip(&mut samples) {
            if samples[0].wall < LONG_SECONDS {
                samples.push(job.run());
            }
        }
    }
    samples.map(|samples| Usage::summary(&samples, median))
}

/// The same for commands that a person types, with a pause before each. By then some virtual
/// machines have given free memory back to their hosts, and new pages are slow to get.
pub fn after_pauses<const N: usize>(mut jobs: [Job; N]) -> [Usage; N] {
    let mut samples = [(); N].map(|()| Vec::new());
    for _ in 0..5 {
        for (job, samples) in jobs.iter_mut().zip(&mut samples) {
            std::thread::sleep(Duration::from_secs(3));
            samples.push(job.run());
        }
    }
    samples.map(|samples| Usage::summary(&samples, median))
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn geometric_mean(values: Vec<f64>) -> f64 {
    let logarithms = values.iter().map(|value| value.ln());
    (logarithms.sum::<f64>() / values.len() as f64).exp()
}
