//! Unified diffs of text forms.

mod align;
mod renaming;

use std::borrow::Cow;

use similar::{DiffOp, DiffTag, group_diff_ops};

use align::{Pair, align};

const CONTEXT_LINES: usize = 3;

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

/// The edits that turn one list of lines into another.
pub struct Edits<'a> {
    /// The old lines, as they should be shown.
    pub old: Vec<Cow<'a, str>>,
    /// Each group of nearby changes, with the lines around them.
    pub hunks: Vec<Vec<DiffOp>>,
}

impl<'a> Edits<'a> {
    /// Those that are more than a new numbering of values and blocks.
    pub fn ignoring_numbering(old: &[&'a str], new: &[&'a str]) -> Self {
        let (old, pairs) = renaming::pair_lines(old, new);
        Self::around(&pairs, old, new.len())
    }

    fn exact(old: &[&'a str], new: &[&'a str]) -> Self {
        let shown = old.iter().map(|&line| line.into()).collect();
        Self::around(&align(old, new), shown, new.len())
    }

    /// Those that keep just the lines of `pairs`.
    fn around(pairs: &[Pair], old: Vec<Cow<'a, str>>, new_count: usize) -> Self {
        let mut operations = Vec::new();
        for (olds, news) in align::gaps(pairs, (old.len(), new_count)) {
            if !olds.is_empty() || !news.is_empty() {
                operations.push(DiffOp::Replace {
                    old_index: olds.start,
                    old_len: olds.len(),
                    new_index: news.start,
                    new_len: news.len(),
                });
            }
            match operations.last_mut() {
                _ if olds.end == old.len() => {}
                Some(DiffOp::Equal { len, .. }) => *len += 1,
                _ => operations.push(DiffOp::Equal {
                    old_index: olds.end,
                    new_index: news.end,
                    len: 1,
                }),
            }
        }
        let hunks = group_diff_ops(operations, CONTEXT_LINES);
        Self { old, hunks }
    }
}

/// The hunks in which two texts differ.
pub fn exact(old: &str, new: &str, colour: bool) -> String {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    unified(Edits::exact(&old, &new), &new, colour)
}

/// The hunks in which two texts differ by more than the numbering of values and blocks.
pub fn ignoring_numbering(old: &str, new: &str, colour: bool) -> String {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    unified(Edits::ignoring_numbering(&old, &new), &new, colour)
}

/// The shorter of [`exact`] and [`ignoring_numbering`].
pub fn shortest(old: &str, new: &str, colour: bool) -> String {
    let (exact, loose) = (
        exact(old, new, colour),
        ignoring_numbering(old, new, colour),
    );
    std::cmp::min_by_key(exact, loose, |text| text.lines().count())
}

fn unified(Edits { old, hunks }: Edits, new: &[&str], colour: bool) -> String {
    let mut text = String::new();
    let (mut function, mut searched) = ("", 0);
    for hunk in hunks {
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
    fn edges_that_change_places_show_in_the_branch_and_not_in_the_labels() {
        let blocks = "b1:\n  return 1\nb2:\n  return 2\n";
        let [old, new] =
            ["b1, b2", "b2, b1"].map(|edges| format!("  branch %c, {edges}\n{blocks}"));
        assert_eq!(
            changed_lines(&old, &new),
            ["-  branch %c, b1, b2", "+  branch %c, b2, b1"]
        );
    }

    #[test]
    fn a_line_that_reads_the_same_and_means_something_else_is_respelled() {
        let old = "%1 = neg %x\n%2 = not %x\n%3 = clz %x\nreturn %2\n";
        let new = "%1 = not %x\n%2 = clz %x\nreturn %2\n";
        assert_eq!(
            changed_lines(old, new),
            ["-%1 = neg %x", "-return %1", "+return %2"]
        );
    }

    #[test]
    fn another_operand_is_a_change() {
        let old = "%1 = load %p\n%2 = neg %1\n%3 = sub %1, %2\ndata \"b1\"\n";
        let new = "%1 = load %p\n%2 = neg %1\n%3 = sub %2, %1\ndata \"b2\"\n";
        assert_eq!(
            changed_lines(old, new),
            [
                "-%3 = sub %1, %2",
                "-data \"b1\"",
                "+%3 = sub %2, %1",
                "+data \"b2\""
            ]
        );
    }
}
