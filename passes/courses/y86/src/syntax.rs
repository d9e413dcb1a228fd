//! Reads one line of a `.ys` file.
//!
//! ```text
//! line      = (name ":")* statement? comment?
//! statement = directive value | mnemonic (operand ("," operand)?)?
//! operand   = register | value | value? "(" register ")"
//! value     = "$"? (number | name)
//! ```

use callpipe_core::{Diagnostic, Error, Origin, Result};

use crate::instruction::{Instruction, Operand, REGISTERS};

/// The directives that place one value, with its width in bytes.
const DATA: [(&str, u8); 4] = [(".byte", 1), (".word", 2), (".long", 4), (".quad", 8)];

#[derive(Clone, Debug)]
pub enum Value {
    Number(u64),
    Label(String, Origin),
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// `.pos`
    Position(u64),
    /// `.align`, in bytes.
    Align(u64),
    Data(u8, Value),
    /// The value goes where the instruction has its number.
    Instruction(Instruction, Value),
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    pub labels: Vec<(String, Origin)>,
    pub statement: Option<Statement>,
}

struct Reader<'a> {
    text: &'a [u8],
    start: Origin,
    offset: usize,
}

pub fn parse_line(text: &[u8], start: Origin) -> Result<Line> {
    let (mut reader, mut line) = (
        Reader {
            text,
            start,
            offset: 0,
        },
        Line::default(),
    );
    while !reader.is_at_end() && line.statement.is_none() {
        let (origin, word) = (reader.here(), reader.word());
        if word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && reader.takes(b':')
        {
            line.labels.push((word.into(), origin));
        } else {
            line.statement = Some(reader.statement(word, origin)?);
        }
    }
    match reader.is_at_end() {
        true => Ok(line),
        false => Err(Error::at(reader.here(), "expected the end of the line")),
    }
}

impl<'a> Reader<'a> {
    /// What is left, after any blanks.
    fn rest(&mut self) -> &'a [u8] {
        let mut rest = self.text[self.offset..].trim_ascii_start();
        // Text that is pasted from a page is indented with no-break spaces.
        while let Some(after) = rest.strip_prefix("\u{a0}".as_bytes()) {
            rest = after.trim_ascii_start();
        }
        self.offset = self.text.len() - rest.len();
        rest
    }

    fn here(&mut self) -> Origin {
        self.rest();
        self.start.advance(self.offset)
    }

    /// Even `/*` comments out just the rest of its line.
    fn is_at_end(&mut self) -> bool {
        matches!(self.rest(), [] | [b'#', ..] | [b'/', b'/' | b'*', ..])
    }

    fn takes(&mut self, sign: u8) -> bool {
        let is_there = self.rest().first() == Some(&sign);
        self.offset += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, sign: u8) -> Result<()> {
        match self.takes(sign) {
            true => Ok(()),
            false => Err(Error::at(
                self.here(),
                format!("expected `{}`", char::from(sign)),
            )),
        }
    }

    /// A name, a register, a directive or a number; empty if there is none.
    fn word(&mut self) -> &'a str {
        let rest = self.rest();
        let belongs = |&(index, byte): &(usize, &u8)| {
            byte.is_ascii_alphanumeric() || *byte == b'_' || index == 0 && b".%-".contains(byte)
        };
        let length = rest.iter().enumerate().take_while(belongs).count();
        self.offset += length;
        str::from_utf8(&rest[..length]).expect("it is ASCII")
    }

    fn statement(&mut self, word: &str, origin: Origin) -> Result<Statement> {
        if let Some(instruction) = Instruction::named(word) {
            return self.instruction(instruction);
        } else if let Some(&(_, width)) = DATA.iter().find(|(name, _)| *name == word) {
            return Ok(Statement::Data(width, self.value()?));
        }
        let place = self.here();
        match word {
            ".pos" | ".align" => match (word, self.value()?) {
                (".pos", Value::Number(address)) => Ok(Statement::Position(address)),
                (_, Value::Number(bytes @ 1..)) => Ok(Statement::Align(bytes)),
                (_, Value::Number(_)) => Err(Error::at(place, "an alignment must be at least 1")),
                (_, Value::Label(..)) => Err(Error::at(place, format!("`{word}` needs a number"))),
            },
            "" => Err(Error::at(
                origin,
                "expected a label, an instruction or a directive",
            )),
            _ => Err(unknown(word, origin).into()),
        }
    }

    fn instruction(&mut self, mut instruction: Instruction) -> Result<Statement> {
        let mut value = Value::Number(0);
        for (index, operand) in instruction.operands().iter().enumerate() {
            if index > 0 {
                self.expect(b',')?;
            }
            match operand {
                Operand::A => instruction.a = self.register()?,
                Operand::B => instruction.b = self.register()?,
                Operand::Number | Operand::Target => value = self.value()?,
                Operand::Memory => {
                    if !self.rest().starts_with(b"(") {
                        value = self.value()?;
                    }
                    if self.takes(b'(') {
                        instruction.b = self.register()?;
                        self.expect(b')')?;
                    }
                }
            }
        }
        Ok(Statement::Instruction(instruction, value))
    }

    fn register(&mut self) -> Result<u8> {
        let (origin, word) = (self.here(), self.word());
        let number = REGISTERS.iter().position(|&name| name == word);
        let error = || {
            Diagnostic::error(origin, "expected a register, from `%rax` to `%r14`")
                .suggest(word, REGISTERS)
        };
        Ok(number.ok_or_else(error)? as u8)
    }

    fn value(&mut self) -> Result<Value> {
        self.takes(b'$');
        let (origin, word) = (self.here(), self.word());
        let digits = word.strip_prefix('-').unwrap_or(word);
        let size = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
            [b'0'..=b'9', ..] => digits.parse(),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] if digits == word => {
                return Ok(Value::Label(word.into(), origin));
            }
            _ => return Err(Error::at(origin, "expected a number or a label")),
        };
        let size =
            size.map_err(|_| Error::at(origin, format!("`{word}` is not a number of 64 bits")))?;
        Ok(Value::Number(if digits == word {
            size
        } else {
            size.wrapping_neg()
        }))
    }
}

fn unknown(word: &str, origin: Origin) -> Diagnostic {
    let error = Diagnostic::error(
        origin,
        format!("`{word}` is not an instruction or directive of Y86-64"),
    );
    if [".text", ".data", ".globl", "li", "la", "addi", "lw"].contains(&word) {
        return error.help(
            "RISC-V assembly goes in a `.s` file, for the pipeline `venus`, `rars` or `full`",
        );
    }
    let directives = DATA
        .map(|(name, _)| name)
        .into_iter()
        .chain([".pos", ".align"]);
    error.suggest(
        &word.to_ascii_lowercase(),
        Instruction::mnemonics().chain(directives),
    )
}
