//! Debug information: DWARF 5, as assembly statements.
//!
//! | Module | Tells a debugger | Through |
//! |---|---|---|
//! | [`lines`] | the line, scope and inlined call of each instruction | `.loc`, and labels |
//! | [`tracking`], [`locations`] | where a variable of optimised code is at each instruction | `.debug_loclists` |
//! | [`unwinding`] | where the caller's registers are | `.cfi_*` |
//! | [`types`], [`variables`] | what the source declares, and where it is | the [`entry`] tree |
//!
//! A file is one *compilation unit*, which is a tree. Its functions are emitted apart and in
//! parallel, so the header opens the root of the tree and gives the types labels with known names,
//! each function appends its own subtree, and the footer closes the root.

mod entry;
mod lines;
mod locations;
mod tracking;
mod types;
mod unwinding;
mod variables;

use callpipe_asm::{Chunk, FILLER_FILE, Operation, SectionName, Symbol, Value};
use callpipe_core::{Context, Name};
use callpipe_ir::debug::{Line, Unit};
use callpipe_ir::{Contents, Header, Linkage};
use gimli::constants::*;

use self::entry::{Entry, Field, Shape};
pub(crate) use self::lines::Lines;
pub(crate) use self::locations::Locations;
pub(crate) use self::tracking::{Location, Tracker, Variables};
pub use self::unwinding::FrameState;
pub(crate) use self::unwinding::Unwinding;
pub use self::variables::{Home, ThreadStorage};
use crate::Backend;

const VERSION: i64 = 5;

/// Writes the parts of one compilation unit.
#[derive(Clone, Copy)]
pub(crate) struct Dwarf<'a> {
    header: &'a Header,
    unit: &'a Unit,
    backend: &'a dyn Backend,
    address_size: u8,
}

/// A label that every chunk of the file can name.
fn shared_label(name: impl std::fmt::Display) -> Name {
    Name::new(&format!(".Ldebug.{name}"))
}

/// The labels around the code of a function. Its own name might stand for another file's.
fn bounds_of(function: Name) -> [Name; 2] {
    ["start", "end"].map(|edge| shared_label(format_args!("{edge}.{function}")))
}

/// The fields that say where something is declared.
fn declared_at((file, line): Line) -> [Field<'static>; 2] {
    [Field::Number(file.into()), Field::Number(line.into())]
}

/// The files of a header by their numbers.
fn files_of(header: &Chunk) -> impl Iterator<Item = (u32, &[u8])> {
    let statements = header.statements.iter();
    statements.map_while(|statement| match statement.operation {
        Operation::File { number, name, .. } => Some((number, header.bytes_of(name))),
        _ => None,
    })
}

impl<'a> Dwarf<'a> {
    /// `None` if the module has no debug information.
    pub fn new(header: &'a Header, backend: &'a dyn Backend, cx: &Context) -> Option<Self> {
        Some(Dwarf {
            header,
            unit: header.debug.as_deref()?,
            backend,
            address_size: (cx.target().pointer_bits / 8) as u8,
        })
    }

    fn emitted_functions(&self) -> impl Iterator<Item = (Name, &'a callpipe_ir::Symbol)> {
        let symbols = self
            .header
            .symbols
            .iter()
            .map(|(&name, symbol)| (name, symbol));
        symbols.filter(|(_, symbol)| {
            symbol.contents == Contents::Code && symbol.linkage != Linkage::InlineOnly
        })
    }

    fn directory(&self) -> &'a str {
        Some(self.unit.directory.as_str())
            .filter(|name| !name.is_empty())
            .unwrap_or(".")
    }

    /// Numbers the source files. This comes first in the header, where functions look for it.
    pub fn number_files(&self, out: &mut Chunk, cx: &Context) {
        let mut names = self.unit.files.clone();
        if names.is_empty() {
            names.push(self.header.source.clone());
        }
        // Code that was read from IR text has its lines there.
        for (_, symbol) in self.emitted_functions() {
            if let Some(place) = cx.sources().place(symbol.origin)
                && !names.iter().any(|name| **name == *place.file)
            {
                names.push(place.file.to_string());
            }
        }
        if names.len() == 1 {
            names.push(FILLER_FILE.into());
        }
        for (number, name) in (0..).zip(&names) {
            let directory = if number == 0 { self.directory() } else { "" };
            let name = if name.is_empty() { "<unnamed>" } else { name };
            out.file(number, directory.as_bytes(), name.as_bytes());
        }
    }

    /// Starts a section's contribution with its length, its version and `rest`.
    fn open(&self, section: &str, rest: &[u8], out: &mut Chunk, footer: &mut Chunk) {
        let (start, end) = (
            shared_label(section),
            shared_label(format_args!("{section}_end")),
        );
        let name = SectionName::standard(&format!(".debug_{section}"));
        out.section(name);
        out.label(start);
        let length = out.difference(end, Value::address(start, 4));
        out.data(4, length);
        out.data(2, VERSION);
        for &byte in rest {
            out.data(1, i64::from(byte));
        }
        footer.section(name);
        if section == "info" {
            Entry::end_children(footer);
        }
        footer.label(end);
    }

    /// Appends a list of address ranges, and returns its label.
    fn ranges(
        &self,
        ranges: impl IntoIterator<Item = [Symbol; 2]>,
        out: &mut Chunk,
    ) -> Field<'static> {
        out.section(SectionName::standard(".debug_rnglists"));
        let list = out.here();
        for range in ranges {
            out.data(1, i64::from(DW_RLE_start_end.0));
            for bound in range {
                out.data(self.address_size, Value::address(bound, 0));
            }
        }
        out.data(1, i64::from(DW_RLE_end_of_list.0));
        Field::Offset(list.into())
    }

    /// Appends all that does not belong to a function, and gives the header its footer.
    pub fn header(&self, out: &mut Chunk) {
        out.origin = Default::default();
        let mut footer = Chunk::new(out.name);
        // The assembler makes the line table, after this label.
        out.section(SectionName::standard(".debug_line"));
        let lines = out.here();
        out.section(SectionName::standard(".debug_abbrev"));
        let abbreviations = out.here();
        entry::write_abbreviations(out);

        // There are no segments, and no table of offsets.
        for section in ["loclists", "rnglists"] {
            self.open(
                section,
                &[self.address_size, 0, 0, 0, 0, 0],
                out,
                &mut footer,
            );
        }
        let functions = self.emitted_functions();
        let code = self.ranges(
            functions.map(|(name, _)| bounds_of(name).map(Symbol::from)),
            out,
        );

        self.open(
            "info",
            &[DW_UT_compile.0, self.address_size],
            out,
            &mut footer,
        );
        out.data(4, abbreviations);
        let fields = [
            Field::Text(concat!("callpipe ", env!("CARGO_PKG_VERSION"))),
            Field::Number(DW_LANG_C11.0.into()),
            Field::Text(&self.header.source),
            Field::Text(self.directory()),
            Field::Address(0.into()),
            code,
            Field::Offset(lines.into()),
        ];
        let mut children = Vec::from_iter(self.types());
        for global in &self.unit.globals {
            self.variable(global, &Default::default(), &mut children, out);
        }
        // The footer ends a list of children, so there must be one. And readelf objects to a section
        // of locations that nothing refers to, as it would be if no function adds to it.
        out.section(SectionName::standard(".debug_loclists"));
        let nowhere = Field::Offset(out.here().into());
        out.data(1, i64::from(DW_LLE_end_of_list.0));
        children.insert(0, Entry::new(Shape::Procedure, [nowhere]));
        out.section(SectionName::standard(".debug_info"));
        Entry::new(Shape::Unit, fields)
            .with(children)
            .open(self.address_size, out);
        out.footer = Some(Box::new(footer));
    }
}
