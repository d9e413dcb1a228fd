//! Assembly as text that GNU as accepts.

use std::fmt::{self, Display, Write};

use callpipe_core::{Name, Printer};

use super::section::KIND_WORDS;
use super::{
    Assembly, Attribute, BinaryOperator, Chunk, Expression, Mode, Operation, SectionName, Symbol,
    Value,
};
use crate::InstructionSet;
use crate::object::{Binding, SymbolName};
use crate::parse::is_name_byte;

pub(crate) const INDENT: &str = "        ";

/// A symbol's name, in quotes if it needs them.
pub(crate) struct Quoted(pub Name);

impl Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.as_str();
        if name.bytes().all(is_name_byte) && name.starts_with(|c: char| !c.is_ascii_digit()) {
            f.write_str(name)
        } else {
            write_string(f, name.as_bytes())
        }
    }
}

/// A value, with what is needed to spell its labels and expressions.
#[derive(Clone, Copy)]
pub struct Spelled<'a> {
    /// The value.
    pub value: Value,
    pub(crate) chunk: u32,
    pub(crate) expressions: &'a [Expression],
}

impl Spelled<'_> {
    /// The two values that [`Chunk::pair`] has joined.
    pub fn halves(self) -> [Self; 2] {
        (self.value.halves(self.expressions)).map(|value| Spelled { value, ..self })
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, is_operand: bool) -> fmt::Result {
        let Value { symbol, addend } = self.value;
        let Some(symbol) = symbol else {
            return write!(f, "{addend}");
        };
        let is_expression = matches!(symbol, Symbol::Expression(_));
        if is_operand && (is_expression || addend != 0) {
            return write!(f, "({self})");
        }
        match symbol {
            Symbol::Named(name) => Quoted(name).fmt(f)?,
            Symbol::Local(label) => SymbolName::Label {
                chunk: self.chunk,
                number: label.0,
            }
            .fmt(f)?,
            Symbol::Expression(_) if addend != 0 => Spelled {
                value: Value::address(symbol, 0),
                ..*self
            }
            .write(f, true)?,
            Symbol::Expression(index) => {
                let Expression {
                    operator,
                    left,
                    right,
                } = self.expressions[index as usize];
                Spelled {
                    value: left,
                    ..*self
                }
                .write(f, true)?;
                write!(f, " {} ", operator.map_or(",", BinaryOperator::spelling))?;
                Spelled {
                    value: right,
                    ..*self
                }
                .write(f, true)?;
            }
        }
        if addend != 0 {
            write!(f, "{addend:+}")?;
        }
        Ok(())
    }
}

impl Display for Spelled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, false)
    }
}

fn write_string(out: &mut dyn Write, bytes: &[u8]) -> fmt::Result {
    out.write_char('"')?;
    for &byte in bytes {
        match byte {
            b'\n' => out.write_str("\\n")?,
            b'\t' => out.write_str("\\t")?,
            b'"' | b'\\' => write!(out, "\\{}", byte as char)?,
            b' '..=b'~' => out.write_char(byte as char)?,
            _ => write!(out, "\\{byte:03o}")?,
        }
    }
    out.write_char('"')
}

/// Writes bytes as one string directive if they are mostly text, and otherwise as rows of numbers,
/// with `line_break` between the rows.
pub(crate) fn write_bytes(out: &mut dyn Write, bytes: &[u8], line_break: &str) -> fmt::Result {
    let (directive, text) = match bytes.strip_suffix(&[0]) {
        Some(text) => (".string", text),
        None => (".ascii ", bytes),
    };
    let is_plain = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    if !text.contains(&0) && text.iter().filter(is_plain).count() * 4 >= text.len() * 3 {
        write!(out, "{directive} ")?;
        return write_string(out, text);
    }
    for (index, row) in bytes.chunks(16).enumerate() {
        write!(
            out,
            "{}.byte   {}",
            if index == 0 { "" } else { line_break },
            row[0]
        )?;
        row[1..]
            .iter()
            .try_for_each(|byte| write!(out, ", {byte}"))?;
    }
    Ok(())
}

/// The directive for data of that size, padded to the width of a mnemonic.
pub(crate) fn data_directive(instruction_set: &dyn InstructionSet, size: u8) -> &'static str {
    match size {
        1 => ".byte  ",
        _ if size == instruction_set.word_size() => ".word  ",
        2 => ".short ",
        4 => ".long  ",
        _ => ".quad  ",
    }
}

fn write_section(out: &mut dyn Write, section: &SectionName) -> fmt::Result {
    let name = section.name.as_str();
    let is_standard = *section == SectionName::standard(name);
    if is_standard && matches!(name, ".text" | ".data" | ".bss") {
        return out.write_str(name);
    }
    write!(out, ".section {}", Quoted(section.name))?;
    if is_standard && name == ".rodata" {
        return Ok(());
    }
    write!(out, ", \"{}\", @", section.flag_letters())?;
    match KIND_WORDS.iter().find(|&&(_, kind)| kind == section.kind) {
        Some((word, _)) => out.write_str(word)?,
        None => write!(out, "{:#x}", section.kind)?,
    }
    if section.entry_size != 0 {
        write!(out, ", {}", section.entry_size)?;
    }
    if let Some(group) = section.group {
        write!(out, ", {}, comdat", Quoted(group))?;
    }
    if section.unique != 0 {
        write!(out, ", unique, {}", section.unique - 1)?;
    }
    Ok(())
}

/// Spells the statements of a whole program, following its changes of section and mode.
pub(super) struct Speller<'a> {
    instruction_set: &'a dyn InstructionSet,
    text: SectionName,
    mode: Mode,
    section: Option<SectionName>,
}

impl<'a> Speller<'a> {
    pub fn new(instruction_set: &'a dyn InstructionSet) -> Speller<'a> {
        let text = SectionName::standard(".text");
        Speller {
            instruction_set,
            text,
            mode: instruction_set.default_mode(),
            section: None,
        }
    }

    /// What text needs to say before a chunk, which starts afresh while text carries on.
    fn resets(&self, chunk: &Chunk) -> impl Iterator<Item = Operation> + use<> {
        let default_mode = self.instruction_set.default_mode();
        let names_its_section = matches!(chunk.statements[0].operation, Operation::Section(_));
        let section = (self.section != Some(self.text) && !names_its_section)
            .then_some(Operation::Section(self.text));
        section
            .into_iter()
            .chain((self.mode != default_mode).then_some(Operation::Mode(default_mode)))
    }

    /// Writes one statement, with neither indentation nor a line end.
    pub fn write(
        &mut self,
        out: &mut dyn Write,
        operation: &Operation,
        chunk: &Chunk,
        number: u32,
    ) -> fmt::Result {
        let spell = |value| Spelled {
            value,
            chunk: number,
            expressions: &chunk.expressions,
        };
        let line_break = "\n        ";
        match *operation {
            Operation::Instruction(ref instruction) => {
                self.instruction_set
                    .print(instruction, spell(instruction.value), out)
            }
            Operation::Label(symbol) => write!(out, "{}:", spell(Value::address(symbol, 0))),
            Operation::Section(section) => write_section(out, self.section.insert(section)),
            Operation::Align {
                log2,
                fill,
                max_skip,
            } => {
                write!(out, ".balign {}", 1u64 << log2)?;
                let fill = fill.map(|byte| byte.to_string());
                match (fill, max_skip) {
                    (fill, Some(max_skip)) => {
                        write!(out, ", {}, {max_skip}", fill.unwrap_or_default())
                    }
                    (Some(fill), None) => write!(out, ", {fill}"),
                    (None, None) => Ok(()),
                }
            }
            Operation::Bytes(span) => write_bytes(out, chunk.bytes_of(span), line_break),
            Operation::Fill { count, byte: 0 } => write!(out, ".zero   {}", spell(count)),
            Operation::Fill { count, byte } => write!(out, ".space  {}, {byte}", spell(count)),
            Operation::Org { position, byte } => write!(out, ".org    {}, {byte}", spell(position)),
            Operation::Data { size, value } => write!(
                out,
                "{} {}",
                data_directive(self.instruction_set, size),
                spell(value)
            ),
            Operation::Leb128 {
                is_signed: true,
                value,
            } => write!(out, ".sleb128 {}", spell(value)),
            Operation::Leb128 {
                is_signed: false,
                value,
            } => write!(out, ".uleb128 {}", spell(value)),
            Operation::Relocated { kind, value } => {
                let (directive, suffix) = self.instruction_set.relocation_directive(kind);
                write!(out, "{directive} {}{suffix}", spell(value))
            }
            Operation::Declare(name, attribute) => match attribute {
                Attribute::Binding(Binding::Global) => write!(out, ".globl  {}", Quoted(name)),
                Attribute::Binding(binding) => {
                    write!(out, ".{:<6} {}", binding.word(), Quoted(name))
                }
                Attribute::Visibility(visibility) => match visibility.word() {
                    Some(word) => write!(out, ".{word} {}", Quoted(name)),
                    None => Ok(()),
                },
                Attribute::Kind(kind) => write!(out, ".type   {}, @{}", Quoted(name), kind.word()),
            },
            Operation::Size(name, size) => write!(out, ".size   {}, {}", Quoted(name), spell(size)),
            Operation::Equate(symbol, value) => write!(
                out,
                ".set    {}, {}",
                spell(Value::address(symbol, 0)),
                spell(value)
            ),
            Operation::Common { name, size, log2 } => {
                write!(out, ".comm   {}, {size}, {}", Quoted(name), 1u64 << log2)
            }
            Operation::Mode(mode) => {
                let previous = std::mem::replace(&mut self.mode, mode);
                out.write_str(
                    &self
                        .instruction_set
                        .mode_directives(previous, mode)
                        .join(line_break),
                )
            }
            Operation::File {
                number,
                directory,
                name,
            } => {
                write!(out, ".file   {number} ")?;
                if directory.length > 0 {
                    write_string(out, chunk.bytes_of(directory))?;
                    out.write_char(' ')?;
                }
                write_string(out, chunk.bytes_of(name))
            }
            Operation::Location(location) => write!(out, "{location}"),
            Operation::Unwind(unwind) => unwind.write(
                out,
                &chunk.bytes,
                &spell(operation.value().unwrap_or_default()),
            ),
            Operation::Annotation(span) => {
                out.write_str(&String::from_utf8_lossy(chunk.bytes_of(span)))
            }
        }
    }
}

/// The name whose size the two statements give, if they are what [`Chunk::end_of`] appends.
fn end_of(chunk: &Chunk, first: &Operation, second: Option<&Operation>) -> Option<Name> {
    let (&Operation::Label(end @ Symbol::Local(_)), &Operation::Size(name, size)) =
        (first, second?)
    else {
        return None;
    };
    let Value {
        symbol: Some(Symbol::Expression(index)),
        addend: 0,
    } = size
    else {
        return None;
    };
    let Expression {
        operator,
        left,
        right,
    } = chunk.expressions[index as usize];
    let is_own_length = operator == Some(BinaryOperator::Subtract)
        && left == Value::address(end, 0)
        && right == name.into();
    is_own_length.then_some(name)
}

pub(super) fn print(
    assembly: &Assembly,
    instruction_set: &dyn InstructionSet,
    out: &mut Printer,
) -> fmt::Result {
    let mut speller = Speller::new(instruction_set);
    let mut separator = "";
    for (number, chunk) in (0..)
        .zip(assembly.chunks())
        .filter(|(_, chunk)| !chunk.statements.is_empty())
    {
        out.write_str(std::mem::replace(&mut separator, "\n"))?;
        for reset in speller.resets(chunk) {
            out.write_str(INDENT)?;
            speller.write(out, &reset, chunk, number)?;
            writeln!(out)?;
        }
        let uses = chunk.label_uses();
        let mut statements = chunk.statements.iter().peekable();
        while let Some(statement) = statements.next() {
            let operation = &statement.operation;
            out.mark(statement.origin);
            if let Operation::Label(Symbol::Local(label)) = operation
                && uses[label.0 as usize] == 1
                && let Some(name) = end_of(
                    chunk,
                    operation,
                    statements.peek().map(|next| &next.operation),
                )
            {
                statements.next();
                writeln!(out, "{INDENT}.size   {0}, . - {0}", Quoted(name))?;
                continue;
            }
            if !matches!(operation, Operation::Label(_)) {
                out.write_str(INDENT)?;
            }
            speller.write(out, operation, chunk, number)?;
            writeln!(out)?;
        }
    }
    Ok(())
}

impl Chunk {
    /// How many values refer to each label.
    fn label_uses(&self) -> Vec<u32> {
        let mut uses = vec![0; self.label_count as usize];
        let direct = self
            .statements
            .iter()
            .filter_map(|statement| statement.operation.value());
        for value in direct.chain(
            self.expressions
                .iter()
                .flat_map(|expression| [expression.left, expression.right]),
        ) {
            if let Some(Symbol::Local(label)) = value.symbol {
                uses[label.0 as usize] += 1;
            }
        }
        uses
    }
}
