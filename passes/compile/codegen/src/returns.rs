//! Gives a block its own copy of the code with which its function returns.

use rustc_hash::FxHashMap;

use crate::{Block, Function, Kind};

impl Function {
    /// The block that `block` jumps to, if that returns after at most `limit` plain instructions.
    pub(crate) fn return_after(&self, block: Block, limit: usize) -> Option<Block> {
        if self[block].terminator().kind != Kind::Jump {
            return None;
        }
        let target = self[block].successors.first()?.block;
        let (last, others) = self[target].instructions.split_last()?;
        let is_plain = |kind| {
            matches!(
                kind,
                Kind::Pure | Kind::Read | Kind::Effect | Kind::Undefined
            )
        };
        (last.kind == Kind::Return
            && others.len() <= limit
            && others.iter().all(|other| is_plain(other.kind)))
        .then_some(target)
    }

    /// Replaces the jump of `block` with a copy of the returning block that it leads to.
    pub(crate) fn copy_return_into(&mut self, block: Block) {
        let edge = self[block].successors.remove(0);
        let mut renamed: FxHashMap<_, _> = self[edge.block]
            .parameters
            .iter()
            .copied()
            .zip(edge.args)
            .collect();
        self[block].instructions.pop();
        for mut instruction in self[edge.block].instructions.clone() {
            for defined in instruction.defs().filter(|defined| defined.is_virtual()) {
                renamed.insert(defined, self.new_register(defined.class()));
            }
            for operand in &mut instruction.operands {
                operand.set_register(
                    *renamed
                        .get(&operand.register())
                        .unwrap_or(&operand.register()),
                )
            }
            self[block].instructions.push(instruction);
        }
    }
}
