//! The IR with names in the place of indices. Serialised, this is the JSON form.

use callpipe_core::{Name, Origin};
use serde::{Deserialize, Serialize};

use crate::debug::{Home, Unit};
use crate::{Detail, Exit, Op, Position, Profile, Signature, Symbol, Type};

#[derive(Serialize, Deserialize)]
pub struct Module {
    pub version: u32,
    pub target: String,
    #[serde(default)]
    pub source: String,
    #[serde(default, skip_serializing_if = "Position::is_absolute")]
    pub position: Position,
    #[serde(default)]
    pub assembly: Vec<String>,
    pub symbols: Vec<NamedSymbol>,
    pub functions: Vec<Function>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub debug: Option<Box<Unit>>,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub struct NamedSymbol {
    pub name: Name,
    #[serde(flatten)]
    pub symbol: Symbol,
}

#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: Name,
    pub signature: Signature,
    #[serde(default)]
    pub labels: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restrict: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    #[serde(default)]
    pub variables: Vec<Typed>,
    #[serde(default)]
    pub slots: Vec<Slot>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub homes: Vec<Home<String>>,
    /// The entry block comes first, and its parameters are the function's.
    pub blocks: Vec<Block>,
    #[serde(skip)]
    pub origin: Origin,
}

/// The definition of a value. Its name includes the `%`.
#[derive(Serialize, Deserialize)]
pub struct Typed {
    pub name: String,
    /// Left out where an instruction assigns a variable, and for the function's parameters.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub ty: Option<Type>,
}

#[derive(Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    pub size: u64,
    pub align: u32,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub struct Block {
    pub name: String,
    #[serde(default)]
    pub parameters: Vec<Typed>,
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
    #[serde(skip)]
    pub comment: String,
}

/// Operands are strings, spelled as in the text form: `%x`, `7`, `7:i64`, `@name+8`, `$slot`, `undef`.
#[derive(Serialize, Deserialize)]
pub struct Instruction {
    pub op: Op,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Typed>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nsw: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    #[serde(skip)]
    pub comment: String,
    #[serde(default, skip_serializing_if = "is_no_detail")]
    pub detail: Detail,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub scope: u32,
    #[serde(skip)]
    pub origin: Origin,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

fn is_no_detail(detail: &Detail) -> bool {
    *detail == Detail::None
}

#[derive(Serialize, Deserialize)]
pub struct Terminator {
    pub exit: Exit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operand: Option<String>,
    #[serde(default)]
    pub edges: Vec<Edge>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub scope: u32,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub struct Edge {
    pub block: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub weight: u32,
}
