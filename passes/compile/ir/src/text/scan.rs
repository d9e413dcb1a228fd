//! Splits IR text into tokens.
//!
//! A token is one mark of punctuation, or a *word*: everything up to the next blank or mark, with
//! quoted parts taken whole. So `%x`, `-1.5e-3`, `7:i64` and `@"a b"+8` are single words.

use std::str::FromStr;

use callpipe_core::{Error, Origin, Result, SourceFile};
use serde::de::DeserializeOwned;

use super::literal::unquote;

pub struct Scanner<'a> {
    file: &'a SourceFile,
    /// The current token is `start..end`, and is empty at the end of the file.
    start: usize,
    end: usize,
    starts_line: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a SourceFile) -> Self {
        let mut scanner = Self {
            file,
            start: 0,
            end: 0,
            starts_line: true,
        };
        scanner.advance();
        scanner
    }

    /// Moves to the next token, past blanks and `;` comments.
    pub fn advance(&mut self) {
        let bytes = self.file.bytes();
        let mut at = self.end;
        let mut in_comment = false;
        self.starts_line = false;
        while let Some(&byte) = bytes
            .get(at)
            .filter(|&&byte| in_comment || byte == b';' || byte.is_ascii_whitespace())
        {
            in_comment = (in_comment || byte == b';') && byte != b'\n';
            self.starts_line |= byte == b'\n';
            at += 1;
        }
        self.start = at;
        let is_number = bytes
            .get(at)
            .is_some_and(|first| first.is_ascii_digit() || *first == b'-')
            || [&b"undef:"[..], b"inf:"]
                .iter()
                .any(|word| bytes[at..].starts_with(word));
        let mut in_quotes = false;
        while let Some(&byte) = bytes.get(at) {
            let is_mark = b"(){}[],=;".contains(&byte) || (byte == b':' && !is_number);
            if byte == b'\n' || !in_quotes && (is_mark || byte.is_ascii_whitespace()) {
                at += usize::from(at == self.start);
                break;
            }
            in_quotes ^= byte == b'"';
            at += if in_quotes && byte == b'\\' { 2 } else { 1 };
        }
        self.end = at.min(bytes.len());
    }

    /// The current token. One that is not UTF-8 matches nothing.
    pub fn peek(&self) -> &'a str {
        std::str::from_utf8(&self.file.bytes()[self.start..self.end]).unwrap_or("\u{FFFD}")
    }

    /// Whether the current token is on the same line as the one before.
    pub fn is_on_same_line(&self) -> bool {
        !self.starts_line && !self.peek().is_empty()
    }

    pub fn origin(&self) -> Origin {
        self.file.origin(self.start)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = if self.peek().is_empty() {
            "the end of the file".into()
        } else {
            format!("`{}`", self.peek())
        };
        Error::at(self.origin(), format!("expected {what}, found {found}"))
    }

    /// Takes the current token if `read` makes something of it.
    pub fn accept<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        read(self.peek()).inspect(|_| self.advance())
    }

    pub fn require<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.accept(read).ok_or_else(|| self.expected(what))
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.accept(|found| (found == token).then_some(()))
            .is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{token}`")))
        }
    }

    /// A word whose first character satisfies `starts`.
    pub fn word(&mut self, what: &str, starts: impl Fn(char) -> bool) -> Result<String> {
        self.require(what, |word| word.starts_with(starts).then(|| word.into()))
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        self.require("a number in range", |word| word.parse().ok())
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        self.require("a string", |word| {
            unquote(word.strip_prefix('"')?.strip_suffix('"')?.as_bytes())
        })
    }

    pub fn string(&mut self) -> Result<String> {
        self.bytes()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A JSON value, which has its own tokens.
    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let rest = &self.file.bytes()[self.start..];
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
        let value = values.next().ok_or_else(|| self.expected("a JSON value"))?;
        let value =
            value.map_err(|why| Error::at(self.origin(), format!("in this JSON: {why}")))?;
        self.end = self.start + values.byte_offset();
        self.advance();
        Ok(value)
    }

    /// Items with commas between them, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}
