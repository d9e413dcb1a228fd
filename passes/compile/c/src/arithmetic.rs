//! C's arithmetic types, and their sizes on the target.

use callpipe_ir::{Flattening, Platform};

use crate::float::Format;

/// `void` or a real arithmetic type. The integer types are in order of rank (C17 6.3.1.1), and the
/// floating types in the order in which the usual arithmetic conversions prefer them (C23 H.4.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Basic {
    Void,
    Bool,
    Char,
    SignedChar,
    UnsignedChar,
    Short,
    UnsignedShort,
    Int,
    UnsignedInt,
    Long,
    UnsignedLong,
    LongLong,
    UnsignedLongLong,
    Int128,
    UnsignedInt128,
    Float,
    Float32,
    Float32x,
    Double,
    Float64,
    Float64x,
    LongDouble,
    Float128,
}

use Basic::*;

impl Basic {
    /// Every type with its name, in the order of the variants.
    pub const ALL: [(Basic, &'static str); 23] = [
        (Void, "void"),
        (Bool, "_Bool"),
        (Char, "char"),
        (SignedChar, "signed char"),
        (UnsignedChar, "unsigned char"),
        (Short, "short"),
        (UnsignedShort, "unsigned short"),
        (Int, "int"),
        (UnsignedInt, "unsigned int"),
        (Long, "long"),
        (UnsignedLong, "unsigned long"),
        (LongLong, "long long"),
        (UnsignedLongLong, "unsigned long long"),
        (Int128, "__int128"),
        (UnsignedInt128, "unsigned __int128"),
        (Float, "float"),
        (Float32, "_Float32"),
        (Float32x, "_Float32x"),
        (Double, "double"),
        (Float64, "_Float64"),
        (Float64x, "_Float64x"),
        (LongDouble, "long double"),
        (Float128, "_Float128"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn is_integer(self) -> bool {
        (Bool..=UnsignedInt128).contains(&self)
    }

    pub fn is_float(self) -> bool {
        self >= Float
    }

    /// The unsigned type of the same rank.
    pub fn to_unsigned(self) -> Basic {
        match self {
            Char | SignedChar => UnsignedChar,
            Short => UnsignedShort,
            Int => UnsignedInt,
            Long => UnsignedLong,
            LongLong => UnsignedLongLong,
            Int128 => UnsignedInt128,
            other => other,
        }
    }
}

/// What the target decides about C's types.
#[derive(Clone, Copy)]
pub(crate) struct DataModel {
    pub pointer_bits: u32,
    pub long_bits: u32,
    pub char_is_signed: bool,
    pub long_double: Format,
    pub wchar: Basic,
    pub has_int128: bool,
    pub array_align: u32,
    pub flattening: Flattening,
}

impl DataModel {
    pub fn new(platform: &Platform) -> Self {
        Self {
            pointer_bits: platform.pointer_type.bits(),
            long_bits: platform.pointer_type.bits(),
            char_is_signed: platform.char_is_signed,
            long_double: Format::of(platform.long_double),
            wchar: Int,
            has_int128: platform.has_int128,
            array_align: platform.array_align,
            flattening: platform.flattening,
        }
    }

    /// The size in bytes, which is also the alignment. `void` has size 1, as in GNU C.
    pub fn size(&self, basic: Basic) -> u32 {
        match basic {
            Void | Bool | Char | SignedChar | UnsignedChar => 1,
            Short | UnsignedShort => 2,
            Int | UnsignedInt => 4,
            Long | UnsignedLong => self.long_bits / 8,
            LongLong | UnsignedLongLong => 8,
            Int128 | UnsignedInt128 => 16,
            _ => self.format(basic).size(),
        }
    }

    pub fn bits(&self, basic: Basic) -> u32 {
        self.size(basic) * 8
    }

    pub fn is_signed(&self, basic: Basic) -> bool {
        matches!(basic, SignedChar | Short | Int | Long | LongLong | Int128)
            || basic == Char && self.char_is_signed
    }

    /// The largest value of an integer type.
    pub fn max(&self, basic: Basic) -> u128 {
        u128::MAX >> (128 - self.bits(basic) + u32::from(self.is_signed(basic)))
    }

    /// How a floating type is encoded.
    pub fn format(&self, basic: Basic) -> Format {
        match basic {
            Float | Float32 => Format::Single,
            LongDouble | Float64x => self.long_double,
            Float128 => Format::Quad,
            _ => Format::Double,
        }
    }

    /// The integer type of lowest rank that is `bits` wide.
    pub fn integer(&self, bits: u32, signed: bool) -> Option<Basic> {
        let basic = [SignedChar, Short, Int, Long, LongLong, Int128]
            .into_iter()
            .find(|&basic| self.bits(basic) == bits)?;
        (basic != Int128 || self.has_int128).then_some(if signed {
            basic
        } else {
            basic.to_unsigned()
        })
    }

    /// `ptrdiff_t`.
    pub fn difference(&self) -> Basic {
        self.integer(self.pointer_bits, true)
            .expect("some integer type is as wide as a pointer")
    }

    /// `size_t`.
    pub fn size_type(&self) -> Basic {
        self.difference().to_unsigned()
    }
}

/// Cuts `value` down to `bits` bits and extends it again.
pub(crate) fn wrap(value: i128, bits: u32, signed: bool) -> i128 {
    let spare = 128 - bits;
    if signed {
        value << spare >> spare
    } else {
        ((value as u128) << spare >> spare) as i128
    }
}
