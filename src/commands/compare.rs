//! `callpipe compare`

use std::path::{Path, PathBuf};

use callpipe_core::{Error, Result, Sources};
use callpipe_workbench::comparison::{Comparison, ablations};
use callpipe_workbench::{Row, Shard, Suite, Trial};
use clap::Args;

use super::tune::Measure;
use crate::console::{self, Failure, Status};
use crate::trials::{self, TimingOptions, TrialOptions};

#[derive(Args)]
pub struct Options {
    /// Pipeline files or built-in names; the first is the baseline
    #[arg(value_name = "PIPELINE", required_unless_present = "merge")]
    pipelines: Vec<PathBuf>,
    /// The programs to measure [default: the built-in suite]
    #[arg(long, value_name = "DIR")]
    suite: Option<PathBuf>,
    /// Measure the pipeline without each of its optimisations in turn
    #[arg(long)]
    ablate: bool,
    /// Also measure each pipeline with a profile, from the `[training]` input of each program
    #[arg(long, conflicts_with_all = ["ablate", "profile_use"])]
    train: bool,
    /// Measure only the Kth of N parts of the suite
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Measure nothing, and report on these results of --json
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["pipelines", "suite", "ablate", "train", "shard", "BuildOptions", "max_instructions", "max_seconds", "max_memory", "runs"])]
    merge: Vec<PathBuf>,
    /// List the means in this order, the best first
    #[arg(long, value_enum, value_name = "MEASURE")]
    rank: Option<Measure>,
    /// Write the rows as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the rows as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    timing: TimingOptions,
    #[command(flatten)]
    trials: TrialOptions,
}

pub fn run(options: &Options, sources: &Sources) -> Status {
    let mut comparison = if options.merge.is_empty() {
        measure(options, sources)?
    } else {
        let parts: Result<Vec<_>> = options
            .merge
            .iter()
            .map(|path| read_rows(path, sources))
            .collect();
        Comparison::merge(parts?.concat())?
    };
    if let Some(measure) = options.rank {
        comparison.rank_by(measure.goal_and_unit().0)?;
    }
    console::print(comparison.to_text())?;
    let reports = [Comparison::to_json, Comparison::to_csv, Comparison::to_html];
    for (path, report) in [&options.json, &options.csv, &options.html]
        .into_iter()
        .zip(reports)
    {
        if let Some(path) = path {
            console::write_file(path, report(&comparison).as_bytes(), false, sources)?;
        }
    }
    let mut status = 0;
    for row in comparison.rows().filter(|row| !row.correct) {
        eprint!(
            "{}",
            trials::describe_failure(&format!("{} under {}", row.program, row.pipeline), row)
        );
        status = 1;
    }
    Ok(status)
}

fn measure(options: &Options, sources: &Sources) -> Result<Comparison, Failure> {
    let names = &options.pipelines;
    let usage = |message: String| Err(Failure::usage(Error::new(message)));
    if let Some(twice) = (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
        return usage(format!("`{}` is named twice", names[twice].display()));
    }
    if options.ablate && names.len() > 1 {
        return usage("`--ablate` takes one pipeline".into());
    }
    let limited = options.trials.limited(names, sources)?.into_iter();
    let mut subjects = Vec::from_iter(limited.map(|subject| options.timing.time_all(subject)));
    if options.ablate {
        let (without, needed) = ablations(&subjects[0]);
        subjects.extend(without);
        if !needed.is_empty() {
            eprintln!(
                "Later passes need these, so they stay in: {}.",
                needed.join(", ")
            );
        }
    }
    let mut suite = trials::suite(options.suite.as_deref(), sources)?.measurable()?;
    if options.train {
        keep_trainable(&mut suite).map_err(Failure::usage)?;
        for subject in std::mem::take(&mut subjects) {
            let trained = subject.trained().map_err(Failure::usage)?;
            subjects.extend([subject, trained]);
        }
    }
    let suite = suite
        .share(options.shard.unwrap_or(Shard::WHOLE))
        .map_err(Failure::usage)?;
    for path in [&options.json, &options.csv, &options.html]
        .into_iter()
        .flatten()
    {
        trials::check_output(path, &suite.programs, sources)?;
    }
    // The pipelines take turns at each program, so that none is timed in a quieter hour.
    let mut trials = Vec::new();
    for program in &suite.programs {
        trials.extend(subjects.iter().map(|subject| Trial { subject, program }));
    }
    let batch = options.trials.batch();
    let mut rows = batch.run(&trials);
    trials::finish(batch);
    rows.iter_mut().for_each(|row| row.shard = options.shard);
    Ok(Comparison::new(rows)?)
}

/// A profile from the very input that is measured would flatter, so there is no falling back on that.
fn keep_trainable(suite: &mut Suite) -> Result<()> {
    let others = suite.programs.extract_if(.., |it| !it.can_be_trained());
    let names = Vec::from_iter(others.map(|program| program.name)).join(", ");
    if suite.programs.is_empty() {
        return Err(Error::new(
            "`--train` needs a suite in which some `program.toml` has a table `[training]`",
        ));
    } else if !names.is_empty() {
        eprintln!("These have no `[training]`, and are left out: {names}.");
    }
    Ok(())
}

fn read_rows(path: &Path, sources: &Sources) -> Result<Vec<Row>> {
    let cannot_read = |why: &dyn std::fmt::Display| {
        Error::new(format!("cannot read `{}`: {why}", path.display()))
    };
    let file = sources.read(path, false).map_err(|why| cannot_read(&why))?;
    serde_json::from_slice(file.bytes()).map_err(|why| cannot_read(&why))
}
