//! The layout of a program that has no script.
//!
//! There are two segments. The first is the file's headers, the code and the constants; the second,
//! which starts on a new page, is the variables, ending with those that start as zeros and take no
//! room in the file. A byte's offset in the file is its address minus the base address,
//! unless options fix the address of a segment; that one then starts in the file's next free page.

use std::ops::RangeInclusive;

use callpipe_asm::object::ElfWriter;
use callpipe_core::{Error, Result};
use object::elf;

use super::{Image, Landmarks, Load, Placement};
use crate::arrange::Rank;
use crate::program::Program;
use crate::segments::most_segments;
use crate::{LinkOptions, Region};

/// Checks the addresses that options have fixed.
fn check_fixed_addresses(program: &Program, options: &LinkOptions, page_size: u64) -> Result<()> {
    for address in options.text_address.into_iter().chain(options.data_address) {
        let why = if program.output.is_dynamic() {
            "the program is not static".into()
        } else if options.data_address == Some(address) && !address.is_multiple_of(page_size) {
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

impl Image {
    /// Places the output sections of some ranks one after another, and gives the end.
    fn place(&mut self, ranks: RangeInclusive<Rank>, mut address: u64, program: &Program) -> u64 {
        let outputs = self.outputs.iter_mut().enumerate();
        for (index, output) in outputs.filter(|(_, output)| ranks.contains(&output.rank)) {
            let region = match output.rank {
                Rank::Code => Region::Code,
                Rank::Constants | Rank::ThreadData | Rank::ThreadZeros => Region::Other,
                _ => Region::Data,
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

    pub(super) fn lay_out_as_usual(
        &mut self,
        program: &Program,
        options: &LinkOptions,
    ) -> Result<Landmarks> {
        let (base, page_size) = (self.conventions.base_address, self.conventions.page_size);
        check_fixed_addresses(program, options, page_size)?;
        let headers = ElfWriter::headers_size(program.machine, most_segments(self, program, 2));
        let code_start = options.text_address.unwrap_or(base + headers);
        let code_end = self.place(Rank::Code..=Rank::Code, code_start, program);
        let read_only_end = self.place(Rank::Constants..=Rank::Constants, code_end, program);
        // With the segment as aligned as anything in it, no distance within it depends on the code.
        let alignment = self
            .alignment_of(Rank::ThreadData..=Rank::Zeros)
            .max(page_size);
        let data_start = match options.data_address {
            Some(fixed) if fixed < read_only_end => {
                let message =
                    format!("the code reaches {read_only_end:#x}, past the data at {fixed:#x}");
                return Err(Error::new(message));
            }
            fixed => fixed.unwrap_or(read_only_end.next_multiple_of(alignment)),
        };
        let thread_data_end = self.place(Rank::ThreadData..=Rank::ThreadData, data_start, program);
        // Only the threads' copies of these zeros exist, so what follows may overlap them.
        let thread_end = self.place(
            Rank::ThreadZeros..=Rank::ThreadZeros,
            thread_data_end,
            program,
        );
        let tables_end = self.place(Rank::Tables..=Rank::Tables, thread_data_end, program);
        let has_relro = options.relro && program.output.is_dynamic();
        self.relro_end = has_relro.then(|| tables_end.next_multiple_of(page_size));
        let small_start = self.place(
            Rank::Data..=Rank::Data,
            self.relro_end.unwrap_or(tables_end),
            program,
        );
        let file_end = self.place(Rank::SmallData..=Rank::SmallData, small_start, program);
        let end = self.place(Rank::SmallZeros..=Rank::Zeros, file_end, program);

        let (start, offset) = match options.text_address {
            Some(fixed) => (fixed, page_size + fixed % page_size),
            None => (base, 0),
        };
        let code = Load {
            addresses: start..read_only_end,
            file_end: read_only_end,
            offset,
            load_address: start,
            flags: elf::PF_R | elf::PF_X,
        };
        let has_code =
            (self.ranked(Rank::Tables..=Rank::Zeros)).any(|output| output.name.is_code());
        let data = Load {
            addresses: data_start..end,
            file_end,
            offset: match options.data_address {
                Some(_) => (offset + (read_only_end - start)).next_multiple_of(page_size),
                None => offset + (data_start - start),
            },
            load_address: data_start,
            flags: elf::PF_R | elf::PF_W | if has_code { elf::PF_X } else { elf::PF_R },
        };
        self.loads = vec![code, data];

        // It reaches the small data, and as much else as it can.
        let reach = self
            .conventions
            .global_pointer
            .map_or(0, |(_, reach)| reach);
        let global_pointer =
            (small_start + reach).min((data_start + reach).max(end.saturating_sub(reach)));
        Ok(Landmarks {
            header: base,
            code_end,
            data: data_start..end,
            file_end,
            thread_local: data_start..thread_end,
            global_pointer,
        })
    }
}
