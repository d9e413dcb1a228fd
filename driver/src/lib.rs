//! What the options of a C compiler mean for a pipeline.
//!
//! The commands and the workbench's suites all take options such as `-I` and `-g`. This crate turns
//! them into edits and settings, so that each has one meaning. It prints nothing and writes nothing.

mod alignment;
mod debug;
mod flag;
pub mod gnu;
mod profile;
mod role;
mod sysroot;
mod whole_program;

pub use alignment::strict_alignment;
pub use debug::add_debug_information;
pub use flag::Flag;
pub use profile::Profiling;
pub use role::Role;
pub use sysroot::{Sysroot, triple};
pub use whole_program::plan_whole_program;
