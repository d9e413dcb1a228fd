//! Lets a candidate start where it first differs from the best pipeline so far.

use std::sync::{Arc, Mutex};

use callpipe_core::plan::{Checkpoint, Observation, Stage};
use callpipe_core::{AnyArtifact, Observer, Result, Sources};
use callpipe_ir::Module;

use crate::{Row, Trial};

/// The IR of one file after one stage.
#[derive(Clone)]
struct Kept {
    input: usize,
    /// The [`Stage::index`], which is the same in all plans that begin alike.
    stage: usize,
    module: Module,
}

/// One program's IR after each stage of one pipeline.
#[derive(Default)]
pub struct Prefixes {
    /// The origins in the IR point into these.
    pub sources: Arc<Sources>,
    kept: Mutex<Vec<Kept>>,
}

impl Prefixes {
    /// Runs `trial`, whose first `shared` stages are those of the pipeline that was recorded.
    pub fn run(&self, trial: &Trial, shared: usize) -> Row {
        trial.run(&self.sources, self.checkpoints(trial, shared), &[])
    }

    /// Runs `trial` in the same way, and keeps its IR in the place of what it does not share.
    pub fn record(&self, trial: &Trial, shared: usize) {
        let checkpoints = self.checkpoints(trial, shared);
        let end = first_own_index(trial, shared);
        self.kept.lock().unwrap().retain(|kept| kept.stage < end);
        trial.run(&self.sources, checkpoints, &[self]);
    }

    fn checkpoints(&self, trial: &Trial, shared: usize) -> Vec<Checkpoint> {
        let end = first_own_index(trial, shared);
        let kept = self.kept.lock().unwrap();
        let latest = |input| {
            kept.iter()
                .filter(|kept| kept.input == input && kept.stage < end)
                .max_by_key(|kept| kept.stage)
        };
        (0..trial.program.files.len())
            .filter_map(latest)
            .map(|kept| Checkpoint {
                input: kept.input,
                stage: kept.stage,
                artifact: AnyArtifact::new(kept.module.clone()),
            })
            .collect()
    }
}

fn first_own_index(trial: &Trial, shared: usize) -> usize {
    trial.subject.outline.stages()[..shared]
        .last()
        .map_or(0, |last| last.index + 1)
}

impl Observer for Prefixes {
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_repeated
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        if let (Some((input, _)), Some(module)) =
            (seen.input, seen.artifact.downcast_ref::<Module>())
        {
            self.kept.lock().unwrap().push(Kept {
                input,
                stage: seen.stage.index,
                module: module.clone(),
            });
        }
        Ok(())
    }
}
