//! Shows what each pass changed, as a diff against the artifact that it was given.

use callpipe_core::plan::{Branches, Observation, Stage};
use callpipe_core::{Diagnostic, Observer, Origin, Plan, Result, Session};

use crate::diff;

/// An observer that collects a diff for each pass that keeps its kind.
pub struct Changes<'a> {
    pass: Option<&'a str>,
    colour: bool,
    branches: Branches<Branch>,
}

#[derive(Default)]
struct Branch {
    latest: String,
    diffs: String,
}

fn is_shown(stage: &Stage, pass: Option<&str>) -> bool {
    stage.keeps_kind()
        && !stage.is_group()
        && pass.is_none_or(|pass| stage.name == pass || stage.label == pass)
}

impl<'a> Changes<'a> {
    /// The label of the last stage that has to run, for all passes or for one.
    pub fn last_stage<'p>(plan: &'p Plan, pass: Option<&str>) -> Result<&'p str> {
        let (mut last, mut names) = (None, Vec::new());
        for outer in plan.stages() {
            outer.walk(&mut |stage| {
                names.extend(is_shown(stage, None).then_some(stage.name.as_str()));
                if is_shown(stage, pass) {
                    last = Some(outer.label.as_str());
                }
            });
        }
        last.ok_or_else(|| {
            let named = pass.map(|pass| format!(" `{pass}`")).unwrap_or_default();
            let message =
                format!("the pipeline has no pass{named} that gives back the kind that it takes");
            let error =
                Diagnostic::error(Origin::NONE, message).help("use `--emit` to see a new form");
            error.suggest(pass.unwrap_or(""), names).into()
        })
    }

    /// Prepares to watch `plan`, for all passes or for one.
    pub fn new(plan: &Plan, session: &Session, pass: Option<&'a str>, colour: bool) -> Self {
        let branches = Branches::from_inputs(plan, session, |_, artifact| Branch {
            latest: artifact.view(session),
            diffs: String::new(),
        });
        Self {
            pass,
            colour,
            branches,
        }
    }

    /// The diffs, a file at a time.
    pub fn into_text(self) -> String {
        self.branches
            .into_values()
            .map(|branch| branch.diffs)
            .collect()
    }
}

impl Observer for Changes<'_> {
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_group()
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        self.branches.update(seen, |branch| {
            let view = seen.artifact.view(seen.session);
            if is_shown(seen.stage, self.pass) && view != branch.latest {
                let hunks = diff::ignoring_numbering(&branch.latest, &view, self.colour);
                if !hunks.is_empty() {
                    let file = seen
                        .input
                        .map(|(_, name)| format!(" on {name}"))
                        .unwrap_or_default();
                    branch.diffs +=
                        &diff::heading(&format!("{}{file}", seen.stage.label), self.colour);
                    branch.diffs += &hunks;
                }
            }
            branch.latest = view;
        });
        Ok(())
    }
}
