//! The options for building that commands share, and the session and plan that they describe.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::pipeline::{BuiltinPipeline, Edit, Selector, Setting};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{
    Diagnostic, Error, Joined, Origin, Pipeline, Plan, Result, Session, SourceFile, Sources,
    Target, set_thread_count,
};
use callpipe_driver::{
    Flag, Profiling, Role, Sysroot, add_debug_information, plan_whole_program, strict_alignment,
};
use callpipe_teaching::{Source, check_gnu_calls};
use callpipe_workbench::{Peer, PeerOptions, Subject};
use clap::Args;

use crate::console::Failure;

/// What to build, and how to change the pipeline for this run.
#[derive(Args, Clone, Default)]
pub struct BuildOptions {
    /// Search DIR for headers
    #[arg(short = 'I', value_name = "DIR", help_heading = "Building")]
    include: Vec<String>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]", help_heading = "Building")]
    define: Vec<String>,
    /// Undefine a macro
    #[arg(short = 'U', value_name = "NAME", help_heading = "Building")]
    undefine: Vec<String>,
    /// Search DIR for libraries
    #[arg(short = 'L', value_name = "DIR", help_heading = "Building")]
    library_folders: Vec<String>,
    /// Link libNAME.so or libNAME.a
    #[arg(short = 'l', value_name = "NAME", help_heading = "Building")]
    libraries: Vec<String>,
    /// Build for riscv64, riscv32 or x86_64 [default: the pipeline's]
    #[arg(long, help_heading = "Building")]
    target: Option<String>,
    /// The processor and its extensions [default: rv64gc, rv32gc or x86-64]
    #[arg(long, help_heading = "Building")]
    march: Option<String>,
    /// The calling convention [default: the best that the processor has]
    #[arg(long, help_heading = "Building")]
    mabi: Option<String>,
    /// Make no misaligned access; only for RISC-V
    #[arg(long, help_heading = "Building")]
    strict_align: bool,
    /// Use the headers and glibc of the system in DIR [default: the embedded C library]
    #[arg(long, value_name = "DIR", help_heading = "Building")]
    sysroot: Option<PathBuf>,
    /// Add debug information: lines, frames, types and variables
    #[arg(short = 'g', help_heading = "Building")]
    pub debug: bool,
    /// Optimise by the profile that --profile-out or -fprofile-generate has written
    #[arg(long, value_name = "FILE", help_heading = "Building")]
    profile_use: Option<PathBuf>,
    /// What the command itself wants done about a profile.
    #[arg(skip)]
    pub profiling: Option<Profiling>,
    /// Use N threads [default: one for each core]
    #[arg(short = 'j', value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "Building")]
    jobs: Option<u16>,
    /// Reuse nothing from earlier runs but the built C library
    #[arg(long, help_heading = "Building")]
    pub no_cache: bool,
    /// Let external and Python passes run their code, and a native program run where it cannot be confined
    #[arg(long, help_heading = "Building")]
    pub allow_commands: bool,

    /// Set an option; NAME#2 picks one use of a repeated pass
    #[arg(
        long,
        value_name = "PASS.OPTION=VALUE",
        help_heading = "Editing the pipeline"
    )]
    pub set: Vec<String>,
    /// Leave out a pass or group
    #[arg(long, value_name = "PASS", help_heading = "Editing the pipeline")]
    skip: Vec<String>,
    /// Use other passes in the place of one
    #[arg(long, value_name = "OLD=NEW", help_heading = "Editing the pipeline")]
    replace: Vec<String>,
    /// Add passes after one; separate several with commas
    #[arg(long, value_name = "PASS=NEW", help_heading = "Editing the pipeline")]
    insert_after: Vec<String>,
}

/// A pipeline and the files to give it.
#[derive(Args, Clone)]
pub struct JobOptions {
    /// A pipeline file, or a built-in name such as `full` or `fast`
    pub pipeline: PathBuf,
    /// Source, IR, assembly, objects, libraries or executables [default: the pipeline's inputs]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub build: BuildOptions,
}

/// A plan, with the session in which to run it.
pub struct Job {
    pub session: Session,
    pub plan: Plan,
}

/// Refuses a plan that has nothing to work on.
pub fn check_has_inputs(plan: &Plan) -> Result<()> {
    match plan.output_count() {
        0 => Err(Error::new(
            "there are no input files, and the pipeline has no `inputs`",
        )),
        _ => Ok(()),
    }
}

pub fn split_assignment<'a>(text: &'a str, option: &str, form: &str) -> Result<(&'a str, &'a str)> {
    text.split_once('=')
        .ok_or_else(|| Error::new(format!("`{option} {text}` must have the form {form}")))
}

impl BuildOptions {
    /// Loads a pipeline, and edits it as the options say.
    pub fn pipeline(&self, name: &Path, sources: &Sources) -> Result<Pipeline> {
        let mut pipeline = Pipeline::load(name, sources)?;
        pipeline.allows_commands = self.allow_commands;
        // A pipeline with no usable target is refused later, once it has been edited.
        if let Ok(target) = self.target(&pipeline) {
            pipeline.adapt(&target);
        }
        let mut edits = Vec::new();
        for text in &self.insert_after {
            let (pass, new) = split_assignment(text, "--insert-after", "PASS=NEW")?;
            edits.push(Edit::insert_after(
                Selector::parse(pass)?,
                &new.split(',').collect::<Vec<_>>(),
            ));
        }
        for text in &self.replace {
            let (old, new) = split_assignment(text, "--replace", "OLD=NEW")?;
            edits.push(Edit::replace(
                Selector::parse(old)?,
                &new.split(',').collect::<Vec<_>>(),
            ));
        }
        for pass in &self.skip {
            edits.push(Edit::remove(Selector::parse(pass)?));
        }
        pipeline.edit_together(edits)?;
        if self.debug {
            add_debug_information(&mut pipeline)?;
        }
        if self.strict_align {
            for (role, setting) in strict_alignment() {
                role.set_if_present(&mut pipeline, &setting)?;
            }
        }
        if let Some(path) = &self.profile_use {
            if !path.exists() {
                let message = format!("there is no profile `{}`", path.display());
                return Err(Error::new(message));
            }
            Profiling::Use(path.clone()).apply(&mut pipeline)?;
        }
        if let Some(profiling) = &self.profiling {
            profiling.apply(&mut pipeline)?;
        }

        for text in &self.set {
            let (option, value) = split_assignment(text, "--set", "PASS.OPTION=VALUE")?;
            let (pass, key) = option
                .split_once('.')
                .ok_or_else(|| Error::new(format!("`--set {text}` names no option")))?;
            let set = pipeline.set(&Selector::parse(pass)?, &Setting::parse(key, value));
            set.map_err(|error| match error.into_diagnostic() {
                Some(said) => said.note(Origin::NONE, format!("in `--set {text}`")).into(),
                None => Error::reported(),
            })?;
        }
        let flags = [
            (Flag::Include, &self.include),
            (Flag::Define, &self.define),
            (Flag::Undefine, &self.undefine),
            (Flag::LibraryFolder, &self.library_folders),
            (Flag::Library, &self.libraries),
        ];
        for (flag, values) in flags {
            for value in values {
                let (role, setting) = flag.setting(value);
                role.set(&mut pipeline, &setting)?;
            }
        }
        if let Some(root) = &self.sysroot {
            Sysroot::find(root, &self.target(&pipeline)?)?.apply(&mut pipeline)?;
        }
        Ok(pipeline)
    }

    /// The target that the options choose for `pipeline`.
    pub fn target(&self, pipeline: &Pipeline) -> Result<Target> {
        pipeline.target(
            self.target.as_deref(),
            self.march.as_deref(),
            self.mabi.as_deref(),
        )
    }

    /// Starts the threads, and finds the target to build for.
    pub fn prepare(&self, pipeline: &Pipeline) -> Result<Target, Failure> {
        if let Some(jobs) = self.jobs {
            set_thread_count(jobs.into());
        }
        self.target(pipeline).map_err(Failure::usage)
    }

    /// A checked pipeline, for measuring on many programs.
    pub fn subject(&self, name: &Path, sources: &Sources) -> Result<Subject, Failure> {
        let pipeline = self.pipeline(name, sources).map_err(Failure::usage)?;
        let target = self.prepare(&pipeline)?;
        Subject::new(name.to_string_lossy().into(), pipeline, target.into()).map_err(Failure::usage)
    }

    /// An installed compiler, with these options as far as they are a compiler's.
    pub fn peer(&self, compiler: &str, flags: &str, target: &Target) -> Result<Peer> {
        if !self.allow_commands {
            let message = format!("`{compiler}:{flags}` starts the command `{compiler}`");
            let help = "to let it, pass `--allow-commands`";
            return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
        } else if self.profile_use.is_some() {
            return Err(Error::new(format!(
                "`{compiler}` cannot use callpipe's profile"
            )));
        }
        let lists = [
            ("-I", &self.include),
            ("-D", &self.define),
            ("-U", &self.undefine),
        ];
        let mut common = Vec::from_iter(self.debug.then(|| "-g".to_owned()));
        for (flag, values) in lists {
            common.extend(values.iter().map(|value| format!("{flag}{value}")));
        }
        let sysroot = self
            .sysroot
            .as_ref()
            .map(|root| Sysroot::find(root, target))
            .transpose()?;
        let options = PeerOptions {
            flags: common,
            is_strictly_aligned: self.strict_align,
            sysroot: sysroot.as_ref(),
        };
        Peer::find(compiler, flags, target, options)
    }

    /// The options that a saved pipeline cannot hold.
    pub fn without_edits(&self) -> Self {
        Self {
            jobs: self.jobs,
            no_cache: self.no_cache,
            allow_commands: self.allow_commands,
            ..Self::default()
        }
    }

    /// The folders of `-I` and `-L`.
    pub fn folders_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.include.iter_mut().chain(&mut self.library_folders)
    }

    /// Plans `pipeline` for `files`, or for its own inputs if there are none.
    pub fn job(
        &self,
        pipeline: &Pipeline,
        files: &[PathBuf],
        stop: &Stop,
        sources: &Arc<Sources>,
    ) -> Result<Job, Failure> {
        let mut session = Session::new(sources.clone(), self.prepare(pipeline)?);
        session.guest.may_be_unconfined = self.allow_commands;
        if let Some(root) = &self.sysroot {
            session.guest.sysroot = Some(Sysroot::find(root, session.target())?.guest_root);
        }
        let files = if files.is_empty() {
            &pipeline.inputs
        } else {
            files
        };
        let inputs: Vec<_> = files
            .iter()
            .map(|path| Input::open(path, sources))
            .collect::<Result<_>>()?;
        let plan = plan_whole_program(pipeline, inputs.clone(), session.target(), stop).map_err(
            |error| Failure::usage(suggest_other_machines(error, pipeline, &inputs, &session)),
        )?;
        if plan.stages().iter().any(|stage| stage.name == "load") {
            gnu_assembly(&plan).try_for_each(check_gnu_calls)?;
        }
        Ok(Job { session, plan })
    }
}

/// The input files that the plan reads in the syntax of GNU as.
pub fn gnu_assembly(plan: &Plan) -> impl Iterator<Item = &SourceFile> {
    let is_gnu = plan
        .stages()
        .iter()
        .any(|stage| Role::AssemblyParser.is_played_by(&stage.name));
    let inputs = plan.inputs();
    let assembly = inputs.filter(move |input| is_gnu && Source::KINDS.contains(&input.format.kind));
    assembly.map(|input| &*input.file)
}

impl JobOptions {
    /// Plans the pipeline up to `stop`, if that names a pass, group or kind.
    pub fn job(&self, stop: Option<&str>, sources: &Arc<Sources>) -> Result<Job, Failure> {
        let stop = stop
            .map(Selector::parse)
            .transpose()
            .map_err(Failure::usage)?
            .map_or(Stop::AtEnd, Stop::After);
        let pipeline = self
            .build
            .pipeline(&self.pipeline, sources)
            .map_err(Failure::usage)?;
        self.build.job(&pipeline, &self.files, &stop, sources)
    }
}

/// If `pipeline` has no use for one of `inputs`, adds to `error` the built-in pipelines of other
/// machines that would take them.
fn suggest_other_machines(
    error: Error,
    pipeline: &Pipeline,
    inputs: &[Input],
    session: &Session,
) -> Error {
    let outline = Plan::new(pipeline, Vec::new(), session.target(), &Stop::AtEnd);
    let takes =
        |plan: &Plan, input: &Input| plan.stages().iter().any(|it| it.takes(input.format.kind));
    if !outline.is_ok_and(|plan| inputs.iter().any(|input| !takes(&plan, input))) {
        return error;
    }
    let suits = |name: &&str| {
        let pipeline = Pipeline::load(Path::new(name), session.sources()).ok()?;
        let target = pipeline
            .target(None, None, None)
            .ok()
            .filter(|target| target.family != session.target().family)?;
        Plan::new(&pipeline, inputs.to_vec(), &target, &Stop::AtEnd).ok()
    };
    let names = BuiltinPipeline::all()
        .into_iter()
        .map(|builtin| builtin.name);
    let names = Vec::from_iter(names.filter(|name| suits(name).is_some()));
    match error.into_diagnostic() {
        Some(error) if !names.is_empty() => error
            .help(format!("try the pipeline `{}`", names.join("`, `")))
            .into(),
        error => error.map_or_else(Error::reported, Error::from),
    }
}
