//! Profile-guided trials: a program is trained on one input, and measured on another.

use std::path::Path;
use std::sync::Arc;

use callpipe_core::plan::Stop;
use callpipe_core::{Diagnostic, Origin, Result, Severity, Sources};
use callpipe_driver::Profiling;

use crate::behaviour::Behaviour;
use crate::run_time::keep_host_busy;
use crate::{Program, Subject, Trial};

/// What a program is given in its training run.
#[derive(Clone, Debug)]
pub(crate) struct Training {
    pub arguments: Vec<String>,
    pub input: Vec<u8>,
}

impl Subject {
    /// The same under another name, with a profile from each program's training run.
    pub fn trained(&self) -> Result<Self> {
        self.with(Profiling::Generate(".".into()))?;
        Ok(Self {
            name: format!("{}+profile", self.name),
            needs_training: true,
            ..self.clone()
        })
    }

    fn with(&self, profiling: Profiling) -> Result<Self> {
        let mut pipeline = self.pipeline.clone();
        profiling.apply(&mut pipeline)?;
        self.variant(self.name.clone(), pipeline)
    }
}

impl Program {
    /// Whether the suite gives it an input to train on.
    pub fn can_be_trained(&self) -> bool {
        self.training.is_some()
    }

    /// The same with that input, for which no output is expected.
    pub(crate) fn in_training(&self) -> Option<Self> {
        let Training { arguments, input } = self.training.clone()?;
        Some(Self {
            arguments,
            input,
            expected_output: None,
            ..self.clone()
        })
    }
}

impl Trial<'_> {
    /// Makes the training run, and gives the subject that uses its profile. That is kept in `folder`.
    pub(crate) fn train(&self, folder: &Path, sources: &Arc<Sources>) -> Result<Subject, String> {
        let explain = |error: callpipe_core::Error| {
            let said = error.into_diagnostic().map(|said| Diagnostic {
                origin: Origin::NONE,
                ..said
            });
            said.map_or_else(String::new, |said| said.render(sources, false))
        };
        let program = &self.program.in_training().ok_or("it has no `[training]`")?;
        let counting = self.subject.with(Profiling::Generate(folder.into()));
        let subject = &counting.map_err(explain)?;
        let trial = Trial { subject, program };
        let plan = trial.plan(sources, &Stop::AtEnd).map_err(explain)?;
        let setting = trial.setting(sources, &[folder]).map_err(explain)?;
        let (_busy, mut errors) = (keep_host_busy(), String::new());
        let finished = plan.run(&setting.session, &[], &mut |said| {
            if said.severity == Severity::Error {
                errors += &said.render(sources, false);
            }
        });
        let finished = finished.map_err(|_| errors)?;
        let behaviour = Behaviour::of(&finished.outputs[0].artifact, &setting.session);
        if let Some(problem) = behaviour.and_then(|it| it.problem(program)) {
            return Err(problem);
        }
        // The program has written to a copy of the folder, which is about to go.
        let copy = setting.session.guest.host_folder(folder);
        let [written, kept] = [&copy.map_err(|why| why.to_string())?, folder]
            .map(|folder| folder.join(callpipe_profile::FILE_NAME));
        let is_file = written.symlink_metadata().is_ok_and(|it| it.is_file());
        if !is_file || std::fs::copy(written, &kept).is_err() {
            return Err("it wrote no profile".into());
        }
        self.subject.with(Profiling::Use(kept)).map_err(explain)
    }
}
