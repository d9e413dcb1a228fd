//! Spells in several steps what has no operation on lanes.

use callpipe_analysis::LibraryFunction;
use callpipe_ir::{Function, Header, Inst, Lane, LaneOp, Op, Type};

use crate::graph::{Graph, Id, Kind, bits_for, bounds_of};

/// A function of `<math.h>` that is exact, and never sets `errno`.
#[derive(Clone, Copy, PartialEq)]
pub enum Math {
    Floor,
    Ceil,
    Trunc,
    Round,
    Min,
    Max,
}

impl Math {
    pub fn called_by(function: &Function, header: &Header, call: Inst) -> Option<Self> {
        let name = LibraryFunction::called_by(function, header, call)?.name;
        let has_lanes = Lane::of(function[call].signature()?.result?).is_some();
        Some(match name.strip_suffix('f').unwrap_or(name) {
            _ if function[call].is_strict || !has_lanes => return None,
            "floor" => Self::Floor,
            "ceil" => Self::Ceil,
            "trunc" => Self::Trunc,
            "round" => Self::Round,
            "fmin" => Self::Min,
            "fmax" => Self::Max,
            _ => return None,
        })
    }
}

impl Graph {
    pub fn with_number(&mut self, op: Op, a: Id, number: i128) -> Id {
        let number = self.number(self[a].ty, number);
        self.integer(op, a, number)
    }

    /// The `bits` of `record` from bit `low` on, as an `int`.
    pub fn field(&mut self, record: Id, low: u32, bits: u32, is_signed: bool) -> Id {
        let shifted = match low {
            0 => record,
            _ if is_signed => self.with_number(Op::AShr, record, low.into()),
            _ => self.with_number(Op::LShr, record, low.into()),
        };
        self.low(shifted, bits, is_signed, Type::I32)
    }

    /// Adds up neighbouring bits, then pairs of bits, and so on.
    pub fn popcount(&mut self, a: Id) -> Id {
        let (ty, bits) = (self[a].ty, bits_for(self[a].bounds, false));
        let bits = bits.unwrap_or(ty.bits());
        let bytes_of = |byte: i128| bounds_of(bits, false).1 / 0xff * byte;
        let mut sums = a;
        for (width, mask) in [(1, 0x55), (2, 0x33), (4, 0x0f)] {
            let halves = [sums, self.with_number(Op::LShr, sums, width)];
            let [low, high] = halves.map(|it| self.with_number(Op::And, it, bytes_of(mask)));
            sums = self.integer(Op::Add, low, high);
        }
        for width in [8, 16, 32].into_iter().filter(|&width| width < bits) {
            let high = self.with_number(Op::LShr, sums, width.into());
            sums = self.integer(Op::Add, sums, high);
        }
        self.with_number(Op::And, sums, 0x7f)
    }

    fn float(&mut self, ty: Type, number: f64) -> Id {
        match ty {
            Type::F32 => self.number(ty, (number as f32).to_bits().into()),
            _ => self.number(ty, number.to_bits().into()),
        }
    }

    /// `if a op b { yes } else { no }`
    fn choose(&mut self, (a, op, b): (Id, Op, Id), yes: Id, no: Id) -> Id {
        let mask = self.scalar(op, Type::I32, &[a, b]);
        self.select(mask, yes, no)
    }

    pub fn math(&mut self, math: Math, args: &[Id]) -> Id {
        let (a, b) = (args[0], args[args.len() - 1]);
        match math {
            Math::Min => self.float_extreme(Op::FLt, Op::Or, a, b),
            Math::Max => self.float_extreme(Op::FGt, Op::And, a, b),
            _ => self.rounded(math, a),
        }
    }

    /// A number wins over a NaN, and -0 is less than 0. `join` makes one of two equal numbers.
    fn float_extreme(&mut self, wins: Op, join: Op, a: Id, b: Id) -> Id {
        let (ty, int) = (self[a].ty, Lane::int(self[a].ty.bits()).scalar());
        let bits = [a, b].map(|it| self.scalar(Op::Bitcast, int, &[it]));
        let joined = self.integer(join, bits[0], bits[1]);
        let joined = self.scalar(Op::Bitcast, ty, &[joined]);
        let winner = self.choose((b, wins, a), b, a);
        let winner = self.choose((a, Op::FEq, b), joined, winner);
        self.choose((a, Op::FEq, a), winner, b)
    }

    /// From some power of two on, floats have no fraction. So adding that and taking it away again
    /// gives one of the two integers around a number, whatever the rounding mode.
    fn rounded(&mut self, math: Math, a: Id) -> Id {
        let ty = self[a].ty;
        let fraction_bits = if ty == Type::F32 { 23 } else { 52 };
        let [large, one, half] = [2f64.powi(fraction_bits), 1.0, 0.5].map(|it| self.float(ty, it));
        let magnitude = self.scalar(Op::FAbs, ty, &[a]);
        let (number, offset) = match math {
            Math::Trunc | Math::Round => (magnitude, large),
            _ => (a, self.scalar(Op::FCopySign, ty, &[large, a])),
        };
        let raised = self.scalar(Op::FAdd, ty, &[number, offset]);
        let near = self.scalar(Op::FSub, ty, &[raised, offset]);
        let (is_past, back) = match math {
            Math::Ceil => (Op::FLt, Op::FAdd),
            _ => (Op::FGt, Op::FSub),
        };
        let other = self.scalar(back, ty, &[near, one]);
        let mut whole = self.choose((near, is_past, number), other, near);
        if math == Math::Round {
            let fraction = self.scalar(Op::FSub, ty, &[number, whole]);
            let next = self.scalar(Op::FAdd, ty, &[whole, one]);
            whole = self.choose((fraction, Op::FGe, half), next, whole);
        }
        let whole = self.scalar(Op::FCopySign, ty, &[whole, a]);
        self.choose((magnitude, Op::FLt, large), whole, a)
    }

    /// The quotient or remainder of a division by a number.
    pub fn division(&mut self, op: Op, a: Id, b: Id) -> Option<Id> {
        let (ty, divisor) = (self[a].ty, self.as_number(b).filter(|&it| it > 1)?);
        let is_signed = matches!(op, Op::SDiv | Op::SRem) && self[a].bounds.0 < 0;
        let quotient = match divisor.count_ones() {
            1 => self.quotient_by_shift(a, divisor, is_signed),
            _ if ty == Type::I32 => self.quotient_by_reciprocal(a, divisor, is_signed)?,
            _ => return None,
        };
        if matches!(op, Op::SDiv | Op::UDiv) {
            return Some(quotient);
        }
        let args = [a, self.integer(Op::Mul, quotient, b)];
        let bounds = (if is_signed { 1 - divisor } else { 0 }, divisor - 1);
        Some(self.add(Kind::Wrapping(LaneOp::Sub), &args, ty, bounds))
    }

    fn quotient_by_shift(&mut self, a: Id, divisor: i128, is_signed: bool) -> Id {
        if !is_signed {
            return self.with_number(Op::LShr, a, divisor.ilog2().into());
        }
        // A shift rounds down, so a negative number is first raised to just below the next multiple.
        let (low, high) = self[a].bounds;
        let sign_bit = bits_for((low, high), true).unwrap_or(64) - 1;
        let sign = self.with_number(Op::AShr, a, sign_bit.into());
        let args = [a, self.with_number(Op::And, sign, divisor - 1)];
        let bounds = (low, high.max(divisor - 2));
        let raised = self.add(Kind::Wrapping(LaneOp::Add), &args, self[a].ty, bounds);
        self.with_number(Op::AShr, raised, divisor.ilog2().into())
    }

    /// This follows Granlund and Montgomery (1994). A small dividend needs fewer bits of the
    /// reciprocal, and so narrower lanes.
    fn quotient_by_reciprocal(&mut self, a: Id, divisor: i128, is_signed: bool) -> Option<Id> {
        let (low, high) = self[a].bounds;
        let (dividend, most) = match is_signed {
            true => (self.magnitude(a), high.max(-low)),
            false => (a, if low < 0 { u32::MAX.into() } else { high }),
        };
        let candidates = [16, 32]
            .into_iter()
            .flat_map(|bits| (0..bits).map(move |shift| (bits, shift)));
        let (bits, shift, reciprocal) =
            candidates
                .into_iter()
                .find_map(|(bits, shift): (u32, u32)| {
                    let scale = 1i128 << (bits + shift);
                    let reciprocal = (scale + divisor - 1) / divisor;
                    let is_exact = most * (reciprocal * divisor - scale) < scale;
                    (is_exact && most.max(reciprocal) < 1 << bits)
                        .then_some((bits, shift, reciprocal))
                })?;
        let args = [dividend, self.number(Type::I32, reciprocal)];
        let kind = Kind::Exact(LaneOp::UMulHigh, bits);
        let bounds = Some((0, (most * reciprocal) >> bits)).filter(|it| it.1 <= i32::MAX.into());
        let mut quotient = self.add(
            kind,
            &args,
            Type::I32,
            bounds.unwrap_or(bounds_of(32, true)),
        );
        if shift > 0 {
            quotient = self.with_number(Op::LShr, quotient, shift.into());
        }
        if is_signed {
            let zero = self.number(Type::I32, 0);
            let is_negative = self.scalar(Op::SLt, Type::I32, &[a, zero]);
            let negated = self.integer(Op::Sub, zero, quotient);
            quotient = self.select(is_negative, negated, quotient);
        }
        Some(quotient)
    }
}
