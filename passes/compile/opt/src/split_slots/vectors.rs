//! The fields that are vectors. An access to a part of one reads or replaces some of its lanes.

use callpipe_ir::{Builder, Function, Inst, Instruction, Lane, Op, Value, VectorType};

use super::{Content, Field};
use crate::accesses::{stored_value, whole_vector};

/// A longer vector would not stay in registers.
const MOST_BYTES: u32 = 128;

/// The type that a `vload` or `vstore` moves, if that could be a field.
pub fn moved_whole(function: &Function, inst: Inst) -> Option<VectorType> {
    whole_vector(function, inst).filter(|ty| ty.bytes() <= MOST_BYTES)
}

/// The lanes that an access moves.
fn lanes(content: Content) -> Option<VectorType> {
    match content {
        Content::Scalar(ty) => Lane::of(ty).map(|lane| VectorType::fixed(lane, 1)),
        Content::Vector(ty) => Some(ty),
    }
}

/// The one field for `parts`, which all lie within the first, if each is some whole lanes of it.
pub fn merged(parts: &[Field]) -> Option<Field> {
    let bytes = parts[0].bytes.clone();
    let is_lanes = |part: &Field| {
        let size = lanes(part.content).map(|ty| i64::from(ty.lane().bytes()));
        size.is_some_and(|size| (part.bytes.start - bytes.start) % size == 0)
    };
    let lane = parts.iter().find_map(|part| match part.content {
        Content::Vector(ty) => Some(ty.lane()),
        Content::Scalar(_) => None,
    })?;
    let count = (bytes.end - bytes.start) as u32 / lane.bytes();
    let content = Content::Vector(VectorType::fixed(lane, count));
    (parts.iter().all(is_lanes)).then(|| Field::new(bytes.start, content))
}

/// The same bytes as lanes of another type.
fn cast(code: &mut Builder, vector: Value, lane: Lane) -> Value {
    let from = code.vector_type_of(vector);
    if from.lane() == lane {
        return vector;
    }
    let to = VectorType::fixed(lane, from.bytes() / lane.bytes());
    code.define(to.into(), Instruction::new(Op::Reinterpret, &[vector]))
}

/// Replaces an access that starts `offset` bytes into the vector `variable`.
pub fn replace_access(
    function: &mut Function,
    inst: Inst,
    content: Content,
    offset: i64,
    variable: Value,
) {
    let part = lanes(content).expect("the field is made of lanes");
    let (lane, own_lane) = (part.lane(), function.vector_type_of(variable).lane());
    let stored = stored_value(&function[inst]);
    let mut code = function.before(inst);
    let old = cast(&mut code, variable, lane);
    let whole = code.vector_type_of(old);
    let (first, count) = ((offset as u32 / lane.bytes()) as u16, whole.count() as u16);
    let touched = first..first + part.count() as u16;
    let Some(stored) = stored else {
        let loaded = match content {
            Content::Scalar(ty) => {
                let lane = code.extract(old, first.into());
                code.narrow(lane, ty)
            }
            _ if part == whole => old,
            _ => code.shuffle(old, old, touched.collect()),
        };
        return function.rewrite(inst, Op::Copy, &[loaded]);
    };
    let mut new = match content {
        Content::Scalar(_) => code.splat(whole, stored),
        _ if part == whole => stored,
        _ => {
            let pick = |index: u16| index.wrapping_sub(first) % part.count() as u16;
            code.shuffle(stored, stored, (0..count).map(pick).collect())
        }
    };
    if part != whole {
        let pick = |index| index + count * u16::from(touched.contains(&index));
        new = code.shuffle(old, new, (0..count).map(pick).collect());
    }
    let new = cast(&mut code, new, own_lane);
    code.assign(variable, new);
    function.remove(inst);
}
