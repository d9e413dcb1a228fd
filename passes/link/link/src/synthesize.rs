//! What the linker itself adds to a program. Each addition is an object like any other.

use callpipe_asm::object::{Definition, Section, Symbol, SymbolName};
use callpipe_asm::{Binding, SectionName, Visibility};
use callpipe_core::{Error, Name, Result};
use object::elf;
use rustc_hash::FxHashSet;

use crate::Conventions;
use crate::dynamic::DYNAMIC;
use crate::indirect::GOT;
use crate::place::Image;
use crate::program::{Edit, Program};

pub(crate) const BUILD_ID: &str = ".note.gnu.build-id";

/// As long as the SHA-1 hash that GNU ld uses.
const BUILD_ID_BYTES: usize = 20;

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
    pub name: Name,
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
        "_DYNAMIC" => existing(DYNAMIC).map(Landmark::StartOf),
        "_GLOBAL_OFFSET_TABLE_" => Some(Landmark::StartOf(Name::new(GOT))),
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

/// Gives room to common symbols, and defines the landmarks that the program uses.
pub(crate) fn add_symbols(
    program: &Program,
    conventions: Conventions,
) -> Result<(Vec<Boundary>, Vec<Edit>)> {
    let dynamic = program.output.is_dynamic().then(|| Name::new(DYNAMIC));
    let sections = program
        .files
        .iter()
        .flat_map(|file| &file.object.sections)
        .map(|section| section.name.name)
        .chain(dynamic)
        .collect();
    let (mut new_sections, mut symbols) = (Vec::new(), Vec::new());
    // Each executable and shared object has landmarks of its own.
    let visibility = if program.output.is_dynamic() {
        Visibility::Hidden
    } else {
        Visibility::Default
    };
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
                let definition = Definition::Section(new_sections.len() as u32);
                new_sections.push(Section::zeroed(
                    SectionName::standard(".bss"),
                    size,
                    common.value as u32,
                ));
                symbols.push(Symbol {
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
                boundaries.push(Boundary {
                    name: global.name,
                    landmark,
                });
                symbols.push(Symbol {
                    definition: Definition::Absolute,
                    visibility,
                    binding: Binding::Global,
                    ..Symbol::new(SymbolName::Named(global.name))
                });
            }
        }
    }
    Ok((boundaries, vec![Edit::Add(new_sections, symbols)]))
}

/// A note that will identify the file. The sizes of its two parts and its type come first.
pub(crate) fn build_id() -> Edit {
    let header = [4, BUILD_ID_BYTES as u32, elf::NT_GNU_BUILD_ID.0].map(u32::to_le_bytes);
    let bytes = [header.as_flattened(), b"GNU\0", &[0; BUILD_ID_BYTES]].concat();
    Edit::add_section(Section::with_bytes(
        SectionName::for_data(BUILD_ID, false),
        bytes,
        4,
    ))
}

/// Ends the note with a hash of the finished file.
pub(crate) fn fill_build_id(file: &mut [u8], program: &Program, image: &Image) {
    let hash = blake3::hash(file);
    let note = program.own_section(BUILD_ID);
    let start = image.file_offset(image.address_of(note)) as usize + 16;
    file[start..][..BUILD_ID_BYTES].copy_from_slice(&hash.as_bytes()[..BUILD_ID_BYTES]);
}
