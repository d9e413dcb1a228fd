//! What the linker itself adds to a program. Each addition is an object like any other.

use callpipe_asm::object::{Definition, Section, Symbol, SymbolName};
use callpipe_asm::{Binding, Object, SectionName};
use callpipe_core::{Error, Name, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::resolve::{Author, Fate, Program, SymbolId};
use crate::{Conventions, GotEntry, Relocator};

/// A place in the executable that a symbol can name.
#[derive(Clone, Copy)]
pub(crate) enum Landmark {
    StartOf(Name),
    EndOf(Name),
    FileHeader,
    EndOfCode,
    StartOfData,
    EndOfFileData,
    End,
    GlobalPointer,
}

/// A symbol that the linker defines. It gets its value when addresses are assigned.
pub(crate) struct Boundary {
    pub symbol: SymbolId,
    pub landmark: Landmark,
}

impl Boundary {
    /// The section that the program walks through from end to end, and so needs all of.
    pub fn section_name(&self) -> Option<Name> {
        match self.landmark {
            Landmark::StartOf(name) | Landmark::EndOf(name) => Some(name),
            _ => None,
        }
    }
}

/// The meaning of a name that GNU ld's default script or the ELF tradition defines.
fn landmark(name: &str, conventions: Conventions, sections: &FxHashSet<Name>) -> Option<Landmark> {
    let existing =
        |section: &str| Some(Name::new(section)).filter(|section| sections.contains(section));
    let array = |suffix| {
        let array = name.strip_prefix("__")?.strip_suffix(suffix)?;
        matches!(
            array,
            "preinit_array" | "init_array" | "fini_array" | "rela_iplt"
        )
        .then(|| Name::new(&format!(".{array}")))
    };
    match name {
        "__ehdr_start" | "__executable_start" => Some(Landmark::FileHeader),
        "etext" | "_etext" | "__etext" => Some(Landmark::EndOfCode),
        "__DATA_BEGIN__" => Some(Landmark::StartOfData),
        "edata" | "_edata" | "__bss_start" => Some(Landmark::EndOfFileData),
        "end" | "_end" | "__BSS_END__" => Some(Landmark::End),
        "_GLOBAL_OFFSET_TABLE_" => Some(Landmark::StartOf(Name::new(".got"))),
        _ if conventions
            .global_pointer
            .is_some_and(|(symbol, _)| symbol == name) =>
        {
            Some(Landmark::GlobalPointer)
        }
        _ => {
            let start = array("_start").or_else(|| existing(name.strip_prefix("__start_")?));
            let end = || array("_end").or_else(|| existing(name.strip_prefix("__stop_")?));
            start
                .map(Landmark::StartOf)
                .or_else(|| end().map(Landmark::EndOf))
        }
    }
}

fn empty_object(program: &Program) -> Object {
    Object {
        name: Name::new("(linker)"),
        machine: program.machine,
        sections: Vec::new(),
        symbols: vec![Symbol::new(SymbolName::None)],
    }
}

/// Gives room to common symbols, and defines the landmarks that the program uses.
pub(crate) fn add_symbols(
    program: &mut Program,
    conventions: Conventions,
) -> Result<Vec<Boundary>> {
    let sections = program
        .files
        .iter()
        .flat_map(|file| &file.object.sections)
        .map(|section| section.name.name)
        .collect();
    let mut object = empty_object(program);
    let mut boundaries = Vec::new();
    for global in &program.globals {
        match global.definition.map(|id| *program.symbol(id)) {
            Some(
                common @ Symbol {
                    definition: Definition::Common,
                    ..
                },
            ) => {
                let size = common.size.try_into().map_err(|_| {
                    Error::at(
                        common.origin,
                        format!("`{}` is larger than 4 GiB", global.name),
                    )
                })?;
                let definition = Definition::Section(object.sections.len() as u32);
                object.sections.push(Section::zeroed(
                    SectionName::standard(".bss"),
                    size,
                    common.value as u32,
                ));
                object.symbols.push(Symbol {
                    definition,
                    value: 0,
                    binding: Binding::Global,
                    ..common
                });
            }
            Some(_) => {}
            None => {
                let Some(landmark) = landmark(global.name.as_str(), conventions, &sections) else {
                    continue;
                };
                let symbol = SymbolId {
                    file: program.files.len() as u32,
                    index: object.symbols.len() as u32,
                };
                boundaries.push(Boundary { symbol, landmark });
                object.symbols.push(Symbol {
                    definition: Definition::Absolute,
                    binding: Binding::Global,
                    ..Symbol::new(SymbolName::Named(global.name))
                });
            }
        }
    }
    // These take the place of common or missing definitions, so none is a duplicate.
    program.add(object, Author::Linker);
    Ok(boundaries)
}

/// The global offset table: addresses that position-independent code loads rather than computes.
/// In a static executable the linker fills in all of them.
pub(crate) struct Got {
    /// The file whose only section is the table.
    pub file: usize,
    /// The offset of each slot. An undefined weak symbol has no definition.
    pub slots: FxHashMap<(Option<SymbolId>, GotEntry), u32>,
}

pub(crate) fn add_got(program: &mut Program, relocator: &dyn Relocator) -> Got {
    let word = if program.machine.is_64_bit { 8 } else { 4 };
    // Looked up once for each type, not once for each relocation.
    let entries: Vec<_> = (0..256).map(|kind| relocator.got_entry(kind)).collect();
    let mut slots = FxHashMap::default();
    let mut size = 0;
    for (index, file) in program.files.iter().enumerate() {
        let kept = file
            .object
            .sections
            .iter()
            .zip(&file.fates)
            .filter(|&(_, &fate)| fate == Fate::Kept);
        for relocation in kept.flat_map(|(section, _)| &section.relocations) {
            if let Some(&Some(entry)) = entries.get(relocation.kind as usize) {
                slots
                    .entry((program.definition(index, relocation.symbol), entry))
                    .or_insert_with(|| {
                        let length = if entry == GotEntry::ModuleAndOffset {
                            2 * word
                        } else {
                            word
                        };
                        size += length;
                        size - length
                    });
            }
        }
    }
    let mut object = empty_object(program);
    object.sections.push(Section::zeroed(
        SectionName::for_data(".got", true),
        size,
        word,
    ));
    let file = program.files.len();
    program.add(object, Author::Linker);
    program.files[file].fates[0] = Fate::Kept;
    Got { file, slots }
}
