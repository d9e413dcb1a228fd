//! `objcopy` and `strip`: a copy of a file with less in it, or the memory that it would fill.
//!
//! What is loaded keeps its place in the file, so a program runs as it did.

use callpipe_core::{Error, Result};
use clap::Args;
use object::build::Id;
use object::build::elf::{Builder, Section, SectionData, Symbol};
use object::elf;
use rustc_hash::FxHashSet;

use crate::ElfFile;

/// A raw image has no holes, so two sections that are far apart would make a huge one.
const MAX_IMAGE_SIZE: u64 = 1 << 30;

/// The options that `objcopy` and `strip` share.
#[derive(Args, Clone)]
pub struct Options {
    /// Remove the debug information
    #[arg(short = 'g', long)]
    pub strip_debug: bool,
    /// Remove that, and the symbols that no link needs
    #[arg(long)]
    pub strip_unneeded: bool,
    /// Remove the local symbols
    #[arg(short = 'x', long)]
    pub discard_all: bool,
    /// Remove a section; a final * stands for any ending
    #[arg(short = 'R', long, value_name = "NAME")]
    remove_section: Vec<String>,
    /// Remove a symbol
    #[arg(short = 'N', long, value_name = "NAME")]
    pub strip_symbol: Vec<String>,
    /// Keep a symbol
    #[arg(short = 'K', long, value_name = "NAME")]
    keep_symbol: Vec<String>,
    /// Keep only the sections that are named so
    #[arg(short = 'j', long, value_name = "NAME")]
    only_section: Vec<String>,
    /// Hide a symbol from other files
    #[arg(short = 'L', long, value_name = "NAME")]
    localize_symbol: Vec<String>,
    /// Hide all symbols but those that are named so
    #[arg(short = 'G', long, value_name = "NAME")]
    keep_global_symbol: Vec<String>,
    /// Show a symbol to other files
    #[arg(long, value_name = "NAME")]
    globalize_symbol: Vec<String>,
    /// Make a symbol weak
    #[arg(short = 'W', long, value_name = "NAME")]
    weaken_symbol: Vec<String>,
    /// Rename a symbol
    #[arg(long, value_name = "OLD=NEW", value_parser = renaming)]
    redefine_sym: Vec<(String, String)>,
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    let (old, new) = text.split_once('=').ok_or("it has no `=`")?;
    Ok((old.into(), new.into()))
}

fn is_among(name: &[u8], patterns: &[String]) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start.as_bytes()),
            None => name == pattern.as_bytes(),
        })
}

impl Options {
    fn keeps_section(&self, name: &[u8]) -> bool {
        !is_among(name, &self.remove_section)
            && (self.only_section.is_empty() || is_among(name, &self.only_section))
    }

    fn edit(&self, symbol: &mut Symbol) {
        let is = |list: &[String]| is_among(&symbol.name, list);
        let is_defined = symbol.section.is_some() || symbol.st_shndx == elf::SHN_ABS;
        let is_hidden = !self.keep_global_symbol.is_empty() && !is(&self.keep_global_symbol);
        let binding = match symbol.st_bind() {
            _ if is_defined && (is(&self.localize_symbol) || is_hidden) => elf::STB_LOCAL,
            _ if is(&self.globalize_symbol) => elf::STB_GLOBAL,
            elf::STB_GLOBAL if is(&self.weaken_symbol) => elf::STB_WEAK,
            binding => binding,
        };
        symbol.set_st_info(binding, symbol.st_type());
        if let Some((_, new)) = self
            .redefine_sym
            .iter()
            .find(|it| *symbol.name == *it.0.as_bytes())
        {
            symbol.name = new.clone().into_bytes().into();
        }
    }
}

/// The bytes from the lowest load address to the highest, as `-O binary` gives.
pub fn image(file: &ElfFile, options: &Options) -> Result<Vec<u8>> {
    let parts = file.sections.iter().filter(|section| {
        section.is_loaded()
            && !section.bytes.is_empty()
            && options.keeps_section(section.name.as_bytes())
    });
    let parts = Vec::from_iter(parts.map(|section| (file.load_address(section), section)));
    let start = parts.iter().map(|part| part.0).min().unwrap_or(0);
    let mut image = Vec::new();
    for (address, section) in parts {
        let (offset, length) = (address - start, section.bytes.len());
        if offset > MAX_IMAGE_SIZE {
            return Err(Error::new(format!(
                "`{}` starts {offset:#x} bytes into the image, which is limited to 1 GiB",
                section.name
            )));
        }
        image.resize(image.len().max(offset as usize + length), 0);
        image[offset as usize..][..length].copy_from_slice(section.bytes);
    }
    Ok(image)
}

/// The file as the options leave it. `strips_all` removes every symbol that no relocation uses.
pub fn copy(file: &ElfFile, options: &Options, strips_all: bool) -> Result<Vec<u8>> {
    let problem =
        |why: &dyn std::fmt::Display| Error::new(format!("cannot copy `{}`: {why}", file.name));
    let mut builder = Builder::read(file.bytes).map_err(|why| problem(&why))?;
    let is_object = file.kind == elf::ET_REL;
    let strips_debug = strips_all || options.strip_debug || options.strip_unneeded;
    for section in &mut builder.sections {
        let is_debug = section.name.starts_with(b".debug_");
        section.delete = !is_bookkeeping(section)
            && (strips_debug && is_debug || !options.keeps_section(&section.name));
    }
    let staying = FxHashSet::from_iter(builder.sections.iter().map(|it| it.id().index()));
    let mut used = FxHashSet::default();
    for section in &mut builder.sections {
        if let SectionData::Relocation(entries) = &section.data {
            section.delete = section
                .sh_info_section
                .is_some_and(|id| !staying.contains(&id.index()));
            used.extend(
                entries
                    .iter()
                    .filter(|_| !section.delete)
                    .filter_map(|it| Some(it.symbol?.index())),
            );
        }
    }
    for symbol in &mut builder.symbols {
        let is_local = symbol.st_bind() == elf::STB_LOCAL;
        let is_named = is_among(&symbol.name, &options.strip_symbol);
        let is_orphan = symbol
            .section
            .is_some_and(|id| builder.sections.get(id).delete);
        if used.contains(&symbol.id().index()) {
            if is_named || is_orphan {
                let name = String::from_utf8_lossy(&symbol.name);
                return Err(problem(&format!(
                    "a relocation uses `{name}`, which would be removed"
                )));
            }
        } else if !is_among(&symbol.name, &options.keep_symbol) {
            symbol.delete = is_named
                || strips_all
                || options.strip_unneeded && (is_local || !is_object)
                || options.discard_all && is_local;
        }
        options.edit(symbol);
    }
    if builder.symbols.is_empty() && !is_object {
        for section in &mut builder.sections {
            section.delete |= matches!(section.data, SectionData::Symbol | SectionData::String);
        }
    }
    let mut bytes = Vec::new();
    builder.write(&mut bytes).map_err(|why| problem(&why))?;
    Ok(bytes)
}

/// Whether the section only describes others, and so stays or goes with them.
fn is_bookkeeping(section: &Section) -> bool {
    use SectionData::{Relocation, SectionString, String, Symbol, SymbolSectionIndex};
    matches!(
        section.data,
        Relocation(_) | SectionString | Symbol | SymbolSectionIndex | String
    )
}
