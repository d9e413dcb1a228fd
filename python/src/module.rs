//! A program as IR, with a unit for each file.

use std::ffi::OsString;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use callpipe::analysis::annotate;
use callpipe::engine::plan::{Observation, Stage};
use callpipe::engine::{
    self, AnyArtifact, Artifact, Context, Diagnostic, Error, Json, Observer, Origin, Plan, Printer,
    Result, Session, Statistics,
};
use callpipe::ir::{Function, Module, SSA};
use callpipe::machine::Outcome;
use pyo3::prelude::*;

use crate::build::{Build, is_optimisation};
use crate::errors::{Done, OrRaise, Report, error};
use crate::interrupt::interruptible;
use crate::ir::Code;
use crate::{learning, pass};

#[pyclass(skip_from_py_object, module = "callpipe._native")]
#[derive(Clone)]
pub struct Units {
    pub build: Build,
    pub units: Vec<Module>,
    pub properties: Properties,
    /// The position in the pipeline of the first stage that has not run.
    pub next: usize,
}

/// What a plan knows of an artifact, for one that takes its passes one at a time.
#[derive(Clone, Default)]
pub struct Properties(pub Vec<&'static str>);

impl Properties {
    pub fn update(&mut self, stage: &Stage) {
        stage.walk(&mut |stage| {
            if let Some(about) = stage.about(Module::KIND) {
                self.0
                    .retain(|it| !about.removes.contains(it) && !about.provides.contains(it));
                self.0.extend(about.provides);
            }
        });
    }

    fn require(&self, pass: &str, property: &str) -> Result<()> {
        if self.0.contains(&property) {
            return Ok(());
        }
        let message = format!("`{pass}` needs the property `{property}`, which the module lacks");
        let mut lack = Diagnostic::error(Origin::NONE, message);
        lack.help = (property == SSA).then(|| "run `ssa` first".into());
        Err(lack.into())
    }

    /// What will hold after `stages`, if they may run.
    fn after(mut self, stages: &[Stage]) -> Result<Self> {
        for stage in stages {
            if let Some(about) = stage.about(Module::KIND) {
                for property in about.requires {
                    self.require(&stage.name, property)?;
                }
                if let Some(property) = about.forbids.iter().find(|it| self.0.contains(it)) {
                    let message = format!(
                        "`{}` cannot take a module that has the property `{property}`",
                        stage.name
                    );
                    return Err(Error::new(message));
                }
                self.update(stage);
            }
            self = self.after(stage.inner())?;
        }
        Ok(self)
    }
}

#[pymethods]
impl Units {
    fn copy(&self) -> Self {
        self.clone()
    }

    fn store(&self) -> (Vec<Vec<u8>>, Vec<&'static str>, usize) {
        let units = self.units.iter().map(|unit| unit.store(self.session()));
        (units.collect(), self.properties.0.clone(), self.next)
    }

    fn text(&self, analysis: Option<&str>) -> PyResult<String> {
        let analysis = analysis.map(|name| serde_json::from_value(name.into()));
        let analysis = analysis.transpose().map_err(error)?;
        if analysis.is_some() {
            self.properties
                .require("print-analysis", SSA)
                .or_raise(self.session().sources())?;
        }
        let text = |unit: &Module| match analysis {
            Some(analysis) => Ok(annotate(unit, analysis)),
            None => {
                let mut out = Printer::complete(self.session());
                unit.print(&mut out).map_err(error)?;
                Ok(out.into_string())
            }
        };
        Ok(self
            .units
            .iter()
            .map(text)
            .collect::<PyResult<Vec<_>>>()?
            .join("\n"))
    }

    fn features(&self) -> Vec<usize> {
        learning::features(&self.units)
    }

    fn graph(&self) -> (Vec<learning::Node>, Vec<learning::Edge>) {
        learning::graph(&self.units)
    }

    fn functions(&self) -> PyResult<Vec<crate::ir::Function>> {
        let (cx, mut all) = (Context::new(self.session()), Vec::new());
        for Module { header, functions } in self.units.clone() {
            let header = Arc::new(header);
            for function in functions {
                all.push(Code::to_read(function, &header, &cx)?);
            }
        }
        Ok(all)
    }

    fn remaining(&self) -> Vec<String> {
        let stages = &self.build.0.outline.stages()[self.ahead()];
        stages.iter().map(|stage| stage.label.clone()).collect()
    }

    fn step(&mut self, py: Python) -> PyResult<bool> {
        if self.ahead().is_empty() {
            return Err(error("the pipeline has no more passes on IR"));
        }
        let changed = self.advance(py, self.build.0.outline.clone(), self.next..self.next + 1)?;
        self.next += 1;
        Ok(changed)
    }

    fn run(&mut self, py: Python, name: &str, options: &str) -> PyResult<bool> {
        let plan = self
            .build
            .0
            .plan_for(name, options)
            .or_raise(self.session().sources())?;
        if let Some(other) = plan.stages().iter().find(|stage| !is_optimisation(stage)) {
            return Err(error(format!("`{}` does not take and make IR", other.name)));
        }
        let all = 0..plan.stages().len();
        self.advance(py, plan, all)
    }

    /// Runs a Python function here, where a debugger and Ctrl-C reach it.
    fn call(&mut self, name: &str, body: &Bound<PyAny>) -> PyResult<bool> {
        let (py, cx) = (body.py(), Context::new(self.session()));
        self.properties.require(name, SSA).or_raise(cx.sources())?;
        let mut units = Vec::new();
        for Module {
            header,
            mut functions,
        } in self.units.clone()
        {
            let header = Arc::new(header);
            for function in &mut functions {
                pass::run(py, name, function, &header, &cx, |it| {
                    body.call1((it,)).map(drop)
                })
                .map_err(|failure| failure.to_exception(py, &cx))?;
            }
            units.push(engine::Module::join(
                Arc::unwrap_or_clone(header),
                functions,
            ));
        }
        let before = std::mem::replace(&mut self.units, units);
        Ok(differ(&before, &self.units))
    }

    /// The statistics and the outcome as JSON, and the two streams.
    fn execute(
        &self,
        py: Python,
        arguments: Vec<OsString>,
        input: Vec<u8>,
        options: String,
    ) -> PyResult<(String, Vec<u8>, Vec<u8>)> {
        let own = self.clone();
        let work = move || Done::of(|report| own.finish(arguments, input, &options, report));
        interruptible(py, work)?.or_raise(py, self.session().sources())
    }
}

impl Units {
    fn session(&self) -> &Session {
        &self.build.0.session
    }

    /// The pipeline's stages on IR that are still to run.
    fn ahead(&self) -> Range<usize> {
        let rest = &self.build.0.outline.stages()[self.next..];
        self.next..self.next + rest.iter().take_while(|it| is_optimisation(it)).count()
    }

    /// Runs some stages of `plan`. If they fail, the module stays as it was.
    fn advance(&mut self, py: Python, plan: Arc<Plan>, stages: Range<usize>) -> PyResult<bool> {
        let build = self.build.0.clone();
        let sources = build.session.sources();
        let properties = self
            .properties
            .clone()
            .after(&plan.stages()[stages.clone()]);
        let properties = properties.or_raise(sources)?;
        // The originals go on, since a copy forgets which passes have seen it.
        let copies = self.units.clone();
        let (units, shared) = (std::mem::replace(&mut self.units, copies), build.clone());
        let work = move || {
            let stages = &plan.stages()[stages];
            Done::of(|report| apply(&plan, stages, units, &shared.session, &[], report))
        };
        let done = match build.starts_commands {
            true => interruptible(py, work)?,
            false => py.detach(work),
        };
        let units = done
            .or_raise(py, sources)?
            .into_iter()
            .map(AnyArtifact::expect);
        let before = std::mem::replace(&mut self.units, units.collect());
        self.properties = properties;
        Ok(differ(&before, &self.units))
    }

    fn finish(
        self,
        arguments: Vec<OsString>,
        input: Vec<u8>,
        options: &str,
        report: &mut Report,
    ) -> Result<(String, Vec<u8>, Vec<u8>)> {
        let plan = self.build.0.plan_to_execute(options)?;
        let back_end = &plan.stages()[self.ahead().end..];
        self.properties.clone().after(back_end)?;
        let mut session = self.session().nested();
        let guest = &mut session.guest;
        (guest.arguments, guest.input) = (arguments, Some(input));
        (guest.capture_output, guest.repeatable) = (true, true);
        guest.may_be_unconfined = self.build.0.pipeline.allows_commands;
        let cannot = |why| Error::new(format!("cannot make a folder to run in: {why}"));
        let (session, _view) = session.with_view().map_err(cannot)?;
        let linked = Linked::default();
        let mut made = apply(&plan, back_end, self.units, &session, &[&linked], report)?;
        let Some(Ok(outcome)) = made.pop().map(AnyArtifact::downcast::<Outcome>) else {
            return Err(Error::new(
                "the pipeline does not end in `execute` or `execute-native`",
            ));
        };
        let mut facts = linked.0.into_inner().unwrap();
        if let Json::Object(own) = outcome.to_json(&session) {
            facts.extend(own);
        }
        Ok((
            Json::from(facts).to_string(),
            outcome.output,
            outcome.error_output,
        ))
    }
}

/// Takes `units` through `stages`, apart until a stage joins them.
fn apply(
    plan: &Plan,
    stages: &[Stage],
    units: Vec<Module>,
    session: &Session,
    observers: &[&dyn Observer],
    report: &mut Report,
) -> Result<Vec<AnyArtifact>> {
    let mut artifacts = Vec::from_iter(units.into_iter().map(AnyArtifact::new));
    for part in stages.chunk_by(|_, next| !next.joins()) {
        let part = Vec::from_iter(part);
        let mut run = |inputs| plan.apply(&part, inputs, session, observers, report);
        artifacts = match part[0].joins() {
            true => vec![run(artifacts)?],
            false => artifacts
                .into_iter()
                .map(|it| run(vec![it]))
                .collect::<Result<_>>()?,
        };
    }
    Ok(artifacts)
}

/// Keeps what the executable says of itself, such as the size of its code.
#[derive(Default)]
struct Linked(Mutex<Statistics>);

impl Observer for Linked {
    fn wants(&self, stage: &Stage) -> bool {
        stage.makes() == "executable"
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        seen.artifact.statistics(&mut self.0.lock().unwrap());
        Ok(())
    }
}

/// Revisions alone would also count the edits that a pass has taken back.
fn differ(before: &[Module], after: &[Module]) -> bool {
    let is_same_unit = |(old, new): (&Module, &Module)| {
        old.header.revision == new.header.revision
            && old.functions.len() == new.functions.len()
            && old
                .functions
                .iter()
                .zip(&new.functions)
                .all(is_same_function)
    };
    before.len() != after.len() || !before.iter().zip(after).all(is_same_unit)
}

fn is_same_function((old, new): (&Function, &Function)) -> bool {
    let is_same_block = |&block| {
        let weights = |code: &Function| {
            Vec::from_iter(code.terminator(block).edges.iter().map(|it| it.weight))
        };
        old.parameters(block) == new.parameters(block)
            && old.terminator(block) == new.terminator(block)
            && weights(old) == weights(new)
            && (old.insts(block).map(|it| &old[it])).eq(new.insts(block).map(|it| &new[it]))
    };
    old.revision() == new.revision()
        || old.blocks() == new.blocks()
            && old.restricted == new.restricted
            && old.blocks().iter().all(is_same_block)
}
