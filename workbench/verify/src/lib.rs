//! Finds the first pass, and the function, at which a pipeline changes what a program does.
//!
//! The interpreter runs the first IR, which says what the program means or that it has no meaning.
//! If the last IR or the executable does something else, a binary search finds the pass, then the
//! file, then the function. To run a form from the middle of the pipeline, a short *trusted* back
//! end finishes it.
//!
//! | Module | Job |
//! |---|---|
//! | `chain`, `program` | Take a program through any part of the pipeline, and finish it from there |
//! | `behaviour` | Runs it, interpreted or compiled, and compares |
//! | `search` | Decides who is at fault |
//! | `mix`, `blame` | Narrow that down to a function, and report it |
//! | `reduce` | Shrinks the case |

mod behaviour;
mod blame;
mod chain;
mod mix;
mod program;
mod reduce;
mod search;

// The reducer tidies with its passes.
use callpipe_opt as _;

pub use blame::Blame;
pub use chain::Chain;
pub use reduce::{PIPELINE_FILE, Reproducer};
pub use search::Verdict;

/// A limit on the interpreter that takes it some minutes to reach.
pub const DEFAULT_MAX_STEPS: u64 = 5_000_000_000;
