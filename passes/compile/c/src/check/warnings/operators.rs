//! Warnings about operators whose operands make them pointless or surprising.

use callpipe_core::Diagnostic;

use crate::ast::{self, UnaryOp};
use crate::check::Checker;
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::typed::{Definition, ExprId, ExprKind};
use crate::types::{Class, Type, TypeKind};
use crate::warning::Warning;

/// How far an operand is followed to see that it is not negative.
const DEPTH: u32 = 12;

impl Checker<'_> {
    /// Looks at the operands of `written`, before they are converted.
    #[inline]
    pub(in crate::check) fn check_operands(
        &mut self,
        written: ast::ExprKind,
        left: ExprId,
        right: ExprId,
    ) {
        let ast::ExprKind::Binary(op, first, second) = written else {
            return;
        };
        if !self.is_evaluated {
            return;
        }
        let wants_any = !self.options.warnings.is_empty() || !self.asked_for.is_empty();
        if self
            .unit
            .number(left)
            .and(self.unit.number(right))
            .is_some()
        {
            self.check_for_overflow(op, left, right);
        } else if op.is_comparison() && wants_any {
            // A macro may try the addresses first, to save a call of `strcmp`.
            if !self.origin.is_expansion() {
                self.check_for_string(left, right);
            }
            if (self.class_of(left), self.class_of(right)) == (Class::Integer, Class::Integer) {
                self.check_signs(op, left, right);
                self.check_limits(op, left, (right, second), false);
                self.check_limits(op, right, (left, first), true);
            }
        }
    }

    fn range_of(&self, ty: Type) -> (i128, i128) {
        let (bits, is_signed) = (
            self.unit.types[ty].bits.min(127),
            self.unit.types[ty].is_signed,
        );
        match is_signed {
            true => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            false => (0, i128::MAX >> (127 - bits)),
        }
    }

    fn check_for_overflow(&mut self, op: BinaryOp, left: ExprId, right: ExprId) {
        let exact = self
            .as_integer(left)
            .zip(self.as_integer(right))
            .and_then(|(a, b)| match op {
                BinaryOp::Add => a.checked_add(b),
                BinaryOp::Subtract => a.checked_sub(b),
                BinaryOp::Multiply => a.checked_mul(b),
                _ => None,
            });
        if let Some(exact) = exact
            && (self.class_of(left), self.class_of(right)) == (Class::Integer, Class::Integer)
        {
            let ty = self
                .unit
                .types
                .common_real(self.type_of(left), self.type_of(right));
            let (least, most) = self.range_of(ty);
            if least < 0 && self.unit.types[ty].bits <= 64 && !(least..=most).contains(&exact) {
                let message = format!("the result, {exact}, does not fit in `{}`", self.spell(ty));
                self.warn_of(Warning::Overflow, message);
            }
        }
    }

    fn check_for_string(&mut self, left: ExprId, right: ExprId) {
        let is_literal = |it| match self.unit.exprs[it].kind {
            ExprKind::Address(object)
                if let ExprKind::Global(id) = self.unit.exprs[object].kind =>
            {
                let global = &self.unit.globals[id];
                matches!(global.definition, Definition::String(_)) && global.identifier.is_none()
            }
            _ => false,
        };
        if [(left, right), (right, left)]
            .iter()
            .any(|&(a, b)| is_literal(a) && !self.is_null_constant(b))
        {
            let warning = Diagnostic::warning(
                self.origin,
                "this compares addresses, and not the text of the string",
            );
            self.report(
                Warning::Address,
                warning.help("`strcmp(a, b) == 0` tells whether two strings are equal"),
            );
        }
    }

    fn is_enum(&self, value: ExprId) -> bool {
        matches!(self.unit.types[self.type_of(value)].kind, TypeKind::Enum(_))
    }

    fn check_signs(&mut self, op: BinaryOp, left: ExprId, right: ExprId) {
        let common = self
            .unit
            .types
            .common_real(self.type_of(left), self.type_of(right));
        let (signed, other) = match self.unit.types[self.type_of(left)].is_signed {
            true => (left, right),
            false => (right, left),
        };
        // No negative number becomes equal to a small one.
        let is_small = |it: i128| it <= self.range_of(common).1 / 2;
        let is_safe = matches!(op, BinaryOp::Equal | BinaryOp::NotEqual)
            && (self.as_integer(other).is_some_and(is_small) || self.is_widened(other, common));
        if !self.unit.types[common].is_signed
            && !is_safe
            && !self.is_enum(other)
            && self.may_be_negative(signed, DEPTH)
        {
            let message = format!(
                "this compares `{}` with `{}`, so a negative value counts as a very large one",
                self.spell(self.type_of(left)),
                self.spell(self.type_of(right))
            );
            self.warn_of(Warning::SignCompare, message);
        }
    }

    /// Whether `value` is a narrower number that has been cast.
    fn is_widened(&self, value: ExprId, to: Type) -> bool {
        matches!(self.unit.exprs[value].kind, ExprKind::Convert(narrow)
            if self.unit.types[self.type_of(narrow)].bits < self.unit.types[to].bits)
    }

    /// It is false where that is in doubt, since a wrong warning would stop a build under `-Werror`.
    fn may_be_negative(&self, value: ExprId, depth: u32) -> bool {
        use BinaryOp::*;
        let (ty, may) = (self.unit.types[self.type_of(value)], |it| {
            self.may_be_negative(it, depth - 1)
        });
        if depth == 0 || !ty.is_signed || self.is_enum(value) {
            return false;
        } else if let Some(number) = self.as_integer(value) {
            return number < 0;
        }
        match self.unit.exprs[value].kind {
            ExprKind::Convert(from) if self.class_of(from) == Class::Integer => {
                may(from)
                    || !self.is_widened(value, self.type_of(value))
                        && self.unit.types[self.type_of(from)].bits > ty.bits
            }
            ExprKind::Load(object) => match self.unit.exprs[object].kind {
                ExprKind::Local(local) => self.frame.locals[local].constant.is_none_or(may),
                ExprKind::Global(global) => !self.unit.globals[global].ty.is(Qualifiers::CONST),
                _ => self.unit.types[self.type_of(object)].is_signed,
            },
            ExprKind::Binary(BitAnd, a, b) => may(a) && may(b),
            ExprKind::Binary(ShiftRight | ShiftLeft | Remainder, a, _)
            | ExprKind::Binary(Comma, _, a)
            | ExprKind::Assign(_, a) => may(a),
            ExprKind::Binary(Add | Multiply | Divide | BitOr | BitXor, a, b)
            | ExprKind::Conditional(_, a, b) => may(a) || may(b),
            ExprKind::Binary(Subtract, ..)
            | ExprKind::Negate(_)
            | ExprKind::Complement(_)
            | ExprKind::Update { .. } => true,
            ExprKind::Call(callee, _) => {
                let name = self
                    .unit
                    .direct_callee(callee)
                    .and_then(|it| self.unit.globals[it].identifier);
                !name.is_some_and(|it| self.name(it).ends_with("abs"))
            }
            _ => false,
        }
    }

    /// Compares all that the type of `value` holds with a literal. `is_swapped` says that this stands first.
    fn check_limits(
        &mut self,
        op: BinaryOp,
        value: ExprId,
        (limit, written): (ExprId, ast::ExprId),
        is_swapped: bool,
    ) {
        let kind_of = |id| self.ast.exprs[id].kind;
        let is_literal = match kind_of(written) {
            ast::ExprKind::Unary(UnaryOp::Negate, inner) => {
                matches!(kind_of(inner), ast::ExprKind::Constant(_))
            }
            kind => matches!(kind, ast::ExprKind::Constant(_)),
        };
        let (ty, Some(number), true) = (self.type_of(value), self.as_integer(limit), is_literal)
        else {
            return;
        };
        let (common, (least, most)) = (
            self.unit.types.common_real(ty, self.type_of(limit)),
            self.range_of(ty),
        );
        let is_narrow = self.unit.types[ty].bits < self.unit.types[common].bits;
        let keeps_values = self.unit.types[common].is_signed || least.min(number) >= 0;
        if !keeps_values
            || !(is_narrow || number == 0)
            || self.is_enum(value)
            || self.unit.types.is_bool(ty)
        {
            return;
        }
        let holds = |it: i128| {
            op.holds(Some(if is_swapped {
                number.cmp(&it)
            } else {
                it.cmp(&number)
            }))
        };
        let outcome = holds(least);
        if holds(most) == outcome && holds(number.clamp(least, most)) == outcome {
            let message = format!(
                "this is always {outcome}, since `{}` goes from {least} to {most}",
                self.spell(ty)
            );
            let mut warning = Diagnostic::warning(self.origin, message);
            if number == -1 && self.spell(ty) == "char" {
                warning = warning.help("`char` is unsigned on this target; keep what `getchar` and its kin return in an `int`");
            }
            self.report(Warning::TypeLimits, warning);
        }
    }
}
