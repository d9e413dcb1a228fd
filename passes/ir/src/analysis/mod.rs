//! Facts about a function.
//!
//! Those about control flow are cached in the function until an edit changes an edge. They come
//! behind an `Arc`, so that a pass can hold them while it edits.

mod control_flow;
mod dominators;
mod loops;
mod uses;

use std::sync::{Arc, OnceLock};

pub use control_flow::ControlFlow;
pub use dominators::Dominators;
pub use loops::{Loop, Loops};
pub use uses::UseCounts;

use crate::Function;

#[derive(Clone, Default)]
pub(crate) struct Analyses {
    control_flow: OnceLock<Arc<ControlFlow>>,
    dominators: OnceLock<Arc<Dominators>>,
    loops: OnceLock<Arc<Loops>>,
}

impl Analyses {
    pub fn clear(&mut self) {
        // The others are built on the control flow, so without it there is nothing to drop.
        if self.control_flow.get().is_some() {
            *self = Self::default();
        }
    }
}

/// Cached analyses.
impl Function {
    /// The predecessors and reverse postorder of the reachable blocks.
    pub fn control_flow(&self) -> Arc<ControlFlow> {
        self.analyses
            .control_flow
            .get_or_init(|| Arc::new(ControlFlow::new(self)))
            .clone()
    }

    /// The dominator tree.
    pub fn dominators(&self) -> Arc<Dominators> {
        self.analyses
            .dominators
            .get_or_init(|| Arc::new(Dominators::new(self)))
            .clone()
    }

    /// The natural loops.
    pub fn loops(&self) -> Arc<Loops> {
        self.analyses
            .loops
            .get_or_init(|| Arc::new(Loops::new(self)))
            .clone()
    }

    /// Removes the blocks that cannot be reached from the entry.
    pub fn remove_unreachable_blocks(&mut self) {
        let flow = self.control_flow();
        if flow.reverse_postorder().len() < self.blocks().len() {
            // The analyses ignore unreachable blocks, so they stay true.
            let analyses = self.analyses.clone();
            self.set_blocks(
                self.blocks()
                    .iter()
                    .copied()
                    .filter(|&block| flow.is_reachable(block))
                    .collect(),
            );
            self.analyses = analyses;
        }
    }
}
