//! Pairs the lines that differ only in the numbers of values and blocks.
//!
//! Printers number those in order, so one removed instruction renames everything after it. Lines are
//! therefore matched by their *shapes*, in which the numbers are hidden, and a pair is kept if it
//! fits one renaming for the whole function.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::align::{Pair, align, fill_gaps};

/// The old lines as they should be shown, and those that stay.
pub fn pair_lines<'a>(old: &[&'a str], new: &[&'a str]) -> (Vec<Cow<'a, str>>, Vec<Pair>) {
    let (olds, news, lengths) = (Side::of(old), Side::of(new), (old.len(), new.len()));
    let mut renaming = Renaming::default();
    let mut fits = |(old, new): Pair| renaming.admits(olds.names(old), news.names(new));

    // Labels go first, so that a branch to another block shows in the branch.
    let mut pairs = align(&olds.keys(), &news.keys());
    pairs.retain(|&pair| !is_label(old[pair.0]) || fits(pair));
    pairs.retain(|&pair| fits(pair));
    let pairs = fill_gaps(&pairs, lengths, |removed, added| {
        let mut found = align(&olds.shapes[removed.clone()], &news.shapes[added.clone()]);
        found.retain(|&(old, new)| fits((removed.start + old, added.start + new)));
        found
    });

    // A line must not be shown as removed and added again, unless it can be seen why.
    let mut shown = Vec::from_iter(old.iter().map(|&line| Cow::from(line)));
    let pairs = fill_gaps(&pairs, lengths, |removed, added| {
        let mut found = align(&old[removed.clone()], &new[added]);
        found.retain(|&(index, _)| {
            let index = removed.start + index;
            shown[index] = renaming.apply(old[index], olds.functions[index]).into();
            shown[index] == old[index]
        });
        found
    });
    (shown, pairs)
}

fn is_label(line: &str) -> bool {
    line.ends_with(':')
}

/// A value or block: the number of its function, and what it is called there.
type Name<'a> = (usize, &'a str);

/// The lines of one text.
struct Side<'a, 'b> {
    lines: &'b [&'a str],
    shapes: Vec<String>,
    /// For each line, a number that changes from one function to the next.
    functions: Vec<usize>,
}

impl<'a, 'b> Side<'a, 'b> {
    fn of(lines: &'b [&'a str]) -> Self {
        let shapes = lines.iter().map(|line| replace_names(line, shape_of));
        let functions = lines.iter().scan(0, |number, &line| {
            *number += usize::from(line.is_empty() || line == "}");
            Some(*number)
        });
        Self {
            lines,
            shapes: shapes.collect(),
            functions: functions.collect(),
        }
    }

    /// The shapes. Those of labels are all alike, so each comes with the start of its block.
    fn keys(&self) -> Vec<&[String]> {
        let key = |(index, &line): (usize, &&str)| {
            let end = index + 1 + usize::from(is_label(line));
            &self.shapes[index..end.min(self.shapes.len())]
        };
        self.lines.iter().enumerate().map(key).collect()
    }

    fn names(&self, index: usize) -> impl Iterator<Item = Name<'a>> {
        let (function, pieces) = (self.functions[index], pieces(self.lines[index]));
        pieces.filter_map(move |(word, _)| is_name(word).then_some((function, word)))
    }
}

/// Each word of a line with what follows it. Strings are data, whatever they look like.
fn pieces(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends_word = |letter: char| !letter.is_alphanumeric() && !"%._@$".contains(letter);
    let (code, string) = line.split_at(line.find('"').unwrap_or(line.len()));
    let pieces = code.split_inclusive(ends_word);
    let words = pieces.map(move |piece| piece.split_at(piece.trim_end_matches(ends_word).len()));
    words.chain([("", string)])
}

fn without_number(word: &str) -> &str {
    word.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

/// Whether `word` is such as `%7`, `%sum.2`, `b3` or `v12`.
fn is_name(word: &str) -> bool {
    word.starts_with('%') || word.len() > 1 && matches!(without_number(word), "b" | "v")
}

fn shape_of(name: &str) -> &str {
    match without_number(name) {
        stem @ ("%" | "b" | "v") => stem,
        _ => name.split('.').next().unwrap_or(name),
    }
}

fn replace_names<'a>(line: &'a str, replace: impl Fn(&'a str) -> &'a str) -> String {
    let new = |word| if is_name(word) { replace(word) } else { word };
    pieces(line)
        .flat_map(|(word, rest)| [new(word), rest])
        .collect()
}

/// A one-to-one map from the old names to the new.
#[derive(Default)]
struct Renaming<'a> {
    forwards: FxHashMap<Name<'a>, Name<'a>>,
    backwards: FxHashMap<Name<'a>, Name<'a>>,
}

impl<'a> Renaming<'a> {
    /// Whether one line's names are the other's renamed. Those that are new to the map join it.
    fn admits(
        &mut self,
        old: impl Iterator<Item = Name<'a>>,
        new: impl Iterator<Item = Name<'a>>,
    ) -> bool {
        let mut fits = true;
        for (old, new) in old.zip(new) {
            match (self.forwards.get(&old), self.backwards.get(&new)) {
                (None, None) => {
                    self.forwards.insert(old, new);
                    self.backwards.insert(new, old);
                }
                (known, _) => fits &= known == Some(&new),
            }
        }
        fits
    }

    /// An old line in the new numbering, as far as its names are still there.
    fn apply(&self, line: &'a str, function: usize) -> String {
        replace_names(line, |name| {
            self.forwards
                .get(&(function, name))
                .map_or(name, |new| new.1)
        })
    }
}
