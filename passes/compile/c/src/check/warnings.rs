//! The optional warnings about code that is valid but probably not meant.

use callpipe_core::{Diagnostic, Origin};
use cranelift_entity::EntitySet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Checker;
use crate::ast;
use crate::typed::{ExprId, ExprKind, Intrinsic, LabelId, StmtId, StmtKind};
use crate::types::Type;

/// A group of warnings, named as after gcc's `-W`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Warning {
    /// All of the others.
    All,
    /// The arguments of `printf`, `scanf` or one of their family do not suit its format.
    Format,
    /// A condition is an assignment, where `==` may be meant.
    Parentheses,
    /// A function that returns a value can reach its closing brace.
    ReturnType,
    /// A local variable is never mentioned after its declaration.
    UnusedVariable,
    /// A local variable is read, but nothing ever gives it a value.
    Uninitialized,
}

impl Checker<'_> {
    #[inline]
    pub(super) fn warns_of(&self, warning: Warning) -> bool {
        self.options
            .warnings
            .iter()
            .any(|&wanted| wanted == warning || wanted == Warning::All)
    }

    pub(super) fn check_for_assignment(&mut self, condition: ast::ExprId) {
        let ast::Expr { kind, origin } = self.ast.exprs[condition];
        if matches!(
            kind,
            ast::ExprKind::Assign {
                op: None,
                is_parenthesized: false,
                ..
            }
        ) && self.warns_of(Warning::Parentheses)
        {
            let warning = Diagnostic::warning(origin, "this condition assigns");
            self.reporter.warn(warning.help("to compare, write `==`; if assigning is meant, put it in another pair of parentheses"));
        }
    }

    /// Looks at the locals of the function whose expressions begin at `first`.
    pub(super) fn check_locals(&mut self, first: ExprId) {
        let (wants_unused, wants_unset) = (
            self.warns_of(Warning::UnusedVariable),
            self.warns_of(Warning::Uninitialized),
        );
        if !wants_unused && !wants_unset {
            return;
        }
        let (mut mentioned, mut written, mut reads) =
            (EntitySet::new(), EntitySet::new(), Vec::new());
        for expr in self.unit.exprs.values().skip(first.as_u32() as usize) {
            match expr.kind {
                ExprKind::Local(local) => _ = mentioned.insert(local),
                ExprKind::Assign(target, _) => written.extend(self.enclosing_local(target)),
                ExprKind::Load(object) | ExprKind::Update { target: object, .. } => {
                    reads.extend(
                        self.enclosing_local(object)
                            .map(|local| (local, self.unit.exprs[object].origin)),
                    );
                }
                _ => {}
            }
        }
        let mut unset = EntitySet::new();
        for (id, has_value) in std::mem::take(&mut self.state().watched_locals) {
            let local = self.frame.locals[id];
            if wants_unused && !mentioned.contains(id) {
                self.warn_about(local.origin, local.name, "is never used");
            }
            if wants_unset && !has_value && !local.is_address_taken && !written.contains(id) {
                unset.insert(id);
            }
        }
        for (id, origin) in reads.into_iter().filter(|&(id, _)| unset.remove(id)) {
            self.warn_about(
                origin,
                self.frame.locals[id].name,
                "is read, but never given a value",
            );
        }
    }

    fn warn_about(&mut self, origin: Origin, name: Option<crate::symbol::Symbol>, problem: &str) {
        let name = name.map(|name| self.name(name)).unwrap_or_default();
        self.reporter.warn(Diagnostic::warning(
            origin,
            format!("the variable `{name}` {problem}"),
        ));
    }

    pub(super) fn check_for_missing_return(&mut self, body: StmtId, end: Origin) {
        if self.warns_of(Warning::ReturnType)
            && self.state().result != Type::VOID
            && self.completes(body, true, &mut EntitySet::new())
        {
            self.reporter.warn(Diagnostic::warning(
                end,
                "the function can reach its end without returning a value",
            ));
        }
    }

    /// Whether control can come out at the end of a statement, given whether it `enters` at the
    /// start. Every label counts as reached, and `left` gathers where `break` and `continue` go.
    fn completes(&self, id: StmtId, enters: bool, left: &mut EntitySet<LabelId>) -> bool {
        match self.unit.stmts[id].kind {
            StmtKind::Label(_) | StmtKind::Case(..) | StmtKind::Default(_) => true,
            StmtKind::Goto(_) | StmtKind::ComputedGoto(_) | StmtKind::Return(_) => false,
            StmtKind::Break(label) | StmtKind::Continue(label) => {
                left.extend(enters.then_some(label));
                false
            }
            StmtKind::Expr(expr) => enters && self.yields(expr, left),
            StmtKind::Block(items) => self.unit.stmt_lists[items]
                .iter()
                .fold(enters, |enters, &item| self.completes(item, enters, left)),
            StmtKind::If(arms, otherwise) => {
                let (mut goes_on, mut completes) = (enters, false);
                for &(condition, body) in &self.unit.arms[arms] {
                    completes |=
                        self.completes(body, goes_on && self.truth(condition) != Some(false), left);
                    goes_on &= self.truth(condition) != Some(true);
                }
                completes | otherwise.map_or(goes_on, |body| self.completes(body, goes_on, left))
            }
            StmtKind::Loop(id) => {
                let iteration = &self.frame.loops[id];
                let is_tested = self.completes(iteration.body, enters, left)
                    || left.contains(iteration.next)
                    || enters && iteration.tests_first;
                is_tested
                    && iteration
                        .condition
                        .is_some_and(|condition| self.truth(condition) != Some(true))
                    || left.contains(iteration.exit)
            }
            StmtKind::Switch(id) => {
                let switch = &self.frame.switches[id];
                self.completes(switch.body, false, left)
                    || left.contains(switch.exit)
                    || enters && switch.default.is_none()
            }
            _ => enters,
        }
    }

    /// Whether evaluating an expression can come to an end, unlike `abort()` or `assert(0)`.
    fn yields(&self, mut id: ExprId, left: &mut EntitySet<LabelId>) -> bool {
        loop {
            match self.unit.exprs[id].kind {
                ExprKind::Convert(last)
                | ExprKind::Binary(crate::operator::BinaryOp::Comma, _, last) => id = last,
                ExprKind::Intrinsic(intrinsic, _) => {
                    return !matches!(intrinsic, Intrinsic::Trap | Intrinsic::Unreachable);
                }
                ExprKind::Call(callee, _) => return !self.unit.never_returns(callee),
                ExprKind::Statements(items) => {
                    return self.unit.stmt_lists[items]
                        .iter()
                        .fold(true, |enters, &item| self.completes(item, enters, left));
                }
                _ => return true,
            }
        }
    }
}
