//! The few ways in which a program can change once its files have been chosen.

use callpipe_asm::object::{Section, Symbol, SymbolName};
use callpipe_asm::{Binding, Object};
use callpipe_core::Name;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::gaps::{Gaps, move_symbols};
use super::{Author, Import, Program, SectionId};

/// A change that a phase has decided on.
pub(crate) enum Edit {
    /// Adds a file of the linker's own. Its symbols must take the place of common or missing ones.
    Add(Vec<Section>, Vec<Symbol>),
    /// Gives its contents to the [own section](Program::own_section) of this name.
    Fill(&'static str, Vec<u8>),
    /// Replaces a section with one from which the gaps have been deleted. Its symbols move to suit.
    Rewrite(SectionId, Section, Gaps),
    /// Makes a relocation, given by its position, refer to another global.
    Redirect(SectionId, usize, Name),
    /// Leaves a section out of the program.
    Discard(SectionId),
    /// Keeps a section even if nothing refers to it.
    Retain(SectionId),
    /// Makes the program start at this symbol.
    Enter(Name),
    /// Lets the executable's `definition` stand in for a library's symbol, which is known by `name`.
    StandIn {
        name: Name,
        import: Import,
        definition: Name,
    },
}

impl Edit {
    /// Adds a section that has no symbols.
    pub fn add_section(section: Section) -> Edit {
        Edit::Add(vec![section], Vec::new())
    }
}

impl Program {
    /// Carries out the edits, in order.
    pub fn apply(&mut self, edits: impl IntoIterator<Item = Edit>) {
        let mut references = FxHashMap::default();
        // For each file that has lost bytes, the gaps of each section.
        let mut all_gaps: FxHashMap<usize, Vec<Gaps>> = FxHashMap::default();
        for edit in edits {
            match edit {
                Edit::Add(sections, symbols) => self.add_own(sections, symbols),
                Edit::Fill(name, bytes) => {
                    let section = self.section_mut(self.own_section(name));
                    (section.size, section.bytes) = (bytes.len() as u32, bytes);
                }
                Edit::Rewrite(id @ (file, index), section, gaps) => {
                    *self.section_mut(id) = section;
                    if !gaps.is_empty() {
                        let sections = &self.files[file].object.sections;
                        let none = || sections.iter().map(|_| Gaps::default()).collect();
                        all_gaps.entry(file).or_insert_with(none)[index] = gaps;
                    }
                }
                Edit::Redirect(section @ (file, _), position, name) => {
                    let symbol = *(references.entry((file, name)))
                        .or_insert_with(|| self.add_reference(file, name));
                    self.section_mut(section).relocations[position].symbol = symbol;
                }
                Edit::Discard((file, index)) => self.files[file].is_discarded[index] = true,
                Edit::Retain(id) => self.section_mut(id).name = self.section(id).name.retained(),
                Edit::Enter(name) => self.entry = Some(name),
                Edit::StandIn {
                    name,
                    import,
                    definition,
                } => {
                    let (index, definition) = (self.global(name), self.definition_of(definition));
                    let global = &mut self.globals[index as usize];
                    (global.import, global.definition) = (Some(import), definition);
                }
            }
        }
        let shrunk: Vec<_> = (self.files.iter_mut().enumerate())
            .filter_map(|(index, file)| Some((&mut file.object, all_gaps.remove(&index)?)))
            .collect();
        (shrunk.into_par_iter()).for_each(|(object, mut gaps)| move_symbols(object, &mut gaps));
    }

    fn section_mut(&mut self, (file, index): SectionId) -> &mut Section {
        &mut self.files[file].object.sections[index]
    }

    fn add_own(&mut self, sections: Vec<Section>, symbols: Vec<Symbol>) {
        let is_discarded = vec![false; sections.len()];
        let object = Object {
            name: Name::new("(linker)"),
            machine: self.machine,
            sections,
            symbols: [vec![Symbol::new(SymbolName::None)], symbols].concat(),
        };
        self.add(object, Author::Linker, is_discarded);
    }

    /// Gives a file a symbol by which its relocations can name a global.
    fn add_reference(&mut self, file: usize, name: Name) -> u32 {
        let global = self.global(name);
        let file = &mut self.files[file];
        file.object.symbols.push(Symbol {
            binding: Binding::Global,
            ..Symbol::new(SymbolName::Named(name))
        });
        file.globals.push(global);
        file.globals.len() as u32 - 1
    }
}
