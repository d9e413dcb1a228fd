//! Branches and jump tables.

use callpipe_codegen::select::Values;
use callpipe_codegen::{Immediate, Register};
use callpipe_ir::{self as ir, Op as Ir, Shape, Value};

use super::Selector;
use super::compare::Less;
use super::memory::Address;
use crate::backend::ZERO;
use crate::isa::{Extension, Op};

impl Selector<'_> {
    /// The branch that is taken if `condition` is not zero, with its operands.
    pub(super) fn branch_test(&mut self, condition: Value) -> (Op, [Register; 2]) {
        let comparison = self
            .look_through(condition)
            .filter(|(op, _)| op.is_comparison() && self.is_in_this_block(condition));
        let Some((op, &[left, right])) = comparison else {
            return (Op::Bne, [self.any_bits(condition), ZERO]);
        };
        let equality = if op == Ir::Eq { Op::Beq } else { Op::Bne };
        let is_wide = self.part_count(self.ir.type_of(left)) > 1;
        match op {
            _ if op.shape() == Shape::FloatCompare => {
                let (truth, is_inverted) = self.float_test(op, left, right);
                (if is_inverted { Op::Beq } else { Op::Bne }, [truth, ZERO])
            }
            Ir::Eq | Ir::Ne if is_wide => (equality, [self.difference(left, right), ZERO]),
            Ir::Eq | Ir::Ne => (equality, [self.register(left), self.register(right)]),
            _ if is_wide => (Op::Bne, [self.register(condition), ZERO]),
            _ => {
                let Less {
                    left,
                    right,
                    is_signed,
                    is_inverted,
                } = Less::new(op, left, right);
                let forms = if is_signed {
                    [Op::Blt, Op::Bge]
                } else {
                    [Op::Bltu, Op::Bgeu]
                };
                (
                    forms[usize::from(is_inverted)],
                    [self.register(left), self.register(right)],
                )
            }
        }
    }

    /// The address that an entry of a jump table stands for.
    pub(super) fn table_entry(&mut self, index: Value, table: Immediate) -> Register {
        let (start, index) = (self.own_address(table), self.register(index));
        let entry = if self.has(Extension::Zba) {
            self.op(Op::Sh2add, &[index, start])
        } else {
            let offset = self.op_with(Op::Slli, index, 2);
            self.op(Op::Add, &[offset, start])
        };
        let mut target = self.load(ir::Type::I32, Address::new(entry, 0))[0];
        if self.is_position_independent() {
            target = self.op(Op::Add, &[target, start]);
        }
        target
    }
}
