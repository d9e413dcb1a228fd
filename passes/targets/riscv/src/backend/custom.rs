//! Custom instructions in machine IR.
//!
//! The variant of an [`Op::Custom`] is its number in the set. Its operands are its result, unless it
//! is a store, and then `rs1`, `rs2` and `rs3` as far as it has them.

use callpipe_codegen::{Class, Emitter, Immediate, Instruction, Kind};

use super::fits_immediate;
use crate::isa::custom::{Custom, CustomSet};
use crate::isa::{Field, Op};

/// What shared passes must know of it.
pub fn kind(custom: &Custom) -> Kind {
    match &custom.meaning.access {
        Some(access) if access.is_store => Kind::Effect,
        Some(_) => Kind::Read,
        None => Kind::Pure,
    }
}

/// Whether it is one of `set`, with the operands of that.
pub fn accepts(instruction: &Instruction, set: &CustomSet) -> bool {
    let Some(custom) = set.all().get(instruction.variant as usize) else {
        return false;
    };
    let registers = custom
        .encoding
        .fields
        .iter()
        .filter(|&&it| it != Field::Imm);
    let given = (instruction.operands.iter()).map(|it| (it.register().class(), it.is_use()));
    instruction.kind == kind(custom)
        && given.eq(registers.map(|&field| (Class::Int, field != Field::Rd)))
        && matches!(instruction.immediate, Immediate::Number(number) if fits_immediate(number))
}

/// The place of its first operand among `rd`, `rs1`, `rs2` and `rs3`.
fn first_slot(instruction: &Instruction) -> usize {
    usize::from(instruction.kind == Kind::Effect)
}

pub fn emit(instruction: &Instruction, out: &mut Emitter) {
    let mut built = callpipe_asm::Instruction {
        opcode: Op::Custom as u16,
        variant: instruction.variant as u8,
        value: out.value(instruction.immediate),
        ..Default::default()
    };
    let slots = &mut built.registers[first_slot(instruction)..];
    for (slot, operand) in slots.iter_mut().zip(&instruction.operands) {
        *slot = operand.register().number();
    }
    out.chunk.instruction(built);
}

pub fn describe(
    instruction: &Instruction,
    set: &CustomSet,
    operands: &[String],
    immediate: &str,
) -> String {
    let encoding = &set.all()[instruction.variant as usize].encoding;
    let register = |slot: usize| operands[slot - first_slot(instruction)].clone();
    let written = encoding.fields.iter().map(|field| match field {
        Field::Rd => register(0),
        Field::Rs1 => register(1),
        Field::Rs2 => register(2),
        Field::Rs3 => register(3),
        Field::Imm => immediate.into(),
        _ => format!("{immediate}({})", register(1)),
    });
    format!("{} {}", encoding.name, Vec::from_iter(written).join(", "))
}
