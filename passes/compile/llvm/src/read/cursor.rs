//! A place among the tokens, and the smallest steps of parsing.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::OnceLock;

use callpipe_core::{Error, Origin, Result, SourceFile};
use rustc_hash::FxHashMap;

use super::scan::{Kind, Token};
use super::types::Type;

/// How deeply types and constants may nest.
pub const MAX_DEPTH: u32 = 256;

/// A file's tokens, and the definitions that may come after their uses.
pub struct Text<'a> {
    pub file: &'a SourceFile,
    pub tokens: Vec<Token<'a>>,
    /// For each `%name = type`, where the type begins, and the type once something has needed it.
    pub types: FxHashMap<&'a [u8], (usize, OnceLock<Type>)>,
    /// For each `!name = …`, the rest of the line.
    pub metadata: FxHashMap<&'a [u8], &'a str>,
}

impl<'a> Text<'a> {
    pub fn new(file: &'a SourceFile, tokens: Vec<Token<'a>>) -> Self {
        let (mut types, mut metadata) = (FxHashMap::default(), FxHashMap::default());
        for index in 0..tokens.len() {
            match &tokens[index..] {
                [name, equals, word, _, ..]
                    if name.kind == Kind::Local && word.is("type") && equals.is("=") =>
                {
                    types.insert(name.text, (index + 3, OnceLock::new()));
                }
                [line, ..] if line.kind == Kind::MetadataLine => {
                    let line = str::from_utf8(line.text).unwrap_or_default();
                    if let Some((name, rest)) = line.split_once('=') {
                        metadata.insert(name.trim().as_bytes(), rest.trim());
                    }
                }
                _ => {}
            }
        }
        Self {
            file,
            tokens,
            types,
            metadata,
        }
    }

    pub fn cursor(&'a self, position: usize) -> Cursor<'a> {
        Cursor {
            text: self,
            position,
            depth: 0,
        }
    }

    pub fn origin(&self, token: Token) -> Origin {
        self.file.origin(token.offset as usize)
    }
}

/// The error for something that LLVM has and callpipe lacks.
pub fn unsupported(origin: Origin, what: impl Display) -> Error {
    Error::at(origin, format!("{what} is not supported"))
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a Text<'a>,
    pub position: usize,
    depth: u32,
}

impl<'a> Cursor<'a> {
    pub fn peek(&self) -> Token<'a> {
        self.text.tokens[self.position]
    }

    pub fn peek_second(&self) -> Token<'a> {
        let second = self.text.tokens.get(self.position + 1);
        second.copied().unwrap_or(self.peek())
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    pub fn origin(&self) -> Origin {
        self.text.origin(self.peek())
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::at(self.origin(), message)
    }

    pub fn expected(&self, what: &str) -> Error {
        self.error(match self.peek() {
            token if token.kind == Kind::End => format!("expected {what} before the end"),
            token => format!("expected {what}, found `{:.40}`", token.string()),
        })
    }

    /// As [`Cursor::expected`], where a word is most likely a part of LLVM that callpipe lacks.
    pub fn unknown(&self, what: &str) -> Error {
        match self.peek().word() {
            word if word.starts_with(char::is_alphabetic) => {
                unsupported(self.origin(), format_args!("`{word:.40}`, as {what},"))
            }
            _ => self.expected(what),
        }
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_there = self.peek().is(text);
        self.position += usize::from(is_there);
        is_there
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        match self.eat(text) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{text}`"))),
        }
    }

    pub fn take(&mut self, kind: Kind, what: &str) -> Result<Token<'a>> {
        match self.peek().kind == kind {
            true => Ok(self.advance()),
            false => Err(self.expected(what)),
        }
    }

    pub fn number<N: FromStr>(&mut self) -> Result<N> {
        let number = self.peek().word().parse();
        let number = number.map_err(|_| self.expected("a number in range"))?;
        self.advance();
        Ok(number)
    }

    /// The number after `align`.
    pub fn alignment(&mut self) -> Result<u32> {
        let origin = self.origin();
        match self.number::<u32>()? {
            bytes if bytes.is_power_of_two() => Ok(bytes),
            _ => Err(Error::at(origin, "an alignment is a power of two")),
        }
    }

    /// Takes a comma, unless what follows it is an alignment or metadata.
    pub fn eat_comma_before_operand(&mut self) -> bool {
        let second = self.peek_second();
        second.kind != Kind::Metadata && !second.is("align") && self.eat(",")
    }

    /// Items between commas, up to and with `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.unknown(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// If `open` is next, skips to the end of what it encloses, and returns all those tokens.
    pub fn skip_enclosed(&mut self, open: &str, close: &str) -> Result<&'a [Token<'a>]> {
        let (start, mut depth) = (*self, usize::from(self.eat(open)));
        while depth > 0 {
            match self.advance() {
                token if token.kind == Kind::End => {
                    return Err(start.error(format!("this `{open}` has no `{close}`")));
                }
                token => depth = depth + usize::from(token.is(open)) - usize::from(token.is(close)),
            }
        }
        Ok(&self.text.tokens[start.position..self.position])
    }

    /// Skips `!0`, `!{…}` or `!Name(…)`, and returns what the first form refers to.
    pub fn metadata(&mut self) -> Result<&'a str> {
        let name = self.take(Kind::Metadata, "metadata")?.text;
        match name.first() {
            None => self.skip_enclosed("{", "}")?,
            _ => self.skip_enclosed("(", ")")?,
        };
        Ok(self.text.metadata.get(name).copied().unwrap_or_default())
    }

    /// Parses something that may hold more of its kind.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    pub fn too_deep(&self) -> Error {
        self.error(format!("this is nested more than {MAX_DEPTH} deep"))
    }
}
