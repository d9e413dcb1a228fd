//! Acts on the options of `cc` whose meaning depends on others, or on the target.

use callpipe_core::{Error, Result};

use crate::gnu::arguments::is_among;
use crate::gnu::extensions::x86_extensions;
use crate::{Flag, Role, strict_alignment};

use super::words::{FOR_RISCV, SO_ON_RISCV, SO_ON_X86};
use super::{CcOptions, assume_no_library};

impl CcOptions {
    pub(super) fn suit_target(&mut self) -> Result<()> {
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
    pub(super) fn feature(&self, name: &str) -> Option<bool> {
        let last = self.features.iter().rfind(|(other, _)| other == name);
        last.map(|&(_, is_on)| is_on)
    }

    fn is_freestanding(&self) -> bool {
        let is_about_it = |(name, _): &&(String, bool)| is_among(name, "freestanding hosted");
        let last = self.features.iter().rfind(is_about_it);
        last.is_some_and(|(name, is_on)| (name == "freestanding") == *is_on)
    }

    pub(super) fn settle_features(&mut self) {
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
    pub(super) fn add_implied_macros(&mut self) {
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
}
