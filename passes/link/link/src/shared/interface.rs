//! Reads what an ELF file tells the loader. The linker reads a library the same way.

use std::error::Error as AnyError;
use std::ops::Range;

use callpipe_asm::SymbolKind;
use callpipe_asm::object::Machine;
use callpipe_core::{Error, Name, Result};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

type Parsed<T> = Result<T, Box<dyn AnyError>>;

/// Names may overlap in a file, so that a small one could otherwise take any amount of memory.
const MAX_NAME: usize = 4096;

/// An entry of the dynamic symbol table.
#[derive(Clone, Copy, Debug)]
pub struct DynamicSymbol {
    /// The name.
    pub name: Name,
    /// The version that it has, or that it asks for.
    pub version: Option<Name>,
    /// Whether it is an older version, kept only for the programs that ask for that one.
    pub is_superseded: bool,
    /// Whether the file defines it for others.
    pub is_exported: bool,
    /// Whether the file needs another to define it.
    pub is_imported: bool,
    /// Whether having no definition is no error.
    pub is_weak: bool,
    /// Whether the file's own code always uses its own definition.
    pub is_protected: bool,
    /// Whether its value is a plain number, which does not move with the file.
    pub is_absolute: bool,
    /// What it names.
    pub kind: SymbolKind,
    /// Its address in the file, or its offset among the file's thread-local variables.
    pub value: u64,
    /// Its size in bytes.
    pub size: u64,
    /// The alignment of its section.
    pub alignment: u64,
}

/// A place that the loader fills in: a dynamic relocation.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// Its address in the file.
    pub address: u64,
    /// What to put there; the psABI defines the numbers.
    pub kind: u32,
    /// The index in [`Interface::symbols`]; 0 for none.
    pub symbol: usize,
    /// What to add.
    pub addend: i64,
}

/// What an executable or a shared object offers and needs at run time.
#[derive(Clone, Debug)]
pub struct Interface {
    /// The processor and calling convention.
    pub machine: Machine,
    /// The program that is to load it.
    pub interpreter: Option<Name>,
    /// The name by which programs ask for it.
    pub soname: Option<Name>,
    /// The libraries that it needs.
    pub needed: Vec<Name>,
    /// Where to look for them: folders, with colons between.
    pub rpath: Option<Name>,
    /// Whether `rpath` also serves its libraries, and comes before `LD_LIBRARY_PATH`.
    pub is_rpath_inherited: bool,
    /// The addresses of its list of constructors.
    pub constructors: Range<u64>,
    /// The addresses of its list of destructors.
    pub destructors: Range<u64>,
    /// A tag of its dynamic section that asks for more than these fields hold.
    pub unusual_tag: Option<&'static str>,
    /// The symbols, of which the first is a null one.
    pub symbols: Vec<DynamicSymbol>,
    /// The places to fill in.
    pub slots: Vec<Slot>,
}

fn is_64_bit(bytes: &[u8]) -> bool {
    bytes.get(4) == Some(&elf::ELFCLASS64.0)
}

/// Whether a file of the type `ET_DYN` is meant to be run.
pub(super) fn is_program(bytes: &[u8]) -> bool {
    fn check<Elf: FileHeader<Endian = LE>>(data: &[u8]) -> Parsed<bool> {
        let (mut has_interpreter, mut has_soname) = (false, false);
        for segment in Elf::parse(data)?.program_headers(LE, data)? {
            has_interpreter |= segment.p_type(LE) == elf::PT_INTERP;
            for entry in segment.dynamic(LE, data)?.unwrap_or_default() {
                has_soname |= entry.d_tag(LE) == elf::DT_SONAME;
                if entry.d_tag(LE) == elf::DT_FLAGS_1 && entry.val(LE) & elf::DF_1_PIE.0 != 0 {
                    return Ok(true);
                }
            }
        }
        Ok(has_interpreter && !has_soname)
    }
    let checked = if is_64_bit(bytes) {
        check::<elf::FileHeader64<LE>>(bytes)
    } else {
        check::<elf::FileHeader32<LE>>(bytes)
    };
    checked.unwrap_or(false)
}

impl Interface {
    /// Reads the file called `name`, by way of its table of sections.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Interface> {
        let read = if is_64_bit(bytes) {
            read::<elf::FileHeader64<LE>>(bytes)
        } else {
            read::<elf::FileHeader32<LE>>(bytes)
        };
        read.map_err(|why| Error::new(format!("cannot use the ELF file `{name}`: {why}")))
    }

    /// The symbols that it defines for others.
    pub fn exports(&self) -> impl Iterator<Item = &DynamicSymbol> {
        self.symbols.iter().filter(|symbol| symbol.is_exported)
    }

    /// The symbols that it needs others to define.
    pub fn imports(&self) -> impl Iterator<Item = &DynamicSymbol> {
        self.symbols.iter().filter(|symbol| symbol.is_imported)
    }
}

fn intern(name: &[u8]) -> Parsed<Name> {
    if name.len() > MAX_NAME {
        return Err(format!("a name is longer than {MAX_NAME} bytes").into());
    }
    Ok(Name::new(
        str::from_utf8(name).map_err(|_| "a name is not UTF-8")?,
    ))
}

fn read<Elf: FileHeader<Endian = LE>>(data: &[u8]) -> Parsed<Interface> {
    let header = Elf::parse(data)?;
    header.endian()?;
    let sections = header.sections(LE, data)?;
    let table = sections.dynamic_table(LE, data)?;
    if table.is_empty() {
        return Err("it has no dynamic section".into());
    }
    let value = |tag| {
        table
            .iter()
            .find(|entry| entry.tag == tag)
            .map(|entry| entry.val)
    };
    let strings = |tag| -> Parsed<Vec<Name>> {
        let entries = table.iter().filter(|entry| entry.tag == tag);
        entries.map(|entry| intern(table.string(entry)?)).collect()
    };
    let list = |start, size| {
        let start = value(start).unwrap_or(0);
        start..start.saturating_add(value(size).unwrap_or(0))
    };
    let mut interpreter = None;
    for segment in header.program_headers(LE, data)? {
        interpreter = interpreter.or(segment.interpreter(LE, data)?);
    }
    let symbols = read_symbols(&sections, data)?;
    let mut slots = Vec::new();
    for section in sections
        .iter()
        .filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC))
    {
        for entry in section
            .rela(LE, data)?
            .map_or(&[][..], |(entries, _)| entries)
        {
            let symbol = entry.r_sym(LE, false) as usize;
            if symbol >= symbols.len() || slots.len() > data.len() {
                return Err("a dynamic relocation is out of bounds".into());
            }
            slots.push(Slot {
                address: entry.r_offset(LE).into(),
                kind: entry.r_type(LE, false).0,
                symbol,
                addend: entry.r_addend(LE).into(),
            });
        }
    }
    let runpath = strings(elf::DT_RUNPATH)?.pop();
    let unusual = [
        (elf::DT_INIT, "DT_INIT"),
        (elf::DT_FINI, "DT_FINI"),
        (elf::DT_REL, "DT_REL"),
        (elf::DT_RELR, "DT_RELR"),
    ];
    Ok(Interface {
        machine: Machine {
            number: header.e_machine(LE).0,
            is_64_bit: header.is_type_64(),
            flags: header.e_flags(LE).0,
        },
        interpreter: interpreter.map(intern).transpose()?,
        soname: strings(elf::DT_SONAME)?.pop(),
        needed: strings(elf::DT_NEEDED)?,
        rpath: runpath.or(strings(elf::DT_RPATH)?.pop()),
        is_rpath_inherited: runpath.is_none(),
        constructors: list(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
        destructors: list(elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        unusual_tag: unusual
            .into_iter()
            .find(|&(tag, _)| value(tag).is_some())
            .map(|(_, name)| name),
        symbols,
        slots,
    })
}

fn read_symbols<Elf: FileHeader<Endian = LE>>(
    sections: &SectionTable<Elf>,
    data: &[u8],
) -> Parsed<Vec<DynamicSymbol>> {
    let table = sections.symbols(LE, data, elf::SHT_DYNSYM)?;
    let versions = sections.versions(LE, data)?.unwrap_or_default();
    let read_symbol = |(index, entry): (usize, &Elf::Sym)| {
        let number = versions.version_index(LE, SymbolIndex(index));
        let version = versions.version(number.index())?;
        let section = sections.section(SectionIndex(entry.st_shndx(LE).0.into()));
        let is_global = index > 0 && !entry.is_local();
        Ok(DynamicSymbol {
            name: intern(table.symbol_name(LE, entry)?)?,
            version: version.map(|version| intern(version.name())).transpose()?,
            is_superseded: number.is_hidden(),
            is_exported: is_global && !entry.is_undefined(LE),
            is_imported: is_global && entry.is_undefined(LE),
            is_weak: entry.is_weak(),
            is_protected: entry.st_visibility() == elf::STV_PROTECTED,
            is_absolute: entry.is_absolute(LE),
            kind: match entry.st_type() {
                elf::STT_OBJECT | elf::STT_COMMON => SymbolKind::Object,
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_TLS => SymbolKind::ThreadLocal,
                elf::STT_GNU_IFUNC => SymbolKind::IndirectFunction,
                _ => SymbolKind::Unknown,
            },
            value: entry.st_value(LE).into(),
            size: entry.st_size(LE).into(),
            alignment: section.map_or(1, |section| section.sh_addralign(LE).into()),
        })
    };
    table.iter().enumerate().map(read_symbol).collect()
}
