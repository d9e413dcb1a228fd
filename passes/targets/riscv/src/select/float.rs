//! Floating point, for the types that the processor has.

use callpipe_codegen::select::Values;
use callpipe_codegen::{Immediate, Kind, Register};
use callpipe_ir::{Op as Ir, Type, Value};
use smallvec::smallvec;

use super::{Parts, Selector};
use crate::backend::SP;
use crate::isa::Op;

const ROUND_TOWARDS_ZERO: u8 = 1;

fn by_width(ty: Type, (single, double): (Op, Op)) -> Op {
    if ty == Type::F32 { single } else { double }
}

impl Selector<'_> {
    pub(super) fn float_arithmetic(&mut self, op: Ir, ty: Type, args: &[Value]) -> Register {
        let forms = match op {
            Ir::FAdd => (Op::FaddS, Op::FaddD),
            Ir::FSub => (Op::FsubS, Op::FsubD),
            Ir::FMul => (Op::FmulS, Op::FmulD),
            Ir::FDiv => (Op::FdivS, Op::FdivD),
            Ir::FNeg => (Op::FnegS, Op::FnegD),
            Ir::FAbs => (Op::FabsS, Op::FabsD),
            Ir::FSqrt => (Op::FsqrtS, Op::FsqrtD),
            Ir::FCopySign => (Op::FsgnjS, Op::FsgnjD),
            _ => return self.multiply_add(ty, args),
        };
        let from: Parts = args.iter().map(|&arg| self.register(arg)).collect();
        self.op(by_width(ty, forms), &from)
    }

    /// The four fused instructions negate the product, the addend, both or neither.
    fn multiply_add(&mut self, ty: Type, args: &[Value]) -> Register {
        let [(a, negates_a), (b, negates_b), (addend, negates_addend)] =
            [0, 1, 2].map(|index| match self.look_through(args[index]) {
                Some((Ir::FNeg, &[inner])) => (self.register(inner), true),
                _ => (self.register(args[index]), false),
            });
        let forms = match (negates_a != negates_b, negates_addend) {
            (false, false) => (Op::FmaddS, Op::FmaddD),
            (false, true) => (Op::FmsubS, Op::FmsubD),
            (true, false) => (Op::FnmsubS, Op::FnmsubD),
            (true, true) => (Op::FnmaddS, Op::FnmaddD),
        };
        self.op(by_width(ty, forms), &[a, b, addend])
    }

    pub(super) fn compare_floats(&mut self, op: Ir, left: Value, right: Value) -> Register {
        let (truth, is_inverted) = self.float_test(op, left, right);
        if is_inverted {
            self.op_with(Op::Xori, truth, 1)
        } else {
            truth
        }
    }

    /// The result of a comparison or of its opposite, and whether it is the opposite.
    pub(super) fn float_test(&mut self, op: Ir, left: Value, right: Value) -> (Register, bool) {
        let ty = self.ir.type_of(left);
        let from = [self.register(left), self.register(right)];
        let forms = match op {
            Ir::FLt => (Op::FltS, Op::FltD),
            Ir::FLe => (Op::FleS, Op::FleD),
            Ir::FGt => (Op::FgtS, Op::FgtD),
            Ir::FGe => (Op::FgeS, Op::FgeD),
            _ => (Op::FeqS, Op::FeqD),
        };
        if op == Ir::FUnordered {
            // Only a NaN differs from itself.
            let are_numbers =
                from.map(|register| self.op(by_width(ty, forms), &[register, register]));
            return (self.op(Op::And, &are_numbers), true);
        }
        (self.op(by_width(ty, forms), &from), op == Ir::FNe)
    }

    pub(super) fn convert_float(&mut self, op: Ir, to: Type, value: Value) -> Register {
        let from = self.ir.type_of(value);
        let (int, float) = if to.is_float() {
            (from, to)
        } else {
            (to, from)
        };
        let forms = match (op, int) {
            (Ir::FConvert, _) => (Op::FcvtSD, Op::FcvtDS),
            (Ir::SToF, Type::I32) => (Op::FcvtSW, Op::FcvtDW),
            (Ir::SToF, _) => (Op::FcvtSL, Op::FcvtDL),
            (Ir::UToF, Type::I32) => (Op::FcvtSWu, Op::FcvtDWu),
            (Ir::UToF, _) => (Op::FcvtSLu, Op::FcvtDLu),
            (Ir::FToS, Type::I32) => (Op::FcvtWS, Op::FcvtWD),
            (Ir::FToS, _) => (Op::FcvtLS, Op::FcvtLD),
            (_, Type::I32) => (Op::FcvtWuS, Op::FcvtWuD),
            _ => (Op::FcvtLuS, Op::FcvtLuD),
        };
        let value = self.register(value);
        self.compute(
            Kind::Pure,
            by_width(float, forms),
            &[value],
            0.into(),
            if to.is_float() { 0 } else { ROUND_TOWARDS_ZERO },
        )
    }

    /// The bits of `value` in integer registers.
    pub(super) fn words(&mut self, value: Value) -> Parts {
        let (ty, parts) = (self.ir.type_of(value), self.parts(value));
        self.words_in(ty, parts)
    }

    pub(super) fn words_in(&mut self, ty: Type, parts: Parts) -> Parts {
        if !self.processor.has_float(ty) {
            return parts;
        } else if ty.bytes() <= self.processor.word_bytes() {
            return smallvec![self.op(by_width(ty, (Op::FmvXW, Op::FmvXD)), &parts)];
        }
        // RV32 has no move between a double and a pair of registers.
        let slot = self.new_slot(8, 8);
        self.effect(Op::Fsd, &[parts[0], SP], Immediate::Slot(slot, 0), 0);
        [0, 4]
            .into_iter()
            .map(|offset| self.compute(Kind::Read, Op::Lw, &[SP], Immediate::Slot(slot, offset), 0))
            .collect()
    }

    /// The inverse of [`Selector::words`].
    pub(super) fn value_of_words(&mut self, ty: Type, words: Parts) -> Parts {
        if !self.processor.has_float(ty) {
            return words;
        } else if words.len() == 1 {
            return smallvec![self.op(by_width(ty, (Op::FmvWX, Op::FmvDX)), &words)];
        }
        let slot = self.new_slot(8, 8);
        [0, 4].into_iter().zip(words).for_each(|(offset, word)| {
            self.effect(Op::Sw, &[word, SP], Immediate::Slot(slot, offset), 0)
        });
        smallvec![self.compute(Kind::Read, Op::Fld, &[SP], Immediate::Slot(slot, 0), 0)]
    }
}
