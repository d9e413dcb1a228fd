//! Runs what a [`Recipe`] plans, and writes the result.

use std::path::Path;
use std::sync::Arc;

use callpipe_core::plan::Input;
use callpipe_core::{
    AnyArtifact, Cache, Diagnostic, Error, Observer, Result, Session, Severity, Sources,
};
use callpipe_driver::Role;
use callpipe_driver::gnu::Recipe;

use crate::console::{self, Failure};
use crate::statistics;

/// Writes to a file, or for `-` to standard output.
pub fn write(path: &Path, bytes: &[u8], is_executable: bool, sources: &Sources) -> Result<()> {
    if path == Path::new("-") {
        console::print(bytes)
    } else {
        console::write_file(path, bytes, is_executable, sources)
    }
}

/// What a run has made, with the session that it needs to be written.
pub struct Made {
    pub artifact: AnyArtifact,
    pub session: Session,
}

impl Made {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.artifact.to_file(&self.session)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write(
            path,
            &self.bytes()?,
            self.artifact.is_executable(),
            self.session.sources(),
        )
    }
}

/// Says what the command line asks for in vain.
pub fn show_notices(recipe: &Recipe, sources: &Sources) {
    for notice in recipe.warnings.shown_notices() {
        console::report(&notice, sources);
    }
}

/// Takes `inputs` as far as the pass `last`, where they must have become one artifact.
pub fn run(
    recipe: &Recipe,
    inputs: Vec<Input>,
    last: Role,
    observers: &[&dyn Observer],
    sources: &Arc<Sources>,
) -> Result<Made, Failure> {
    run_reporting(
        recipe,
        inputs,
        last,
        observers,
        sources,
        &mut |diagnostic| console::report(&diagnostic, sources),
    )
}

/// As [`run`], handing the diagnostics to `report`.
pub fn run_reporting(
    recipe: &Recipe,
    inputs: Vec<Input>,
    last: Role,
    observers: &[&dyn Observer],
    sources: &Arc<Sources>,
    report: &mut (dyn FnMut(Diagnostic) + Send),
) -> Result<Made, Failure> {
    if recipe.is_verbose {
        eprintln!("{}", recipe.describe(&inputs, last));
    }
    let (plan, target) = recipe.plan(inputs, last, sources).map_err(Failure::usage)?;
    let mut session = Session::new(sources.clone(), target);
    if recipe.uses_cache {
        session.cache = Cache::of_user();
    }
    let mut has_failed = false;
    let mut finished = plan.run(&session, observers, &mut |diagnostic| {
        if let Some(diagnostic) = recipe.warnings.apply(diagnostic) {
            has_failed |= diagnostic.severity == Severity::Error;
            report(diagnostic);
        }
    })?;
    if has_failed {
        return Err(Error::reported().into());
    }
    if let Some(path) = &recipe.statistics {
        statistics::gather(&finished, path)?;
    }
    let artifact = finished.outputs.remove(0).artifact;
    Ok(Made { artifact, session })
}
