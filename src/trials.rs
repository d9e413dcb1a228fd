//! What `test`, `compare` and `tune` share.

use std::path::Path;

use callpipe_core::{Cache, Error, Result, Sources};
use callpipe_workbench::{Batch, Limits, Row, Subject, Suite};
use clap::Args;

use crate::console::{self, Failure};
use crate::job::BuildOptions;

/// How to build and limit the programs of a suite.
#[derive(Args)]
pub struct TrialOptions {
    /// Stop a program after N instructions [default: the pipeline's limit, or 20 billion]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    max_instructions: Option<u64>,
    /// Stop a program that maps more than BYTES
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    max_memory: Option<u64>,
    #[command(flatten)]
    pub build: BuildOptions,
}

impl TrialOptions {
    pub fn limits(&self) -> Limits {
        Limits {
            instructions: self.max_instructions,
            memory: self.max_memory,
        }
    }

    /// A checked pipeline with the limits set.
    pub fn subject(&self, name: &Path, sources: &Sources) -> Result<Subject, Failure> {
        self.build
            .subject(name, sources)?
            .limited(self.limits())
            .map_err(Failure::usage)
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
    folder.map_or_else(
        || Ok(Suite::built_in()),
        |folder| Suite::read(folder, sources),
    )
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
pub fn check_output(path: &Path, suite: &Suite, sources: &Sources) -> Result<(), Failure> {
    // Reading the programs makes them inputs, which are never overwritten.
    for file in suite.programs.iter().flat_map(|program| &program.files) {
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
