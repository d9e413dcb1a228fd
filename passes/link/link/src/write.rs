//! Writes the output: copies each section to its place, patches it, and adds the tables.

use callpipe_asm::object::{ElfWriter, Section, Symbol, SymbolName};
use callpipe_asm::{Binding, Object};
use callpipe_core::{Error, Name, Origin, Result, Target};
use object::elf;
use object::write::elf::SectionHeader;
use rayon::prelude::*;

use crate::arrange::{OutputSection, Rank};
use crate::dynamic::Tables;
use crate::exports::Exports;
use crate::indirect::{GOT, Indirections};
use crate::options::USUAL_ENTRY;
use crate::place::Image;
use crate::program::{Output, Program, SymbolId};
use crate::segments::segments;
use crate::{Addresses, LinkerService, Region, RelocationError, Relocator, Strip};

/// The source of a relocation, and words for it that say where it is.
pub(crate) fn describe_reference(
    object: &Object,
    section: &Section,
    index: usize,
) -> (Origin, String) {
    let relocation = section.relocations[index];
    let subject = match object.symbols[relocation.symbol as usize].name {
        SymbolName::None => "the relocation".into(),
        name => format!("the reference to `{name}`"),
    };
    let words = format!(
        "{subject} at {}+{:#x} in `{}`",
        section.name.name, relocation.offset, object.name
    );
    (section.origin_at(relocation.offset), words)
}

pub(crate) fn relocation_error(
    object: &Object,
    section: &Section,
    error: RelocationError,
) -> Error {
    let (origin, subject) = describe_reference(object, section, error.index);
    Error::at(origin, format!("{subject} {}", error.message))
}

/// Applies the relocations of the sections of an object that are not loaded, so that its line tables
/// can be read. Gives the address at which that takes each section to be.
pub fn relocate_debugging_sections(object: &mut Object, target: &Target) -> Result<Vec<u64>> {
    let relocator = &*target.service::<LinkerService>()?.0;
    // The address 0 would mean code that has been dropped.
    let mut next = 1;
    let start = |section: &Section| match section.name.is_allocated() {
        true => {
            let after = next + u64::from(section.size);
            std::mem::replace(&mut next, after)
        }
        false => 0,
    };
    let starts = Vec::from_iter(object.sections.iter().map(start));
    let symbols = Vec::from_iter(object.symbols.iter().map(|symbol| {
        let start = symbol.section().map_or(0, |section| starts[section]);
        (start.wrapping_add(symbol.value), Region::Other)
    }));
    let addresses = Addresses {
        section: 0,
        region: Region::Other,
        machine: object.machine,
        global_pointer: None,
        thread_local_start: 0,
        thread_pointer: 0,
        got: 0,
        slack: 0,
        symbols: &symbols,
        got_slot: &|_, _| None,
    };
    for index in 0..object.sections.len() {
        let section = &object.sections[index];
        if !section.name.is_allocated() {
            let mut bytes = section.bytes.clone();
            (relocator.relocate(section, &mut bytes, &addresses))
                .map_err(|error| relocation_error(object, section, error))?;
            object.sections[index].bytes = bytes;
        }
    }
    Ok(starts)
}

struct SectionWriter<'a> {
    program: &'a Program,
    image: &'a Image,
    indirections: &'a Indirections,
    relocator: &'a dyn Relocator,
    /// The address of each symbol of each file.
    symbols: Vec<Vec<(u64, Region)>>,
}

impl SectionWriter<'_> {
    /// Copies and relocates sections into `bytes`, in which `offset_of` finds an address.
    fn write(
        &self,
        outputs: &[OutputSection],
        mut bytes: &mut [u8],
        offset_of: impl Fn(u64) -> u64,
    ) -> Result<()> {
        let Self { program, image, .. } = *self;
        let got = image.address_of(program.own_section(GOT));
        let (mut pieces, mut offset) = (Vec::new(), 0);
        let with_contents = outputs
            .iter()
            .filter(|output| !output.name.is_zero_filled());
        let mut with_contents = Vec::from_iter(with_contents);
        with_contents.sort_by_key(|output| output.addresses.start);
        for &(file, index) in with_contents.iter().flat_map(|output| &output.inputs) {
            let length = program.section((file, index)).bytes.len();
            let placement = image.placements[file][index].expect("every input has been placed");
            let piece;
            // An empty section may be anywhere, even outside the segments.
            let start = if length == 0 {
                offset
            } else {
                offset_of(placement.address) as usize
            };
            (piece, bytes) = bytes[start - offset..].split_at_mut(length);
            offset = start + length;
            pieces.push((file, index, placement, piece));
        }
        let errors = pieces.into_par_iter().with_min_len(16).filter_map(
            |(file, index, placement, piece)| {
                let object = &program.files[file].object;
                let section = &object.sections[index];
                piece.copy_from_slice(&section.bytes);
                let got_slot = |symbol, entry| {
                    let referent = program.referent(file, symbol);
                    Some(got + u64::from(self.indirections.got_offset(referent, entry)?))
                };
                let addresses =
                    image.addresses(placement, object.machine, &self.symbols[file], &got_slot);
                let error = self.relocator.relocate(section, piece, &addresses).err()?;
                Some(relocation_error(object, section, error))
            },
        );
        errors.find_first(|_| true).map_or(Ok(()), Err)
    }

    /// Gives an address to the symbols of the sections that were left out, for debugging sections
    /// that still describe them.
    fn set_missing(&mut self, address: u64) {
        for ((file, symbols), placements) in self
            .program
            .files
            .iter()
            .zip(&mut self.symbols)
            .zip(&self.image.placements)
        {
            for (symbol, located) in file.object.symbols.iter().zip(symbols) {
                if symbol
                    .section()
                    .is_some_and(|section| placements[section].is_none())
                {
                    located.0 = address;
                }
            }
        }
    }
}

/// The symbols that are part of the program, with their addresses; the local ones first.
fn final_symbols<'a>(
    program: &'a Program,
    exports: &'a Exports,
    image: &'a Image,
) -> impl Iterator<Item = Symbol> + 'a {
    let locals = (0..).zip(&program.files).flat_map(|(file, contents)| {
        let symbols = (0..).zip(&contents.object.symbols);
        symbols
            .filter(|(_, symbol)| symbol.binding == Binding::Local && symbol.is_worth_keeping())
            .map(move |(index, _)| SymbolId { file, index })
    });
    // A function that a stub stands for is listed under the stub's own name.
    let globals = (0..)
        .zip(&program.globals)
        .filter(|&(index, global)| global.import.is_none() || exports.of(index).is_exported)
        .filter_map(|(_, global)| global.definition);
    locals
        .chain(globals)
        .filter_map(|id| image.final_symbol(program, id))
}

pub(crate) fn write(
    program: &Program,
    exports: &Exports,
    indirections: &Indirections,
    tables: Option<&Tables>,
    image: &Image,
    strip: Strip,
    relocator: &dyn Relocator,
) -> Result<Vec<u8>> {
    let symbols = (0..program.files.len())
        .into_par_iter()
        .map(|file| image.locate_symbols(program, file))
        .collect();
    let mut sections = SectionWriter {
        program,
        image,
        indirections,
        relocator,
        symbols,
    };
    let segments = segments(image, program);
    let size =
        (image.file_size()).max(ElfWriter::headers_size(program.machine, segments.len())) as usize;
    let mut bytes = Vec::with_capacity(size + size / 4 + 4096);
    bytes.resize(size, 0);
    for (addresses, pattern) in &image.patterns {
        let place = &mut bytes[image.file_offset(addresses.start) as usize..];
        let length = (addresses.end - addresses.start) as usize;
        for (byte, &value) in place.iter_mut().take(length).zip(pattern.iter().cycle()) {
            *byte = value;
        }
    }
    sections.write(&image.outputs, &mut bytes, |address| {
        image.file_offset(address)
    })?;

    let mut writer = ElfWriter::new(program.machine, bytes);
    for output in &image.outputs {
        let mut header = SectionHeader {
            sh_addr: output.addresses.start,
            sh_offset: image.file_offset(output.addresses.start),
            ..ElfWriter::header(
                &output.name,
                output.addresses.end - output.addresses.start,
                output.alignment,
            )
        };
        if let Some(tables) = tables {
            tables.complete_header(&mut header, program, image);
        }
        writer.describe(output.name.name.as_str(), header);
    }
    for output in &image.unloaded {
        let (name, mut bytes) = (
            output.name.name.as_str(),
            vec![0; output.addresses.end as usize],
        );
        // Zero marks code that is gone, except in the lists of DWARF 4 that two zeros would end.
        sections.set_missing(matches!(name, ".debug_ranges" | ".debug_loc").into());
        sections.write(std::slice::from_ref(output), &mut bytes, |address| address)?;
        writer.append(name, ElfWriter::header(&output.name, 0, 1), |out| {
            out.append(&mut bytes)
        });
    }
    let mut unloaded = program
        .files
        .iter()
        .flat_map(|file| &file.object.sections)
        .filter(|section| !section.name.is_allocated());
    if let Some(attributes) = relocator.merge_attributes(&mut unloaded) {
        writer.append(
            attributes.name.name.as_str(),
            ElfWriter::header(&attributes.name, 0, 1),
            |out| out.extend(&attributes.bytes),
        );
    }
    if strip != Strip::All {
        writer.append_symbols(final_symbols(program, exports, image), 1);
    }
    let first_code = image.ranked(Rank::Code..=Rank::Code).next();
    let entry = match (program.entry, first_code) {
        (Some(entry), _) => image.locate(program, program.definition_of(entry)).0,
        (None, Some(code)) if program.output != Output::Shared => code.addresses.start,
        (None, _) => {
            image
                .locate(program, program.definition_of(Name::new(USUAL_ENTRY)))
                .0
        }
    };
    let file_type = if program.output.is_position_independent() {
        elf::ET_DYN
    } else {
        elf::ET_EXEC
    };
    writer.finish(file_type, entry, &segments)
}
