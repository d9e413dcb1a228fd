//! The observer, which keeps what the page will show of each stage.

use std::sync::Mutex;

use callpipe_core::plan::{Branches, Finished, Observation, Stage};
use callpipe_core::{AnyArtifact, Artifact, Json, Observer, Origin, Plan, Result, Session};
use callpipe_ir::Module;
use callpipe_link::Executable;
use callpipe_machine::{Ending, Outcome, Process};
use serde::Serialize;
use serde_json::json;

use crate::changes::{self, Change, Function, Functions};
use crate::code::LISTINGS;
use crate::listing::Listing;
use crate::payload::Payload;
use crate::places::{Memo, Place, Places};
use crate::text::Text;
use crate::{index, page, recording};

/// A text above this size, shared among the input files, is kept only as it first and last was.
/// The forms in between are still seen in the diffs.
const MOST_BYTES_FOR_EVERY_FORM: usize = 96 << 10;

const LOST_OUTPUT: &str = "Any output that was still in the C library's buffer is lost, as it is \
    whenever output goes to a file. To see it, call fflush(stdout) before this point.";

const NO_STEPS: &str = "The run ended before the point from which its steps were to be kept.";

/// The kinds that the page needs in any view: for its list of functions, its counts and its summary.
const ALWAYS_SHOWN: [&str; 3] = ["ir", Executable::KIND, Outcome::KIND];

/// One run of a pass on one branch.
#[derive(Serialize)]
pub(crate) struct Run {
    pub pass: String,
    pub stage: usize,
    pub takes: &'static str,
    pub makes: &'static str,
    pub changes: Vec<Change>,
    pub remarks: Vec<(String, Option<Place>)>,
}

/// An artifact as it was after some pass.
pub(crate) struct Form {
    pub kind: &'static str,
    /// The position of that pass in [`Branch::runs`]; `None` for an input.
    pub after: Option<usize>,
    pub text: Text,
    /// What takes the place of the text, once nothing more will be added to it.
    pub listing: Option<Listing>,
    /// Whether it stays when a later pass changes it.
    is_lasting: bool,
}

/// What happened to one input file, or to all of them once they had joined.
#[derive(Default)]
pub(crate) struct Branch {
    pub input: Option<String>,
    /// If the input is shown as a source file: its number there.
    pub source: Option<u32>,
    pub forms: Vec<Form>,
    pub runs: Vec<Run>,
    pub functions: Functions,
    revision: Option<u64>,
    /// Those of each function, if the last form is IR.
    function_revisions: Vec<u64>,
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
    fn note(&mut self, artifact: &AnyArtifact, is_detailed: bool, session: &Session) {
        let json = || match is_detailed {
            true => artifact.to_json(session),
            false => json!({}),
        };
        if let Some(executable) = artifact.downcast_ref::<Executable>() {
            self.origins = executable.origins.clone();
            self.executable = json();
        } else if let Some(process) = artifact.downcast_ref::<Process>() {
            (self.origins, self.bias) = (process.executable.origins.clone(), process.bias);
            self.process = artifact.to_json(session);
        } else if artifact.kind() == Outcome::KIND {
            let outcome = artifact.downcast_ref::<Outcome>();
            let is_cut_short = outcome.is_some_and(|it| !matches!(it.ending, Ending::Exit(_)));
            let may_be_lost = is_cut_short && is_detailed && self.may_buffer();
            self.lost_output = may_be_lost.then_some(LOST_OUTPUT);
            let profile = outcome.and_then(|it| it.profile.as_ref());
            self.counts = profile.map(|profile| profile.addresses.clone());
            self.outcome = artifact.to_json(session);
        }
    }

    /// Whether the program may write through `<stdio.h>`, as far as its symbols tell.
    fn may_buffer(&self) -> bool {
        let symbols = recording::items(&self.executable["symbols"]);
        let mut names = symbols.filter_map(|it| it["name"].as_str()).peekable();
        let writers = ["stdout", "printf", "puts", "putchar"];
        names.peek().is_none() || names.any(|name| writers.iter().any(|it| name.contains(it)))
    }

    /// The place of the instruction that ran at `address`.
    pub fn place_at(&self, address: u64, places: &Places) -> Option<Place> {
        places.of(self.origin_at(address.wrapping_sub(self.bias)))
    }

    /// The place of a recorded step or of a line of a profile.
    pub fn place_of(&self, item: &Json, places: &Places) -> Option<Place> {
        match item["address"].as_u64() {
            Some(address) if !self.origins.is_empty() => self.place_at(address, places),
            _ => places.named(item["file"].as_str()?, item["line"].as_u64()?),
        }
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
    /// See [`Explorer::live`].
    only: Option<&'a [String]>,
    places: Places<'a>,
    payload: Payload,
    branches: Branches<Branch>,
    program: Mutex<Program>,
}

impl Branch {
    /// Gives each function in `text` that is new an entry.
    fn note_functions(&mut self, text: &Text, places: &Places) {
        for piece in text.pieces() {
            if piece.function.is_some() && !self.functions.contains_key(&piece.function) {
                let function = Function {
                    place: places.of(text.marks().origin_of(piece.rows.start)),
                    ..Function::default()
                };
                self.functions.insert(piece.function.clone(), function);
            }
        }
    }

    fn add_form(&mut self, kind: &'static str, text: Text, is_lasting: bool) {
        self.forms
            .pop_if(|last| last.kind == kind && !last.is_lasting);
        self.forms.push(Form {
            kind,
            after: self.runs.len().checked_sub(1),
            text,
            listing: None,
            is_lasting,
        });
    }

    /// The forms that are not a source file.
    pub fn made_forms(&self) -> &[Form] {
        &self.forms[usize::from(self.source.is_some())..]
    }
}

impl<'a> Explorer<'a> {
    /// Prepares to watch `plan`, for [`Explorer::into_page`]. The session should want remarks and
    /// capture the guest's output.
    pub fn new(plan: &'a Plan, session: &'a Session) -> Self {
        Self::with(plan, session, None, Payload::for_file())
    }

    /// The same for a page that is already open, and [`Explorer::into_blobs`]. `only` saves time by
    /// leaving out what no pane of these titles needs: kinds, `passes`, `relocations` and `memory`.
    pub fn live(plan: &'a Plan, session: &'a Session, only: Option<&'a [String]>) -> Self {
        Self::with(plan, session, only, Payload::plain())
    }

    fn with(
        plan: &'a Plan,
        session: &'a Session,
        only: Option<&'a [String]>,
        payload: Payload,
    ) -> Self {
        let (places, mut program) = (Places::new(session.sources()), Program::default());
        let branches = Branches::from_inputs(plan, session, |input, artifact| {
            let text = Text::of(&artifact, "", session);
            // What passes go on to change needs a pane of its own, even if it prints as it was saved.
            let is_changed = |stage: &Stage| stage.keeps_kind() && stage.takes(artifact.kind());
            let is_source =
                text.bytes() == input.file.bytes() && !plan.stages().iter().any(is_changed);
            let source = is_source.then(|| input.file.origin(0));
            let mut branch = Branch {
                input: Some(input.file.name().into()),
                source: source.and_then(|start| Some(places.of(start)?[0])),
                ..Branch::default()
            };
            branch.note_functions(&text, &places);
            branch.add_form(artifact.kind(), text, true);
            program.note(&artifact, true, session);
            branch
        });
        Self {
            plan,
            session,
            only,
            places,
            payload,
            branches,
            program: Mutex::new(program),
        }
    }

    /// What the user should know about the program's output and steps, once the plan has run.
    pub fn cautions(&self) -> Vec<&'static str> {
        let program = self.program.lock().unwrap();
        let outcome = &program.outcome;
        let has_none = outcome["earlier"].is_object() && outcome["first_registers"] == json!({});
        Vec::from_iter((program.lost_output.into_iter()).chain(has_none.then_some(NO_STEPS)))
    }

    /// The page, once the plan has run.
    pub fn into_page(self, title: &str, finished: &Finished) -> String {
        let payload = String::from_utf8(self.into_blobs(finished).join(&b'\n'));
        page::assemble(title, &payload.expect("the blobs of a file are text"))
    }

    /// The data of the page, once the plan has run. The last blob is its index.
    pub fn into_blobs(self, finished: &Finished) -> Vec<Vec<u8>> {
        let seen = index::Seen {
            plan: self.plan,
            target: self.session.target(),
            times: &finished.times,
            only: self.only,
            places: &self.places,
            payload: &self.payload,
            branches: &Vec::from_iter(self.branches.into_values()),
        };
        seen.pack(self.program.into_inner().unwrap());
        self.payload.into_blobs()
    }

    /// Only the steps that the run has kept, as the page takes them.
    pub fn into_recording(self) -> Json {
        let program = self.program.into_inner().unwrap();
        recording::of(&program, &self.places, self.session.target())
    }

    fn shows(&self, title: &str) -> bool {
        (self.only).is_none_or(|only| only.iter().any(|it| it == title))
    }

    /// Whether the stage that next takes this kind makes the same kind of it.
    fn will_change(&self, kind: &str, after: &Stage) -> bool {
        let mut stages = self.plan.stages().iter();
        let next = stages.find(|it| it.index > after.index && it.takes(kind));
        next.is_some_and(Stage::keeps_kind)
    }

    /// Printing IR after every pass takes longer than all the passes. So after a function pass
    /// only the functions that it has edited are printed again.
    fn reprint(&self, module: &Module, old: &Text, revisions: &[u64]) -> Option<Text> {
        if module.functions.len() != revisions.len() || module.header.debug.is_some() {
            return None;
        }
        let pairs = module.functions.iter().zip(revisions);
        let is_edited = Vec::from_iter(pairs.map(|(function, &old)| function.revision() != old));
        let edited = (module.functions.iter().zip(&is_edited)).filter(|(_, is_edited)| **is_edited);
        let part = Module {
            header: module.header.clone(),
            functions: edited.map(|(function, _)| function.clone()).collect(),
        };
        if part.functions.is_empty() {
            return None;
        }
        old.with_functions_of(
            &Text::of(&AnyArtifact::new(part), "", self.session),
            &is_edited,
        )
    }

    fn text_of(&self, artifact: &AnyArtifact) -> Text {
        let postscript = match self.program.lock().unwrap().lost_output {
            Some(caution) => format!("\n{}\n", caution.replace(". ", ".\n")),
            None => String::new(),
        };
        Text::of(artifact, &postscript, self.session)
    }

    /// Adds the artifact that the branch's latest run has made.
    fn follow(
        &self,
        branch: &mut Branch,
        &Observation {
            artifact, stage, ..
        }: &Observation,
    ) {
        let kind = artifact.kind();
        let is_new = branch.forms.last().is_none_or(|last| last.kind != kind);
        let is_last = !self.will_change(kind, stage);
        let is_compared = self.shows("passes") && !(is_new && is_last);
        let revision = std::mem::replace(&mut branch.revision, artifact.revision());
        if is_compared && !is_new && revision.is_some() && revision == branch.revision {
            return;
        }
        let is_shown = is_last && (self.shows(kind) || ALWAYS_SHOWN.contains(&kind));
        if !is_compared && !is_shown {
            return branch.add_form(kind, Text::default(), false);
        }
        let module = artifact.downcast_ref::<Module>();
        let mut new = None;
        if let (Some(module), Some(old)) = (module, branch.forms.last())
            && is_compared
            && !is_new
            && stage.is_per_function()
        {
            new = self.reprint(module, &old.text, &branch.function_revisions);
        }
        let new = new.unwrap_or_else(|| self.text_of(artifact));
        let functions = module.iter().flat_map(|module| &module.functions);
        branch.function_revisions = functions.map(|function| function.revision()).collect();
        branch.note_functions(&new, &self.places);
        let mut is_lasting = true;
        if is_compared && !is_new {
            let old = &branch.forms[branch.forms.len() - 1].text;
            if new.bytes() == old.bytes() {
                return;
            }
            let (run, memo) = (branch.runs.len() - 1, &mut Memo::new(&self.places));
            branch.runs[run].changes = changes::between(old, &new, &mut branch.functions, memo);
            is_lasting = self.shows(kind)
                && new.bytes().len() * self.plan.inputs().count() <= MOST_BYTES_FOR_EVERY_FORM;
        }
        branch.add_form(kind, new, is_lasting);

        // A text is large, so it is packed at once, unless it must wait for the counts of the run.
        let made = usize::from(branch.source.is_some());
        if let [.., done, _] = &mut branch.forms[made..]
            && done.listing.is_none()
            && !LISTINGS.contains(&done.kind)
        {
            let text = std::mem::take(&mut done.text);
            done.listing = Some(Listing::pack(&text, &[], &self.places, &self.payload));
        }
    }
}

impl Observer for Explorer<'_> {
    /// Without diffs, the end of a group may be the one place to see the last form of a kind.
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_group() || !self.shows("passes")
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        let is_detailed = self.shows("relocations") || self.shows("memory");
        (self.program.lock().unwrap()).note(seen.artifact, is_detailed, self.session);
        self.branches.update(seen, |branch| {
            let remarks = seen.remarks.iter();
            if !seen.stage.is_group() {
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
            }
            self.follow(branch, seen);
        });
        Ok(())
    }
}
