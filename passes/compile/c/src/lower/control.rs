//! Blocks, jumps and conditions.
//!
//! A condition is lowered straight to branches, so `a && b` never makes a 0 or 1. Code that cannot
//! be reached is lowered like any other, since it may hold labels, and is dropped at the end.

use callpipe_ir::{Block, Exit, Instruction, Op, Terminator, Type as IrType, Value};
use cranelift_entity::EntitySet;

use super::Lowering;
use crate::operator::BinaryOp;
use crate::typed::{ExprId, ExprKind, Intrinsic, LabelId};
use crate::types::Class;

#[derive(Default)]
pub(super) struct Flow {
    /// The blocks that have begun, so that a jump to one goes backwards.
    begun: EntitySet<Block>,
    /// The current block has ended, and no other has begun.
    pub is_closed: bool,
    targeted: EntitySet<Block>,
    /// Some block began before anything led to it.
    may_have_dead_blocks: bool,
    /// The block that all computed `goto`s share, and the variable that says where to.
    dispatch: Option<(Block, Value)>,
}

impl Lowering<'_> {
    pub(super) fn new_block(&mut self) -> Block {
        self.builder.reserve_block()
    }

    pub(super) fn label_block(&mut self, label: LabelId) -> Block {
        *self.labels[label].get_or_insert_with(|| self.builder.reserve_block())
    }

    /// Ends the current block, unless it has ended already.
    pub(super) fn terminate(&mut self, terminator: Terminator) {
        if !std::mem::replace(&mut self.flow.is_closed, true) {
            terminator
                .successors()
                .for_each(|block| _ = self.flow.targeted.insert(block));
            self.builder.terminate(terminator);
        }
    }

    pub(super) fn jump(&mut self, target: Block) {
        self.terminate(Terminator::jump(target));
    }

    /// Goes on in `block`, into which the current one falls.
    pub(super) fn begin(&mut self, block: Block) {
        self.jump(block);
        self.flow.may_have_dead_blocks |= !self.flow.targeted.contains(block);
        self.flow.begun.insert(block);
        self.builder.place_block(block);
        self.builder.switch_to(block);
        self.flow.is_closed = false;
    }

    /// As [`Lowering::begin`], for a block that only earlier code jumps to, if any does.
    pub(super) fn join(&mut self, block: Option<Block>) {
        if let Some(block) = block.filter(|&block| self.flow.targeted.contains(block)) {
            self.begin(block);
        }
    }

    /// Makes sure that there is a block to add instructions to.
    #[inline]
    pub(super) fn reopen(&mut self) {
        if self.flow.is_closed {
            let block = self.new_block();
            self.begin(block);
        }
    }

    /// Notes that the loop at `top` may run for ever. Only one whose controlling expression is not
    /// constant may be assumed to end (C17 6.8.5p6).
    pub(super) fn may_be_endless(&mut self, top: Block) {
        let first = self.builder.first(top);
        if first.is_none_or(|first| self.builder[first].op != Op::Endless) {
            let marker = Instruction {
                origin: self.builder.origin,
                ..Instruction::new(Op::Endless, &[])
            };
            self.builder.insert(marker, top, first);
        }
    }

    /// The block of a label that a `goto`, `break` or `continue` leads to.
    pub(super) fn jump_target(&mut self, label: LabelId) -> Block {
        let block = self.label_block(label);
        if self.frame.labels[label].name.is_some() && self.flow.begun.contains(block) {
            self.may_be_endless(block);
        }
        block
    }

    pub(super) fn jump_to_address(&mut self, address: Value) {
        let (block, target) = *self.flow.dispatch.get_or_insert_with(|| {
            (
                self.builder.reserve_block(),
                self.builder.add_variable(self.platform.pointer_type, None),
            )
        });
        self.builder.assign(target, address);
        self.jump(block);
    }

    pub(super) fn finish(&mut self) {
        self.before_returning();
        self.return_nothing();
        if let Some((block, address)) = self.flow.dispatch {
            let labels = self
                .frame
                .labels
                .iter()
                .filter_map(|(id, label)| Some((label.address?, self.labels[id]?)));
            let terminator = Terminator::indirect_jump(address, labels);
            self.begin(block);
            self.may_be_endless(block);
            let has_targets = !terminator.edges.is_empty();
            self.terminate(if has_targets {
                terminator
            } else {
                Terminator::trap()
            });
        }
        if self.flow.may_have_dead_blocks {
            self.drop_dead_blocks();
        }
    }

    fn drop_dead_blocks(&mut self) {
        let (mut reached, mut waiting) = (
            EntitySet::with_capacity(self.builder.block_bound()),
            vec![self.builder.entry()],
        );
        while let Some(block) = waiting.pop() {
            if reached.insert(block) {
                waiting.extend(self.builder.terminator(block).successors());
            }
        }
        let order = self
            .builder
            .blocks()
            .iter()
            .copied()
            .filter(|&block| reached.contains(block))
            .collect();
        self.builder.set_blocks(order);
    }

    /// Ends the current block by going to `then` if the scalar `condition` is nonzero.
    pub(super) fn branch(&mut self, condition: ExprId, then: Block, otherwise: Block) {
        self.branch_expecting(condition, then, otherwise, None);
    }

    fn branch_expecting(
        &mut self,
        id: ExprId,
        then: Block,
        otherwise: Block,
        likely: Option<bool>,
    ) {
        let expr = self.unit.exprs[id];
        let is_zero = |id| {
            self.unit.number(id) == Some(0)
                && self.types.class(self.unit.type_of(id)) != Class::Float
        };
        match expr.kind {
            ExprKind::Not(operand) => {
                self.branch_expecting(operand, otherwise, then, likely.map(|likely| !likely))
            }
            ExprKind::Binary(BinaryOp::Equal, operand, zero)
                if is_zero(zero) && self.is_shallow(operand) =>
            {
                self.branch_expecting(operand, otherwise, then, likely.map(|likely| !likely));
            }
            ExprKind::Binary(BinaryOp::NotEqual, operand, zero)
                if is_zero(zero) && self.is_shallow(operand) =>
            {
                self.branch_expecting(operand, then, otherwise, likely);
            }
            ExprKind::Convert(operand) if self.keeps_truth(id, operand) => {
                self.branch_expecting(operand, then, otherwise, likely)
            }
            ExprKind::Intrinsic(Intrinsic::Expect(usual), arguments) => {
                self.branch_expecting(
                    self.unit.expr_lists[arguments][0],
                    then,
                    otherwise,
                    Some(usual),
                );
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), ..) => {
                self.short_circuit(op, id, then, otherwise, likely)
            }
            _ => {
                let value = self.value(id);
                let value = if self.builder.type_of(value).is_float() {
                    self.is_nonzero(value)
                } else {
                    value
                };
                match self.builder.as_number(value) {
                    Some(number) => self.jump(if number != 0 { then } else { otherwise }),
                    None => self.terminate(Terminator {
                        exit: Exit::Branch { likely },
                        ..Terminator::branch(value, then, otherwise)
                    }),
                }
            }
        }
    }

    /// Whether `id` is no link of a chain such as `a == 0 == 0`, along which nothing may recurse.
    fn is_shallow(&self, id: ExprId) -> bool {
        !matches!(
            self.unit.exprs[id].kind,
            ExprKind::Binary(BinaryOp::Equal | BinaryOp::NotEqual, ..)
        )
    }

    /// Whether a conversion is nonzero exactly when its operand is.
    fn keeps_truth(&self, conversion: ExprId, operand: ExprId) -> bool {
        let (to, from) = (self.unit.type_of(conversion), self.unit.type_of(operand));
        let is_integral = |ty| matches!(self.types.class(ty), Class::Integer | Class::Pointer);
        self.types.is_bool(to)
            || is_integral(to)
                && is_integral(from)
                && self.types[to].bits >= self.types[from].bits
                && self.is_shallow(operand)
    }

    /// Pushes the right operands of a run of `op`, last first, and gives the leftmost operand.
    pub(super) fn unchain(&mut self, op: BinaryOp, mut id: ExprId) -> ExprId {
        while let ExprKind::Binary(own, left, right) = self.unit.exprs[id].kind
            && own == op
        {
            self.pending.push(right);
            id = left;
        }
        id
    }

    /// The next of the operands pushed after the first `outer`.
    #[inline]
    pub(super) fn next_pending(&mut self, outer: usize) -> Option<ExprId> {
        if self.pending.len() > outer {
            self.pending.pop()
        } else {
            None
        }
    }

    fn short_circuit(
        &mut self,
        op: BinaryOp,
        id: ExprId,
        then: Block,
        otherwise: Block,
        likely: Option<bool>,
    ) {
        let outer = self.pending.len();
        let mut operand = self.unchain(op, id);
        while let Some(following) = self.next_pending(outer) {
            // If all of `a && b` is likely, so is `a`. If it is unlikely, that says nothing of `a`.
            let (next, goes_on) = (self.new_block(), op == BinaryOp::And);
            let (if_true, if_false) = if goes_on {
                (next, otherwise)
            } else {
                (then, next)
            };
            self.branch_expecting(
                operand,
                if_true,
                if_false,
                likely.filter(|&likely| likely == goes_on),
            );
            self.begin(next);
            operand = following;
        }
        self.branch_expecting(operand, then, otherwise, likely);
    }

    pub(super) fn is_nonzero(&mut self, value: Value) -> Value {
        let op = if self.builder.type_of(value).is_float() {
            Op::FNe
        } else {
            Op::Ne
        };
        self.builder.binary_with(op, value, 0)
    }

    /// Lowers one of two alternatives. With a type, each gives a value, which is the result.
    pub(super) fn either(
        &mut self,
        condition: ExprId,
        ty: Option<IrType>,
        mut arm: impl FnMut(&mut Self, bool) -> Option<Value>,
    ) -> Option<Value> {
        let (blocks, end) = ([self.new_block(), self.new_block()], self.new_block());
        let result = ty.map(|ty| self.builder.add_variable(ty, None));
        self.branch(condition, blocks[0], blocks[1]);
        for (block, holds) in blocks.into_iter().zip([true, false]) {
            self.begin(block);
            if let (Some(value), Some(result)) = (arm(self, holds), result) {
                self.builder.assign_only_use(result, value);
            }
            self.jump(end);
        }
        self.begin(end);
        result
    }
}
