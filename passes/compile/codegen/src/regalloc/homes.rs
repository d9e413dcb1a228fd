//! The survey that `regalloc-fast` makes before it starts: which values outlive their block, and
//! which of those deserve a register for the whole function.

use cranelift_entity::EntityRef;

use crate::{Function, Kind, Operand, Register, RegisterFile, RegisterSet};

/// What is known of one virtual register.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    /// Whether it can hold a value at the start of some block.
    pub outlives_block: bool,
    /// The position of the last instruction that mentions it.
    pub last_position: u32,
    /// The real register that it keeps for the whole function.
    pub home: Option<Register>,
    /// The real register that some instruction wants it in.
    pub hint: Option<Register>,
    /// Its mentions, with those in loops counting more.
    weight: u32,
}

/// The facts for each register's index. Instructions have positions from 1, in layout order.
pub fn survey(function: &Function, registers: &RegisterFile, min_uses: u32) -> Vec<Facts> {
    let mut facts = vec![Facts::default(); function.register_bound()];
    let mut candidates = Vec::new();
    let mut taken = RegisterSet::default();
    let (mut position, mut depth) = (0, 0);
    for (block, depth_change) in function.blocks.values().zip(loop_depth_changes(function)) {
        depth += depth_change;
        let (weight, start) = (1 << (2 * depth.min(6)), position + 1);
        for instruction in &block.instructions {
            position += 1;
            // Inputs first, so that `i = i + 1` counts as reading `i` before it writes it.
            let (operands, are_inputs) =
                (&instruction.operands, |operand: &&Operand| operand.is_use());
            let outputs = operands.iter().filter(|operand| !operand.is_use());
            for operand in operands
                .iter()
                .filter(are_inputs)
                .chain(outputs)
                .filter(|operand| operand.register().is_virtual())
            {
                let own = &mut facts[operand.register().index()];
                let is_first_here = own.last_position < start;
                if is_first_here
                    && (operand.is_use() || own.last_position > 0)
                    && !std::mem::replace(&mut own.outlives_block, true)
                {
                    candidates.push(operand.register());
                }
                own.last_position = position;
                own.weight = own.weight.saturating_add(weight);
                own.hint = operand.fixed().or(own.hint);
            }
            if instruction.kind == Kind::Assembly {
                taken = taken
                    .union(instruction.fixed_registers())
                    .union(registers.clobbers(instruction, function));
            }
        }
    }

    candidates.retain(|candidate| facts[candidate.index()].weight >= min_uses);
    candidates.sort_by_key(|candidate| std::cmp::Reverse(facts[candidate.index()].weight));
    for home in registers
        .callee_saved_for(function)
        .filter(|&home| !taken.contains(home))
    {
        if let Some(best) = candidates
            .iter()
            .position(|candidate| candidate.class() == home.class())
        {
            facts[candidates.remove(best).index()].home = Some(home);
        }
    }
    facts
}

/// How the loop depth changes at each block, taking every backward edge for a loop.
fn loop_depth_changes(function: &Function) -> Vec<i32> {
    let mut changes = vec![0; function.blocks.len() + 1];
    let mut is_header = vec![false; function.blocks.len()];
    for (block, data) in function.blocks.iter().rev() {
        for edge in data.successors.iter().filter(|edge| edge.block <= block) {
            if !std::mem::replace(&mut is_header[edge.block.index()], true) {
                changes[edge.block.index()] += 1;
                changes[block.index() + 1] -= 1;
            }
        }
    }
    changes
}
