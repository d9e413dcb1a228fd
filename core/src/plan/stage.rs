//! Turns the names of a pipeline into passes with their options bound.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::external::ExternalPass;
use crate::pipeline::{Declared, Group, Setting, Step};
use crate::runner::{Configured, Runner};
use crate::{About, Diagnostic, Error, Json, Origin, Pipeline, Registration, Result, Target};

/// One use of a pass, or of a repeated group.
pub struct Stage {
    /// The name of the pass or group.
    pub name: String,
    /// The name, with `#2` and so on if the pipeline uses it more than once.
    pub label: String,
    /// The position among all stages, those inside repeated groups included.
    pub index: usize,
    /// Whether the stage is inside a repeated group.
    pub is_repeated: bool,
    pub(super) origin: Origin,
    pub(super) external: Option<Arc<ExternalPass>>,
    pub(super) declared: Option<Arc<Declared>>,
    /// The uses that end with this stage, by name and number: its own, and those of plain groups.
    pub(super) ends: Vec<(String, usize)>,
    /// What the stage does to each kind of input.
    pub(super) forms: Vec<Form>,
}

pub(super) struct Form {
    pub takes: Vec<&'static str>,
    pub makes: &'static str,
    pub joins: bool,
    pub work: Work,
}

pub(super) enum Work {
    Pass {
        about: &'static About,
        pass: Configured,
    },
    /// Each inner stage has just one form.
    Repeat { stages: Vec<Stage>, rounds: u32 },
}

impl Stage {
    /// Every option with its final value, unless it is a group.
    pub fn options(&self) -> Option<&Json> {
        match &self.forms[0].work {
            Work::Pass { pass, .. } => Some(&pass.options),
            Work::Repeat { .. } => None,
        }
    }

    /// What the pass that takes `kind` says of itself, unless the stage is a group.
    pub fn about(&self, kind: &str) -> Option<&'static About> {
        match &self.forms[self.form_for(kind)?].work {
            Work::Pass { about, .. } => Some(about),
            Work::Repeat { .. } => None,
        }
    }

    /// Whether the stage is a repeated group rather than a pass.
    pub fn is_group(&self) -> bool {
        !self.inner().is_empty()
    }

    /// Whether the stage works on artifacts of this kind.
    pub fn takes(&self, kind: &str) -> bool {
        self.form_for(kind).is_some()
    }

    /// The kind that the stage makes; for a pass that takes several, from the first of them.
    pub fn makes(&self) -> &'static str {
        self.forms[0].makes
    }

    /// Whether the stage gives back the one kind that it takes, as optimisations do.
    pub fn keeps_kind(&self) -> bool {
        self.forms
            .iter()
            .all(|form| form.takes == [form.makes] && !form.joins)
    }

    /// Whether the stage sees only one function at a time.
    pub fn is_per_function(&self) -> bool {
        self.forms.iter().all(Form::is_per_function)
    }

    /// The stages of a repeated group.
    pub fn inner(&self) -> &[Stage] {
        match &self.forms[0].work {
            Work::Repeat { stages, .. } => stages,
            Work::Pass { .. } => &[],
        }
    }

    /// The kind that the stage makes of `kind`, if it takes that.
    pub fn output_for(&self, kind: &str) -> Option<&'static str> {
        Some(self.forms[self.form_for(kind)?].makes)
    }

    /// Whether the branches of all files meet in the stage.
    pub fn joins(&self) -> bool {
        self.forms.iter().any(|form| form.joins)
    }

    /// Whether the stage gives its output `property`.
    pub fn provides(&self, property: &str) -> bool {
        self.forms.iter().any(|form| match &form.work {
            Work::Pass { about, .. } => about.provides.contains(&property),
            Work::Repeat { stages, .. } => stages.iter().any(|inner| inner.provides(property)),
        })
    }

    pub(super) fn form_for(&self, kind: &str) -> Option<usize> {
        self.forms
            .iter()
            .position(|form| form.takes.contains(&kind))
    }

    /// Calls `visit` on this stage and on every stage inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stage)) {
        visit(self);
        for inner in self.inner() {
            inner.walk(visit);
        }
    }
}

impl Form {
    /// Whether it can work on one function at a time.
    pub fn is_per_function(&self) -> bool {
        match &self.work {
            Work::Pass { pass, .. } => matches!(pass.runner, Runner::PerFunction(_)),
            Work::Repeat { stages, .. } => {
                stages.iter().all(|stage| stage.forms[0].is_per_function())
            }
        }
    }
}

pub(super) fn resolve(pipeline: &Pipeline, target: &Target) -> Result<Vec<Stage>> {
    let mut totals = FxHashMap::default();
    for name in pipeline.names() {
        *totals.entry(name).or_default() += 1;
    }
    let mut resolver = Resolver {
        pipeline,
        target,
        totals,
        seen: FxHashMap::default(),
        next_index: 0,
    };
    let stages = resolver.steps(&pipeline.steps, false)?;
    if stages.is_empty() {
        return Err(Error::new("the pipeline has no passes"));
    }
    Ok(stages)
}

struct Resolver<'a> {
    pipeline: &'a Pipeline,
    target: &'a Target,
    totals: FxHashMap<&'a str, usize>,
    seen: FxHashMap<&'a str, usize>,
    next_index: usize,
}

impl<'a> Resolver<'a> {
    fn steps(&mut self, steps: &'a [Step], is_repeated: bool) -> Result<Vec<Stage>> {
        let mut stages: Vec<Stage> = Vec::new();
        for step in steps {
            let seen = self.seen.entry(&step.name).or_default();
            *seen += 1;
            let this_use = (step.name.clone(), *seen);
            let forms = match &step.group {
                None => self.pass_forms(step)?,
                Some(Group { steps, rounds: 1 }) => {
                    stages.extend(self.steps(steps, is_repeated)?);
                    if let Some(last) = stages.last_mut() {
                        last.ends.push(this_use);
                    }
                    continue;
                }
                Some(Group { steps, rounds }) => match self.steps(steps, true)? {
                    inner if inner.is_empty() => continue,
                    inner => vec![repeat_form(step, inner, *rounds)?],
                },
            };
            let label = match self.totals[step.name.as_str()] {
                1 => step.name.clone(),
                _ => format!("{}#{}", step.name, this_use.1),
            };
            let (name, origin, index) = (step.name.clone(), step.origin, self.next_index);
            stages.push(Stage {
                name,
                label,
                index,
                is_repeated,
                origin,
                external: self.pipeline.externals.get(&step.name).cloned(),
                declared: self.pipeline.declared.get(&step.name).cloned(),
                ends: vec![this_use],
                forms,
            });
            self.next_index += 1;
        }
        Ok(stages)
    }

    fn pass_forms(&self, step: &Step) -> Result<Vec<Form>> {
        let shared = self
            .pipeline
            .options
            .get(&step.name)
            .map_or(&[][..], Vec::as_slice);
        let settings = [shared, &step.settings].concat();
        if let Some(external) = self.pipeline.externals.get(&step.name) {
            return Ok(vec![self.external_form(external, &settings)?]);
        }
        if let Some(declared) = self.pipeline.declared.get(&step.name) {
            let pass = declared.configure(&settings)?;
            if let (Some(refusal), false) = (&declared.refusal, self.pipeline.allows_commands) {
                return Err(refusal.clone().into());
            }
            return Ok(vec![Form {
                takes: vec![declared.table.kind],
                makes: declared.table.kind,
                joins: false,
                work: Work::Pass {
                    about: declared.about,
                    pass,
                },
            }]);
        }
        let mut forms: Vec<Form> = Vec::new();
        for found in
            Registration::named(&step.name).filter(|found| found.serves(self.target.family))
        {
            if forms.iter().any(|form| form.takes == found.takes) {
                return Err(Error::at(
                    step.origin,
                    format!("two passes are registered as `{}`", step.name),
                ));
            }
            let work = Work::Pass {
                about: &found.about,
                pass: (found.configure)(&settings)?,
            };
            forms.push(Form {
                takes: found.takes.to_vec(),
                makes: found.makes,
                joins: found.joins,
                work,
            });
        }
        if forms.is_empty() {
            Err(self.unknown_pass(step))
        } else {
            Ok(forms)
        }
    }

    fn external_form(&self, external: &Arc<ExternalPass>, settings: &[Setting]) -> Result<Form> {
        if let Some(setting) = settings.first() {
            let message = format!(
                "`{}` is external; its options belong in its `command`",
                external.about.name
            );
            return Err(Error::at(setting.origin, message));
        }
        if !self.pipeline.allows_commands {
            return Err(external.refusal());
        }
        let pass = external.clone();
        let runner = Runner::Whole(Box::new(move |inputs, cx| pass.run(&inputs, cx)));
        Ok(Form {
            takes: external.takes.clone(),
            makes: external.makes,
            joins: external.joins(),
            work: Work::Pass {
                about: external.about,
                pass: Configured {
                    options: Json::Null,
                    runner,
                },
            },
        })
    }

    fn unknown_pass(&self, Step { name, origin, .. }: &Step) -> Error {
        if Registration::named(name).next().is_some() {
            return Error::at(
                *origin,
                format!(
                    "the pass `{name}` does not serve the target `{}`",
                    self.target.name
                ),
            );
        }
        let passes = Registration::all().iter().map(|pass| pass.about.name);
        Diagnostic::error(*origin, format!("unknown pass `{name}`"))
            .help("`callpipe passes` lists them")
            .suggest(name, passes.chain(self.pipeline.own_names()))
            .into()
    }
}

/// A group can only go round if every pass in it gives back the kind that it took.
fn repeat_form(step: &Step, mut stages: Vec<Stage>, rounds: u32) -> Result<Form> {
    let kind = stages[0].forms[0].makes;
    for stage in &mut stages {
        stage
            .forms
            .retain(|form| form.takes == [kind] && form.makes == kind && !form.joins);
        if stage.forms.is_empty() {
            let message = format!(
                "`{}` cannot be in the repeated group `{}`",
                stage.name, step.name
            );
            let help = "every pass of a repeated group must take and make the same one kind";
            return Err(Diagnostic::error(stage.origin, message).help(help).into());
        }
    }
    Ok(Form {
        takes: vec![kind],
        makes: kind,
        joins: false,
        work: Work::Repeat { stages, rounds },
    })
}
