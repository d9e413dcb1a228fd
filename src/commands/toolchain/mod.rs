//! `callpipe cc`, `as`, `ld` and their kin: the command lines of gcc and binutils.
//!
//! The crates `driver` and `binutils` say what their options mean. These run the result, and write the files.

pub mod ar;
pub mod assembler;
mod build;
pub mod cc;
pub mod copy;
pub mod inspect;
pub mod ld;

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use clap::Args;

use crate::console::{self, Status};

const TOOLS: &str = "cc as ld ar ranlib objdump readelf nm size objcopy strip";

/// A link whose name starts so builds for x86-64 with the host's C library, as the host's gcc does.
const FOR_HOST: &str = "x86_64-linux-gnu-callpipe-";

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
    let own = words
        .first()
        .and_then(|path| Path::new(path).file_name()?.to_str());
    let name = own.and_then(|own| own.rsplit('-').next());
    let is_for_host = own.is_some_and(|own| own.starts_with(FOR_HOST));
    if let Some(tool) = TOOLS.split(' ').find(|&tool| Some(tool) == name) {
        let implied = match tool {
            "cc" | "ld" if is_for_host => &["--target=x86_64", "--sysroot=/"][..],
            "as" if is_for_host => &["--target=x86_64"],
            _ => &[],
        };
        words.splice(
            ..1,
            ["callpipe", tool].iter().chain(implied).map(OsString::from),
        );
    }
    words
}

/// Prints the reply to an option such as `--version`, after which a tool does nothing more.
fn answer(text: &str) -> Status {
    console::print(format!("{text}\n"))?;
    Ok(0)
}
