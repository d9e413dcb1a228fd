//! Prologues, epilogues and far slots.
//!
//! An offset has only 12 bits. So a large frame is made in two steps, the saved registers first,
//! and a far slot is reached through the scratch register.

use callpipe_codegen::{Backend, Frame, Immediate, Instruction, Kind, Register};

use super::{FP, RiscV, SCRATCH, SP, computing, fits_immediate};
use crate::isa::Op;
use crate::syntax::split_constant;

/// How far the stack pointer moves before registers are saved.
fn first_step(frame: &Frame) -> i64 {
    if fits_immediate(frame.size) {
        frame.size
    } else {
        frame.saved_size
    }
}

fn add(to: Register, base: Register, bytes: i64, out: &mut Vec<Instruction>) {
    if bytes != 0 || to != base {
        address(
            computing(Kind::Effect, Op::Addi, to, &[base]),
            base,
            bytes,
            out,
        );
    }
}

pub fn prologue(backend: &RiscV, frame: &Frame, out: &mut Vec<Instruction>) {
    let step = first_step(frame);
    add(SP, SP, -step, out);
    out.extend(
        frame
            .saved
            .iter()
            .map(|&(register, offset)| backend.spill(register, Immediate::Number(step + offset))),
    );
    if frame.has_frame_pointer {
        add(FP, SP, step, out);
    }
    add(SP, SP, step - frame.size, out);
}

pub fn epilogue(backend: &RiscV, frame: &Frame, out: &mut Vec<Instruction>) {
    let step = first_step(frame);
    if frame.has_frame_pointer {
        add(SP, FP, -step, out);
    } else {
        add(SP, SP, frame.size - step, out);
    }
    out.extend(
        frame
            .saved
            .iter()
            .map(|&(register, offset)| backend.reload(register, Immediate::Number(step + offset))),
    );
    add(SP, SP, step, out);
}

/// Loads, stores and `addi` all have their base as their second register.
pub fn address(
    mut instruction: Instruction,
    mut base: Register,
    mut offset: i64,
    out: &mut Vec<Instruction>,
) {
    if !fits_immediate(offset) {
        let upper;
        (upper, offset) = split_constant(offset);
        out.push(computing(Kind::Pure, Op::Li, SCRATCH, &[]).with(upper));
        out.push(computing(Kind::Pure, Op::Add, SCRATCH, &[SCRATCH, base]));
        base = SCRATCH;
    }
    instruction.operands[1].set_register(base);
    out.push(instruction.with(offset));
}
