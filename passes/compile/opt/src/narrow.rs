//! The `narrow` pass: removes masks and extensions that change nothing, or nothing that is used.
//!
//! C widens every `char` and `short` after each step. The known bits say where that changes
//! nothing, and the demanded bits where nothing looks at the change. For the step of a loop's counter,
//! its range does.
//!
//! ```text
//!   %2: i32 = and %1, 255
//!   store u8 %p, %2             =>     store u8 %p, %1
//! ```

use callpipe_analysis::{DemandedBits, KnownBitsMap, PassContext, Ranges, ssa_pass};
use callpipe_ir::{
    Access, Definition, Detail, Function, Inst, Instruction, MemoryType, Op, Type, Value,
};

ssa_pass!(
    "narrow",
    "Uses known and demanded bits to remove masks and extensions that change nothing that is used",
    run
);

fn run(function: &mut Function, cx: &PassContext) {
    let is_candidate = |&inst: &Inst| {
        matches!(
            function[inst].op,
            Op::And | Op::SExt8 | Op::SExt16 | Op::ZExt | Op::SDiv | Op::SRem
        )
    };
    let mut candidates: Vec<_> = function.all_insts().filter(is_candidate).collect();
    candidates.retain(|&inst| !widen_counter(function, inst, cx));
    if !candidates.is_empty() {
        use_known_bits(function, &candidates, cx);
        use_demanded_bits(function, &candidates, cx);
    }
}

/// Removes `inst` if it narrows a stepped parameter that never gets so far. That leaves an ordinary
/// induction variable.
fn widen_counter(function: &mut Function, inst: Inst, cx: &PassContext) -> bool {
    let args = &function[inst].args;
    let (sum, mask) = (args[0], function.as_number(args[args.len() - 1]));
    let (least, most) = match (function[inst].op, mask) {
        (Op::And, Some(mask @ (0xff | 0xffff))) => (0, mask),
        (Op::SExt8, _) => (-0x80, 0x7f),
        (Op::SExt16, _) => (-0x8000, 0x7fff),
        _ => return false,
    };
    let (Some(increment), Some((Op::Add, &[counter, step]))) =
        (function.defining_inst(sum), function.operation(sum))
    else {
        return false;
    };
    let is_counter = matches!(function.definition(counter), Definition::Parameter(block)
        if function.loops().headed_by(block).is_some());
    if !is_counter
        || function
            .as_number(step)
            .is_none_or(|step| step.abs() > most)
    {
        return false;
    }
    let range = Ranges::in_block(function, function.block_of(increment)).of(function, sum);
    let fits = range.is_some_and(|range| least <= range.signed().0 && range.signed().1 <= most);
    if fits {
        cx.changed(function[inst].origin, "by-ranges", || {
            "this counter never leaves the range of its type".into()
        });
        function.instruction_mut(increment).no_signed_wrap = true;
        function.replace(inst, sum);
    }
    fits
}

fn use_known_bits(function: &mut Function, candidates: &[Inst], cx: &PassContext) {
    let known = KnownBitsMap::new(function);
    for &inst in candidates {
        let Instruction {
            op, result, origin, ..
        } = function[inst];
        let args = function[inst].args.clone();
        let (ty, max) = (function.type_of(args[0]), known.of(function, args[0]).max());
        let is_non_negative = max >> (ty.bits() - 1) == 0;
        let is_word =
            result.is_some_and(|result| function.type_of(result) == function.pointer_type());
        let (op, args) = match (op, function.as_number(args[args.len() - 1])) {
            (Op::And, Some(mask)) if max & !ty.unsigned(mask) == 0 => (Op::Copy, &args[..1]),
            (Op::SExt8, _) if max < 1 << 7 => (Op::Copy, &args[..]),
            (Op::SExt16, _) if max < 1 << 15 => (Op::Copy, &args[..]),
            (Op::ZExt, _) if is_non_negative && is_word => (Op::SExt, &args[..]),
            (Op::SDiv, Some(1..)) if is_non_negative => (Op::UDiv, &args[..]),
            (Op::SRem, Some(1..)) if is_non_negative => (Op::URem, &args[..]),
            _ => continue,
        };
        cx.changed(origin, "by-known-bits", || {
            "the upper bits of this are known to be zero".into()
        });
        function.rewrite(inst, op, args);
    }
}

fn use_demanded_bits(function: &mut Function, candidates: &[Inst], cx: &PassContext) {
    let demanded = DemandedBits::new(function);
    let of = |function: &Function, inst: Inst| {
        function[inst]
            .result
            .map_or(u64::MAX, |result| demanded.of(result))
    };
    let mut idle = candidates.to_vec();
    idle.retain(|&inst| {
        is_idle(function, &function[inst], of(function, inst))
            || joins_load(function, inst, &demanded)
    });
    if idle.is_empty() {
        return;
    }
    forget_partly_demanded(function, &demanded);
    for inst in idle {
        cx.changed(function[inst].origin, "by-demanded-bits", || {
            "nothing uses the bits that this changes".into()
        });
        function.rewrite(inst, Op::Copy, &[function[inst].args[0]]);
    }
    // Their operands' upper bits may be anything now, so they may overflow.
    let may_wrap = |&inst: &Inst| {
        function[inst].no_signed_wrap
            && !of(function, inst) & function.type_of(function[inst].args[0]).unsigned(-1) as u64
                != 0
    };
    for inst in function.all_insts().filter(may_wrap).collect::<Vec<_>>() {
        function.instruction_mut(inst).no_signed_wrap = false;
    }
}

/// Hides from a debugger the values whose unused bits may no longer be the source's.
fn forget_partly_demanded(function: &mut Function, demanded: &DemandedBits) {
    if function.bindings.is_none() {
        return;
    }
    let given = function.parameters(function.entry());
    let is_partial = |&value: &Value| {
        let ty = function.type_of(value);
        ty.is_int() && ty.unsigned(-1) as u64 & !demanded.of(value) != 0 && !given.contains(&value)
    };
    let values = (function.blocks().iter()).flat_map(|&block| function.values_defined_in(block));
    for value in values.filter(is_partial).collect::<Vec<_>>() {
        function.forget_value(value);
    }
}

/// Makes the load before `inst` do its masking or extending, if nothing needs the other bits.
fn joins_load(function: &mut Function, inst: Inst, demanded: &DemandedBits) -> bool {
    let instruction = &function[inst];
    let mask = instruction
        .args
        .get(1)
        .and_then(|&mask| function.as_number(mask));
    let ty = match (instruction.op, mask) {
        (Op::And, Some(0xff)) => MemoryType::U8,
        (Op::And, Some(0xffff)) => MemoryType::U16,
        (Op::SExt8, _) => MemoryType::S8,
        (Op::SExt16, _) => MemoryType::S16,
        _ => return false,
    };
    let loaded = instruction.args[0];
    let Some(load) = function
        .defining_inst(loaded)
        .filter(|&load| function[load].op == Op::Load)
    else {
        return false;
    };
    // Every target is little-endian, so the low bytes have the same address. A load that another
    // mask has already joined stays as it is, and then has the same size.
    let joined = function[load].access().filter(|access| {
        access.is_plain()
            && access.ty.value_type() == Type::I32
            && access.ty.bytes() > ty.bytes()
            && u64::from(ty.bytes()) * 8 == u64::from(demanded.of(loaded).max(1).ilog2()) + 1
    });
    if let Some(access) = joined {
        function.instruction_mut(load).detail = Detail::Access(Access { ty, ..access });
    }
    joined.is_some()
}

fn is_idle(function: &Function, instruction: &Instruction, demanded: u64) -> bool {
    let kept = match instruction.op {
        Op::And => function
            .as_number(instruction.args[1])
            .map(|mask| mask as u64),
        Op::SExt8 => Some(0xff),
        Op::SExt16 => Some(0xffff),
        _ => None,
    };
    kept.is_some_and(|kept| {
        demanded & !kept == 0 && function.type_of(instruction.args[0]) != Type::I128
    })
}
