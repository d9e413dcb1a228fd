//! Pointers to nested functions.
//!
//! Whoever calls through a pointer passes no chain. gcc writes a trampoline that does onto the
//! stack, which must then be executable. Here each such function gets a fixed number of ordinary
//! *thunks* instead, and each thunk a static slot for a chain. A call of the outer function claims
//! a free one as it starts, and gives it back as it returns.

use std::mem::{replace, take};

use super::{Checker, Family, Nested, NestedId};
use crate::arithmetic::Basic;
use crate::builtin::{Atomic, Prototype};
use crate::lex::StringLiteral;
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::report::{Fallible, fail};
use crate::typed::{
    Definition, ExprId, ExprKind, Function, GlobalId, GlobalScope, Intrinsic, StmtId, StmtKind,
};
use crate::types::{Length, Signature, Type};

/// How many calls of the outer function can be under way at once.
const THUNKS: usize = 32;

impl Checker<'_> {
    /// A nested function, where it is not just called.
    pub(in crate::check) fn nested_function(&mut self, id: NestedId) -> ExprId {
        let Nested { ty, pointer, .. } = &mut self.nesting.functions[id];
        if self.is_evaluated {
            pointer.1.get_or_insert(self.origin);
        }
        let (local, ty) = (pointer.0, self.unit.types.pointer_to(*ty));
        let pointer = self.read(local);
        let pointer = self.convert(pointer, ty);
        self.pointed_to(pointer)
    }

    fn slot(&mut self, slots: GlobalId, index: usize) -> ExprId {
        let slots = self.global(slots);
        let slots = self.address_as(slots, Type::VOID);
        self.entry(
            slots,
            index as i64,
            self.void_pointer.with(Qualifiers::ATOMIC),
        )
    }

    /// The statement that sets the pointer to a child of the current function, if it needs one.
    pub(super) fn claim_pointer(&mut self, id: NestedId) -> Fallible<Option<StmtId>> {
        let Nested {
            global,
            ty,
            level,
            pointer: (pointer, Some(origin)),
            ..
        } = self.nesting.functions[id]
        else {
            return Ok(None);
        };
        let name = self.unit.globals[global].identifier.expect("it has a name");
        let signature = self.signature_of(ty);
        let mut finished = self.nesting.finished.iter().rev();
        let Some((body, ..)) = finished.find(|it| it.0.global == global) else {
            return fail(
                origin,
                format!("the nested function `{}` is never defined", self.name(name)),
            );
        };
        if signature.is_variadic {
            return fail(
                origin,
                "a pointer to a variadic nested function is not supported",
            );
        }
        let parameters = body.parameters[1..]
            .iter()
            .map(|&it| body.frame.locals[it].ty.unqualified());
        let signature = Signature {
            parameters: parameters.collect(),
            has_prototype: true,
            ..signature
        };

        let slot_type = self.void_pointer.with(Qualifiers::ATOMIC);
        let array = self
            .unit
            .types
            .array_of(slot_type, Length::Fixed(THUNKS as u64));
        let slots = self.new_global(None, array, GlobalScope::Private, Definition::Tentative);
        let slot_pointer = self.unit.types.pointer_to(slot_type);
        let (claimed, holder) = (
            self.temporary(slot_pointer),
            self.temporary(self.void_pointer),
        );
        let mut arms = Vec::new();
        for index in 0..THUNKS {
            let slot = self.slot(slots, index);
            let slot = self.address(slot);
            let (null, table) = (self.number(0, self.void_pointer), self.table_of(level));
            let swap = Atomic::CompareAndSwap { gives_bool: false };
            let found = self.atomic(swap, name, &[slot, null, table])?;
            let (found, again) = (self.write(holder, found), self.read(holder));
            // A slot with this very table belonged to a call that `longjmp` has left.
            let [is_free, is_own] =
                [(found, null), (again, table)].map(|(a, b)| self.operate(BinaryOp::Equal, a, b));
            let thunk = self.thunk(global, &signature, slots, index)?;
            let thunk = self.global(thunk);
            let thunk = self.address_as(thunk, Type::VOID);
            let [first, second] =
                [(claimed, slot), (pointer, thunk)].map(|(to, value)| self.write(to, value));
            let both = self.after(&[first], second);
            arms.push((
                self.logical(BinaryOp::Or, is_free, is_own),
                self.stmt(StmtKind::Expr(both)),
            ));
        }
        let (slot, null) = (self.read(claimed), self.number(0, self.void_pointer));
        let slot = self.pointed_to(slot);
        let release = self.store(slot, null);
        self.frame.on_return.push(release);
        let message = format!(
            "over {THUNKS} calls at once have a pointer to the nested function `{}`\n",
            self.name(name)
        );
        let (arms, otherwise) = (self.unit.arms.list(&arms), self.give_up(message));
        Ok(Some(self.stmt(StmtKind::If(arms, Some(otherwise)))))
    }

    /// A function that calls `target` with the chain that is in one of `slots`.
    fn thunk(
        &mut self,
        target: GlobalId,
        signature: &Signature,
        slots: GlobalId,
        index: usize,
    ) -> Fallible<GlobalId> {
        let (name, ty) = (
            self.unit.globals[target].identifier,
            self.unit.types.function(signature.clone()),
        );
        let global = self.new_global(name, ty, GlobalScope::Private, Definition::None);
        let start = self.scope_start();
        let family = Family {
            first_scope: self.unit.declarations.scopes.len(),
            ..Family::default()
        };
        let outer = (
            take(&mut self.frame),
            replace(&mut self.nesting.own, family),
        );
        let parameters = Vec::from_iter(signature.parameters.iter().map(|&ty| self.temporary(ty)));
        let chain = self.slot(slots, index);
        let mut arguments = vec![self.load(chain)];
        arguments.extend(parameters.iter().map(|&parameter| self.read(parameter)));
        let call = self.unchecked_call(target, &arguments);
        let body = self.stmt(StmtKind::Return(Some(call)));
        self.scoped(|this| {
            this.record_body(start, 0);
            Ok(())
        })?;
        let frame = replace(&mut self.frame, outer.0);
        self.defer(Function {
            global,
            name: None,
            parameters,
            body,
            frame,
            accesses_float_environment: false,
            end: self.origin,
        });
        self.nesting.own = outer.1;
        Ok(global)
    }

    /// A statement that writes `message` to standard error, and traps.
    fn give_up(&mut self, message: String) -> StmtId {
        let (stream, length) = (self.int(2), self.size(message.len() as u64));
        let literal = StringLiteral {
            element: Basic::Char,
            bytes: message.into_bytes().into(),
        };
        let text = self.unit.lexemes.strings.push(literal);
        let text = self.string(text);
        let text = self.address_as(text, Type::VOID);
        let write = self.runtime_function(
            "write",
            Prototype {
                letters: "lipz",
                float: Basic::Double,
            },
        );
        let write = self.unchecked_call(write, &[stream, text, length]);
        let trap = self.intrinsic(Intrinsic::Trap, &[], Type::VOID);
        let both = self.node(ExprKind::Binary(BinaryOp::Comma, write, trap), Type::VOID);
        self.stmt(StmtKind::Expr(both))
    }
}
