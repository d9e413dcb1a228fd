//! From bits to operations and back.
//!
//! The decoder is derived from the table: the rows are sorted into buckets by their major opcode
//! and `funct3`, and a word is compared with the few rows of its bucket.

use std::sync::LazyLock;

use super::vector::VectorOp;
use super::{Class, CompressedForm, Op, Xlen};

/// An operation with its operands. Those that it does not have are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// The operation.
    pub op: Op,
    /// The destination register, integer or floating-point as the operation requires.
    pub rd: u8,
    /// The first source register, or the constant of `csrrwi` and its kin.
    pub rs1: u8,
    /// The second source register.
    pub rs2: u8,
    /// The third source register.
    pub rs3: u8,
    /// The rounding mode, which may be a reserved one; for an atomic operation, `aq << 1 | rl`.
    pub rm: u8,
    /// The constant, offset, shift amount or CSR number. That of `lui` and `auipc` is already
    /// shifted left by 12; that of a branch or jump is in bytes from the instruction.
    pub imm: i32,
    /// The size of the encoding in bytes: 2 or 4.
    pub length: u8,
}

impl Decoded {
    /// The operation with every operand zero.
    pub const fn new(op: Op) -> Decoded {
        Decoded {
            op,
            rd: 0,
            rs1: 0,
            rs2: 0,
            rs3: 0,
            rm: 0,
            imm: 0,
            length: 4,
        }
    }

    /// The 32-bit encoding of a real instruction or an alias. Operands are cut to their fields.
    #[inline]
    pub fn encode(&self, xlen: Xlen) -> u32 {
        self.op.fixed_bits(xlen) | self.op.row().format.insert(self, xlen)
    }

    /// Reads the operands of `op` from a word.
    #[inline]
    pub(super) fn extract(op: Op, word: u32, xlen: Xlen) -> Decoded {
        op.row().format.extract(op, word, xlen)
    }
}

/// A word is the operation `op` if it equals `bits` wherever `mask` is set.
#[derive(Clone, Copy)]
struct Pattern {
    mask: u32,
    bits: u32,
    op: Op,
}

const BUCKET_BITS: u32 = 0x707c;

fn bucket_of(word: u32) -> usize {
    (word >> 2 & 31 | word >> 7 & 0xe0) as usize
}

fn buckets(xlen: Xlen) -> Vec<Vec<Pattern>> {
    let mut buckets = vec![Vec::new(); 256];
    for &op in Op::ALL {
        if op.row().class != Class::Real || !op.exists_on(xlen) {
            continue;
        }
        let bits = op.fixed_bits(xlen);
        let mask = match op {
            // The manual reserves the other fields of fences and has processors ignore them.
            Op::Fence | Op::FenceI => 0x707f,
            _ => !op.row().format.mask(xlen),
        };
        for funct3 in 0..8 {
            let word = bits & 0x7f | funct3 << 12;
            if (word ^ bits) & mask & BUCKET_BITS == 0 {
                buckets[bucket_of(word)].push(Pattern { mask, bits, op });
            }
        }
    }
    for bucket in &mut buckets {
        bucket.sort_by_key(|pattern| pattern.mask.count_zeros());
    }
    buckets
}

static BUCKETS: [LazyLock<Vec<Vec<Pattern>>>; 2] = [
    LazyLock::new(|| buckets(Xlen::Rv32)),
    LazyLock::new(|| buckets(Xlen::Rv64)),
];

/// The size in bytes of the instruction that starts with these 16 bits.
#[inline]
pub fn instruction_length(low_bits: u16) -> u8 {
    if low_bits & 3 == 3 { 4 } else { 2 }
}

/// Decodes the instruction in the low bits of `bits`; `None` if it is illegal or reserved.
///
/// A compressed instruction comes back as the base instruction that it stands for, with a length
/// of 2. The result is never a pseudo-instruction.
///
/// ```
/// use callpipe_riscv::isa::{Op, Xlen, decode};
/// let add = decode(0x952e, Xlen::Rv64).unwrap(); // c.add a0, a1
/// assert_eq!((add.op, add.rd, add.rs1, add.rs2, add.length), (Op::Add, 10, 10, 11, 2));
/// ```
#[inline]
pub fn decode(bits: u32, xlen: Xlen) -> Option<Decoded> {
    if instruction_length(bits as u16) == 2 {
        return CompressedForm::decode(bits as u16, xlen);
    }
    let bucket = &BUCKETS[xlen as usize][bucket_of(bits)];
    let pattern = bucket
        .iter()
        .find(|pattern| bits & pattern.mask == pattern.bits);
    let op = match pattern {
        Some(pattern) => pattern.op,
        None => VectorOp::decode(bits).and(Some(Op::Vector))?,
    };
    Some(Decoded::extract(op, bits, xlen))
}
