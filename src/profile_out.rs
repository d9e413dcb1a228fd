//! `run --profile-out`

use std::path::{Path, PathBuf};

use callpipe_core::{Error, Guest, Result, Sources};
use callpipe_driver::Profiling;
use callpipe_profile::FILE_NAME;
use tempfile::TempDir;

use crate::console;

/// The program writes its profile to a folder of its own, so it gets no access to the user's.
pub struct ProfileOut<'a> {
    path: &'a Path,
    folder: PathBuf,
    _temporary: TempDir,
}

impl<'a> ProfileOut<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        let cannot = |why| Error::new(format!("cannot make a folder for the profile: {why}"));
        let temporary = tempfile::tempdir().map_err(cannot)?;
        Ok(Self {
            path,
            folder: temporary.path().canonicalize().map_err(cannot)?,
            _temporary: temporary,
        })
    }

    pub fn profiling(&self) -> Profiling {
        Profiling::Generate(self.folder.clone())
    }

    pub fn grant(&self, guest: &mut Guest) {
        guest.directories.push(self.folder.clone());
    }

    /// Puts the profile where the user wants it.
    pub fn finish(self, sources: &Sources) -> Result<()> {
        let written = self.folder.join(FILE_NAME);
        // The program could have left a link to a file that it may not read.
        let is_file = written.symlink_metadata().is_ok_and(|it| it.is_file());
        match is_file.then(|| std::fs::read(written)) {
            Some(Ok(profile)) => console::write_file(self.path, &profile, false, sources),
            _ => Err(Error::new(
                "there is no profile: it takes a program that is compiled in this run, and that calls `exit` or returns from `main`",
            )),
        }
    }
}
