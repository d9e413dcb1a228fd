//! What shows a simulated program at work, or explains its crash.
//!
//! | Item | Gives |
//! |---|---|
//! | [`Trace`] | Each instruction, with its effects and its source line |
//! | [`MemoryTrace`] | Each fetch, load and store |
//! | [`Counts`] | The profile |
//! | [`Recorder`] | A stretch of steps, for the explorer to replay |
//! | [`convention`] | The places where hand-written code breaks the calling convention |
//! | [`AlignmentCheck`] | The first misaligned access |
//! | [`gdb`] | A server for GDB's remote protocol |
//! | [`Unwinder`] | The calls that are under way |
//!
//! All but the last are [watchers](callpipe_simulator::stepping::Watcher), so the engines know none
//! of them.

mod alignment;
mod backtrace;
pub mod convention;
mod flow;
pub mod gdb;
mod memory_trace;
mod prelude;
mod profile;
mod record;
mod trace;

pub use alignment::AlignmentCheck;
pub use backtrace::Unwinder;
pub use memory_trace::MemoryTrace;
pub use profile::Counts;
pub use record::{Recorder, Window};
pub use trace::Trace;
