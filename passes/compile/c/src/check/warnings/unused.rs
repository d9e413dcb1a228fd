//! Warnings about what is written and does nothing.

use callpipe_core::Diagnostic;
use callpipe_ir::Attribute;
use cranelift_entity::{EntityRef, EntitySet};

use crate::ast::{self, Derivation, UnaryOp};
use crate::attribute::AttributeKind;
use crate::check::Checker;
use crate::operator::BinaryOp;
use crate::report::Fallible;
use crate::typed::{Definition, ExprId, ExprKind, GlobalScope, LocalId};
use crate::types::Class;
use crate::warning::Warning;

impl Checker<'_> {
    /// Checks an expression whose value is not used.
    pub(in crate::check) fn discarded(&mut self, written: ast::ExprId) -> Fallible<ExprId> {
        let (first, effects) = (self.unit.exprs.len(), self.effects);
        let (value, ast::Expr { kind, origin }) = (self.value(written)?, self.ast.exprs[written]);
        let only_computes = match kind {
            ast::ExprKind::Binary(op, ..) => {
                !matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Comma)
            }
            ast::ExprKind::Unary(op, _) => {
                matches!(op, UnaryOp::Negate | UnaryOp::Not | UnaryOp::Dereference)
            }
            ast::ExprKind::Name(_)
            | ast::ExprKind::Index(..)
            | ast::ExprKind::Member(..)
            | ast::ExprKind::Arrow(..) => true,
            _ => false,
        };
        if only_computes
            && self.warns_of(Warning::UnusedValue)
            && effects == self.effects
            && !origin.is_expansion()
        {
            let mut parts =
                (first..self.unit.exprs.len()).map(|it| self.unit.exprs[ExprId::new(it)]);
            let acts = parts.any(|it| {
                it.ty.is_observable()
                    || matches!(it.kind, ExprKind::Intrinsic(..) | ExprKind::Call(..))
            });
            if !acts && self.class_of(value) != Class::Void {
                let mut warning = Diagnostic::warning(origin, "this statement has no effect");
                if let ast::ExprKind::Binary(BinaryOp::Equal, ..) = kind {
                    warning = warning.help("to assign, write `=`");
                }
                self.report(Warning::UnusedValue, warning);
            }
        }
        Ok(value)
    }

    /// Notes what later warnings must know of a parameter of a definition.
    pub(in crate::check) fn watch_parameter(
        &mut self,
        local: LocalId,
        specifiers: &ast::Specifiers,
        declarator: &ast::Declarator,
    ) {
        let mut attributes = [specifiers.attributes, declarator.attributes]
            .into_iter()
            .flat_map(|it| &self.ast.attributes[it]);
        if !attributes.any(|it| it.kind == AttributeKind::Unused) {
            self.watched_parameters.push(local);
        }
        if let [Derivation::Array { .. }, ..] = self.ast.derivations[declarator.derivations] {
            self.array_parameters.push(local);
        }
    }

    pub(in crate::check) fn check_size_operand(&mut self, operand: ExprId) {
        if let ExprKind::Local(local) = self.unit.exprs[operand].kind
            && self.function.is_some()
            && self.array_parameters.contains(&local)
        {
            let origin = self.unit.exprs[operand].origin;
            let warning = Diagnostic::warning(
                origin,
                "this parameter is a pointer, so `sizeof` gives the size of that",
            );
            self.report(
                Warning::SizeofArrayArgument,
                warning.help("pass the array's length as another parameter"),
            );
        }
    }

    pub(in crate::check) fn check_for_unused_functions(&mut self) {
        if !self.warns_of(Warning::UnusedFunction) || self.reporter.error_count() > 0 {
            return;
        }
        let mut mentioned = EntitySet::new();
        for expr in self.unit.exprs.values() {
            if let ExprKind::Global(id) = expr.kind {
                mentioned.insert(id);
            }
        }
        for global in self.unit.globals.values() {
            if let Definition::Alias(target) = global.definition {
                mentioned.extend(self.linked[target]);
            }
        }
        for id in self.unit.globals.keys() {
            let (global, properties) = (&self.unit.globals[id], self.unit.globals[id].properties);
            let is_meant = global.is_inline
                || properties.may_be_unused
                || properties.attributes.contains(Attribute::Used)
                || properties.constructor.or(properties.destructor).is_some();
            if let (Definition::Code(_), GlobalScope::Internal, Some(name)) =
                (global.definition, global.scope, global.identifier)
                && !is_meant
                && !mentioned.contains(id)
            {
                let message = format!("the function `{}` is never used", self.name(name));
                self.report(
                    Warning::UnusedFunction,
                    Diagnostic::warning(global.origin, message),
                );
            }
        }
    }
}
