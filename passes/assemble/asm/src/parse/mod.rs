//! `parse-asm`: reads the syntax of GNU as.
//!
//! The text is cut into statements, and each is carried out in turn. Everything that only produces
//! more text happens here: macros, repetitions, conditionals and included files. What is left is a
//! flat list of statements, the same that the code generator makes.

mod conditionals;
mod data;
mod debug;
mod directives;
mod expression;
mod macros;
mod operands;
mod reader;
mod scope;
mod statements;
mod text_directives;

use std::path::PathBuf;

use callpipe_core::{About, Context, Error, Name, Pass, Registration, Result, register};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AsmSource, Assembly, Chunk, Instruction, InstructionSet};
pub(crate) use expression::decimal;
pub(crate) use operands::is_name_byte;
pub use operands::{Operands, SyntaxError};
use reader::{Reader, Text};
use scope::Scope;
pub(crate) use scope::{NumericLabels, Variables};

/// The pass `parse-asm`.
pub struct ParseAsm;

/// The options of [`ParseAsm`].
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ParseAsmOptions {
    /// Folders to search for `.include` and `.incbin`, after that of the including file.
    pub include: Vec<PathBuf>,
    /// Tell debuggers the line of each instruction, as with `-g`, unless the text has a numbered
    /// `.file` of its own.
    pub debug: bool,
    /// The folder in which a debugger looks for files with relative names.
    pub debug_directory: String,
}

register!(Registration::pass::<ParseAsm>());

impl Pass for ParseAsm {
    const ABOUT: About = About::new(
        "parse-asm",
        "Parses GNU assembly, expanding its macros, repetitions and conditionals.",
    );
    type In = AsmSource;
    type Out = Assembly;
    type Options = ParseAsmOptions;

    fn run(source: AsmSource, options: &ParseAsmOptions, cx: &Context) -> Result<Assembly> {
        let mut chunk = Chunk::new(Name::new(source.file.name()));
        // Compilers write about sixteen bytes for each statement.
        chunk.statements.reserve(source.file.bytes().len() / 14);
        let mut reader = Reader::new(chunk, &options.include, cx)?;
        reader.read_file(&source.file)?;
        let mut header = reader.finish()?;
        end_inline(&mut header)?;
        if options.debug {
            debug::locate_instructions(&mut header, &options.debug_directory, cx.sources());
        }
        Ok(Assembly {
            header,
            functions: Vec::new(),
        })
    }
}

/// Parses the text of an `asm` statement and appends it to a chunk. The statements, and any errors,
/// get the chunk's current [`origin`](Chunk::origin). Macros last only as long as the text, and
/// numeric labels and the values of `.set` until [`end_inline`].
pub fn parse_inline(text: &[u8], chunk: &mut Chunk, cx: &Context) -> Result<()> {
    let origin = chunk.origin;
    let mut reader = Reader::new(std::mem::replace(chunk, Chunk::new(chunk.name)), &[], cx)?;
    reader.read(Text::generated(text, origin))?;
    *chunk = reader.finish()?;
    Ok(())
}

/// Checks that each `1f` in the text that has been added to `chunk` has found its `1:`.
pub fn end_inline(chunk: &mut Chunk) -> Result<()> {
    chunk.variables.clear();
    let labels = std::mem::take(&mut chunk.numeric_labels).into_iter();
    let missing = labels.filter_map(|(number, numeric)| Some((number, numeric.next?)));
    match missing.min_by_key(|(_, (label, _))| label.0) {
        Some((number, (_, origin))) => {
            let message = format!("there is no label `{number}:` after this");
            Err(Error::at(origin, message))
        }
        None => Ok(()),
    }
}

/// Parses one instruction, for a reader of another syntax that has respelled its operands. Those
/// may hold numbers and names, but no expression that would need a chunk. `None` means that there
/// is no such mnemonic.
pub fn parse_instruction(
    mnemonic: &[u8],
    operands: &[u8],
    instruction_set: &dyn InstructionSet,
) -> Option<Result<Instruction, SyntaxError>> {
    let mode = instruction_set.default_mode();
    let mut scope = Scope::new(Chunk::new(Name::new("")), mode);
    instruction_set.parse(mnemonic, &mut Operands::new(operands, 0, &mut scope), mode)
}
