//! Replaces the objects of a link that hold IR with what comes of compiling that IR together.
//!
//! Objects are merged only if they were compiled with the same pipeline, so each keeps the options
//! that it was given. Whatever cannot be merged keeps its ordinary code, which is always right.

use std::collections::BTreeSet;

use callpipe_asm::object::{Definition, Symbol};
use callpipe_asm::{Binding, Object};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{
    AnyArtifact, Artifact, Context, Diagnostic, Error, FileFormat, Name, Origin, Pipeline, Plan,
    Result, Service, Severity, register,
};
use callpipe_ir::Module;
use callpipe_link::{OptimiserService, Outside, holds_ir};
use rustc_hash::FxHashMap;

use crate::embed::{embedded_in, restore};
use crate::internalize_all_but;

register!(Service::new(None, &|_: &_| OptimiserService(recompile)));

/// It is not registered, since no file is in this format.
static COMPRESSED: FileFormat = FileFormat {
    kind: Module::KIND,
    extensions: &[],
    magic: None,
    read: |file, cx| restore(file.raw_bytes(), cx).map(AnyArtifact::new),
};

/// The objects that have one pipeline: the position of each, and its compressed module.
struct Group<'a> {
    pipeline: String,
    members: Vec<(usize, &'a [u8])>,
}

fn recompile(objects: Vec<Object>, outside: &Outside, cx: &Context) -> Vec<Object> {
    let mut replacements = FxHashMap::default();
    for group in groups(&objects, cx) {
        let positions = BTreeSet::from_iter(group.members.iter().map(|member| member.0));
        let mut outside = outside.clone();
        for (_, object) in (objects.iter().enumerate()).filter(|(at, _)| !positions.contains(at)) {
            outside.add(object);
        }
        match compile(&group, &objects, &outside, cx) {
            Ok(merged) => {
                cx.count("merged-objects", positions.len());
                let mut merged = Some(merged);
                replacements.extend(positions.into_iter().map(|at| (at, merged.take())));
            }
            Err(error) => {
                let why = error
                    .into_diagnostic()
                    .map_or_else(String::new, |it| it.message);
                warn(format!("link-time optimisation is left out: {why}"), cx);
            }
        }
    }
    let objects = objects.into_iter().enumerate();
    objects
        .filter_map(|(at, object)| replacements.remove(&at).unwrap_or(Some(object)))
        .collect()
}

fn warn(message: String, cx: &Context) {
    cx.report(Diagnostic::warning(Origin::NONE, message));
}

fn definitions(object: &Object) -> impl Iterator<Item = (Name, bool)> {
    let is_defined = |symbol: &&Symbol| symbol.definition != Definition::Undefined;
    let defined = object.symbols.iter().filter(is_defined);
    defined.filter_map(|symbol| Some((symbol.global_name()?, symbol.binding == Binding::Weak)))
}

fn groups<'a>(objects: &'a [Object], cx: &Context) -> Vec<Group<'a>> {
    let (mut groups, mut first_weak) = (Vec::<Group>::new(), FxHashMap::default());
    for (position, object) in objects.iter().enumerate() {
        // Of two weak definitions the first wins, and merging would move this object forwards.
        let mut must_stay_behind = false;
        for (name, _) in definitions(object).filter(|&(_, is_weak)| is_weak) {
            must_stay_behind |= *first_weak.entry(name).or_insert(position) != position;
        }
        if must_stay_behind || !holds_ir(object) {
            continue;
        }
        // `ld -r` and `objcopy` change an object's code, and leave its IR as it was.
        let exports = definitions(object).map(|(name, is_weak)| (name.to_string(), is_weak));
        let exports = BTreeSet::from_iter(exports);
        let Some((label, module)) = embedded_in(object).filter(|it| it.0.exports == exports) else {
            let name = object.name;
            warn(
                format!("the IR in `{name}` does not fit it, and is left out"),
                cx,
            );
            continue;
        };
        match groups.iter_mut().find(|it| it.pipeline == label.pipeline) {
            Some(group) => group.members.push((position, module)),
            None => groups.push(Group {
                pipeline: label.pipeline,
                members: vec![(position, module)],
            }),
        }
    }
    groups
}

fn compile(group: &Group, objects: &[Object], outside: &Outside, cx: &Context) -> Result<Object> {
    let add = |name: &str, bytes: &[u8]| {
        let added = cx.sources().add(name, bytes.to_vec(), false);
        added.map_err(|why| Error::new(why.to_string()))
    };
    let file = add("<pipeline for the link>", group.pipeline.as_bytes())?;
    let mut pipeline = Pipeline::parse(&file, cx.sources())?;
    internalize_all_but(outside, &mut pipeline)?;
    let inputs = group.members.iter().map(|&(position, module)| {
        let (file, format) = (add(objects[position].name.as_str(), module)?, &COMPRESSED);
        Ok(Input { file, format })
    });
    let session = cx.session().nested_for(pipeline.target(None, None, None)?);
    let inputs = inputs.collect::<Result<_>>()?;
    let plan = Plan::new(&pipeline, inputs, session.target(), &Stop::AtEnd)?;
    if plan.output_count() != 1 || plan.stages().iter().any(|it| it.takes(Object::KIND)) {
        return Err(Error::new("its pipeline does not end in one object"));
    }
    // Any warning was given when the files were first compiled.
    let mut first_error = None;
    let finished = plan.run(&session, &[], &mut |said| {
        if said.severity == Severity::Error {
            first_error.get_or_insert(said);
        }
    });
    let mut finished = finished.map_err(|error| first_error.map_or(error, Error::from))?;
    let object = finished.outputs.remove(0).artifact.downcast();
    object.map_err(|_| Error::new("its pipeline does not end in an object"))
}
