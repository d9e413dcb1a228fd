//! Cuts assembly text into statements.
//!
//! A statement ends at a line end, a `;` or a comment that starts with `#` or `//`, except within
//! a string, a character constant or a `/* */` comment.

use std::ops::Range;

use callpipe_core::scan::length_before;

/// Whether the byte needs a second look.
#[inline(always)]
fn is_special(byte: u8) -> bool {
    let specials = b"\n;#/\"'".iter();
    specials.fold(false, |found, &special| found | (byte == special))
}

/// The position after the `/* */` comment that starts at `start`, or `None` if it never ends.
pub(super) fn comment_end(text: &[u8], start: usize) -> Option<usize> {
    memchr::memmem::find(&text[start + 2..], b"*/").map(|found| start + found + 4)
}

/// The position after the string that starts at `start`, or that of the line end if it is open.
pub(super) fn string_end(text: &[u8], start: usize) -> usize {
    let mut position = start + 1;
    loop {
        match text.get(position) {
            None | Some(b'\n') => return position.min(text.len()),
            Some(b'"') => return position + 1,
            Some(b'\\') => position += 2,
            Some(_) => position += 1,
        }
    }
}

/// The position after the character constant at `start`, whose closing quote is optional.
pub(super) fn character_end(text: &[u8], start: usize) -> usize {
    let end = match text.get(start + 1) {
        None | Some(b'\n') => return start + 1,
        Some(b'\\') => (start + 3).min(text.len()),
        Some(_) => start + 2,
    };
    end + usize::from(text.get(end) == Some(&b'\''))
}

/// The ranges of a statement that lie outside its strings, character constants and comments.
pub(super) fn code_ranges(text: &[u8], statement: Range<usize>) -> Vec<Range<usize>> {
    let (mut ranges, mut start, mut position) = (Vec::new(), statement.start, statement.start);
    while position < statement.end {
        let end = match text[position..] {
            [b'"', ..] => string_end(text, position),
            [b'\'', ..] => character_end(text, position),
            [b'/', b'*', ..] => comment_end(text, position).unwrap_or(text.len()),
            _ => {
                position += 1;
                continue;
            }
        };
        ranges.push(start..position);
        (start, position) = (end, end);
    }
    ranges.push(start.min(statement.end)..statement.end);
    ranges
}

/// The ranges of the statements of a text, some of them empty.
pub(super) struct Statements<'a> {
    pub text: &'a [u8],
    pub position: usize,
}

impl Iterator for Statements<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        let (text, start) = (self.text, self.position);
        if start >= text.len() {
            return None;
        }
        let mut end = start;
        loop {
            end += length_before(&text[end..], is_special);
            if text.get(end) == Some(&b'\n') {
                self.position = end + 1;
                return Some(start..end);
            }
            match text[end..] {
                [b'"', ..] => end = string_end(text, end),
                [b'\'', ..] => end = character_end(text, end),
                [b'/', b'*', ..] => end = comment_end(text, end).unwrap_or(text.len()),
                [b'#', ..] | [b'/', b'/', ..] => {
                    self.position = memchr::memchr(b'\n', &text[end..])
                        .map_or(text.len(), |found| end + found + 1);
                    return Some(start..end);
                }
                [b'/', ..] => end += 1,
                _ => {
                    self.position = end + 1;
                    return Some(start..end);
                }
            }
        }
    }
}
