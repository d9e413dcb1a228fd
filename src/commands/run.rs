//! `callpipe run`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::external::Format;
use callpipe_core::plan::{Observation, Output, Stage, Verifier};
use callpipe_core::{
    Cache, Diagnostic, Error, Json, Name, Observer, Origin, Plan, Result, Session, Severity,
    Sources,
};
use callpipe_ir::SSA;
use callpipe_machine::Outcome;
use callpipe_teaching::{Dialect, suggest_dialect};
use callpipe_workbench::changes::Changes;
use clap::Args;

use crate::console::{self, Failure, Status};
use crate::guest::GuestOptions;
use crate::job::{Job, JobOptions, check_has_inputs, gnu_assembly};
use crate::profile_out::ProfileOut;
use crate::statistics;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    guest: GuestOptions,
    /// Print the artifact after this pass, or the last of this kind, and stop
    #[arg(
        long,
        value_name = "NAME",
        conflicts_with = "until",
        help_heading = "Looking inside"
    )]
    emit: Option<String>,
    /// The form in which --emit prints: text, json, or for IR llvm
    #[arg(long, requires = "emit", help_heading = "Looking inside")]
    format: Option<Format>,
    /// Stop after this pass, or at the last artifact of this kind
    #[arg(long, value_name = "PASS", help_heading = "Looking inside")]
    until: Option<String>,
    /// Write the last artifact in its file form
    #[arg(short = 'o', value_name = "FILE", help_heading = "Looking inside")]
    output: Option<PathBuf>,
    /// Keep every intermediate in DIR, numbered in order
    #[arg(long, value_name = "DIR", help_heading = "Looking inside")]
    save_temps: Option<PathBuf>,
    /// Write the time and counters of each pass, and the program's counts, as JSON
    #[arg(long, value_name = "FILE", help_heading = "Looking inside")]
    stats: Option<PathBuf>,
    /// Check the artifact after every pass, and name the pass that breaks it
    #[arg(long, help_heading = "Looking inside")]
    verify_each: bool,
    /// Print what each optimisation changes, or just this one, and stop
    #[arg(long, value_name = "PASS", require_equals = true, conflicts_with_all = ["emit", "output", "gdb", "trace", "profile", "check_convention"], help_heading = "Looking inside")]
    diff: Option<Option<String>>,
    /// Count each edge of the program, and write the counts for --profile-use or -fprofile-use
    #[arg(long, value_name = "FILE", conflicts_with_all = ["emit", "until", "diff", "profile_use"], help_heading = "Looking inside")]
    profile_out: Option<PathBuf>,
    /// Let passes explain their decisions, or just these; separate several with commas
    #[arg(long, value_name = "PASS", require_equals = true, num_args = 0.., value_delimiter = ',', help_heading = "Looking inside")]
    remarks: Option<Vec<String>>,
    /// Wait for GDB on this port of 127.0.0.1, or with 0 on any; implies -g
    #[arg(long, value_name = "PORT", help_heading = "Debugging")]
    gdb: Option<u16>,
    /// Print each instruction as it runs, with its effects and source line
    #[arg(long, help_heading = "Debugging")]
    trace: bool,
    /// Write every fetch, load and store to FILE, as Valgrind's Lackey does
    #[arg(long, value_name = "FILE", help_heading = "Debugging")]
    memory_trace: Option<PathBuf>,
    /// List the executed instructions by function, source line, loop and block
    #[arg(long, help_heading = "Debugging")]
    profile: bool,
    /// Report where hand-written code breaks the calling convention
    #[arg(long, help_heading = "Debugging")]
    check_convention: bool,
}

impl Options {
    fn stop(&self) -> Option<&str> {
        self.emit.as_deref().or(self.until.as_deref())
    }
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    let stop = options.stop();
    let mut job_options = job_options(options, sources)?;
    let profile_out = options.profile_out.as_deref().map(ProfileOut::new);
    let profile_out = profile_out.transpose()?;
    job_options.build.profiling = profile_out.as_ref().map(ProfileOut::profiling);
    let mut job = job_options.job(stop, sources)?;
    if let Some(pass) = &options.diff {
        let last = Changes::last_stage(&job.plan, pass.as_deref()).map_err(Failure::usage)?;
        if stop.is_none() {
            job = job_options.job(Some(last), sources)?;
        }
    }
    let Job { mut session, plan } = job;
    options.guest.apply(&mut session.guest)?;
    if let Some(profile_out) = &profile_out {
        profile_out.grant(&mut session.guest);
    }
    // An outcome that is printed or saved holds the program's output.
    session.guest.capture_output = options.emit.is_some() || options.output.is_some();
    session.guest.receives_interrupts = true;
    session.guest.debugger_port = options.gdb;
    session.guest.memory_trace = options.memory_trace.clone();
    session.wants_remarks = options.remarks.is_some();
    let remarking = options.remarks.as_deref().unwrap_or_default();
    check_are_used(remarking, &plan).map_err(Failure::usage)?;
    session.cache = Cache::of_user().filter(|_| !job_options.build.no_cache);
    check_has_inputs(&plan).map_err(Failure::usage)?;
    check_outputs(options, plan.output_count(), sources).map_err(Failure::usage)?;

    let temps = options
        .save_temps
        .as_deref()
        .map(SaveTemps::new)
        .transpose()?;
    let verifier = options.verify_each.then_some(&Verifier as &dyn Observer);
    let colour = console::has_colour(std::io::stdout());
    let changes = options
        .diff
        .as_ref()
        .map(|pass| Changes::new(&plan, &session, pass.as_deref(), colour));
    let observers: Vec<_> = verifier
        .into_iter()
        .chain(temps.as_ref().map(|temps| temps as &dyn Observer))
        .chain(changes.as_ref().map(|changes| changes as &dyn Observer))
        .collect();
    let finished = plan.run(&session, &observers, &mut |diagnostic| {
        let is_asked = |pass: Name| remarking.iter().any(|name| name == pass.as_str());
        if diagnostic.severity != Severity::Remark
            || remarking.is_empty()
            || diagnostic.pass.is_some_and(is_asked)
        {
            console::report(&diagnostic, sources)
        }
    });
    // The changes that led up to a failure help to explain it.
    if let Some(changes) = changes {
        console::print(changes.into_text())?;
    }
    if finished.is_err()
        && let Some(advice) = gnu_assembly(&plan).find_map(|it| suggest_dialect(it, Dialect::Gnu))
    {
        console::report(&advice, sources);
    }
    let finished = finished?;

    for output in &finished.outputs {
        write_output(options, output, finished.outputs.len() > 1, &session)?;
        if let Some(Outcome {
            profile, timing, ..
        }) = output.artifact.downcast_ref()
        {
            let reports = profile
                .iter()
                .map(ToString::to_string)
                .chain(timing.iter().map(ToString::to_string));
            // If nobody reads standard error, there is nowhere to say so either.
            _ = std::io::stderr().write_all(String::from_iter(reports).as_bytes());
        }
    }
    if let Some(path) = &options.stats {
        console::write_file(
            path,
            format!("{:#}\n", statistics::of_run(&finished)).as_bytes(),
            false,
            sources,
        )?;
    }
    if let Some(profile_out) = profile_out {
        profile_out.finish(sources)?;
    }
    let status = finished
        .statistics
        .get("exit_code")
        .and_then(Json::as_u64)
        .unwrap_or(0);
    // The process is about to end, and freeing a large artifact takes time.
    std::mem::forget(finished);
    Ok(status as u8)
}

/// The job, with what the options for debugging need of its pipeline. Each needs the simulator.
fn job_options(options: &Options, sources: &Arc<Sources>) -> Result<JobOptions, Failure> {
    let mut job = options.job.clone();
    let watchers = [
        (options.trace, "trace"),
        (options.profile, "profile"),
        (options.check_convention, "check-convention"),
    ];
    let wanted = Vec::from_iter(watchers.iter().filter(|it| it.0).map(|it| it.1));
    let of_the_guest =
        (options.gdb.map(|_| "gdb")).or(options.memory_trace.as_ref().map(|_| "memory-trace"));
    if let Some(option) = of_the_guest.or(wanted.first().copied()) {
        let Job { plan, .. } = job.job(options.stop(), sources)?;
        let last = &plan.stages().last().map_or("", |stage| &stage.name);
        if !plan.stages().iter().any(|stage| stage.name == "execute") {
            return Err(Failure::usage(Error::new(format!(
                "`--{option}` needs the run to reach the pass `execute`, but it ends with `{last}`"
            ))));
        }
        // Inlined code remembers its function only for a debugger, and not through the cache.
        if options.profile && plan.stages().iter().any(|stage| stage.provides(SSA)) {
            (job.build.debug, job.build.no_cache) = (true, true);
        }
    }
    job.build.debug |= options.gdb.is_some();
    let settings = wanted.iter().map(|option| format!("execute.{option}=true"));
    job.build.set.extend(settings);
    Ok(job)
}

fn check_are_used(passes: &[String], plan: &Plan) -> Result<()> {
    let mut used = Vec::new();
    for stage in plan.stages() {
        stage.walk(&mut |stage| used.push(stage.name.clone()));
    }
    match passes.iter().find(|&pass| !used.contains(pass)) {
        Some(pass) => {
            let error =
                Diagnostic::error(Origin::NONE, format!("no pass named `{pass}` runs here"));
            Err(error.suggest(pass, used.iter().map(String::as_str)).into())
        }
        None => Ok(()),
    }
}

fn check_outputs(options: &Options, count: usize, sources: &Sources) -> Result<()> {
    if count > 1 && options.output.is_some() {
        return Err(Error::new(format!(
            "`-o` names one file, but the run ends in {count} artifacts"
        )));
    }
    options
        .output
        .iter()
        .chain(&options.stats)
        .chain(&options.memory_trace)
        .chain(&options.profile_out)
        .try_for_each(|path| console::check_not_an_input(path, sources))
}

fn write_output(
    options: &Options,
    output: &Output,
    is_one_of_many: bool,
    session: &Session,
) -> Result<()> {
    let artifact = &output.artifact;
    let formatted = match options.format.unwrap_or_default() {
        Format::Text => None,
        Format::Json => Some(format!("{:#}\n", artifact.to_json(session)).into_bytes()),
        named => {
            let kind = artifact.kind();
            let missing = || Error::new(format!("`{kind}` cannot be written as `{named}`"));
            Some((named.writer(kind).ok_or_else(missing)?.write)(
                artifact, session,
            )?)
        }
    };
    match (&options.output, formatted) {
        (Some(path), Some(bytes)) => console::write_file(path, &bytes, false, session.sources()),
        (Some(path), None) => console::write_file(
            path,
            &artifact.to_file(session)?,
            artifact.is_executable(),
            session.sources(),
        ),
        (None, Some(bytes)) => console::print(bytes),
        (None, None) if options.emit.is_some() => {
            if let Some(input) = output.input.as_ref().filter(|_| is_one_of_many) {
                eprintln!("==> {input} <==");
            }
            console::print(artifact.view(session))
        }
        (None, None) => Ok(()),
    }
}

/// Writes `NN-PASS.FILE.EXTENSION` after each stage.
struct SaveTemps<'a> {
    folder: &'a Path,
}

impl<'a> SaveTemps<'a> {
    fn new(folder: &'a Path) -> Result<Self> {
        console::create_folder(folder).map(|()| Self { folder })
    }
}

impl Observer for SaveTemps<'_> {
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_repeated
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        let mut name = format!("{:02}-{}", seen.stage.index + 1, seen.stage.name);
        if let Some((position, input)) = seen.input {
            // The position keeps `a/util.c` and `b/util.c` apart.
            let stem = Path::new(input).file_stem().unwrap_or_default();
            name += &format!(".{}-{}", position + 1, stem.display());
        }
        if !seen.artifact.extension().is_empty() {
            name += &format!(".{}", seen.artifact.extension());
        }
        let bytes = seen.artifact.to_file(seen.session)?;
        console::write_file(
            &self.folder.join(name),
            &bytes,
            seen.artifact.is_executable(),
            seen.session.sources(),
        )
    }
}
