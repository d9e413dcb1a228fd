//! The last executable that was built. Each line of input and each stretch of steps starts the
//! program again, and need not compile it again too.

use std::sync::{Arc, Mutex};

use callpipe_core::plan::{Input, Observation, Stage};
use callpipe_core::{Artifact, Diagnostic, Observer, Result, Sources};
use callpipe_link::Executable;

/// All that decides an executable.
#[derive(Clone, PartialEq)]
pub struct Recipe {
    pub files: Vec<(String, Vec<u8>)>,
    pub pipeline: String,
    pub skip: Vec<String>,
}

pub struct Built {
    pub recipe: Recipe,
    /// What its origins refer to.
    pub sources: Arc<Sources>,
    pub inputs: Vec<Input>,
    pub executable: Executable,
    pub warnings: Vec<Diagnostic>,
}

static LAST: Mutex<Option<Arc<Built>>> = Mutex::new(None);

impl Built {
    pub fn of(recipe: &Recipe) -> Option<Arc<Built>> {
        let last = LAST.lock().unwrap().clone();
        last.filter(|last| last.recipe == *recipe)
    }
}

/// An observer that keeps the executable before it runs, since the run may never return.
pub struct Keeper<'a> {
    pub recipe: &'a Recipe,
    pub sources: &'a Arc<Sources>,
    pub inputs: &'a [Input],
    pub diagnostics: &'a Mutex<Vec<Diagnostic>>,
}

impl Observer for Keeper<'_> {
    fn wants(&self, stage: &Stage) -> bool {
        stage.makes() == Executable::KIND
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        let built = seen
            .artifact
            .downcast_ref::<Executable>()
            .map(|executable| Built {
                recipe: self.recipe.clone(),
                sources: self.sources.clone(),
                inputs: self.inputs.to_vec(),
                executable: executable.clone(),
                warnings: self.diagnostics.lock().unwrap().clone(),
            });
        *LAST.lock().unwrap() = built.map(Arc::new);
        Ok(())
    }
}
