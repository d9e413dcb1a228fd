//! Reads ELF files. Every index and offset is checked here, so that later code can trust them.

use callpipe_core::{AnyArtifact, Artifact, Error, FileFormat, Name, Result, register};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

use super::{
    Binding, Definition, Machine, Object, Relocation, Section, Symbol, SymbolKind, SymbolName,
    Visibility,
};
use crate::parse::decimal;
use crate::{AssemblerService, SectionName};

register!(FileFormat {
    kind: Object::KIND,
    extensions: &["o"],
    magic: Some(|bytes| elf_file_type(bytes) == Some(elf::ET_REL)),
    read: |file, cx| {
        AssemblerService::of(cx.target())?;
        Object::from_elf(Name::new(file.name()), file.bytes()).map(AnyArtifact::new)
    },
});

/// The `e_type` of a little-endian ELF file.
pub fn elf_file_type(bytes: &[u8]) -> Option<elf::FileType> {
    let field = bytes
        .get(16..18)
        .filter(|_| bytes.starts_with(&elf::ELFMAG))?;
    Some(elf::FileType(u16::from_le_bytes([field[0], field[1]])))
}

/// Why a file cannot be used.
struct Problem(String);

impl<T: std::fmt::Display> From<T> for Problem {
    fn from(why: T) -> Problem {
        Problem(why.to_string())
    }
}

impl Object {
    /// Reads a relocatable ELF file.
    pub fn from_elf(name: Name, bytes: &[u8]) -> Result<Object> {
        if elf_file_type(bytes) != Some(elf::ET_REL) {
            return Err(Error::new(format!("`{name}` is not an ELF object file")));
        }
        read_elf(name, bytes).map(|(object, _)| object)
    }
}

/// Reads the sections and symbols of any ELF file, and gives the address of each section too. In an
/// executable, the value of a symbol is its address.
pub fn read_elf(name: Name, bytes: &[u8]) -> Result<(Object, Vec<u64>)> {
    let object = match bytes.get(4) {
        Some(&class) if class == elf::ELFCLASS64.0 => read::<elf::FileHeader64<LE>>(name, bytes),
        _ => read::<elf::FileHeader32<LE>>(name, bytes),
    };
    object.map_err(|Problem(why)| Error::new(format!("cannot use the ELF file `{name}`: {why}")))
}

fn intern(name: &[u8]) -> Result<Name, Problem> {
    Ok(Name::new(
        str::from_utf8(name).map_err(|_| "a name is not UTF-8")?,
    ))
}

fn read<Elf: FileHeader<Endian = LE>>(
    name: Name,
    data: &[u8],
) -> Result<(Object, Vec<u64>), Problem> {
    let header = Elf::parse(data)?;
    header.endian()?;
    let table = header.sections(LE, data)?;
    let elf_symbols = table.symbols(LE, data, elf::SHT_SYMTAB)?;
    let is_relocatable = header.e_type(LE) == elf::ET_REL;

    let (mut sections, mut addresses) = (Vec::new(), Vec::new());
    let mut index_of = vec![None; table.len()];
    let mut bytes_left = data.len();
    for (index, header) in table.enumerate() {
        let is_table = matches!(
            header.sh_type(LE),
            elf::SHT_NULL
                | elf::SHT_SYMTAB
                | elf::SHT_STRTAB
                | elf::SHT_RELA
                | elf::SHT_GROUP
                | elf::SHT_SYMTAB_SHNDX
        );
        // Sections that overlap could make a small file take any amount of memory.
        bytes_left = bytes_left
            .checked_sub(header.data(LE, data)?.len())
            .ok_or("its sections overlap")?;
        if !is_table {
            index_of[index.0] = Some(sections.len());
            sections.push(read_section(&table, header, data)?);
            addresses.push(header.sh_addr(LE).into());
        }
    }
    let own_index = |index: SectionIndex| index_of.get(index.0).copied().flatten();

    let mut symbols = Vec::with_capacity(elf_symbols.len().max(1));
    symbols.push(Symbol::new(SymbolName::None));
    for index in 1..elf_symbols.len() {
        symbols.push(read_symbol(
            &elf_symbols,
            SymbolIndex(index),
            &sections,
            own_index,
        )?);
    }

    for header in table.iter().filter(|_| is_relocatable) {
        if let Some((flags, members)) = header.group(LE, data)?
            && flags.0 & elf::GRP_COMDAT.0 != 0
        {
            let Some(&Symbol {
                name: SymbolName::Named(signature),
                ..
            }) = symbols.get(header.sh_info(LE) as usize)
            else {
                return Err("a section group has no signature".into());
            };
            for member in members
                .iter()
                .filter_map(|member| own_index(SectionIndex(member.get(LE) as usize)))
            {
                sections[member].name.group = Some(signature);
            }
        } else if let Some((entries, _)) = header.rela(LE, data)? {
            let section = &mut sections
                [own_index(header.info_link(LE)).ok_or("relocations belong to no section")?];
            section.relocations.reserve(entries.len());
            for entry in entries {
                let (offset, symbol): (u64, _) =
                    (entry.r_offset(LE).into(), entry.r_sym(LE, false));
                if offset > section.size.into()
                    || section.name.is_zero_filled()
                    || symbol as usize >= symbols.len()
                {
                    return Err(format!(
                        "a relocation of `{}` is out of bounds",
                        section.name.name
                    )
                    .into());
                }
                let (kind, addend) = (entry.r_type(LE, false).0, entry.r_addend(LE).into());
                section.relocations.push(Relocation {
                    offset: offset as u32,
                    kind,
                    symbol,
                    addend,
                });
            }
            section
                .relocations
                .sort_by_key(|relocation| relocation.offset);
        } else if matches!(header.sh_type(LE), elf::SHT_REL | elf::SHT_CREL) {
            return Err("only relocations of the RELA kind are supported".into());
        }
    }
    let machine = Machine {
        number: header.e_machine(LE).0,
        is_64_bit: header.is_type_64(),
        flags: header.e_flags(LE).0,
    };
    Ok((
        Object {
            name,
            machine,
            sections,
            symbols,
        },
        addresses,
    ))
}

fn read_section<Elf: FileHeader<Endian = LE>>(
    table: &SectionTable<Elf>,
    header: &Elf::SectionHeader,
    data: &[u8],
) -> Result<Section, Problem> {
    let name = SectionName {
        name: intern(table.section_name(LE, header)?)?,
        kind: header.sh_type(LE).0,
        flags: header.sh_flags(LE).0 as u32,
        entry_size: u16::try_from(header.sh_entsize(LE).into()).unwrap_or(0),
        unique: 0,
        group: None,
    };
    let size = u32::try_from(header.sh_size(LE).into())
        .map_err(|_| format!("`{}` is larger than 4 GiB", name.name))?;
    let alignment: u64 = header.sh_addralign(LE).into().max(1);
    if !alignment.is_power_of_two() || alignment > 1 << 30 {
        return Err(format!("`{}` has the alignment {alignment}", name.name).into());
    }
    Ok(Section {
        size,
        ..Section::with_bytes(name, header.data(LE, data)?.to_vec(), alignment as u32)
    })
}

fn read_symbol<Elf: FileHeader<Endian = LE>>(
    table: &SymbolTable<Elf>,
    index: SymbolIndex,
    sections: &[Section],
    own_index: impl Fn(SectionIndex) -> Option<usize>,
) -> Result<Symbol, Problem> {
    let entry = table.symbol(index)?;
    let section = table.symbol_section(LE, entry, index)?.and_then(own_index);
    let name = match (table.symbol_name(LE, entry)?, section) {
        ([], Some(section)) if entry.st_type() == elf::STT_SECTION => {
            SymbolName::Named(sections[section].name.name)
        }
        ([], _) => SymbolName::None,
        // File names, and the markers that tell disassemblers where code and data start.
        _ if entry.st_type() == elf::STT_FILE => SymbolName::None,
        ([b'$', b'x' | b'd', ..], _) if entry.is_local() => SymbolName::None,
        ([b'.', b'L', digits @ ..], _)
            if entry.is_local()
                && let Some(number) =
                    decimal(digits.trim_ascii_end()).and_then(|number| number.try_into().ok()) =>
        {
            SymbolName::Numbered(number)
        }
        (name, _) => SymbolName::Named(intern(name)?),
    };
    let definition = match section {
        Some(section) => Definition::Section(section as u32),
        None if entry.is_absolute(LE) => Definition::Absolute,
        None if entry.is_common(LE) => Definition::Common,
        None => Definition::Undefined,
    };
    let value = entry.st_value(LE).into();
    if definition == Definition::Common
        && (entry.is_local() || !u64::is_power_of_two(value) || value > 1 << 30)
    {
        return Err(format!("the common symbol `{name}` is malformed").into());
    }
    Ok(Symbol {
        definition,
        value,
        size: entry.st_size(LE).into(),
        binding: match entry.st_bind() {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_WEAK | elf::STB_GNU_UNIQUE => Binding::Weak,
            _ => Binding::Global,
        },
        visibility: [
            Visibility::Default,
            Visibility::Internal,
            Visibility::Hidden,
            Visibility::Protected,
        ][usize::from(entry.st_visibility().0)],
        kind: match entry.st_type() {
            elf::STT_OBJECT | elf::STT_COMMON => SymbolKind::Object,
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_SECTION => SymbolKind::Section,
            elf::STT_TLS => SymbolKind::ThreadLocal,
            elf::STT_GNU_IFUNC => SymbolKind::IndirectFunction,
            _ => SymbolKind::Unknown,
        },
        ..Symbol::new(name)
    })
}
