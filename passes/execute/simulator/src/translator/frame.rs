//! What translated code finds in the host's registers and in the frame that `rbp` points to.
//!
//! | Host | Holds |
//! |---|---|
//! | `rax`, `rcx`, `xmm0`, `xmm1` | Scratch values |
//! | `rbp` | The middle of the guest's integer registers, so that one byte reaches each |
//! | `rsp` | The stack of host return addresses |
//! | `r15` | The instruction counter, running down |
//! | `gs` | The host address of guest address 0 |
//! | `mxcsr` | The guest's rounding mode, and its flags since entry |
//! | all others | Guest registers, as a `RegisterMap` says |

use std::ops::Range;

use callpipe_guest::memory::Memory;

use crate::float::{Double, Format, Single, flag};
use crate::hart::{Hart, Precision};

pub(super) const RAX: u8 = 0;
pub(super) const RCX: u8 = 1;
pub(super) const RDX: u8 = 2;
pub(super) const RBP: u8 = 5;
pub(super) const COUNTER: u8 = 15;

/// The host registers that hold guest integer registers.
pub(super) const GUEST_HOMES: [u8; 11] = [2, 3, 6, 7, 8, 9, 10, 11, 12, 13, 14];

/// The first vector register that holds a guest register.
pub(super) const FIRST_FLOAT_HOME: u8 = 2;

/// The number of rows in the table of targets. A target's first row is bits 1 to 15 of its address.
pub(super) const TARGET_ROWS: usize = 1 << 15;

#[repr(C)]
pub(super) struct Frame {
    /// The guest's state, but for what is in host registers. Translated code never reads `x0`,
    /// so its place holds the size of the address space.
    pub hart: Hart,
    /// The host's registers on entry and exit.
    pub integers: [u64; 16],
    pub floats: [u64; 16],
    pub mxcsr: u32,
    /// The guest's `mxcsr` with no flag set.
    pub clean_mxcsr: u32,
    pub host_mxcsr: u32,
    pub host_stack: u64,
    pub return_stack: u64,
    pub watch: Watch,
    pub constants: Constants,
    pub vector: VectorCall,
    pub last_jump: LastJump,
}

/// The latest indirect jump that is being profiled.
#[repr(C)]
pub(super) struct LastJump {
    /// The distance of its block's counters.
    pub counters: i32,
    pub target: u64,
}

/// What a call of `Routines::vector` needs besides its operands.
#[repr(C)]
pub(super) struct VectorCall {
    /// The instruction, and its number in the table.
    pub word: u32,
    pub op: u32,
    pub memory: *mut Memory,
}

/// A way to read the guest's flags without reading `mxcsr`, which takes as long as a division.
///
/// Flags seldom change, so once they have been read, every exception that is not yet among them is
/// unmasked. While none of those traps, `hart.flags` is the whole truth. When one does, the signal
/// handler masks them all again, ends the watch, and lets the instruction run once more.
#[repr(C)]
pub(super) struct Watch {
    pub is_on: bool,
    /// Traps are slow, so a guest that keeps clearing its flags is soon no longer watched.
    pub traps_left: u8,
}

/// The bits of `mxcsr` that are flags, and the distance to the bits that mask their exceptions.
pub(super) const MXCSR_FLAGS: u32 = 0x3f;
pub(super) const MXCSR_MASK_SHIFT: u32 = 7;

/// Values that x86 can take only from memory. Vector operands are 16 bytes wide.
#[repr(C)]
pub(super) struct Constants {
    /// The sign bit of each precision.
    pub sign: [[u64; 2]; 2],
    pub nan_box: [u64; 2],
    /// The canonical NaN of each precision, boxed.
    pub nan: [u64; 2],
    /// RISC-V's flags for the low six bits of `mxcsr`.
    pub flags: [u8; 64],
    /// For each value of `fflags`, the bits of `mxcsr` for the flags that are not in it.
    pub unraised: [u8; 32],
}

impl Constants {
    pub fn new() -> Constants {
        Constants {
            sign: [[Single::SIGN, 0], [Double::SIGN, 0]],
            nan_box: [Precision::Single.nan_box(), 0],
            nan: [Precision::Single.nan_box() | Single::NAN, Double::NAN],
            flags: std::array::from_fn(|mxcsr| guest_flags(mxcsr as u32)),
            unraised: std::array::from_fn(|flags| {
                let bits = (0..6).map(|bit| 1 << bit);
                bits.filter(|&bit| guest_flags(bit) & !(flags as u8) != 0)
                    .sum::<u32>() as u8
            }),
        }
    }
}

/// The flags of `mxcsr` as `fflags`. RISC-V has nothing like the second, "denormal operand".
fn guest_flags(mxcsr: u32) -> u8 {
    let flags = [
        flag::INVALID,
        0,
        flag::DIVIDE_BY_ZERO,
        flag::OVERFLOW,
        flag::UNDERFLOW,
        flag::INEXACT,
    ];
    (0..)
        .zip(flags)
        .map(|(bit, flag)| flag * (mxcsr >> bit & 1) as u8)
        .sum()
}

/// x86's number for one of the first four of RISC-V's rounding modes.
pub(super) fn host_rounding(rounding: u8) -> u8 {
    [0, 3, 1, 2][usize::from(rounding)]
}

/// How far into the frame `rbp` points.
pub(super) const BIAS: i32 = 16 * 8;

/// The distance of a field of the frame from `rbp`.
macro_rules! field {
    ($($path:tt)+) => {
        std::mem::offset_of!($crate::translator::frame::Frame, $($path)+) as i32
            - $crate::translator::frame::BIAS
    };
}
pub(super) use field;

/// The distance of the table of targets, which follows the frame. A row is a guest address with
/// its lowest bit set, or zero, and then a host address.
pub(super) const TARGETS: i32 = size_of::<Frame>().next_multiple_of(16) as i32 - BIAS;

/// The distances of the regions' data, which follows that: counters, and tables for switches.
pub(super) const DATA: Range<i32> = {
    let start = TARGETS + 16 * TARGET_ROWS as i32;
    start..start + (8 << 20)
};

/// The distance of a guest integer register.
pub(super) fn integer_slot(register: u8) -> i8 {
    (field!(hart.x) + 8 * i32::from(register)) as i8
}

/// The distance of a guest floating-point register.
pub(super) fn float_slot(register: u8) -> i32 {
    field!(hart.f) + 8 * i32::from(register)
}
