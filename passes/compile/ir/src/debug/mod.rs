//! What a debugger is told about the source: its types, variables and scopes.
//!
//! None of it changes what a program does, and no pass has to keep it up to date. The [`Unit`]
//! describes the source, which passes do not edit. A function's [`Bindings`] tie its code to that
//! description in two ways that cannot go wrong: scopes follow the origins of instructions, and the
//! places of variables are withdrawn by the first edit to the function. For optimised code, the
//! function's own methods follow the [`Values`] of its variables instead.

mod values;

use callpipe_core::{Name, Origin};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

pub use self::values::{Original, State, Values};
use crate::{Function, Slot};

/// The description of a module's source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unit {
    /// The folder that relative file names start from.
    pub directory: String,
    /// The files that hold code or declarations, the main one first.
    pub files: Vec<String>,
    /// The types. A [`TypeId`] is an index here.
    pub types: Vec<Type>,
    /// The variables outside functions.
    pub globals: Vec<Variable>,
    /// The functions by their symbols, including those that now exist only where they are inlined.
    pub functions: IndexMap<Name, Subprogram, FxBuildHasher>,
}

/// An index into [`Unit::types`].
pub type TypeId = u32;

/// Where something is declared: an index into [`Unit::files`], and a line.
pub type Line = (u32, u32);

/// A type of the source language. Sizes and offsets are in bytes; a missing type is `void`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// A number.
    Base {
        name: Name,
        size: u64,
        encoding: Encoding,
    },
    /// The address of an object of that type.
    Pointer(Option<TypeId>),
    /// That type with a qualifier.
    Qualified(Qualifier, Option<TypeId>),
    /// Another name for a type.
    Typedef { name: Name, of: Option<TypeId> },
    /// Elements side by side.
    Array { of: TypeId, length: Option<u64> },
    /// A struct or union. One that is only declared has no size.
    Record {
        name: Option<Name>,
        is_union: bool,
        size: Option<u64>,
        members: Vec<Member>,
    },
    /// Named values of an integer type.
    Enum {
        name: Option<Name>,
        of: TypeId,
        size: u64,
        /// Each has the low 64 bits of its value.
        values: Vec<(Name, i64)>,
    },
    /// A function. Without a prototype, its parameters are not known.
    Function {
        result: Option<TypeId>,
        parameters: Option<Vec<TypeId>>,
        is_variadic: bool,
    },
}

/// How the bits of a [`Type::Base`] are read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Boolean,
    Signed,
    Unsigned,
    SignedCharacter,
    UnsignedCharacter,
    Float,
    Complex,
}

/// What a [`Type::Qualified`] adds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Qualifier {
    Const,
    Volatile,
    Restrict,
    Atomic,
}

/// A part of a [`Type::Record`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// `None` for an anonymous struct or union.
    pub name: Option<Name>,
    #[serde(rename = "type")]
    pub ty: TypeId,
    pub offset: u64,
    /// For a bit-field, its first bit from `offset`, and its width.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<(u8, u8)>,
}

/// A function of the source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subprogram {
    pub name: Name,
    pub line: Line,
    pub result: Option<TypeId>,
    pub is_external: bool,
    pub has_prototype: bool,
    pub is_variadic: bool,
    /// The parameters in order, and the other variables.
    pub variables: Vec<Variable>,
    /// Scope 0 is the whole function. This has the scope around each of the others, from scope 1
    /// on, which always has a lower number.
    pub outer_scopes: Vec<u32>,
}

/// A named object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: Name,
    pub line: Line,
    /// Its type, or what `layers` makes its type from.
    #[serde(rename = "type")]
    pub ty: Option<TypeId>,
    /// The steps, innermost first, that lead to a type whose size is known only at run time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<Layer>,
    pub storage: Storage,
    /// The scope of its function that it belongs to.
    #[serde(default)]
    pub scope: u32,
}

/// Where a [`Variable`] lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    /// A parameter, in the [`Home`] with this key, if there is one.
    Parameter(u32),
    /// Any other variable of a call, likewise.
    Local(u32),
    /// At this symbol, if the module still has it.
    Static(Name),
}

/// One step in the making of a type of variable length.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Pointer,
    /// An array of that size in all, whose elements have that size.
    Array {
        whole: Size,
        element: Size,
    },
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    Fixed(u64),
    /// As many as the word in the [`Home`] with this key says.
    Stored(u32),
}

/// The slot that holds a variable throughout its function.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Home<S = Slot> {
    /// What a [`Storage`] or a [`Size`] calls it.
    pub key: u32,
    pub slot: S,
    /// Whether the slot holds only the variable's address.
    pub is_indirect: bool,
}

/// What ties the code of a function to its [`Subprogram`].
#[derive(Clone, Default)]
pub struct Bindings {
    /// The scope of the code with each origin, unless that is scope 0.
    pub scopes: FxHashMap<Origin, u32>,
    /// What the variables hold, if they are being followed.
    pub values: Option<Values>,
    homes: Vec<Home>,
    /// The revision of the function for which `homes` is true.
    revision: u64,
}

impl Function {
    /// Records the scopes, and where the variables are in the code as it now stands.
    pub fn bind(&mut self, scopes: FxHashMap<Origin, u32>, homes: Vec<Home>) {
        self.bindings = Some(Box::new(Bindings {
            scopes,
            values: None,
            homes,
            revision: self.revision(),
        }));
    }

    /// Where the variables are. An edit may have moved or dropped a store, so it leaves none,
    /// unless the variables are [being followed](Function::follow_variables).
    pub fn homes(&self) -> &[Home] {
        match &self.bindings {
            Some(bindings) if bindings.revision == self.revision() || bindings.values.is_some() => {
                &bindings.homes
            }
            _ => &[],
        }
    }

    /// Makes an edit that neither moves nor drops a store, and so leaves the homes true.
    pub fn keeping_homes(&mut self, edit: impl FnOnce(&mut Function)) {
        let before = self.revision();
        edit(self);
        let after = self.revision();
        if let Some(bindings) = self
            .bindings
            .as_mut()
            .filter(|bindings| bindings.revision == before)
        {
            bindings.revision = after;
        }
    }

    /// The scope of the code with this origin.
    pub fn scope_of(&self, origin: Origin) -> u32 {
        let scope = |bindings: &Bindings| bindings.scopes.get(&origin).copied();
        self.bindings.as_deref().and_then(scope).unwrap_or(0)
    }
}

impl Unit {
    /// Takes in the description of another module.
    pub fn absorb(&mut self, mut other: Unit) {
        let (files, types) = (self.files.len() as u32, self.types.len() as u32);
        other.for_each_index(|file| *file += files, |ty| *ty += types);
        self.files.append(&mut other.files);
        self.types.append(&mut other.types);
        self.globals.append(&mut other.globals);
        for (symbol, function) in other.functions {
            self.functions.entry(symbol).or_insert(function);
        }
    }

    /// Follows a change in the names of symbols. A global whose symbol changes takes that name, so
    /// that it is not mistaken for the other file's.
    pub fn rename(&mut self, change: &impl Fn(&mut Name)) {
        let rename = |variable: &mut Variable| {
            let Storage::Static(symbol) = &mut variable.storage else {
                return None;
            };
            let old = *symbol;
            change(symbol);
            (*symbol != old).then_some(*symbol)
        };
        for global in &mut self.globals {
            global.name = rename(global).unwrap_or(global.name);
        }
        for (mut symbol, mut function) in std::mem::take(&mut self.functions) {
            change(&mut symbol);
            for variable in &mut function.variables {
                rename(variable);
            }
            self.functions.insert(symbol, function);
        }
    }

    /// Whether every file, type and scope that it mentions exists.
    pub(crate) fn is_complete(&self) -> bool {
        let (mut has_files, mut has_types) = (true, true);
        self.clone().for_each_index(
            |&mut file| has_files &= (file as usize) < self.files.len(),
            |&mut ty| has_types &= (ty as usize) < self.types.len(),
        );
        let has_scopes = |function: &Subprogram| {
            let last = function.outer_scopes.len() as u32;
            let mut outer_scopes = (1..).zip(&function.outer_scopes);
            outer_scopes.all(|(scope, &outer)| outer < scope)
                && function.variables.iter().all(|each| each.scope <= last)
        };
        has_files && has_types && self.functions.values().all(has_scopes)
    }

    fn for_each_index(&mut self, mut file: impl FnMut(&mut u32), mut ty: impl FnMut(&mut TypeId)) {
        for each in &mut self.types {
            match each {
                Type::Base { .. } => {}
                Type::Pointer(of) | Type::Qualified(_, of) | Type::Typedef { of, .. } => {
                    of.iter_mut().for_each(&mut ty)
                }
                Type::Array { of, .. } | Type::Enum { of, .. } => ty(of),
                Type::Record { members, .. } => {
                    members.iter_mut().for_each(|member| ty(&mut member.ty))
                }
                Type::Function {
                    result, parameters, ..
                } => {
                    let parameters = parameters.iter_mut().flatten();
                    parameters.chain(result).for_each(&mut ty)
                }
            }
        }
        for function in self.functions.values_mut() {
            file(&mut function.line.0);
            function.result.iter_mut().for_each(&mut ty);
        }
        let functions = self.functions.values_mut();
        let locals = functions.flat_map(|function| &mut function.variables);
        for variable in locals.chain(&mut self.globals) {
            file(&mut variable.line.0);
            variable.ty.iter_mut().for_each(&mut ty);
        }
    }
}
