//! A module with its places in the source, to be compiled by a later run that lacks that source.

use std::collections::BTreeMap;

use callpipe_core::{Context, Error, Origin, Result, Session, Sources};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::json::for_each_origin;
use super::{name, resolve, syntax};
use crate::Module;

/// The index of a file, a line and a column.
type Place = (usize, u32, u8);

#[derive(Serialize, Deserialize)]
struct Stored {
    module: syntax::Module,
    files: Vec<String>,
    /// One for each node of the module that has an origin.
    places: Vec<Option<Place>>,
}

impl Module {
    /// The JSON form, and beside it the place of each node. Columns stop at 255.
    pub fn store(&self, session: &Session) -> Vec<u8> {
        let mut module = name::module(self, session.target());
        let (mut files, mut places) = (IndexSet::new(), Vec::new());
        for_each_origin(&mut module, |origin| {
            places.push(session.sources().place(*origin).map(|place| {
                let column = u8::try_from(place.column).unwrap_or(u8::MAX);
                (files.insert_full(place.file).0, place.line, column)
            }))
        });
        let stored = Stored {
            module,
            files: files.iter().map(ToString::to_string).collect(),
            places,
        };
        serde_json::to_vec(&stored).expect("the syntax tree is plain data")
    }

    /// The reverse of [`Module::store`]. The origins lead to the same places, but to no text.
    pub fn restore(bytes: &[u8], cx: &Context) -> Result<Self> {
        let mut stored: Stored = serde_json::from_slice(bytes)
            .map_err(|why| Error::new(format!("the stored IR is damaged: {why}")))?;
        let mut origins = stored.origins(cx.sources())?.into_iter();
        for_each_origin(&mut stored.module, |origin| {
            *origin = origins.next().unwrap_or_default()
        });
        resolve::module(stored.module, cx.target())
    }
}

impl Stored {
    /// Makes up a file of blank lines, each of which says what line it stands for as `#line` would.
    fn origins(&self, sources: &Sources) -> Result<Vec<Origin>> {
        let mut widths = BTreeMap::<_, u8>::new();
        for &(file, line, column) in self.places.iter().flatten() {
            let width = widths.entry((file, line)).or_default();
            *width = column.max(*width);
        }
        let (mut text, mut starts) = (Vec::new(), BTreeMap::new());
        for (line, width) in widths {
            starts.insert(line, text.len());
            text.resize(text.len() + usize::from(width), b' ');
            text.push(b'\n');
        }
        let blank = sources.add(&self.module.source, text, false);
        let blank = blank.map_err(|why| Error::new(why.to_string()))?;
        for (&(file, line), &start) in &starts {
            let name = self.files.get(file).unwrap_or(&self.module.source);
            blank.set_line(start, name, line, false);
        }
        let origin = |(file, line, column): Place| {
            blank.origin(starts[&(file, line)] + usize::from(column.saturating_sub(1)))
        };
        let places = self.places.iter();
        Ok(Vec::from_iter(
            places.map(|place| place.map_or(Origin::NONE, origin)),
        ))
    }
}
