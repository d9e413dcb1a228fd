//! The observer, which keeps what the page will show of each stage.

use std::collections::BTreeMap;
use std::sync::Mutex;

use callpipe_core::plan::{Branches, Finished, Observation, Stage};
use callpipe_core::{AnyArtifact, Artifact, Json, Observer, Origin, Plan, Result, Session};
use callpipe_link::Executable;
use callpipe_machine::{Ending, Outcome, Process};
use indexmap::IndexMap;
use serde::Serialize;

use crate::changes::{self, Diff};
use crate::places::{Place, Places};
use crate::text::Text;
use crate::{index, page};

/// A text above this size, shared among the input files, is kept only as it first and last was.
/// The forms in between are still seen in the diffs.
const MOST_BYTES_FOR_EVERY_FORM: usize = 96 << 10;

const LOST_OUTPUT: &str = "Any output that was still in the C library's buffer is lost, as it is \
    whenever output goes to a file. To see it, call fflush(stdout) before this point.";

/// One run of a pass on one branch.
#[derive(Serialize)]
pub(crate) struct Run {
    pub pass: String,
    #[serde(skip)]
    pub stage: usize,
    pub takes: &'static str,
    pub makes: &'static str,
    /// For each function that changed: its position in [`Branch::functions`], and the lines added
    /// and removed.
    pub changes: Vec<[usize; 3]>,
    pub remarks: Vec<(String, Option<Place>)>,
}

/// An artifact as it was after some pass.
pub(crate) struct Form {
    pub kind: &'static str,
    /// The position of that pass in [`Branch::runs`]; `None` for an input.
    pub after: Option<usize>,
    pub text: Text,
    /// Whether it stays when a later pass changes it.
    is_lasting: bool,
}

/// A function, or everything else in its file.
#[derive(Default)]
pub(crate) struct Function {
    pub place: Option<Place>,
    /// By the position in [`Branch::runs`].
    pub diffs: BTreeMap<usize, Diff>,
}

/// What happened to one input file, or to all of them once they had joined.
#[derive(Default)]
pub(crate) struct Branch {
    pub input: Option<String>,
    /// If the input is shown as a source file: its number there.
    pub source: Option<u32>,
    pub forms: Vec<Form>,
    pub runs: Vec<Run>,
    pub functions: IndexMap<Option<String>, Function>,
    revision: Option<u64>,
}

/// What is known of the linked program and its run.
#[derive(Default)]
pub(crate) struct Program {
    pub executable: Json,
    pub process: Json,
    pub outcome: Json,
    /// See [`Executable::origins`].
    pub origins: Vec<(u64, Origin)>,
    /// See [`Process::bias`].
    pub bias: u64,
    /// How often the instruction at each address ran, if the machine is ours.
    pub counts: Option<Vec<(u64, u64)>>,
    /// What to say of output that never reached the outcome.
    pub lost_output: Option<&'static str>,
}

impl Program {
    fn note(&mut self, artifact: &AnyArtifact, session: &Session) {
        if let Some(executable) = artifact.downcast_ref::<Executable>() {
            self.origins = executable.origins.clone();
            self.executable = artifact.to_json(session);
        } else if let Some(process) = artifact.downcast_ref::<Process>() {
            self.bias = process.bias;
            self.process = artifact.to_json(session);
        } else if artifact.kind() == Outcome::KIND {
            let outcome = artifact.downcast_ref::<Outcome>();
            let is_cut_short = outcome.is_some_and(|it| !matches!(it.ending, Ending::Exit(_)));
            self.lost_output = (is_cut_short && self.may_buffer()).then_some(LOST_OUTPUT);
            let profile = outcome.and_then(|it| it.profile.as_ref());
            self.counts = profile.map(|profile| profile.addresses.clone());
            self.outcome = artifact.to_json(session);
        }
    }

    /// Whether the program may write through `<stdio.h>`, as far as its symbols tell.
    fn may_buffer(&self) -> bool {
        let symbols = self.executable["symbols"].as_array();
        let names = symbols
            .into_iter()
            .flatten()
            .filter_map(|it| it["name"].as_str());
        let mut names = names.peekable();
        let writers = ["stdout", "printf", "puts", "putchar"];
        names.peek().is_none() || names.any(|name| writers.iter().any(|it| name.contains(it)))
    }

    /// The origin of the instruction at this address of the executable.
    pub fn origin_at(&self, address: u64) -> Origin {
        let before = &self.origins[..self.origins.partition_point(|it| it.0 <= address)];
        before.last().map_or(Origin::NONE, |it| it.1)
    }
}

/// An observer that makes a page of all that it sees.
pub struct Explorer<'a> {
    plan: &'a Plan,
    session: &'a Session,
    places: Places<'a>,
    branches: Branches<Branch>,
    program: Mutex<Program>,
}

impl Branch {
    fn add_form(&mut self, kind: &'static str, text: Text, is_lasting: bool, places: &Places) {
        for piece in text
            .pieces()
            .into_iter()
            .filter(|piece| piece.function.is_some())
        {
            let header = text.lines(piece.bytes).next().unwrap_or_default();
            self.functions
                .entry(piece.function)
                .or_insert_with(|| Function {
                    place: places.of(text.origin_of(header)),
                    ..Function::default()
                });
        }
        self.forms
            .pop_if(|last| last.kind == kind && !last.is_lasting);
        self.forms.push(Form {
            kind,
            after: self.runs.len().checked_sub(1),
            text,
            is_lasting,
        });
    }
}

impl<'a> Explorer<'a> {
    /// Prepares to watch `plan`. The session should want remarks and capture the guest's output.
    pub fn new(plan: &'a Plan, session: &'a Session) -> Self {
        let (places, mut program) = (Places::new(session.sources()), Program::default());
        let branches = Branches::from_inputs(plan, session, |input, artifact| {
            let text = Text::of(&artifact, session);
            // What passes go on to change needs a pane of its own, even if it prints as it was saved.
            let is_changed = |stage: &Stage| stage.keeps_kind() && stage.takes(artifact.kind());
            let is_source =
                text.bytes == input.file.bytes() && !plan.stages().iter().any(is_changed);
            let source = is_source.then(|| input.file.origin(0));
            let mut branch = Branch {
                input: Some(input.file.name().into()),
                source: source.and_then(|start| Some(places.of(start)?[0])),
                ..Branch::default()
            };
            branch.add_form(artifact.kind(), text, true, &places);
            program.note(&artifact, session);
            branch
        });
        Self {
            plan,
            session,
            places,
            branches,
            program: Mutex::new(program),
        }
    }

    /// What the user should know about the program's output, once the plan has run.
    pub fn caution(&self) -> Option<&'static str> {
        self.program.lock().unwrap().lost_output
    }

    /// The page, once the plan has run.
    pub fn into_page(self, title: &str, finished: &Finished) -> String {
        let caution = self.caution();
        let mut branches = Vec::from_iter(self.branches.into_values());
        let forms = branches.iter_mut().flat_map(|branch| &mut branch.forms);
        if let (Some(caution), Some(outcome)) = (caution, forms.last()) {
            outcome
                .text
                .bytes
                .extend(format!("\n{}\n", caution.replace(". ", ".\n")).bytes());
        }
        let seen = index::Seen {
            plan: self.plan,
            target: self.session.target(),
            times: &finished.times,
            places: &self.places,
            branches: &branches,
        };
        page::assemble(title, &seen.pack(self.program.into_inner().unwrap()))
    }

    /// Adds the artifact that the branch's latest run has made.
    fn follow(&self, branch: &mut Branch, artifact: &AnyArtifact) {
        let (kind, run) = (artifact.kind(), branch.runs.len() - 1);
        let revision = std::mem::replace(&mut branch.revision, artifact.revision());
        let Some(old) = branch.forms.last().filter(|last| last.kind == kind) else {
            return branch.add_form(kind, Text::of(artifact, self.session), true, &self.places);
        };
        if revision.is_some() && revision == branch.revision {
            return;
        }
        let new = Text::of(artifact, self.session);
        if new.bytes == old.text.bytes {
            return;
        }
        let diffs = changes::between(&old.text, &new, &self.places);
        let is_small = new.bytes.len() * self.plan.inputs().count() <= MOST_BYTES_FOR_EVERY_FORM;
        branch.add_form(kind, new, is_small, &self.places);
        for (name, diff) in diffs {
            let entry = branch.functions.entry(name);
            branch.runs[run]
                .changes
                .push([entry.index(), diff.count('+'), diff.count('-')]);
            entry.or_default().diffs.insert(run, diff);
        }
    }
}

impl Observer for Explorer<'_> {
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_group()
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        self.branches.update(seen, |branch| {
            let remarks = seen.remarks.iter();
            branch.runs.push(Run {
                pass: seen.stage.label.clone(),
                stage: seen.stage.index,
                takes: branch.forms.last().map_or("", |form| form.kind),
                makes: seen.artifact.kind(),
                changes: Vec::new(),
                remarks: remarks
                    .map(|it| (it.message.clone(), self.places.of(it.origin)))
                    .collect(),
            });
            self.follow(branch, seen.artifact);
        });
        self.program
            .lock()
            .unwrap()
            .note(seen.artifact, self.session);
        Ok(())
    }
}
