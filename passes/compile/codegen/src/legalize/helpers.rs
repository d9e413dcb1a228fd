//! Replaces operations with calls to the runtime library, under the names that libgcc uses.

use callpipe_core::Name;
use callpipe_ir::{
    Access, Builder, Function, Inst, Instruction, Op, Shape, Signature, Type, Value,
};

use super::Capabilities;

/// Replaces `inst` if the processor cannot do it, and says whether it did.
pub fn rewrite(function: &mut Function, inst: Inst, can: &Capabilities) -> bool {
    if !needs_help(function, &function[inst], can) {
        return false;
    }
    let instruction = function[inst].clone();
    let to = instruction.result.map(|result| function.type_of(result));
    let mut builder = function.before(inst);
    let value = match (instruction.access(), to) {
        (Some(access), _) => atomic(&mut builder, instruction.op, access, &instruction.args),
        (None, to) => to.map(|to| arithmetic(&mut builder, instruction.op, &instruction.args, to)),
    };
    match value {
        Some(value) => function.rewrite(inst, Op::Copy, &[value]),
        None => function.remove(inst),
    }
    true
}

fn needs_help(function: &Function, instruction: &Instruction, can: &Capabilities) -> bool {
    let from = || function.type_of(instruction.args[0]);
    let to = || {
        instruction
            .result
            .map_or(can.word, |result| function.type_of(result))
    };
    let is_beyond = |ty: Type| {
        if ty.is_float() {
            can.is_soft(ty)
        } else {
            can.is_wide(ty)
        }
    };
    match instruction.op {
        Op::Mul => !can.multiply,
        Op::SMulHigh | Op::UMulHigh => !can.multiply || can.is_wide(to()),
        Op::SDiv | Op::UDiv | Op::SRem | Op::URem => !can.divide || can.is_wide(to()),
        Op::Shl | Op::LShr | Op::AShr => {
            can.is_wide(to()) && function.as_number(instruction.args[1]).is_none()
        }
        Op::Clz | Op::Ctz | Op::ByteSwap => !can.bit_scans || can.is_wide(to()),
        Op::Popcount => !can.popcount || can.is_wide(to()),
        Op::FMulAdd if !can.multiply_add || to() == Type::F80 => true,
        Op::FConvert | Op::SToF | Op::UToF | Op::FToS | Op::FToU => {
            is_beyond(from()) || is_beyond(to())
        }
        op => match (op.shape(), instruction.access()) {
            (Shape::Float(_) | Shape::FloatCompare, _) => can.is_soft(from()),
            (_, Some(access)) if matches!(op, Op::Load | Op::Store) => {
                access.ordering.is_some() && is_beyond(access.ty.value_type())
            }
            (_, Some(access)) => {
                can.atomics_from
                    .is_none_or(|least| access.ty.bytes() < least)
                    || can.is_wide(access.ty.value_type())
            }
            _ => false,
        },
    }
}

/// gcc's name for the machine mode of a type.
fn mode(ty: Type) -> &'static str {
    match ty {
        Type::I32 => "si",
        Type::I64 => "di",
        Type::I128 => "ti",
        Type::F32 => "sf",
        Type::F64 => "df",
        Type::F80 => "xf",
        Type::F128 => "tf",
        Type::Vector(_) => unreachable!("no helper takes a vector"),
    }
}

fn call_for_effect(
    builder: &mut Builder,
    name: &str,
    args: &[Value],
    result: Option<Type>,
) -> Option<Value> {
    let types: Vec<_> = args.iter().map(|&arg| builder.type_of(arg)).collect();
    let callee = builder.address_of(Name::new(name));
    builder.call(callee, Signature::scalars(&types, result), args)
}

fn call(builder: &mut Builder, name: &str, args: &[Value], result: Type) -> Value {
    call_for_effect(builder, name, args, Some(result)).expect("the signature has a result")
}

fn arithmetic(builder: &mut Builder, op: Op, args: &[Value], to: Type) -> Value {
    let from = builder.type_of(args[0]);
    let (source, result) = (mode(from), mode(to));
    let math_suffix = if to == Type::F32 {
        "f"
    } else if to == Type::F64 {
        ""
    } else {
        "l"
    };
    let name = match op {
        Op::SMulHigh | Op::UMulHigh => {
            return multiply_high(builder, op == Op::SMulHigh, args[0], args[1]);
        }
        Op::FNeg | Op::FAbs | Op::FCopySign => return change_sign(builder, op, args),
        Op::Shl | Op::LShr | Op::AShr => {
            let name = if op == Op::Shl { "ashl" } else { op.name() };
            let amount = builder.resize(args[1], Type::I32, false);
            return call(
                builder,
                &format!("__{name}{source}3"),
                &[args[0], amount],
                to,
            );
        }
        Op::Clz | Op::Ctz | Op::Popcount => return count_bits(builder, op, args[0]),
        Op::ByteSwap => return swap_bytes(builder, args[0]),
        _ if op.is_comparison() => return compare_floats(builder, op, args),

        Op::Mul | Op::FMul => format!("__mul{source}3"),
        Op::SDiv | Op::FDiv => format!("__div{source}3"),
        Op::UDiv => format!("__udiv{source}3"),
        Op::SRem => format!("__mod{source}3"),
        Op::URem => format!("__umod{source}3"),
        Op::FAdd => format!("__add{source}3"),
        Op::FSub => format!("__sub{source}3"),
        Op::FMulAdd => format!("fma{math_suffix}"),
        Op::FSqrt => format!("sqrt{math_suffix}"),
        Op::FConvert if from.bits() < to.bits() => format!("__extend{source}{result}2"),
        Op::FConvert => format!("__trunc{source}{result}2"),
        Op::SToF => format!("__float{source}{result}"),
        Op::UToF => format!("__floatun{source}{result}"),
        Op::FToS => format!("__fix{source}{result}"),
        Op::FToU => format!("__fixuns{source}{result}"),
        _ => unreachable!("`{op}` never needs a helper"),
    };
    call(builder, &name, args, to)
}

/// Exchanges neighbouring bytes, then neighbouring pairs, and so on up to the two halves.
fn swap_bytes(builder: &mut Builder, mut value: Value) -> Value {
    let ty = builder.type_of(value);
    if builder.known_bits(value).max() <= 0xffff {
        let (low, high) = (
            builder.binary_with(Op::Shl, value, ty.bits() - 8),
            builder.binary_with(Op::LShr, value, 8),
        );
        let high = builder.binary_with(Op::Shl, high, ty.bits() - 16);
        return builder.binary(Op::Or, low, high);
    }
    for bits in [8, 16, 32].into_iter().filter(|&bits| bits < ty.bits()) {
        let mask = ty.unsigned(-1) / ((1 << bits) + 1);
        let masked = |builder: &mut Builder, value| {
            if bits * 2 == ty.bits() {
                value
            } else {
                builder.binary_with(Op::And, value, mask as i128)
            }
        };
        let (low, shifted) = (
            masked(builder, value),
            builder.binary_with(Op::LShr, value, bits),
        );
        let (up, down) = (
            builder.binary_with(Op::Shl, low, bits),
            masked(builder, shifted),
        );
        value = builder.binary(Op::Or, up, down);
    }
    value
}

/// libgcc counts only in words and double words, so a narrower value is widened first.
fn count_bits(builder: &mut Builder, op: Op, value: Value) -> Value {
    let ty = builder.type_of(value);
    let wide = Type::int(ty.bits().max(builder.pointer_type().bits()));
    let value = builder.resize(value, wide, false);
    let mut count = call(
        builder,
        &format!("__{op}{}2", mode(wide)),
        &[value],
        Type::I32,
    );
    if op == Op::Clz && wide != ty {
        count = builder.binary_with(Op::Sub, count, wide.bits() - ty.bits());
    }
    builder.resize(count, ty, true)
}

/// Each helper returns a number that compares with zero as the operands compare with each other.
fn compare_floats(builder: &mut Builder, op: Op, args: &[Value]) -> Value {
    let (name, test) = match op {
        Op::FEq => ("eq", Op::Eq),
        Op::FNe => ("ne", Op::Ne),
        Op::FLt => ("lt", Op::SLt),
        Op::FLe => ("le", Op::SLe),
        Op::FGt => ("gt", Op::SGt),
        Op::FGe => ("ge", Op::SGe),
        _ => ("unord", Op::Ne),
    };
    let name = format!("__{name}{}2", mode(builder.type_of(args[0])));
    let order = call(builder, &name, args, Type::I32);
    builder.binary_with(test, order, 0)
}

fn change_sign(builder: &mut Builder, op: Op, args: &[Value]) -> Value {
    let ty = builder.type_of(args[0]);
    let (int, sign) = (Type::int(ty.bits()), 1i128 << (ty.bits() - 1));
    let mut bits = builder.convert(Op::Bitcast, int, args[0]);
    bits = if op == Op::FNeg {
        builder.binary_with(Op::Xor, bits, sign)
    } else {
        builder.binary_with(Op::And, bits, !sign)
    };
    if op == Op::FCopySign {
        let other = builder.convert(Op::Bitcast, int, args[1]);
        let other_sign = builder.binary_with(Op::And, other, sign);
        bits = builder.binary(Op::Or, bits, other_sign);
    }
    builder.convert(Op::Bitcast, ty, bits)
}

/// Long multiplication with digits of half the width, whose products cannot overflow.
fn multiply_high(builder: &mut Builder, is_signed: bool, a: Value, b: Value) -> Value {
    let half = builder.type_of(a).bits() / 2;
    let shift = if is_signed { Op::AShr } else { Op::LShr };
    let digits = |builder: &mut Builder, value| {
        (
            builder.binary_with(shift, value, half),
            builder.binary_with(Op::And, value, (1i128 << half) - 1),
        )
    };
    let multiply_add = |builder: &mut Builder, x, y, addend| {
        let product = builder.binary(Op::Mul, x, y);
        builder.binary(Op::Add, product, addend)
    };
    let ((a_high, a_low), (b_high, b_low)) = (digits(builder, a), digits(builder, b));
    let lowest = builder.binary(Op::Mul, a_low, b_low);
    let carry = builder.binary_with(Op::LShr, lowest, half);
    let first = multiply_add(builder, a_high, b_low, carry);
    let (first_high, first_low) = digits(builder, first);
    let second = multiply_add(builder, a_low, b_high, first_low);
    let second_high = builder.binary_with(shift, second, half);
    let carries = builder.binary(Op::Add, first_high, second_high);
    multiply_add(builder, a_high, b_high, carries)
}

fn atomic(builder: &mut Builder, op: Op, access: Access, args: &[Value]) -> Option<Value> {
    const SEQUENTIALLY_CONSISTENT: i32 = 5;
    let (ty, bytes) = (access.ty.value_type(), access.ty.bytes());
    // The helpers take and return unsigned integers.
    let (int, unsigned) = (
        Type::int(ty.bits()),
        callpipe_ir::MemoryType::int(bytes, false),
    );
    let mut passed = vec![args[0]];
    for &value in &args[1..] {
        passed.push(if ty == int {
            builder.narrow(value, unsigned)
        } else {
            builder.convert(Op::Bitcast, int, value)
        });
    }
    let name = match op {
        Op::CompareSwap => "__sync_val_compare_and_swap".into(),
        Op::AtomicSwap => "__atomic_exchange".into(),
        Op::Load | Op::Store => format!("__atomic_{op}"),
        _ => op.name().replace("atomic", "__atomic_fetch"),
    };
    if op != Op::CompareSwap {
        passed.push(builder.number(Type::I32, SEQUENTIALLY_CONSISTENT));
    }
    let old = call_for_effect(
        builder,
        &format!("{name}_{bytes}"),
        &passed,
        (op != Op::Store).then_some(int),
    )?;
    Some(if ty == int {
        builder.narrow(old, access.ty)
    } else {
        builder.convert(Op::Bitcast, ty, old)
    })
}
