//! The `layout` pass: orders the blocks so that the frequent jumps become falling through.
//!
//! Edges are taken by what falling along them would save, and each joins two chains of blocks if it
//! leads from the end of one to the start of the other (Pettis and Hansen, 1990).

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use cranelift_entity::SecondaryMap;

use crate::{Block, Frequencies, Function, Header, Kind, Module};

/// What a taken branch costs beside a whole instruction.
const TAKEN_BRANCH: f32 = 0.03;

/// A chain that starts less often than this goes to the end of the function.
const COLD: f32 = 0.002;

struct Layout;

register!(Registration::function_pass::<Layout>());

impl FunctionPass for Layout {
    const ABOUT: About = About::new(
        "layout",
        "Orders blocks so that frequent paths need no jumps",
    );
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, _: &Context) -> Result<()> {
        lay_out(function);
        Ok(())
    }
}

pub(crate) fn lay_out(function: &mut Function) {
    if function.blocks.len() > 2 {
        let frequencies = Frequencies::new(function);
        let order = chain(function, &frequencies);
        function.reorder(&order);
    }
}

fn chain(function: &Function, frequencies: &Frequencies) -> Vec<Block> {
    let mut edges = Vec::new();
    for (block, data) in &function.blocks {
        for (index, edge) in data.successors.iter().enumerate() {
            let taken = frequencies.of_edge(block, index);
            // A branch needs a jump only if neither successor follows it, and then on one edge.
            let saving = match data.terminator().kind {
                Kind::Jump => taken,
                Kind::Branch => {
                    0.8 * taken.min(frequencies.of_edge(block, 1 - index)) + TAKEN_BRANCH * taken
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
    starts.sort_by_key(|&block| frequencies.of(block) < COLD);
    starts
        .into_iter()
        .flat_map(|start| std::iter::successors(Some(start), |&block| next[block]))
        .collect()
}
