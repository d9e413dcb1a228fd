//! `float` and `double` in SSE registers, and all conversions that involve a float.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Register};
use callpipe_ir::{Op, Type, Value};
use iced_x86::Mnemonic::{
    self, Addsd, Addss, And, Andps, Cmp, Cvtsd2ss, Cvtsi2sd, Cvtsi2ss, Cvtss2sd, Cvttsd2si,
    Cvttss2si, Divsd, Divss, Movd, Movq, Mulsd, Mulss, Or, Orps, Pshufd, Punpcklqdq, Pxor, Sar,
    Shr, Sqrtsd, Sqrtss, Subsd, Subss, Xorps,
};
use smallvec::smallvec;

use super::compare::comparing;
use super::{Selector, computing, is_sse, size};
use crate::backend::{Address, Arg, Condition, Operation, Shape, Via, fused_mnemonic, memory_move};

/// 2⁶³ as a `float` and as a `double`.
pub const TWO_TO_THE_63: (u64, u64) = (0x5f00_0000, 0x43e0_0000_0000_0000);

fn by_width<T>(ty: Type, (single, double): (T, T)) -> T {
    if ty == Type::F32 { single } else { double }
}

pub fn is_negative(word: Register) -> Operation {
    comparing(Cmp, 8, &[word.into(), 0.into()], Condition::Sign)
}

impl Selector<'_> {
    pub(super) fn float_constant(&mut self, ty: Type, bits: u64) -> Register {
        if bits == 0 {
            return self.compute(Class::Float, computing(Pxor, 8, &[]));
        }
        let from = Address::fixed(self.pooled(bits), Via::Direct);
        self.compute_float(memory_move(Class::Float, size(ty)), ty, size(ty), from)
    }

    fn compute_float(
        &mut self,
        mnemonic: Mnemonic,
        to: Type,
        from: u8,
        arg: impl Into<Arg>,
    ) -> Register {
        let operation = computing(mnemonic, size(to), &[arg.into()]).reading(from);
        self.compute(Class::Float, operation)
    }

    pub(super) fn float_arithmetic(&mut self, op: Op, ty: Type, args: &[Value]) -> Register {
        let (bytes, sign) = (size(ty), 1 << (ty.bits() - 1));
        let masked = |this: &mut Self, mnemonic, value, mask| {
            let (value, mask) = (this.register(value), this.float_constant(ty, mask));
            this.update(mnemonic, bytes, value, mask)
        };
        let (forms, (left, right)) = match op {
            Op::FAdd => ((Addss, Addsd), self.register_first(args[0], args[1])),
            Op::FMul => ((Mulss, Mulsd), self.register_first(args[0], args[1])),
            Op::FSub => ((Subss, Subsd), (args[0], args[1])),
            Op::FDiv => ((Divss, Divsd), (args[0], args[1])),
            Op::FMulAdd => return self.multiply_add(ty, args),
            Op::FNeg => return masked(self, Xorps, args[0], sign),
            Op::FAbs => return masked(self, Andps, args[0], sign - 1),
            Op::FCopySign => {
                let magnitude = masked(self, Andps, args[0], sign - 1);
                let sign = masked(self, Andps, args[1], sign);
                return self.update(Orps, bytes, magnitude, sign);
            }
            _ => {
                let value = self.register_or_memory(args[0]);
                return self.compute_float(by_width(ty, (Sqrtss, Sqrtsd)), ty, bytes, value);
            }
        };
        let (left, right) = (self.register(left), self.register_or_memory(right));
        self.update(by_width(ty, forms), bytes, left, right)
    }

    fn multiply_add(&mut self, ty: Type, args: &[Value]) -> Register {
        let [(a, first), (b, second), (c, third)] =
            [0, 1, 2].map(|index| match self.look_through(args[index]) {
                Some((Op::FNeg, &[negated])) => (negated, true),
                _ => (args[index], false),
            });
        let (a, b) = self.register_first(a, b);
        let (a, b) = (self.register(a).into(), self.register_or_memory(b));
        let c = match b {
            Arg::Memory(_) => self.register(c).into(),
            _ => self.register_or_memory(c),
        };
        let mnemonic = fused_mnemonic(first != second, third, false, ty == Type::F64);
        let operation = Operation::new(Shape::Fused, mnemonic, size(ty), &[a, b, c]);
        self.compute(Class::Float, operation)
    }

    /// The bits of a float in a general register.
    pub(super) fn bits_of(&mut self, ty: Type, float: Register) -> Register {
        self.extend(by_width(ty, (Movd, Movq)), size(ty), size(ty), float)
    }

    pub(super) fn float_of_bits(&mut self, ty: Type, bits: Register) -> Register {
        self.compute_float(by_width(ty, (Movd, Movq)), ty, size(ty), bits)
    }

    pub(super) fn convert(&mut self, op: Op, to: Type, value: Value) -> Parts {
        let from = self.ir.type_of(value);
        if from == Type::F80 || to == Type::F80 {
            return self.x87_convert(op, to, value);
        }
        smallvec![match op {
            Op::Bitcast if is_sse(from) => {
                let float = self.register(value);
                self.bits_of(from, float)
            }
            Op::Bitcast if is_sse(to) => {
                let bits = self.register(value);
                self.float_of_bits(to, bits)
            }
            Op::Bitcast => return self.parts(value),
            Op::FConvert => {
                let value = self.register_or_memory(value);
                self.compute_float(by_width(from, (Cvtss2sd, Cvtsd2ss)), to, size(from), value)
            }
            Op::SToF => {
                let value = self.register_or_memory(value);
                self.signed_to_float(to, size(from), value)
            }
            Op::UToF if from == Type::I32 => {
                let word = self.widen(value, false);
                self.signed_to_float(to, 8, word.into())
            }
            Op::UToF => self.unsigned_to_float(to, value),
            _ => {
                let (float, truncate) =
                    (self.register(value), by_width(from, (Cvttss2si, Cvttsd2si)));
                let bytes = if op == Op::FToS { size(to) } else { 8 };
                let signed = self.extend(truncate, bytes, size(from), float);
                if (op, to) != (Op::FToU, Type::I64) {
                    return smallvec![signed];
                }
                let half = self.float_constant(from, by_width(from, TWO_TO_THE_63));
                let rest = self.update(by_width(from, (Subss, Subsd)), size(from), float, half);
                let rest = self.extend(truncate, 8, size(from), rest);
                self.with_top_bit(signed, rest)
            }
        }]
    }

    fn signed_to_float(&mut self, to: Type, bytes: u8, integer: Arg) -> Register {
        self.compute_float(by_width(to, (Cvtsi2ss, Cvtsi2sd)), to, bytes, integer)
    }

    /// The processor converts only signed integers. A large one is halved first, with its lowest
    /// bit kept so that it rounds the same way.
    fn unsigned_to_float(&mut self, to: Type, value: Value) -> Register {
        let word = self.register(value);
        let (half, odd) = (self.update(Shr, 8, word, 1), self.update(And, 4, word, 1));
        let half = self.update(Or, 8, half, odd);
        let small = self.choose(&is_negative(word), 8, half, word);
        let float = self.signed_to_float(to, 8, small.into());
        let twice = self.update(by_width(to, (Addss, Addsd)), size(to), float, float);
        self.choose(&is_negative(word), size(to), twice, float)
    }

    /// A float as an unsigned word, given its signed conversion and that of 2⁶³ less. The first is
    /// just the top bit if the float was too large for it.
    pub(super) fn with_top_bit(&mut self, signed: Register, rest: Register) -> Register {
        let is_large = self.update(Sar, 8, signed, 63);
        let rest = self.update(And, 8, rest, is_large);
        self.update(Or, 8, signed, rest)
    }

    /// Two words as one SSE register, which is how a `__float128` is passed.
    pub(super) fn join_words(&mut self, words: &[Register]) -> Register {
        let [low, high] = [0, 1].map(|index| self.float_of_bits(Type::F64, words[index]));
        self.update(Punpcklqdq, 16, low, high)
    }

    pub(super) fn split_words(&mut self, whole: Register) -> Parts {
        const UPPER_HALF_TWICE: i32 = 0b11_10_11_10;
        let shuffle = computing(Pshufd, 16, &[whole.into(), UPPER_HALF_TWICE.into()]);
        let upper = self.compute(Class::Float, shuffle);
        [whole, upper].map(|half| self.bits_of(Type::F64, half))[..].into()
    }
}
