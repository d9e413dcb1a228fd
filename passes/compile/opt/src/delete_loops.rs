//! The `delete-loops` pass: skips a loop nest that has no effect, and whose results nothing uses.
//!
//! Such a loop may be assumed to end. One that may not holds an `endless`, which is an effect.
//!
//! ```text
//!   for (p = list; p; p = p->next) n++; return 0;      =>     return 0;
//! ```

use callpipe_analysis::{Loop, PassContext, budget, ssa_pass};
use callpipe_ir::{Edge, Effect, Function, Header};
use cranelift_entity::EntitySet;

ssa_pass!(
    "delete-loops",
    "Dead loop elimination: skips loops that have no effect and no result",
    run
);

fn run(function: &mut Function, cx: &PassContext) {
    let loops = function.loops();
    let (mut skipped, mut bypasses) = (EntitySet::new(), Vec::new());
    for each in (loops.all().rev()).filter(|&each| loops.height(each) <= budget::NEST_HEIGHT) {
        if (loops.parent(each)).is_some_and(|parent| skipped.contains(parent)) {
            skipped.insert(each);
        } else if let Some(exit) = only_outcome(function, cx.header, each) {
            skipped.insert(each);
            let origin = function.terminator(loops.header(each)).origin;
            cx.changed(origin, "deleted", || {
                "nothing needs what this loop does".into()
            });
            bypasses.extend(function.entries(each).map(|entry| (entry, exit.clone())));
        }
    }
    if bypasses.is_empty() {
        return;
    }
    for ((from, edge), exit) in bypasses {
        function.redirect(from, edge as usize, exit);
    }
    function.remove_unreachable_blocks();
}

/// The edge that a loop leaves by, if taking that is all that it does.
fn only_outcome(function: &Function, header: &Header, each: Loop) -> Option<Edge> {
    if (function.loop_insts(each)).any(|inst| function.effect(inst, header) == Effect::Writes) {
        return None;
    }
    let mut exits = (function.exits(each).into_iter())
        .map(|(from, edge)| &function.terminator(from).edges[edge as usize]);
    let (first, loops) = (exits.next()?, function.loops());
    let mut values =
        (loops.blocks(each).iter()).flat_map(|&block| function.values_defined_in(block));
    (exits.all(|other| (other.block, &other.args) == (first.block, &first.args))
        && !values.any(|value| function.is_live_out(each, value)))
    .then(|| first.clone())
}
