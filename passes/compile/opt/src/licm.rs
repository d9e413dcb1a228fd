//! The `licm` pass, loop-invariant code motion: computes before a loop what is the same in every
//! iteration.
//!
//! ```text
//!   for (…) a[i] = x * y;      =>     t = x * y; for (…) a[i] = t;
//! ```
//!
//! A hoisted value takes a register for the whole loop. So in a large loop, only what runs in every
//! iteration is moved, and what costs no instruction of its own never is.

use callpipe_analysis::transform::add_preheaders;
use callpipe_analysis::{Aliases, Loop, PassContext, budget, options, ssa_pass};
use callpipe_ir::{Effect, Function, Inst, Op, Value};
use smallvec::SmallVec;

ssa_pass!(
    "licm",
    "Loop-invariant code motion: moves what does not change out of loops",
    run,
    Options
);

options! {
    /// In a loop of up to this many instructions and no calls, code moves out of any block.
    small_loop: usize = 120,
    /// With more writes than this in a loop, its loads stay.
    writes: usize = 64,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    if function.loops().all().len() == 0 {
        return;
    }
    add_preheaders(function);
    let (aliases, loops) = (Aliases::new(function, cx.header), function.loops());
    for each in loops
        .all()
        .filter(|&each| loops.height(each) <= budget::NEST_HEIGHT)
    {
        hoist(function, &aliases, each, cx);
    }
}

fn hoist(function: &mut Function, aliases: &Aliases, each: Loop, cx: &PassContext<Options>) {
    let (dominators, loops) = (function.dominators(), function.loops());
    let preheader = function
        .preheader(each)
        .expect("each loop has been given one");
    let insts: Vec<Inst> = function.loop_insts(each).collect();
    let writes: Vec<Inst> = insts
        .iter()
        .copied()
        .filter(|&inst| aliases.writes_memory(function, inst))
        .collect();
    let is_small = insts.len() <= cx.options.small_loop
        && writes.iter().all(|&inst| function[inst].op != Op::Call);
    // What comes before any way out of the loop is sure to run, so it may trap earlier too.
    let (last_common, last_sure) = (
        function.last_common_block(each),
        function.last_sure_block(each),
    );
    let mut may_have_stopped = false;

    for inst in insts {
        let (block, op, effect) = (
            function.block_of(inst),
            function[inst].op,
            function.effect(inst, cx.header),
        );
        if effect == Effect::Writes {
            may_have_stopped |= aliases.may_stop(function, inst)
                || op == Op::Endless && loops.innermost(block) != Some(each);
            continue;
        }
        // A free instruction moves only along with a user that does.
        let is_free = |inst: Inst| {
            function[inst].effect() == Effect::Pure && cx.costs.size(function, inst) == 0
        };
        let is_invariant = |arg: &Value| function.is_invariant(each, *arg);
        let comes_along = |arg: &Value| {
            (function.defining_inst(*arg))
                .is_some_and(|inst| is_free(inst) && function[inst].args.iter().all(is_invariant))
        };
        if is_free(inst)
            || !(is_small || dominators.dominates(block, last_common))
            || !function[inst]
                .args
                .iter()
                .all(|arg| is_invariant(arg) || comes_along(arg))
        {
            continue;
        }
        let is_sure_to_run = !may_have_stopped && dominators.dominates(block, last_sure);
        let can_move = match (effect, aliases.source(function, inst)) {
            (Effect::Pure, _) => true,
            (Effect::Traps, _) => is_sure_to_run,
            (_, Some(source)) => {
                (is_sure_to_run || aliases.is_always_valid(function, &source))
                    && writes.len() <= cx.options.writes
                    && writes
                        .iter()
                        .all(|&write| !aliases.may_write(function, write, &source))
            }
            _ => {
                let is_unseen = |&write: &Inst| {
                    !aliases.may_stop(function, write)
                        && (aliases.location(function, write))
                            .is_some_and(|written| !aliases.may_read(function, inst, &written))
                };
                op == Op::Call
                    && is_sure_to_run
                    && writes.len() <= cx.options.writes
                    && writes.iter().all(is_unseen)
            }
        };
        if can_move {
            cx.changed(function[inst].origin, "hoisted", || {
                format!("moved a `{op}` out of its loop")
            });
            let operands = function[inst].args.iter().filter(|arg| !is_invariant(arg));
            let moved: SmallVec<[_; 4]> = operands
                .filter_map(|&arg| function.defining_inst(arg))
                .chain([inst])
                .collect();
            for inst in moved {
                function.move_to(inst, preheader, None);
            }
        }
    }
}
