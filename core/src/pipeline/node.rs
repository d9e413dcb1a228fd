//! TOML values with their places.
//!
//! Pipeline files are walked by hand rather than through serde, because every name must keep its
//! place for the errors that are found later.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::{Diagnostic, Error, Origin, Result, SourceFile};

/// A name or other text, with its place.
pub type Word = (String, Origin);

/// A TOML value that knows its file.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    value: &'a Spanned<DeValue<'a>>,
    file: &'a SourceFile,
}

impl<'a> Node<'a> {
    /// Parses `file`, and hands its outermost table to `read`.
    pub fn read<T>(file: &SourceFile, read: impl FnOnce(Node) -> Result<T>) -> Result<T> {
        let text = String::from_utf8_lossy(file.bytes());
        let table = DeTable::parse(&text).map_err(|why| {
            let start = why.span().map_or(0, |span| span.start);
            Error::at(file.origin(start.min(file.bytes().len())), why.message())
        })?;
        let value = &Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        read(Node { value, file })
    }

    /// Where the value starts.
    pub fn origin(self) -> Origin {
        self.file.origin(self.value.span().start)
    }

    /// The name of the file that holds the value.
    pub fn file_name(self) -> &'a str {
        self.file.name()
    }

    pub(super) fn expected(self, what: &str) -> Error {
        Error::at(
            self.origin(),
            format!("expected {what}, found {}", self.value.get_ref().type_str()),
        )
    }

    /// A string.
    pub fn text(self) -> Result<&'a str> {
        let text = self.value.get_ref().as_str();
        text.ok_or_else(|| self.expected("a string"))
    }

    /// A string with its place.
    pub fn word(self) -> Result<Word> {
        // The place of the text itself, past its opening quote.
        Ok((self.text()?.into(), self.origin().advance(1)))
    }

    /// The place of the byte at `offset` in a string's [text](Node::text).
    pub fn origin_within(self, offset: usize) -> Origin {
        let span = self.value.span();
        let written = self.file.bytes().get(span.clone()).unwrap_or_default();
        let mut written = written.iter().enumerate();
        // Quotes, escapes and line endings make the two differ, so look for each visible byte.
        let text = self.text().unwrap_or_default().bytes().take(offset + 1);
        let found = text
            .filter(|byte| !byte.is_ascii_whitespace())
            .map_while(|byte| written.find(|(_, other)| **other == byte))
            .last();
        self.file.origin(span.start + found.map_or(0, |(at, _)| at))
    }

    /// The value as serde reads it.
    pub fn data<T: Deserialize<'a>>(self) -> Result<T> {
        T::deserialize(ValueDeserializer::from(self.value.clone())).map_err(|why| {
            let origin = why
                .span()
                .map_or(self.origin(), |span| self.file.origin(span.start));
            Error::at(origin, why.message())
        })
    }

    /// The items of an array.
    pub fn items(self) -> Result<impl Iterator<Item = Node<'a>>> {
        let array = self
            .value
            .get_ref()
            .as_array()
            .ok_or_else(|| self.expected("an array"))?;
        Ok(array.iter().map(move |value| Node { value, ..self }))
    }

    /// The keys and values of a table.
    pub fn entries(self) -> Result<impl Iterator<Item = (Word, Node<'a>)>> {
        let table = self
            .value
            .get_ref()
            .as_table()
            .ok_or_else(|| self.expected("a table"))?;
        Ok(table.iter().map(move |(key, value)| {
            (
                (
                    key.get_ref().to_string(),
                    self.file.origin(key.span().start),
                ),
                Node { value, ..self },
            )
        }))
    }
}

/// The error for a key that is not among those `known`.
pub fn unknown_key((key, origin): &Word, known: &[&str]) -> Error {
    Diagnostic::error(*origin, format!("unknown key `{key}`"))
        .help(format!("the keys here are {}", known.join(", ")))
        .suggest(key, known.iter().copied())
        .into()
}
