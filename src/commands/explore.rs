//! `callpipe explore`

use std::path::PathBuf;
use std::sync::Arc;

use callpipe_core::{Diagnostic, Error, Origin, Severity, Sources};
use callpipe_explorer::Explorer;
use clap::Args;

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
    /// Keep the first N steps of a simulated run [default: 10000]
    #[arg(long, value_name = "N", help_heading = "Exploring")]
    steps: Option<u32>,
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    let (mut job, stop) = (options.job.clone(), options.until.as_deref());
    // Only a plan can say which pass will run the program. The user's own settings come after ours.
    let Job { session, plan } = job.job(stop, sources)?;
    let settings =
        callpipe_explorer::settings(&plan, session.target(), options.steps.unwrap_or(10_000));
    if settings.is_empty() && options.steps.is_some() {
        let message = "`--steps` needs the run to reach a simulator, which can record them";
        return Err(Failure::usage(Error::new(message)));
    }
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
    if let Some(caution) = explorer.caution() {
        console::report(&Diagnostic::warning(Origin::NONE, caution), sources);
    }
    let first = plan.inputs().next().map_or("", |input| input.file.name());
    let title = format!("{first} · {}", job.pipeline.display());
    let page = explorer.into_page(&title, &finished);
    console::write_file(&options.output, page.as_bytes(), false, sources)?;
    Ok(0)
}
