//! Takes apart the work on vectors that the target has no instructions for.
//!
//! The target's costs say what that is, so the vectorisers and `select` cannot disagree. Every
//! target with vectors makes, shuffles and extracts lanes by itself, in vectors of any length.

use callpipe_analysis::transform::scalarise_instruction;
use callpipe_analysis::{VectorOperation, VectorUnit};
use callpipe_ir::{Function, Inst, LaneOp, Op, Shape, Value, VectorType};

/// Lanes up to this far apart are loaded together with what lies between them.
const MOST_SPACING: i128 = 4;

pub(super) fn expand(function: &mut Function, unit: &VectorUnit) {
    if !function.has_vectors() {
        return;
    }
    for inst in function.all_insts().collect::<Vec<_>>() {
        if operation_of(function, inst).is_some_and(|operation| (unit.cost)(operation).is_none())
            && access_contiguously(function, inst, unit).is_none()
        {
            scalarise_instruction(function, inst);
        }
    }
}

fn operation_of(function: &Function, inst: Inst) -> Option<VectorOperation> {
    let instruction = &function[inst];
    let lane = |value: Value| function.vector_type_of(value).lane();
    let last = *instruction.args.last()?;
    Some(match (instruction.op, instruction.lane_op()) {
        (Op::Reduce, Some(op)) => VectorOperation::Reduce(op, lane(last)),
        (_, Some(op)) if op.shape() == Shape::Convert => {
            VectorOperation::Convert(op, lane(last), lane(instruction.result?))
        }
        (_, Some(op @ (LaneOp::Shl | LaneOp::LShr | LaneOp::AShr)))
            if function.is_constant(last)
                || matches!(function.operation(last), Some((Op::Splat, _))) =>
        {
            VectorOperation::UniformShift(op, lane(last))
        }
        (_, Some(op)) => VectorOperation::Each(op, lane(last)),
        (Op::Gather, _) => VectorOperation::Gather(lane(instruction.result?)),
        (Op::VLoad | Op::VStore, _) => {
            let lane = lane(instruction.result.unwrap_or(last));
            match instruction.lane_mask() {
                _ if !function.is_contiguous(inst) => VectorOperation::Strided(lane),
                Some(_) => VectorOperation::Masked(lane),
                None => VectorOperation::Contiguous(lane),
            }
        }
        _ => return None,
    })
}

/// Does a load of lanes that lie close together, or a store in reverse, with a shuffle. A load reads
/// nothing before its lowest lane or after its highest.
fn access_contiguously(function: &mut Function, inst: Inst, unit: &VectorUnit) -> Option<()> {
    let instruction = function[inst].clone();
    let (access, args) = (instruction.lane_access()?, &instruction.args);
    if instruction.op == Op::Gather || instruction.lane_mask().is_some() {
        return None;
    }
    let ty = function.vector_type_of(instruction.result.unwrap_or(args[args.len() - 1]));
    let (size, count) = (i128::from(access.ty.bytes()), i128::from(ty.count()));
    let stride = function.as_number(args[1])?;
    let step = stride / size;
    (unit.cost)(VectorOperation::Shuffle(ty.lane()))?;
    let is_close = match instruction.op {
        Op::VStore => step == -1,
        _ => step.abs() == 1 || (2..=MOST_SPACING).contains(&step.abs()) && count >= 4,
    };
    if !is_close || stride % size != 0 || ty.is_scalable() || ty.count() == VectorType::MAX_LANES {
        return None;
    }

    let unit_stride = function.number(function.pointer_type(), size);
    let mut code = function.before(inst);
    let lowest = step.min(0) * (count - 1);
    if instruction.op == Op::VStore {
        let reversed = code.shuffle(args[2], args[2], (0..count as u16).rev().collect());
        let start = code.offset(args[0], (lowest * size) as i64);
        code.store_lanes(access, &[start, unit_stride, reversed]);
        function.remove(inst);
        return Some(());
    }
    // Two loads cover the span, one from each end.
    let length = if step.abs() > 2 { 2 * count } else { count };
    let second = step.abs() * (count - 1) + 1 - length;
    let [low, high] = [0, second].map(|first| {
        let start = code.offset(args[0], ((lowest + first) * size) as i64);
        let ty = ty.with_count(length as u32);
        code.load_lanes(Op::VLoad, ty, access, &[start, unit_stride])
    });
    let picks = (0..count).map(|index| match index * step - lowest {
        position if position < length => position as u16,
        position => (position - second + length) as u16,
    });
    let loaded = code.shuffle(low, high, picks.collect());
    function.rewrite(inst, Op::Copy, &[loaded]);
    Some(())
}
