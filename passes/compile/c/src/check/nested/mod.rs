//! GNU C's nested functions, by closure conversion.
//!
//! A function with others inside it keeps a *table* of the addresses of the variables that they use.
//! Each of them takes that table as a hidden first argument, the *static chain*. Entry 0 of a table
//! is its own function's chain, which leads further out.
//!
//! ```text
//! int f(int n) {                       int g.1(void **chain) { return *(int *)chain[1]; }
//!     int g(void) { return n; }   =>   int f(int n) {
//!     return g();                          void *table[] = {0, &n};
//! }                                        return g.1(table);
//!                                      }
//! ```
//!
//! An inner function's locals are numbered on from the outer one's, so a number tells whose it is.

mod jumps;
mod pointers;

use std::mem::{replace, take};
use std::ops::Range;

use callpipe_core::Origin;
use cranelift_entity::EntityRef;

use super::Checker;
use super::function::FunctionState;
use super::scope::Meaning;
use crate::operator::BinaryOp;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{
    Definition, ExprId, ExprKind, Frame, Function, GlobalId, GlobalScope, LabelId, LocalId, Scope,
    StmtId, StmtKind,
};
use crate::types::{Length, Signature, Type};

/// An index into [`Nesting::functions`].
pub(super) type NestedId = usize;

#[derive(Default)]
pub(super) struct Nesting {
    /// That of the function being checked.
    pub own: Family,
    /// The functions around it, outermost first.
    enclosing: Vec<Enclosing>,
    functions: Vec<Nested>,
    /// A function's scopes must be recorded together, so inner ones wait for the end of the unit.
    /// Each comes with its scopes, and the index that the first of those had.
    finished: Vec<(Function, Vec<Scope>, usize)>,
}

/// What a function has to do with those inside and around it.
#[derive(Default)]
pub(super) struct Family {
    /// The locals before this one are those of the functions around it.
    pub first_local: usize,
    first_scope: usize,
    chain: Option<LocalId>,
    /// Its table, and the `jmp_buf` by which inner functions reach its labels.
    shared: Option<(LocalId, LocalId)>,
    /// The variables in its table, from entry 1 on.
    captured: Vec<LocalId>,
    children: Vec<NestedId>,
    /// Its labels that inner functions go to, each with one such `goto`.
    far_labels: Vec<(LabelId, Origin)>,
    /// Whether a jump back into it must find every variable as it was last set.
    is_reentered: bool,
}

/// A function whose checking waits for that of one inside it.
struct Enclosing {
    family: Family,
    frame: Frame,
    state: FunctionState,
    parameters: [Vec<LocalId>; 2],
    unevaluated: Vec<Range<usize>>,
    preparations: Vec<ExprId>,
}

struct Nested {
    global: GlobalId,
    /// As the source has it, without the chain.
    ty: Type,
    /// How many functions are around its parent.
    level: usize,
    /// The parent's local that holds a pointer to it, and where the source first needs that.
    pointer: (LocalId, Option<Origin>),
    is_defined: bool,
}

impl Nesting {
    pub fn is_inside_another(&self) -> bool {
        !self.enclosing.is_empty()
    }
}

impl Checker<'_> {
    /// Declares a function inside the current one, or finds its `auto` declaration.
    pub(super) fn declare_nested(
        &mut self,
        name: Symbol,
        ty: Type,
        defines: bool,
    ) -> Fallible<NestedId> {
        if let Some(Meaning::Nested(id)) = self.scopes.own(name).map(|it| it.meaning)
            && !(defines && replace(&mut self.nesting.functions[id].is_defined, true))
        {
            return Ok(id);
        }
        if self.nesting.own.shared.is_none() {
            let table = self
                .unit
                .types
                .array_of(self.void_pointer, Length::Fixed(1));
            self.nesting.own.shared = Some((self.temporary(table), self.jump_buffer()));
        }
        let (id, with_chain) = (self.nesting.functions.len(), self.with_chain(ty));
        let nested = Nested {
            global: self.new_global(
                Some(name),
                with_chain,
                GlobalScope::Private,
                Definition::None,
            ),
            ty,
            level: self.nesting.enclosing.len(),
            pointer: (self.temporary(self.void_pointer), None),
            is_defined: defines,
        };
        self.nesting.functions.push(nested);
        self.nesting.own.children.push(id);
        self.bind_new(name, Meaning::Nested(id)).map(|()| id)
    }

    pub(super) fn nested_global(&self, id: NestedId) -> GlobalId {
        self.nesting.functions[id].global
    }

    /// Gives a nested function the type of its definition.
    pub(super) fn retype_nested(&mut self, id: NestedId, ty: Type) -> Fallible<()> {
        let Nested {
            global,
            ty: earlier,
            ..
        } = self.nesting.functions[id];
        let is_declared = self
            .unit
            .types
            .signature(earlier)
            .is_some_and(|it| it.has_prototype);
        if is_declared && !self.unit.types.are_compatible(earlier, ty) {
            let error = self.error("this definition does not match the function's declaration");
            return Err(error
                .note(self.unit.globals[global].origin, "the declaration")
                .into());
        }
        self.nesting.functions[id].ty = ty;
        self.unit.globals[global].ty = self.with_chain(ty);
        Ok(())
    }

    fn with_chain(&mut self, function: Type) -> Type {
        let mut signature = self.signature_of(function);
        if signature.has_prototype {
            signature.parameters = [&[self.void_pointer], &signature.parameters[..]]
                .concat()
                .into();
        }
        self.unit.types.function(signature)
    }

    fn signature_of(&self, function: Type) -> Signature {
        self.unit
            .types
            .signature(function)
            .cloned()
            .expect("it is a function")
    }

    /// Sets the current function aside while `check` works on one inside it, given its chain.
    pub(super) fn inside<T>(&mut self, check: impl FnOnce(&mut Self, LocalId) -> T) -> T {
        let family = Family {
            first_local: self.frame.locals.len(),
            first_scope: self.unit.declarations.scopes.len(),
            ..Family::default()
        };
        let frame = Frame {
            locals: self.frame.locals.clone(),
            ..Frame::default()
        };
        self.nesting.enclosing.push(Enclosing {
            family: replace(&mut self.nesting.own, family),
            frame: replace(&mut self.frame, frame),
            state: self.function.take().expect("there is a function around it"),
            parameters: [&mut self.watched_parameters, &mut self.array_parameters].map(take),
            unevaluated: take(&mut self.unevaluated),
            preparations: take(&mut self.preparations),
        });
        let chain = self.temporary(self.void_pointer);
        self.nesting.own.chain = Some(chain);
        let outcome = check(self, chain);
        let outer = self.nesting.enclosing.pop().expect("it was pushed above");
        (self.nesting.own, self.frame, self.function) =
            (outer.family, outer.frame, Some(outer.state));
        [self.watched_parameters, self.array_parameters] = outer.parameters;
        (self.unevaluated, self.preparations) = (outer.unevaluated, outer.preparations);
        // Warnings look at all the nodes of a function's text, so no number may mean two locals.
        if let Some((inner, ..)) = self.nesting.finished.last() {
            for &local in inner.frame.locals.values().skip(self.frame.locals.len()) {
                self.frame.locals.push(local);
            }
        }
        outcome
    }

    /// Takes a finished inner function, whose scopes are the last that have been recorded.
    pub(super) fn defer(&mut self, function: Function) {
        let (declarations, first) = (&mut self.unit.declarations, self.nesting.own.first_scope);
        declarations.bodies.pop();
        let scopes = declarations.scopes.split_off(first);
        self.nesting.finished.push((function, scopes, first));
    }

    pub(super) fn add_nested_functions(&mut self) {
        for (function, scopes, first) in take(&mut self.nesting.finished) {
            let declarations = &mut self.unit.declarations;
            let shift = declarations.scopes.len();
            declarations
                .scopes
                .extend(scopes.into_iter().map(|scope| Scope {
                    scopes: scope.scopes.start - first + shift..scope.scopes.end - first + shift,
                    ..scope
                }));
            declarations.bodies.push(declarations.scopes.len() - 1);
            self.unit.globals[function.global].definition = Definition::Code(self.functions.len());
            self.functions.push(function);
        }
    }

    /// The pointer at `index` in an array of pointers.
    pub(super) fn entry(&mut self, table: ExprId, index: i64, ty: Type) -> ExprId {
        let pointer = self.unit.types.pointer_to(ty);
        let table = self.convert(table, pointer);
        let bytes = self.number(
            (index * self.unit.types[ty].size as i64).into(),
            self.unit.types.difference_type,
        );
        let address = self.node(ExprKind::Binary(BinaryOp::Add, table, bytes), pointer);
        self.pointed_to(address)
    }

    fn address_of_local(&mut self, local: LocalId) -> ExprId {
        let object = self.local(local);
        self.address_as(object, Type::VOID)
    }

    /// The table of the function that has `level` others around it.
    fn table_of(&mut self, level: usize) -> ExprId {
        let Family { chain, shared, .. } = self.nesting.own;
        let Some(steps) = self.nesting.enclosing.len().checked_sub(level + 1) else {
            return self.address_of_local(shared.expect("it has declared an inner function").0);
        };
        let chain = self.read(chain.expect("it is inside another"));
        (0..steps).fold(chain, |table, _| {
            let link = self.entry(table, 0, self.void_pointer);
            self.load(link)
        })
    }

    /// A variable of one of the functions around this one.
    #[cold]
    pub(super) fn captured(&mut self, local: LocalId) -> ExprId {
        let enclosing = &mut self.nesting.enclosing;
        let level = enclosing
            .iter()
            .rposition(|it| it.family.first_local <= local.index());
        let level = level.expect("the outermost function's locals start at 0");
        let captured = &mut enclosing[level].family.captured;
        let position = captured
            .iter()
            .position(|&it| it == local)
            .unwrap_or_else(|| {
                captured.push(local);
                captured.len() - 1
            });
        let (table, pointer) = (
            self.table_of(level),
            self.unit.types.pointer_to(self.frame.locals[local].ty),
        );
        let entry = self.entry(table, 1 + position as i64, self.void_pointer);
        let address = self.load(entry);
        let address = self.convert(address, pointer);
        self.pointed_to(address)
    }

    pub(super) fn call_nested(&mut self, id: NestedId, arguments: &[ExprId]) -> Fallible<ExprId> {
        let Nested {
            global, ty, level, ..
        } = self.nesting.functions[id];
        // The arguments are checked against the type that the source knows.
        let written = self.node(ExprKind::Global(global), ty);
        let written = self.address(written);
        let checked = self.call_with(written, arguments)?;
        let ExprKind::Call(_, converted) = self.unit.exprs[checked].kind else {
            return self.fail("a nested function cannot have the attribute `error` or `warning`");
        };
        let chain = self.table_of(level);
        let arguments = [&[chain], &self.unit.expr_lists[converted]].concat();
        Ok(self.unchecked_call(global, &arguments))
    }

    fn unchecked_call(&mut self, function: GlobalId, arguments: &[ExprId]) -> ExprId {
        let result = self.signature_of(self.unit.globals[function].ty).result;
        let (function, arguments) = (self.global(function), self.unit.expr_lists.list(arguments));
        let callee = self.address(function);
        self.node(ExprKind::Call(callee, arguments), result)
    }

    fn assignment_statement(&mut self, object: ExprId, value: ExprId) -> StmtId {
        let assignment = self.store(object, value);
        self.stmt(StmtKind::Expr(assignment))
    }

    /// What the current function must do first for the sake of those inside it, or of a `longjmp`.
    pub(super) fn prologue(&mut self, first: ExprId) -> Fallible<Vec<StmtId>> {
        let mut statements = Vec::new();
        if let Some((table, _)) = self.nesting.own.shared {
            let captured = take(&mut self.nesting.own.captured);
            let length = Length::Fixed(1 + captured.len() as u64);
            self.frame.locals[table].ty = self.unit.types.array_of(self.void_pointer, length);
            let chain = self.nesting.own.chain.map(|chain| (0, self.read(chain)));
            let mut values = Vec::from_iter(chain);
            for (index, local) in (1..).zip(captured) {
                self.frame.locals[local].is_reached_unseen = true;
                values.push((index, self.address_of_local(local)));
            }
            for (index, value) in values {
                let table = self.address_of_local(table);
                let entry = self.entry(table, index, self.void_pointer);
                statements.push(self.assignment_statement(entry, value));
            }
            for child in take(&mut self.nesting.own.children) {
                statements.extend(self.claim_pointer(child)?);
            }
        }
        self.prepare_for_jumps(first, &mut statements)?;
        Ok(statements)
    }
}
