//! The `favour-size` pass: makes later passes count each instruction once, however often it runs.
//!
//! `regalloc`, `hoist-constants` and `layout` then choose whatever needs the fewest instructions.

use crate::{Backend, Function};

crate::machine_pass!(
    "favour-size",
    "Makes later passes weigh all blocks alike, for smaller code",
    |function: &mut Function, _: &dyn Backend| function.favours_size = true
);
