//! `-flto`, and what the pipeline `whole` must know of the link.

use std::sync::Arc;

use callpipe_core::pipeline::{Edit, Selector, Setting};
use callpipe_core::plan::{Input, Stop, pipeline_file};
use callpipe_core::{Context, Joined, Pipeline, Plan, Result, Session, Target};
use callpipe_link::{LinkInput, LinkOptions, Outside};
use callpipe_lto::{EMBED_IR, INTERNALIZE, internalize_all_but};

use crate::Role;

/// The first optimisation that gains from seeing more than one file.
const FIRST_ACROSS_FUNCTIONS: &str = "propagate";

/// Makes each object hold its IR as it is after the pass `after`, with the rest of `pipeline` to finish
/// it at the link. A pipeline that does not optimise across functions is left as it is.
pub(crate) fn embed_ir(pipeline: &mut Pipeline, after: Role, target: &Target) -> Result<()> {
    if !pipeline.uses(FIRST_ACROSS_FUNCTIONS) {
        return Ok(());
    }
    let mut at_link = pipeline.clone();
    let first = Selector::parse(&format!("{FIRST_ACROSS_FUNCTIONS}#1"))?;
    at_link.edit(&Edit::insert_before(first, &["merge", INTERNALIZE]))?;
    let stop = Stop::After(Role::Encoder.selector(pipeline)?);
    let plan = Plan::new(&at_link, Vec::new(), target, &stop)?;
    let rest = (plan.stages().iter()).skip_while(|stage| !after.is_played_by(&stage.name));
    // The parser of assembly has the file's `-I` options, which would keep it apart from others.
    let rest = rest
        .skip(1)
        .filter(|stage| !Role::AssemblyParser.is_played_by(&stage.name));
    let text = pipeline_file(&Vec::from_iter(rest), Vec::new(), target);
    pipeline.edit(&Edit::insert_after(after.selector(pipeline)?, &[EMBED_IR]))?;
    Role::Pass(EMBED_IR).set(pipeline, &Setting::new("pipeline", text))
}

/// Plans `pipeline`. If that has `internalize` and reaches the link, the pass is first told what the
/// link's other inputs use. For that, those in assembly are assembled here.
pub fn plan_whole_program(
    pipeline: &Pipeline,
    inputs: Vec<Input>,
    target: &Target,
    stop: &Stop,
) -> Result<Plan> {
    let plan = Plan::new(pipeline, inputs.clone(), target, stop)?;
    if pipeline.uses(INTERNALIZE)
        && let Some(outside) = outside(pipeline, &plan, target)
    {
        let mut pipeline = pipeline.clone();
        internalize_all_but(&outside, &mut pipeline)?;
        return Plan::new(&pipeline, inputs, target, stop);
    }
    Ok(plan)
}

/// `None` wherever there is doubt. If an input is at fault, the run itself will say so.
fn outside(pipeline: &Pipeline, plan: &Plan, target: &Target) -> Option<Outside> {
    let stage = |role: Role| plan.stages().iter().find(|it| role.is_played_by(&it.name));
    let (linker, internalize) = (stage(Role::Linker)?, stage(Role::Pass(INTERNALIZE))?);
    let is_merged = (plan.stages().iter()).any(|it| it.joins() && it.index < internalize.index);
    // An external pass would be started twice, and may do more than make its result.
    let has_others = (plan.inputs()).any(|input| !matches!(input.format.kind, "c-source" | "ir"));
    if !is_merged || has_others && pipeline.starts_commands() {
        return None;
    }
    let mut options: LinkOptions = serde_json::from_value(linker.options()?.clone()).ok()?;
    let asked = internalize.options()?;
    let kept = asked["keep"].as_array().into_iter().flatten();
    (options.undefined).extend(kept.filter_map(|name| Some(name.as_str()?.to_owned())));
    options.export_dynamic |= asked["keep-visible"] == true;

    let session = &Session::new(Arc::default(), target.keeping_parts(|_| true));
    let (cx, mut others) = (Context::new(session), Vec::new());
    for input in plan.inputs() {
        let artifact = match input.format.kind {
            "c-source" | "ir" => continue,
            kind if linker.takes(kind) => (input.format.read)(input.file.clone(), &cx).ok()?,
            _ => {
                // Origins belong to one session's sources, so this one needs its own copy.
                let (name, text) = (input.file.name(), input.file.raw_bytes().to_vec());
                let file = session.sources().add(name, text, false).ok()?;
                let stop = Stop::After(Role::Encoder.selector(pipeline).ok()?);
                let plan =
                    Plan::new(pipeline, vec![Input { file, ..*input }], target, &stop).ok()?;
                plan.run(session, &[], &mut drop)
                    .ok()?
                    .outputs
                    .pop()?
                    .artifact
            }
        };
        others.push(LinkInput::from_artifact(artifact));
    }
    Outside::of(others, linker.makes() == "shared-object", &options, &cx).ok()?
}
