//! The `unroll` pass: repeats the body of a loop whose trip count is a number.
//!
//! A short loop is written out in full, and `fold` then computes its induction variables. A longer
//! one gets several bodies for each test.
//!
//! ```text
//!   for (i = 0; i < 3; i++) f(i);      =>     f(0); f(1); f(2);
//! ```

use callpipe_analysis::transform::{Cloner, can_clone};
use callpipe_analysis::{Loop, PassContext, SimulatedTripCount, options, ssa_pass};
use callpipe_ir::{Block, Function, Op};

ssa_pass!(
    "unroll",
    "Loop unrolling: repeats the body of a loop whose trip count is known",
    run,
    Options
);

options! {
    /// The most instructions that a loop may become when it is written out in full.
    full: usize = 200,
    /// The most instructions in the body of a loop that is unrolled in part.
    partial: usize = 64,
    /// The most bodies for each test, in a loop that is unrolled in part.
    factor: usize = 8,
    /// The instructions that a call counts as, since beside it the loop's own few hardly matter.
    call_size: usize = 24,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let loops = function.loops();
    let (mut plans, mut running_once) = (Vec::new(), Vec::new());
    for each in loops.all() {
        let Some(count) = SimulatedTripCount::of(function, each) else {
            continue;
        };
        for &mask in &count.idle_masks {
            function.rewrite(mask, Op::Copy, &[function[mask].args[0]]);
        }
        if count.iterations == 1 {
            running_once.push(count.back_edge);
        } else if let Some(bodies) = bodies(function, each, count.iterations, cx) {
            let counter = if bodies == count.iterations {
                "in-full"
            } else {
                "in-part"
            };
            cx.changed(
                function.terminator(count.back_edge.0).origin,
                counter,
                || {
                    format!(
                        "made {bodies} bodies of a loop of {} iterations",
                        count.iterations
                    )
                },
            );
            plans.push((loops.blocks(each), count, bodies));
        }
    }
    for (latch, back_edge) in running_once {
        cx.changed(function.terminator(latch).origin, "in-full", || {
            "this loop runs once".into()
        });
        function.terminator_mut(latch).always_take(1 - back_edge);
    }
    if !plans.is_empty() {
        let mut cloner = Cloner::new(
            function,
            plans.iter().flat_map(|(blocks, ..)| blocks.iter().copied()),
        );
        for (blocks, count, bodies) in &plans {
            repeat(&mut cloner, blocks, count, *bodies);
        }
        cloner.finish();
    }
}

/// How many bodies to give a loop, if more than one.
fn bodies(
    function: &Function,
    each: Loop,
    iterations: usize,
    cx: &PassContext<Options>,
) -> Option<usize> {
    let (loops, options) = (function.loops(), cx.options);
    if loops.height(each) > 1
        || !loops
            .blocks(each)
            .iter()
            .all(|&block| can_clone(function, block))
    {
        return None;
    }
    let calls = function
        .loop_insts(each)
        .filter(|&inst| function[inst].op == Op::Call)
        .count();
    let sizes = loops
        .blocks(each)
        .iter()
        .map(|&block| Some(1 + cx.costs.size_within(function, block, options.full)?));
    let size = sizes
        .sum::<Option<usize>>()?
        .saturating_add(calls.saturating_mul(options.call_size));
    // The step and the test go.
    if iterations.saturating_mul(size.saturating_sub(2).max(2)) <= options.full {
        return Some(iterations);
    }
    (2..=options.factor.min(options.partial / size).min(iterations))
        .rev()
        .find(|&factor| iterations.is_multiple_of(factor))
}

/// Chains `bodies` copies of the loop, the original first. Only the last keeps its test.
fn repeat(cloner: &mut Cloner, blocks: &[Block], count: &SimulatedTripCount, bodies: usize) {
    let (header, (latch, back_edge)) = (blocks[0], count.back_edge);
    let copies: Vec<_> = (1..bodies)
        .map(|_| cloner.copy_all(blocks, blocks[blocks.len() - 1]))
        .collect();
    let mut last_latch = latch;
    for copy in copies {
        let terminator = cloner.terminator_mut(last_latch);
        terminator.edges[back_edge].block = copy[&header];
        terminator.always_take(back_edge);
        last_latch = copy[&latch];
    }
    let terminator = cloner.terminator_mut(last_latch);
    terminator.edges[back_edge].block = header;
    if bodies == count.iterations {
        terminator.always_take(1 - back_edge);
    }
}
