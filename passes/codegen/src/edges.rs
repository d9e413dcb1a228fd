//! Changes to the shape of a machine function's control flow.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use smallvec::smallvec;

use crate::{Block, BlockData, Edge, Function, Instruction, Kind};

impl Function {
    /// How many edges lead to each block.
    pub fn predecessor_counts(&self) -> SecondaryMap<Block, u32> {
        let mut counts = SecondaryMap::with_capacity(self.blocks.len());
        self.blocks
            .values()
            .flat_map(|block| &block.successors)
            .for_each(|edge| counts[edge.block] += 1);
        counts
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

    /// Puts an empty block on each edge from a choice to a meeting point, so that every edge has a
    /// place for moves that no other edge runs.
    pub(crate) fn split_critical_edges(&mut self) {
        let predecessors = self.predecessor_counts();
        let mut order = Vec::new();
        for block in self.blocks.keys() {
            order.push(block);
            let terminator = self[block].terminator();
            let (kind, origin) = (terminator.kind, terminator.origin);
            for index in 0..self[block].successors.len() {
                let edge = self[block].successors[index].clone();
                if kind != Kind::Jump && predecessors[edge.block] > 1 {
                    let instructions = vec![Instruction::new(Kind::Jump, 0, &[]).at(origin)];
                    let between = self.blocks.push(BlockData {
                        instructions,
                        successors: smallvec![edge],
                        ..BlockData::default()
                    });
                    self[block].successors[index] = Edge {
                        block: between,
                        args: smallvec![],
                    };
                    order.push(between);
                }
            }
        }
        self.reorder(&order);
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
