//! The `narrow` pass: removes masks and extensions that change nothing, or nothing that is used.
//!
//! C widens every `char` and `short` after each step. This works forwards, around loops too, to find
//! which bits of each integer can be set, and then backwards from the uses to find which matter.
//!
//! ```text
//!   %2: i32 = and %1, 255
//!   store u8 %p, %2             =>     store u8 %p, %1
//! ```

use callpipe_ir::{
    Access, Definition, Detail, Effect, Function, Header, Inst, Instruction, MemoryType, Op, Type,
    Value,
};
use cranelift_entity::EntityRef;

crate::simple_pass!(
    "narrow",
    "Removes masks and extensions that change no bit that is used",
    run
);

/// Bit 63 stands for all above it too.
const ALL: u64 = u64::MAX;

/// A fact crosses one back edge in each round. After this many, nothing is taken as known.
const MOST_ROUNDS: u32 = 12;

fn run(function: &mut Function, _: &Header) {
    use_known_zeros(function);
    use_unused_bits(function);
}

fn use_known_zeros(function: &mut Function) {
    let ones = possible_ones(function);
    for inst in function.all_insts().collect::<Vec<_>>() {
        let instruction = &function[inst];
        let (Some(&left), Some(&right)) = (instruction.args.first(), instruction.args.last())
        else {
            continue;
        };
        let (ty, ones) = (function.type_of(left), ones(function, left));
        let number = function.as_number(right);
        let is_non_negative = ones >> (ty.bits() - 1) == 0;
        let is_word = instruction
            .result
            .is_some_and(|result| function.type_of(result) == function.pointer_type());
        match (instruction.op, number) {
            (Op::And, Some(mask)) if ones & !ty.unsigned(mask) == 0 => {
                function.rewrite(inst, Op::Copy, &[left])
            }
            (Op::SExt8, _) if ones < 1 << 7 => function.rewrite(inst, Op::Copy, &[left]),
            (Op::SExt16, _) if ones < 1 << 15 => function.rewrite(inst, Op::Copy, &[left]),
            (Op::ZExt, _) if is_non_negative && is_word => {
                function.rewrite(inst, Op::SExt, &[left])
            }
            (Op::SDiv, Some(1..)) if is_non_negative => {
                function.rewrite(inst, Op::UDiv, &[left, right])
            }
            (Op::SRem, Some(1..)) if is_non_negative => {
                function.rewrite(inst, Op::URem, &[left, right])
            }
            _ => {}
        }
    }
}

/// As [`Function::possible_ones`], to any depth. It starts from no ones, and adds until nothing changes.
fn possible_ones(function: &Function) -> impl Fn(&Function, Value) -> u128 + use<> {
    /// After this many rounds a parameter that still grows takes all but the sign, and then all.
    const PATIENCE: u32 = 2;
    let flow = function.control_flow();
    let of = |known: &[u128], function: &Function, value: Value| match function.definition(value) {
        Definition::Parameter(block) if block != function.entry() => known[value.index()],
        Definition::Result(_) => known[value.index()],
        _ => function.possible_ones(value),
    };
    let mut known = vec![0; function.value_bound()];
    for round in 0.. {
        // The first round sees nothing yet of what the back edges bring.
        let mut has_grown = round == 0;
        for &block in flow.reverse_postorder() {
            let parameters = function.parameters(block).iter().enumerate();
            for (position, &parameter) in parameters.filter(|_| block != function.entry()) {
                let (old, all) = (
                    known[parameter.index()],
                    function.type_of(parameter).unsigned(-1),
                );
                let args = function.incoming(&flow, block, position);
                let new = args.fold(old, |ones, arg| ones | of(&known, function, arg));
                if new != old {
                    has_grown = true;
                    known[parameter.index()] = new | if round < PATIENCE { 0 } else { all >> 1 };
                }
            }
            for inst in function.insts(block) {
                if let Some(result) = function[inst].result {
                    let ty = function.type_of(result);
                    known[result.index()] =
                        function.possible_ones_from(inst, ty, |arg| of(&known, function, arg));
                }
            }
        }
        if !has_grown {
            break;
        } else if round == MOST_ROUNDS {
            known.fill(u128::MAX);
            break;
        }
    }
    move |function, value| of(&known, function, value)
}

fn use_unused_bits(function: &mut Function) {
    let demanded = demanded_bits(function);
    let of = |function: &Function, inst: Inst| {
        function[inst]
            .result
            .map_or(ALL, |result| demanded[result.index()])
    };
    let mut idle = Vec::new();
    for inst in function.all_insts().collect::<Vec<_>>() {
        if is_idle(function, &function[inst], of(function, inst))
            || joins_load(function, inst, &demanded)
        {
            idle.push(inst);
        }
    }
    if idle.is_empty() {
        return;
    }
    for inst in idle {
        let operand = function[inst].args[0];
        function.rewrite(inst, Op::Copy, &[operand]);
    }
    // Their operands' upper bits may be anything now, so they may overflow.
    let may_wrap = |&inst: &Inst| {
        function[inst].no_signed_wrap
            && !of(function, inst) & width_mask(function, function[inst].args[0]) != 0
    };
    for inst in function.all_insts().filter(may_wrap).collect::<Vec<_>>() {
        function.instruction_mut(inst).no_signed_wrap = false;
    }
}

/// Makes the load before `inst` do its masking or extending, if nothing needs the other bits.
fn joins_load(function: &mut Function, inst: Inst, demanded: &[u64]) -> bool {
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
            && u64::from(ty.bytes()) * 8 == u64::from(demanded[loaded.index()].max(1).ilog2()) + 1
    });
    if let Some(access) = joined {
        function.instruction_mut(load).detail = Detail::Access(Access { ty, ..access });
    }
    joined.is_some()
}

fn width_mask(function: &Function, value: Value) -> u64 {
    function.type_of(value).unsigned(-1) as u64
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

fn demanded_bits(function: &Function) -> Vec<u64> {
    let flow = function.control_flow();
    let mut demanded = vec![0; function.value_bound()];
    let mut work = Vec::new();
    let demand = |demanded: &mut [u64], work: &mut Vec<Value>, value: Value, bits: u64| {
        let bits = bits & width_mask(function, value);
        if bits & !demanded[value.index()] != 0 && !function.is_constant(value) {
            demanded[value.index()] |= bits;
            work.push(value);
        }
    };
    for &block in function.blocks() {
        function
            .terminator(block)
            .operand
            .into_iter()
            .for_each(|operand| demand(&mut demanded, &mut work, operand, ALL));
        for instruction in function
            .insts(block)
            .map(|inst| &function[inst])
            .filter(|instruction| instruction.op.effect() != Effect::Pure)
        {
            for (index, &arg) in instruction.args.iter().enumerate() {
                let stored = instruction.access().filter(|access| {
                    instruction.op == Op::Store && index == 1 && access.ty.bytes() < 4
                });
                demand(
                    &mut demanded,
                    &mut work,
                    arg,
                    stored.map_or(ALL, |access| !(ALL << (access.ty.bytes() * 8))),
                );
            }
        }
    }
    while let Some(value) = work.pop() {
        let bits = demanded[value.index()];
        match function.definition(value) {
            Definition::Result(inst) if function[inst].op.effect() == Effect::Pure => {
                for (index, &arg) in function[inst].args.iter().enumerate() {
                    let is_wide = function.type_of(value) == Type::I128
                        || function.type_of(arg) == Type::I128;
                    demand(
                        &mut demanded,
                        &mut work,
                        arg,
                        if is_wide {
                            ALL
                        } else {
                            of_operand(function, &function[inst], index, bits)
                        },
                    );
                }
            }
            Definition::Parameter(block) => {
                let position = function.parameter_position(block, value);
                position
                    .into_iter()
                    .flat_map(|position| function.incoming(&flow, block, position))
                    .for_each(|arg| demand(&mut demanded, &mut work, arg, bits));
            }
            _ => {}
        }
    }
    demanded
}

/// The bits of an operand that decide `bits` of the result.
fn of_operand(function: &Function, instruction: &Instruction, index: usize, bits: u64) -> u64 {
    let width = function.type_of(instruction.args[index]).bits();
    let number = instruction
        .args
        .get(1)
        .and_then(|&right| function.as_number(right))
        .filter(|_| index == 0);
    let amount = number
        .and_then(|amount| u32::try_from(amount).ok())
        .filter(|&amount| amount < width);
    let extended_from =
        |width: u32| bits & !(ALL << width) | u64::from(bits >> width != 0) << (width - 1);
    match (instruction.op, amount) {
        // Carries go only upwards.
        (Op::Add | Op::Sub | Op::Mul, _) => ALL >> bits.leading_zeros().min(63),
        (Op::And, _) => bits & number.unwrap_or(-1) as u64,
        (Op::Or | Op::Xor | Op::Copy | Op::Trunc | Op::ZExt, _) => bits,
        (Op::Select, _) if index > 0 => bits,
        (Op::Shl, Some(amount)) => bits >> amount,
        (Op::LShr, Some(amount)) => bits << amount,
        (Op::AShr, Some(amount)) => {
            bits << amount | u64::from(bits >> (width - 1 - amount) != 0) << (width - 1)
        }
        (Op::SExt8, _) => extended_from(8),
        (Op::SExt16, _) => extended_from(16),
        (Op::SExt, _) => extended_from(width),
        _ => ALL,
    }
}
