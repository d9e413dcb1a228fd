//! The control-flow graph, seen backwards and in order.

use cranelift_entity::EntityRef;

use crate::{Block, Function};

/// Blocks and the edges between them. Machine IR is one too, and so shares these analyses.
pub trait Graph {
    /// The block where it starts.
    fn entry(&self) -> Block;
    /// One more than the largest index of a block.
    fn block_bound(&self) -> usize;
    /// How many edges leave `block`.
    fn edge_count(&self, block: Block) -> usize;
    /// Where one of them leads.
    fn successor(&self, block: Block, edge: usize) -> Block;
}

impl Graph for Function {
    fn entry(&self) -> Block {
        self.entry()
    }

    fn block_bound(&self) -> usize {
        self.block_bound()
    }

    fn edge_count(&self, block: Block) -> usize {
        self.terminator(block).edges.len()
    }

    fn successor(&self, block: Block, edge: usize) -> Block {
        self.terminator(block).edges[edge].block
    }
}

const UNREACHABLE: u32 = u32::MAX;

/// The predecessors and order of the blocks that can be reached from the entry.
pub struct ControlFlow {
    order: Vec<Block>,
    positions: Vec<u32>,
    /// How many blocks the search found from each. They follow it in `order`.
    descendants: Vec<u32>,
    /// The predecessors of all blocks end to end; `starts` says where each block's begin.
    predecessors: Vec<(Block, u32)>,
    starts: Vec<u32>,
    has_cycle: bool,
}

impl ControlFlow {
    /// Searches the graph from its entry.
    pub fn new(graph: &impl Graph) -> Self {
        let mut positions = vec![UNREACHABLE; graph.block_bound()];
        let mut descendants = vec![0; graph.block_bound()];
        let mut starts = vec![0; graph.block_bound() + 1];
        let mut order = Vec::with_capacity(graph.block_bound());
        // Edges are tried last to first, which puts a branch's first successor right after it.
        let with_edges = |block| (block, graph.edge_count(block));
        let mut stack = Vec::with_capacity(graph.block_bound());
        stack.push(with_edges(graph.entry()));
        positions[graph.entry().index()] = 0;
        while let Some((block, untried)) = stack.last_mut() {
            if *untried == 0 {
                let finished_before = &mut descendants[block.index()];
                *finished_before = order.len() as u32 - *finished_before;
                order.push(*block);
                stack.pop();
                continue;
            }
            *untried -= 1;
            let next = graph.successor(*block, *untried);
            starts[next.index()] += 1;
            if std::mem::replace(&mut positions[next.index()], 0) == UNREACHABLE {
                descendants[next.index()] = order.len() as u32;
                stack.push(with_edges(next));
            }
        }

        // Turn the counts into the end of each list, then fill the lists backwards.
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut predecessors = vec![(graph.entry(), 0); total as usize];
        let mut has_cycle = false;
        for (from_end, &block) in order.iter().enumerate() {
            let position = (order.len() - 1 - from_end) as u32;
            positions[block.index()] = position;
            for edge in (0..graph.edge_count(block)).rev() {
                let successor = graph.successor(block, edge);
                // A block that has no position yet still has 0.
                has_cycle |= positions[successor.index()] <= position;
                starts[successor.index()] -= 1;
                predecessors[starts[successor.index()] as usize] = (block, edge as u32);
            }
        }
        order.reverse();
        Self {
            order,
            positions,
            descendants,
            predecessors,
            starts,
            has_cycle,
        }
    }

    /// Whether any block can be reached from itself.
    pub fn has_cycle(&self) -> bool {
        self.has_cycle
    }

    /// The reachable blocks, each before its successors except along back edges.
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.order
    }

    /// One more than the largest index of a block.
    pub fn block_bound(&self) -> usize {
        self.positions.len()
    }

    /// The index of a reachable block in [`ControlFlow::reverse_postorder`].
    pub fn position(&self, block: Block) -> usize {
        self.positions[block.index()] as usize
    }

    /// Whether the depth-first search came to `block` by way of `ancestor`, or `block` is it.
    pub fn is_ancestor(&self, ancestor: Block, block: Block) -> bool {
        let distance = self.position(block).wrapping_sub(self.position(ancestor));
        distance <= self.descendants[ancestor.index()] as usize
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
