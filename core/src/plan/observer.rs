//! Watching artifacts at pass boundaries.

use super::Stage;
use crate::{AnyArtifact, Diagnostic, Origin, Result, Session};

/// Looks at intermediate artifacts. Nothing is printed, checked or kept unless an observer asks.
pub trait Observer: Sync {
    /// Whether to see what `stage` makes. Saying yes ends the fusion of function passes there.
    fn wants(&self, stage: &Stage) -> bool;

    /// Called for each branch after each wanted stage, on any thread. An error stops the run.
    fn observe(&self, seen: &Observation) -> Result<()>;
}

/// An artifact that a stage has just made.
pub struct Observation<'a> {
    /// The run.
    pub session: &'a Session,
    /// What made it.
    pub stage: &'a Stage,
    /// The position of its input file on the command line, and that file's name; `None` once
    /// branches have joined.
    pub input: Option<(usize, &'a str)>,
    /// The artifact.
    pub artifact: &'a AnyArtifact,
    /// The remarks of the stage, and of those that were fused with it.
    pub remarks: &'a [Diagnostic],
}

/// Checks the artifact after every pass, and blames the pass for a broken one.
pub struct Verifier;

impl Observer for Verifier {
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_group()
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        seen.artifact
            .verify(seen.session)
            .map_err(|error| match error.into_diagnostic() {
                Some(diagnostic) => {
                    let blame = format!(
                        "the pass `{}` made this invalid {}",
                        seen.stage.label,
                        seen.artifact.kind()
                    );
                    diagnostic.note(Origin::NONE, blame).into()
                }
                None => crate::Error::reported(),
            })
    }
}
