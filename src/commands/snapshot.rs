//! `callpipe snapshot`

use std::env;
use std::io::{self, IsTerminal};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use callpipe_core::{Error, Guest, Result, Sources};
use callpipe_workbench::snapshot::{Pending, Recorder};
use clap::{Args, Subcommand};

use crate::console::{self, Failure, Status};
use crate::guest::GuestOptions;
use crate::job::{Job, JobOptions};

#[derive(Subcommand)]
pub enum Action {
    /// Compare every intermediate with its snapshot, and write what differs as `.snap.new`
    Check(Box<CheckOptions>),
    /// Show what is pending, from the first stage that changed
    Review(Folder),
    /// Make what is pending the new snapshots
    Accept(Folder),
    /// Throw away what is pending
    Reject(Folder),
}

#[derive(Args)]
pub struct Folder {
    /// Where the snapshots are kept
    #[arg(long, value_name = "DIR", default_value = "snapshots")]
    snapshots: PathBuf,
}

#[derive(Args)]
pub struct CheckOptions {
    #[command(flatten)]
    folder: Folder,
    /// Stop after this pass, or at the last artifact of this kind
    #[arg(long, value_name = "PASS")]
    until: Option<String>,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    guest: GuestOptions,
}

pub fn run(action: &Action, sources: &Arc<Sources>) -> Status {
    match action {
        Action::Check(options) => check(options, sources),
        Action::Review(folder) => review(&folder.snapshots),
        Action::Accept(folder) => settle(&folder.snapshots, "Accepted", Pending::accept),
        Action::Reject(folder) => settle(&folder.snapshots, "Rejected", Pending::reject),
    }
}

fn check(options: &CheckOptions, sources: &Arc<Sources>) -> Status {
    let folder = absolute(&options.folder.snapshots)?;
    let mut guest = Guest::default();
    options.guest.apply(&mut guest)?;
    guest.working_directory = Some(absolute(Path::new("."))?);
    guest.directories = guest
        .directories
        .iter()
        .map(|path| absolute(path))
        .collect::<Result<_>>()?;
    (guest.input, guest.capture_output, guest.repeatable) = (Some(Vec::new()), true, true);

    let job = enter_program_folder(&options.job, sources)?;
    let Job { mut session, plan } = job.job(options.until.as_deref(), sources)?;
    session.guest = Guest {
        sysroot: session.guest.sysroot.take(),
        may_be_unconfined: session.guest.may_be_unconfined,
        ..guest
    };
    // A program that changed its files would do something else at the next check.
    let no_view = |why| Error::new(format!("cannot copy the program's files: {why}"));
    let (session, view) = session.with_view().map_err(no_view)?;
    let recorder = Recorder::new(&plan);
    plan.run(&session, &[&recorder], &mut |diagnostic| {
        console::report(&diagnostic, sources)
    })?;

    view.changes().map_err(no_view)?;

    console::create_folder(&folder)?;
    let checked = recorder.check(&folder)?;
    for path in checked.unused {
        eprintln!("No stage has the snapshot {} any more.", path.display());
    }
    if checked.pending == 0 {
        eprintln!("All {} snapshots match.", checked.total);
        return Ok(0);
    }
    Pending::all(&folder)?
        .iter()
        .for_each(|pending| eprintln!("{}", pending.summary()));
    eprintln!(
        "{} of {} snapshots are new or changed. Try: callpipe snapshot review --snapshots {}",
        checked.pending,
        checked.total,
        options.folder.snapshots.display()
    );
    Ok(1)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    path.canonicalize()
        .or_else(|_| path::absolute(path))
        .map_err(|why| Error::new(format!("cannot find `{}`: {why}", path.display())))
}

/// Moves to the folder of the first file, and names everything from there. File names reach the
/// artifacts, through `__FILE__` even the code, so they must not depend on where the user stands.
fn enter_program_folder(job: &JobOptions, sources: &Sources) -> Result<JobOptions, Failure> {
    let mut job = job.clone();
    if job.files.is_empty() {
        job.files = job
            .build
            .pipeline(&job.pipeline, sources)
            .map_err(Failure::usage)?
            .inputs;
    }
    let first = job.files.first().ok_or_else(|| {
        Failure::usage(Error::new(
            "there are no input files, and the pipeline has no `inputs`",
        ))
    })?;
    if !first.is_file() {
        return Ok(job);
    }
    let home = absolute(&Path::new(".").join(first).with_file_name(""))?;
    let from_home = |path: &Path| -> Result<PathBuf> {
        let path = Path::new(".").join(path);
        let whole = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => absolute(folder)?.join(name),
            _ => absolute(&path)?,
        };
        let relative = pathdiff::diff_paths(&whole, &home).unwrap_or(whole);
        Ok(if relative.as_os_str().is_empty() {
            ".".into()
        } else {
            relative
        })
    };
    job.files = job
        .files
        .iter()
        .map(|file| from_home(file))
        .collect::<Result<_>>()?;
    for folder in job.build.folders_mut() {
        *folder = from_home(Path::new(folder))?.to_string_lossy().into();
    }
    if job.pipeline.is_file() {
        job.pipeline = absolute(&job.pipeline)?;
    }
    env::set_current_dir(&home)
        .map_err(|why| Error::new(format!("cannot enter `{}`: {why}", home.display())))?;
    Ok(job)
}

fn review(folder: &Path) -> Status {
    let all = Pending::all(folder)?;
    if all.is_empty() {
        eprintln!("Nothing is pending.");
    }
    for pending in all {
        let summary = pending.summary();
        console::print(format!(
            "{summary}\n{}",
            pending.diffs(console::has_colour(io::stdout()))?
        ))?;
        if io::stdin().is_terminal() && io::stdout().is_terminal() {
            eprint!("{summary}\n[a]ccept, [r]eject or [s]kip? ");
            match io::stdin()
                .lines()
                .next()
                .and_then(Result::ok)
                .unwrap_or_default()
                .trim()
            {
                "a" | "accept" => pending.accept()?,
                "r" | "reject" => pending.reject()?,
                _ => {}
            }
        }
    }
    Ok(0)
}

fn settle(folder: &Path, verb: &str, action: fn(&Pending) -> Result<()>) -> Status {
    let all = Pending::all(folder)?;
    all.iter().try_for_each(action)?;
    eprintln!(
        "{verb} {} snapshots.",
        all.iter().map(Pending::count).sum::<usize>()
    );
    Ok(0)
}
