//! One program through one pipeline: built, run repeatably in a folder of its own, and judged.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use callpipe_core::external::CommandOutcome;
use callpipe_core::pipeline::Selector;
use callpipe_core::plan::{Checkpoint, Finished, Input, Stop};
use callpipe_core::{
    AnyArtifact, Artifact, Diagnostic, Error, Guest, Json, Observer, Origin, Plan, Result, Session,
    Severity, Sources,
};
use callpipe_link::Executable;
use callpipe_machine::{Ending, Outcome};
use serde::{Deserialize, Serialize};

use crate::compile_time::CompileTimer;
use crate::run_time::{Stopwatch, keep_host_busy};
use crate::{Program, Shard, Subject};

/// The result of a [`Trial`]. One that is not correct has no figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The name of the pipeline.
    pub pipeline: String,
    /// The name of the program.
    pub program: String,
    /// Whether the program behaved as expected.
    pub correct: bool,
    /// All instructions that ran.
    pub instructions: Option<u64>,
    /// The embedded C library's share of them.
    pub library_instructions: Option<u64>,
    /// The size of all code.
    pub text_bytes: Option<u64>,
    /// The embedded C library's share of it.
    pub library_text_bytes: Option<u64>,
    /// The processor time from source to objects.
    pub compile_seconds: Option<f64>,
    /// The cycles that all instructions took, under a timing model.
    pub cycles: Option<u64>,
    /// The median processor time of a native program's runs.
    pub run_seconds: Option<f64>,
    /// The time of the fastest of those runs.
    pub least_run_seconds: Option<f64>,
    /// The time of the slowest.
    pub most_run_seconds: Option<f64>,
    /// What went wrong: a line, and then any details.
    pub problem: Option<String>,
    /// What the passes counted, as `PASS.COUNTER`, over all uses of each pass.
    #[serde(default)]
    pub counters: BTreeMap<String, u64>,
    /// The shard that measured it, if the work was split.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

/// A program to put through a pipeline.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// The pipeline.
    pub subject: &'a Subject,
    /// The program.
    pub program: &'a Program,
}

/// What anyone can see of a run, whichever machine made it.
pub(crate) struct Behaviour<'a> {
    pub exit_code: u8,
    pub output: Cow<'a, [u8]>,
    pub error_output: Cow<'a, [u8]>,
    pub was_stopped: bool,
}

impl<'a> Behaviour<'a> {
    pub fn of(artifact: &'a AnyArtifact, session: &Session) -> Option<Self> {
        let borrowed = |exit_code, output: &'a [u8], error_output: &'a [u8], was_stopped| {
            Some(Self {
                exit_code,
                output: output.into(),
                error_output: error_output.into(),
                was_stopped,
            })
        };
        if let Some(ran) = artifact.downcast_ref::<Outcome>() {
            return borrowed(
                ran.exit_code,
                &ran.output,
                &ran.error_output,
                matches!(ran.ending, Ending::Limit(_)),
            );
        } else if let Some(ran) = artifact.downcast_ref::<CommandOutcome>() {
            return borrowed(ran.exit_code, &ran.output, &ran.error_output, false);
        }
        // The outcome of a plug-in's machine is known only by its JSON.
        let ran = (artifact.kind() == Outcome::KIND).then(|| artifact.to_json(session))?;
        let text = |key: &str| Vec::from(ran[key].as_str().unwrap_or_default()).into();
        let exit_code = ran["exit_code"].as_u64().unwrap_or(0) as u8;
        Some(Self {
            exit_code,
            output: text("output"),
            error_output: text("error_output"),
            was_stopped: false,
        })
    }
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
            ..Row::default()
        };
        let mut said = Vec::new();
        let mut report = |diagnostic: Diagnostic| {
            if matches!(diagnostic.severity, Severity::Error | Severity::Fault) {
                said.push(diagnostic);
            }
        };
        let stopwatch = Stopwatch::new(self.subject.runs);
        let finished = self.plan(sources).and_then(|plan| {
            let (session, _folder) = self.session(sources)?;
            let _busy = keep_host_busy();
            let timer = CompileTimer::start(self.subject);
            let observers = [observers, &[&timer, &stopwatch]].concat();
            let finished = plan.resume(checkpoints, &session, &observers, &mut report);
            let seconds = timer.seconds();
            Ok(finished
                .ok()
                .map(|finished| (self.judge(&finished, &session), finished, seconds)))
        });
        let problem = match finished {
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
            Ok(Some((Some(problem), ..))) => problem,
            Ok(Some((None, finished, seconds))) => {
                let scored = score(row.clone(), &finished, seconds);
                match stopwatch.time(scored, |file, variable| {
                    self.run_again(file, variable, sources)
                }) {
                    Ok(timed) => return timed,
                    Err(problem) => format!("when it is run again, {problem}"),
                }
            }
        };
        let details = said.first().map(|first| first.render(sources, false));
        Row {
            problem: Some(
                [problem]
                    .into_iter()
                    .chain(details)
                    .collect::<Vec<_>>()
                    .join("\n"),
            ),
            ..row
        }
    }

    /// The processor time of one more run, or what is wrong with it.
    fn run_again(
        &self,
        executable: Executable,
        variable: Option<OsString>,
        sources: &Arc<Sources>,
    ) -> Result<f64, String> {
        let run = || {
            let (mut session, _folder) = self.session(sources).ok()?;
            session.guest.environment.extend(variable);
            let plan = &self.subject.outline;
            let (last, inputs) = (plan.stages().last()?, vec![AnyArtifact::new(executable)]);
            let outcome = plan.apply(&[last], inputs, &session, &[], &mut drop).ok()?;
            let seconds = outcome.downcast_ref::<Outcome>()?.run_seconds?;
            Some(
                self.judge_outcome(&outcome, &session)
                    .map_or(Ok(seconds), Err),
            )
        };
        run().unwrap_or_else(|| Err("does not start".into()))
    }

    fn plan(&self, sources: &Sources) -> Result<Plan> {
        let Self { subject, program } = self;
        let mut pipeline = subject.pipeline.clone();
        for (pass, setting) in &program.settings {
            pipeline.set(&Selector::parse(pass)?, setting)?;
        }
        let inputs = program
            .files
            .iter()
            .map(|path| Input::open(path, sources))
            .collect::<Result<_>>()?;
        Plan::new(&pipeline, inputs, &subject.target, &Stop::AtEnd)
    }

    /// A session for one run, and its working directory.
    fn session(&self, sources: &Arc<Sources>) -> Result<(Session, tempfile::TempDir)> {
        let Self { subject, program } = self;
        let make_folder = || {
            let folder = tempfile::tempdir()?;
            program
                .folder
                .iter()
                .try_for_each(|own| copy_folder(own, folder.path()))?;
            Ok(folder)
        };
        let folder = make_folder().map_err(|why: io::Error| {
            Error::new(format!("cannot make a folder to run in: {why}"))
        })?;
        let mut session = Session::new(sources.clone(), subject.target.clone());
        session.guest = Guest {
            arguments: program.arguments.iter().map(Into::into).collect(),
            working_directory: Some(folder.path().into()),
            input: Some(program.input.clone()),
            capture_output: true,
            repeatable: true,
            may_be_unconfined: subject.pipeline.allows_commands,
            ..Guest::default()
        };
        Ok((session, folder))
    }

    /// What is wrong with the program's behaviour.
    fn judge(&self, finished: &Finished, session: &Session) -> Option<String> {
        let [output] = &finished.outputs[..] else {
            return Some(format!(
                "ends in {} outcomes, not one",
                finished.outputs.len()
            ));
        };
        self.judge_outcome(&output.artifact, session)
    }

    fn judge_outcome(&self, outcome: &AnyArtifact, session: &Session) -> Option<String> {
        let behaviour = Behaviour::of(outcome, session).expect("a subject runs the program");
        let expected = self.program.exit_code;
        if behaviour.was_stopped {
            Some("reached a limit".into())
        } else if behaviour.exit_code != expected {
            let said = String::from_utf8_lossy(&behaviour.error_output);
            let last = said
                .lines()
                .last()
                .map(|line| format!("\nits last words: {}", quote(line.as_bytes())));
            Some(format!(
                "exits with status {}, not {expected}{}",
                behaviour.exit_code,
                last.unwrap_or_default()
            ))
        } else {
            first_difference(self.program.expected_output.as_ref()?, &behaviour.output)
        }
    }
}

fn score(row: Row, finished: &Finished, compile_seconds: f64) -> Row {
    let count = |key| finished.statistics.get(key).and_then(Json::as_u64);
    let mut counters = BTreeMap::new();
    for pass in &finished.times {
        for (counter, amount) in pass.counters.iter() {
            *counters
                .entry(format!("{}.{counter}", pass.name))
                .or_default() += amount;
        }
    }
    Row {
        correct: true,
        instructions: count("instructions"),
        library_instructions: count("library_instructions"),
        cycles: count("cycles"),
        text_bytes: count("text_bytes"),
        library_text_bytes: count("library_text_bytes"),
        compile_seconds: Some(compile_seconds),
        counters,
        ..row
    }
}

/// A pass that panics has not rejected the program.
fn blames_the_input(diagnostic: &Diagnostic) -> bool {
    !diagnostic.message.contains(" panicked: ")
}

/// Links are left out: through one, a suite could show its program any file of the user's.
fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, copy) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_dir() {
            fs::create_dir(&copy)?;
            copy_folder(&entry.path(), &copy)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

fn first_difference(expected: &[u8], found: &[u8]) -> Option<String> {
    /// How much of a long line to show before the first wrong byte.
    const LEAD: usize = 40;
    if expected == found {
        return None;
    }
    let same = expected
        .iter()
        .zip(found)
        .take_while(|(a, b)| a == b)
        .count();
    let is_newline = |byte: &u8| *byte == b'\n';
    let line = expected[..same].split(is_newline).count();
    let start = expected[..same]
        .iter()
        .rposition(is_newline)
        .map_or(0, |end| end + 1)
        .max(same.saturating_sub(LEAD));
    let show = |text: &[u8]| {
        text[start..]
            .split_inclusive(is_newline)
            .next()
            .map_or("the end of the output".into(), quote)
    };
    Some(format!(
        "prints the wrong line {line}\nexpected {}\n   found {}",
        show(expected),
        show(found)
    ))
}

/// The start of a line, with line ends and control characters made visible.
fn quote(line: &[u8]) -> String {
    const MAX_BYTES: usize = 120;
    format!(
        "{:?}",
        String::from_utf8_lossy(&line[..line.len().min(MAX_BYTES)])
    )
}
