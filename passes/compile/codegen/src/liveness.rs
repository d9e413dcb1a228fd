//! Which virtual registers hold a value that is still needed at the end of each block.
//!
//! Each register is followed backwards from the blocks that read it to the blocks that set it, so
//! the work is proportional to the answer.

use callpipe_ir::analysis::ControlFlow;
use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

use crate::{Block, Function, Register};

/// The answer can grow with the square of the function. Real code stays far below this.
const MOST_PAIRS: usize = 1 << 24;

/// The registers that are live at the end of each block, past any arguments of its jump; `None` if
/// there are too many.
pub fn live_out(
    function: &Function,
    flow: &ControlFlow,
) -> Option<SecondaryMap<Block, SmallVec<[Register; 8]>>> {
    // (register, whether the block reads it first, block), for all but purely local mentions.
    let mut mentions: Vec<(u32, bool, Block)> = Vec::new();
    let mut last_set = vec![None; function.register_bound()];
    let mut is_read_first = vec![false; function.register_bound()];
    for (block, data) in &function.blocks {
        let mut note = |register: Register, is_read: bool| {
            if register.is_virtual() && last_set[register.index()] != Some(block) {
                mentions.push((register.index() as u32, is_read, block));
                is_read_first[register.index()] |= is_read;
                last_set[register.index()] = if is_read {
                    last_set[register.index()]
                } else {
                    Some(block)
                };
            }
        };
        for &parameter in &data.parameters {
            note(parameter, false);
        }
        for instruction in &data.instructions {
            for used in instruction.uses() {
                note(used, true);
            }
            for defined in instruction.defs() {
                note(defined, false);
            }
        }
        for &arg in data.successors.iter().flat_map(|edge| &edge.args) {
            note(arg, true);
        }
    }
    mentions.retain(|&(index, ..)| is_read_first[index as usize]);
    mentions.sort_unstable_by_key(|&(index, ..)| index);

    let mut live =
        SecondaryMap::<Block, SmallVec<[Register; 8]>>::with_capacity(function.blocks.len());
    let mut sets = vec![None; function.blocks.len()];
    let (mut work, mut room) = (Vec::new(), MOST_PAIRS);
    for of_one in mentions.chunk_by(|a, b| a.0 == b.0) {
        let register = Register::from_index(of_one[0].0 as usize);
        for &(_, is_read, block) in of_one {
            if is_read {
                work.push(block)
            } else {
                sets[block.index()] = Some(register)
            }
        }
        while let Some(block) = work.pop() {
            for &(from, _) in flow.predecessors(block) {
                if live[from].last() != Some(&register) {
                    room = room.checked_sub(1)?;
                    live[from].push(register);
                    work.extend((sets[from.index()] != Some(register)).then_some(from));
                }
            }
        }
    }
    Some(live)
}
