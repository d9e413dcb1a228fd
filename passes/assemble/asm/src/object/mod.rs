//! Object files: sections of bytes, the symbols that name places in them, and the relocations that
//! say which bytes still need an address.
//!
//! The structure is ELF's, and so is the file form. In memory an object also knows the source line
//! of each instruction.

mod cached;
mod elf_writer;
pub mod listing;
mod print;
mod read;
mod write;

use std::fmt;

use callpipe_core::{Name, Origin};
use object::elf;
use serde::{Deserialize, Serialize};

use crate::SectionName;
pub use elf_writer::ElfWriter;
pub use read::{elf_file_type, read_elf};

/// A relocatable object file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    /// The file that it was made from or read from.
    pub name: Name,
    /// The processor and calling convention that it is for.
    pub machine: Machine,
    /// The sections.
    pub sections: Vec<Section>,
    /// The symbols. The first is a null symbol, for relocations that need none.
    pub symbols: Vec<Symbol>,
}

impl Object {
    /// The indices of the symbols that are worth keeping or that a relocation uses.
    fn symbols_in_use(&self) -> impl Iterator<Item = usize> {
        let mut is_used = vec![false; self.symbols.len()];
        for relocation in self
            .sections
            .iter()
            .flat_map(|section| &section.relocations)
        {
            is_used[relocation.symbol as usize] = true;
        }
        (1..self.symbols.len())
            .filter(move |&index| is_used[index] || self.symbols[index].is_worth_keeping())
    }

    /// The symbols that a listing shows: all but the temporary labels that nothing refers to.
    pub fn listed_symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.symbols_in_use().map(|index| &self.symbols[index])
    }
}

/// The fields of an ELF header that identify the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// `e_machine`.
    pub number: u16,
    /// Whether addresses have 64 bits rather than 32.
    pub is_64_bit: bool,
    /// `e_flags`, which the psABI defines.
    pub flags: u32,
}

impl Machine {
    /// The name of the family of processors, for messages.
    pub fn processor(self) -> String {
        match elf::Machine(self.number) {
            elf::EM_RISCV => "RISC-V".into(),
            elf::EM_X86_64 => "x86-64".into(),
            elf::EM_386 => "32-bit x86".into(),
            elf::EM_AARCH64 => "AArch64".into(),
            other => format!("the ELF machine {}", other.0),
        }
    }
}

/// Bytes that the linker keeps together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Section {
    /// The name and attributes.
    pub name: SectionName,
    /// The size in memory.
    pub size: u32,
    /// The power of two that its address must be a multiple of.
    pub alignment: u32,
    /// The contents; empty if the section is all zeros.
    pub bytes: Vec<u8>,
    /// The places that the linker must patch, in order.
    pub relocations: Vec<Relocation>,
    /// The offsets at which the source of the bytes changes, in order.
    #[serde(skip)]
    pub origins: Vec<(u32, Origin)>,
}

impl Section {
    /// A section of that many zeros.
    pub fn zeroed(name: SectionName, size: u32, alignment: u32) -> Section {
        let bytes = vec![
            0;
            if name.is_zero_filled() {
                0
            } else {
                size as usize
            }
        ];
        Section {
            name,
            size,
            alignment,
            bytes,
            relocations: Vec::new(),
            origins: Vec::new(),
        }
    }

    /// A section with these contents.
    pub fn with_bytes(name: SectionName, bytes: Vec<u8>, alignment: u32) -> Section {
        Section {
            size: bytes.len() as u32,
            bytes,
            ..Section::zeroed(name, 0, alignment)
        }
    }

    /// The source of the byte at `offset`.
    pub fn origin_at(&self, offset: u32) -> Origin {
        let after = self.origins.partition_point(|&(start, _)| start <= offset);
        self.origins[..after]
            .last()
            .map_or(Origin::NONE, |&(_, origin)| origin)
    }
}

/// An instruction to the linker: compute something from a symbol's address and store it here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relocation {
    /// Where in the section.
    pub offset: u32,
    /// What to compute and which bits to store it in; the psABI defines the numbers.
    pub kind: u32,
    /// The index in the object's symbols.
    pub symbol: u32,
    /// What to add to the symbol's address.
    pub addend: i64,
}

/// How a symbol is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SymbolName {
    /// Not at all.
    None,
    /// With a name.
    Named(Name),
    /// As `.L<number>`. Other compilers' objects have so many that interning them would show.
    Numbered(u32),
    /// As `.L<chunk>_<number>`, which is only made up when someone needs to read it.
    Label {
        /// The chunk's position in the assembly.
        chunk: u32,
        /// The label's number in the chunk.
        number: u32,
    },
}

impl SymbolName {
    /// Whether it only serves the assembler and the linker, and is left out of executables.
    pub fn is_temporary(self) -> bool {
        match self {
            SymbolName::Named(name) => name.as_str().starts_with(".L"),
            _ => true,
        }
    }
}

impl fmt::Display for SymbolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SymbolName::None => Ok(()),
            SymbolName::Named(name) => name.fmt(f),
            SymbolName::Numbered(number) => write!(f, ".L{number}"),
            SymbolName::Label { chunk, number } => write!(f, ".L{chunk}_{number}"),
        }
    }
}

/// Where a symbol is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Definition {
    /// In another file.
    Undefined,
    /// Nowhere: its value is just a number.
    Absolute,
    /// In the section with this index; its value is the offset.
    Section(u32),
    /// In zeroed room that the linker provides; its value is the alignment.
    Common,
}

/// Which files can see a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// Only its own.
    Local,
    /// All.
    Global,
    /// All, but another definition takes precedence, and having none is no error.
    Weak,
}

impl Binding {
    /// The usual word for it.
    pub fn word(self) -> &'static str {
        ["local", "global", "weak"][self as usize]
    }
}

/// Whether other shared objects can see a global symbol. The numbers are ELF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visibility {
    /// They can see it and override it.
    Default = 0,
    /// They cannot reach it, even by a pointer.
    Internal = 1,
    /// They cannot see it.
    Hidden = 2,
    /// They can see it but not override it.
    Protected = 3,
}

impl Visibility {
    /// The word of its directive; the default has none.
    pub fn word(self) -> Option<&'static str> {
        [None, Some("internal"), Some("hidden"), Some("protected")][self as usize]
    }
}

/// What a symbol names. The numbers are ELF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SymbolKind {
    /// Not stated.
    Unknown = 0,
    /// Data.
    Object = 1,
    /// Code.
    Function = 2,
    /// The start of its section.
    Section = 3,
    /// Data that each thread has a copy of.
    ThreadLocal = 6,
    /// Code that returns the address of the real function.
    IndirectFunction = 10,
}

impl SymbolKind {
    /// The word that `.type` has for it.
    pub fn word(self) -> &'static str {
        match self {
            SymbolKind::Unknown => "notype",
            SymbolKind::Object => "object",
            SymbolKind::Function => "function",
            SymbolKind::Section => "section",
            SymbolKind::ThreadLocal => "tls_object",
            SymbolKind::IndirectFunction => "gnu_indirect_function",
        }
    }
}

/// An entry of a symbol table.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Symbol {
    /// The name.
    pub name: SymbolName,
    /// Where it is defined, which also says what `value` is.
    pub definition: Definition,
    /// The offset, number or alignment.
    pub value: u64,
    /// The size in bytes, if it was stated.
    pub size: u64,
    /// Which files can see it.
    pub binding: Binding,
    /// Which shared objects can see it.
    pub visibility: Visibility,
    /// What it names.
    pub kind: SymbolKind,
    /// Its definition in the source, or else its first use.
    #[serde(skip)]
    pub origin: Origin,
}

impl Symbol {
    /// A local symbol about which nothing is known.
    pub fn new(name: SymbolName) -> Symbol {
        Symbol {
            name,
            definition: Definition::Undefined,
            value: 0,
            size: 0,
            binding: Binding::Local,
            visibility: Visibility::Default,
            kind: SymbolKind::Unknown,
            origin: Origin::NONE,
        }
    }

    /// The index of the section that defines it.
    #[inline]
    pub fn section(&self) -> Option<usize> {
        match self.definition {
            Definition::Section(index) => Some(index as usize),
            _ => None,
        }
    }

    /// Its name, if other files can see it.
    #[inline]
    pub fn global_name(&self) -> Option<Name> {
        match self.name {
            SymbolName::Named(name) if self.binding != Binding::Local => Some(name),
            _ => None,
        }
    }

    /// Whether it belongs in a symbol table even if no relocation uses it.
    pub fn is_worth_keeping(&self) -> bool {
        self.binding != Binding::Local
            || (self.definition != Definition::Undefined
                && self.kind != SymbolKind::Section
                && !self.name.is_temporary())
    }
}
