//! The `simplify-cfg` pass: removes the blocks and edges that decide nothing.
//!
//! - An edge to an empty block goes straight to where that block jumps.
//! - A choice whose edges all agree, or whose other edge is unreachable, becomes a jump.
//! - A block that is the only successor of its only predecessor joins it.
//!
//! ```text
//!   branch %c, b1, b2
//! b1:
//!   jump b2                 =>     return %x
//! b2:
//!   return %x
//! ```

use callpipe_analysis::transform::merge_blocks;
use callpipe_analysis::{PassContext, User, ssa_pass};
use callpipe_ir::{Block, Edge, Exit, Function};
use cranelift_entity::EntitySet;

ssa_pass!(
    "simplify-cfg",
    "Merges blocks, and removes branches that decide nothing",
    run
);

fn run(function: &mut Function, cx: &PassContext) {
    if function.is_at_bookmark("simplify-cfg", cx.header) {
        return;
    }
    function.set_bookmark("simplify-cfg", cx.header);
    let before = function.blocks().len();
    bypass_empty_blocks(function, cx);
    function.remove_unreachable_blocks();
    merge_blocks(function);
    cx.count("blocks-removed", before - function.blocks().len());
}

fn bypass_empty_blocks(function: &mut Function, cx: &PassContext) {
    let flow = function.control_flow();
    let mut only_jumps = EntitySet::new();
    // Successors first, so that a run of empty blocks is crossed in one step. Skipping only
    // blocks that were already visited leaves an endless loop of empty blocks alone.
    for &block in flow.reverse_postorder().iter().rev() {
        for index in 0..function.terminator(block).edges.len() {
            let edge = &function.terminator(block).edges[index];
            if only_jumps.contains(edge.block) {
                function.redirect(block, index, edge_through(function, edge));
            }
        }
        if let Some(edge) = only_real_edge(function, block) {
            cx.changed(
                function.terminator(block).origin,
                "branches-removed",
                || "this test decides nothing".into(),
            );
            function.terminator_mut(block).always_take(edge);
        }
        let terminator = function.terminator(block);
        // A parameter that is used further on needs this block to define it.
        let is_only_passed_on = |&parameter: &_| {
            function
                .users(parameter)
                .iter()
                .all(|&user| user == User::Terminator(block))
        };
        if function.first(block).is_none()
            && terminator.exit == Exit::Jump
            && terminator.edges[0].block != block
            && block != function.entry()
            && function.parameters(block).iter().all(is_only_passed_on)
        {
            only_jumps.insert(block);
        }
    }
}

/// The edge that leaves the empty block to which `edge` leads.
fn edge_through(function: &Function, edge: &Edge) -> Edge {
    let mut onward = function.terminator(edge.block).edges[0].clone();
    for arg in &mut onward.args {
        if let Some(position) = function.parameter_position(edge.block, *arg) {
            *arg = edge.args[position];
        }
    }
    onward
}

/// The one edge that a branch or switch can take, if there is just one.
fn only_real_edge(function: &Function, block: Block) -> Option<usize> {
    let terminator = function.terminator(block);
    if !matches!(terminator.exit, Exit::Branch { .. } | Exit::Switch(_)) {
        return None;
    }
    let is_real = |edge: &Edge| !function.is_dead_end(edge.block);
    let first = terminator.edges.iter().position(is_real).unwrap_or(0);
    let mut others = terminator.edges[first + 1..].iter();
    others
        .all(|other| *other == terminator.edges[first] || !is_real(other))
        .then_some(first)
}
