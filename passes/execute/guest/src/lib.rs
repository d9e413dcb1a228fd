//! What every running program has, whatever runs it: an address space, and an outcome.
//!
//! The simulator, a process of the host and the IR interpreter all speak of a run in these types,
//! so their results can be compared. Nothing here knows an instruction set.

#[cfg(target_family = "wasm")]
extern crate callpipe_posix as rustix;

mod crash;
mod ending;
mod interrupt;
pub mod memory;
mod outcome;
mod profile;
mod signal;
#[cfg(not(target_family = "wasm"))]
mod terminal;
pub mod timing;

pub use crash::{Frame, SourceLine, crash_report, place_of, stragglers_warning};
pub use ending::{
    DEFAULT_MEMORY, Ending, Fault, LINGER, Limit, MAX_CAPTURED, MAX_PROCESSES, MAX_THREADS,
};
pub use interrupt::{Interrupt, Interrupts};
pub use outcome::Outcome;
pub use profile::{Profile, Stretch};
pub use signal::Signal;
#[cfg(not(target_family = "wasm"))]
pub use terminal::{Modes, Terminal};
