//! Block frequencies: how often each block runs, for each call of its function.
//!
//! Each edge gets a probability from its weight and, unless that was measured, from whether it
//! leaves a loop or leads only to a crash. Loops are solved from the inside out, as by Wu and Larus
//! (1994): if an iteration goes on to the next with probability `p`, the header runs `1 / (1 - p)`
//! times for each entry.
//!
//! In a function that has a [`Profile`], the frequencies also tell which blocks were hot or cold in
//! the training run.

use std::cell::OnceCell;
use std::ops::Range;

use callpipe_ir::analysis::{ControlFlow, Dominators, Graph, Loop, Loops};
use callpipe_ir::{Block, Exit, Function, Profile};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::budget;

const LEAVES_LOOP: f32 = 0.1;
const NEVER_RETURNS: f32 = 0.0005;
const MOST_ITERATIONS: f32 = 200.0;
const MOST_MEASURED_ITERATIONS: f32 = 1e9;

/// A control-flow graph whose edges have weights. Machine IR is one too.
pub trait WeightedGraph: Graph {
    /// How likely each edge of `block` is to be taken, beside the others.
    fn weights(&self, block: Block) -> SmallVec<[f32; 2]>;
    /// Whether those weights come from a profile, and so need no correction.
    fn is_measured(&self, block: Block) -> bool;
    /// Whether `block` ends by returning.
    fn returns(&self, block: Block) -> bool;
    /// What a training run has measured of the whole function.
    fn profile(&self) -> Option<Profile>;
}

impl WeightedGraph for Function {
    fn weights(&self, block: Block) -> SmallVec<[f32; 2]> {
        self.edge_weights(block)
    }

    fn is_measured(&self, block: Block) -> bool {
        self.terminator(block).is_measured()
    }

    fn returns(&self, block: Block) -> bool {
        self.terminator(block).exit == Exit::Return
    }

    fn profile(&self) -> Option<Profile> {
        self.profile
    }
}

/// The shape of a function's control flow, and how often each part of it runs.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @f(i32 %c) {
///        jump b1
///      b1:
///        branch %c, b1 weight 3, b2 weight 1
///      b2:
///        return
///      }",
/// )?;
/// let frequencies = callpipe_analysis::Frequencies::new(&function);
/// let counts: Vec<_> = function.blocks().iter().map(|&block| frequencies.of(block)).collect();
/// assert_eq!(counts, [1.0, 4.0, 1.0]);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct Frequencies {
    /// Predecessors and order.
    pub flow: ControlFlow,
    /// The loops, some of which may have several ways in.
    pub loops: Loops,
    dominators: OnceCell<Dominators>,
    probabilities: Probabilities,
    counts: Vec<f32>,
    profile: Option<Profile>,
}

/// The probabilities of all edges, end to end.
struct Probabilities {
    all: Vec<f32>,
    /// Each block's part of them.
    spans: Vec<Range<u32>>,
}

impl Probabilities {
    fn of(&self, block: Block, edge: usize) -> f32 {
        let index = self
            .spans
            .get(block.index())
            .and_then(|span| span.clone().nth(edge));
        index.map_or(0.0, |index| self.all[index as usize])
    }
}

impl Frequencies {
    /// Analyses a graph that has blocks.
    pub fn new(graph: &impl WeightedGraph) -> Self {
        let flow = ControlFlow::new(graph);
        let dominators = OnceCell::new();
        let loops = Loops::with_side_entries(&flow).unwrap_or_else(|| {
            Loops::new(&flow, dominators.get_or_init(|| Dominators::new(&flow)))
        });
        let probabilities = probabilities(graph, &flow, &loops);
        let mut counts = vec![0.0; graph.block_bound()];
        let mut iterations = vec![1.0; graph.block_bound()];
        let solved = loops
            .all()
            .filter(|&each| loops.height(each) <= budget::NEST_HEIGHT);
        let profile = graph.profile();
        let was_called = profile.is_some_and(|profile| profile.calls > 0);
        let least = if was_called { 1e-12 } else { 1e-6 };
        let mut region = Vec::new();
        for each in solved.map(Some).chain([None]) {
            let blocks = each.map_or(flow.reverse_postorder(), |each| loops.blocks(each));
            blocks.clone_into(&mut region);
            region.sort_by_key(|&block| flow.position(block));
            let arriving = |counts: &[f32], block, is_back: bool| {
                let edges = flow.predecessors(block).iter().filter(|&&(from, _)| {
                    (flow.position(from) >= flow.position(block)) == is_back
                        && flow.is_ancestor(region[0], from)
                });
                edges
                    .map(|&(from, edge)| {
                        counts[from.index()] * probabilities.of(from, edge as usize)
                    })
                    .sum::<f32>()
            };
            counts[region[0].index()] = 1.0;
            for &block in &region[1..] {
                counts[block.index()] = (arriving(&counts, block, false)
                    * iterations[block.index()])
                .clamp(least, 1e12);
            }
            let again = arriving(&counts, region[0], true);
            iterations[region[0].index()] = match each {
                // A measured loop may be so long that `1 - again` has no digits left.
                Some(each) if was_called => {
                    let edges = (region.iter()).flat_map(|&from| {
                        (0..graph.edge_count(from)).map(move |edge| (from, edge))
                    });
                    let leaving: f32 = edges
                        .filter(|&(from, edge)| !loops.contains(each, graph.successor(from, edge)))
                        .map(|(from, edge)| counts[from.index()] * probabilities.of(from, edge))
                        .sum();
                    (1.0 + again / leaving).min(MOST_MEASURED_ITERATIONS)
                }
                _ => 1.0 / (1.0 - again).max(1.0 / MOST_ITERATIONS),
            };
        }
        Self {
            flow,
            dominators,
            loops,
            probabilities,
            counts,
            profile,
        }
    }

    /// The frequencies of a graph that has a profile. Any other costs no time.
    pub fn if_measured(graph: &impl WeightedGraph) -> Option<Self> {
        graph.profile().map(|_| Self::new(graph))
    }

    /// The same with every block run once, for decisions that favour size.
    #[must_use]
    pub fn flattened(self) -> Self {
        Self {
            counts: vec![1.0; self.counts.len()],
            profile: None,
            ..self
        }
    }

    /// The dominator tree.
    pub fn dominators(&self) -> &Dominators {
        self.dominators.get_or_init(|| Dominators::new(&self.flow))
    }

    /// How often `block` runs.
    pub fn of(&self, block: Block) -> f32 {
        self.counts.get(block.index()).copied().unwrap_or(0.0)
    }

    /// About how often `block` ran in the whole training run, if there has been one.
    pub fn runs(&self, block: Block) -> Option<f32> {
        Some(self.of(block) * self.profile?.calls as f32)
    }

    /// Whether the profile says that `block` is among those where the time goes.
    pub fn is_hot(&self, block: Block) -> bool {
        let both = self.runs(block).zip(self.profile);
        both.is_some_and(|(runs, profile)| runs >= profile.hot as f32)
    }

    /// Whether the profile says that `block` never ran.
    pub fn is_cold(&self, block: Block) -> bool {
        self.runs(block).is_some_and(|runs| runs < 0.5)
    }

    /// The last block outside a loop that every way into it passes.
    pub fn before(&self, each: Loop) -> Option<Block> {
        let blocks = self.loops.blocks(each).iter();
        let above = self.dominators().parent(self.loops.header(each))?;
        Some(blocks.fold(above, |above, &block| {
            self.dominators().common(above, block)
        }))
    }

    /// How often one edge of `block` is taken.
    pub fn of_edge(&self, block: Block, edge: usize) -> f32 {
        self.of(block) * self.probabilities.of(block, edge)
    }
}

fn probabilities(graph: &impl WeightedGraph, flow: &ControlFlow, loops: &Loops) -> Probabilities {
    let mut never_returns = vec![false; graph.block_bound()];
    let mut all = Vec::with_capacity(2 * graph.block_bound());
    let mut spans = vec![0..0; graph.block_bound()];
    for &block in flow.reverse_postorder().iter().rev() {
        let successors = || (0..graph.edge_count(block)).map(|edge| graph.successor(block, edge));
        never_returns[block.index()] =
            !graph.returns(block) && successors().all(|next| never_returns[next.index()]);
        let start = all.len() as u32;
        spans[block.index()] = start..start + graph.edge_count(block) as u32;
        if graph.edge_count(block) < 2 {
            all.extend(successors().map(|_| 1.0));
            continue;
        }
        let mut weights = graph.weights(block);
        if !graph.is_measured(block) {
            for (weight, next) in weights.iter_mut().zip(successors()) {
                if never_returns[next.index()] {
                    *weight *= NEVER_RETURNS;
                } else if loops
                    .innermost(block)
                    .is_some_and(|each| !loops.contains(each, next))
                {
                    *weight *= LEAVES_LOOP;
                }
            }
        }
        let total: f32 = weights.iter().sum();
        all.extend(weights.iter().map(|weight| weight / total));
    }
    Probabilities { all, spans }
}
