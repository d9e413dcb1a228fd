//! The values of numbers, characters and strings.

use callpipe_core::Result;

use super::lex::Token;
use crate::Dialect;

/// The value of a number or a character; `None` for any other text.
pub(crate) fn integer(text: &str, dialect: Dialect) -> Option<i64> {
    if let Some(inside) = text.strip_prefix('\'') {
        return character(inside.strip_suffix('\'')?);
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] if dialect == Dialect::Rars && unsigned.len() == text.len() => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok();
    let magnitude = magnitude.filter(|_| !digits.starts_with('+'))? as i64;
    // Both simulators read eight hexadecimal digits as a signed word, even on RV64.
    let magnitude = match radix {
        16 if digits.len() <= 8 => (magnitude as i32).into(),
        _ => magnitude,
    };
    Some(match text.starts_with('-') {
        true => magnitude.wrapping_neg(),
        false => magnitude,
    })
}

fn character(inside: &str) -> Option<i64> {
    let mut letters = inside.chars();
    let letter = match (letters.next()?, letters.next(), letters.next()) {
        ('\\', Some(letter), None) => escape(letter)?,
        ('\\', Some(_), Some(_)) => u8::from_str_radix(&inside[1..], 8).ok()?.into(),
        (letter, None, _) => letter,
        _ => return None,
    };
    Some(u32::from(letter).into())
}

fn escape(letter: char) -> Option<char> {
    Some(match letter {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        'b' => '\x08',
        'f' => '\x0c',
        '0' => '\0',
        '\\' | '"' | '\'' => letter,
        _ => return None,
    })
}

/// The text of a string, with its escapes replaced.
pub(super) fn string(token: &Token, dialect: Dialect) -> Result<String> {
    let inside = (token.text.strip_prefix('"')).and_then(|rest| rest.strip_suffix('"'));
    let inside = inside.ok_or_else(|| token.error("expected a string in double quotes"))?;
    let (mut text, mut letters) = (String::new(), inside.chars());
    while let Some(letter) = letters.next() {
        let escaped = letters.clone().next().filter(|_| letter == '\\');
        let replacement = match (escaped, dialect) {
            (Some('u'), Dialect::Rars) => {
                let digits = letters.as_str().get(1..5);
                let code = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
                letters.nth(3);
                let wrong =
                    || token.error("`\\u` needs the four hexadecimal digits of a character");
                Some(code.and_then(char::from_u32).ok_or_else(wrong)?)
            }
            (Some(escaped), Dialect::Rars) => escape(escaped).or(Some(escaped)),
            // Before any other letter, Venus keeps the backslash.
            (Some(escaped @ ('n' | 't' | 'r' | 'b' | '"' | '\'')), _) => escape(escaped),
            _ => None,
        };
        if replacement.is_some() {
            letters.next();
        }
        text.push(replacement.unwrap_or(letter));
    }
    Ok(text)
}

/// The bits of a real number of 4 or 8 bytes.
pub(super) fn real(token: &Token, size: u8, dialect: Dialect) -> Result<i64> {
    let bits = |wide: f64, narrow: f32| match size {
        4 => narrow.to_bits().into(),
        _ => wide.to_bits() as i64,
    };
    let text = &*token.text;
    // Java's suffixes.
    let digits = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    let decimal = [text, digits].map(|text| text.parse().ok().zip(text.parse().ok()));
    match (decimal[0].or(decimal[1]), integer(text, dialect)) {
        (Some((wide, narrow)), _) => Ok(bits(wide, narrow)),
        (None, Some(pattern)) if dialect == Dialect::Venus => Ok(pattern),
        (None, Some(whole)) => Ok(bits(whole as f64, whole as f32)),
        (None, None) => Err(token.error("expected a real number")),
    }
}
