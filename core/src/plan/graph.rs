//! Routes each input through the stages, and finds the mistakes of order on the way.

use petgraph::graph::{DiGraph, NodeIndex};

use super::stage::{Form, Stage, Work};
use super::{Input, Node, Plan};
use crate::pipeline::Selector;
use crate::{Diagnostic, Error, FileFormat, Origin, Pipeline, Registration, Result, Target};

/// The newest artifact on the way from some input files.
pub(super) struct Branch {
    node: NodeIndex,
    kind: &'static str,
    properties: Vec<&'static str>,
    /// The last stage that worked on it.
    stage: Option<usize>,
    /// The first file that went into it.
    file: String,
}

pub(super) struct Routes {
    stages: Vec<Stage>,
    graph: DiGraph<Node, &'static str>,
    branches: Vec<Branch>,
}

/// Checks, whatever the files, that each pass takes something that can exist by then.
pub(super) fn check_inputs_exist(stages: &[Stage], target: &Target) -> Result<()> {
    let mut kinds: Vec<_> = FileFormat::all().iter().map(|format| format.kind).collect();
    for stage in stages {
        if !kinds.iter().any(|kind| stage.form_for(kind).is_some()) {
            let kind = stage.forms[0].takes[0];
            let message = format!(
                "`{}` takes `{kind}`, which no earlier pass makes",
                stage.name
            );
            let makers = passes_that(target, |pass| {
                pass.makes == kind && !pass.takes.contains(&kind)
            });
            return Err(with_advice(stage.origin, message, makers, "before it"));
        }
        kinds.extend(stage.forms.iter().map(|form| form.makes));
    }
    Ok(())
}

pub(super) fn route(stages: Vec<Stage>, inputs: &[Input], target: &Target) -> Result<Routes> {
    // To learn the properties of a file it must be read, and few pipelines depend on them.
    let (graph, branches) = connect(&stages, inputs, target, |_| Ok(Vec::new()))
        .or_else(|_| connect(&stages, inputs, target, |it| it.properties(target)))?;
    Ok(Routes {
        stages,
        graph,
        branches,
    })
}

fn connect(
    stages: &[Stage],
    inputs: &[Input],
    target: &Target,
    properties_of: impl Fn(&Input) -> Result<Vec<&'static str>>,
) -> Result<(DiGraph<Node, &'static str>, Vec<Branch>)> {
    let mut graph = DiGraph::new();
    let mut branches = Vec::new();
    for input in inputs {
        let (kind, file) = (input.format.kind, input.file.name().to_owned());
        branches.push(Branch {
            node: graph.add_node(Node::Input(input.clone())),
            kind,
            properties: properties_of(input)?,
            stage: None,
            file,
        });
    }
    for (index, stage) in stages.iter().enumerate() {
        let mut joined: Option<(usize, NodeIndex)> = None;
        for mut branch in std::mem::take(&mut branches) {
            let Some(form_index) = stage.form_for(branch.kind) else {
                branches.push(branch);
                continue;
            };
            let form = &stage.forms[form_index];
            apply_properties(stage, form, branch.kind, &mut branch.properties, target)?;
            if let Some((position, node)) = joined
                && form.joins
            {
                graph.add_edge(branch.node, node, branch.kind);
                branches[position]
                    .properties
                    .retain(|property| branch.properties.contains(property));
                continue;
            }
            let node = graph.add_node(Node::Stage {
                stage: index,
                form: form_index,
            });
            graph.add_edge(branch.node, node, branch.kind);
            if form.joins {
                joined = Some((branches.len(), node));
            }
            branches.push(Branch {
                node,
                kind: form.makes,
                stage: Some(index),
                ..branch
            });
        }
    }
    Ok((graph, branches))
}

fn apply_properties(
    stage: &Stage,
    form: &Form,
    kind: &str,
    properties: &mut Vec<&'static str>,
    target: &Target,
) -> Result<()> {
    let about = match &form.work {
        Work::Pass { about, .. } => about,
        // Two rounds show whether the end of the group suits its start.
        Work::Repeat { stages, .. } => {
            for inner in stages.iter().chain(stages) {
                apply_properties(inner, &inner.forms[0], kind, properties, target)?;
            }
            return Ok(());
        }
    };
    let name = &stage.name;
    if let Some(missing) = about
        .requires
        .iter()
        .find(|property| !properties.contains(property))
    {
        let message = format!("`{name}` needs `{kind}` with the property `{missing}`");
        let providers = passes_that(target, |pass| pass.about.provides.contains(missing));
        return Err(with_advice(stage.origin, message, providers, "earlier"));
    }
    if let Some(early) = about
        .forbids
        .iter()
        .find(|property| properties.contains(property))
    {
        let providers =
            passes_that(target, |pass| pass.about.provides.contains(early)).unwrap_or_default();
        let message =
            format!("`{name}` cannot take `{kind}` that already has the property `{early}`");
        return Err(Diagnostic::error(stage.origin, message)
            .help(format!("it cannot come after {providers}"))
            .into());
    }
    properties.retain(|property| {
        (form.makes == kind || about.keeps.contains(property)) && !about.removes.contains(property)
    });
    properties.extend(about.provides);
    Ok(())
}

/// The names of the registered passes that satisfy `test`, as "`a` or `b`".
fn passes_that(target: &Target, test: impl Fn(&Registration) -> bool) -> Option<String> {
    let passes = Registration::all()
        .iter()
        .filter(|pass| pass.serves(target.family) && test(pass));
    let mut names: Vec<_> = passes
        .map(|pass| format!("`{}`", pass.about.name))
        .collect();
    names.dedup();
    (!names.is_empty()).then(|| names.join(" or "))
}

fn with_advice(origin: Origin, message: String, passes: Option<String>, place: &str) -> Error {
    let help = passes.map(|passes| format!("add {passes} {place}"));
    Diagnostic {
        help,
        ..Diagnostic::error(origin, message)
    }
    .into()
}

impl Routes {
    /// Every file must end as the kind that the pipeline makes; one left behind would be lost.
    pub fn check_nothing_is_stranded(&self, target: &Target) -> Result<()> {
        let last = self.stages.last().expect("a pipeline has passes");
        let is_stranded =
            |branch: &&Branch| last.forms.iter().all(|form| form.makes != branch.kind);
        let Some(&Branch {
            kind,
            stage,
            ref file,
            ..
        }) = self.branches.iter().find(is_stranded)
        else {
            return Ok(());
        };
        let stage = stage.map(|index| &self.stages[index]);
        let place = stage.map_or("to the pipeline".into(), |stage| {
            format!("after `{}`", stage.label)
        });
        let message = format!("`{file}` gets as far as `{kind}`, and no later pass takes that");
        let takers = passes_that(target, |pass| {
            pass.takes.contains(&kind) && pass.makes != kind
        });
        Err(with_advice(
            stage.map_or(Origin::NONE, |stage| stage.origin),
            message,
            takers,
            &place,
        ))
    }

    pub fn into_plan(self, is_output: impl Fn(&Branch) -> bool) -> Plan {
        let outputs = self
            .branches
            .iter()
            .filter(|branch| is_output(branch))
            .map(|branch| branch.node)
            .collect();
        Plan {
            stages: self.stages,
            graph: self.graph,
            outputs,
        }
    }

    /// The plan that ends where `selector` says.
    pub fn cut(
        self,
        pipeline: &Pipeline,
        selector: &Selector,
        inputs: &[Input],
        target: &Target,
    ) -> Result<Plan> {
        let name = selector.name.as_str();
        let mut stages = self.stages;
        let makes_it = |stage: &Stage| stage.forms.iter().any(|form| form.makes == name);
        let is_kind = selector.number.is_none()
            && !pipeline.uses(name)
            && (stages.iter().any(makes_it) || FileFormat::of_kind(name).is_some());
        let plan = if is_kind {
            stages.truncate(stages.iter().rposition(makes_it).map_or(0, |last| last + 1));
            route(stages, inputs, target)?.into_plan(|branch| branch.kind == name)
        } else {
            let uses = selector.check(pipeline)?;
            truncate_after(
                &mut stages,
                &(name.to_owned(), selector.number.unwrap_or(uses)),
            );
            let last = stages.len() - 1;
            route(stages, inputs, target)?.into_plan(|branch| branch.stage == Some(last))
        };
        if plan.outputs.is_empty() && self.graph.node_count() > 0 {
            return Err(Error::new(format!(
                "none of the input files goes through `{name}`"
            )));
        }
        Ok(plan)
    }
}

/// Drops what follows this use of a pass or group, and says whether it was found.
fn truncate_after(stages: &mut Vec<Stage>, wanted: &(String, usize)) -> bool {
    let found = stages.iter_mut().position(|stage| {
        stage.ends.contains(wanted)
            || match &mut stage.forms[0].work {
                Work::Repeat { stages, rounds } => {
                    let is_inside = truncate_after(stages, wanted);
                    *rounds = if is_inside { 1 } else { *rounds };
                    is_inside
                }
                Work::Pass { .. } => false,
            }
    });
    if let Some(last) = found {
        stages.truncate(last + 1);
    }
    found.is_some()
}
