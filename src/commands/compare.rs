//! `callpipe compare`

use std::path::{Path, PathBuf};

use callpipe_core::{Error, Result, Sources};
use callpipe_workbench::comparison::{Comparison, ablations};
use callpipe_workbench::{Row, Shard, Subject, Suite, Trial};
use clap::Args;

use super::tune::Measure;
use crate::console::{self, Failure, Status};
use crate::trials::{self, TimingOptions, TrialOptions};

#[derive(Args)]
pub struct Options {
    /// Pipeline files, built-in names, or compilers such as gcc:-O2; the first is the baseline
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
    /// Also give the instructions, size and counters of each function
    #[arg(long)]
    by_function: bool,
    /// Measure only the Kth of N parts of the suite
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Measure nothing, and report on these results of --json
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["pipelines", "suite", "ablate", "train", "by_function", "shard", "BuildOptions", "max_instructions", "max_seconds", "max_memory", "runs"])]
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
    /// Write the tables as LaTeX
    #[arg(long, value_name = "FILE")]
    latex: Option<PathBuf>,
    /// Write the tables as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    timing: TimingOptions,
    #[command(flatten)]
    trials: TrialOptions,
}

type Report = fn(&Comparison) -> String;

impl Options {
    fn reports(&self) -> impl Iterator<Item = (&PathBuf, Report)> {
        let all: [(_, Report); _] = [
            (&self.json, Comparison::to_json),
            (&self.csv, Comparison::to_csv),
            (&self.html, Comparison::to_html),
            (&self.latex, Comparison::to_latex),
            (&self.markdown, Comparison::to_markdown),
        ];
        (all.into_iter()).filter_map(|(path, report)| Some((path.as_ref()?, report)))
    }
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
    for (path, report) in options.reports() {
        console::write_file(path, report(&comparison).as_bytes(), false, sources)?;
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
    if (options.ablate || options.train) && names.iter().any(|name| as_peer(name).is_some()) {
        return usage("`--ablate` and `--train` take pipelines, and no other compiler".into());
    }
    let mut subjects = subjects(options, sources)?;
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
    for (path, _) in options.reports() {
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

/// The compiler and the flags of `COMPILER:FLAGS`.
fn as_peer(name: &Path) -> Option<(&str, &str)> {
    name.to_str().filter(|_| !name.exists())?.split_once(':')
}

fn subjects(options: &Options, sources: &Sources) -> Result<Vec<Subject>, Failure> {
    let names = options.pipelines.iter();
    let mut own = Vec::from_iter(names.clone().filter(|it| as_peer(it).is_none()).cloned());
    // Another compiler's objects are linked and run by the first pipeline.
    if own.is_empty() {
        own.push("full".into());
    }
    let mut pipelines = Vec::new();
    for subject in options.trials.limited(&own, sources)? {
        let subject = options.timing.time_all(subject);
        pipelines.push(match options.by_function {
            true => subject.by_function().map_err(Failure::usage)?,
            false => subject,
        });
    }
    let (first, mut pipelines) = (pipelines[0].clone(), pipelines.into_iter());
    let mut subjects = Vec::new();
    for name in names {
        let Some((compiler, flags)) = as_peer(name) else {
            subjects.extend(pipelines.next());
            continue;
        };
        let peer = options.trials.build.peer(compiler, flags, first.target());
        let peer = peer.map_err(Failure::usage)?;
        subjects.push(first.with_peer(name.to_string_lossy().into(), peer));
    }
    Ok(subjects)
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
