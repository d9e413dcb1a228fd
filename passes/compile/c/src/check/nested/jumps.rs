//! Jumps into another call's frame: a `goto` out of a nested function, and `__builtin_longjmp`.
//! Both are made of the C library's `_setjmp` and `_longjmp`.

use callpipe_core::Name;
use cranelift_entity::EntityRef;

use super::Checker;
use crate::arithmetic::Basic;
use crate::builtin::Prototype;
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::report::{Fallible, fail};
use crate::symbol::Symbol;
use crate::typed::{ExprId, ExprKind, Intrinsic, LabelId, LocalId, StmtId, StmtKind};
use crate::types::{Length, Type};

/// More than any target's `jmp_buf` has, in glibc, musl or the embedded library.
const JUMP_BUFFER_WORDS: u64 = 64;

impl Checker<'_> {
    pub(super) fn jump_buffer(&mut self) -> LocalId {
        let word = Type::basic(Basic::LongLong);
        let ty = self
            .unit
            .types
            .array_of(word, Length::Fixed(JUMP_BUFFER_WORDS));
        self.temporary(ty)
    }

    fn call_library(&mut self, name: &str, letters: &'static str, arguments: &[ExprId]) -> ExprId {
        let function = self.runtime_function(
            name,
            Prototype {
                letters,
                float: Basic::Double,
            },
        );
        self.effects += 1;
        self.unchecked_call(function, arguments)
    }

    fn set_jump(&mut self, buffer: ExprId) -> ExprId {
        (self.frame.returns_twice, self.nesting.own.is_reentered) = (true, true);
        self.call_library("_setjmp", "ip", &[buffer])
    }

    fn long_jump(&mut self, buffer: ExprId, value: usize) -> ExprId {
        let value = self.int(value as i128);
        let jump = self.call_library("_longjmp", "vpi", &[buffer, value]);
        let never = self.intrinsic(Intrinsic::Unreachable, &[], Type::VOID);
        self.after(&[jump], never)
    }

    /// The program's buffer has only five words, so the first of those points to a real one.
    pub(in crate::check) fn builtin_setjmp(&mut self, small: ExprId) -> ExprId {
        let buffer = self.jump_buffer();
        let (first, buffer) = (
            self.entry(small, 0, self.void_pointer),
            self.address_of_local(buffer),
        );
        let buffer = self.store(first, buffer);
        self.set_jump(buffer)
    }

    pub(in crate::check) fn builtin_longjmp(&mut self, small: ExprId) -> ExprId {
        let first = self.entry(small, 0, self.void_pointer);
        let buffer = self.load(first);
        self.long_jump(buffer, 1)
    }

    /// The label that a function around this one has declared with `__label__`, and that one's level.
    fn outer_label(&self, name: Symbol) -> Option<(usize, LabelId)> {
        let own = self.function.as_ref()?;
        if own.local_labels.iter().any(|label| label.0 == name) {
            return None;
        }
        let mut enclosing = self.nesting.enclosing.iter().enumerate().rev();
        enclosing.find_map(|(level, outer)| {
            Some((
                level,
                outer.state.local_labels.iter().rfind(|it| it.0 == name)?.1,
            ))
        })
    }

    /// The `goto` to such a label, if `name` is one.
    pub(in crate::check) fn far_jump(&mut self, name: Symbol) -> Option<StmtKind> {
        let (level, label) = self.outer_label(name)?;
        let family = &mut self.nesting.enclosing[level].family;
        family.far_labels.push((label, self.origin));
        let (number, (_, buffer)) = (family.far_labels.len(), family.shared?);
        let buffer = self.address_of_local(buffer);
        Some(StmtKind::Expr(self.long_jump(buffer, number)))
    }

    /// The symbol of such a label, if `name` is one.
    pub(in crate::check) fn far_label_symbol(&mut self, name: Symbol) -> Option<Name> {
        let (level, label) = self.outer_label(name)?;
        let symbol = self.label_symbol(&self.nesting.enclosing[level].state, name, label);
        let owner = &mut self.nesting.enclosing[level];
        owner.state.label_uses.push((label, self.origin, None));
        owner.frame.labels[label].address = Some(symbol);
        Some(symbol)
    }

    /// Adds to the prologue of the function whose expressions begin at `first`.
    pub(super) fn prepare_for_jumps(
        &mut self,
        first: ExprId,
        prologue: &mut Vec<StmtId>,
    ) -> Fallible<()> {
        let mut dispatch = Vec::new();
        let labels = std::mem::take(&mut self.nesting.own.far_labels);
        if let (Some(&(_, origin)), Some((_, buffer))) = (labels.first(), self.nesting.own.shared) {
            // The jump would put the stack pointer back to where the function began.
            let mut nodes = self.unit.exprs.values().skip(first.index());
            if nodes.any(|it| matches!(it.kind, ExprKind::Intrinsic(Intrinsic::Alloca, _))) {
                return fail(
                    origin,
                    "a `goto` to a function with `alloca` or an array of variable length is not supported",
                );
            }
            let (buffer, chosen) = (self.address_of_local(buffer), self.temporary(Type::INT));
            let (number, target) = (self.set_jump(buffer), self.local(chosen));
            dispatch.push(self.assignment_statement(target, number));
            let arms = Vec::from_iter((1..).zip(labels).map(|(number, (label, origin))| {
                self.state().label_uses.push((label, origin, None));
                let chosen = self.read(chosen);
                (
                    self.operate_with(BinaryOp::Equal, chosen, number),
                    self.stmt(StmtKind::Goto(label)),
                )
            }));
            let arms = self.unit.arms.list(&arms);
            dispatch.push(self.stmt(StmtKind::If(arms, None)));
        }
        if self.nesting.own.is_reentered {
            // C lets `longjmp` forget what is not `volatile`, but these jumps must not. Once a
            // variable's address has got out, the optimiser keeps it up to date at every call.
            let outlet = self.temporary(self.void_pointer.with(Qualifiers::VOLATILE));
            for local in self.frame.locals.keys().skip(self.nesting.own.first_local) {
                if self.frame.locals[local].name.is_some() {
                    self.frame.locals[local].is_reached_unseen = true;
                    let (outlet, address) = (self.local(outlet), self.address_of_local(local));
                    prologue.push(self.assignment_statement(outlet, address));
                }
            }
        }
        prologue.extend(dispatch);
        Ok(())
    }
}
