//! Three-address code: the form in which callpipe optimises. It knows neither C nor any
//! instruction set.
//!
//! A [`Module`] is a table of [`Symbol`]s and a list of [`Function`]s. A function is a list of
//! basic blocks, each a run of [`Instruction`]s that ends in a [`Terminator`].
//!
//! ```text
//! function @sum(i32 %n) -> i32 {
//!   jump b1(0, 0)
//! b1(%i: i32, %total: i32):
//!   %1: i32 = slt %i, %n
//!   branch %1, b2, b3
//! b2:
//!   %2: i32 = add nsw %total, %i
//!   %3: i32 = add nsw %i, 1
//!   jump b1(%3, %2)
//! b3:
//!   return %total
//! }
//! ```
//!
//! - Every operand is a [`Value`]: the result of an instruction, a block's parameter, a
//!   [`Constant`], or, before the `ssa` pass, a *variable* that any instruction may assign.
//! - Values are at least 32 bits wide, as they are in C after promotion. Narrower integers exist
//!   only in memory, and a load says how to extend them.
//! - An address is an integer of the target's pointer width. `ptradd` keeps it in its object.
//! - Calls name types, not registers; `select` applies the calling convention.
//!
//! Make instructions with a [`Builder`], and ask a function for its [`analysis`] results.

pub mod analysis;
mod assembly;
mod builder;
pub mod debug;
mod evaluate;
mod footprint;
mod function;
mod instruction;
mod intrinsic;
mod module;
mod op;
mod platform;
mod profile;
mod signature;
mod ssa;
mod substitution;
mod terminator;
mod text;
mod types;
pub mod undefined;
mod vector;
mod verify;

pub use assembly::{AsmOperand, AsmType, InlineAsm};
pub use builder::Builder;
pub use evaluate::{evaluate, fold_constants};
pub use footprint::{Footprint, Reach, Region};
pub use function::{Block, Constant, Definition, Function, Inst, Slot, StackSlot, Value};
pub use instruction::{Access, AliasClass, Detail, Instruction, Ordering};
pub use intrinsic::{Extensions, Intrinsic, IntrinsicType};
pub use module::{
    Attribute, Attributes, Contents, Data, Header, Item, Linkage, Module, Position, Symbol,
    SymbolKind, Visibility,
};
pub use op::{Effect, Op, Shape};
pub use platform::{Flattening, Platform, VaList};
pub use profile::Profile;
pub use signature::{Aggregate, Parameter, Signature};
pub use substitution::Substitution;
pub use terminator::{Case, Edge, Exit, Terminator};
pub use text::{Names, Point};
pub use types::{MemoryType, Type};
pub use vector::{Lane, LaneOp, VectorType};

/// The property of a module in which no function has variables.
pub const SSA: &str = "ssa";
