//! What the output holds in the place of a symbol that is elsewhere: stubs and copies.

use callpipe_asm::object::{Definition, ElfWriter, Section, Symbol, SymbolName};
use callpipe_asm::{Binding, SectionName, SymbolKind, Visibility};
use callpipe_core::{Diagnostic, Error, Name, Origin, Result};
use rustc_hash::FxHashSet;

use super::{Needs, OWN_REQUESTS, PLT, PLT_SLOTS};
use crate::Conventions;
use crate::program::{Edit, Import, Program, Referent};

/// The imports whose addresses are in the executable.
#[derive(Default)]
pub(crate) struct StandIns {
    /// The functions whose stubs serve as their addresses.
    pub functions: Vec<u32>,
    /// One global for each variable that is copied.
    pub(super) copies: Vec<u32>,
    /// All the names of those variables.
    pub copy_names: FxHashSet<Name>,
}

impl StandIns {
    pub fn choose(
        program: &Program,
        needs: &Needs,
        conventions: Conventions,
    ) -> Result<(StandIns, Vec<Edit>)> {
        let mut stand_ins = StandIns {
            functions: needs.fixed_functions.clone(),
            ..StandIns::default()
        };
        let mut edits = Vec::new();
        if !needs.stubs.is_empty() {
            edits.extend(plt(program, needs, conventions));
        }
        for &global in &needs.fixed_variables {
            if stand_ins.lacks(program, program.globals[global as usize].name) {
                edits.extend(stand_ins.copy(program, global)?);
            }
        }
        Ok((stand_ins, edits))
    }

    fn lacks(&self, program: &Program, name: Name) -> bool {
        program.definition_of(name).is_none() && !self.copy_names.contains(&name)
    }

    /// Makes room for a library's variable, under each of its names: glibc writes `__environ`, and
    /// programs read `environ`.
    fn copy(&mut self, program: &Program, global: u32) -> Result<Vec<Edit>> {
        let import = import_of(program, global);
        let (variable, library) = (
            *program.imported(import),
            &program.libraries[import.library as usize],
        );
        let size = u32::try_from(variable.size)
            .ok()
            .filter(|&size| size > 0 && !variable.is_protected && !variable.is_absolute);
        let Some(size) = size else {
            let message = format!(
                "`{}` cannot be copied from `{}` into the executable",
                variable.name,
                library.path.display()
            );
            return Err(Error::from(
                Diagnostic::error(Origin::NONE, message)
                    .help("compile the files that use it with `-fPIE`"),
            ));
        };
        let names = (0..).zip(&library.interface.symbols).filter(|(_, other)| {
            other.is_exported
                && !other.is_superseded
                && (other.value, other.kind) == (variable.value, variable.kind)
        });
        let names = names
            .map(|(symbol, other)| (other.name, symbol))
            .chain([(program.globals[global as usize].name, import.symbol)]);
        let (mut symbols, mut edits) = (Vec::new(), Vec::new());
        for (name, symbol) in names {
            if self.lacks(program, name) {
                self.copy_names.insert(name);
                symbols.push(own_symbol(name, SymbolKind::Object, 0, size.into()));
                edits.push(Edit::StandIn {
                    name,
                    import: Import { symbol, ..import },
                    definition: name,
                });
            }
        }
        const MOST_ALIGNED: u64 = 1 << 12;
        let alignment = 1 << (variable.value | variable.alignment | MOST_ALIGNED).trailing_zeros();
        let room = Section::zeroed(SectionName::standard(".bss"), size, alignment);
        edits.insert(0, Edit::Add(vec![room], symbols));
        self.copies.push(global);
        Ok(edits)
    }
}

fn import_of(program: &Program, global: u32) -> Import {
    let import = program.globals[global as usize].import;
    import.expect("only imports have stand-ins")
}

fn own_symbol(name: Name, kind: SymbolKind, value: u64, size: u64) -> Symbol {
    Symbol {
        definition: Definition::Section(0),
        binding: Binding::Global,
        kind,
        value,
        size,
        ..Symbol::new(SymbolName::Named(name))
    }
}

/// Adds a stub `NAME@plt` for each function, and sends the calls there.
fn plt(program: &Program, needs: &Needs, conventions: Conventions) -> Vec<Edit> {
    let (header, entry) = conventions.plt_sizes;
    let (count, word) = (needs.stubs.len() as u32, program.word());
    let name_of = |(number, &function)| {
        Name::new(&match function {
            Referent::Global(global) => format!("{}@plt", program.globals[global as usize].name),
            Referent::Local(id) => format!("{}.{number}@plt", program.symbol(id).name),
        })
    };
    let names: Vec<_> = needs.stubs.iter().enumerate().map(name_of).collect();
    let symbols = (0..).zip(&names).map(|(number, &name)| {
        let offset = header + number * entry;
        Symbol {
            visibility: Visibility::Hidden,
            ..own_symbol(name, SymbolKind::Function, offset.into(), entry.into())
        }
    });
    let code = Section::zeroed(SectionName::for_code(PLT), header + count * entry, entry);
    let slot_bytes = (conventions.reserved_slots + count) * word;
    let slots = Section::zeroed(SectionName::for_data(PLT_SLOTS, true), slot_bytes, word);
    let mut edits = vec![
        Edit::Add(vec![code], symbols.collect()),
        Edit::add_section(slots),
    ];
    if !program.output.is_dynamic() {
        let size = count * ElfWriter::encoder(program.machine).rel_size(true) as u32;
        let name = SectionName::for_data(OWN_REQUESTS, false);
        edits.push(Edit::add_section(Section::zeroed(name, size, word)));
    }

    for &(section, position, number) in &needs.calls {
        edits.push(Edit::Redirect(section, position, names[number]));
    }
    for &global in &needs.fixed_functions {
        let number = needs.stubs.get_index_of(&Referent::Global(global));
        edits.push(Edit::StandIn {
            name: program.globals[global as usize].name,
            import: import_of(program, global),
            definition: names[number.expect("each has a stub")],
        });
    }
    edits
}
