//! The `divide-by-constants` pass: multiplies by a reciprocal instead of dividing (Granlund and
//! Montgomery, 1994). That takes more instructions, and far fewer cycles.
//!
//! ```text
//!   x / 10u      =>     umulh(x, 0xcccccccd) >> 3
//! ```

use callpipe_analysis::{PassContext, ssa_pass};
use callpipe_ir::{Builder, Function, Op, Value};

ssa_pass!(
    "divide-by-constants",
    "Replaces division by a number with multiplication",
    run
);

fn run(function: &mut Function, cx: &PassContext) {
    for inst in function.all_insts().collect::<Vec<_>>() {
        let (op @ (Op::SDiv | Op::SRem | Op::UDiv | Op::URem), &[dividend, divisor]) =
            (function[inst].op, &function[inst].args[..])
        else {
            continue;
        };
        let ty = function.type_of(dividend);
        let Some(number) = function.as_number(divisor).filter(|number| {
            !(-1..=1).contains(number) && ty.bits() <= function.pointer_type().bits()
        }) else {
            continue;
        };
        cx.changed(function[inst].origin, "divisions", || {
            format!("this now multiplies by the reciprocal of {number}")
        });
        let mut builder = function.before(inst);
        let quotient = match op {
            Op::SDiv | Op::SRem => signed_quotient(&mut builder, dividend, number),
            _ => unsigned_quotient(&mut builder, dividend, ty.unsigned(number)),
        };
        if matches!(op, Op::SRem | Op::URem) {
            let whole = builder.binary(Op::Mul, quotient, divisor);
            function.rewrite(inst, Op::Sub, &[dividend, whole]);
        } else {
            function.rewrite(inst, Op::Copy, &[quotient]);
        }
    }
}

fn unsigned_quotient(builder: &mut Builder, dividend: Value, divisor: u128) -> Value {
    let (bits, log) = (
        builder.type_of(dividend).bits(),
        divisor.next_power_of_two().ilog2(),
    );
    for shift in 0..log {
        let scale = 1 << (bits + shift);
        let reciprocal = u128::div_ceil(scale, divisor);
        // Rounding up errs too little to carry any dividend over to the next quotient.
        if reciprocal * divisor - scale <= 1 << shift {
            let high = builder.binary_with(Op::UMulHigh, dividend, reciprocal as i128);
            return builder.binary_with(Op::LShr, high, shift);
        }
    }
    // The reciprocal needs one more bit than there is, which adding the dividend stands for.
    let low_bits = (((1 << log) - divisor) << bits) / divisor + 1;
    let high = builder.binary_with(Op::UMulHigh, dividend, low_bits as i128);
    let rest = builder.binary(Op::Sub, dividend, high);
    let half = builder.binary_with(Op::LShr, rest, 1);
    let sum = builder.binary(Op::Add, high, half);
    builder.binary_with(Op::LShr, sum, log - 1)
}

fn signed_quotient(builder: &mut Builder, dividend: Value, divisor: i128) -> Value {
    let (ty, size) = (builder.type_of(dividend), divisor.unsigned_abs());
    let (bits, log) = (ty.bits(), size.next_power_of_two().ilog2());
    // Shifts round down, so a negative dividend needs a correction to round towards zero.
    let sign = builder.binary_with(Op::AShr, dividend, bits - 1);
    let quotient = if size.is_power_of_two() {
        let bias = builder.binary_with(Op::LShr, sign, bits - log);
        let biased = builder.binary(Op::Add, dividend, bias);
        builder.binary_with(Op::AShr, biased, log)
    } else {
        let reciprocal = (1 << (bits + log - 1)) / size + 1;
        let high = builder.binary_with(Op::SMulHigh, dividend, reciprocal as i128);
        let sum = builder.binary(Op::Add, dividend, high);
        let floor = builder.binary_with(Op::AShr, sum, log - 1);
        builder.binary(Op::Sub, floor, sign)
    };
    let zero = builder.number(ty, 0);
    if divisor < 0 {
        builder.binary(Op::Sub, zero, quotient)
    } else {
        quotient
    }
}
