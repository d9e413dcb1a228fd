//! Identities of integer comparisons.

use callpipe_ir::Op::*;
use callpipe_ir::{Constant, Header, Linkage, Op, Type, evaluate};

use super::rules::Simpler::{self, Number, Value};
use super::rules::Subject;

pub fn simplify(it: &mut Subject, header: &Header) -> Option<Simpler> {
    let (x, y) = (it.left, it.right);
    let ty = it.builder.type_of(x);
    let compare = |a, b| evaluate(it.op, ty, Type::I32, &[a, b]).map(Number);
    let is_never_null = |name| {
        it.builder
            .symbol(header, name)
            .is_some_and(|symbol| symbol.linkage != Linkage::Weak)
    };
    match (it.builder.as_constant(x), it.builder.as_constant(y)) {
        _ if x == y => compare(0, 0),
        (Some(Constant::Symbol(first, a)), Some(Constant::Symbol(second, b)))
            if first == second && a.min(b) >= 0 =>
        {
            compare(a.into(), b.into())
        }
        (Some(Constant::Slot(first, a)), Some(Constant::Slot(second, b)))
            if first == second && a.min(b) >= 0 =>
        {
            compare(a.into(), b.into())
        }
        (Some(Constant::Slot(_, 0..)), Some(Constant::Number(0))) if matches!(it.op, Eq | Ne) => {
            compare(1, 0)
        }
        (Some(Constant::Symbol(name, 0..)), Some(Constant::Number(0)))
            if matches!(it.op, Eq | Ne) && is_never_null(name) =>
        {
            compare(1, 0)
        }
        (_, Some(Constant::Number(b))) => by_range(it, ty, b).or_else(|| with_number(it, ty, b)),
        _ => match (it.unary(x)?, it.unary(y)?) {
            ((first @ (SExt | ZExt), x), (second, y))
                if first == second && it.builder.type_of(x) == it.builder.type_of(y) =>
            {
                it.becomes(before_extension(it.op, first), &[x, y])
            }
            _ => None,
        },
    }
}

/// The comparison that gives the same answer on operands that are not extended yet.
fn before_extension(op: Op, extension: Op) -> Op {
    match (extension, op) {
        (ZExt, SLt) => ULt,
        (ZExt, SLe) => ULe,
        (ZExt, SGt) => UGt,
        (ZExt, SGe) => UGe,
        _ => op,
    }
}

/// Decides `x op b` if the answer is the same for all that `x` can be.
fn by_range(it: &Subject, ty: Type, b: i128) -> Option<Simpler> {
    let ones = it.builder.known_bits(it.left).max();
    let largest = ty.wrap(ones as i128);
    let (least, most) = match it.op {
        Eq | Ne => return (ty.unsigned(b) & !ones != 0).then_some(Number((it.op == Ne).into())),
        SLt | SLe | SGt | SGe if largest < 0 => (
            ty.wrap(1 << (ty.bits() - 1)),
            (ty.unsigned(-1) >> 1) as i128,
        ),
        _ => (0, largest),
    };
    let [low, high] = [least, most].map(|a| evaluate(it.op, ty, Type::I32, &[a, b]));
    if low == high { low.map(Number) } else { None }
}

/// `x op b`
fn with_number(it: &mut Subject, ty: Type, b: i128) -> Option<Simpler> {
    let (op, x) = (it.op, it.left);
    let is_equality = matches!(op, Eq | Ne);
    // Comparing with zero needs no second register.
    let with_zero = match (op, b) {
        (ULt, 1) | (ULe, 0) => Some(Eq),
        (UGe, 1) | (UGt, 0) => Some(Ne),
        (SLt, 1) => Some(SLe),
        (SGe, 1) => Some(SGt),
        (SGt, -1) => Some(SGe),
        (SLe, -1) => Some(SLt),
        // A value that has one possible bit is that bit if it is not zero.
        (Eq | Ne, _)
            if ty.unsigned(b).is_power_of_two()
                && it.builder.known_bits(x).max() == ty.unsigned(b) =>
        {
            op.inverted()
        }
        _ => None,
    };
    if let Some(op) = with_zero {
        return it.becomes_with(op, x, 0);
    }
    if (op, b, ty) == (Ne, 0, Type::I32) && it.builder.known_bits(x).max() == 1 {
        return Some(Value(x));
    }
    match it.builder.operation(x)? {
        (inner, &[left, right]) if (op, b) == (Eq, 0) && inner.is_comparison() => {
            it.becomes(inner.inverted()?, &[left, right])
        }
        (Xor, &[left, right]) if is_equality && b == 0 => it.becomes(op, &[left, right]),
        (extension @ (SExt | ZExt), &[narrow]) => {
            let from = it.builder.type_of(narrow);
            let survives = evaluate(extension, from, ty, &[from.wrap(b)]) == Some(b);
            survives.then(|| it.becomes_with(before_extension(op, extension), narrow, b))?
        }
        _ => match it.with_number(x)? {
            // Against zero, the sum that is there already is the cheaper thing to test.
            (Add, inner, a) if is_equality && b != 0 && a == b => it.becomes_with(op, inner, 0),
            (Add, inner, a)
                if matches!(op, SLt | SLe | SGt | SGe) && a == b && it.cannot_wrap(x) =>
            {
                it.becomes_with(op, inner, 0)
            }
            _ => None,
        },
    }
}
