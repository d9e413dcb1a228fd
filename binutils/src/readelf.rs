//! `readelf`: the headers and tables, field by field.

use callpipe_core::{Error, Result};
use clap::Args;
use object::elf;

use crate::file::{ElfFile, Place, Section};
use crate::line;
use crate::objdump::hex_row;

/// The options of `readelf`.
#[derive(Args)]
#[group(id = "parts", required = true, multiple = true)]
pub struct Options {
    /// The same as -h -S -l -d -r -s
    #[arg(short, long)]
    all: bool,
    /// The same as -h -S -l
    #[arg(short = 'e', long)]
    headers: bool,
    /// Show the file's header
    #[arg(short = 'h', long)]
    file_header: bool,
    /// Show the sections
    #[arg(short = 'S', long, alias = "sections")]
    section_headers: bool,
    /// Show the segments
    #[arg(short = 'l', long, alias = "segments")]
    program_headers: bool,
    /// Show the dynamic section
    #[arg(short, long)]
    dynamic: bool,
    /// Show the relocations
    #[arg(short, long)]
    relocs: bool,
    /// Show the symbols
    #[arg(short, long, alias = "symbols")]
    syms: bool,
    /// Show only the symbols that the loader sees
    #[arg(long)]
    dyn_syms: bool,
    /// Show the bytes of the section with this name or number
    #[arg(short = 'x', long, value_name = "SECTION")]
    hex_dump: Vec<String>,
    /// Show its strings
    #[arg(short = 'p', long, value_name = "SECTION")]
    string_dump: Vec<String>,
}

/// The parts of the file that the options ask for.
pub fn describe(file: &ElfFile, options: &Options) -> Result<String> {
    let mut text = String::new();
    let (out, headers) = (&mut text, options.all || options.headers);
    if headers || options.file_header {
        file_header(file, out);
    }
    if headers || options.section_headers {
        sections(file, out);
    }
    if headers || options.program_headers {
        segments(file, out);
    }
    if options.all || options.dynamic {
        dynamic(file, out);
    }
    if options.all || options.relocs {
        relocations(file, out);
    }
    for table in &file.sections {
        let is_wanted = options.dyn_syms && table.kind == elf::SHT_DYNSYM;
        if !table.symbols.is_empty() && (options.all || options.syms || is_wanted) {
            symbols(file, table, out);
        }
    }
    for name in &options.hex_dump {
        let section = find(file, name)?;
        line!(out, "\nHex dump of section '{}':", section.name);
        for (row, bytes) in (0..).zip(section.bytes.chunks(16)) {
            let (address, (digits, letters)) =
                (section.address.wrapping_add(16 * row), hex_row(bytes));
            line!(out, "  0x{address:08x} {digits} {letters}");
        }
        out.push('\n');
    }
    for name in &options.string_dump {
        let (section, mut offset) = (find(file, name)?, 0);
        line!(out, "\nString dump of section '{}':", section.name);
        for string in section.bytes.split(|&byte| byte == 0) {
            if !string.is_empty() {
                line!(out, "  [{offset:6x}]  {}", string.escape_ascii());
            }
            offset += string.len() + 1;
        }
        out.push('\n');
    }
    Ok(text)
}

fn find<'a>(file: &'a ElfFile, name: &str) -> Result<&'a Section<'a>> {
    let found = match name.parse::<usize>() {
        Ok(number) => file.sections.get(number),
        Err(_) => file.sections.iter().find(|section| section.name == name),
    };
    found.ok_or_else(|| Error::new(format!("`{}` has no section `{name}`", file.name)))
}

/// The name of a constant without its prefix, or else its number.
fn short(name: Option<&str>, number: impl Into<u64>) -> String {
    match name.and_then(|name| name.split_once('_')) {
        Some((_, rest)) => rest.into(),
        None => format!("{:#x}", number.into()),
    }
}

fn file_kind(file: &ElfFile) -> String {
    let has_interpreter = file.segments.iter().any(|it| it.p_type == elf::PT_INTERP);
    match file.kind {
        elf::ET_REL => "REL (Relocatable file)".into(),
        elf::ET_EXEC => "EXEC (Executable file)".into(),
        elf::ET_DYN if has_interpreter => "DYN (Position-Independent Executable file)".into(),
        elf::ET_DYN => "DYN (Shared object file)".into(),
        other => short(file.names().et.name(other), other.0),
    }
}

fn file_header(file: &ElfFile, out: &mut String) {
    let magic = String::from_iter(file.bytes[..16].iter().map(|byte| format!("{byte:02x} ")));
    line!(out, "ELF Header:\n  Magic:   {magic}");
    let mut flags = format!("{:#x}", file.machine.flags);
    (file.names().ef).names(elf::FileFlags(file.machine.flags), |_, name| {
        flags += ", ";
        flags += name.splitn(3, '_').last().unwrap_or(name);
    });
    let system = match file.bytes[7] {
        0 => "UNIX - System V".into(),
        3 => "UNIX - GNU".into(),
        other => other.to_string(),
    };
    let processor = match elf::Machine(file.machine.number) {
        elf::EM_X86_64 => "Advanced Micro Devices X86-64".into(),
        _ => file.machine.processor(),
    };
    let place = |offset: u64| format!("{offset} (bytes into file)");
    let size = |size: u16| format!("{size} (bytes)");
    for (name, value) in [
        ("Class", format!("ELF{}", 4 * file.digits())),
        ("Data", "2's complement, little endian".into()),
        ("Version", "1 (current)".into()),
        ("OS/ABI", system),
        ("ABI Version", file.bytes[8].to_string()),
        ("Type", file_kind(file)),
        ("Machine", processor),
        ("Version", "0x1".into()),
        ("Entry point address", format!("{:#x}", file.entry)),
        ("Start of program headers", place(file.segment_table.offset)),
        ("Start of section headers", place(file.section_table.offset)),
        ("Flags", flags),
        ("Size of this header", size(file.header_size)),
        (
            "Size of program headers",
            size(file.segment_table.entry_size),
        ),
        ("Number of program headers", file.segments.len().to_string()),
        (
            "Size of section headers",
            size(file.section_table.entry_size),
        ),
        ("Number of section headers", file.sections.len().to_string()),
        (
            "Section header string table index",
            file.section_names.to_string(),
        ),
    ] {
        line!(out, "  {:35}{value}", format!("{name}:"));
    }
}

const SECTION_FLAGS: [(char, elf::SectionFlags, &str); 12] = [
    ('W', elf::SHF_WRITE, "write"),
    ('A', elf::SHF_ALLOC, "alloc"),
    ('X', elf::SHF_EXECINSTR, "execute"),
    ('M', elf::SHF_MERGE, "merge"),
    ('S', elf::SHF_STRINGS, "strings"),
    ('I', elf::SHF_INFO_LINK, "info"),
    ('L', elf::SHF_LINK_ORDER, "link order"),
    ('G', elf::SHF_GROUP, "group"),
    ('T', elf::SHF_TLS, "TLS"),
    ('C', elf::SHF_COMPRESSED, "compressed"),
    ('R', elf::SHF_GNU_RETAIN, "retain"),
    ('E', elf::SHF_EXCLUDE, "exclude"),
];

fn sections(file: &ElfFile, out: &mut String) {
    let digits = file.digits();
    let address = if digits == 16 { "Address" } else { "Addr" };
    line!(out, "\nSection Headers:");
    line!(
        out,
        "  [Nr] Name              Type            {address:digits$} Off    Size   ES Flg Lk Inf Al"
    );
    for (index, section) in file.sections.iter().enumerate() {
        let Section {
            name,
            address,
            offset,
            size,
            entry_size,
            link,
            info,
            alignment,
            ..
        } = section;
        let kind = match section.kind {
            elf::SHT_GNU_VERSYM => "VERSYM".into(),
            elf::SHT_GNU_VERNEED => "VERNEED".into(),
            elf::SHT_GNU_VERDEF => "VERDEF".into(),
            kind => short(file.names().sht.name(kind), kind.0),
        };
        let flags = SECTION_FLAGS
            .iter()
            .filter(|flag| section.flags.contains(flag.1));
        let flags = String::from_iter(flags.map(|flag| flag.0));
        line!(
            out,
            "  [{index:2}] {name:17} {kind:15} {address:0digits$x} {offset:06x} {size:06x} {entry_size:02x} {flags:>3} {link:2} {info:3} {alignment:2}"
        );
    }
    line!(out, "Key to Flags:");
    for row in SECTION_FLAGS.chunks(6) {
        let keys = row
            .iter()
            .map(|(letter, _, word)| format!("{letter} ({word})"));
        line!(out, "  {}", Vec::from_iter(keys).join(", "));
    }
}

fn segments(file: &ElfFile, out: &mut String) {
    if file.segments.is_empty() {
        return line!(out, "\nThere are no program headers in this file.");
    }
    let digits = file.digits();
    line!(
        out,
        "\nElf file type is {}\nEntry point {:#x}\n\nProgram Headers:",
        file_kind(file),
        file.entry
    );
    line!(
        out,
        "  Type           Offset   {:1$} {2:1$} FileSiz  MemSiz   Flg Align",
        "VirtAddr",
        digits + 2,
        "PhysAddr"
    );
    for segment in &file.segments {
        let flags = [(elf::PF_R, 'R'), (elf::PF_W, 'W'), (elf::PF_X, 'E')];
        let flags = flags.map(|(flag, letter)| {
            if segment.p_flags.contains(flag) {
                letter
            } else {
                ' '
            }
        });
        line!(
            out,
            "  {:14} 0x{:06x} 0x{:0digits$x} 0x{:0digits$x} 0x{:06x} 0x{:06x} {} {:#x}",
            short(file.names().pt.name(segment.p_type), segment.p_type.0),
            segment.p_offset,
            segment.p_vaddr,
            segment.p_paddr,
            segment.p_filesz,
            segment.p_memsz,
            String::from_iter(flags),
            segment.p_align
        );
        if segment.p_type == elf::PT_INTERP {
            let rest = file
                .bytes
                .get(segment.p_offset as usize..)
                .unwrap_or_default();
            let path = rest.split(|&byte| byte == 0).next().unwrap_or_default();
            line!(
                out,
                "      [Requesting program interpreter: {}]",
                path.escape_ascii()
            );
        }
    }
    line!(out, "\n Section to Segment mapping:\n  Segment Sections...");
    for (index, segment) in file.segments.iter().enumerate() {
        let inside = file
            .sections
            .iter()
            .filter(|section| section.is_in(segment));
        let names = String::from_iter(inside.map(|section| format!("{} ", section.name)));
        line!(out, "   {index:02}     {names}");
    }
}

fn dynamic(file: &ElfFile, out: &mut String) {
    let Some(section) = file.sections.iter().find(|it| it.kind == elf::SHT_DYNAMIC) else {
        return line!(out, "\nThere is no dynamic section in this file.");
    };
    let (offset, count, digits) = (section.offset, file.dynamic.len(), file.digits());
    line!(
        out,
        "\nDynamic section at offset {offset:#x} contains {count} entries:"
    );
    line!(out, "  Tag        Type                         Name/Value");
    for &(tag, number, ref text) in &file.dynamic {
        let name = short(file.names().dt.name(tag), tag.0 as u64);
        let value = match (tag, text) {
            (elf::DT_NEEDED, Some(text)) => format!("Shared library: [{text}]"),
            (_, Some(text)) => format!("Library {}: [{text}]", name.to_lowercase()),
            _ if name.ends_with("SZ") || name.ends_with("ENT") => format!("{number} (bytes)"),
            _ if name.ends_with("NUM") || name.ends_with("COUNT") => number.to_string(),
            _ => format!("{number:#x}"),
        };
        line!(
            out,
            " 0x{:0digits$x} {:20} {value}",
            tag.0,
            format!("({name})")
        );
    }
}

fn relocations(file: &ElfFile, out: &mut String) {
    let (digits, before) = (file.digits(), out.len());
    for table in file.sections.iter().filter(|it| !it.relocations.is_empty()) {
        let (name, offset, count) = (&table.name, table.offset, table.relocations.len());
        let entries = if count == 1 { "entry" } else { "entries" };
        line!(
            out,
            "\nRelocation section '{name}' at offset {offset:#x} contains {count} {entries}:"
        );
        line!(
            out,
            "{:digits$}  {:digits$} {:22} {:digits$} Sym. Name + Addend",
            "Offset",
            "Info",
            "Type",
            "Value"
        );
        for entry in &table.relocations {
            let shift = if file.machine.is_64_bit { 32 } else { 8 };
            let info = u64::from(entry.symbol) << shift | u64::from(entry.kind.0);
            let sign = if entry.addend < 0 { '-' } else { '+' };
            let target = match file.symbol_of(table, entry) {
                Some(symbol) => format!(
                    "{:0digits$x} {}{} {sign} {:x}",
                    symbol.value,
                    symbol.name,
                    symbol.version,
                    entry.addend.unsigned_abs()
                ),
                None => format!("{:digits$}    {:x}", "", entry.addend),
            };
            let kind = file.relocation_name(entry);
            line!(
                out,
                "{:0digits$x}  {info:0digits$x} {kind:22} {target}",
                entry.offset
            );
        }
    }
    if out.len() == before {
        line!(out, "\nThere are no relocations in this file.");
    }
}

fn symbols(file: &ElfFile, table: &Section, out: &mut String) {
    let (names, digits) = (file.names(), file.digits());
    line!(
        out,
        "\nSymbol table '{}' contains {} entries:",
        table.name,
        table.symbols.len()
    );
    line!(
        out,
        "   Num: {:digits$}  Size Type    Bind   Vis      Ndx Name",
        "   Value"
    );
    for (index, symbol) in table.symbols.iter().enumerate() {
        let place = match symbol.place {
            Place::Undefined => "UND".into(),
            Place::Absolute => "ABS".into(),
            Place::Common => "COM".into(),
            Place::Section(index) => index.to_string(),
        };
        let [kind, binding] = [
            short(names.stt.name(symbol.kind), symbol.kind.0),
            short(names.stb.name(symbol.binding), symbol.binding.0),
        ];
        line!(
            out,
            "{index:6}: {:0digits$x} {:5} {:7} {:6} {:8}{place:>4} {}{}",
            symbol.value,
            symbol.size,
            kind.trim_start_matches("GNU_"),
            binding.trim_start_matches("GNU_"),
            ["DEFAULT", "INTERNAL", "HIDDEN", "PROTECTED"][usize::from(symbol.visibility.0)],
            symbol.name,
            symbol.version
        );
    }
}
