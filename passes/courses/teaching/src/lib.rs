//! Programs written for the teaching simulators Venus and RARS.
//!
//! A simulator differs from a real toolchain at the two ends: in what it reads, and in what a
//! running program finds around it. So each dialect is two passes, and between and after them come
//! the usual assembler, linker and machine.
//!
//! | Pass | Makes | Job |
//! |---|---|---|
//! | `parse-venus`, `parse-rars` | `assembly` | reads all the files of a program |
//! | `load-venus`, `load-rars` | `process` | lays out memory, and names the environment that serves `ecall` |

mod host;
mod image;
mod rars;
mod recognise;
mod syntax;
mod venus;

pub use image::Image;
pub use rars::{LoadRars, LoadRarsOptions};
pub use recognise::{Dialect, check_gnu_calls, suggest_dialect};
pub use syntax::{ParseRars, ParseVenus, ParseVenusOptions, Source};
pub use venus::{LoadVenus, LoadVenusOptions};
