//! What `cc`, `as` and `ld` have in common: a built-in pipeline, and their edits to it.

use std::path::{Path, PathBuf};

use callpipe_core::pipeline::{Edit, Selector, Setting};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{Error, Json, Pipeline, Plan, Registration, Result, Sources, Target};

use super::arguments::{Arguments, is_among};
use super::warnings::Warnings;
use crate::whole_program::embed_ir;
use crate::{Flag, Profiling, Role, add_debug_information};

/// The name of the target that is not RISC-V.
pub const X86_64: &str = "x86_64";

/// All that a command line says of how to build.
pub struct Recipe {
    pub(super) pipeline: &'static str,
    pub(super) target: Option<String>,
    march: Option<String>,
    /// What the `-m` options add to an x86-64 processor or take from it, as `+avx+no-fma`.
    pub(super) extensions: String,
    abi: Option<String>,
    /// The pass that takes the place of `link`, if any.
    pub(super) linker: Option<&'static str>,
    /// The user's pipeline, which takes the place of the built-in one.
    pub(super) own_pipeline: Option<PathBuf>,
    pub(super) allows_commands: bool,
    /// The file that gathers the statistics of a whole build.
    pub statistics: Option<PathBuf>,
    pub(super) skipped: Vec<&'static str>,
    /// The passes that are added after `select`.
    pub(super) added: Vec<&'static str>,
    pub(super) settings: Vec<(Role, Setting)>,
    /// The value of `-o`.
    pub output: Option<PathBuf>,
    pub warnings: Warnings,
    /// Whether `-v` is given.
    pub is_verbose: bool,
    pub(super) has_debug_information: bool,
    pub(super) profiling: Option<Profiling>,
    /// Whether objects also hold their IR, for link-time optimisation.
    pub(super) embeds_ir: bool,
    /// Whether the results of earlier runs may be reused.
    pub uses_cache: bool,
}

impl Recipe {
    /// The built-in pipeline of this name, as it is.
    pub fn new(pipeline: &'static str) -> Self {
        Self {
            pipeline,
            target: None,
            march: None,
            extensions: String::new(),
            abi: None,
            linker: None,
            own_pipeline: None,
            allows_commands: false,
            statistics: None,
            skipped: Vec::new(),
            added: Vec::new(),
            settings: Vec::new(),
            output: None,
            warnings: Warnings::default(),
            is_verbose: false,
            has_debug_information: false,
            profiling: None,
            embeds_ir: false,
            uses_cache: true,
        }
    }

    pub(super) fn set(&mut self, role: Role, key: &str, value: impl Into<Json>) {
        let setting = Setting::new(key, value);
        // LLVM IR leaves it to the code generator's options where the code may be loaded.
        if role == Role::Lowering && key == "position" {
            self.settings
                .push((Role::Pass("read-llvm"), setting.clone()));
        }
        self.settings.push((role, setting));
    }

    pub(super) fn append(&mut self, role: Role, key: &str, item: impl Into<Json>) {
        self.settings.push((role, Setting::append(key, item)));
    }

    pub(super) fn add_flag(&mut self, flag: Flag, value: &str) {
        self.settings.push(flag.setting(value));
    }

    /// Takes `word` if it is one of the options that all three tools have.
    pub(super) fn take(&mut self, word: &str, rest: &mut Arguments) -> Result<bool> {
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
                "-mrelax" | "-mno-relax" => self.set(Role::Layout, "relax", word == "-mrelax"),
                "-m64" | "--64" => self.target = Some(X86_64.into()),
                "-m32" | "--32" => {
                    return Err(Error::new(format!(
                        "`{word}` asks for 32-bit x86, which is not a target; \
                         `--target=riscv32` also has 32-bit `long`s and pointers"
                    )));
                }
                "-v" | "--verbose" => self.is_verbose = true,
                "--no-cache" => self.uses_cache = false,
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
                Some(name) if is_among(name, "x86-64* native sysv") => Some(X86_64),
                _ => None,
            })
    }

    pub(super) fn is_for_x86(&self) -> bool {
        self.target_name() == Some(X86_64)
    }

    /// Adds a pass after `select`, or takes that back.
    pub(super) fn add_pass(&mut self, pass: &'static str, is_wanted: bool) {
        self.added.retain(|&other| other != pass);
        self.added.extend(is_wanted.then_some(pass));
    }

    /// The target that the options choose.
    pub fn target(&self, sources: &Sources) -> Result<Target> {
        self.target_of(&Pipeline::load(self.pipeline_path(), sources)?)
    }

    fn pipeline_path(&self) -> &Path {
        self.own_pipeline
            .as_deref()
            .unwrap_or(Path::new(self.pipeline))
    }

    /// Takes the target from the user's pipeline, unless an option has chosen one.
    pub(super) fn adopt_target(&mut self, sources: &Sources) -> Result<()> {
        if self.own_pipeline.is_some() && self.target_name().is_none() {
            self.target = Some(self.target(sources)?.name.into());
        }
        Ok(())
    }

    /// Takes the target from the first ELF file among `inputs`, unless an option has chosen one.
    pub fn infer_target(&mut self, inputs: &[Input]) {
        let header = |input: &Input| {
            let bytes = input.file.bytes().get(..20)?;
            bytes.starts_with(b"\x7fELF").then(|| (bytes[4], bytes[18]))
        };
        const CLASS_32: u8 = 1;
        const MACHINE_X86_64: u8 = 62;
        self.target = match (self.target_name(), inputs.iter().find_map(header)) {
            (None, Some((_, MACHINE_X86_64))) => Some(X86_64.into()),
            (None, Some((CLASS_32, _))) => Some("riscv32".into()),
            _ => return,
        };
    }

    fn target_of(&self, pipeline: &Pipeline) -> Result<Target> {
        let mut march = self.march.clone();
        if self.is_for_x86() && !self.extensions.is_empty() {
            let march = march.get_or_insert_with(|| "x86-64".into());
            *march += &self.extensions;
        }
        pipeline.target(self.target_name(), march.as_deref(), self.abi.as_deref())
    }

    fn pass_for(&self, role: Role) -> &'static str {
        match (role, self.linker) {
            (Role::Linker, Some(linker)) => linker,
            _ => role.usual_pass(),
        }
    }

    /// Plans to take `inputs` as far as the pass `last`.
    pub fn plan(
        &self,
        inputs: Vec<Input>,
        last: Role,
        sources: &Sources,
    ) -> Result<(Plan, Target)> {
        let mut pipeline = Pipeline::load(self.pipeline_path(), sources)?;
        pipeline.allows_commands = self.allows_commands;
        // Nothing is run, and how that is done differs between targets.
        let runs = |pass: &Registration| {
            pass.takes
                .iter()
                .any(|&kind| matches!(kind, "executable" | "process"))
        };
        let runners = Registration::all()
            .iter()
            .filter(|pass| runs(pass))
            .map(|pass| pass.about.name);
        let skipped = Vec::from_iter(self.skipped.iter().copied().chain(runners));
        edit(&mut pipeline, &skipped, &self.added)?;
        if self.has_debug_information {
            add_debug_information(&mut pipeline)?;
        }
        if let Some(profiling) = &self.profiling {
            profiling.apply(&mut pipeline)?;
        }
        if self.linker.is_some() {
            let linker = Role::Linker.selector(&pipeline)?;
            pipeline.edit(&Edit::replace(linker, &[self.pass_for(Role::Linker)]))?;
        }
        for (role, setting) in &self.settings {
            role.set_if_present(&mut pipeline, setting)?;
        }
        let target = self.target_of(&pipeline)?;
        if self.embeds_ir {
            let profiling = self.profiling.as_ref();
            let after = profiling.map_or(Role::Lowering, |it| Role::Pass(it.pass()));
            embed_ir(&mut pipeline, after, &target)?;
        }
        let stop = Stop::After(last.selector(&pipeline)?);
        Ok((Plan::new(&pipeline, inputs, &target, &stop)?, target))
    }

    /// What `-v` shows.
    pub fn describe(&self, inputs: &[Input], last: Role) -> String {
        let mut lines = vec![format!(
            "the pipeline `{}`, as far as `{}`",
            self.pipeline_path().display(),
            self.pass_for(last)
        )];
        lines.extend(
            inputs
                .iter()
                .map(|input| format!("input {}", input.file.name())),
        );
        lines.extend(self.skipped.iter().map(|pass| format!("skip {pass}")));
        let profiling = self.profiling.as_ref().map(Profiling::pass);
        let embedding = self.embeds_ir.then_some(callpipe_lto::EMBED_IR);
        let added = profiling.iter().chain(&embedding).chain(&self.added);
        lines.extend(added.map(|pass| format!("add {pass}")));
        lines.extend(self.settings.iter().map(|(role, setting)| {
            let sign = if setting.appends { "+=" } else { "=" };
            format!(
                "{}.{} {sign} {}",
                self.pass_for(*role),
                setting.key,
                setting.value
            )
        }));
        lines.join("\n  ")
    }
}

/// Leaves out those of `skipped` that are there, and puts `added` after `select`.
pub(super) fn edit(pipeline: &mut Pipeline, skipped: &[&str], added: &[&str]) -> Result<()> {
    for &pass in skipped {
        if pipeline.uses(pass) {
            pipeline.edit(&Edit::remove(Selector::parse(pass)?))?;
        }
    }
    if !added.is_empty() {
        let selection = Role::InstructionSelector.selector(pipeline)?;
        pipeline.edit(&Edit::insert_after(selection, added))?;
    }
    Ok(())
}
