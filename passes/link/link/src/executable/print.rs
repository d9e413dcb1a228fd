//! The text and JSON forms of an executable.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use callpipe_asm::object::listing::{
    Labels, Listing, describe_relocation, print_table, symbols_to_json,
};
use callpipe_asm::object::{Section, Symbol, SymbolName, read_elf};
use callpipe_asm::{AssemblerService, Object, Patch};
use callpipe_core::{Json, Name, Printer, Target};
use rustc_hash::FxHashMap;
use serde_json::json;

use super::{Executable, LinkMap};
use crate::Interface;
use crate::program::Author;

/// An input section at its place in the executable.
struct Piece<'a> {
    file: usize,
    index: usize,
    author: Author,
    object: &'a Object,
    section: &'a Section,
    address: u64,
}

/// A relocation as people read it.
struct Applied<'a> {
    patch: Patch<'a>,
    kind: String,
    symbol: String,
    /// The bits of its place.
    before: String,
    after: String,
    in_library: bool,
}

impl LinkMap {
    fn pieces<'a>(&'a self, inputs: &'a [(usize, usize)]) -> impl Iterator<Item = Piece<'a>> {
        let pieces = inputs.iter().filter_map(|&(file, index)| {
            let (author, object) = (
                self.program.files[file].author,
                &self.program.files[file].object,
            );
            let address = self.image.placements[file][index]?.address;
            Some(Piece {
                file,
                index,
                author,
                object,
                section: &object.sections[index],
                address,
            })
        });
        pieces.filter(|piece| piece.section.size > 0)
    }

    fn shown_pieces(&self, folds: bool) -> impl Iterator<Item = Piece<'_>> {
        let pieces = self
            .image
            .outputs
            .iter()
            .flat_map(|output| self.pieces(&output.inputs));
        pieces.filter(move |piece| !(folds && piece.author == Author::EmbeddedLibrary))
    }

    /// The bytes of a piece after relocation.
    fn final_bytes<'a>(&self, piece: &Piece<'a>, file: &'a [u8]) -> &'a [u8] {
        let placement = self.image.placements[piece.file][piece.index];
        if placement.is_some_and(|it| self.image.outputs[it.output].name.is_zero_filled()) {
            return &piece.section.bytes;
        }
        let start = self.image.file_offset(piece.address) as usize;
        file.get(start..start + piece.section.bytes.len())
            .unwrap_or_default()
    }

    fn print_map(&self, out: &mut Printer) -> fmt::Result {
        let mut rows = Vec::new();
        let row = |address: u64, size: u64, section: String, from: String| {
            [format!("{address:#x}"), size.to_string(), section, from]
        };
        for output in self
            .image
            .outputs
            .iter()
            .filter(|output| !output.addresses.is_empty())
        {
            let addresses = &output.addresses;
            rows.push(row(
                addresses.start,
                addresses.end - addresses.start,
                output.name.name.to_string(),
                String::new(),
            ));
            let pieces: Vec<_> = self.pieces(&output.inputs).collect();
            let is_folded = |piece: &Piece| out.folds() && piece.author == Author::EmbeddedLibrary;
            for group in pieces.chunk_by(|first, second| is_folded(first) && is_folded(second)) {
                let (first, last) = (&group[0], &group[group.len() - 1]);
                let size = last.address + u64::from(last.section.size) - first.address;
                rows.push(match is_folded(first) {
                    true => row(first.address, size, "  ...".into(), "the C library".into()),
                    false => row(
                        first.address,
                        size,
                        format!("  {}", first.section.name.name),
                        first.object.name.to_string(),
                    ),
                });
            }
        }
        writeln!(out, "\nlink map")?;
        print_table(["address", "size", "section", "from"], &rows, out)?;
        if self.bytes_saved > 0 {
            writeln!(out, "  relaxation deleted {} bytes", self.bytes_saved)?;
        }
        Ok(())
    }

    /// What the C library's code has no say in. It decides every address, and through relaxation
    /// even the sizes of the other pieces.
    fn print_outline(&self, out: &mut Printer) -> fmt::Result {
        let (mut sections, mut references) = (Vec::new(), BTreeSet::new());
        for output in &self.image.outputs {
            let pieces = self.pieces(&output.inputs);
            for piece in pieces.filter(|piece| piece.author == Author::User) {
                let names = [output.name.name, piece.section.name.name, piece.object.name];
                sections.push(names.map(|name| name.to_string()));
                for relocation in &piece.section.relocations {
                    let definer = match self.program.definition(piece.file, relocation.symbol) {
                        Some(id) if id.file as usize == piece.file => continue,
                        Some(id) => &self.program.files[id.file as usize],
                        None => continue,
                    };
                    references.insert([
                        piece.object.name.to_string(),
                        (piece.object.symbols[relocation.symbol as usize].name).to_string(),
                        match definer.author {
                            Author::User => definer.object.name.to_string(),
                            Author::EmbeddedLibrary => "the C library".into(),
                            Author::Linker => "the linker".into(),
                        },
                    ]);
                }
            }
        }
        writeln!(out, "\nlink map, without the C library")?;
        print_table(["section", "holds", "from"], &sections, out)?;
        if references.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nreferences between files")?;
        print_table(["from", "symbol", "to"], &Vec::from_iter(references), out)
    }

    fn applied<'a>(&'a self, file: &'a [u8], target: &Target, folds: bool) -> Vec<Applied<'a>> {
        let instruction_set = AssemblerService::of_artifact(target);
        let mut all = Vec::new();
        for piece in self.shown_pieces(folds) {
            let Piece {
                object, section, ..
            } = piece;
            let holds_instructions =
                section.name.is_code() && instruction_set.habits().patches_instructions;
            let relocations = section.relocations.iter().filter(|relocation| {
                relocation.kind != 0 && !instruction_set.is_relaxation_marker(relocation.kind)
            });
            for relocation in relocations {
                let (offset, address) = (
                    relocation.offset as usize,
                    piece.address + u64::from(relocation.offset),
                );
                let (before, after) = (
                    &section.bytes[offset..],
                    &self.final_bytes(&piece, file)[offset..],
                );
                let length = instruction_set
                    .relocation_size(relocation.kind)
                    .min(before.len());
                let show = |mut bytes: &[u8]| {
                    let mut words = Vec::new();
                    while holds_instructions && !bytes.is_empty() {
                        let instruction =
                            instruction_set.disassemble(bytes, address, object.machine);
                        words.push(instruction.bits);
                        bytes = &bytes[instruction.length..];
                    }
                    words.join(" ")
                        + &bytes
                            .iter()
                            .rev()
                            .map(|byte| format!("{byte:02x}"))
                            .collect::<String>()
                };
                let (kind, target) =
                    describe_relocation(relocation, &object.symbols, instruction_set);
                let value = self
                    .image
                    .locate(
                        &self.program,
                        self.program.definition(piece.file, relocation.symbol),
                    )
                    .0;
                all.push(Applied {
                    patch: Patch {
                        kind: relocation.kind,
                        address,
                        value: value.wrapping_add_signed(relocation.addend),
                        after: &after[..length],
                    },
                    kind,
                    symbol: target,
                    before: show(&before[..length]),
                    after: show(&after[..length]),
                    in_library: piece.author == Author::EmbeddedLibrary,
                });
            }
        }
        all
    }

    fn relocations_to_json(&self, file: &[u8], target: &Target) -> Json {
        let all = self.applied(file, target, false);
        let mut patches = Vec::from_iter(all.iter().map(|applied| applied.patch));
        patches.sort_by_key(|patch| patch.address);
        let describe = |applied: &Applied| {
            json!({
                "address": applied.patch.address,
                "type": applied.kind,
                "symbol": applied.symbol,
                "value": applied.patch.value,
                "before": applied.before,
                "after": applied.after,
                "working": AssemblerService::of_artifact(target).explain_patch(&applied.patch, &patches),
                "in_library": applied.in_library,
            })
        };
        all.iter().map(describe).collect()
    }

    fn print_relocations(&self, file: &[u8], out: &mut Printer) -> fmt::Result {
        let row = |applied: Applied| {
            [
                format!("{:#x}", applied.patch.address),
                applied.kind,
                applied.symbol,
                format!("{:#x}", applied.patch.value),
                applied.before,
                applied.after,
            ]
        };
        let all = self.applied(file, out.target(), out.folds());
        let rows = Vec::from_iter(all.into_iter().map(row));
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nrelocations")?;
        print_table(
            ["address", "type", "symbol", "value", "before", "after"],
            &rows,
            out,
        )
    }

    fn print_contents(
        &self,
        file: &[u8],
        name_of: &dyn Fn(u64) -> Option<Name>,
        out: &mut Printer,
    ) -> fmt::Result {
        let mut labels = FxHashMap::default();
        // The loader's tables have been shown in a better form than bytes.
        let is_table = |piece: &Piece| {
            self.program.output.is_dynamic()
                && piece.author == Author::Linker
                && !piece.section.name.is_code()
        };
        for piece in self
            .shown_pieces(out.folds())
            .filter(|piece| !is_table(piece))
        {
            let labels = labels.entry(piece.file).or_insert_with(|| {
                let at_address = |symbol: &Symbol| {
                    let start = self.image.placements[piece.file][symbol.section()?]?.address;
                    Some(Symbol {
                        value: start.wrapping_add(symbol.value),
                        ..*symbol
                    })
                };
                let symbols: Vec<_> = piece
                    .object
                    .listed_symbols()
                    .filter_map(at_address)
                    .collect();
                Labels::by_section(symbols.iter(), piece.object.sections.len())
            });
            writeln!(
                out,
                "\nsection {} of {}",
                piece.section.name.name, piece.object.name
            )?;
            let section = Section {
                bytes: self.final_bytes(&piece, file).to_vec(),
                relocations: Vec::new(),
                origins: piece.section.origins.clone(),
                ..*piece.section
            };
            let listing = Listing {
                section: &section,
                address: piece.address,
                machine: piece.object.machine,
                symbols: &[],
            };
            listing.print(&mut labels[piece.index], name_of, out)?;
        }
        Ok(())
    }
}

fn entry_point(file: &Object, bytes: &[u8]) -> u64 {
    let field = &bytes[24..if file.machine.is_64_bit { 32 } else { 28 }];
    field
        .iter()
        .rev()
        .fold(0, |entry, &byte| entry << 8 | u64::from(byte))
}

pub(super) fn print(executable: &Executable, kind: &str, out: &mut Printer) -> fmt::Result {
    writeln!(out, "{kind} {}", executable.name)?;
    if let Some(map) = &executable.map
        && out.is_snapshot()
        && (map.shown_pieces(false)).any(|piece| piece.author == Author::EmbeddedLibrary)
    {
        return map.print_outline(out);
    }
    let Ok((file, addresses)) = read_elf(Name::new(&executable.name), &executable.bytes) else {
        return writeln!(out, "  its table of sections is damaged");
    };
    let named = file
        .symbols
        .iter()
        .filter(|symbol| symbol.section().is_some() && symbol.is_worth_keeping());
    let names: FxHashMap<_, _> = named
        .filter_map(|symbol| {
            if let SymbolName::Named(name) = symbol.name {
                Some((symbol.value, name))
            } else {
                None
            }
        })
        .chain(super::imported_names(&executable.bytes))
        .collect();
    let name_of = |address| names.get(&address).copied();
    let entry = entry_point(&file, &executable.bytes);
    if entry != 0 {
        let name = name_of(entry).map(|name| format!(" <{name}>"));
        writeln!(out, "entry point {entry:#x}{}", name.unwrap_or_default())?;
    }
    if let Ok(interface) = Interface::read(&executable.name, &executable.bytes) {
        interface.print(out)?;
    }
    if let Some(map) = &executable.map {
        map.print_map(out)?;
        map.print_relocations(&executable.bytes, out)?;
        return map.print_contents(&executable.bytes, &name_of, out);
    }

    let mut labels = Labels::by_section(file.listed_symbols(), file.sections.len());
    for (index, section) in file
        .sections
        .iter()
        .enumerate()
        .filter(|(_, section)| section.name.is_allocated() && section.size > 0)
    {
        writeln!(
            out,
            "\nsection {} ({}, {} bytes)",
            section.name.name,
            section.name.describe(),
            section.size
        )?;
        Listing {
            section,
            address: addresses[index],
            machine: file.machine,
            symbols: &[],
        }
        .print(&mut labels[index], &name_of, out)?;
    }
    Ok(())
}

pub(super) fn to_json(executable: &Executable, target: &Target) -> Json {
    let Ok((file, addresses)) = read_elf(Name::new(&executable.name), &executable.bytes) else {
        return json!({ "name": executable.name });
    };
    let sections = file.sections.iter().zip(addresses).map(|(section, address)| {
        json!({ "name": section.name.name, "flags": section.name.flag_letters(), "address": address, "size": section.size })
    });
    let inputs = executable.map.iter().flat_map(|map| map.shown_pieces(false)).map(|piece| {
        json!({ "file": piece.object.name, "section": piece.section.name.name, "address": piece.address, "size": piece.section.size, "in_library": piece.author == Author::EmbeddedLibrary })
    });
    let mut json = json!({
        "name": executable.name,
        "entry": entry_point(&file, &executable.bytes),
        "sections": sections.collect::<Json>(),
        "inputs": inputs.collect::<Json>(),
        "symbols": symbols_to_json(&file.symbols),
    });
    if let Some(map) = &executable.map {
        json["relocations"] = map.relocations_to_json(&executable.bytes, target);
    }
    if let Ok(interface) = Interface::read(&executable.name, &executable.bytes) {
        json["dynamic"] = interface.to_json();
    }
    json
}
