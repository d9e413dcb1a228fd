//! The control-flow graph, seen backwards and in order.

use cranelift_entity::EntityRef;

use crate::{Block, Function};

const UNREACHABLE: u32 = u32::MAX;

/// The predecessors and order of the blocks that can be reached from the entry.
pub struct ControlFlow {
    order: Vec<Block>,
    positions: Vec<u32>,
    /// The predecessors of all blocks end to end; `starts` says where each block's begin.
    predecessors: Vec<(Block, u32)>,
    starts: Vec<u32>,
}

impl ControlFlow {
    pub(super) fn new(function: &Function) -> Self {
        let mut positions = vec![UNREACHABLE; function.block_bound()];
        let mut starts = vec![0; function.block_bound() + 1];
        let mut order = Vec::with_capacity(function.blocks().len());
        // Edges are tried last to first, which puts a branch's first successor right after it.
        let with_edges = |block| (block, function.terminator(block).edges.len());
        let mut stack = vec![with_edges(function.entry())];
        positions[function.entry().index()] = 0;
        while let Some((block, untried)) = stack.last_mut() {
            if *untried == 0 {
                order.push(*block);
                stack.pop();
                continue;
            }
            *untried -= 1;
            let next = function.terminator(*block).edges[*untried].block;
            starts[next.index()] += 1;
            if std::mem::replace(&mut positions[next.index()], 0) == UNREACHABLE {
                stack.push(with_edges(next));
            }
        }

        // Turn the counts into the end of each list, then fill the lists backwards.
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut predecessors = vec![(function.entry(), 0); total as usize];
        for (from_end, &block) in order.iter().enumerate() {
            positions[block.index()] = (order.len() - 1 - from_end) as u32;
            for (edge, successor) in function.terminator(block).successors().enumerate().rev() {
                starts[successor.index()] -= 1;
                predecessors[starts[successor.index()] as usize] = (block, edge as u32);
            }
        }
        order.reverse();
        Self {
            order,
            positions,
            predecessors,
            starts,
        }
    }

    /// The reachable blocks, each before its successors except along back edges.
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.order
    }

    /// The index of a reachable block in [`ControlFlow::reverse_postorder`].
    pub fn position(&self, block: Block) -> usize {
        self.positions[block.index()] as usize
    }

    /// Whether some path leads from the entry to `block`.
    pub fn is_reachable(&self, block: Block) -> bool {
        self.positions
            .get(block.index())
            .is_some_and(|&position| position != UNREACHABLE)
    }

    /// The edges into `block`, each as a block and an index into its terminator's edges, in
    /// reverse postorder.
    pub fn predecessors(&self, block: Block) -> &[(Block, u32)] {
        &self.predecessors
            [self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }
}
