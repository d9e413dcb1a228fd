//! Linker scripts, in the language of GNU ld: they define symbols, and with `SECTIONS` they take
//! the place of the usual layout.
//!
//! ```text
//! SECTIONS {
//!   . = 0x80000000;
//!   .text : { *(.text .text.*) PROVIDE(etext = .); }
//! }
//! ```

mod expression;
mod parse;
mod pattern;
mod words;

use callpipe_asm::object::{Definition, Symbol, SymbolName};
use callpipe_asm::{Binding, Object, SectionName};
use callpipe_core::{Context, Error, Name, Origin, Result};
use rustc_hash::FxHashSet;

pub(crate) use self::expression::{Expression, Fact, Value};
pub(crate) use self::pattern::{InputPattern, sort};
pub(crate) use self::words::{Word, Words};
use crate::inputs::read_file;
use crate::options::USUAL_ENTRY;
use crate::program::{Edit, Output, Program, SectionId};
use crate::{IR_SECTION, LinkOptions};

/// The output section whose inputs are left out.
const DISCARD: &str = "/DISCARD/";

/// How the names of the sections start that only describe a file.
const NEVER_LOADED: [&str; 7] = [
    ".debug", ".comment", ".note", ".stab", ".gnu", ".riscv", IR_SECTION,
];

/// All the scripts of a link, and its `--defsym` options. It is empty if there are none.
#[derive(Default)]
pub(crate) struct Script {
    /// The first place where any of them says anything.
    origin: Option<Origin>,
    entry: Option<Name>,
    /// The symbols that `EXTERN` and the expressions name.
    used: Vec<Name>,
    pub has_sections: bool,
    pub regions: Vec<MemoryRegion>,
    pub commands: Vec<Command>,
}

/// A line of `MEMORY`.
pub(crate) struct MemoryRegion {
    pub name: Name,
    /// The kinds of section that it takes unasked, as in `rx` or `!w`.
    pub attributes: String,
    pub start: Expression,
    pub length: Expression,
}

pub(crate) enum Command {
    Statement(Statement),
    Output(Box<OutputDescription>),
}

/// What may stand both inside and outside an output section.
pub(crate) enum Statement {
    /// `symbol = value`; without a symbol, it moves the location counter.
    Assign {
        symbol: Option<Name>,
        value: Expression,
        /// Whether it counts only if the program uses the symbol and does not define it.
        is_provided: bool,
        origin: Origin,
    },
    Assert(Expression, String, Origin),
}

pub(crate) struct OutputDescription {
    pub name: Name,
    pub origin: Origin,
    pub address: Option<Expression>,
    pub is_noload: bool,
    pub load_address: Option<Expression>,
    pub alignment: Option<Expression>,
    pub items: Vec<Item>,
    pub region: Option<(Name, Origin)>,
    pub load_region: Option<(Name, Origin)>,
}

pub(crate) enum Item {
    Statement(Statement),
    Inputs(InputPattern),
    /// `BYTE`, `SHORT`, `LONG` or `QUAD`, with that size.
    Data(usize, Expression),
    /// What to put in the gaps from here on.
    Fill(Expression),
}

impl OutputDescription {
    pub fn is_discard(&self) -> bool {
        self.name.as_str() == DISCARD
    }
}

impl Script {
    pub fn read(options: &LinkOptions, cx: &Context) -> Result<Script> {
        let mut script = Script::default();
        for definition in &options.define_symbols {
            let file = cx
                .sources()
                .add("--defsym", format!("{definition};").into_bytes(), false);
            parse::parse(
                &*file.map_err(|why| Error::new(why.to_string()))?,
                &mut script,
            )?;
        }
        for path in &options.scripts {
            let in_folders = options.search.iter().map(|folder| folder.join(path));
            let found = [path.clone()]
                .into_iter()
                .chain(in_folders)
                .find(|it| it.is_file());
            parse::parse(
                &*read_file(found.as_ref().unwrap_or(path), cx)?,
                &mut script,
            )?;
        }
        Ok(script)
    }

    /// The options, with what the script adds to them.
    pub fn amend(&self, options: &LinkOptions) -> LinkOptions {
        let mut options = options.clone();
        options
            .undefined
            .extend(self.used.iter().map(Name::to_string));
        if options.entry == USUAL_ENTRY
            && let Some(entry) = self.entry
        {
            options.entry = entry.to_string();
        } else if options.entry == USUAL_ENTRY && self.has_sections {
            options.undefined.push(std::mem::take(&mut options.entry));
        }
        // A script finds its tables by their addresses, so no relocation would keep them.
        options.gc_sections.get_or_insert(!self.has_sections);
        options
    }

    /// Refuses a link that the script cannot steer.
    pub fn check(&self, output: Output, options: &LinkOptions) -> Result<()> {
        let has_addresses = options.text_address.or(options.data_address).is_some();
        let why = match self.origin {
            None => return Ok(()),
            _ if self.has_sections && output != Output::Static => {
                "`SECTIONS` needs a static program"
            }
            _ if self.has_sections && has_addresses => {
                "`SECTIONS` cannot be had with `-Ttext` or `-Tdata`"
            }
            _ if output.is_position_independent() && !self.commands.is_empty() => {
                "a linker script can define symbols only in a program with fixed addresses"
            }
            _ => return Ok(()),
        };
        Err(Error::at(self.origin.unwrap_or(Origin::NONE), why))
    }

    pub fn outputs(&self) -> impl Iterator<Item = &OutputDescription> {
        self.commands.iter().filter_map(|command| match command {
            Command::Output(output) => Some(&**output),
            Command::Statement(_) => None,
        })
    }

    fn statements(&self) -> impl Iterator<Item = &Statement> {
        let inner = self
            .outputs()
            .flat_map(|output| &output.items)
            .filter_map(|item| match item {
                Item::Statement(statement) => Some(statement),
                _ => None,
            });
        let outer = self.commands.iter().filter_map(|command| match command {
            Command::Statement(statement) => Some(statement),
            Command::Output(_) => None,
        });
        inner.chain(outer)
    }

    /// The first pattern that takes a section, with the positions of its output and of itself.
    pub fn taker(&self, program: &Program, id: SectionId) -> Option<(usize, usize, &InputPattern)> {
        self.outputs().enumerate().find_map(|(index, output)| {
            output
                .items
                .iter()
                .enumerate()
                .find_map(|(position, item)| match item {
                    Item::Inputs(pattern) if pattern.takes(program, id) => {
                        Some((index, position, pattern))
                    }
                    _ => None,
                })
        })
    }

    /// Assembly may give a section no flags at all, and leave it to the script to put it among others.
    pub fn load_flagless_sections(&self, object: &mut Object) {
        for section in object.sections.iter_mut().filter(|it| it.name.flags == 0) {
            let name = section.name.name;
            let takes_it = |item: &Item| matches!(item, Item::Inputs(pattern) if pattern.takes_named(object.name.as_str(), name.as_str(), false));
            let output = self
                .outputs()
                .find(|output| output.items.iter().any(takes_it));
            let is_about_the_file = NEVER_LOADED.iter().any(|it| name.as_str().starts_with(it));
            if output.is_some_and(|it| it.name != name && !it.is_discard()) && !is_about_the_file {
                section.name = SectionName::for_data(name.as_str(), false);
            }
        }
    }

    pub fn discards(&self, program: &Program, id: SectionId) -> bool {
        let output = self
            .taker(program, id)
            .and_then(|taker| self.outputs().nth(taker.0));
        output.is_some_and(OutputDescription::is_discard)
    }

    /// Defines the script's symbols, as yet without values, and discards and keeps what it says.
    pub fn edits(&self, program: &Program) -> Vec<Edit> {
        let (mut symbols, mut seen) = (Vec::new(), FxHashSet::default());
        for statement in self.statements() {
            if let &Statement::Assign {
                symbol: Some(name),
                is_provided,
                origin,
                ..
            } = statement
                && program.definition_of(name).is_none()
                && (!is_provided || program.find(name).is_some())
                && seen.insert(name)
            {
                symbols.push(Symbol {
                    definition: Definition::Absolute,
                    binding: Binding::Global,
                    origin,
                    ..Symbol::new(SymbolName::Named(name))
                });
            }
        }
        let mut edits = Vec::new();
        if !symbols.is_empty() {
            edits.push(Edit::Add(Vec::new(), symbols));
        }
        if !self.has_sections {
            return edits;
        }
        for (file, contents) in program.files.iter().enumerate() {
            for id in (0..contents.object.sections.len()).map(|index| (file, index)) {
                if self.discards(program, id) {
                    edits.push(Edit::Discard(id));
                } else if self.taker(program, id).is_some_and(|taker| taker.2.is_kept) {
                    edits.push(Edit::Retain(id));
                }
            }
        }
        if program.entry.is_none() {
            let usual = [USUAL_ENTRY, "start"].map(Name::new).into_iter();
            edits.extend(
                usual
                    .filter(|&it| program.definition_of(it).is_some())
                    .take(1)
                    .map(Edit::Enter),
            );
        }
        edits
    }
}
