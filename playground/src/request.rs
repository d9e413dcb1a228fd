//! What the page can ask for.

use std::path::Path;
use std::sync::Arc;

use callpipe_core::files::write_atomically;
use callpipe_core::host::read_file;
use callpipe_core::pipeline::{Edit, Selector, Setting};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{
    Diagnostic, Error, FileFormat, Json, Pipeline, Plan, Result, Session, Severity, Sources, Target,
};
use callpipe_driver::plan_whole_program;
use callpipe_explorer::Explorer;
use callpipe_machine::Outcome;
use callpipe_posix::folder::{FOLDERS, reset};
use serde::Deserialize;
use serde_json::json;

/// How many steps of a run the views keep.
const RECORDED_STEPS: u32 = 10_000;

/// The views follow each edit, so their run must not go on for long.
const EXPLORED_INSTRUCTIONS: u64 = 1_000_000;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    /// Lists the built-in pipelines and their programs, and gives the C library's licences.
    #[default]
    List,
    /// Makes the explorer's page.
    Explore,
    /// Runs the program.
    Run,
    /// Writes the executable to the file `<executable>`.
    Build,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    action: Action,
    /// The names of the files, which the worker holds.
    names: Vec<String>,
    /// A built-in pipeline, or one of those files.
    pipeline: String,
    /// The passes to leave out.
    skip: Vec<String>,
    arguments: Vec<String>,
    /// All of the input. Without it the program has the worker's terminal.
    input: Option<String>,
}

pub fn serve(request: &Request) -> Json {
    if request.action == Action::List {
        let files = Json::from_iter(crate::builtin::FILES.iter().copied());
        return json!({ "files": files, "notices": callpipe_libc::notices() });
    }
    let (sources, mut reply, mut diagnostics) = (Arc::default(), json!({}), Vec::new());
    if let Err(error) = request.perform(&sources, &mut reply, &mut diagnostics) {
        diagnostics.extend(error.into_diagnostic());
    }
    let shown = (diagnostics.iter()).filter(|it| it.severity != Severity::Remark);
    reply["diagnostics"] = shown.map(|it| describe(it, &sources)).collect();
    reply
}

fn describe(diagnostic: &Diagnostic, sources: &Sources) -> Json {
    // The editor counts in UTF-16 code units, and takes no notice of `#line`.
    let place = sources.locate(diagnostic.origin).map(|(file, offset)| {
        let before = String::from_utf8_lossy(&file.bytes()[..offset]);
        json!({ "file": file.name(), "offset": before.encode_utf16().count() })
    });
    json!({
        "isError": diagnostic.severity == Severity::Error,
        "message": diagnostic.message,
        "text": diagnostic.render(sources, false),
        "place": place,
    })
}

/// The passes that keep the kind of their input, so that a pipeline may do without them.
fn optional_passes(plan: &Plan) -> Vec<String> {
    let mut names = Vec::new();
    for stage in plan.stages() {
        stage.walk(&mut |stage| {
            if stage.keeps_kind() && !names.contains(&stage.name) {
                names.push(stage.name.clone());
            }
        });
    }
    names
}

impl Request {
    /// The files that some format claims, apart from headers.
    fn inputs(&self, sources: &Sources) -> Result<Vec<Input>> {
        let paths = self.names.iter().map(Path::new);
        let paths = paths.filter(|path| path.extension().is_some_and(|ending| ending != "h"));
        let paths = paths.filter(|path| FileFormat::of_path(path).is_some());
        let inputs: Vec<_> = paths
            .map(|path| Input::open(path, sources))
            .collect::<Result<_>>()?;
        if inputs.is_empty() {
            return Err(Error::new("there is no source file, such as `main.c`"));
        }
        Ok(inputs)
    }

    fn plan(&self, sources: &Sources, reply: &mut Json) -> Result<(Plan, Target)> {
        let mut pipeline = Pipeline::load(Path::new(&self.pipeline), sources)?;
        let target = pipeline.target(None, None, None)?;
        pipeline.adapt(&target);
        let outline = Plan::new(&pipeline, Vec::new(), &target, &Stop::AtEnd)?;
        reply["passes"] = optional_passes(&outline).into();
        let skipped = self.skip.iter().filter(|name| pipeline.uses(name));
        let edits = skipped.map(|name| Selector::parse(name).map(Edit::remove));
        pipeline.edit_together(edits.collect::<Result<_>>()?)?;

        let has = |name: &str| outline.stages().iter().any(|stage| stage.name == name);
        let stop = match self.action {
            Action::Explore if !has("execute-native") => Stop::AtEnd,
            Action::Explore | Action::Build => Stop::After(Selector::parse("link")?),
            _ => Stop::AtEnd,
        };
        if self.action == Action::Explore {
            let mut settings = callpipe_explorer::settings(&outline, &target, RECORDED_STEPS);
            // Y86-64 has a lower limit of its own.
            if has("execute") && has("link") {
                settings.push(format!("execute.max-instructions={EXPLORED_INSTRUCTIONS}"));
            }
            for text in &settings {
                let (pass, rest) = text.split_once('.').expect("a setting names its pass");
                let (option, value) = rest.split_once('=').expect("a setting has a value");
                pipeline.set(&Selector::parse(pass)?, &Setting::parse(option, value))?;
            }
        }
        let plan = plan_whole_program(&pipeline, self.inputs(sources)?, &target, &stop)?;
        Ok((plan, target))
    }

    fn session(&self, sources: &Arc<Sources>, target: Target) -> Result<Session> {
        let contents = Vec::from_iter(self.names.iter().flat_map(|it| read_file(it.as_ref())));
        let names = self.names.iter().map(String::as_str);
        reset(names.zip(contents.iter().map(Vec::as_slice)))
            .map_err(|why| Error::new(format!("cannot give the program its files: {why}")))?;
        let mut session = Session::new(sources.clone(), target);
        session.wants_remarks = self.action == Action::Explore;
        let guest = &mut session.guest;
        guest.arguments = self.arguments.iter().map(Into::into).collect();
        guest.working_directory = Some(FOLDERS[0].into());
        guest.directories = vec![FOLDERS[1].into()];
        guest.input = self.input.clone().map(String::into_bytes);
        guest.capture_output = self.input.is_some();
        // A worker cannot wait for input, so the page starts the run again once there is more.
        guest.repeatable = true;
        Ok(session)
    }

    fn perform(
        &self,
        sources: &Arc<Sources>,
        reply: &mut Json,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let (plan, target) = self.plan(sources, reply)?;
        let session = self.session(sources, target)?;
        let report = &mut |diagnostic| diagnostics.push(diagnostic);
        let finished = if self.action == Action::Explore {
            let explorer = Explorer::new(&plan, &session);
            let finished = plan.run(&session, &[&explorer], report)?;
            reply["page"] = explorer.into_page(&self.pipeline, &finished).into();
            finished
        } else {
            plan.run(&session, &[], report)?
        };
        reply["statistics"] = json!(finished.statistics);
        let Some(artifact) = finished.outputs.last().map(|output| &output.artifact) else {
            return Ok(());
        };
        if self.action == Action::Build {
            write_atomically(
                Path::new("<executable>"),
                &artifact.to_file(&session)?,
                true,
            )
            .map_err(|why| Error::new(format!("cannot save the executable: {why}")))?;
        } else if let Some(outcome) = artifact.downcast_ref::<Outcome>() {
            reply["output"] = String::from_utf8_lossy(&outcome.output).into();
            reply["isCut"] = matches!(outcome.ending, callpipe_machine::Ending::Limit(_)).into();
            if self.action == Action::Run {
                let profile = outcome.profile.iter().map(ToString::to_string);
                let timing = outcome.timing.iter().map(ToString::to_string);
                reply["report"] = String::from_iter(profile.chain(timing)).into();
            }
        } else if self.action == Action::Run {
            reply["report"] = String::from_utf8_lossy(artifact.view(&session).as_ref()).into();
        }
        Ok(())
    }
}
