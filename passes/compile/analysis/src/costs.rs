//! What instructions cost on the target, so that no pass needs to know which target that is.

use std::ops::RangeInclusive;

use callpipe_ir::{Block, Function, Inst, Op};

use crate::VectorUnit;

/// The cost model. Each target provides one: `cx.target().service::<Costs>()`.
///
/// ```
/// let costs = callpipe_analysis::Costs { offsets: -128..=127, ..Default::default() };
/// let function = callpipe_ir::Function::parse(
///     "function @f(i64 %p) {
///        %near: i64 = ptradd %p, 8
///        %far: i64 = ptradd %p, 800
///        return
///      }",
/// )?;
/// let sizes: Vec<_> = function.all_insts().map(|inst| costs.size(&function, inst)).collect();
/// assert_eq!(sizes, [0, 1]);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Costs {
    /// The offsets that a load or store adds to its address for nothing.
    pub offsets: RangeInclusive<i64>,
    /// The numbers that an arithmetic instruction holds in itself.
    pub immediates: RangeInclusive<i64>,
    /// How many integer registers can hold values.
    pub registers: usize,
    /// Whether a load or store may have any alignment.
    pub has_unaligned_access: bool,
    /// Whether `bswap` is an instruction.
    pub has_byte_swap: bool,
    /// What it can do with vectors, if anything.
    pub vectors: Option<VectorUnit>,
}

/// A machine with few registers, that gives nothing for free.
impl Default for Costs {
    fn default() -> Self {
        Self {
            offsets: 0..=0,
            immediates: 0..=0,
            registers: 8,
            has_unaligned_access: false,
            has_byte_swap: false,
            vectors: None,
        }
    }
}

impl Costs {
    /// Whether a load or store adds `offset` for nothing.
    pub fn is_free_offset(&self, offset: impl Into<i128>) -> bool {
        i64::try_from(offset.into()).is_ok_and(|offset| self.offsets.contains(&offset))
    }

    /// Whether an arithmetic instruction holds `number` in itself.
    pub fn is_immediate(&self, number: i128) -> bool {
        i64::try_from(number).is_ok_and(|number| self.immediates.contains(&number))
    }

    /// About how many machine instructions `inst` becomes. It is none for one that will probably
    /// become a part of its user: a comparison of its branch, or an offset of its load.
    #[inline]
    pub fn size(&self, function: &Function, inst: Inst) -> usize {
        let instruction = &function[inst];
        match instruction.op {
            Op::Call => 1 + instruction.args.len(),
            Op::Copy | Op::Freeze | Op::Opaque | Op::SExt => 0,
            Op::PtrAdd => {
                let offset = function.as_number(instruction.args[1]);
                usize::from(!offset.is_some_and(|offset| self.is_free_offset(offset)))
            }
            op => usize::from(!op.is_comparison() && !op.is_marker()),
        }
    }

    /// About how many cycles a pipelined processor takes from the operands of `inst` to its result.
    pub fn latency(&self, function: &Function, inst: Inst) -> u32 {
        use Op::*;
        let instruction = &function[inst];
        let mut values = instruction.args.iter().chain(&instruction.result);
        let is_wide = values.any(|&value| function.type_of(value).bits() > 64);
        let by_shift = || {
            let factor = function.as_number(instruction.args[1]);
            factor.is_some_and(|factor| factor.count_ones() == 1)
        };
        let cycles = match instruction.op {
            Copy | Freeze | Opaque | Trunc => 0,
            Mul if by_shift() => 1,
            Mul | SMulHigh | UMulHigh | Clz | Ctz | Popcount | Bitcast => 3,
            FAdd | FSub | FMul | FMulAdd | FConvert | Load => 4,
            FEq | FNe | FLt | FLe | FGt | FGe | FUnordered => 4,
            SToF | UToF | FToS | FToU => 6,
            SDiv | UDiv | SRem | URem | FDiv | FSqrt | Call => 16,
            _ => 1,
        };
        if is_wide { 4 * cycles } else { cycles }
    }

    /// The size of the instructions of `block`, if it is at most `limit`.
    pub fn size_within(&self, function: &Function, block: Block, limit: usize) -> Option<usize> {
        function.insts(block).try_fold(0, |size, inst| {
            Some(size + self.size(function, inst)).filter(|&size| size <= limit)
        })
    }

    /// The size of some blocks, with the tests that their terminators make.
    pub fn size_of_blocks(&self, function: &Function, blocks: &[Block]) -> usize {
        let size = |&block: &Block| {
            let tests = function.terminator(block).edges.len().saturating_sub(1);
            tests
                + function
                    .insts(block)
                    .map(|inst| self.size(function, inst))
                    .sum::<usize>()
        };
        blocks.iter().map(size).sum()
    }
}
