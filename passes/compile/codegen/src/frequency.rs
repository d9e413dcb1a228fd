//! Estimates how often each block runs, for each call of its function.
//!
//! Each edge gets a probability from its weight, and from whether it leaves a loop or leads only to
//! a crash. Loops are solved from the inside out, as by Wu and Larus (1994): if a round goes on to
//! the next with probability `p`, the header runs `1 / (1 - p)` times for each entry.

use callpipe_ir::analysis::{ControlFlow, Dominators, Loop, Loops};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::{Block, Function, Kind};

const LEAVES_LOOP: f32 = 0.1;
const NEVER_RETURNS: f32 = 0.0005;
const MOST_ROUNDS: f32 = 200.0;

/// The shape of a function's control flow, and how often each part of it runs.
pub struct Frequencies {
    /// Predecessors and order.
    pub flow: ControlFlow,
    /// The dominator tree.
    pub dominators: Dominators,
    /// The loops, some of which may have several ways in.
    pub loops: Loops,
    probabilities: SecondaryMap<Block, SmallVec<[f32; 2]>>,
    counts: SecondaryMap<Block, f32>,
}

impl Frequencies {
    /// Analyses a function that has blocks.
    pub fn new(function: &Function) -> Self {
        let flow = ControlFlow::new(function);
        let dominators = Dominators::new(&flow);
        let loops =
            Loops::with_side_entries(&flow).unwrap_or_else(|| Loops::new(&flow, &dominators));
        let probabilities = probabilities(function, &flow, &loops);
        let mut counts = SecondaryMap::with_capacity(function.blocks.len());
        let mut rounds = SecondaryMap::<Block, f32>::with_default(1.0);
        let regions = loops
            .all()
            .map(|each| loops.blocks(each))
            .chain([flow.reverse_postorder()]);
        for region in regions {
            let arriving = |counts: &SecondaryMap<Block, f32>, block, is_back: bool| {
                let edges = flow.predecessors(block).iter().filter(|&&(from, _)| {
                    (flow.position(from) >= flow.position(block)) == is_back
                        && flow.is_ancestor(region[0], from)
                });
                edges
                    .map(|&(from, edge)| counts[from] * probabilities[from][edge as usize])
                    .sum::<f32>()
            };
            counts[region[0]] = 1.0;
            for &block in &region[1..] {
                counts[block] = (arriving(&counts, block, false) * rounds[block]).clamp(1e-6, 1e12);
            }
            rounds[region[0]] =
                1.0 / (1.0 - arriving(&counts, region[0], true)).max(1.0 / MOST_ROUNDS);
        }
        if function.favours_size {
            counts = SecondaryMap::with_default(1.0);
        }
        Self {
            flow,
            dominators,
            loops,
            probabilities,
            counts,
        }
    }

    /// How often `block` runs.
    pub fn of(&self, block: Block) -> f32 {
        self.counts[block]
    }

    /// The last block outside a loop that every way into it passes.
    pub fn before(&self, each: Loop) -> Option<Block> {
        let blocks = self.loops.blocks(each).iter();
        let above = self.dominators.parent(self.loops.header(each))?;
        Some(blocks.fold(above, |above, &block| self.dominators.common(above, block)))
    }

    /// How often one edge of `block` is taken.
    pub fn of_edge(&self, block: Block, edge: usize) -> f32 {
        self.counts[block] * self.probabilities[block].get(edge).unwrap_or(&0.0)
    }
}

fn probabilities(
    function: &Function,
    flow: &ControlFlow,
    loops: &Loops,
) -> SecondaryMap<Block, SmallVec<[f32; 2]>> {
    let mut never_returns = SecondaryMap::<Block, bool>::with_capacity(function.blocks.len());
    let mut all = SecondaryMap::with_capacity(function.blocks.len());
    for &block in flow.reverse_postorder().iter().rev() {
        let data = &function[block];
        never_returns[block] = data.terminator().kind != Kind::Return
            && data.successors.iter().all(|edge| never_returns[edge.block]);
        let weight = |edge: &crate::Edge| match loops.innermost(block) {
            _ if never_returns[edge.block] => edge.weight * NEVER_RETURNS,
            Some(each) if !loops.contains(each, edge.block) => edge.weight * LEAVES_LOOP,
            _ => edge.weight,
        };
        let total: f32 = data.successors.iter().map(weight).sum();
        all[block] = data
            .successors
            .iter()
            .map(|edge| weight(edge) / total)
            .collect();
    }
    all
}
