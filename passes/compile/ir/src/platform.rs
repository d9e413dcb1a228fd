//! What a front end must know about the target.

use crate::{Extensions, Type};

/// The layout of `va_list`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VaList {
    /// A `void *`.
    Pointer,
    /// An array of one record of 24 bytes: `gp_offset`, `fp_offset`, `overflow_arg_area` and
    /// `reg_save_area` (x86-64 psABI 3.5.7). The IR's operations take the record's address.
    SystemV,
}

/// What a calling convention needs in the fields of an [`Aggregate`](crate::Aggregate).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flattening {
    /// It gives a register to each scalar. A bit-field is the smallest integer that holds it, and
    /// one of no width is left out. A union, a vector or a flexible array makes the whole opaque.
    Scalars,
    /// It gives a register to each eight bytes, by what they hold, and leaves in memory what is
    /// opaque or has a field at an offset that is no multiple of its size. A bit-field is a byte
    /// in each eightbyte that it touches, and a vector is the scalar that is passed the same way.
    /// If there is none, the whole is opaque.
    Eightbytes,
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
    /// Whether `prefetch` becomes an instruction.
    pub has_prefetch: bool,
    /// Where a frame keeps its caller's frame pointer and its return address, in words from its own.
    pub frame_record: [i8; 2],
    /// The types for which `fsqrt` is a single instruction.
    pub sqrt_types: Vec<Type>,
    /// The types for which `fma` is a single instruction.
    pub fma_types: Vec<Type>,
    /// The alignment of `max_align_t`, and of the stack.
    pub max_align: u32,
    /// An array variable of at least this many bytes is aligned to as many.
    pub array_align: u32,
    /// The layout of `va_list`.
    pub va_list: VaList,
    /// Whether an argument or result narrower than `int` can be trusted to arrive extended.
    pub extends_narrow_integers: bool,
    /// How aggregates are described to the calling convention.
    pub flattening: Flattening,
    /// The registers that the `asm` constraint `A` names, the high one first. Without any, it is memory.
    pub register_pair: Option<&'static str>,
    /// Its intrinsics and what else depends on the processor, if it has any.
    pub extensions: Option<&'static dyn Extensions>,
    /// The other macros that name the target, each with its replacement.
    pub macros: Vec<(String, String)>,
}
