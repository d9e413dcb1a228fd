//! Vector instructions, which translated code does not do itself but calls the hart for.

use callpipe_riscv::isa::vector::{Operand, VectorOp};
use dynasmrt::{DynasmApi, dynasm};

use super::Emitter;
use crate::hart::Instruction;
use crate::translator::frame::{RAX, RCX, field};

impl Emitter<'_> {
    pub(super) fn vector(&mut self, instruction: &Instruction, op: VectorOp) {
        let Instruction { rd, rs1, rs2, .. } = *instruction;
        self.in_rax = None;
        let (first, second) = (self.value(rs1), self.value(rs2));
        if op.row().has(Operand::Fs1) {
            let source = self.float_in_register(rs1, 0);
            dynasm!(self.draft.ops; vmovq rax, Rx(source));
        } else {
            self.copy(true, RAX, first);
        }
        self.copy(true, RCX, second);
        dynasm!(self.draft.ops
            ; mov DWORD [rbp + field!(vector.word)], instruction.immediate as i32
            ; mov DWORD [rbp + field!(vector.op)], op.0.into()
            ; call DWORD 0
        );
        self.draft.aim_last(self.destination.routines.vector);
        dynasm!(self.draft.ops; test ecx, ecx; jnz DWORD 0);
        self.step_and_resume();
        if instruction.action.writes_float() {
            dynasm!(self.draft.ops; vmovq xmm0, rax);
            self.define_float(rd, 0);
        } else {
            self.define(rd, RAX);
        }
    }
}
