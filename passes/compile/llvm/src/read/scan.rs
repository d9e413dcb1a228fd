//! Cuts the text into tokens.

use callpipe_core::scan::length_before;
use callpipe_core::{Error, Result, SourceFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, a number or `...`.
    Word,
    /// `name:`
    Label,
    /// `%name`
    Local,
    /// `@name`
    Global,
    /// `$name`
    Comdat,
    /// `#0`
    Group,
    /// `!name`, `!0`, or `!` alone.
    Metadata,
    /// A whole line `!name = …`, without the `!`. Few of these are ever looked into.
    MetadataLine,
    /// `"text"`
    Text,
    /// `c"bytes"`
    Bytes,
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub starts_line: bool,
    pub offset: u32,
    /// Without its sigil and quotes, and with its escapes.
    pub text: &'a [u8],
}

impl<'a> Token<'a> {
    /// Whether it is this word or punctuation.
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes() && matches!(self.kind, Kind::Word | Kind::Punctuation)
    }

    /// Its text if it is a word, and otherwise nothing.
    pub fn word(&self) -> &'a str {
        match self.kind {
            Kind::Word => str::from_utf8(self.text).unwrap_or_default(),
            _ => "",
        }
    }

    /// Its text with `\\` and `\XX` replaced.
    pub fn unescaped(&self) -> Vec<u8> {
        let (mut bytes, mut rest) = (Vec::with_capacity(self.text.len()), self.text);
        let digit = |byte: u8| char::from(byte).to_digit(16);
        loop {
            let (byte, length) = match *rest {
                [] => return bytes,
                [b'\\', b'\\', ..] => (b'\\', 2),
                [b'\\', high, low, ..] if let Some((high, low)) = digit(high).zip(digit(low)) => {
                    ((high << 4 | low) as u8, 3)
                }
                [byte, ..] => (byte, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
    }

    pub fn string(&self) -> String {
        String::from_utf8_lossy(&self.unescaped()).into_owned()
    }
}

fn word_length(text: &[u8]) -> usize {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_.$-+".contains(&byte);
    text.iter().take_while(|&&byte| is_part(byte)).count()
}

/// The tokens of `file`, of which the last is [`Kind::End`].
pub fn scan(file: &SourceFile) -> Result<Vec<Token<'_>>> {
    let text = file.bytes();
    if text.starts_with(b"BC\xC0\xDE") {
        let message = "this is LLVM's bitcode, which is not supported; `llvm-dis` makes text of it";
        return Err(Error::new(format!("{}: {message}", file.name())));
    }
    let mut tokens = Vec::with_capacity(text.len() / 8);
    let (mut offset, mut starts_line) = (0, true);
    while let rest @ [first, ..] = &text[offset..] {
        let line = || length_before(rest, |byte| byte == b'\n');
        // A name or a text that begins after `skip` bytes, and where it ends.
        let name = |skip: usize| match rest[skip..] {
            [b'"', ref inside @ ..] => match length_before(inside, |byte| byte == b'"') {
                length if length < inside.len() => Ok((&inside[..length], skip + length + 2)),
                _ => Err(Error::at(
                    file.origin(offset),
                    "this text has no closing `\"`",
                )),
            },
            ref plain => {
                let length = word_length(plain);
                Ok((&plain[..length], skip + length))
            }
        };
        let (kind, (spelling, length)) = match first {
            b' ' | b'\t' | b'\r' | b'\n' => {
                starts_line |= *first == b'\n';
                offset += 1;
                continue;
            }
            // Comments, summaries for the linker and debug records mean nothing to the program.
            _ if matches!(first, b';' | b'^') || rest.starts_with(b"#dbg_") => {
                offset += line();
                continue;
            }
            b'!' if starts_line => (Kind::MetadataLine, (&rest[1..line()], line())),
            b'!' => (Kind::Metadata, name(1)?),
            b'%' => (Kind::Local, name(1)?),
            b'@' => (Kind::Global, name(1)?),
            b'#' => (Kind::Group, name(1)?),
            b'c' if rest.get(1) == Some(&b'"') => (Kind::Bytes, name(1)?),
            _ if b"=,*()[]{}<>|:".contains(first) => (Kind::Punctuation, (&rest[..1], 1)),
            _ => match (first, name(0)?) {
                (_, (_, 0)) => {
                    let message = format!("the byte 0x{first:02x} has no meaning in LLVM IR");
                    return Err(Error::at(file.origin(offset), message));
                }
                (_, (label, length)) if rest.get(length) == Some(&b':') => {
                    (Kind::Label, (label, length + 1))
                }
                (b'"', text) => (Kind::Text, text),
                (b'$', _) => (Kind::Comdat, name(1)?),
                (_, word) => (Kind::Word, word),
            },
        };
        tokens.push(Token {
            kind,
            starts_line,
            offset: offset as u32,
            text: spelling,
        });
        (offset, starts_line) = (offset + length, false);
    }
    tokens.push(Token {
        kind: Kind::End,
        starts_line: true,
        offset: offset as u32,
        text: &[],
    });
    Ok(tokens)
}
