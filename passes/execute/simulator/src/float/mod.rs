//! IEEE 754 arithmetic on bit patterns, with every rounding mode and exact exception flags.
//!
//! Where the standard leaves a choice, this is RISC-V's ("F" extension, "NaN Generation and
//! Propagation" and "Subnormal Arithmetic"): every NaN result is the canonical one, and tininess
//! is detected after rounding. `soft` computes each operation in integers; [`Environment`] tries
//! the host's own arithmetic first, where that is sure to give the same result and flags.

mod soft;

use std::cmp::Ordering;

/// The exception flags, as the bits of `fflags`.
pub mod flag {
    /// The result was rounded.
    pub const INEXACT: u8 = 1;
    /// The result was tiny and inexact.
    pub const UNDERFLOW: u8 = 2;
    /// The result was too large for the format.
    pub const OVERFLOW: u8 = 4;
    /// A finite number other than zero was divided by zero.
    pub const DIVIDE_BY_ZERO: u8 = 8;
    /// The operation has no sensible result.
    pub const INVALID: u8 = 16;
}

/// A rounding mode, numbered as in `frm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// To nearest, ties to even.
    NearestEven,
    /// Towards zero.
    TowardZero,
    /// Towards negative infinity.
    Down,
    /// Towards positive infinity.
    Up,
    /// To nearest, ties away from zero.
    NearestAway,
}

impl Rounding {
    /// The mode with that number, unless the number is reserved.
    #[inline]
    pub fn from_number(number: u8) -> Option<Rounding> {
        Some(match number {
            0 => Rounding::NearestEven,
            1 => Rounding::TowardZero,
            2 => Rounding::Down,
            3 => Rounding::Up,
            4 => Rounding::NearestAway,
            _ => return None,
        })
    }
}

/// A binary interchange format. Values are passed as their bits, zero-extended to 64.
pub trait Format {
    /// The width of the encoding.
    const BITS: u32;
    /// The width of the fraction field.
    const FRACTION_BITS: u32;
    /// The sign bit.
    const SIGN: u64 = 1 << (Self::BITS - 1);
    /// The least normal number, whose bit is also the significand's implicit one.
    const MIN_NORMAL: u64 = 1 << Self::FRACTION_BITS;
    /// Positive infinity.
    const INFINITY: u64 = Self::SIGN - Self::MIN_NORMAL;
    /// The canonical NaN.
    const NAN: u64 = Self::INFINITY | Self::MIN_NORMAL >> 1;
    /// What is added to an exponent to encode it.
    const BIAS: i32 = (1 << (Self::BITS - Self::FRACTION_BITS - 2)) - 1;

    /// The host's result, rounded to nearest even.
    fn on_host(operation: Arithmetic, operands: [u64; 3]) -> u64;

    /// The value with the other sign.
    fn negate(bits: u64) -> u64;

    /// The same number as an `f64`, which holds every value of both formats.
    fn widen(bits: u64) -> f64;

    /// The bits of a number that the format holds exactly.
    fn narrow(number: f64) -> u64;

    /// Whether the value is a NaN.
    #[inline]
    fn is_nan(bits: u64) -> bool {
        bits & !Self::SIGN > Self::INFINITY
    }

    /// Whether the value is a signalling NaN.
    #[inline]
    fn is_signalling(bits: u64) -> bool {
        Self::is_nan(bits) && bits & Self::NAN != Self::NAN
    }

    /// The one bit that `fclass` sets, from negative infinity (0) to quiet NaN (9).
    fn classify(bits: u64) -> u64 {
        let steps_from_zero = match bits & !Self::SIGN {
            _ if Self::is_nan(bits) => return 1 << (9 - u32::from(Self::is_signalling(bits))),
            0 => 0,
            magnitude if magnitude < Self::MIN_NORMAL => 1,
            magnitude if magnitude < Self::INFINITY => 2,
            _ => 3,
        };
        match bits & Self::SIGN {
            0 => 1 << (4 + steps_from_zero),
            _ => 1 << (3 - steps_from_zero),
        }
    }
}

macro_rules! host_format {
    ($(#[$doc:meta])* $name:ident, $host:ident, $bits:ident) => {
        $(#[$doc])*
        pub enum $name {}

        impl Format for $name {
            const BITS: u32 = $bits::BITS;
            const FRACTION_BITS: u32 = $host::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn on_host(operation: Arithmetic, operands: [u64; 3]) -> u64 {
                let operand = |index: usize| $host::from_bits(operands[index] as $bits);
                let (a, b, c) = (operand(0), operand(1), operand(2));
                let result = match operation {
                    Arithmetic::Add => a + b,
                    Arithmetic::Multiply => a * b,
                    Arithmetic::Divide => a / b,
                    Arithmetic::SquareRoot => a.sqrt(),
                    Arithmetic::MultiplyAdd => a.mul_add(b, c),
                };
                result.to_bits().into()
            }

            // As the host's operation, this merges with the arithmetic that uses it.
            #[inline(always)]
            fn negate(bits: u64) -> u64 {
                (-$host::from_bits(bits as $bits)).to_bits().into()
            }

            #[inline]
            fn widen(bits: u64) -> f64 {
                $host::from_bits(bits as $bits).into()
            }

            #[inline]
            fn narrow(number: f64) -> u64 {
                (number as $host).to_bits().into()
            }
        }
    };
}

host_format!(
    /// binary32, C's `float`.
    Single, f32, u32
);
host_format!(
    /// binary64, C's `double`.
    Double, f64, u64
);

/// An operation that rounds its exact result once. Operands that it does not need are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// `a + b`. To subtract, flip the sign of `b`.
    Add,
    /// `a * b`.
    Multiply,
    /// `a / b`.
    Divide,
    /// The square root of `a`.
    SquareRoot,
    /// `a * b + c`.
    MultiplyAdd,
}

/// The rounding mode of an operation, and the flags that it adds to.
#[derive(Debug)]
pub struct Environment<'a> {
    /// How inexact results are rounded.
    pub rounding: Rounding,
    /// The exceptions so far.
    pub flags: &'a mut u8,
}

impl Environment<'_> {
    /// The correctly rounded result of an operation.
    pub fn compute<F: Format>(&mut self, operation: Arithmetic, operands: [u64; 3]) -> u64 {
        self.compute_on_host::<F>(operation, operands)
            .or_else(|| self.exact_zero::<F>(operation, operands))
            .unwrap_or_else(|| self.compute_in_integers::<F>(operation, operands))
    }

    /// The host's result, if it is sure to be right and to raise no new flag.
    #[inline(always)]
    pub(crate) fn compute_on_host<F: Format>(
        &self,
        operation: Arithmetic,
        operands: [u64; 3],
    ) -> Option<u64> {
        if !Self::suits_host(self.rounding as u8, *self.flags) {
            return None;
        }
        Self::ordinary_result::<F>(operation, operands)
    }

    /// Whether the host's arithmetic will do with this `frm` and these flags. The host does not tell
    /// whether it rounded, but that stops mattering once the sticky inexact flag is set, as it soon
    /// is in any program.
    #[inline(always)]
    pub(crate) fn suits_host(rounding: u8, flags: u8) -> bool {
        rounding == Rounding::NearestEven as u8 && flags & flag::INEXACT != 0
    }

    /// The host's result, if it is finite and at least twice the least normal number. No exception
    /// but inexactness can come with that.
    #[inline(always)]
    pub(crate) fn ordinary_result<F: Format>(
        operation: Arithmetic,
        operands: [u64; 3],
    ) -> Option<u64> {
        let result = F::on_host(operation, operands);
        // The 31 bits below the sign hold the exponent, and need no wide constants.
        let top = |bits: u64| ((bits >> (F::BITS - 32)) as u32) << 1;
        let ordinary = top(2 * F::MIN_NORMAL)..top(F::INFINITY);
        ordinary.contains(&top(result)).then_some(result)
    }

    /// The host's result, if it is a zero that no rounding has made.
    fn exact_zero<F: Format>(&self, operation: Arithmetic, operands: [u64; 3]) -> Option<u64> {
        let is_zero = |bits: u64| bits & !F::SIGN == 0;
        let is_exact = operation == Arithmetic::Add || is_zero(operands[0]) || is_zero(operands[1]);
        (is_exact && self.rounding == Rounding::NearestEven)
            .then(|| F::on_host(operation, operands))
            .filter(|&result| is_zero(result))
    }

    /// The order of two numbers. A NaN has none, and is invalid if it signals or `quiet` is false.
    #[inline]
    pub fn compare<F: Format>(&mut self, a: u64, b: u64, quiet: bool) -> Option<Ordering> {
        let order = F::widen(a).partial_cmp(&F::widen(b));
        if order.is_none() && (!quiet || F::is_signalling(a) || F::is_signalling(b)) {
            *self.flags |= flag::INVALID;
        }
        order
    }

    /// The lesser or greater number: `minimumNumber` and `maximumNumber` of IEEE 754-2019.
    pub fn extreme<F: Format>(&mut self, a: u64, b: u64, wanted: Ordering) -> u64 {
        match self.compare::<F>(a, b, true) {
            None if !F::is_nan(a) => a,
            None if !F::is_nan(b) => b,
            None => F::NAN,
            // Equal numbers differ at most in the sign of zero, and -0 is the lesser.
            Some(Ordering::Equal) if wanted == Ordering::Less => a | b,
            Some(Ordering::Equal) => a & b,
            Some(order) if order == wanted => a,
            Some(_) => b,
        }
    }
}
