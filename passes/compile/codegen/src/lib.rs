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
pub use callpipe_ir::Block;
pub use debug::{FrameState, Home, ThreadStorage};
pub use emit::Emitter;
pub use frame::Frame;
pub use frequency::Frequencies;
pub use function::{BlockData, Edge, Function, InlineAssembly, Replacement, Slot};
pub use instruction::{Immediate, Instruction, Kind};
pub use legalize::Capabilities;
pub use module::{Header, Module};
pub use register::{Class, Operand, Register, RegisterSet, Role};

/// The property of machine IR that names only real registers.
pub const ALLOCATED: &str = "allocated";

/// The property of machine IR whose frames are laid out.
pub const FRAMED: &str = "framed";

/// Registers a pass that has no options, on machine IR in SSA form.
macro_rules! machine_pass {
    ($name:literal, $description:literal, $run:expr ) => {
        struct ThisPass;

        callpipe_core::register!(callpipe_core::Registration::function_pass::<ThisPass>());

        impl callpipe_core::FunctionPass for ThisPass {
            const ABOUT: callpipe_core::About =
                callpipe_core::About::new($name, $description).requires(&[callpipe_ir::SSA]);
            type On = crate::Module;
            type Options = callpipe_core::NoOptions;

            fn run(
                function: &mut crate::Function,
                _: &crate::Header,
                _: &Self::Options,
                cx: &callpipe_core::Context,
            ) -> callpipe_core::Result<()> {
                if !function.blocks.is_empty() {
                    let run: fn(&mut crate::Function, &dyn crate::Backend) = $run;
                    run(function, crate::BackendService::of(cx.target())?);
                }
                Ok(())
            }
        }
    };
}
use machine_pass;
