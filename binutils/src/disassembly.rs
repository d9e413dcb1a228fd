//! `objdump -d`: instructions under their symbols, with the names of what they refer to.

use std::path::Path;

use callpipe_asm::{AssemblerService, Disassembled, InstructionSet, Object};
use callpipe_core::{Error, Name, Result, Sources};
use callpipe_link::{Executable, imported_names, relocate_debugging_sections};
use callpipe_load::SourceMap;
use object::elf;
use rustc_hash::FxHashMap;

use crate::file::{ElfFile, Place, Relocation, Section};
use crate::line;
use crate::objdump::{Options, Spelling, relocation_target, with_offset};

/// How many lines of comments and declarations are shown before a line that has code.
const CONTEXT: u32 = 5;

pub(crate) struct Disassembler<'a> {
    file: &'a ElfFile<'a>,
    options: &'a Options,
    instruction_set: &'a dyn InstructionSet,
    /// For each section, its labels in the order of their addresses.
    labels: Vec<Vec<(u64, String)>>,
    lines: Option<SourceMap<'a>>,
    /// What the line tables take the address of each section of an object to be.
    bases: FxHashMap<Name, u64>,
    sources: &'a Sources,
    /// The line that was shown last.
    current: Option<(String, u32)>,
    /// Each source file that has been looked for.
    texts: FxHashMap<String, Option<Text>>,
}

/// The lines of a source file, and the number of the furthest that has been shown.
struct Text {
    lines: Vec<String>,
    furthest: u32,
}

impl Text {
    fn read(path: &str, sources: &Sources) -> Option<Text> {
        let file = sources.read(Path::new(path), false).ok()?;
        let text = String::from_utf8_lossy(file.bytes());
        let lines = text.split('\n').map(|line| line.trim_end().into());
        Some(Text {
            lines: lines.collect(),
            furthest: 0,
        })
    }
}

impl Disassembler<'_> {
    /// Lists the sections with these numbers.
    pub fn run(
        file: &ElfFile,
        sections: &[usize],
        options: &Options,
        sources: &Sources,
        out: &mut String,
    ) -> Result<()> {
        let target = file.target()?;
        let (mut described, mut bases) = (None, FxHashMap::default());
        if options.parts.source || options.line_numbers {
            let mut bytes = file.bytes.to_vec();
            if file.kind == elf::ET_REL {
                let mut object = Object::from_elf(Name::new(file.name), &bytes)?;
                let starts = relocate_debugging_sections(&mut object, &target)?;
                bases.extend(object.sections.iter().map(|it| it.name.name).zip(starts));
                bytes = object.to_elf()?;
            }
            described = Some(Executable::foreign(file.name, bytes));
        }
        let mut disassembler = Disassembler {
            file,
            options,
            instruction_set: AssemblerService::of(&target)?,
            labels: labels(file),
            lines: (described.as_ref()).map(|it| SourceMap::of_files(vec![(it, 0)], sources)),
            bases,
            sources,
            current: None,
            texts: FxHashMap::default(),
        };
        let before = out.len();
        for &index in sections {
            disassembler.section(index, out);
        }
        match &options.parts.disassemble {
            Some(Some(name)) if out.len() == before => Err(Error::new(format!(
                "`{}` has no function `{name}`",
                file.name
            ))),
            _ => Ok(()),
        }
    }

    fn section(&mut self, index: usize, out: &mut String) {
        let section = &self.file.sections[index];
        let table = self.file.relocations_of(index);
        let mut relocations = Vec::from_iter(table.iter().flat_map(|table| &table.relocations));
        relocations.sort_by_key(|entry| entry.offset);
        let labels = self.labels[index].clone();
        let offset_of = |address: u64| (address - section.address) as usize;
        let mut has_heading = false;
        for (position, (start, name)) in labels.iter().enumerate() {
            if matches!(&self.options.parts.disassemble, Some(Some(only)) if only != name) {
                continue;
            }
            if !std::mem::replace(&mut has_heading, true) {
                line!(out, "\nDisassembly of section {}:", section.name);
            }
            line!(out, "\n{start:00$x} <{name}>:", self.file.digits());
            let next = labels.get(position + 1);
            let end = next.map_or(section.bytes.len(), |next| offset_of(next.0));
            let (mut offset, mut begun) = (offset_of(*start), None);
            while offset < end {
                let address = section.address.wrapping_add(offset as u64);
                let bytes = &section.bytes[offset..end];
                let (set, machine) = (self.instruction_set, self.file.machine);
                let mut instruction = set.disassemble(bytes, address, machine);
                instruction.target = instruction.target.or(begun);
                begun = set
                    .pair_target(bytes, address, machine)
                    .filter(|_| table.is_none());
                offset += instruction.length;
                let [first, last] = [address, address.saturating_add(instruction.length as u64)]
                    .map(|address| relocations.partition_point(|entry| entry.offset < address));
                self.source(section, address, out);
                let patches = table.map(|table| (table, &relocations[first..last]));
                self.instruction(index, address, &instruction, patches, out);
            }
        }
    }

    fn instruction(
        &self,
        section: usize,
        address: u64,
        instruction: &Disassembled,
        patches: Option<(&Section, &[&Relocation])>,
        out: &mut String,
    ) {
        let patch = patches.and_then(|(table, entries)| Some((table, *entries.first()?)));
        let is_exact = self.options.spellings.contains(&Spelling::NoAliases);
        let mut text = match is_exact || patch.is_some() && instruction.target.is_none() {
            true => instruction.exact_text.clone(),
            false => instruction.text.clone(),
        };
        // Until it is linked, only the relocation knows what an instruction refers to.
        let patched = patch.and_then(|(table, entry)| {
            let symbol = self.file.symbol_of(table, entry)?;
            let is_label = symbol.is_internal() && symbol.place == Place::Section(section);
            // x86-64 counts from the end of the instruction, which the addend makes up for.
            let habits = self.instruction_set.habits();
            let bias = match instruction.target.is_some() && !habits.patches_instructions {
                true => (address + instruction.length as u64 - entry.offset) as i64,
                false => 0,
            };
            (!is_label).then(|| with_offset(&symbol.name, entry.addend.wrapping_add(bias)))
        });
        let name = patched.or_else(|| self.name_of(instruction.target?, section));
        match (instruction.target, name) {
            (Some(target), Some(name)) => match text.strip_suffix(&format!("{target:#x}")) {
                Some(start) => text = format!("{start}{target:x} <{name}>"),
                None => text += &format!("        # {target:x} <{name}>"),
            },
            (None, Some(name)) => text += &format!("        # <{name}>"),
            (_, None) => {}
        }
        match self.options.no_show_raw_insn {
            true => line!(out, "{address:8x}:\t{text}"),
            false => line!(out, "{address:8x}:\t{:21}\t{text}", instruction.bits),
        }
        if self.options.parts.reloc
            && let Some((table, entries)) = patches
        {
            for entry in entries {
                let (kind, target) = (
                    self.file.relocation_name(entry),
                    relocation_target(self.file, table, entry),
                );
                line!(out, "\t\t\t{:x}: {kind}\t{target}", entry.offset);
            }
        }
    }

    /// The nearest label at or before an address that the section `own` refers to.
    fn name_of(&self, address: u64, own: usize) -> Option<String> {
        let index = match self.file.kind {
            elf::ET_REL => own,
            _ => self.file.section_at(address)?,
        };
        let labels = &self.labels[index];
        let (start, name) = labels[..labels.partition_point(|label| label.0 <= address)].last()?;
        Some(with_offset(name, (address - start) as i64))
    }

    /// Shows where the instruction at `address` comes from, if that is a new line.
    fn source(&mut self, section: &Section, address: u64, out: &mut String) {
        let Some(lines) = &self.lines else { return };
        let base = self.bases.get(&Name::new(&section.name)).unwrap_or(&0);
        let Some(place) = lines.line_at(base.wrapping_add(address)) else {
            return;
        };
        let (path, line) = (place.file.to_string(), place.line);
        if self.current.replace((path.clone(), line)) == Some((path.clone(), line)) {
            return;
        }
        let read = |path: &String| match self.options.parts.source {
            true => Text::read(path, self.sources),
            false => None,
        };
        let text = self.texts.entry(path.clone()).or_insert_with_key(read);
        if self.options.line_numbers || text.is_none() {
            line!(out, "{path}:{line}");
        }
        let Some(Text { lines, furthest }) = text else {
            return;
        };
        let first = (*furthest + 1).clamp(line.saturating_sub(CONTEXT).max(1), line.max(1));
        *furthest = line.max(*furthest);
        for text in lines.iter().take(line as usize).skip(first as usize - 1) {
            line!(out, "{text}");
        }
    }
}

/// For each section its labels, of which the first is at its start. An address has only one.
fn labels(file: &ElfFile) -> Vec<Vec<(u64, String)>> {
    let mut all = vec![Vec::new(); file.sections.len()];
    let tables = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].map(|kind| file.symbols(kind));
    let mut symbols = Vec::from_iter(tables.into_iter().flatten().filter(|it| !it.is_internal()));
    symbols.sort_by_key(|symbol| {
        (
            symbol.kind == elf::STT_NOTYPE,
            symbol.binding != elf::STB_GLOBAL,
        )
    });
    for (address, name) in imported_names(file.bytes) {
        if let Some(index) = file.section_at(address) {
            all[index].push((address, name.to_string()));
        }
    }
    for symbol in symbols {
        if let Place::Section(index) = symbol.place
            && let section = &file.sections[index]
            && symbol
                .value
                .checked_sub(section.address)
                .is_some_and(|it| it < section.size)
        {
            all[index].push((symbol.value, symbol.name.to_string()));
        }
    }
    for (labels, section) in all.iter_mut().zip(&file.sections) {
        labels.push((section.address, section.name.to_string()));
        labels.sort_by_key(|label| label.0);
        labels.dedup_by_key(|label| label.0);
    }
    all
}
