//! From an address to the function that holds it, by the symbol tables of ELF files.

use std::ops::Range;

use callpipe_link::Executable;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use crate::process::Process;

/// The functions of a process's executable and libraries, in order.
#[derive(Debug, Default, Clone)]
pub struct Symbols<'a>(Vec<(Range<u64>, &'a str)>);

impl<'a> Symbols<'a> {
    /// Reads the symbol tables. A stripped file has only its exported names, and a damaged one none.
    pub fn of(process: &'a Process) -> Symbols<'a> {
        Symbols::of_files(process.files())
    }

    /// The same for any files, each with what was added to its addresses.
    pub fn of_files(files: impl Iterator<Item = (&'a Executable, u64)>) -> Symbols<'a> {
        let each = files.flat_map(|(file, bias)| Symbols::of_file(&file.bytes, bias).0);
        let mut all: Vec<_> = each.collect();
        all.sort_by_key(|(range, _)| range.start);
        Symbols(all)
    }

    fn of_file(bytes: &'a [u8], bias: u64) -> Symbols<'a> {
        let Ok(file) = object::File::parse(bytes) else {
            return Symbols::default();
        };
        let in_code = file
            .symbols()
            .chain(file.dynamic_symbols())
            .filter_map(|symbol| {
                let section = file.section_by_index(symbol.section_index()?).ok()?;
                let name = symbol
                    .name()
                    .ok()
                    .filter(|name| !name.is_empty() && !name.starts_with(['$', '.']))?;
                // A label of hand-written code has no size, and reaches to the next one.
                let end = match symbol.size() {
                    0 => section.address().checked_add(section.size())?,
                    size => symbol.address().checked_add(size)?,
                };
                let range = symbol.address().checked_add(bias)?..end.checked_add(bias)?;
                (section.kind() == SectionKind::Text).then_some((range, name, symbol.size() == 0))
            });
        let mut found: Vec<_> = in_code.collect();
        // Of several names for a function, the shortest is usually the public one.
        found.sort_by_key(|(range, name, is_label)| (range.start, *is_label, name.len()));
        found.dedup_by(|next, kept| {
            if kept.2 && next.0.start > kept.0.start {
                kept.0.end = kept.0.end.min(next.0.start);
            }
            next.0.start < kept.0.end
        });
        Symbols(
            found
                .into_iter()
                .map(|(range, name, _)| (range, name))
                .collect(),
        )
    }

    /// The addresses and the name of each function.
    pub fn all(&self) -> &[(Range<u64>, &'a str)] {
        &self.0
    }

    /// The addresses and the name of the function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<&(Range<u64>, &'a str)> {
        let after = self.0.partition_point(|(range, _)| range.start <= address);
        self.0[..after]
            .last()
            .filter(|(range, _)| range.contains(&address))
    }

    /// Whether there is a function of that name.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|&(_, known)| known == name)
    }

    /// The name of the function that holds `address`.
    pub fn name_at(&self, address: u64) -> Option<&'a str> {
        Some(self.function_at(address)?.1)
    }
}
