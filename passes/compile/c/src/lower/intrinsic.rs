//! The built-in functions that `check` could not rewrite as ordinary expressions.

use callpipe_ir::{Access, Detail, Instruction, Op, Terminator, Type as IrType, Value};
use smallvec::SmallVec;

use super::Lowering;
use super::aggregate::aggregate;
use crate::list::List;
use crate::operator::BinaryOp;
use crate::typed::{ExprId, Intrinsic};
use crate::types::Type;

impl Lowering<'_> {
    pub(super) fn intrinsic(
        &mut self,
        id: ExprId,
        intrinsic: Intrinsic,
        arguments: List<ExprId>,
    ) -> Option<Value> {
        let (expr, arguments) = (self.unit.exprs[id], &self.unit.expr_lists[arguments]);
        if let (Intrinsic::Overflow(op), &[left, right, target]) = (intrinsic, arguments) {
            return Some(self.overflow(op, [left, right], target));
        }
        match intrinsic {
            Intrinsic::Target(number) if self.types.ir_vector(expr.ty).is_none() => {
                return self.target_intrinsic(id, number, arguments);
            }
            Intrinsic::Each(_) | Intrinsic::Shuffle | Intrinsic::Target(_) => {
                return Some(self.vector_in_memory(id));
            }
            _ => {}
        }
        let mut values: SmallVec<[Value; 4]> = arguments
            .iter()
            .map(|&argument| self.value(argument))
            .collect();
        self.builder.origin = expr.origin;
        let instruction = match intrinsic {
            Intrinsic::Expect(_) | Intrinsic::Overflow(_) => return Some(values[0]),
            Intrinsic::Each(_) | Intrinsic::Shuffle | Intrinsic::Target(_) => {
                unreachable!("these take vectors")
            }
            Intrinsic::Trap | Intrinsic::Unreachable => {
                self.terminate(if matches!(intrinsic, Intrinsic::Trap) {
                    Terminator::trap()
                } else {
                    Terminator::unreachable()
                });
                self.reopen();
                return None;
            }
            Intrinsic::Operation(Op::MemSet) => {
                Instruction::new(Op::MemSet, &values).with(Detail::Align(1))
            }
            Intrinsic::Operation(op) => Instruction::new(op, &values),
            Intrinsic::Alloca => {
                let align = self
                    .unit
                    .number(arguments[1])
                    .expect("the alignment is a constant");
                Instruction::new(Op::Alloca, &values[..1]).with(Detail::Align(align as u32))
            }
            Intrinsic::Atomic(op, ordering) => {
                let moved = self
                    .types
                    .pointee(self.unit.type_of(arguments[0]))
                    .and_then(|object| self.types.memory_type(object));
                let access = Access {
                    ordering: Some(ordering),
                    ..Access::new(moved.expect("it points to an integer"))
                };
                Instruction::new(op, &values).with(Detail::Access(access))
            }
            Intrinsic::VaArg if self.types.class(expr.ty).is_aggregate() => {
                values.push(self.scratch(expr.ty));
                self.builder.emit(
                    Instruction::new(Op::VaArgAggregate, &values)
                        .with(Detail::Aggregate(aggregate(self.types, expr.ty))),
                );
                return values.pop();
            }
            Intrinsic::VaArg => Instruction::new(Op::VaArg, &values),
        };
        if expr.ty == Type::VOID {
            self.builder.emit(instruction);
            return None;
        }
        Some(
            self.builder
                .define(self.types.ir_type(expr.ty), instruction),
        )
    }

    /// The word above `value` when it is extended to two: all ones if it is negative.
    fn high_word(&mut self, value: Value, is_signed: bool) -> Value {
        let ty = self.builder.type_of(value);
        if is_signed {
            self.builder.binary_with(Op::AShr, value, ty.bits() - 1)
        } else {
            self.builder.number(ty, 0)
        }
    }

    /// Computes the exact result in two words, whatever the three types. It has overflowed if
    /// extending what the target keeps does not give both words back.
    fn overflow(&mut self, op: BinaryOp, operands: [ExprId; 2], target: ExprId) -> Value {
        let (types, origin) = (self.types, self.builder.origin);
        let [left_type, right_type, result_type] =
            [operands[0], operands[1], target].map(|id| self.unit.type_of(id));
        let word = IrType::int(
            [left_type, right_type, result_type]
                .into_iter()
                .map(|ty| types.ir_type(ty).bits())
                .fold(32, u32::max),
        );
        let [(left, left_signed), (right, right_signed)] = operands.map(|id| {
            let (value, is_signed) = (self.value(id), types[self.unit.type_of(id)].is_signed);
            (self.builder.resize(value, word, is_signed), is_signed)
        });
        let place = self.place(target);
        self.builder.origin = origin;
        let (low, high) = if op == BinaryOp::Multiply {
            let both_signed = left_signed && right_signed;
            let mut high = self.builder.binary(
                if both_signed {
                    Op::SMulHigh
                } else {
                    Op::UMulHigh
                },
                left,
                right,
            );
            if left_signed != right_signed {
                // Read as unsigned, a negative factor is one whole word too large.
                let (signed, other) = if left_signed {
                    (left, right)
                } else {
                    (right, left)
                };
                let sign = self.high_word(signed, true);
                let excess = self.builder.binary(Op::And, sign, other);
                high = self.builder.binary(Op::Sub, high, excess);
            }
            (self.builder.binary(Op::Mul, left, right), high)
        } else {
            let step = if op == BinaryOp::Add {
                Op::Add
            } else {
                Op::Sub
            };
            let low = self.builder.binary(step, left, right);
            let carry = if op == BinaryOp::Add {
                self.builder.binary(Op::ULt, low, left)
            } else {
                self.builder.binary(Op::ULt, left, right)
            };
            let (carry, left, right) = (
                self.builder.resize(carry, word, false),
                self.high_word(left, left_signed),
                self.high_word(right, right_signed),
            );
            let high = self.builder.binary(step, left, right);
            (low, self.builder.binary(step, high, carry))
        };
        let result = &types[result_type];
        let kept = self.keep_bits(low, result.bits, result.is_signed);
        let expected = self.high_word(kept, result.is_signed);
        let mut overflowed = self.builder.binary(Op::Ne, high, expected);
        if kept != low {
            let was_cut = self.builder.binary(Op::Ne, kept, low);
            overflowed = self.builder.binary(Op::Or, overflowed, was_cut);
        }
        let stored = self
            .builder
            .resize(kept, types.ir_type(result_type), result.is_signed);
        self.store(place, result_type, stored);
        overflowed
    }
}
