//! Fits a pipeline to a target on which one pass does the work of several.
//!
//! Most passes that differ between targets share a name, as `select` does. A pass that makes other
//! artifacts on the way cannot, so it declares which run of passes it
//! [stands in for](crate::About::stands_in_for). The options of those go to it, and it refuses the
//! ones that it does not have.

use super::{Pipeline, Step};
use crate::{About, Registration, Target};

impl Pipeline {
    /// Puts the target's own passes in the place of those that they stand in for.
    /// A [`Plan`](crate::Plan) does so anyway; do it first to edit them by name.
    pub fn adapt(&mut self, target: &Target) {
        for about in self.stand_ins(target) {
            while let Some(start) = self.find_run(about.stands_in_for) {
                let run = start..start + about.stands_in_for.len();
                let mut step = Step::named(about.name, self.steps[start].origin);
                for old in self.steps.drain(run) {
                    let shared = self.options.get(&old.name).into_iter().flatten();
                    step.settings.extend(shared.cloned().chain(old.settings));
                }
                self.steps.insert(start, step);
            }
        }
    }

    /// The target's passes that have something to replace here.
    pub(crate) fn stand_ins(&self, target: &Target) -> Vec<&'static About> {
        let own = Registration::all()
            .iter()
            .filter(|pass| pass.serves(target.family));
        own.map(|pass| &pass.about)
            .filter(|about| self.find_run(about.stands_in_for).is_some())
            .collect()
    }

    fn find_run(&self, names: &[&str]) -> Option<usize> {
        let matches = |run: &[Step]| run.iter().map(|step| &step.name).eq(names);
        (!names.is_empty()).then(|| self.steps.windows(names.len()).position(matches))?
    }
}
