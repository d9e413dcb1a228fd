//! Reads the relocations, to find the references that cannot be direct.

use callpipe_asm::SymbolKind;
use callpipe_core::{Diagnostic, Result};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::collect::Kept;
use crate::exports::Exports;
use crate::program::{Output, Program, Referent, SectionId};
use crate::write::describe_reference;
use crate::{GotEntry, Reference, Relocator};

/// What each type of relocation does; looked up once for each type, not for each relocation.
#[derive(Default)]
pub(super) struct References(Vec<Reference>);

impl References {
    #[inline]
    pub fn of(&self, kind: u32) -> Reference {
        self.0
            .get(kind as usize)
            .copied()
            .unwrap_or(Reference::Other)
    }
}

/// What the relocations of the program ask for.
#[derive(Default)]
pub(crate) struct Needs {
    pub(super) got: IndexSet<(Referent, GotEntry), FxBuildHasher>,
    pub(super) stubs: IndexSet<Referent, FxBuildHasher>,
    /// Each reference that goes to a stub, as its relocation and the stub's number.
    pub(super) calls: Vec<(SectionId, usize, usize)>,
    /// The imported functions whose addresses must be known now. Each has a stub.
    pub(super) fixed_functions: Vec<u32>,
    /// The imported variables of which the same is true.
    pub(super) fixed_variables: Vec<u32>,
    pub(super) references: References,
}

impl Needs {
    pub fn find(
        program: &Program,
        exports: &Exports,
        kept: &Kept,
        calls_resolvers: bool,
        relocator: &dyn Relocator,
    ) -> Result<Needs> {
        let references = (0..256).map(|kind| relocator.reference(kind, program.machine));
        let mut needs = Needs {
            references: References(references.collect()),
            ..Needs::default()
        };
        let (mut fixed, output) = (IndexSet::<u32, FxBuildHasher>::default(), program.output);
        for (id, section) in kept.sections(program) {
            for (position, relocation) in section.relocations.iter().enumerate() {
                let reference = needs.references.of(relocation.kind);
                let referent = || program.referent(id.0, relocation.symbol);
                let is_indirect =
                    calls_resolvers && exports.is_own_indirect_function(program, referent());
                if is_indirect {
                    needs
                        .calls
                        .push((id, position, needs.stubs.insert_full(referent()).0));
                }
                if let Reference::Slot(entry) = reference {
                    if !is_indirect {
                        needs.got.insert((referent(), entry));
                    }
                } else if output.is_dynamic() {
                    let (preemptible, definition) =
                        (exports.preemptible(referent()), program.meaning(referent()));
                    let imported = preemptible
                        .filter(|&global| program.globals[global as usize].import.is_some());
                    let is_possible = match (reference, preemptible) {
                        (Reference::Call, Some(_)) => {
                            needs
                                .calls
                                .push((id, position, needs.stubs.insert_full(referent()).0));
                            true
                        }
                        (Reference::Call | Reference::Slot(_) | Reference::Other, _) => true,
                        (Reference::Pointer, _) if section.name.is_writable() => true,
                        (Reference::ThreadOffset, _) => {
                            output != Output::Shared && imported.is_none()
                        }
                        (Reference::Distance, _)
                            if output == Output::Movable && imported.is_some() =>
                        {
                            fixed.extend(imported);
                            true
                        }
                        _ if output == Output::Dynamic => {
                            fixed.extend(imported);
                            true
                        }
                        (_, Some(_)) => false,
                        // A distance holds only if both ends move, and an address only if it does not.
                        (_, None) => {
                            program.moves(definition) == (reference == Reference::Distance)
                        }
                    };
                    if !is_possible {
                        let (origin, subject) =
                            describe_reference(&program.files[id.0].object, section, position);
                        let (what, option) = match output {
                            Output::Shared => ("a shared object", "-fPIC"),
                            Output::Movable => ("a position-independent executable", "-fPIE"),
                            _ => ("an executable, because a shared object defines it", "-fPIE"),
                        };
                        let error = Diagnostic::error(
                            origin,
                            format!("{subject} cannot be used in {what}"),
                        );
                        return Err(error
                            .help(format!("compile that file with `{option}`"))
                            .into());
                    }
                }
            }
        }
        for global in fixed {
            let import = program.globals[global as usize].import;
            match import.map(|import| program.imported(import).kind) {
                Some(SymbolKind::Function | SymbolKind::IndirectFunction) => {
                    needs.fixed_functions.push(global);
                    needs.stubs.insert(Referent::Global(global));
                }
                _ => needs.fixed_variables.push(global),
            }
        }
        Ok(needs)
    }
}
