//! What a pass changed, a function at a time.

use std::ops::Range;

use callpipe_diff::Edits;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use similar::{DiffOp, DiffTag};

use crate::code::Code;
use crate::lines::{IS_ADDED, IS_REMOVED, Lines, STARTS_HUNK};
use crate::places::{Memo, Place};
use crate::text::Text;

/// A function, or everything else in its file.
#[derive(Default)]
pub struct Function {
    pub place: Option<Place>,
    /// The hunks of all its diffs, one after another.
    pub diffs: Lines,
}

/// By name.
pub type Functions = IndexMap<Option<String>, Function, FxBuildHasher>;

/// A function's position in [`Functions`], the number of lines added and removed, and where the
/// diff starts and ends in [`Function::diffs`].
#[derive(Serialize)]
pub struct Change([usize; 5]);

type Stretches<'a> = IndexMap<Option<&'a str>, Vec<Range<usize>>, FxBuildHasher>;

/// The rows of each function; under `None`, those of everything else.
fn by_function(text: &Text) -> Stretches<'_> {
    let mut all = Stretches::default();
    for piece in text.pieces() {
        if !text.lines(&piece.rows).trim_ascii().is_empty() {
            let name = piece.function.as_deref();
            all.entry(name).or_default().push(piece.rows.clone());
        }
    }
    all
}

/// Some stretches of a text.
#[derive(Clone, Copy)]
struct Side<'a>(&'a Text, &'a [Range<usize>]);

impl<'a> Side<'a> {
    fn bytes(self) -> impl Iterator<Item = &'a [u8]> {
        self.1.iter().map(move |rows| self.0.lines(rows))
    }
}

/// Writes the hunks in which two forms of a function differ. Gives the lines added and removed.
fn diff(sides: [Side; 2], out: &mut Lines, memo: &mut Memo) -> [usize; 2] {
    let rows = sides.map(|side| Vec::from_iter(side.1.iter().cloned().flatten()));
    let wholes = sides.map(|side| {
        let bytes = Vec::from_iter(side.bytes()).concat();
        String::from_utf8(bytes).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into())
    });
    let [old, new] = (wholes.each_ref()).map(|whole| Vec::from_iter(whole.lines()));
    let edits = Edits::ignoring_numbering(&old, &new);
    let (mut marks, mut counts) = (sides.map(|side| side.0.marks()), [0; 2]);
    for hunk in &edits.hunks {
        let mut start = STARTS_HUNK;
        let mut write = |flags, side: usize, index: usize, line: &str| {
            let origin = marks[side].origin_of(rows[side][index]);
            out.push(line.as_bytes(), [(0, origin)].into_iter(), memo, drop);
            out.annotate(flags | std::mem::take(&mut start), &Code::default());
        };
        for (tag, olds, news) in hunk.iter().map(DiffOp::as_tag_tuple) {
            let mut flags = 0;
            if tag != DiffTag::Equal {
                counts = [counts[0] + news.len(), counts[1] + olds.len()];
                olds.for_each(|index| write(IS_REMOVED, 0, index, &edits.old[index]));
                flags = IS_ADDED;
            }
            news.for_each(|index| write(flags, 1, index, new[index]));
        }
    }
    counts
}

/// Adds a diff to each function that differs by more than the numbering of its values and blocks.
pub fn between(old: &Text, new: &Text, functions: &mut Functions, memo: &mut Memo) -> Vec<Change> {
    let (olds, news) = (by_function(old), by_function(new));
    let removed = olds.keys().filter(|&name| !news.contains_key(name));
    let mut changes = Vec::new();
    for name in news.keys().chain(removed) {
        let sides = [(old, &olds), (new, &news)]
            .map(|(text, all)| Side(text, all.get(name).map_or(&[], Vec::as_slice)));
        if sides[0].bytes().eq(sides[1].bytes()) {
            continue;
        }
        let entry = functions.entry(name.map(String::from));
        let (position, diffs) = (entry.index(), &mut entry.or_default().diffs);
        let start = diffs.count;
        let [added, removed] = diff(sides, diffs, memo);
        if diffs.count > start {
            changes.push(Change([position, added, removed, start, diffs.count]));
        }
    }
    changes
}
