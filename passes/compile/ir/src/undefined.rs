//! The rules of undefined behaviour, which the interpreter applies and the run-time checks follow.
//!
//! There are two sets: for which operands an operation has no result, and which bits of a result
//! are undefined if some bits of the operands are.

use crate::{Op, Shape, Type, evaluate};

/// An operation with the types that [`evaluate`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arithmetic {
    /// What it does.
    pub op: Op,
    /// See [`Instruction::no_signed_wrap`](crate::Instruction::no_signed_wrap).
    pub no_signed_wrap: bool,
    /// The type of the last operand.
    pub from: Type,
    /// The type of the result.
    pub to: Type,
}

/// A way in which arithmetic can have no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// An `nsw` operation overflows.
    Overflow,
    /// The divisor is zero.
    ZeroDivisor,
    /// The least number is divided by -1.
    Quotient,
    /// A shift is by a negative count, or by the width or more.
    ShiftCount,
    /// A float lies outside the integer type that it is converted to.
    Conversion,
}

impl Hazard {
    /// The usual name of the mistake.
    pub fn name(self) -> &'static str {
        match self {
            Hazard::Overflow | Hazard::Quotient => "signed overflow",
            Hazard::ZeroDivisor => "division by zero",
            Hazard::ShiftCount => "invalid shift",
            Hazard::Conversion => "conversion out of range",
        }
    }
}

/// Whether an `nsw` operation that gave `result` has overflowed.
#[inline(always)]
pub fn overflows(op: Op, a: i128, b: i128, result: i128) -> bool {
    let exact = match op {
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        Op::Mul => a.checked_mul(b),
        // As in C17 6.5.7p4, a negative number may not be shifted at all.
        Op::Shl => return a < 0 || result < 0 || result.unbounded_shr(b as u32) != a,
        _ => return false,
    };
    exact != Some(result)
}

impl Arithmetic {
    /// What can go wrong with it, in the order in which that is looked for.
    pub fn hazards(self) -> &'static [Hazard] {
        use Hazard::*;
        match (self.op, self.no_signed_wrap) {
            (Op::Shl, true) => &[ShiftCount, Overflow],
            (_, true) => &[Overflow],
            (Op::Shl | Op::LShr | Op::AShr, _) => &[ShiftCount],
            (Op::SDiv | Op::SRem, _) => &[ZeroDivisor, Quotient],
            (Op::UDiv | Op::URem, _) => &[ZeroDivisor],
            (Op::FToS | Op::FToU, _) => &[Conversion],
            _ => &[],
        }
    }

    /// What does go wrong with these operands. If there is just one, it is both.
    pub fn fault(self, a: i128, b: i128) -> Option<Hazard> {
        let result = evaluate(self.op, self.from, self.to, &[a, b]);
        self.hazards().iter().copied().find(|hazard| match hazard {
            Hazard::Overflow => result.is_some_and(|result| overflows(self.op, a, b, result)),
            Hazard::ZeroDivisor => b == 0,
            Hazard::Quotient | Hazard::ShiftCount | Hazard::Conversion => result.is_none(),
        })
    }

    /// Says in words what [`Arithmetic::fault`] has found.
    pub fn explain(self, hazard: Hazard, a: i128, b: i128) -> String {
        let bits = self.to.bits();
        let operator = match self.op {
            Op::Add => "+",
            Op::Sub => "-",
            Op::Mul => "*",
            Op::Shl => "<<",
            _ => "/",
        };
        match hazard {
            Hazard::Overflow if self.op == Op::Shl && a < 0 => {
                format!("the negative number {a} is shifted left")
            }
            Hazard::Overflow | Hazard::Quotient => {
                format!("{a} {operator} {b} does not fit in a signed integer of {bits} bits")
            }
            Hazard::ZeroDivisor if matches!(self.op, Op::UDiv | Op::URem) => {
                format!("{} is divided by 0", self.from.unsigned(a))
            }
            Hazard::ZeroDivisor => format!("{a} is divided by 0"),
            Hazard::ShiftCount => format!(
                "the count is {b}, but a number of {bits} bits can be shifted only by 0 to {}",
                bits - 1
            ),
            Hazard::Conversion => {
                let double = evaluate(Op::FConvert, self.from, Type::F64, &[a]).unwrap_or(0);
                let kind = match self.op {
                    Op::FToS => "a signed",
                    _ => "an unsigned",
                };
                let number = f64::from_bits(double as u64);
                format!("{number:?} does not fit in {kind} integer of {bits} bits")
            }
        }
    }

    /// How undefined bits get from its operands to its result.
    pub fn spread(self) -> Spread {
        match self.op {
            op if op.shape() == Shape::Copy => Spread::InPlace,
            op if op.is_comparison() => Spread::LowestBit,
            _ if self.from.bits() > 64 || self.to.bits() > 64 => Spread::Everywhere,
            Op::And | Op::Or => Spread::UnlessMasked,
            Op::Xor | Op::Bitcast | Op::SExt => Spread::InPlace,
            Op::Add | Op::PtrAdd | Op::Sub | Op::Mul => Spread::Upwards,
            Op::Shl | Op::LShr | Op::AShr => Spread::Shifted,
            Op::SExt8 | Op::SExt16 | Op::ZExt | Op::Trunc | Op::ByteSwap => Spread::Moved,
            _ => Spread::Everywhere,
        }
    }

    /// The undefined bits of the result, given those of the first operand and of the others.
    /// Those above the width of the result mean nothing.
    #[inline]
    pub fn undefined_bits<M: Masks>(self, masks: &mut M, a: M::Mask, b: M::Mask) -> M::Mask {
        let either = masks.apply(Op::Or, a, b);
        match self.spread() {
            Spread::InPlace => either,
            Spread::UnlessMasked => {
                let neutral = masks.number(if self.op == Op::And { 0 } else { -1 });
                [a, b]
                    .into_iter()
                    .enumerate()
                    .fold(either, |left, (index, undefined)| {
                        let bits = masks.operand(index);
                        let lets_through = masks.apply(Op::Xor, bits, neutral);
                        let may_let_through = masks.apply(Op::Or, lets_through, undefined);
                        masks.apply(Op::And, left, may_let_through)
                    })
            }
            Spread::Upwards => {
                let zero = masks.number(0);
                let above = masks.apply(Op::Sub, zero, either);
                masks.apply(Op::Or, either, above)
            }
            Spread::Moved => masks.in_place_of_first(a),
            Spread::Shifted => {
                let (moved, by_count) = (masks.in_place_of_first(a), masks.all_if_any(b));
                masks.apply(Op::Or, moved, by_count)
            }
            Spread::LowestBit => {
                let (all, one) = (masks.all_if_any(either), masks.number(1));
                masks.apply(Op::And, all, one)
            }
            Spread::Everywhere => masks.all_if_any(either),
        }
    }
}

/// Where an undefined bit of an operand makes the result undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// In the same position.
    InPlace,
    /// The same, unless the other operand alone decides that bit.
    UnlessMasked,
    /// There and above, as a carry goes.
    Upwards,
    /// Wherever the operation puts that bit.
    Moved,
    /// The same for the first operand; everywhere for the count.
    Shifted,
    /// In the one bit that a comparison gives.
    LowestBit,
    /// In every bit.
    Everywhere,
}

/// Arithmetic on masks of 64 bits, in which a narrower type is sign-extended and a wider one has
/// all bits or none. The interpreter computes with numbers, and the run-time checks write code.
pub trait Masks {
    /// A mask, or the way to one.
    type Mask: Copy;

    /// A constant.
    fn number(&mut self, number: i64) -> Self::Mask;

    /// The value of the first or second operand.
    fn operand(&mut self, index: usize) -> Self::Mask;

    /// `and`, `or`, `xor` or `sub`.
    fn apply(&mut self, op: Op, a: Self::Mask, b: Self::Mask) -> Self::Mask;

    /// What the operation itself gives with `mask` as its first operand.
    fn in_place_of_first(&mut self, mask: Self::Mask) -> Self::Mask;

    /// All ones, unless `mask` is zero.
    fn all_if_any(&mut self, mask: Self::Mask) -> Self::Mask;
}
