//! Floating point in integers.
//!
//! Each operation unpacks its operands, deals with NaNs, infinities and zeros, forms the result in
//! 128 bits and hands it to `round`, the only place that knows about rounding modes, subnormal
//! results and overflow. Where 128 bits cannot hold the result, the lowest is *sticky*: it is set
//! if anything below it was, which is all that rounding needs to know.
//!
//! `rustc_apfloat` does not serve here: it has no square root, and its flags are not RISC-V's.

use std::ops::RangeInclusive;

use super::{Arithmetic, Environment, Format, Rounding, flag};

/// `significand * 2^exponent`, with a significand that is not zero.
#[derive(Clone, Copy)]
struct Finite {
    significand: u128,
    exponent: i32,
}

impl Finite {
    /// The same number with the significand's leading one moved up to bit `top`.
    fn with_top_bit(self, top: u32) -> Finite {
        let shift = top - self.significand.ilog2();
        Finite {
            significand: self.significand << shift,
            exponent: self.exponent - shift as i32,
        }
    }
}

#[derive(Clone, Copy)]
enum Magnitude {
    Zero,
    Finite(Finite),
    Infinite,
    Nan { invalid: bool },
}

use Magnitude::{Infinite, Nan, Zero};

/// The result of an operation that has none, such as 0/0.
const UNDEFINED: Magnitude = Nan { invalid: true };

/// An operand, or a result before rounding.
#[derive(Clone, Copy)]
struct Number {
    negative: bool,
    magnitude: Magnitude,
}

impl Number {
    fn new(negative: bool, significand: u128, exponent: i32) -> Number {
        let magnitude = match significand {
            0 => Zero,
            _ => Magnitude::Finite(Finite {
                significand,
                exponent,
            }),
        };
        Number {
            negative,
            magnitude,
        }
    }

    fn unpack<F: Format>(bits: u64) -> Number {
        let negative = bits & F::SIGN != 0;
        let fraction = bits & (F::MIN_NORMAL - 1);
        let (significand, biased) = match bits & F::INFINITY {
            0 => (fraction, 1),
            field if field < F::INFINITY => (fraction | F::MIN_NORMAL, field >> F::FRACTION_BITS),
            _ => {
                let invalid = F::is_signalling(bits);
                let magnitude = if fraction == 0 {
                    Infinite
                } else {
                    Nan { invalid }
                };
                return Number {
                    negative,
                    magnitude,
                };
            }
        };
        let exponent = biased as i32 - F::BIAS - F::FRACTION_BITS as i32;
        Number::new(negative, significand.into(), exponent)
    }

    /// The NaN that results if either operand is one.
    fn nan_of(self, other: Number) -> Option<Number> {
        let magnitude = match (self.magnitude, other.magnitude) {
            (Nan { invalid: a }, Nan { invalid: b }) => Nan { invalid: a || b },
            (nan @ Nan { .. }, _) | (_, nan @ Nan { .. }) => nan,
            _ => return None,
        };
        Some(Number { magnitude, ..self })
    }

    fn add(self, other: Number, rounding: Rounding) -> Number {
        let opposite = self.negative != other.negative;
        // IEEE 754 section 6.3 gives the sign of an exact cancellation.
        let cancelled = Number::new(rounding == Rounding::Down, 0, 0);
        self.nan_of(other)
            .unwrap_or_else(|| match (self.magnitude, other.magnitude) {
                (Infinite, Infinite) if opposite => Number {
                    magnitude: UNDEFINED,
                    ..self
                },
                (Zero, Zero) if opposite => cancelled,
                (Magnitude::Finite(a), Magnitude::Finite(b)) => {
                    // A product has 106 bits, so bits are lost only from an operand so much smaller
                    // than the other that no cancellation can bring the sticky bit up.
                    let (a, b) = (a.with_top_bit(125), b.with_top_bit(125));
                    let exponent = a.exponent.max(b.exponent);
                    let signed = |number: Finite, negative| {
                        let aligned = shift_sticky(number.significand, exponent - number.exponent);
                        if negative {
                            -(aligned as i128)
                        } else {
                            aligned as i128
                        }
                    };
                    match signed(a, self.negative) + signed(b, other.negative) {
                        0 => cancelled,
                        sum => Number::new(sum < 0, sum.unsigned_abs(), exponent),
                    }
                }
                (Infinite, _) | (_, Zero) => self,
                _ => other,
            })
    }

    fn multiply(self, other: Number) -> Number {
        let magnitude = match (self.magnitude, other.magnitude) {
            (Magnitude::Finite(a), Magnitude::Finite(b)) => Magnitude::Finite(Finite {
                significand: a.significand * b.significand,
                exponent: a.exponent + b.exponent,
            }),
            (Infinite, Zero) | (Zero, Infinite) => UNDEFINED,
            (Infinite, _) | (_, Infinite) => Infinite,
            _ => Zero,
        };
        let negative = self.negative != other.negative;
        self.nan_of(other).unwrap_or(Number {
            negative,
            magnitude,
        })
    }

    fn divide(self, other: Number, flags: &mut u8) -> Number {
        let magnitude = match (self.magnitude, other.magnitude) {
            (Magnitude::Finite(a), Magnitude::Finite(b)) => {
                let (a, b) = (a.with_top_bit(125), b.with_top_bit(63));
                let quotient = a.significand / b.significand;
                Magnitude::Finite(Finite {
                    significand: quotient | u128::from(quotient * b.significand != a.significand),
                    exponent: a.exponent - b.exponent,
                })
            }
            (Infinite, Infinite) | (Zero, Zero) => UNDEFINED,
            (Magnitude::Finite(_), Zero) => {
                *flags |= flag::DIVIDE_BY_ZERO;
                Infinite
            }
            (Infinite, _) => Infinite,
            _ => Zero,
        };
        let negative = self.negative != other.negative;
        self.nan_of(other).unwrap_or(Number {
            negative,
            magnitude,
        })
    }

    fn square_root(self) -> Number {
        match self.magnitude {
            Magnitude::Finite(_) | Infinite if self.negative => Number {
                magnitude: UNDEFINED,
                ..self
            },
            Magnitude::Finite(number) => {
                let mut square = number.with_top_bit(120);
                if square.exponent % 2 != 0 {
                    square = square.with_top_bit(121);
                }
                let root = square.significand.isqrt();
                let sticky = u128::from(root * root != square.significand);
                Number::new(false, root | sticky, square.exponent / 2)
            }
            _ => self,
        }
    }
}

fn shift_sticky(value: u128, shift: i32) -> u128 {
    value.unbounded_shr(shift as u32) | u128::from(value.trailing_zeros() < shift as u32)
}

impl Environment<'_> {
    pub(super) fn compute_in_integers<F: Format>(
        &mut self,
        operation: Arithmetic,
        operands: [u64; 3],
    ) -> u64 {
        let [a, b, c] = operands.map(Number::unpack::<F>);
        let exact = match operation {
            Arithmetic::Add => a.add(b, self.rounding),
            Arithmetic::Multiply => a.multiply(b),
            Arithmetic::Divide => a.divide(b, self.flags),
            Arithmetic::SquareRoot => a.square_root(),
            Arithmetic::MultiplyAdd => a.multiply(b).add(c, self.rounding),
        };
        self.pack::<F>(exact)
    }

    /// Converts between formats.
    pub fn convert<From: Format, To: Format>(&mut self, bits: u64) -> u64 {
        self.pack::<To>(Number::unpack::<From>(bits))
    }

    /// Rounds an integer of up to 64 bits to the format.
    pub fn integer_to_float<F: Format>(&mut self, value: i128) -> u64 {
        if value.unsigned_abs() <= 2 << F::FRACTION_BITS {
            return F::narrow(value as i64 as f64);
        }
        self.pack::<F>(Number::new(value < 0, value.unsigned_abs(), 0))
    }

    /// Rounds to an integer. What falls outside `range` is invalid and becomes its nearer end;
    /// a NaN becomes its upper end.
    pub fn float_to_integer<F: Format>(&mut self, bits: u64, range: RangeInclusive<i128>) -> i128 {
        // C's conversions truncate, as the host's do.
        let (number, whole) = (F::widen(bits), F::widen(bits) as i64);
        if self.rounding == Rounding::TowardZero
            && number.abs() < i64::MAX as f64
            && range.contains(&whole.into())
        {
            *self.flags |= if whole as f64 == number {
                0
            } else {
                flag::INEXACT
            };
            return whole.into();
        }
        let Number {
            negative,
            magnitude,
        } = Number::unpack::<F>(bits);
        let (magnitude, inexact) = match magnitude {
            Zero => (0, false),
            Magnitude::Finite(number) if number.exponent <= 64 => {
                self.round_at(negative, number, 0)
            }
            _ => (i128::MAX as u128, false),
        };
        let sign = if negative && !F::is_nan(bits) { -1 } else { 1 };
        let value = sign * magnitude as i128;
        if !range.contains(&value) {
            *self.flags |= flag::INVALID;
        } else if inexact {
            *self.flags |= flag::INEXACT;
        }
        value.clamp(*range.start(), *range.end())
    }

    fn pack<F: Format>(
        &mut self,
        Number {
            negative,
            magnitude,
        }: Number,
    ) -> u64 {
        let sign = if negative { F::SIGN } else { 0 };
        match magnitude {
            Zero => sign,
            Magnitude::Finite(number) => sign | self.round::<F>(negative, number),
            Infinite => sign | F::INFINITY,
            Nan { invalid } => {
                *self.flags |= if invalid { flag::INVALID } else { 0 };
                F::NAN
            }
        }
    }

    /// The encoding of the rounded magnitude.
    fn round<F: Format>(&mut self, negative: bool, number: Finite) -> u64 {
        // Exponents of the last place: with the full precision, and of the subnormal numbers.
        let unbounded =
            number.exponent + number.significand.ilog2() as i32 - F::FRACTION_BITS as i32;
        let least = 1 - F::BIAS - F::FRACTION_BITS as i32;
        let last_place = unbounded.max(least);
        let (significand, inexact) = self.round_at(negative, number, last_place);
        // The implicit one, and any carry out of the significand, add to the exponent field.
        let encoded = (((last_place - least) as u128) << F::FRACTION_BITS) + significand;
        if encoded >= F::INFINITY.into() {
            *self.flags |= flag::OVERFLOW | flag::INEXACT;
            let stays_finite = !self.rounds_up(negative, false, 3);
            return F::INFINITY - u64::from(stays_finite);
        }
        if inexact {
            *self.flags |= flag::INEXACT;
            if unbounded < least {
                let carry = self.round_at(negative, number, unbounded).0 >> (F::FRACTION_BITS + 1);
                if unbounded + (carry as i32) < least {
                    *self.flags |= flag::UNDERFLOW;
                }
            }
        }
        encoded as u64
    }

    /// The number in units of `2^last_place`, rounded, and whether that changed it.
    fn round_at(&self, negative: bool, number: Finite, last_place: i32) -> (u128, bool) {
        let quarters = match last_place - 2 - number.exponent {
            shift @ 0.. => shift_sticky(number.significand, shift),
            shift => number.significand << -shift,
        };
        let (whole, rest) = (quarters >> 2, quarters as u8 & 3);
        let up = self.rounds_up(negative, whole & 1 == 1, rest);
        (whole + u128::from(up), rest != 0)
    }

    /// Whether a magnitude grows, given what is cut off: nothing (0), less than a half (1),
    /// a half (2) or more (3).
    fn rounds_up(&self, negative: bool, odd: bool, rest: u8) -> bool {
        match self.rounding {
            Rounding::NearestEven => rest > 2 || rest == 2 && odd,
            Rounding::NearestAway => rest >= 2,
            Rounding::TowardZero => false,
            Rounding::Down => rest != 0 && negative,
            Rounding::Up => rest != 0 && !negative,
        }
    }
}
