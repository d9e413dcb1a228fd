//! The `layout` pass: orders the blocks so that the frequent jumps become falling through.
//!
//! Edges are taken by what falling along them would save, and each joins two chains of blocks if it
//! leads from the end of one to the start of the other (Pettis and Hansen, 1990). With a profile,
//! the chains are then put in order of frequency, so that the hot ones share their lines of the cache.

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use cranelift_entity::{EntityRef, SecondaryMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Block, BlockData, Frequencies, Function, Header, Kind, Module};

struct Layout;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Options {
    /// What a taken branch costs, in hundredths of an instruction.
    taken_cost: u32,
    /// The same where a profile says which way the branch goes.
    measured_taken_cost: u32,
    /// Code that is expected to run less often than this in 1,000 calls goes to the end.
    cold: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            taken_cost: 3,
            measured_taken_cost: 3,
            cold: 2,
        }
    }
}

register!(Registration::function_pass::<Layout>());

impl FunctionPass for Layout {
    const ABOUT: About = About::new(
        "layout",
        "Block placement (Pettis and Hansen): lets frequent paths fall through",
    );
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        function.layout = *options;
        let before = jump_count(function);
        let moved = lay_out(function);
        cx.count("moved-blocks", moved);
        if moved > 0 {
            cx.remark(function.origin, || {
                let (name, after) = (function.name, jump_count(function));
                format!(
                    "reordered the blocks of `{name}`, which had {before} jumps and has {after}"
                )
            });
        }
        Ok(())
    }
}

/// Orders the blocks, and says how many no longer follow the one that they did.
pub(crate) fn lay_out(function: &mut Function) -> usize {
    if function.blocks.len() <= 2 {
        return 0;
    }
    let order = chain(function, &function.frequencies());
    function.reorder(&order);
    let neighbours = order.array_windows();
    neighbours
        .filter(|[first, second]| first.index() + 1 != second.index())
        .count()
}

/// How many blocks need an unconditional jump.
fn jump_count(function: &Function) -> usize {
    let needs_jump = |(block, data): &(Block, &BlockData)| {
        matches!(data.terminator().kind, Kind::Jump | Kind::Branch)
            && data
                .successors
                .iter()
                .all(|edge| edge.block.index() != block.index() + 1)
    };
    function.blocks.iter().filter(needs_jump).count()
}

fn chain(function: &Function, frequencies: &Frequencies) -> Vec<Block> {
    let cold = function.layout.cold as f32 / 1000.0;
    let mut edges = Vec::new();
    for (block, data) in &function.blocks {
        for (index, edge) in data.successors.iter().enumerate() {
            let taken = frequencies.of_edge(block, index);
            let taken_cost = match edge.is_measured {
                true => function.layout.measured_taken_cost as f32 / 100.0,
                false => function.layout.taken_cost as f32 / 100.0,
            };
            // A branch needs a jump only if neither successor follows it, and then on one edge.
            let saving = match data.terminator().kind {
                Kind::Jump => taken,
                Kind::Branch => {
                    0.8 * taken.min(frequencies.of_edge(block, 1 - index)) + taken_cost * taken
                }
                _ => continue,
            };
            edges.push((saving, block, edge.block));
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut next = SecondaryMap::<Block, Option<Block>>::new();
    let mut is_inner = SecondaryMap::<Block, bool>::new();
    // For the block at either end of a longer chain, the one at its other end.
    let mut other_end = SecondaryMap::<Block, Option<Block>>::new();
    for (_, from, to) in edges {
        let (first, last) = (other_end[from].unwrap_or(from), other_end[to].unwrap_or(to));
        if next[from].is_none() && !is_inner[to] && first != to {
            (next[from], is_inner[to]) = (Some(to), true);
            (other_end[first], other_end[last]) = (Some(last), Some(first));
        }
    }
    let mut starts: Vec<_> = frequencies
        .flow
        .reverse_postorder()
        .iter()
        .copied()
        .filter(|&block| !is_inner[block])
        .collect();
    let blocks = |start| std::iter::successors(Some(start), |&block| next[block]);
    if frequencies.runs(function.entry()) > Some(0.0) {
        // Chains whose frequencies are alike keep their order, which keeps their jumps short.
        starts[1..].sort_by_cached_key(|&start| {
            let most = blocks(start)
                .map(|it| frequencies.of(it))
                .fold(0.0, f32::max);
            std::cmp::Reverse(((most * 1e12) as u128).checked_ilog(8))
        });
    } else {
        starts.sort_by_key(|&block| block != function.entry() && frequencies.of(block) < cold);
    }
    starts.into_iter().flat_map(blocks).collect()
}
