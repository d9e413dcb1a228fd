//! Post-dominators: a block post-dominates another if every path from the other to an exit passes
//! it. They are the dominators of the reversed graph.

use callpipe_ir::analysis::{ControlFlow, Dominators, Graph};
use callpipe_ir::{Block, Function};
use cranelift_entity::{EntityRef, EntitySet};

/// The post-dominator tree. A loop that never ends counts as having an exit at its last block.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @maybe(i32 %c) {
///        branch %c, b1, b2
///      b1:
///        jump b2
///      b2:
///        return
///      }",
/// )?;
/// let &[entry, arm, merge] = function.blocks() else { panic!() };
/// let tree = callpipe_analysis::PostDominators::new(&function);
/// assert!(tree.post_dominates(merge, entry));
/// assert!(!tree.post_dominates(arm, entry));
/// assert_eq!([entry, merge].map(|block| tree.parent(block)), [Some(merge), None]);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct PostDominators {
    tree: Dominators,
    /// The one block, not of the function, that all exits lead to.
    end: Block,
}

struct Reversed<'a> {
    flow: &'a ControlFlow,
    end: Block,
    exits: Vec<Block>,
}

impl Graph for Reversed<'_> {
    fn entry(&self) -> Block {
        self.end
    }

    fn block_bound(&self) -> usize {
        self.end.index() + 1
    }

    fn edge_count(&self, block: Block) -> usize {
        if block == self.end {
            self.exits.len()
        } else {
            self.flow.predecessors(block).len()
        }
    }

    fn successor(&self, block: Block, edge: usize) -> Block {
        if block == self.end {
            self.exits[edge]
        } else {
            self.flow.predecessors(block)[edge].0
        }
    }
}

impl PostDominators {
    /// Builds the tree.
    pub fn new(function: &Function) -> Self {
        let (flow, end) = (function.control_flow(), Block::new(function.block_bound()));
        let postorder = || flow.reverse_postorder().iter().rev().copied();
        let real_exits = postorder().filter(|&block| function.terminator(block).edges.is_empty());
        let (mut exits, mut can_end) = (Vec::new(), EntitySet::new());
        for block in real_exits.chain(postorder()) {
            if can_end.contains(block) {
                continue;
            }
            exits.push(block);
            let mut work = vec![block];
            while let Some(block) = work.pop() {
                if can_end.insert(block) {
                    work.extend(flow.predecessors(block).iter().map(|&(from, _)| from));
                }
            }
        }
        let reversed = Reversed {
            flow: &flow,
            end,
            exits,
        };
        Self {
            tree: Dominators::new(&ControlFlow::new(&reversed)),
            end,
        }
    }

    /// The immediate post-dominator, unless the paths from `block` end in different places.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.tree.parent(block).filter(|&parent| parent != self.end)
    }

    /// Whether `a` post-dominates `b`. Every block post-dominates itself.
    pub fn post_dominates(&self, a: Block, b: Block) -> bool {
        self.tree.dominates(a, b)
    }
}
