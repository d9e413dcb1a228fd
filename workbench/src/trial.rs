//! One program through one pipeline: built, run repeatably on a view of its folder, and judged.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use callpipe_core::plan::{Checkpoint, Finished, Input, Stop};
use callpipe_core::{
    AnyArtifact, Diagnostic, Error, Guest, Json, Observer, Origin, Plan, Result, Session, Severity,
    Sources, View,
};
use callpipe_driver::plan_whole_program;
use callpipe_link::Executable;
use callpipe_machine::Outcome;
use tempfile::TempDir;

use crate::behaviour::{Behaviour, Digest, disagreement};
use crate::functions::Functions;
use crate::run_time::{Stopwatch, keep_host_busy};
use crate::{Program, Row, Subject, compile_time};

/// A program to put through a pipeline.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// The pipeline.
    pub subject: &'a Subject,
    /// The program.
    pub program: &'a Program,
}

/// What one run is given.
pub(crate) struct Setting {
    pub session: Session,
    view: Arc<View>,
    /// The working directory of a program that has no folder.
    _empty: Option<TempDir>,
}

impl Trial<'_> {
    /// Builds and runs the program, from `checkpoints` where there are any.
    pub(crate) fn run(
        &self,
        sources: &Arc<Sources>,
        checkpoints: Vec<Checkpoint>,
        observers: &[&dyn Observer],
    ) -> Row {
        let row = Row {
            pipeline: self.subject.name.clone(),
            program: self.program.name.clone(),
            compiler: self.subject.peer.as_ref().map(|peer| peer.command()),
            ..Row::default()
        };
        if self.subject.needs_training {
            let folder = tempfile::tempdir().map_err(|why| why.to_string());
            let trained = folder.and_then(|it| Ok((self.train(it.path(), sources)?, it)));
            return match &trained {
                Ok((subject, _)) => Trial { subject, ..*self }.run(sources, checkpoints, observers),
                Err(why) => row.wrong(format!("cannot be trained: {why}")),
            };
        }
        let (mut said, mut has_fatal_warning) = (Vec::new(), false);
        let (stopwatch, functions) = (
            Stopwatch::new(self.subject.runs),
            Functions::new(self.subject),
        );
        let busy = keep_host_busy();
        let finished = self.plan(sources, &Stop::AtEnd).and_then(|plan| {
            let warnings = self.program.flags.warnings(&self.subject.target)?;
            let mut report = |diagnostic: Diagnostic| {
                let is_from_compiling =
                    diagnostic.severity == Severity::Warning && diagnostic.origin != Origin::NONE;
                if let Some(diagnostic) = warnings.apply(diagnostic)
                    && matches!(diagnostic.severity, Severity::Error | Severity::Fault)
                {
                    has_fatal_warning |= is_from_compiling;
                    said.push(diagnostic);
                }
            };
            let setting = self.setting(sources, &[])?;
            let observers = [observers, &[&stopwatch, &functions]].concat();
            let finished = plan.resume(checkpoints, &setting.session, &observers, &mut report);
            Ok(finished
                .ok()
                .filter(|_| !has_fatal_warning)
                .map(|finished| (finished, setting)))
        });
        drop(busy);
        let mut problem = match finished {
            Err(error) => {
                // Its place would be in the pipeline's file, which is not among this trial's sources.
                said.extend(error.into_diagnostic().map(|error| Diagnostic {
                    origin: Origin::NONE,
                    ..error
                }));
                "cannot be planned".into()
            }
            Ok(None) if self.program.rejected && said.iter().all(blames_the_input) => {
                return Row {
                    correct: true,
                    ..row
                };
            }
            Ok(None) => "failed in a pass".into(),
            Ok(Some(_)) if self.program.rejected => "builds, but should be rejected".into(),
            Ok(Some((finished, setting))) => {
                match self.measure(row.clone(), &finished, setting, stopwatch, sources) {
                    Ok(measured) => {
                        let functions = functions.rows(&finished);
                        return Row {
                            functions,
                            ..measured
                        };
                    }
                    Err(problem) => problem,
                }
            }
        };
        if let Some(first) = said.first() {
            problem += &format!("\n{}", first.render(sources, false));
        }
        row.wrong(problem)
    }

    /// Judges the first run, which has also warmed the caches, and then takes the times.
    fn measure(
        &self,
        row: Row,
        finished: &Finished,
        setting: Setting,
        stopwatch: Stopwatch,
        sources: &Arc<Sources>,
    ) -> Result<Row, String> {
        let [output] = &finished.outputs[..] else {
            let count = finished.outputs.len();
            return Err(format!("ends in {count} outcomes, not one"));
        };
        let behaviour = self.judge(&output.artifact, setting)?;
        let compiling = compile_time::measure(self)?;
        let running = stopwatch
            .time(|file, variable| self.run_again(file, variable, &behaviour, sources))
            .map_err(|problem| format!("when it is run again, {problem}"))?;
        let count = |key| finished.statistics.get(key).and_then(Json::as_u64);
        Ok(Row {
            correct: true,
            instructions: count("instructions"),
            library_instructions: count("library_instructions"),
            cycles: count("cycles"),
            text_bytes: count("text_bytes"),
            library_text_bytes: count("library_text_bytes"),
            compile_seconds: compiling.map(|times| times.median),
            least_compile_seconds: compiling.map(|times| times.least),
            most_compile_seconds: compiling.map(|times| times.most),
            run_seconds: running.map(|times| times.median),
            least_run_seconds: running.map(|times| times.least),
            most_run_seconds: running.map(|times| times.most),
            counters: counters(finished),
            unchecked: !self.program.has_expectation(),
            behaviour: Some(behaviour),
            ..row
        })
    }

    /// The processor time of one more run, or what is wrong with it.
    fn run_again(
        &self,
        executable: Executable,
        variable: Option<OsString>,
        first: &Digest,
        sources: &Arc<Sources>,
    ) -> Result<f64, String> {
        let run = || {
            let mut setting = self.setting(sources, &[]).ok()?;
            setting.session.guest.environment.extend(variable);
            let plan = &self.subject.outline;
            let (last, inputs) = (plan.stages().last()?, vec![AnyArtifact::new(executable)]);
            let outcome = plan
                .apply(&[last], inputs, &setting.session, &[], &mut drop)
                .ok()?;
            let seconds = outcome.downcast_ref::<Outcome>()?.run_seconds?;
            Some((outcome, setting, seconds))
        };
        let (outcome, setting, seconds) = run().ok_or("does not start")?;
        match disagreement(first, &self.judge(&outcome, setting)?) {
            Some(details) => Err(format!("disagrees with its first run on {details}")),
            None => Ok(seconds),
        }
    }

    pub(crate) fn plan(&self, sources: &Sources, stop: &Stop) -> Result<Plan> {
        let Self { subject, program } = self;
        let pipeline = program.configured(&subject.pipeline, &subject.target)?;
        let inputs = match &subject.peer {
            Some(peer) => peer.compile(program, sources)?.0,
            None => (program.files.iter())
                .map(|path| Input::open(path, sources))
                .collect::<Result<_>>()?,
        };
        plan_whole_program(&pipeline, inputs, &subject.target, stop)
    }

    /// The program may use `granted` besides its own folder.
    pub(crate) fn setting(&self, sources: &Arc<Sources>, granted: &[&Path]) -> Result<Setting> {
        let Self { subject, program } = self;
        let cannot = |why: io::Error| Error::new(format!("cannot make a folder to run in: {why}"));
        let mut session = Session::new(sources.clone(), subject.target.clone());
        session.guest = Guest {
            directories: granted.iter().map(Into::into).collect(),
            capture_output: true,
            repeatable: true,
            may_be_unconfined: subject.pipeline.allows_commands,
            ..Guest::default()
        };
        let empty = program.set_up(&mut session.guest).map_err(cannot)?;
        let (mut session, view) = session.with_view().map_err(cannot)?;
        session.counts_by_function = subject.is_by_function;
        Ok(Setting {
            session,
            view,
            _empty: empty,
        })
    }

    /// What the program showed, unless the suite expects something else of it.
    fn judge(&self, outcome: &AnyArtifact, setting: Setting) -> Result<Digest, String> {
        let behaviour =
            Behaviour::of(outcome, &setting.session).expect("a subject runs the program");
        let files = setting.view.changes();
        let files = files.map_err(|why| format!("has files that cannot be compared: {why}"))?;
        match behaviour.problem(self.program) {
            Some(problem) => Err(problem),
            None => Ok(behaviour.digest(files, self.program)),
        }
    }
}

fn counters(finished: &Finished) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for pass in &finished.times {
        for (counter, amount) in pass.counters.iter() {
            *sums.entry(format!("{}.{counter}", pass.name)).or_default() += amount;
        }
    }
    sums
}

/// A pass that panics has not rejected the program.
fn blames_the_input(diagnostic: &Diagnostic) -> bool {
    !diagnostic.message.contains(" panicked: ")
}
