//! What a front end must know about the target.

use crate::Type;

/// The layout of `va_list`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VaList {
    /// A `void *`.
    Pointer,
}

/// The target's data layout and macros. Each target provides one as a service.
///
/// `short`, `int` and `long long` have 16, 32 and 64 bits, `long` is as wide as a pointer,
/// `wchar_t` is `int`, bytes are little-endian, and every scalar is aligned to its size.
#[derive(Clone, Debug)]
pub struct Platform {
    /// The integer type that holds an address.
    pub pointer_type: Type,
    /// Whether plain `char` is signed.
    pub char_is_signed: bool,
    /// The format of `long double`.
    pub long_double: Type,
    /// Whether `__int128` exists.
    pub has_int128: bool,
    /// The types for which `fma` and `fsqrt` are single instructions.
    pub hardware_floats: Vec<Type>,
    /// The alignment of `max_align_t`, and of the stack.
    pub max_align: u32,
    /// The layout of `va_list`.
    pub va_list: VaList,
    /// The macros that name the target and its extensions, each with its replacement.
    pub macros: Vec<(String, String)>,
}
