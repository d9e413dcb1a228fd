//! The text form of an artifact with its marks, and the functions in it.

use std::borrow::Cow;
use std::ops::Range;

use callpipe_core::{AnyArtifact, Origin, Printer, Session};

/// What an artifact printed.
#[derive(Default)]
pub struct Text {
    pub bytes: Vec<u8>,
    marks: Vec<(usize, Origin)>,
}

/// A stretch of whole lines.
pub struct Piece {
    /// The function that it is, if it is one.
    pub function: Option<String>,
    pub bytes: Range<usize>,
}

/// The name in a line such as `internal function @f(i32 %1) {` or `function f {`.
fn function_opened_by(line: &[u8]) -> Option<String> {
    let line = str::from_utf8(line.strip_suffix(b" {\n")?).ok()?;
    let (_, rest) = line.split_once("function ")?;
    let name = rest.trim_start_matches('@').split(['(', ' ']).next()?;
    (!line.starts_with(' ')).then(|| name.into())
}

impl Text {
    /// The view of `artifact` that people get.
    pub fn of(artifact: &AnyArtifact, session: &Session) -> Self {
        let mut out = Printer::view(session);
        artifact.print(&mut out);
        Self {
            marks: out.marks().to_vec(),
            bytes: out.into_bytes(),
        }
    }

    /// A source file, which needs no marks.
    pub fn plain(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.to_vec(),
            marks: Vec::new(),
        }
    }

    /// The lines within `range`, each with its ending.
    pub fn lines(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let lines = self.bytes[range.clone()].split_inclusive(|&byte| byte == b'\n');
        lines.scan(range.start, |start, line| {
            *start += line.len();
            Some(*start - line.len()..*start)
        })
    }

    /// A part of a line, without the line's ending.
    pub fn show(&self, range: Range<usize>) -> Cow<'_, str> {
        let bytes = &self.bytes[range];
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        String::from_utf8_lossy(bytes.strip_suffix(b"\r").unwrap_or(bytes))
    }

    /// The marks that apply to a line, each with the offset at which it starts to.
    pub fn marks_of(&self, line: Range<usize>) -> impl Iterator<Item = (usize, Origin)> {
        let [first, end] =
            [line.start, line.end].map(|at| self.marks.partition_point(|mark| mark.0 < at));
        let own = &self.marks[first..end];
        // A mark lasts until the next, but a printer does not bother to end one before a label.
        let start =
            self.bytes[line.start..own.first().map_or(line.end, |mark| mark.0)].trim_ascii();
        let goes_on = !(start.is_empty() || start.ends_with(b":") || start.starts_with(b"#"));
        let carried = if goes_on {
            self.marks[..first].last()
        } else {
            None
        };
        (carried.map(|&(_, origin)| (line.start, origin)).into_iter()).chain(own.iter().copied())
    }

    /// The origin of a line as a whole.
    pub fn origin_of(&self, line: Range<usize>) -> Origin {
        self.marks_of(line)
            .last()
            .map_or(Origin::NONE, |mark| mark.1)
    }

    /// All of the text: each function in braces, and what lies between them.
    pub fn pieces(&self) -> Vec<Piece> {
        let mut pieces: Vec<Piece> = Vec::new();
        let mut is_closed = true;
        for line in self.lines(0..self.bytes.len()) {
            let bytes = &self.bytes[line.clone()];
            let function = function_opened_by(bytes);
            match pieces.last_mut() {
                Some(last) if !is_closed && function.is_none() => last.bytes.end = line.end,
                _ => pieces.push(Piece {
                    function,
                    bytes: line,
                }),
            }
            is_closed =
                bytes == b"}\n" && pieces.last().is_some_and(|last| last.function.is_some());
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_functions_and_the_rest() {
        let text = Text::plain(
            b"function @g\n\ninternal function @f(i32 %1) {\n  return\n}\nfunction h {\n}\nend",
        );
        let pieces = text.pieces().into_iter();
        let pieces =
            Vec::from_iter(pieces.map(|piece| (piece.function, text.lines(piece.bytes).count())));
        let named = |name: &str| Some(name.to_string());
        assert_eq!(
            pieces,
            [(None, 2), (named("f"), 3), (named("h"), 2), (None, 1)]
        );
    }
}
