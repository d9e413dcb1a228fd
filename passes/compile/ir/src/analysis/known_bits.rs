//! Known bits: what the instructions that make an integer say about which of its bits are zero.

use crate::{Block, Constant, Definition, Function, Inst, MemoryType, Op, Type, Value};

/// How many instructions back the search goes.
const DEPTH: u32 = 7;

/// The search does not go past a block with more edges into it.
const MOST_EDGES: usize = 3;

/// The bits of an integer that are known to be zero, unless it is poison.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KnownBits(u128);

impl KnownBits {
    /// The bits outside `max` are zero.
    pub fn from_max(max: u128) -> Self {
        Self(max)
    }

    /// The largest that the integer can be, unsigned: a mask of the bits not known to be zero.
    pub fn max(self) -> u128 {
        self.0
    }
}

impl Function {
    /// The known bits of an integer, from the few instructions before it.
    ///
    /// ```
    /// let function = callpipe_ir::Function::parse(
    ///     "function @f(i32 %x) -> i32 {
    ///        %1: i32 = and %x, 15
    ///        %2: i32 = shl %1, 4
    ///        return %2
    ///      }",
    /// )?;
    /// let result = function.terminator(function.entry()).operand.unwrap();
    /// assert_eq!(function.known_bits(result).max(), 0xf0);
    /// # Ok::<(), callpipe_core::Error>(())
    /// ```
    pub fn known_bits(&self, value: Value) -> KnownBits {
        KnownBits(self.max_within(value, DEPTH))
    }

    /// Whether the sign bit of an integer is sure to be clear.
    pub fn is_non_negative(&self, value: Value) -> bool {
        self.known_bits(value).max() >> (self.type_of(value).bits() - 1) == 0
    }

    /// Whether storing an integer as a `ty` and loading it again is sure to give it back.
    pub fn fits(&self, value: Value, ty: MemoryType) -> bool {
        let (bits, is_signed) = (
            ty.bytes() * 8,
            !matches!(ty, MemoryType::U8 | MemoryType::U16),
        );
        let is_narrower = |other: MemoryType| {
            is_signed
                && other.bytes() <= ty.bytes()
                && matches!(other, MemoryType::S8 | MemoryType::S16)
        };
        let is_extended = match self.defining_inst(value).map(|inst| &self[inst]) {
            Some(made) if made.op == Op::Load => {
                made.access().is_some_and(|access| is_narrower(access.ty))
            }
            Some(made) if made.op == Op::SExt8 => is_narrower(MemoryType::S8),
            Some(made) if made.op == Op::SExt16 => is_narrower(MemoryType::S16),
            _ => false,
        };
        is_extended
            || bits >= self.type_of(value).bits()
            || self.known_bits(value).max() >> (bits - u32::from(is_signed)) == 0
    }

    fn max_arriving(&self, block: Block, parameter: Value, depth: u32) -> u128 {
        let (flow, all) = (self.cached_flow(), self.type_of(parameter).unsigned(-1));
        let position = match self.parameter_position(block, parameter) {
            Some(position) if flow.predecessors(block).len() <= MOST_EDGES => position,
            _ => return all,
        };
        let mut ones = 0;
        for arg in self.incoming(flow, block, position) {
            ones |= self.max_within(arg, depth);
            if ones == all {
                break;
            }
        }
        ones
    }

    fn max_within(&self, value: Value, depth: u32) -> u128 {
        let ty = self.type_of(value);
        match self.definition(value) {
            Definition::Constant(Constant::Number(number)) => ty.unsigned(number),
            Definition::Result(inst) if depth > 0 => {
                self.known_bits_from(inst, ty, |arg| KnownBits(self.max_within(arg, depth - 1)))
                    .0
            }
            Definition::Parameter(block) if depth > 1 && block != self.entry() => {
                self.max_arriving(block, value, depth - 2)
            }
            _ => ty.unsigned(-1),
        }
    }

    /// The known bits of the `ty` that `inst` makes, given those of its operands.
    pub fn known_bits_from(
        &self,
        inst: Inst,
        ty: Type,
        of_operand: impl Fn(Value) -> KnownBits,
    ) -> KnownBits {
        let (made, all) = (&self[inst], ty.unsigned(-1));
        let of = |index: usize| of_operand(made.args[index]).0;
        // A sum or product of numbers that are not negative can only become so by overflowing.
        let sign_kept = |left: u128, right: u128| {
            all >> u32::from(made.no_signed_wrap && (left | right) <= all >> 1)
        };
        let amount = || {
            self.as_number(made.args[1])
                .and_then(|amount| u32::try_from(amount).ok())
                .filter(|&amount| amount < ty.bits())
        };
        // Every number up to `largest`, with the low `zeros` bits clear.
        let up_to = |largest: u128, zeros: u32| {
            u128::MAX.checked_shr(largest.leading_zeros()).unwrap_or(0)
                & u128::MAX.checked_shl(zeros).unwrap_or(0)
        };
        let extended = |ones: u128, from_bits: u32| {
            let low = u128::MAX >> (128 - from_bits);
            if ones >> (from_bits - 1) & 1 == 0 {
                ones & low
            } else {
                ones | !low
            }
        };
        let max = match made.op {
            op if op.is_comparison() => 1,
            Op::And => of(0) & of(1),
            Op::Or | Op::Xor => of(0) | of(1),
            Op::Select => of(1) | of(2),
            Op::Copy | Op::Opaque | Op::ZExt | Op::Trunc => of(0),
            Op::SExt => extended(of(0), self.type_of(made.args[0]).bits()),
            Op::SExt8 => extended(of(0), 8),
            Op::SExt16 => extended(of(0), 16),
            Op::Shl => amount().map_or(all, |amount| of(0) << amount),
            Op::LShr => amount().map_or_else(|| up_to(of(0), 0), |amount| of(0) >> amount),
            Op::AShr => amount().map_or(all, |amount| (ty.wrap(of(0) as i128) >> amount) as u128),
            Op::Add => {
                let (left, right) = (of(0), of(1));
                up_to(left.saturating_add(right), (left | right).trailing_zeros())
                    & sign_kept(left, right)
            }
            Op::Mul => {
                let (left, right) = (of(0), of(1));
                up_to(
                    left.saturating_mul(right),
                    left.trailing_zeros() + right.trailing_zeros(),
                ) & sign_kept(left, right)
            }
            Op::UDiv => {
                let divisor = self.as_number(made.args[1]).map_or(1, |it| ty.unsigned(it));
                up_to(of(0) / divisor.max(1), 0)
            }
            Op::URem => up_to(of(1).saturating_sub(1), 0),
            Op::Popcount => up_to(Type::I64.bits().into(), 0),
            Op::Clz | Op::Ctz => u128::from(ty.bits() - 1),
            Op::ByteSwap => of(0).swap_bytes() >> (128 - ty.bits()),
            Op::Load => match made.access().map(|access| access.ty) {
                Some(MemoryType::U8) => 0xff,
                Some(MemoryType::U16) => 0xffff,
                _ => all,
            },
            _ => all,
        };
        KnownBits(all & max)
    }
}
