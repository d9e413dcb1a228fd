//! The `rotate-loops` pass: moves a loop's test to its end, with a copy in front as a guard.
//!
//! That saves a jump in every iteration, and gives the loop a place that runs only if the body does.
//!
//! ```text
//!   while (i < n) body;      =>     if (i < n) do body; while (i < n);
//! ```

use callpipe_analysis::transform::{Cloner, can_clone};
use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::{Block, Function};

ssa_pass!(
    "rotate-loops",
    "Loop rotation: moves the test of a loop to its end",
    run,
    Options
);

options! {
    /// A header with more instructions than this stays where it is.
    header_size: usize = 16,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let loops = function.loops();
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
        if function.terminator(header).condition().is_some()
            && leaves(header)
            && !function.back_edges(each).all(|(latch, _)| leaves(latch))
            && cx
                .costs
                .size_within(function, header, cx.options.header_size)
                .is_some()
            && can_clone(function, header)
        {
            cx.changed(function.terminator(header).origin, "rotated", || {
                "moved this test to the end of its loop".into()
            });
            rotated.push((header, function.entries(each).collect::<Vec<_>>()));
        }
    }
    if rotated.is_empty() {
        return;
    }
    let mut cloner = Cloner::new(function, rotated.iter().map(|&(header, _)| header));
    // Later loops first: the header of one may lead into the next, and its copy must see the guard.
    for (header, entries) in rotated {
        let guard = cloner.copy(header, entries[0].0);
        for (from, edge) in entries {
            cloner.terminator_mut(from).edges[edge as usize].block = guard;
        }
    }
    cloner.finish();
}
