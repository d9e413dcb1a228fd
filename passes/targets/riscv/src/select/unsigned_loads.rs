//! Zero-extends a loaded `i32` by loading it with `lwu`, where shifting would take two instructions.
//!
//! The `lwu` goes beside the `lw`. Whatever reads only the low half then reads the `lwu`'s result,
//! which usually leaves the `lw` dead.

use callpipe_codegen::{Class, Instruction, Kind, Register};

use super::Selector;
use crate::backend::op_of;
use crate::isa::Op;

/// How many instructions back the load is looked for.
pub(super) const REACH: usize = 32;

impl Selector<'_> {
    /// The zero-extended form of `signed`, if an `lw` in this block made that.
    pub(super) fn load_unsigned_too(&mut self, signed: Register) -> Option<Register> {
        let is_its_load = |load: &Instruction| {
            load.kind == Kind::Read && op_of(load) == Op::Lw && load.register(0) == signed
        };
        if let Some(&unsigned) = self.unsigned_twins.get(&signed) {
            return Some(unsigned);
        }
        let back = self.code.iter().rev().take(REACH).position(is_its_load)?;
        let (index, unsigned) = (
            self.code.len() - 1 - back,
            self.out.new_register(Class::Int),
        );
        let mut twin = Instruction {
            opcode: Op::Lwu as u16,
            ..self.code[index].clone()
        };
        twin.operands[0].set_register(unsigned);
        self.code.insert(index, twin);
        self.unsigned_twins.insert(signed, unsigned);
        Some(unsigned)
    }

    pub(super) fn prefer_unsigned_loads(&mut self) {
        if self.unsigned_twins.is_empty() {
            return;
        }
        let blocks = self.selection.out.blocks.values_mut();
        for instruction in blocks.flat_map(|block| &mut block.instructions) {
            let low_half_readers = match (instruction.kind, op_of(instruction)) {
                (Kind::Effect, Op::Sw | Op::Sh | Op::Sb) => 0..1,
                (Kind::Pure | Kind::Read, op) if reads_halves(op) => 1..instruction.operands.len(),
                _ => continue,
            };
            for operand in &mut instruction.operands[low_half_readers] {
                if let Some(&unsigned) = self.unsigned_twins.get(&operand.register()) {
                    operand.set_register(unsigned);
                }
            }
        }
    }
}

fn reads_halves(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Addw | Addiw | Subw | Mulw | Sllw | Slliw | Srlw | Srliw | Sraw | Sraiw
    )
}
