//! A pipeline that is to be measured, with its limits.

use std::sync::Arc;

use callpipe_core::external::CommandOutcome;
use callpipe_core::pipeline::{Selector, Setting};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{
    Artifact, Error, FileFormat, Json, Pass, Pipeline, Plan, Result, Sources, Target,
};
use callpipe_machine::{Execute, Outcome};
use callpipe_native::ExecuteNative;

use crate::Peer;

/// Where a program is stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The most instructions that it may execute.
    pub instructions: Option<u64>,
    /// The most seconds that it may take, if it runs on the host.
    pub seconds: Option<f64>,
    /// The most bytes that it may map.
    pub memory: Option<u64>,
}

impl Limits {
    /// Several seconds' worth: the limit when neither the user nor the pipeline sets one.
    pub const DEFAULT_INSTRUCTIONS: u64 = 20_000_000_000;
    /// The same for a program that runs on the host.
    pub const DEFAULT_SECONDS: f64 = 30.0;
}

/// A pipeline that is known to be valid and to end by running the program.
#[derive(Clone)]
pub struct Subject {
    /// What reports call it.
    pub name: String,
    pub(crate) pipeline: Pipeline,
    pub(crate) target: Arc<Target>,
    /// The plan for no files.
    pub(crate) outline: Arc<Plan>,
    /// How often each program's run is timed.
    pub(crate) runs: u32,
    /// How often its compilation is.
    pub(crate) compilations: u32,
    /// Whether each program is first run for a profile, which the pipeline then gets.
    pub(crate) needs_training: bool,
    /// The compiler that makes the objects, in the place of the pipeline's passes.
    pub(crate) peer: Option<Arc<Peer>>,
    /// Whether its rows have figures for each function.
    pub(crate) is_by_function: bool,
}

impl Subject {
    /// Checks `pipeline`.
    pub fn new(name: String, mut pipeline: Pipeline, target: Arc<Target>) -> Result<Self> {
        pipeline.adapt(&target);
        let outline = Plan::new(&pipeline, Vec::new(), &target, &Stop::AtEnd)?;
        // Properties are checked along the way of a file, so plan for one that goes all the way.
        let takes = |kind| outline.stages().iter().any(|stage| stage.takes(kind));
        if let Some(format) = FileFormat::of_kind("c-source").filter(|it| takes(it.kind)) {
            let file = Sources::default()
                .add("a program", Vec::new(), false)
                .expect("an empty file");
            Plan::new(
                &pipeline,
                vec![Input { file, format }],
                &target,
                &Stop::AtEnd,
            )?;
        }
        let last = outline.stages().last().expect("a pipeline has passes");
        if ![Outcome::KIND, CommandOutcome::KIND].contains(&last.makes()) {
            return Err(Error::new(format!(
                "the pipeline `{name}` ends with `{}`, and does not run the program",
                last.name
            )));
        }
        Ok(Self {
            name,
            pipeline,
            target,
            outline: outline.into(),
            runs: 0,
            compilations: 0,
            needs_training: false,
            peer: None,
            is_by_function: false,
        })
    }

    /// The machine that it builds for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether it runs programs on the host, where they can only be timed.
    pub fn is_native(&self) -> bool {
        self.pipeline.uses(ExecuteNative::ABOUT.name)
    }

    /// The same, timing each program in this many runs if it is native.
    pub fn timed(self, runs: u32) -> Self {
        let runs = if self.is_native() { runs } else { 0 };
        Self { runs, ..self }
    }

    /// The same, timing this many compilations of each program.
    pub fn with_compile_times(self, compilations: u32) -> Self {
        Self {
            compilations,
            ..self
        }
    }

    /// Another pipeline, to be measured in the same way.
    pub(crate) fn variant(&self, name: String, pipeline: Pipeline) -> Result<Self> {
        let variant = Self {
            is_by_function: self.is_by_function,
            ..Self::new(name, pipeline, self.target.clone())?
        };
        Ok(variant
            .timed(self.runs)
            .with_compile_times(self.compilations))
    }

    /// The same with those of `limits` that it has, which win over the pipeline's own.
    pub fn limited(mut self, limits: Limits) -> Result<Self> {
        let (pass, key, given, default) = if self.is_native() {
            let (given, default) = (limits.seconds.map(Json::from), Limits::DEFAULT_SECONDS);
            (
                ExecuteNative::ABOUT.name,
                "max-seconds",
                given,
                default.into(),
            )
        } else {
            let (given, default) = (
                limits.instructions.map(Json::from),
                Limits::DEFAULT_INSTRUCTIONS,
            );
            (
                Execute::ABOUT.name,
                "max-instructions",
                given,
                default.into(),
            )
        };
        let is_unlimited =
            self.pipeline.uses(pass) && !self.to_toml().contains(&format!("{key} = "));
        let length = given.or(is_unlimited.then_some(default));
        for (key, limit) in [(key, length), ("max-memory", limits.memory.map(Json::from))] {
            if let Some(limit) = limit {
                (self.pipeline).set(&Selector::parse(pass)?, &Setting::new(key, limit))?;
            }
        }
        self.variant(self.name.clone(), self.pipeline.clone())
    }

    /// A pipeline file with every option spelled out.
    pub(crate) fn to_toml(&self) -> String {
        self.outline.to_toml(&self.target)
    }
}
