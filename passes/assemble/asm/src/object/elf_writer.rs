//! The parts of writing ELF that objects and executables share.

use std::io::Write;

use callpipe_core::{Error, Result};
use object::write::elf::{
    Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader, Sym,
};
use object::{LittleEndian, elf};

use super::{Binding, Definition, Machine, Symbol, SymbolKind};
use crate::SectionName;

/// Builds an ELF file from front to back: contents first, then the tables that describe them.
pub struct ElfWriter {
    machine: Machine,
    bytes: Vec<u8>,
    headers: Vec<SectionHeader>,
    section_names: Vec<u8>,
}

impl ElfWriter {
    /// The encoder of the ELF structures for a machine.
    pub fn encoder(machine: Machine) -> Encoder<LittleEndian> {
        Encoder::new(
            LittleEndian,
            machine.is_64_bit,
            elf::Machine(machine.number),
        )
    }

    /// The size of the file header and the program headers.
    pub fn headers_size(machine: Machine, segments: usize) -> u64 {
        let encoder = Self::encoder(machine);
        encoder.file_header_size() + segments as u64 * encoder.program_header_size()
    }

    /// Continues a file whose first bytes are `start`, which leaves room for the headers.
    pub fn new(machine: Machine, start: Vec<u8>) -> ElfWriter {
        ElfWriter {
            machine,
            bytes: start,
            headers: Vec::new(),
            section_names: vec![0],
        }
    }

    /// The header of a section with these attributes.
    pub fn header(name: &SectionName, size: u64, alignment: u64) -> SectionHeader {
        SectionHeader {
            sh_type: elf::SectionType(name.kind),
            sh_flags: elf::SectionFlags(name.flags.into()),
            sh_size: size,
            sh_addralign: alignment,
            sh_entsize: name.entry_size.into(),
            ..SectionHeader::default()
        }
    }

    /// The index that the next section will get.
    pub fn next_index(&self) -> u32 {
        self.headers.len() as u32 + 1
    }

    /// Adds the header of a section whose contents are already in place.
    pub fn describe(&mut self, name: &str, header: SectionHeader) {
        self.headers.push(SectionHeader {
            sh_name: self.section_names.len() as u32,
            ..header
        });
        self.section_names.extend(name.bytes().chain([0]));
    }

    /// Adds a section whose contents `write` appends.
    pub fn append(
        &mut self,
        name: &str,
        mut header: SectionHeader,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        self.pad(header.sh_addralign.clamp(1, 16));
        header.sh_offset = self.bytes.len() as u64;
        write(&mut self.bytes);
        if header.sh_type != elf::SHT_NOBITS {
            header.sh_size = self.bytes.len() as u64 - header.sh_offset;
        }
        self.describe(name, header);
    }

    fn pad(&mut self, alignment: u64) {
        self.bytes
            .resize(self.bytes.len().next_multiple_of(alignment as usize), 0);
    }

    /// The entry of a symbol whose name is at `st_name` among the strings.
    pub fn symbol(symbol: &Symbol, st_name: u32, first_section: u32) -> Sym {
        Sym {
            section: symbol
                .section()
                .map(|section| first_section + section as u32),
            st_name,
            st_info: elf::SymbolInfo::new(
                elf::SymbolBind(symbol.binding as u8),
                elf::SymbolType(symbol.kind as u8),
            ),
            st_other: elf::SymbolOther(symbol.visibility as u8),
            st_shndx: match symbol.definition {
                Definition::Absolute => elf::SHN_ABS,
                Definition::Common => elf::SHN_COMMON,
                _ => elf::SHN_UNDEF,
            },
            st_value: symbol.value,
            st_size: symbol.size,
        }
    }

    /// Adds the symbol table, as the next section, and its strings. The local symbols must come
    /// first, and the null symbol is left out. Section `n` of a symbol is ELF's `first_section + n`.
    pub fn append_symbols(&mut self, symbols: impl Iterator<Item = Symbol>, first_section: u32) {
        let encoder = Self::encoder(self.machine);
        let table = self.next_index();
        let mut strings = vec![0];
        let mut locals = 1;
        // A symbol has 16 bits for its section. Larger numbers go in a table of their own.
        let mut large_indices = vec![0];
        self.append(
            ".symtab",
            encoder.symtab_section_header(table + 1, 0),
            |out| {
                encoder.null_symbol(out);
                for symbol in symbols {
                    locals += u32::from(symbol.binding == Binding::Local);
                    let mut st_name = 0;
                    if symbol.kind != SymbolKind::Section {
                        st_name = strings.len() as u32;
                        write!(strings, "{}\0", symbol.name)
                            .expect("writing to a vector cannot fail");
                    }
                    let entry = Self::symbol(&symbol, st_name, first_section);
                    large_indices.push(encoder.symbol(out, &entry).unwrap_or(0));
                }
            },
        );
        self.headers[table as usize - 1].sh_info = locals;
        self.append(".strtab", encoder.strtab_section_header(), |out| {
            out.append(&mut strings)
        });
        if large_indices.iter().any(|&index| index != 0) {
            let header = encoder.symtab_shndx_section_header(table);
            self.append(".symtab_shndx", header, |out| {
                out.extend(large_indices.into_iter().flat_map(u32::to_le_bytes))
            });
        }
    }

    /// Writes the section headers, and goes back to write the file header and the program headers.
    pub fn finish(
        mut self,
        file_type: elf::FileType,
        entry: u64,
        segments: &[ProgramHeader],
    ) -> Result<Vec<u8>> {
        let encoder = Self::encoder(self.machine);
        let shstrtab_index = self.next_index();
        let names = [&self.section_names, &b".shstrtab\0"[..]].concat();
        self.append(".shstrtab", encoder.strtab_section_header(), |out| {
            out.extend(names)
        });
        self.pad(encoder.address_size());
        let layout = FileHeaderLayout {
            e_phoff: if segments.is_empty() {
                0
            } else {
                encoder.file_header_size()
            },
            segment_num: segments.len() as u32,
            e_shoff: self.bytes.len() as u64,
            section_num: self.next_index(),
            shstrtab_index,
        };
        encoder.null_section_header(&mut self.bytes, &layout);
        for header in &self.headers {
            encoder.section_header(&mut self.bytes, header);
        }
        // A flag in the range of operating systems has GNU's meaning only if the header says so.
        let is_retained = |header: &SectionHeader| header.sh_flags.0 & elf::SHF_GNU_RETAIN.0 != 0;
        let header = FileHeader {
            os_abi: match self.headers.iter().any(is_retained) {
                true => elf::ELFOSABI_GNU,
                false => elf::ELFOSABI_NONE,
            },
            e_type: file_type,
            e_machine: elf::Machine(self.machine.number),
            e_entry: entry,
            e_flags: elf::FileFlags(self.machine.flags),
            ..FileHeader::default()
        };
        let mut start = &mut self.bytes[..];
        encoder
            .file_header(&mut start, &header, &layout)
            .map_err(|why| Error::new(why.to_string()))?;
        for segment in segments {
            encoder.program_header(&mut start, segment);
        }
        Ok(self.bytes)
    }
}
