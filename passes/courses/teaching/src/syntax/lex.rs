//! Cuts a line into tokens, in the same way for both dialects.
//!
//! Commas count as blanks. A token is a string, a character, one of `(`, `)` and `:`, or a *word*:
//! any run of other characters. So `-4`, `%hi` and `table+8` are one token each.

use std::rc::Rc;

use callpipe_core::{Error, Origin, Result, SourceFile};

#[derive(Clone, Debug)]
pub(crate) struct Token {
    /// As it is written, with any quotes.
    pub text: Rc<str>,
    pub origin: Origin,
}

pub(crate) type Line = Vec<Token>;

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }

    pub fn is_word(&self) -> bool {
        !self.text.starts_with(['"', '\'', '(', ')', ':'])
    }

    /// The same text in another place.
    pub fn at(&self, origin: Origin) -> Token {
        let text = self.text.clone();
        Token { text, origin }
    }

    /// The part up to and with the last sign, and the name after it, as in `-SIZE` or `table+STEP`.
    pub fn split_after_sign(&self) -> Option<(&str, &str)> {
        let sign = self.text.rfind(['+', '-'])?;
        self.is_word().then(|| self.text.split_at(sign + 1))
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::at(self.origin, message)
    }
}

/// Each line of a file, with the origin of its start.
pub(crate) fn lines(file: &SourceFile) -> impl Iterator<Item = (&[u8], Origin)> {
    let mut next = 0;
    file.bytes()
        .split(|byte| b"\r\n".contains(byte))
        .map(move |line| {
            let origin = file.origin(next);
            next += line.len() + 1;
            (line, origin)
        })
}

/// The tokens of a line, and the position of its comment or else its end.
pub(crate) fn tokens(line: &[u8], origin: Origin) -> Result<(Line, usize)> {
    let (mut tokens, mut start) = (Line::new(), 0);
    while let Some(rest @ [first, ..]) = line.get(start..) {
        let origin = origin.advance(start);
        let length = match first {
            b'#' => break,
            _ if let Some(length) = blank_length(rest) => {
                start += length;
                continue;
            }
            b'(' | b')' | b':' => 1,
            b'"' | b'\'' => quoted_length(rest)
                .ok_or_else(|| Error::at(origin, "this quote is never closed"))?,
            _ => (0..rest.len())
                .take_while(|&at| blank_length(&rest[at..]).is_none())
                .take_while(|&at| !b"#():\"'".contains(&rest[at]))
                .count(),
        };
        let text = String::from_utf8_lossy(&rest[..length]).into();
        tokens.push(Token { text, origin });
        start += length;
    }
    Ok((tokens, start))
}

/// The size of the blank that `text` starts with. Text that is pasted from a page has Unicode's.
fn blank_length(text: &[u8]) -> Option<usize> {
    let start = &text[..text.len().min(char::MAX_LEN_UTF8)];
    let first = start.utf8_chunks().next()?.valid().chars().next()?;
    (first.is_whitespace() || matches!(first, ',' | '\u{200b}')).then(|| first.len_utf8())
}

fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut position = 1;
    loop {
        match *text.get(position)? {
            quote if quote == text[0] => return Some(position + 1),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}

/// The labels at the start of a line, each with its colon, and the rest.
pub(crate) fn split_labels(line: &[Token]) -> (&[[Token; 2]], &[Token]) {
    let pairs = line.as_chunks::<2>().0;
    let is_label = |[name, colon]: &&[Token; 2]| name.is_word() && colon.is(":");
    let count = pairs.iter().take_while(is_label).count();
    (&pairs[..count], &line[2 * count..])
}
