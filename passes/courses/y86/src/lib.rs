//! Y86-64, the teaching machine of CS:APP (3rd edition, chapter 4).
//!
//! It depends on the engine alone, and so shows all that a new machine needs: a target, two file
//! formats, some artifacts and the passes between them.
//!
//! | Pass | Takes | Makes | Module |
//! |---|---|---|---|
//! | `y86-pass1` | `y86-source` (`.ys`) | `y86-layout`: an address for each line and label | `layout` |
//! | `y86-pass2` | `y86-layout` | `y86-listing` (`.yo`): the bytes beside each line | `listing` |
//! | `load` | `y86-listing` | `y86-process`: memory and registers | `process` |
//! | `execute` | `y86-process` | `outcome` | `execute` |

mod execute;
mod instruction;
mod layout;
mod listing;
mod outcome;
mod pipe;
mod process;
mod source;
mod step;
mod syntax;

use callpipe_core::{Error, Result, TargetDefinition, register};

const FAMILY: &str = "y86";

register!(TargetDefinition {
    name: "y86-64",
    family: FAMILY,
    pointer_bits: 64,
    resolve
});

fn resolve(march: Option<&str>, abi: Option<&str>) -> Result<(String, String)> {
    const ONLY: &str = "y86-64";
    match march.into_iter().chain(abi).find(|&chosen| chosen != ONLY) {
        Some(other) => Err(Error::new(format!("Y86-64 has no variant `{other}`"))),
        None => Ok((ONLY.into(), ONLY.into())),
    }
}
