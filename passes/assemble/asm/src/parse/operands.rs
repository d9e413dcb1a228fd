//! A cursor over one statement, with the words, numbers and strings of GNU syntax.

use std::borrow::Cow;

use callpipe_core::Name;

use super::scope::Scope;
use super::statements::comment_end;
use crate::{Chunk, Mode};

/// What is wrong with a statement, and where.
#[derive(Debug)]
pub struct SyntaxError {
    /// The position in the text.
    pub position: usize,
    /// What is wrong.
    pub message: Cow<'static, str>,
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Name,
    /// A blank, or the `/` that may start a comment.
    Blank,
    Other,
}

static BYTES: [Byte; 256] = {
    let mut table = [Byte::Name; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'.' | b'$' => Byte::Name,
            b' ' | b'\t' | b'\r' | b'\x0c' | b'/' => Byte::Blank,
            _ => Byte::Other,
        };
        byte += 1;
    }
    table
};

/// Whether a symbol's name may hold this byte without quotes.
#[inline]
pub(crate) fn is_name_byte(byte: u8) -> bool {
    BYTES[usize::from(byte)] == Byte::Name
}

/// The word at the start of `text`.
#[inline]
pub(super) fn leading_word(text: &[u8]) -> &[u8] {
    &text[..text
        .iter()
        .position(|&byte| !is_name_byte(byte))
        .unwrap_or(text.len())]
}

/// The rest of a statement. Blanks are skipped after each token, so the cursor is always at one.
pub struct Operands<'a> {
    /// The text up to the end of the statement.
    text: &'a [u8],
    position: usize,
    pub(super) scope: &'a mut Scope,
}

impl<'a> Operands<'a> {
    #[inline]
    pub(super) fn new(text: &'a [u8], position: usize, scope: &'a mut Scope) -> Operands<'a> {
        let mut operands = Operands {
            text,
            position,
            scope,
        };
        operands.advance(0);
        operands
    }

    /// The chunk that statements are added to.
    pub fn chunk(&mut self) -> &mut Chunk {
        &mut self.scope.chunk
    }

    /// The mode for the following instructions, which a directive may change.
    pub fn mode(&mut self) -> &mut Mode {
        &mut self.scope.mode
    }

    /// The modes that directives have saved.
    pub fn saved_modes(&mut self) -> &mut Vec<Mode> {
        &mut self.scope.saved_modes
    }

    /// The current position.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// Goes back to an earlier position.
    #[inline]
    pub fn rewind(&mut self, position: usize) {
        self.position = position;
    }

    /// The text that is left.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.position..]
    }

    /// Takes the text that is left.
    pub fn take_rest(&mut self) -> &'a [u8] {
        let rest = self.rest();
        self.position = self.text.len();
        rest.trim_ascii_end()
    }

    /// The next byte.
    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.text.get(self.position).copied()
    }

    /// Moves past a token of that length and the blanks after it.
    #[inline]
    pub fn advance(&mut self, length: usize) {
        self.position += length;
        while let Some(byte) = self.peek()
            && BYTES[usize::from(byte)] == Byte::Blank
        {
            if byte != b'/' {
                self.position += 1;
            } else if !self.skip_comment() {
                return;
            }
        }
    }

    #[cold]
    fn skip_comment(&mut self) -> bool {
        let end = self
            .rest()
            .starts_with(b"/*")
            .then(|| comment_end(self.text, self.position))
            .flatten();
        end.inspect(|&end| self.position = end).is_some()
    }

    /// An error at the current position.
    #[inline]
    pub fn error(&self, message: impl Into<Cow<'static, str>>) -> SyntaxError {
        self.error_at(self.position, message)
    }

    /// An error at an earlier position.
    #[inline]
    pub fn error_at(&self, position: usize, message: impl Into<Cow<'static, str>>) -> SyntaxError {
        SyntaxError {
            position,
            message: message.into(),
        }
    }

    /// Takes the byte if it is next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        if is_next {
            self.advance(1);
        }
        is_next
    }

    /// Takes the byte, which must be next.
    #[inline]
    pub fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.error(format!("expected `{}`", byte as char)))
        }
    }

    /// Checks that nothing is left.
    #[inline]
    pub fn expect_end(&self) -> Parsed<()> {
        match self.rest() {
            [] => Ok(()),
            [b'/', b'*', ..] => Err(self.error("this comment is never closed")),
            _ => Err(self.error("expected the end of the statement")),
        }
    }

    /// The letters, digits, `_`, `.` and `$` that are next, without taking them.
    #[inline]
    pub fn peek_word(&self) -> &'a [u8] {
        leading_word(self.rest())
    }

    /// Takes a word, which is empty if something else is next.
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        let word = self.peek_word();
        self.advance(word.len());
        word
    }

    /// Takes the next word if `lookup` knows it.
    #[inline]
    pub fn keyword<T>(&mut self, lookup: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let word = self.peek_word();
        let found = lookup(word)?;
        self.advance(word.len());
        Some(found)
    }

    pub(super) fn intern(&self, bytes: &[u8]) -> Parsed<Name> {
        let name = str::from_utf8(bytes)
            .ok()
            .filter(|name| !name.is_empty() && name.bytes().all(|byte| byte != 0));
        name.map(Name::new)
            .ok_or_else(|| self.error("a name must be UTF-8 text without null characters"))
    }

    /// Takes a symbol's name, which may be in quotes.
    pub(super) fn name(&mut self) -> Parsed<Name> {
        match self.peek() {
            Some(b'"') => {
                let name = self.string()?;
                self.intern(&name)
            }
            Some(first) if is_name_byte(first) && !first.is_ascii_digit() => {
                let word = self.word();
                self.intern(word)
            }
            _ => Err(self.error("expected a name")),
        }
    }

    /// Takes a string in quotes, and gives its bytes with escapes replaced.
    pub fn string(&mut self) -> Parsed<Vec<u8>> {
        let start = self.position;
        if self.peek() != Some(b'"') {
            return Err(self.error("expected a string in quotes"));
        }
        self.position += 1;
        let mut bytes = Vec::with_capacity(self.rest().len().min(256));
        while self.peek() != Some(b'"') {
            bytes.push(
                self.character()
                    .ok_or_else(|| self.error_at(start, "this string is never closed"))?,
            );
        }
        self.advance(1);
        Ok(bytes)
    }

    /// Takes one byte or escape sequence of a string or character constant.
    pub(super) fn character(&mut self) -> Option<u8> {
        let number = |digits: &[u8], radix: u32, limit: usize| {
            let digits = digits
                .iter()
                .take(limit)
                .map_while(|&digit| (digit as char).to_digit(radix));
            digits.fold((0u8, 0), |(value, count), digit| {
                (value.wrapping_mul(radix as u8) | digit as u8, count + 1)
            })
        };
        let (byte, length) = match *self.rest() {
            [] | [b'\\'] => return None,
            [b'\\', b'0'..=b'7', ..] => {
                let (byte, count) = number(&self.rest()[1..], 8, 3);
                (byte, 1 + count)
            }
            [b'\\', b'x' | b'X', ref digits @ ..] => {
                let (byte, count) = number(digits, 16, usize::MAX);
                (byte, 2 + count)
            }
            [b'\\', letter, ..] => {
                let control = b"btnvfr".iter().position(|&known| known == letter);
                (control.map_or(letter, |index| 8 + index as u8), 2)
            }
            [byte, ..] => (byte, 1),
        };
        self.position += length;
        Some(byte)
    }
}
