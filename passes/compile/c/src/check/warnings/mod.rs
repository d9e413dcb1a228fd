//! Reports the warnings that have names, and looks for code that is valid but probably not meant.

mod layout;
mod operators;
mod unset;
mod unused;

use callpipe_core::{Diagnostic, Origin, Severity};
use cranelift_entity::{EntityRef, EntitySet};

use super::Checker;
use crate::ast;
use crate::report::Fallible;
use crate::typed::{ExprId, ExprKind, Intrinsic, LabelId, Local, LocalId, StmtId, StmtKind};
use crate::types::Type;
use crate::warning::{Habit, Treatment, Warning};

/// By warning, whether it is given where no pragma says otherwise.
pub(super) fn turned_on(named: &[Warning]) -> Vec<bool> {
    let mut table = vec![false; Warning::EACH.len() + 2];
    for &warning in Warning::EACH {
        table[warning as usize] =
            warning.habit() != Habit::Optional || named.iter().any(|it| it.covers(warning));
    }
    table
}

impl Checker<'_> {
    fn is_turned_on(&self, warning: Warning) -> bool {
        self.turned_on[warning as usize]
    }

    /// Whether an optional warning is worth looking for.
    #[inline]
    pub(super) fn warns_of(&self, warning: Warning) -> bool {
        self.is_turned_on(warning) || self.asked_for.contains(&warning)
    }

    /// Reports a warning, if it is wanted at its place.
    #[cold]
    pub(super) fn report(&mut self, kind: Warning, warning: Diagnostic) {
        let treatment = self.unit.lexemes.warnings.at(kind, warning.origin);
        if treatment.is_some() || self.is_turned_on(kind) {
            self.reporter.warn_of(kind, treatment, warning);
        }
    }

    /// The same, about the construct being checked.
    pub(super) fn warn_of(&mut self, kind: Warning, message: impl Into<String>) {
        self.report(kind, Diagnostic::warning(self.origin, message));
    }

    /// Reports what old C allowed: an error, as in gcc 14, unless the user asked for leniency.
    #[cold]
    pub(super) fn outdated(&mut self, kind: Warning, mut error: Diagnostic) -> Fallible<()> {
        let is_lenient = self.options.permissive || self.unit.lexemes.standard.is_c89();
        match self.unit.lexemes.warnings.at(kind, error.origin) {
            None | Some(Treatment::Error) if !is_lenient => return Err(error.into()),
            _ => error.severity = Severity::Warning,
        }
        self.report(kind, error);
        Ok(())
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
            self.report(Warning::Parentheses, warning.help("to compare, write `==`; if assigning is meant, put it in another pair of parentheses"));
        }
    }

    /// Looks at the locals of the function whose expressions begin at `first`.
    pub(super) fn check_locals(&mut self, first: ExprId, body: StmtId) {
        let (wants_unused, wants_unset) = (
            self.warns_of(Warning::UnusedVariable) || self.warns_of(Warning::UnusedParameter),
            self.warns_of(Warning::Uninitialized) || self.warns_of(Warning::MaybeUninitialized),
        );
        if !wants_unused && !wants_unset {
            return;
        }
        let (mut mentioned, mut written, mut reads) =
            (EntitySet::new(), EntitySet::new(), Vec::new());
        let mut skipped = self.unevaluated.iter().peekable();
        for id in (first.index()..self.unit.exprs.len()).map(ExprId::new) {
            let expr = &self.unit.exprs[id];
            while skipped.next_if(|nodes| nodes.end <= id.index()).is_some() {}
            let runs = skipped.peek().is_none_or(|nodes| id.index() < nodes.start);
            match expr.kind {
                ExprKind::Local(local) => _ = mentioned.insert(local),
                ExprKind::Assign(target, _) => written.extend(self.enclosing_local(target)),
                ExprKind::Load(object) | ExprKind::Update { target: object, .. } if runs => {
                    if let Some(local) = self.enclosing_local(object) {
                        reads.push((id, local, self.unit.exprs[object].origin));
                    }
                }
                // `(void)x` only keeps `x` from counting as unused.
                ExprKind::Convert(operand) if expr.ty == Type::VOID => {
                    reads.pop_if(|&mut (load, ..)| load == operand);
                }
                _ => {}
            }
        }
        // `va_start` names the last one, but does not evaluate it.
        let state = self.state();
        mentioned.extend(
            state
                .parameters
                .last()
                .copied()
                .filter(|_| state.is_variadic),
        );
        for id in std::mem::take(&mut self.watched_parameters) {
            if let (
                Local {
                    name: Some(name),
                    origin,
                    ..
                },
                false,
            ) = (self.frame.locals[id], mentioned.contains(id))
            {
                let message = format!("the parameter `{}` is never used", self.name(name));
                self.report(
                    Warning::UnusedParameter,
                    Diagnostic::warning(origin, message),
                );
            }
        }
        let (mut unset, mut set_later) = (EntitySet::new(), Vec::new());
        for (id, has_value) in std::mem::take(&mut self.state().watched_locals) {
            let local = self.frame.locals[id];
            if wants_unused && !mentioned.contains(id) {
                self.warn_about(Warning::UnusedVariable, local.origin, id, "is never used");
            }
            if wants_unset && !has_value && !local.is_address_taken {
                if !written.contains(id) {
                    unset.insert(id);
                } else if self.unit.types.class(local.ty).is_scalar() {
                    set_later.push(id);
                }
            }
        }
        self.check_for_unset_reads(body, &set_later);
        for (_, id, origin) in reads {
            if unset.remove(id) {
                let problem = "is read, but never given a value";
                self.warn_about(Warning::Uninitialized, origin, id, problem);
            }
        }
    }

    fn warn_about(&mut self, kind: Warning, origin: Origin, local: LocalId, problem: &str) {
        let name = self.frame.locals[local].name;
        let name = name.map(|name| self.name(name)).unwrap_or_default();
        let message = format!("the variable `{name}` {problem}");
        self.report(kind, Diagnostic::warning(origin, message));
    }

    pub(super) fn check_for_missing_return(&mut self, body: StmtId, end: Origin) {
        if self.warns_of(Warning::ReturnType)
            && self.state().result != Type::VOID
            && self.completes(body, true, &mut EntitySet::new())
        {
            let message = "the function can reach its end without returning a value";
            self.report(Warning::ReturnType, Diagnostic::warning(end, message));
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
                ExprKind::Call(callee, _) => {
                    // Old programs declare these two for themselves, or not at all.
                    let name = self
                        .unit
                        .direct_callee(callee)
                        .and_then(|it| self.unit.globals[it].identifier);
                    let stops = name.is_some_and(|it| {
                        matches!(self.unit.lexemes.symbols.bytes(it), b"exit" | b"abort")
                    });
                    return !stops && !self.unit.never_returns(callee);
                }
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
