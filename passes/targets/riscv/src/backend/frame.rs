//! Prologues, epilogues and far slots.
//!
//! An offset has only 12 bits. So a large frame is made in two steps, the saved registers first,
//! and a far slot is reached through the scratch register.

use callpipe_codegen::{Frame, FrameState, Immediate, Instruction, Kind, Register};

use super::{FP, RiscV, SCRATCH, SP, computing, fits_immediate, op_of};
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
    out.extend(frame.saved.iter().map(|&(register, offset)| {
        backend.store_whole(register, Immediate::Number(step + offset))
    }));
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
        frame.saved.iter().map(|&(register, offset)| {
            backend.load_whole(register, Immediate::Number(step + offset))
        }),
    );
    add(SP, SP, step, out);
}

/// Recognises the instructions of [`prologue`] and [`epilogue`], wherever they have been put.
pub fn follow(backend: &RiscV, instruction: &Instruction, frame: &Frame, state: &mut FrameState) {
    let (Kind::Effect | Kind::Read, Immediate::Number(number), [first, second]) = (
        instruction.kind,
        instruction.immediate,
        &instruction.operands[..],
    ) else {
        return;
    };
    let (op, register, base) = (op_of(instruction), first.register(), second.register());
    let (load, store) = backend.whole_register_ops(register);
    let is_at_its_place = || {
        frame
            .saved
            .contains(&(register, number.wrapping_sub(state.offset)))
    };
    let is_frame_register = register == SP || register == FP && frame.has_frame_pointer;
    match op {
        Op::Addi if is_frame_register && base == state.base => {
            (state.base, state.offset) = (register, state.offset - number)
        }
        Op::Addi if (register, base, state.base) == (SP, SCRATCH, SP) => {
            // The second step of a large frame, in one direction or the other.
            state.offset = frame.size + first_step(frame) - state.offset
        }
        _ if (base, state.base) != (SP, SP) => {}
        _ if op == store && is_at_its_place() => state.saved.insert(register),
        _ if op == load && is_at_its_place() => state.saved.remove(register),
        _ => {}
    }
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
