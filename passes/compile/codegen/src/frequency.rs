//! How often each block of machine code runs.

use callpipe_analysis::{Frequencies, WeightedGraph};
use smallvec::SmallVec;

use crate::{Block, Function, Kind};

impl WeightedGraph for Function {
    fn weights(&self, block: Block) -> SmallVec<[f32; 2]> {
        self[block]
            .successors
            .iter()
            .map(|edge| edge.weight)
            .collect()
    }

    fn is_measured(&self, block: Block) -> bool {
        self[block].successors.iter().all(|edge| edge.is_measured)
    }

    fn returns(&self, block: Block) -> bool {
        self[block].terminator().kind == Kind::Return
    }

    fn profile(&self) -> Option<callpipe_ir::Profile> {
        self.profile
    }
}

impl Function {
    /// The frequencies of a function that has blocks. If it favours size, all are the same.
    pub fn frequencies(&self) -> Frequencies {
        let frequencies = Frequencies::new(self);
        if self.favours_size {
            frequencies.flattened()
        } else {
            frequencies
        }
    }
}
