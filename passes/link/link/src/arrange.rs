//! Merges input sections into output sections, and puts those in order.

use std::ops::Range;

use callpipe_asm::SectionName;
use callpipe_core::{Context, Diagnostic, Name, Origin};
use object::elf;
use rustc_hash::FxHashMap;

use crate::collect::Kept;
use crate::constructors::{is_list, priority, suffix};
use crate::dynamic::DYNAMIC;
use crate::indirect::{GOT, PLT_SLOTS};
use crate::program::{Program, SectionId};
use crate::{LinkOptions, Strip};

/// An input section goes into the output section that is the first of these to start its name.
/// Small constants join the small data, to be within reach of the global pointer.
const MERGED: [(&str, &str); 14] = [
    (".text", ".text"),
    (".rodata", ".rodata"),
    (".gcc_except_table", ".gcc_except_table"),
    (".tdata", ".tdata"),
    (".tbss", ".tbss"),
    (".preinit_array", ".preinit_array"),
    (".init_array", ".init_array"),
    (".fini_array", ".fini_array"),
    (".data.rel.ro", ".data.rel.ro"),
    (".data", ".data"),
    (".srodata", ".sdata"),
    (".sdata", ".sdata"),
    (".sbss", ".sbss"),
    (".bss", ".bss"),
];

/// The order of output sections.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Code,
    Constants,
    ThreadData,
    ThreadZeros,
    /// What only the loader writes.
    Tables,
    Data,
    SmallData,
    SmallZeros,
    Zeros,
}

impl Rank {
    fn of(section: &SectionName, bind_now: bool) -> Rank {
        let name = section.name.as_str();
        match section {
            _ if section.is_thread_local() && section.is_zero_filled() => Rank::ThreadZeros,
            _ if section.is_thread_local() => Rank::ThreadData,
            _ if section.is_zero_filled() && name == ".sbss" => Rank::SmallZeros,
            _ if section.is_zero_filled() => Rank::Zeros,
            _ if name == ".sdata" => Rank::SmallData,
            _ if !section.is_writable() && section.is_code() => Rank::Code,
            _ if !section.is_writable() => Rank::Constants,
            _ if is_list(section.name) || matches!(name, ".data.rel.ro" | GOT | DYNAMIC) => {
                Rank::Tables
            }
            _ if name == PLT_SLOTS && bind_now => Rank::Tables,
            _ => Rank::Data,
        }
    }
}

#[derive(Clone)]
pub(crate) struct OutputSection {
    pub name: SectionName,
    pub rank: Rank,
    pub alignment: u64,
    /// Empty until it is placed.
    pub addresses: Range<u64>,
    /// The file and the section of each input, in order.
    pub inputs: Vec<SectionId>,
}

/// The output sections, in order.
pub(crate) struct Arrangement {
    pub loaded: Vec<OutputSection>,
    /// The debugging sections.
    pub unloaded: Vec<OutputSection>,
}

pub(crate) fn arrange(
    program: &Program,
    kept: &Kept,
    options: &LinkOptions,
    cx: &Context,
) -> Arrangement {
    let mut loaded = merge(program, kept.sections(program).map(|(id, _)| id));
    for output in &mut loaded {
        output.rank = Rank::of(&output.name, options.bind_now);
        // glibc's start files do not align their own entries.
        if output.rank == Rank::Tables {
            output.alignment = output.alignment.max(program.word().into());
        }
        if matches!(output.name.name.as_str(), ".init_array" | ".fini_array") {
            (output.inputs).sort_by_cached_key(|&id| priority(program.section(id).name.name));
        }
    }
    loaded.sort_by_key(|output| output.rank);
    let unloaded = match options.strip {
        Strip::None => merge(program, debugging_sections(program, cx).into_iter()),
        _ => Vec::new(),
    };
    Arrangement { loaded, unloaded }
}

fn output_name(input: &str) -> &str {
    MERGED
        .iter()
        .find(|(stem, _)| suffix(input, stem).is_some())
        .map_or(input, |&(_, output)| output)
}

/// Gathers input sections into output sections, by their names.
fn merge(program: &Program, inputs: impl Iterator<Item = SectionId>) -> Vec<OutputSection> {
    let kept_flags = (elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS).0 as u32;
    let mut outputs: Vec<OutputSection> = Vec::new();
    let mut by_name = FxHashMap::default();
    for id in inputs {
        let section = program.section(id);
        let name = output_name(section.name.name.as_str());
        let output = *by_name
            .entry((name, section.name.is_thread_local()))
            .or_insert_with(|| {
                let name = SectionName {
                    name: Name::new(name),
                    flags: 0,
                    entry_size: 0,
                    unique: 0,
                    group: None,
                    ..section.name
                };
                outputs.push(OutputSection {
                    name,
                    rank: Rank::Data,
                    alignment: 1,
                    addresses: 0..0,
                    inputs: Vec::new(),
                });
                outputs.len() - 1
            });
        let output = &mut outputs[output];
        output.name.flags |= section.name.flags & kept_flags;
        if output.name.is_zero_filled() {
            output.name.kind = section.name.kind;
        }
        output.alignment = output.alignment.max(section.alignment.into());
        output.inputs.push(id);
    }
    outputs
}

fn debugging_sections(program: &Program, cx: &Context) -> Vec<SectionId> {
    let mut found = Vec::new();
    for (file, contents) in program.files.iter().enumerate() {
        let object = &contents.object;
        let sections = object.sections.iter().enumerate().filter(|(_, section)| {
            !section.name.is_allocated()
                && !section.name.is_zero_filled()
                && section.name.name.as_str().starts_with(".debug_")
        });
        if sections
            .clone()
            .any(|(_, section)| u64::from(section.name.flags) & elf::SHF_COMPRESSED.0 != 0)
        {
            let message = format!(
                "the debugging information of `{}` is compressed, and so is left out",
                object.name
            );
            cx.report(Diagnostic::warning(Origin::NONE, message));
        } else {
            found.extend(sections.map(|(index, _)| (file, index)));
        }
    }
    found
}
