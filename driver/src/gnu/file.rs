//! The files that a command line names.

use std::io::Read;
use std::path::{Path, PathBuf};

use callpipe_core::plan::Input;
use callpipe_core::{Error, FileFormat, Result, Sources};

/// A file on the command line, where `-` is standard input.
#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    /// `None` leaves it to the file's contents.
    pub format: Option<&'static FileFormat>,
}

impl File {
    /// The kind of artifact that it holds, if its name or `-x` tells.
    pub fn kind(&self) -> Option<&'static str> {
        self.format.map(|format| format.kind)
    }

    /// Whether there is anything to do before linking.
    pub fn is_source(&self) -> bool {
        !matches!(self.kind(), None | Some("object" | "archive"))
    }

    /// Whether it goes through the preprocessor.
    pub fn is_preprocessed_first(&self) -> bool {
        matches!(self.kind(), Some("c-source" | "asm-cpp-source"))
    }

    /// Reads it.
    pub fn open(&self, sources: &Sources) -> Result<Input> {
        let file = if self.path == Path::new("-") {
            let mut text = Vec::new();
            std::io::stdin()
                .read_to_end(&mut text)
                .and_then(|_| sources.add("<stdin>", text, false))
        } else {
            sources.read(&self.path, false)
        };
        let file = file
            .map_err(|why| Error::new(format!("cannot read `{}`: {why}", self.path.display())))?;
        match self.format {
            Some(format) => Ok(Input { file, format }),
            None => Input::new(file),
        }
    }
}

/// `path` without its folder, and with another ending.
pub fn renamed(path: &Path, ending: &str) -> PathBuf {
    Path::new(path.file_name().unwrap_or_default()).with_extension(ending)
}
