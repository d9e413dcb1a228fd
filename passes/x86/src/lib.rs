//! The x86-64 target of callpipe.

mod link;
pub mod syntax;
pub mod target;
