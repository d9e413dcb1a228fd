//! `callpipe explore`

use std::path::PathBuf;
use std::sync::Arc;

use callpipe_core::{Diagnostic, Error, Origin, Severity, Sources};
use callpipe_explorer::Explorer;
use clap::Args;
use serde_json::json;

use crate::console::{self, Failure, Status};
use crate::guest::GuestOptions;
use crate::job::{Job, JobOptions, check_has_inputs};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    guest: GuestOptions,
    /// The page to write
    #[arg(short = 'o', value_name = "FILE", help_heading = "Exploring")]
    output: PathBuf,
    /// Stop after this pass, or at the last artifact of this kind
    #[arg(long, value_name = "PASS", help_heading = "Exploring")]
    until: Option<String>,
    /// Keep N steps of a simulated run [default: 10000]
    #[arg(long, value_name = "N", help_heading = "Exploring")]
    steps: Option<u32>,
    /// Keep them from step N on
    #[arg(long, value_name = "N", help_heading = "Exploring")]
    first_step: Option<u64>,
    /// Keep them from where the run next comes to this line
    #[arg(long = "break", value_name = "FILE:LINE", help_heading = "Exploring")]
    breakpoints: Vec<String>,
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    let (mut job, stop) = (options.job.clone(), options.until.as_deref());
    // Only a plan can say which pass will run the program. The user's own settings come after ours.
    let Job { session, plan } = job.job(stop, sources)?;
    let mut wanted = vec![
        "profile=true".into(),
        format!("record={}", options.steps.unwrap_or(10_000)),
    ];
    wanted.extend((options.first_step).map(|first| format!("record-from={first}")));
    if !options.breakpoints.is_empty() {
        wanted.push(format!("record-at={}", json!(options.breakpoints)));
    }
    let recorders = callpipe_explorer::recorders(&plan, session.target());
    let has_start = options.first_step.is_some() || !options.breakpoints.is_empty();
    if recorders.is_empty() && (options.steps.is_some() || has_start) {
        let message = "`--steps`, `--first-step` and `--break` need the run to reach a simulator, \
            which can record steps";
        return Err(Failure::usage(Error::new(message)));
    }
    let settings =
        (recorders.iter()).flat_map(|stage| wanted.iter().map(|it| format!("{}.{it}", stage.name)));
    job.build.set.splice(..0, settings);
    let Job { mut session, plan } = job.job(stop, sources)?;
    check_has_inputs(&plan).map_err(Failure::usage)?;
    console::check_not_an_input(&options.output, sources).map_err(Failure::usage)?;
    session.wants_remarks = true;
    options.guest.apply(&mut session.guest)?;
    session.guest.capture_output = true;
    session.guest.receives_interrupts = true;

    let explorer = Explorer::new(&plan, &session);
    let finished = plan.run(&session, &[&explorer], &mut |diagnostic| {
        if diagnostic.severity != Severity::Remark {
            console::report(&diagnostic, sources);
        }
    })?;
    for caution in explorer.cautions() {
        console::report(&Diagnostic::warning(Origin::NONE, caution), sources);
    }
    let first = plan.inputs().next().map_or("", |input| input.file.name());
    let title = format!("{first} · {}", job.pipeline.display());
    let page = explorer.into_page(&title, &finished);
    console::write_file(&options.output, page.as_bytes(), false, sources)?;
    Ok(0)
}
