//! Symbol resolution: gives each global name one definition, and finds the files to link.
//!
//! Objects are always linked. A member of a library is linked if it defines a name that is used and
//! still undefined, and may in turn need more. Every library is open throughout, so their order
//! matters only if two define the same name: the first wins, and the embedded library comes last.

use callpipe_asm::object::{Definition, Machine, Symbol};
use callpipe_asm::{AssemblerService, Binding, Object};
use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{LibraryProvider, LinkInput, Relocator};

pub(crate) const MAX_ERRORS: usize = 20;

/// Stands in [`File::globals`] for a local symbol.
const LOCAL: u32 = u32::MAX;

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

/// A symbol of one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SymbolId {
    pub file: u32,
    pub index: u32,
}

pub(crate) struct Global {
    pub name: Name,
    pub definition: Option<SymbolId>,
    /// Whether some file cannot do without it. A weak reference does not make a library's member
    /// part of the link.
    is_needed: bool,
}

/// The files of a link, and its global symbols.
pub(crate) struct Program {
    pub files: Vec<File>,
    pub globals: Vec<Global>,
    pub machine: Machine,
    pub entry: Name,
    by_name: FxHashMap<Name, u32>,
    /// The needed names that no library has been asked for yet.
    wanted: Vec<u32>,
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
    #[inline]
    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.files[id.file as usize].object.symbols[id.index as usize]
    }

    /// The symbol that a symbol of a file stands for: itself, or the winner among those of its
    /// name. `None` if no file defines that name.
    #[inline]
    pub fn definition(&self, file: usize, index: u32) -> Option<SymbolId> {
        match self.files[file].globals[index as usize] {
            LOCAL => Some(SymbolId {
                file: file as u32,
                index,
            }),
            global => self.globals[global as usize].definition,
        }
    }

    pub fn definition_of(&self, name: Name) -> Option<SymbolId> {
        self.globals[*self.by_name.get(&name)? as usize].definition
    }

    fn global(&mut self, name: Name) -> u32 {
        *self.by_name.entry(name).or_insert_with(|| {
            self.globals.push(Global {
                name,
                definition: None,
                is_needed: false,
            });
            self.globals.len() as u32 - 1
        })
    }

    fn need(&mut self, global: u32) {
        if !std::mem::replace(&mut self.globals[global as usize].is_needed, true) {
            self.wanted.push(global);
        }
    }

    /// Adds a file and its symbols. Gives an error for each name that now has two definitions.
    pub fn add(&mut self, object: Object, author: Author) -> Vec<Diagnostic> {
        let is_copy = |group: Name| self.groups.contains(&group);
        let is_discarded = object
            .sections
            .iter()
            .map(|section| !section.name.is_allocated() || section.name.group.is_some_and(is_copy));
        let fates = is_discarded
            .map(|is_discarded| {
                if is_discarded {
                    Fate::Discarded
                } else {
                    Fate::Unreached
                }
            })
            .collect();
        self.groups.extend(
            object
                .sections
                .iter()
                .filter_map(|section| section.name.group),
        );
        let globals = object
            .symbols
            .iter()
            .map(|symbol| symbol.global_name().map_or(LOCAL, |name| self.global(name)))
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

    fn define(&mut self, global: u32, new: SymbolId) -> Option<Diagnostic> {
        let old = *self.globals[global as usize].definition.get_or_insert(new);
        let [old_precedence, new_precedence] =
            [old, new].map(|id| precedence(self.symbol(id), self.files[id.file as usize].author));
        let symbol = *self.symbol(new);
        if new_precedence > old_precedence {
            self.globals[global as usize].definition = Some(new);
        } else if old != new && new_precedence == old_precedence && symbol.binding != Binding::Weak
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

pub(crate) fn resolve(
    inputs: Vec<LinkInput>,
    mut end_files: Vec<Object>,
    entry: Name,
    relocator: &dyn Relocator,
    library: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Program> {
    let instruction_set = AssemblerService::of(cx.target())?;
    let mut machine = instruction_set.machine(instruction_set.default_mode().features);
    // With no library to compile for the target's ABI, the objects need only agree with each other.
    if let (None, Some(LinkInput::Object(first))) = (library, inputs.first()) {
        machine.flags = first.machine.flags;
    }
    let (files, globals, by_name, wanted, groups) = Default::default();
    let mut program = Program {
        files,
        globals,
        machine,
        entry,
        by_name,
        wanted,
        groups,
    };
    let entry = program.global(entry);
    program.need(entry);
    let add = |program: &mut Program, object: Object, author| {
        let merged = relocator.merge_machines(program.machine, object.machine);
        program.machine = merged.map_err(|why| {
            Error::at(
                Origin::NONE,
                format!("cannot link `{}`: {why}", object.name),
            )
        })?;
        program
            .add(object, author)
            .into_iter()
            .take(MAX_ERRORS)
            .for_each(|error| cx.report(error));
        if cx.error_count() < MAX_ERRORS {
            Ok(())
        } else {
            Err(Error::reported())
        }
    };

    let mut archives = Vec::new();
    let mut offered = FxHashMap::default();
    for input in inputs {
        match input {
            LinkInput::Object(object) => add(&mut program, object, Author::User)?,
            LinkInput::Archive(archive) => {
                for &(name, member) in &archive.index {
                    offered.entry(name).or_insert((archives.len(), member));
                }
                archives.push(archive);
            }
        }
    }

    let mut extracted = FxHashSet::default();
    let mut left_for_library = Vec::new();
    let is_undefined = |program: &Program, name: Name| program.definition_of(name).is_none();
    loop {
        let wanted = std::mem::take(&mut program.wanted)
            .into_iter()
            .map(|global| program.globals[global as usize].name);
        let (in_archives, elsewhere): (Vec<_>, Vec<_>) = wanted
            .filter(|&name| is_undefined(&program, name))
            .partition(|name| offered.contains_key(name));
        left_for_library.extend(elsewhere);
        if !in_archives.is_empty() {
            // Members are parsed in parallel and added in order. One may define what a later one
            // was wanted for, and the later one is then left out, as if they came one by one.
            let mut candidates = FxHashSet::default();
            let members: Vec<_> = in_archives
                .iter()
                .map(|name| offered[name])
                .filter(|&member| candidates.insert(member))
                .collect();
            let mut parsed: FxHashMap<_, _> = members
                .into_par_iter()
                .map(|(archive, member)| ((archive, member), archives[archive].extract(member)))
                .collect();
            for name in in_archives {
                if is_undefined(&program, name)
                    && extracted.insert(offered[&name])
                    && let Some(object) = parsed.remove(&offered[&name])
                {
                    add(&mut program, object?, Author::User)?;
                }
            }
            continue;
        }
        if !end_files.is_empty() {
            for object in std::mem::take(&mut end_files) {
                add(&mut program, object, Author::User)?;
            }
            continue;
        }
        left_for_library.retain(|&name| is_undefined(&program, name));
        let Some(library) = library.filter(|_| !left_for_library.is_empty()) else {
            return if cx.error_count() == 0 {
                Ok(program)
            } else {
                Err(Error::reported())
            };
        };
        for object in library.members_defining(&std::mem::take(&mut left_for_library), cx)? {
            add(&mut program, object, Author::EmbeddedLibrary)?;
        }
    }
}
