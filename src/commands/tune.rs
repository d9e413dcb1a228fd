//! `callpipe tune`

use std::path::PathBuf;
use std::slice::from_ref;
use std::time::Duration;

use callpipe_core::{Diagnostic, Origin, Sources};
use callpipe_workbench::comparison::percent_change;
use callpipe_workbench::tune::{Budget, Search, Split, Tuned};
use callpipe_workbench::{Goal, Program, Shard};
use clap::{Args, ValueEnum};

use crate::console::{self, Failure, Status};
use crate::trials::{self, TimingOptions, TrialOptions};

#[derive(Args)]
pub struct Options {
    /// The pipeline to start from
    pipeline: PathBuf,
    /// Tune for the one program that these files make
    #[arg(value_name = "FILE", conflicts_with_all = ["suite", "program"])]
    files: Vec<PathBuf>,
    /// Tune for this one program of the suite
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// The programs; every third is held out from the search [default: the built-in suite]
    #[arg(long, value_name = "DIR")]
    suite: Option<PathBuf>,
    /// Where to write the best pipeline
    #[arg(short = 'o', value_name = "FILE")]
    output: PathBuf,
    /// What to make small [default: instructions, or time for a native pipeline]
    #[arg(long, value_enum)]
    goal: Option<Measure>,
    /// Measure at most N candidates, over all shards
    #[arg(long, value_name = "N", default_value_t = 100)]
    budget: usize,
    /// Start no candidate after this time
    #[arg(long, value_name = "N")]
    seconds: Option<u64>,
    /// The seed of the random changes
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Run the Kth of N independent searches
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Search no further, and pick the best of these results
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["budget", "seconds", "seed", "shard"])]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    timing: TimingOptions,
    #[command(flatten)]
    trials: TrialOptions,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Measure {
    /// All instructions that run
    Instructions,
    /// All bytes of code
    Size,
    /// All cycles, under `execute.timing`
    Cycles,
    /// The processor time of a native program
    Time,
}

impl Measure {
    pub fn goal_and_unit(self) -> (Goal, &'static str) {
        match self {
            Self::Instructions => (Goal::Instructions, "instructions"),
            Self::Size => (Goal::Size, "bytes of code"),
            Self::Cycles => (Goal::Cycles, "cycles"),
            Self::Time => (Goal::Time, "microseconds"),
        }
    }
}

pub fn run(options: &Options, sources: &Sources) -> Status {
    let build = &options.trials.build;
    let mut originals = options
        .trials
        .subjects(from_ref(&options.pipeline), sources)?;
    let original = options.timing.time_runs(originals.remove(0))?;
    let usual = if original.is_native() {
        Measure::Time
    } else {
        Measure::Instructions
    };
    let (goal, unit) = options.goal.unwrap_or(usual).goal_and_unit();
    let original = if goal == Goal::Time {
        original
    } else {
        original.timed(0)
    };
    // A shard's result already has the edits of the command line.
    let unedited = build.without_edits();
    let others = options
        .merge
        .iter()
        .map(|path| unedited.subject(path, sources))
        .collect::<Result<Vec<_>, _>>()?;
    let split = split(options, sources)?;
    let batch = options.trials.batch();
    let tuned = Search::new(&original, &split, goal, options.trials.limits(), &batch).and_then(
        |mut search| {
            others.iter().try_for_each(|other| search.offer(other))?;
            if others.is_empty() {
                search.climb(Budget {
                    candidates: options.budget,
                    time: options.seconds.map(Duration::from_secs),
                    seed: options.seed,
                    shard: options.shard.unwrap_or(Shard::WHOLE),
                });
            }
            search.finish()
        },
    );
    trials::finish(batch);
    let tuned = tuned?;
    console::write_file(&options.output, tuned.pipeline.as_bytes(), false, sources)?;
    if let Some((pipeline, row)) = tuned.wrong.first() {
        eprint!(
            "{} candidates got a program wrong, and were dropped. The first was:\n\n{pipeline}\n{}",
            tuned.wrong.len(),
            trials::describe_failure(&row.program, row)
        );
    }
    console::print(summary(&tuned, unit))?;
    Ok(0)
}

fn split(options: &Options, sources: &Sources) -> Result<Split, Failure> {
    if !options.files.is_empty() {
        let mut program = Program::of_files(options.files.clone());
        program.name = options.files[0].to_string_lossy().into();
        trials::check_output(&options.output, from_ref(&program), sources)?;
        return Ok(Split::of_program(&program));
    }
    let suite = trials::suite(options.suite.as_deref(), sources)?.measurable()?;
    trials::check_output(&options.output, &suite.programs, sources)?;
    let Some(name) = &options.program else {
        return Ok(Split::of_suite(&suite)?);
    };
    let program = suite
        .programs
        .iter()
        .find(|it| &it.name == name)
        .ok_or_else(|| {
            let error =
                Diagnostic::error(Origin::NONE, format!("the suite has no program `{name}`"));
            Failure::usage(
                error
                    .suggest(name, suite.programs.iter().map(|it| it.name.as_str()))
                    .into(),
            )
        })?;
    Ok(Split::of_program(program))
}

fn summary(tuned: &Tuned, unit: &str) -> String {
    let mut text = format!(
        "{} candidates, with {:.0}% of their stages reused\n",
        tuned.tried,
        tuned.reused * 100.0
    );
    for (set, gain) in [
        ("training", Some(tuned.training)),
        ("held-out", tuned.held_out),
    ] {
        let Some(gain) = gain else {
            text += "Nothing was held out, so the gain may be only for this input.\n";
            break;
        };
        text += &format!(
            "{set}: {} {unit} ({:.0} to {:.0}, the geometric mean of {} programs)\n",
            percent_change(gain.before, gain.after),
            gain.before,
            gain.after,
            gain.programs
        );
    }
    text.extend(tuned.unchecked.iter().map(|line| format!("{line}\n")));
    text
}
