//! `callpipe cc`, `as`, `ld`, `ar` and `ranlib`: the command lines of gcc and binutils.
//!
//! The crate `driver` says what their options mean. These run the result, and write the files.

pub mod ar;
pub mod assembler;
mod build;
pub mod cc;
pub mod ld;

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use clap::Args;

use crate::console::{self, Status};

const TOOLS: [&str; 5] = ["cc", "as", "ld", "ar", "ranlib"];

const VERSION: &str = concat!("callpipe ", env!("CARGO_PKG_VERSION"));

/// A command line that clap leaves unread.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Words {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    pub words: Vec<String>,
}

/// The path by which callpipe was started.
static STARTED_AS: OnceLock<OsString> = OnceLock::new();

/// The command line `words`, in which `callpipe-cc` has become `callpipe cc`.
pub fn command_line(mut words: Vec<OsString>) -> Vec<OsString> {
    STARTED_AS.get_or_init(|| words.first().cloned().unwrap_or_default());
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
