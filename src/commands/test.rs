//! `callpipe test`

use std::path::PathBuf;
use std::slice::from_ref;
use std::time::Instant;

use callpipe_core::Sources;
use callpipe_workbench::{Suite, Trial, describe_unchecked};
use clap::Args;

use crate::console::{self, Status};
use crate::trials::{self, TrialOptions};

#[derive(Args)]
pub struct Options {
    /// A pipeline file, or a built-in name such as `full` or `fast`
    pipeline: PathBuf,
    /// The programs, with their `.expected` files [default: the built-in suite]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    trials: TrialOptions,
}

pub fn run(options: &Options, sources: &Sources) -> Status {
    let subject = &options
        .trials
        .limited(from_ref(&options.pipeline), sources)?[0];
    let Suite { programs, .. } = trials::suite(options.folder.as_deref(), sources)?;
    let trials: Vec<_> = programs
        .iter()
        .map(|program| Trial { subject, program })
        .collect();
    let start = Instant::now();
    let batch = options.trials.batch();
    let rows = batch.run(&trials);
    trials::finish(batch);
    let failures: Vec<_> = rows
        .iter()
        .filter(|row| !row.correct)
        .map(|row| trials::describe_failure(&row.program, row))
        .collect();
    let unchecked = describe_unchecked(&rows).map_or(String::new(), |line| line + "\n");
    console::print(format!(
        "{}{unchecked}{} passed, {} failed, in {:.1} s\n",
        failures.concat(),
        rows.len() - failures.len(),
        failures.len(),
        start.elapsed().as_secs_f64()
    ))?;
    Ok(u8::from(!failures.is_empty()))
}
