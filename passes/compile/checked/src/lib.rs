//! Run-time checks for C programs.
//!
//! Every byte of the program's memory has a *shadow* byte, which is zero if the program may touch
//! it and has set it. Objects lie apart, and the gaps between them, like objects that are gone, are
//! marked in the shadow. Three parts keep it up:
//!
//! | Part | Runs | Does |
//! |---|---|---|
//! | The pass `instrument` | in the compiler | Tests the shadow before each access and the operands of arithmetic, and pads global variables |
//! | `c/checked` in the C library | in the program | Gives local variables their places, and keeps the shadow of unset bytes |
//! | The checker, which the pass `supervise` attaches | in the machine | Keeps the heap, explains failed tests, and finds leaks |
//!
//! The tests are ordinary instructions, so a checked program runs on the translator like any other.

mod checker;
mod instrument;
mod shadow;

pub use checker::Supervise;
pub use instrument::{INSTRUMENTED, Instrument, InstrumentOptions};
