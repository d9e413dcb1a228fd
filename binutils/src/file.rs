//! An ELF file's tables as they stand in it, whatever its class.
//!
//! The assembler's `Object` leaves out what a linker has no use for, such as the numbers of
//! sections and their places in the file. These tools are there to show just that.

use std::borrow::Cow;

use callpipe_asm::object::Machine;
use callpipe_core::{Error, Result, Target};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};
use object::write::elf::ProgramHeader as Segment;
use object::{LittleEndian as LE, SectionIndex, elf};
use rustc_hash::FxHashMap;

/// A parsed file.
pub struct ElfFile<'a> {
    /// What to call it.
    pub name: &'a str,
    pub(crate) bytes: &'a [u8],
    pub(crate) machine: Machine,
    pub(crate) kind: elf::FileType,
    pub(crate) entry: u64,
    pub(crate) segment_table: Table,
    pub(crate) section_table: Table,
    pub(crate) header_size: u16,
    pub(crate) section_names: u32,
    /// The first is the null section.
    pub(crate) sections: Vec<Section<'a>>,
    /// For the number of a section, that of its table of relocations.
    relocation_tables: FxHashMap<usize, usize>,
    pub(crate) segments: Vec<Segment>,
    /// The entries of the dynamic section, each with the string that it points to, if it does.
    pub(crate) dynamic: Vec<(elf::DynamicTag, u64, Option<Cow<'a, str>>)>,
}

pub(crate) struct Table {
    pub offset: u64,
    pub entry_size: u16,
}

pub(crate) struct Section<'a> {
    pub name: Cow<'a, str>,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub alignment: u64,
    pub entry_size: u64,
    pub bytes: &'a [u8],
    /// The entries, if it is a table of symbols.
    pub symbols: Vec<Symbol<'a>>,
    /// The entries, if it is a table of relocations.
    pub relocations: Vec<Relocation>,
}

pub(crate) struct Symbol<'a> {
    pub name: Cow<'a, str>,
    /// Empty, or as in `@GLIBC_2.34`.
    pub version: String,
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub visibility: elf::SymbolVisibility,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Undefined,
    Absolute,
    Common,
    Section(usize),
}

pub(crate) struct Relocation {
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: u32,
    pub addend: i64,
}

impl<'a> ElfFile<'a> {
    /// Reads the tables, and checks that every index in them leads somewhere.
    pub fn parse(name: &'a str, bytes: &'a [u8]) -> Result<Self> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(Error::new(format!("`{name}` is not an ELF file")));
        }
        let file = match bytes.get(4) == Some(&elf::ELFCLASS64.0) {
            true => read::<elf::FileHeader64<LE>>(name, bytes),
            false => read::<elf::FileHeader32<LE>>(name, bytes),
        };
        file.map_err(|why| Error::new(format!("cannot use the ELF file `{name}`: {why}")))
    }

    /// The target whose instructions it holds.
    pub fn target(&self) -> Result<Target> {
        let name = match (elf::Machine(self.machine.number), self.machine.is_64_bit) {
            (elf::EM_RISCV, true) => "riscv64",
            (elf::EM_RISCV, false) => "riscv32",
            (elf::EM_X86_64, true) => "x86_64",
            _ => {
                let (name, processor) = (self.name, self.machine.processor());
                return Err(Error::new(format!(
                    "`{name}` is for {processor}, which is not a target"
                )));
            }
        };
        Target::new(name, None, None)
    }

    /// What binutils calls its format.
    pub(crate) fn format(&self) -> String {
        let processor = match elf::Machine(self.machine.number) {
            elf::EM_RISCV => "littleriscv",
            elf::EM_X86_64 => "x86-64",
            elf::EM_386 => "i386",
            _ => "little",
        };
        format!("elf{}-{processor}", 4 * self.digits())
    }

    /// The number of hexadecimal digits in an address.
    pub(crate) fn digits(&self) -> usize {
        if self.machine.is_64_bit { 16 } else { 8 }
    }

    pub(crate) fn names(&self) -> &'static elf::Names {
        elf::machine_names(elf::Machine(self.machine.number))
    }

    /// The symbols of the table of that kind, without the null symbol.
    pub(crate) fn symbols(&self, kind: elf::SectionType) -> &[Symbol<'a>] {
        let table = self.sections.iter().find(|section| section.kind == kind);
        table.and_then(|it| it.symbols.get(1..)).unwrap_or_default()
    }

    /// The symbol of an entry in a table of relocations, unless it has none.
    pub(crate) fn symbol_of(&self, table: &Section, entry: &Relocation) -> Option<&Symbol<'a>> {
        let symbols = &self.sections.get(table.link as usize)?.symbols;
        (symbols.get(entry.symbol as usize)).filter(|_| entry.symbol != 0)
    }

    /// The table of the relocations that the linker applies to the section with that number.
    pub(crate) fn relocations_of(&self, index: usize) -> Option<&Section<'a>> {
        Some(&self.sections[*self.relocation_tables.get(&index)?])
    }

    pub(crate) fn relocation_name(&self, entry: &Relocation) -> Cow<'static, str> {
        let name = self.names().r.name(entry.kind);
        name.map_or_else(|| format!("{:#x}", entry.kind.0).into(), Cow::from)
    }

    /// The number of the section that holds an address of a linked file.
    pub(crate) fn section_at(&self, address: u64) -> Option<usize> {
        self.sections.iter().position(|section| {
            let offset = address.checked_sub(section.address);
            let is_template = section.flags.contains(elf::SHF_TLS);
            section.is_loaded() && !is_template && offset.is_some_and(|it| it < section.size)
        })
    }

    /// Where a section is to be loaded, which in a ROM differs from where it runs.
    pub(crate) fn load_address(&self, section: &Section) -> u64 {
        let mut loaded = self.segments.iter().filter(|it| it.p_type == elf::PT_LOAD);
        match loaded.find(|segment| section.is_in(segment)) {
            Some(segment) => (section.address - segment.p_vaddr).wrapping_add(segment.p_paddr),
            None => section.address,
        }
    }

    /// The sections that are more than the file's own bookkeeping, with their numbers.
    pub(crate) fn contents(&self) -> impl Iterator<Item = (usize, &Section<'a>)> {
        self.sections.iter().enumerate().filter(|(_, section)| {
            let is_table = matches!(
                section.kind,
                elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_STRTAB | elf::SHT_RELA
            );
            section.is_loaded() || !is_table
        })
    }
}

impl Section<'_> {
    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }

    pub fn is_writable(&self) -> bool {
        self.flags.contains(elf::SHF_WRITE)
    }

    pub fn is_zero_filled(&self) -> bool {
        self.kind == elf::SHT_NOBITS
    }

    pub fn is_in(&self, segment: &Segment) -> bool {
        // Only the threads' copies of thread-local zeros take room.
        let is_only_a_template = self.is_zero_filled() && self.flags.contains(elf::SHF_TLS);
        let is_tls = self.flags.contains(elf::SHF_TLS);
        let suits = match segment.p_type == elf::PT_TLS {
            true => is_tls,
            false => !is_only_a_template,
        };
        let start = self.address.checked_sub(segment.p_vaddr);
        let fits = |start: u64| start.saturating_add(self.size.max(1)) <= segment.p_memsz;
        self.is_loaded() && suits && start.is_some_and(fits)
    }
}

impl Symbol<'_> {
    /// Whether it is there only for the assembler, the linker or a disassembler.
    pub fn is_marker(&self) -> bool {
        let has_prefix = [".L", "$x", "$d"]
            .iter()
            .any(|it| self.name.starts_with(it));
        self.binding == elf::STB_LOCAL && (has_prefix || self.name.is_empty())
    }

    /// Whether it is that, or names a section or a file.
    pub fn is_internal(&self) -> bool {
        self.is_marker() || matches!(self.kind, elf::STT_SECTION | elf::STT_FILE)
    }
}

type Problem = Box<dyn std::error::Error>;

fn read<'a, Elf: FileHeader<Endian = LE>>(
    name: &'a str,
    bytes: &'a [u8],
) -> Result<ElfFile<'a>, Problem> {
    let header = Elf::parse(bytes)?;
    header.endian()?;
    let table = header.sections(LE, bytes)?;
    let (mut sections, mut bytes_left) = (Vec::new(), bytes.len());
    for (index, section) in table.enumerate() {
        // Sections that overlap could make a small file take any amount of memory.
        bytes_left = (bytes_left.checked_sub(section.data(LE, bytes)?.len()))
            .ok_or("its sections overlap")?;
        sections.push(read_section(&table, index, bytes)?);
    }
    let segment = |segment: &Elf::ProgramHeader| Segment {
        p_type: segment.p_type(LE),
        p_flags: segment.p_flags(LE),
        p_offset: segment.p_offset(LE).into(),
        p_vaddr: segment.p_vaddr(LE).into(),
        p_paddr: segment.p_paddr(LE).into(),
        p_filesz: segment.p_filesz(LE).into(),
        p_memsz: segment.p_memsz(LE).into(),
        p_align: segment.p_align(LE).into(),
    };
    let mut dynamic = Vec::new();
    if let Some((entries, strings)) = table.dynamic(LE, bytes)? {
        let strings = table.strings(LE, bytes, strings)?;
        for entry in entries {
            let text = match entry.is_string(LE) {
                true => Some(String::from_utf8_lossy(entry.string(LE, strings)?)),
                false => None,
            };
            dynamic.push((entry.d_tag(LE), entry.d_val(LE).into(), text));
            if entry.d_tag(LE) == elf::DT_NULL {
                break;
            }
        }
    }
    let relocation_tables = (sections.iter().enumerate().rev())
        .filter(|(_, table)| table.kind == elf::SHT_RELA && !table.is_loaded())
        .map(|(index, table)| (table.info as usize, index));
    Ok(ElfFile {
        relocation_tables: relocation_tables.collect(),
        name,
        bytes,
        machine: Machine {
            number: header.e_machine(LE).0,
            is_64_bit: header.is_type_64(),
            flags: header.e_flags(LE).0,
        },
        kind: header.e_type(LE),
        entry: header.e_entry(LE).into(),
        segment_table: Table {
            offset: header.e_phoff(LE).into(),
            entry_size: header.e_phentsize(LE),
        },
        section_table: Table {
            offset: header.e_shoff(LE).into(),
            entry_size: header.e_shentsize(LE),
        },
        header_size: header.e_ehsize(LE),
        section_names: header.shstrndx(LE, bytes).unwrap_or(0),
        sections,
        segments: Vec::from_iter(header.program_headers(LE, bytes)?.iter().map(segment)),
        dynamic,
    })
}

fn read_section<'a, Elf: FileHeader<Endian = LE>>(
    table: &SectionTable<'a, Elf>,
    index: SectionIndex,
    bytes: &'a [u8],
) -> Result<Section<'a>, Problem> {
    let header = table.iter().nth(index.0).ok_or("a section is missing")?;
    let relocation = |entry: &Elf::Rela| Relocation {
        offset: entry.r_offset(LE).into(),
        kind: entry.r_type(LE, false),
        symbol: entry.r_sym(LE, false),
        addend: entry.r_addend(LE).into(),
    };
    let relocations = header.rela(LE, bytes)?.map_or(&[][..], |(all, _)| all);
    let symbols = match header.sh_type(LE) {
        elf::SHT_SYMTAB | elf::SHT_DYNSYM => read_symbols(table, index, bytes)?,
        _ => Vec::new(),
    };
    Ok(Section {
        name: String::from_utf8_lossy(table.section_name(LE, header)?),
        kind: header.sh_type(LE),
        flags: header.sh_flags(LE),
        address: header.sh_addr(LE).into(),
        offset: header.sh_offset(LE).into(),
        size: header.sh_size(LE).into(),
        link: header.sh_link(LE),
        info: header.sh_info(LE),
        alignment: header.sh_addralign(LE).into(),
        entry_size: header.sh_entsize(LE).into(),
        bytes: header.data(LE, bytes)?,
        symbols,
        relocations: Vec::from_iter(relocations.iter().map(relocation)),
    })
}

fn read_symbols<'a, Elf: FileHeader<Endian = LE>>(
    sections: &SectionTable<'a, Elf>,
    index: SectionIndex,
    bytes: &'a [u8],
) -> Result<Vec<Symbol<'a>>, Problem> {
    let table = sections.symbol_table_by_index(LE, bytes, index)?;
    let versions = match sections.section(index)?.sh_type(LE) {
        elf::SHT_DYNSYM => sections.versions(LE, bytes)?,
        _ => None,
    };
    let mut symbols = Vec::new();
    for (index, entry) in table.enumerate() {
        let mut name = table.symbol_name(LE, entry)?;
        let place = match table.symbol_section(LE, entry, index)? {
            Some(section) => {
                let header = sections.section(section)?;
                if entry.st_type() == elf::STT_SECTION {
                    name = sections.section_name(LE, header)?;
                }
                Place::Section(section.0)
            }
            None if entry.is_absolute(LE) => Place::Absolute,
            None if entry.is_common(LE) => Place::Common,
            None => Place::Undefined,
        };
        let mut version = String::new();
        if let Some(versions) = &versions
            && let number = versions.version_index(LE, index)
            && let Some(found) = versions.version(number.index())?
            && found.name() != name
        {
            let is_default = found.file().is_none() && !number.is_hidden();
            version = format!(
                "{}{}",
                if is_default { "@@" } else { "@" },
                String::from_utf8_lossy(found.name())
            );
        }
        symbols.push(Symbol {
            name: String::from_utf8_lossy(name),
            version,
            value: entry.st_value(LE).into(),
            size: entry.st_size(LE).into(),
            kind: entry.st_type(),
            binding: entry.st_bind(),
            visibility: entry.st_visibility(),
            place,
        });
    }
    Ok(symbols)
}
