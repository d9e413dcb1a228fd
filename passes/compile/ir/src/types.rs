//! The types of values, and of what loads and stores move.

use serde::{Deserialize, Serialize};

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

keywords! {
    /// The type of a value. Integers have no sign; operations do.
    Type {
        /// A 32-bit integer.
        I32 = "i32",
        /// A 64-bit integer.
        I64 = "i64",
        /// A 128-bit integer.
        I128 = "i128",
        /// IEEE binary32.
        F32 = "f32",
        /// IEEE binary64.
        F64 = "f64",
        /// The x87's extended format. No integer is as wide, so it has no `bitcast`.
        F80 = "f80",
        /// IEEE binary128.
        F128 = "f128",
    }
}

impl Type {
    /// The integer type of this many bits, which must be 32, 64 or 128.
    pub fn int(bits: u32) -> Type {
        match bits {
            32 => Type::I32,
            64 => Type::I64,
            128 => Type::I128,
            _ => panic!("no integer type has {bits} bits"),
        }
    }

    /// The width in bits.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
            Type::F80 => 80,
            Type::I128 | Type::F128 => 128,
        }
    }

    /// The room that a value takes in memory, which is also its alignment. An `f80` is padded to 16.
    #[inline]
    pub fn bytes(self) -> u32 {
        self.bits().next_power_of_two() / 8
    }

    /// Whether it is a floating-point type.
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
        }
    }
}
