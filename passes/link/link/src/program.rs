//! What the phases of a link share: the files, and the table that gives each global name one meaning.

use std::path::PathBuf;

use callpipe_asm::object::{Definition, Machine, Relocation, Section, Symbol, SymbolName};
use callpipe_asm::{Binding, Object, SymbolKind, Visibility};
use callpipe_core::{Diagnostic, Error, Name, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::options::USUAL_ENTRY;
use crate::{DynamicSymbol, Interface, LibraryProvider, LinkInput, LinkOptions, constructors};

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

/// What becomes of a section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It is left out, unless something turns out to need it.
    Unreached,
    /// It is in the program.
    Kept,
    /// Another file has a copy of it, or it is never loaded.
    Discarded,
}

/// An object that is part of the link.
pub(crate) struct File {
    pub object: Object,
    pub author: Author,
    /// For each symbol, its index in [`Program::globals`].
    globals: Vec<u32>,
    /// For each section.
    pub fates: Vec<Fate>,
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
    /// Whether the output defines it for other shared objects.
    pub is_exported: bool,
    /// Whether only the loader can tell which definition it means.
    pub is_preemptible: bool,
    /// The version under which it is exported.
    pub version: Option<Name>,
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
    /// The needed names that no library has been asked for yet.
    pub wanted: Vec<u32>,
    by_name: FxHashMap<Name, u32>,
    /// What `--wrap` makes of the names of undefined symbols.
    renamed: FxHashMap<Name, Name>,
    /// The wrapped names that only the program can define, such as `main`.
    wrapped_for_all: FxHashSet<Name>,
    groups: FxHashSet<Name>,
}

/// Of two definitions the one with the greater precedence wins. The program's own come before the
/// embedded library's, so that it can have a `getline` of its own, or replace `malloc`.
fn precedence(symbol: &Symbol, author: Author) -> (bool, u8) {
    let strength = match (symbol.binding, symbol.definition) {
        (Binding::Weak, _) => 0,
        (_, Definition::Common) => 1,
        _ => 2,
    };
    (author != Author::EmbeddedLibrary, strength)
}

impl Program {
    pub fn new(
        output: Output,
        machine: Machine,
        options: &LinkOptions,
        embedded: Option<&dyn LibraryProvider>,
    ) -> Program {
        let is_outside_library = |name: &Name| !embedded.is_some_and(|it| it.defines(*name));
        let wrapped = options.wrap.iter().map(|name| Name::new(name));
        let has_entry = match output {
            _ if options.entry.is_empty() => false,
            Output::Shared => options.entry != USUAL_ENTRY,
            _ => true,
        };
        let renamed = options.wrap.iter().flat_map(|name| {
            let [plain, wrap, real] =
                ["", "__wrap_", "__real_"].map(|prefix| Name::new(&format!("{prefix}{name}")));
            [(plain, wrap), (real, plain)]
        });
        let mut program = Program {
            output,
            files: Vec::new(),
            libraries: Vec::new(),
            globals: Vec::new(),
            machine,
            entry: has_entry.then(|| Name::new(&options.entry)),
            roots: options
                .undefined
                .iter()
                .map(|name| Name::new(name))
                .collect(),
            wanted: Vec::new(),
            by_name: FxHashMap::default(),
            renamed: renamed.collect(),
            wrapped_for_all: wrapped.filter(is_outside_library).collect(),
            groups: FxHashSet::default(),
        };
        for name in program.entry.into_iter().chain(program.roots.clone()) {
            let global = program.global(name);
            program.need(global);
        }
        program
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

    /// The sections that are in the program.
    pub fn kept_sections(&self) -> impl Iterator<Item = (SectionId, &Section)> {
        self.files.iter().enumerate().flat_map(|(number, file)| {
            let sections = file.object.sections.iter().enumerate();
            sections
                .filter(|&(index, _)| file.fates[index] == Fate::Kept)
                .map(move |(index, section)| ((number, index), section))
        })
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

    /// The global that a referent is, if only the loader can tell what it means.
    #[inline]
    pub fn preemptible(&self, referent: Referent) -> Option<u32> {
        match referent {
            Referent::Global(global) if self.globals[global as usize].is_preemptible => {
                Some(global)
            }
            _ => None,
        }
    }

    /// Whether a referent is an indirect function that the output itself must have resolved.
    #[inline]
    pub fn is_own_indirect_function(&self, referent: Referent) -> bool {
        let is_indirect = |id| self.symbol(id).kind == SymbolKind::IndirectFunction;
        self.meaning(referent).is_some_and(is_indirect) && self.preemptible(referent).is_none()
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

    pub fn global(&mut self, name: Name) -> u32 {
        *self.by_name.entry(name).or_insert_with(|| {
            self.globals.push(Global {
                name,
                definition: None,
                import: None,
                is_needed: false,
                visibility: Visibility::Default,
                is_thread_local: false,
                is_exported: false,
                is_preemptible: false,
                version: None,
            });
            self.globals.len() as u32 - 1
        })
    }

    pub fn need(&mut self, global: u32) {
        if !std::mem::replace(&mut self.globals[global as usize].is_needed, true) {
            self.wanted.push(global);
        }
    }

    /// The index in `globals` that a symbol of a new file gets.
    fn enter(&mut self, symbol: &mut Symbol, author: Author) -> u32 {
        let Some(mut name) = symbol.global_name() else {
            return LOCAL;
        };
        if symbol.definition == Definition::Undefined {
            // A dynamic link cannot wrap the C library's calls of itself, so a static one does not either.
            if let Some(&other) = self.renamed.get(&name)
                && (author == Author::User || self.wrapped_for_all.contains(&name))
            {
                (name, symbol.name) = (other, SymbolName::Named(other));
            }
        } else if self.output.is_dynamic()
            && let Some((plain, _)) = name.as_str().split_once("@@")
        {
            // The default version of a symbol is the one that its plain name means.
            name = Name::new(plain);
        }
        let global = self.global(name);
        self.globals[global as usize].is_thread_local |= symbol.kind == SymbolKind::ThreadLocal;
        let visibility = &mut self.globals[global as usize].visibility;
        if symbol.visibility != Visibility::Default
            && matches!(visibility, Visibility::Default | Visibility::Protected)
        {
            *visibility = symbol.visibility;
        }
        global
    }

    /// Adds a file and its symbols. Gives an error for each name that now has two definitions.
    pub fn add(&mut self, mut object: Object, author: Author) -> Vec<Diagnostic> {
        constructors::modernize(&mut object);
        let is_copy = |group: Name| self.groups.contains(&group);
        let fate = |section: &Section| {
            // What each object says of the processor's features is not true of the whole.
            let is_property = section.name.kind == object::elf::SHT_NOTE.0
                && section.name.name.as_str() == ".note.gnu.property";
            if !section.name.is_allocated()
                || is_property
                || section.name.group.is_some_and(is_copy)
            {
                Fate::Discarded
            } else {
                Fate::Unreached
            }
        };
        let fates = object.sections.iter().map(fate).collect();
        self.groups.extend(
            object
                .sections
                .iter()
                .filter_map(|section| section.name.group),
        );
        let globals = object
            .symbols
            .iter_mut()
            .map(|symbol| self.enter(symbol, author))
            .collect();
        let file = self.files.len();
        self.files.push(File {
            object,
            author,
            globals,
            fates,
        });

        let mut errors = Vec::new();
        for index in 0..self.files[file].globals.len() {
            let global = self.files[file].globals[index];
            if global == LOCAL {
                continue;
            }
            let id = SymbolId {
                file: file as u32,
                index: index as u32,
            };
            let symbol = *self.symbol(id);
            let is_discarded = symbol
                .section()
                .is_some_and(|section| self.files[file].fates[section] == Fate::Discarded);
            if symbol.definition != Definition::Undefined && !is_discarded {
                errors.extend(self.define(global, id));
            } else if symbol.binding != Binding::Weak {
                self.need(global);
            }
        }
        errors
    }

    /// Adds a file of the linker's own. Its symbols must take the place of common or missing ones.
    pub fn add_own(&mut self, sections: Vec<Section>, symbols: Vec<Symbol>) -> usize {
        let symbols = [vec![Symbol::new(SymbolName::None)], symbols].concat();
        let object = Object {
            name: Name::new("(linker)"),
            machine: self.machine,
            sections,
            symbols,
        };
        self.add(object, Author::Linker);
        self.files.len() - 1
    }

    /// Adds a section of the linker's own, with symbols in it, after the others have been chosen.
    pub fn add_section(&mut self, section: Section, symbols: Vec<Symbol>) -> SectionId {
        let file = self.add_own(vec![section], symbols);
        self.files[file].fates[0] = Fate::Kept;
        (file, 0)
    }

    pub fn set_contents(&mut self, (file, index): SectionId, bytes: Vec<u8>) {
        let section = &mut self.files[file].object.sections[index];
        (section.size, section.bytes) = (bytes.len() as u32, bytes);
    }

    /// Gives a file a symbol by which its relocations can name a global.
    pub fn add_reference(&mut self, file: usize, global: u32) -> u32 {
        let name = SymbolName::Named(self.globals[global as usize].name);
        let file = &mut self.files[file];
        file.object.symbols.push(Symbol {
            binding: Binding::Global,
            ..Symbol::new(name)
        });
        file.globals.push(global);
        file.globals.len() as u32 - 1
    }

    /// The first relocation at an offset of a section.
    pub fn relocation_at(&self, section: SectionId, offset: u32) -> Option<&Relocation> {
        let relocations = &self.section(section).relocations;
        let first = relocations.partition_point(|relocation| relocation.offset < offset);
        relocations
            .get(first)
            .filter(|relocation| relocation.offset == offset)
    }

    fn define(&mut self, global: u32, new: SymbolId) -> Option<Diagnostic> {
        let old = *self.globals[global as usize].definition.get_or_insert(new);
        let [old_precedence, new_precedence] =
            [old, new].map(|id| precedence(self.symbol(id), self.files[id.file as usize].author));
        let symbol = *self.symbol(new);
        // A file can define a name twice only as `name` and `name@@VERSION`, and then the latter counts.
        if new_precedence > old_precedence
            || old.file == new.file && old != new && symbol.name.to_string().contains("@@")
        {
            self.globals[global as usize].definition = Some(new);
        } else if old.file != new.file
            && new_precedence == old_precedence
            && symbol.binding != Binding::Weak
        {
            if symbol.definition != Definition::Common {
                return Some(self.duplicate(old, new));
            }
            // Common symbols merge into one that is large and aligned enough for all.
            let merged = &mut self.files[old.file as usize].object.symbols[old.index as usize];
            (merged.size, merged.value) =
                (merged.size.max(symbol.size), merged.value.max(symbol.value));
        }
        None
    }

    fn duplicate(&self, first: SymbolId, second: SymbolId) -> Diagnostic {
        let file_name = |id: SymbolId| self.files[id.file as usize].object.name;
        let (name, origin) = (self.symbol(second).name, self.symbol(second).origin);
        Diagnostic::error(
            origin,
            format!(
                "`{name}` is defined twice, the second time in `{}`",
                file_name(second)
            ),
        )
        .note(
            self.symbol(first).origin,
            format!("it is first defined in `{}`", file_name(first)),
        )
    }
}
