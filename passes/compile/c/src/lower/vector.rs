//! GNU C's vectors, as vector IR.
//!
//! Like any aggregate, a vector is an object in memory, and is passed by its address. It is a value
//! of the IR only within an expression. But it is always read and written whole, or by a subscript,
//! so `split-slots` can move it to a register.

use callpipe_ir::{Access, LaneOp, Op, Shape, Value, VectorType};

use super::Lowering;
use super::place::Memory;
use crate::typed::{ExprId, ExprKind, Intrinsic};
use crate::types::{Class, Type};

/// A larger vector would not stay in registers, so it is copied as a struct is.
const MOST_COPIED_BYTES: u32 = 128;

impl Lowering<'_> {
    /// The type as which a `ty` is copied, if that is a vector of the IR.
    #[inline]
    pub(super) fn copied_as_vector(&self, ty: Type) -> Option<VectorType> {
        let vector = self.types.ir_vector(ty)?;
        (vector.bytes() <= MOST_COPIED_BYTES && !ty.is_observable()).then_some(vector)
    }

    /// Programs read any memory through vectors, so their type promises nothing about overlap.
    fn lanes_at(&mut self, memory: Memory, ty: VectorType) -> (Access, [Value; 2]) {
        let size = ty.lane().bytes();
        let access = Access {
            is_unaligned: memory.align() < size,
            ..Access::new(ty.lane().memory_type())
        };
        let stride = self.builder.number(self.platform.pointer_type, size);
        (access, [self.address(memory), stride])
    }

    pub(super) fn load_vector(&mut self, from: Memory, ty: VectorType) -> Value {
        let (access, args) = self.lanes_at(from, ty);
        self.builder.load_lanes(Op::VLoad, ty, access, &args)
    }

    pub(super) fn store_vector(&mut self, to: Memory, vector: Value) {
        let (access, [address, stride]) = self.lanes_at(to, self.builder.vector_type_of(vector));
        self.builder.store_lanes(access, &[address, stride, vector]);
    }

    /// Evaluates `id` into a new object, and gives the address of that.
    pub(super) fn vector_in_memory(&mut self, id: ExprId) -> Value {
        let (vector, ty) = (self.vector(id), self.unit.type_of(id));
        let address = self.scratch(ty);
        self.store_vector(Memory::at(address, self.types.align(ty)), vector);
        address
    }

    /// Evaluates `id`, whose type the IR has.
    pub(super) fn vector(&mut self, id: ExprId) -> Value {
        let (unit, expr) = (self.unit, self.unit.exprs[id]);
        let ty = (self.types.ir_vector(expr.ty)).expect("`check` takes other vectors apart");
        match expr.kind {
            ExprKind::Intrinsic(Intrinsic::Each(op), operands) => {
                self.each(id, op, &unit.expr_lists[operands], ty)
            }
            ExprKind::Intrinsic(Intrinsic::Target(number), operands) => {
                let result = self.target_intrinsic(id, number, &unit.expr_lists[operands]);
                result.expect("it gives a vector")
            }
            ExprKind::Intrinsic(Intrinsic::Shuffle, operands) => {
                let (vectors, picks) = unit.expr_lists[operands].split_at(2);
                let pick = |&pick| unit.number(pick).expect("it is a constant") as u16;
                let (first, second) = (self.vector(vectors[0]), self.vector(vectors[1]));
                self.builder.origin = expr.origin;
                (self.builder).shuffle(first, second, picks.iter().map(pick).collect())
            }
            _ => {
                let memory = self.memory(id);
                self.builder.origin = expr.origin;
                self.load_vector(memory, ty)
            }
        }
    }

    /// Evaluates a vector as a `ty`, or a scalar into each lane of one.
    fn lanes(&mut self, id: ExprId, ty: VectorType) -> Value {
        if self.types.class(self.unit.type_of(id)) == Class::Vector {
            return self.vector(id);
        }
        let scalar = self.value(id);
        self.builder.splat(ty, scalar)
    }

    fn each(&mut self, id: ExprId, op: LaneOp, operands: &[ExprId], to: VectorType) -> Value {
        let origin = self.unit.exprs[id].origin;
        let vector_type = |&operand| self.types.ir_vector(self.unit.type_of(operand));
        let from = (operands.iter().find_map(vector_type)).expect("an operand is a vector");
        let (mut values, mut factors) = (Vec::new(), None);
        for &operand in operands {
            match self.unit.exprs[operand].kind {
                ExprKind::Intrinsic(Intrinsic::Each(LaneOp::FMul), both)
                    if matches!(op, LaneOp::FAdd | LaneOp::FSub)
                        && factors.is_none()
                        && self.may_contract(from.lane().scalar()) =>
                {
                    let both = &self.unit.expr_lists[both];
                    factors = Some((values.len(), [0, 1].map(|i| self.lanes(both[i], from))));
                }
                _ => values.push(self.lanes(operand, from)),
            }
        }
        self.builder.origin = origin;
        match factors {
            Some((position, [first, second])) => {
                let mut operands = [first, second, values[0]];
                if op == LaneOp::FSub {
                    let negated = &mut operands[if position == 0 { 2 } else { 0 }];
                    *negated = self.builder.each(LaneOp::FNeg, &[*negated]);
                }
                self.builder.each(LaneOp::FMulAdd, &operands)
            }
            None if op.shape() == Shape::Convert => {
                self.builder.convert_lanes(op, to.lane(), values[0])
            }
            None => self.builder.each(op, &values),
        }
    }
}
