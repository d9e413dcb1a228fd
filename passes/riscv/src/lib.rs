//! The RISC-V target of callpipe.

pub mod isa;
mod link;
pub mod syntax;
pub mod target;
