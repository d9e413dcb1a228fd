//! What a running program is given.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::View;

/// The arguments, input and access of the guest program.
///
/// These are not pass options, because people exchange pipeline files: only the command line
/// may grant access.
#[derive(Clone, Debug, Default)]
pub struct Guest {
    /// The arguments after the program's name.
    pub arguments: Vec<OsString>,
    /// The whole environment, each entry as `KEY=VALUE`.
    pub environment: Vec<OsString>,
    /// The host folder in which the program starts, if not callpipe's own.
    pub working_directory: Option<PathBuf>,
    /// Further host folders that the program may read and write.
    pub directories: Vec<PathBuf>,
    /// If the program must not change those folders, the copies that it works on instead.
    pub view: Option<Arc<View>>,
    /// The host folder that the program sees, read-only, as `/`.
    pub sysroot: Option<PathBuf>,
    /// The standard input, if not callpipe's own.
    pub input: Option<Vec<u8>>,
    /// Whether standard output and error go into the outcome, not to callpipe's own.
    pub capture_output: bool,
    /// Whether the clock, entropy and process number are fixed, so that counts repeat exactly.
    pub repeatable: bool,
    /// Whether Ctrl-C goes to the program. Otherwise it ends callpipe at once.
    pub receives_interrupts: bool,
    /// Whether a program that runs on the host may do so where the kernel cannot confine it.
    pub may_be_unconfined: bool,
    /// The loopback port on which to wait for GDB before the first instruction; 0 for any.
    pub debugger_port: Option<u16>,
    /// The host file to which every fetch, load and store is written.
    pub memory_trace: Option<PathBuf>,
}

impl Guest {
    /// The folder in which the program starts.
    pub fn start(&self) -> &Path {
        self.working_directory.as_deref().unwrap_or(Path::new("."))
    }

    /// The host folder that stands behind a granted one: itself, or its copy in the view.
    pub fn host_folder(&self, granted: &Path) -> io::Result<PathBuf> {
        let real = granted.canonicalize()?;
        Ok(match &self.view {
            Some(view) => view.copy_of(&real),
            None => real,
        })
    }
}
