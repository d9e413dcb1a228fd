//! The `rotate-loops` pass: moves a loop's test to its end, with a copy in front as a guard.
//!
//! That saves a jump in every round, and gives the loop a place that runs only if the body does.
//!
//! ```text
//!   while (i < n) body;      =>     if (i < n) do body; while (i < n);
//! ```

use callpipe_ir::{Block, Exit, Function, Header};

use crate::duplicate::{Copier, cost_within};

crate::simple_pass!("rotate-loops", "Moves the test of a loop to its end", run);

/// A header with more instructions than this stays where it is.
const MOST_COPIED: usize = 16;

fn run(function: &mut Function, _: &Header) {
    let (flow, loops) = (function.control_flow(), function.loops());
    let mut rotated = Vec::new();
    for each in loops.all() {
        let header = loops.header(each);
        let leaves = |block: Block| {
            function
                .terminator(block)
                .successors()
                .filter(|&to| !loops.contains(each, to))
                .count()
                == 1
        };
        let (latches, entries): (Vec<_>, Vec<_>) = flow
            .predecessors(header)
            .iter()
            .partition(|&&(from, _)| loops.contains(each, from));
        let is_rotated = latches.iter().all(|&&(latch, _)| leaves(latch));
        let tests_first =
            matches!(function.terminator(header).exit, Exit::Branch { .. }) && leaves(header);
        if tests_first && !is_rotated && cost_within(function, header, MOST_COPIED).is_some() {
            rotated.push((header, entries));
        }
    }
    if rotated.is_empty() {
        return;
    }
    let mut copier = Copier::new(function, rotated.iter().map(|&(header, _)| header));
    // Later loops first: the header of one may lead into the next, and its copy must see the guard.
    for (header, entries) in rotated {
        let guard = copier.copy(header, entries[0].0);
        entries.into_iter().for_each(|&(from, edge)| {
            copier.function.terminator_mut(from).edges[edge as usize].block = guard
        });
    }
    copier.finish();
}
