//! The `narrow` pass: removes masks and extensions whose upper bits nothing looks at.
//!
//! C widens every `char` and `short` after each step. This works backwards from the uses to find
//! which bits of each integer matter.
//!
//! ```text
//!   %2: i32 = and %1, 255
//!   store u8 %p, %2             =>     store u8 %p, %1
//! ```

use callpipe_ir::{Definition, Effect, Function, Header, Inst, Instruction, Op, Type, Value};
use cranelift_entity::EntityRef;

crate::simple_pass!(
    "narrow",
    "Removes masks and extensions whose upper bits are never used",
    run
);

/// Bit 63 stands for all above it too.
const ALL: u64 = u64::MAX;

fn run(function: &mut Function, _: &Header) {
    let demanded = demanded_bits(function);
    let of = |function: &Function, inst: Inst| {
        function[inst]
            .result
            .map_or(ALL, |result| demanded[result.index()])
    };
    let idle: Vec<_> = function
        .all_insts()
        .filter(|&inst| is_idle(function, &function[inst], of(function, inst)))
        .collect();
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
