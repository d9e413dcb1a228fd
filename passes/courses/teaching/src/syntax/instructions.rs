//! Instructions. Their operands are respelled in GNU's syntax and parsed by the assembler, which
//! knows every mnemonic. What is left here is where a simulator differs: a few forms of operands,
//! a few pseudo-instructions of its own, and those that it expands in another way. Those matter,
//! since programs and graders can see addresses and counts.

use callpipe_asm::{Instruction, Symbol, SyntaxError, parse_instruction};
use callpipe_core::{Diagnostic, Error, Result};
use callpipe_riscv::isa::{Field, Op, parse_register, reg};
use callpipe_riscv::syntax::{Build, Modifier, instruction, split_constant};

use super::directives::Translator;
use super::lex::Token;
use super::literals;
use crate::Dialect::{Rars, Venus};
use crate::rars::traps::{self, URET};

/// Venus's comparisons: the first instruction, whether its sources are swapped, and the second.
const COMPARISONS: [(&str, &str, bool, Op); 6] = [
    ("seq", "sub", false, Op::Sltiu),
    ("sne", "sub", false, Op::Snez),
    ("sge", "slt", false, Op::Xori),
    ("sgeu", "sltu", false, Op::Xori),
    ("sle", "slt", true, Op::Xori),
    ("sleu", "sltu", true, Op::Xori),
];

const LOADS: [&str; 7] = ["lb", "lbu", "lh", "lhu", "lw", "lwu", "ld"];
const OTHER_ACCESSES: [&str; 8] = ["sb", "sh", "sw", "sd", "flw", "fld", "fsw", "fsd"];

fn is_register(token: &Token) -> bool {
    parse_register(token.text.as_bytes()).is_some()
}

/// In RARS a sign ends the name of a register, so `addi sp, sp-4` has three operands.
fn split_after_register(token: &Token) -> Vec<Token> {
    let part = |text: &str, offset| Token {
        text: text.into(),
        origin: token.origin.advance(offset),
    };
    match token
        .text
        .find(['+', '-'])
        .map(|sign| token.text.split_at(sign))
    {
        Some((name, number)) if parse_register(name.as_bytes()).is_some() => {
            vec![part(name, 0), part(number, name.len())]
        }
        _ => vec![token.clone()],
    }
}

fn fits_immediate(number: i64) -> bool {
    split_constant(number).0 == 0
}

impl Translator<'_> {
    pub(super) fn is_mnemonic(&self, token: &Token) -> bool {
        let mnemonic = token.text.to_ascii_lowercase();
        parse_instruction(mnemonic.as_bytes(), b"", self.instruction_set).is_some()
    }

    pub(super) fn instruction(&mut self, first: &Token, operands: &[Token]) -> Result<()> {
        let written = first.text.to_ascii_lowercase();
        let comparison = COMPARISONS.iter().find(|row| row.0 == written);
        let comparison = comparison.filter(|_| self.dialect == Venus);
        let word = match self.dialect {
            Rars => (written == "uret").then_some(URET.into()),
            _ => literals::integer(&written, Venus),
        };
        if let (Some(word), []) = (word, operands) {
            self.chunk.data(4, word);
            return Ok(());
        }
        let mnemonic = match comparison {
            Some(row) => row.1,
            None if written == "b" && self.dialect == Rars => "j",
            None => &written,
        };
        if let ("fence", [before, after], Rars) = (mnemonic, operands, self.dialect)
            && let [Some(before @ 0..16), Some(after @ 0..16)] =
                [before, after].map(|set| literals::integer(&set.text, Rars))
        {
            self.chunk
                .instruction(instruction(Op::Fence, &[], before << 4 | after));
            return Ok(());
        }
        let operands = match self.dialect {
            Rars => operands.iter().flat_map(split_after_register).collect(),
            _ => operands.to_vec(),
        };
        let mut parsed = self.parse(first, mnemonic, &self.rearrange(mnemonic, &operands))?;
        let op = parsed.op();
        if op.mnemonic() != mnemonic && op.mnemonic().replace('i', "") == mnemonic {
            let message = format!("`{written}` takes only registers");
            let help = format!("`{}` takes a number", op.mnemonic());
            return Err(Diagnostic::error(first.origin, message).help(help).into());
        }
        match comparison {
            Some(&(.., swaps, second)) => {
                if swaps {
                    parsed.registers.swap(1, 2);
                }
                let (rd, one) = (parsed.registers[0], i64::from(second != Op::Snez));
                self.chunk.instruction(parsed);
                self.chunk.instruction(instruction(second, &[rd, rd], one));
            }
            None => self.expand(parsed),
        }
        Ok(())
    }

    /// Puts the operands in the order and the brackets that GNU's syntax has.
    fn rearrange(&self, mnemonic: &str, operands: &[Token]) -> Vec<Token> {
        let number = |token: &Token| literals::integer(&token.text, self.dialect);
        let beside = |token: &Token, text: &str| Token {
            text: text.into(),
            origin: token.origin,
        };
        let addressed = |data: &Token, offset: &Token, base: Token| {
            let [open, close] = ["(", ")"].map(|text| beside(&base, text));
            vec![data.clone(), offset.clone(), open, base, close]
        };
        let is_load = LOADS.contains(&mnemonic);
        let is_access = is_load || OTHER_ACCESSES.contains(&mnemonic);
        match operands {
            [data, offset, base]
                if self.dialect == Venus && (is_load || is_access && number(offset).is_some()) =>
            {
                addressed(data, offset, base.clone())
            }
            [data, address] if is_access && number(address).is_some_and(fits_immediate) => {
                addressed(data, address, beside(address, "zero"))
            }
            // A number that is a whole address is treated as a label is.
            [data, address, rest @ ..] if is_access && rest.iter().all(Token::is_word) => {
                let address = number(address).map_or(address.clone(), |number| {
                    beside(address, &format!("0+{}", number as u32))
                });
                [&[data.clone(), address], rest].concat()
            }
            [source, csr]
                if matches!(mnemonic, "csrw" | "csrs" | "csrc") && is_register(source) =>
            {
                vec![csr.clone(), source.clone()]
            }
            [data, upper]
                if self.dialect == Rars
                    && matches!(mnemonic, "lui" | "auipc")
                    && let Some(negative @ -0x8_0000..0) = number(upper) =>
            {
                vec![
                    data.clone(),
                    beside(upper, &(negative & 0xf_ffff).to_string()),
                ]
            }
            // Venus wants the constant written as the register with that number.
            [data, csr, constant]
                if self.dialect == Venus
                    && matches!(mnemonic, "csrrwi" | "csrrsi" | "csrrci")
                    && is_register(constant) =>
            {
                let number = parse_register(constant.text.as_bytes()).unwrap_or_default();
                vec![
                    data.clone(),
                    csr.clone(),
                    beside(constant, &number.to_string()),
                ]
            }
            _ => operands.to_vec(),
        }
    }

    /// A token in GNU's syntax. There, a name with unusual characters is in quotes.
    fn respell(&self, mnemonic: &str, token: &Token) -> Result<String> {
        let text = &*token.text;
        let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && (text.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let csr = traps::register_number(text).filter(|_| mnemonic.starts_with("csr"));
        let number = literals::integer(text, self.dialect).or(csr.map(i64::from));
        Ok(match number {
            Some(number) => number.to_string(),
            None if is_plain || matches!(text, "(" | ")" | "%hi" | "%lo") => text.into(),
            None if token.is_word() => format!("\"{}\"", text.replace('\\', "\\\\")),
            None => return Err(token.error("expected a register, a number or a label")),
        })
    }

    fn parse(&mut self, first: &Token, mnemonic: &str, operands: &[Token]) -> Result<Instruction> {
        let (mut text, mut starts) = (String::new(), Vec::new());
        let mut previous: Option<&Token> = None;
        for token in operands {
            let is_joined = match previous {
                None => true,
                // Before a bracket, a register is an operand of its own and an offset is not.
                Some(previous) if token.is("(") => {
                    starts.len() > 1 || !previous.is_word() || {
                        literals::integer(&previous.text, self.dialect).is_some()
                    }
                }
                Some(previous) => previous.is("(") || token.is(")"),
            };
            // An error about the comma is one about the operand after it.
            starts.push(text.len());
            text.extend((!is_joined).then_some(','));
            text += &self.respell(mnemonic, token)?;
            previous = Some(token);
        }
        let parsed = parse_instruction(mnemonic.as_bytes(), text.as_bytes(), self.instruction_set);
        let mut parsed = parsed
            .ok_or_else(|| self.unknown(first))?
            .map_err(|error| {
                let index = starts.partition_point(|&start| start <= error.position);
                let token = operands[..index].last();
                misfit(first, token.filter(|_| error.position < text.len()), error)
            })?;
        if let Some(Symbol::Named(name)) = parsed.value.symbol {
            let token = operands.iter().rfind(|token| token.is(name.as_str()));
            parsed.value = self.symbols.value(token.unwrap_or(first))?;
            let is_immediate = |field: &Field| matches!(field, Field::Imm | Field::Shift);
            if parsed.value.symbol.is_some()
                && parsed.modifier() == Modifier::None
                && parsed.op().row().fields.iter().any(is_immediate)
            {
                let origin = token.unwrap_or(first).origin;
                return Err(Diagnostic::error(origin, "expected a number, not a label")
                    .help("`la` puts the address of a label in a register")
                    .into());
            }
        }
        Ok(parsed)
    }

    fn unknown(&self, first: &Token) -> Error {
        let message = format!("unknown instruction `{}`", first.text);
        let mut diagnostic = Diagnostic::error(first.origin, message)
            .suggest(&first.text, self.instruction_set.mnemonics());
        if first.text.starts_with([';', '/']) {
            diagnostic = diagnostic.help("a comment starts with `#`");
        } else if self.dialect == Rars && diagnostic.help.is_none() {
            diagnostic = diagnostic.help("a macro must be defined first, with as many parameters");
        }
        diagnostic.into()
    }

    fn expand(&mut self, parsed: Instruction) {
        let [rd, rs1, ..] = parsed.registers;
        let is_narrow = self.cx.target().pointer_bits == 32;
        let word = parsed.value.as_constant().and_then(|number| {
            let unsigned = u32::try_from(number).ok().filter(|_| is_narrow);
            (i32::try_from(number).ok()).or(unsigned.map(|bits| bits as i32))
        });
        let last = match (parsed.op(), word.map(i64::from), self.dialect) {
            // The second instruction is there even if it adds nothing.
            (Op::Li, Some(number), _) if !fits_immediate(number) => {
                let (upper, lower) = split_constant(number);
                let upper = i64::from(upper as u32 >> 12);
                self.chunk.instruction(instruction(Op::Lui, &[rd], upper));
                let add = if is_narrow { Op::Addi } else { Op::Addiw };
                instruction(add, &[rd, rd], lower)
            }
            (Op::Mv, _, Rars) => instruction(Op::Add, &[rd, reg::ZERO, rs1], 0),
            (Op::Call, _, Rars) => instruction(Op::CallLinking, &[reg::RA], parsed.value),
            (.., Rars) => traps::redirect_clock(parsed),
            _ => parsed,
        };
        self.chunk.instruction(last);
    }
}

/// Words the assembler's complaint for a syntax without commas. With no token, it is at the end.
fn misfit(first: &Token, token: Option<&Token>, error: SyntaxError) -> Error {
    let Some(token) = token else {
        return first.error(format!("`{}` needs another operand", first.text));
    };
    let message = match &*error.message {
        "expected the end of the statement" => format!("`{}` has too many operands", first.text),
        message if message.contains("`,`") => format!("`{}` is out of place", token.text),
        message => format!("{message}, but found `{}`", token.text),
    };
    let diagnostic = Diagnostic::error(token.origin, message);
    match token.text.trim_start_matches('$').to_ascii_lowercase() {
        name if !token.is(&name) && parse_register(name.as_bytes()).is_some() => {
            diagnostic.help(format!("write `{name}`")).into()
        }
        _ => diagnostic.into(),
    }
}
