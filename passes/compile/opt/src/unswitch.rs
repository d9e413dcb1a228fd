//! The `unswitch` pass: moves a test that is the same in every iteration out of its loop, by making
//! one version of the loop for each answer.
//!
//! ```text
//!   for (…) { if (c) f(); else g(); }      =>     if (c) for (…) f(); else for (…) g();
//! ```

use callpipe_analysis::transform::{can_clone, version_loop};
use callpipe_analysis::{Loop, PassContext, options, ssa_pass};
use callpipe_ir::{Block, Function, Op, Value};

ssa_pass!(
    "unswitch",
    "Loop unswitching: makes a version of a loop for each answer of an invariant test",
    run,
    Options
);

options! {
    /// The most instructions in a loop that is copied.
    size: usize = 50,
    /// The most loops that are copied in one function.
    copies: usize = 8,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    for _ in 0..cx.options.copies {
        let found = function
            .loops()
            .all()
            .find_map(|each| Some((each, invariant_branch(function, each, cx)?)));
        let Some((each, (block, condition))) = found else {
            return;
        };
        cx.changed(function.terminator(block).origin, "unswitched", || {
            "moved this test out of its loop".into()
        });
        let comparison = if function.is_invariant(each, condition) {
            None
        } else {
            function.defining_inst(condition)
        };
        let copies = version_loop(function, each, |builder| {
            match comparison.map(|inst| builder[inst].clone()) {
                Some(comparison) => builder.op(comparison.op, &comparison.args),
                None => condition,
            }
        });
        function.terminator_mut(block).always_take(0);
        function.terminator_mut(copies[&block]).always_take(1);
        function.remove_unreachable_blocks();
    }
}

/// A block that ends in an invariant test, with its condition, if `each` is worth copying.
fn invariant_branch(
    function: &Function,
    each: Loop,
    cx: &PassContext<Options>,
) -> Option<(Block, Value)> {
    let loops = function.loops();
    let blocks = loops.blocks(each);
    if loops.height(each) > 1 || blocks.len() > cx.options.size {
        return None;
    }
    // `licm` leaves a comparison beside its branch.
    let is_invariant = |condition| match function
        .defining_inst(condition)
        .map(|inst| &function[inst])
    {
        Some(made) if made.op.is_comparison() && !made.is_strict => made
            .args
            .iter()
            .all(|&arg| function.is_invariant(each, arg)),
        _ => function.is_invariant(each, condition) && !function.is_constant(condition),
    };
    let tests = blocks
        .iter()
        .filter_map(|&block| Some((block, function.terminator(block).condition()?)));
    let found = { tests }.find(|&(_, condition)| is_invariant(condition))?;
    // Beside a call, one test hardly counts.
    let is_worth_it = function
        .loop_insts(each)
        .all(|inst| function[inst].op != Op::Call)
        && cx.costs.size_of_blocks(function, blocks) <= cx.options.size;
    (is_worth_it && blocks.iter().all(|&block| can_clone(function, block))).then_some(found)
}
