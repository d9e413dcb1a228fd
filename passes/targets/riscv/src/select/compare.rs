//! Integer comparisons as values, and the choice between two values.
//!
//! RISC-V can only compute "less than"; the rest follow by exchanging operands or inverting.

use callpipe_codegen::Register;
use callpipe_codegen::select::Values;
use callpipe_core::Result;
use callpipe_ir::{Op as Ir, Shape, Value};

use super::{Parts, Selector};
use crate::backend::{ZERO, fits_immediate};
use crate::isa::{Extension, Op};

/// An ordering comparison as `left < right`.
pub struct Less {
    pub left: Value,
    pub right: Value,
    pub is_signed: bool,
    /// Whether the comparison is the opposite of that.
    pub is_inverted: bool,
}

impl Less {
    pub fn new(op: Ir, left: Value, right: Value) -> Self {
        let (left, right) = if matches!(op, Ir::SGt | Ir::SLe | Ir::UGt | Ir::ULe) {
            (right, left)
        } else {
            (left, right)
        };
        let is_signed = matches!(op, Ir::SLt | Ir::SLe | Ir::SGt | Ir::SGe);
        Self {
            left,
            right,
            is_signed,
            is_inverted: matches!(op, Ir::SLe | Ir::SGe | Ir::ULe | Ir::UGe),
        }
    }
}

impl Selector<'_> {
    pub(super) fn compare(&mut self, op: Ir, left: Value, right: Value) -> Result<Register> {
        if let Ir::Eq | Ir::Ne = op {
            let difference = self.difference(left, right);
            return Ok(self.op(
                if op == Ir::Eq { Op::Seqz } else { Op::Snez },
                &[difference],
            ));
        }
        let Less {
            left,
            right,
            is_signed,
            mut is_inverted,
        } = Less::new(op, left, right);
        let (with_register, with_immediate) = if is_signed {
            (Op::Slt, Op::Slti)
        } else {
            (Op::Sltu, Op::Sltiu)
        };
        // `n < x` is the opposite of `x < n + 1`, unless that wraps.
        let successor = self
            .immediate(left)
            .map(|number| number + 1)
            .filter(|&next| next != 0 && fits_immediate(next));
        let less = match (self.immediate(right), successor) {
            _ if self.part_count(self.ir.type_of(left)) > 1 => {
                self.wide_less(with_register, left, right)?
            }
            (Some(number), _) => {
                let left = self.register(left);
                self.op_with(with_immediate, left, number)
            }
            (_, Some(next)) if is_inverted || next != 1 => {
                is_inverted = !is_inverted;
                let right = self.register(right);
                self.op_with(with_immediate, right, next)
            }
            _ => {
                let from = [self.register(left), self.register(right)];
                self.op(with_register, &from)
            }
        };
        Ok(if is_inverted {
            self.op_with(Op::Xori, less, 1)
        } else {
            less
        })
    }

    /// A register that is zero exactly if the two integers are equal.
    pub(super) fn difference(&mut self, left: Value, right: Value) -> Register {
        match self.immediate(right) {
            Some(number) if number != 0 && self.part_count(self.ir.type_of(left)) == 1 => {
                let left = self.register(left);
                self.op_with(Op::Xori, left, number)
            }
            _ => self.wide_difference(left, right),
        }
    }

    /// A register that is zero exactly if the integer `value` is.
    pub(super) fn any_bits(&mut self, value: Value) -> Register {
        self.parts(value)
            .into_iter()
            .fold(ZERO, |so_far, part| self.op_or_zero(Op::Or, so_far, part))
    }

    /// Zbb's instruction for a choice between the two values that the condition compares.
    fn minimum_or_maximum(
        &mut self,
        condition: Value,
        if_true: Value,
        if_false: Value,
    ) -> Option<Register> {
        let (op, &[left, right]) = self.look_through(condition)? else {
            return None;
        };
        let is_order = op.shape() == Shape::IntCompare && !matches!(op, Ir::Eq | Ir::Ne);
        if !is_order || !self.has(Extension::Zbb) || self.part_count(self.ir.type_of(left)) > 1 {
            return None;
        }
        let less = Less::new(op, left, right);
        let chosen = if less.is_inverted {
            [if_false, if_true]
        } else {
            [if_true, if_false]
        };
        let forms = match chosen {
            _ if chosen == [less.left, less.right] => [Op::Minu, Op::Min],
            _ if chosen == [less.right, less.left] => [Op::Maxu, Op::Max],
            _ => return None,
        };
        let from = [self.register(left), self.register(right)];
        Some(self.op(forms[usize::from(less.is_signed)], &from))
    }

    /// `select`, without a branch.
    pub(super) fn choose(&mut self, condition: Value, if_true: Value, if_false: Value) -> Parts {
        if let Some(extreme) = self.minimum_or_maximum(condition, if_true, if_false) {
            return [extreme][..].into();
        }
        let test = self.any_bits(condition);
        let is_boolean = self
            .ir
            .operation(condition)
            .is_some_and(|(op, _)| op.is_comparison());
        let truth = if is_boolean {
            test
        } else {
            self.op(Op::Snez, &[test])
        };
        let mask = self.op(Op::Neg, &[truth]);
        let (true_words, false_words) = (self.words(if_true), self.words(if_false));
        let chosen = true_words
            .iter()
            .zip(false_words)
            .map(|(&if_true, if_false)| {
                if self.has(Extension::Zicond) {
                    let mut unless = |op, value| {
                        if value == ZERO {
                            ZERO
                        } else {
                            self.op(op, &[value, test])
                        }
                    };
                    let (first, second) = (
                        unless(Op::CzeroEqz, if_true),
                        unless(Op::CzeroNez, if_false),
                    );
                    return self.op_or_zero(Op::Or, first, second);
                }
                let difference = self.op_or_zero(Op::Xor, if_true, if_false);
                let change = self.op_or_zero(Op::And, difference, mask);
                self.op_or_zero(Op::Xor, if_false, change)
            });
        let chosen = chosen.collect();
        self.value_of_words(self.ir.type_of(if_true), chosen)
    }
}
