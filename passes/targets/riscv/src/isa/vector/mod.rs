//! The vector extension, V 1.0.
//!
//! Its 600 or so instructions are a few dozen operations in many forms, so they have a table of
//! their own, which is built from their families when it is first needed. To the main table they
//! are all [`Op::Vector`](super::Op::Vector), whose one operand is the whole instruction word.
//!
//! ```
//! use callpipe_riscv::isa::vector::{VectorOp, text};
//! let word = VectorOp::named("vadd.vx").unwrap().row().encode(&[8, 4, 10, 1]);
//! assert_eq!(text(word).unwrap(), "vadd.vx v8, v4, a0");
//! ```

mod operation;
mod table;
mod text;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use operation::{Across, Addressing, Float, Fused, Integer, Operation, Relation, Shape};
pub use text::{GROUPINGS, REGISTER_NAMES, familiar_text, parse_register, text};

/// The bit `vm`, which is clear in an instruction that reads `v0`.
pub const UNMASKED: u32 = 1 << 25;

/// The bits in the widest element, ELEN.
pub const WIDEST: u32 = 64;

/// One operand of a vector instruction: how it is written, and where it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The vector destination, or the data of a store.
    Vd,
    /// The vector that is the second operand.
    Vs1,
    /// The vector that is the first.
    Vs2,
    /// The integer destination.
    Rd,
    /// An integer in the place of `vs1`.
    Rs1,
    /// An integer in the place of `vs2`.
    Rs2,
    /// The floating-point destination.
    Fd,
    /// A floating-point number in the place of `vs1`.
    Fs1,
    /// `(rs1)`, the address of a load or store.
    Base,
    /// A constant from -16 to 15.
    Signed,
    /// A constant from 0 to 31.
    Unsigned,
    /// `v0.t`, which is encoded as 0; or nothing, as 1.
    Mask,
    /// `v0` as carries or choices.
    V0,
    /// A [`VectorType`] in 11 bits.
    Type,
    /// The same in 10.
    ShortType,
    /// In an alias, one vector that is both sources.
    Sources,
    /// In an alias, one vector that is both sources and the destination.
    All,
    /// In an alias, a constant that is encoded as one less.
    SignedPlusOne,
    /// In an alias, the constant 0, which is not encoded.
    Zero,
}

impl Operand {
    /// Its lowest bit in the word, and how many it has.
    #[inline]
    pub fn place(self) -> (u32, u32) {
        use Operand::*;
        match self {
            Vd | Rd | Fd | All => (7, 5),
            Vs1 | Rs1 | Fs1 | Base | Signed | Unsigned | SignedPlusOne | Sources => (15, 5),
            Vs2 | Rs2 => (20, 5),
            Mask => (25, 1),
            Type => (20, 11),
            ShortType => (20, 10),
            V0 | Zero => (0, 0),
        }
    }

    /// Its value in an instruction.
    #[inline]
    pub fn extract(self, word: u32) -> i32 {
        let (position, width) = self.place();
        let bits = (word >> position & ((1 << width) - 1)) as i32;
        match self {
            Operand::Signed => bits << 27 >> 27,
            Operand::SignedPlusOne => (bits << 27 >> 27) + 1,
            _ => bits,
        }
    }

    /// The bits that give it a value.
    pub fn insert(self, value: i32) -> u32 {
        let (position, width) = self.place();
        let value = value - i32::from(self == Operand::SignedPlusOne);
        let bits = value as u32 & ((1 << width) - 1);
        match self {
            Operand::Sources => bits << 15 | bits << 20,
            Operand::All => bits << 7 | bits << 15 | bits << 20,
            _ => bits << position,
        }
    }

    /// The bits that it takes up.
    fn bits(self) -> u32 {
        self.insert(i32::from(self == Operand::SignedPlusOne) - 1)
    }
}

impl Operation {
    /// Whether the old value of the destination is an operand.
    #[inline]
    pub fn accumulates(self) -> bool {
        matches!(
            self,
            Operation::Integer(Integer::MultiplyAdd(_)) | Operation::Float(Float::MultiplyAdd(_))
        )
    }
}

/// What the table says about one instruction.
#[derive(Debug)]
pub struct Row {
    /// The name in assembly language.
    pub mnemonic: String,
    /// The operands, in the order in which they are written.
    pub operands: SmallVec<[Operand; 4]>,
    /// What it does.
    pub operation: Operation,
    /// How wide its elements are. Loads and stores have that in their own bits.
    pub shape: Shape,
    /// Whether the first and the second operand are signed. In a conversion from floating point,
    /// the second stands for the result.
    pub signs: [bool; 2],
    /// Whether it is another name for some cases of an instruction.
    pub is_alias: bool,
    /// The instruction with every operand zero, and the bits that no operand has.
    bits: u32,
    fixed: u32,
    /// A bit for each of `operands`.
    present: u32,
}

impl Row {
    fn new(
        mnemonic: String,
        bits: u32,
        operands: &[Operand],
        operation: Operation,
        shape: Shape,
        signs: [bool; 2],
    ) -> Row {
        let fixed = !operands.iter().fold(0, |all, operand| all | operand.bits());
        let cleared = UNMASKED * u32::from(operands.contains(&Operand::V0));
        Row {
            mnemonic,
            operands: operands.into(),
            operation,
            shape,
            signs,
            is_alias: false,
            bits: bits & fixed & !cleared,
            fixed,
            present: operands.iter().map(|&operand| 1 << operand as u32).sum(),
        }
    }

    /// Whether it has that operand.
    #[inline]
    pub fn has(&self, operand: Operand) -> bool {
        self.present & 1 << operand as u32 != 0
    }

    /// Whether it is one of the floating-point instructions, which include moves.
    #[inline]
    pub fn is_float(&self) -> bool {
        self.bits & 0x307f == 0x1000 | table::ARITHMETIC
    }

    /// The instruction with these values for its operands.
    pub fn encode(&self, values: &[i32]) -> u32 {
        debug_assert_eq!(values.len(), self.operands.len(), "{}", self.mnemonic);
        let operands = self.operands.iter().zip(values);
        operands.fold(self.bits, |word, (operand, &value)| {
            word | operand.insert(value)
        })
    }

    /// The values of its operands in `word`.
    pub fn extract(&self, word: u32) -> SmallVec<[i32; 4]> {
        self.operands.iter().map(|it| it.extract(word)).collect()
    }
}

struct Table {
    rows: Vec<Row>,
    by_name: FxHashMap<Box<[u8]>, SmallVec<[VectorOp; 2]>>,
    /// The real instructions, by [`bucket_of`].
    by_bits: Vec<SmallVec<[VectorOp; 4]>>,
}

/// `funct6`, `funct3` and the two bits in which the three opcodes differ.
fn bucket_of(word: u32) -> usize {
    (word >> 26 << 5 | word >> 10 & 0x1c | word >> 5 & 3) as usize
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table {
        rows: table::rows(),
        by_name: FxHashMap::default(),
        by_bits: vec![SmallVec::new(); bucket_of(u32::MAX) + 1],
    };
    for (op, row) in (0..).map(VectorOp).zip(&table.rows) {
        let name = row.mnemonic.as_bytes().into();
        table.by_name.entry(name).or_default().push(op);
        for funct6 in 0..64 {
            let word = row.bits & 0x03ff_ffff | funct6 << 26;
            if word & row.fixed == row.bits && !row.is_alias {
                table.by_bits[bucket_of(word)].push(op);
            }
        }
    }
    table
});

/// A vector instruction or an alias, by its number in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VectorOp(pub u16);

impl VectorOp {
    /// Every one. The aliases come last.
    pub fn all() -> impl Iterator<Item = VectorOp> {
        (0..TABLE.rows.len() as u16).map(VectorOp)
    }

    /// Those with a mnemonic, in the order in which to try them.
    pub fn spelled(mnemonic: &[u8]) -> &'static [VectorOp] {
        TABLE.by_name.get(mnemonic).map_or(&[], |ops| ops)
    }

    /// The first with a mnemonic.
    pub fn named(mnemonic: &str) -> Option<VectorOp> {
        VectorOp::spelled(mnemonic.as_bytes()).first().copied()
    }

    /// The real instruction that a word is, if it is one of this extension.
    pub fn decode(word: u32) -> Option<VectorOp> {
        if !matches!(word & 0x7f, table::LOAD | table::STORE | table::ARITHMETIC) {
            return None;
        }
        let mut candidates = TABLE.by_bits[bucket_of(word)].iter().copied();
        candidates.find(|op| word & op.row().fixed == op.row().bits)
    }

    /// Its row of the table.
    #[inline]
    pub fn row(self) -> &'static Row {
        &TABLE.rows[usize::from(self.0)]
    }
}

/// The bits in each element of a load or store, or of its offsets; and how many fields it has.
#[inline]
pub fn access_layout(word: u32) -> (u32, u32) {
    (8 << (word >> 12 & 3), (word >> 29) + 1)
}

/// A value of the register `vtype`, which says how instructions divide up the vector registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorType {
    /// The selected element width in bits, SEW.
    pub width: u32,
    /// The logarithm of LMUL, the number of registers in a group: from -3 to 3.
    pub grouping: i32,
    /// Whether elements beyond the vector length may change.
    pub tail_agnostic: bool,
    /// Whether elements that a mask leaves out may change.
    pub mask_agnostic: bool,
}

impl VectorType {
    /// The type with that encoding, unless it is reserved.
    #[inline]
    pub fn from_bits(bits: u64) -> Option<VectorType> {
        (bits & !0xdf == 0 && bits & 7 != 4).then_some(VectorType {
            width: 8 << (bits >> 3 & 3),
            grouping: (bits as i32) << 29 >> 29,
            tail_agnostic: bits & 0x40 != 0,
            mask_agnostic: bits & 0x80 != 0,
        })
    }

    /// Its encoding.
    pub fn to_bits(self) -> u32 {
        let policies = u32::from(self.mask_agnostic) << 1 | u32::from(self.tail_agnostic);
        policies << 6 | (self.width / 8).ilog2() << 3 | self.grouping as u32 & 7
    }

    /// The bits of a register for each element of a group, SEW / LMUL.
    #[inline]
    pub fn ratio(self) -> u32 {
        self.width << 3 >> (self.grouping + 3)
    }
}
