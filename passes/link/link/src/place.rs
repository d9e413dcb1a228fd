//! Gathers the output sections into segments, and gives everything an address.
//!
//! There are two segments. The first is the file's headers, the code and the constants; the second,
//! which starts on a new page, is the variables, ending with those that start as zeros and take no
//! room in the file. A byte's offset in the file is its address minus the base address,
//! unless options fix the address of a segment; that one then starts at the file's next free page.
//! Debugging sections are never loaded, so each counts its addresses from zero.

use std::ops::Range;

use callpipe_asm::SymbolKind;
use callpipe_asm::object::{Definition, ElfWriter, Symbol};
use callpipe_core::{Error, Result};
use rustc_hash::FxHashMap;

use crate::arrange::{Arrangement, OutputSection, Rank};
use crate::indirect::GOT;
use crate::program::{File, Program, SectionId, SymbolId};
use crate::segments::most_segments;
use crate::synthesize::{Boundary, Landmark};
use crate::{Addresses, Conventions, GotEntry, LinkOptions, Region};

const MAX_FILE_SIZE: u64 = 1 << 30;

/// Where an input section is.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub output: usize,
    pub address: u64,
    pub region: Region,
}

/// The shape of the executable.
pub(crate) struct Image {
    pub conventions: Conventions,
    pub outputs: Vec<OutputSection>,
    /// The debugging sections, which are numbered after `outputs`.
    pub unloaded: Vec<OutputSection>,
    /// For each file and section, if it is kept.
    pub placements: Vec<Vec<Option<Placement>>>,
    /// The end of the pages that the loader makes read-only once it has written them, if any.
    pub relro_end: Option<u64>,
    pub read_only_end: u64,
    /// The first segment starts here: at the file's headers, unless the code has a fixed address.
    pub read_only_start: u64,
    pub data: Range<u64>,
    /// The end of what the file holds.
    pub file_end: u64,
    /// Whether every segment can be read, written and run.
    pub is_unprotected: bool,
    pub has_executable_stack: bool,
    /// The values of the symbols that the linker defines.
    boundaries: FxHashMap<SymbolId, u64>,
    global_pointer: Option<u64>,
    thread_local_start: u64,
    thread_pointer: u64,
    got: u64,
    code_alignment: u64,
    has_relro: bool,
    text_address: Option<u64>,
    data_address: Option<u64>,
}

impl Image {
    /// Places the sections with the sizes that they have now.
    pub fn new(
        program: &Program,
        arrangement: &Arrangement,
        boundaries: &[Boundary],
        mut conventions: Conventions,
        options: &LinkOptions,
    ) -> Result<Image> {
        if program.output.is_position_independent() {
            conventions.base_address = 0;
        }
        let none = |file: &File| vec![None; file.object.sections.len()];
        let mut image = Image {
            conventions,
            outputs: arrangement.loaded.clone(),
            unloaded: arrangement.unloaded.clone(),
            placements: program.files.iter().map(none).collect(),
            relro_end: None,
            read_only_end: 0,
            read_only_start: options.text_address.unwrap_or(conventions.base_address),
            data: 0..0,
            file_end: 0,
            boundaries: FxHashMap::default(),
            global_pointer: None,
            thread_local_start: 0,
            thread_pointer: 0,
            got: 0,
            code_alignment: 0,
            has_relro: options.relro && program.output.is_dynamic(),
            is_unprotected: options.unprotected,
            has_executable_stack: options.executable_stack,
            text_address: options.text_address,
            data_address: options.data_address,
        };
        image.code_alignment = image.alignment_of(Rank::Code..=Rank::Code);
        for (index, output) in (image.outputs.len()..).zip(&mut image.unloaded) {
            for &(file, input) in &output.inputs {
                let address = output.addresses.end;
                image.placements[file][input] = Some(Placement {
                    output: index,
                    address,
                    region: Region::Other,
                });
                output.addresses.end += program.section((file, input)).bytes.len() as u64;
            }
        }
        image.assign_addresses(program, boundaries)?;
        Ok(image)
    }

    pub fn output(&self, name: &str) -> Option<&OutputSection> {
        self.outputs
            .iter()
            .find(|output| output.name.name.as_str() == name)
    }

    /// The address of a section that is in the program.
    pub fn address_of(&self, (file, index): SectionId) -> u64 {
        self.placements[file][index]
            .expect("every input has been placed")
            .address
    }

    /// Where the byte at an address is in the file.
    pub fn file_offset(&self, address: u64) -> u64 {
        let page_size = self.conventions.page_size;
        match self.data_address {
            Some(data) if address > self.read_only_end && address >= data => {
                let start = self.file_offset(self.read_only_end);
                start.next_multiple_of(page_size) + (address - data)
            }
            _ => address - self.read_only_start + self.text_address.map_or(0, |_| page_size),
        }
    }

    /// Checks the addresses that options have fixed.
    fn check_fixed_addresses(&self, program: &Program) -> Result<()> {
        let page_size = self.conventions.page_size;
        for address in self.text_address.into_iter().chain(self.data_address) {
            let why = if program.output.is_dynamic() || program.output.is_position_independent() {
                "the program is not static".into()
            } else if !address.is_multiple_of(page_size) {
                format!("that is no multiple of the page size, {page_size}")
            } else if address > u32::MAX.into() {
                "a fixed address has at most 32 bits".into()
            } else {
                continue;
            };
            let message = format!("cannot place a segment at {address:#x}: {why}");
            return Err(Error::new(message));
        }
        Ok(())
    }

    pub fn ranked(
        &self,
        ranks: std::ops::RangeInclusive<Rank>,
    ) -> impl DoubleEndedIterator<Item = &OutputSection> {
        self.outputs
            .iter()
            .filter(move |output| ranks.contains(&output.rank))
    }

    pub fn alignment_of(&self, ranks: std::ops::RangeInclusive<Rank>) -> u64 {
        self.ranked(ranks)
            .map(|output| output.alignment)
            .max()
            .unwrap_or(1)
    }

    /// Places the output sections of some ranks one after another, and gives the end.
    fn place(
        &mut self,
        ranks: std::ops::RangeInclusive<Rank>,
        mut address: u64,
        program: &Program,
    ) -> u64 {
        for (index, output) in self
            .outputs
            .iter_mut()
            .enumerate()
            .filter(|(_, output)| ranks.contains(&output.rank))
        {
            let region = match output.rank {
                Rank::Code => Region::Code,
                Rank::Tables | Rank::Data | Rank::SmallData | Rank::SmallZeros | Rank::Zeros => {
                    Region::Data
                }
                _ => Region::Other,
            };
            address = address.next_multiple_of(output.alignment);
            output.addresses.start = address;
            for &(file, input) in &output.inputs {
                let section = &program.files[file].object.sections[input];
                address = address.next_multiple_of(section.alignment.into());
                self.placements[file][input] = Some(Placement {
                    output: index,
                    address,
                    region,
                });
                address += u64::from(section.size);
            }
            output.addresses.end = address;
        }
        address
    }

    /// Gives an address to every section and to the symbols that the linker defines.
    fn assign_addresses(&mut self, program: &Program, boundaries: &[Boundary]) -> Result<()> {
        let Conventions {
            base_address,
            page_size,
            ..
        } = self.conventions;
        self.check_fixed_addresses(program)?;
        let headers = ElfWriter::headers_size(program.machine, most_segments(self, program));
        let code_start = self.text_address.unwrap_or(base_address + headers);
        let code_end = self.place(Rank::Code..=Rank::Code, code_start, program);
        self.read_only_end = self.place(Rank::Constants..=Rank::Constants, code_end, program);
        // With the segment as aligned as anything in it, no distance within it depends on the code.
        let data_start = self.read_only_end.next_multiple_of(
            self.alignment_of(Rank::ThreadData..=Rank::Zeros)
                .max(page_size),
        );
        let data_start = match self.data_address {
            Some(fixed) if fixed < self.read_only_end => {
                let end = self.read_only_end;
                let message = format!("the code reaches {end:#x}, past the data at {fixed:#x}");
                return Err(Error::new(message));
            }
            fixed => fixed.unwrap_or(data_start),
        };
        self.thread_local_start = data_start;
        let thread_data_end = self.place(Rank::ThreadData..=Rank::ThreadData, data_start, program);
        // Only the threads' copies of these zeros exist, so what follows may overlap them.
        let thread_end = self.place(
            Rank::ThreadZeros..=Rank::ThreadZeros,
            thread_data_end,
            program,
        );
        self.thread_pointer = match self.conventions.thread_pointer_is_at_end {
            true => {
                thread_end.next_multiple_of(self.alignment_of(Rank::ThreadData..=Rank::ThreadZeros))
            }
            false => data_start,
        };
        let tables_end = self.place(Rank::Tables..=Rank::Tables, thread_data_end, program);
        self.got = self
            .output(GOT)
            .map_or(data_start, |got| got.addresses.start);
        self.relro_end = self
            .has_relro
            .then(|| tables_end.next_multiple_of(page_size));
        let small_start = self.place(
            Rank::Data..=Rank::Data,
            self.relro_end.unwrap_or(tables_end),
            program,
        );
        self.file_end = self.place(Rank::SmallData..=Rank::SmallData, small_start, program);
        self.data = data_start..self.place(Rank::SmallZeros..=Rank::Zeros, self.file_end, program);
        if self.file_offset(self.file_end) > MAX_FILE_SIZE {
            return Err(Error::new(
                "the code and data of a program are limited to 1 GiB",
            ));
        } else if !program.machine.is_64_bit && self.data.end > u32::MAX.into() {
            return Err(Error::new(
                "the program does not fit in a 32-bit address space",
            ));
        }

        for &Boundary { name, landmark } in boundaries {
            let output = |name| self.outputs.iter().find(|output| output.name.name == name);
            let value = match landmark {
                Landmark::StartOf(name) => {
                    output(name).map_or(data_start, |output| output.addresses.start)
                }
                Landmark::EndOf(name) => {
                    output(name).map_or(data_start, |output| output.addresses.end)
                }
                Landmark::FileHeader => base_address,
                Landmark::EndOfCode => code_end,
                Landmark::StartOfData => data_start,
                Landmark::EndOfFileData => self.file_end,
                Landmark::End => self.data.end,
                Landmark::GlobalPointer => {
                    // It reaches the small data, and as much else as it can.
                    let reach = self
                        .conventions
                        .global_pointer
                        .map_or(0, |(_, reach)| reach);
                    let value = (small_start + reach)
                        .min((data_start + reach).max(self.data.end.saturating_sub(reach)));
                    // The register is the executable's, and as in GNU ld only a fixed one uses it.
                    self.global_pointer =
                        (!program.output.is_position_independent()).then_some(value);
                    value
                }
            };
            self.boundaries
                .extend(program.definition_of(name).map(|id| (id, value)));
        }
        Ok(())
    }

    /// The address of a definition. It is zero if its section has been left out.
    #[inline]
    pub fn locate(&self, program: &Program, id: Option<SymbolId>) -> (u64, Region) {
        let located = id.and_then(|id| match program.symbol(id) {
            symbol if symbol.definition == Definition::Absolute => Some((
                *self.boundaries.get(&id).unwrap_or(&symbol.value),
                Region::Other,
            )),
            symbol => {
                let placement = self.placements[id.file as usize][symbol.section()?]?;
                Some((
                    placement.address.wrapping_add(symbol.value),
                    placement.region,
                ))
            }
        });
        located.unwrap_or((0, Region::Other))
    }

    /// A symbol as the output's tables have it, unless its section has been left out.
    pub fn final_symbol(&self, program: &Program, id: SymbolId) -> Option<Symbol> {
        let mut symbol = *program.symbol(id);
        if let Some(section) = symbol.section() {
            symbol.definition =
                Definition::Section(self.placements[id.file as usize][section]?.output as u32);
            let start = if symbol.kind == SymbolKind::ThreadLocal {
                self.thread_local_start
            } else {
                0
            };
            symbol.value = self.locate(program, Some(id)).0.wrapping_sub(start);
        } else if let Some(&value) = self.boundaries.get(&id) {
            symbol.value = value;
        }
        Some(symbol)
    }

    /// The address of each symbol of a file.
    pub fn locate_symbols(&self, program: &Program, file: usize) -> Vec<(u64, Region)> {
        let count = program.files[file].object.symbols.len() as u32;
        (0..count)
            .map(|index| self.locate(program, program.definition(file, index)))
            .collect()
    }

    pub fn thread_local_start(&self) -> u64 {
        self.thread_local_start
    }

    pub fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    /// What the target needs to know to relax or relocate a section.
    pub fn addresses<'a>(
        &self,
        placement: Placement,
        machine: callpipe_asm::object::Machine,
        symbols: &'a [(u64, Region)],
        got_slot: &'a (dyn Fn(u32, GotEntry) -> Option<u64> + Sync),
    ) -> Addresses<'a> {
        Addresses {
            section: placement.address,
            region: placement.region,
            machine,
            global_pointer: self.global_pointer,
            thread_local_start: self.thread_local_start,
            thread_pointer: self.thread_pointer,
            got: self.got,
            slack: self.code_alignment,
            symbols,
            got_slot,
        }
    }
}
