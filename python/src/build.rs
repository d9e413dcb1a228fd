//! A pipeline with its target and flags: what modules and all their copies share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use callpipe::driver::gnu::ProgramFlags;
use callpipe::driver::plan_whole_program;
use callpipe::engine::pipeline::{Selector, Setting};
use callpipe::engine::plan::{Input, Stage, Stop};
use callpipe::engine::{
    Artifact, Context, Error, Json, Name, Pipeline, Plan, Result, Session, Sources,
};
use callpipe::ir::Module;
use callpipe::workbench::Limits;
use pyo3::prelude::*;

use crate::errors::{Done, OrRaise, Report, error};
use crate::interrupt::interruptible;
use crate::module::{Properties, Units};

/// A search may try options without end.
const MOST_PLANS: usize = 1000;

#[pyclass(frozen, skip_from_py_object, module = "callpipe._native")]
#[derive(Clone)]
pub struct Build(pub Arc<Shared>);

pub struct Shared {
    pub pipeline: Pipeline,
    pub session: Session,
    /// The plan for no files.
    pub outline: Arc<Plan>,
    /// Whether a pass may be in Python, or a command.
    pub starts_commands: bool,
    flags: ProgramFlags,
    /// Planning takes longer than most passes do. The key is a pass and its options.
    plans: Mutex<HashMap<(String, String), Arc<Plan>>>,
}

#[pymethods]
impl Build {
    #[new]
    fn new(
        text: String,
        machine: [Option<String>; 3],
        flags: Vec<String>,
        folder: PathBuf,
        allow_commands: bool,
    ) -> PyResult<Self> {
        let sources = Arc::new(Sources::default());
        let file = sources.add("<pipeline>", text.into_bytes(), false)?;
        let shared = || {
            let mut pipeline = Pipeline::parse(&file, &sources)?;
            pipeline.allows_commands = allow_commands;
            let [name, march, abi] = machine.each_ref().map(Option::as_deref);
            let target = pipeline.target(name, march, abi)?;
            pipeline.adapt(&target);
            let words = Vec::from_iter(flags.iter().map(String::as_str));
            let flags = ProgramFlags::new(&words, &folder).map_err(|(_, why)| why)?;
            flags.apply(&mut pipeline, &target)?;
            Ok(Shared {
                outline: Plan::new(&pipeline, Vec::new(), &target, &Stop::AtEnd)?.into(),
                session: Session::new(sources.clone(), target),
                plans: Mutex::default(),
                starts_commands: pipeline.starts_commands(),
                pipeline,
                flags,
            })
        };
        Ok(Self(shared().or_raise(&sources)?.into()))
    }

    /// The names of the passes and groups on IR that the pipeline uses, each once.
    fn passes(&self) -> Vec<String> {
        let mut names = Vec::new();
        for name in self.0.pipeline.names() {
            let is_on_ir = |plan: Arc<Plan>| plan.stages().iter().all(is_optimisation);
            if !names.contains(&name) && self.0.plan_for(name, "{}").is_ok_and(is_on_ir) {
                names.push(name);
            }
        }
        names.into_iter().map(Into::into).collect()
    }

    fn compile(&self, py: Python, files: Vec<PathBuf>, until: String) -> PyResult<Units> {
        let build = self.clone();
        let work = move || Done::of(|report| build.front_end(&files, &until, report));
        interruptible(py, work)?.or_raise(py, self.0.session.sources())
    }

    fn restore(&self, stored: (Vec<Vec<u8>>, Vec<String>, usize)) -> PyResult<Units> {
        let (units, properties, next) = stored;
        if units.is_empty() || next > self.0.outline.stages().len() {
            return Err(error("the module was stored with another pipeline"));
        }
        let cx = Context::new(&self.0.session);
        let units: Result<_> = units.iter().map(|it| Module::restore(it, &cx)).collect();
        Ok(Units {
            build: self.clone(),
            units: units.or_raise(cx.sources())?,
            properties: Properties(properties.iter().map(|it| Name::new(it).as_str()).collect()),
            next,
        })
    }
}

pub fn is_optimisation(stage: &Stage) -> bool {
    stage.output_for(Module::KIND) == Some(Module::KIND)
}

impl Build {
    fn front_end(&self, files: &[PathBuf], until: &str, report: &mut Report) -> Result<Units> {
        let Shared {
            pipeline,
            session,
            outline,
            flags,
            ..
        } = &*self.0;
        let inputs = files
            .iter()
            .map(|path| Input::open(path, session.sources()));
        let (inputs, stop) = (
            inputs.collect::<Result<_>>()?,
            Stop::After(Selector::parse(until)?),
        );
        let plan = plan_whole_program(pipeline, inputs, session.target(), &stop)?;
        let warnings = flags.warnings(session.target())?;
        let finished = plan.run(session, &[], &mut |said| {
            if let Some(said) = warnings.apply(said) {
                report(said);
            }
        })?;
        let mut properties = Properties::default();
        if plan.inputs().all(|input| input.format.kind == Module::KIND) {
            let has = |it: &&str| {
                (finished.outputs.iter()).all(|out| out.artifact.properties().contains(it))
            };
            properties
                .0
                .extend(Module::VISIBLE_PROPERTIES.iter().copied().filter(has));
        }
        for stage in plan.stages() {
            properties.update(stage);
        }
        let mut units = Vec::new();
        for output in finished.outputs {
            units.push(output.artifact.downcast().map_err(|other| {
                let (file, kind) = (
                    output.input.as_deref().unwrap_or("the program"),
                    other.kind(),
                );
                Error::new(format!(
                    "a module holds IR, but after `{until}`, `{file}` is `{kind}`"
                ))
            })?);
        }
        if units.is_empty() {
            return Err(Error::new("there are no input files"));
        }
        let both = plan.stages().iter().zip(outline.stages());
        let next = both
            .take_while(|(done, all)| done.label == all.label)
            .count();
        Ok(Units {
            build: self.clone(),
            units,
            properties,
            next,
        })
    }
}

impl Shared {
    /// The plan for just one pass or group, with options in JSON.
    pub fn plan_for(&self, name: &str, options: &str) -> Result<Arc<Plan>> {
        self.cached_plan(name, options, || {
            let mut pipeline = self.pipeline.only(&Selector::parse(name)?)?;
            let alone = name.split('#').next().unwrap_or(name);
            set_options(&mut pipeline, alone, options)?;
            Ok(pipeline)
        })
    }

    /// The whole plan, with `options` for the pass that runs the program, and a limit on that.
    pub fn plan_to_execute(&self, options: &str) -> Result<Arc<Plan>> {
        self.cached_plan("", options, || {
            let mut pipeline = self.pipeline.clone();
            let last = self.outline.stages().last().expect("a pipeline has passes");
            let limits = [
                ("max-instructions", Json::from(Limits::DEFAULT_INSTRUCTIONS)),
                ("max-seconds", Json::from(Limits::DEFAULT_SECONDS)),
            ];
            for (key, limit) in limits {
                if last
                    .options()
                    .and_then(|it| it.get(key))
                    .is_some_and(Json::is_null)
                {
                    pipeline.set(&Selector::parse(&last.label)?, &Setting::new(key, limit))?;
                }
            }
            set_options(&mut pipeline, &last.label, options)?;
            Ok(pipeline)
        })
    }

    fn cached_plan(
        &self,
        name: &str,
        options: &str,
        pipeline: impl FnOnce() -> Result<Pipeline>,
    ) -> Result<Arc<Plan>> {
        let key = (name.to_owned(), options.to_owned());
        if let Some(plan) = self.plans.lock().unwrap().get(&key) {
            return Ok(plan.clone());
        }
        let plan = Plan::new(
            &pipeline()?,
            Vec::new(),
            self.session.target(),
            &Stop::AtEnd,
        )?;
        let mut plans = self.plans.lock().unwrap();
        if plans.len() == MOST_PLANS {
            plans.clear();
        }
        Ok(plans.entry(key).or_insert(plan.into()).clone())
    }
}

fn set_options(pipeline: &mut Pipeline, pass: &str, options: &str) -> Result<()> {
    let options: serde_json::Map<String, Json> =
        serde_json::from_str(options).map_err(|why| Error::new(format!("bad options: {why}")))?;
    for (key, value) in options {
        pipeline.set(
            &Selector::parse(pass)?,
            &Setting::new(&key.replace('_', "-"), value),
        )?;
    }
    Ok(())
}
