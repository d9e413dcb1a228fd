//! Goes through the lines of each unit: places labels and data, and hands on instructions.
//!
//! Both simulators have just two segments. The size of all data is known as it is read, which
//! gives each data label its size, and lets `.data` take an address.

use callpipe_asm::{AssemblerService, Binding, Chunk, InstructionSet, SectionName, Value};
use callpipe_core::{Context, Diagnostic, Error, Name, Result};

use super::lex::{Token, split_labels};
use super::symbols::Symbols;
use super::{Unit, literals, recover};
use crate::Dialect::{self, Rars, Venus};
use crate::{rars, venus};

/// The size of a gap for the memory checker. It keeps any alignment that Venus allows.
const GAP: u64 = 256;

/// Directives of other assemblers that RARS ignores, although the program is then surely wrong.
const NOT_IN_RARS: [&str; 13] = [
    ".asciiz", ".import", ".zero", ".skip", ".fill", ".long", ".int", ".short", ".quad", ".2byte",
    ".4byte", ".8byte", ".rept",
];

#[derive(Clone, Copy, PartialEq)]
enum Segment {
    Text,
    Data,
}

/// What a directive's operands are.
#[derive(Clone, Copy)]
enum List {
    Integers(u8),
    Reals(u8),
    Strings { terminator: &'static str },
}

pub(super) struct Translator<'a> {
    pub dialect: Dialect,
    pub chunk: Chunk,
    pub symbols: Symbols,
    pub instruction_set: &'a dyn InstructionSet,
    pub cx: &'a Context<'a>,
    gaps: bool,
    segment: Segment,
    has_code: bool,
    data_size: u64,
    /// The latest data label, its offset, and the end of what follows it but for padding.
    item: Option<(Name, u64, u64)>,
    /// In RARS a data label moves on with any padding after it, so it waits for the next data.
    waiting: Vec<Token>,
    aligns_data: bool,
    /// In RARS, values without a directive go on with the latest list, or else are words.
    list: List,
}

pub(super) fn translate(
    units: &[Unit],
    dialect: Dialect,
    gaps: bool,
    cx: &Context,
) -> Result<Chunk> {
    let name = units.first().map_or("", |unit| unit.file.name());
    let mut translator = Translator {
        dialect,
        chunk: Chunk::new(Name::new(name)),
        symbols: Symbols::gather(units, dialect, cx)?,
        instruction_set: AssemblerService::of(cx.target())?,
        cx,
        gaps,
        segment: Segment::Text,
        has_code: false,
        data_size: 0,
        item: None,
        waiting: Vec::new(),
        aligns_data: true,
        list: List::Integers(4),
    };
    for (index, unit) in units.iter().enumerate() {
        translator.symbols.unit = index;
        translator.switch_to(Segment::Text);
        for line in &unit.lines {
            recover(translator.line(line), cx)?;
        }
        recover(translator.place_waiting_labels(), cx)?;
        recover(translator.symbols.check_numbered_labels(), cx)?;
    }
    translator.end_item();
    if !translator.has_code && cx.error_count() == 0 {
        return Err(Error::new(format!("`{name}` has no instructions")));
    }
    Ok(translator.chunk)
}

impl Translator<'_> {
    fn line(&mut self, line: &[Token]) -> Result<()> {
        let may_continue = self.dialect == Rars && self.segment == Segment::Data;
        let (mut labels, _) = split_labels(line);
        if may_continue {
            // `7:3` is three sevens.
            let is_count = |[it, _]: &[Token; 2]| literals::integer(&it.text, Rars).is_some();
            labels = &labels[..labels.iter().position(is_count).unwrap_or(labels.len())];
        }
        for [label, _] in labels {
            match may_continue {
                true => self.waiting.push(label.clone()),
                false => self.place_label(label, self.segment)?,
            }
        }
        let statement = &line[2 * labels.len()..];
        let Some((first, operands)) = statement.split_first() else {
            return Ok(());
        };
        self.chunk.origin = first.origin;
        let is_misplaced = |segment| self.segment != segment && !labels.is_empty();
        let (has_text_label, has_data_label) =
            (is_misplaced(Segment::Data), is_misplaced(Segment::Text));
        if first.text.starts_with('.') && first.text.parse::<f64>().is_err() {
            let size = self.data_size;
            self.directive(first, operands)?;
            if has_text_label && self.data_size > size {
                self.warn(first, "this goes into `.data`, but its label is in `.text`");
            }
            return Ok(());
        } else if may_continue {
            return match self.is_mnemonic(first) {
                false => self.data(self.list, statement),
                true => Err(Diagnostic::error(
                    first.origin,
                    "expected data, since this is `.data`",
                )
                .help("put `.text` before the instructions")
                .into()),
            };
        } else if has_data_label {
            self.warn(first, "this goes into `.text`, but its label is in `.data`");
        }
        self.has_code = true;
        self.enter(Segment::Text);
        self.instruction(first, operands)
    }

    fn warn(&self, token: &Token, message: &str) {
        self.cx.report(Diagnostic::warning(token.origin, message));
    }

    /// Chooses where labels go.
    fn switch_to(&mut self, segment: Segment) {
        (self.segment, self.aligns_data) = (segment, true);
    }

    /// Chooses where the next statement goes.
    fn enter(&mut self, segment: Segment) {
        self.chunk.section(SectionName::standard(match segment {
            Segment::Text => ".text",
            Segment::Data => ".data",
        }));
    }

    fn place_label(&mut self, label: &Token, segment: Segment) -> Result<()> {
        let (name, is_global) = self.symbols.label(label)?;
        if segment == Segment::Data {
            self.end_item();
            self.item = Some((name, self.data_size, self.data_size));
        }
        let statement = std::mem::replace(&mut self.chunk.origin, label.origin);
        self.enter(segment);
        if is_global {
            self.chunk.binding(name, Binding::Global);
        }
        self.chunk.label(name);
        self.chunk.origin = statement;
        Ok(())
    }

    fn place_waiting_labels(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        (waiting.iter()).try_for_each(|label| self.place_label(label, Segment::Data))
    }

    fn end_item(&mut self) {
        if let Some((name, start, end)) = self.item.take().filter(|item| item.2 > item.1) {
            self.chunk.size(name, (end - start) as i64);
            if self.gaps {
                self.enter(Segment::Data);
                self.chunk.zeros(GAP);
                self.data_size += GAP;
            }
        }
    }

    /// A constant in a range.
    fn constant(&mut self, token: &Token, greatest: u64) -> Result<u64> {
        let constant = self.symbols.value(token)?.as_constant();
        (constant.and_then(|constant| u64::try_from(constant).ok()))
            .filter(|&constant| constant <= greatest)
            .ok_or_else(|| token.error(format!("expected a number from 0 to {greatest}")))
    }

    fn directive(&mut self, directive: &Token, operands: &[Token]) -> Result<()> {
        let name = directive.text.to_ascii_lowercase();
        let (text_start, data) = match self.dialect {
            Rars => (rars::TEXT, rars::DATA),
            _ => (venus::TEXT, venus::DATA),
        };
        let list = match (&*name, self.dialect) {
            (".byte", _) => Some(List::Integers(1)),
            (".half", _) => Some(List::Integers(2)),
            (".word", _) => Some(List::Integers(4)),
            (".dword", Rars) => Some(List::Integers(8)),
            (".float", _) => Some(List::Reals(4)),
            (".double", _) => Some(List::Reals(8)),
            (".string", _) | (".asciiz", Venus) | (".asciz", Rars) => {
                Some(List::Strings { terminator: "\0" })
            }
            (".ascii", Rars) => Some(List::Strings { terminator: "" }),
            _ => None,
        };
        let is_data = list.is_some() || name == ".space";
        if is_data && self.dialect == Rars && self.segment == Segment::Text {
            return Err(
                Diagnostic::error(directive.origin, "RARS allows no data in `.text`")
                    .help("put `.data` before this")
                    .into(),
            );
        } else if let Some(list) = list {
            self.list = list;
            return self.data(list, operands);
        }
        match (&*name, operands, self.dialect) {
            (".text", [], _) => self.switch_to(Segment::Text),
            (".data", [], _) => self.switch_to(Segment::Data),
            (".text", [address], _) => {
                self.switch_to(Segment::Text);
                if self.has_code || self.constant(address, u64::MAX)? != text_start {
                    let message = format!("code can only be in one piece from {text_start:#x}");
                    return Err(address.error(message));
                }
            }
            (".data", [address], Rars) | (".data_start", [address], Venus) => {
                if self.dialect == Rars {
                    self.switch_to(Segment::Data);
                }
                let next = data.start + self.data_size;
                let Some(skipped) = self.constant(address, data.end)?.checked_sub(next) else {
                    return Err(address.error(format!("data cannot go back below {next:#x}")));
                };
                self.reserve(skipped, address)?;
                self.chunk.zeros(skipped);
            }
            (".data", [extra, ..], Venus) => {
                self.switch_to(Segment::Data);
                self.warn(extra, "Venus ignores what follows `.data`");
            }
            (".section", [section, ..], Rars) => {
                let is = |stem| section.text.trim_matches('"').starts_with(stem);
                match [".data", ".rodata", ".sdata", ".bss", ".sbss"]
                    .into_iter()
                    .any(is)
                {
                    true => self.switch_to(Segment::Data),
                    false if is(".text") => self.switch_to(Segment::Text),
                    false => self.warn(section, "RARS ignores this section's name"),
                }
            }
            (".space", [size], _) => {
                let count = self.constant(size, u32::MAX.into())?;
                self.reserve_item(count, size)?;
                self.chunk.zeros(count);
            }
            // Even in `.text`, it pads the data.
            (".align", [power], _) => {
                match self.constant(power, if self.dialect == Rars { 16 } else { 8 })? {
                    0 => self.aligns_data = false,
                    power => self.align(1 << power),
                }
            }
            (".register_size", [size], Venus) => {
                let bits = self.constant(size, 128)?;
                if bits != u64::from(self.cx.target().pointer_bits) {
                    return Err(size.error(format!("the target's registers have not {bits} bits")));
                }
            }
            // These have had their effect already.
            (".globl", ..) | (".global", _, Rars) | (".extern", [_, _], Rars) => {}
            (".import", _, Venus) | (".equ" | ".set" | ".equiv", [_, _], Venus) => {}
            (".text" | ".data" | ".space" | ".align", ..)
            | (".section" | ".extern", _, Rars)
            | (".equ" | ".set" | ".equiv" | ".data_start" | ".register_size", _, Venus) => {
                let message = format!("`{name}` cannot take {} operands", operands.len());
                return Err(directive.error(message));
            }
            (name, _, Rars) if !NOT_IN_RARS.contains(&name) => {
                self.warn(directive, &format!("RARS ignores `{name}`"));
            }
            (name, _, dialect) => return Err(unknown_directive(name, directive, dialect)),
        }
        Ok(())
    }

    fn align(&mut self, bytes: u64) {
        if !self.data_size.is_multiple_of(bytes) {
            self.enter(Segment::Data);
            self.chunk.align(bytes);
            self.data_size = self.data_size.next_multiple_of(bytes);
        }
    }

    /// Accounts for the bytes of the next statement.
    fn reserve(&mut self, bytes: u64, token: &Token) -> Result<()> {
        let room = match self.dialect {
            Rars => rars::DATA,
            _ => venus::DATA,
        };
        self.enter(Segment::Data);
        if room.start + self.data_size + bytes > room.end {
            let message = format!("the data must end before {:#x}", room.end);
            return Err(token.error(message));
        }
        self.data_size += bytes;
        Ok(())
    }

    /// The same, for bytes that the latest label names.
    fn reserve_item(&mut self, bytes: u64, token: &Token) -> Result<()> {
        self.place_waiting_labels()?;
        self.reserve(bytes, token)?;
        if let Some((.., end)) = &mut self.item {
            *end = self.data_size;
        }
        Ok(())
    }

    /// list = (string | value (":" count)?)*
    fn data(&mut self, list: List, mut operands: &[Token]) -> Result<()> {
        while let [token, rest @ ..] = operands {
            operands = rest;
            let (size, value) = match list {
                List::Strings { terminator } => {
                    let text = literals::string(token, self.dialect)? + terminator;
                    self.reserve_item(text.len() as u64, token)?;
                    self.chunk.bytes(text.as_bytes());
                    continue;
                }
                List::Reals(size) => (size, literals::real(token, size, self.dialect)?.into()),
                List::Integers(size) => (size, self.integer(token, size)?),
            };
            let mut count = 1;
            if let ([colon, times, rest @ ..], Rars) = (operands, self.dialect)
                && colon.is(":")
            {
                (count, operands) = (self.constant(times, u32::MAX.into())?, rest);
            }
            if self.dialect == Rars && self.aligns_data {
                // RARS writes a `.dword` as two words, and aligns it further only for a repetition.
                let is_two_words =
                    matches!(list, List::Integers(8)) && operands.len() == rest.len();
                self.align(if is_two_words { 4 } else { size.into() });
            }
            self.reserve_item(count * u64::from(size), token)?;
            match value.as_constant() {
                Some(0) if count > 1 => self.chunk.zeros(count * u64::from(size)),
                _ => (0..count).for_each(|_| self.chunk.data(size, value)),
            }
        }
        Ok(())
    }

    /// An operand of `.word` or its kin, of which the simulators keep only the low bytes.
    fn integer(&mut self, token: &Token, size: u8) -> Result<Value> {
        let (value, unused) = (self.symbols.value(token)?, 64 - 8 * u32::from(size));
        let Some(number) = value.as_constant() else {
            return Ok(value);
        };
        let kept = number << unused >> unused;
        if kept == number || (number as u64).leading_zeros() >= unused {
            return Ok(value);
        }
        let message = format!("{number} does not fit in {} bits", 8 * size);
        if self.dialect == Venus && size == 1 {
            return Err(token.error(message));
        }
        self.warn(token, &format!("{message}, and becomes {kept}"));
        Ok(kept.into())
    }
}

fn unknown_directive(name: &str, token: &Token, dialect: Dialect) -> Error {
    let diagnostic =
        Diagnostic::error(token.origin, format!("{dialect} has no directive `{name}`"));
    let instead = match name {
        ".asciiz" | ".asciz" | ".ascii" => ".string",
        ".global" => ".globl",
        ".eqv" => ".equ",
        ".import" => ".include",
        ".include" => ".import",
        ".zero" | ".skip" => ".space",
        ".long" | ".int" | ".4byte" => ".word",
        ".short" | ".2byte" => ".half",
        _ => {
            let known = ".text .data .byte .half .word .float .double .string .space .align .globl";
            return diagnostic.suggest(name, known.split(' ')).into();
        }
    };
    diagnostic.help(format!("write `{instead}`")).into()
}
