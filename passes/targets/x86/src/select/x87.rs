//! `long double`, which only the x87 unit computes with.
//!
//! That unit's registers form a stack, and are reached only through memory. Each operation pushes
//! its operands and pops its result into a slot, so the stack is empty in between. The result is
//! also loaded into general registers, like any other value; those loads are dropped where all its
//! users read the slot.
//!
//! ```text
//!   fldt a;  fldt b;  faddp;  fstpt sum
//! ```

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Immediate, Register};
use callpipe_ir::{MemoryType, Op, Type, Value};
use iced_x86::Mnemonic::*;
use smallvec::smallvec;

use super::compare::{comparing, float_condition, is_ordered};
use super::float::{TWO_TO_THE_63, is_negative};
use super::{Selector, size};
use crate::backend::{Address, Operation, Via};

/// The size of a `long double` without its padding.
pub const BYTES: u8 = 10;

/// The rounding field of the control word, set to "towards zero".
const TRUNCATE: i32 = 0xc00;

impl Selector<'_> {
    fn temporary(&mut self, bytes: u32) -> Address {
        Address::of_slot(self.new_slot(bytes.into(), bytes))
    }

    /// A temporary that holds the low `bytes` of a register.
    fn in_memory(&mut self, bytes: u8, register: Register) -> Address {
        let place = self.temporary(bytes.into());
        self.store_low(place, bytes, register);
        place
    }

    pub(super) fn long_double_constant(&mut self, bits: u128) -> Parts {
        let words = [bits as u64, (bits >> 64) as u64];
        let first = Immediate::Constant(self.out.constants.len() as u32);
        self.out.constants.extend(words);
        let parts = words.map(|word| self.integer_constant(word as i64));
        (self.long_doubles).insert(parts[0], Address::fixed(first, Via::Direct));
        parts[..].into()
    }

    /// The value at an address that nothing else writes.
    pub(super) fn long_double_at(&mut self, place: Address) -> Parts {
        let low = self.load_word(place);
        self.long_doubles.insert(low, place);
        smallvec![low, self.load(MemoryType::U16, place.plus(8))[0]]
    }

    pub(super) fn push_long_double(&mut self, parts: &[Register]) {
        let place = self
            .long_doubles
            .get(&parts[0])
            .copied()
            .unwrap_or_else(|| {
                let place = self.temporary(16);
                self.store(MemoryType::F80, place, parts);
                place
            });
        self.effect(Fld, BYTES, &[place.into()]);
    }

    fn push_value(&mut self, value: Value) {
        let parts = self.parts(value);
        self.push_long_double(&parts);
    }

    pub(super) fn pop_long_double(&mut self) -> Parts {
        let place = self.temporary(16);
        self.effect(Fstp, BYTES, &[place.into()]);
        self.long_double_at(place)
    }

    pub(super) fn x87_arithmetic(&mut self, op: Op, args: &[Value]) -> Parts {
        let mnemonic = match op {
            Op::FAdd => Faddp,
            Op::FSub => Fsubp,
            Op::FMul => Fmulp,
            Op::FDiv => Fdivp,
            Op::FNeg => Fchs,
            Op::FAbs => Fabs,
            Op::FSqrt => Fsqrt,
            _ => {
                let (first, second) = (self.parts(args[0]), self.parts(args[1]));
                let exponent = self.update(And, 4, first[1], 0x7fff);
                let sign = self.update(And, 4, second[1], 0x8000);
                // The old low word would be taken for the whole old value.
                return smallvec![self.copy_of(first[0]), self.update(Or, 4, exponent, sign)];
            }
        };
        args.iter().for_each(|&arg| self.push_value(arg));
        self.effect(mnemonic, BYTES, &[]);
        self.pop_long_double()
    }

    pub(super) fn x87_comparison(&mut self, op: Op, left: Value, right: Value) -> Operation {
        let (condition, left, right) = float_condition(op, left, right);
        self.push_value(right);
        self.push_value(left);
        let mnemonic = if is_ordered(condition) {
            Fcomip
        } else {
            Fucomip
        };
        comparing(mnemonic, BYTES, &[], condition)
    }

    pub(super) fn x87_convert(&mut self, op: Op, to: Type, value: Value) -> Parts {
        let from = self.ir.type_of(value);
        match op {
            Op::FConvert if to == Type::F80 => {
                let float = self.register(value);
                let place = self.in_memory(size(from), float);
                self.effect(Fld, size(from), &[place.into()]);
            }
            Op::FConvert => {
                let place = self.temporary(to.bytes());
                self.push_value(value);
                self.effect(Fstp, size(to), &[place.into()]);
                return self.load(to, place);
            }
            Op::SToF | Op::UToF => self.push_integer(value, op == Op::SToF),
            _ => {
                self.push_value(value);
                // A 32-bit conversion gives what gcc's does for a float that is out of range.
                let signed = self.pop_truncated(if op == Op::FToS { to } else { Type::I64 });
                if (op, to) != (Op::FToU, Type::I64) {
                    return smallvec![signed];
                }
                self.push_value(value);
                let half = Address::fixed(self.pooled(TWO_TO_THE_63.0), Via::Direct);
                self.effect(Fsub, 4, &[half.into()]);
                let rest = self.pop_truncated(Type::I64);
                return smallvec![self.with_top_bit(signed, rest)];
            }
        }
        self.pop_long_double()
    }

    /// Every word is exact as a `long double`, so a large unsigned one is just 2⁶⁴ too small.
    fn push_integer(&mut self, value: Value, is_signed: bool) {
        const TWO_TO_THE_64: i64 = 0x5f80_0000;
        let word = self.widen(value, is_signed);
        let place = self.in_memory(8, word);
        self.effect(Fild, 8, &[place.into()]);
        if !is_signed && self.ir.type_of(value) == Type::I64 {
            let [large, small] = [TWO_TO_THE_64, 0].map(|bits| self.integer_constant(bits));
            let correction = self.choose(&is_negative(word), 4, large, small);
            let place = self.in_memory(4, correction);
            self.effect(Fadd, 4, &[place.into()]);
        }
    }

    /// `fistp` rounds as the control word says, so that is changed around it.
    fn pop_truncated(&mut self, to: Type) -> Register {
        let (usual, result) = (self.temporary(2), self.temporary(8));
        self.effect(Fnstcw, 2, &[usual.into()]);
        let control = self.load(MemoryType::U16, usual)[0];
        let control = self.update(Or, 4, control, TRUNCATE);
        let truncating = self.in_memory(2, control);
        self.effect(Fldcw, 2, &[truncating.into()]);
        self.effect(Fistp, size(to), &[result.into()]);
        self.effect(Fldcw, 2, &[usual.into()]);
        self.load(to, result)[0]
    }
}
