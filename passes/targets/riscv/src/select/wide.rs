//! Integer arithmetic on values that take two registers: `i64` on RV32, and `i128` on RV64.
//!
//! RISC-V has no carry flag, but a sum has wrapped exactly if it is less than an operand.

use callpipe_codegen::Register;
use callpipe_codegen::select::Values;
use callpipe_core::{Error, Result};
use callpipe_ir::{Op as Ir, Value};
use smallvec::smallvec;

use super::{Parts, Selector};
use crate::backend::ZERO;
use crate::isa::Op;

impl Selector<'_> {
    fn pair(&mut self, value: Value) -> Result<[Register; 2]> {
        let parts = self.parts(value);
        parts[..].try_into().map_err(|_| {
            Error::at(
                self.origin,
                "128-bit integer arithmetic is not supported on a 32-bit target",
            )
        })
    }

    pub(super) fn wide_arithmetic(&mut self, op: Ir, args: &[Value]) -> Result<Parts> {
        if let Ir::And | Ir::Or | Ir::Xor = op {
            let op = if op == Ir::And {
                Op::And
            } else if op == Ir::Or {
                Op::Or
            } else {
                Op::Xor
            };
            let (left, right) = (self.parts(args[0]), self.parts(args[1]));
            return Ok(left
                .iter()
                .zip(right)
                .map(|(&left, right)| self.op_or_zero(op, left, right))
                .collect());
        }
        let [low, high] = self.pair(args[0])?;
        if let Ir::SExt8 | Ir::SExt16 = op {
            let low = self.arithmetic(op, self.processor.word_type(), args);
            return Ok(smallvec![
                low,
                self.op_with(Op::Srai, low, self.word_bits() - 1)
            ]);
        }
        if let (Ir::Shl | Ir::LShr | Ir::AShr, Some(amount)) = (op, self.ir.as_number(args[1])) {
            return Ok(self.wide_shift(op, low, high, amount as i64 & (2 * self.word_bits() - 1)));
        }
        let [other_low, other_high] = self.pair(args[1])?;
        Ok(match op {
            Ir::Add => {
                let sum = self.op(Op::Add, &[low, other_low]);
                let (carry, highs) = (
                    self.op(Op::Sltu, &[sum, low]),
                    self.op_or_zero(Op::Add, high, other_high),
                );
                smallvec![sum, self.op_or_zero(Op::Add, highs, carry)]
            }
            Ir::Sub => {
                let (borrow, highs) = (
                    self.op(Op::Sltu, &[low, other_low]),
                    self.op(Op::Sub, &[high, other_high]),
                );
                smallvec![
                    self.op(Op::Sub, &[low, other_low]),
                    self.op(Op::Sub, &[highs, borrow])
                ]
            }
            Ir::Mul if args.iter().all(|&arg| self.is_sign_extended_word(arg)) => {
                smallvec![
                    self.op(Op::Mul, &[low, other_low]),
                    self.op(Op::Mulh, &[low, other_low])
                ]
            }
            Ir::Mul => {
                let mut upper = self.op(Op::Mulhu, &[low, other_low]);
                for (a, b) in [(low, other_high), (high, other_low)] {
                    let cross = self.op_or_zero(Op::Mul, a, b);
                    upper = self.op_or_zero(Op::Add, upper, cross);
                }
                smallvec![self.op(Op::Mul, &[low, other_low]), upper]
            }
            _ => unreachable!("legalizing has replaced a wide `{op}`"),
        })
    }

    fn is_sign_extended_word(&self, value: Value) -> bool {
        let fits = |number: i128| self.processor.word_type().wrap(number) == number;
        matches!(self.ir.operation(value), Some((Ir::SExt, _)))
            || self.ir.as_number(value).is_some_and(fits)
    }

    /// A commutative operation, which needs no instruction if an operand is `zero`. Upper words
    /// often are.
    pub(super) fn op_or_zero(&mut self, op: Op, left: Register, right: Register) -> Register {
        match (left, right) {
            (ZERO, _) | (_, ZERO) if matches!(op, Op::And | Op::Mul) => ZERO,
            (ZERO, other) | (other, ZERO) => other,
            _ => self.op(op, &[left, right]),
        }
    }

    fn wide_shift(&mut self, op: Ir, low: Register, high: Register, amount: i64) -> Parts {
        let bits = self.word_bits();
        let shift = |this: &mut Self, op, value, amount| {
            if amount == 0 || value == ZERO {
                value
            } else {
                this.op_with(op, value, amount)
            }
        };
        let right = if op == Ir::AShr { Op::Srai } else { Op::Srli };
        // The word that gets bits from both: its own shifted one way, the other's the other way.
        let mixed = |this: &mut Self, up: i64| {
            let (upper, lower) = (
                shift(this, Op::Slli, high, up),
                shift(this, Op::Srli, low, bits - up),
            );
            this.op_or_zero(Op::Or, upper, lower)
        };
        match op {
            _ if amount == 0 => smallvec![low, high],
            Ir::Shl if amount >= bits => smallvec![ZERO, shift(self, Op::Slli, low, amount - bits)],
            Ir::Shl => smallvec![shift(self, Op::Slli, low, amount), mixed(self, amount)],
            _ if amount < bits => {
                smallvec![mixed(self, bits - amount), shift(self, right, high, amount)]
            }
            Ir::AShr => smallvec![
                shift(self, right, high, amount - bits),
                shift(self, right, high, bits - 1)
            ],
            _ => smallvec![shift(self, right, high, amount - bits), ZERO],
        }
    }

    /// A register that is zero exactly if the two values are equal.
    pub(super) fn wide_difference(&mut self, left: Value, right: Value) -> Register {
        let (left, right) = (self.parts(left), self.parts(right));
        left.iter().zip(right).fold(ZERO, |so_far, (&left, right)| {
            let difference = self.op_or_zero(Op::Xor, left, right);
            self.op_or_zero(Op::Or, so_far, difference)
        })
    }

    /// 1 if `left` is less than `right`, where `less` compares the upper words.
    pub(super) fn wide_less(&mut self, less: Op, left: Value, right: Value) -> Result<Register> {
        let ([low, high], [other_low, other_high]) = (self.pair(left)?, self.pair(right)?);
        let high_is_less = self.op(less, &[high, other_high]);
        if other_low == ZERO {
            return Ok(high_is_less);
        }
        let (high_is_more, low_is_less) = (
            self.op(less, &[other_high, high]),
            self.op(Op::Sltu, &[low, other_low]),
        );
        // Of two truth values, one is less than the other if it is false and the other true.
        let low_decides = self.op(Op::Sltu, &[high_is_more, low_is_less]);
        Ok(self.op(Op::Or, &[high_is_less, low_decides]))
    }
}
