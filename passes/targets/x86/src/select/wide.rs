//! Arithmetic on `i128`, in two registers. No flag outlives an operation, so a carry is made as a
//! number: a sum has wrapped exactly if it is below an operand.

use callpipe_codegen::Register;
use callpipe_codegen::select::{Parts, Values};
use callpipe_ir::{Op, Type, Value};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::Selector;
use super::compare::{comparing, integer_condition};
use super::integer::updating_mnemonic;
use crate::backend::{Condition, Operation};

fn compare_words(left: Register, right: Register, condition: Condition) -> Operation {
    comparing(Mnemonic::Cmp, 8, &[left.into(), right.into()], condition)
}

impl Selector<'_> {
    fn pair(&mut self, value: Value) -> (Register, Register) {
        let parts = self.parts(value);
        (parts[0], parts[1])
    }

    pub(super) fn wide_arithmetic(&mut self, op: Op, args: &[Value]) -> Parts {
        let (low, high) = self.pair(args[0]);
        let Some(mnemonic) = updating_mnemonic(op) else {
            return match args.get(1).and_then(|&count| self.ir.as_number(count)) {
                Some(bits) => self.wide_shift(op, low, high, bits as i32 & 127),
                None => {
                    let low = self.arithmetic(op, Type::I64, args);
                    smallvec![low, self.update(Mnemonic::Sar, 8, low, 63)]
                }
            };
        };
        if op == Op::Mul {
            return self.wide_product(args[0], args[1]);
        }
        let (other_low, other_high) = self.pair(args[1]);
        let lower = self.update(mnemonic, 8, low, other_low);
        let upper = self.update(mnemonic, 8, high, other_high);
        let carry = match op {
            Op::Add => self.set(compare_words(lower, other_low, Condition::Below)),
            Op::Sub => self.set(compare_words(low, other_low, Condition::Below)),
            _ => return smallvec![lower, upper],
        };
        smallvec![lower, self.update(mnemonic, 8, upper, carry)]
    }

    fn wide_product(&mut self, left: Value, right: Value) -> Parts {
        let is_extended = |value, extension, range: std::ops::RangeInclusive<i128>| {
            matches!(self.ir.operation(value), Some((op, _)) if op == extension)
                || (self.ir.as_number(value)).is_some_and(|number| range.contains(&number))
        };
        let [are_signed, are_unsigned] = [
            (Op::SExt, i64::MIN.into()..=i64::MAX.into()),
            (Op::ZExt, 0..=u64::MAX.into()),
        ]
        .map(|(extension, range)| {
            [left, right].map(|each| is_extended(each, extension, range.clone()))
        });
        let ((low, high), (other_low, other_high)) = (self.pair(left), self.pair(right));
        if are_signed == [true; 2] {
            return self.double_width(Mnemonic::Imul, 8, low, other_low.into())[..].into();
        }
        let [lower, mut upper] = self.double_width(Mnemonic::Mul, 8, low, other_low.into());
        let crosses = [(high, other_low), (other_high, low)];
        for ((high, low), is_zero) in crosses.into_iter().zip(are_unsigned) {
            if !is_zero {
                let cross = self.update(Mnemonic::Imul, 8, high, low);
                upper = self.update(Mnemonic::Add, 8, upper, cross);
            }
        }
        smallvec![lower, upper]
    }

    fn wide_shift(&mut self, op: Op, low: Register, high: Register, bits: i32) -> Parts {
        let shift = |this: &mut Self, mnemonic, word, bits| match bits {
            0 => word,
            _ => this.update(mnemonic, 8, word, bits),
        };
        // The word that gets bits from both.
        let mixed = |this: &mut Self, up: i32| {
            let upper = shift(this, Mnemonic::Sal, high, up);
            let lower = shift(this, Mnemonic::Shr, low, 64 - up);
            this.update(Mnemonic::Or, 8, upper, lower)
        };
        let (left, right) = match op {
            Op::AShr => (Mnemonic::Sal, Mnemonic::Sar),
            _ => (Mnemonic::Sal, Mnemonic::Shr),
        };
        match (op, bits) {
            (_, 0) => smallvec![low, high],
            (Op::Shl, 64..) => {
                smallvec![self.integer_constant(0), shift(self, left, low, bits - 64)]
            }
            (Op::Shl, _) => smallvec![shift(self, left, low, bits), mixed(self, bits)],
            (_, ..64) => smallvec![mixed(self, 64 - bits), shift(self, right, high, bits)],
            (Op::AShr, _) => smallvec![
                shift(self, right, high, bits - 64),
                shift(self, right, high, 63)
            ],
            _ => smallvec![
                shift(self, right, high, bits - 64),
                self.integer_constant(0)
            ],
        }
    }

    /// The upper words decide, unless they are equal.
    pub(super) fn wide_comparison(&mut self, op: Op, left: Value, right: Value) -> Operation {
        let ((low, high), (other_low, other_high)) = (self.pair(left), self.pair(right));
        let by_low = self.set(compare_words(low, other_low, integer_condition(op, false)));
        let by_high = self.set(compare_words(high, other_high, integer_condition(op, true)));
        let are_equal = compare_words(high, other_high, Condition::Equal);
        let truth = self.choose(&are_equal, 4, by_low, by_high);
        comparing(
            Mnemonic::Cmp,
            4,
            &[truth.into(), 0.into()],
            Condition::NotEqual,
        )
    }
}
