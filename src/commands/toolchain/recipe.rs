//! What `cc`, `as` and `ld` have in common: a built-in pipeline, their edits to it, and running it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::pipeline::{Edit, Selector, Setting};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{
    AnyArtifact, Cache, Diagnostic, Error, FileFormat, Json, Observer, Pipeline, Plan, Result,
    Session, Severity, Sources, Target,
};

use super::arguments::{Arguments, is_among};
use super::warnings::Warnings;
use crate::console::{self, Failure};

/// The name of the target that is not RISC-V.
pub const X86_64: &str = "x86_64";

/// A file on the command line, where `-` is standard input.
#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    /// `None` leaves it to the file's contents.
    pub format: Option<&'static FileFormat>,
}

impl File {
    pub fn kind(&self) -> Option<&'static str> {
        self.format.map(|format| format.kind)
    }

    /// Whether there is anything to do before linking.
    pub fn is_source(&self) -> bool {
        !matches!(self.kind(), None | Some("object" | "archive"))
    }

    pub fn is_preprocessed_first(&self) -> bool {
        matches!(self.kind(), Some("c-source" | "asm-cpp-source"))
    }

    pub fn open(&self, sources: &Sources) -> Result<Input> {
        let file = if self.path == Path::new("-") {
            let mut text = Vec::new();
            std::io::stdin()
                .read_to_end(&mut text)
                .and_then(|_| sources.add("<stdin>", text, false))
        } else {
            sources.read(&self.path, false)
        };
        let file = file
            .map_err(|why| Error::new(format!("cannot read `{}`: {why}", self.path.display())))?;
        match self.format {
            Some(format) => Ok(Input { file, format }),
            None => Input::new(file),
        }
    }
}

/// `path` without its folder, and with another ending.
pub fn renamed(path: &Path, ending: &str) -> PathBuf {
    Path::new(path.file_name().unwrap_or_default()).with_extension(ending)
}

/// Writes to a file, or for `-` to standard output.
pub fn write(path: &Path, bytes: &[u8], is_executable: bool, sources: &Sources) -> Result<()> {
    if path == Path::new("-") {
        console::print(bytes)
    } else {
        console::write_file(path, bytes, is_executable, sources)
    }
}

pub struct Recipe {
    pub pipeline: &'static str,
    pub target: Option<String>,
    march: Option<String>,
    abi: Option<String>,
    /// Whether `link-shared` takes the place of `link`.
    pub is_shared: bool,
    pub skipped: Vec<&'static str>,
    /// The passes that are added after `select`.
    pub added: Vec<&'static str>,
    pub settings: Vec<(&'static str, Setting)>,
    pub output: Option<PathBuf>,
    pub warnings: Warnings,
    pub is_verbose: bool,
    pub has_debug_information: bool,
    cache: Option<Cache>,
}

/// What a run has made, with the session that it needs to be written.
pub struct Made {
    pub artifact: AnyArtifact,
    pub session: Session,
}

impl Made {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.artifact.to_file(&self.session)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write(
            path,
            &self.bytes()?,
            self.artifact.is_executable(),
            self.session.sources(),
        )
    }
}

impl Recipe {
    pub fn new(pipeline: &'static str) -> Self {
        Self {
            pipeline,
            target: None,
            march: None,
            abi: None,
            is_shared: false,
            skipped: Vec::new(),
            added: Vec::new(),
            settings: Vec::new(),
            output: None,
            warnings: Warnings::default(),
            is_verbose: false,
            has_debug_information: false,
            cache: Cache::of_user(),
        }
    }

    pub fn set(&mut self, pass: &'static str, key: &str, value: impl Into<Json>) {
        self.settings.push((pass, Setting::new(key, value)));
    }

    pub fn append(&mut self, pass: &'static str, key: &str, item: impl Into<Json>) {
        self.settings.push((pass, Setting::append(key, item)));
    }

    /// Takes `word` if it is one of the options that all three tools have.
    pub fn take(&mut self, word: &str, rest: &mut Arguments) -> Result<bool> {
        if let Some(march) = rest.value(word, "-march=")? {
            self.march = Some(march);
        } else if let Some(abi) = rest.value(word, "-mabi=")? {
            self.abi = Some(abi);
        } else if let Some(triple) = rest.value(word, "--target=")? {
            self.target = triple.split('-').next().map(String::from);
        } else if let Some(path) = rest.value(word, "--output=")? {
            self.output = Some(path.into());
        } else if let Some(path) = rest.value(word, "-o")? {
            self.output = Some(path.into());
        } else {
            match word {
                "-mrelax" | "-mno-relax" => self.set("asm-pass1", "relax", word == "-mrelax"),
                "-m64" | "--64" => self.target = Some(X86_64.into()),
                "-v" | "--verbose" => self.is_verbose = true,
                "--fatal-warnings" => self.warnings.are_errors = true,
                "--no-cache" => self.cache = None,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// gcc has no option for the target, so there the processor or the ABI tells.
    fn target_name(&self) -> Option<&str> {
        self.target
            .as_deref()
            .or(match self.march.as_deref().or(self.abi.as_deref()) {
                Some(name) if is_among(name, "rv32* ilp32*") => Some("riscv32"),
                Some(name) if is_among(name, "x86-64* sysv") => Some(X86_64),
                _ => None,
            })
    }

    pub fn is_for_x86(&self) -> bool {
        self.target_name() == Some(X86_64)
    }

    /// Adds a pass after `select`, or takes that back.
    pub fn add_pass(&mut self, pass: &'static str, is_wanted: bool) {
        self.added.retain(|&other| other != pass);
        self.added.extend(is_wanted.then_some(pass));
    }

    pub fn target(&self, sources: &Sources) -> Result<Target> {
        self.target_of(&Pipeline::load(Path::new(self.pipeline), sources)?)
    }

    fn target_of(&self, pipeline: &Pipeline) -> Result<Target> {
        let (march, abi) = (self.march.as_deref(), self.abi.as_deref());
        pipeline.target(self.target_name(), march, abi)
    }

    fn actual<'a>(&self, pass: &'a str) -> &'a str {
        if self.is_shared && pass == "link" {
            "link-shared"
        } else {
            pass
        }
    }

    fn plan(&self, inputs: Vec<Input>, last: &str, sources: &Sources) -> Result<(Plan, Target)> {
        let mut pipeline = Pipeline::load(Path::new(self.pipeline), sources)?;
        // Nothing is run, and how that is done differs between targets.
        for pass in self
            .skipped
            .iter()
            .chain(&["load", "execute", "execute-native"])
        {
            if pipeline.uses(pass) {
                pipeline.edit(&Edit::remove(Selector::parse(pass)?))?;
            }
        }
        if !self.added.is_empty() {
            pipeline.edit(&Edit::insert_after(Selector::parse("select")?, &self.added))?;
        }
        if self.has_debug_information {
            crate::job::add_debug_information(&mut pipeline)?;
        }
        if self.is_shared {
            pipeline.edit(&Edit::replace(Selector::parse("link")?, &["link-shared"]))?;
        }
        for (pass, setting) in &self.settings {
            if pipeline.uses(self.actual(pass)) {
                pipeline.set(&Selector::parse(self.actual(pass))?, setting)?;
            }
        }
        let target = self.target_of(&pipeline)?;
        let plan = Plan::new(
            &pipeline,
            inputs,
            &target,
            &Stop::After(Selector::parse(self.actual(last))?),
        )?;
        Ok((plan, target))
    }

    /// Takes `inputs` as far as the pass `last`, where they must have become one artifact.
    pub fn run(
        &self,
        inputs: Vec<Input>,
        last: &str,
        observers: &[&dyn Observer],
        sources: &Arc<Sources>,
    ) -> Result<Made, Failure> {
        self.run_reporting(inputs, last, observers, sources, &mut |diagnostic| {
            console::report(&diagnostic, sources)
        })
    }

    /// As [`Recipe::run`], handing the diagnostics to `report`.
    pub fn run_reporting(
        &self,
        inputs: Vec<Input>,
        last: &str,
        observers: &[&dyn Observer],
        sources: &Arc<Sources>,
        report: &mut (dyn FnMut(Diagnostic) + Send),
    ) -> Result<Made, Failure> {
        if self.is_verbose {
            eprintln!("{}", self.describe(&inputs, last));
        }
        let (plan, target) = self.plan(inputs, last, sources).map_err(Failure::usage)?;
        let mut session = Session::new(sources.clone(), target);
        session.cache = self.cache.clone();
        let mut has_failed = false;
        let mut finished = plan.run(&session, observers, &mut |diagnostic| {
            if let Some(diagnostic) = self.warnings.apply(diagnostic) {
                has_failed |= diagnostic.severity == Severity::Error;
                report(diagnostic);
            }
        })?;
        if has_failed {
            return Err(Error::reported().into());
        }
        let artifact = finished.outputs.remove(0).artifact;
        Ok(Made { artifact, session })
    }

    /// What `-v` shows.
    fn describe(&self, inputs: &[Input], last: &str) -> String {
        let mut lines = vec![format!(
            "the pipeline `{}`, as far as `{}`",
            self.pipeline,
            self.actual(last)
        )];
        lines.extend(
            inputs
                .iter()
                .map(|input| format!("input {}", input.file.name())),
        );
        lines.extend(self.skipped.iter().map(|pass| format!("skip {pass}")));
        lines.extend(self.added.iter().map(|pass| format!("add {pass}")));
        lines.extend(self.settings.iter().map(|(pass, setting)| {
            let sign = if setting.appends { "+=" } else { "=" };
            format!(
                "{}.{} {sign} {}",
                self.actual(pass),
                setting.key,
                setting.value
            )
        }));
        lines.join("\n  ")
    }
}
