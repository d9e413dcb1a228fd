//! The text form of an artifact with its marks, and the functions in it.

use std::ops::Range;

use callpipe_core::{AnyArtifact, Origin, Printer, Session};

/// What an artifact printed.
#[derive(Default)]
pub struct Text {
    bytes: Vec<u8>,
    marks: Vec<(usize, Origin)>,
    /// The offset after each line.
    ends: Vec<usize>,
    pieces: Vec<Piece>,
}

/// A stretch of whole lines.
pub struct Piece {
    /// The function that it is, if it is one.
    pub function: Option<String>,
    pub rows: Range<usize>,
}

/// The name in a line such as `internal function @f(i32 %1) {` or `function f {`.
fn function_opened_by(line: &[u8]) -> Option<String> {
    let line = str::from_utf8(line.strip_suffix(b" {\n")?).ok()?;
    let (_, rest) = line.split_once("function ")?;
    let name = rest.trim_start_matches('@').split(['(', ' ']).next()?;
    (!line.starts_with(' ')).then(|| name.into())
}

impl Text {
    /// The view of `artifact` that people get, followed by `postscript`.
    pub fn of(artifact: &AnyArtifact, postscript: &str, session: &Session) -> Self {
        let mut out = Printer::view(session);
        artifact.print(&mut out);
        out.write_bytes(postscript.as_bytes());
        Self {
            marks: out.marks().to_vec(),
            ..Self::plain(out.into_bytes())
        }
    }

    /// A source file, which needs no marks.
    pub fn plain(bytes: Vec<u8>) -> Self {
        let mut ends = Vec::from_iter(memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1));
        if ends.last().copied().unwrap_or(0) < bytes.len() {
            ends.push(bytes.len());
        }
        let (mut pieces, mut is_closed, mut start) = (Vec::<Piece>::new(), true, 0);
        for (row, &end) in ends.iter().enumerate() {
            let line = &bytes[std::mem::replace(&mut start, end)..end];
            let function = function_opened_by(line);
            match pieces.last_mut() {
                Some(last) if !is_closed && function.is_none() => last.rows.end += 1,
                _ => pieces.push(Piece {
                    function,
                    rows: row..row + 1,
                }),
            }
            is_closed = line == b"}\n" && pieces.last().is_some_and(|it| it.function.is_some());
        }
        Self {
            bytes,
            marks: Vec::new(),
            ends,
            pieces,
        }
    }

    /// This text with some functions as they are in `fresh`, which also gives all that comes before
    /// the first. `is_fresh` says which. `None` if the two do not have those functions.
    pub fn with_functions_of(&self, fresh: &Text, is_fresh: &[bool]) -> Option<Text> {
        let count = |text: &Text| {
            text.pieces
                .iter()
                .filter(|it| it.function.is_some())
                .count()
        };
        let wanted = is_fresh.iter().filter(|&&is_fresh| is_fresh).count();
        if count(self) != is_fresh.len() || count(fresh) != wanted {
            return None;
        }
        let mut functions = fresh.pieces.iter().filter(|it| it.function.is_some());
        let mut is_fresh = is_fresh.iter();
        let (mut bytes, mut marks) = (Vec::with_capacity(self.bytes.len()), Vec::new());
        for (position, old) in self.pieces.iter().enumerate() {
            let (text, piece) = match old.function {
                Some(_) if *is_fresh.next()? => (fresh, functions.next()?),
                None if position == 0 => (fresh, fresh.pieces.first()?),
                _ => (self, old),
            };
            let [start, end] = [piece.rows.start, piece.rows.end].map(|row| text.start_of(row));
            let first = text.marks.partition_point(|mark| mark.0 < start);
            let own = text.marks[first..].iter().take_while(|mark| mark.0 < end);
            marks.extend(own.map(|&(at, origin)| (at - start + bytes.len(), origin)));
            bytes.extend_from_slice(&text.bytes[start..end]);
        }
        Some(Text {
            marks,
            ..Text::plain(bytes)
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn row_count(&self) -> usize {
        self.ends.len()
    }

    fn start_of(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |above| self.ends[above])
    }

    /// Some lines, with their endings.
    pub fn lines(&self, rows: &Range<usize>) -> &[u8] {
        &self.bytes[self.start_of(rows.start)..self.start_of(rows.end)]
    }

    /// A line without its ending.
    pub fn line(&self, row: usize) -> &[u8] {
        let bytes = self.lines(&(row..row + 1));
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        bytes.strip_suffix(b"\r").unwrap_or(bytes)
    }

    /// All of the text: each function in braces, and what lies between them.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub fn marks(&self) -> Marks<'_> {
        Marks {
            text: self,
            next_row: 0,
            next_mark: 0,
        }
    }
}

/// Finds the marks of lines, at once if the lines are asked for in order.
pub struct Marks<'a> {
    text: &'a Text,
    next_row: usize,
    next_mark: usize,
}

impl<'a> Marks<'a> {
    /// The marks that apply to a line, each with the offset in it at which it starts to.
    pub fn of(&mut self, row: usize) -> impl Iterator<Item = (usize, Origin)> + use<'a> {
        let Text { bytes, marks, .. } = self.text;
        let (start, end) = (self.text.start_of(row), self.text.ends[row]);
        let first = match row == self.next_row {
            true => self.next_mark,
            false => marks.partition_point(|mark| mark.0 < start),
        };
        let count = marks[first..].iter().take_while(|it| it.0 < end).count();
        (self.next_row, self.next_mark) = (row + 1, first + count);
        let own = &marks[first..first + count];
        // A mark lasts until the next, but a printer does not bother to end one before a label.
        let head = bytes[start..own.first().map_or(end, |mark| mark.0)].trim_ascii();
        let goes_on = !(head.is_empty() || head.ends_with(b":") || head.starts_with(b"#"));
        let carried = match marks[..first].last() {
            Some(&(_, origin)) if goes_on => Some((0, origin)),
            _ => None,
        };
        let own = own.iter().map(move |&(at, origin)| (at - start, origin));
        carried.into_iter().chain(own)
    }

    /// The origin of a line as a whole.
    pub fn origin_of(&mut self, row: usize) -> Origin {
        self.of(row).last().map_or(Origin::NONE, |mark| mark.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_functions_and_the_rest() {
        let text = Text::plain(
            "function @g\n\ninternal function @f(i32 %1) {\n  return\n}\nfunction h {\n}\nend"
                .into(),
        );
        let pieces = text.pieces().iter();
        let pieces = Vec::from_iter(pieces.map(|it| (it.function.as_deref(), it.rows.len())));
        assert_eq!(
            pieces,
            [(None, 2), (Some("f"), 3), (Some("h"), 2), (None, 1)]
        );
    }
}
