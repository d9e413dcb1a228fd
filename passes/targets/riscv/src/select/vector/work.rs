//! A vector instruction while `select` works on it.
//!
//! Its variant is a [`Work`]. Its operands are the registers that its row lists, in that order; then
//! its mask, if it has one; then the old value of its result, if it keeps any of that. Vectors are
//! in virtual registers of the integer class, and only their places tell them from integers.

use callpipe_codegen::{Immediate, Instruction, Kind, Operand, Register};
use smallvec::SmallVec;

use crate::backend::vector::is_scalar_register;
use crate::isa::Op;
use crate::isa::vector::{
    Across, Addressing, Operand as Field, Operation, Row, Shape, VectorOp, access_layout,
};

/// The bits in a register for each unit of `vscale`.
pub const REGISTER_BITS: u32 = 128;

/// The element width SEW, and the number of elements for each unit of `vscale`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub width: u32,
    pub count: u32,
}

impl Layout {
    /// As many elements of this width as fill one register.
    pub fn filling(width: u32) -> Self {
        let count = REGISTER_BITS / width;
        Self { width, count }
    }

    /// The logarithm of LMUL.
    pub fn grouping(self) -> i32 {
        (self.width * self.count).ilog2() as i32 - REGISTER_BITS.ilog2() as i32
    }

    /// Whether every processor with V has it: LMUL is at most 8, and at least SEW / ELEN.
    pub fn exists(self) -> bool {
        self.grouping() <= 3 && self.count >= 2
    }
}

/// An operation, with the layout that it works in.
#[derive(Clone, Copy)]
pub struct Work {
    pub op: VectorOp,
    pub layout: Layout,
    pub is_masked: bool,
}

/// What an operand is to its instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Scalar,
    /// A group of this many registers, with elements of this width.
    Group {
        registers: u32,
        width: u32,
    },
    /// The mask, which must be in `v0`.
    Mask,
    /// The old value of the result, which must be in the same registers.
    Old,
}

impl Work {
    /// The instruction without a mask.
    pub fn new(mnemonic: &str, layout: Layout) -> Self {
        let op = VectorOp::named(mnemonic).unwrap_or_else(|| panic!("V has no `{mnemonic}`"));
        Self {
            op,
            layout,
            is_masked: false,
        }
    }

    /// That of `instruction`, if it is a vector instruction.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let bits = instruction.variant;
        (instruction.opcode == Op::Vector as u16).then_some(Self {
            op: VectorOp(bits as u16),
            layout: Layout {
                width: (bits >> 16) as u8 as u32,
                count: (bits >> 24) as u16 as u32,
            },
            is_masked: bits >> 40 != 0,
        })
    }

    pub fn instruction(self, kind: Kind, operands: &[Operand]) -> Instruction {
        let Layout { width, count } = self.layout;
        let variant = u64::from(self.op.0)
            | u64::from(width) << 16
            | u64::from(count) << 24
            | u64::from(self.is_masked) << 40;
        Instruction {
            variant,
            ..Instruction::new(kind, Op::Vector as u16, operands)
        }
    }

    pub fn row(self) -> &'static Row {
        self.op.row()
    }

    /// What each operand is. The sequence has no end.
    pub fn parts(self) -> impl Iterator<Item = Part> {
        let row = self.row();
        let widths = match row.operation {
            Operation::Load(Addressing::Indexed) | Operation::Store(Addressing::Indexed) => {
                let (offsets, _) = access_layout(row.encode(&[0; 4]));
                [self.layout.width, offsets, 0]
            }
            _ => row.shape.widths(self.layout.width),
        };
        let group = move |index: usize| {
            let is_one_element = row.shape == Shape::Scalar || row.shape.reduces() && index != 1;
            let count = if is_one_element { 1 } else { self.layout.count };
            Part::Group {
                registers: (widths[index] * count).div_ceil(REGISTER_BITS),
                width: widths[index],
            }
        };
        let part = move |&field: &Field| match field {
            Field::Vd => Some(group(0)),
            Field::Vs2 => Some(group(1)),
            Field::Vs1 => Some(group(2)),
            Field::Mask | Field::V0 => self.is_masked.then_some(Part::Mask),
            _ => is_scalar_register(field).then_some(Part::Scalar),
        };
        let listed = row.operands.iter().filter_map(part);
        listed.chain(std::iter::repeat(Part::Old))
    }

    /// Whether it moves whole registers, however many elements they have.
    pub fn moves_registers(self) -> bool {
        matches!(
            self.row().operation,
            Operation::Load(Addressing::Whole)
                | Operation::Store(Addressing::Whole)
                | Operation::Across(Across::CopyWhole(_))
        )
    }

    /// The form that later passes see, given the first register of each group. It is an effect,
    /// because they know nothing of the registers that order it among other vector instructions.
    pub fn encode(
        self,
        instruction: &Instruction,
        number_of: impl Fn(Register) -> u8,
    ) -> Instruction {
        let (mut operands, mut scalars) = (instruction.operands.iter(), SmallVec::new());
        let value = |&field: &Field| match (field, instruction.immediate) {
            (Field::Vd | Field::Vs1 | Field::Vs2, _) => {
                (operands.next()).map_or(0, |it| number_of(it.register()).into())
            }
            (Field::Mask, _) => (!self.is_masked).into(),
            _ if is_scalar_register(field) => {
                scalars.extend(operands.next().copied());
                0
            }
            (_, Immediate::Number(number)) => number as i32,
            _ => unreachable!("a vector instruction names no symbol"),
        };
        let values: SmallVec<[i32; 4]> = self.row().operands.iter().map(value).collect();
        Instruction {
            variant: self.row().encode(&values).into(),
            operands: scalars,
            ..Instruction::new(Kind::Effect, Op::Vector as u16, &[]).at(instruction.origin)
        }
    }
}
