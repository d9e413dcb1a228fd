//! The intrinsics that compute one number from others.

use callpipe_ir::{self as ir, Op, Value};

use super::Body;
use crate::read::types::{Scalar, container};

/// These are the functions of `<math.h>` with the same names, and of one argument.
const LIBRARY: &str = "acos asin atan ceil cos cosh exp exp10 exp2 floor log log10 log2 nearbyint \
    rint round sin sinh tan tanh trunc";

/// The other functions of the library that instructions and intrinsics become.
const OTHERS: &str = "atan2 fma fmax fmin fmod frexp ldexp llrint llround lrint lround memcpy \
    memmove memset pow sqrt";

/// Whether the translation of a function may add a call of this name.
pub fn may_call(name: &str) -> bool {
    let mut stems = LIBRARY.split(' ').chain(OTHERS.split(' '));
    stems.any(|stem| matches!(name.strip_prefix(stem), Some("" | "f" | "l" | "f128")))
}

impl Body<'_, '_> {
    /// The intrinsic `name`, whose first operand is a `from` and whose result is a `to`.
    pub(super) fn numeric(
        &mut self,
        name: &str,
        from: Scalar,
        to: Scalar,
        args: &[Value],
    ) -> Option<Value> {
        let is_alike = |&arg: &Value| self.builder.type_of(arg) == from.container();
        let has_other_operand =
            ["abs", "ctlz", "cttz", "ldexp", "powi", "is.fpclass"].contains(&name);
        if !has_other_operand && !args.iter().all(is_alike) {
            return None;
        }
        match (from, to) {
            (Scalar::Int(bits), Scalar::Int(_)) => self.of_integers(name, bits, to, args),
            (Scalar::Float(ty), Scalar::Float(_)) => self.of_floats(name, ty, args),
            (Scalar::Float(ty), Scalar::Int(bits)) => self.float_to_integer(name, ty, bits, args),
            _ => None,
        }
    }

    fn of_integers(&mut self, name: &str, bits: u32, to: Scalar, args: &[Value]) -> Option<Value> {
        let scalar = Scalar::Int(bits);
        let (zero, ones) = (self.number(scalar, 0), self.number(scalar, -1));
        Some(match (name, args) {
            ("smax" | "smin" | "umax" | "umin", &[a, b]) => {
                let op = match name {
                    "smax" => Op::SGt,
                    "smin" => Op::SLt,
                    "umax" => Op::UGt,
                    _ => Op::ULt,
                };
                let is_first = self.integer(op, bits, a, b);
                self.choose(is_first, a, b)
            }
            ("scmp" | "ucmp", &[a, b]) => {
                let op = if name == "scmp" { Op::SLt } else { Op::ULt };
                let (less, more) = (self.integer(op, bits, a, b), self.integer(op, bits, b, a));
                let order = self.builder.binary(Op::Sub, more, less);
                self.resize(order, 32, to.bits(), true)
            }
            ("abs", &[a, _]) => {
                let is_negative = self.integer(Op::SLt, bits, a, zero);
                let negated = self.integer(Op::Sub, bits, zero, a);
                self.choose(is_negative, negated, a)
            }
            ("uadd.sat" | "usub.sat" | "sadd.sat" | "ssub.sat", &[a, b]) => {
                let (result, has_overflowed) = self.overflowing(&name[..4], bits, a, b)?;
                let limit = match name {
                    "uadd.sat" => ones,
                    "usub.sat" => zero,
                    _ => {
                        let least = 1 << (bits - 1);
                        let [least, most] = [least, !least].map(|it| self.number(scalar, it));
                        let is_negative = self.integer(Op::SLt, bits, a, zero);
                        self.choose(is_negative, least, most)
                    }
                };
                self.choose(has_overflowed, limit, result)
            }
            ("ctpop", &[a]) => self.count(Op::Popcount, a),
            ("ctlz" | "cttz", &[a, zero_is_poison]) => {
                let mut count = self.count(if name == "ctlz" { Op::Clz } else { Op::Ctz }, a);
                if name == "ctlz" && bits < container(bits).bits() {
                    count =
                        (self.builder).binary_with(Op::Sub, count, container(bits).bits() - bits);
                }
                if self.builder.as_number(zero_is_poison)? != 0 {
                    return Some(count);
                }
                let width = self.number(scalar, bits.into());
                let is_zero = self.builder.binary(Op::Eq, a, zero);
                self.choose(is_zero, width, count)
            }
            ("bswap" | "bitreverse", &[a]) => {
                let mut reversed = self.swap_bytes(a);
                if name == "bitreverse" {
                    for (distance, divisor) in [(4, 17), (2, 5), (1, 3)] {
                        // These are 0x0f0f…, 0x3333… and 0x5555….
                        let mask = (u128::MAX / divisor) as i128;
                        let low = self.builder.binary_with(Op::And, reversed, mask);
                        let low = self.builder.binary_with(Op::Shl, low, distance);
                        let high = self.builder.binary_with(Op::LShr, reversed, distance);
                        let high = self.builder.binary_with(Op::And, high, mask);
                        reversed = self.builder.binary(Op::Or, low, high);
                    }
                }
                self.shift(Op::LShr, reversed, container(bits).bits() - bits)
            }
            ("fshl" | "fshr", &[high, low, amount]) => {
                self.funnel_shift(name == "fshl", bits, [high, low], amount)
            }
            _ => return None,
        })
    }

    fn halves(&mut self, value: Value) -> [Value; 2] {
        let high = self.builder.binary_with(Op::LShr, value, 64);
        [value, high].map(|half| self.builder.resize(half, ir::Type::I64, false))
    }

    /// `clz`, `ctz` or `popcount` of a whole container, which ours lack for `i128`.
    fn count(&mut self, op: Op, value: Value) -> Value {
        if self.builder.type_of(value) != ir::Type::I128 {
            return self.builder.op(op, &[value]);
        }
        let [low, high] = self.halves(value);
        let halves = if op == Op::Clz {
            [high, low]
        } else {
            [low, high]
        };
        let [near, far] = halves.map(|half| self.builder.op(op, &[half]));
        let count = if op == Op::Popcount {
            self.builder.binary(Op::Add, near, far)
        } else {
            let beyond = self.builder.binary_with(Op::Add, far, 64);
            let is_found = self.builder.binary_with(Op::Ne, halves[0], 0);
            self.choose(is_found, near, beyond)
        };
        self.builder.resize(count, ir::Type::I128, false)
    }

    fn swap_bytes(&mut self, value: Value) -> Value {
        if self.builder.type_of(value) != ir::Type::I128 {
            return self.builder.op(Op::ByteSwap, &[value]);
        }
        let [low, high] = self.halves(value);
        let swapped = [high, low].map(|half| self.builder.op(Op::ByteSwap, &[half]));
        self.regroup((&swapped, 64), 0, &[Scalar::Int(128)])[0]
    }

    fn funnel_shift(
        &mut self,
        is_left: bool,
        bits: u32,
        [high, low]: [Value; 2],
        amount: Value,
    ) -> Value {
        let (kept, other, near, far) = match is_left {
            true => (high, low, Op::Shl, Op::LShr),
            false => (low, high, Op::LShr, Op::Shl),
        };
        let ty = container(bits);
        let (kept, other) = if let Some(number) = self.builder.as_number(amount) {
            match (ty.unsigned(number) % u128::from(bits)) as u32 {
                0 => return kept,
                amount => (
                    self.shift(near, kept, amount),
                    self.shift(far, other, bits - amount),
                ),
            }
        } else {
            let amount = match bits.is_power_of_two() {
                true => self.builder.binary_with(Op::And, amount, bits - 1),
                false => self.builder.binary_with(Op::URem, amount, bits),
            };
            // Two steps, since one by the whole width would be poison.
            let most = self.builder.number(ty, bits - 1);
            let rest = self.builder.binary(Op::Sub, most, amount);
            let other = self.shift(far, other, 1);
            (
                self.builder.binary(near, kept, amount),
                self.builder.binary(far, other, rest),
            )
        };
        let joined = self.builder.binary(Op::Or, kept, other);
        self.wrap(joined, bits)
    }

    /// The result of `sadd`, `umul` or their like, and whether it has overflowed.
    pub(super) fn overflowing(
        &mut self,
        name: &str,
        bits: u32,
        a: Value,
        b: Value,
    ) -> Option<(Value, Value)> {
        let (sign, op) = name.split_at_checked(1)?;
        let op = Op::from_name(op).filter(|op| matches!(op, Op::Add | Op::Sub | Op::Mul))?;
        let (result, zero) = (
            self.integer(op, bits, a, b),
            self.number(Scalar::Int(bits), 0),
        );
        let is_signed = sign == "s";
        let has_overflowed = match (is_signed, op) {
            (false, Op::Add) => self.integer(Op::ULt, bits, result, a),
            (false, Op::Sub) => self.integer(Op::ULt, bits, a, b),
            (true, Op::Add | Op::Sub) => {
                let went_down = self.integer(Op::SLt, bits, result, a);
                let should =
                    self.integer(if op == Op::Add { Op::SLt } else { Op::SGt }, bits, b, zero);
                self.builder.binary(Op::Xor, went_down, should)
            }
            _ if bits == 64 => {
                let op = if is_signed {
                    Op::SMulHigh
                } else {
                    Op::UMulHigh
                };
                let high = self.builder.binary(op, a, b);
                let expected = if is_signed {
                    self.shift(Op::AShr, result, 63)
                } else {
                    zero
                };
                self.builder.binary(Op::Ne, high, expected)
            }
            _ if bits < 64 => {
                let wide = container(2 * bits).bits();
                let [a, b, kept] = [a, b, result].map(|it| self.resize(it, bits, wide, is_signed));
                let exact = self.builder.binary(Op::Mul, a, b);
                self.builder.binary(Op::Ne, exact, kept)
            }
            _ => self.product_overflows(bits, is_signed, [a, b]),
        };
        Some((result, has_overflowed))
    }

    /// For factors that no type is twice as wide as: whether one magnitude is more than the largest
    /// allowed product over the other.
    fn product_overflows(&mut self, bits: u32, is_signed: bool, mut factors: [Value; 2]) -> Value {
        let scalar = Scalar::Int(bits);
        let (zero, one) = (self.number(scalar, 0), self.number(scalar, 1));
        let mut limit = self.number(scalar, -1);
        if is_signed {
            let signs = self.builder.binary(Op::Xor, factors[0], factors[1]);
            let is_negative = self.shift(Op::LShr, signs, bits - 1);
            let most = self.number(scalar, !(1 << (bits - 1)));
            limit = self.builder.binary(Op::Add, most, is_negative);
            factors = factors.map(|it| {
                self.of_integers("abs", bits, scalar, &[it, zero])
                    .unwrap_or(it)
            });
        }
        let factors = factors.map(|factor| self.builder.op(Op::Freeze, &[factor]));
        let is_some = self.builder.binary(Op::Ne, factors[0], zero);
        let divisor = self.choose(is_some, factors[0], one);
        let allowed = self.builder.binary(Op::UDiv, limit, divisor);
        let is_more = self.builder.binary(Op::UGt, factors[1], allowed);
        self.builder.binary(Op::And, is_some, is_more)
    }

    fn of_floats(&mut self, name: &str, ty: ir::Type, args: &[Value]) -> Option<Value> {
        let platform = self.unit.platform;
        let is_int = |this: &Self, value| this.builder.type_of(value) == ir::Type::I32;
        Some(match (name, args) {
            ("fabs", [_]) => self.builder.op(Op::FAbs, args),
            ("copysign", [_, _]) => self.builder.op(Op::FCopySign, args),
            ("sqrt", [_]) if platform.sqrt_types.contains(&ty) => self.builder.op(Op::FSqrt, args),
            ("fma" | "fmuladd", [_, _, _]) if platform.fma_types.contains(&ty) => {
                self.builder.op(Op::FMulAdd, args)
            }
            ("fmuladd", &[a, b, c]) => {
                let product = self.builder.binary(Op::FMul, a, b);
                self.builder.binary(Op::FAdd, product, c)
            }
            ("sqrt", [_]) | ("pow" | "atan2", [_, _]) | ("fma", [_, _, _]) => {
                self.call_math(name, args, ty)
            }
            (_, [_]) if LIBRARY.split(' ').any(|known| known == name) => {
                self.call_math(name, args, ty)
            }
            ("maxnum" | "maximumnum", [_, _]) => self.call_math("fmax", args, ty),
            ("minnum" | "minimumnum", [_, _]) => self.call_math("fmin", args, ty),
            // LLVM assumes the usual rounding mode, in which these are the same.
            ("roundeven", [_]) => self.call_math("nearbyint", args, ty),
            ("ldexp", &[_, exponent]) if is_int(self, exponent) => self.call_math(name, args, ty),
            ("powi", &[base, exponent]) if is_int(self, exponent) => {
                // A `float` cannot hold every exponent, and its last bit decides the sign.
                let wide = if ty == ir::Type::F32 {
                    ir::Type::F64
                } else {
                    ty
                };
                let (base, exponent) = (
                    self.as_float(base, wide),
                    self.builder.convert(Op::SToF, wide, exponent),
                );
                let power = self.call_math("pow", &[base, exponent], wide);
                self.as_float(power, ty)
            }
            ("maximum" | "minimum", &[a, b]) => {
                let (op, on_signs) = if name == "maximum" {
                    (Op::FGt, Op::And)
                } else {
                    (Op::FLt, Op::Or)
                };
                let is_first = self.builder.binary(op, a, b);
                let chosen = self.choose(is_first, a, b);
                // Equal numbers differ at most in the sign of a zero.
                let [x, y] = [a, b].map(|it| self.as_integer(it));
                let joined = self.builder.binary(on_signs, x, y);
                let joined = self.with_bits(Scalar::Float(ty), joined);
                let is_equal = self.builder.binary(Op::FEq, a, b);
                let chosen = self.choose(is_equal, joined, chosen);
                let [has_nan, nan] =
                    [Op::FUnordered, Op::FAdd].map(|op| self.builder.binary(op, a, b));
                self.choose(has_nan, nan, chosen)
            }
            _ => return None,
        })
    }

    fn as_float(&mut self, value: Value, ty: ir::Type) -> Value {
        match self.builder.type_of(value) == ty {
            true => value,
            false => self.builder.convert(Op::FConvert, ty, value),
        }
    }

    fn float_to_integer(
        &mut self,
        name: &str,
        ty: ir::Type,
        bits: u32,
        args: &[Value],
    ) -> Option<Value> {
        match (name, args) {
            ("lround" | "llround" | "lrint" | "llrint", [_]) => {
                let long = self.call_math(name, args, ir::Type::I64);
                Some(self.resize(long, 64, bits, true))
            }
            ("fptosi.sat" | "fptoui.sat", &[value]) => self.saturate(&name[..6], ty, bits, value),
            ("is.fpclass", &[value, classes]) => {
                let classes = self.builder.as_number(classes)?;
                Some(self.is_of_class(value, ty, classes))
            }
            _ => None,
        }
    }

    /// A conversion that gives the nearest integer in range, and 0 for a NaN.
    fn saturate(&mut self, opcode: &str, ty: ir::Type, bits: u32, value: Value) -> Option<Value> {
        let scalar = Scalar::Int(bits);
        let (least, magnitude) = match opcode {
            "fptosi" => (1 << (bits - 1), bits - 1),
            _ => (0, bits),
        };
        let (_, fraction, bias) = float_format(ty);
        // The first power of two that is out of range, or infinity.
        let exponent = (bias + i128::from(magnitude)).min(2 * bias + 1);
        let above = self
            .builder
            .number(ty, exponent << fraction | leading_bit(ty));
        let below = match least {
            0 => self.builder.number(ty, 0),
            _ => self.builder.op(Op::FNeg, &[above]),
        };
        let mut result = self.convert(opcode, value, (Scalar::Float(ty), scalar))?;
        let cases = [
            (Op::FLe, below, least),
            (Op::FGe, above, !least),
            (Op::FUnordered, value, 0),
        ];
        for (op, bound, number) in cases {
            let (is_it, number) = (
                self.builder.binary(op, value, bound),
                self.number(scalar, number),
            );
            result = self.choose(is_it, number, result);
        }
        Some(result)
    }

    /// Whether `value` is in any of the classes that the bits of `classes` stand for.
    fn is_of_class(&mut self, value: Value, ty: ir::Type, classes: i128) -> Value {
        let (sign, fraction, bias) = float_format(ty);
        let infinity = (2 * bias + 1) << fraction | leading_bit(ty);
        let quiet = infinity | 1 << (fraction - 1 - u32::from(ty == ir::Type::F80));
        // Zeros, subnormal numbers, normal ones and infinities are each a range of magnitudes.
        let bounds = [0, 1, 1 << fraction, infinity, infinity + 1];
        let mut ranges = vec![
            (0, infinity + 1, quiet - 1, None),
            (1, quiet, !(-1 << sign), None),
        ];
        for (class, pair) in (0..).zip(bounds.windows(2)) {
            ranges.push((5 - class, pair[0], pair[1] - 1, Some(1 << sign)));
            ranges.push((6 + class, pair[0], pair[1] - 1, Some(0)));
        }
        let bits = self.as_integer(value);
        let magnitude = self.wrap(bits, sign);
        let mut result = self.builder.number(ir::Type::I32, 0);
        for (class, low, high, sign) in ranges {
            if classes >> class & 1 != 0 {
                let tested = if sign.is_some() { bits } else { magnitude };
                let distance = self
                    .builder
                    .binary_with(Op::Sub, tested, low | sign.unwrap_or(0));
                let is_within = self.builder.binary_with(Op::ULe, distance, high - low);
                result = self.builder.binary(Op::Or, result, is_within);
            }
        }
        result
    }
}

/// The position of a float's sign, that of its exponent, and the exponent's bias.
fn float_format(ty: ir::Type) -> (u32, u32, i128) {
    match ty {
        ir::Type::F32 => (31, 23, 127),
        ir::Type::F64 => (63, 52, 1023),
        ir::Type::F80 => (79, 64, 16383),
        _ => (127, 112, 16383),
    }
}

/// The bit before the binary point, which only the x87's format stores.
fn leading_bit(ty: ir::Type) -> i128 {
    i128::from(ty == ir::Type::F80) << 63
}
