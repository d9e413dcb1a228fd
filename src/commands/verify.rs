//! `callpipe verify`

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callpipe_checked::INSTRUMENTED;
use callpipe_core::pipeline::Selector;
use callpipe_core::plan::{Stage, Stop};
use callpipe_core::{Error, Result, Sources};
use callpipe_verify::{Blame, Chain, DEFAULT_MAX_STEPS, Verdict};
use callpipe_workbench::{Program, diff};
use clap::Args;

use crate::console::{self, Failure, Status};
use crate::guest::GuestOptions;
use crate::job::{Job, JobOptions};
use crate::trials::SuiteOption;

/// The kind of artifact at which the plan stops.
const EXECUTABLE: &str = "executable";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    suite: SuiteOption,
    #[command(flatten)]
    guest: GuestOptions,
    /// Give the program FILE as its standard input [default: empty]
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "suite",
        help_heading = "Executing"
    )]
    stdin: Option<PathBuf>,
    /// Give up on a program that runs more than N instructions of IR
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_STEPS, help_heading = "Verifying")]
    max_steps: u64,
    /// Run the program after every pass, to find a fault that a later pass hides
    #[arg(long, help_heading = "Verifying")]
    each: bool,
    /// Write a small reproducer and its pipeline into DIR
    #[arg(long, value_name = "DIR", help_heading = "Verifying")]
    reduce: Option<PathBuf>,
    /// Stop reducing after this long, and keep the smallest case so far
    #[arg(
        long,
        value_name = "N",
        default_value_t = 60,
        requires = "reduce",
        help_heading = "Verifying"
    )]
    reduce_seconds: u32,
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    if let Some(programs) = options.suite.programs(sources)? {
        return verify_suite(options, &programs, sources);
    }
    let mut job = options.job.job(Some(EXECUTABLE), sources)?;
    options.guest.apply(&mut job.session.guest)?;
    if let Some(path) = &options.stdin {
        let unreadable = |why| Error::new(format!("cannot read `{}`: {why}", path.display()));
        job.session.guest.input = Some(std::fs::read(path).map_err(unreadable)?);
    }
    verify(options, job, options.reduce.as_deref(), sources)
}

/// Goes on past a program that fails, and reduces only the first of those.
fn verify_suite(options: &Options, programs: &[Program], sources: &Arc<Sources>) -> Status {
    let JobOptions {
        pipeline, build, ..
    } = &options.job;
    let pipeline = build.pipeline(pipeline, sources).map_err(Failure::usage)?;
    let (stop, mut failed) = (Stop::After(Selector::parse(EXECUTABLE)?), Vec::new());
    for program in programs {
        let mut job = build.job(
            &program.configured(&pipeline, &build.target(&pipeline)?)?,
            &program.files,
            &stop,
            sources,
        )?;
        options.guest.apply(&mut job.session.guest)?;
        if !job.session.guest.arguments.is_empty() {
            return Err(Failure::usage(Error::new(
                "the programs of a suite have their own arguments",
            )));
        }
        let cannot = |why| Error::new(format!("cannot make a folder to run in: {why}"));
        let _folder = program.set_up(&mut job.session.guest).map_err(cannot)?;
        eprint!("{}: ", program.name);
        if verify(
            options,
            job,
            options.reduce.as_deref().filter(|_| failed.is_empty()),
            sources,
        )? != 0
        {
            failed.push(program.name.as_str());
        }
    }
    eprintln!(
        "{} of {} programs verified",
        programs.len() - failed.len(),
        programs.len()
    );
    if !failed.is_empty() {
        eprintln!("not verified: {}", failed.join(", "));
    }
    Ok(u8::from(!failed.is_empty()))
}

fn verify(
    options: &Options,
    Job { session, plan }: Job,
    reduced: Option<&Path>,
    sources: &Sources,
) -> Status {
    // Instrumented code fails without `supervise`, and `verify` runs programs by itself.
    let mut stages = plan.stages().iter();
    if let Some(Stage { name, .. }) = stages.find(|stage| stage.provides(INSTRUMENTED)) {
        return Err(Failure::usage(Error::new(format!(
            "`verify` cannot run the memory checks that `{name}` adds; \
             leave them out with `--skip {name}`",
        ))));
    }
    let chain = Chain::new(&plan, session, options.max_steps).map_err(Failure::usage)?;
    let report = |diagnostic| console::report(&diagnostic, sources);
    match chain.verify(options.each, &mut |diagnostic| report(diagnostic))? {
        Verdict::Right(summary) => {
            eprintln!("{summary}");
            return Ok(0);
        }
        Verdict::Undefined(diagnostic) => report(diagnostic),
        Verdict::Wrong(blame) => {
            report(blame.diagnostic());
            let colour = console::has_colour(std::io::stdout());
            console::print(diff::shortest(&blame.before, &blame.after, colour))?;
            if let Some(folder) = reduced {
                let time = Duration::from_secs(options.reduce_seconds.into());
                reduce(&chain, &blame, time, folder, sources)?;
            }
        }
    }
    Ok(1)
}

fn reduce(
    chain: &Chain,
    blame: &Blame,
    time: Duration,
    folder: &Path,
    sources: &Sources,
) -> Result<()> {
    console::create_folder(folder)?;
    let reproducer = chain.reduce(blame, time)?;
    for (name, text) in &reproducer.files {
        console::write_file(&folder.join(name), text.as_bytes(), false, sources)?;
    }
    eprintln!(
        "reduced to {} lines of IR{}; `callpipe verify {}` repeats the fault",
        reproducer.lines,
        if reproducer.is_finished {
            ""
        } else {
            " when the time ran out"
        },
        folder.join(callpipe_verify::PIPELINE_FILE).display()
    );
    Ok(())
}
