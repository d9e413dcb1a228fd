//! The symbol table: every label and name of the file, with what is known about it.

use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::expand::{Draft, Tail};
use super::{CHUNKS_PER_TASK, Content, Folding, Part, SectionLayout, Term};
use crate::object::{self, Definition, SymbolName};
use crate::{Attribute, Binding, Operation, Symbol, SymbolKind, Value};

/// How long a chain of symbols that are defined by later ones may be.
const MAX_EQUATE_DEPTH: usize = 10_000;

/// A statement that gives a symbol its value or its size.
#[derive(Clone, Copy)]
struct Formula {
    symbol: u32,
    value: Value,
    part: usize,
    origin: Origin,
}

#[derive(Default)]
pub(crate) struct SymbolTable {
    /// The null symbol, the labels of each chunk in turn, and then the names.
    pub entries: Vec<object::Symbol>,
    pub(super) by_name: FxHashMap<Name, u32>,
    /// The values of the symbols that are neither a number nor a place in this file.
    pub(super) unresolved_equates: FxHashMap<u32, Term>,
    /// For each section, the sorted offsets at which the linker may delete bytes.
    pub(crate) shrink_points: Vec<Vec<u32>>,
    /// Each comes after those that it depends on.
    equates: Vec<Formula>,
    sizes: Vec<Formula>,
}

impl SymbolTable {
    pub(super) fn gather(
        drafts: &mut [Draft],
        sections: &[SectionLayout],
        cx: &Context,
    ) -> Result<SymbolTable> {
        let mut table = SymbolTable {
            shrink_points: vec![Vec::new(); sections.len()],
            ..SymbolTable::default()
        };
        let names: usize = drafts
            .iter()
            .map(|draft| {
                draft
                    .labels
                    .len()
                    .saturating_sub(draft.label_count as usize)
                    + 2
            })
            .sum();
        table.by_name.reserve(names);
        table.entries.reserve(
            1 + 2 * names
                + drafts
                    .iter()
                    .map(|draft| draft.label_count as usize)
                    .sum::<usize>(),
        );
        table.entries.push(object::Symbol::new(SymbolName::None));
        for (chunk, draft) in (0..).zip(&mut *drafts) {
            draft.part.first_label = table.entries.len() as u32;
            table.entries.extend(
                (0..draft.label_count)
                    .map(|number| object::Symbol::new(SymbolName::Label { chunk, number })),
            );
        }

        let mut bindings = FxHashMap::default();
        for (part, draft) in drafts.iter_mut().enumerate() {
            for label in &mut draft.labels {
                let run = &draft.runs[label.run as usize];
                label.index = table.index_or_insert(label.symbol, &draft.part);
                table.define(
                    label.index,
                    Definition::Section(run.section as u32),
                    label.origin,
                    cx,
                )?;
            }
            for declaration in &draft.declarations {
                table.declare(
                    declaration.operation,
                    declaration.origin,
                    (part, &draft.part),
                    &mut bindings,
                    cx,
                )?;
            }
        }
        if cx.error_count() > 0 {
            return Err(Error::reported());
        }
        for draft in &mut *drafts {
            table.note_uses(draft)?;
        }
        let tasks = drafts.par_iter_mut().with_min_len(CHUNKS_PER_TASK);
        tasks.for_each(|draft| table.find_targets(draft));
        for (index, symbol) in (0..)
            .zip(&mut table.entries)
            .filter(|(_, symbol)| matches!(symbol.name, SymbolName::Named(_)))
        {
            let is_external = matches!(
                symbol.definition,
                Definition::Undefined | Definition::Common
            );
            match bindings.get(&index) {
                Some(&Binding::Local) | None if is_external => symbol.binding = Binding::Global,
                Some(&binding) => symbol.binding = binding,
                None => {}
            }
        }
        table.sort_equates(drafts)?;
        Ok(table)
    }

    fn index_or_insert(&mut self, symbol: Symbol, part: &Part) -> u32 {
        match symbol {
            Symbol::Named(name) => *self.by_name.entry(name).or_insert_with(|| {
                self.entries
                    .push(object::Symbol::new(SymbolName::Named(name)));
                self.entries.len() as u32 - 1
            }),
            Symbol::Local(label) => part.first_label + label.0,
            Symbol::Expression(_) => unreachable!("an expression cannot be defined"),
        }
    }

    fn define(
        &mut self,
        index: u32,
        definition: Definition,
        origin: Origin,
        cx: &Context,
    ) -> Result<()> {
        let symbol = &mut self.entries[index as usize];
        let is_repeated_common =
            definition == Definition::Common && symbol.definition == Definition::Common;
        if symbol.definition != Definition::Undefined && !is_repeated_common {
            let error = Diagnostic::error(origin, format!("`{}` is defined twice", symbol.name));
            cx.report(error.note(symbol.origin, "this is its other definition"));
            return if cx.error_count() < 20 {
                Ok(())
            } else {
                Err(Error::reported())
            };
        }
        (symbol.definition, symbol.origin) = (definition, origin);
        Ok(())
    }

    fn declare(
        &mut self,
        declaration: Operation,
        origin: Origin,
        (part, chunk): (usize, &Part),
        bindings: &mut FxHashMap<u32, Binding>,
        cx: &Context,
    ) -> Result<()> {
        match declaration {
            Operation::Declare(name, attribute) => {
                let index = self.index_or_insert(name.into(), chunk);
                let symbol = &mut self.entries[index as usize];
                match attribute {
                    // `.weak` wins over `.globl`, in either order.
                    Attribute::Binding(Binding::Global)
                        if bindings.get(&index) == Some(&Binding::Weak) => {}
                    Attribute::Binding(binding) => drop(bindings.insert(index, binding)),
                    Attribute::Visibility(visibility) => symbol.visibility = visibility,
                    Attribute::Kind(kind) => symbol.kind = kind,
                }
            }
            Operation::Size(name, value) => {
                let symbol = self.index_or_insert(name.into(), chunk);
                self.sizes.push(Formula {
                    symbol,
                    value,
                    part,
                    origin,
                });
            }
            Operation::Equate(symbol, value) => {
                let symbol = self.index_or_insert(symbol, chunk);
                self.define(symbol, Definition::Absolute, origin, cx)?;
                self.equates.push(Formula {
                    symbol,
                    value,
                    part,
                    origin,
                });
            }
            Operation::Common { name, size, log2 } => {
                let index = self.index_or_insert(name.into(), chunk);
                self.define(index, Definition::Common, origin, cx)?;
                let symbol = &mut self.entries[index as usize];
                symbol.kind = SymbolKind::Object;
                symbol.size = symbol.size.max(size.into());
                symbol.value = symbol.value.max(1 << log2);
            }
            _ => unreachable!("only statements about symbols are set aside"),
        }
        Ok(())
    }

    /// Enters the names that a chunk only uses.
    fn note_uses(&mut self, draft: &mut Draft) -> Result<()> {
        for (name, origin) in std::mem::take(&mut draft.references) {
            let index = self.index_or_insert(name.into(), &draft.part);
            let symbol = &mut self.entries[index as usize];
            if symbol.definition == Definition::Undefined && symbol.origin.is_none() {
                symbol.origin = origin;
                if symbol.name.is_temporary() {
                    return Err(Error::at(
                        origin,
                        format!("the local label `{name}` is not defined"),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Looks up the targets of a chunk's branches.
    fn find_targets(&self, draft: &mut Draft) {
        for fragment in &mut draft.fragments {
            if let Tail::Branch { target, .. } = &mut fragment.tail
                && let Content::Instruction(branch) =
                    &draft.part.items[fragment.items_end as usize - 1].content
                && branch.value.addend == 0
            {
                *target = match branch.value.symbol {
                    Some(Symbol::Named(name)) => self.by_name.get(&name).copied().unwrap_or(0),
                    Some(Symbol::Local(label)) => draft.part.first_label + label.0,
                    _ => 0,
                };
            }
        }
    }

    fn sort_equates(&mut self, drafts: &[Draft]) -> Result<()> {
        let unsorted = std::mem::take(&mut self.equates);
        let mut waiting: FxHashMap<_, _> = unsorted
            .iter()
            .map(|equate| (equate.symbol, (*equate, false)))
            .collect();
        unsorted
            .iter()
            .try_for_each(|equate| self.visit_equate(equate.symbol, &mut waiting, drafts, 0))
    }

    /// Depth-first search; the flag in `waiting` marks the symbols on the current path.
    fn visit_equate(
        &mut self,
        symbol: u32,
        waiting: &mut FxHashMap<u32, (Formula, bool)>,
        drafts: &[Draft],
        depth: usize,
    ) -> Result<()> {
        let Some((equate, is_on_path)) = waiting.get_mut(&symbol) else {
            return Ok(());
        };
        let equate = *equate;
        let name = self.entries[symbol as usize].name;
        if std::mem::replace(is_on_path, true) {
            return Err(Error::at(
                equate.origin,
                format!("`{name}` is defined in terms of itself"),
            ));
        }
        if depth == MAX_EQUATE_DEPTH {
            return Err(Error::at(
                equate.origin,
                format!("`{name}` ends a chain of more than {MAX_EQUATE_DEPTH} definitions"),
            ));
        }
        let part = &drafts[equate.part].part;
        let mut values = vec![equate.value];
        while let Some(value) = values.pop() {
            match value.symbol {
                Some(Symbol::Expression(index)) => {
                    let expression = part.expressions[index as usize];
                    values.extend([expression.left, expression.right]);
                }
                Some(used) => {
                    let used = self.index_or_insert(used, part);
                    self.visit_equate(used, waiting, drafts, depth + 1)?;
                }
                None => {}
            }
        }
        waiting.remove(&symbol);
        self.equates.push(equate);
        Ok(())
    }

    /// Each symbol that `.set` makes another name for a name, with that one, which comes earlier.
    pub(super) fn aliases(&self) -> impl Iterator<Item = (u32, u32)> {
        self.equates
            .iter()
            .filter_map(|equate| match equate.value.symbol {
                Some(Symbol::Named(name)) => Some((equate.symbol, self.by_name[&name])),
                _ => None,
            })
    }

    /// Computes the symbols that `.set` defines from the places that labels now have.
    pub(super) fn update_equates<'a>(
        &mut self,
        part_at: impl Fn(usize) -> &'a Part,
        folding: Folding,
    ) -> Result<()> {
        self.unresolved_equates.clear();
        for index in 0..self.equates.len() {
            let Formula {
                symbol,
                value,
                part,
                origin,
            } = self.equates[index];
            let term = self
                .evaluate(value, part_at(part), folding)
                .map_err(|message| Error::at(origin, message))?;
            let base = self.entries[term.plus as usize];
            let entry = &mut self.entries[symbol as usize];
            entry.value = base.value.wrapping_add_signed(term.addend);
            entry.definition = match base.definition {
                _ if term.as_constant().is_some() => Definition::Absolute,
                Definition::Section(_) if term.minus == 0 => base.definition,
                _ => {
                    self.unresolved_equates.insert(symbol, term);
                    Definition::Undefined
                }
            };
        }
        Ok(())
    }

    /// Fills in what depends on the final layout.
    pub(super) fn finish(&mut self, parts: &[Part], sections: &[SectionLayout]) -> Result<()> {
        self.update_equates(|part| &parts[part], Folding::Safe)?;
        for Formula {
            symbol,
            value,
            part,
            origin,
        } in std::mem::take(&mut self.sizes)
        {
            // The linker corrects sizes itself when it deletes bytes.
            let size = self
                .evaluate(value, &parts[part], Folding::Everywhere)
                .map_err(|message| Error::at(origin, message))?;
            let size = size.as_constant().and_then(|size| size.try_into().ok());
            self.entries[symbol as usize].size =
                size.ok_or_else(|| Error::at(origin, "a size must be a number, and not negative"))?;
        }
        for &Formula {
            symbol,
            value,
            part,
            origin,
        } in &self.equates
        {
            let aliased = self
                .evaluate(value, &parts[part], Folding::Safe)
                .ok()
                .filter(|term| term.addend == 0 && term.minus == 0);
            let aliased = self.entries[aliased.map_or(0, |term| term.plus as usize)];
            let entry = &mut self.entries[symbol as usize];
            if entry.definition == Definition::Undefined && entry.binding != Binding::Local {
                let message = format!(
                    "other files can see `{}`, so its value must be a number or a place in this file",
                    entry.name
                );
                return Err(Error::at(origin, message));
            }
            if entry.kind == SymbolKind::Unknown {
                entry.kind = aliased.kind;
            }
            if entry.size == 0 {
                entry.size = aliased.size;
            }
        }
        if sections
            .iter()
            .any(|section| section.name.is_thread_local())
        {
            for entry in &mut self.entries {
                if entry
                    .section()
                    .is_some_and(|section| sections[section].name.is_thread_local())
                {
                    entry.kind = SymbolKind::ThreadLocal;
                }
            }
        }
        Ok(())
    }
}
