//! Identities of arithmetic. Each arm is one rule; `x` and `y` are values, `a` and `b` numbers.

use callpipe_ir::Op::*;
use callpipe_ir::{Constant, Type, evaluate};

use super::rules::Simpler::{self, Number, Value};
use super::rules::Subject;

pub fn integer(it: &mut Subject) -> Option<Simpler> {
    let with_number = it
        .builder
        .as_number(it.right)
        .and_then(|number| by_number(it, number).or_else(|| by_two_numbers(it, number)));
    with_number.or_else(|| by_shape(it))
}

/// `x op b`
fn by_number(it: &mut Subject, b: i128) -> Option<Simpler> {
    let (x, ty) = (it.left, it.ty);
    let (unsigned, bits) = (ty.unsigned(b), i128::from(ty.bits()));
    let log2 = unsigned.is_power_of_two().then(|| unsigned.ilog2().into());
    match (it.op, b, log2) {
        (Add | Sub | Or | Xor | Shl | LShr | AShr, 0, _) | (Mul | SDiv | UDiv, 1, _) => {
            Some(Value(x))
        }
        (Mul | And, 0, _) | (SRem | URem, 1, _) => Some(Number(0)),
        (Or, -1, _) => Some(Number(-1)),
        (Sub, ..) => it.becomes_with(Add, x, b.wrapping_neg()),
        (Add, ..)
            if matches!(
                it.builder.as_constant(x),
                Some(Constant::Symbol(..) | Constant::Slot(..))
            ) =>
        {
            Some(Value(it.builder.offset(x, b as i64)))
        }
        (Mul, -1, _) => {
            let zero = it.builder.number(ty, 0);
            it.becomes(Sub, &[zero, x])
        }
        // A shift cannot say that it does not overflow, which loops need to know.
        (Mul, _, Some(log2)) if !it.no_signed_wrap => it.becomes_with(Shl, x, log2),
        (UDiv, _, Some(log2)) => it.becomes_with(LShr, x, log2),
        (URem, _, Some(_)) => it.becomes_with(And, x, b.wrapping_sub(1)),
        (SDiv | SRem, 1.., _) if it.builder.is_non_negative(x) => {
            it.becomes_with(if it.op == SDiv { UDiv } else { URem }, x, b)
        }
        (And, ..) => match it.builder.known_bits(x).max() {
            ones if ones & !unsigned == 0 => Some(Value(x)),
            ones if ones & unsigned == 0 => Some(Number(0)),
            _ => None,
        },
        (LShr | AShr, ..)
            if (0..bits).contains(&b)
                && it.builder.known_bits(x).max() >> b == 0
                && it.builder.is_non_negative(x) =>
        {
            Some(Number(0))
        }
        (AShr, ..) if it.builder.is_non_negative(x) => it.becomes_with(LShr, x, b),
        (Xor, 1, _) => match it.builder.operation(x) {
            Some((comparison, &[left, right])) => {
                it.becomes(comparison.inverted()?, &[left, right])
            }
            _ => None,
        },
        _ => None,
    }
}

/// `(x inner a) op b`
fn by_two_numbers(it: &mut Subject, b: i128) -> Option<Simpler> {
    let ((inner, x, a), ty) = (it.with_number(it.left)?, it.ty);
    let bits = i128::from(ty.bits());
    let is_shift = |amount| (0..bits).contains(&amount);
    let combine = |op, a, b| evaluate(op, ty, ty, &[a, b]);
    match (inner, it.op) {
        (Add, Add) | (Mul, Mul) | (And, And) | (Or, Or) | (Xor, Xor) => {
            it.becomes_with(inner, x, combine(inner, a, b)?)
        }
        (PtrAdd, Add) => it.becomes_with(PtrAdd, x, a + b),
        (Shl, Shl) | (LShr, LShr) | (AShr, AShr) if is_shift(a) && is_shift(b) => match a + b {
            total if total < bits || inner == AShr => {
                it.becomes_with(inner, x, total.min(bits - 1))
            }
            _ => Some(Number(0)),
        },
        (Mul, Shl) => it.becomes_with(Mul, x, combine(Shl, a, b)?),
        (Shl, Mul) => it.becomes_with(Mul, x, combine(Shl, b, a)?),
        (Shl, LShr) if a == b => it.becomes_with(And, x, combine(LShr, -1, b)?),
        (LShr | AShr, Shl) if a == b && it.costs.is_immediate(combine(Shl, -1, b)?) => {
            it.becomes_with(And, x, combine(Shl, -1, b)?)
        }
        (Or | Xor, And) if a & b == 0 => it.becomes_with(And, x, b),
        (Or, And) if a & b == b => Some(Number(b)),
        _ => None,
    }
}

fn by_shape(it: &mut Subject) -> Option<Simpler> {
    let (x, y) = (it.left, it.right);
    let parts = |value| match it.builder.operation(value) {
        Some((op, &[left, right])) => Some((op, left, right)),
        _ => None,
    };
    let is_zero = |value| it.builder.as_number(value) == Some(0);
    match (it.op, parts(x), parts(y)) {
        (Sub | Xor, ..) if x == y => Some(Number(0)),
        (And | Or, ..) if x == y => Some(Value(x)),
        (Shl | LShr | AShr, ..) if is_zero(x) => Some(Number(0)),
        (Sub, Some((Add | PtrAdd, kept, gone)), _)
        | (Add, Some((Sub, kept, gone)), _)
        | (Xor, Some((Xor, kept, gone)), _)
            if gone == y =>
        {
            Some(Value(kept))
        }
        (Sub, Some((Add | PtrAdd, gone, kept)), _) | (Xor, Some((Xor, gone, kept)), _)
            if gone == y =>
        {
            Some(Value(kept))
        }
        (Add, _, Some((Sub, kept, gone))) | (Sub, _, Some((Sub, gone, kept))) if gone == x => {
            Some(Value(kept))
        }
        (Add, _, Some((Sub, zero, negated))) if is_zero(zero) => it.becomes(Sub, &[x, negated]),
        (Add, Some((Sub, zero, negated)), _) if is_zero(zero) => it.becomes(Sub, &[y, negated]),
        (Sub, _, Some((Sub, zero, negated))) if is_zero(zero) => it.becomes(Add, &[x, negated]),
        (Sub, Some((PtrAdd, base, a)), Some((PtrAdd, same, b)))
            if base == same && it.builder.is_constant(a) && it.builder.is_constant(b) =>
        {
            it.becomes(Sub, &[a, b])
        }
        (And | Or, Some(_), Some(_)) => range_test(it),
        (Sub, ..) => match (it.builder.as_constant(x)?, it.builder.as_constant(y)?) {
            (Constant::Symbol(first, a), Constant::Symbol(second, b)) if first == second => {
                Some(Number(a.wrapping_sub(b).into()))
            }
            (Constant::Slot(first, a), Constant::Slot(second, b)) if first == second => {
                Some(Number(a.wrapping_sub(b).into()))
            }
            _ => None,
        },
        _ => None,
    }
}

/// `x >= a & x <= b` is one unsigned comparison of `x - a`, and so is its opposite.
fn range_test(it: &mut Subject) -> Option<Simpler> {
    let is_inside = it.op == And;
    let [first, second] = [it.left, it.right].map(|test| {
        let (op, x, number) = it.with_number(test)?;
        Some((if is_inside { op } else { op.inverted()? }, x, number))
    });
    let bounds = |(lower, x, a): (_, _, i128), (upper, y, b): (_, _, i128)| {
        let low = match lower {
            SGe => a,
            SGt => a.checked_add(1)?,
            _ => return None,
        };
        let high = match upper {
            SLe => b,
            SLt => b.checked_sub(1)?,
            _ => return None,
        };
        (x == y && low <= high).then_some((x, low, high))
    };
    let (x, low, high) = bounds(first?, second?).or(bounds(second?, first?))?;
    let distance = it.builder.binary_with(Add, x, low.wrapping_neg());
    it.becomes_with(
        if is_inside { ULe } else { UGt },
        distance,
        high.wrapping_sub(low),
    )
}

/// Few identities hold for floats, because of rounding, negative zero and NaN.
pub fn float(it: &mut Subject) -> Option<Simpler> {
    let (x, y) = (it.left, it.right);
    let number = it.builder.as_number(y).and_then(|bits| match it.ty {
        Type::F32 => Some(f32::from_bits(bits as u32).into()),
        Type::F64 => Some(f64::from_bits(bits as u64)),
        _ => None,
    });
    match (it.op, it.unary(y), number) {
        (FNeg, Some((FNeg, inner)), _) => Some(Value(inner)),
        (FAbs, Some((FNeg | FAbs, inner)), _) => it.becomes(FAbs, &[inner]),
        (FAdd, Some((FNeg, inner)), _) => it.becomes(FSub, &[x, inner]),
        (FSub, Some((FNeg, inner)), _) => it.becomes(FAdd, &[x, inner]),
        (FAdd, ..) if let Some((FNeg, inner)) = it.unary(x) => it.becomes(FSub, &[y, inner]),
        (FMul | FDiv, _, Some(1.0)) => Some(Value(x)),
        (FMul, _, Some(2.0)) => it.becomes(FAdd, &[x, x]),
        _ => None,
    }
}
