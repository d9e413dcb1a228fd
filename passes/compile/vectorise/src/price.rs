//! What vector code and scalar code cost, in simple instructions.

use callpipe_analysis::{Costs, VectorOperation, VectorUnit};
use callpipe_ir::{Function, Inst, LaneOp, Op, Type, Value, VectorType};
use rustc_hash::FxHashMap;

/// The price of a scalar instruction.
pub fn of_scalar(function: &Function, inst: Inst, costs: &Costs) -> u32 {
    match function[inst].op {
        Op::Copy | Op::Freeze | Op::Trunc | Op::SExt | Op::ZExt => 0,
        Op::Call => 10,
        // A divider is only partly pipelined.
        _ => (costs.latency(function, inst) / 4).max(1),
    }
}

/// How many instructions one operation on a `ty` is repeated as.
fn parts(ty: VectorType, unit: &VectorUnit) -> u32 {
    if ty.is_scalable() {
        1
    } else {
        ty.bytes().div_ceil(unit.register_bytes)
    }
}

/// Whether `inst` needs no more than the most registers for a value. A scalable vector cannot be split.
fn fits_registers(function: &Function, inst: Inst, widest: VectorType, unit: &VectorUnit) -> bool {
    let instruction = &function[inst];
    // Lanes that may overlap are stored in order, which takes an address for each as a gather does.
    let has_addresses = match instruction.op {
        Op::VStore => function.as_number(instruction.args[1]).is_none(),
        op => op == Op::Gather,
    };
    let address = u32::from(has_addresses) * function.pointer_type().bytes();
    widest.bytes().max(widest.count() * address) <= unit.widest * unit.register_bytes
}

/// The price of an instruction of vector code, unless the target cannot do it at all.
pub fn of_vector(function: &Function, inst: Inst, unit: &VectorUnit) -> Option<u32> {
    let instruction = &function[inst];
    let args = &instruction.args[..];
    let vectors = || {
        (args.iter().chain(&instruction.result)).filter_map(|&it| function.type_of(it).as_vector())
    };
    let Some(widest) = vectors().max_by_key(|ty| ty.bytes()) else {
        return Some(0);
    };
    if widest.is_scalable() && !fits_registers(function, inst, widest, unit) {
        return None;
    }
    let lane_of = |value: Value| function.vector_type_of(value).lane();
    let is_uniform = |value| {
        function.is_constant(value) || matches!(function.operation(value), Some((Op::Splat, _)))
    };
    let moved = || lane_of(instruction.result.unwrap_or_else(|| args[2]));
    let mut repeats = parts(widest, unit);
    let operation = match (instruction.op, instruction.lane_op()) {
        (Op::Freeze | Op::Reinterpret, _) => return Some(0),
        (Op::Splat | Op::Iota, _) => return Some(1),
        (Op::Extract, _) => return Some(2),
        (Op::Pack, _) => {
            let unknown = args
                .iter()
                .filter(|&&arg| function.as_number(arg).is_none())
                .count();
            return Some(1 + 3 * unknown as u32 / 2);
        }
        (Op::Shuffle, _) => {
            repeats = parts(function.vector_type_of(instruction.result?), unit);
            VectorOperation::Shuffle(widest.lane())
        }
        (Op::Reduce, Some(op)) => VectorOperation::Reduce(op, widest.lane()),
        (_, Some(op @ (LaneOp::Shl | LaneOp::LShr | LaneOp::AShr))) if is_uniform(args[1]) => {
            VectorOperation::UniformShift(op, widest.lane())
        }
        (_, Some(op)) if op.shape() == callpipe_ir::Shape::Convert => {
            VectorOperation::Convert(op, lane_of(args[0]), lane_of(instruction.result?))
        }
        (_, Some(op)) => VectorOperation::Each(op, lane_of(args[args.len() - 1])),
        (Op::Gather, _) => VectorOperation::Gather(moved()),
        _ if !function.is_contiguous(inst) => VectorOperation::Strided(moved()),
        _ if instruction.lane_mask().is_some() => VectorOperation::Masked(moved()),
        _ => VectorOperation::Contiguous(moved()),
    };
    if let Some(cost) = (unit.cost)(operation) {
        return Some(cost * repeats);
    }
    // Each lane is taken out of every operand, worked on, and put back.
    let branch = if instruction.lane_mask().is_some() {
        4
    } else {
        0
    };
    (!widest.is_scalable()).then(|| widest.count() * (vectors().count() as u32 + 1 + branch))
}

/// How many registers more than there are `insts` would need, if `carried` are alive throughout.
pub fn excess_registers(
    function: &Function,
    insts: &[Inst],
    carried: &[Value],
    unit: &VectorUnit,
) -> u32 {
    let values = || {
        insts
            .iter()
            .flat_map(|&inst| function[inst].args.iter().chain(&function[inst].result))
    };
    let own = |value: Value| match function.type_of(value) {
        Type::Vector(ty) => ty.bytes().div_ceil(unit.register_bytes),
        _ => 0,
    };
    // Groups of registers are aligned, so a small one tends to block a large one.
    let group = values().map(|&value| own(value)).max().unwrap_or(0);
    let size = |value| {
        if unit.is_scalable && own(value) > 0 {
            group
        } else {
            own(value)
        }
    };
    let mut alive: FxHashMap<Value, u32> = carried.iter().map(|&it| (it, size(it))).collect();
    let (mut total, mut most) = (alive.values().sum::<u32>(), 0);
    for &inst in insts.iter().rev() {
        most = most.max(total);
        total -= function[inst]
            .result
            .and_then(|result| alive.remove(&result))
            .unwrap_or(0);
        for &arg in &function[inst].args {
            // A uniform operand can stay in memory or in a scalar register.
            if function.defining_block(arg) == Some(function.block_of(inst))
                && !alive.contains_key(&arg)
            {
                alive.insert(arg, size(arg));
                total += size(arg);
            }
        }
    }
    (most.max(total) + group).saturating_sub(unit.registers)
}
