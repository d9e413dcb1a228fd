//! What all of callpipe's targets share: machine IR, register allocation, frames and the
//! `codegen` pass. It knows no instruction set.
//!
//! | Pass | Job | Leaves the property |
//! |---|---|---|
//! | `select` (each target's own) | target instructions on virtual registers | |
//! | `regalloc` or `regalloc-fast` | real registers, and spill slots | `allocated` |
//! | `frame` | prologue, epilogues and the offset of each slot | `framed` |
//! | `codegen` | assembly: labels, jumps, data and directives | |
//!
//! A target provides a [`Backend`], and builds its `select` pass on [`select`].

mod backend;
mod data;
mod debug;
mod duplicate_tails;
mod edges;
mod emit;
mod favour_size;
mod frame;
mod frame_pointer;
mod frequency;
mod function;
mod hoist_constants;
mod instruction;
mod json;
mod layout;
mod legalize;
mod liveness;
mod merge_tails;
mod module;
mod regalloc;
mod register;
mod returns;
mod schedule;
pub mod select;
mod shrink_wrap;
mod tail_call;

pub use backend::{AssemblyOperand, Backend, BackendService, CodeModel, RegisterFile};
pub use callpipe_analysis::Frequencies;
pub use callpipe_ir::Block;
pub use debug::{FrameState, Home, ThreadStorage};
pub use emit::Emitter;
pub use frame::Frame;
pub use function::{BlockData, Edge, Function, InlineAssembly, Replacement, Slot};
pub use instruction::{Immediate, Instruction, Kind};
pub use legalize::Capabilities;
pub use module::{Header, Module};
pub use register::{Class, Operand, Register, RegisterSet, Role};

/// The property of machine IR that names only real registers.
pub const ALLOCATED: &str = "allocated";

/// The property of machine IR whose frames are laid out.
pub const FRAMED: &str = "framed";
