//! What a call passes, in enough detail for any target to apply its calling convention.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{MemoryType, Type};

/// The layout of a struct, union or complex number that is passed by value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregate {
    /// The size in bytes, which may be 0.
    pub size: u64,
    /// The alignment in bytes.
    pub align: u32,
    /// Each scalar in it with its offset, with nested structs, unions and arrays flattened as the
    /// target's [`Flattening`](crate::Flattening) says. Those of a union overlap. Empty past
    /// [`Aggregate::MAX_FLATTENED`] bytes.
    pub fields: Vec<(u32, MemoryType)>,
    /// Whether the fields may not choose its registers, whatever they are.
    pub is_opaque: bool,
    /// Whether it is a complex number, and not a struct that is laid out like one.
    #[serde(default)]
    pub is_complex: bool,
}

impl Aggregate {
    /// No calling convention looks at the fields of anything larger.
    pub const MAX_FLATTENED: u64 = 64;

    pub(crate) fn is_well_formed(&self) -> bool {
        self.align.is_power_of_two()
            && self
                .fields
                .iter()
                .all(|&(offset, _)| u64::from(offset) < self.size)
    }
}

/// One parameter or argument. Each is one value of the IR.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parameter {
    /// A value. A narrower C integer has been extended to `i32` by its own signedness.
    Scalar(Type),
    /// The caller gives the address of an aggregate, and the callee gets that of its own copy.
    Aggregate(Arc<Aggregate>),
    /// The address to which the callee writes the aggregate that it returns. It comes first, and
    /// the callee must have no other way to reach that memory.
    Result(Arc<Aggregate>),
}

impl Parameter {
    /// The type of the value, given the target's type of an address.
    pub fn value_type(&self, pointer: Type) -> Type {
        match self {
            Parameter::Scalar(ty) => *ty,
            Parameter::Aggregate(_) | Parameter::Result(_) => pointer,
        }
    }
}

/// The parameters of a function, or the arguments of one call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// For a call, this lists the variadic arguments too.
    pub parameters: SmallVec<[Parameter; 4]>,
    /// The type of a scalar result.
    pub result: Option<Type>,
    /// For a variadic function, how many of `parameters` come before the `...`. A call that may
    /// reach one, for all that the caller knows, counts them all.
    pub fixed: Option<usize>,
}

impl Signature {
    /// A function of scalars that is not variadic.
    pub fn scalars(parameters: &[Type], result: Option<Type>) -> Self {
        Self {
            parameters: parameters.iter().copied().map(Parameter::Scalar).collect(),
            result,
            fixed: None,
        }
    }
}
