//! A value at run time: its bits, which of them are undefined, and where it came from.
//!
//! Copying an undefined value, or computing with it, is harmless: C programs do it to padding and
//! bit-fields, and optimised code does it speculatively. So undefined bits travel with the value,
//! and only a use that matters is an error.

use callpipe_core::{Diagnostic, Name, Origin};
use callpipe_ir::undefined::{Arithmetic, Masks};
use callpipe_ir::{Op, Type, evaluate};

use crate::objects::ObjectId;

#[derive(Clone, Copy, Default)]
pub struct Datum {
    /// In the form of [`callpipe_ir::Constant::Number`].
    pub bits: i128,
    /// The undefined bits, sign-extended like `bits`. For a 128-bit type, all or none.
    pub undefined: i64,
    pub source: Source,
}

/// The object that a pointer belongs to, or why a value is undefined.
#[derive(Clone, Copy, Default)]
pub enum Source {
    #[default]
    Unknown,
    Object(ObjectId),
    Variable(Option<Name>),
    Read(Origin),
    Overflow(Origin),
    Unspecified(Origin),
}

impl Datum {
    /// A pointer `bytes` further into the same object.
    pub fn plus(&self, bytes: u32) -> Datum {
        Datum {
            bits: self.bits + i128::from(bytes),
            ..*self
        }
    }

    pub fn number(bits: i128) -> Self {
        Self {
            bits,
            ..Self::default()
        }
    }

    pub fn undefined(source: Source) -> Self {
        Self {
            bits: 0,
            undefined: -1,
            source,
        }
    }

    pub fn object(&self) -> Option<ObjectId> {
        match self.source {
            Source::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The bits, for a use at `origin` that `what` describes and that needs them all.
    #[inline]
    pub fn require(&self, what: &str, origin: Origin) -> Result<i128, Box<Diagnostic>> {
        if self.undefined == 0 {
            Ok(self.bits)
        } else {
            Err(Box::new(self.complain(what, origin)))
        }
    }

    #[cold]
    fn complain(&self, what: &str, origin: Origin) -> Diagnostic {
        let error = |cause: &str| Diagnostic::error(origin, format!("{what} depends on {cause}"));
        match self.source {
            Source::Variable(Some(name)) => error(&format!("the uninitialised variable `{name}`")),
            Source::Read(at) => error("uninitialised memory").note(at, "it is read here"),
            Source::Overflow(at) => error("a signed overflow").note(at, "this overflows"),
            Source::Unspecified(at) => error("an operation with no defined result")
                .note(at, "an operand is out of range here"),
            _ => error("an uninitialised value"),
        }
    }
}

/// Applies an arithmetic operation. `from` and `to` are as for [`evaluate`].
#[inline]
pub fn compute(op: Op, from: Type, to: Type, args: &[Datum], origin: Origin) -> Datum {
    let (a, b) = (&args[0], &args[args.len() - 1]);
    let middle = &args[args.len() / 2];
    let numbers = [a.bits, middle.bits, b.bits];
    let bits = on_host(op, to, numbers).or_else(|| evaluate(op, from, to, &numbers[..args.len()]));
    let Some(bits) = bits else {
        return Datum::undefined(Source::Unspecified(origin));
    };
    if a.undefined | middle.undefined | b.undefined == 0 {
        let source = derived_source(op, a);
        return Datum {
            bits,
            undefined: 0,
            source,
        };
    }
    let arithmetic = Arithmetic {
        op,
        no_signed_wrap: false,
        from,
        to,
    };
    // Optimised code leans on the first two cases, in which the defined bits settle the result.
    let differ = (a.bits ^ b.bits) as i64 & !(a.undefined | b.undefined) != 0;
    let is_zero = |arg: &Datum| arg.bits == 0 && arg.undefined == 0;
    let undefined = match op {
        Op::Eq | Op::Ne if differ => 0,
        Op::Mul if is_zero(a) || is_zero(b) => 0,
        _ => {
            let mut numbers = Numbers(arithmetic, [a.bits, b.bits]);
            let others = middle.undefined | b.undefined;
            let undefined = arithmetic.undefined_bits(&mut numbers, a.undefined, others);
            to.wrap(undefined.into()) as i64
        }
    };
    let source = match args.iter().find(|arg| arg.undefined != 0) {
        Some(cause) if undefined != 0 => cause.source,
        _ => Source::Unknown,
    };
    Datum {
        bits,
        undefined,
        source,
    }
}

/// The commonest arithmetic on floats, for which [`evaluate`] takes many times as long. IEEE 754
/// leaves the host no choice but in a NaN, which this does not give.
#[inline(always)]
pub fn on_host(op: Op, ty: Type, operands: [i128; 3]) -> Option<i128> {
    macro_rules! as_float {
        ($float:ty) => {{
            let [a, middle, b] = operands.map(|bits| <$float>::from_bits(bits as _));
            let result = match op {
                Op::FAdd => a + b,
                Op::FSub => a - b,
                Op::FMul => a * b,
                Op::FDiv => a / b,
                Op::FMulAdd => a.mul_add(middle, b),
                _ => return None,
            };
            (!result.is_nan()).then(|| ty.wrap(result.to_bits().into()))
        }};
    }
    match ty {
        Type::F32 => as_float!(f32),
        Type::F64 => as_float!(f64),
        _ => None,
    }
}

/// A pointer stays with its object through `ptradd`. One that is made from integers may point into any.
#[inline]
pub fn derived_source(op: Op, a: &Datum) -> Source {
    match (op, a.source) {
        (Op::PtrAdd, Source::Object(_)) => a.source,
        _ => Source::Unknown,
    }
}

/// An operation and its operands.
struct Numbers(Arithmetic, [i128; 2]);

impl Masks for Numbers {
    type Mask = i64;

    fn number(&mut self, number: i64) -> i64 {
        number
    }

    fn operand(&mut self, index: usize) -> i64 {
        self.1[index] as i64
    }

    fn apply(&mut self, op: Op, a: i64, b: i64) -> i64 {
        evaluate(op, Type::I64, Type::I64, &[a.into(), b.into()]).map_or(-1, |mask| mask as i64)
    }

    fn in_place_of_first(&mut self, mask: i64) -> i64 {
        let Numbers(Arithmetic { op, from, to, .. }, [_, second]) = *self;
        evaluate(op, from, to, &[mask.into(), second]).map_or(-1, |mask| mask as i64)
    }

    fn all_if_any(&mut self, mask: i64) -> i64 {
        -i64::from(mask != 0)
    }
}

/// `bits`, but if that is a NaN that `op` has computed, with the sign that SSE gives it: that of
/// the first operand that is one, or else minus.
pub fn with_nan_sign(bits: i128, op: Op, (from, to): (Type, Type), args: &[Datum]) -> i128 {
    let is_nan = |ty, bits| evaluate(Op::FUnordered, ty, Type::I32, &[bits, bits]) == Some(1);
    let moves_bits = matches!(op, Op::FNeg | Op::FAbs | Op::FCopySign) || !from.is_float();
    if moves_bits || !is_nan(to, bits) {
        return bits;
    }
    let operand = args.iter().find(|arg| is_nan(from, arg.bits));
    match operand.is_none_or(|arg| arg.bits < 0) {
        true => to.wrap(bits | 1 << (to.bits() - 1)),
        false => bits,
    }
}
