//! The pass `y86-pass1`: reads each line, and gives it and its labels an address.

use std::fmt::{self, Write};
use std::sync::Arc;

use callpipe_core::{
    About, Artifact, Context, Diagnostic, Error, Json, NoOptions, Origin, Pass, Printer,
    Registration, Result, Session, SourceFile, register,
};
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::source::{Source, lines};
use crate::syntax::{Line, Statement, parse_line};

/// A listing has four digits for an address.
pub const ADDRESS_BOUND: u64 = 0x1_0000;

/// A pass gives up after this many errors.
pub const MOST_ERRORS: usize = 20;

pub struct Layout {
    pub file: Arc<SourceFile>,
    /// Each line of the file, with its address.
    pub lines: Vec<(u64, Line)>,
    pub symbols: FxHashMap<String, (u64, Origin)>,
}

struct Pass1;

register!(Registration::pass::<Pass1>());

impl Pass for Pass1 {
    const ABOUT: About = About::new(
        "y86-pass1",
        "Gives each line and label of Y86-64 assembly its address",
    )
    .only_for(crate::FAMILY);
    type In = Source;
    type Out = Layout;
    type Options = NoOptions;

    fn run(Source(file): Source, _: &NoOptions, cx: &Context) -> Result<Layout> {
        let mut layout = Layout {
            file: file.clone(),
            lines: Vec::new(),
            symbols: FxHashMap::default(),
        };
        let mut address = 0;
        for (origin, text) in lines(&file).take_while(|_| cx.error_count() < MOST_ERRORS) {
            match parse_line(text, origin) {
                Ok(line) => address = layout.place(line, address, origin, cx)?,
                Err(error) => error
                    .into_diagnostic()
                    .into_iter()
                    .for_each(|error| cx.report(error)),
            }
        }
        Ok(layout)
    }
}

impl Layout {
    /// Adds `line` at `address`, and returns the address of the next.
    fn place(&mut self, line: Line, address: u64, origin: Origin, cx: &Context) -> Result<u64> {
        for (label, place) in &line.labels {
            if let Some((_, first)) = self.symbols.insert(label.clone(), (address, *place)) {
                let error = Diagnostic::error(*place, format!("`{label}` is defined twice"));
                cx.report(error.note(first, "it is first defined here"));
            }
        }
        let (start, length) = match line.statement {
            None => (address, 0),
            Some(Statement::Position(position)) => (position, 0),
            Some(Statement::Align(bytes)) => (address.next_multiple_of(bytes), 0),
            Some(Statement::Data(width, _)) => (address, width.into()),
            Some(Statement::Instruction(instruction, _)) => (address, instruction.length()),
        };
        if start.saturating_add(length.max(1)) > ADDRESS_BOUND && (length > 0 || start != address) {
            return Err(Error::at(
                origin,
                "this goes beyond the last address, 0xffff",
            ));
        }
        self.lines.push((start, line));
        Ok(start + length)
    }

    fn sorted_symbols(&self) -> Vec<(u64, &str, Origin)> {
        let symbols = self
            .symbols
            .iter()
            .map(|(name, &(address, origin))| (address, &name[..], origin));
        let mut symbols = Vec::from_iter(symbols);
        symbols.sort_by_key(|&(address, name, _)| (address, name));
        symbols
    }
}

impl Artifact for Layout {
    const KIND: &'static str = "y86-layout";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        for ((origin, text), (address, line)) in lines(&self.file).zip(&self.lines) {
            if line.statement.is_some() || !line.labels.is_empty() {
                out.mark(origin);
                writeln!(
                    out,
                    "{address:#05x}  {}",
                    String::from_utf8_lossy(text.trim_ascii())
                )?;
            }
        }
        out.mark(Origin::NONE);
        writeln!(out, "\nsymbol table")?;
        for (address, name, origin) in self.sorted_symbols() {
            out.mark(origin);
            writeln!(out, "  {address:#05x}  {name}")?;
        }
        Ok(())
    }

    fn to_json(&self, _: &Session) -> Json {
        let symbols = self
            .sorted_symbols()
            .into_iter()
            .map(|(address, name, _)| (name, address));
        let addresses = self.lines.iter().map(|&(address, _)| address);
        json!({ "symbols": Json::from_iter(symbols), "line_addresses": Json::from_iter(addresses) })
    }
}
