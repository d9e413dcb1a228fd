//! The instructions of the F and D extensions, in terms of [`crate::float`].

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use callpipe_riscv::isa::DYNAMIC_ROUNDING;

use super::{Bus, Hart, Operands};
use crate::float::{Arithmetic, Double, Environment, Format, Rounding, Single};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    /// The size in bytes.
    pub const fn size(self) -> u8 {
        match self {
            Precision::Single => 4,
            Precision::Double => 8,
        }
    }

    /// The ones above a value in its register.
    pub const fn nan_box(self) -> u64 {
        u64::MAX.unbounded_shl(8 * self.size() as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntegerType {
    I32,
    U32,
    I64,
    U64,
}

impl IntegerType {
    fn range(self) -> RangeInclusive<i128> {
        match self {
            IntegerType::I32 => i32::MIN.into()..=i32::MAX.into(),
            IntegerType::U32 => 0..=u32::MAX.into(),
            IntegerType::I64 => i64::MIN.into()..=i64::MAX.into(),
            IntegerType::U64 => 0..=u64::MAX.into(),
        }
    }

    fn value_of(self, register: u64) -> i128 {
        match self {
            IntegerType::I32 => (register as i32).into(),
            IntegerType::U32 => (register as u32).into(),
            IntegerType::I64 => (register as i64).into(),
            IntegerType::U64 => register.into(),
        }
    }

    /// Whether it has 32 bits. Such a result is sign-extended even if it is unsigned.
    pub fn is_word(self) -> bool {
        matches!(self, IntegerType::I32 | IntegerType::U32)
    }
}

/// How the result's sign comes from that of `rs2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SignSource {
    Same,
    Opposite,
    /// Combined with the sign of `rs1`.
    Product,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOperation {
    Add,
    Subtract,
    Multiply,
    Divide,
    SquareRoot,
    MultiplyAdd {
        negate_product: bool,
        negate_addend: bool,
    },
    InjectSign(SignSource),
    Extreme(Ordering),
    Equal,
    Less,
    LessOrEqual,
    Classify,
    ToInteger(IntegerType),
    FromInteger(IntegerType),
    FromOtherPrecision,
    ToBits,
    FromBits,
}

impl FloatOperation {
    /// Whether `rd` is an integer register.
    pub const fn makes_integer(self) -> bool {
        use FloatOperation::*;
        matches!(
            self,
            Equal | Less | LessOrEqual | Classify | ToInteger(_) | ToBits
        )
    }

    /// How many of `rs1`, `rs2` and `rs3` it reads from the floating-point registers.
    pub const fn float_sources(self) -> usize {
        use FloatOperation::*;
        match self {
            FromInteger(_) | FromBits => 0,
            SquareRoot | Classify | ToInteger(_) | FromOtherPrecision | ToBits => 1,
            MultiplyAdd { .. } => 3,
            _ => 2,
        }
    }

    /// Whether the instruction has a rounding mode.
    pub const fn rounds(self) -> bool {
        use FloatOperation::*;
        !matches!(
            self,
            InjectSign(_) | Extreme(_) | Equal | Less | LessOrEqual | Classify | ToBits | FromBits
        )
    }
}

#[inline(always)]
fn compute<F: Format, B: Bus>(
    environment: &mut Environment,
    operation: Arithmetic,
    operands: [u64; 3],
) -> Option<u64> {
    if B::IS_QUICK {
        Environment::ordinary_result::<F>(operation, operands)
    } else {
        Some(environment.compute::<F>(operation, operands))
    }
}

/// The value in a register. One that is not properly boxed counts as the canonical NaN.
#[inline(always)]
pub(super) fn unbox<F: Format>(register: u64) -> u64 {
    let nan_box = u64::MAX.unbounded_shl(F::BITS);
    if register & nan_box == nan_box {
        register & !nan_box
    } else {
        F::NAN
    }
}

impl Hart {
    /// Executes the operation, or returns `None` if its rounding mode is a reserved one; with a
    /// quick bus, also if the host's arithmetic will not do.
    #[inline(always)]
    pub(super) fn execute_float<B: Bus>(
        &mut self,
        operation: FloatOperation,
        precision: Precision,
        operands: Operands,
        bus: &B,
    ) -> Option<()> {
        let result = match precision {
            Precision::Single => self.float_result::<Single, Double, B>(operation, operands, bus),
            Precision::Double => self.float_result::<Double, Single, B>(operation, operands, bus),
        }?;
        if operation.makes_integer() {
            *self.x_mut(operands.rd) = result;
        } else {
            *self.f_mut(operands.rd) = result | precision.nan_box();
        }
        Some(())
    }

    #[inline(always)]
    fn float_result<F: Format, Other: Format, B: Bus>(
        &mut self,
        operation: FloatOperation,
        operands: Operands,
        bus: &B,
    ) -> Option<u64> {
        let raw = bus.float(0, *self.f_mut(operands.rs1));
        let integer = bus.integer(0, *self.x_mut(operands.rs1));
        let a = unbox::<F>(raw);
        let b = unbox::<F>(bus.float(1, *self.f_mut(operands.rs2)));
        let c = unbox::<F>(bus.float(2, *self.f_mut(operands.rs3)));
        let rounding = match operands.rounding {
            _ if !operation.rounds() => Rounding::NearestEven,
            DYNAMIC_ROUNDING => Rounding::from_number(self.rounding)?,
            number => Rounding::from_number(number)?,
        };
        let mut environment = Environment {
            rounding,
            flags: &mut self.flags,
        };
        let negated = |value: u64, negate: bool| if negate { F::negate(value) } else { value };
        let extended = |value: u64, word: bool| if word { value as i32 as u64 } else { value };
        use FloatOperation as Op;
        Some(match operation {
            Op::Add => compute::<F, B>(&mut environment, Arithmetic::Add, [a, b, 0])?,
            Op::Subtract => {
                compute::<F, B>(&mut environment, Arithmetic::Add, [a, negated(b, true), 0])?
            }
            Op::Multiply => compute::<F, B>(&mut environment, Arithmetic::Multiply, [a, b, 0])?,
            Op::Divide => compute::<F, B>(&mut environment, Arithmetic::Divide, [a, b, 0])?,
            Op::SquareRoot => compute::<F, B>(&mut environment, Arithmetic::SquareRoot, [a, 0, 0])?,
            Op::MultiplyAdd {
                negate_product,
                negate_addend,
            } => {
                let operands = [negated(a, negate_product), b, negated(c, negate_addend)];
                compute::<F, B>(&mut environment, Arithmetic::MultiplyAdd, operands)?
            }
            Op::InjectSign(SignSource::Same) => a & !F::SIGN | b & F::SIGN,
            Op::InjectSign(SignSource::Opposite) => a & !F::SIGN | !b & F::SIGN,
            Op::InjectSign(SignSource::Product) => a ^ b & F::SIGN,
            Op::Extreme(wanted) => environment.extreme::<F>(a, b, wanted),
            Op::Equal => environment
                .compare::<F>(a, b, true)
                .is_some_and(Ordering::is_eq)
                .into(),
            Op::Less => environment
                .compare::<F>(a, b, false)
                .is_some_and(Ordering::is_lt)
                .into(),
            Op::LessOrEqual => environment
                .compare::<F>(a, b, false)
                .is_some_and(Ordering::is_le)
                .into(),
            Op::Classify => F::classify(a),
            Op::ToInteger(to) => extended(
                environment.float_to_integer::<F>(a, to.range()) as u64,
                to.is_word(),
            ),
            Op::FromInteger(from) => environment.integer_to_float::<F>(from.value_of(integer)),
            Op::FromOtherPrecision => environment.convert::<Other, F>(unbox::<Other>(raw)),
            // Moves carry bits, and do not look at the box.
            Op::ToBits => extended(raw, F::BITS == 32),
            Op::FromBits => integer,
        })
    }
}
