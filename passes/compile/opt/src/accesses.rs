//! What the passes that follow memory need to treat a vector's load or store like a scalar's.

use callpipe_ir::{Function, Inst, Instruction, Op, Value, VectorType};

/// The type that a `vload` or `vstore` moves, if it touches just that many bytes in a row.
pub fn whole_vector(function: &Function, inst: Inst) -> Option<VectorType> {
    let instruction = &function[inst];
    if !function.is_contiguous(inst) || instruction.lane_mask().is_some() {
        return None;
    }
    let ty = function.vector_type_of(instruction.result.or(stored_value(instruction))?);
    (!ty.is_scalable()).then_some(ty)
}

/// What a `store` or a `vstore` writes.
pub fn stored_value(instruction: &Instruction) -> Option<Value> {
    match instruction.op {
        Op::Store => Some(instruction.args[1]),
        Op::VStore => Some(instruction.args[2]),
        _ => None,
    }
}
