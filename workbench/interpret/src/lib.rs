//! Runs a program's IR, with variables or in SSA form, and detects undefined behaviour.
//!
//! The interpreter lives inside an ordinary process. [`hollow_out`] replaces each function of a
//! module with a stub that traps; the caller compiles what is left and links it as usual. So the
//! linker places the data, and the C library, start-up code and assembly files run as machine
//! code. [`run`] starts that process, and takes over whenever it reaches a stub.
//!
//! | Module | Job |
//! |---|---|
//! | `shell` | Makes the stubs, and finds the addresses that the linker chose |
//! | `code` | Flattens a function into steps on numbered registers |
//! | `execute` | Runs the steps. [`callpipe_ir::evaluate`] does all arithmetic |
//! | `quick` | Short cuts for the common steps |
//! | `frames` | Calls and returns between interpreted functions |
//! | `boundary` | Calls and returns to and from machine code |
//! | `targets` | Each target's registers and convention, and what runs its machine code |
//! | `datum`, `objects`, `heap`, `shadow` | Which bits are defined, and which object a pointer belongs to |
//! | [`isolated`] | Runs one function with no program around it |

mod boundary;
mod code;
mod datum;
mod execute;
mod frames;
mod heap;
pub mod isolated;
mod objects;
mod quick;
mod run;
mod shadow;
mod shell;
mod targets;

pub use run::{End, Run, Sample, Settings, run};
pub use shell::{Bodies, hollow_out};
