//! An object as an ELF file.
//!
//! The sections are numbered thus: the COMDAT groups, the object's own sections, the relocations of
//! those that have any, the symbol table.

use callpipe_core::{Name, Result};
use object::elf;
use object::write::elf::{Rel, SectionHeader};
use rustc_hash::FxHashMap;

use super::{Binding, Definition, ElfWriter, Object, Symbol, SymbolName};

/// The sections that share a signature.
struct Group {
    signature: Name,
    members: Vec<usize>,
}

impl Object {
    fn groups(&self) -> Vec<Group> {
        let mut groups = Vec::new();
        let mut indices = FxHashMap::default();
        for (index, section) in self.sections.iter().enumerate() {
            if let Some(signature) = section.name.group {
                let group = *indices.entry(signature).or_insert(groups.len());
                groups.resize_with(indices.len(), || Group {
                    signature,
                    members: Vec::new(),
                });
                groups[group].members.push(index);
            }
        }
        groups
    }

    /// The symbols to write, locals first as ELF requires.
    fn symbols_to_write(&self) -> Vec<usize> {
        let kept = self.symbols_in_use();
        let (locals, globals): (Vec<_>, Vec<_>) =
            kept.partition(|&index| self.symbols[index].binding == Binding::Local);
        [locals, globals].concat()
    }

    /// The bytes of the ELF file.
    pub fn to_elf(&self) -> Result<Vec<u8>> {
        let encoder = ElfWriter::encoder(self.machine);
        let groups = self.groups();
        let first_section = 1 + groups.len() as u32;
        let mut symbol_table = first_section + self.sections.len() as u32;
        let relocation_sections: Vec<_> = self
            .sections
            .iter()
            .map(|section| {
                let index = (!section.relocations.is_empty()).then_some(symbol_table);
                symbol_table += u32::from(index.is_some());
                index
            })
            .collect();

        // A group names its signature by a symbol, so each gets a local one, ahead of the others.
        let signatures = groups.iter().map(|group| Symbol {
            definition: Definition::Section(group.members[0] as u32),
            ..Symbol::new(SymbolName::Named(group.signature))
        });
        let written = self.symbols_to_write();
        let mut elf_index = vec![0; self.symbols.len()];
        for (position, &index) in (1 + groups.len() as u32..).zip(&written) {
            elf_index[index] = position;
        }

        let estimate: usize = self
            .sections
            .iter()
            .map(|section| section.bytes.len() + 24 * section.relocations.len() + 256)
            .sum();
        let mut start = Vec::with_capacity(estimate + 48 * written.len() + 1024);
        start.resize(ElfWriter::headers_size(self.machine, 0) as usize, 0);
        let mut writer = ElfWriter::new(self.machine, start);
        for (signature, group) in (1..).zip(&groups) {
            let members = group.members.iter().flat_map(|&member| {
                [
                    Some(first_section + member as u32),
                    relocation_sections[member],
                ]
            });
            let words = std::iter::once(elf::GRP_COMDAT.0).chain(members.flatten());
            let header = SectionHeader {
                sh_link: symbol_table,
                sh_info: signature,
                ..encoder.comdat_section_header()
            };
            writer.append(".group", header, |out| {
                out.extend(words.flat_map(u32::to_le_bytes))
            });
        }
        for section in &self.sections {
            let header =
                ElfWriter::header(&section.name, section.size.into(), section.alignment.into());
            writer.append(section.name.name.as_str(), header, |out| {
                out.extend(&section.bytes)
            });
        }
        for (index, section) in (first_section..)
            .zip(&self.sections)
            .filter(|(_, section)| !section.relocations.is_empty())
        {
            let mut header = SectionHeader {
                sh_link: symbol_table,
                sh_info: index,
                ..encoder.relocation_section_header(true)
            };
            if section.name.group.is_some() {
                header.sh_flags |= elf::SHF_GROUP;
            }
            writer.append(&format!(".rela{}", section.name.name), header, |out| {
                for relocation in &section.relocations {
                    let entry = Rel {
                        r_offset: relocation.offset.into(),
                        r_sym: elf_index[relocation.symbol as usize],
                        r_type: elf::RelocationType(relocation.kind),
                        r_addend: relocation.addend,
                    };
                    encoder.relocation(out, true, &entry);
                }
            });
        }
        writer.append_symbols(
            signatures.chain(written.iter().map(|&index| self.symbols[index])),
            first_section,
        );
        writer.finish(elf::ET_REL, 0, &[])
    }
}
