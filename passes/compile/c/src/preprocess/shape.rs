//! Finds where one preprocessing token ends (C17 6.4): always the longest text that is a token.

use callpipe_core::scan::length_before;

use crate::dialect::Standard;
use crate::token::TokenKind::{self, *};

/// The few rules of token shape that differ between dialects.
#[derive(Clone, Copy)]
pub(crate) struct Lexicon {
    /// `//` comments and digraphs, which strict C90 lacks.
    pub after_c90: bool,
    /// `1'000'000` (C23).
    pub digit_separators: bool,
    /// The text is assembly, where `$` starts an operand rather than a name.
    pub assembly: bool,
}

impl Lexicon {
    pub fn new(standard: Standard, assembly: bool) -> Self {
        Self {
            after_c90: standard != Standard::C89,
            digit_separators: standard.is_c23() && !assembly,
            assembly,
        }
    }
}

/// The kind and extent of a token.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub kind: TokenKind,
    pub digraph: bool,
    pub length: usize,
}

/// Letters, digits, `_`, `$`, and the bytes of UTF-8 sequences.
#[inline(always)]
fn is_in_name(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit = byte.wrapping_sub(b'0') < 10;
    is_letter | is_digit | (byte == b'_') | (byte == b'$') | (byte >= 0x80)
}

/// The byte at `index`, or zero past the end.
#[inline(always)]
pub(super) fn byte_at(text: &[u8], index: usize) -> u8 {
    text.get(index).copied().unwrap_or(0)
}

/// Measures the token at the start of `text`, which holds no line splices and is not empty.
#[inline(always)]
pub(crate) fn measure(text: &[u8], lexicon: Lexicon) -> Shape {
    let second = byte_at(text, 1);
    let or_assigning = |plain, assigning| {
        if second == b'=' {
            (assigning, 2)
        } else {
            (plain, 1)
        }
    };
    let digraph = |kind, length| Shape {
        kind,
        digraph: true,
        length,
    };
    let (kind, length) = match byte_at(text, 0) {
        b'(' => (LeftParen, 1),
        b')' => (RightParen, 1),
        b'[' => (LeftBracket, 1),
        b']' => (RightBracket, 1),
        b'{' => (LeftBrace, 1),
        b'}' => (RightBrace, 1),
        b',' => (Comma, 1),
        b';' => (Semicolon, 1),
        b'~' => (Tilde, 1),
        b'?' => (Question, 1),
        b'0'..=b'9' => (Number, number_length(text, lexicon)),
        b'"' | b'\'' => quoted(text, 0, lexicon),
        b'.' if second.is_ascii_digit() => (Number, number_length(text, lexicon)),
        b'.' if text.starts_with(b"...") => (Ellipsis, 3),
        b'.' => (Dot, 1),
        b'-' if second == b'>' => (Arrow, 2),
        b'-' if second == b'-' => (MinusMinus, 2),
        b'-' => or_assigning(Minus, MinusEqual),
        b'+' if second == b'+' => (PlusPlus, 2),
        b'+' => or_assigning(Plus, PlusEqual),
        b'&' if second == b'&' => (AndAnd, 2),
        b'&' => or_assigning(Ampersand, AmpersandEqual),
        b'|' if second == b'|' => (BarBar, 2),
        b'|' => or_assigning(Bar, BarEqual),
        b'*' => or_assigning(Star, StarEqual),
        b'/' => or_assigning(Slash, SlashEqual),
        b'!' => or_assigning(Bang, BangEqual),
        b'^' => or_assigning(Caret, CaretEqual),
        b'=' => or_assigning(Equal, EqualEqual),
        b'<' if text.starts_with(b"<<=") => (ShiftLeftEqual, 3),
        b'<' if second == b'<' => (ShiftLeft, 2),
        b'<' if second == b':' && lexicon.after_c90 => return digraph(LeftBracket, 2),
        b'<' if second == b'%' && lexicon.after_c90 => return digraph(LeftBrace, 2),
        b'<' => or_assigning(Less, LessEqual),
        b'>' if text.starts_with(b">>=") => (ShiftRightEqual, 3),
        b'>' if second == b'>' => (ShiftRight, 2),
        b'>' => or_assigning(Greater, GreaterEqual),
        b'%' if text.starts_with(b"%:%:") && lexicon.after_c90 => return digraph(HashHash, 4),
        b'%' if second == b':' && lexicon.after_c90 => return digraph(Hash, 2),
        b'%' if second == b'>' && lexicon.after_c90 => return digraph(RightBrace, 2),
        b'%' => or_assigning(Percent, PercentEqual),
        b':' if second == b'>' && lexicon.after_c90 => return digraph(RightBracket, 2),
        b':' => (Colon, 1),
        b'#' if second == b'#' => (HashHash, 2),
        b'#' => (Hash, 1),
        b'$' if lexicon.assembly => (Other, 1),
        _ => word(text, lexicon),
    };
    Shape {
        kind,
        digraph: false,
        length,
    }
}

/// A name, a literal with an encoding prefix, or a stray byte.
#[inline(always)]
fn word(text: &[u8], lexicon: Lexicon) -> (TokenKind, usize) {
    let mut length = 0;
    loop {
        length += length_before(&text[length..], |byte| !is_in_name(byte));
        match byte_at(text, length) {
            b'"' | b'\'' if matches!(&text[..length], b"L" | b"u" | b"U" | b"u8") => {
                return quoted(text, length, lexicon);
            }
            b'\\' if !lexicon.assembly && universal_name_length(&text[length..]).is_some() => {
                length += 2
            }
            _ if length == 0 => return (Other, 1),
            _ => return (Identifier, length),
        }
    }
}

/// The length of the `\uXXXX` or `\UXXXXXXXX` at the start of `text`.
pub(crate) fn universal_name_length(text: &[u8]) -> Option<usize> {
    let length = match text {
        [b'\\', b'u', ..] => 6,
        [b'\\', b'U', ..] => 10,
        _ => return None,
    };
    text.get(2..length)?
        .iter()
        .all(u8::is_ascii_hexdigit)
        .then_some(length)
}

fn number_length(text: &[u8], lexicon: Lexicon) -> usize {
    let mut length = 1;
    loop {
        let continues = match byte_at(text, length) {
            b'+' | b'-' => matches!(text[length - 1], b'e' | b'E' | b'p' | b'P'),
            b'\'' => lexicon.digit_separators && byte_at(text, length + 1).is_ascii_alphanumeric(),
            byte => byte == b'.' || is_in_name(byte),
        };
        if !continues {
            return length;
        }
        length += 1;
    }
}

/// A literal whose opening quote is at `start`. One that the line does not close is `Other`: an
/// error only if it reaches `lex`, since skipped text and `#error` lines may hold apostrophes.
fn quoted(text: &[u8], start: usize, lexicon: Lexicon) -> (TokenKind, usize) {
    let quote = text[start];
    let mut length = start + 1;
    while let Some(&byte) = text.get(length) {
        match byte {
            _ if byte == quote => {
                return (
                    if quote == b'"' { QuotedText } else { Character },
                    length + 1,
                );
            }
            b'\n' => break,
            b'\\' if splice_length(&text[length..]).is_some() => break,
            b'\\' if splice_length(&text[length + 1..]).is_some() => return (Other, length + 1),
            b'\\' => length += 2,
            _ => length += 1,
        }
    }
    if lexicon.assembly && quote == b'\'' {
        (Other, start + 1)
    } else {
        (Other, length.min(text.len()))
    }
}

/// The length of the backslash and line end at the start of `text`. As in gcc, invisible blanks
/// may come between the two.
pub(super) fn splice_length(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"\\")?;
    let blanks = rest
        .iter()
        .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'))
        .count();
    (byte_at(rest, blanks) == b'\n').then_some(blanks + 2)
}
