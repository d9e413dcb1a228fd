//! Watching artifacts at pass boundaries.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Input, Plan, Stage};
use crate::{AnyArtifact, Context, Diagnostic, Origin, Result, Session};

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

/// What an observer keeps for each branch of a plan.
pub struct Branches<T>(Mutex<BTreeMap<usize, T>>);

impl<T: Default> Branches<T> {
    /// Starts each branch with what `first` makes of its input. No pass makes an input, so an
    /// observer would not see it otherwise. One that is broken is left for the run to report.
    pub fn from_inputs(
        plan: &Plan,
        session: &Session,
        mut first: impl FnMut(&Input, AnyArtifact) -> T,
    ) -> Self {
        let read = plan.inputs().enumerate().filter_map(|(position, input)| {
            let artifact = (input.format.read)(input.file.clone(), &Context::new(session)).ok()?;
            Some((position, first(input, artifact)))
        });
        Self(Mutex::new(read.collect()))
    }

    /// Changes what is kept for the branch of `seen`. Other branches need not wait meanwhile.
    pub fn update(&self, seen: &Observation, change: impl FnOnce(&mut T)) {
        let position = seen.input.map_or(usize::MAX, |(position, _)| position);
        let mut kept = self.0.lock().unwrap().remove(&position).unwrap_or_default();
        change(&mut kept);
        self.0.lock().unwrap().insert(position, kept);
    }

    /// What was kept, in the order of the command line; that of joined branches comes last.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_inner().unwrap().into_values()
    }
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
