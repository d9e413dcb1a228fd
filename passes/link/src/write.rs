//! Writes the executable: copies each section to its place, patches it, and adds the tables.

use callpipe_asm::object::{Definition, ElfWriter, Symbol, SymbolName};
use callpipe_asm::{Binding, Object, SymbolKind};
use callpipe_core::{Error, Result};
use object::elf;
use object::write::elf::{ProgramHeader, SectionHeader};
use rayon::prelude::*;

use crate::place::{Image, Rank};
use crate::resolve::{Program, SymbolId};
use crate::{GotEntry, RelocationError, Relocator};

pub(crate) fn relocation_error(object: &Object, section: usize, error: RelocationError) -> Error {
    let section = &object.sections[section];
    let relocation = section.relocations[error.index];
    let subject = match object.symbols[relocation.symbol as usize].name {
        SymbolName::None => "the relocation".into(),
        name => format!("the reference to `{name}`"),
    };
    let place = format!(
        "{}+{:#x} in `{}`",
        section.name.name, relocation.offset, object.name
    );
    Error::at(
        section.origin_at(relocation.offset),
        format!("{subject} at {place} {}", error.message),
    )
}

/// Copies and relocates every section.
fn write_sections(
    bytes: &mut [u8],
    program: &Program,
    image: &Image,
    relocator: &dyn Relocator,
) -> Result<()> {
    let mut pieces = Vec::new();
    let (mut rest, mut address) = (bytes, image.conventions.base_address);
    for &(file, index) in image
        .outputs
        .iter()
        .filter(|output| !output.name.is_zero_filled())
        .flat_map(|output| &output.inputs)
    {
        let section = &program.files[file].object.sections[index];
        let placement = image.placements[file][index].expect("every input has been placed");
        let piece;
        (piece, rest) =
            rest[(placement.address - address) as usize..].split_at_mut(section.bytes.len());
        address = placement.address + section.bytes.len() as u64;
        pieces.push((file, index, placement, piece));
    }
    let symbols: Vec<_> = (0..program.files.len())
        .into_par_iter()
        .map(|file| image.locate_symbols(program, file))
        .collect();
    let got_address = image.placements[image.got.file][0].map_or(0, |placement| placement.address);
    let errors =
        pieces
            .into_par_iter()
            .with_min_len(16)
            .filter_map(|(file, index, placement, piece)| {
                let object = &program.files[file].object;
                let section = &object.sections[index];
                piece.copy_from_slice(&section.bytes);
                if file == image.got.file {
                    write_got(piece, program, image);
                }
                let got_slot = |symbol, entry| {
                    got_address
                        + u64::from(image.got.slots[&(program.definition(file, symbol), entry)])
                };
                let addresses =
                    image.addresses(placement, object.machine, &symbols[file], &got_slot);
                relocator
                    .relocate(section, piece, &addresses)
                    .err()
                    .map(|error| relocation_error(object, index, error))
            });
    errors.find_first(|_| true).map_or(Ok(()), Err)
}

fn write_got(table: &mut [u8], program: &Program, image: &Image) {
    let word = if program.machine.is_64_bit { 8 } else { 4 };
    for (&(symbol, entry), &offset) in &image.got.slots {
        let address = image.locate(program, symbol).0;
        let thread_offset = address.wrapping_sub(image.thread_local_start());
        let words = match entry {
            GotEntry::Address => &[address][..],
            GotEntry::ThreadOffset => &[thread_offset],
            // The executable is always module 1.
            GotEntry::ModuleAndOffset => &[
                1,
                thread_offset.wrapping_sub(image.conventions.tls_offset_bias),
            ],
        };
        for (slot, value) in table[offset as usize..].chunks_mut(word).zip(words) {
            slot.copy_from_slice(&value.to_le_bytes()[..word]);
        }
    }
}

fn segments(image: &Image) -> Vec<ProgramHeader> {
    let (base, page_size) = (image.conventions.base_address, image.conventions.page_size);
    let segment = |p_type, p_flags, start: u64, file_end: u64, end: u64, p_align| ProgramHeader {
        p_type,
        p_flags,
        p_offset: start - base,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: file_end - start,
        p_memsz: end - start,
        p_align,
    };
    let read_write = elf::PF_R | elf::PF_W;
    let mut segments = vec![segment(
        elf::PT_LOAD,
        elf::PF_R | elf::PF_X,
        base,
        image.read_only_end,
        image.read_only_end,
        page_size,
    )];
    if !image.data.is_empty() {
        let has_code = image
            .ranked(Rank::Tables..=Rank::Zeros)
            .any(|output| output.name.is_code());
        let flags = if has_code {
            read_write | elf::PF_X
        } else {
            read_write
        };
        segments.push(segment(
            elf::PT_LOAD,
            flags,
            image.data.start,
            image.file_end,
            image.data.end,
            page_size,
        ));
    }
    let thread_local = Rank::ThreadData..=Rank::ThreadZeros;
    if let Some(last) = image.ranked(thread_local.clone()).next_back() {
        let start = image.thread_local_start();
        let file_end = image
            .ranked(Rank::ThreadData..=Rank::ThreadData)
            .next_back()
            .map_or(start, |output| output.addresses.end);
        segments.push(segment(
            elf::PT_TLS,
            elf::PF_R,
            start,
            file_end,
            last.addresses.end,
            image.alignment_of(thread_local),
        ));
    }
    segments.push(ProgramHeader {
        p_vaddr: 0,
        p_paddr: 0,
        ..segment(elf::PT_GNU_STACK, read_write, base, base, base, 16)
    });
    segments
}

/// The symbols that are part of the program, with their addresses; the local ones first.
fn final_symbols<'a>(program: &'a Program, image: &'a Image) -> impl Iterator<Item = Symbol> + 'a {
    let locals = (0..).zip(&program.files).flat_map(|(file, contents)| {
        let symbols = (0..).zip(&contents.object.symbols);
        symbols
            .filter(|(_, symbol)| symbol.binding == Binding::Local && symbol.is_worth_keeping())
            .map(move |(index, _)| SymbolId { file, index })
    });
    locals
        .chain(
            program
                .globals
                .iter()
                .filter_map(|global| global.definition),
        )
        .filter_map(|id| {
            let mut symbol = *program.symbol(id);
            if let Some(section) = symbol.section() {
                symbol.definition =
                    Definition::Section(image.placements[id.file as usize][section]?.output as u32);
                let start = if symbol.kind == SymbolKind::ThreadLocal {
                    image.thread_local_start()
                } else {
                    0
                };
                symbol.value = image.locate(program, Some(id)).0.wrapping_sub(start);
            }
            Some(symbol)
        })
}

pub(crate) fn write(
    program: &Program,
    image: &Image,
    relocator: &dyn Relocator,
) -> Result<Vec<u8>> {
    let base = image.conventions.base_address;
    let size = (image.file_end - base) as usize;
    let mut bytes = Vec::with_capacity(size + size / 4 + 4096);
    bytes.resize(size, 0);
    write_sections(&mut bytes, program, image, relocator)?;

    let mut writer = ElfWriter::new(program.machine, bytes);
    for output in &image.outputs {
        let header = ElfWriter::header(
            &output.name,
            output.addresses.end - output.addresses.start,
            output.alignment,
        );
        let sh_offset = output.addresses.start.min(image.file_end) - base;
        writer.describe(
            output.name.name.as_str(),
            SectionHeader {
                sh_addr: output.addresses.start,
                sh_offset,
                ..header
            },
        );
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
    writer.append_symbols(final_symbols(program, image), 1);
    let entry = image
        .locate(program, program.definition_of(program.entry))
        .0;
    writer.finish(elf::ET_EXEC, entry, &segments(image))
}
