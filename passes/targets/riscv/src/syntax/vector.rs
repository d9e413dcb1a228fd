//! The syntax of the vector extension.
//!
//! No operand of a vector instruction can be a symbol, so it is encoded as soon as it is parsed.
//! The [`Instruction`] is an [`Op::Vector`] with the word as its value.

use std::fmt::{self, Write};

use callpipe_asm::{Instruction, Operands, SyntaxError};
use smallvec::SmallVec;

use super::instruction::{Build, instruction};
use super::parse::{base, float_register, is_at_base, register};
use crate::isa::vector::{self, GROUPINGS, Operand, Row, UNMASKED, VectorOp, VectorType};
use crate::isa::{Extension, Isa, Op};

type Parsed<T> = Result<T, SyntaxError>;

/// The vector instruction with that encoding.
pub fn vector_instruction(word: u32) -> Instruction {
    instruction(Op::Vector, &[], i64::from(word as i32))
}

fn row_named(mnemonic: &str) -> &'static Row {
    VectorOp::named(mnemonic).expect("it is in the table").row()
}

pub(super) fn parse(mnemonic: &[u8], operands: &mut Operands) -> Option<Parsed<Instruction>> {
    let start = operands.position();
    let mut parsed = match mnemonic {
        b"vmsge.vx" => Some(at_least(Op::VmsgeVx, "vmslt.vx", operands)),
        b"vmsgeu.vx" => Some(at_least(Op::VmsgeuVx, "vmsltu.vx", operands)),
        _ => None,
    };
    for op in VectorOp::spelled(mnemonic) {
        operands.rewind(start);
        match word(op.row(), operands).and_then(|word| operands.expect_end().map(|()| word)) {
            Ok(word) => return Some(Ok(vector_instruction(word))),
            Err(error) => parsed = Some(Err(error)),
        }
    }
    parsed
}

/// Parses `vmsge.vx` into the word of the opposite comparison. The last register is the one that it
/// may overwrite, or 0 if it has none.
fn at_least(op: Op, opposite: &str, operands: &mut Operands) -> Parsed<Instruction> {
    let word = word(row_named(opposite), operands)?;
    let start = operands.position();
    let spare = match word & UNMASKED == 0 && operands.eat(b',') {
        true => Some(vector_register(operands)?),
        false => None,
    };
    let destination = Operand::Vd.extract(word);
    match spare.map(i32::from) {
        Some(spare) if spare == 0 || spare == destination => {
            return Err(operands.error_at(start, "the spare register cannot be `v0` or the result"));
        }
        None if word & UNMASKED == 0 && destination == 0 => {
            return Err(operands.error("expected a spare register, since `v0` is the result too"));
        }
        _ => operands.expect_end()?,
    }
    Ok(Instruction {
        opcode: op as u16,
        registers: [0, 0, 0, spare.unwrap_or(0)],
        ..vector_instruction(word)
    })
}

fn word(row: &Row, operands: &mut Operands) -> Parsed<u32> {
    let mut values = SmallVec::<[i32; 4]>::new();
    for (index, &operand) in row.operands.iter().enumerate() {
        values.push(match index == 0 || operands.eat(b',') {
            true => value(operand, operands)?,
            false if operand == Operand::Mask => 1,
            false => return Err(operands.error("expected `,` and another operand")),
        });
    }
    Ok(row.encode(&values))
}

fn value(operand: Operand, operands: &mut Operands) -> Parsed<i32> {
    use Operand::*;
    let start = operands.position();
    Ok(match operand {
        Vd | Vs1 | Vs2 | Sources | All => vector_register(operands)?.into(),
        Rd | Rs1 | Rs2 => register(operands)?.into(),
        Fd | Fs1 => float_register(operands)?.into(),
        Base if !is_at_base(operands) && operands.constant()? != 0 => {
            return Err(operands.error_at(start, "a vector load or store has no offset"));
        }
        Base => base(operands)?.into(),
        Signed => operands.constant_in(-16, 15)? as i32,
        SignedPlusOne => operands.constant_in(-15, 16)? as i32,
        Unsigned => operands.constant_in(0, 31)? as i32,
        Zero => operands.constant_in(0, 0)? as i32,
        Mask if operands.word() != b"v0.t" => {
            return Err(operands.error_at(start, "expected `v0.t`"));
        }
        V0 if operands.word() != b"v0" => return Err(operands.error_at(start, "expected `v0`")),
        Mask | V0 => 0,
        Type | ShortType => match operands.keyword(|word| position(&WIDTHS, word)) {
            Some(index) => vector_type(8 << index, operands).to_bits() as i32,
            None => operands
                .constant_in(0, (1 << operand.place().1) - 1)
                .map_err(|_| {
                    operands.error_at(start, "expected a type such as `e32, m1, ta, ma`")
                })? as i32,
        },
    })
}

const WIDTHS: [&str; 4] = ["e8", "e16", "e32", "e64"];

fn position(names: &[&str], word: &[u8]) -> Option<usize> {
    names.iter().position(|name| name.as_bytes() == word)
}

/// type = width ("," grouping)? ("," ("tu" | "ta"))? ("," ("mu" | "ma"))?
fn vector_type(width: u32, operands: &mut Operands) -> VectorType {
    let mut optional = |names: &[&str]| {
        let start = operands.position();
        let found = match operands.eat(b',') {
            true => operands.keyword(|word| position(names, word)),
            false => None,
        };
        if found.is_none() {
            operands.rewind(start);
        }
        found
    };
    VectorType {
        width,
        grouping: optional(&GROUPINGS).map_or(0, |index| index as i32 - 3),
        tail_agnostic: optional(&["tu", "ta"]) == Some(1),
        mask_agnostic: optional(&["mu", "ma"]) == Some(1),
    }
}

fn vector_register(operands: &mut Operands) -> Parsed<u8> {
    operands
        .keyword(vector::parse_register)
        .ok_or_else(|| operands.error("expected a vector register"))
}

pub(super) fn print(written: &Instruction, out: &mut dyn Write) -> fmt::Result {
    let text = vector::text(written.value.addend as u32).ok_or(fmt::Error)?;
    if written.op() == Op::Vector {
        return out.write_str(&text);
    }
    out.write_str(&text.replacen("vmslt", "vmsge", 1))?;
    match written.registers[3] {
        0 => Ok(()),
        spare => write!(out, ", v{spare}"),
    }
}

/// The words that an instruction stands for. Those of `vmsge.vx` are in the V specification's
/// "Vector Integer Compare Instructions".
pub(super) fn expand(written: &Instruction, isa: Isa) -> Result<SmallVec<[u32; 4]>, String> {
    let word = written.value.addend as u32;
    let row = VectorOp::decode(word).ok_or("this is not a vector instruction")?;
    let needed = match row.row().is_float() {
        true => Extension::Zve32f,
        false => Extension::Zve32x,
    };
    if !isa.has(needed) {
        let mnemonic = match written.op() {
            Op::Vector => &row.row().mnemonic,
            op => op.mnemonic(),
        };
        return Err(format!("`{mnemonic}` needs the `v` extension"));
    }
    let (result, spare) = (Operand::Vd.extract(word), written.registers[3].into());
    let logic = |mnemonic, registers: [i32; 3]| row_named(mnemonic).encode(&registers);
    let less = word & !Operand::Vd.insert(31) | Operand::Vd.insert(spare);
    Ok(SmallVec::from_slice(&match written.op() {
        Op::Vector => return Ok(SmallVec::from_slice(&[word])),
        _ if word & UNMASKED != 0 => vec![word, logic("vmnand.mm", [result; 3])],
        _ if spare == 0 => vec![word, logic("vmxor.mm", [result, result, 0])],
        _ if result == 0 => vec![less, logic("vmandn.mm", [0, 0, spare])],
        _ => vec![
            less,
            logic("vmandn.mm", [spare, 0, spare]),
            logic("vmandn.mm", [result, result, 0]),
            logic("vmor.mm", [result, spare, result]),
        ],
    }))
}
