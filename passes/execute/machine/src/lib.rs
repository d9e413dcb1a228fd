//! The pass `execute`, and one door to the crates that it puts together.
//!
//! | Crate | Holds | Knows RISC-V |
//! |---|---|---|
//! | [`callpipe_guest`] | A guest's [`memory`], its faults and its [`Outcome`] | no |
//! | [`callpipe_linux`] | System calls, inside a sandbox | no |
//! | [`callpipe_simulator`] | The processor, its engines and its [`timing`] | yes |
//! | [`callpipe_load`] | The pass `load`, which makes a [`Process`] | yes |
//! | [`callpipe_debug`] | The trace, the profile, backtraces and GDB | yes |
//!
//! `execute` serves a program's calls with [`Linux`], unless the process has an [`Environment`].

mod conclusion;
mod execute;
mod family;
mod member;

pub use callpipe_debug::{Counts, Recorder, Unwinder, Window, convention};
pub use callpipe_guest::{
    DEFAULT_MEMORY, Ending, Fault, Frame, Interrupts, Limit, Outcome, Profile, SourceLine,
    crash_report, memory,
};
pub use callpipe_linux as linux;
pub use callpipe_load::{
    Binding, Environment, FirstStack, Layout, Library, Load, Process, Segment, Simulator,
    SourceMap, StackItem, Symbols, Verdict, library_files, program_path,
};
pub use callpipe_simulator::{
    Engine, LibraryCode, Linux, Machine, Personality, Turn, float, hart, stepping, timing,
};
pub use execute::{Execute, ExecuteOptions};
