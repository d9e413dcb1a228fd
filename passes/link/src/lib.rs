//! The linker of callpipe.

mod executable;

pub use executable::Executable;
