//! Merges input sections into output sections, and puts those in order.

mod scripted;

use std::ops::Range;

use callpipe_asm::SectionName;
use callpipe_core::{Context, Diagnostic, Name, Origin};
use object::elf;
use rustc_hash::FxHashMap;

pub(crate) use self::scripted::Step;
use crate::collect::Kept;
use crate::constructors::{is_list, priority, suffix};
use crate::dynamic::DYNAMIC;
use crate::indirect::{GOT, PLT_SLOTS};
use crate::program::{Program, SectionId};
use crate::script::{Script, sort};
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
    /// Where a script has it loaded.
    pub load_address: u64,
    /// The file and the section of each input, in order.
    pub inputs: Vec<SectionId>,
}

impl OutputSection {
    /// One without inputs, and so of zeros.
    fn new(name: Name) -> OutputSection {
        OutputSection {
            name: SectionName {
                name,
                kind: elf::SHT_NOBITS.0,
                flags: 0,
                entry_size: 0,
                unique: 0,
                group: None,
            },
            rank: Rank::Data,
            alignment: 1,
            addresses: 0..0,
            load_address: 0,
            inputs: Vec::new(),
        }
    }

    fn add(&mut self, id: SectionId, program: &Program) {
        let kept_flags = elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS;
        let section = program.section(id);
        self.name.flags |= section.name.flags & kept_flags.0 as u32;
        if self.name.is_zero_filled() {
            self.name.kind = section.name.kind;
        }
        self.alignment = self.alignment.max(section.alignment.into());
        self.inputs.push(id);
    }

    pub fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

/// The output sections, in order.
pub(crate) struct Arrangement<'a> {
    pub script: &'a Script,
    /// What running the script is to do.
    pub steps: Vec<Step<'a>>,
    pub loaded: Vec<OutputSection>,
    /// The debugging sections.
    pub unloaded: Vec<OutputSection>,
}

pub(crate) fn arrange<'a>(
    program: &Program,
    kept: &Kept,
    script: &'a Script,
    options: &LinkOptions,
    cx: &Context,
) -> Arrangement<'a> {
    let inputs = kept.sections(program).map(|(id, _)| id);
    let (mut loaded, steps, untaken) = scripted::arrange(script, inputs, program, options);
    let mut rest = merge(program, untaken.into_iter());
    for output in &mut rest {
        output.rank = Rank::of(&output.name, options.bind_now);
        // glibc's start files do not align their own entries.
        if output.rank == Rank::Tables {
            output.alignment = output.alignment.max(program.word().into());
        }
        match (output.name.name.as_str(), options.sort_sections) {
            (".init_array" | ".fini_array", _) => {
                (output.inputs).sort_by_cached_key(|&id| priority(program.section(id).name.name))
            }
            (".text" | ".rodata" | ".data" | ".bss", Some(order)) => {
                sort(&mut output.inputs, order, program)
            }
            _ => {}
        }
    }
    rest.sort_by_key(|output| output.rank);
    let steps = match script.has_sections {
        true => scripted::adopt(rest, &mut loaded, steps, program),
        false => {
            loaded = rest;
            steps
        }
    };
    let debugging = match options.strip {
        Strip::None => debugging_sections(program, cx),
        _ => Vec::new(),
    };
    let debugging = debugging
        .into_iter()
        .filter(|&id| !script.discards(program, id));
    Arrangement {
        script,
        steps,
        loaded,
        unloaded: merge(program, debugging),
    }
}

pub(crate) fn output_name(input: &str) -> &str {
    MERGED
        .iter()
        .find(|(stem, _)| suffix(input, stem).is_some())
        .map_or(input, |&(_, output)| output)
}

/// Gathers input sections into output sections, by their names.
fn merge(program: &Program, inputs: impl Iterator<Item = SectionId>) -> Vec<OutputSection> {
    let mut outputs: Vec<OutputSection> = Vec::new();
    let mut by_name = FxHashMap::default();
    for id in inputs {
        let section = program.section(id);
        let name = output_name(section.name.name.as_str());
        let output = *by_name
            .entry((name, section.name.is_thread_local()))
            .or_insert_with(|| {
                outputs.push(OutputSection::new(Name::new(name)));
                outputs.len() - 1
            });
        outputs[output].add(id, program);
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
