//! Help for the tests of passes.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use crate::plan::{Input, PassTime, Stop};
use crate::{AnyArtifact, Pipeline, Plan, Session, Target};

/// Finds another tool that a test compares against, or says that the test is skipped.
///
/// # Panics
///
/// If the tool is missing and `CALLPIPE_REQUIRE_PEERS` is set, as it is in CI.
pub fn peer(program: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file());
    if found.is_none() {
        assert!(
            env::var_os("CALLPIPE_REQUIRE_PEERS").is_none(),
            "`{program}` is not installed"
        );
        // Written directly, because the test harness hides `eprintln!` of a test that passes.
        let _ = writeln!(std::io::stderr(), "skipped: `{program}` is not installed");
    }
    found
}

/// What [`run`] leaves behind.
pub struct Run {
    /// The session, for printing the outputs.
    pub session: Session,
    /// What the last pass made for each branch, or `None` after an error.
    pub outputs: Option<Vec<AnyArtifact>>,
    /// Every diagnostic, rendered.
    pub messages: String,
    /// The time and counters of each pass.
    pub passes: Vec<PassTime>,
}

impl Run {
    /// The text forms of the outputs.
    ///
    /// # Panics
    ///
    /// With the messages, if the run failed.
    pub fn text(&self) -> String {
        let outputs = self
            .outputs
            .as_ref()
            .unwrap_or_else(|| panic!("the run failed:\n{}", self.messages));
        outputs
            .iter()
            .map(|output| output.view(&self.session))
            .collect()
    }
}

/// Runs the text of a pipeline file on named texts, verifying after each pass.
/// The guest has empty input, captured output and a fixed clock.
pub fn run(target: Target, pipeline: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Run {
    run_in(Session::new(Arc::default(), target), pipeline, files)
}

/// As [`run`], with the passes' remarks among the messages.
pub fn run_with_remarks(target: Target, pipeline: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Run {
    let mut session = Session::new(Arc::default(), target);
    session.wants_remarks = true;
    run_in(session, pipeline, files)
}

fn run_in(mut session: Session, pipeline: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Run {
    session.guest.input = Some(Vec::new());
    session.guest.capture_output = true;
    session.guest.repeatable = true;
    let add = |name, bytes: &[u8]| {
        session
            .sources()
            .add(name, bytes.to_vec(), false)
            .expect("a small file")
    };
    let (mut diagnostics, mut passes) = (Vec::new(), Vec::new());
    let outputs = Pipeline::parse(
        &add("pipeline.toml", pipeline.as_bytes()),
        session.sources(),
    )
    .and_then(|pipeline| {
        let inputs = files
            .iter()
            .map(|(name, bytes)| Input::new(add(name, bytes.as_ref())));
        Plan::new(
            &pipeline,
            inputs.collect::<Result<_, _>>()?,
            session.target(),
            &Stop::AtEnd,
        )
    })
    .and_then(|plan| {
        plan.run(&session, &[&crate::plan::Verifier], &mut |said| {
            diagnostics.push(said)
        })
    })
    .map(|finished| {
        passes = finished.times;
        finished
            .outputs
            .into_iter()
            .map(|output| output.artifact)
            .collect()
    })
    .map_err(|error| diagnostics.extend(error.into_diagnostic()))
    .ok();
    let messages = diagnostics
        .iter()
        .map(|said| said.render(session.sources(), false) + "\n")
        .collect();
    Run {
        session,
        outputs,
        messages,
        passes,
    }
}
