//! Floating point, as operations on the bits of IEEE 754 formats, rounding to nearest.
//!
//! Most passes only move arithmetic about, so an operation starts as one opaque term. Its circuit
//! is built only if a proof needs it. `fma` and `fsqrt` have none, and nor have products and
//! quotients wider than `f64`.
//!
//! The IR does not say which NaN arithmetic gives. Here it is an operand's, if there is one, so
//! that `x * 1` is `x`.

use callpipe_ir::{Op, Type, evaluate};

use super::{Kind, Term, Terms, mask};

/// The width of an exponent while it is worked on, as a signed number.
const EXPONENT: u32 = 18;

#[derive(Clone, Copy)]
struct Format {
    exponent: u32,
    fraction: u32,
    /// Whether the bit before the point is stored, as the x87 does.
    has_integer_bit: bool,
}

impl Format {
    fn of(ty: Type) -> Self {
        let (exponent, fraction) = match ty {
            Type::F32 => (8, 23),
            Type::F64 => (11, 52),
            Type::F80 => (15, 63),
            _ => (15, 112),
        };
        Self {
            exponent,
            fraction,
            has_integer_bit: ty == Type::F80,
        }
    }

    fn bias(self) -> i128 {
        (1 << (self.exponent - 1)) - 1
    }
}

/// A float taken apart. If it is finite, it is `significand * 2^scale` with that sign.
#[derive(Clone, Copy)]
struct Parts {
    sign: Term,
    scale: Term,
    significand: Term,
    is_nan: Term,
    is_infinite: Term,
    is_zero: Term,
}

impl Terms {
    /// The result of a floating-point operation or conversion, as [`evaluate`] has it.
    pub fn float(&self, op: Op, from: Type, to: Type, args: &[Term]) -> Term {
        let (a, b) = (args[0], args[args.len() - 1]);
        let with_sign = |sign| self.concat(&[sign, self.extract(a, 0, from.bits() - 1)]);
        let is_unordered = || self.or(self.is_nan(from, a), self.is_nan(from, b));
        let truth = match op {
            Op::FNeg => return with_sign(self.not(self.sign(a))),
            Op::FAbs => return with_sign(Term::FALSE),
            Op::FCopySign => return with_sign(self.sign(b)),
            Op::FSub => {
                return self.float(
                    Op::FAdd,
                    from,
                    to,
                    &[a, self.float(Op::FNeg, from, to, &[b])],
                );
            }
            // The sign of a NaN is left open, so a negation can move out of a product.
            Op::FMul | Op::FDiv
                if let Some((index, plain)) = [a, b]
                    .into_iter()
                    .enumerate()
                    .find_map(|(index, arg)| Some((index, self.negated(from, arg)?))) =>
            {
                let mut args = [a, b];
                args[index] = plain;
                return self.float(Op::FNeg, from, to, &[self.float(op, from, to, &args)]);
            }
            Op::SToF | Op::UToF if let Some((op, from, a)) = self.unextended(op, a) => {
                return self.float(op, from, to, &[a]);
            }
            Op::FAdd | Op::FMul if a > b => return self.float(op, from, to, &[b, a]),
            Op::FGt | Op::FGe => {
                return self.float(op.swapped().expect("it compares"), from, to, &[b, a]);
            }
            Op::FUnordered => is_unordered(),
            Op::FEq => self.and(self.not(is_unordered()), self.is_same_number(from, a, b)),
            Op::FNe => self.or(is_unordered(), self.not(self.is_same_number(from, a, b))),
            Op::FLt => self.and(self.not(is_unordered()), self.is_smaller(from, a, b)),
            Op::FLe => self.and(
                self.not(is_unordered()),
                self.not(self.is_smaller(from, b, a)),
            ),
            _ => return self.rounded(op, from, to, args),
        };
        self.zero_extend(truth, to.bits())
    }

    /// A conversion of a narrower integer that has the same value, if there is one.
    fn unextended(&self, op: Op, integer: Term) -> Option<(Op, Type, Term)> {
        let width = self.width(integer);
        [Type::I32, Type::I64]
            .into_iter()
            .filter(|ty| ty.bits() < width)
            .find_map(|ty| {
                let low = self.extract(integer, 0, ty.bits());
                match self.zero_extend(low, width) == integer {
                    true => Some((Op::UToF, ty, low)),
                    false => (op == Op::SToF && self.sign_extend(low, width) == integer)
                        .then_some((op, ty, low)),
                }
            })
    }

    /// The float of which this is the `fneg`, if it is that.
    fn negated(&self, ty: Type, float: Term) -> Option<Term> {
        let is_flipped =
            self.kind(float) == Kind::Concat && self.kind(self.arg(float, 0)) == Kind::Not;
        is_flipped.then(|| self.float(Op::FNeg, ty, ty, &[float]))
    }

    /// Whether converting to an integer gives poison.
    pub fn is_out_of_range(&self, op: Op, from: Type, to: Type, float: Term) -> Term {
        match self.as_signed(float) {
            Some(bits) => self.constant(1, evaluate(op, from, to, &[bits]).is_none().into()),
            None => self.make(Kind::Float(op, from, to), 1, &[float]),
        }
    }

    pub fn is_nan(&self, ty: Type, float: Term) -> Term {
        let format = Format::of(ty);
        let infinity = mask(format.exponent) << format.fraction;
        let magnitude = self.magnitude(format, float);
        self.less(
            false,
            self.constant(self.width(magnitude), infinity),
            magnitude,
        )
    }

    fn rounded(&self, op: Op, from: Type, to: Type, args: &[Term]) -> Term {
        let numbers: Option<Vec<_>> = args.iter().map(|&arg| self.as_signed(arg)).collect();
        match numbers.and_then(|numbers| evaluate(op, from, to, &numbers)) {
            Some(bits) => self.constant(to.bits(), bits as u128),
            None => self.make(Kind::Float(op, from, to), to.bits(), args),
        }
    }

    /// The exponent and the fraction, which compare as an unsigned number does.
    fn magnitude(&self, format: Format, float: Term) -> Term {
        let exponent = self.extract(
            float,
            self.width(float) - 1 - format.exponent,
            format.exponent,
        );
        self.concat(&[exponent, self.extract(float, 0, format.fraction)])
    }

    fn is_same_number(&self, ty: Type, a: Term, b: Term) -> Term {
        let [x, y] = [a, b].map(|float| self.magnitude(Format::of(ty), float));
        let signs_matter = self.is_nonzero(x.min(y));
        self.and(
            self.equal(x, y),
            self.implies(signs_matter, self.equal(self.sign(a), self.sign(b))),
        )
    }

    fn is_smaller(&self, ty: Type, a: Term, b: Term) -> Term {
        let [x, y] = [a, b].map(|float| self.magnitude(Format::of(ty), float));
        let either_is_nonzero = self.or(self.is_nonzero(x), self.is_nonzero(y));
        let if_negative = self.ite(self.sign(b), self.less(false, y, x), either_is_nonzero);
        let if_positive = self.and(self.not(self.sign(b)), self.less(false, x, y));
        self.ite(self.sign(a), if_negative, if_positive)
    }

    pub(super) fn define_float(
        &self,
        op: Op,
        from: Type,
        to: Type,
        width: u32,
        args: &[Term],
    ) -> Option<Term> {
        let (a, b) = (args[0], args[args.len() - 1]);
        let format = Format::of(to);
        let parts = match op {
            Op::SToF | Op::UToF => self.of_integer(op == Op::SToF, a),
            Op::FToS | Op::FToU => {
                let (integer, is_poison) =
                    self.to_integer(op == Op::FToS, self.unpack(from, a), to.bits());
                return Some(if width == 1 { is_poison } else { integer });
            }
            Op::FConvert => self.unpack(from, a),
            Op::FAdd => self.float_sum(from, a, b),
            Op::FMul if from.bits() <= 64 => {
                self.float_product(self.unpack(from, a), self.unpack(from, b))
            }
            Op::FDiv if from.bits() <= 64 => {
                self.float_quotient(self.unpack(from, a), self.unpack(from, b))
            }
            _ => return None,
        };
        let mut nan = self.concat(&[
            Term::FALSE,
            self.ones(format.exponent + 1),
            self.zero(format.fraction - 1),
        ]);
        for &operand in args.iter().filter(|_| from.is_float()) {
            nan = self.ite(
                self.is_nan(from, operand),
                self.converted_nan(from, format, operand),
                nan,
            );
        }
        let packed = self.ite(parts.is_nan, nan, self.round(format, parts));
        if !format.has_integer_bit {
            return Some(packed);
        }
        let high = self.extract(packed, format.fraction, format.exponent + 1);
        let integer_bit = self.is_nonzero(self.extract(high, 0, format.exponent));
        Some(self.concat(&[high, integer_bit, self.extract(packed, 0, format.fraction)]))
    }

    /// A NaN with as much of the payload as fits.
    fn converted_nan(&self, from: Type, format: Format, nan: Term) -> Term {
        let stored = Format::of(from).fraction;
        let kept = stored.min(format.fraction);
        let mut payload = self.extract(nan, stored - kept, kept);
        if kept < format.fraction {
            payload = self.concat(&[payload, self.zero(format.fraction - kept)]);
        } else if kept < stored {
            payload = self.ite(self.is_nonzero(payload), payload, self.ones(kept));
        }
        self.concat(&[self.sign(nan), self.ones(format.exponent), payload])
    }

    fn unpack(&self, ty: Type, float: Term) -> Parts {
        let format = Format::of(ty);
        let magnitude = self.magnitude(format, float);
        let exponent = self.zero_extend(
            self.extract(magnitude, format.fraction, format.exponent),
            EXPONENT,
        );
        let is_normal = self.is_nonzero(exponent);
        let exponent = self.ite(is_normal, exponent, self.number(exponent, 1));
        let infinity = self.constant(
            self.width(magnitude),
            mask(format.exponent) << format.fraction,
        );
        Parts {
            sign: self.sign(float),
            scale: self.offset(exponent, -format.bias() - i128::from(format.fraction)),
            significand: self.concat(&[is_normal, self.extract(float, 0, format.fraction)]),
            is_nan: self.is_nan(ty, float),
            is_infinite: self.equal(magnitude, infinity),
            is_zero: self.not(self.is_nonzero(magnitude)),
        }
    }

    /// The same number with the highest bit of its significand set, unless it is zero.
    fn normalise(&self, mut parts: Parts) -> Parts {
        let width = self.width(parts.significand);
        for distance in (0..=(width - 1).ilog2()).rev().map(|step| 1 << step) {
            let has_room = self.not(self.is_nonzero(self.extract(
                parts.significand,
                width - distance,
                distance,
            )));
            let moved = self.concat(&[
                self.extract(parts.significand, 0, width - distance),
                self.zero(distance),
            ]);
            parts.significand = self.ite(has_room, moved, parts.significand);
            parts.scale = self.ite(
                has_room,
                self.offset(parts.scale, -i128::from(distance)),
                parts.scale,
            );
        }
        parts
    }

    /// Shifts right by an exponent that is not negative. The lowest bit tells if any one was lost.
    fn shift_sticky(&self, significand: Term, distance: Term) -> Term {
        let (width, distance) = (
            self.width(significand),
            self.resize(distance, self.width(significand)),
        );
        let kept = self.shift(Op::LShr, significand, distance);
        let lost = self.and(
            significand,
            self.not(self.shift(Op::Shl, self.ones(width), distance)),
        );
        self.or(kept, self.zero_extend(self.is_nonzero(lost), width))
    }

    /// The nearest float, with no integer bit.
    fn round(&self, format: Format, mut parts: Parts) -> Term {
        let precision = format.fraction + 1;
        let width = self.width(parts.significand).max(precision + 2);
        parts.significand = self.zero_extend(parts.significand, width);
        let parts = self.normalise(parts);
        // The integer bit will carry into the exponent, so this is one less than the stored one.
        let exponent = self.offset(parts.scale, i128::from(width) - 2 + format.bias());
        let (is_subnormal, zero) = (self.sign(exponent), self.zero(EXPONENT));
        let significand = self.shift_sticky(
            parts.significand,
            self.ite(is_subnormal, self.negate(exponent), zero),
        );
        let exponent = self.ite(is_subnormal, zero, exponent);

        let dropped = width - precision;
        let kept = self.extract(significand, dropped, precision);
        let is_past_half = self.is_nonzero(self.extract(significand, 0, dropped - 1));
        let rounds_up = self.and(
            self.bit(significand, dropped - 1),
            self.or(is_past_half, self.bit(kept, 0)),
        );
        let bits = format.exponent + format.fraction;
        let start = self.concat(&[
            self.extract(exponent, 0, format.exponent),
            self.zero(format.fraction),
        ]);
        let finite = self.sum(&[
            start,
            self.zero_extend(kept, bits),
            self.zero_extend(rounds_up, bits),
        ]);

        let overflows = self.less(true, self.number(exponent, 2 * format.bias() - 1), exponent);
        let infinity = self.constant(bits, mask(format.exponent) << format.fraction);
        let magnitude = self.ite(
            parts.is_zero,
            self.zero(bits),
            self.ite(overflows, infinity, finite),
        );
        self.concat(&[parts.sign, self.ite(parts.is_infinite, infinity, magnitude)])
    }

    fn float_sum(&self, ty: Type, a: Term, b: Term) -> Parts {
        let is_swapped = self.less(
            false,
            self.magnitude(Format::of(ty), a),
            self.magnitude(Format::of(ty), b),
        );
        let [large, small] =
            [(b, a), (a, b)].map(|(x, y)| self.unpack(ty, self.ite(is_swapped, x, y)));
        // One bit for a carry, and three below the last place to round by.
        let [x, y] = [large, small]
            .map(|parts| self.concat(&[Term::FALSE, parts.significand, self.zero(3)]));
        let y = self.shift_sticky(y, self.subtract(large.scale, small.scale));
        let subtracts = self.xor(large.sign, small.sign);
        let significand = self.ite(subtracts, self.subtract(x, y), self.add(x, y));
        let is_zero = self.not(self.is_nonzero(significand));
        Parts {
            sign: self.ite(is_zero, self.and(large.sign, small.sign), large.sign),
            scale: self.offset(large.scale, -3),
            significand,
            is_nan: self.or(large.is_nan, self.and(small.is_infinite, subtracts)),
            is_infinite: large.is_infinite,
            is_zero,
        }
    }

    fn float_product(&self, a: Parts, b: Parts) -> Parts {
        let [x, y] = [a, b]
            .map(|parts| self.zero_extend(parts.significand, 2 * self.width(parts.significand)));
        let (is_infinite, is_zero) = (
            self.or(a.is_infinite, b.is_infinite),
            self.or(a.is_zero, b.is_zero),
        );
        Parts {
            sign: self.xor(a.sign, b.sign),
            scale: self.add(a.scale, b.scale),
            significand: self.multiply(x, y),
            is_nan: self.any_of([a.is_nan, b.is_nan, self.and(is_infinite, is_zero)]),
            is_infinite,
            is_zero,
        }
    }

    fn float_quotient(&self, a: Parts, b: Parts) -> Parts {
        let (a, b) = (self.normalise(a), self.normalise(b));
        let extra = self.width(a.significand) + 2;
        let dividend = self.concat(&[a.significand, self.zero(extra)]);
        let divisor = self.zero_extend(b.significand, self.width(dividend));
        let quotient = self.extract(self.divide(Op::UDiv, dividend, divisor), 0, extra + 1);
        let is_inexact = self.is_nonzero(self.divide(Op::URem, dividend, divisor));
        let (is_infinite, is_zero) = (
            self.or(a.is_infinite, b.is_zero),
            self.or(a.is_zero, b.is_infinite),
        );
        Parts {
            sign: self.xor(a.sign, b.sign),
            scale: self.offset(self.subtract(a.scale, b.scale), -i128::from(extra) - 1),
            significand: self.concat(&[quotient, is_inexact]),
            is_nan: self.any_of([a.is_nan, b.is_nan, self.and(is_infinite, is_zero)]),
            is_infinite,
            is_zero,
        }
    }

    fn of_integer(&self, is_signed: bool, integer: Term) -> Parts {
        let sign = if is_signed {
            self.sign(integer)
        } else {
            Term::FALSE
        };
        Parts {
            sign,
            scale: self.zero(EXPONENT),
            significand: self.ite(sign, self.negate(integer), integer),
            is_nan: Term::FALSE,
            is_infinite: Term::FALSE,
            is_zero: self.not(self.is_nonzero(integer)),
        }
    }

    /// The integer part, and whether it does not fit.
    fn to_integer(&self, is_signed: bool, parts: Parts, width: u32) -> (Term, Term) {
        let precision = self.width(parts.significand);
        let wide = self.zero_extend(parts.significand, width.max(precision));
        let shifted = |op, distance| self.shift(op, wide, self.resize(distance, self.width(wide)));
        let magnitude = self.ite(
            self.sign(parts.scale),
            shifted(Op::LShr, self.negate(parts.scale)),
            shifted(Op::Shl, parts.scale),
        );
        let magnitude = self.extract(magnitude, 0, width);
        let integer = self.ite(parts.sign, self.negate(magnitude), magnitude);
        let is_too_long = self.less(
            true,
            self.number(parts.scale, i128::from(width) - i128::from(precision)),
            parts.scale,
        );
        let sign = if is_signed {
            self.sign(integer)
        } else {
            Term::FALSE
        };
        let has_other_sign = self.and(self.is_nonzero(magnitude), self.xor(sign, parts.sign));
        (
            integer,
            self.any_of([parts.is_nan, parts.is_infinite, is_too_long, has_other_sign]),
        )
    }
}
