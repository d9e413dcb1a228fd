//! Gathers the output sections into segments, and gives everything an address.
//!
//! Debugging sections are never loaded, so each counts its addresses from zero.

mod scripted;
mod usual;

use std::ops::Range;

use callpipe_asm::SymbolKind;
use callpipe_asm::object::{Definition, Symbol};
use callpipe_core::{Error, Name, Result};
use object::elf;
use rustc_hash::FxHashMap;

use crate::arrange::{Arrangement, OutputSection, Rank, output_name};
use crate::indirect::GOT;
use crate::program::{File, Program, SectionId, SymbolId};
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

/// A segment that is loaded.
pub(crate) struct Load {
    pub addresses: Range<u64>,
    /// The address at which the zeros start that the file does not hold.
    pub file_end: u64,
    pub offset: u64,
    /// Where it is first put, if start-up code is to copy it from there.
    pub load_address: u64,
    pub flags: elf::ProgramFlags,
}

/// The places in a layout that the linker's own symbols name.
struct Landmarks {
    header: u64,
    code_end: u64,
    data: Range<u64>,
    file_end: u64,
    thread_local: Range<u64>,
    global_pointer: u64,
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
    /// In the order of their addresses, which is also that of the file.
    pub loads: Vec<Load>,
    /// What a script puts between the inputs: bytes to repeat over these addresses.
    pub patterns: Vec<(Range<u64>, Vec<u8>)>,
    /// What the script objects to. That may pass once relaxation has made the code smaller.
    pub script_error: Option<Error>,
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
    /// Under a script, the only inputs that are relaxed: an output section, and positions in it.
    relaxed_run: Option<(usize, Range<usize>)>,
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
        if let Some(size) = options.page_size {
            if !size.is_power_of_two() || size > MAX_FILE_SIZE {
                return Err(Error::new(format!("{size} cannot be the size of a page")));
            }
            conventions.page_size = size;
        }
        let none = |file: &File| vec![None; file.object.sections.len()];
        let mut image = Image {
            conventions,
            outputs: arrangement.loaded.clone(),
            unloaded: arrangement.unloaded.clone(),
            placements: program.files.iter().map(none).collect(),
            relro_end: None,
            loads: Vec::new(),
            patterns: Vec::new(),
            script_error: None,
            boundaries: FxHashMap::default(),
            global_pointer: None,
            thread_local_start: 0,
            thread_pointer: 0,
            got: 0,
            code_alignment: 0,
            is_unprotected: options.unprotected,
            has_executable_stack: options.executable_stack,
            relaxed_run: arrangement.longest_run_of_code(program),
        };
        let code = image.outputs.iter().filter(|output| output.name.is_code());
        image.code_alignment = code.map(|output| output.alignment).max().unwrap_or(1);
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
        let (script, steps) = (arrangement.script, &arrangement.steps);
        let landmarks = if script.has_sections {
            image.run_script(script, steps, program)?;
            let finished = image.finish_scripted_layout(program);
            finished.map_err(|error| image.script_error.take().unwrap_or(error))?
        } else {
            image.lay_out_as_usual(program, options)?
        };
        image.name_landmarks(&landmarks, boundaries, program);
        if script.has_sections {
            // The script decides the distances among the variables, so none can be counted on.
            image.global_pointer = None;
        } else {
            image.run_script(script, steps, program)?;
        }
        if image.file_size() > MAX_FILE_SIZE {
            return Err(Error::new(
                "the code and data of a program are limited to 1 GiB",
            ));
        } else if !program.machine.is_64_bit && landmarks.data.end > u32::MAX.into() {
            return Err(Error::new(
                "the program does not fit in a 32-bit address space",
            ));
        }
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

    /// Where the byte at an address is in the file. Zeros that it does not hold are at their start.
    pub fn file_offset(&self, address: u64) -> u64 {
        let after = self
            .loads
            .partition_point(|load| load.addresses.start <= address);
        self.loads[..after].last().map_or(0, |load| {
            (load.offset).saturating_add(address.min(load.file_end) - load.addresses.start)
        })
    }

    /// The size of the part of the file that is loaded.
    pub fn file_size(&self) -> u64 {
        self.file_offset(u64::MAX)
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

    /// Gives their values to the symbols that the linker defines.
    fn name_landmarks(
        &mut self,
        landmarks: &Landmarks,
        boundaries: &[Boundary],
        program: &Program,
    ) {
        let Landmarks {
            data, thread_local, ..
        } = landmarks;
        self.thread_local_start = thread_local.start;
        self.thread_pointer = match self.conventions.thread_pointer_is_at_end {
            true => (thread_local.end)
                .next_multiple_of(self.alignment_of(Rank::ThreadData..=Rank::ThreadZeros)),
            false => thread_local.start,
        };
        self.got = self.address_of(program.own_section(GOT));
        for &Boundary { name, landmark } in boundaries {
            let extent = |name| {
                self.extent_of(name, program)
                    .unwrap_or(data.start..data.start)
            };
            let value = match landmark {
                Landmark::StartOf(name) => extent(name).start,
                Landmark::EndOf(name) => extent(name).end,
                Landmark::FileHeader => landmarks.header,
                Landmark::EndOfCode => landmarks.code_end,
                Landmark::StartOfData => data.start,
                Landmark::EndOfFileData => landmarks.file_end,
                Landmark::End => data.end,
                Landmark::GlobalPointer => {
                    // The register is the executable's, and as in GNU ld only a fixed one uses it.
                    let is_fixed = !program.output.is_position_independent();
                    self.global_pointer = is_fixed.then_some(landmarks.global_pointer);
                    landmarks.global_pointer
                }
            };
            self.boundaries
                .extend(program.definition_of(name).map(|id| (id, value)));
        }
    }

    /// Where the inputs are that usually make up the section `name`, which a script may have renamed.
    fn extent_of(&self, name: Name, program: &Program) -> Option<Range<u64>> {
        if let Some(output) = self.output(name.as_str()) {
            return Some(output.addresses.clone());
        }
        let inputs = self.outputs.iter().flat_map(|output| &output.inputs);
        let inputs = inputs
            .filter(|&&id| output_name(program.section(id).name.name.as_str()) == name.as_str());
        let extents = inputs.map(|&id| {
            self.address_of(id)..self.address_of(id) + u64::from(program.section(id).size)
        });
        extents.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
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
