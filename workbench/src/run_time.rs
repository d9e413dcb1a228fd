//! Times a native program, for which nothing counts instructions.
//!
//! The run that is judged also warms the caches, and is not timed. The others have the host to
//! themselves as far as callpipe goes: no trial builds or runs meanwhile.

use std::ffi::OsString;
use std::path::absolute;
use std::sync::{Mutex, RwLock, RwLockReadGuard};

use callpipe_core::plan::{Observation, Stage};
use callpipe_core::{Artifact, Observer, Result};
use callpipe_link::{Executable, Interface};

use crate::times::Times;

static HOST: RwLock<()> = RwLock::new(());

/// Keeps timed runs waiting, while a trial does anything else.
pub fn keep_host_busy() -> RwLockReadGuard<'static, ()> {
    HOST.read().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// An executable as a file would hold it.
struct Kept {
    name: String,
    bytes: Vec<u8>,
    /// `LD_LIBRARY_PATH`, if it was linked with shared objects: only the link knew where they are.
    environment: Option<OsString>,
}

impl Kept {
    fn of(executable: &Executable) -> Self {
        let (name, bytes) = (executable.name.clone(), executable.bytes.clone());
        let needed = Interface::read(&name, &bytes).map_or(Vec::new(), |it| it.needed);
        let folder = |library| {
            Some(
                absolute(executable.library_path(library)?)
                    .ok()?
                    .parent()?
                    .to_owned(),
            )
        };
        let list = std::env::join_paths(needed.into_iter().filter_map(folder)).ok();
        let environment = (list.filter(|list| !list.is_empty()))
            .map(|list| OsString::from_iter(["LD_LIBRARY_PATH=".into(), list]));
        Self {
            name,
            bytes,
            environment,
        }
    }
}

/// An observer that keeps the executable, so that it can be run again.
pub struct Stopwatch {
    runs: u32,
    kept: Mutex<Option<Kept>>,
}

impl Stopwatch {
    pub fn new(runs: u32) -> Self {
        let kept = Mutex::default();
        Self { runs, kept }
    }

    /// The times that `run` gives, unless that finds a problem.
    pub fn time(
        self,
        mut run: impl FnMut(Executable, Option<OsString>) -> Result<f64, String>,
    ) -> Result<Option<Times>, String> {
        let Some(kept) = self.kept.into_inner().unwrap() else {
            return Ok(None);
        };
        let _alone = HOST.write();
        Times::of(self.runs, || {
            let executable = Executable::foreign(&kept.name, kept.bytes.clone());
            run(executable, kept.environment.clone())
        })
    }
}

impl Observer for Stopwatch {
    fn wants(&self, stage: &Stage) -> bool {
        self.runs > 0 && stage.makes() == Executable::KIND
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        let executable = seen.artifact.downcast_ref::<Executable>();
        *self.kept.lock().unwrap() = executable.map(Kept::of);
        Ok(())
    }
}
