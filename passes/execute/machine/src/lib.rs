//! The loader and the RISC-V machine of callpipe: the passes `load` and `execute`.
//!
//! | Module | Holds | Knows RISC-V |
//! |---|---|---|
//! | [`memory`] | A guest's address space | no |
//! | [`float`] | Exact IEEE 754 arithmetic | only its choices among IEEE's |
//! | [`linux`] | System calls, inside a sandbox | no |
//! | [`hart`] | The processor, and what each instruction does | yes |
//! | `interpreter`, `translator` | The two ways of running many instructions quickly | yes |
//! | [`stepping`] | Showing each instruction to a watcher: the trace, the profile, GDB | yes |
//! | [`timing`] | A watcher that counts cycles | yes |
//!
//! A [`Machine`] ties an engine to a processor and its memory, and hands each `ecall` and fault to
//! a [`Personality`]. `execute` uses [`Linux`], unless the process has an [`Environment`].

mod backtrace;
pub mod convention;
mod crash;
mod environment;
mod execute;
mod first_stack;
pub mod float;
mod gdb;
pub mod hart;
mod interpreter;
mod interrupt;
mod library;
pub mod linux;
mod load;
mod machine;
pub mod memory;
mod outcome;
mod personality;
mod process;
mod profile;
mod record;
mod source_map;
pub mod stepping;
mod symbols;
pub mod timing;
mod trace;
#[cfg(translator)]
mod translator;

pub use backtrace::Unwinder;
pub use crash::{Frame, crash_report};
pub use environment::{Environment, Simulator, Verdict};
pub use execute::{DEFAULT_MEMORY, Execute, ExecuteOptions};
pub use first_stack::{FirstStack, StackItem};
pub use interrupt::Interrupts;
pub use library::LibraryCode;
pub use load::{Layout, Load, library_files, program_path};
pub use machine::{Ending, Engine, Limit, Machine, Personality};
pub use outcome::Outcome;
pub use personality::Linux;
pub use process::{Binding, Library, Process, Segment};
pub use profile::{Counts, Profile};
pub use record::Recorder;
pub use source_map::{SourceLine, SourceMap};
pub use symbols::Symbols;
