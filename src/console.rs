//! What a command says and writes, and the status with which it fails.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use callpipe_core::files::write_atomically;
use callpipe_core::{Diagnostic, Error, Result, Sources};

/// Why a command stopped, with its exit status.
pub struct Failure {
    pub error: Error,
    pub status: u8,
}

impl Failure {
    /// The command line or the pipeline is wrong.
    pub fn usage(error: Error) -> Self {
        Self { error, status: 2 }
    }
}

/// The input is wrong, or a check failed.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, status: 1 }
    }
}

/// The exit status of a command that ran to its end, or why it did not.
pub type Status = Result<u8, Failure>;

/// Whether what goes to `stream` should be coloured.
pub fn has_colour(stream: impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// Shows a diagnostic on standard error.
pub fn report(diagnostic: &Diagnostic, sources: &Sources) {
    let colour = has_colour(io::stderr());
    // If standard error is closed, there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", diagnostic.render(sources, colour));
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        Err(why) if why.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write the output: {why}")))
        }
        _ => Ok(()),
    }
}

/// Refuses an output path that is one of the files that the run has read.
pub fn check_not_an_input(path: &Path, sources: &Sources) -> Result<()> {
    let (Ok(output), Ok(status)) = (fs::canonicalize(path), fs::metadata(path)) else {
        return Ok(());
    };
    // Resolving a path takes a system call for each of its parts, and the size takes one.
    let is_output = |input: &PathBuf| {
        fs::metadata(input).is_ok_and(|input| input.len() == status.len())
            && fs::canonicalize(input).is_ok_and(|input| input == output)
    };
    if status.is_file() && sources.paths_read().iter().any(is_output) {
        return Err(Error::new(format!(
            "the output `{}` would overwrite an input",
            path.display()
        )));
    }
    Ok(())
}

/// Writes a whole file, or nothing.
pub fn write_file(path: &Path, bytes: &[u8], is_executable: bool, sources: &Sources) -> Result<()> {
    check_not_an_input(path, sources)?;
    write_atomically(path, bytes, is_executable).map_err(|why| cannot_write(path, &why))
}

/// Makes a folder and those above it.
pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|why| cannot_write(path, &why))
}

fn cannot_write(path: &Path, why: &io::Error) -> Error {
    Error::new(format!("cannot write `{}`: {why}", path.display()))
}
