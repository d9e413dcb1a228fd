//! The command line. Each command is one file, and none holds compiler logic.

mod init;
mod licenses;
mod passes;
mod plan;
mod run;
mod show;

use std::process::ExitCode;
use std::sync::Arc;

use callpipe_core::Sources;
use clap::Parser;

use crate::console::{self, Failure};

/// Takes C to a running program, through a pipeline of passes that you can see and change.
#[derive(Parser)]
#[command(name = "callpipe", version)]
enum Command {
    /// Run a pipeline
    Run(run::Options),
    /// List the passes, or describe one with its options
    Passes(passes::Options),
    /// Check a pipeline and print what it would do
    Plan(plan::Options),
    /// Print the text form of an object, archive or executable
    Show(show::Options),
    /// Write the built-in pipelines and the demo program, to edit
    Init(init::Options),
    /// Print the licences of callpipe and of all that is built into it
    Licenses,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let sources = Arc::new(Sources::default());
    let status = match Command::parse() {
        Command::Run(options) => run::run(&options, &sources),
        Command::Passes(options) => passes::run(&options),
        Command::Plan(options) => plan::run(&options, &sources),
        Command::Show(options) => show::run(&options, &sources),
        Command::Licenses => licenses::run(),
        Command::Init(options) => init::run(&options, &sources),
    };
    ExitCode::from(status.unwrap_or_else(|Failure { error, status }| {
        if let Some(diagnostic) = error.into_diagnostic() {
            console::report(&diagnostic, &sources);
        }
        status
    }))
}
