//! How LLVM spells names, texts, types and numbers.

use callpipe_core::Name;
use callpipe_ir::{MemoryType, Type};

pub fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte.into()),
            _ => text += &format!("\\{byte:02X}"),
        }
    }
    text + "\""
}

pub fn global(name: Name) -> String {
    let name = name.as_str();
    let is_plain = !name.starts_with(|first: char| first.is_ascii_digit())
        && (name.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    match is_plain {
        true => format!("@{name}"),
        false => format!("@{}", quoted(name.as_bytes())),
    }
}

pub fn type_name(ty: impl Into<MemoryType>) -> &'static str {
    match ty.into() {
        MemoryType::S8 | MemoryType::U8 => "i8",
        MemoryType::S16 | MemoryType::U16 => "i16",
        MemoryType::F32 => "float",
        MemoryType::F64 => "double",
        MemoryType::F80 => "x86_fp80",
        MemoryType::F128 => "fp128",
        int => int.name(),
    }
}

/// An integer, or the float with these bits.
pub fn number(ty: Type, number: i128) -> String {
    let bits = ty.unsigned(number);
    match ty {
        // It is written as the `double` of the same value, and a conversion might change a NaN.
        Type::F32 => match f32::from_bits(bits as u32) {
            nan if nan.is_nan() => {
                format!(
                    "0x{:016X}",
                    bits >> 31 << 63 | 0x7ff << 52 | (bits & 0x7f_ffff) << 29
                )
            }
            float => format!("0x{:016X}", f64::from(float).to_bits()),
        },
        Type::F64 => format!("0x{bits:016X}"),
        Type::F80 => format!("0xK{bits:020X}"),
        Type::F128 => format!("0xL{:032X}", bits.rotate_left(64)),
        _ => number.to_string(),
    }
}
