//! What a pass changed, a function at a time.

use std::ops::Range;

use callpipe_diff::Edits;
use indexmap::IndexMap;
use serde::Serialize;
use similar::{DiffOp, DiffTag};

use crate::places::{Place, Places};
use crate::text::Text;

/// A line of a diff: `+`, `-` or a blank; its text; and its place.
#[derive(Serialize)]
pub struct Line(char, String, Option<Place>);

/// The hunks in which two forms of a function differ.
#[derive(Serialize)]
pub struct Diff(Vec<Vec<Line>>);

impl Diff {
    /// How many lines have this sign.
    pub fn count(&self, sign: char) -> usize {
        self.0
            .iter()
            .flatten()
            .filter(|line| line.0 == sign)
            .count()
    }
}

/// The stretches of each function; under `None`, those of everything else.
fn by_function(text: &Text) -> IndexMap<Option<String>, Vec<Range<usize>>> {
    let mut all = IndexMap::<_, Vec<_>>::new();
    for piece in text.pieces() {
        if !text.bytes[piece.bytes.clone()].trim_ascii().is_empty() {
            all.entry(piece.function).or_default().push(piece.bytes);
        }
    }
    all
}

/// Some stretches of a text.
#[derive(Clone, Copy)]
struct Side<'a>(&'a Text, &'a [Range<usize>]);

impl<'a> Side<'a> {
    fn bytes(self) -> impl Iterator<Item = &'a [u8]> {
        self.1.iter().map(move |range| &self.0.bytes[range.clone()])
    }

    fn lines(self) -> Vec<Range<usize>> {
        self.1
            .iter()
            .flat_map(|range| self.0.lines(range.clone()))
            .collect()
    }
}

fn diff(sides: [Side; 2], places: &Places) -> Diff {
    let ranges = sides.map(Side::lines);
    let texts = [0, 1].map(|side| {
        Vec::from_iter(
            ranges[side]
                .iter()
                .map(|line| sides[side].0.show(line.clone())),
        )
    });
    let [old, new] = texts
        .each_ref()
        .map(|lines| Vec::from_iter(lines.iter().map(|line| &**line)));
    let edits = Edits::ignoring_numbering(&old, &new);
    let line = |sign, side: usize, index: usize| {
        let origin = sides[side].0.origin_of(ranges[side][index].clone());
        Line(
            sign,
            [&edits.old, &texts[1]][side][index].to_string(),
            places.of(origin),
        )
    };
    let hunk = |operations: &Vec<DiffOp>| {
        let mut lines = Vec::new();
        for (tag, olds, news) in operations.iter().map(DiffOp::as_tag_tuple) {
            let is_equal = tag == DiffTag::Equal;
            if !is_equal {
                lines.extend(olds.map(|index| line('-', 0, index)));
            }
            lines.extend(news.map(|index| line(if is_equal { ' ' } else { '+' }, 1, index)));
        }
        lines
    };
    Diff(edits.hunks.iter().map(hunk).collect())
}

/// The diff of each function that differs by more than the numbering of its values and blocks.
pub fn between(old: &Text, new: &Text, places: &Places) -> Vec<(Option<String>, Diff)> {
    let (olds, news) = (by_function(old), by_function(new));
    let removed = olds.keys().filter(|&name| !news.contains_key(name));
    let diffs = news.keys().chain(removed).filter_map(|name| {
        let sides = [(old, &olds), (new, &news)]
            .map(|(text, functions)| Side(text, functions.get(name).map_or(&[], Vec::as_slice)));
        let differs = !sides[0].bytes().eq(sides[1].bytes());
        differs.then(|| (name.clone(), diff(sides, places)))
    });
    diffs.filter(|(_, diff)| !diff.0.is_empty()).collect()
}
