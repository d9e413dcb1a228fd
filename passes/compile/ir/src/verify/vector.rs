//! The types that each operation on vectors takes and gives.

use super::{Check, require};
use crate::{Access, Detail, Instruction, LaneOp, Op, Shape, Type, VectorType};

/// The type that an operand must have, where the result decides it; see [`super::operand_type`].
pub fn operand_type(
    (op, detail): (Op, &Detail),
    index: usize,
    pointer: Type,
    type_of: impl Fn(Option<usize>) -> Option<Type>,
) -> Option<Type> {
    let result = type_of(None);
    match (op, detail, index) {
        (Op::Each, Detail::Lanes(op), _) => match op.shape() {
            Shape::IntCompare | Shape::FloatCompare => type_of(Some(index ^ 1)),
            Shape::Select if index == 0 => Some(result?.as_vector()?.mask().into()),
            Shape::Convert => None,
            _ => result,
        },
        (Op::Splat | Op::Pack, ..) => Some(result?.as_vector()?.lane().scalar()),
        (Op::Shuffle, ..) => type_of(Some(index ^ 1)),
        (Op::Reduce, _, 0) => result,
        (Op::Extract, _, 1) => Some(Type::I32),
        (Op::VLoad | Op::VStore, _, 0 | 1) | (Op::Gather, _, 0) => Some(pointer),
        _ => None,
    }
}

/// Checks what [`operand_type`] leaves open.
pub fn check(instruction: &Instruction, args: &[Type], result: Option<Type>) -> Check {
    use Type::Vector;
    let has_mask = |ty: VectorType, mask: &[Type]| mask.is_empty() || mask == [Vector(ty.mask())];
    let fits = match (instruction.op, &instruction.detail, args, result) {
        (Op::Each, &Detail::Lanes(op), &[.., Vector(from)], Some(Vector(to))) => {
            each_fits(op, args.len(), from, to)
        }
        (Op::Splat, Detail::None, [_], Some(Vector(_))) => true,
        (Op::Iota, Detail::None, [], Some(Vector(ty))) => !ty.lane().is_float(),
        (Op::Pack, Detail::None, _, Some(Vector(ty))) => {
            !ty.is_scalable() && args.len() == ty.count() as usize
        }
        (Op::Extract, Detail::None, &[Vector(ty), _], Some(to)) => to == ty.lane().scalar(),
        (Op::Shuffle, Detail::Shuffle(picks), &[Vector(from), _], Some(Vector(to))) => {
            !from.is_scalable()
                && to == from.with_count(to.count())
                && picks.len() == to.count() as usize
                && picks.iter().all(|&pick| u32::from(pick) < 2 * from.count())
        }
        (Op::Reduce, &Detail::Lanes(op), &[start, Vector(ty)], Some(_)) => {
            op.reduces() && start == ty.lane().scalar() && each_fits(op, 2, ty, ty)
        }
        (Op::Machine, Detail::Machine(_), [_, ..], Some(ty)) => {
            let is_scalable = |ty: &Type| ty.as_vector().is_some_and(VectorType::is_scalable);
            !args.iter().chain([&ty]).any(is_scalable)
        }
        (Op::Reinterpret, Detail::None, &[Vector(from)], Some(Vector(to))) => {
            (from.bytes(), from.is_scalable()) == (to.bytes(), to.is_scalable())
        }
        (Op::VLoad, &Detail::LaneAccess(access), &[_, _, ref mask @ ..], Some(Vector(ty)))
        | (Op::VStore, &Detail::LaneAccess(access), &[_, _, Vector(ty), ref mask @ ..], None) => {
            moves(access, ty) && has_mask(ty, mask)
        }
        (Op::Gather, &Detail::LaneAccess(access), &[_, Vector(indices)], Some(Vector(ty))) => {
            let index = indices.lane();
            moves(access, ty)
                && indices == ty.with_lane(index)
                && !index.is_float()
                && index.bits() >= 32
        }
        _ => false,
    };
    require(
        fits,
        "its operands, result and detail do not fit each other",
    )
}

fn each_fits(op: LaneOp, operands: usize, from: VectorType, to: VectorType) -> bool {
    let is_float = from.lane().is_float();
    match op.shape() {
        Shape::Select => operands == 3,
        Shape::Int(count) => operands == usize::from(count) && !is_float,
        Shape::Float(count) => operands == usize::from(count) && is_float,
        Shape::Convert => {
            operands == 1 && to == from.with_lane(to.lane()) && op.converts(from.lane(), to.lane())
        }
        shape => operands == 2 && to == from.mask() && is_float == (shape == Shape::FloatCompare),
    }
}

fn moves(access: Access, ty: VectorType) -> bool {
    access.is_plain() && access.restrict == 0 && access.ty == ty.lane().memory_type()
}
