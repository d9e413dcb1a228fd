//! The RISC-V target of callpipe.

pub mod isa;
pub mod syntax;
pub mod target;
