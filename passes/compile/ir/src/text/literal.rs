//! How numbers, strings and symbols are spelled, in both directions.

use std::fmt::{self, Write};

use callpipe_core::Name;

use crate::Type;

/// Whether `byte` can be part of a name without quotes.
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | 0x80..)
}

/// A decimal integer or float. A NaN, an `f80` or an `f128` is written as its bits, so that none is lost.
pub fn spell_number(ty: Type, bits: i128) -> String {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    match ty {
        Type::Vector(ty) => spell_number(ty.lane().scalar(), bits),
        Type::F32 if !single.is_nan() => format!("{single:?}"),
        Type::F64 if !double.is_nan() => format!("{double:?}"),
        _ if ty.is_float() => format!("{:#x}", ty.unsigned(bits)),
        _ => bits.to_string(),
    }
}

pub fn read_number(ty: Type, text: &str) -> Option<i128> {
    let scalar = ty.as_vector().map_or(ty, |ty| ty.lane().scalar());
    let bits = match (text.strip_prefix("0x"), scalar) {
        (Some(digits), _) => u128::from_str_radix(digits, 16).ok()? as i128,
        (None, Type::F32) => text.parse::<f32>().ok()?.to_bits().into(),
        (None, Type::F64) => text.parse::<f64>().ok()?.to_bits().into(),
        (None, Type::F80 | Type::F128) => return None,
        (None, _) => text.parse().ok()?,
    };
    (ty.wrap(bits) == bits || ty.unsigned(bits) as i128 == bits).then_some(bits)
}

/// Bytes in double quotes.
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for &byte in self.0 {
            match byte {
                0 => out.write_str("\\0")?,
                b'\'' => out.write_char('\'')?,
                _ => write!(out, "{}", byte.escape_ascii())?,
            }
        }
        out.write_char('"')
    }
}

/// The bytes that the inside of a [`Quoted`] stands for.
pub fn unquote(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match text {
            [] => return Some(bytes),
            [b'\\', b'x', high, low, ..] => (
                (char::from(*high).to_digit(16)? * 16 + char::from(*low).to_digit(16)?) as u8,
                4,
            ),
            [b'\\', escape, ..] => (
                b"\0\n\r\t\\\""[b"0nrt\\\"".iter().position(|known| known == escape)?],
                2,
            ),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
}

/// `@name`, `@name+8` or `@"odd name"`.
pub struct Address(pub Name, pub i64);

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.as_str();
        if !name.is_empty() && name.bytes().all(is_name_byte) {
            write!(out, "@{name}")?;
        } else {
            write!(out, "@{}", Quoted(name.as_bytes()))?;
        }
        if self.1 == 0 {
            Ok(())
        } else {
            write!(out, "{:+}", self.1)
        }
    }
}

pub fn read_address(text: &str) -> Option<Address> {
    let text = text.strip_prefix('@')?;
    let (name, offset) = match text.strip_prefix('"') {
        Some(quoted) => {
            let (inside, rest) = quoted.rsplit_once('"')?;
            (
                Name::new(&String::from_utf8(unquote(inside.as_bytes())?).ok()?),
                split_offset(rest)?.1,
            )
        }
        None => split_offset(text).map(|(name, offset)| (Name::new(name), offset))?,
    };
    Some(Address(name, offset))
}

/// Splits `name+8` into the name and the number.
pub fn split_offset(text: &str) -> Option<(&str, i64)> {
    match text.find(['+', '-']) {
        Some(sign) => Some((&text[..sign], text[sign..].parse().ok()?)),
        None => Some((text, 0)),
    }
}
