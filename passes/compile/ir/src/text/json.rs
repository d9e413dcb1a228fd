//! The JSON form: the syntax tree through serde, with the source place of each node as `at`.
//!
//! An [`Origin`] means nothing outside its run, so the JSON holds `FILE:LINE:COLUMN`. When a pass
//! in another language returns a module, each place is looked up among those that it was sent.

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
    for_each_origin(&mut tree, |path, origin| {
        if let Some(place) = place(*origin, session.sources()) {
            json.pointer_mut(path).expect("the JSON mirrors the tree")[PLACE] = place.into();
        }
    });
    json
}

fn read(file: Arc<SourceFile>, sent: &[AnyArtifact], cx: &Context) -> Result<AnyArtifact> {
    let invalid = |why| Error::new(format!("in {}: {why}", file.name()));
    let json: Json = serde_json::from_slice(file.bytes()).map_err(invalid)?;
    let mut tree: syntax::Module = serde_json::from_slice(file.bytes()).map_err(invalid)?;
    let mut origins = FxHashMap::default();
    for module in sent.iter().filter_map(AnyArtifact::downcast_ref) {
        for_each_origin(&mut name::module(module, cx.target()), |_, origin| {
            if let Some(place) = place(*origin, cx.sources()) {
                origins.entry(place).or_insert(*origin);
            }
        });
    }
    for_each_origin(&mut tree, |path, origin| {
        let place = json.pointer(path).and_then(|node| node[PLACE].as_str());
        *origin = place
            .and_then(|place| origins.get(place))
            .copied()
            .unwrap_or(Origin::NONE);
    });
    resolve::module(tree, cx.target()).map(AnyArtifact::new)
}

fn place(origin: Origin, sources: &Sources) -> Option<String> {
    let place = sources.place(origin)?;
    Some(format!("{}:{}:{}", place.file, place.line, place.column))
}

/// Visits each node that has an origin, with its JSON pointer (RFC 6901).
pub(super) fn for_each_origin(tree: &mut syntax::Module, mut visit: impl FnMut(&str, &mut Origin)) {
    for (index, named) in tree.symbols.iter_mut().enumerate() {
        visit(&format!("/symbols/{index}"), &mut named.symbol.origin);
    }
    for (index, function) in tree.functions.iter_mut().enumerate() {
        let path = format!("/functions/{index}");
        visit(&path, &mut function.origin);
        for (index, slot) in function.slots.iter_mut().enumerate() {
            visit(&format!("{path}/slots/{index}"), &mut slot.origin);
        }
        for (index, block) in function.blocks.iter_mut().enumerate() {
            let path = format!("{path}/blocks/{index}");
            for (index, instruction) in block.instructions.iter_mut().enumerate() {
                visit(
                    &format!("{path}/instructions/{index}"),
                    &mut instruction.origin,
                );
            }
            visit(&format!("{path}/terminator"), &mut block.terminator.origin);
        }
    }
}
