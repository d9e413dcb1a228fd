//! `callpipe plan`

use std::sync::Arc;

use callpipe_core::Sources;
use clap::{Args, ValueEnum};

use crate::console::{self, Status};
use crate::job::{Job, JobOptions};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    job: JobOptions,
    /// End the plan after this pass, or at the last artifact of this kind
    #[arg(long, value_name = "PASS")]
    until: Option<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Each file's passes, with their kinds and options
    Text,
    /// A pipeline file that replays this plan exactly
    Toml,
    /// The graph, for Graphviz
    Dot,
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    let mut job = options.job.clone();
    // Nothing runs, and this is how to see what an unknown pipeline would do.
    job.build.allow_commands = true;
    let Job { session, plan } = job.job(options.until.as_deref(), sources)?;
    console::print(match options.format {
        Format::Text if plan.output_count() == 0 => {
            "The pipeline is valid. Name files to see their passes.\n".into()
        }
        Format::Text => plan.to_text(),
        Format::Toml => plan.to_toml(session.target()),
        Format::Dot => plan.to_dot(),
    })?;
    Ok(0)
}
