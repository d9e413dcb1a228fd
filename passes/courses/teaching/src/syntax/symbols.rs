//! Which definition each name means.
//!
//! A name is looked for in its own unit, and then among those that any unit has made global. All
//! units go into one assembly, so a local label whose name is taken there gets a number after it.

use std::rc::Rc;

use callpipe_asm::Value;
use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lex::{Token, split_labels};
use super::{Unit, literals, recover};
use crate::Dialect;
use crate::rars::EXTERN;

/// How many names and sums one operand may lead to.
const MAX_STEPS: u32 = 200;

enum Meaning {
    Label(Name),
    /// `.equ`, which may name what is defined later.
    Same(Token),
    Address(i64),
}

struct Definition {
    meaning: Meaning,
    origin: Origin,
}

pub(super) struct Symbols {
    dialect: Dialect,
    /// The unit that is being translated.
    pub unit: usize,
    units: Vec<FxHashMap<Rc<str>, Definition>>,
    /// The unit that defines each global name.
    globals: FxHashMap<Rc<str>, usize>,
    /// For each number, how many labels it has been so far, and a use of the next.
    numbered: FxHashMap<u64, (usize, Option<Token>)>,
}

fn label_number(text: &str) -> Option<u64> {
    (text.parse().ok()).filter(|_| !text.starts_with('+'))
}

fn defined_twice(name: &Token, first: Origin) -> Error {
    Diagnostic::error(name.origin, format!("`{}` is defined twice", name.text))
        .note(first, "the first definition is here")
        .into()
}

impl Symbols {
    pub fn gather(units: &[Unit], dialect: Dialect, cx: &Context) -> Result<Symbols> {
        let mut symbols = Symbols {
            dialect,
            unit: 0,
            units: Vec::new(),
            globals: FxHashMap::default(),
            numbered: FxHashMap::default(),
        };
        let mut externs = Vec::new();
        for (index, unit) in units.iter().enumerate() {
            symbols.units.push(FxHashMap::default());
            symbols.unit = index;
            let mut exported = Vec::new();
            for line in &unit.lines {
                let (labels, statement) = split_labels(line);
                for [label, _] in labels {
                    let meaning = Meaning::Label(Name::new(&label.text));
                    recover(symbols.define(label, meaning, false), cx)?;
                }
                let Some((directive, operands)) = statement.split_first() else {
                    continue;
                };
                match (&*directive.text.to_ascii_lowercase(), operands, dialect) {
                    (".globl" | ".global", ..) => exported.extend(operands),
                    (word @ (".equ" | ".set" | ".equiv"), [name, value], Dialect::Venus) => {
                        let meaning = Meaning::Same(value.clone());
                        recover(symbols.define(name, meaning, word != ".equiv"), cx)?;
                    }
                    (".extern", [name, size], Dialect::Rars) => externs.push((name, size)),
                    _ => {}
                }
            }
            for name in exported {
                recover(symbols.export(name), cx)?;
            }
        }
        symbols.rename_clashes(units);
        recover(symbols.place_externs(&externs), cx)?;
        Ok(symbols)
    }

    fn define(&mut self, name: &Token, meaning: Meaning, may_repeat: bool) -> Result<()> {
        if literals::integer(&name.text, self.dialect).is_some() {
            return Ok(());
        } else if name.text.contains('\0') {
            return Err(name.error("a name cannot hold a null character"));
        }
        let (unit, origin) = (&mut self.units[self.unit], name.origin);
        match unit.get(&name.text) {
            Some(first) if !(may_repeat && matches!(first.meaning, Meaning::Same(_))) => {
                return Err(defined_twice(name, first.origin));
            }
            _ => unit.insert(name.text.clone(), Definition { meaning, origin }),
        };
        Ok(())
    }

    /// Files also list the global names that they only use.
    fn export(&mut self, name: &Token) -> Result<()> {
        let Some(definition) = self.units[self.unit].get(&name.text) else {
            return Ok(());
        };
        match *self.globals.entry(name.text.clone()).or_insert(self.unit) {
            first if first == self.unit => Ok(()),
            first => Err(defined_twice(
                &name.at(definition.origin),
                self.units[first][&name.text].origin,
            )),
        }
    }

    fn rename_clashes(&mut self, units: &[Unit]) {
        let mut taken: FxHashSet<_> = self.globals.keys().map(|text| Name::new(text)).collect();
        for (index, unit) in units.iter().enumerate() {
            for [label, _] in unit.lines.iter().flat_map(|line| split_labels(line).0) {
                let definition = self.units[index].get_mut(&label.text);
                if let Some(Meaning::Label(name)) = definition.map(|it| &mut it.meaning)
                    && self.globals.get(&label.text) != Some(&index)
                {
                    while !taken.insert(*name) {
                        *name = Name::new(&format!("{name}.{}", index + 1));
                    }
                }
            }
        }
    }

    /// The names that only `.extern` defines make a unit of their own.
    fn place_externs(&mut self, externs: &[(&Token, &Token)]) -> Result<()> {
        self.unit = self.units.len();
        self.units.push(FxHashMap::default());
        let mut next = EXTERN.start as i64;
        for &(name, size) in externs {
            if !self.globals.contains_key(&name.text) {
                self.define(name, Meaning::Address(next), false)?;
                self.export(name)?;
                let room = 0..=EXTERN.end as i64 - next;
                next += (literals::integer(&size.text, self.dialect))
                    .filter(|size| room.contains(size))
                    .ok_or_else(|| size.error(format!("expected a size up to {}", room.end())))?;
            }
        }
        Ok(())
    }

    /// The assembly's name for a label that is being defined, and whether it is global.
    pub fn label(&mut self, label: &Token) -> Result<(Name, bool)> {
        if let Some(number) = label_number(&label.text) {
            let (count, awaited) = self.numbered.entry(number).or_default();
            (*count, *awaited) = (*count + 1, None);
            let count = *count;
            return Ok((self.numbered_name(number, count), false));
        }
        match self.units[self.unit].get(&label.text).map(|it| &it.meaning) {
            Some(&Meaning::Label(name)) => {
                Ok((name, self.globals.get(&label.text) == Some(&self.unit)))
            }
            _ => Err(label.error(format!("`{}` cannot be a label", label.text))),
        }
    }

    fn numbered_name(&self, number: u64, count: usize) -> Name {
        Name::new(&format!(".L{number}.{count}.{}", self.unit + 1))
    }

    /// Ends a unit.
    pub fn check_numbered_labels(&mut self) -> Result<()> {
        let awaited = self.numbered.drain();
        let awaited = awaited.filter_map(|(number, (_, awaited))| Some((number, awaited?)));
        match awaited.min_by_key(|&(number, _)| number) {
            Some((number, token)) => Err(token.error(format!("no `{number}:` comes after this"))),
            None => Ok(()),
        }
    }

    /// operand = number | digits ("f" | "b") | name | operand ("+" | "-") (number | name)
    pub fn value(&mut self, token: &Token) -> Result<Value> {
        let digits = token.text.strip_suffix(['f', 'b']);
        let Some(number) = digits.and_then(label_number) else {
            return self.evaluate(&token.text, token, self.unit, &mut 0);
        };
        let (count, awaited) = self.numbered.entry(number).or_default();
        let count = if token.text.ends_with('f') {
            awaited.get_or_insert(token.clone());
            *count + 1
        } else {
            *count
        };
        match count {
            0 => Err(token.error(format!("no `{number}:` comes before this"))),
            _ => Ok(self.numbered_name(number, count).into()),
        }
    }

    fn evaluate(&self, text: &str, token: &Token, unit: usize, steps: &mut u32) -> Result<Value> {
        *steps += 1;
        if *steps > MAX_STEPS {
            return Err(token.error("this value is defined by itself, or in too many steps"));
        } else if let Some(number) = literals::integer(text, self.dialect) {
            return Ok(number.into());
        }
        let found = |&unit: &usize| Some((&self.units[unit].get(text)?.meaning, unit));
        match found(&unit).or_else(|| found(self.globals.get(text)?)) {
            Some((&Meaning::Label(name), _)) => return Ok(name.into()),
            Some((&Meaning::Address(address), _)) => return Ok(address.into()),
            Some((Meaning::Same(other), unit)) => {
                return self.evaluate(&other.text, other, unit, steps);
            }
            None => {}
        }
        let sign = text.rfind(['+', '-']).filter(|&at| at + 1 < text.len());
        let Some(sign) = sign.filter(|_| token.is_word()) else {
            return Err(self.undefined(text, token, unit));
        };
        let left = match &text[..sign] {
            "" => Value::constant(0),
            left => self.evaluate(left, token, unit, steps)?,
        };
        let right = self.evaluate(&text[sign + 1..], token, unit, steps)?;
        match (&text[sign..=sign], right.as_constant()) {
            ("+", Some(offset)) => Ok(left.offset(offset)),
            (_, Some(offset)) => Ok(left.offset(offset.wrapping_neg())),
            _ => Err(token.error("only a number can be added to or taken from a value")),
        }
    }

    fn undefined(&self, text: &str, token: &Token, unit: usize) -> Error {
        if !token.is_word() || text.starts_with(|first: char| first.is_ascii_digit()) {
            return token.error(format!("`{text}` is not a number or a label"));
        }
        let diagnostic = Diagnostic::error(token.origin, format!("`{text}` is not defined"));
        if let Some(elsewhere) = self.units.iter().find_map(|unit| unit.get(text)) {
            return diagnostic
                .note(elsewhere.origin, "this definition is local to its file")
                .help(format!("add `.globl {text}` to that file"))
                .into();
        }
        let known = self.units[unit].keys().chain(self.globals.keys());
        diagnostic.suggest(text, known.map(|name| &**name)).into()
    }
}
