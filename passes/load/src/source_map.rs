//! From the address of an instruction to its source line.
//!
//! An executable that was linked in this run knows the origin of each instruction. Any other can
//! only have DWARF line tables, which are read when they are first needed.

use std::cell::OnceCell;
use std::sync::Arc;

use callpipe_core::{Name, Origin, Sources};
use callpipe_guest::SourceLine;
use callpipe_link::Executable;
use gimli::{Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use crate::process::Process;

/// The addresses at which the line changes, in order. `None` ends a stretch of code.
type Rows = Vec<(u64, Option<SourceLine>)>;

/// The source lines of a process's executable and libraries.
pub struct SourceMap<'a> {
    /// The executable and then each library, with what was added to its addresses.
    files: Vec<(&'a Executable, u64)>,
    sources: &'a Sources,
    rows: OnceCell<Rows>,
}

impl<'a> SourceMap<'a> {
    /// The map for a process that was built from `sources`, or from none of them.
    pub fn new(process: &'a Process, sources: &'a Sources) -> Self {
        Self::of_files(process.files().collect(), sources)
    }

    /// The same for an executable and its libraries, each with what was added to its addresses.
    pub fn of_files(files: Vec<(&'a Executable, u64)>, sources: &'a Sources) -> Self {
        SourceMap {
            files,
            sources,
            rows: OnceCell::new(),
        }
    }

    /// The source of the instruction at `address`, if it was built in this run.
    pub fn origin_at(&self, address: u64) -> Origin {
        let (executable, bias) = self.files[0];
        executable.origin_at(address.wrapping_sub(bias))
    }

    /// The function from which the instruction at `address` was inlined, if this run has done that
    /// with debug information.
    pub fn inlined_function_at(&self, address: u64) -> Option<Name> {
        let outermost = self.sources.inlining(self.origin_at(address));
        let calls = std::iter::successors(outermost, |&(_, inner)| self.sources.inlining(inner));
        calls.last().map(|(call, _)| call.function)
    }

    /// Damaged tables give no lines, as missing ones do.
    fn read_all_rows(&self) -> Rows {
        let mut all = Rows::new();
        for &(file, bias) in &self.files {
            let rows = read_rows(&file.bytes).unwrap_or_default().into_iter();
            all.extend(rows.map(|(address, line)| (address.wrapping_add(bias), line)));
        }
        all.sort_by_key(|row| row.0);
        all
    }

    /// The line of the instruction at `address`, if it is known.
    pub fn line_at(&self, address: u64) -> Option<SourceLine> {
        if let Some(place) = self.sources.place(self.origin_at(address)) {
            let (file, line) = (place.file, place.line);
            return Some(SourceLine { file, line });
        }
        let rows = self.rows.get_or_init(|| self.read_all_rows());
        rows[..rows.partition_point(|row| row.0 <= address)]
            .last()?
            .1
            .clone()
    }

    /// The text of that line, if this run has read its file. Control characters become blanks.
    pub fn text_at(&self, address: u64) -> Option<String> {
        let (file, offset) = self.sources.locate(self.origin_at(address))?;
        let text = String::from_utf8_lossy(file.line_text(offset));
        Some(text.replace(char::is_control, " ").trim().into())
    }
}

fn read_rows(elf: &[u8]) -> Option<Rows> {
    let file = object::File::parse(elf).ok()?;
    let dwarf = Dwarf::load(|id| {
        let bytes = file
            .section_by_name(id.name())
            .and_then(|section| section.data().ok());
        gimli::Result::Ok(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
    });
    let (dwarf, mut all) = (dwarf.ok()?, Rows::new());
    let mut units = dwarf.units();
    while let Some(header) = units.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else {
            continue;
        };
        let mut names = FxHashMap::<u64, Option<Arc<str>>>::default();
        let mut sequence = Rows::new();
        while let Some((header, row)) = rows.next_row().ok()? {
            let name = names.entry(row.file_index()).or_insert_with(|| {
                let name = dwarf.attr_string(&unit, row.file(header)?.path_name());
                Some(
                    name.ok()?
                        .to_string_lossy()
                        .replace(char::is_control, " ")
                        .into(),
                )
            });
            let line = (name.clone().zip(row.line()).filter(|_| !row.end_sequence())).map(
                |(file, line)| SourceLine {
                    file,
                    line: line.get() as u32,
                },
            );
            // Of several rows at one address, the last describes the instruction.
            sequence.pop_if(|last| last.0 == row.address());
            sequence.push((row.address(), line));
            if row.end_sequence() {
                // A linker gives the address 0 to code that it has dropped.
                let is_kept = sequence[0].0 != 0;
                all.extend(sequence.drain(..).filter(|_| is_kept));
            }
        }
    }
    all.sort_by_key(|(address, line)| (*address, line.is_some()));
    Some(all)
}
