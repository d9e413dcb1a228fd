//! Garbage collection of sections: keeps those that the program can reach.
//!
//! The search starts at the entry point, at the exported symbols and at the sections that work by
//! merely being there, such as the list of constructors, and follows relocations. Undefined symbols
//! are reported on the way, so one that only unreachable code uses is no error.

use std::fmt::Display;

use callpipe_asm::object::{Section, Symbol, SymbolName};
use callpipe_asm::{Binding, SymbolKind};
use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result};
use object::elf;
use rustc_hash::FxHashSet;

use crate::constructors::is_list;
use crate::exports::Exports;
use crate::program::{Author, File, Global, MAX_ERRORS, Program, Referent, SectionId};
use crate::synthesize::Boundary;

/// For each file and section, whether it is in the program. So is all that the linker adds later.
pub(crate) struct Kept(Vec<Vec<bool>>);

impl Kept {
    #[inline]
    pub fn contains(&self, (file, index): SectionId) -> bool {
        self.0.get(file).is_none_or(|sections| sections[index])
    }

    /// The sections, in the order of their files.
    pub fn sections<'a>(
        &'a self,
        program: &'a Program,
    ) -> impl Iterator<Item = (SectionId, &'a Section)> {
        let all = program.files.iter().enumerate().flat_map(|(number, file)| {
            let sections = file.object.sections.iter().enumerate();
            sections.map(move |(index, section)| ((number, index), section))
        });
        all.filter(|&(id, _)| self.contains(id))
    }
}

fn is_root(section: &Section, bounded: &FxHashSet<Name>) -> bool {
    let kind = elf::SectionType(section.name.kind);
    matches!(
        kind,
        elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY | elf::SHT_NOTE
    ) || section.name.is_retained()
        || is_list(section.name.name)
        || bounded.contains(&section.name.name)
}

/// Why a reference from `user` cannot be bound to its definition in `file`.
#[inline]
fn unusable(
    reference: &Symbol,
    definition: &Symbol,
    file: &File,
    user: &Section,
    calls_resolvers: bool,
) -> Option<&'static str> {
    let is_discarded = definition
        .section()
        .is_some_and(|section| file.is_discarded[section]);
    // The tables for exceptions may describe a function whose other copy has been chosen.
    let describes_code = || {
        [".eh_frame", ".gcc_except_table"]
            .iter()
            .any(|table| user.name.name.as_str().starts_with(table))
    };
    match definition.kind {
        SymbolKind::IndirectFunction if !calls_resolvers => {
            Some("and indirect functions are not supported without glibc")
        }
        _ if is_discarded && !describes_code() => Some("whose section is not part of the program"),
        kind => mismatch(reference.kind, kind),
    }
}

#[inline]
fn mismatch(reference: SymbolKind, definition: SymbolKind) -> Option<&'static str> {
    match (reference, definition) {
        (SymbolKind::ThreadLocal, SymbolKind::ThreadLocal) => None,
        (SymbolKind::ThreadLocal, _) => Some("which is not thread-local, as if it were"),
        (_, SymbolKind::ThreadLocal) => Some("which is thread-local, as if it were not"),
        _ => None,
    }
}

pub(crate) fn collect(
    program: &Program,
    exports: &Exports,
    boundaries: &[Boundary],
    drops_unreached: bool,
    calls_resolvers: bool,
    cx: &Context,
) -> Result<Kept> {
    let unwind_tables = Name::new(crate::unwind::RECORDS);
    let mut kept_by_name: FxHashSet<_> = boundaries
        .iter()
        .filter_map(Boundary::section_name)
        .collect();
    kept_by_name.extend([unwind_tables, Name::new(".init"), Name::new(".fini")]);

    if let Some(entry) = program
        .entry
        .filter(|&entry| program.definition_of(entry).is_none())
    {
        return Err(Error::new(format!(
            "the entry point `{entry}` is not defined"
        )));
    }
    let named = program.entry.iter().chain(&program.roots);
    let exported = (0..)
        .zip(&program.globals)
        .filter(|&(index, _)| exports.of(index).is_exported);
    let mut pending: Vec<_> = named
        .filter_map(|&name| program.definition_of(name))
        .chain(exported.filter_map(|(_, global)| global.definition))
        .filter_map(|id| Some((id.file as usize, program.symbol(id).section()?)))
        .collect();
    for (index, file) in program.files.iter().enumerate().rev() {
        let roots = file
            .object
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| !drops_unreached || is_root(section, &kept_by_name));
        pending.extend(roots.map(|(section, _)| (index, section)));
    }

    let none = |file: &File| vec![false; file.object.sections.len()];
    let mut kept: Vec<_> = program.files.iter().map(none).collect();
    let mut undefined = Vec::new();
    while let Some((file, index)) = pending.pop() {
        if kept[file][index] || program.files[file].is_discarded[index] {
            continue;
        }
        kept[file][index] = true;
        let object = &program.files[file].object;
        let section = &object.sections[index];
        for (position, relocation) in section.relocations.iter().enumerate() {
            let reference = &object.symbols[relocation.symbol as usize];
            let refuse = |problem, origin, file: &dyn Display| {
                let message = format!("`{}` uses `{}`, {problem}", object.name, reference.name);
                let error = Diagnostic::error(section.origin_at(relocation.offset), message);
                Err(error
                    .note(origin, format!("it is defined in `{file}`"))
                    .into())
            };
            let target = match program.referent(file, relocation.symbol) {
                Referent::Local(target) => target,
                Referent::Global(global) => match program.globals[global as usize] {
                    Global {
                        definition: Some(target),
                        ..
                    } => target,
                    Global {
                        import: Some(import),
                        ..
                    } => match mismatch(reference.kind, program.imported(import).kind) {
                        Some(problem) => {
                            return refuse(
                                problem,
                                Origin::NONE,
                                &program.libraries[import.library as usize].path.display(),
                            );
                        }
                        None => continue,
                    },
                    _ => {
                        if reference.binding != Binding::Weak && !exports.of(global).is_preemptible
                        {
                            undefined.push((file, index, position));
                        }
                        continue;
                    }
                },
            };
            let symbol = program.symbol(target);
            let target_file = &program.files[target.file as usize];
            if let Some(problem) =
                unusable(reference, symbol, target_file, section, calls_resolvers)
            {
                return refuse(problem, symbol.origin, &target_file.object.name);
            }
            // An unwind table describes functions, and is no reason to keep them.
            if let Some(reached) = symbol.section()
                && !kept[target.file as usize][reached]
                && !(section.name.name == unwind_tables
                    && target_file.object.sections[reached].name.is_code()
                    && symbol.binding == Binding::Local)
            {
                pending.push((target.file as usize, reached));
            }
        }
    }
    if !undefined.is_empty() {
        report_undefined(program, undefined, cx);
        return Err(Error::reported());
    }
    Ok(Kept(kept))
}

/// Reports the first use of each undefined symbol. A use is a file, a section and a relocation.
fn report_undefined(program: &Program, mut uses: Vec<(usize, usize, usize)>, cx: &Context) {
    uses.sort_unstable();
    let mut reported = FxHashSet::default();
    for (file, index, position) in uses {
        let file = &program.files[file];
        let (object, section) = (&file.object, &file.object.sections[index]);
        let relocation = section.relocations[position];
        let name = object.symbols[relocation.symbol as usize].name.to_string();
        if reported.len() == MAX_ERRORS || !reported.insert(name.clone()) {
            continue;
        }
        let mut error = Diagnostic::error(
            section.origin_at(relocation.offset),
            format!("`{name}` is not defined"),
        );
        if file.author == Author::EmbeddedLibrary {
            let role = if name == "main" {
                "the C library's start-up code calls it"
            } else {
                "the C library uses it"
            };
            error = Diagnostic {
                origin: Origin::NONE,
                ..error
            }
            .note(Origin::NONE, role);
        } else if error.origin.is_none() {
            let users = object
                .symbols
                .iter()
                .filter(|symbol| symbol.section() == Some(index) && symbol.is_worth_keeping());
            let user = users
                .filter(|symbol| symbol.value <= relocation.offset.into())
                .max_by_key(|symbol| symbol.value);
            let user = user.map_or_else(
                || section.name.name.to_string(),
                |symbol| symbol.name.to_string(),
            );
            error = error.note(
                Origin::NONE,
                format!("`{user}` in `{}` uses it", object.name),
            );
        }
        let own_files = program
            .files
            .iter()
            .filter(|file| file.author == Author::User);
        let mut locals = own_files
            .flat_map(|file| &file.object.symbols)
            .filter(|symbol| symbol.binding == Binding::Local && symbol.section().is_some());
        let wanted = SymbolName::Named(Name::new(&name));
        cx.report(match locals.find(|symbol| symbol.name == wanted) {
            Some(local) => error
                .note(
                    local.origin,
                    "this has that name, but only its own file can see it",
                )
                .help("remove `static` in C, or add `.globl` in assembly"),
            None => error.suggest(
                &name,
                program
                    .globals
                    .iter()
                    .filter(|global| global.definition.is_some())
                    .map(|global| global.name.as_str()),
            ),
        });
    }
}
