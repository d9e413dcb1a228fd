//! The pieces that the listings of layouts, objects and executables share.

use std::fmt::{self, Write};

use callpipe_core::{Json, Name, Origin, Printer};
use serde_json::json;

use super::{Definition, Machine, Relocation, Section, Symbol, SymbolKind, SymbolName};
use crate::{AssemblerService, InstructionSet};

/// The symbols of one section in order of their values, to be printed among its contents.
#[derive(Clone, Default)]
pub struct Labels {
    sorted: Vec<(u64, SymbolName)>,
    printed: usize,
}

impl Labels {
    /// The labels of each of `count` sections.
    pub fn by_section<'a>(symbols: impl Iterator<Item = &'a Symbol>, count: usize) -> Vec<Labels> {
        let mut sections = vec![Labels::default(); count];
        for symbol in symbols
            .filter(|symbol| symbol.name != SymbolName::None && symbol.kind != SymbolKind::Section)
        {
            if let Some(section) = symbol.section() {
                sections[section].sorted.push((symbol.value, symbol.name));
            }
        }
        for labels in &mut sections {
            labels
                .sorted
                .sort_by_cached_key(|&(value, name)| (value, name.is_temporary()));
        }
        sections
    }

    /// Prints the labels up to and including those at `value` that have not been printed yet.
    pub fn print_up_to(&mut self, value: u64, out: &mut Printer) -> fmt::Result {
        while let Some((_, name)) = self
            .sorted
            .get(self.printed)
            .filter(|label| label.0 <= value)
        {
            writeln!(out, "  {name}:")?;
            self.printed += 1;
        }
        Ok(())
    }

    fn name_at(&self, value: u64) -> Option<SymbolName> {
        let found = self
            .sorted
            .get(self.sorted.partition_point(|label| label.0 < value))?;
        (found.0 == value).then_some(found.1)
    }
}

/// A section to be listed: instructions beside their bits, or data beside its text.
pub struct Listing<'a> {
    /// The contents, with their origins and relocations.
    pub section: &'a Section,
    /// The address of the first byte.
    pub address: u64,
    /// The target of the file.
    pub machine: Machine,
    /// The symbols that the relocations refer to.
    pub symbols: &'a [Symbol],
}

impl Listing<'_> {
    /// Prints the section. Label values are addresses; `name_of` names the targets of jumps that
    /// `labels` does not know.
    pub fn print(
        &self,
        labels: &mut Labels,
        name_of: &dyn Fn(u64) -> Option<Name>,
        out: &mut Printer,
    ) -> fmt::Result {
        let instruction_set = AssemblerService::of_artifact(out.target());
        let section = self.section;
        let mut relocations = &section.relocations[..];
        // The second is the address that the last instruction has begun to make.
        let (mut offset, mut begun) = (0, None);
        while offset < section.size {
            let address = self.address.wrapping_add(offset.into());
            labels.print_up_to(address, out)?;
            out.mark(section.origin_at(offset));
            write!(out, "    {address:04x}   ")?;
            let to_next_label = labels
                .sorted
                .get(labels.printed)
                .map_or(u64::MAX, |label| label.0 - address);
            let room = u64::from(section.size - offset).min(to_next_label) as u32;
            let length = if section.name.is_zero_filled() {
                write!(out, "({room} zeros)")?;
                room
            } else if section.name.is_code() {
                let instruction = instruction_set.disassemble(
                    &section.bytes[offset as usize..][..room as usize],
                    address,
                    self.machine,
                );
                let end = offset + instruction.length as u32;
                let is_placeholder = relocations
                    .first()
                    .is_some_and(|relocation| relocation.offset < end);
                let text = if is_placeholder {
                    instruction.exact_text
                } else {
                    instruction.text
                };
                let width = instruction_set.habits().bits_width;
                write!(out, "{:<width$}  {text}", instruction.bits)?;
                let name = |target| {
                    labels
                        .name_at(target)
                        .or_else(|| name_of(target).map(SymbolName::Named))
                };
                let target = instruction.target.or(begun).filter(|_| !is_placeholder);
                let rest = &section.bytes[offset as usize..];
                begun = instruction_set.pair_target(rest, address, self.machine);
                begun = begun.filter(|_| !is_placeholder);
                if let Some(name) = target.and_then(name) {
                    write!(out, " <{name}>")?;
                }
                instruction.length as u32
            } else {
                let next_relocation = relocations
                    .iter()
                    .find(|relocation| relocation.offset > offset);
                let length = room
                    .min(next_relocation.map_or(u32::MAX, |relocation| relocation.offset - offset));
                write_data_row(&section.bytes[offset as usize..][..length as usize], out)?
            };
            writeln!(out)?;
            offset += length;
            let here;
            (here, relocations) = relocations
                .split_at(relocations.partition_point(|relocation| relocation.offset < offset));
            for relocation in here
                .iter()
                .filter(|relocation| !instruction_set.is_relaxation_marker(relocation.kind))
            {
                let (kind, target) = describe_relocation(relocation, self.symbols, instruction_set);
                writeln!(out, "           ^ {kind} {target}")?;
            }
        }
        out.mark(Origin::NONE);
        Ok(())
    }
}

/// Writes a row from the start of `bytes`, and gives the number of bytes in it.
fn write_data_row(bytes: &[u8], out: &mut Printer) -> Result<u32, fmt::Error> {
    const ROW: usize = 16;
    let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
    if zeros >= 2 * ROW {
        return write!(out, "({zeros} zeros)").map(|()| zeros as u32);
    }
    let row = &bytes[..bytes.len().min(ROW)];
    row.iter().try_for_each(|byte| write!(out, "{byte:02x} "))?;
    let text: String = row
        .iter()
        .map(|&byte| {
            if (b' '..=b'~').contains(&byte) {
                byte as char
            } else {
                '.'
            }
        })
        .collect();
    write!(out, "{:1$} |{text}|", "", 3 * (ROW - row.len()))?;
    Ok(row.len() as u32)
}

/// The name of a relocation's type, and its symbol with the addend.
pub fn describe_relocation(
    relocation: &Relocation,
    symbols: &[Symbol],
    instruction_set: &dyn InstructionSet,
) -> (String, String) {
    let kind = instruction_set
        .relocation_name(relocation.kind)
        .map_or_else(|| format!("type {}", relocation.kind), String::from);
    let target = match (symbols[relocation.symbol as usize].name, relocation.addend) {
        (SymbolName::None, addend) => addend.to_string(),
        (name, 0) => name.to_string(),
        (name, addend) => format!("{name}{addend:+}"),
    };
    (kind, target)
}

/// Prints a table with aligned columns, indented by two spaces.
pub fn print_table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: &[[String; COLUMNS]],
    out: &mut Printer,
) -> fmt::Result {
    /// A single very long name should not push every row apart.
    const WIDEST: usize = 40;
    let headings = headings.map(String::from);
    let rows = std::iter::once(&headings).chain(rows);
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.clone()
            .map(|row| row[column].len().min(WIDEST))
            .max()
            .unwrap_or(0)
    });
    for row in rows {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("  {cell:width$}"))
            .collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// Prints a symbol table without its temporary labels.
pub(crate) fn print_symbols(
    symbols: &[Symbol],
    section_name: impl Fn(usize) -> Name,
    out: &mut Printer,
) -> fmt::Result {
    let row = |symbol: &Symbol| {
        let place = match symbol.definition {
            Definition::Undefined => "undefined".into(),
            Definition::Absolute => format!("= {}", symbol.value as i64),
            Definition::Common => format!("common, aligned to {}", symbol.value),
            Definition::Section(section) => {
                format!("{}+{:#x}", section_name(section as usize), symbol.value)
            }
        };
        let binding = [Some(symbol.binding.word()), symbol.visibility.word()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>();
        let kind = if symbol.kind == SymbolKind::Unknown {
            ""
        } else {
            symbol.kind.word()
        };
        let size = if symbol.size == 0 {
            String::new()
        } else {
            symbol.size.to_string()
        };
        [
            symbol.name.to_string(),
            binding.join(" "),
            place,
            kind.into(),
            size,
        ]
    };
    let rows: Vec<_> = symbols
        .iter()
        .filter(|symbol| symbol.is_worth_keeping())
        .map(row)
        .collect();
    writeln!(out, "\nsymbol table")?;
    print_table(["name", "binding", "place", "type", "size"], &rows, out)
}

/// A whole symbol table as JSON, so that relocations can refer to it by index.
pub fn symbols_to_json(symbols: &[Symbol]) -> Json {
    let to_json = |symbol: &Symbol| {
        json!({
            "name": symbol.name.to_string(),
            "binding": symbol.binding.word(),
            "visibility": symbol.visibility.word().unwrap_or("default"),
            "type": symbol.kind.word(),
            "section": match symbol.definition {
                Definition::Undefined => json!("undefined"),
                Definition::Absolute => json!("absolute"),
                Definition::Common => json!("common"),
                Definition::Section(index) => json!(index),
            },
            "value": symbol.value,
            "size": symbol.size,
        })
    };
    symbols.iter().map(to_json).collect()
}
