//! Terminators.

use callpipe_codegen::{Edge, Immediate, Instruction, Kind, Register};
use callpipe_ir::{self as ir, Case, Exit, Op as Ir, Shape, Value};
use rustc_hash::FxHashSet;

use super::Selector;
use super::compare::Less;
use super::memory::Address;
use crate::backend::{ZERO, reading};
use crate::isa::{Extension, Op};

impl Selector<'_> {
    pub(super) fn terminator(&mut self, block: ir::Block) {
        let terminator = self.ir.terminator(block);
        self.origin = terminator.origin;
        self.values.start_instruction(self.out.register_bound());
        for (edge, weight) in terminator.edges.iter().zip(self.ir.edge_weights(block)) {
            let mut to = Edge {
                block: self.block(edge.block),
                args: Default::default(),
                weight,
            };
            for &arg in &edge.args {
                to.args.extend(
                    self.parts(arg)
                        .into_iter()
                        .map(|part| self.allocatable(part)),
                );
            }
            let from = self.block(block);
            self.out[from].successors.push(to);
        }
        let last = match (&terminator.exit, terminator.operand) {
            (Exit::Return, value) => return self.ret(value),
            (Exit::Jump, _) => Instruction::new(Kind::Jump, 0, &[]),
            (Exit::Trap, _) => reading(Kind::Trap, Op::Ebreak, &[]),
            (Exit::Branch { .. }, Some(condition)) => {
                let (op, operands) = self.branch_test(condition);
                reading(Kind::Branch, op, &operands)
            }
            (Exit::Switch(cases), Some(index)) => self.table_jump(index, cases),
            (Exit::IndirectJump(labels), Some(address)) => {
                let reached: FxHashSet<_> = labels.iter().collect();
                self.out.labels = labels
                    .iter()
                    .chain(
                        self.ir
                            .labels
                            .iter()
                            .filter(|label| !reached.contains(label)),
                    )
                    .copied()
                    .collect();
                reading(Kind::Indirect, Op::Jr, &[self.register(address)])
            }
            _ => Instruction::new(Kind::Unreachable, 0, &[]),
        };
        self.push(last);
    }

    /// The branch that is taken if `condition` is not zero, with its operands.
    fn branch_test(&mut self, condition: Value) -> (Op, [Register; 2]) {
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

    fn table_jump(&mut self, index: Value, cases: &[Case]) -> Instruction {
        let mut entries = vec![0; cases.last().map_or(0, |last| last.high as usize + 1)];
        cases.iter().for_each(|case| {
            entries[case.low as usize..=case.high as usize].fill(case.edge as u32)
        });
        self.out.tables.push(entries);
        let table = Immediate::Table(self.out.tables.len() as u32 - 1);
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
        reading(Kind::Indirect, Op::Jr, &[target]).with(table)
    }
}
