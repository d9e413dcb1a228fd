//! Floating-point constants in the target's formats, computed in software so that the host does
//! not matter.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float as _, FloatConvert, Round, Status, StatusAnd};

use crate::operator::BinaryOp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Single,
    Double,
    /// The x87's 80 bits, padded to 16 bytes.
    Extended,
    Quad,
}

/// Evaluates `$body` with `$float` naming the software type for `$format`.
macro_rules! with_format {
    ($format:expr, $float:ident => $body:expr) => {
        match $format {
            Format::Single => {
                type $float = Single;
                $body
            }
            Format::Double => {
                type $float = Double;
                $body
            }
            Format::Extended => {
                type $float = X87DoubleExtended;
                $body
            }
            Format::Quad => {
                type $float = Quad;
                $body
            }
        }
    };
}

impl Format {
    pub fn of(ty: callpipe_ir::Type) -> Self {
        match ty {
            callpipe_ir::Type::F32 => Self::Single,
            callpipe_ir::Type::F64 => Self::Double,
            callpipe_ir::Type::F80 => Self::Extended,
            _ => Self::Quad,
        }
    }

    pub fn ir_type(self) -> callpipe_ir::Type {
        match self {
            Self::Single => callpipe_ir::Type::F32,
            Self::Double => callpipe_ir::Type::F64,
            Self::Extended => callpipe_ir::Type::F80,
            Self::Quad => callpipe_ir::Type::F128,
        }
    }

    pub fn size(self) -> u32 {
        self.ir_type().bytes()
    }

    /// The number of bits in the significand, with the leading one.
    pub fn precision(self) -> i32 {
        with_format!(self, F => F::PRECISION as i32)
    }

    /// The exponent of the largest finite number.
    pub fn max_exponent(self) -> i32 {
        with_format!(self, F => F::MAX_EXP)
    }

    pub fn sign_bit(self) -> u128 {
        1 << with_format!(self, F => F::BITS - 1)
    }

    /// Rounds a decimal or hexadecimal constant that has no suffix.
    pub fn parse(self, text: &str) -> Option<Float> {
        let bits = with_format!(self, F => F::from_str_r(text, Round::NearestTiesToEven).ok()?.value.to_bits());
        Some(self.with_bits(bits))
    }

    pub fn with_bits(self, bits: u128) -> Float {
        Float { format: self, bits }
    }

    pub fn round_integer(self, value: i128, signed: bool) -> StatusAnd<Float> {
        with_format!(self, F => {
            let rounded = if signed { F::from_i128(value) } else { F::from_u128(value as u128) };
            rounded.map(|value| self.with_bits(value.to_bits()))
        })
    }

    pub fn infinity(self) -> Float {
        self.with_bits(with_format!(self, F => F::INFINITY.to_bits()))
    }

    pub fn smallest_normal(self) -> Float {
        self.with_bits(with_format!(self, F => F::smallest_normalized().to_bits()))
    }

    pub fn nan(self, payload: u128, signalling: bool) -> Float {
        let payload = Some(payload);
        self.with_bits(with_format!(self, F => if signalling { F::snan(payload) } else { F::qnan(payload) }.to_bits()))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Float {
    pub format: Format,
    pub bits: u128,
}

/// An operation that rounds does so to the nearest, and tells which exceptions it raises.
impl Float {
    pub fn convert(self, format: Format) -> StatusAnd<Float> {
        if format == self.format {
            return Status::OK.and(self);
        }
        with_format!(self.format, From => with_format!(format, To => {
            FloatConvert::<To>::convert(From::from_bits(self.bits), &mut false)
                .map(|value| format.with_bits(value.to_bits()))
        }))
    }

    /// Truncates towards zero. A value out of range gives the nearest one in range, as in gcc.
    pub fn to_integer(self, bits: u32, signed: bool) -> StatusAnd<i128> {
        with_format!(self.format, F => {
            let value = F::from_bits(self.bits);
            if signed {
                value.to_i128(bits as usize)
            } else {
                value.to_u128(bits as usize).map(|number| number as i128)
            }
        })
    }

    pub fn negate(self) -> Float {
        self.format.with_bits(self.bits ^ self.format.sign_bit())
    }

    pub fn is_zero(self) -> bool {
        self.bits & !self.format.sign_bit() == 0
    }

    pub fn compare(self, other: Float) -> Option<Ordering> {
        with_format!(self.format, F => F::from_bits(self.bits).partial_cmp(&F::from_bits(other.bits)))
    }

    pub fn is_nan(self) -> bool {
        self.compare(self).is_none()
    }

    /// The exceptions of a comparison. Only `==` and `!=` let a quiet NaN pass (IEEE 754 5.11).
    pub fn comparison_status(self, op: BinaryOp, other: Float) -> Status {
        let is_invalid = |operand: Float| match op {
            BinaryOp::Equal | BinaryOp::NotEqual => {
                with_format!(operand.format, F => F::from_bits(operand.bits).is_signaling())
            }
            _ => operand.is_nan(),
        };
        if is_invalid(self) || is_invalid(other) {
            Status::INVALID_OP
        } else {
            Status::OK
        }
    }

    /// Adds, subtracts, multiplies or divides.
    pub fn apply(self, op: BinaryOp, other: Float) -> StatusAnd<Float> {
        with_format!(self.format, F => {
            let (left, right) = (F::from_bits(self.bits), F::from_bits(other.bits));
            let result = match op {
                BinaryOp::Add => left + right,
                BinaryOp::Subtract => left - right,
                BinaryOp::Multiply => left * right,
                _ => left / right,
            };
            result.map(|value| self.format.with_bits(value.to_bits()))
        })
    }
}

impl std::fmt::Display for Float {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.format {
            Format::Single => write!(out, "{:?}", f32::from_bits(self.bits as u32)),
            Format::Double => write!(out, "{:?}", f64::from_bits(self.bits as u64)),
            format => with_format!(format, F => F::from_bits(self.bits).fmt(out)),
        }
    }
}
