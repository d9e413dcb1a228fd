//! Changes to the shape of a machine function's control flow.

use callpipe_ir::analysis::ControlFlow;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use smallvec::smallvec;

use crate::{Block, BlockData, Edge, Function, Instruction, Kind};

impl Function {
    /// Drops the blocks that cannot be reached from the entry.
    pub fn remove_unreachable_blocks(&mut self) {
        let flow = ControlFlow::new(self);
        if flow.reverse_postorder().len() < self.blocks.len() {
            self.reorder(
                &self
                    .blocks
                    .keys()
                    .filter(|&block| flow.is_reachable(block))
                    .collect::<Vec<_>>(),
            );
        }
    }

    /// The edges from outside `region` into it, each as a block and an index.
    pub(crate) fn edges_into<'a>(
        &'a self,
        region: &'a SecondaryMap<Block, bool>,
    ) -> impl Iterator<Item = (Block, usize)> + 'a {
        let outside = self.blocks.iter().filter(|&(block, _)| !region[block]);
        outside.flat_map(move |(block, data)| {
            (0..data.successors.len())
                .filter(move |&edge| region[data.successors[edge].block])
                .map(move |edge| (block, edge))
        })
    }

    /// Lays the blocks out in `order`, which starts with the entry, and drops all others.
    pub fn reorder(&mut self, order: &[Block]) {
        let mut new_numbers = vec![self.entry(); self.blocks.len()];
        let mut blocks = PrimaryMap::with_capacity(order.len());
        for &old in order {
            new_numbers[old.index()] = blocks.push(std::mem::take(&mut self.blocks[old]));
        }
        for edge in blocks.values_mut().flat_map(|block| &mut block.successors) {
            edge.block = new_numbers[edge.block.index()];
        }
        self.blocks = blocks;
    }

    /// Puts an empty block on an edge, at the end of the layout.
    pub fn split_edge(&mut self, from: Block, edge: usize) -> Block {
        let (between, origin) = (self.blocks.next_key(), self[from].terminator().origin);
        let edge = &mut self[from].successors[edge];
        let onward = std::mem::replace(
            edge,
            Edge {
                block: between,
                args: smallvec![],
                ..*edge
            },
        );
        let instructions = vec![Instruction::new(Kind::Jump, 0, &[]).at(origin)];
        self.blocks.push(BlockData {
            instructions,
            successors: smallvec![onward],
            ..BlockData::default()
        })
    }

    /// Removes the blocks that only jump on. Edges must have no arguments any more.
    pub fn skip_empty_blocks(&mut self) {
        let mut destinations: Vec<Block> = self.blocks.keys().collect();
        let follow = |destinations: &[Block], mut block: Block| {
            while destinations[block.index()] != block {
                block = destinations[block.index()];
            }
            block
        };
        let mut skips_any = false;
        for (block, data) in self.blocks.iter().skip(1).rev() {
            if let [
                Instruction {
                    kind: Kind::Jump, ..
                },
            ] = data.instructions[..]
            {
                // An endless loop of empty blocks ends up as one block that leads to itself.
                destinations[block.index()] = follow(&destinations, data.successors[0].block);
                skips_any = true;
            }
        }
        if skips_any {
            for edge in self
                .blocks
                .values_mut()
                .flat_map(|block| &mut block.successors)
            {
                edge.block = follow(&destinations, edge.block);
            }
            let kept: Vec<_> = self
                .blocks
                .keys()
                .filter(|&block| destinations[block.index()] == block)
                .collect();
            self.reorder(&kept);
        }
    }
}
