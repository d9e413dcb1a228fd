//! The parts of a natural loop, under their usual names.

use smallvec::SmallVec;

use super::{Loop, User};
use crate::{Block, Edge, Exit, Function, Inst, Op, Value};

/// Loops. A [`Loop`] is good until an edit changes an edge.
impl Function {
    /// Whether `value` is defined outside a loop, and so is the same in each iteration.
    #[inline]
    pub fn is_invariant(&self, each: Loop, value: Value) -> bool {
        match self.defining_block(value) {
            Some(block) => !self.cached_loops().contains(each, block),
            None => self.is_constant(value),
        }
    }

    /// Whether `value` is used after a loop, or passed along an edge that leaves it.
    pub fn is_live_out(&self, each: Loop, value: Value) -> bool {
        let is_outside = |block| !self.cached_loops().contains(each, block);
        let passes_it_out = |edge: &Edge| is_outside(edge.block) && edge.args.contains(&value);
        self.users(value).into_iter().any(|user| match user {
            User::Terminator(block) if !is_outside(block) => {
                self.terminator(block).edges.iter().any(passes_it_out)
            }
            user => is_outside(user.block(self)),
        })
    }

    /// The instructions of a loop and of the loops inside it, each after its operands' own.
    pub fn loop_insts(&self, each: Loop) -> impl Iterator<Item = Inst> + '_ {
        (self.cached_loops().blocks(each).iter()).flat_map(|&block| self.insts(block))
    }

    /// The edges that enter a loop, each as a block and an index into its terminator's edges.
    pub fn entries(&self, each: Loop) -> impl Iterator<Item = (Block, u32)> + '_ {
        self.edges_to_header(each, false)
    }

    /// The edges that start another iteration. The block that one leaves is a *latch*.
    pub fn back_edges(&self, each: Loop) -> impl Iterator<Item = (Block, u32)> + '_ {
        self.edges_to_header(each, true)
    }

    fn edges_to_header(
        &self,
        each: Loop,
        from_inside: bool,
    ) -> impl Iterator<Item = (Block, u32)> + '_ {
        let loops = self.cached_loops();
        let edges = self
            .cached_flow()
            .predecessors(loops.header(each))
            .iter()
            .copied();
        edges.filter(move |&(from, _)| loops.contains(each, from) == from_inside)
    }

    /// The edges that leave a loop.
    pub fn exits(&self, each: Loop) -> SmallVec<[(Block, u32); 4]> {
        let loops = self.cached_loops();
        let mut exits = SmallVec::new();
        for &block in loops.blocks(each) {
            for (edge, to) in (0..).zip(self.terminator(block).successors()) {
                if !loops.contains(each, to) {
                    exits.push((block, edge));
                }
            }
        }
        exits
    }

    /// The *preheader*, if there is one: the only block that enters a loop, and goes nowhere else.
    pub fn preheader(&self, each: Loop) -> Option<Block> {
        let mut entries = self.entries(each);
        let (first, _) = entries.next()?;
        (entries.next().is_none() && self.terminator(first).exit == Exit::Jump).then_some(first)
    }

    /// The deepest block that dominates every latch, and so runs in each iteration but the last.
    pub fn last_common_block(&self, each: Loop) -> Block {
        let latches = self.back_edges(each).map(|(from, _)| from);
        let common = latches.reduce(|a, b| self.cached_dominators().common(a, b));
        common.expect("a loop has a back edge")
    }

    /// The deepest block that runs before a branch can leave a loop, and so runs at least once.
    pub fn last_sure_block(&self, each: Loop) -> Block {
        let exiting = self.exits(each).into_iter().map(|(from, _)| from);
        exiting.fold(self.last_common_block(each), |a, b| {
            self.cached_dominators().common(a, b)
        })
    }

    /// Whether a loop may be assumed to end or to have an effect (C17 6.8.5p6).
    pub fn must_progress(&self, each: Loop) -> bool {
        self.loop_insts(each)
            .all(|inst| self[inst].op != Op::Endless)
    }
}
