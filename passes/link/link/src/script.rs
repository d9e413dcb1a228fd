//! The words of GNU ld's scripts, which input scripts and version scripts share.

use callpipe_core::{Error, Origin, Result, SourceFile};

/// A name, a quoted string or a punctuator.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
    pub origin: Origin,
}

impl Word<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text && !self.is_quoted
    }
}

/// The words that are still to be read, the next one last.
pub(crate) struct Words<'a> {
    words: Vec<Word<'a>>,
    punctuators: &'static [u8],
    end: Origin,
}

impl<'a> Words<'a> {
    /// Splits a file at blanks, comments and `punctuators`.
    pub fn of(file: &'a SourceFile, punctuators: &'static [u8]) -> Result<Self> {
        let (bytes, mut words, mut offset) = (file.bytes(), Vec::new(), 0);
        while let rest @ [first, ..] = &bytes[offset..] {
            let origin = file.origin(offset);
            let past = |opening: usize, closing: &[u8]| {
                let found = rest[opening..]
                    .windows(closing.len())
                    .position(|here| here == closing);
                found.map(|found| opening + found + closing.len())
            };
            let unclosed = || Error::at(origin, "this is never closed");
            let (length, text) = match rest {
                _ if first.is_ascii_whitespace() => (1, None),
                [b'#', ..] => (past(1, b"\n").unwrap_or(rest.len()), None),
                [b'/', b'*', ..] => (past(2, b"*/").ok_or_else(unclosed)?, None),
                [b'"', ..] => {
                    let length = past(1, b"\"").ok_or_else(unclosed)?;
                    (length, Some(&rest[1..length - 1]))
                }
                _ => {
                    let ends = |byte: &u8| byte.is_ascii_whitespace() || punctuators.contains(byte);
                    let length = rest.iter().position(ends).unwrap_or(rest.len()).max(1);
                    (length, Some(&rest[..length]))
                }
            };
            if let Some(text) = text {
                let text = str::from_utf8(text)
                    .map_err(|_| Error::at(origin, "this name is not UTF-8"))?;
                words.push(Word {
                    text,
                    is_quoted: *first == b'"',
                    origin,
                });
            }
            offset += length;
        }
        words.reverse();
        Ok(Words {
            words,
            punctuators,
            end: file.origin(bytes.len().saturating_sub(1)),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Takes the next word if it is `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        self.words.pop_if(|word| word.is(text)).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{text}`")))
        }
    }

    pub fn name(&mut self) -> Result<Word<'a>> {
        let is_name = |word: &mut Word| {
            word.is_quoted || !self.punctuators.contains(&word.text.as_bytes()[0])
        };
        self.words
            .pop_if(is_name)
            .ok_or_else(|| self.expected("a name"))
    }

    fn expected(&self, what: &str) -> Error {
        let origin = self.words.last().map_or(self.end, |word| word.origin);
        Error::at(origin, format!("expected {what} in this linker script"))
    }
}
