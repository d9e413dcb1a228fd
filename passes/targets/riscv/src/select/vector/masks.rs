//! Comparisons and choices.
//!
//! A mask of the IR has whole lanes of ones, and one of V has a bit for each lane. A comparison is
//! emitted in both forms, and the sweep drops the one that nothing uses.

use callpipe_codegen::Register;
use callpipe_ir::{self as ir, Lane, LaneOp, Op as Ir, Value, VectorType};

use super::{Extras, Input, Selector, Source, in_lane};
use crate::isa::Op;

impl Selector<'_> {
    /// The bits of the result of `instruction`, if that is a mask made by comparing.
    pub(super) fn as_mask(&mut self, instruction: &ir::Instruction) -> Option<Register> {
        let args = &instruction.args[..];
        let ty = self.ir.vector_type_of(args[0]);
        let known = |index: usize| self.masks.get(&args[index]).copied();
        let is = |index: usize, all| self.lane_number(Source::Value(args[index])) == Some(all);
        let (mnemonic, a, b) = match (instruction.op, instruction.lane_op()) {
            (_, Some(op)) if op.is_comparison() => return Some(self.compare_lanes(op, args)),
            (Ir::Copy | Ir::Freeze, _) | (_, Some(LaneOp::SExt | LaneOp::Trunc)) => {
                return known(0);
            }
            (_, Some(LaneOp::Xor)) if is(1, -1) => ("vmnand.mm", known(0)?, known(0)?),
            (_, Some(LaneOp::And)) => ("vmand.mm", known(0)?, known(1)?),
            (_, Some(LaneOp::Select)) if is(2, 0) => ("vmand.mm", known(0)?, known(1)?),
            (_, Some(LaneOp::Or)) => ("vmor.mm", known(0)?, known(1)?),
            (_, Some(LaneOp::Xor)) => ("vmxor.mm", known(0)?, known(1)?),
            _ => return None,
        };
        Some(self.vector(mnemonic, ty, &[a.into(), b.into()]))
    }

    /// The bits of a mask of the IR.
    pub(super) fn mask_bits(&mut self, mask: Value) -> Register {
        if let Some(&bits) = self.masks.get(&mask) {
            return bits;
        }
        let ty = self.ir.vector_type_of(mask);
        self.binary("vmsne.v", ty, Source::Value(mask), Source::Number(0))
    }

    /// A mask for a `ty` that is all set if `condition` is not zero.
    pub(super) fn mask_of_scalar(&mut self, condition: Value, ty: VectorType) -> Register {
        let (bits, bytes) = (self.any_bits(condition), ty.with_lane(Lane::I8));
        let truth = self.op(Op::Snez, &[bits]);
        let lanes = self.splat(bytes, &[truth]);
        self.binary("vmsne.v", bytes, Source::Group(lanes), Source::Number(0))
    }

    fn compare_lanes(&mut self, mut op: LaneOp, args: &[Value]) -> Register {
        use LaneOp::*;
        let ty = self.ir.vector_type_of(args[0]);
        let (mut a, mut b) = (Source::Value(args[0]), Source::Value(args[1]));
        if op == FUnordered {
            let either = [a, b].map(|it| Input::from(self.binary("vmfne.v", ty, it, it)));
            return self.vector("vmor.mm", ty, &either);
        }
        if self.is_uniform(a)
            && let Some(swapped) = op.scalar().and_then(Ir::swapped).and_then(LaneOp::of)
        {
            (op, a, b) = (swapped, b, a);
        }
        // No instruction tests for "at least" a scalar, or for "less than" an immediate.
        let least = match op {
            SGe | SLt => in_lane(ty, 1 << (ty.lane().bits() - 1)),
            _ => 0,
        };
        if let (SGe | SLt | UGe | ULt, Some(number)) = (op, self.lane_number(b))
            && number != least
        {
            b = Source::Number(in_lane(ty, i128::from(number) - 1));
            op = match op {
                SGe => SGt,
                SLt => SLe,
                UGe => UGt,
                _ => ULe,
            };
        }
        let stem = match op {
            Eq => "vmseq.v",
            Ne => "vmsne.v",
            SLt => "vmslt.v",
            SLe => "vmsle.v",
            SGt => "vmsgt.v",
            SGe => "vmsge.v",
            ULt => "vmsltu.v",
            ULe => "vmsleu.v",
            UGt => "vmsgtu.v",
            UGe => "vmsgeu.v",
            FEq => "vmfeq.v",
            FNe => "vmfne.v",
            FLt => "vmflt.v",
            FLe => "vmfle.v",
            FGt => "vmfgt.v",
            FGe => "vmfge.v",
            _ => unreachable!("`{op}` is no comparison"),
        };
        self.binary(stem, ty, a, b)
    }

    /// `each select`.
    pub(super) fn choose_lanes(&mut self, ty: VectorType, args: &[Value]) -> Register {
        let [if_true, if_false] = [args[1], args[2]].map(Source::Value);
        // Only the lanes that the mask chooses can come from a scalar.
        if self.is_uniform(if_false)
            && !self.is_uniform(if_true)
            && let Some((op, compared)) = self.made_for_this(args[0])
            && let Some(opposite) = op.scalar().and_then(Ir::inverted).and_then(LaneOp::of)
        {
            let mask = self.compare_lanes(opposite, &compared);
            return self.merge(ty, mask, if_false, if_true);
        }
        let mask = self.mask_bits(args[0]);
        self.merge(ty, mask, if_true, if_false)
    }

    pub(super) fn merge(
        &mut self,
        ty: VectorType,
        mask: Register,
        if_true: Source,
        if_false: Source,
    ) -> Register {
        let (stem, lanes) = match self.lane_number(if_true) {
            Some(-16..16) => ("vmerge.v", ty.mask()),
            _ if ty.lane().is_float() && self.is_uniform(if_true) => ("vfmerge.v", ty),
            _ => ("vmerge.v", ty),
        };
        let (mnemonic, if_true) = self.form((stem, "m"), if_true, lanes);
        let inputs = [self.group(if_false, ty).into(), if_true];
        let extras = Extras {
            mask: Some(mask),
            old: None,
        };
        self.vector_with(&mnemonic, ty, &inputs, extras)
    }
}
