//! Unified diffs of text forms.
//!
//! Printers number values and blocks in order, so one removed instruction renames everything after
//! it. To show only the real change, lines are matched with their numbers hidden, and a matched
//! pair counts as equal if it fits one renaming for the whole function.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

const CONTEXT_LINES: usize = 3;

/// After this, the diff is still right but may be longer than it need be.
const PATIENCE: Duration = Duration::from_secs(5);

const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";
const CYAN: &str = "\x1b[36m";
const BOLD: &str = "\x1b[1m";

fn paint(line: &str, style: &str, colour: bool) -> String {
    if colour {
        format!("{style}{line}\x1b[0m\n")
    } else {
        format!("{line}\n")
    }
}

/// A line that stands out above a diff.
pub fn heading(title: &str, colour: bool) -> String {
    paint(&format!("==> {title} <=="), BOLD, colour)
}

/// The hunks in which two texts differ.
pub fn exact(old: &str, new: &str, colour: bool) -> String {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    hunks(compare(&old, &new), &old, &new, colour)
}

/// The hunks in which two texts differ by more than the numbering of values and blocks.
pub fn ignoring_numbering(old: &str, new: &str, colour: bool) -> String {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    hunks(compare_ignoring_numbering(&old, &new), &old, &new, colour)
}

/// The edits behind [`ignoring_numbering`], for showing in another way.
pub fn compare_ignoring_numbering(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let shapes = |lines: &[&str]| {
        lines
            .iter()
            .map(|line| split_names(line).0)
            .collect::<Vec<_>>()
    };
    let mut renaming = Renaming::default();
    let mut operations: Vec<DiffOp> = Vec::new();
    for operation in compare(&shapes(old), &shapes(new)) {
        let (DiffTag::Equal, olds, news) = operation.as_tag_tuple() else {
            operations.push(operation);
            continue;
        };
        for (old_index, new_index) in olds.zip(news) {
            match (
                renaming.admits(old[old_index], new[new_index]),
                operations.last_mut(),
            ) {
                (true, Some(DiffOp::Equal { len, .. })) => *len += 1,
                (true, _) => operations.push(DiffOp::Equal {
                    old_index,
                    new_index,
                    len: 1,
                }),
                (false, _) => operations.push(DiffOp::Replace {
                    old_index,
                    old_len: 1,
                    new_index,
                    new_len: 1,
                }),
            }
        }
    }
    operations
}

/// The shorter of [`exact`] and [`ignoring_numbering`]. Where two edges change places, the first
/// shows the branch, and the second only the labels.
pub fn shortest(old: &str, new: &str, colour: bool) -> String {
    let (exact, loose) = (
        exact(old, new, colour),
        ignoring_numbering(old, new, colour),
    );
    std::cmp::min_by_key(exact, loose, |text| text.lines().count())
}

fn compare<T: Ord + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    capture_diff_slices_deadline(
        Algorithm::Patience,
        old,
        new,
        Some(Instant::now() + PATIENCE),
    )
}

/// The line without the numbers of names such as `%7`, `%sum.2`, `b3` and `v12`, and those names.
fn split_names(line: &str) -> (String, Vec<&str>) {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "%._@$".contains(letter);
    let (mut shape, mut names) = (String::new(), Vec::new());
    // Strings are data, whatever they look like.
    let (code, string) = line.split_at(line.find('"').unwrap_or(line.len()));
    for piece in code.split_inclusive(|letter| !is_in_word(letter)) {
        let word = piece.trim_end_matches(|letter| !is_in_word(letter));
        let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        if word.starts_with('%') {
            names.push(word);
            shape += if stem == "%" {
                stem
            } else {
                word.split('.').next().unwrap_or(word)
            };
        } else if stem != word && matches!(stem, "b" | "v") {
            names.push(word);
            shape += stem;
        } else {
            shape += word;
        }
        shape += &piece[word.len()..];
    }
    (shape + string, names)
}

/// A one-to-one map between the names of the old function and those of the new.
#[derive(Default)]
struct Renaming<'a> {
    forwards: FxHashMap<&'a str, &'a str>,
    backwards: FxHashMap<&'a str, &'a str>,
}

impl<'a> Renaming<'a> {
    /// Whether one line is the other renamed. Names that are new to the map join it.
    fn admits(&mut self, old: &'a str, new: &'a str) -> bool {
        if old.is_empty() || old == "}" {
            *self = Self::default();
        }
        let mut fits = true;
        for (old, new) in split_names(old).1.into_iter().zip(split_names(new).1) {
            match (self.forwards.get(old), self.backwards.get(new)) {
                (None, None) => {
                    self.forwards.insert(old, new);
                    self.backwards.insert(new, old);
                }
                (known, _) => fits &= known == Some(&new),
            }
        }
        fits
    }
}

fn hunks(operations: Vec<DiffOp>, old: &[&str], new: &[&str], colour: bool) -> String {
    let mut text = String::new();
    let (mut function, mut searched) = ("", 0);
    for hunk in group_diff_ops(operations, CONTEXT_LINES) {
        // As `diff -p` does, say which function the hunk is in.
        let start = hunk[0].new_range().start.max(searched);
        function = new[searched..start]
            .iter()
            .rfind(|line| line.ends_with('{'))
            .unwrap_or(&function);
        searched = start;
        let function = if new.get(start).is_some_and(|line| line.ends_with('{')) {
            ""
        } else {
            function
        };
        let header = format!(
            "{} {function}",
            similar::udiff::UnifiedHunkHeader::new(&hunk)
        );
        text += &paint(header.trim_end(), CYAN, colour);
        for (tag, olds, news) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                text.extend(new[news].iter().map(|line| format!(" {line}\n")));
            } else {
                text.extend(
                    old[olds]
                        .iter()
                        .map(|line| paint(&format!("-{line}"), RED, colour)),
                );
                text.extend(
                    new[news]
                        .iter()
                        .map(|line| paint(&format!("+{line}"), GREEN, colour)),
                );
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed_lines(old: &str, new: &str) -> Vec<String> {
        let diff = ignoring_numbering(old, new, false);
        diff.lines()
            .filter(|line| line.starts_with(['+', '-']))
            .map(String::from)
            .collect()
    }

    #[test]
    fn renumbering_is_no_change() {
        let old = "%1 = mul %x, %x\n%2 = add %x, 1\njump b2(%2)\nb2(%i.3):\n";
        let new = "%1 = add %x, 1\njump b1(%1)\nb1(%i):\n";
        assert_eq!(changed_lines(old, new), ["-%1 = mul %x, %x"]);
    }

    #[test]
    fn another_operand_is_a_change() {
        let old = "%1 = load %p\n%2 = neg %1\n%3 = sub %1, %2\ndata \"b1\"\n";
        let new = "%1 = load %p\n%2 = neg %1\n%3 = sub %2, %1\ndata \"b2\"\n";
        assert_eq!(
            changed_lines(old, new),
            [
                "-%3 = sub %1, %2",
                "+%3 = sub %2, %1",
                "-data \"b1\"",
                "+data \"b2\""
            ]
        );
    }
}
