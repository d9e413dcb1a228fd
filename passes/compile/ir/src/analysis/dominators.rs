//! Dominators: a block dominates another if every path from the entry to the other passes it.
//!
//! This is the iteration of Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm",
//! on positions in reverse postorder.

use cranelift_entity::EntityRef;

use super::ControlFlow;
use crate::Block;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: Option<Block>,
    depth: u32,
    /// The subtree is the `size` blocks of the preorder from `start`.
    start: u32,
    size: u32,
}

/// The dominator tree of the reachable blocks.
pub struct Dominators {
    nodes: Vec<Node>,
    preorder: Vec<Block>,
}

impl Dominators {
    /// Builds the tree.
    pub fn new(flow: &ControlFlow) -> Self {
        let order = flow.reverse_postorder();
        const UNKNOWN: usize = usize::MAX;
        let mut parents = vec![UNKNOWN; order.len()];
        parents[0] = 0;
        let (mut changed, mut is_irreducible) = (true, false);
        while std::mem::take(&mut changed) {
            for (position, &block) in order.iter().enumerate().skip(1) {
                // Deepest first, so that the many arms of an `else if` climb the tree only once.
                let predecessors = flow
                    .predecessors(block)
                    .iter()
                    .rev()
                    .map(|&(from, _)| flow.position(from));
                let parent = predecessors
                    .filter(|&from| parents[from] != UNKNOWN)
                    .reduce(|mut a, mut b| {
                        while a != b {
                            if a > b {
                                a = parents[a]
                            } else {
                                b = parents[b]
                            }
                        }
                        a
                    });
                let parent = parent.expect("some predecessor comes earlier in reverse postorder");
                changed |= std::mem::replace(&mut parents[position], parent) != parent;
            }
            // An edge back to a dominator adds no new way there, so most graphs need one sweep.
            is_irreducible = is_irreducible || has_side_entry(flow, &parents);
            changed &= is_irreducible;
        }

        // A parent precedes its children in `order`, so two sweeps number the tree.
        let mut sizes = vec![1; order.len()];
        for position in (1..order.len()).rev() {
            sizes[parents[position]] += sizes[position];
        }
        let mut nodes = vec![Node::default(); flow.block_bound()];
        let mut preorder = order.to_vec();
        let mut next_start = vec![1; order.len()];
        nodes[order[0].index()].size = sizes[0];
        for (position, &block) in order.iter().enumerate().skip(1) {
            let (parent, size) = (order[parents[position]], sizes[position]);
            let start = next_start[parents[position]];
            next_start[parents[position]] += size;
            next_start[position] = start + 1;
            nodes[block.index()] = Node {
                parent: Some(parent),
                depth: nodes[parent.index()].depth + 1,
                start,
                size,
            };
            preorder[start as usize] = block;
        }
        Self { nodes, preorder }
    }

    /// The immediate dominator; the entry has none.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block.index()].parent
    }

    /// How many other blocks dominate `block`.
    pub fn depth(&self, block: Block) -> usize {
        self.nodes[block.index()].depth as usize
    }

    /// Whether `a` dominates `b`, which must be reachable. Every block dominates itself.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let a = self.nodes[a.index()];
        self.nodes[b.index()].start.wrapping_sub(a.start) < a.size
    }

    /// The deepest block that dominates both.
    pub fn common(&self, mut a: Block, b: Block) -> Block {
        while !self.dominates(a, b) {
            a = self
                .parent(a)
                .expect("the entry dominates every reachable block");
        }
        a
    }

    /// The reachable blocks, each followed by all those that it dominates. Children are in
    /// reverse postorder, so in a reducible graph only back edges lead to an earlier block.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }
}

/// Whether some edge leads back to a block that, by `parents`, does not dominate its start. If that
/// takes long to find out, it says so too.
fn has_side_entry(flow: &ControlFlow, parents: &[usize]) -> bool {
    if !flow.has_cycle() {
        return false;
    }
    let mut steps = 0;
    for (position, &block) in flow.reverse_postorder().iter().enumerate() {
        for &(from, _) in flow.predecessors(block).iter().rev() {
            let mut above = flow.position(from);
            if above < position {
                break;
            }
            while above > position {
                (above, steps) = (parents[above], steps + 1);
            }
            if above != position || steps > 4 * parents.len() {
                return true;
            }
        }
    }
    false
}
