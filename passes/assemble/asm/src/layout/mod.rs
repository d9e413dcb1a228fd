//! `asm-pass1`: decides the size and place of everything.
//!
//! An instruction cannot be encoded until the labels that it names have places, and a label's place
//! depends on the size of all that comes before it. So the assembler takes two passes, and this one
//! settles sizes:
//!
//! 1. [`expand`] replaces pseudo-instructions by real ones, a chunk at a time and in parallel. That
//!    fixes the size of everything but branches and padding.
//! 2. [`symbols`] gathers the labels and declarations of all chunks into one table.
//! 3. [`place`] gives each branch a form that reaches its target, in rounds, until none changes.
//! 4. [`tables`] adds the line table and the tables for unwinding, which describe that layout.

mod evaluate;
mod expand;
mod place;
mod print;
mod sweep;
mod symbols;
mod tables;

use std::ops::Range;

use callpipe_core::{About, Context, Error, Name, Origin, Pass, Registration, Result, register};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::assembly::Expression;
use crate::{AssemblerService, Assembly, Instruction, SectionName, Span, Value};
pub(crate) use evaluate::{Folding, Term};
pub use expand::Expansion;
pub(crate) use symbols::SymbolTable;

/// The most that the sections of one file may hold, apart from those that are all zeros.
pub(crate) const MAX_FILE_CONTENTS: u64 = 1 << 30;

/// How many chunks are worth handing to another thread.
pub(crate) const CHUNKS_PER_TASK: usize = 32;

/// Real instructions and data, each at its offset in its section, and the symbol table.
pub struct Layout {
    pub(crate) name: Name,
    pub(crate) sections: Vec<SectionLayout>,
    pub(crate) symbols: SymbolTable,
    pub(crate) parts: Vec<Part>,
    /// Every feature that any mode allowed.
    pub(crate) features: u32,
}

pub(crate) struct SectionLayout {
    pub name: SectionName,
    pub size: u32,
    pub alignment: u32,
}

/// What has become of one chunk.
#[derive(Default)]
pub(crate) struct Part {
    pub items: Vec<Item>,
    pub runs: Vec<Run>,
    pub bytes: Vec<u8>,
    pub expressions: Vec<Expression>,
    /// The index in the symbol table of the chunk's label 0.
    pub first_label: u32,
}

/// Consecutive items that lie in one section.
pub(crate) struct Run {
    pub section: usize,
    pub items: Range<usize>,
    pub offsets: Range<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub offset: u32,
    pub origin: Origin,
    pub content: Content,
}

#[derive(Clone, Copy)]
pub(crate) enum Content {
    Instruction(Instruction),
    Bytes(Span),
    Relocated {
        kind: u32,
        value: Value,
    },
    Data {
        size: u8,
        value: Value,
    },
    /// A field of a table that the assembler has made; if it is relative, less its own address.
    Term {
        size: u8,
        term: Term,
        is_relative: bool,
    },
    Leb128 {
        size: u8,
        is_signed: bool,
        value: Value,
    },
    Fill {
        size: u32,
        byte: u8,
    },
    /// Padding in code. If it is relaxable it has its worst-case size, which the linker cuts down.
    Nops {
        size: u32,
        is_relaxable: bool,
    },
}

/// The pass `asm-pass1`.
pub struct Pass1;

/// The options of [`Pass1`].
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pass1Options {
    /// Lets the linker shorten the code. Every branch then needs a relocation.
    pub relax: bool,
    /// Uses the short encodings of instructions, where the processor has them.
    pub compress: bool,
    /// Assembles all the code as `.option pic` does, so that `la` uses the global offset table.
    pub pic: bool,
}

impl Default for Pass1Options {
    fn default() -> Self {
        Pass1Options {
            relax: true,
            compress: true,
            pic: false,
        }
    }
}

register!(Registration::pass::<Pass1>());

impl Pass for Pass1 {
    const ABOUT: About = About::new(
        "asm-pass1",
        "Expands pseudo-instructions, lengthens far branches and gives every label its offset.",
    );
    type In = Assembly;
    type Out = Layout;
    type Options = Pass1Options;

    fn run(mut assembly: Assembly, options: &Pass1Options, cx: &Context) -> Result<Layout> {
        let instruction_set = AssemblerService::of(cx.target())?;
        let name = assembly.header.name;
        let text = SectionName::standard(".text");
        let is_text = assembly.functions.is_empty();
        let mut chunks = assembly.functions;
        chunks.extend(assembly.header.footer.take().map(|footer| *footer));
        chunks.insert(0, assembly.header);
        let chunks = chunks.into_par_iter().with_min_len(CHUNKS_PER_TASK);
        let draft = |chunk| {
            let mut draft = expand::expand(chunk, text, instruction_set, options)?;
            if !is_text {
                place::settle_within(&mut draft);
            }
            Ok(draft)
        };
        let drafts: Vec<_> = chunks.map(draft).collect();
        let mut drafts = drafts.into_iter().collect::<Result<Vec<_>>>()?;

        let features = drafts
            .iter()
            .fold(0, |features, draft| features | draft.features);
        let mut sections = place::number_sections(&mut drafts);
        let mut symbols = SymbolTable::gather(&mut drafts, &sections, cx)?;
        let starts_long = is_text && instruction_set.habits().starts_long;
        if is_text && !starts_long {
            sweep::sweep_until_settled(&mut drafts, &mut sections, &mut symbols)?;
        }
        place::settle(&mut drafts, &mut sections, &mut symbols, starts_long)?;
        let marks = drafts.iter().enumerate().flat_map(|(part, draft)| {
            draft
                .marks
                .iter()
                .map(move |&(label, statement)| tables::Mark {
                    label: draft.part.first_label + label.0,
                    part,
                    statement,
                })
        });
        let marks: Vec<_> = marks.collect();
        let parts = place::finish(drafts, &sections, &mut symbols, instruction_set)?;
        let mut layout = Layout {
            name,
            sections,
            symbols,
            parts,
            features,
        };
        tables::add(&mut layout, &marks, instruction_set)?;
        let contents = (layout.sections.iter())
            .filter(|section| !section.name.is_zero_filled())
            .map(|section| u64::from(section.size));
        if contents.sum::<u64>() > MAX_FILE_CONTENTS {
            return Err(Error::new(
                "the code and data of one file are limited to 1 GiB",
            ));
        }
        Ok(layout)
    }
}
