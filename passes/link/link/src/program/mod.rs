//! What `resolve` finds: the files of a link, and the table that gives each global name one meaning.
//!
//! The later phases only read it. One that adds to the program, or rewrites a part of it, returns
//! [`Edit`]s.

mod edit;
mod gaps;
mod table;

use std::path::PathBuf;

use callpipe_asm::object::{Machine, Relocation, Section, Symbol};
use callpipe_asm::{Object, Visibility};
use callpipe_core::{Error, Name, Result};
use rustc_hash::FxHashMap;

pub(crate) use self::edit::Edit;
pub(crate) use self::gaps::Gaps;
use crate::options::USUAL_ENTRY;
use crate::{DynamicSymbol, Interface, LinkInput, LinkOptions};

pub(crate) const MAX_ERRORS: usize = 20;

/// Stands in [`File::globals`] for a local symbol.
const LOCAL: u32 = u32::MAX;

/// What a link makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// An executable that is complete.
    Static,
    /// An executable at a fixed address that uses shared objects.
    Dynamic,
    /// A position-independent executable.
    Movable,
    /// A shared object.
    Shared,
}

impl Output {
    pub(crate) fn choose(
        is_shared: bool,
        inputs: &[LinkInput],
        options: &LinkOptions,
    ) -> Result<Output> {
        let library = inputs.iter().find_map(|input| match input {
            LinkInput::Shared(library) => Some(&library.file.name),
            _ => None,
        });
        match library {
            Some(name) if options.is_static => Err(Error::new(format!(
                "`{name}` is a shared object, but the link is static"
            ))),
            _ if is_shared => Ok(Output::Shared),
            _ if options.pie && options.is_static => Err(Error::new(
                "a static position-independent executable is not supported",
            )),
            _ if options.pie => Ok(Output::Movable),
            Some(_) => Ok(Output::Dynamic),
            None => Ok(Output::Static),
        }
    }

    pub(crate) fn is_dynamic(self) -> bool {
        self != Output::Static
    }

    pub(crate) fn is_position_independent(self) -> bool {
        matches!(self, Output::Movable | Output::Shared)
    }
}

/// Who contributed a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    User,
    EmbeddedLibrary,
    Linker,
}

/// An object that is part of the link.
pub(crate) struct File {
    pub object: Object,
    pub author: Author,
    /// For each symbol, its index in [`Program::globals`].
    globals: Vec<u32>,
    /// For each section, whether another file has a copy of it, or it is never loaded.
    pub is_discarded: Vec<bool>,
}

/// A shared object that is part of the link.
pub(crate) struct Library {
    pub path: PathBuf,
    /// What the output calls it when it asks the loader.
    pub name: Name,
    pub interface: Interface,
    pub is_needed: bool,
}

/// A symbol of one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SymbolId {
    pub file: u32,
    pub index: u32,
}

/// The index of a file, and that of a section in it.
pub(crate) type SectionId = (usize, usize);

/// What a relocation's symbol stands for, whether or not anything defines it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Referent {
    Local(SymbolId),
    Global(u32),
}

/// A library's definition: an index in [`Program::libraries`], and one in that library's symbols.
#[derive(Clone, Copy)]
pub(crate) struct Import {
    pub library: u32,
    pub symbol: u32,
}

pub(crate) struct Global {
    pub name: Name,
    pub definition: Option<SymbolId>,
    /// Where the loader will find it. It has a definition as well if the executable stands in for it.
    pub import: Option<Import>,
    /// Whether some file cannot do without it. A weak reference does not make a library's member
    /// part of the link.
    pub is_needed: bool,
    /// The narrowest that any file gives it.
    pub visibility: Visibility,
    /// Whether some file takes it to be thread-local.
    pub is_thread_local: bool,
}

/// The files of a link, and its global symbols.
pub(crate) struct Program {
    pub output: Output,
    pub files: Vec<File>,
    pub libraries: Vec<Library>,
    pub globals: Vec<Global>,
    pub machine: Machine,
    pub entry: Option<Name>,
    /// The names that `-u` keeps.
    pub roots: Vec<Name>,
    by_name: FxHashMap<Name, u32>,
}

impl Program {
    pub fn new(output: Output, machine: Machine, options: &LinkOptions) -> Program {
        let has_entry = match output {
            _ if options.entry.is_empty() => false,
            Output::Shared => options.entry != USUAL_ENTRY,
            _ => true,
        };
        Program {
            output,
            files: Vec::new(),
            libraries: Vec::new(),
            globals: Vec::new(),
            machine,
            entry: has_entry.then(|| Name::new(&options.entry)),
            roots: Vec::from_iter(options.undefined.iter().map(|name| Name::new(name))),
            by_name: FxHashMap::default(),
        }
    }

    /// The size of an address in bytes.
    pub fn word(&self) -> u32 {
        if self.machine.is_64_bit { 8 } else { 4 }
    }

    #[inline]
    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.files[id.file as usize].object.symbols[id.index as usize]
    }

    pub fn imported(&self, import: Import) -> &DynamicSymbol {
        &self.libraries[import.library as usize].interface.symbols[import.symbol as usize]
    }

    #[inline]
    pub fn section(&self, (file, index): SectionId) -> &Section {
        &self.files[file].object.sections[index]
    }

    /// The section of this name that the linker has added.
    pub fn own_section(&self, name: &str) -> SectionId {
        let holds_it = |file: &File| {
            let first = file.object.sections.first();
            file.author == Author::Linker && first.is_some_and(|it| it.name.name.as_str() == name)
        };
        let file = self.files.iter().rposition(holds_it);
        (file.expect("an earlier phase has added it"), 0)
    }

    #[inline]
    pub fn referent(&self, file: usize, index: u32) -> Referent {
        match self.files[file].globals[index as usize] {
            LOCAL => Referent::Local(SymbolId {
                file: file as u32,
                index,
            }),
            global => Referent::Global(global),
        }
    }

    /// The symbol that defines a referent: itself, or the winner among those of its name.
    #[inline]
    pub fn meaning(&self, referent: Referent) -> Option<SymbolId> {
        match referent {
            Referent::Local(id) => Some(id),
            Referent::Global(global) => self.globals[global as usize].definition,
        }
    }

    /// The symbol that a symbol of a file stands for. `None` if no file defines that name.
    #[inline]
    pub fn definition(&self, file: usize, index: u32) -> Option<SymbolId> {
        self.meaning(self.referent(file, index))
    }

    /// Whether a definition's address depends on where the output is loaded.
    pub fn moves(&self, id: Option<SymbolId>) -> bool {
        // The linker's own symbols count as absolute, though they name places.
        let is_place = |id: SymbolId| {
            self.symbol(id).section().is_some()
                || self.files[id.file as usize].author == Author::Linker
        };
        self.output.is_position_independent() && id.is_some_and(is_place)
    }

    pub fn find(&self, name: Name) -> Option<u32> {
        self.by_name.get(&name).copied()
    }

    pub fn definition_of(&self, name: Name) -> Option<SymbolId> {
        self.globals[self.find(name)? as usize].definition
    }

    /// The first relocation at an offset of a section.
    pub fn relocation_at(&self, section: SectionId, offset: u32) -> Option<&Relocation> {
        let relocations = &self.section(section).relocations;
        let first = relocations.partition_point(|relocation| relocation.offset < offset);
        relocations
            .get(first)
            .filter(|relocation| relocation.offset == offset)
    }
}
