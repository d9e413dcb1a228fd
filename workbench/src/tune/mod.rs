//! Searches for a better order and options, by hill climbing.
//!
//! Each step mutates the best pipeline so far. The mutant is kept if every training program is still
//! right, and shows what it did at first, and if its gain survives [cross-validation](Search::wins).
//! Other programs are [held out](Split): the search never sees them, so the gain there is the one to
//! believe. Counts are exact and the random numbers are seeded, so a search repeats on any machine.
//! One for run time does not, and a mutant must then beat the fastest runs of the best so far.

mod candidate;
mod prefixes;
mod split;

use std::time::{Duration, Instant};

use callpipe_core::{Diagnostic, Error, Origin, Result};
use fastrand::Rng;
use rustc_hash::FxHashSet;

use crate::batch::in_parallel;
use crate::{Batch, Digest, Goal, Limits, Program, Row, Shard, Subject, Trial, describe_unchecked};
use candidate::Candidate;
use prefixes::Prefixes;

pub use split::Split;

/// The training programs are dealt into this many folds.
const FOLDS: usize = 4;

/// When this many mutants in a row are invalid or already tried, there is nothing left to try.
const MAX_DRAWS: usize = 1000;

/// A candidate that takes this many times as long as the longest program has hung.
const HANG_FACTOR: u64 = 20;

/// What a native candidate may take besides, since the host may be busy.
const SPARE_SECONDS: f64 = 3.0;

/// When a search ends, and which one it is.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The most candidates to measure, over all shards.
    pub candidates: usize,
    /// The most time to take.
    pub time: Option<Duration>,
    /// The seed of the random changes.
    pub seed: u64,
    /// Each shard climbs on its own, with its part of the candidates and a seed of its own.
    pub shard: Shard,
}

/// The geometric means of one set of programs, under the original pipeline and the tuned one.
#[derive(Clone, Copy, Debug)]
pub struct Gain {
    /// How many programs there are.
    pub programs: usize,
    /// Their mean under the original.
    pub before: f64,
    /// Their mean under the tuned pipeline.
    pub after: f64,
}

/// What a search found.
pub struct Tuned {
    /// The best pipeline, as a file.
    pub pipeline: String,
    /// The gain on the programs that guided the search.
    pub training: Gain,
    /// The gain on the others, if there are any.
    pub held_out: Option<Gain>,
    /// How many candidates were measured.
    pub tried: usize,
    /// The share of their stages that were not run again, being those of the best so far.
    pub reused: f64,
    /// For each candidate that got a program wrong, its pipeline file and that row.
    pub wrong: Vec<(String, Row)>,
    /// Names the programs that show nothing by which a wrong candidate could be told.
    pub unchecked: Option<String>,
}

/// A search in progress.
pub struct Search<'a> {
    original: &'a Subject,
    goal: Goal,
    batch: &'a Batch,
    limits: Limits,
    training: Vec<(&'a Program, Prefixes)>,
    held_out: Vec<&'a Program>,
    /// The original's rows, with which every candidate's must agree: training, and held out.
    references: (Vec<Row>, Vec<Row>),
    /// The original's means on the training programs and on the others.
    before: (f64, f64),
    best: (Candidate, f64),
    /// The rows of the best so far.
    to_beat: Vec<Row>,
    tried: usize,
    /// How many stages of the candidates were reused, and how many they had.
    stages: (usize, usize),
    wrong: Vec<(String, Row)>,
}

impl<'a> Search<'a> {
    /// Measures the pipeline to start from.
    pub fn new(
        original: &'a Subject,
        split: &'a Split,
        goal: Goal,
        limits: Limits,
        batch: &'a Batch,
    ) -> Result<Self> {
        let [training, held_out] = [&split.training, &split.held_out].map(Vec::from_iter);
        let limited = original.clone().limited(limits)?;
        let (training_rows, training_mean) = measure_all(&limited, &training, &[], goal, batch)?;
        let (held_out_rows, held_out_mean) = measure_all(&limited, &held_out, &[], goal, batch)?;
        let longest = training_rows
            .iter()
            .filter_map(|row| row.instructions)
            .max();
        let slowest = training_rows.iter().filter_map(|row| row.run_seconds);
        let seconds = slowest
            .reduce(f64::max)
            .map(|it| it * HANG_FACTOR as f64 + SPARE_SECONDS);
        let search = Self {
            original,
            goal,
            batch,
            limits: Limits {
                instructions: limits
                    .instructions
                    .or(longest.map(|count| count.saturating_mul(HANG_FACTOR))),
                seconds: limits.seconds.or(seconds),
                ..limits
            },
            training: training
                .into_iter()
                .map(|program| (program, Prefixes::default()))
                .collect(),
            held_out,
            before: (training_mean, held_out_mean),
            best: (Candidate::of(original)?, training_mean),
            to_beat: training_rows.clone(),
            references: (training_rows, held_out_rows),
            tried: 0,
            stages: (0, 0),
            wrong: Vec::new(),
        };
        search.record(&limited, 0);
        Ok(search)
    }

    /// Climbs until the budget is spent.
    pub fn climb(&mut self, budget: Budget) {
        let start = Instant::now();
        let mut seeds = Rng::with_seed(budget.seed);
        let mut random = std::iter::repeat_with(|| seeds.fork())
            .nth(budget.shard.number - 1)
            .expect("the seeds never end");
        let mut seen = FxHashSet::from_iter([self.best.0.to_toml()]);
        let count = budget.shard.share(0..budget.candidates).size_hint().0;
        let progress = self.batch.progress();
        progress.reset();
        progress.set_length(count as u64);
        for _ in 0..count {
            let mut draws = (0..MAX_DRAWS).filter_map(|_| {
                let mut mutant = self.best.0.clone();
                // Some gains need two changes, such as a pass and the clean-up after it.
                for _ in 0..random.u8(1..=2) {
                    mutant.mutate(&mut random);
                }
                let is_new = seen.insert(mutant.to_toml());
                let subject = is_new.then(|| self.subject(&mutant).ok())??;
                Some((mutant, subject))
            });
            if budget.time.is_some_and(|time| start.elapsed() >= time) {
                break;
            }
            let Some((mutant, subject)) = draws.next() else {
                break;
            };
            self.consider(mutant, &subject, true);
            progress.set_message(crate::comparison::percent_change(
                self.before.0,
                self.best.1,
            ));
            progress.inc(1);
        }
    }

    /// Measures a pipeline from elsewhere, such as another shard's result, and keeps it if it wins.
    pub fn offer(&mut self, other: &Subject) -> Result<()> {
        let (own, offered) = (&self.original.target, &other.target);
        if (&offered.march, &offered.abi, offered.parts_to_toml())
            != (&own.march, &own.abi, own.parts_to_toml())
        {
            return Err(Error::new(format!(
                "`{}` is for another target than `{}`",
                other.name, self.original.name
            )));
        }
        let candidate = Candidate::of(other)?;
        let subject = self.subject(&candidate)?;
        // Its groups and commands may differ from those of the same name here.
        self.consider(candidate, &subject, false);
        Ok(())
    }

    /// Measures the best pipeline on the programs that were held out. A wrong result is an error.
    pub fn finish(self) -> Result<Tuned> {
        let subject = self.best.0.to_subject(self.original)?.limited(Limits {
            memory: self.limits.memory,
            ..Limits::default()
        })?;
        let references = &self.references.1;
        let (_, after) = measure_all(&subject, &self.held_out, references, self.goal, self.batch)?;
        let shows_nothing = |row: &&Row| row.behaviour.as_ref().is_none_or(Digest::is_empty);
        let silent = self
            .references
            .0
            .iter()
            .chain(references)
            .filter(shows_nothing);
        Ok(Tuned {
            pipeline: self.best.0.to_toml(),
            training: Gain {
                programs: self.training.len(),
                before: self.before.0,
                after: self.best.1,
            },
            held_out: (!self.held_out.is_empty()).then_some(Gain {
                programs: self.held_out.len(),
                before: self.before.1,
                after,
            }),
            tried: self.tried,
            reused: self.stages.0 as f64 / self.stages.1.max(1) as f64,
            wrong: self.wrong,
            unchecked: describe_unchecked(silent),
        })
    }

    fn subject(&self, candidate: &Candidate) -> Result<Subject> {
        candidate.to_subject(self.original)?.limited(self.limits)
    }

    fn consider(&mut self, candidate: Candidate, subject: &Subject, is_mutant: bool) {
        let (old, new) = (self.best.0.passes(), candidate.passes());
        let shared = old
            .iter()
            .zip(new)
            .take_while(|(old, new)| is_mutant && old == new)
            .count();
        let shared = shared.min(self.best.0.reusable());
        let mut rows = in_parallel(&self.training, |(program, prefixes)| {
            let trial = Trial { subject, program };
            self.batch
                .recall_or(&trial, &prefixes.sources, || prefixes.run(&trial, shared))
        });
        compare(&mut rows, &self.references.0);
        self.tried += 1;
        self.stages = (self.stages.0 + shared, self.stages.1 + new.len());
        if let Some(row) = rows.iter().find(|row| !row.correct) {
            self.wrong.push((candidate.to_toml(), row.clone()));
        } else if let Some(score) = self.goal.score(&rows)
            && self.wins(&rows, new.len() < old.len())
        {
            self.record(subject, shared);
            self.best = (candidate, score);
            self.to_beat = rows;
        }
    }

    /// Whether `rows` beat those of the best so far. A change must win without any one fold of the
    /// programs, and then lose nothing on that fold. So a gain on one program does not count, and
    /// neither does dropping a pass that these programs happen not to need.
    fn wins(&self, rows: &[Row], is_shorter: bool) -> bool {
        let order = |takes: &dyn Fn(usize) -> bool| {
            let part = |rows: &[Row]| {
                let taken = rows
                    .iter()
                    .enumerate()
                    .filter(|(index, _)| takes(index % FOLDS));
                Vec::from_iter(taken.map(|(_, row)| row.clone()))
            };
            let (new, old) = (self.goal.score(&part(rows))?, part(&self.to_beat));
            Some((
                new.total_cmp(&self.goal.to_beat(&old)?),
                new <= self.goal.score(&old)?,
            ))
        };
        if rows.len() == 1 {
            return order(&|_| true)
                .is_some_and(|(order, _)| order.is_lt() || order.is_eq() && is_shorter);
        }
        (0..FOLDS.min(rows.len())).all(|fold| {
            order(&|it| it != fold).is_some_and(|(order, _)| order.is_lt())
                && order(&|it| it == fold).is_some_and(|(_, is_no_worse)| is_no_worse)
        })
    }

    fn record(&self, subject: &Subject, shared: usize) {
        let subject = &subject.clone().timed(0);
        in_parallel(&self.training, |(program, prefixes)| {
            prefixes.record(&Trial { subject, program }, shared)
        });
    }
}

fn compare(rows: &mut [Row], references: &[Row]) {
    for (row, reference) in rows.iter_mut().zip(references) {
        row.compare_with(reference);
    }
}

/// The rows and the mean of programs that must all be right, and agree with any `references`.
fn measure_all(
    subject: &Subject,
    programs: &[&Program],
    references: &[Row],
    goal: Goal,
    batch: &Batch,
) -> Result<(Vec<Row>, f64)> {
    let trials: Vec<_> = programs
        .iter()
        .map(|program| Trial { subject, program })
        .collect();
    let mut rows = batch.run(&trials);
    compare(&mut rows, references);
    if let Some(row) = rows.iter().find(|row| !row.correct) {
        let message = format!(
            "`{}` is wrong under the pipeline `{}`",
            row.program, row.pipeline
        );
        let passes: Vec<_> = subject
            .outline
            .stages()
            .iter()
            .map(|stage| stage.name.as_str())
            .collect();
        return Err(Diagnostic::error(Origin::NONE, message)
            .note(Origin::NONE, row.problem.clone().unwrap_or_default())
            .note(
                Origin::NONE,
                format!("its passes are {}", passes.join(", ")),
            )
            .into());
    }
    goal.check(&rows)?;
    let mean = goal.score(&rows).expect("each row has the figure");
    Ok((rows, mean))
}
