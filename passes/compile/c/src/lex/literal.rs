//! Decodes constants and string literals (C17 6.4.4, 6.4.5).

use callpipe_core::Origin;

use crate::arithmetic::{Basic, DataModel, wrap};
use crate::float::Format;
use crate::preprocess::shape::universal_name_length;
use crate::report::{Fallible, fail};
use crate::symbol::Symbols;
use crate::token::{Token, TokenKind};

/// An integer, floating or character constant with its type.
#[derive(Clone, Copy)]
pub(crate) struct Constant {
    /// An integer extended to 128 bits, or a float's encoding.
    pub bits: u128,
    pub ty: Basic,
    /// It has the GNU suffix `i`.
    pub is_imaginary: bool,
    /// It has the suffix `wb`, so that `ty` only tells whether it is signed.
    pub is_bit_precise: bool,
}

/// An integer constant before its type is chosen.
pub(crate) struct Integer {
    pub value: u64,
    pub is_unsigned: bool,
    is_decimal: bool,
    is_imaginary: bool,
    is_bit_precise: bool,
    /// The type of lowest rank that the suffix allows.
    smallest: Basic,
}

fn bad_suffix<T>(origin: Origin, suffix: &[u8]) -> Fallible<T> {
    fail(
        origin,
        format!(
            "a number cannot end in `{}`",
            String::from_utf8_lossy(suffix)
        ),
    )
}

/// Splits off the `i` or `j` that may stand at either end of a suffix.
fn split_imaginary(suffix: &[u8]) -> (&[u8], bool) {
    match suffix {
        [b'i' | b'j' | b'I' | b'J', rest @ ..] | [rest @ .., b'i' | b'j' | b'I' | b'J'] => {
            (rest, true)
        }
        _ => (suffix, false),
    }
}

fn is_floating(spelling: &[u8]) -> bool {
    let exponent = if matches!(spelling, [b'0', b'x' | b'X', ..]) {
        b'p'
    } else {
        b'e'
    };
    spelling
        .iter()
        .any(|&byte| byte == b'.' || byte.to_ascii_lowercase() == exponent)
}

pub(crate) fn integer(spelling: &[u8], origin: Origin) -> Fallible<Integer> {
    if is_floating(spelling) {
        return fail(origin, "only integers are allowed here");
    }
    let (radix, text) = match spelling {
        [b'0', b'x' | b'X', first, ..] if first.is_ascii_hexdigit() => (16, &spelling[2..]),
        [b'0', b'b' | b'B', b'0' | b'1', ..] => (2, &spelling[2..]),
        [b'0', ..] => (8, spelling),
        _ => (10, spelling),
    };
    let length = text
        .iter()
        .take_while(|&&byte| byte == b'\'' || char::from(byte).is_digit(radix.max(10)))
        .count();
    let mut value = 0u64;
    for &byte in text[..length].iter().filter(|&&byte| byte != b'\'') {
        let Some(digit) = char::from(byte).to_digit(radix) else {
            let base = if radix == 8 {
                "a number that starts with 0 is octal"
            } else {
                "this number is binary"
            };
            return fail(
                origin,
                format!("{base}, so it cannot have the digit {}", char::from(byte)),
            );
        };
        let Some(next) = value
            .checked_mul(radix.into())
            .and_then(|value| value.checked_add(digit.into()))
        else {
            return fail(origin, "this number is too large for any integer type");
        };
        value = next;
    }
    let (suffix, is_imaginary) = split_imaginary(&text[length..]);
    let (longs, is_unsigned) = match suffix {
        [b'u' | b'U', rest @ ..] | [rest @ .., b'u' | b'U'] => (rest, true),
        _ => (suffix, false),
    };
    let smallest = match longs {
        b"" => Basic::Int,
        b"l" | b"L" => Basic::Long,
        b"ll" | b"LL" => Basic::LongLong,
        b"wb" | b"WB" if !is_imaginary && (is_unsigned || value >> 63 == 0) => Basic::LongLong,
        _ => return bad_suffix(origin, &text[length..]),
    };
    Ok(Integer {
        value,
        is_unsigned,
        is_decimal: radix == 10,
        is_imaginary,
        is_bit_precise: longs.eq_ignore_ascii_case(b"wb"),
        smallest,
    })
}

pub(crate) fn number(spelling: &[u8], origin: Origin, model: &DataModel) -> Fallible<Constant> {
    if is_floating(spelling) {
        return floating(spelling, origin, model);
    }
    // The first type that holds the value (C17 6.4.4.1p5).
    let Integer {
        value,
        is_unsigned,
        is_decimal,
        is_imaginary,
        is_bit_precise,
        smallest,
    } = integer(spelling, origin)?;
    let signed = [Basic::Int, Basic::Long, Basic::LongLong]
        .into_iter()
        .filter(|&basic| basic >= smallest);
    let ty = signed
        .flat_map(|basic| {
            [
                (!is_unsigned).then_some(basic),
                (is_unsigned || !is_decimal).then(|| basic.to_unsigned()),
            ]
        })
        .flatten()
        .find(|&basic| u128::from(value) <= model.max(basic))
        .unwrap_or(if model.has_int128 {
            Basic::Int128
        } else {
            Basic::UnsignedLongLong
        });
    Ok(Constant {
        bits: value.into(),
        ty,
        is_imaginary,
        is_bit_precise,
    })
}

fn floating(spelling: &[u8], origin: Origin, model: &DataModel) -> Fallible<Constant> {
    let text: Vec<u8> = spelling
        .iter()
        .copied()
        .filter(|&byte| byte != b'\'')
        .collect();
    let is_hexadecimal = matches!(text[..], [b'0', b'x' | b'X', ..]);
    let (mut end, radix, exponent) = if is_hexadecimal {
        (2, 16, b'p')
    } else {
        (0, 10, b'e')
    };
    end += text[end..]
        .iter()
        .take_while(|&&byte| byte == b'.' || char::from(byte).is_digit(radix))
        .count();
    if text
        .get(end)
        .is_some_and(|byte| byte.to_ascii_lowercase() == exponent)
    {
        end += if matches!(text.get(end + 1), Some(b'+' | b'-')) {
            2
        } else {
            1
        };
        let digits = text[end..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        if digits == 0 {
            return fail(origin, "this number's exponent has no digits");
        }
        end += digits;
    } else if is_hexadecimal {
        return fail(
            origin,
            "a hexadecimal floating constant needs an exponent, such as `p0`",
        );
    }
    let (suffix, is_imaginary) = split_imaginary(&text[end..]);
    let ty = match &suffix.to_ascii_lowercase()[..] {
        b"" | b"d" => Basic::Double,
        b"f" => Basic::Float,
        b"l" => Basic::LongDouble,
        b"w" if model.long_double == Format::Extended => Basic::LongDouble,
        b"f32" => Basic::Float32,
        b"f64" => Basic::Float64,
        b"f128" | b"q" => Basic::Float128,
        b"f32x" => Basic::Float32x,
        b"f64x" => Basic::Float64x,
        _ => return bad_suffix(origin, &text[end..]),
    };
    match model
        .format(ty)
        .parse(&String::from_utf8_lossy(&text[..end]))
    {
        Some(value) => Ok(Constant {
            bits: value.bits,
            ty,
            is_imaginary,
            is_bit_precise: false,
        }),
        None => fail(
            origin,
            format!(
                "`{}` is not a valid number",
                String::from_utf8_lossy(spelling)
            ),
        ),
    }
}

/// Splits a literal into its encoding prefix and the text between its quotes.
pub(crate) fn split_quoted(spelling: &[u8]) -> (&[u8], &[u8]) {
    let quote = spelling
        .iter()
        .position(|byte| matches!(byte, b'"' | b'\''))
        .expect("a literal has quotes");
    (&spelling[..quote], &spelling[quote + 1..spelling.len() - 1])
}

/// The type of a literal's elements.
pub(crate) fn element_type(prefix: &[u8], model: &DataModel) -> Basic {
    match prefix {
        b"L" => model.wchar,
        b"u" => Basic::UnsignedShort,
        b"U" => Basic::UnsignedInt,
        _ => Basic::Char,
    }
}

pub(crate) fn character(spelling: &[u8], origin: Origin, model: &DataModel) -> Fallible<Constant> {
    let (prefix, text) = split_quoted(spelling);
    let element = if prefix == b"u8" {
        Basic::UnsignedChar
    } else {
        element_type(prefix, model)
    };
    let mut units = Vec::new();
    decode(text, model.size(element), origin, |unit| {
        units.push(i128::from(unit))
    })?;
    let value = match units[..] {
        [] => return fail(origin, "a character constant cannot be empty"),
        // gcc packs the bytes of 'ab' into an int.
        [_, _, ..] if prefix.is_empty() => wrap(
            units
                .iter()
                .fold(0, |value, unit| (value << 8 | unit) & 0xFFFF_FFFF),
            32,
            true,
        ),
        [.., unit] => wrap(unit, model.bits(element), model.is_signed(element)),
    };
    Ok(Constant {
        bits: value as u128,
        ty: if prefix.is_empty() {
            Basic::Int
        } else {
            element
        },
        is_imaginary: false,
        is_bit_precise: false,
    })
}

/// The text of a plain string literal, as directives need it.
pub(crate) fn narrow_text(token: Token, symbols: &Symbols) -> Option<String> {
    let (b"", text) =
        split_quoted((token.kind == TokenKind::QuotedText).then(|| token.spelling(symbols))?)
    else {
        return None;
    };
    let mut bytes = Vec::new();
    decode(text, 1, token.origin, |unit| bytes.push(unit as u8)).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Turns the text between a literal's quotes into code units of `size` bytes: UTF-8, UTF-16 or
/// UTF-32. In a narrow literal the source's bytes pass through, whatever their encoding.
pub(crate) fn decode(
    mut text: &[u8],
    size: u32,
    origin: Origin,
    mut push: impl FnMut(u32),
) -> Fallible<()> {
    fn encode(character: char, size: u32, push: &mut impl FnMut(u32)) {
        match size {
            1 => character
                .encode_utf8(&mut [0; 4])
                .bytes()
                .for_each(|unit| push(unit.into())),
            2 => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|&unit| push(unit.into())),
            _ => push(character.into()),
        }
    }
    let value_of = |digits: &[u8], radix: u32| {
        let digits = digits
            .iter()
            .filter_map(|&digit| char::from(digit).to_digit(radix));
        digits.fold(0u32, |value, digit| {
            value.wrapping_mul(radix).wrapping_add(digit)
        })
    };
    loop {
        let (plain, escape) = text.split_at(memchr::memchr(b'\\', text).unwrap_or(text.len()));
        if size == 1 {
            plain.iter().for_each(|&byte| push(byte.into()));
        } else {
            let Ok(plain) = str::from_utf8(plain) else {
                return fail(origin, "a wide literal must be written in UTF-8");
            };
            plain
                .chars()
                .for_each(|character| encode(character, size, &mut push));
        }
        let Some(&letter) = escape.get(1) else {
            return Ok(());
        };
        let mut length = 2;
        let unit = match letter {
            b'0'..=b'7' => {
                length = 1 + escape[1..]
                    .iter()
                    .take(3)
                    .take_while(|digit| matches!(digit, b'0'..=b'7'))
                    .count();
                value_of(&escape[1..length], 8)
            }
            b'x' => {
                length += escape[2..]
                    .iter()
                    .take_while(|digit| digit.is_ascii_hexdigit())
                    .count();
                if length == 2 {
                    return fail(origin, "`\\x` needs hexadecimal digits after it");
                }
                value_of(&escape[2..length], 16)
            }
            b'u' | b'U' => {
                let named = universal_name_length(escape)
                    .and_then(|end| Some((end, char::from_u32(value_of(&escape[2..end], 16))?)));
                let Some((end, character)) = named else {
                    return fail(
                        origin,
                        "`\\u` needs the four hexadecimal digits of a character, and `\\U` eight",
                    );
                };
                encode(character, size, &mut push);
                text = &escape[end..];
                continue;
            }
            b'a' => 7,
            b'b' => 8,
            b't' => 9,
            b'n' => 10,
            b'v' => 11,
            b'f' => 12,
            b'r' => 13,
            b'e' | b'E' => 27,
            other => other.into(),
        };
        push(unit & (u32::MAX >> (32 - 8 * size)));
        text = &escape[length..];
    }
}

/// The first escape in a literal's text that C does not define, which stands for its own letter.
pub(crate) fn unknown_escape(mut text: &[u8]) -> Option<char> {
    loop {
        let at = memchr::memchr(b'\\', text)?;
        let letter = *text.get(at + 1)?;
        if !b"01234567xuUabtnvfreE\\'\"?%({[".contains(&letter) {
            return Some(letter.into());
        }
        text = &text[at + 2..];
    }
}
