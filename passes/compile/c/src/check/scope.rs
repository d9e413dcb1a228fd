//! What each name and tag means at the current point (C17 6.2.1).
//!
//! There is one table, indexed by symbol, that always holds the innermost meaning. A declaration
//! logs what it hides, and leaving a scope undoes its part of the log.

use callpipe_core::Origin;
use cranelift_entity::EntityRef;

use super::Checker;
use super::nested::NestedId;
use crate::ast::{BaseType, Specifiers};
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{ExprId, GlobalId, LocalId, Named, Scope, Storage, TypedefId};
use crate::types::{Class, TagId, Type};

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Undeclared,
    /// Its declaration, or an earlier use, has been reported as wrong.
    Broken,
    Local(LocalId),
    /// A variable-length array of this type, whose address the local holds.
    Allocated(LocalId, Type),
    /// A parameter in a prototype, which has no storage.
    Parameter(Type),
    Global(GlobalId),
    Nested(NestedId),
    Typedef(Type, Option<TypedefId>),
    /// An enumerator.
    Constant(ExprId),
}

#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub meaning: Meaning,
    pub origin: Origin,
    depth: u32,
}

enum Hidden {
    Name(Symbol, Binding),
    Tag(Symbol, Option<(TagId, u32)>),
}

pub(super) struct Scopes {
    names: Vec<Binding>,
    tags: Vec<Option<(TagId, u32)>>,
    hidden: Vec<Hidden>,
    /// Where the innermost scope's part of the log starts.
    innermost: usize,
    depth: u32,
}

const UNDECLARED: Binding = Binding {
    meaning: Meaning::Undeclared,
    origin: Origin::NONE,
    depth: 0,
};

impl Scopes {
    pub fn new(symbols: usize) -> Self {
        Self {
            names: vec![UNDECLARED; symbols],
            tags: vec![None; symbols],
            hidden: Vec::new(),
            innermost: 0,
            depth: 0,
        }
    }

    pub fn at_file_scope(&self) -> bool {
        self.depth == 0
    }

    #[inline]
    pub fn meaning(&self, name: Symbol) -> Meaning {
        self.names[name.index()].meaning
    }

    /// The declaration of `name` in the innermost scope, if that has one.
    pub fn own(&self, name: Symbol) -> Option<Binding> {
        let binding = self.names[name.index()];
        (binding.depth == self.depth
            && !matches!(binding.meaning, Meaning::Undeclared | Meaning::Broken))
        .then_some(binding)
    }

    pub fn bind(&mut self, name: Symbol, meaning: Meaning, origin: Origin) {
        let outer = std::mem::replace(
            &mut self.names[name.index()],
            Binding {
                meaning,
                origin,
                depth: self.depth,
            },
        );
        if self.depth > 0 {
            self.hidden.push(Hidden::Name(name, outer));
        }
    }

    /// The tag called `name`, and whether it belongs to the innermost scope.
    pub fn tag(&self, name: Symbol) -> Option<(TagId, bool)> {
        self.tags[name.index()].map(|(tag, depth)| (tag, depth == self.depth))
    }

    pub fn bind_tag(&mut self, name: Symbol, tag: TagId) {
        let outer = self.tags[name.index()].replace((tag, self.depth));
        if self.depth > 0 {
            self.hidden.push(Hidden::Tag(name, outer));
        }
    }

    /// Every name that stands for a value here.
    pub fn visible(&self) -> impl Iterator<Item = Symbol> {
        let is_value = |&index: &usize| {
            !matches!(
                self.names[index].meaning,
                Meaning::Undeclared | Meaning::Broken | Meaning::Typedef(..)
            )
        };
        (0..self.names.len()).filter(is_value).map(Symbol::new)
    }
}

impl Checker<'_> {
    #[inline]
    pub(super) fn scoped<T>(
        &mut self,
        check: impl FnOnce(&mut Self) -> Fallible<T>,
    ) -> Fallible<T> {
        let outer = self.scopes.hidden.len();
        let enclosing = std::mem::replace(&mut self.scopes.innermost, outer);
        self.scopes.depth += 1;
        let outcome = check(self);
        let scopes = &mut self.scopes;
        scopes.depth -= 1;
        scopes.innermost = enclosing;
        while scopes.hidden.len() > outer {
            match scopes.hidden.pop() {
                Some(Hidden::Name(name, binding)) => scopes.names[name.index()] = binding,
                Some(Hidden::Tag(name, tag)) => scopes.tags[name.index()] = tag,
                None => {}
            }
        }
        outcome
    }

    /// Binds a name that has no linkage, and so cannot be declared twice in a scope (C17 6.7p3).
    pub(super) fn bind_new(&mut self, name: Symbol, meaning: Meaning) -> Fallible<()> {
        if let Some(earlier) = self.scopes.own(name) {
            let error = self.error(format!(
                "`{}` is already declared in this scope",
                self.name(name)
            ));
            return Err(error.note(earlier.origin, "the earlier declaration").into());
        }
        self.scopes.bind(name, meaning, self.origin);
        Ok(())
    }
}

/// How many expressions, statements and recorded scopes there were when a scope began.
pub(super) type ScopeStart = [usize; 3];

/// What a debugger will be told of the names, before they are forgotten.
impl Checker<'_> {
    /// The typedef that these specifiers name.
    pub(super) fn typedef_in(&self, specifiers: &Specifiers) -> Option<TypedefId> {
        match specifiers.base {
            BaseType::Typedef(name) if let Meaning::Typedef(_, id) = self.scopes.meaning(name) => {
                id
            }
            _ => None,
        }
    }

    pub(super) fn scope_start(&self) -> ScopeStart {
        let unit = &self.unit;
        [
            unit.exprs.len(),
            unit.stmts.len(),
            unit.declarations.scopes.len(),
        ]
    }

    /// Records the innermost scope, if it has variables.
    #[inline]
    pub(super) fn record_block(&mut self, start: ScopeStart) {
        if self.scopes.innermost < self.scopes.hidden.len() {
            let scope = self.record_variables(start, 0);
            (self.unit.declarations.scopes)
                .extend(Some(scope).filter(|scope| !scope.variables.is_empty()));
        }
    }

    /// Records the innermost scope as that of a function, whose first locals are its parameters.
    pub(super) fn record_body(&mut self, start: ScopeStart, parameter_count: usize) {
        let scope = self.record_variables(start, parameter_count);
        let declarations = &mut self.unit.declarations;
        declarations.bodies.push(declarations.scopes.len());
        declarations.scopes.push(scope);
    }

    fn record_variables(&mut self, start: ScopeStart, parameter_count: usize) -> Scope {
        let first = self.unit.declarations.variables.len();
        for hidden in &self.scopes.hidden[self.scopes.innermost..] {
            let &Hidden::Name(name, _) = hidden else {
                continue;
            };
            let Binding {
                meaning, origin, ..
            } = self.scopes.names[name.index()];
            let (locals, globals) = (&self.frame.locals, &self.unit.globals);
            let (ty, typedef, storage) = match meaning {
                Meaning::Local(id) if id.index() < parameter_count => {
                    (locals[id].ty, locals[id].typedef, Storage::Parameter(id))
                }
                Meaning::Local(id) => (locals[id].ty, locals[id].typedef, Storage::Local(id)),
                Meaning::Allocated(id, ty) => (ty, locals[id].typedef, Storage::Allocated(id)),
                Meaning::Global(id) if self.unit.types.class(globals[id].ty) != Class::Function => {
                    (globals[id].ty, globals[id].typedef, Storage::Static(id))
                }
                _ => continue,
            };
            let named = Named {
                name,
                ty,
                typedef,
                origin,
            };
            self.unit.declarations.variables.push((named, storage));
        }
        let end = self.scope_start();
        let [exprs, stmts, scopes] = std::array::from_fn(|kind| start[kind]..end[kind]);
        Scope {
            exprs,
            stmts,
            scopes,
            variables: first..self.unit.declarations.variables.len(),
        }
    }
}
