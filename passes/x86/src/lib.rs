//! The x86-64 target of callpipe.

pub mod syntax;
pub mod target;
