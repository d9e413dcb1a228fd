//! The unary, binary, conditional and assignment operators (C17 6.5.3 to 6.5.17).

use callpipe_core::Diagnostic;

use super::Checker;
use super::build::Setup;
use super::conversion::Purpose;
use crate::ast::{self, UnaryOp};
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::report::Fallible;
use crate::typed::{ExprId, ExprKind, Static};
use crate::types::{Class, Type};
use crate::warning::Warning;

const MAX_AGGREGATE_CHAIN: usize = 20_000;

impl Checker<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: ast::ExprId) -> Fallible<ExprId> {
        let origin = self.origin;
        let mut operand = self.expression(operand)?;
        if matches!(
            op,
            UnaryOp::Plus
                | UnaryOp::Negate
                | UnaryOp::Complement
                | UnaryOp::Not
                | UnaryOp::Dereference
        ) {
            operand = self.value_of(operand)?;
        }
        self.origin = origin;
        self.apply_unary(op, operand)
    }

    pub(super) fn apply_unary(&mut self, op: UnaryOp, operand: ExprId) -> Fallible<ExprId> {
        let is_arithmetic = matches!(op, UnaryOp::Plus | UnaryOp::Negate | UnaryOp::Complement);
        let (operand, class) = (
            if is_arithmetic {
                self.promote(operand)
            } else {
                operand
            },
            self.class_of(operand),
        );
        Ok(match op {
            _ if is_arithmetic && class == Class::Vector => self.vector_unary(op, operand)?,
            UnaryOp::AddressOf => self.address_of(operand)?,
            UnaryOp::Dereference if class == Class::Pointer => self.pointed_to(operand),
            UnaryOp::Not if class.is_scalar() => {
                let condition = self.as_condition(operand)?;
                self.not(condition)
            }
            UnaryOp::Plus if class.is_arithmetic() => operand,
            UnaryOp::Negate | UnaryOp::Complement if class == Class::Complex => {
                self.negate_complex(operand, op == UnaryOp::Negate)
            }
            UnaryOp::Negate if class.is_real() => self.negate(operand),
            UnaryOp::Complement if class == Class::Integer => self.complement(operand),
            UnaryOp::Real | UnaryOp::Imaginary if class.is_arithmetic() => {
                self.part(operand, op == UnaryOp::Imaginary)?
            }
            UnaryOp::PreIncrement
            | UnaryOp::PostIncrement
            | UnaryOp::PreDecrement
            | UnaryOp::PostDecrement => {
                self.check_modifiable(operand, op.text())?;
                if !class.is_scalar() && class != Class::Vector {
                    return self.fail(format!(
                        "`{}` cannot be applied to `{}`",
                        op.text(),
                        self.spell(self.type_of(operand))
                    ));
                }
                let step = if matches!(op, UnaryOp::PreIncrement | UnaryOp::PostIncrement) {
                    BinaryOp::Add
                } else {
                    BinaryOp::Subtract
                };
                let one = self.int(1);
                self.update(
                    step,
                    operand,
                    one,
                    matches!(op, UnaryOp::PostIncrement | UnaryOp::PostDecrement),
                )?
            }
            UnaryOp::Dereference => {
                return self.fail(format!(
                    "only a pointer can be dereferenced, not `{}`",
                    self.spell(self.type_of(operand))
                ));
            }
            _ => {
                return self.fail(format!(
                    "`{}` cannot be applied to `{}`",
                    op.text(),
                    self.spell(self.type_of(operand))
                ));
            }
        })
    }

    /// Whether `expr` is an object that outlasts the expression, unlike a member of a call's result.
    pub(super) fn is_lvalue(&self, expr: ExprId) -> bool {
        match self.unit.exprs[expr].kind {
            ExprKind::Member(whole, _) | ExprKind::Part { complex: whole, .. } => {
                self.is_lvalue(whole)
            }
            _ => self.designates(expr),
        }
    }

    fn address_of(&mut self, object: ExprId) -> Fallible<ExprId> {
        if !self.is_lvalue(object) {
            return self.fail("`&` needs a variable or another object, but this is only a value");
        }
        if self.unit.bit_field(object).is_some() {
            return self.fail("a bit-field has no address");
        }
        if self
            .enclosing_local(object)
            .is_some_and(|local| self.frame.locals[local].is_register)
        {
            return self.fail("a `register` variable has no address");
        }
        Ok(self.address(object))
    }

    /// Checks a run of binary operators from the left, without recursing along it.
    pub(super) fn binary_chain(&mut self, mut id: ast::ExprId) -> Fallible<ExprId> {
        let outer = self.chain.len();
        while let ast::ExprKind::Binary(_, left, _) = self.ast.exprs[id].kind {
            self.chain.push(id);
            id = left;
        }
        let (mut left, mut depth) = (self.value(id)?, 0);
        while self.chain.len() > outer
            && let Some(ast::Expr {
                kind: written @ ast::ExprKind::Binary(op, _, right),
                origin,
            }) = self.chain.pop().map(|id| self.ast.exprs[id])
        {
            let is_skipped = matches!(op, BinaryOp::And | BinaryOp::Or)
                && self.truth(left) == Some(op == BinaryOp::Or);
            let right = self.operand_that(!is_skipped, right)?;
            self.origin = origin;
            // Each complex or vector operation wraps the one before, and later walks recurse into that.
            depth += usize::from(
                op != BinaryOp::Comma
                    && (self.class_of(left).is_aggregate() || self.class_of(right).is_aggregate()),
            );
            if depth > MAX_AGGREGATE_CHAIN {
                return self.fail(format!("an expression can chain at most {MAX_AGGREGATE_CHAIN} complex or vector operations"));
            }
            self.check_operands(written, left, right);
            left = self.binary(op, left, right)?;
        }
        Ok(left)
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: ExprId, right: ExprId) -> Fallible<ExprId> {
        use BinaryOp::*;
        let classes = (self.class_of(left), self.class_of(right));
        let takes_floats = op.is_comparison() || matches!(op, Add | Subtract | Multiply | Divide);
        match (op, classes) {
            (Comma, _) => Ok(self.after(&[left], right)),
            (And | Or, _) => {
                let (left, right) = (self.as_condition(left)?, self.as_condition(right)?);
                Ok(self.logical(op, left, right))
            }
            (_, (Class::Vector, _) | (_, Class::Vector)) => self.vector_binary(op, left, right),
            (ShiftLeft | ShiftRight, (Class::Integer, Class::Integer)) => {
                let left = self.promote(left);
                let (ty, count) = (self.type_of(left), self.unit.number(right));
                if let Some(count) = count
                    && !(0..self.unit.types[ty].bits.into()).contains(&count)
                    && self.is_evaluated
                {
                    let kind = if count < 0 {
                        Warning::ShiftCountNegative
                    } else {
                        Warning::ShiftCountOverflow
                    };
                    let message =
                        format!("the shift count is out of range for `{}`", self.spell(ty));
                    self.warn_of(kind, message);
                }
                let right = self.convert(right, ty);
                Ok(self.operate(op, left, right))
            }
            (_, (one, other))
                if classes == (Class::Integer, Class::Integer)
                    || takes_floats && one.is_real() && other.is_real() =>
            {
                let ty = self
                    .unit
                    .types
                    .common_real(self.type_of(left), self.type_of(right));
                let (left, right) = (self.convert(left, ty), self.convert(right, ty));
                if matches!(op, Divide | Remainder)
                    && self.as_integer(right) == Some(0)
                    && self.is_evaluated
                {
                    self.warn_of(Warning::DivByZero, "division by zero");
                }
                Ok(self.operate(op, left, right))
            }
            (Add | Subtract | Multiply | Divide | Equal | NotEqual, (one, other))
                if one.is_arithmetic() && other.is_arithmetic() =>
            {
                Ok(self.complex_binary(op, left, right))
            }
            (Add | Subtract, (Class::Pointer, Class::Integer)) => {
                self.advance_pointer(op, left, right)
            }
            (Add, (Class::Integer, Class::Pointer)) => self.advance_pointer(op, right, left),
            (Subtract, (Class::Pointer, Class::Pointer))
                if self.point_to_same_type(left, right) =>
            {
                self.pointer_difference(left, right)
            }
            (
                _,
                (Class::Pointer, Class::Pointer | Class::Integer)
                | (Class::Integer, Class::Pointer),
            ) if op.is_comparison() => Ok(self.compare_pointers(op, left, right)),
            _ => Err(self.unsuitable_operands(op, left, right).into()),
        }
    }

    pub(super) fn unsuitable_operands(
        &self,
        op: BinaryOp,
        left: ExprId,
        right: ExprId,
    ) -> Diagnostic {
        let (one, other) = (
            self.spell(self.type_of(left)),
            self.spell(self.type_of(right)),
        );
        let error = self.error(format!(
            "`{}` cannot be applied to `{one}` and `{other}`",
            op.text()
        ));
        let is_float_remainder = op == BinaryOp::Remainder
            && self.class_of(left).is_real()
            && self.class_of(right).is_real();
        if is_float_remainder {
            error.help("`%` is for integers; `fmod` in <math.h> takes floating-point numbers")
        } else {
            error
        }
    }

    fn target_of(&self, pointer: ExprId) -> Type {
        self.unit
            .types
            .pointee(self.type_of(pointer))
            .expect("the operand is a pointer")
    }

    fn point_to_same_type(&self, left: ExprId, right: ExprId) -> bool {
        self.unit
            .types
            .are_compatible_unqualified(self.target_of(left), self.target_of(right))
    }

    fn points_to_void(&self, pointer: ExprId) -> bool {
        self.unit.types.class(self.target_of(pointer)) == Class::Void
    }

    /// The size of what `pointer` points to, as a `ptrdiff_t`.
    fn stride(&mut self, pointer: ExprId) -> Fallible<ExprId> {
        let size = self.size_of(self.target_of(pointer))?;
        Ok(self.convert(size, self.unit.types.difference_type))
    }

    pub(super) fn advance_pointer(
        &mut self,
        op: BinaryOp,
        pointer: ExprId,
        count: ExprId,
    ) -> Fallible<ExprId> {
        let mut bytes = self.convert(count, self.unit.types.difference_type);
        let target = self.unit.types[self.target_of(pointer)];
        if target.size != 1 || !target.is_complete {
            let stride = self.stride(pointer)?;
            bytes = self.operate(BinaryOp::Multiply, bytes, stride);
        }
        Ok(self.operate(op, pointer, bytes))
    }

    fn pointer_difference(&mut self, left: ExprId, right: ExprId) -> Fallible<ExprId> {
        let (stride, ty) = (self.stride(left)?, self.unit.types.difference_type);
        let (left, right) = (self.convert(left, ty), self.convert(right, ty));
        let mut bytes = self.operate(BinaryOp::Subtract, left, right);
        if let Some(Static::Number(number)) = self.unit.static_value(bytes) {
            bytes = self.number(number, ty);
        }
        Ok(match self.unit.number(stride) {
            Some(0) => return self.fail("pointers to a type of size 0 cannot be subtracted"),
            Some(1) => bytes,
            // The division is exact, so a shift rounds it rightly.
            Some(size) if size.count_ones() == 1 => {
                self.operate_with(BinaryOp::ShiftRight, bytes, size.trailing_zeros() as i32)
            }
            _ => self.operate(BinaryOp::Divide, bytes, stride),
        })
    }

    fn compare_pointers(&mut self, op: BinaryOp, left: ExprId, right: ExprId) -> ExprId {
        let (pointer, other) = if self.class_of(left) == Class::Pointer {
            (left, right)
        } else {
            (right, left)
        };
        let is_sound = self.is_null_constant(other)
            || self.class_of(other) == Class::Pointer
                && (self.points_to_void(left)
                    || self.points_to_void(right)
                    || self.point_to_same_type(left, right));
        if !is_sound {
            let (one, other) = (
                self.spell(self.type_of(left)),
                self.spell(self.type_of(right)),
            );
            self.warn_of(
                Warning::CompareDistinctPointerTypes,
                format!("comparing `{one}` with `{other}` needs a cast"),
            );
        }
        let ty = self.type_of(pointer);
        let (left, right) = (self.convert(left, ty), self.convert(right, ty));
        if self.in_static_initializer {
            let order = match (self.unit.static_value(left), self.unit.static_value(right)) {
                (Some(Static::Address(base, one)), Some(Static::Address(same, other)))
                    if base == same =>
                {
                    Some(one.cmp(&other))
                }
                _ => self
                    .truth(left)
                    .zip(self.truth(right))
                    .filter(|(one, other)| one != other)
                    .map(|(one, other)| one.cmp(&other)),
            };
            if order.is_some() {
                return self.int(op.holds(order));
            }
        }
        self.operate(op, left, right)
    }

    /// C17 6.5.15.
    pub(super) fn conditional(
        &mut self,
        condition: ExprId,
        then: ExprId,
        otherwise: ExprId,
    ) -> Fallible<ExprId> {
        let (one, other) = (self.type_of(then), self.type_of(otherwise));
        let mismatch = |this: &Self| {
            this.error(format!(
                "the results of `?:` have the incompatible types `{}` and `{}`",
                this.spell(one),
                this.spell(other)
            ))
        };
        let ty = match (self.class_of(then), self.class_of(otherwise)) {
            (first, second) if first.is_arithmetic() && second.is_arithmetic() => {
                self.common_arithmetic(one, other)
            }
            _ if one == other => one,
            (Class::Void, _) | (_, Class::Void) => Type::VOID,
            (Class::Pointer, _) if self.is_null_constant(otherwise) => one,
            (_, Class::Pointer) if self.is_null_constant(then) => other,
            (Class::Pointer, Class::Pointer) => {
                let (first, second) = (self.target_of(then), self.target_of(otherwise));
                let target = if self.point_to_same_type(then, otherwise) {
                    self.unit.types.composite(first, second)
                } else if self.points_to_void(then) || self.points_to_void(otherwise) {
                    Type::VOID
                } else {
                    self.outdated(Warning::IncompatiblePointerTypes, mismatch(self))?;
                    Type::VOID
                };
                let target = self
                    .unit
                    .types
                    .qualified(target, first.qualifiers() | second.qualifiers());
                self.unit.types.pointer_to(target)
            }
            (Class::Pointer, Class::Integer) => self
                .outdated(Warning::IntConversion, mismatch(self))
                .map(|()| one)?,
            (Class::Integer, Class::Pointer) => self
                .outdated(Warning::IntConversion, mismatch(self))
                .map(|()| other)?,
            _ => return Err(mismatch(self).into()),
        };
        let (then, otherwise) = (self.convert(then, ty), self.convert(otherwise, ty));
        Ok(self.choose(condition, then, otherwise))
    }

    /// GNU C's `first ?: second`, which evaluates `first` once.
    pub(super) fn or_else(&mut self, first: ast::ExprId, second: ast::ExprId) -> Fallible<ExprId> {
        let (origin, mut setup) = (self.origin, Setup::new());
        let (mut first, second) = (self.value(first)?, self.value(second)?);
        self.origin = origin;
        self.as_condition(first)?;
        if !self.in_static_initializer {
            first = self.stable(first, &mut setup);
        }
        let condition = self.as_condition(first)?;
        let result = self.conditional(condition, first, second)?;
        Ok(self.after(&setup, result))
    }

    /// Checks that `target` is a modifiable lvalue (C17 6.3.2.1p1) for the operator `op`.
    pub(super) fn check_modifiable(&self, target: ExprId, op: &str) -> Fallible<()> {
        let (types, ty) = (&self.unit.types, self.type_of(target));
        match types.class(ty) {
            Class::Array => {
                let error = self.error(format!("an array cannot be changed with `{op}`"));
                Err(error
                    .help("change its elements one by one, or copy them with `strcpy` or `memcpy`")
                    .into())
            }
            class if class == Class::Function || !self.is_lvalue(target) => {
                let error = self.error(format!(
                    "`{op}` needs a variable or another object to change, but this is only a value"
                ));
                Err(if op == "=" {
                    error.help("to compare, write `==`")
                } else {
                    error
                }
                .into())
            }
            _ if !types[ty].is_complete => Err(self.incomplete("the object to change", ty).into()),
            _ if types.is_read_only(ty) => {
                let name = match self.unit.exprs[target].kind {
                    ExprKind::Local(local) => self.frame.locals[local].name,
                    ExprKind::Global(global) => self.unit.globals[global].identifier,
                    ExprKind::Member(_, field) => types.fields[field].name,
                    _ => None,
                };
                let subject = name.map_or("this object".into(), |name| {
                    format!("`{}`", self.name(name))
                });
                let reason = if ty.is(Qualifiers::CONST) {
                    "it is `const`"
                } else {
                    "it has a `const` member"
                };
                self.fail(format!("{subject} cannot be changed, because {reason}"))
            }
            _ => self.check_atomic_access(ty),
        }
    }

    pub(super) fn assignment(
        &mut self,
        op: Option<BinaryOp>,
        target: ast::ExprId,
        value: ast::ExprId,
    ) -> Fallible<ExprId> {
        let origin = self.origin;
        let target = self.expression(target)?;
        let effects = self.effects;
        let mut value = self.value(value)?;
        self.origin = origin;
        self.check_modifiable(target, "=")?;
        let Some(op) = op else {
            let value = self.convert_for(Purpose::Assignment, value, self.type_of(target))?;
            let stored = self.store(target, value);
            return Ok(self.narrowed(stored, target));
        };
        // A call on the right cannot come between the read and the write (C17 6.5.16.2p3), and
        // an atomic update may have to compute its value again.
        let mut setup = Setup::new();
        if (self.effects != effects || self.type_of(target).is(Qualifiers::ATOMIC))
            && self.class_of(value).is_scalar()
        {
            value = self.stable(value, &mut setup);
        }
        let updated = self.update(op, target, value, false)?;
        Ok(self.after(&setup, updated))
    }

    fn update(
        &mut self,
        op: BinaryOp,
        target: ExprId,
        operand: ExprId,
        gives_previous: bool,
    ) -> Fallible<ExprId> {
        let ty = self.unit.types.value_type(self.type_of(target));
        let previous = self.node(ExprKind::Previous, ty);
        let previous = self.narrowed(previous, target);
        let value = self.binary(op, previous, operand)?;
        let value = self.convert_for(Purpose::Assignment, value, ty)?;
        self.effects += 1;
        let updated = self.node(
            ExprKind::Update {
                target,
                value,
                gives_previous,
            },
            ty,
        );
        Ok(self.narrowed(updated, target))
    }
}
