//! Atomic accesses, with the fences of the psABI's "RISC-V atomics mappings".

use callpipe_codegen::select::Values;
use callpipe_codegen::{Class, Instruction, Kind, Operand, Role};
use callpipe_ir::{self as ir, Access, Op as Ir, Ordering};
use smallvec::smallvec;

use super::{Parts, Selector};
use crate::isa::Op;

const READS: i64 = 0b10;
const WRITES: i64 = 0b01;
const BOTH: i64 = READS | WRITES;

impl Selector<'_> {
    fn fence(&mut self, before: i64, after: i64) {
        self.effect(Op::Fence, &[], (before << 4 | after).into(), 0);
    }

    pub(super) fn full_fence(&mut self) {
        self.fence(BOTH, BOTH);
    }

    pub(super) fn fence_before(&mut self, op: Ir, ordering: Option<Ordering>) {
        match (op, ordering) {
            (_, None | Some(Ordering::Relaxed)) => {}
            (Ir::Store, _) => self.fence(BOTH, WRITES),
            (_, Some(Ordering::Sequential)) => self.full_fence(),
            _ => {}
        }
    }

    pub(super) fn fence_after(&mut self, op: Ir, ordering: Option<Ordering>) {
        match (op, ordering) {
            (_, None | Some(Ordering::Relaxed)) => {}
            (Ir::Load, _) => self.fence(READS, BOTH),
            (_, Some(Ordering::Sequential)) => self.full_fence(),
            _ => {}
        }
    }

    pub(super) fn atomic_update(&mut self, instruction: &ir::Instruction, access: Access) -> Parts {
        let (word, double) = match instruction.op {
            Ir::AtomicSwap => (Op::AmoswapW, Op::AmoswapD),
            Ir::AtomicAdd => (Op::AmoaddW, Op::AmoaddD),
            Ir::AtomicAnd => (Op::AmoandW, Op::AmoandD),
            Ir::AtomicOr => (Op::AmoorW, Op::AmoorD),
            Ir::AtomicXor => (Op::AmoxorW, Op::AmoxorD),
            // This stands for the whole loop until it is emitted.
            _ => (Op::LrW, Op::LrD),
        };
        let op = if access.ty.bytes() == 4 { word } else { double };
        let from: Parts = instruction
            .args
            .iter()
            .map(|&arg| self.register(arg))
            .collect();
        if let [address, value] = from[..] {
            let acquire_and_release = match access.ordering {
                Some(Ordering::Relaxed) => 0b00,
                Some(Ordering::Release) => 0b01,
                Some(Ordering::Acquire) => 0b10,
                _ => 0b11,
            };
            return smallvec![self.compute(
                Kind::Effect,
                op,
                &[value, address],
                0.into(),
                acquire_and_release
            )];
        }
        let old = self.out.new_register(Class::Int);
        let mut compare_swap = Instruction::new(
            Kind::Effect,
            op as u16,
            &[Operand::new(old, Role::EarlyDef)],
        );
        compare_swap
            .operands
            .extend(from.into_iter().map(Operand::read));
        self.push(compare_swap);
        smallvec![old]
    }
}
