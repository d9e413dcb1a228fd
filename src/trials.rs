//! What the commands that take a suite share.

use std::path::{Path, PathBuf};
use std::slice::from_ref;

use callpipe_core::{Cache, Diagnostic, Error, Origin, Result, Sources};
use callpipe_workbench::{Batch, Limits, Program, Row, Subject, Suite};
use clap::Args;

use crate::console::{self, Failure};
use crate::job::BuildOptions;

/// How to build and limit the programs of a suite.
#[derive(Args)]
pub struct TrialOptions {
    /// Stop a program after N instructions [default: the pipeline's limit, or 20 billion]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    max_instructions: Option<u64>,
    /// Stop a native program after N seconds [default: the pipeline's limit, or 30]
    #[arg(long, value_name = "N")]
    max_seconds: Option<f64>,
    /// Stop a program that maps more than BYTES
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    max_memory: Option<u64>,
    #[command(flatten)]
    pub build: BuildOptions,
}

/// A suite in the place of files.
#[derive(Args)]
pub struct SuiteOption {
    /// Take each program of DIR in turn, or with no DIR those of the built-in suite
    #[arg(long, value_name = "DIR", conflicts_with = "files")]
    suite: Option<Option<PathBuf>>,
}

impl SuiteOption {
    /// The programs that must build, if a suite was asked for.
    pub fn programs(&self, sources: &Sources) -> Result<Option<Vec<Program>>> {
        let read = |folder: &Option<PathBuf>| {
            Ok(suite(folder.as_deref(), sources)?.measurable()?.programs)
        };
        self.suite.as_ref().map(read).transpose()
    }
}

/// How often to take a time.
#[derive(Args)]
pub struct TimingOptions {
    /// Take each time from N runs [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    runs: Option<u32>,
}

impl TimingOptions {
    const DEFAULT_RUNS: u32 = 5;

    /// `subject`, with its programs' runs timed if it is native.
    pub fn time_runs(&self, subject: Subject) -> Result<Subject, Failure> {
        check_applies(
            "--runs",
            self.runs.is_some(),
            from_ref(&subject),
            Subject::is_native,
        )?;
        Ok(subject.timed(self.runs.unwrap_or(Self::DEFAULT_RUNS)))
    }

    /// The same, with its compilations timed in any case.
    pub fn time_all(&self, subject: Subject) -> Subject {
        let runs = self.runs.unwrap_or(Self::DEFAULT_RUNS);
        subject.timed(runs).with_compile_times(runs)
    }
}

/// An option that no pipeline has a use for would otherwise be ignored.
fn check_applies(
    option: &str,
    is_given: bool,
    subjects: &[Subject],
    applies: fn(&Subject) -> bool,
) -> Result<(), Failure> {
    if !is_given || subjects.iter().any(applies) {
        return Ok(());
    }
    let message = format!("`{option}` does not apply to `{}`", subjects[0].name);
    let help = "a simulated program has `--max-instructions`; a native one has `--max-seconds` and `--runs`";
    Err(Failure::usage(
        Diagnostic::error(Origin::NONE, message).help(help).into(),
    ))
}

impl TrialOptions {
    pub fn limits(&self) -> Limits {
        Limits {
            instructions: self.max_instructions,
            seconds: self.max_seconds,
            memory: self.max_memory,
        }
    }

    /// The checked pipelines, each of the limits that were given being for some of them.
    pub fn subjects(&self, names: &[PathBuf], sources: &Sources) -> Result<Vec<Subject>, Failure> {
        let each = names.iter().map(|name| self.build.subject(name, sources));
        let all = each.collect::<Result<Vec<_>, _>>()?;
        let (instructions, seconds) = (self.max_instructions, self.max_seconds);
        check_applies("--max-instructions", instructions.is_some(), &all, |it| {
            !it.is_native()
        })?;
        check_applies("--max-seconds", seconds.is_some(), &all, Subject::is_native)?;
        Ok(all)
    }

    /// The same with the limits set.
    pub fn limited(&self, names: &[PathBuf], sources: &Sources) -> Result<Vec<Subject>, Failure> {
        let each = self.subjects(names, sources)?.into_iter();
        each.map(|subject| subject.limited(self.limits()).map_err(Failure::usage))
            .collect()
    }

    pub fn batch(&self) -> Batch {
        let command_line = format!("{:?}", std::env::args_os());
        Batch::new(
            Cache::of_user().filter(|_| !self.build.no_cache),
            command_line,
        )
    }
}

/// The suite in `folder`, or else the built-in one.
pub fn suite(folder: Option<&Path>, sources: &Sources) -> Result<Suite> {
    let Some(folder) = folder else {
        return Ok(Suite::built_in());
    };
    let suite = Suite::read(folder, sources)?;
    for folder in &suite.left_out {
        let message = format!("the programs in `{}` are not run", folder.display());
        let help = "a subfolder counts only as one program, with a `program.toml`";
        console::report(
            &Diagnostic::warning(Origin::NONE, message).help(help),
            sources,
        );
    }
    Ok(suite)
}

/// Ends a batch, and says so if it took up an interrupted one.
pub fn finish(batch: Batch) {
    if let resumed @ 1.. = batch.finish() {
        eprintln!("{resumed} results came from a run that was interrupted.");
    }
}

/// A line for a row that is not correct, with its details indented below.
pub fn describe_failure(title: &str, row: &Row) -> String {
    let problem = row.problem.as_deref().unwrap_or_default().trim_end();
    format!("FAIL {title}: {}\n", problem.replace('\n', "\n    "))
}

/// Finds out before a long run, not after it, that its result cannot be written.
pub fn check_output(path: &Path, programs: &[Program], sources: &Sources) -> Result<(), Failure> {
    // Reading the programs makes them inputs, which are never overwritten.
    for file in programs.iter().flat_map(|program| &program.files) {
        let _ = sources.read(file, false);
    }
    let folder = Path::new(".").join(path);
    if path.is_dir() || !folder.parent().is_some_and(Path::is_dir) {
        let message = format!(
            "cannot write `{}`: it is not a file in a folder that exists",
            path.display()
        );
        return Err(Failure::usage(Error::new(message)));
    }
    console::check_not_an_input(path, sources).map_err(Failure::usage)
}
