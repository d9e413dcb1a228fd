//! Expressions, for their values or only for their effects.

use callpipe_ir::{Constant, Op, Type as IrType, Value};

use super::Lowering;
use super::place::Place;
use crate::operator::BinaryOp;

use crate::typed::{ExprId, ExprKind, StmtKind};
use crate::types::{Class, Type};

impl Lowering<'_> {
    /// Evaluates `id` and drops its value.
    pub(super) fn effects(&mut self, id: ExprId) {
        let expr = self.unit.exprs[id];
        self.builder.origin = expr.origin;
        match expr.kind {
            ExprKind::Small(_) | ExprKind::Large(_) => {}
            ExprKind::Convert(operand) => self.effects(operand),
            ExprKind::Assign(target, value) => _ = self.assign(target, value, false),
            ExprKind::Update {
                target,
                value,
                gives_previous,
            } => _ = self.update(target, value, gives_previous, false),
            ExprKind::Load(object) if !self.unit.type_of(object).is_observable() => {
                _ = self.place(object)
            }
            ExprKind::Binary(BinaryOp::Comma, ..) => {
                let last = self.all_but_last(id);
                self.effects(last);
            }
            ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => {
                let end = self.new_block();
                self.branch(id, end, end);
                self.begin(end);
            }
            ExprKind::Conditional(condition, then, otherwise) => {
                self.either(condition, None, |this, holds| {
                    this.effects(if holds { then } else { otherwise });
                    None
                });
            }
            ExprKind::Statements(items) => {
                self.block(items, |this, items| {
                    items.iter().for_each(|&item| this.statement(item))
                });
                self.reopen();
            }
            ExprKind::Call(callee, arguments) => _ = self.call(id, callee, arguments, None),
            ExprKind::Intrinsic(intrinsic, arguments) => {
                _ = self.intrinsic(id, intrinsic, arguments)
            }
            _ => _ = self.value(id),
        }
    }

    /// Evaluates a run of comma operators up to its last operand, and gives that.
    fn all_but_last(&mut self, id: ExprId) -> ExprId {
        let outer = self.pending.len();
        let mut operand = self.unchain(BinaryOp::Comma, id);
        while let Some(following) = self.next_pending(outer) {
            self.effects(operand);
            operand = following;
        }
        operand
    }

    /// Evaluates `id`. The result may be a variable, and so must be used before that is next assigned.
    ///
    /// A long sum leans left, so left operands are followed in a loop and only right ones recurse.
    pub(super) fn value(&mut self, mut id: ExprId) -> Value {
        let outer = self.pending.len();
        loop {
            let operand = match self.unit.exprs[id].kind {
                ExprKind::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Comma, ..) => break,
                ExprKind::Binary(_, left, _) => self
                    .fused_product(id, left)
                    .map_or(left, |(first, _)| first),
                ExprKind::Convert(operand) => operand,
                _ => break,
            };
            self.pending.push(id);
            id = operand;
        }
        let mut value = self.primary(id);
        while let Some(id) = self.next_pending(outer) {
            let expr = self.unit.exprs[id];
            value = match expr.kind {
                ExprKind::Binary(op, left, right) => self.binary(id, op, (left, value), right),
                ExprKind::Convert(operand) => {
                    self.builder.origin = expr.origin;
                    self.convert(value, self.unit.type_of(operand), expr.ty)
                }
                _ => unreachable!("only these wait for an operand"),
            };
        }
        value
    }

    fn primary(&mut self, id: ExprId) -> Value {
        let expr = self.unit.exprs[id];
        let origin = expr.origin;
        self.builder.origin = origin;
        match expr.kind {
            ExprKind::Small(number) => self.builder.number(self.types.ir_type(expr.ty), number),
            ExprKind::Large(number) => self
                .builder
                .number(self.types.ir_type(expr.ty), self.unit.numbers[number]),
            ExprKind::Load(object) => {
                let place = self.place(object);
                self.builder.origin = origin;
                self.load(place, self.unit.type_of(object))
            }
            ExprKind::Address(object) => {
                // An array that decays gives a pointer to something else.
                if self.types.pointee(expr.ty) == Some(self.unit.type_of(object)) {
                    self.addressed = Some(object);
                }
                let memory = self.memory(object);
                self.address(memory)
            }
            ExprKind::LabelAddress(name) => self.builder.address_of(name),
            ExprKind::Previous => self.previous.expect("it appears only inside an update"),
            ExprKind::Negate(operand) | ExprKind::Complement(operand) | ExprKind::Not(operand) => {
                let value = self.value(operand);
                self.builder.origin = origin;
                self.unary(expr.kind, value, expr.ty)
            }
            ExprKind::Binary(BinaryOp::Comma, ..) => {
                let last = self.all_but_last(id);
                self.value(last)
            }
            ExprKind::Binary(..) => {
                let truth = self.either(id, Some(IrType::I32), |this, holds| {
                    Some(this.builder.number(IrType::I32, holds))
                });
                truth.expect("a type was given")
            }
            ExprKind::Conditional(condition, then, otherwise) => {
                let ty = Some(self.types.ir_type(expr.ty));
                self.either(condition, ty, |this, holds| {
                    Some(this.value(if holds { then } else { otherwise }))
                })
                .expect("a type was given")
            }
            ExprKind::Complex(real, imaginary) => {
                let (address, part) = (
                    self.scratch(expr.ty),
                    self.types[self.unit.type_of(real)].size,
                );
                for (offset, value) in [(0, real), (part, imaginary)] {
                    let address = self.builder.offset(address, offset as i64);
                    self.compute_into(Place::object(address, part as u32), value, false);
                }
                address
            }
            ExprKind::Assign(target, value) => self.assign(target, value, true),
            ExprKind::Update {
                target,
                value,
                gives_previous,
            } => self.update(target, value, gives_previous, true),
            ExprKind::Statements(items) => self.block(items, |this, items| {
                let (&last, items) = items.split_last().expect("it starts with a guard");
                items.iter().for_each(|&item| this.statement(item));
                this.reopen();
                let StmtKind::Expr(last) = this.unit.stmts[last].kind else {
                    unreachable!("only then has it a value")
                };
                let value = this.value(last);
                this.snapshot(value, expr.ty)
            }),
            ExprKind::Call(callee, arguments) => self
                .call(id, callee, arguments, None)
                .unwrap_or_else(|| self.no_value()),
            ExprKind::Intrinsic(intrinsic, arguments) => self
                .intrinsic(id, intrinsic, arguments)
                .unwrap_or_else(|| self.no_value()),
            _ => {
                unreachable!("`check` wraps whatever designates an object in a load or an address")
            }
        }
    }

    fn no_value(&mut self) -> Value {
        self.builder
            .constant(self.platform.pointer_type, Constant::Undefined)
    }

    fn unary(&mut self, kind: ExprKind, value: Value, ty: Type) -> Value {
        let is_float = self.builder.type_of(value).is_float();
        match kind {
            ExprKind::Not(_) => {
                self.builder
                    .binary_with(if is_float { Op::FEq } else { Op::Eq }, value, 0)
            }
            _ if is_float => self.builder.op(Op::FNeg, &[value]),
            ExprKind::Negate(_) => {
                let zero = self.builder.number(self.types.ir_type(ty), 0);
                self.arithmetic(BinaryOp::Subtract, zero, value, ty)
            }
            _ => {
                let ones = self.builder.number(self.types.ir_type(ty), -1);
                self.arithmetic(BinaryOp::BitXor, value, ones, ty)
            }
        }
    }

    /// The factors of `operand`, if it is a product to fuse with the sum or difference `parent`.
    #[inline]
    fn fused_product(&self, parent: ExprId, operand: ExprId) -> Option<(ExprId, ExprId)> {
        let ExprKind::Binary(BinaryOp::Multiply, first, second) = self.unit.exprs[operand].kind
        else {
            return None;
        };
        let parent = self.unit.exprs[parent];
        let is_fused = matches!(
            parent.kind,
            ExprKind::Binary(BinaryOp::Add | BinaryOp::Subtract, ..)
        ) && self.types.class(parent.ty) == Class::Float
            && self.may_contract(self.types.ir_type(parent.ty));
        is_fused.then_some((first, second))
    }

    /// Whether a product and a sum of this type may be rounded just once.
    pub(super) fn may_contract(&self, ty: IrType) -> bool {
        self.options.contract
            && !self.unit.caution.no_contraction
            && self.platform.fma_types.contains(&ty)
    }

    /// Finishes `id`, given the value of its left operand, or of that one's first factor if fused.
    fn binary(
        &mut self,
        id: ExprId,
        op: BinaryOp,
        (left, left_value): (ExprId, Value),
        right: ExprId,
    ) -> Value {
        let origin = self.unit.exprs[id].origin;
        let (mut operands, negated) = if let Some((_, factor)) = self.fused_product(id, left) {
            ([left_value, self.value(factor), self.value(right)], 2)
        } else if let Some((first, second)) = self.fused_product(id, right) {
            ([self.value(first), self.value(second), left_value], 0)
        } else {
            let right = self.value(right);
            self.builder.origin = origin;
            if matches!(op, BinaryOp::Add | BinaryOp::Subtract)
                && [id, left]
                    .iter()
                    .all(|&each| self.types.class(self.unit.type_of(each)) == Class::Pointer)
            {
                return self.pointer_arithmetic(op, left_value, right);
            }
            return self.arithmetic(op, left_value, right, self.unit.type_of(left));
        };
        self.builder.origin = origin;
        if op == BinaryOp::Subtract {
            operands[negated] = self.builder.op(Op::FNeg, &[operands[negated]]);
        }
        self.builder.op(Op::FMulAdd, &operands)
    }

    /// Adds or subtracts a number of bytes. The result stays in the object (C17 6.5.6p8).
    fn pointer_arithmetic(&mut self, op: BinaryOp, pointer: Value, mut bytes: Value) -> Value {
        match (op, self.builder.as_number(bytes)) {
            (BinaryOp::Add, Some(bytes)) => return self.builder.offset(pointer, bytes as i64),
            (_, Some(bytes)) => return self.builder.offset(pointer, bytes.wrapping_neg() as i64),
            (BinaryOp::Add, None) => {}
            (_, None) => {
                let zero = self.builder.number(self.platform.pointer_type, 0);
                bytes = self.builder.binary(Op::Sub, zero, bytes);
            }
        }
        self.builder.binary(Op::PtrAdd, pointer, bytes)
    }

    /// Applies `op` to operands of type `ty`.
    fn arithmetic(&mut self, op: BinaryOp, left: Value, right: Value, ty: Type) -> Value {
        use BinaryOp::*;
        let data = &self.types[ty];
        let [float, signed, unsigned] = match op {
            Add => [Op::FAdd, Op::Add, Op::Add],
            Subtract => [Op::FSub, Op::Sub, Op::Sub],
            Multiply => [Op::FMul, Op::Mul, Op::Mul],
            Divide => [Op::FDiv, Op::SDiv, Op::UDiv],
            Remainder => [Op::SRem, Op::SRem, Op::URem],
            ShiftLeft => [Op::Shl; 3],
            ShiftRight => [Op::AShr, Op::AShr, Op::LShr],
            Less => [Op::FLt, Op::SLt, Op::ULt],
            Greater => [Op::FGt, Op::SGt, Op::UGt],
            LessEqual => [Op::FLe, Op::SLe, Op::ULe],
            GreaterEqual => [Op::FGe, Op::SGe, Op::UGe],
            Equal => [Op::FEq, Op::Eq, Op::Eq],
            NotEqual => [Op::FNe, Op::Ne, Op::Ne],
            BitAnd => [Op::And; 3],
            BitXor => [Op::Xor; 3],
            BitOr => [Op::Or; 3],
            And | Or | Comma => unreachable!("these are control flow"),
        };
        let result = match data.class {
            Class::Float => return self.builder.binary(float, left, right),
            _ if !data.is_signed => self.builder.binary(unsigned, left, right),
            _ if (matches!(op, Add | Subtract | Multiply)
                || op == ShiftLeft && self.options.for_checks)
                && !self.options.wrapv
                && !self.unit.caution.wrapv =>
            {
                self.builder.binary_no_wrap(signed, left, right)
            }
            _ => self.builder.binary(signed, left, right),
        };
        if op.is_comparison() {
            result
        } else {
            self.keep_bits(result, data.bits, data.is_signed)
        }
    }

    /// The ABIs leave open what the spare bits of a `_BitInt` hold.
    #[inline]
    pub(super) fn without_padding(&mut self, value: Value, ty: Type) -> Value {
        match self.types.is_bit_precise(ty) {
            true => self.keep_bits(value, self.types[ty].bits, self.types[ty].is_signed),
            false => value,
        }
    }

    /// An integer narrower than its IR type is always kept extended by its own signedness.
    pub(super) fn convert(&mut self, value: Value, from: Type, to: Type) -> Value {
        let (source, target, ty) = (&self.types[from], &self.types[to], self.types.ir_type(to));
        if self.types.is_bool(to) {
            return self.is_nonzero(value);
        }
        let converted = match (source.class, target.class) {
            (Class::Float, Class::Float) if ty == self.builder.type_of(value) => return value,
            (Class::Float, Class::Float) => return self.builder.convert(Op::FConvert, ty, value),
            (_, Class::Float) => {
                return self.builder.convert(
                    if source.is_signed { Op::SToF } else { Op::UToF },
                    ty,
                    value,
                );
            }
            (Class::Float, _) => self.builder.convert(
                if target.is_signed || target.bits < 32 {
                    Op::FToS
                } else {
                    Op::FToU
                },
                ty,
                value,
            ),
            // gcc extends a pointer's sign.
            _ => self.builder.resize(
                value,
                ty,
                source.is_signed || source.class == Class::Pointer,
            ),
        };
        if source.class == Class::Float {
            self.state_converted(converted, to);
        }
        let fits = source.class != Class::Float
            && if source.is_signed == target.is_signed {
                source.bits <= target.bits
            } else {
                target.is_signed && source.bits < target.bits
            };
        if fits || target.bits >= ty.bits() {
            converted
        } else {
            self.keep_bits(converted, target.bits, target.is_signed)
        }
    }
}
