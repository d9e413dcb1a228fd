//! The x86-64 target of callpipe.

pub mod abi;
mod backend;
pub mod features;
pub mod intrinsics;
mod link;
mod select;
pub mod syntax;
pub mod target;
