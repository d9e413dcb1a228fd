//! `-fprofile-generate` and `-fprofile-use`

use std::path::{Path, PathBuf};

use callpipe_core::pipeline::{Edit, Setting};
use callpipe_core::{Error, Pipeline, Result};
use callpipe_profile::{GENERATE, USE};

use crate::Role;

/// What a build has to do with a profile. A path names the file, or a folder for it.
#[derive(Clone)]
pub enum Profiling {
    /// The program adds its counts to the profile when it exits.
    Generate(PathBuf),
    /// The optimiser follows the profile.
    Use(PathBuf),
}

impl Profiling {
    /// The pass that does it.
    pub fn pass(&self) -> &'static str {
        match self {
            Profiling::Generate(_) => GENERATE,
            Profiling::Use(_) => USE,
        }
    }

    /// Puts that pass straight after the front end, unless the pipeline has it already.
    pub fn apply(&self, pipeline: &mut Pipeline) -> Result<()> {
        let path = match self {
            // The program may run in any folder.
            Profiling::Generate(path) => &absolute(path)?,
            Profiling::Use(path) => path,
        };
        if !pipeline.uses(self.pass()) {
            let lowering = Role::Lowering.selector(pipeline)?;
            pipeline.edit(&Edit::insert_after(lowering, &[self.pass()]))?;
        }
        Role::Pass(self.pass()).set(pipeline, &Setting::new("path", path.to_string_lossy()))
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path)
        .map_err(|why| Error::new(format!("cannot find `{}`: {why}", path.display())))
}
