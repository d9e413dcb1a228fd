//! What stands in for the module `host` on a host that cannot run x86-64 Linux programs.

use callpipe_core::{Context, Result};
use callpipe_guest::Outcome;
use callpipe_link::Executable;

use crate::{Limits, cannot_run};

pub fn execute(
    executable: &Executable,
    _: Limits,
    _: Option<&std::path::Path>,
    _: &Context,
) -> Result<Outcome> {
    Err(cannot_run(
        executable,
        "an x86-64 program runs only on an x86-64 Linux host; \
         `--until link -o FILE` builds it for one",
    ))
}
