//! What each operation means. Folding and interpretation share this one definition.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Status};

use crate::{Op, Shape, Type};

/// Calls a function that is generic over the format with the one that `$ty` names.
macro_rules! in_format {
    ($ty:expr, $function:ident($($arg:expr),*)) => {
        match $ty {
            Type::F32 => $function::<Single>($($arg),*),
            Type::F64 => $function::<Double>($($arg),*),
            Type::F80 => $function::<X87DoubleExtended>($($arg),*),
            _ => $function::<Quad>($($arg),*),
        }
    };
}

/// The result of `op` on numbers in the form of [`Constant::Number`](crate::Constant::Number).
///
/// `from` is the type of the last operand and `to` that of the result. Gives `None` if the
/// operation is not arithmetic, or if its result is undefined or poison for these operands.
///
/// ```
/// use callpipe_ir::{Op, Type, evaluate};
///
/// assert_eq!(evaluate(Op::UDiv, Type::I32, Type::I32, &[-2, 2]), Some(0x7fff_ffff));
/// assert_eq!(evaluate(Op::SDiv, Type::I32, Type::I32, &[1, 0]), None);
/// assert_eq!(evaluate(Op::SToF, Type::I32, Type::F80, &[3]), Some(0x4000_c000_0000_0000_0000));
/// ```
// Inlined, so that the interpreter can specialise it for an operation and type.
#[inline(always)]
pub fn evaluate(op: Op, from: Type, to: Type, args: &[i128]) -> Option<i128> {
    let result = match op.shape() {
        Shape::Copy => args[0],
        Shape::Select => args[if args[0] != 0 { 1 } else { 2 }],
        Shape::Int(_) | Shape::IntCompare => integer(op, from, args[0], args[args.len() - 1])?,
        Shape::Float(_) | Shape::FloatCompare => in_format!(from, float(op, from, args))?,
        Shape::Convert => match op {
            Op::ZExt => from.unsigned(args[0]) as i128,
            Op::SToF | Op::UToF => in_format!(to, from_integer(op == Op::SToF, from, args[0])),
            Op::FToS | Op::FToU => in_format!(from, to_integer(op == Op::FToS, from, to, args[0]))?,
            Op::FConvert => in_format!(from, to_float(from, to, args[0])),
            _ => args[0],
        },
        _ => return None,
    };
    Some(to.wrap(result))
}

/// As [`evaluate`], but only where the result can take the place of the operation. It cannot if
/// that raises division by zero, overflow or invalid operation, which a program may test for. Nor
/// can a NaN, whose sign and payload each processor chooses for itself.
///
/// ```
/// use callpipe_ir::{Op, Type, fold_constants};
///
/// let [one, zero] = [1.0, 0.0].map(|number: f64| i128::from(number.to_bits()));
/// assert_eq!(fold_constants(Op::FDiv, Type::F64, Type::F64, &[zero, one]), Some(zero));
/// assert_eq!(fold_constants(Op::FDiv, Type::F64, Type::F64, &[one, zero]), None);
/// ```
pub fn fold_constants(op: Op, from: Type, to: Type, args: &[i128]) -> Option<i128> {
    let result = evaluate(op, from, to, args)?;
    if !op.sees_float_environment() {
        return Some(result);
    }
    let is_nan = |ty, bits| in_format!(ty, is_nan(ty, bits));
    let is_infinite = |ty: Type, bits| ty.is_float() && in_format!(ty, is_infinite(ty, bits));
    let raises = if to.is_float() {
        is_nan(to, result)
            || is_infinite(to, result) && !args.iter().any(|&arg| is_infinite(from, arg))
    } else {
        matches!(op, Op::FLt | Op::FLe | Op::FGt | Op::FGe)
            && args.iter().any(|&arg| is_nan(from, arg))
    };
    (!raises).then_some(result)
}

fn is_nan<F: Float>(ty: Type, bits: i128) -> bool {
    F::from_bits(ty.unsigned(bits)).is_nan()
}

fn is_infinite<F: Float>(ty: Type, bits: i128) -> bool {
    F::from_bits(ty.unsigned(bits)).is_infinite()
}

#[inline(always)]
fn integer(op: Op, ty: Type, a: i128, b: i128) -> Option<i128> {
    let (ua, ub, bits) = (ty.unsigned(a), ty.unsigned(b), ty.bits());
    let shift = || (ub < bits.into()).then_some(ub as u32);
    let quotient = || {
        a.checked_div(b)
            .filter(|&quotient| ty.wrap(quotient) == quotient)
    };
    Some(match op {
        Op::Add | Op::PtrAdd => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::SMulHigh => a.checked_mul(b)?.checked_shr(bits)?,
        Op::UMulHigh => ua.checked_mul(ub)?.checked_shr(bits)? as i128,
        Op::SDiv => quotient()?,
        Op::SRem => a - quotient()? * b,
        Op::UDiv => ua.checked_div(ub)? as i128,
        Op::URem => ua.checked_rem(ub)? as i128,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << shift()?,
        Op::LShr => (ua >> shift()?) as i128,
        Op::AShr => a >> shift()?,
        Op::SExt8 => (a as i8).into(),
        Op::SExt16 => (a as i16).into(),
        Op::Clz => (bits - 1 - ua.checked_ilog2()?).into(),
        Op::Ctz => (a != 0).then(|| a.trailing_zeros())?.into(),
        Op::Popcount => ua.count_ones().into(),
        Op::ByteSwap => (ua.swap_bytes() >> (128 - bits)) as i128,
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::SLt => (a < b).into(),
        Op::SLe => (a <= b).into(),
        Op::SGt => (a > b).into(),
        Op::SGe => (a >= b).into(),
        Op::ULt => (ua < ub).into(),
        Op::ULe => (ua <= ub).into(),
        Op::UGt => (ua > ub).into(),
        Op::UGe => (ua >= ub).into(),
        _ => return None,
    })
}

/// Arithmetic gives one NaN whatever its operands' payloads, as RISC-V does. Other processors
/// choose another sign or payload.
fn canonical_bits<F: Float>(value: F) -> i128 {
    (if value.is_nan() { F::NAN } else { value }).to_bits() as i128
}

fn float<F: Float>(op: Op, ty: Type, args: &[i128]) -> Option<i128> {
    let arg = |index: usize| F::from_bits(ty.unsigned(args[index]));
    let order = || arg(0).partial_cmp(&arg(1));
    let sign = 1 << (ty.bits() - 1);
    Some(match op {
        Op::FAdd => canonical_bits((arg(0) + arg(1)).value),
        Op::FSub => canonical_bits((arg(0) - arg(1)).value),
        Op::FMul => canonical_bits((arg(0) * arg(1)).value),
        Op::FDiv => canonical_bits((arg(0) / arg(1)).value),
        Op::FMulAdd => canonical_bits(arg(0).mul_add(arg(1), arg(2)).value),
        // rustc_apfloat has no square root; the host's is exact by IEEE 754.
        Op::FSqrt => canonical_bits(F::from_bits(match ty {
            Type::F32 => f32::from_bits(args[0] as u32).sqrt().to_bits().into(),
            Type::F64 => f64::from_bits(args[0] as u64).sqrt().to_bits().into(),
            _ => return None,
        })),
        Op::FNeg => args[0] ^ sign,
        Op::FAbs => args[0] & !sign,
        Op::FCopySign => args[0] & !sign | args[1] & sign,
        Op::FEq => (order() == Some(Ordering::Equal)).into(),
        Op::FNe => (order() != Some(Ordering::Equal)).into(),
        Op::FLt => order().is_some_and(Ordering::is_lt).into(),
        Op::FLe => order().is_some_and(Ordering::is_le).into(),
        Op::FGt => order().is_some_and(Ordering::is_gt).into(),
        Op::FGe => order().is_some_and(Ordering::is_ge).into(),
        Op::FUnordered => order().is_none().into(),
        _ => return None,
    })
}

fn from_integer<F: Float>(is_signed: bool, from: Type, number: i128) -> i128 {
    canonical_bits(
        if is_signed {
            F::from_i128(number)
        } else {
            F::from_u128(from.unsigned(number))
        }
        .value,
    )
}

fn to_integer<F: Float>(is_signed: bool, from: Type, to: Type, bits: i128) -> Option<i128> {
    let (value, width) = (F::from_bits(from.unsigned(bits)), to.bits() as usize);
    let result = if is_signed {
        value.to_i128(width)
    } else {
        value.to_u128(width).map(|number| number as i128)
    };
    (!result.status.contains(Status::INVALID_OP)).then_some(result.value)
}

fn to_float<F>(from: Type, to: Type, bits: i128) -> i128
where
    F: FloatConvert<Single>
        + FloatConvert<Double>
        + FloatConvert<X87DoubleExtended>
        + FloatConvert<Quad>,
{
    let value = F::from_bits(from.unsigned(bits));
    match to {
        Type::F32 => canonical_bits::<Single>(value.convert(&mut false).value),
        Type::F64 => canonical_bits::<Double>(value.convert(&mut false).value),
        Type::F80 => canonical_bits::<X87DoubleExtended>(value.convert(&mut false).value),
        _ => canonical_bits::<Quad>(value.convert(&mut false).value),
    }
}
