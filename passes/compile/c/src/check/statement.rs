//! Statements (C17 6.8). Each is added to the list of the block being checked.

use std::collections::BTreeMap;

use callpipe_core::{Diagnostic, Name, Origin};
use cranelift_entity::EntityRef;

use super::Checker;
use super::conversion::Purpose;
use super::function::FunctionState;
use crate::arithmetic::Basic;
use crate::ast::{self, Storage};
use crate::list::List;
use crate::operator::BinaryOp;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{
    ExprId, ExprKind, GlobalScope, Guard, GuardId, Label, LabelId, Loop, StmtId, StmtKind, Switch,
};
use crate::types::{Class, Type};
use crate::warning::Warning;

/// A `switch` whose body is being checked.
pub(super) struct OpenSwitch {
    ty: Type,
    guard: Option<GuardId>,
    /// From each range's first value to its last, its label and its place.
    cases: BTreeMap<i128, (i128, LabelId, Origin)>,
    default: Option<(LabelId, Origin)>,
    /// The labels that the code before them is meant to run on into.
    intended: Vec<LabelId>,
}

impl Checker<'_> {
    /// Checks a statement or declaration, and carries on if it is wrong.
    #[inline]
    pub(super) fn item(&mut self, id: ast::StmtId) -> Fallible<()> {
        self.attempt(|this| this.statement(id)).map(drop)
    }

    pub(super) fn statement(&mut self, id: ast::StmtId) -> Fallible<()> {
        let ast::Stmt { kind, origin } = self.ast.stmts[id];
        self.origin = origin;
        let kind = match kind {
            ast::StmtKind::Empty => {
                self.note_empty_statement();
                return Ok(());
            }
            ast::StmtKind::Declaration(declaration) => return self.declaration(declaration),
            ast::StmtKind::Function(function) => return self.function_definition(function),
            ast::StmtKind::StaticAssert(condition, message) => {
                return self.static_assert(condition, message);
            }
            ast::StmtKind::Asm(asm) => return self.asm(asm),
            ast::StmtKind::LocalLabel(name) => {
                let label = self.new_label(Some(name));
                self.state().local_labels.push((name, label));
                return Ok(());
            }
            ast::StmtKind::Expr(expr) => StmtKind::Expr(self.discarded(expr)?),
            ast::StmtKind::Block(items) => StmtKind::Block(self.block(|this| this.items(items))?),
            ast::StmtKind::If(arms, otherwise) => {
                self.scoped(|this| this.if_chain(arms, otherwise))?
            }
            ast::StmtKind::Switch(value, body) => self.scoped(|this| this.switch(value, body))?,
            ast::StmtKind::While(condition, body) => {
                self.scoped(|this| this.iteration(Some(condition), None, body, true))?
            }
            ast::StmtKind::DoWhile(body, condition) => {
                self.scoped(|this| this.iteration(Some(condition), None, body, false))?
            }
            ast::StmtKind::For {
                first,
                condition,
                step,
                body,
            } => StmtKind::Block(self.block(|this| {
                this.loop_start(first)?;
                let iteration = this.iteration(condition, step, body, true)?;
                this.origin = origin;
                this.emit(iteration);
                Ok(())
            })?),
            ast::StmtKind::Label(name) => self.define_label(name)?,
            ast::StmtKind::Case(low, high) => self.case(low, high)?,
            ast::StmtKind::Default => self.default_case()?,
            ast::StmtKind::Goto(name) => self.go_to(name),
            ast::StmtKind::ComputedGoto(target) => {
                let target = self.value(target)?;
                if self.class_of(target) != Class::Pointer {
                    return self.fail("`goto *` needs a pointer");
                }
                StmtKind::ComputedGoto(target)
            }
            ast::StmtKind::Break => StmtKind::Break(
                self.state()
                    .break_to
                    .ok_or_else(|| self.error("`break` is not inside a loop or `switch`"))?,
            ),
            ast::StmtKind::Continue => StmtKind::Continue(
                self.state()
                    .continue_to
                    .ok_or_else(|| self.error("`continue` is not inside a loop"))?,
            ),
            ast::StmtKind::Return(value) => self.return_statement(value)?,
        };
        self.origin = origin;
        self.emit(kind);
        Ok(())
    }

    pub(super) fn note_empty_statement(&mut self) {
        if let Some(state) = &mut self.function {
            state.at_last_empty = self.unit.exprs.len();
        }
    }

    pub(super) fn items(&mut self, items: List<ast::StmtId>) -> Fallible<()> {
        self.check_indentation(&self.ast.stmt_lists[items]);
        self.ast.stmt_lists[items]
            .iter()
            .try_for_each(|&item| self.item(item))
    }

    /// Collects what `check` emits, in a scope of its own.
    #[inline]
    fn block(&mut self, check: impl FnOnce(&mut Self) -> Fallible<()>) -> Fallible<List<StmtId>> {
        let (guard, local_labels) = (self.state().guard, self.state().local_labels.len());
        let items = self.unit.stmt_lists.open();
        let start = self.scope_start();
        let outcome = self.scoped(|this| check(this).map(|()| this.record_block(start)));
        self.state().guard = guard;
        self.state().local_labels.truncate(local_labels);
        outcome.map(|()| self.unit.stmt_lists.close(items))
    }

    /// The body of another statement.
    fn body(&mut self, id: ast::StmtId) -> Fallible<StmtId> {
        let items = self.block(|this| this.item(id))?;
        Ok(match self.unit.stmt_lists[items] {
            [only] => only,
            _ => self.stmt(StmtKind::Block(items)),
        })
    }

    /// Starts a guard that lasts to the end of the block.
    pub(super) fn guard(&mut self, action: Option<ExprId>, barrier: Option<&'static str>) {
        let guard = Guard {
            action,
            parent: self.state().guard,
            barrier,
            origin: self.origin,
        };
        let guard = self.frame.guards.push(guard);
        self.state().guard = Some(guard);
        self.emit(StmtKind::Guard(guard));
    }

    /// GNU C's `({ … })`, whose value is that of its last statement if that is an expression.
    pub(super) fn statement_expression(&mut self, items: List<ast::StmtId>) -> Fallible<ExprId> {
        if self.function.is_none() {
            return self.fail("a statement expression is allowed only inside a function");
        }
        let (origin, preparations, mut ty) = (self.origin, self.preparations.len(), Type::VOID);
        let outer = (
            std::mem::replace(&mut self.state().outer_preparations, preparations),
            std::mem::take(&mut self.in_prototype),
        );
        let items = &self.ast.stmt_lists[items];
        let checked = self.block(|this| {
            this.guard(None, Some("a statement expression"));
            let (value, items) = match items {
                [items @ .., last]
                    if let ast::StmtKind::Expr(value) = this.ast.stmts[*last].kind =>
                {
                    (Some(value), items)
                }
                _ => (None, items),
            };
            items.iter().try_for_each(|&item| this.item(item))?;
            if let Some(value) = value {
                let value = this.value(value)?;
                ty = this.type_of(value);
                this.emit(StmtKind::Expr(value));
            }
            Ok(())
        });
        (self.state().outer_preparations, self.in_prototype) = outer;
        (self.origin, self.effects) = (origin, self.effects + 1);
        Ok(self.node(ExprKind::Statements(checked?), ty))
    }

    /// Checks a condition. After an error, stands in for it so that the body is checked too.
    fn test(&mut self, condition: ast::ExprId) -> Fallible<ExprId> {
        self.check_for_assignment(condition);
        Ok(self
            .attempt(|this| this.condition(condition))?
            .unwrap_or_else(|| self.int(0)))
    }

    fn if_chain(
        &mut self,
        arms: List<(ast::ExprId, ast::StmtId)>,
        otherwise: Option<ast::StmtId>,
    ) -> Fallible<StmtKind> {
        match (otherwise, self.ast.arms[arms].last()) {
            (Some(body), _) => self.check_for_empty_body(body, "else"),
            (_, Some(&(_, body))) => self.check_for_empty_body(body, "if"),
            _ => {}
        }
        let checked = self.unit.arms.open();
        let mut is_open = true;
        for &(condition, body) in &self.ast.arms[arms] {
            let condition = self.test(condition)?;
            let truth = self.truth(condition);
            let body = self.reached_if(is_open && truth != Some(false), |this| this.body(body))?;
            is_open &= truth != Some(true);
            self.unit.arms.push((condition, body));
        }
        Ok(StmtKind::If(
            self.unit.arms.close(checked),
            otherwise
                .map(|body| self.reached_if(is_open, |this| this.body(body)))
                .transpose()?,
        ))
    }

    /// C17 6.8.5p3.
    fn loop_start(&mut self, first: ast::StmtId) -> Fallible<()> {
        if let ast::StmtKind::Declaration(id) = self.ast.stmts[first].kind
            && !self.unit.lexemes.standard.is_c23()
        {
            let ast::Declaration {
                specifiers,
                declarators,
            } = self.ast.declarations[id];
            let is_function = |declarator: &ast::Declarator| {
                matches!(
                    self.ast.derivations[declarator.derivations],
                    [ast::Derivation::Function { .. }, ..]
                )
            };
            if matches!(
                specifiers.storage,
                Some(Storage::Static | Storage::Extern | Storage::Typedef)
            ) || self.ast.declarators[declarators].iter().any(is_function)
            {
                self.reporter.error(Diagnostic::error(
                    specifiers.origin,
                    "a `for` loop can declare only ordinary local variables",
                ));
            }
        }
        self.item(first)
    }

    fn iteration(
        &mut self,
        condition: Option<ast::ExprId>,
        step: Option<ast::ExprId>,
        body: ast::StmtId,
        tests_first: bool,
    ) -> Fallible<StmtKind> {
        let test = |this: &mut Self, now: bool| {
            condition
                .filter(|_| now)
                .map(|condition| this.test(condition))
                .transpose()
        };
        let before = test(self, tests_first)?;
        let step = step.map_or(Ok(None), |step| self.attempt(|this| this.value(step)))?;
        let (next, exit) = (self.new_label(None), self.new_label(None));
        let outer = (
            self.state().continue_to.replace(next),
            self.state().break_to.replace(exit),
        );
        let body = self.body(body)?;
        (self.state().continue_to, self.state().break_to) = outer;
        let condition = before.or(test(self, !tests_first)?);
        Ok(StmtKind::Loop(self.frame.loops.push(Loop {
            condition,
            step,
            body,
            tests_first,
            next,
            exit,
        })))
    }

    fn switch(&mut self, value: ast::ExprId, body: ast::StmtId) -> Fallible<StmtKind> {
        let value = self.value(value)?;
        let value = self.promote(value);
        let ty = self.type_of(value);
        if self.class_of(value) != Class::Integer {
            return self.fail(format!(
                "`switch` needs an integer, not `{}`",
                self.spell(ty)
            ));
        }
        if self.unit.types[ty].size > self.unit.types.model.size(Basic::LongLong).into() {
            return self.fail("`switch` on `__int128` is not supported");
        }
        let (exit, state) = (self.new_label(None), self.state());
        let open = OpenSwitch {
            ty,
            guard: state.guard,
            cases: BTreeMap::new(),
            default: None,
            intended: Vec::new(),
        };
        let outer = (state.switch.replace(open), state.break_to.replace(exit));
        let body = self.body(body)?;
        self.state().break_to = outer.1;
        let open =
            std::mem::replace(&mut self.state().switch, outer.0).expect("it was opened above");
        self.check_for_fall_through(body, &open.intended);
        let cases = open
            .cases
            .into_iter()
            .map(|(low, (high, label, _))| (low, high, label))
            .collect();
        Ok(StmtKind::Switch(self.frame.switches.push(Switch {
            value,
            cases,
            default: open.default.map(|(label, _)| label),
            body,
            exit,
        })))
    }

    /// Makes a label that the innermost `switch` can jump to, and gives that one's type.
    fn switch_label(&mut self, keyword: &str) -> Fallible<(LabelId, Type)> {
        let Some(&OpenSwitch { ty, guard, .. }) = self.state().switch.as_ref() else {
            return self.fail(format!("`{keyword}` is not inside a `switch`"));
        };
        let label = self.new_label(None);
        if self.state().at_last_empty == self.unit.exprs.len() {
            self.open_switch().intended.push(label);
        }
        self.check_jump(guard, label).map(|()| (label, ty))
    }

    fn open_switch(&mut self) -> &mut OpenSwitch {
        self.state()
            .switch
            .as_mut()
            .expect("`switch_label` has found one")
    }

    fn case(&mut self, low: ast::ExprId, high: Option<ast::ExprId>) -> Fallible<StmtKind> {
        let (origin, (label, ty)) = (self.origin, self.switch_label("case")?);
        let mut bound = |bound| -> Fallible<(i128, ExprId)> {
            let (_, value) = self.integer_constant(bound, "the value of a `case`")?;
            let value = self.convert(value, ty);
            Ok((
                self.unit
                    .number(value)
                    .expect("converting a constant gives one"),
                value,
            ))
        };
        let (low, high) = (bound(low)?, high.map(bound).transpose()?);
        let (last, cases) = (high.unwrap_or(low).0, &mut self.open_switch().cases);
        match cases.range(..=last).next_back() {
            _ if last < low.0 => self.warn("this range of cases is empty"),
            Some((_, &(end, _, earlier))) if end >= low.0 => {
                return Err(Diagnostic::error(
                    origin,
                    "this `switch` already has a case for this value",
                )
                .note(earlier, "the earlier case")
                .into());
            }
            _ => _ = cases.insert(low.0, (last, label, origin)),
        }
        Ok(StmtKind::Case(label, low.1, high.map(|(_, value)| value)))
    }

    fn default_case(&mut self) -> Fallible<StmtKind> {
        let (origin, (label, _)) = (self.origin, self.switch_label("default")?);
        match self.open_switch().default.replace((label, origin)) {
            Some((_, earlier)) => Err(self
                .error("this `switch` already has a `default`")
                .note(earlier, "the earlier one")
                .into()),
            None => Ok(StmtKind::Default(label)),
        }
    }

    fn return_statement(&mut self, value: Option<ast::ExprId>) -> Fallible<StmtKind> {
        let (origin, result) = (self.origin, self.state().result);
        let Some(value) = value else {
            if result != Type::VOID {
                self.outdated(
                    Warning::ReturnMismatch,
                    self.error(format!(
                        "`return` needs a value in a function that returns `{}`",
                        self.spell(result)
                    )),
                )?;
            }
            return Ok(StmtKind::Return(None));
        };
        let value = self.value(value)?;
        if result == Type::VOID {
            if self.class_of(value) != Class::Void {
                self.outdated(
                    Warning::ReturnMismatch,
                    Diagnostic::error(
                        origin,
                        "`return` cannot have a value in a function that returns `void`",
                    ),
                )?;
            }
            return Ok(StmtKind::Return(Some(self.convert(value, result))));
        }
        let mut address = value;
        while let ExprKind::Convert(inner) | ExprKind::Binary(BinaryOp::Add, inner, _) =
            self.unit.exprs[address].kind
            && self.class_of(address) == Class::Pointer
        {
            address = inner;
        }
        if let ExprKind::Address(object) = self.unit.exprs[address].kind
            && self.enclosing_local(object).is_some()
        {
            let message =
                "this returns the address of a local variable, which ends with the function";
            self.warn_of(Warning::ReturnLocalAddr, message);
        }
        Ok(StmtKind::Return(Some(self.convert_for(
            Purpose::Return,
            value,
            result,
        )?)))
    }

    fn new_label(&mut self, name: Option<Symbol>) -> LabelId {
        let guard = self.state().guard;
        self.frame.labels.push(Label {
            name,
            address: None,
            guard,
        })
    }

    fn label_named(&mut self, name: Symbol) -> LabelId {
        let state = self.state();
        let local = state
            .local_labels
            .iter()
            .rfind(|&&(local, _)| local == name)
            .map(|&(_, label)| label);
        local
            .or_else(|| state.labels.get(&name).copied())
            .unwrap_or_else(|| {
                let label = self.new_label(Some(name));
                self.state().labels.insert(name, label);
                label
            })
    }

    pub(super) fn go_to(&mut self, name: Symbol) -> StmtKind {
        if let Some(jump) = self.far_jump(name) {
            return jump;
        }
        let (origin, label, state) = (self.origin, self.label_named(name), self.state());
        state.label_uses.push((label, origin, Some(state.guard)));
        StmtKind::Goto(label)
    }

    fn define_label(&mut self, name: Symbol) -> Fallible<StmtKind> {
        let (origin, label) = (self.origin, self.label_named(name));
        if let Some(earlier) = self.state().label_definitions[label].replace(origin) {
            return Err(self
                .error(format!("the label `{}` is defined twice", self.name(name)))
                .note(earlier, "the first definition")
                .into());
        }
        self.frame.labels[label].guard = self.state().guard;
        Ok(StmtKind::Label(label))
    }

    pub(super) fn label_address(&mut self, name: Symbol) -> Fallible<ExprId> {
        if self.function.is_none() {
            return self.fail("a label's address can be taken only inside its function");
        }
        let address = self.far_label_symbol(name).unwrap_or_else(|| {
            let (origin, label) = (self.origin, self.label_named(name));
            self.state().label_uses.push((label, origin, None));
            let function = self.function.as_ref().expect("that was checked above");
            let symbol = self.label_symbol(function, name, label);
            *self.frame.labels[label].address.insert(symbol)
        });
        Ok(self.node(ExprKind::LabelAddress(address), self.void_pointer))
    }

    pub(super) fn label_symbol(&self, owner: &FunctionState, name: Symbol, label: LabelId) -> Name {
        let mut function = self.name(owner.name);
        // Two nested functions may have one name.
        if self.unit.globals[owner.global].scope == GlobalScope::Private {
            function += &format!(".{}", owner.global.index());
        }
        Name::new(&format!(
            ".L{function}.{}.{}",
            self.name(name),
            label.index()
        ))
    }

    /// C17 6.8.6.1p1.
    fn check_jump(&self, from: Option<GuardId>, to: LabelId) -> Fallible<()> {
        let (frame, to) = (&self.frame, self.frame.labels[to].guard);
        let common = frame.common_guard(from, to);
        let mut entered = frame
            .guards_from(to)
            .take_while(|&guard| Some(guard) != common)
            .map(|guard| frame.guards[guard]);
        match entered.find_map(|guard| Some((guard.barrier?, guard.origin))) {
            Some((barrier, origin)) => Err(self
                .error(format!("this jumps into {barrier}"))
                .note(origin, "which begins here")
                .into()),
            None => Ok(()),
        }
    }

    pub(super) fn check_label_uses(&mut self) -> Fallible<()> {
        for (label, origin, from) in std::mem::take(&mut self.state().label_uses) {
            self.origin = origin;
            self.attempt(|this| {
                if this.state().label_definitions[label].is_none() {
                    let name = this.frame.labels[label]
                        .name
                        .map(|name| this.name(name))
                        .unwrap_or_default();
                    return this.fail(format!("this function has no label `{name}`"));
                }
                from.map_or(Ok(()), |from| this.check_jump(from, label))
            })?;
        }
        Ok(())
    }
}
