//! What the page can ask for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use callpipe_core::host::{Host, read_file};
use callpipe_core::pipeline::{Edit, Selector, Setting};
use callpipe_core::plan::{Input, Stage, Stop};
use callpipe_core::{
    AnyArtifact, Artifact, Diagnostic, Error, FileFormat, Json, Observer, Pipeline, Plan, Result,
    Session, Severity, Sources, Statistics, Target,
};
use callpipe_driver::plan_whole_program;
use callpipe_explorer::Explorer;
use callpipe_link::Executable;
use callpipe_machine::{Ending, Limit, Outcome};
use callpipe_posix::folder::{FOLDERS, reset};
use serde::Deserialize;
use serde_json::json;

use crate::built::{Built, Keeper, Recipe};

/// The file through which the worker gets bytes that are not JSON.
const RESULT: &str = "<result>";

/// A machine that can record only from its first step keeps up to this many.
const WHOLE_RECORDING: u32 = 100_000;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    /// Lists the built-in pipelines and their programs, and gives the C library's licences.
    #[default]
    List,
    /// Makes the blobs of the explorer's views.
    Explore,
    /// Runs the program.
    Run,
    /// Runs it as far as some steps, and makes the explorer's recording of those.
    Record,
    /// Makes the executable.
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
    /// Values for options such as `max-instructions`, unless the pipeline has lower ones.
    limits: BTreeMap<String, u64>,
    /// For `Explore`: see [`Explorer::live`].
    only: Option<Vec<String>>,
    /// For `Record`: the options of `execute` that say which steps to keep.
    window: Statistics,
}

pub fn serve(request: &Request) -> Json {
    if request.action == Action::List {
        let files = Json::from_iter(crate::builtin::FILES.iter().copied());
        return json!({ "files": files, "notices": callpipe_libc::notices() });
    }
    let file = |name: &String| (name.clone(), read_file(name.as_ref()).unwrap_or_default());
    let recipe = Recipe {
        files: request.names.iter().map(file).collect(),
        pipeline: request.pipeline.clone(),
        skip: request.skip.clone(),
    };
    let built = match request.action {
        Action::Run | Action::Record => Built::of(&recipe),
        _ => None,
    };
    let job = Job {
        request,
        recipe,
        sources: (built.as_ref()).map_or_else(Arc::default, |it| it.sources.clone()),
        diagnostics: Mutex::new((built.as_ref()).map_or_else(Vec::new, |it| it.warnings.clone())),
        built,
    };
    let mut reply = json!({});
    let failure = job.perform(&mut reply).err();
    let mut diagnostics = job.diagnostics.into_inner().unwrap();
    diagnostics.extend(failure.and_then(Error::into_diagnostic));
    let described = diagnostics.iter().map(|it| describe(it, &job.sources));
    reply["diagnostics"] = described.collect();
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

fn give(bytes: &[u8]) {
    (Host::get().write_file)(Path::new(RESULT), bytes);
}

/// A request that is being served.
struct Job<'a> {
    request: &'a Request,
    recipe: Recipe,
    /// The executable, if there is no need to make it again.
    built: Option<Arc<Built>>,
    sources: Arc<Sources>,
    diagnostics: Mutex<Vec<Diagnostic>>,
}

impl Job<'_> {
    /// The files that some format claims, apart from headers.
    fn inputs(&self) -> Result<Vec<Input>> {
        if let Some(built) = &self.built {
            return Ok(built.inputs.clone());
        }
        let paths = self.request.names.iter().map(Path::new);
        let paths = paths.filter(|path| path.extension().is_some_and(|ending| ending != "h"));
        let paths = paths.filter(|path| FileFormat::of_path(path).is_some());
        let inputs: Vec<_> = paths
            .map(|path| Input::open(path, &self.sources))
            .collect::<Result<_>>()?;
        if inputs.is_empty() {
            return Err(Error::new("there is no source file, such as `main.c`"));
        }
        Ok(inputs)
    }

    /// What the request needs of the stage that runs the program.
    fn settings(&self, machine: &Stage, reply: &mut Json) -> Vec<Setting> {
        let (request, options) = (self.request, machine.options().unwrap_or(&Json::Null));
        let mut settings = Vec::new();
        for (key, &limit) in &request.limits {
            if (options.get(key)).is_some_and(|own| own.as_u64().is_none_or(|own| limit < own)) {
                settings.push(Setting::new(key, limit));
                reply["limits"][key] = limit.into();
            }
        }
        match request.action {
            Action::Explore => settings.push(Setting::new("profile", true)),
            Action::Record if options.get("record-from").is_some() => {
                let window = request.window.iter();
                settings.extend(window.map(|(key, value)| Setting::new(key, value.clone())));
            }
            Action::Record => settings.push(Setting::new("record", WHOLE_RECORDING)),
            _ => {}
        }
        settings
    }

    fn plan(&self, reply: &mut Json) -> Result<(Plan, Target)> {
        let request = self.request;
        let mut pipeline = Pipeline::load(Path::new(&request.pipeline), &self.sources)?;
        let target = pipeline.target(None, None, None)?;
        pipeline.adapt(&target);
        let outline = Plan::new(&pipeline, Vec::new(), &target, &Stop::AtEnd)?;
        reply["passes"] = optional_passes(&outline).into();
        let skipped = request.skip.iter().filter(|name| pipeline.uses(name));
        let edits = skipped.map(|name| Selector::parse(name).map(Edit::remove));
        pipeline.edit_together(edits.collect::<Result<_>>()?)?;

        let is_native = (outline.stages().iter()).any(|stage| stage.name == "execute-native");
        let stop = match request.action {
            Action::Explore if !is_native => Stop::AtEnd,
            Action::Explore | Action::Build => Stop::After(Selector::parse("link")?),
            _ => Stop::AtEnd,
        };
        for machine in callpipe_explorer::recorders(&outline, &target) {
            for setting in self.settings(machine, reply) {
                pipeline.set(&Selector::parse(&machine.name)?, &setting)?;
            }
        }
        let plan = plan_whole_program(&pipeline, self.inputs()?, &target, &stop)?;
        Ok((plan, target))
    }

    fn session(&self, target: Target) -> Result<Session> {
        let (request, files) = (self.request, self.recipe.files.iter());
        reset(files.map(|(name, bytes)| (name.as_str(), bytes.as_slice())))
            .map_err(|why| Error::new(format!("cannot give the program its files: {why}")))?;
        let mut session = Session::new(self.sources.clone(), target);
        let shows_passes = |only: &Vec<String>| only.iter().any(|title| title == "passes");
        session.wants_remarks =
            request.action == Action::Explore && request.only.as_ref().is_none_or(shows_passes);
        let guest = &mut session.guest;
        guest.arguments = request.arguments.iter().map(Into::into).collect();
        guest.working_directory = Some(FOLDERS[0].into());
        guest.directories = vec![FOLDERS[1].into()];
        guest.input = request.input.clone().map(String::into_bytes);
        guest.capture_output = request.input.is_some();
        // A worker cannot wait, so the page starts the run again for more input or more steps.
        guest.repeatable = true;
        guest.receives_interrupts = request.action == Action::Record;
        Ok(session)
    }

    fn perform(&self, reply: &mut Json) -> Result<()> {
        let (plan, target) = self.plan(reply)?;
        let (action, session) = (self.request.action, self.session(target)?);
        let report = &mut |diagnostic: Diagnostic| {
            if diagnostic.severity != Severity::Remark {
                self.diagnostics.lock().unwrap().push(diagnostic);
            }
        };
        let keeper = Keeper {
            recipe: &self.recipe,
            sources: &self.sources,
            inputs: &Vec::from_iter(plan.inputs().cloned()),
            diagnostics: &self.diagnostics,
        };
        let explorer = match action {
            Action::Explore => Some(self.request.only.as_deref()),
            Action::Record => Some(Some(&[][..])),
            _ => None,
        };
        let explorer = explorer.map(|only| Explorer::live(&plan, &session, only));
        let mut observers: Vec<&dyn Observer> = vec![&keeper];
        observers.extend(explorer.as_ref().map(|it| it as &dyn Observer));

        let mut finished = None;
        let artifact = if let Some(built) = &self.built {
            let stages = plan.stages();
            let link = stages.iter().rposition(|it| it.makes() == Executable::KIND);
            let rest = Vec::from_iter(&stages[link.map_or(0, |link| link + 1)..]);
            let executable = vec![AnyArtifact::new(built.executable.clone())];
            plan.apply(&rest, executable, &session, &observers, report)?
        } else {
            let outputs = &mut finished
                .insert(plan.run(&session, &observers, report)?)
                .outputs;
            outputs.pop().expect("there is an input").artifact
        };
        let mut statistics = Statistics::new();
        artifact.statistics(&mut statistics);
        statistics.retain(|key, _| matches!(&**key, "exit_code" | "instructions" | "cycles"));
        reply["statistics"] = statistics.into();
        let reached = match artifact.downcast_ref::<Outcome>().map(|it| it.ending) {
            Some(Ending::Limit(Limit::Instructions)) => "max-instructions",
            Some(Ending::Limit(Limit::Memory)) => "max-memory",
            _ => "",
        };
        reply["isCut"] = reply["limits"].get(reached).is_some().into();

        match (action, explorer) {
            (Action::Build, _) => give(&artifact.to_file(&session)?),
            (Action::Record, Some(explorer)) => reply["recording"] = explorer.into_recording(),
            (_, Some(explorer)) => {
                let blobs = explorer.into_blobs(finished.as_ref().expect("it has all been run"));
                reply["sizes"] = blobs.iter().map(Vec::len).collect();
                give(&blobs.concat());
            }
            (_, None) => reply["report"] = report_of(&artifact, &session).into(),
        }
        Ok(())
    }
}

/// What the terminal shows after the program's own output.
fn report_of(artifact: &AnyArtifact, session: &Session) -> String {
    let Some(outcome) = artifact.downcast_ref::<Outcome>() else {
        return artifact.view(session);
    };
    let profile = outcome.profile.iter().map(ToString::to_string);
    let timing = outcome.timing.iter().map(ToString::to_string);
    profile.chain(timing).collect()
}
