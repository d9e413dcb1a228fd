//! The RISC-V simulator: a processor, and the ways of running it.
//!
//! | Module | Holds |
//! |---|---|
//! | [`hart`] | The processor, and what each instruction does |
//! | [`float`] | Exact IEEE 754 arithmetic, with RISC-V's choices where that leaves any |
//! | `interpreter`, `translator` | The two ways of running many instructions quickly |
//! | [`stepping`] | Showing each instruction to a watcher, such as a debugger |
//! | [`timing`] | A watcher that counts cycles |
//!
//! A [`Machine`] ties an engine to a processor and its memory, and hands each `ecall` and fault to
//! a [`Personality`], which is usually [`Linux`].

pub mod float;
pub mod hart;
mod interpreter;
mod library;
mod machine;
mod personality;
mod signal_frame;
pub mod stepping;
pub mod timing;
#[cfg(translator)]
mod translator;

pub use library::LibraryCode;
pub use machine::{Engine, Engines, Machine, Personality};
pub use personality::{Linux, Request, Turn};
