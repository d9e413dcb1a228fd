//! The command lines of gcc and binutils.
//!
//! Their options depend on order and have one dash or two, so they are read by hand. `cc`, `as`
//! and `ld` each turn theirs into a [`Recipe`]: a pipeline, with edits.

mod arguments;
mod assembler;
mod cc;
mod dependencies;
mod extensions;
mod file;
mod ld;
mod program_flags;
mod recipe;
mod warnings;

pub use arguments::{Arguments, is_option, unsupported};
pub use assembler::take_assembler_option;
pub use cc::{CcOptions, Goal};
pub use dependencies::Dependencies;
pub use file::{File, renamed};
pub use ld::Link;
pub use program_flags::ProgramFlags;
pub use recipe::Recipe;
pub use warnings::Warnings;
