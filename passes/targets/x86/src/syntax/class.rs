//! The kinds of operand, as bits, so that one `&` tells whether an operand suits a form.
//!
//! An operand has every bit that is true of it: `%eax` is both [`R32`] and [`EAX`]. The build script
//! shares this file.

/// There is no such operand.
pub const ABSENT: u32 = 1 << 0;
pub const R8: u32 = 1 << 1;
pub const R16: u32 = 1 << 2;
pub const R32: u32 = 1 << 3;
pub const R64: u32 = 1 << 4;
pub const AL: u32 = 1 << 5;
pub const CL: u32 = 1 << 6;
pub const AX: u32 = 1 << 7;
pub const DX: u32 = 1 << 8;
pub const EAX: u32 = 1 << 9;
pub const RAX: u32 = 1 << 10;
pub const SEGMENT: u32 = 1 << 11;
pub const MM: u32 = 1 << 12;
pub const XMM: u32 = 1 << 13;
pub const YMM: u32 = 1 << 14;
pub const ST0: u32 = 1 << 15;
pub const ST: u32 = 1 << 16;
pub const MEMORY: u32 = 1 << 17;
/// Memory whose index is a vector, for the instructions that gather.
pub const GATHER_XMM: u32 = 1 << 18;
pub const GATHER_YMM: u32 = 1 << 19;
/// Memory at an address of 64 bits, with no register.
pub const ABSOLUTE: u32 = 1 << 20;
/// The count of a shift that has its own opcode.
pub const ONE: u32 = 1 << 21;
/// An immediate of that many bits, signed or not.
pub const I8: u32 = 1 << 22;
pub const I16: u32 = 1 << 23;
pub const I32: u32 = 1 << 24;
pub const I64: u32 = 1 << 25;
/// An immediate of the first width, whose sign the processor extends to the second.
pub const I8_TO_16: u32 = 1 << 26;
pub const I8_TO_32: u32 = 1 << 27;
pub const I8_TO_64: u32 = 1 << 28;
pub const I32_TO_64: u32 = 1 << 29;
/// The distance of a jump.
pub const SHORT: u32 = 1 << 30;
pub const NEAR: u32 = 1 << 31;

/// How many bytes at the end of an instruction hold an operand of this class.
pub const fn trailing_bytes(class: u32) -> u8 {
    match class {
        I8 | I8_TO_16 | I8_TO_32 | I8_TO_64 | SHORT => 1,
        I16 => 2,
        I32 | I32_TO_64 | NEAR => 4,
        I64 => 8,
        _ => 0,
    }
}
