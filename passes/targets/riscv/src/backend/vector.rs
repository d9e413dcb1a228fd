//! Vector instructions in machine IR.
//!
//! `select` has given out the vector registers already, so the variant of an [`Op::Vector`] is the
//! instruction's word. Only its scalar registers are operands, and are still to be filled in.

use callpipe_codegen::Instruction;
use smallvec::SmallVec;

use crate::isa::vector::{Operand, Row, VectorOp};

/// Whether `operand` is an integer or floating-point register.
pub fn is_scalar_register(operand: Operand) -> bool {
    use Operand::*;
    matches!(operand, Rd | Rs1 | Rs2 | Fd | Fs1 | Base)
}

fn decode(instruction: &Instruction) -> (&'static Row, SmallVec<[i32; 4]>) {
    let word = instruction.variant as u32;
    let row = VectorOp::decode(word).expect("`select` encoded it").row();
    (row, row.extract(word))
}

/// The finished word, given the numbers of the scalar registers.
pub fn word(instruction: &Instruction, registers: &[u8]) -> u32 {
    let (row, mut values) = decode(instruction);
    let operands = row.operands.iter().zip(&mut values);
    let scalars = operands.filter(|(operand, _)| is_scalar_register(**operand));
    for ((_, value), &register) in scalars.zip(registers) {
        *value = register.into();
    }
    row.encode(&values)
}

/// A vector register is written `$v8`, since `v8` is a virtual one.
pub fn describe(instruction: &Instruction, scalars: &[String]) -> String {
    let ((row, values), mut scalars) = (decode(instruction), scalars.iter());
    let text = |(&operand, value)| match operand {
        Operand::Base => scalars.next().map(|base| format!("({base})")),
        _ if is_scalar_register(operand) => scalars.next().cloned(),
        _ => operand.text(value).map(|text| text.replacen('v', "$v", 1)),
    };
    let operands: Vec<_> = row.operands.iter().zip(values).filter_map(text).collect();
    format!("{} {}", row.mnemonic, operands.join(", "))
}
