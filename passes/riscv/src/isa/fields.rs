//! Operand fields: where each kind of operand sits in an instruction word.
//!
//! RISC-V keeps register numbers in fixed places and scatters immediates around them, so that
//! hardware needs few multiplexers (unprivileged manual, "Immediate Encoding Variants").

use super::{Decoded, Xlen};

/// How the bits of an immediate are scattered over an instruction.
#[derive(Clone, Copy, Debug)]
pub struct ImmediateLayout {
    /// Runs of bits: the lowest bit in the instruction, the lowest in the value, and the width.
    pieces: &'static [(u8, u8, u8)],
    signed: bool,
    value_mask: u32,
    instruction_mask: u32,
}

impl ImmediateLayout {
    /// Arithmetic with a constant, loads and `jalr`.
    pub const I: Self = Self::signed(&[(20, 0, 12)]);
    /// Stores.
    pub const S: Self = Self::signed(&[(7, 0, 5), (25, 5, 7)]);
    /// Conditional branches.
    pub const B: Self = Self::signed(&[(8, 1, 4), (25, 5, 6), (7, 11, 1), (31, 12, 1)]);
    /// `lui` and `auipc`.
    pub const U: Self = Self::signed(&[(12, 12, 20)]);
    /// `jal`.
    pub const J: Self = Self::signed(&[(21, 1, 10), (20, 11, 1), (12, 12, 8), (31, 20, 1)]);
    /// `c.beqz` and `c.bnez`.
    pub const CB: Self = Self::signed(&[(3, 1, 2), (10, 3, 2), (2, 5, 1), (5, 6, 2), (12, 8, 1)]);
    /// `c.j` and `c.jal`.
    #[rustfmt::skip]
    pub const CJ: Self = Self::signed(&[
        (3, 1, 3), (11, 4, 1), (2, 5, 1), (7, 6, 1), (6, 7, 1), (9, 8, 2), (8, 10, 1), (12, 11, 1),
    ]);
    /// `c.lui`.
    pub const CU: Self = Self::signed(&[(2, 12, 5), (12, 17, 1)]);

    pub(super) const fn unsigned(pieces: &'static [(u8, u8, u8)]) -> Self {
        let (mut value_mask, mut instruction_mask) = (0, 0);
        let mut index = 0;
        while index < pieces.len() {
            let (position, bit, width) = pieces[index];
            value_mask |= ((1 << width) - 1) << bit;
            instruction_mask |= ((1 << width) - 1) << position;
            index += 1;
        }
        ImmediateLayout {
            pieces,
            signed: false,
            value_mask,
            instruction_mask,
        }
    }

    pub(super) const fn signed(pieces: &'static [(u8, u8, u8)]) -> Self {
        ImmediateLayout {
            signed: true,
            ..Self::unsigned(pieces)
        }
    }

    /// The bits of the instruction that hold the immediate.
    pub const fn mask(&self) -> u32 {
        self.instruction_mask
    }

    #[inline]
    fn extend(&self, value: u32) -> i32 {
        let spare = self.value_mask.leading_zeros() & 31;
        if self.signed {
            (value << spare) as i32 >> spare
        } else {
            value as i32
        }
    }

    /// Whether the value is in range and suitably aligned.
    #[inline]
    pub fn fits(&self, value: i64) -> bool {
        i64::from(self.extend(value as u32 & self.value_mask)) == value
    }

    /// The least and the greatest value that fit.
    pub fn range(&self) -> (i32, i32) {
        let sign = if self.signed {
            1 << self.value_mask.ilog2()
        } else {
            0
        };
        (self.extend(sign), (self.value_mask & !sign) as i32)
    }

    /// Moves the value's bits to their places in an instruction.
    #[inline]
    pub fn scatter(&self, value: i32) -> u32 {
        self.pieces.iter().fold(0, |word, &(position, bit, width)| {
            word | (value as u32 >> bit & ((1 << width) - 1)) << position
        })
    }

    /// Collects the value from an instruction.
    #[inline]
    pub fn gather(&self, word: u32) -> i32 {
        self.extend(
            self.pieces
                .iter()
                .fold(0, |value, &(position, bit, width)| {
                    value | (word >> position & ((1 << width) - 1)) << bit
                }),
        )
    }
}

/// One operand of an instruction: how it is written, and where it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The integer destination.
    Rd,
    /// The first integer source.
    Rs1,
    /// The second integer source.
    Rs2,
    /// The floating-point destination.
    Fd,
    /// The first floating-point source.
    Fs1,
    /// The second floating-point source.
    Fs2,
    /// The third floating-point source.
    Fs3,
    /// One floating-point register that is both the first and the second source.
    FsBoth,
    /// A signed 12-bit constant.
    Imm,
    /// `offset(rs1)` in a load or `jalr`.
    LoadAddress,
    /// `offset(rs1)` in a store.
    StoreAddress,
    /// `(rs1)` in an atomic instruction.
    AtomicAddress,
    /// A target within 4 KiB.
    BranchTarget,
    /// A target within 1 MiB.
    JumpTarget,
    /// The upper 20 bits of a constant.
    Upper,
    /// A shift amount below the register width.
    Shift,
    /// A shift amount below 32.
    WordShift,
    /// An optional rounding mode, dynamic by default.
    Rounding,
    /// The rounding mode of a conversion that is always exact, zero by default.
    ExactRounding,
    /// The `aq` and `rl` bits, written as a suffix of the mnemonic and kept in `rm`.
    Ordering,
    /// The number of a control and status register, kept in `imm`.
    Csr,
    /// An unsigned 5-bit constant, kept in `rs1`.
    CsrImm,
    /// The predecessor and successor sets of a fence, kept in `imm`.
    FenceSets,
    /// Any constant or address; only for pseudo-instructions that become a sequence.
    Wide,
}

impl Field {
    /// The layout of this operand's immediate, if it has one.
    #[inline]
    pub fn immediate(self, xlen: Xlen) -> Option<&'static ImmediateLayout> {
        use ImmediateLayout as Layout;
        Some(match self {
            Field::Imm | Field::LoadAddress => &Layout::I,
            Field::StoreAddress => &Layout::S,
            Field::BranchTarget => &Layout::B,
            Field::JumpTarget => &Layout::J,
            Field::Upper => &Layout::U,
            Field::Shift if xlen == Xlen::Rv64 => const { &Layout::unsigned(&[(20, 0, 6)]) },
            Field::Shift | Field::WordShift => const { &Layout::unsigned(&[(20, 0, 5)]) },
            Field::Csr => const { &Layout::unsigned(&[(20, 0, 12)]) },
            Field::FenceSets => const { &Layout::unsigned(&[(20, 0, 8)]) },
            _ => return None,
        })
    }

    /// The bits that this operand contributes to an instruction.
    #[inline]
    pub(super) fn insert(self, operands: &Decoded, xlen: Xlen) -> u32 {
        let at = |value: u8, mask: u32, position: u32| (u32::from(value) & mask) << position;
        let small = match self {
            Field::Rd | Field::Fd => at(operands.rd, 31, 7),
            Field::Rs1 | Field::Fs1 | Field::CsrImm => at(operands.rs1, 31, 15),
            Field::LoadAddress | Field::StoreAddress | Field::AtomicAddress => {
                at(operands.rs1, 31, 15)
            }
            Field::Rs2 | Field::Fs2 => at(operands.rs2, 31, 20),
            Field::FsBoth => at(operands.rs1, 31, 15) | at(operands.rs1, 31, 20),
            Field::Fs3 => at(operands.rs3, 31, 27),
            Field::Rounding | Field::ExactRounding => at(operands.rm, 7, 12),
            Field::Ordering => at(operands.rm, 3, 25),
            _ => 0,
        };
        small
            | self
                .immediate(xlen)
                .map_or(0, |layout| layout.scatter(operands.imm))
    }

    /// Reads this operand from an instruction.
    #[inline]
    pub(super) fn extract(self, word: u32, xlen: Xlen, operands: &mut Decoded) {
        let at = |mask: u32, position: u32| (word >> position & mask) as u8;
        match self {
            Field::Rd | Field::Fd => operands.rd = at(31, 7),
            Field::Rs1 | Field::Fs1 | Field::FsBoth | Field::CsrImm => operands.rs1 = at(31, 15),
            Field::LoadAddress | Field::StoreAddress | Field::AtomicAddress => {
                operands.rs1 = at(31, 15)
            }
            Field::Rs2 | Field::Fs2 => operands.rs2 = at(31, 20),
            Field::Fs3 => operands.rs3 = at(31, 27),
            Field::Rounding | Field::ExactRounding => operands.rm = at(7, 12),
            Field::Ordering => operands.rm = at(3, 25),
            _ => {}
        }
        if let Some(layout) = self.immediate(xlen) {
            operands.imm = layout.gather(word);
        }
    }
}
