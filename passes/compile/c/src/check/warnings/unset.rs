//! Finds reads of a local variable that has no value on some way there.
//!
//! Two conditions are often related in a way that only the programmer knows, as in
//! `if (a) x = 1; … if (a) use(x);`. So a read is reported only if it is sure to follow from taking
//! one branch, or from no branch at all. In any doubt, a variable counts as set.

use callpipe_core::{Diagnostic, Origin};
use rustc_hash::FxHashMap;

use crate::check::Checker;
use crate::operator::BinaryOp;
use crate::typed::{Definition, ExprId, ExprKind, LocalId, StmtId, StmtKind};
use crate::types::Type;
use crate::warning::Warning;

/// A set of the variables that are followed.
type Set = u128;

#[derive(Clone, Copy, Default)]
struct State {
    /// Those that no way here has set, and those that some have not.
    never: Set,
    sometimes: Set,
    /// Those that were declared outside the innermost loop, which an earlier iteration may have set.
    outer: Set,
}

struct Walk<'a, 'b> {
    checker: &'a Checker<'b>,
    bits: FxHashMap<LocalId, Set>,
    state: State,
    found: Vec<(Warning, LocalId, Origin)>,
}

impl Checker<'_> {
    pub(super) fn check_for_unset_reads(&mut self, body: StmtId, locals: &[LocalId]) {
        if locals.is_empty() || self.frame.returns_twice {
            return;
        }
        let mut walk = Walk {
            checker: self,
            bits: locals
                .iter()
                .copied()
                .zip((0..Set::BITS).map(|it| 1 << it))
                .collect(),
            state: State::default(),
            found: Vec::new(),
        };
        walk.statement(body);
        for (kind, local, origin) in walk.found {
            let local = self.frame.locals[local];
            let name = local.name.map(|it| self.name(it)).unwrap_or_default();
            let message = match kind {
                Warning::Uninitialized => {
                    format!("the variable `{name}` is read before it is given a value")
                }
                _ => format!("the variable `{name}` is read, but one way here gives it no value"),
            };
            self.report(
                kind,
                Diagnostic::warning(origin, message).note(local.origin, "it is declared here"),
            );
        }
    }
}

impl State {
    fn set(&mut self, variables: Set) {
        self.never &= !variables;
        self.sometimes &= !variables;
    }

    /// The state on entering code that runs only under a condition.
    fn conditional(self) -> Self {
        Self {
            never: self.never & !self.outer,
            sometimes: 0,
            ..self
        }
    }
}

impl Walk<'_, '_> {
    fn variable(&self, object: ExprId) -> Option<(LocalId, Set)> {
        let local = self.checker.enclosing_local(object)?;
        Some((local, *self.bits.get(&local)?))
    }

    /// Follows a statement. After a jump, every variable counts as set.
    fn statement(&mut self, id: StmtId) {
        let (unit, frame) = (&self.checker.unit, &self.checker.frame);
        match unit.stmts[id].kind {
            StmtKind::Declare(local) => {
                let bit = self.bits.get(&local).copied().unwrap_or(0);
                (self.state.never, self.state.outer) =
                    (self.state.never | bit, self.state.outer & !bit);
            }
            StmtKind::Expr(value) => self.expression(value),
            StmtKind::Initialize(_, pieces) => unit.pieces[pieces]
                .iter()
                .for_each(|it| self.expression(it.value)),
            StmtKind::Block(items) => unit.stmt_lists[items]
                .iter()
                .for_each(|&it| self.statement(it)),
            StmtKind::If(arms, otherwise) => self.choice(&unit.arms[arms], otherwise),
            StmtKind::Return(Some(value)) => {
                self.expression(value);
                self.state.set(Set::MAX);
            }
            StmtKind::Loop(id) => {
                let each = &frame.loops[id];
                let before = self.state;
                self.state.outer = Set::MAX;
                if let (Some(condition), true) = (each.condition, each.tests_first) {
                    self.expression(condition);
                }
                self.state.sometimes = 0;
                self.statement(each.body);
                self.state = State {
                    outer: before.outer,
                    ..State::default()
                };
            }
            StmtKind::Switch(id) => {
                self.expression(frame.switches[id].value);
                self.state.set(Set::MAX);
                self.statement(frame.switches[id].body);
                self.state.set(Set::MAX);
            }
            StmtKind::Guard(_) => {}
            _ => self.state.set(Set::MAX),
        }
    }

    fn choice(&mut self, arms: &[(ExprId, StmtId)], otherwise: Option<StmtId>) {
        self.expression(arms[0].0);
        let before = self.state;
        // Under a constant condition, some arm never runs.
        if arms.iter().any(|it| self.checker.truth(it.0).is_some()) {
            return self.state.set(Set::MAX);
        }
        let (mut rest, mut ends) = (before.conditional(), Vec::new());
        for (index, &(condition, body)) in arms.iter().enumerate() {
            self.state = rest;
            if index > 0 {
                self.expression(condition);
                rest = self.state;
            }
            ends.extend(self.arm(body));
        }
        self.state = rest;
        ends.extend(otherwise.map_or(Some(rest), |body| self.arm(body)));
        let never = ends.iter().fold(rest.never, |all, it| all & it.never);
        let somewhere = ends.iter().fold(0, |any, it| any | it.never | it.sometimes);
        self.state = State {
            never: if ends.is_empty() { 0 } else { never },
            sometimes: somewhere & !never,
            outer: before.outer,
        };
    }

    /// The state at the end of an arm, if that is reached.
    fn arm(&mut self, body: StmtId) -> Option<State> {
        self.statement(body);
        let unit = &self.checker.unit;
        let last = match unit.stmts[body].kind {
            StmtKind::Block(items) => unit.stmt_lists[items].last().copied(),
            _ => Some(body),
        };
        // A function of this file may never return, though it does not say so.
        let may_stop = last.is_some_and(|it| match unit.stmts[it].kind {
            StmtKind::Expr(value) if let ExprKind::Call(callee, _) = unit.exprs[value].kind => {
                (unit.direct_callee(callee))
                    .is_some_and(|it| !matches!(unit.globals[it].definition, Definition::None))
            }
            _ => false,
        });
        (!may_stop && self.checker.completes(body, true, &mut Default::default()))
            .then_some(self.state)
    }

    /// A long sum is as deep as it is long, so this keeps its own stack.
    fn expression(&mut self, root: ExprId) {
        enum Step {
            /// With whether it is sure to run.
            Evaluate(ExprId, bool),
            Set(Set),
        }
        let (unit, mut stack) = (&self.checker.unit, vec![Step::Evaluate(root, true)]);
        while let Some(step) = stack.pop() {
            let (expr, is_sure) = match step {
                Step::Evaluate(id, is_sure) => (unit.exprs[id], is_sure),
                Step::Set(bit) => {
                    self.state.set(bit);
                    continue;
                }
            };
            let mut then = |parts: &[(ExprId, bool)]| {
                stack.extend(
                    parts
                        .iter()
                        .rev()
                        .map(|&(id, always)| Step::Evaluate(id, is_sure && always)),
                )
            };
            match expr.kind {
                ExprKind::Load(object) | ExprKind::Update { target: object, .. }
                    if let Some((local, bit)) = self.variable(object) =>
                {
                    if is_sure && (self.state.never | self.state.sometimes) & bit != 0 {
                        let is_never = self.state.never & bit != 0;
                        let kind = if is_never {
                            Warning::Uninitialized
                        } else {
                            Warning::MaybeUninitialized
                        };
                        self.found.push((kind, local, unit.exprs[object].origin));
                        self.bits.remove(&local);
                    }
                    self.state.set(bit);
                    if let ExprKind::Update { value, .. } = expr.kind {
                        then(&[(value, true)]);
                    }
                }
                ExprKind::Assign(target, value) if let Some((_, bit)) = self.variable(target) => {
                    stack.extend([Step::Set(bit), Step::Evaluate(value, is_sure)]);
                }
                // `(void)x` reads nothing.
                ExprKind::Convert(a) => then(&[(a, expr.ty != Type::VOID)]),
                ExprKind::Load(a)
                | ExprKind::Address(a)
                | ExprKind::Dereference(a)
                | ExprKind::Member(a, _)
                | ExprKind::Negate(a)
                | ExprKind::Complement(a)
                | ExprKind::Not(a) => then(&[(a, true)]),
                ExprKind::Binary(op, a, b) => {
                    then(&[(a, true), (b, !matches!(op, BinaryOp::And | BinaryOp::Or))])
                }
                ExprKind::Assign(a, b)
                | ExprKind::Update {
                    target: a,
                    value: b,
                    ..
                } => then(&[(b, true), (a, true)]),
                ExprKind::Conditional(a, b, c) => then(&[(a, true), (b, false), (c, false)]),
                ExprKind::Call(callee, args) => {
                    unit.expr_lists[args]
                        .iter()
                        .rev()
                        .for_each(|&it| then(&[(it, true)]));
                    then(&[(callee, true)]);
                }
                ExprKind::Small(_)
                | ExprKind::Large(_)
                | ExprKind::Local(_)
                | ExprKind::Global(_)
                | ExprKind::Previous => {}
                _ => self.state.set(Set::MAX),
            }
        }
    }
}
