//! Reads a file as preprocessing tokens (C17 5.1.1.2, phases 2 and 3).
//!
//! The file's bytes are scanned in place, so an offset is a source position. Line splices would
//! slow every step if each byte were checked for one. Instead a token is measured as if there were
//! none, and only when a backslash follows it is it measured again on a spliced copy.

use std::sync::Arc;

use callpipe_core::{Origin, SourceFile};
use memchr::{memchr, memchr2};

use super::shape::{Lexicon, Shape, byte_at, measure, splice_length, universal_name_length};
use crate::symbol::Symbols;
use crate::token::{Token, TokenKind};

pub(super) struct Scanner {
    pub file: Arc<SourceFile>,
    pub offset: usize,
    /// Line ends are reported as `End` instead of being skipped.
    pub in_directive: bool,
    /// Where a comment that runs to the end of the file begins.
    pub unclosed_comment: Option<Origin>,
    lexicon: Lexicon,
    /// The layout flags gathered for the next token.
    flags: u8,
}

impl Scanner {
    pub fn new(file: Arc<SourceFile>, lexicon: Lexicon) -> Self {
        Self {
            file,
            offset: 0,
            in_directive: false,
            unclosed_comment: None,
            lexicon,
            flags: Token::LINE_START,
        }
    }

    pub fn origin(&self) -> Origin {
        self.file.origin(self.offset)
    }

    /// Returns the next token, or `End` at the end of the file or of a directive.
    #[inline(always)]
    pub fn next(&mut self, symbols: &mut Symbols) -> Token {
        if !self.skip_blanks() {
            return Token::new(TokenKind::End, 0, self.origin());
        }
        let origin = self.origin();
        let text = &self.file.bytes()[self.offset..];
        let shape = measure(text, self.lexicon);
        let mut token = if byte_at(text, shape.length) == b'\\'
            || matches!(shape.kind, TokenKind::Dot if text.starts_with(b"..\\"))
        {
            let (kind, flags, value) = self.spliced_token(symbols);
            Token {
                kind,
                flags,
                value,
                origin,
            }
        } else {
            self.offset += shape.length;
            make_token(shape, text, origin, symbols)
        };
        token.flags |= std::mem::take(&mut self.flags);
        if token.kind == TokenKind::Hash && token.has(Token::LINE_START) {
            token.kind = TokenKind::Directive;
        }
        token
    }

    /// Measures the token on a copy without splices, doubling the copy until the token fits.
    #[cold]
    fn spliced_token(&mut self, symbols: &mut Symbols) -> (TokenKind, u8, u32) {
        /// No token's end depends on more bytes after it than `\UXXXXXXXX` has.
        const LOOKAHEAD: usize = 10;
        let bytes = self.file.bytes();
        let (mut copy, mut ends, mut offset) = (Vec::new(), Vec::new(), self.offset);
        loop {
            let wanted = (2 * copy.len()).max(32);
            while copy.len() < wanted && offset < bytes.len() {
                copy.push(bytes[offset]);
                ends.push(offset + 1);
                offset = after_splices(bytes, offset + 1);
            }
            let shape = measure(&copy, self.lexicon);
            if shape.length + LOOKAHEAD < copy.len() || offset >= bytes.len() {
                self.offset = ends[shape.length - 1];
                let token = make_token(shape, &copy, Origin::NONE, symbols);
                return (token.kind, token.flags, token.value);
            }
        }
    }

    /// Skips white space and comments, and tells whether a token follows.
    #[inline(always)]
    pub fn skip_blanks(&mut self) -> bool {
        let bytes = self.file.bytes();
        let (mut offset, mut flags) = (self.offset, self.flags);
        let found = loop {
            let Some(&byte) = bytes.get(offset) else {
                break false;
            };
            if byte > b' ' && byte != b'/' && byte != b'\\' {
                break true;
            }
            match byte {
                b' ' | b'\t' | b'\r' | b'\x0B' | b'\x0C' | 0 => {
                    flags |= Token::SPACED;
                    offset += 1;
                }
                b'\n' if self.in_directive => break false,
                b'\n' => {
                    flags = Token::LINE_START;
                    offset += 1;
                }
                b'\\' => match splice_length(&bytes[offset..]) {
                    Some(length) => offset += length,
                    None => break true,
                },
                b'/' => match comment_end(bytes, offset, self.lexicon) {
                    Comment::None => break true,
                    Comment::EndsAt(end) => {
                        flags |= Token::SPACED;
                        offset = end;
                    }
                    Comment::Unclosed => {
                        self.unclosed_comment = Some(self.file.origin(offset));
                        offset = bytes.len();
                    }
                },
                _ => break true,
            }
        };
        (self.offset, self.flags) = (offset, flags);
        found
    }

    /// Reads `<stdio.h>` or `"list.h"` with its delimiters, if that is what comes next. Header
    /// names follow their own rules: a backslash or `//` inside one is ordinary text.
    pub fn header_name(&mut self) -> Option<Vec<u8>> {
        self.skip_blanks();
        let text = &self.file.bytes()[self.offset..];
        let close = match text.first()? {
            b'<' => b'>',
            b'"' => b'"',
            _ => return None,
        };
        let end = 1 + memchr2(close, b'\n', &text[1..])?;
        (text[end] == close).then(|| {
            self.offset += end + 1;
            text[..=end].to_vec()
        })
    }

    /// Moves to the end of the logical line without making tokens.
    pub fn skip_line(&mut self) {
        let was_in_directive = std::mem::replace(&mut self.in_directive, true);
        let bytes = self.file.bytes();
        // Most lines have no comment and no splice, so their quotes do not matter.
        match memchr2(b'\n', b'/', &bytes[self.offset..]).map(|index| self.offset + index) {
            None => self.offset = bytes.len(),
            Some(end) if bytes[end] == b'\n' && splice_start(bytes, end).is_none() => {
                self.offset = end
            }
            Some(_) => self.skip_line_with_care(),
        }
        self.in_directive = was_in_directive;
    }

    fn skip_line_with_care(&mut self) {
        while self.skip_blanks() {
            let bytes = self.file.bytes();
            let rest = &bytes[self.offset + 1..];
            self.offset = match bytes[self.offset] {
                b'"' | b'\'' => quotation_end(bytes, self.offset),
                _ => {
                    self.offset
                        + 1
                        + rest
                            .iter()
                            .take_while(|byte| !b"\"'/\\\n".contains(byte))
                            .count()
                }
            };
        }
    }

    /// Skips lines up to and including the next directive's `#`, and returns its place.
    pub fn skip_to_directive(&mut self) -> Option<Origin> {
        self.in_directive = false;
        while self.skip_blanks() {
            let text = &self.file.bytes()[self.offset..];
            if matches!(text[0], b'#' | b'%') {
                let shape = measure(text, self.lexicon);
                if shape.kind == TokenKind::Hash {
                    let origin = self.origin();
                    (self.offset, self.flags, self.in_directive) =
                        (self.offset + shape.length, 0, true);
                    return Some(origin);
                }
            }
            self.skip_line();
        }
        None
    }
}

#[inline(always)]
pub(super) fn make_token(
    shape: Shape,
    text: &[u8],
    origin: Origin,
    symbols: &mut Symbols,
) -> Token {
    let value = if shape.kind.is_punctuator() {
        0
    } else {
        symbols.intern_start(text, shape.length).as_u32()
    };
    let flags = if shape.digraph { Token::DIGRAPH } else { 0 };
    Token {
        kind: shape.kind,
        flags,
        value,
        origin,
    }
}

fn after_splices(bytes: &[u8], mut offset: usize) -> usize {
    while let Some(length) = bytes.get(offset..).and_then(splice_length) {
        offset += length;
    }
    offset
}

/// Where the splice begins whose line end is at `newline`, if it is one.
fn splice_start(bytes: &[u8], newline: usize) -> Option<usize> {
    let last = bytes[..newline]
        .iter()
        .rposition(|byte| !matches!(byte, b' ' | b'\t' | b'\r'))?;
    (bytes[last] == b'\\').then_some(last)
}

/// The offset after the quotation that opens at `start`, or of the line end that cuts it short.
fn quotation_end(bytes: &[u8], start: usize) -> usize {
    let (mut offset, mut escaped) = (start, false);
    loop {
        offset = after_splices(bytes, offset + 1);
        match bytes.get(offset) {
            None | Some(b'\n') => return offset,
            Some(&byte) if byte == bytes[start] && !escaped => return offset + 1,
            Some(&byte) => escaped = byte == b'\\' && !escaped,
        }
    }
}

enum Comment {
    None,
    EndsAt(usize),
    Unclosed,
}

/// Looks for a comment that opens with the slash at `start`.
fn comment_end(bytes: &[u8], start: usize, lexicon: Lexicon) -> Comment {
    let second = after_splices(bytes, start + 1);
    let mut offset = second + 1;
    match byte_at(bytes, second) {
        // Slashes are rarer than stars in comments, so search for those and look back.
        b'*' => loop {
            let Some(index) = memchr(b'/', &bytes[offset..]) else {
                return Comment::Unclosed;
            };
            let mut before = offset + index - 1;
            offset += index + 1;
            while let Some(backslash) = (bytes[before] == b'\n')
                .then(|| splice_start(bytes, before))
                .flatten()
            {
                before = backslash - 1;
            }
            if bytes[before] == b'*' && before > second {
                return Comment::EndsAt(offset);
            }
        },
        b'/' if lexicon.after_c90 => loop {
            let Some(index) = memchr(b'\n', &bytes[offset..]) else {
                return Comment::EndsAt(bytes.len());
            };
            if splice_start(bytes, offset + index).is_none() {
                return Comment::EndsAt(offset + index);
            }
            offset += index + 1;
        },
        _ => Comment::None,
    }
}

/// Makes a line end of each carriage return that is not part of one, as gcc does, if there is any.
pub(super) fn replace_lone_returns(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut replaced = None;
    for at in memchr::memchr_iter(b'\r', bytes).filter(|&at| byte_at(bytes, at + 1) != b'\n') {
        replaced.get_or_insert_with(|| bytes.to_vec())[at] = b'\n';
    }
    replaced
}

/// Replaces the trigraphs of strict ISO C before C23 (C17 5.2.1.1), if `bytes` has any.
pub(super) fn replace_trigraphs(bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut replaced, mut copied) = (Vec::new(), 0);
    for start in memchr::memchr_iter(b'?', bytes).filter(|&start| byte_at(bytes, start + 1) == b'?')
    {
        if let Some(index) = memchr(byte_at(bytes, start + 2), b"=(/)'<!>-") {
            replaced.extend_from_slice(&bytes[copied..start]);
            replaced.push(b"#[\\]^{|}~"[index]);
            copied = start + 3;
        }
    }
    (copied > 0).then(|| [&replaced, &bytes[copied..]].concat())
}

/// Respells `\u00e9` in a name as UTF-8, so that both spellings are one identifier (C17 6.4.2.1).
pub(crate) fn decode_universal_names(name: &[u8]) -> Option<Vec<u8>> {
    let (mut decoded, mut rest) = (Vec::new(), name);
    while let Some(&byte) = rest.first() {
        let length = universal_name_length(rest).unwrap_or(1);
        if length == 1 {
            decoded.push(byte);
        } else {
            let code = u32::from_str_radix(str::from_utf8(&rest[2..length]).ok()?, 16).ok()?;
            let character = char::from_u32(code).filter(|character| !character.is_ascii())?;
            decoded.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        rest = &rest[length..];
    }
    Some(decoded)
}
