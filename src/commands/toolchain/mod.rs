//! `callpipe cc`, `as`, `ld`, `ar` and `ranlib`: the command lines of gcc and binutils.
//!
//! Their options depend on order and have one dash or two, so they are read by hand. `cc`, `as`
//! and `ld` each turn theirs into a [`Recipe`](recipe::Recipe): a pipeline, with edits.

pub mod ar;
mod arguments;
pub mod assembler;
pub mod cc;
mod cc_options;
mod dependencies;
pub mod ld;
mod recipe;
mod warnings;

use std::ffi::OsString;
use std::path::Path;

pub use arguments::Words;

use crate::console::{self, Status};

const TOOLS: [&str; 5] = ["cc", "as", "ld", "ar", "ranlib"];

const VERSION: &str = concat!("callpipe ", env!("CARGO_PKG_VERSION"));

/// The command line of this process, in which `callpipe-cc` has become `callpipe cc`.
pub fn command_line() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    let name = words
        .first()
        .and_then(|path| Path::new(path).file_name()?.to_str()?.rsplit('-').next());
    if let Some(tool) = TOOLS.into_iter().find(|&tool| Some(tool) == name) {
        words.splice(..1, ["callpipe".into(), tool.into()]);
    }
    words
}

/// Prints the reply to an option such as `--version`, after which a tool does nothing more.
fn answer(text: &str) -> Status {
    console::print(format!("{text}\n"))?;
    Ok(0)
}
