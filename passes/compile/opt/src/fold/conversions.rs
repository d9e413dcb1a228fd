//! Identities of conversions.

use callpipe_ir::MemoryType;
use callpipe_ir::Op::*;

use super::rules::Simpler::{self, Value};
use super::rules::Subject;

pub fn simplify(it: &mut Subject) -> Option<Simpler> {
    let (op, x, ty) = (it.op, it.left, it.ty);
    let bits_of = |value| it.builder.type_of(value).bits();
    match (op, it.unary(x)) {
        (SExt8, _) if it.builder.fits(x, MemoryType::S8) => Some(Value(x)),
        (SExt16, _) if it.builder.fits(x, MemoryType::S16) => Some(Value(x)),
        (SExt8, Some((SExt16, inner))) => it.becomes(op, &[inner]),
        (SExt8 | SExt16, _) => match it.with_number(x)? {
            (And, inner, mask) if !mask & if op == SExt8 { 0xff } else { 0xffff } == 0 => {
                it.becomes(op, &[inner])
            }
            _ => None,
        },
        (ByteSwap, Some((ByteSwap, inner))) | (Bitcast, Some((Bitcast, inner))) => {
            Some(Value(inner))
        }
        (SExt, Some((SExt, inner))) | (Trunc, Some((Trunc, inner))) => it.becomes(op, &[inner]),
        (SExt | ZExt, Some((ZExt, inner))) => it.becomes(ZExt, &[inner]),
        (Trunc, Some((extension @ (SExt | ZExt), inner))) => match bits_of(inner) {
            bits if bits == ty.bits() => Some(Value(inner)),
            bits => it.becomes(if bits < ty.bits() { extension } else { Trunc }, &[inner]),
        },
        (SExt | ZExt, Some((Trunc, inner)))
            if bits_of(inner) == ty.bits()
                && it.builder.known_bits(inner).max() >> (bits_of(x) - 1) == 0 =>
        {
            Some(Value(inner))
        }
        // Within a register, extending the sign is never dearer than clearing the upper half.
        (ZExt, _) if ty == it.builder.pointer_type() && it.builder.is_non_negative(x) => {
            it.becomes(SExt, &[x])
        }
        (FConvert, Some((FConvert, inner)))
            if bits_of(inner) == ty.bits() && bits_of(x) > ty.bits() =>
        {
            Some(Value(inner))
        }
        (SToF, Some((SExt, inner))) => it.becomes(SToF, &[inner]),
        (SToF | UToF, Some((ZExt, inner))) => it.becomes(UToF, &[inner]),
        _ => None,
    }
}
