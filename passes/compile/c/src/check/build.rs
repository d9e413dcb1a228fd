//! Makes nodes of the typed tree from operands that are known to suit, folding constants on the
//! way. A constant expression is simply one that comes out as a number.

use callpipe_ir::Op;
use rustc_apfloat::{Status, StatusAnd};

use super::Checker;
use crate::arithmetic::wrap;
use crate::float::Float;
use crate::operator::BinaryOp;
use crate::typed::{
    Base, Expr, ExprId, ExprKind, Intrinsic, Local, LocalId, Piece, Static, Stmt, StmtId, StmtKind,
};
use crate::types::{Class, Type};

/// The assignments that must run before an expression that uses [`Checker::stable`] values.
pub(super) type Setup = smallvec::SmallVec<[ExprId; 4]>;

impl Checker<'_> {
    #[inline]
    pub(super) fn node(&mut self, kind: ExprKind, ty: Type) -> ExprId {
        self.unit.exprs.push(Expr {
            kind,
            ty,
            origin: self.origin,
        })
    }

    #[inline]
    pub(super) fn stmt(&mut self, kind: StmtKind) -> StmtId {
        self.unit.stmts.push(Stmt {
            kind,
            origin: self.origin,
        })
    }

    /// Adds a statement to the block being checked.
    #[inline]
    pub(super) fn emit(&mut self, kind: StmtKind) {
        let stmt = self.stmt(kind);
        self.unit.stmt_lists.push(stmt);
    }

    #[inline]
    pub(super) fn type_of(&self, expr: ExprId) -> Type {
        self.unit.type_of(expr)
    }

    #[inline]
    pub(super) fn class_of(&self, expr: ExprId) -> Class {
        self.unit.types.class(self.type_of(expr))
    }

    #[inline]
    pub(super) fn number(&mut self, number: i128, ty: Type) -> ExprId {
        let kind = i32::try_from(number).map_or_else(
            |_| ExprKind::Large(self.unit.numbers.push(number)),
            ExprKind::Small,
        );
        self.node(kind, ty)
    }

    pub(super) fn int(&mut self, number: impl Into<i128>) -> ExprId {
        self.number(number.into(), Type::INT)
    }

    pub(super) fn size(&mut self, bytes: u64) -> ExprId {
        self.number(bytes.into(), self.unit.types.size_type)
    }

    pub(super) fn float(&mut self, value: Float, ty: Type) -> ExprId {
        self.number(value.bits as i128, ty)
    }

    /// `number` converted to any scalar type.
    pub(super) fn small(&mut self, number: i32, ty: Type) -> ExprId {
        let number = self.int(number);
        self.convert(number, ty)
    }

    pub(super) fn nothing(&mut self) -> ExprId {
        self.small(0, Type::VOID)
    }

    #[inline]
    pub(super) fn as_integer(&self, expr: ExprId) -> Option<i128> {
        self.unit
            .number(expr)
            .filter(|_| self.class_of(expr) == Class::Integer)
    }

    pub(super) fn as_float(&self, expr: ExprId) -> Option<Float> {
        let bits = self
            .unit
            .number(expr)
            .filter(|_| self.class_of(expr) == Class::Float)?;
        Some(
            self.unit
                .types
                .format(self.type_of(expr))
                .with_bits(bits as u128),
        )
    }

    /// Whether a scalar is known to be true or false. An object's address is never null, unless
    /// its symbol is weak.
    #[inline]
    pub(super) fn truth(&self, expr: ExprId) -> Option<bool> {
        match self.unit.exprs[expr].kind {
            ExprKind::Small(_) | ExprKind::Large(_) => Some(
                self.as_float(expr)
                    .map_or(self.unit.number(expr) != Some(0), |value| !value.is_zero()),
            ),
            _ if self.in_static_initializer => match self.unit.static_value(expr)? {
                Static::Address(Base::Global(global), _) => {
                    (!self.unit.globals[global].properties.is_weak).then_some(true)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Converts a value to a scalar type or `void` (C17 6.3).
    #[inline]
    pub(super) fn convert(&mut self, expr: ExprId, to: Type) -> ExprId {
        if self.type_of(expr) == to {
            expr
        } else {
            self.convert_differing(expr, to)
        }
    }

    fn convert_differing(&mut self, expr: ExprId, to: Type) -> ExprId {
        let types = &self.unit.types;
        let (source, target) = (types[self.type_of(expr)], types[to]);
        if target.class == Class::Void {
            return self.node(ExprKind::Convert(expr), to);
        }
        if source.class == Class::Complex || target.class == Class::Complex {
            return self.convert_complex(expr, to);
        }
        if types.is_bool(to) {
            return match self.truth(expr) {
                Some(truth) => self.number(truth.into(), to),
                None => self.node(ExprKind::Convert(expr), to),
            };
        }
        let mut number = self.unit.number(expr);
        // The traditional `offsetof` takes the address of a member of a null pointer.
        if number.is_none()
            && source.class == Class::Pointer
            && target.class == Class::Integer
            && let Some(Static::Number(address)) = self.unit.static_value(expr)
        {
            number = Some(address);
        }
        let Some(number) = number else {
            return self.node(ExprKind::Convert(expr), to);
        };
        let bits = |value: Float| value.bits as i128;
        let StatusAnd { status, value } = match (self.as_float(expr), target.class) {
            (Some(value), Class::Float) => value.convert(types.format(to)).map(bits),
            // A value out of range is undefined (C17 6.3.1.4). Programs count on gcc's answer to it,
            // unless they look at the exceptions.
            (Some(value), _) if !self.accesses_float_environment() => {
                Status::OK.and(value.to_integer(target.bits, target.is_signed).value)
            }
            (Some(value), _) => value.to_integer(target.bits, target.is_signed),
            (None, Class::Float) => types
                .format(to)
                .round_integer(number, source.is_signed)
                .map(bits),
            (None, _) => {
                let is_signed = source.is_signed || source.class == Class::Pointer;
                let number = wrap(number, source.bits, is_signed);
                Status::OK.and(wrap(number, target.bits, target.is_signed))
            }
        };
        if self.may_fold(status) {
            self.number(value, to)
        } else {
            self.node(ExprKind::Convert(expr), to)
        }
    }

    /// Whether the expression being checked is worked out during translation, where the rounding
    /// is to the nearest and no exception is seen (C17 F.8.2).
    pub(super) fn must_fold(&self) -> bool {
        self.function.is_none() || self.in_static_initializer || self.in_integer_constant
    }

    pub(super) fn accesses_float_environment(&self) -> bool {
        let function = self.function.as_ref();
        function.is_some_and(|function| function.accesses_float_environment)
    }

    /// Whether an operation that raises the exceptions in `status` may be replaced by its result.
    /// As in gcc, only code that accesses the environment is owed `inexact` and `underflow`.
    fn may_fold(&self, status: Status) -> bool {
        let kept = if self.accesses_float_environment() {
            Status::all()
        } else {
            Status::INVALID_OP | Status::DIV_BY_ZERO | Status::OVERFLOW
        };
        self.must_fold() || !status.intersects(kept)
    }

    /// Applies an arithmetic operator or a comparison to real or pointer operands of one type.
    pub(super) fn operate(&mut self, op: BinaryOp, left: ExprId, right: ExprId) -> ExprId {
        let operands = self.type_of(left);
        let ty = if op.is_comparison() {
            Type::INT
        } else {
            operands
        };
        if let (Some(one), Some(other)) = (self.unit.number(left), self.unit.number(right)) {
            let data = &self.unit.types[operands];
            match (self.as_float(left), self.as_float(right)) {
                (Some(one), Some(other)) if op.is_comparison() => {
                    let status = one.comparison_status(op, other);
                    if self.may_fold(status) {
                        return self.int(op.holds(one.compare(other)));
                    }
                }
                (Some(one), Some(other)) => {
                    let StatusAnd { status, value } = one.apply(op, other);
                    // Which NaN comes out is the target's choice, and even an exact result can
                    // depend on the rounding mode: downwards, `1.0 - 1.0` is `-0.0`.
                    let is_certain = !value.is_nan() && !self.accesses_float_environment();
                    if self.must_fold() || is_certain && self.may_fold(status) {
                        return self.float(value, ty);
                    }
                }
                _ if let Some(number) = op.apply(one, other, data.bits, data.is_signed) => {
                    return self.number(number, ty);
                }
                _ => {}
            }
        }
        self.node(ExprKind::Binary(op, left, right), ty)
    }

    /// As [`Checker::operate`], with a small number on the right.
    pub(super) fn operate_with(&mut self, op: BinaryOp, left: ExprId, right: i32) -> ExprId {
        let right = self.small(right, self.type_of(left));
        self.operate(op, left, right)
    }

    /// `&&` or `||` of two conditions.
    pub(super) fn logical(&mut self, op: BinaryOp, left: ExprId, right: ExprId) -> ExprId {
        match (self.truth(left), self.truth(right)) {
            (Some(truth), _) if truth == (op == BinaryOp::Or) => self.int(truth),
            (Some(_), Some(truth)) => self.int(truth),
            _ => self.node(ExprKind::Binary(op, left, right), Type::INT),
        }
    }

    pub(super) fn not(&mut self, condition: ExprId) -> ExprId {
        match self.truth(condition) {
            Some(truth) => self.int(!truth),
            None => self.node(ExprKind::Not(condition), Type::INT),
        }
    }

    pub(super) fn negate(&mut self, operand: ExprId) -> ExprId {
        let ty = self.type_of(operand);
        if let Some(value) = self.as_float(operand) {
            return self.float(value.negate(), ty);
        }
        if self.as_integer(operand).is_some() {
            let zero = self.number(0, ty);
            return self.operate(BinaryOp::Subtract, zero, operand);
        }
        self.node(ExprKind::Negate(operand), ty)
    }

    pub(super) fn complement(&mut self, operand: ExprId) -> ExprId {
        match self.as_integer(operand) {
            Some(_) => self.operate_with(BinaryOp::BitXor, operand, -1),
            None => self.node(ExprKind::Complement(operand), self.type_of(operand)),
        }
    }

    /// `?:` with arms of one type.
    pub(super) fn choose(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        match self.truth(condition) {
            Some(true) => then,
            Some(false) => otherwise,
            None => self.node(
                ExprKind::Conditional(condition, then, otherwise),
                self.type_of(then),
            ),
        }
    }

    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        arguments: &[ExprId],
        ty: Type,
    ) -> ExprId {
        self.effects += 1;
        let arguments = self.unit.expr_lists.list(arguments);
        self.node(ExprKind::Intrinsic(intrinsic, arguments), ty)
    }

    /// An operation of the IR, folded by the IR's own definition of it.
    pub(super) fn operation(&mut self, op: Op, arguments: &[ExprId], ty: Type) -> ExprId {
        let numbers: Option<Vec<i128>> = arguments
            .iter()
            .map(|&argument| self.unit.number(argument))
            .collect();
        // `evaluate` does not tell of exceptions, and of the builtins only `fma` can raise one.
        let is_foldable =
            op.effect() == callpipe_ir::Effect::Pure && (op != Op::FMulAdd || self.must_fold());
        let types = &self.unit.types;
        let folded = numbers
            .zip(arguments.first())
            .filter(|_| is_foldable)
            .and_then(|(mut numbers, &first)| {
                let operand = types.ir_type(self.type_of(first));
                numbers
                    .iter_mut()
                    .for_each(|number| *number = operand.wrap(*number));
                callpipe_ir::evaluate(op, operand, types.ir_type(ty), &numbers)
            });
        match folded {
            Some(number) => self.number(wrap(number, types[ty].bits, types[ty].is_signed), ty),
            None => self.intrinsic(Intrinsic::Operation(op), arguments, ty),
        }
    }

    /// The value of an aggregate that is made of `pieces`.
    pub(super) fn literal_value(&mut self, ty: Type, pieces: &[Piece]) -> ExprId {
        let (pieces, local) = (self.unit.pieces.list(pieces), self.temporary(ty));
        let literal = self.node(ExprKind::Literal(local, pieces), ty);
        self.load(literal)
    }

    pub(super) fn temporary(&mut self, ty: Type) -> LocalId {
        let (align, origin) = (self.unit.types.align(ty), self.origin);
        self.frame.locals.push(Local {
            typedef: None,
            name: None,
            ty,
            align,
            is_address_taken: false,
            is_reached_unseen: false,
            is_register: false,
            asm_label: None,
            constant: None,
            origin,
        })
    }

    pub(super) fn local(&mut self, local: LocalId) -> ExprId {
        if (local.as_u32() as usize) < self.nesting.own.first_local {
            return self.captured(local);
        }
        self.node(ExprKind::Local(local), self.frame.locals[local].ty)
    }

    pub(super) fn read(&mut self, local: LocalId) -> ExprId {
        let object = self.local(local);
        self.load(object)
    }

    #[inline]
    pub(super) fn load(&mut self, object: ExprId) -> ExprId {
        self.node(
            ExprKind::Load(object),
            self.unit.types.value_type(self.type_of(object)),
        )
    }

    /// Stores a value that has the object's type.
    pub(super) fn store(&mut self, object: ExprId, value: ExprId) -> ExprId {
        self.effects += 1;
        self.node(ExprKind::Assign(object, value), self.type_of(value))
    }

    pub(super) fn write(&mut self, local: LocalId, value: ExprId) -> ExprId {
        let object = self.local(local);
        self.store(object, value)
    }

    /// What a pointer points to.
    pub(super) fn pointed_to(&mut self, pointer: ExprId) -> ExprId {
        let target = self
            .unit
            .types
            .pointee(self.type_of(pointer))
            .expect("the operand is a pointer");
        self.node(ExprKind::Dereference(pointer), target)
    }

    /// The address of an object, as a pointer to `target`.
    pub(super) fn address_as(&mut self, object: ExprId, target: Type) -> ExprId {
        if let Some(local) = self.enclosing_local(object) {
            self.frame.locals[local].is_address_taken = true;
        }
        let ty = self.unit.types.pointer_to(target);
        self.node(ExprKind::Address(object), ty)
    }

    pub(super) fn address(&mut self, object: ExprId) -> ExprId {
        self.address_as(object, self.type_of(object))
    }

    /// The local that `object` is, or is a part of.
    pub(super) fn enclosing_local(&self, mut object: ExprId) -> Option<LocalId> {
        loop {
            match self.unit.exprs[object].kind {
                ExprKind::Local(local) | ExprKind::Literal(local, _) => return Some(local),
                ExprKind::Member(whole, _) | ExprKind::Part { complex: whole, .. } => {
                    object = whole
                }
                _ => return None,
            }
        }
    }

    /// An expression without side effects for `value`, to be used wherever `setup` has run.
    pub(super) fn stable(&mut self, value: ExprId, setup: &mut Setup) -> ExprId {
        if self.unit.number(value).is_some() {
            return value;
        }
        let local = self.temporary(self.type_of(value));
        setup.push(self.write(local, value));
        self.read(local)
    }

    /// `value`, evaluated after each of `setup`.
    pub(super) fn after(&mut self, setup: &[ExprId], value: ExprId) -> ExprId {
        let ty = self.type_of(value);
        setup.iter().rev().fold(value, |rest, &first| {
            self.node(ExprKind::Binary(BinaryOp::Comma, first, rest), ty)
        })
    }
}
