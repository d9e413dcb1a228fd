//! Operand fields: where each kind of operand sits in an instruction word.
//!
//! RISC-V keeps register numbers in fixed places and scatters immediates around them, so that
//! hardware needs few multiplexers (unprivileged manual, "Immediate Encoding Variants").

use super::{Decoded, Op, Xlen};

/// How the bits of an immediate are scattered over an instruction.
#[derive(Clone, Copy, Debug)]
pub struct ImmediateLayout {
    /// The value's bits in groups that move together, each with how far it is rotated left. Unused
    /// groups are empty: doing all of them costs less than a loop whose end is hard to predict.
    groups: [(u32, u32); 8],
    /// The value's sign bit, or zero if it has none.
    sign: u32,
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

    /// For an instruction with no immediate. Only zero fits.
    pub const NONE: Self = Self::unsigned(&[]);

    /// Each piece is a run of bits: its lowest in the instruction, its lowest in the value, and its width.
    pub(super) const fn unsigned(pieces: &[(u32, u32, u32)]) -> Self {
        let mut layout = ImmediateLayout {
            groups: [(0, 0); 8],
            sign: 0,
            value_mask: 0,
            instruction_mask: 0,
        };
        let mut index = 0;
        while index < pieces.len() {
            let (position, bit, width) = pieces[index];
            let ones = (1 << width) - 1;
            layout.groups[index] = (ones << bit, (32 + position - bit) % 32);
            layout.value_mask |= ones << bit;
            layout.instruction_mask |= ones << position;
            index += 1;
        }
        layout
    }

    pub(super) const fn signed(pieces: &[(u32, u32, u32)]) -> Self {
        let layout = Self::unsigned(pieces);
        ImmediateLayout {
            sign: 1 << layout.value_mask.ilog2(),
            ..layout
        }
    }

    /// The bits of the instruction that hold the immediate.
    pub const fn mask(&self) -> u32 {
        self.instruction_mask
    }

    #[inline]
    fn extend(&self, value: u32) -> i32 {
        (value ^ self.sign).wrapping_sub(self.sign) as i32
    }

    /// Whether the value is in range and suitably aligned.
    #[inline]
    pub fn fits(&self, value: i64) -> bool {
        i64::from(self.extend(value as u32 & self.value_mask)) == value
    }

    /// The least and the greatest value that fit.
    pub fn range(&self) -> (i32, i32) {
        (
            self.extend(self.sign),
            (self.value_mask & !self.sign) as i32,
        )
    }

    /// Moves the value's bits to their places in an instruction.
    #[inline]
    pub fn scatter(&self, value: i32) -> u32 {
        let (first, rest) = self.groups.split_at(4);
        let place = |groups: &[(u32, u32)]| {
            groups.iter().fold(0, |word, &(bits, rotation)| {
                word | (value as u32 & bits).rotate_left(rotation)
            })
        };
        // Few layouts have more than four groups.
        place(first) | if rest[0].0 == 0 { 0 } else { place(rest) }
    }

    /// Collects the value from an instruction.
    #[inline]
    pub fn gather(&self, word: u32) -> i32 {
        self.extend(self.groups.iter().fold(0, |value, &(bits, rotation)| {
            value | word.rotate_right(rotation) & bits
        }))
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
    /// The third integer source, which only custom instructions have.
    Rs3,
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
    /// All the bits of a vector instruction, kept in `imm`.
    Word,
}

impl Field {
    /// The layout of this operand's immediate, if it has one.
    #[inline]
    pub const fn immediate(self, xlen: Xlen) -> Option<&'static ImmediateLayout> {
        use ImmediateLayout as Layout;
        Some(match self {
            Field::Imm | Field::LoadAddress => &Layout::I,
            Field::StoreAddress => &Layout::S,
            Field::BranchTarget => &Layout::B,
            Field::JumpTarget => &Layout::J,
            Field::Upper => &Layout::U,
            Field::Shift if matches!(xlen, Xlen::Rv64) => {
                const { &Layout::unsigned(&[(20, 0, 6)]) }
            }
            Field::Shift | Field::WordShift => const { &Layout::unsigned(&[(20, 0, 5)]) },
            Field::Csr => const { &Layout::unsigned(&[(20, 0, 12)]) },
            Field::FenceSets => const { &Layout::unsigned(&[(20, 0, 8)]) },
            Field::Word => const { &Layout::signed(&[(0, 0, 16), (16, 16, 16)]) },
            _ => return None,
        })
    }
}

/// Where all the operands of one instruction go, worked out from its fields when callpipe is
/// compiled. Encoding and decoding then take no decisions.
#[derive(Debug)]
pub(super) struct Format {
    /// The bits that hold register numbers.
    registers: u32,
    /// The bits that hold `rm`, and the position of the lowest.
    variant: (u32, u32),
    /// Whether `rs1` also goes where `rs2` does.
    repeats_source: bool,
    /// For RV32 and RV64.
    immediates: [&'static ImmediateLayout; 2],
}

impl Format {
    pub const fn of(mut fields: &[Field]) -> Format {
        let mut format = Format {
            registers: 0,
            variant: (0, 0),
            repeats_source: false,
            immediates: [&ImmediateLayout::NONE; 2],
        };
        while let [field, rest @ ..] = fields {
            match field {
                Field::Rd | Field::Fd => format.registers |= 31 << 7,
                Field::Rs1 | Field::Fs1 | Field::CsrImm => format.registers |= 31 << 15,
                Field::LoadAddress | Field::StoreAddress | Field::AtomicAddress => {
                    format.registers |= 31 << 15
                }
                Field::Rs2 | Field::Fs2 => format.registers |= 31 << 20,
                Field::Rs3 | Field::Fs3 => format.registers |= 31 << 27,
                Field::FsBoth => {
                    format.registers |= 31 << 15 | 31 << 20;
                    format.repeats_source = true;
                }
                Field::Rounding | Field::ExactRounding => format.variant = (7 << 12, 12),
                Field::Ordering => format.variant = (3 << 25, 25),
                _ => {}
            }
            if let (Some(narrow), Some(wide)) =
                (field.immediate(Xlen::Rv32), field.immediate(Xlen::Rv64))
            {
                format.immediates = [narrow, wide];
            }
            fields = rest;
        }
        format
    }

    #[inline]
    pub fn immediate(&self, xlen: Xlen) -> &'static ImmediateLayout {
        self.immediates[xlen as usize]
    }

    /// The bits that hold operands.
    pub fn mask(&self, xlen: Xlen) -> u32 {
        self.registers | self.variant.0 | self.immediate(xlen).mask()
    }

    /// The operands' bits.
    #[inline]
    pub fn insert(&self, operands: &Decoded, xlen: Xlen) -> u32 {
        let at = |register: u8, position: u32| u32::from(register & 31) << position;
        let rs2 = if self.repeats_source {
            operands.rs1
        } else {
            operands.rs2
        };
        let registers =
            at(operands.rd, 7) | at(operands.rs1, 15) | at(rs2, 20) | at(operands.rs3, 27);
        registers & self.registers
            | u32::from(operands.rm) << self.variant.1 & self.variant.0
            | self.immediate(xlen).scatter(operands.imm)
    }

    /// Reads the operands from an instruction.
    #[inline]
    pub fn extract(&self, op: Op, word: u32, xlen: Xlen) -> Decoded {
        let [rd, rs1, rs2, rs3] =
            [7, 15, 20, 27].map(|position| ((word & self.registers) >> position & 31) as u8);
        let rm = ((word & self.variant.0) >> self.variant.1) as u8;
        Decoded {
            op,
            rd,
            rs1,
            rs2,
            rs3,
            rm,
            imm: self.immediate(xlen).gather(word),
            length: 4,
        }
    }
}
