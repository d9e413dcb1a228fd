//! The RISC-V target of callpipe.

pub mod abi;
mod backend;
pub mod isa;
pub mod link;
mod select;
pub mod syntax;
pub mod target;
