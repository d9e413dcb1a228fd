//! The statements of an assembly program.

use callpipe_core::{Name, Origin};

use super::{Location, SectionName, Symbol, Unwind, Value};
use crate::object::{Binding, SymbolKind, Visibility};

/// An instruction or pseudo-instruction. The target gives every field but `value` its meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// The row of the target's instruction table.
    pub opcode: u16,
    /// The register operands.
    pub registers: [u8; 4],
    /// The base and the index of a memory operand, where that is an operand of its own.
    pub address: [u8; 2],
    /// A small operand that is neither a register nor a value, such as a rounding mode.
    pub variant: u8,
    /// Which part of the value is meant, such as `%hi`; zero for all of it.
    pub modifier: u8,
    /// Which of several encodings to use; zero for the usual one. Pass 1 chooses if it is zero.
    pub encoding: u8,
    /// Whether the linker may shorten or delete it. Pass 1 decides.
    pub is_relaxable: bool,
    /// The constant, offset or target; or two of them, joined by [`Chunk::pair`](super::Chunk::pair).
    pub value: Value,
}

/// The settings that decide how instructions are assembled, and that can change within a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    /// The instruction-set extensions that may be used, in the target's own code.
    pub features: u32,
    /// Whether the linker may shorten the code.
    pub relax: bool,
    /// Whether addresses of other files' symbols come from the global offset table.
    pub position_independent: bool,
}

/// A run of a chunk's bytes; see [`Chunk::bytes_of`](super::Chunk::bytes_of).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub(crate) start: u32,
    pub(crate) length: u32,
}

impl Span {
    pub(crate) fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..][..self.length as usize]
    }
}

/// A fact about a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// `.globl`, `.weak` or `.local`.
    Binding(Binding),
    /// `.hidden`, `.protected` or `.internal`.
    Visibility(Visibility),
    /// `.type`.
    Kind(SymbolKind),
}

/// What a statement does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// An instruction.
    Instruction(Instruction),
    /// Defines a name or a local label as the current position.
    Label(Symbol),
    /// Continues in another section.
    Section(SectionName),
    /// Pads to a multiple of a power of two.
    Align {
        /// The power.
        log2: u8,
        /// The padding byte. By default code is padded with no-ops and data with zeros.
        fill: Option<u8>,
        /// Nothing is done if it would take more bytes than this.
        max_skip: Option<u32>,
    },
    /// Bytes as they are.
    Bytes(Span),
    /// One byte repeated.
    Fill {
        /// How many times.
        count: Value,
        /// The byte.
        byte: u8,
    },
    /// Pads up to a position in the current section.
    Org {
        /// An offset from the start of the section, or an address within it.
        position: Value,
        /// The padding byte.
        byte: u8,
    },
    /// A little-endian number, address or difference of addresses.
    Data {
        /// 1, 2, 4 or 8 bytes.
        size: u8,
        /// The value.
        value: Value,
    },
    /// Zeros with a relocation of the target's own, such as that for an offset in thread-local data.
    Relocated {
        /// The ELF relocation type.
        kind: u32,
        /// The symbol and the addend.
        value: Value,
    },
    /// A number in DWARF's variable-length encoding.
    Leb128 {
        /// Whether it has a sign.
        is_signed: bool,
        /// The value.
        value: Value,
    },
    /// States a fact about a symbol.
    Declare(Name, Attribute),
    /// States the size of a symbol in bytes.
    Size(Name, Value),
    /// Defines a symbol as a value; with another symbol as the value, an alias.
    Equate(Symbol, Value),
    /// Asks the linker for zeroed room, shared with other files' symbols of the same name.
    Common {
        /// The symbol.
        name: Name,
        /// Its size in bytes.
        size: u32,
        /// Its alignment, as a power of two.
        log2: u8,
    },
    /// Changes how the following instructions are assembled.
    Mode(Mode),
    /// Gives a source file its number in the line table.
    File {
        /// The number. File 0 is the main one, and its directory is where the compiler ran.
        number: u32,
        /// The directory, which may be empty.
        directory: Span,
        /// The name.
        name: Span,
    },
    /// Adds a row to the line table.
    Location(Location),
    /// Adds to the table that says how to unwind the stack.
    Unwind(Unwind),
    /// A whole directive that has no effect on the object, such as `.ident`.
    Annotation(Span),
}

/// One line of assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statement {
    /// What it does.
    pub operation: Operation,
    /// The source text that it came from.
    pub origin: Origin,
}

const _: () = assert!(size_of::<Statement>() <= 32);

impl Operation {
    /// The value that the statement uses, if it has one.
    #[inline]
    pub fn value(&self) -> Option<Value> {
        match *self {
            Operation::Instruction(Instruction { value, .. })
            | Operation::Fill { count: value, .. }
            | Operation::Org {
                position: value, ..
            }
            | Operation::Data { value, .. }
            | Operation::Relocated { value, .. }
            | Operation::Leb128 { value, .. }
            | Operation::Unwind(Unwind::Personality(_, value) | Unwind::HandlerData(_, value))
            | Operation::Size(_, value)
            | Operation::Equate(_, value) => Some(value),
            _ => None,
        }
    }
}
