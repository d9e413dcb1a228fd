//! The words of GNU ld's scripts, which all their kinds share.

use callpipe_core::{Error, Origin, Result, SourceFile};

/// A name, a quoted string or a punctuator.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
    pub origin: Origin,
    offset: usize,
}

impl Word<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text && !self.is_quoted
    }
}

/// The words that are still to be read, the next one last.
pub(crate) struct Words<'a> {
    words: Vec<Word<'a>>,
    bytes: &'a [u8],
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
                    offset,
                });
            }
            offset += length;
        }
        words.reverse();
        Ok(Words {
            words,
            bytes,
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

    /// Takes the next words if they are `texts`.
    pub fn eat_all(&mut self, texts: &[&str]) -> bool {
        let count = self
            .iter()
            .zip(texts)
            .take_while(|(word, text)| word.is(text))
            .count();
        if count == texts.len() {
            self.words.truncate(self.words.len() - count);
        }
        count == texts.len()
    }

    /// Takes `keyword (`, if that is next.
    pub fn eat_call(&mut self, keyword: &str) -> bool {
        self.eat_all(&[keyword, "("])
    }

    /// Whether a parenthesis follows `word`, which has just been taken, with nothing between.
    pub fn is_call_of(&self, word: Word) -> bool {
        self.bytes[word.offset + word.text.len()..].starts_with(b"(")
    }

    pub fn iter(&self) -> impl Iterator<Item = Word<'a>> {
        self.words.iter().rev().copied()
    }

    /// Whether the text from the next word on starts so. An operator such as `<=` is two words.
    pub fn starts_with(&self, text: &str) -> bool {
        self.is_at(0, text)
    }

    pub fn second_starts_with(&self, text: &str) -> bool {
        self.is_at(1, text)
    }

    fn is_at(&self, position: usize, text: &str) -> bool {
        let word = self.iter().nth(position);
        word.is_some_and(|word| self.bytes[word.offset..].starts_with(text.as_bytes()))
    }

    /// Takes the words that make up `text`, if that is next.
    pub fn eat_glued(&mut self, text: &str) -> bool {
        let Some(first) = self.iter().next().filter(|_| self.starts_with(text)) else {
            return false;
        };
        while self
            .words
            .pop_if(|word| word.offset < first.offset + text.len())
            .is_some()
        {}
        true
    }

    /// A name or a pattern in which signs are no operators, such as `*crt0.o` or `.note.GNU-stack`.
    pub fn glued(&mut self) -> Result<Word<'a>> {
        self.glued_up_to("")
    }

    /// The same, but the characters of `ends` are no part of it either.
    pub fn glued_up_to(&mut self, ends: &str) -> Result<Word<'a>> {
        let is_part = |word: &Word| {
            !word.is_quoted
                && !word
                    .text
                    .starts_with(|it| "(){};,=".contains(it) || ends.contains(it))
        };
        let Some(first) = self.words.pop_if(|word| is_part(word)) else {
            return self.name();
        };
        let mut end = first.offset + first.text.len();
        while let Some(word) = self
            .words
            .pop_if(|word| word.offset == end && is_part(word))
        {
            end += word.text.len();
        }
        let text = str::from_utf8(&self.bytes[first.offset..end]).expect("each part is UTF-8");
        Ok(Word { text, ..first })
    }

    /// The place of the next word.
    pub fn origin(&self) -> Origin {
        self.words.last().map_or(self.end, |word| word.origin)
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
        Error::at(
            self.origin(),
            format!("expected {what} in this linker script"),
        )
    }
}
