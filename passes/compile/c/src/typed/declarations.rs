//! The names that the source declared, which compiling has no more use for but a debugger has.

use std::ops::Range;

use callpipe_core::Origin;
use cranelift_entity::{PrimaryMap, entity_impl};

use super::{GlobalId, LocalId};
use crate::symbol::Symbol;
use crate::types::{TagId, Type};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TypedefId(u32);
entity_impl!(TypedefId);

#[derive(Default)]
pub(crate) struct Declarations {
    pub typedefs: PrimaryMap<TypedefId, Named>,
    /// Each has the low 64 bits of its value.
    pub enumerators: Vec<(TagId, Symbol, i64)>,
    /// The variables that are declared in functions.
    pub variables: Vec<(Named, Storage)>,
    /// The blocks that declare variables, and the bodies of functions, each after those within it.
    pub scopes: Vec<Scope>,
    /// For each function, the index of its body's scope.
    pub bodies: Vec<usize>,
}

/// A name with a type.
#[derive(Clone, Copy)]
pub(crate) struct Named {
    pub name: Symbol,
    pub ty: Type,
    /// The typedef that the declaration starts with. A [`Type`] does not tell how it was spelled.
    pub typedef: Option<TypedefId>,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum Storage {
    Parameter(LocalId),
    Local(LocalId),
    /// The local holds its address.
    Allocated(LocalId),
    Static(GlobalId),
}

/// Nodes are numbered as they are made, so a scope holds a range of each kind.
pub(crate) struct Scope {
    pub exprs: Range<usize>,
    pub stmts: Range<usize>,
    /// The scopes within it.
    pub scopes: Range<usize>,
    /// Its own variables.
    pub variables: Range<usize>,
}

impl Declarations {
    /// The scopes of a function with their indices, from its body on, each before those within it.
    pub fn scopes_of(&self, function: usize) -> impl Iterator<Item = (usize, &Scope)> {
        let body = self.bodies[function];
        let indices = self.scopes[body].scopes.start..=body;
        indices.rev().map(|index| (index, &self.scopes[index]))
    }
}
