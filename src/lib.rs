//! callpipe takes C to a running program through a pipeline of passes.
//!
//! This crate joins the engine, the built-in passes and the commands. A binary that registers
//! passes of its own and calls [`main`] is a callpipe that has them too.

/// These hide the standard macros, which panic if nobody reads standard error any more. The exit
/// status is then all that can be told, and must not be lost.
macro_rules! eprint {
    ($($argument:tt)*) => {
        _ = std::io::Write::write_fmt(&mut std::io::stderr(), format_args!($($argument)*))
    };
}

macro_rules! eprintln {
    ($($argument:tt)*) => {
        eprint!("{}\n", format_args!($($argument)*))
    };
}

mod allocator;
mod builtin;
mod commands;
mod console;
mod guest;
mod job;
mod new_pass;
mod profile_out;
pub mod python;
mod read_back;
mod statistics;
mod trials;

pub use callpipe_analysis as analysis;
pub use callpipe_analysis::transform;
pub use callpipe_asm as asm;
pub use callpipe_binutils as binutils;
pub use callpipe_c as c;
pub use callpipe_checked as checked;
pub use callpipe_codegen as codegen;
pub use callpipe_core as engine;
pub use callpipe_driver as driver;
pub use callpipe_experimental as experimental;
pub use callpipe_explorer as explorer;
pub use callpipe_interpret as interpret;
pub use callpipe_ir as ir;
pub use callpipe_libc as libc;
pub use callpipe_link as link;
pub use callpipe_llvm as llvm;
pub use callpipe_lto as lto;
pub use callpipe_machine as machine;
pub use callpipe_native as native;
pub use callpipe_nests as nests;
pub use callpipe_opt as opt;
pub use callpipe_profile as profile;
pub use callpipe_prove as prove;
pub use callpipe_riscv as riscv;
pub use callpipe_rules as rules;
pub use callpipe_teaching as teaching;
pub use callpipe_vectorise as vectorise;
pub use callpipe_verify as verify;
pub use callpipe_workbench as workbench;
pub use callpipe_x86 as x86;
pub use callpipe_y86 as y86;
pub use commands::{main, main_with};
