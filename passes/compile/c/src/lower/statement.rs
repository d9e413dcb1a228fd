//! Statements, and the initialisation of local objects.

use std::sync::Arc;

use callpipe_ir::{Constant, Detail, Instruction, Op, Terminator, Value};

use super::Lowering;
use super::place::Place;
use crate::list::List;
use crate::typed::{
    ExprId, ExprKind, GuardId, LabelId, Local, LocalId, Loop, Piece, StmtId, StmtKind, Switch,
};
use crate::types::Type;

impl Lowering<'_> {
    pub(super) fn statement(&mut self, id: StmtId) {
        let stmt = self.unit.stmts[id];
        self.builder.origin = stmt.origin;
        match stmt.kind {
            StmtKind::Label(label) | StmtKind::Case(label, ..) | StmtKind::Default(label) => {
                self.place_label(label)
            }
            StmtKind::Declare(local) => self.state_unset(local),
            StmtKind::Guard(guard) => self.guard = Some(guard),
            StmtKind::Block(items) => {
                // A last `break` or `continue` comes after the block, so that its slots expire.
                let exit = self.unit.stmt_lists[items].last().copied().filter(|&last| {
                    matches!(
                        self.unit.stmts[last].kind,
                        StmtKind::Break(_) | StmtKind::Continue(_)
                    )
                });
                self.block(items, |this, items| {
                    let inside = &items[..items.len() - usize::from(exit.is_some())];
                    inside.iter().for_each(|&item| this.statement(item))
                });
                if let Some(exit) = exit {
                    self.statement(exit);
                }
            }
            StmtKind::Goto(label) | StmtKind::Break(label) | StmtKind::Continue(label) => {
                self.leave_guards(
                    self.frame
                        .common_guard(self.guard, self.frame.labels[label].guard),
                );
                let target = self.jump_target(label);
                self.jump(target);
            }
            kind => {
                self.reopen();
                self.simple_statement(kind);
            }
        }
    }

    fn simple_statement(&mut self, kind: StmtKind) {
        match kind {
            StmtKind::Expr(expr) => self.effects(expr),
            StmtKind::Initialize(local, pieces) => _ = self.initialize(local, pieces),
            StmtKind::If(arms, otherwise) => self.if_chain(arms, otherwise),
            StmtKind::Loop(id) => self.iteration(&self.frame.loops[id]),
            StmtKind::Switch(id) => self.switch(&self.frame.switches[id]),
            StmtKind::Return(value) => self.return_statement(value),
            StmtKind::ComputedGoto(target) => {
                let address = self.value(target);
                self.jump_to_address(address);
            }
            StmtKind::Asm(id) => {
                let ((asm, operands), origin) = (&self.frame.asms[id], self.builder.origin);
                let operands: Vec<Value> = operands
                    .iter()
                    .map(|&operand| self.value(operand))
                    .collect();
                self.builder.origin = origin;
                self.builder.emit(
                    Instruction::new(Op::Asm, &operands).with(Detail::Asm(Arc::new(asm.clone()))),
                );
            }
            _ => unreachable!("`statement` handles the kinds that need no open block"),
        }
    }

    fn place_label(&mut self, label: LabelId) {
        let block = self.label_block(label);
        self.begin(block);
    }

    /// Lowers a block's items with `lower`, and then leaves the block's scope.
    pub(super) fn block<T>(
        &mut self,
        items: List<StmtId>,
        lower: impl FnOnce(&mut Self, &[StmtId]) -> T,
    ) -> T {
        let (guard, items) = (self.guard, &self.unit.stmt_lists[items]);
        self.depth += 1;
        let result = lower(self, items);
        self.depth -= 1;
        self.leave_guards(guard);
        self.guard = guard;
        if self.depth > 0 && !self.flow.is_closed {
            for &item in items {
                if let StmtKind::Declare(local) | StmtKind::Initialize(local, _) =
                    self.unit.stmts[item].kind
                    && !self.frame.locals[local].is_reached_unseen
                    && let Some(address) = self.storage[local].filter(|&storage| {
                        matches!(self.builder.as_constant(storage), Some(Constant::Slot(..)))
                    })
                {
                    self.builder.emit(Instruction::new(Op::Expire, &[address]));
                }
            }
        }
        result
    }

    /// Runs the guards from the current one out to `kept`, which stays.
    fn leave_guards(&mut self, kept: Option<GuardId>) {
        let (frame, origin) = (self.frame, self.builder.origin);
        if !self.flow.is_closed {
            let left = frame
                .guards_from(self.guard)
                .take_while(|&guard| Some(guard) != kept);
            left.filter_map(|guard| frame.guards[guard].action)
                .for_each(|action| self.effects(action));
        }
        self.builder.origin = origin;
    }

    fn if_chain(&mut self, arms: List<(ExprId, StmtId)>, otherwise: Option<StmtId>) {
        let (arms, end) = (&self.unit.arms[arms], self.new_block());
        for (index, &(condition, body)) in arms.iter().enumerate() {
            let is_last = index + 1 == arms.len() && otherwise.is_none();
            let next = if is_last { end } else { self.new_block() };
            // `if (x) break;` needs no block of its own.
            if let Some(label) = self.plain_jump(body) {
                let target = self.jump_target(label);
                self.branch(condition, target, next);
            } else {
                let then = self.new_block();
                self.branch(condition, then, next);
                self.begin(then);
                self.statement(body);
                self.jump(end);
            }
            if !is_last {
                self.begin(next);
            }
        }
        otherwise.into_iter().for_each(|body| self.statement(body));
        self.join(Some(end));
    }

    /// The label that a statement does nothing but go to.
    fn plain_jump(&self, id: StmtId) -> Option<LabelId> {
        match self.unit.stmts[id].kind {
            StmtKind::Goto(label) | StmtKind::Break(label) | StmtKind::Continue(label) => {
                (self.frame.labels[label].guard == self.guard).then_some(label)
            }
            StmtKind::Block(items) if let [only] = self.unit.stmt_lists[items] => {
                self.plain_jump(only)
            }
            _ => None,
        }
    }

    fn iteration(
        &mut self,
        &Loop {
            condition,
            step,
            body,
            tests_first,
            next,
            exit,
        }: &Loop,
    ) {
        let (origin, top) = (self.builder.origin, self.new_block());
        // Macros wrap their statements in `do … while (0)`, which is no loop at all.
        let runs_once = !tests_first
            && condition.is_some_and(|condition| self.unit.number(condition) == Some(0));
        if !runs_once {
            // Variables are followed by origin, and the jump back finds them changed.
            if matches!(self.options.debug, super::DebugLevel::Values) {
                self.builder.origin = origin.advance(1);
            }
            self.begin(top);
            self.builder.origin = origin;
            if condition.is_none_or(|condition| self.unit.number(condition).is_some()) {
                self.may_be_endless(top);
            }
        }
        if tests_first && step.is_none() {
            self.labels[next] = Some(top);
        }
        let is_tested = |&condition: &ExprId| !runs_once && self.unit.number(condition) != Some(1);
        let condition = condition.filter(is_tested);
        if let Some(condition) = condition.filter(|_| tests_first) {
            let (inside, exit) = (self.new_block(), self.label_block(exit));
            self.branch(condition, inside, exit);
            self.begin(inside);
        }
        self.statement(body);
        self.join(self.labels[next].filter(|&next| next != top));
        if let Some(step) = step {
            self.reopen();
            self.effects(step);
        }
        self.builder.origin = origin;
        if let Some(condition) = condition.filter(|_| !tests_first) {
            self.reopen();
            let exit = self.label_block(exit);
            self.branch(condition, top, exit);
        } else if !runs_once {
            self.jump(top);
        }
        self.join(self.labels[exit]);
    }

    fn switch(&mut self, switch: &Switch) {
        let (origin, value) = (self.builder.origin, self.value(switch.value));
        let default = self.label_block(switch.default.unwrap_or(switch.exit));
        let cases: Vec<_> = switch
            .cases
            .iter()
            .map(|&(low, high, label)| (low, high, self.label_block(label)))
            .collect();
        self.builder.origin = origin;
        match self.unit.number(switch.value) {
            Some(number) => self.jump(
                cases
                    .iter()
                    .find(|&&(low, high, _)| (low..=high).contains(&number))
                    .map_or(default, |case| case.2),
            ),
            None => self.terminate(Terminator::switch(
                value,
                self.builder.type_of(value),
                cases,
                default,
            )),
        }
        self.statement(switch.body);
        self.join(self.labels[switch.exit]);
    }

    fn return_statement(&mut self, value: Option<ExprId>) {
        let (origin, mut returned) = (self.builder.origin, None);
        match (value, self.result_address) {
            (Some(value), Some(address)) => self.compute_into(
                Place::object(address, self.types.align(self.result)),
                value,
                true,
            ),
            (Some(value), None) if self.result == Type::VOID => self.effects(value),
            (Some(value), None) => returned = Some(self.value(value)),
            (None, _) => {}
        }
        self.builder.origin = origin;
        self.leave_guards(None);
        self.before_returning();
        match returned {
            Some(value) => self.terminate(Terminator::ret(Some(value))),
            None => self.return_nothing(),
        }
    }

    pub(super) fn before_returning(&mut self) {
        if !self.flow.is_closed {
            (self.frame.on_return.iter()).for_each(|&action| self.effects(action));
        }
    }

    pub(super) fn initialize(&mut self, id: LocalId, pieces: List<Piece>) -> Place {
        let place = self.local_place(id);
        self.fill(place, &self.frame.locals[id], &self.unit.pieces[pieces]);
        place
    }

    /// A compound literal is one object however often a loop or `goto` reaches it within its block
    /// (C17 6.5.2.5p5), so its new values may be read from its old ones. It is then built aside.
    pub(super) fn literal(&mut self, id: LocalId, pieces: List<Piece>) -> Place {
        let (local, unit) = (&self.frame.locals[id], self.unit);
        let may_read_it = |piece: &Piece| match unit.exprs[piece.value].kind {
            ExprKind::Load(object) => !matches!(unit.exprs[object].kind, ExprKind::Local(_)),
            _ => unit.number(piece.value).is_none(),
        };
        if !local.is_address_taken || !unit.pieces[pieces].iter().any(may_read_it) {
            return self.initialize(id, pieces);
        }
        let aside = Place::object(self.scratch(local.ty), self.types.align(local.ty));
        let origin = self.builder.origin;
        self.fill(aside, local, &unit.pieces[pieces]);
        self.builder.origin = origin;
        let (value, place) = (
            self.load(aside, local.ty.unqualified()),
            self.local_place(id),
        );
        self.store(place, local.ty.unqualified(), value);
        place
    }

    fn fill(&mut self, place: Place, local: &Local, pieces: &[Piece]) {
        let (size, origin) = (self.types[local.ty].size, self.builder.origin);
        let size_of = |piece: &Piece| {
            if piece.bits.is_some() {
                0
            } else {
                self.types[self.unit.type_of(piece.value)].size
            }
        };
        let has_gaps = pieces.iter().map(size_of).sum::<u64>() < size;
        match place {
            Place::Variable(variable) if has_gaps => {
                let zero = self.builder.number(self.types.ir_type(local.ty), 0);
                self.builder.assign(variable, zero);
            }
            Place::Memory(memory) if has_gaps => {
                let [zero, size] =
                    [0, size].map(|number| self.builder.number(self.platform.pointer_type, number));
                self.builder.emit(
                    Instruction::new(Op::MemSet, &[memory.address, zero, size])
                        .with(Detail::Align(memory.align())),
                );
            }
            _ => {}
        }
        for piece in pieces
            .iter()
            .filter(|piece| !has_gaps || self.unit.number(piece.value) != Some(0))
        {
            self.builder.origin = origin;
            let part = self.piece_of(place, piece, local.ty);
            self.compute_into(part, piece.value, !local.is_address_taken);
        }
    }
}
