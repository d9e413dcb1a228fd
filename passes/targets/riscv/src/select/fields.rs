//! Chains of shifts and masks on RV64, in the fewest instructions.
//!
//! Any such chain comes to one shift and one mask. For example, `((x >> 10) & 63) << 3` is
//! `(x >> 7) & 504`, and `(x & 0xffffffff) >> 20` is `srliw`.

use callpipe_codegen::Register;
use callpipe_codegen::select::Values;
use callpipe_ir::{Op as Ir, Type, Value};
use smallvec::SmallVec;

use super::Selector;
use crate::backend::fits_immediate;
use crate::isa::{Extension, Op};

const LONGEST_CHAIN: usize = 5;
const LOW_HALF: u64 = u32::MAX as u64;

/// One operation of a chain.
#[derive(Clone, Copy)]
struct Step {
    op: Ir,
    /// The type of its result.
    ty: Type,
    operand: Value,
    /// Its mask or its count.
    number: i64,
}

/// A register's bits, shifted and then masked.
#[derive(Clone, Copy)]
struct Field {
    /// The bits that may be set in the register.
    source: u64,
    /// To the left, or to the right if it is negative.
    shift: i64,
    mask: u64,
}

type Sequence = SmallVec<[(Op, i64); 3]>;

impl Selector<'_> {
    /// The result of `op`, if it ends a chain that can be shortened.
    pub(super) fn extract_field(&mut self, op: Ir, ty: Type, args: &[Value]) -> Option<Register> {
        if self.word_bits() != 64 {
            return None;
        }
        let below = |step: &Step| {
            let (op, args) = self.look_through(step.operand)?;
            self.step(op, self.ir.type_of(step.operand), args)
        };
        let chain: SmallVec<[_; LONGEST_CHAIN]> =
            std::iter::successors(self.step(op, ty, args), below)
                .take(LONGEST_CHAIN)
                .collect();
        let (source, sequence) = (2..=chain.len()).rev().find_map(|length| {
            let steps = &chain[..length];
            let sequence = self.field(steps)?.sequence()?;
            let plain: usize = steps.iter().map(|step| self.half_instructions(step)).sum();
            // What has another use is computed anyway.
            let is_unshared = |step: &Step| self.ir.users(step.operand).len() == 1;
            (2 * sequence.len() < plain && steps[..length - 1].iter().all(is_unshared))
                .then_some((steps[length - 1].operand, sequence))
        })?;
        let mut register = self.register(source);
        for (op, number) in sequence {
            register = self.op_with(op, register, number);
        }
        Some(register)
    }

    fn step(&self, op: Ir, ty: Type, args: &[Value]) -> Option<Step> {
        let (op, number) = match op {
            Ir::And => (op, self.number(args[1])?),
            Ir::Shl | Ir::LShr => (op, self.number(args[1])? & i64::from(ty.bits() - 1)),
            Ir::Mul => {
                let factor = self.number(args[1]).filter(|&it| it > 0)?;
                (factor.count_ones() == 1).then_some((Ir::Shl, factor.ilog2().into()))?
            }
            Ir::ZExt | Ir::SExt | Ir::Trunc => (op, 0),
            _ => return None,
        };
        let fits = |ty| matches!(ty, Type::I32 | Type::I64);
        (fits(ty) && fits(self.ir.type_of(args[0]))).then_some(Step {
            op,
            ty,
            operand: args[0],
            number,
        })
    }

    /// What a step costs by itself. A mask in a register may be made outside a loop.
    fn half_instructions(&self, step: &Step) -> usize {
        match (step.op, step.number) {
            (Ir::SExt | Ir::Trunc, _) => 0,
            (Ir::ZExt, _) if matches!(self.ir.operation(step.operand), Some((Ir::Load, _))) => 0,
            (Ir::ZExt, _) if !self.has(Extension::Zba) => 4,
            (Ir::And, 0xffff) if self.has(Extension::Zbb) => 2,
            (Ir::And, mask) if fits_immediate(mask) => 2,
            (Ir::And, mask) if mask & mask.wrapping_add(1) == 0 => 4,
            (Ir::And, _) => 3,
            _ => 2,
        }
    }

    /// What `steps` come to. The last of them runs first.
    fn field(&self, steps: &[Step]) -> Option<Field> {
        let source = steps.last()?.operand;
        let bits_of = |ty: Type| ty.unsigned(-1) as u64;
        let ty = self.ir.type_of(source);
        let mask = self.ir.known_bits(source).max() as u64 & bits_of(ty);
        // An `i32` is held with its sign extended.
        let may_be_negative = |ty, mask: u64| ty == Type::I32 && mask >> 31 != 0;
        let mut field = Field {
            source: if may_be_negative(ty, mask) {
                mask | !LOW_HALF
            } else {
                mask
            },
            shift: 0,
            mask,
        };
        for step in steps.iter().rev() {
            let (shift, mask) = match step.op {
                Ir::And => (0, step.number as u64),
                Ir::Shl => (step.number, bits_of(step.ty)),
                Ir::LShr => (-step.number, bits_of(step.ty)),
                Ir::SExt if may_be_negative(Type::I32, field.mask) => return None,
                _ => (0, bits_of(step.ty)),
            };
            field.shift += shift;
            field.mask = shifted(field.mask, shift) & mask;
        }
        (field.mask != 0 && !may_be_negative(steps[0].ty, field.mask)).then_some(field)
    }
}

fn shifted(bits: u64, left: i64) -> u64 {
    if left < 0 {
        bits >> -left
    } else {
        bits << left
    }
}

impl Field {
    /// The instructions that compute it, if they need no register for the mask.
    fn sequence(self) -> Option<Sequence> {
        let Self {
            source,
            shift,
            mask,
        } = self;
        let unwanted = shifted(source, shift) & !mask;
        let (low, high) = (
            i64::from(mask.trailing_zeros()),
            i64::from(mask.ilog2()) + 1,
        );
        let (below, above) = (
            unwanted & ((1 << low) - 1),
            unwanted & !(u64::MAX >> (64 - high)),
        );
        // Where the field lies in the register.
        let (bottom, top, unshifted) = (low - shift, high - shift, shifted(mask, -shift));
        let plain = if shift < 0 {
            (Op::Srli, -shift)
        } else {
            (Op::Slli, shift)
        };
        let is_small = |mask: u64| i64::try_from(mask).is_ok_and(fits_immediate);
        let steps: &[_] = if unwanted == 0 {
            &[plain]
        } else if (-31..0).contains(&shift) && shifted(source & LOW_HALF, shift) == mask {
            &[(Op::Srliw, -shift)]
        } else if is_small(mask) {
            &[plain, (Op::Andi, mask as i64)]
        } else if is_small(unshifted) {
            &[(Op::Andi, unshifted as i64), plain]
        } else if unwanted != below | above {
            return None;
        } else if below == 0 {
            &[(Op::Slli, 64 - top), (Op::Srli, 64 - high)]
        } else if above == 0 {
            &[(Op::Srli, bottom), (Op::Slli, low)]
        } else if top == 32 && bottom > 0 {
            &[(Op::Srliw, bottom), (Op::Slli, low)]
        } else {
            &[
                (Op::Slli, 64 - top),
                (Op::Srli, 64 - (high - low)),
                (Op::Slli, low),
            ]
        };
        Some(
            steps
                .iter()
                .copied()
                .filter(|&(_, number)| number != 0)
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every instruction moves or clears bits, so it is enough to follow each bit by itself.
    #[test]
    fn each_sequence_computes_its_field() {
        let run = |bits: u64, &(op, number): &(Op, i64)| match op {
            Op::Slli => bits << number,
            Op::Srli => bits >> number,
            Op::Srliw => (bits as u32 >> number) as i32 as u64,
            _ => bits & number as u64,
        };
        let spans =
            (0..64).flat_map(|low| (0..64 - low).map(move |rest| u64::MAX >> (low + rest) << low));
        for span in spans {
            for (source, holes) in [(u64::MAX, 0), (u64::MAX, 0x24), (0xffff, 0), (!0xf0, 0)] {
                for shift in [-63, -32, -31, -9, -1, 0, 3, 31, 32, 63] {
                    let mask = span & !holes & shifted(source, shift);
                    let field = (mask != 0).then_some(Field {
                        source,
                        shift,
                        mask,
                    });
                    let Some(sequence) = field.and_then(Field::sequence) else {
                        assert!(mask == 0 || holes != 0, "{span:x} has no sequence");
                        continue;
                    };
                    for bit in (0..64).map(|index| source & 1 << index) {
                        let (found, wanted) =
                            (sequence.iter().fold(bit, run), shifted(bit, shift) & mask);
                        assert_eq!(found, wanted, "{bit:x} by {shift}, under {mask:x}");
                    }
                }
            }
        }
    }
}
