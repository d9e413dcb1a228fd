//! What a command line of gcc means for the pipeline.
//!
//! [`words`] reads the options one by one. Some mean different things beside others, in whatever
//! order they come, so [`settle`] acts on those once all are known.

mod settle;
mod words;

use callpipe_core::pipeline::Setting;
use callpipe_core::{FileFormat, Result, Sources};
use serde_json::json;

use crate::gnu::arguments::Arguments;
use crate::gnu::dependencies::Dependencies;
use crate::gnu::file::File;
use crate::gnu::ld::Link;
use crate::gnu::recipe::Recipe;
use crate::{Flag, Profiling, Role, Sysroot};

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
    /// Each `-f` option that [`settle`] acts on, in order, with whether it is turned on.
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

    fn set_macro(&mut self, flag: Flag, item: String) {
        let end = ['=', '('];
        self.macros
            .retain(|(_, earlier)| earlier.split(end).next() != item.split(end).next());
        self.macros.push((flag, item));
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
