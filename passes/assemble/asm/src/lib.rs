//! The two-pass assembler of callpipe.
//!
//! | Pass | Makes | Job |
//! |---|---|---|
//! | `parse-asm` | [`Assembly`] | reads GNU syntax; expands macros and conditionals |
//! | `asm-pass1` | [`Layout`] | expands pseudo-instructions, places labels, grows far branches |
//! | `asm-pass2` | [`Object`] | encodes, and leaves a relocation for each address still unknown |
//!
//! This crate knows no instruction set. A target provides an [`InstructionSet`].

mod assembly;
mod encode;
mod instruction_set;
mod layout;
pub mod object;
mod parse;
mod pasted;
mod source;

pub use assembly::{
    Assembly, Attribute, BinaryOperator, Chunk, FILLER_FILE, Instruction, Label, Location, Mode,
    Operation, SectionName, Span, Spelled, Statement, Symbol, Unwind, Value,
};
pub use encode::{Pass2, Resolved, Site};
pub use instruction_set::{
    AssemblerService, BitField, BranchForm, DataRelocations, Disassembled, FrameConventions,
    Habits, InstructionSet, Patch,
};
pub use layout::{Expansion, Layout, Pass1, Pass1Options};
pub use object::{Binding, Object, SymbolKind, Visibility};
pub use parse::{
    Operands, ParseAsm, ParseAsmOptions, SyntaxError, end_inline, parse_inline, parse_instruction,
};
pub use pasted::pasted_space;
pub use source::AsmSource;
