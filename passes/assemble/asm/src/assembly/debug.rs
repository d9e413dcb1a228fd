//! The directives from which the assembler makes tables for debuggers: `.loc` and `.cfi_*`.

use std::fmt::{self, Display, Write};

use super::{Span, Value};

/// A name for file 1 where there is only a file 0, which GNU as would refuse.
pub const FILLER_FILE: &str = "<built-in>";

/// The operands of `.loc`: the source of the instructions that follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The number that a `.file` directive gives to the file.
    pub file: u32,
    /// The line, from 1; 0 for none.
    pub line: u32,
    /// The column, from 1; 0 for none.
    pub column: u32,
    /// Tells apart the blocks of one line, for profilers.
    pub discriminator: u32,
    /// Whether it is a good place for a breakpoint. Unset, it is as for the last `.loc`.
    pub is_statement: Option<bool>,
    /// Whether a basic block starts here.
    pub starts_block: bool,
    /// Whether a breakpoint on the function belongs here.
    pub ends_prologue: bool,
    /// Whether the function is about to return.
    pub starts_epilogue: bool,
}

impl Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, ".loc    {} {} {}", self.file, self.line, self.column)?;
        for (is_set, word) in [
            (self.starts_block, "basic_block"),
            (self.ends_prologue, "prologue_end"),
            (self.starts_epilogue, "epilogue_begin"),
        ] {
            if is_set {
                write!(out, " {word}")?;
            }
        }
        if let Some(is_statement) = self.is_statement {
            write!(out, " is_stmt {}", u8::from(is_statement))?;
        }
        if self.discriminator != 0 {
            write!(out, " discriminator {}", self.discriminator)?;
        }
        Ok(())
    }
}

/// A `.cfi_*` directive. These say how to find the caller's registers from here on, in terms of the
/// *canonical frame address* (CFA): the stack pointer before the call (DWARF 5, section 6.4).
/// Registers have the numbers that the psABI gives them for DWARF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwind {
    /// Chooses the tables for the whole file. Without this, only `.eh_frame` is made.
    Sections {
        /// The table that is loaded with the program.
        eh_frame: bool,
        /// The table that only debuggers read.
        debug_frame: bool,
    },
    /// A function starts; unless it is *simple*, with the target's usual rules.
    Start {
        /// Whether it starts with no rules at all.
        is_simple: bool,
    },
    /// The function ends.
    End,
    /// The CFA is this register plus this offset.
    Cfa(u16, i32),
    /// The CFA is this register plus the same offset as before.
    CfaRegister(u16),
    /// The CFA is the same register as before plus this offset.
    CfaOffset(i32),
    /// The CFA's offset grows by this.
    AdjustCfaOffset(i32),
    /// The register is saved at this offset from the CFA.
    Saved(u16, i32),
    /// The register is saved at this offset from the CFA's register.
    SavedRelative(u16, i32),
    /// The register's value is the CFA plus this offset.
    ValueAt(u16, i32),
    /// The first register is saved in the second.
    InRegister(u16, u16),
    /// The register has the rule that it had at the start.
    Restored(u16),
    /// The register's value is lost.
    Undefined(u16),
    /// The register still has its value.
    Unchanged(u16),
    /// Pushes the rules on a stack.
    Remember,
    /// Pops them.
    Recall,
    /// These bytes of the table, as they are.
    Escape(Span),
    /// The function is entered by a signal rather than by a call.
    SignalFrame,
    /// The function's return address is in this register.
    ReturnColumn(u16),
    /// The function that handles this one's exceptions, and how to encode its address.
    Personality(u8, Value),
    /// The data for that handler, and how to encode its address.
    HandlerData(u8, Value),
}

impl Unwind {
    /// Writes the directive. `bytes` are those of its chunk, and `value` is the text of its value.
    pub(super) fn write(
        self,
        out: &mut dyn Write,
        bytes: &[u8],
        value: &dyn Display,
    ) -> fmt::Result {
        use Unwind::*;
        out.write_str(".cfi_")?;
        match self {
            Sections {
                eh_frame,
                debug_frame,
            } => {
                let names = [(eh_frame, " .eh_frame"), (debug_frame, " .debug_frame")];
                let names = names.iter().filter(|name| name.0).map(|name| name.1);
                write!(out, "sections{}", Vec::from_iter(names).join(","))
            }
            Start { is_simple: false } => write!(out, "startproc"),
            Start { is_simple: true } => write!(out, "startproc simple"),
            End => write!(out, "endproc"),
            Cfa(register, offset) => write!(out, "def_cfa {register}, {offset}"),
            CfaRegister(register) => write!(out, "def_cfa_register {register}"),
            CfaOffset(offset) => write!(out, "def_cfa_offset {offset}"),
            AdjustCfaOffset(change) => write!(out, "adjust_cfa_offset {change}"),
            Saved(register, offset) => write!(out, "offset {register}, {offset}"),
            SavedRelative(register, offset) => write!(out, "rel_offset {register}, {offset}"),
            ValueAt(register, offset) => write!(out, "val_offset {register}, {offset}"),
            InRegister(register, other) => write!(out, "register {register}, {other}"),
            Restored(register) => write!(out, "restore {register}"),
            Undefined(register) => write!(out, "undefined {register}"),
            Unchanged(register) => write!(out, "same_value {register}"),
            Remember => write!(out, "remember_state"),
            Recall => write!(out, "restore_state"),
            Escape(span) => {
                let numbers = span.of(bytes).iter().map(u8::to_string);
                write!(out, "escape {}", Vec::from_iter(numbers).join(", "))
            }
            SignalFrame => write!(out, "signal_frame"),
            ReturnColumn(register) => write!(out, "return_column {register}"),
            Personality(encoding, _) => write!(out, "personality {encoding:#x}, {value}"),
            HandlerData(encoding, _) => write!(out, "lsda {encoding:#x}, {value}"),
        }
    }
}
