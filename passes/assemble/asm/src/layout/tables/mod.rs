//! The last step of pass 1: the tables that `.loc` and `.cfi_*` ask for.
//!
//! Both tables are programs that walk along the code, so they are mostly distances between labels.
//! Now that labels have places, a distance is a number, in its shortest form. But if the linker may
//! delete bytes within it, it gets a field of fixed size, and relocations that compute it again.

mod frames;
mod lines;

use callpipe_core::{Origin, Result};
use gimli::leb128::write::Leb128;

use super::{Content, Folding, Item, Layout, Part, Run, SectionLayout, Term};
use crate::object::{Definition, Symbol, SymbolName};
use crate::{InstructionSet, SectionName, Span, Statement};

/// A directive for the tables.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// The index in the symbol table of a label at its place.
    pub label: u32,
    /// The index of its part.
    pub part: usize,
    pub statement: Statement,
}

/// Adds the tables to the layout, as one more part.
pub(super) fn add(
    layout: &mut Layout,
    marks: &[Mark],
    instruction_set: &dyn InstructionSet,
) -> Result<()> {
    if marks.is_empty() {
        return Ok(());
    }
    let is_64_bit = instruction_set.machine(layout.features).is_64_bit;
    let mut writer = Writer {
        layout,
        instruction_set,
        address_size: if is_64_bit { 8 } else { 4 },
        part: Part::default(),
        origin: Origin::NONE,
    };
    lines::write(marks, &mut writer)?;
    frames::write(marks, &mut writer)?;
    let part = writer.part;
    layout.parts.push(part);
    Ok(())
}

/// Appends items to the ends of sections.
struct Writer<'a> {
    layout: &'a mut Layout,
    instruction_set: &'a dyn InstructionSet,
    address_size: u8,
    part: Part,
    /// What to blame if an item cannot be encoded.
    origin: Origin,
}

/// A field that is to hold the number of bytes that follow it.
struct Length {
    /// Where it is in the part's bytes.
    field: usize,
    /// The offset after it in the section.
    start: u32,
}

impl Writer<'_> {
    fn find_section(&self, name: &str) -> Option<usize> {
        let key = SectionName::standard(name).key();
        let mut sections = self.layout.sections.iter();
        sections.position(|section| section.name.key() == key)
    }

    fn has_contents(&self, name: &str) -> bool {
        (self.find_section(name)).is_some_and(|index| self.layout.sections[index].size > 0)
    }

    /// Continues at the end of a section.
    fn enter(&mut self, name: SectionName, alignment: u32) {
        let section = self.find_section(name.name.as_str()).unwrap_or_else(|| {
            self.layout.sections.push(SectionLayout {
                name,
                size: 0,
                alignment,
            });
            self.layout.symbols.shrink_points.push(Vec::new());
            self.layout.sections.len() - 1
        });
        let (item, offset) = (self.part.items.len(), self.layout.sections[section].size);
        self.part.runs.push(Run {
            section,
            items: item..item,
            offsets: offset..offset,
        });
    }

    fn run(&mut self) -> &mut Run {
        self.part
            .runs
            .last_mut()
            .expect("a section has been entered")
    }

    fn offset(&mut self) -> u32 {
        self.run().offsets.end
    }

    fn grow(&mut self, size: u32) {
        let (items, run) = (self.part.items.len(), self.run());
        // A section this large is refused before anything is encoded.
        (run.items.end, run.offsets.end) = (items, run.offsets.end.saturating_add(size));
        let (section, size) = (run.section, run.offsets.end);
        self.layout.sections[section].size = size;
    }

    fn push(&mut self, content: Content) {
        let (offset, origin) = (self.offset(), self.origin);
        self.part.items.push(Item {
            offset,
            origin,
            content,
        });
    }

    fn bytes(&mut self, bytes: &[u8]) {
        let (start, length) = (self.part.bytes.len() as u32, bytes.len() as u32);
        let run = self.run().items.start;
        match self.part.items[run..]
            .last_mut()
            .map(|item| &mut item.content)
        {
            Some(Content::Bytes(span)) => span.length += length,
            _ => self.push(Content::Bytes(Span { start, length })),
        }
        self.part.bytes.extend(bytes);
        self.grow(length);
    }

    fn string(&mut self, text: &[u8]) {
        self.bytes(text);
        self.bytes(&[0]);
    }

    fn unsigned(&mut self, number: impl Into<u64>) {
        self.bytes(Leb128::unsigned(number.into()).bytes());
    }

    fn signed(&mut self, number: impl Into<i64>) {
        self.bytes(Leb128::signed(number.into()).bytes());
    }

    /// A field for the linker to fill in; if `is_relative`, less its own address.
    fn term(&mut self, size: u8, term: Term, is_relative: bool) {
        self.push(Content::Term {
            size,
            term,
            is_relative,
        });
        self.grow(size.into());
    }

    /// The address of a label; in a section that is not loaded, that is its offset.
    fn address(&mut self, size: u8, label: u32) {
        self.term(size, Term::of(label), false);
    }

    /// The distance between two labels of one section, in that many bytes.
    fn distance(&mut self, size: u8, from: u32, to: u32) {
        match self.final_distance(from, to) {
            Some(distance) => self.bytes(&distance.to_le_bytes()[..size.into()]),
            None => self.term(
                size,
                Term {
                    minus: from,
                    ..Term::of(to)
                },
                false,
            ),
        }
    }

    /// The distance between two labels of one section, which the linker can only reduce.
    fn greatest_distance(&self, from: u32, to: u32) -> u64 {
        let entries = &self.layout.symbols.entries;
        entries[to as usize].value - entries[from as usize].value
    }

    /// The same, if the linker cannot change it.
    fn final_distance(&self, from: u32, to: u32) -> Option<u64> {
        let distance = self.layout.symbols.distance(from, to, Folding::Safe);
        distance.map(|distance| distance as u64)
    }

    fn section_of(&self, label: u32) -> usize {
        let section = self.layout.symbols.entries[label as usize].section();
        section.expect("a label is in a section")
    }

    /// A new label at the end of a section as it now is.
    fn end_of(&mut self, section: usize) -> u32 {
        let entries = &mut self.layout.symbols.entries;
        let name = SymbolName::Label {
            chunk: self.layout.parts.len() as u32,
            number: entries.len() as u32,
        };
        entries.push(Symbol {
            definition: Definition::Section(section as u32),
            value: self.layout.sections[section].size.into(),
            ..Symbol::new(name)
        });
        entries.len() as u32 - 1
    }

    fn here(&mut self) -> u32 {
        let section = self.run().section;
        self.end_of(section)
    }

    fn open_length(&mut self) -> Length {
        let field = self.part.bytes.len();
        self.bytes(&[0; 4]);
        Length {
            field,
            start: self.offset(),
        }
    }

    fn close_length(&mut self, Length { field, start }: Length) {
        let length = self.offset() - start;
        self.part.bytes[field..][..4].copy_from_slice(&length.to_le_bytes());
    }
}
