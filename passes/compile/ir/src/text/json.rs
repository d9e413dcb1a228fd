//! The JSON form: the syntax tree through serde, with the source place of each node as `at`.
//!
//! An [`Origin`] means nothing outside its run, so the JSON holds `FILE:LINE:COLUMN`. When a pass
//! in another language returns a module, each place is looked up among those that it was sent.

use std::collections::VecDeque;
use std::sync::Arc;

use callpipe_core::external::{Format, Reader};
use callpipe_core::{
    AnyArtifact, Artifact, Context, Error, Json, Origin, Result, Session, SourceFile, Sources,
    register,
};
use rustc_hash::FxHashMap;

use super::{name, resolve, syntax};
use crate::Module;

const PLACE: &str = "at";

register!(Reader {
    kind: Module::KIND,
    format: Format::Json,
    read
});

pub(crate) fn to_json(module: &Module, session: &Session) -> Json {
    let mut tree = name::module(module, session.target());
    let mut json = serde_json::to_value(&tree).expect("the syntax tree is plain data");
    let mut origins = VecDeque::new();
    for_each_origin(&mut tree, |origin| origins.push_back(*origin));
    drop(tree);
    for_each_node(&mut json, |node| {
        let origin = origins.pop_front().expect("the JSON mirrors the tree");
        if let Some(place) = place(origin, session.sources()) {
            node[PLACE] = place.into();
        }
    });
    json
}

fn read(file: Arc<SourceFile>, sent: &[AnyArtifact], cx: &Context) -> Result<AnyArtifact> {
    let invalid = |why| Error::new(format!("in {}: {why}", file.name()));
    let mut json: Json = serde_json::from_slice(file.bytes()).map_err(invalid)?;
    let mut places = VecDeque::new();
    for_each_node(&mut json, |node| {
        places.push_back(node.get_mut(PLACE).map(Json::take).unwrap_or_default())
    });
    drop(json);
    let mut tree: syntax::Module = serde_json::from_slice(file.bytes()).map_err(invalid)?;
    let mut origins = FxHashMap::default();
    for module in sent.iter().filter_map(AnyArtifact::downcast_ref) {
        for_each_origin(&mut name::module(module, cx.target()), |origin| {
            if let Some(place) = place(*origin, cx.sources()) {
                origins.entry(place).or_insert(*origin);
            }
        });
    }
    for_each_origin(&mut tree, |origin| {
        let place = places.pop_front().unwrap_or_default();
        let known = place.as_str().and_then(|place| origins.get(place));
        *origin = known.copied().unwrap_or(Origin::NONE);
    });
    resolve::module(tree, cx.target()).map(AnyArtifact::new)
}

fn place(origin: Origin, sources: &Sources) -> Option<String> {
    let place = sources.place(origin)?;
    Some(format!("{}:{}:{}", place.file, place.line, place.column))
}

/// Visits each node that has an origin.
pub(super) fn for_each_origin(tree: &mut syntax::Module, mut visit: impl FnMut(&mut Origin)) {
    for named in &mut tree.symbols {
        visit(&mut named.symbol.origin);
    }
    for function in &mut tree.functions {
        visit(&mut function.origin);
        for slot in &mut function.slots {
            visit(&mut slot.origin);
        }
        for block in &mut function.blocks {
            for instruction in &mut block.instructions {
                visit(&mut instruction.origin);
            }
            visit(&mut block.terminator.origin);
        }
    }
}

/// Visits the same nodes of the JSON, in the same order.
fn for_each_node(json: &mut Json, mut visit: impl FnMut(&mut Json)) {
    fn list<'a>(node: &'a mut Json, key: &str) -> impl Iterator<Item = &'a mut Json> + use<'a> {
        (node.get_mut(key).and_then(Json::as_array_mut).into_iter()).flatten()
    }
    list(json, "symbols").for_each(&mut visit);
    for function in list(json, "functions") {
        visit(function);
        list(function, "slots").for_each(&mut visit);
        for block in list(function, "blocks") {
            list(block, "instructions").for_each(&mut visit);
            block.get_mut("terminator").into_iter().for_each(&mut visit);
        }
    }
}
