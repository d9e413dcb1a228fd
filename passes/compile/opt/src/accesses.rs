//! What the passes that follow memory need to treat a vector's load or store like a scalar's.

use callpipe_ir::{Access, Builder, Function, Inst, Instruction, Op, Type, Value, VectorType};

/// The type that a `vload` or `vstore` moves, if it touches just that many bytes in a row.
pub fn whole_vector(function: &Function, inst: Inst) -> Option<VectorType> {
    let instruction = &function[inst];
    if !function.is_contiguous(inst) || instruction.lane_mask().is_some() {
        return None;
    }
    let ty = function.vector_type_of(instruction.result.or(stored_value(instruction))?);
    (!ty.is_scalable()).then_some(ty)
}

/// How `inst` touches memory and the type of its value, if all that it does is to load or store
/// some bytes in a row.
pub fn plain_access(function: &Function, inst: Inst) -> Option<(Access, Type)> {
    match (function[inst].op, function[inst].access()) {
        (Op::Load | Op::Store, Some(access)) if access.is_plain() => {
            Some((access, access.ty.value_type()))
        }
        _ => (function[inst].lane_access()).zip(whole_vector(function, inst).map(Type::Vector)),
    }
}

/// Adds a load of a `ty`. If that is a vector, `access` is for each lane.
pub fn load(code: &mut Builder, access: Access, ty: Type, address: Value) -> Value {
    let Type::Vector(ty) = ty else {
        return code.load(access, address);
    };
    let stride = stride(code, access);
    code.load_lanes(Op::VLoad, ty, access, &[address, stride])
}

/// Adds a store. If `value` is a vector, `access` is for each lane.
pub fn store(code: &mut Builder, access: Access, address: Value, value: Value) {
    if !code.type_of(value).is_vector() {
        return code.store(access, address, value);
    }
    let stride = stride(code, access);
    code.store_lanes(access, &[address, stride, value]);
}

fn stride(code: &mut Builder, access: Access) -> Value {
    let pointer = code.pointer_type();
    code.number(pointer, access.ty.bytes())
}

/// What a `store` or a `vstore` writes.
pub fn stored_value(instruction: &Instruction) -> Option<Value> {
    match instruction.op {
        Op::Store => Some(instruction.args[1]),
        Op::VStore => Some(instruction.args[2]),
        _ => None,
    }
}
