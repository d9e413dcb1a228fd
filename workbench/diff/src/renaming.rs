//! Pairs the lines that differ only in the numbers of values and blocks.
//!
//! Printers number those in order, so one removed instruction renames everything after it. Lines are
//! therefore matched by their *shapes*, in which the numbers are hidden, and a pair is kept if it
//! fits one renaming for the whole function.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::align::{Pair, align, fill_gaps};

/// The old lines as they should be shown, and those that stay.
pub fn pair_lines<'a>(old: &[&'a str], new: &[&'a str]) -> (Vec<Cow<'a, str>>, Vec<Pair>) {
    let (olds, news, lengths) = (Side::of(old), Side::of(new), (old.len(), new.len()));
    let mut numbers = FxHashMap::with_capacity_and_hasher(old.len(), Default::default());
    let shapes = [&olds, &news].map(|side| side.shapes(&mut numbers));
    let mut renaming = Renaming {
        forwards: vec![None; olds.spellings.len()],
        is_taken: vec![false; news.spellings.len()],
    };
    let mut fits = |(old, new): Pair| renaming.admits(olds.names(old), news.names(new));

    // Labels go first, so that a branch to another block shows in the branch.
    let mut pairs = align(&keys(old, &shapes[0]), &keys(new, &shapes[1]));
    pairs.retain(|&pair| !is_label(old[pair.0]) || fits(pair));
    pairs.retain(|&pair| fits(pair));
    let pairs = fill_gaps(&pairs, lengths, |removed, added| {
        let mut found = align(&shapes[0][removed.clone()], &shapes[1][added.clone()]);
        found.retain(|&(old, new)| fits((removed.start + old, added.start + new)));
        found
    });

    // A line must not be shown as removed and added again, unless it can be seen why.
    let mut shown = Vec::from_iter(old.iter().map(|&line| Cow::from(line)));
    let pairs = fill_gaps(&pairs, lengths, |removed, added| {
        let mut found = align(&old[removed.clone()], &new[added]);
        found.retain(|&(index, _)| {
            let index = removed.start + index;
            shown[index] = (renaming.apply(old[index], olds.names(index), &news)).into();
            shown[index] == old[index]
        });
        found
    });
    (shown, pairs)
}

fn is_label(line: &str) -> bool {
    line.ends_with(':')
}

/// The shapes. Those of labels are all alike, so each comes with the start of its block.
fn keys(lines: &[&str], shapes: &[u32]) -> Vec<(u32, Option<u32>)> {
    let key = |(index, &line): (usize, &&str)| match is_label(line) {
        true => (shapes[index], shapes.get(index + 1).copied()),
        false => (shapes[index], None),
    };
    lines.iter().enumerate().map(key).collect()
}

/// A value or block, as an index into [`Side::spellings`].
type Name = usize;

/// The lines of one text.
#[derive(Default)]
struct Side<'a> {
    /// The shapes of all lines, end to end.
    shapes: String,
    /// The names in all lines, end to end.
    names: Vec<Name>,
    /// Where each line starts in those two, and then where they end.
    starts: Vec<(usize, usize)>,
    spellings: Vec<&'a str>,
}

impl<'a> Side<'a> {
    fn of(lines: &[&'a str]) -> Self {
        let mut side = Side::default();
        let mut known = FxHashMap::with_capacity_and_hasher(lines.len(), Default::default());
        let mut function = 0;
        for &line in lines {
            function += usize::from(line.is_empty() || line == "}");
            side.starts.push((side.shapes.len(), side.names.len()));
            replace_names(line, &mut side.shapes, |word| {
                let name = known.entry((function, word)).or_insert_with(|| {
                    side.spellings.push(word);
                    side.spellings.len() - 1
                });
                side.names.push(*name);
                shape_of(word)
            });
        }
        side.starts.push((side.shapes.len(), side.names.len()));
        side
    }

    /// A number for each line, which it shares with just the lines of the same shape.
    fn shapes<'s>(&'s self, numbers: &mut FxHashMap<&'s str, u32>) -> Vec<u32> {
        let number = |pair: &[(usize, usize)]| {
            let (shape, next) = (&self.shapes[pair[0].0..pair[1].0], numbers.len());
            *numbers.entry(shape).or_insert(next as u32)
        };
        self.starts.windows(2).map(number).collect()
    }

    fn names(&self, index: usize) -> &[Name] {
        &self.names[self.starts[index].1..self.starts[index + 1].1]
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'%' | b'.' | b'_' | b'@' | b'$' | 0x80..)
}

/// The first word at or after `from`. Strings are data, whatever they look like.
fn next_word(line: &[u8], from: usize) -> Option<Range<usize>> {
    let start = (from..line.len()).find(|&at| is_in_word(line[at]) || line[at] == b'"')?;
    let end = (start..line.len()).find(|&at| !is_in_word(line[at]));
    (line[start] != b'"').then(|| start..end.unwrap_or(line.len()))
}

/// Whether `word` is such as `%7`, `%sum.2`, `b3` or `v12`.
fn is_name(word: &[u8]) -> bool {
    match word {
        [b'b' | b'v', digits @ ..] => !digits.is_empty() && digits.iter().all(u8::is_ascii_digit),
        _ => word[0] == b'%',
    }
}

fn shape_of(name: &str) -> &str {
    match name.bytes().skip(1).all(|byte| byte.is_ascii_digit()) {
        true => &name[..1],
        false => &name[..(name.bytes().position(|byte| byte == b'.')).unwrap_or(name.len())],
    }
}

/// Adds `line` to `out`, with another spelling for each name.
fn replace_names<'a>(line: &'a str, out: &mut String, mut replace: impl FnMut(&'a str) -> &'a str) {
    let (mut copied, mut searched) = (0, 0);
    while let Some(word) = next_word(line.as_bytes(), searched) {
        searched = word.end;
        if is_name(&line.as_bytes()[word.clone()]) {
            out.push_str(&line[copied..word.start]);
            out.push_str(replace(&line[word]));
            copied = searched;
        }
    }
    out.push_str(&line[copied..]);
}

/// A one-to-one map from the old names to the new.
struct Renaming {
    forwards: Vec<Option<Name>>,
    /// For each new name, whether an old one maps to it.
    is_taken: Vec<bool>,
}

impl Renaming {
    /// Whether one line's names are the other's renamed. Those that are new to the map join it.
    fn admits(&mut self, old: &[Name], new: &[Name]) -> bool {
        let mut fits = true;
        for (&old, &new) in old.iter().zip(new) {
            if self.forwards[old].is_none() && !self.is_taken[new] {
                (self.forwards[old], self.is_taken[new]) = (Some(new), true);
            }
            fits &= self.forwards[old] == Some(new);
        }
        fits
    }

    /// An old line with these names in the new numbering, as far as they are still there.
    fn apply<'a>(&self, line: &'a str, names: &[Name], new: &Side<'a>) -> String {
        let (mut renamed, mut names) = (String::new(), names.iter());
        replace_names(line, &mut renamed, |word| {
            let name = names.next().and_then(|&name| self.forwards[name]);
            name.map_or(word, |name| new.spellings[name])
        });
        renamed
    }
}
