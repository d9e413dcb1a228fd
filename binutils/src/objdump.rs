//! `objdump`: the contents of the sections, as instructions or bytes, and the tables that describe them.

use callpipe_core::{Error, Result, Sources};
use clap::{Args, ValueEnum};
use object::elf;

use crate::disassembly::Disassembler;
use crate::file::{ElfFile, Place, Relocation, Section};
use crate::line;

/// The options of `objdump`.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(crate) parts: Parts,
    /// Show only this section
    #[arg(short = 'j', long = "section", value_name = "NAME")]
    sections: Vec<String>,
    /// Name the file and line of the instructions; this needs -g
    #[arg(short, long)]
    pub(crate) line_numbers: bool,
    /// Leave out the bytes of instructions
    #[arg(long)]
    pub(crate) no_show_raw_insn: bool,
    /// How to spell instructions
    #[arg(short = 'M', long = "disassembler-options", value_delimiter = ',')]
    pub(crate) spellings: Vec<Spelling>,
    /// Do not break long lines, as is always so
    #[arg(short, long)]
    wide: bool,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Parts {
    /// Disassemble the code
    #[arg(short = 'd')]
    code: bool,
    /// The same, or only one function
    #[arg(long, num_args = 0..=1, require_equals = true, value_name = "NAME")]
    pub disassemble: Option<Option<String>>,
    /// Disassemble every section that is loaded
    #[arg(short = 'D', long)]
    disassemble_all: bool,
    /// Disassemble, with the source among the instructions; this needs -g
    #[arg(short = 'S', long)]
    pub source: bool,
    /// Show the bytes of the sections
    #[arg(short = 's', long)]
    full_contents: bool,
    /// Show the relocations, among the instructions if those are shown
    #[arg(short, long)]
    pub reloc: bool,
    /// Show the loader's relocations
    #[arg(short = 'R', long)]
    dynamic_reloc: bool,
    /// Show the symbols
    #[arg(short = 't', long)]
    syms: bool,
    /// Show the symbols that the loader sees
    #[arg(short = 'T', long)]
    dynamic_syms: bool,
    /// Show the sections
    #[arg(short = 'h', long, alias = "headers")]
    section_headers: bool,
    /// Show the processor and the entry point
    #[arg(short, long)]
    file_headers: bool,
    /// Show the dynamic section
    #[arg(short, long)]
    private_headers: bool,
    /// The same as -f -p -h -t -r
    #[arg(short = 'x', long)]
    all_headers: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Spelling {
    /// AT&T's syntax for x86-64, which is the default
    Att,
    /// With a suffix for the size, which is the default
    Suffix,
    /// Without RISC-V's pseudo-instructions
    NoAliases,
}

/// The parts of the file that the options ask for.
pub fn dump(file: &ElfFile, options: &Options, sources: &Sources) -> Result<String> {
    let (mut text, parts, digits) = (String::new(), &options.parts, file.digits());
    let (out, all) = (&mut text, parts.all_headers);
    let is_named = |section: &Section| options.sections.iter().any(|name| *name == section.name);
    let chosen = file
        .contents()
        .filter(|(_, it)| options.sections.is_empty() || is_named(it));
    let chosen = Vec::from_iter(chosen);
    if chosen.is_empty()
        && let Some(name) = options.sections.first()
    {
        return Err(Error::new(format!(
            "`{}` has no section `{name}`",
            file.name
        )));
    }

    line!(out, "\n{}:     file format {}", file.name, file.format());
    if all || parts.file_headers {
        line!(out, "architecture: {}", file.machine.processor());
        line!(out, "start address 0x{:0digits$x}", file.entry);
    }
    out.push('\n');
    if (all || parts.private_headers) && !file.dynamic.is_empty() {
        dynamic(file, out);
    }
    if all || parts.section_headers {
        sections(file, &chosen, out);
    }
    if all || parts.syms {
        symbols(file, elf::SHT_SYMTAB, out);
    }
    if parts.dynamic_syms {
        symbols(file, elf::SHT_DYNSYM, out);
    }
    let disassembles =
        parts.code || parts.disassemble.is_some() || parts.disassemble_all || parts.source;
    for &(index, section) in &chosen {
        if (all || parts.reloc)
            && !disassembles
            && let Some(table) = file.relocations_of(index)
        {
            line!(out, "RELOCATION RECORDS FOR [{}]:", section.name);
            relocations(file, &[table], out);
        }
    }
    if parts.dynamic_reloc {
        line!(out, "DYNAMIC RELOCATION RECORDS");
        let tables = file.sections.iter().filter(|table| table.is_loaded());
        relocations(file, &Vec::from_iter(tables), out);
    }
    let filled = chosen
        .iter()
        .filter(|(_, section)| !section.bytes.is_empty());
    if parts.full_contents {
        for (_, section) in filled.clone() {
            line!(out, "Contents of section {}:", section.name);
            for (row, bytes) in (0..).zip(section.bytes.chunks(16)) {
                let (address, (digits, letters)) =
                    (section.address.wrapping_add(16 * row), hex_row(bytes));
                line!(out, " {address:04x} {digits}  {letters:16}");
            }
        }
    }
    if disassembles {
        let is_wanted =
            |it: &Section| it.is_code() || is_named(it) || parts.disassemble_all && it.is_loaded();
        let wanted = filled
            .filter(|(_, section)| is_wanted(section))
            .map(|it| it.0);
        Disassembler::run(file, &Vec::from_iter(wanted), options, sources, out)?;
    }
    Ok(text)
}

/// Up to 16 bytes in groups of four, padded to the full width; and the same as text.
pub(crate) fn hex_row(bytes: &[u8]) -> (String, String) {
    let group = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let digits = Vec::from_iter(bytes.chunks(4).map(group)).join(" ");
    let letter = |&byte: &u8| {
        if (b' '..=b'~').contains(&byte) {
            byte as char
        } else {
            '.'
        }
    };
    (format!("{digits:35}"), bytes.iter().map(letter).collect())
}

fn dynamic(file: &ElfFile, out: &mut String) {
    line!(out, "Dynamic Section:");
    for (tag, number, text) in file.dynamic.iter().filter(|it| it.0 != elf::DT_NULL) {
        let name = file
            .names()
            .dt
            .name(*tag)
            .unwrap_or("?")
            .trim_start_matches("DT_");
        match text {
            Some(text) => line!(out, "  {name:20} {text}"),
            None => line!(out, "  {name:20} 0x{number:00$x}", file.digits()),
        }
    }
    out.push('\n');
}

fn sections(file: &ElfFile, chosen: &[(usize, &Section)], out: &mut String) {
    let digits = file.digits();
    line!(
        out,
        "Sections:\nIdx Name          Size      {:digits$}  {:digits$}  File off  Algn",
        "VMA",
        "LMA"
    );
    for (position, &(index, section)) in chosen.iter().enumerate() {
        let Section {
            name,
            size,
            address,
            offset,
            ..
        } = section;
        let (load, power) = (file.load_address(section), section.alignment.max(1).ilog2());
        line!(
            out,
            "{position:3} {name:13} {size:08x}  {address:0digits$x}  {load:0digits$x}  {offset:08x}  2**{power}"
        );
        let is_in_image = section.is_loaded() && !section.is_zero_filled();
        let words = [
            ("CONTENTS", !section.is_zero_filled()),
            ("ALLOC", section.is_loaded()),
            ("LOAD", is_in_image),
            ("RELOC", file.relocations_of(index).is_some()),
            ("READONLY", !section.is_writable()),
            ("CODE", section.is_code()),
            ("DATA", is_in_image && !section.is_code()),
            ("THREAD_LOCAL", section.flags.contains(elf::SHF_TLS)),
        ];
        let words = words.into_iter().filter(|word| word.1).map(|word| word.0);
        line!(out, "{:18}{}", "", Vec::from_iter(words).join(", "));
    }
}

fn symbols(file: &ElfFile, table: elf::SectionType, out: &mut String) {
    let (is_dynamic, digits) = (table == elf::SHT_DYNSYM, file.digits());
    line!(
        out,
        "{}SYMBOL TABLE:",
        if is_dynamic { "DYNAMIC " } else { "" }
    );
    for symbol in file.symbols(table).iter().filter(|it| !it.is_marker()) {
        let section = match symbol.place {
            Place::Undefined => "*UND*",
            Place::Absolute => "*ABS*",
            Place::Common => "*COM*",
            Place::Section(index) => &file.sections[index].name,
        };
        let binding = match (symbol.binding, symbol.place) {
            (elf::STB_WEAK, _) => " w",
            (_, Place::Undefined | Place::Common) => "  ",
            (elf::STB_LOCAL, _) => "l ",
            _ => "g ",
        };
        let indirect = if symbol.kind == elf::STT_GNU_IFUNC {
            'i'
        } else {
            ' '
        };
        let role = match symbol.kind {
            elf::STT_SECTION | elf::STT_FILE => 'd',
            _ if is_dynamic => 'D',
            _ => ' ',
        };
        let kind = match symbol.kind {
            elf::STT_FUNC => 'F',
            elf::STT_FILE => 'f',
            elf::STT_OBJECT => 'O',
            _ => ' ',
        };
        let visibility =
            ["", ".internal ", ".hidden ", ".protected "][usize::from(symbol.visibility.0)];
        let (value, size) = match symbol.place {
            Place::Common => (symbol.size, symbol.value),
            _ => (symbol.value, symbol.size),
        };
        let (name, version) = (&symbol.name, &symbol.version);
        line!(
            out,
            "{value:0digits$x} {binding}  {indirect}{role}{kind} {section}\t{size:0digits$x} {visibility}{name}{version}"
        );
    }
    *out += "\n\n";
}

/// What a relocation refers to, as in `table+0x8`.
pub(crate) fn relocation_target(file: &ElfFile, table: &Section, entry: &Relocation) -> String {
    let name = match file.symbol_of(table, entry) {
        Some(symbol) => format!("{}{}", symbol.name, symbol.version),
        None => "*ABS*".into(),
    };
    with_offset(&name, entry.addend)
}

pub(crate) fn with_offset(name: &str, offset: i64) -> String {
    match offset {
        0 => name.into(),
        ..0 => format!("{name}-{:#x}", offset.unsigned_abs()),
        _ => format!("{name}+{offset:#x}"),
    }
}

fn relocations(file: &ElfFile, tables: &[&Section], out: &mut String) {
    let digits = file.digits();
    line!(out, "{:digits$} TYPE              VALUE", "OFFSET");
    for table in tables {
        for entry in &table.relocations {
            let (kind, target) = (
                file.relocation_name(entry),
                relocation_target(file, table, entry),
            );
            line!(out, "{:0digits$x} {kind:17} {target}", entry.offset);
        }
    }
    *out += "\n\n";
}
