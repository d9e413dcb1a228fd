//! The program headers, which tell the loader what to map and where to find what it needs.

use std::ops::Range;

use callpipe_asm::object::ElfWriter;
use object::elf::{self, ProgramFlags, ProgramType};
use object::write::elf::ProgramHeader;

use crate::arrange::Rank;
use crate::dynamic::{DYNAMIC, INTERPRETER};
use crate::place::{Image, Load};
use crate::program::Program;
use crate::synthesize::BUILD_ID;
use crate::unwind;

/// The sections that get a header to themselves.
const SINGLE: [(&str, ProgramType); 4] = [
    (INTERPRETER, elf::PT_INTERP),
    (DYNAMIC, elf::PT_DYNAMIC),
    (BUILD_ID, elf::PT_NOTE),
    (unwind::INDEX, elf::PT_GNU_EH_FRAME),
];

/// How many headers to leave room for, with that many segments to load.
pub(crate) fn most_segments(image: &Image, program: &Program, loads: usize) -> usize {
    // The thread-local image and the permissions of the stack.
    const ALWAYS: usize = 2;
    // The headers themselves, and what the loader makes read-only.
    const IF_DYNAMIC: usize = 2;
    let single = SINGLE
        .iter()
        .filter(|(name, _)| image.output(name).is_some());
    ALWAYS
        + loads
        + single.count()
        + if program.output.is_dynamic() {
            IF_DYNAMIC
        } else {
            0
        }
}

pub(crate) fn segments(image: &Image, program: &Program) -> Vec<ProgramHeader> {
    let base = image.loads.first().map_or(0, |load| load.addresses.start);
    let page_size = image.conventions.page_size;
    let segment = |p_type, p_flags: ProgramFlags, addresses: Range<u64>, file_end: u64, p_align| {
        ProgramHeader {
            p_type,
            p_flags,
            p_offset: image.file_offset(addresses.start),
            p_vaddr: addresses.start,
            p_paddr: addresses.start,
            p_filesz: file_end - addresses.start,
            p_memsz: addresses.end - addresses.start,
            p_align,
        }
    };
    let read_write = elf::PF_R | elf::PF_W;
    // A file that can move must be told how aligned its contents need to stay.
    let alignment = if program.output.is_position_independent() {
        image.alignment_of(Rank::Code..=Rank::Zeros).max(page_size)
    } else {
        page_size
    };
    let load = |load: &Load| ProgramHeader {
        p_offset: load.offset,
        p_paddr: load.load_address,
        ..segment(
            elf::PT_LOAD,
            if image.is_unprotected {
                read_write | elf::PF_X
            } else {
                load.flags
            },
            load.addresses.clone(),
            load.file_end,
            alignment,
        )
    };
    let filled = image.loads.iter().filter(|load| !load.addresses.is_empty());
    let mut segments = Vec::from_iter(filled.map(load));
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
            start..last.addresses.end,
            file_end,
            image.alignment_of(thread_local),
        ));
    }
    for (name, kind) in SINGLE {
        if let Some(output) = image.output(name) {
            let flags = if output.name.is_writable() {
                read_write
            } else {
                elf::PF_R
            };
            segments.push(segment(
                kind,
                flags,
                output.addresses.clone(),
                output.addresses.end,
                output.alignment,
            ));
        }
    }
    let stack_flags = if image.has_executable_stack {
        read_write | elf::PF_X
    } else {
        read_write
    };
    segments.push(ProgramHeader {
        p_offset: 0,
        p_vaddr: 0,
        p_paddr: 0,
        ..segment(elf::PT_GNU_STACK, stack_flags, base..base, base, 16)
    });
    if let Some(end) = image.relro_end {
        segments.push(segment(
            elf::PT_GNU_RELRO,
            elf::PF_R,
            image.thread_local_start()..end,
            end,
            1,
        ));
    }
    if program.output.is_dynamic() && image.output(INTERPRETER).is_some() {
        // The gABI wants these two before any loadable segment.
        segments.sort_by_key(|segment| segment.p_type != elf::PT_INTERP);
        let [start, end] = [0, segments.len() + 1]
            .map(|count| base + ElfWriter::headers_size(program.machine, count));
        segments.insert(
            0,
            segment(
                elf::PT_PHDR,
                elf::PF_R,
                start..end,
                end,
                program.word().into(),
            ),
        );
    }
    segments
}
