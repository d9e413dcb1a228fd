//! Runs one function on its own, before and after a change, and compares what the two do.
//!
//! There is no program around it. A [`Scene`] supplies the arguments, the contents of memory, and
//! what each call gives back, and makes up whatever it was not told. A call may rewrite all the
//! memory that its footprint allows.
//!
//! The version after the change must *refine* the one before: make the same calls with the same
//! memory, and return the same, except where the one before has poison, undefined bits or undefined
//! behaviour. Where that is in doubt the run counts for nothing, so a reported fault is real.
//!
//! | Module | Job |
//! |---|---|
//! | `pair` | The two functions, and the objects that they name |
//! | `role`, `tag` | What an instruction does, and which accesses it promises to stay apart from |
//! | `scene` | The inputs |
//! | `area`, `memory`, `run` | One run |
//! | `compare` | Whether one run refines another |

mod area;
mod compare;
mod memory;
mod pair;
mod role;
mod run;
mod scene;
mod tag;

pub use compare::{Fault, Outcome, compare};
pub use pair::{Object, Pair, Side, Storage};
pub use role::Role;
pub use scene::{Number, Scene};
pub use tag::{Provenance, Tag};
