//! `parse-venus` and `parse-rars`: read a program into the assembler's own statements.
//!
//! | Module | Job |
//! |---|---|
//! | `lex`, `literals` | Tokens, and the numbers and strings in them |
//! | `imports`, `macros` | Each dialect's text substitutions, which give a list of units |
//! | `symbols` | Which definition each name means |
//! | `directives`, `instructions` | The statements |
//!
//! A *unit* is a file with labels of its own. Venus's files name the others that they need, so the
//! units are not known when the pipeline is planned, and they all go into one assembly.

mod directives;
mod imports;
mod instructions;
pub(crate) mod lex;
pub(crate) mod literals;
mod macros;
mod symbols;

use std::sync::Arc;

use callpipe_asm::{AsmSource, Assembly};
use callpipe_c::AsmCppSource;
use callpipe_core::{
    About, AnyArtifact, Artifact, Context, Diagnostic, Error, Joined, NoOptions, Origin, Pass,
    Registration, Result, SourceFile, register,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::recognise::{self, Dialect};
use lex::Line;

const MAX_ERRORS: usize = 20;

/// How many tokens substitutions may add to a program.
const MAX_SUBSTITUTED: usize = 1 << 22;

/// A `.s` file, or a `.S` file: neither simulator uses the C preprocessor.
pub struct Source(Arc<SourceFile>);

impl Joined for Source {
    const KINDS: &'static [&'static str] = &[AsmSource::KIND, AsmCppSource::KIND];

    fn from_artifact(artifact: AnyArtifact) -> Source {
        Source(match artifact.downcast::<AsmSource>() {
            Ok(source) => source.file,
            Err(other) => other.expect::<AsmCppSource>().0,
        })
    }
}

/// A file after its substitutions.
struct Unit {
    file: Arc<SourceFile>,
    lines: Vec<Line>,
}

/// Reports the error of one line, and gives up once there are too many.
fn recover(result: Result<()>, cx: &Context) -> Result<()> {
    let Err(error) = result else { return Ok(()) };
    cx.report(error.into_diagnostic().ok_or_else(Error::reported)?);
    match cx.error_count() {
        ..MAX_ERRORS => Ok(()),
        _ => Err(Error::reported()),
    }
}

/// The tokens that substitutions have added so far.
#[derive(Default)]
struct Budget(usize);

impl Budget {
    fn spend(&mut self, tokens: usize, origin: Origin, cx: &Context) -> Result<()> {
        self.0 += tokens;
        if self.0 <= MAX_SUBSTITUTED {
            return Ok(());
        }
        let message = format!("substitutions make more than {MAX_SUBSTITUTED} tokens");
        cx.report(Diagnostic::error(origin, message));
        Err(Error::reported())
    }
}

/// Translates the units, unless they are for another dialect or could not be read.
fn assemble(
    sources: &[Source],
    units: Result<Vec<Unit>>,
    dialect: Dialect,
    gaps: bool,
    cx: &Context,
) -> Result<Assembly> {
    let header = units.and_then(|units| {
        let lines = units.iter().flat_map(|unit| &unit.lines);
        if let Some(mistake) = recognise::foreign_calls(lines, dialect) {
            return Ok(Err(mistake));
        }
        let header = directives::translate(&units, dialect, gaps, cx)?;
        match cx.error_count() {
            0 => Ok(Ok(header)),
            _ => Err(Error::reported()),
        }
    });
    match header {
        Ok(header) => Ok(Assembly {
            header: header?,
            functions: Vec::new(),
        }),
        Err(error) => {
            let advice = (sources.iter()).find_map(|it| recognise::suggest_dialect(&it.0, dialect));
            let diagnostics = error.into_diagnostic().into_iter().chain(advice);
            diagnostics.for_each(|diagnostic| cx.report(diagnostic));
            Err(Error::reported())
        }
    }
}

/// The pass `parse-venus`.
pub struct ParseVenus;

/// The options of [`ParseVenus`].
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ParseVenusOptions {
    /// Words to replace in every file, each as `WORD=TEXT`.
    pub define: Vec<String>,
    /// The folder of `.import <file>`, if it is not the working directory.
    pub import_folder: String,
    /// Leaves a gap after each labelled piece of data, so that `load-venus.memcheck` sees overruns.
    pub gaps: bool,
}

register!(Registration::pass::<ParseVenus>());

impl Pass for ParseVenus {
    const ABOUT: About = About::new(
        "parse-venus",
        "Parses a program for the Venus simulator, with all that it imports.",
    )
    .only_for("riscv");
    type In = Vec<Source>;
    type Out = Assembly;
    type Options = ParseVenusOptions;

    fn run(sources: Vec<Source>, options: &ParseVenusOptions, cx: &Context) -> Result<Assembly> {
        let units = imports::read(&sources, options, cx);
        assemble(&sources, units, Dialect::Venus, options.gaps, cx)
    }
}

/// The pass `parse-rars`.
pub struct ParseRars;

register!(Registration::pass::<ParseRars>());

impl Pass for ParseRars {
    const ABOUT: About = About::new(
        "parse-rars",
        "Parses a program for the RARS simulator, expanding its macros and included files.",
    )
    .only_for("riscv");
    type In = Vec<Source>;
    type Out = Assembly;
    type Options = NoOptions;

    fn run(sources: Vec<Source>, _: &NoOptions, cx: &Context) -> Result<Assembly> {
        let units = macros::read(&sources, cx);
        assemble(&sources, units, Dialect::Rars, false, cx)
    }
}
