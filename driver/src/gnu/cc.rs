//! What each of gcc's options means for the pipeline.

use std::path::Path;

use callpipe_core::pipeline::Setting;
use callpipe_core::{Error, FileFormat, Result, Sources};
use serde_json::json;

use super::arguments::{Arguments, is_among, is_option, unsupported};
use super::assembler::take_assembler_option;
use super::dependencies::Dependencies;
use super::extensions::x86_extensions;
use super::file::File;
use super::ld::Link;
use super::recipe::Recipe;
use crate::{Flag, Profiling, Role, Sysroot, strict_alignment};

/// These ask for what happens anyway.
const ALWAYS_SO: &str =
    "-pipe -shared-libgcc -fplt -fsigned-bitfields -fno-short-enums -fno-delete-null-pointer-checks
    -fno-stack-clash-protection -fcf-protection=none
    -fsigned-zeros -ftrapping-math -fstrict-flex-arrays=0 -fexcess-precision=* -fno-ident -fprofile-correction -fprofile-update=single";
/// So do these, but each on only one kind of processor.
const SO_ON_RISCV: &str =
    "-mlittle-endian -mno-save-restore -misa-spec=* -mexplicit-relocs -mno-explicit-relocs";
const SO_ON_X86: &str = "-mcmodel=small -mmmx -msse -msse2
    -mfpmath=sse -mvzeroupper -mno-avx5* -mno-avxvnni -mno-sse4a -mno-fma4 -mfxsr -mpreferred-stack-boundary=4";
/// These are obeyed, and only RISC-V has them.
const FOR_RISCV: &str =
    "-mcmodel=medlow -mcmodel=medany -msmall-data-limit=* -mstrict-align -mno-strict-align";
/// These permit or tune an optimisation or a message, which no correct program can tell.
const ADVICE: &str = "-fno-trapping-math -ffinite-math-only
    -flto-* -fuse-linker-plugin -ffat-lto-objects -fno-fat-lto-objects -funroll-* -fno-unroll-*
    -finline-* -falign-* -ftree-* -fno-tree-* -fmerge-* -fno-gcse -fno-crossjumping -fno-strength-reduce
    -fpeel-loops -fno-peel-loops -funswitch-loops -fno-unswitch-loops -fvect-cost-model=* -fipa-* -fno-ipa-*
    -freorder-blocks* -fno-reorder-blocks* -fno-guess-branch-probability -fschedule-insns* -fno-schedule-insns*
    -frename-registers -fweb -ftracer -fprefetch-loop-arrays -fno-partial-inlining -fno-signed-zeros
    --param=max-* --param=inline-* --param=large-* -mprefer-vector-width=* -mbranch-cost=*
    -fno-plt -ftls-model=* -mtune=* -pedantic -fdiagnostics-* -fno-diagnostics-* -fmessage-length=* -fmax-errors=*";
/// These have the names of such options, but ask for a result that some tool would wait for.
const NOT_ADVICE: &str =
    "-fdiagnostics-format=json* -fdiagnostics-format=sarif* -fdiagnostics-generate-patch
    -fdiagnostics-parseable-fixits -ftree-parallelize-loops=*";
/// A program does the same without these, so they get a warning instead of an error.
const UNHEEDED: &str = "-pedantic-errors -fverbose-asm";
/// The `-f` options whose meaning depends on others, and so is settled after the last.
const SETTLED_LAST: &str = "associative-math fast-math math-errno unsafe-math-optimizations
    tree-vectorize tree-loop-vectorize tree-slp-vectorize
    builtin freestanding hosted inline jump-tables optimize-sibling-calls strict-aliasing
    exceptions tree-loop-distribute-patterns unwind-tables asynchronous-unwind-tables";
/// These are passed on to the linker as they are.
const FOR_LINKER: &str = "-shared -pie -no-pie -s -r";
const CPP_ENDINGS: &str = "cc cp cxx cpp CPP c++ C ii hh hpp hxx";

/// Where a compilation stops. If several options say, the earliest place wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    Preprocessed,
    Checked,
    Assembly,
    Object,
    Executable,
}

impl Goal {
    /// The pass after which it stops.
    pub fn last_role(self) -> Role {
        match self {
            Goal::Preprocessed => Role::Preprocessor,
            Goal::Checked => Role::Checker,
            Goal::Assembly => Role::CodeGenerator,
            Goal::Object => Role::Encoder,
            Goal::Executable => Role::Linker,
        }
    }

    /// Whether some pass up to there, but before the link, takes the file.
    pub fn compiles(self, file: &File) -> bool {
        match self {
            Goal::Preprocessed => file.is_preprocessed_first(),
            Goal::Checked => file.kind() == Some("c-source"),
            Goal::Assembly => matches!(file.kind(), Some("c-source" | "ir")),
            Goal::Object | Goal::Executable => file.is_source(),
        }
    }
}

/// A command line of `cc`.
pub struct CcOptions {
    pub recipe: Recipe,
    pub link: Link,
    pub dependencies: Dependencies,
    pub goal: Goal,
    /// An option such as `--version`, which is answered instead of compiling.
    pub question: Option<String>,
    pub saves_temps: bool,
    pub omits_line_markers: bool,
    has_standard_headers: bool,
    /// The values of `-idirafter`, which come after even a sysroot's folders.
    last_header_folders: Vec<String>,
    /// The last `-D` or `-U` of each macro, with its value.
    macros: Vec<(Flag, String)>,
    /// The last of `-fPIC` and its kin, unless a `-fno-` form has followed it.
    position_option: Option<String>,
    /// Each `-f` option of [`SETTLED_LAST`] in order, with whether it is turned on.
    features: Vec<(String, bool)>,
    /// Whether the last `-O` is one below `-O2`.
    is_lightly_optimised: bool,
    /// Whether it is `-Ofast`.
    is_ofast: bool,
    /// Whether the last `-std` is one without GNU's extensions.
    is_iso: bool,
    /// What the last `-ffp-contract=` says.
    contracts: Option<bool>,
    is_medany: bool,
    is_strictly_aligned: bool,
    /// The macro that tells of the stack protector, if that is on.
    protector_macro: Option<&'static str>,
    /// The options that suit only one kind of processor, which a later option may still choose.
    particular: Vec<String>,
    language: Option<&'static FileFormat>,
    /// The words of `-Wl,` and `-Xlinker` since the last file. An option's value may come in the
    /// next such word, so they are read together.
    linker_words: Vec<String>,
}

impl CcOptions {
    /// Reads the words after the name of the command.
    pub fn parse(words: &[String], sources: &Sources) -> Result<Self> {
        let mut options = Self {
            recipe: Recipe::new("fast"),
            link: Link::default(),
            dependencies: Dependencies::default(),
            goal: Goal::Executable,
            question: None,
            saves_temps: false,
            omits_line_markers: false,
            has_standard_headers: true,
            last_header_folders: Vec::new(),
            macros: Vec::new(),
            position_option: None,
            features: Vec::new(),
            is_lightly_optimised: false,
            is_ofast: false,
            is_iso: false,
            contracts: None,
            is_medany: false,
            is_strictly_aligned: false,
            protector_macro: None,
            particular: Vec::new(),
            language: None,
            linker_words: Vec::new(),
        };
        (
            options.link.has_start_files,
            options.link.has_default_libraries,
        ) = (true, true);
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        options.recipe.own_pipeline = variable("CALLPIPE_PIPELINE").map(Into::into);
        options.recipe.statistics = variable("CALLPIPE_STATS").map(Into::into);
        options.take_all(Arguments::new(words, sources)?, sources)?;
        options.flush_linker_words(sources)?;

        if options.recipe.own_pipeline.is_none() {
            // A link without `-O` is mostly of objects that were compiled with it.
            let relax = (Role::Linker, Setting::new("relax", true));
            options.recipe.settings.insert(0, relax);
        }
        options.recipe.adopt_target(sources)?;
        options.suit_target()?;
        options.settle_features();
        options.add_implied_macros();
        let recipe = &mut options.recipe;
        for (flag, item) in options.macros.drain(..) {
            recipe.add_flag(flag, &item);
        }
        recipe.set(Role::Checker, "warnings", json!(recipe.warnings.optional()));
        recipe.set(
            Role::Preprocessor,
            "diagnostics",
            json!(recipe.warnings.treatments()),
        );
        recipe.set(Role::Checker, "permissive", recipe.warnings.allow_old_c);
        if let Some(profiling @ Profiling::Use(_)) = &recipe.profiling {
            let role = Role::Pass(profiling.pass());
            for (key, name) in [
                ("mismatch", "coverage-mismatch"),
                ("missing", "missing-profile"),
            ] {
                recipe.set(role, key, recipe.warnings.response_to(name));
            }
        }
        if options.dependencies.replace_output {
            options.goal = Goal::Preprocessed;
        }
        Ok(options)
    }

    /// Tells the preprocessor where the system's headers are, which is in `sysroot` if there is one.
    pub fn choose_headers(&mut self, sysroot: Option<&Sysroot>) {
        let recipe = &mut self.recipe;
        if !self.has_standard_headers {
            recipe.set(Role::Preprocessor, "compiler-includes", false);
            recipe.set(Role::Preprocessor, "standard-includes", false);
        } else if let Some(sysroot) = sysroot {
            recipe.settings.extend(sysroot.header_settings());
        }
        for folder in &self.last_header_folders {
            recipe.append(Role::Preprocessor, "include-after", folder.as_str());
        }
    }

    fn suit_target(&mut self) -> Result<()> {
        let recipe = &mut self.recipe;
        let (own, processor) = match recipe.is_for_x86() {
            true => (SO_ON_X86, "x86-64"),
            false => (SO_ON_RISCV, "RISC-V"),
        };
        let protector = recipe.added.contains(&"stack-protector") && !recipe.is_for_x86();
        let is_own = |word: &str| match recipe.is_for_x86() {
            true => is_among(word, own) || x86_extensions(word).is_some(),
            false => is_among(word, own) || is_among(word, FOR_RISCV),
        };
        let words = self.particular.iter().map(String::as_str);
        let mut foreign = words.filter(|word| !is_own(word));
        if let Some(word) = foreign.next().or(protector.then_some("-fstack-protector")) {
            let message = format!("the option `{word}` is not supported for {processor}");
            return Err(Error::new(message));
        }
        recipe.pipeline = match recipe.pipeline {
            "full" if recipe.is_for_x86() => "x86-64",
            "peak" if recipe.is_for_x86() => "peak-x86-64",
            other => other,
        };
        Ok(())
    }

    /// Whether `-fNAME` is on, if the command line says.
    fn feature(&self, name: &str) -> Option<bool> {
        let last = self.features.iter().rfind(|(other, _)| other == name);
        last.map(|&(_, is_on)| is_on)
    }

    fn is_freestanding(&self) -> bool {
        let is_about_it = |(name, _): &&(String, bool)| is_among(name, "freestanding hosted");
        let last = self.features.iter().rfind(is_about_it);
        last.is_some_and(|(name, is_on)| (name == "freestanding") == *is_on)
    }

    fn settle_features(&mut self) {
        if !self.feature("builtin").unwrap_or(!self.is_freestanding()) {
            assume_no_library(&mut self.recipe, "*");
        }
        for (name, passes) in [
            ("inline", &["inline"][..]),
            ("optimize-sibling-calls", &["tail-call", "tail-recursion"]),
        ] {
            if self.feature(name) == Some(false) {
                self.recipe.skipped.extend(passes);
            }
        }
        let last = (self.features.iter()).rfind(|it| is_among(&it.0, "fast-math math-errno"));
        if last.map_or(self.is_ofast, |(name, is_on)| {
            (name == "fast-math") == *is_on
        }) {
            self.recipe.set(Role::Pass("library-calls"), "errno", false);
        }
        let is_about_order =
            |it: &&(String, bool)| is_among(&it.0, "associative-math fast-math unsafe-math-*");
        let reassociates = self
            .features
            .iter()
            .rfind(is_about_order)
            .map_or(self.is_ofast, |it| it.1);
        for (name, pass) in [
            ("tree-loop-vectorize", "vectorise"),
            ("tree-slp-vectorize", "slp"),
        ] {
            if self.feature(name).or(self.feature("tree-vectorize")) == Some(false) {
                self.recipe.skipped.push(pass);
            } else if reassociates {
                self.recipe.set(Role::Pass(pass), "reassociate", true);
            }
        }
        if self.feature("jump-tables") == Some(false) {
            self.recipe.set(Role::Pass("switch"), "table", u32::MAX);
        }
        // gcc starts these two at -O2, and code that is built below that may count on it.
        let starts_at_o2 = |name| self.feature(name).unwrap_or(!self.is_lightly_optimised);
        let is_strict = starts_at_o2("strict-aliasing");
        if !starts_at_o2("tree-loop-distribute-patterns") {
            self.recipe.set(Role::Pass("loop-idioms"), "calls", false);
        }
        // Where the command line is silent, the user's own pipeline decides.
        let is_built_in = self.recipe.own_pipeline.is_none();
        if is_built_in || !is_strict || self.feature("strict-aliasing").is_some() {
            self.recipe
                .set(Role::Lowering, "strict-aliasing", is_strict);
        }
        if is_built_in || self.is_iso || self.contracts.is_some() {
            let contracts = self.contracts.unwrap_or(!self.is_iso);
            self.recipe.set(Role::Lowering, "contract", contracts);
        }
        let tables = ["unwind-tables", "asynchronous-unwind-tables"].map(|name| self.feature(name));
        let has_exceptions = self.feature("exceptions") == Some(true);
        if has_exceptions {
            self.recipe.set(Role::Checker, "exceptions", true);
        }
        match if has_exceptions {
            [Some(true); 2]
        } else {
            tables
        } {
            [Some(true), _] | [_, Some(true)] => {
                self.recipe
                    .set(Role::CodeGenerator, "unwind-table", "eh-frame")
            }
            [_, Some(false)] => self.recipe.set(Role::CodeGenerator, "unwind-table", "none"),
            [_, None] => {}
        }
        if self.is_strictly_aligned {
            self.recipe.settings.extend(strict_alignment());
        }
        if self.is_medany && self.position_option.is_none() {
            self.recipe.set(Role::Lowering, "position", "relative");
        }
    }

    /// Tells the source how it is being compiled. The user's own `-D` and `-U` have the last word.
    fn add_implied_macros(&mut self) {
        let given = std::mem::take(&mut self.macros);
        let is_optimised = self.recipe.pipeline != "fast";
        self.recipe.set(Role::Preprocessor, "fortify", is_optimised);
        let is_medany =
            self.is_medany || self.position_option.is_some() && !self.recipe.is_for_x86();
        let facts = [
            ("__OPTIMIZE_SIZE__", self.recipe.pipeline == "small"),
            (
                "__NO_INLINE__",
                !is_optimised || self.feature("inline") == Some(false),
            ),
            ("__STDC_HOSTED__=0", self.is_freestanding()),
            ("__riscv_cmodel_medany", is_medany),
        ];
        let facts = facts.into_iter().filter(|&(_, holds)| holds);
        let mut implied = Vec::from_iter(facts.map(|(item, _)| item.to_owned()));
        implied.extend(self.protector_macro.map(String::from));
        if is_medany {
            self.set_macro(Flag::Undefine, "__riscv_cmodel_medlow".into());
        }
        if let Some(option) = self.position_option.take() {
            let is_executable = option.eq_ignore_ascii_case("-fpie");
            self.recipe.set(
                Role::Lowering,
                "position",
                if is_executable {
                    "executable"
                } else {
                    "library"
                },
            );
            self.recipe.set(Role::Layout, "pic", true);
            let level = if option.starts_with("-fP") { 2 } else { 1 };
            let names =
                &["__pic__", "__PIC__", "__pie__", "__PIE__"][..if is_executable { 4 } else { 2 }];
            implied.extend(names.iter().map(|name| format!("{name}={level}")));
            if !self.recipe.is_for_x86() {
                implied.push("__riscv_cmodel_pic".into());
            }
        }
        for (flag, item) in implied
            .into_iter()
            .map(|item| (Flag::Define, item))
            .chain(given)
        {
            self.set_macro(flag, item);
        }
    }

    fn take_all(&mut self, mut arguments: Arguments, sources: &Sources) -> Result<()> {
        while let Some(word) = arguments.next() {
            if !is_option(&word) {
                self.flush_linker_words(sources)?;
                self.add_file(&word)?;
            } else if !(self.take_switch(&word)
                || self.take_for_other_tool(&word, &mut arguments, sources)?)
            {
                self.take(&word, &mut arguments)?;
            }
        }
        Ok(())
    }

    /// Takes `word` if it is an option without a value.
    fn take_switch(&mut self, word: &str) -> bool {
        let recipe = &mut self.recipe;
        let is_on = !word.starts_with("-fno-");
        match word {
            "-E" => self.goal = Goal::Preprocessed,
            "-fsyntax-only" => self.goal = self.goal.min(Goal::Checked),
            "-S" => self.goal = self.goal.min(Goal::Assembly),
            "-c" => self.goal = self.goal.min(Goal::Object),
            "-P" => self.omits_line_markers = true,
            "-save-temps" | "--save-temps" | "-save-temps=obj" => self.saves_temps = true,
            "--version" | "--help" | "-dumpversion" | "-dumpmachine" => {
                self.question = Some(word.into())
            }
            "-O0" | "-O" | "-O1" | "-Og" | "-O2" | "-O3" | "-O4" | "-Ofast" | "-Os" | "-Oz" => {
                self.is_lightly_optimised = is_among(word, "-O -O1 -Og");
                self.is_ofast = word == "-Ofast";
                recipe.pipeline = match word {
                    "-O0" => "fast",
                    "-Og" => "debug",
                    "-Os" | "-Oz" => "small",
                    "-O3" | "-O4" | "-Ofast" => "peak",
                    _ => "full",
                };
            }
            _ if is_among(word, "-flto -flto=* -fno-lto") => {
                recipe.embeds_ir = is_on;
                recipe.set(Role::Linker, "lto", is_on)
            }
            "--allow-commands" => recipe.allows_commands = true,
            "-ansi" => self.choose_standard("c89"),
            "-w" => recipe.warnings.are_hidden = true,
            "-fpermissive" => recipe.warnings.allow_old_c = true,
            "-fsigned-char" | "-fno-signed-char" | "-funsigned-char" | "-fno-unsigned-char" => {
                recipe.set(
                    Role::Preprocessor,
                    "signed-char",
                    is_on != word.contains("unsigned"),
                )
            }
            "-fcommon" | "-fno-common" => recipe.set(Role::Checker, "common", is_on),
            "-frounding-math" | "-fno-rounding-math" => {
                recipe.set(Role::Checker, "rounding-math", is_on)
            }
            "-fwrapv" | "-fno-wrapv" => recipe.set(Role::Lowering, "wrapv", is_on),
            "-fstrict-overflow" | "-fno-strict-overflow" => {
                recipe.set(Role::Lowering, "wrapv", !is_on)
            }
            "-ffp-contract=on" | "-ffp-contract=fast" => self.contracts = Some(true),
            "-ffp-contract=off" => self.contracts = Some(false),
            "-ffunction-sections" | "-fno-function-sections" => {
                recipe.set(Role::CodeGenerator, "function-sections", is_on)
            }
            "-fdata-sections" | "-fno-data-sections" => {
                recipe.set(Role::CodeGenerator, "data-sections", is_on)
            }
            _ if let Some(name) = word.strip_prefix(if is_on { "-f" } else { "-fno-" })
                && is_among(name, SETTLED_LAST) =>
            {
                self.features.push((name.into(), is_on))
            }
            _ if let Some(value) = word.strip_prefix("-falign-functions=") => {
                // What follows a colon only says when gcc may save the padding.
                let Ok(bytes) = value.split(':').next().unwrap_or(value).parse::<u16>() else {
                    return false;
                };
                recipe.set(Role::CodeGenerator, "function-align", bytes)
            }
            _ if is_among(word, FOR_RISCV) => {
                match word
                    .strip_prefix("-msmall-data-limit=")
                    .map(str::parse::<u64>)
                {
                    Some(Ok(bytes)) => recipe.set(Role::CodeGenerator, "small-data", bytes),
                    Some(Err(_)) => return false,
                    None if word.ends_with("strict-align") => {
                        self.is_strictly_aligned = word == "-mstrict-align"
                    }
                    None => self.is_medany = word == "-mcmodel=medany",
                }
                self.particular.push(word.into())
            }
            "-mred-zone" | "-mno-red-zone" => {
                recipe.set(Role::Pass("frame"), "no-red-zone", word == "-mno-red-zone")
            }
            "-fomit-frame-pointer" | "-fno-omit-frame-pointer" => {
                recipe.add_pass("frame-pointer", !is_on)
            }
            "-fno-stack-protector"
            | "-fstack-protector"
            | "-fstack-protector-strong"
            | "-fstack-protector-all" => {
                recipe.add_pass("stack-protector", is_on);
                recipe.set(Role::Pass("stack-protector"), "all", word.ends_with("-all"));
                self.protector_macro = match word.rsplit('-').next() {
                    _ if !is_on => None,
                    Some("all") => Some("__SSP_ALL__=2"),
                    Some("strong") => Some("__SSP_STRONG__=3"),
                    _ => Some("__SSP__"),
                };
            }
            _ if let Some(extensions) = x86_extensions(word) => {
                recipe.extensions += &extensions;
                self.particular.push(word.into())
            }
            _ if is_among(word, SO_ON_RISCV) || is_among(word, SO_ON_X86) => {
                self.particular.push(word.into())
            }
            // The C library has the functions of threads.
            "-pthread" => self.set_macro(Flag::Define, "_REENTRANT".into()),
            "-fpic" | "-fPIC" | "-fpie" | "-fPIE" => self.position_option = Some(word.into()),
            "-fno-pic" | "-fno-PIC" | "-fno-pie" | "-fno-PIE" => self.position_option = None,
            "-fsemantic-interposition" | "-fno-semantic-interposition" => {
                recipe.set(Role::Lowering, "interposition", is_on)
            }
            "-static" => self.link.is_static = true,
            "-static-libgcc" => self.link.has_static_libgcc = true,
            "-rdynamic" => recipe.set(Role::Linker, "export-dynamic", true),
            "-dM" => recipe.set(Role::Preprocessor, "list-macros", true),
            _ if is_among(word, FOR_LINKER) => self.linker_words.push(word.into()),
            _ if word.starts_with("-print-") || word.starts_with("--print-") => {
                self.question = Some(word.replacen("--", "-", 1))
            }
            "-nostdinc" => self.has_standard_headers = false,
            "-nostartfiles" => self.link.has_start_files = false,
            "-nodefaultlibs" => self.link.has_default_libraries = false,
            "-nostdlib" => {
                (self.link.has_start_files, self.link.has_default_libraries) = (false, false)
            }
            "-g0" => recipe.has_debug_information = false,
            _ if is_among(word, "-g -g1 -g2 -g3 -ggdb* -gdwarf -gdwarf-5") => {
                recipe.has_debug_information = true
            }
            "-gdwarf-2" | "-gdwarf-3" | "-gdwarf-4" => {
                recipe.has_debug_information = true;
                let notice = format!("`{word}` is taken as `-g`: callpipe writes only DWARF 5");
                recipe.warnings.notices.push(notice)
            }
            _ if let Some(name) = word.strip_prefix("-fno-builtin-") => {
                assume_no_library(recipe, name)
            }
            _ if is_among(word, NOT_ADVICE) => return false,
            _ if is_among(word, UNHEEDED) => recipe
                .warnings
                .notices
                .push(format!("`{word}` has no effect")),
            _ => return is_among(word, ALWAYS_SO) || is_among(word, ADVICE),
        }
        true
    }

    /// Takes `word` if it is meant for the preprocessor, the assembler or the linker.
    fn take_for_other_tool(
        &mut self,
        word: &str,
        rest: &mut Arguments,
        sources: &Sources,
    ) -> Result<bool> {
        let split = |list: &str| list.split(',').map(String::from).collect::<Vec<_>>();
        match word {
            _ if let Some(list) = word.strip_prefix("-Wl,") => {
                self.linker_words.extend(split(list))
            }
            _ if let Some(value) = rest.value(word, "-Xlinker=")? => self.linker_words.push(value),
            _ if let Some(name) = rest.value(word, "-l")? => {
                self.linker_words.extend(["-l".into(), name])
            }
            _ if let Some(folder) = rest.value(word, "-L")? => {
                self.linker_words.extend(["-L".into(), folder])
            }
            _ if let Some(symbol) = rest.value(word, "-e=")? => {
                self.linker_words.extend(["-e".into(), symbol])
            }
            _ if is_among(word, "-T -Ttext -Tdata -Tbss")
                && let Some(value) = rest.value(word, word)? =>
            {
                self.linker_words.extend([word.into(), value])
            }
            _ if word.starts_with("-T") => self.linker_words.push(word.into()),
            "-undef" => return Err(unsupported(word)),
            _ if let Some(symbol) = rest.value(word, "-u")? => {
                self.linker_words.extend(["-u".into(), symbol])
            }
            _ if let Some(keyword) = rest.value(word, "-z")? => {
                self.linker_words.extend(["-z".into(), keyword])
            }
            _ if is_among(word, "-soname -rpath")
                && let Some(value) = rest.value(word, word)? =>
            {
                self.linker_words.extend([word.into(), value])
            }
            _ if let Some(list) = word.strip_prefix("-Wa,") => {
                let mut arguments = Arguments::new(&split(list), sources)?;
                while let Some(word) = arguments.next() {
                    take_assembler_option(&word, &mut arguments, &mut self.recipe)?;
                }
            }
            _ if let Some(list) = word.strip_prefix("-Wp,") => {
                let mut words = split(list);
                // The preprocessor's own `-MD` is followed by the file to write.
                if is_among(&words[0], "-MD -MMD") {
                    words.insert(1, "-MF".into());
                }
                self.take_all(Arguments::new(&words, sources)?, sources)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take(&mut self, word: &str, rest: &mut Arguments) -> Result<()> {
        match word {
            _ if let Some(folder) = rest.value(word, "-isystem")? => {
                self.recipe
                    .append(Role::Preprocessor, "system-include", folder)
            }
            _ if let Some(folder) = rest.value(word, "-iquote")? => {
                self.recipe
                    .append(Role::Preprocessor, "quote-include", folder)
            }
            _ if let Some(path) = rest.value(word, "-include")? => {
                self.recipe
                    .append(Role::Preprocessor, "force-include", path)
            }
            _ if let Some(folder) = rest.value(word, "-I")? => {
                self.recipe
                    .append(Role::AssemblyParser, "include", folder.as_str());
                self.recipe.add_flag(Flag::Include, &folder)
            }
            _ if let Some(visibility) = word.strip_prefix("-fvisibility=") => self.recipe.set(
                Role::Lowering,
                "visibility",
                visibility.replace("internal", "hidden"),
            ),
            _ if let Some(profiling) = profiling(word) => {
                let earlier = self.recipe.profiling.replace(profiling.clone());
                if earlier.is_some_and(|earlier| earlier.pass() != profiling.pass()) {
                    let message = "`-fprofile-generate` and `-fprofile-use` exclude each other";
                    return Err(Error::new(message));
                }
            }
            _ if let Some(pass) = word.strip_prefix("-fno-")
                && is_among(pass, "profile-generate profile-use") =>
            {
                self.recipe.profiling.take_if(|it| it.pass() == pass);
            }
            _ if is_among(word, "-std=c++* -std=gnu++*") => return Err(not_cpp(word)),
            _ if let Some(name) = word.strip_prefix("-std=") => self.choose_standard(name),
            _ if let Some(name) = word.strip_prefix("-W") => self.recipe.warnings.choose(name),
            _ if let Some(item) = rest.value(word, "-D")? => self.set_macro(Flag::Define, item),
            _ if let Some(item) = rest.value(word, "-U")? => self.set_macro(Flag::Undefine, item),
            _ if let Some(folder) = rest.value(word, "-idirafter")? => {
                self.last_header_folders.push(folder)
            }
            _ if let Some(folder) = rest.value(word, "--sysroot=")? => {
                self.link.sysroot = Some(folder.into())
            }
            _ if let Some(path) = rest.value(word, "--pipeline=")? => {
                self.recipe.own_pipeline = Some(path.into())
            }
            _ if let Some(path) = rest.value(word, "--stats=")? => {
                self.recipe.statistics = Some(path.into())
            }
            _ if let Some(name) = rest.value(word, "-x")? => self.language = language(&name)?,
            _ if self.dependencies.take(word, rest)? || self.recipe.take(word, rest)? => {}
            _ => return Err(unsupported(word)),
        }
        Ok(())
    }

    fn choose_standard(&mut self, name: &str) {
        self.recipe.add_flag(Flag::Standard, name);
        self.is_iso = !name.starts_with("gnu");
    }

    fn set_macro(&mut self, flag: Flag, item: String) {
        let end = ['=', '('];
        self.macros
            .retain(|(_, earlier)| earlier.split(end).next() != item.split(end).next());
        self.macros.push((flag, item));
    }

    fn flush_linker_words(&mut self, sources: &Sources) -> Result<()> {
        let mut arguments = Arguments::new(&std::mem::take(&mut self.linker_words), sources)?;
        while let Some(word) = arguments.next() {
            self.link.take(&word, &mut arguments, &mut self.recipe)?;
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str) -> Result<()> {
        let path = Path::new(name);
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        let format = match self.language {
            None if is_among(&ending, CPP_ENDINGS) => return Err(not_cpp(name)),
            None if ending == "h" || name == "-" => FileFormat::of_kind("c-source"),
            language => language.or_else(|| FileFormat::of_path(path)),
        };
        self.link.add_file(File {
            path: path.into(),
            format,
        });
        Ok(())
    }
}

/// Keeps the function `name`, or with `*` any, from being taken for the C library's. The optimiser
/// cannot leave out just one.
fn assume_no_library(recipe: &mut Recipe, name: &str) {
    recipe.append(Role::Checker, "no-builtin", name);
    recipe.skipped.push("library-calls");
    recipe.set(Role::Pass("loop-idioms"), "calls", false);
    recipe.set(Role::Pass("infer-purity"), "library", false);
}

/// What `word` asks for, if it is `-fprofile-generate` or `-fprofile-use`.
fn profiling(word: &str) -> Option<Profiling> {
    let (option, path) = word.split_once('=').unwrap_or((word, "."));
    match option {
        "-fprofile-generate" => Some(Profiling::Generate(path.into())),
        "-fprofile-use" => Some(Profiling::Use(path.into())),
        _ => None,
    }
}

/// The format that `-x` names.
fn language(name: &str) -> Result<Option<&'static FileFormat>> {
    Ok(FileFormat::of_kind(match name {
        "none" => return Ok(None),
        "c" | "cpp-output" => "c-source",
        "ir" => "llvm-source",
        "assembler" => "asm-source",
        "assembler-with-cpp" => "asm-cpp-source",
        _ if name.contains("c++") => return Err(not_cpp(&format!("-x {name}"))),
        _ => return Err(unsupported(&format!("-x {name}"))),
    }))
}

fn not_cpp(word: &str) -> Error {
    Error::new(format!("`{word}` means C++, and callpipe compiles only C"))
}
