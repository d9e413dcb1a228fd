//! The types of values, and of what loads and stores move.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::VectorType;

/// Declares an enum whose variants have names in the text and JSON forms.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in the text form.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The variant of this name.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad(self.name())
            }
        }
    };
}
pub(crate) use keywords;

/// The type of a value. Integers have no sign; operations do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// A 128-bit integer.
    I128,
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
    /// The x87's extended format. No integer is as wide, so it has no `bitcast`.
    F80,
    /// IEEE binary128.
    F128,
    /// Several lanes. A number of this type is that number in every lane.
    Vector(VectorType),
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Type::Vector(ty) => ty.fmt(out),
            scalar => MemoryType::from(scalar).fmt(out),
        }
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let name = String::deserialize(input)?;
        Type::from_name(&name).ok_or_else(|| D::Error::custom(format!("`{name}` is not a type")))
    }
}

impl Type {
    /// Every type that is not a vector.
    pub const ALL: &[Self] = &[
        Type::I32,
        Type::I64,
        Type::I128,
        Type::F32,
        Type::F64,
        Type::F80,
        Type::F128,
    ];

    /// The type of this name.
    pub fn from_name(name: &str) -> Option<Self> {
        match MemoryType::from_name(name) {
            Some(ty) => (ty.bytes() >= 4).then(|| ty.value_type()),
            None => VectorType::from_name(name).map(Type::Vector),
        }
    }

    /// The integer type of this many bits, which must be 32, 64 or 128.
    pub fn int(bits: u32) -> Type {
        match bits {
            32 => Type::I32,
            64 => Type::I64,
            128 => Type::I128,
            _ => panic!("no integer type has {bits} bits"),
        }
    }

    /// The width in bits; for a vector, that of one lane.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
            Type::F80 => 80,
            Type::I128 | Type::F128 => 128,
            Type::Vector(ty) => ty.lane().bits(),
        }
    }

    /// The room that a value takes in memory, which is also its alignment. An `f80` is padded to 16.
    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Type::Vector(ty) => ty.bytes(),
            _ => self.bits().next_power_of_two() / 8,
        }
    }

    /// Whether it is one integer.
    pub fn is_int(self) -> bool {
        matches!(self, Type::I32 | Type::I64 | Type::I128)
    }

    /// Whether it is a vector.
    pub fn is_vector(self) -> bool {
        matches!(self, Type::Vector(_))
    }

    /// The vector type that it is.
    pub fn as_vector(self) -> Option<VectorType> {
        match self {
            Type::Vector(ty) => Some(ty),
            _ => None,
        }
    }

    /// Whether it is one floating-point number.
    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64 | Type::F80 | Type::F128)
    }

    /// The low bits of `number` that the type holds, sign-extended: the form of every constant.
    #[inline]
    pub fn wrap(self, number: i128) -> i128 {
        let unused = 128 - self.bits();
        number << unused >> unused
    }

    /// The low bits of `number` that the type holds, zero-extended.
    #[inline]
    pub fn unsigned(self, number: i128) -> u128 {
        number as u128 & u128::MAX >> (128 - self.bits())
    }
}

keywords! {
    /// What a load or store moves. The narrow types load as an `i32`, and store its low bits.
    MemoryType {
        /// A byte that loads sign-extended.
        S8 = "s8",
        /// A byte that loads zero-extended.
        U8 = "u8",
        /// Two bytes that load sign-extended.
        S16 = "s16",
        /// Two bytes that load zero-extended.
        U16 = "u16",
        /// A whole `i32`.
        I32 = "i32",
        /// A whole `i64`.
        I64 = "i64",
        /// A whole `i128`.
        I128 = "i128",
        /// A whole `f32`.
        F32 = "f32",
        /// A whole `f64`.
        F64 = "f64",
        /// The ten bytes of an `f80`, without the padding after them.
        F80 = "f80",
        /// A whole `f128`.
        F128 = "f128",
    }
}

impl MemoryType {
    /// The integer of this many bytes, which must be 1, 2, 4, 8 or 16.
    pub fn int(bytes: u32, is_signed: bool) -> Self {
        match (bytes, is_signed) {
            (1, true) => Self::S8,
            (1, false) => Self::U8,
            (2, true) => Self::S16,
            (2, false) => Self::U16,
            _ => Type::int(bytes * 8).into(),
        }
    }

    /// The type of the value that is loaded or stored.
    #[inline]
    pub fn value_type(self) -> Type {
        match self {
            Self::S8 | Self::U8 | Self::S16 | Self::U16 | Self::I32 => Type::I32,
            Self::I64 => Type::I64,
            Self::I128 => Type::I128,
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
            Self::F80 => Type::F80,
            Self::F128 => Type::F128,
        }
    }

    /// How many bytes a load or store touches.
    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Self::S8 | Self::U8 => 1,
            Self::S16 | Self::U16 => 2,
            _ => self.value_type().bits() / 8,
        }
    }

    /// The value that loading gives back after `number` is stored.
    #[inline]
    pub fn wrap(self, number: i128) -> i128 {
        match self {
            Self::S8 => (number as i8).into(),
            Self::U8 => (number as u8).into(),
            Self::S16 => (number as i16).into(),
            Self::U16 => (number as u16).into(),
            _ => self.value_type().wrap(number),
        }
    }
}

impl From<Type> for MemoryType {
    fn from(ty: Type) -> Self {
        match ty {
            Type::I32 => Self::I32,
            Type::I64 => Self::I64,
            Type::I128 => Self::I128,
            Type::F32 => Self::F32,
            Type::F64 => Self::F64,
            Type::F80 => Self::F80,
            Type::F128 => Self::F128,
            Type::Vector(_) => panic!("only `vload` and `vstore` move vectors"),
        }
    }
}
