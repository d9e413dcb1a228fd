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

use crate::Row;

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

    /// Adds to `row` the times that `run` gives, unless that finds a problem.
    pub fn time(
        self,
        row: Row,
        mut run: impl FnMut(Executable, Option<OsString>) -> Result<f64, String>,
    ) -> Result<Row, String> {
        let Some(Kept {
            name,
            bytes,
            environment,
        }) = self.kept.into_inner().unwrap()
        else {
            return Ok(row);
        };
        let _alone = HOST.write();
        let each = (0..self.runs).map(|_| {
            run(
                Executable::foreign(&name, bytes.clone()),
                environment.clone(),
            )
        });
        let mut times = each.collect::<Result<Vec<_>, _>>()?;
        times.sort_by(f64::total_cmp);
        let last = times.len() - 1;
        Ok(Row {
            run_seconds: Some(times[last / 2].midpoint(times[last.div_ceil(2)])),
            least_run_seconds: Some(times[0]),
            most_run_seconds: Some(times[last]),
            ..row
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
