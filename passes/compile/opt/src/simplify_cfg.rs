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

use callpipe_ir::analysis::UseCounts;
use callpipe_ir::{Block, Edge, Exit, Function, Header, Substitution, Terminator};
use cranelift_entity::SecondaryMap;

crate::simple_pass!(
    "simplify-cfg",
    "Merges blocks, and removes branches that decide nothing",
    run
);

fn run(function: &mut Function, _: &Header) {
    bypass_empty_blocks(function);
    function.remove_unreachable_blocks();
    merge_chains(function);
}

fn bypass_empty_blocks(function: &mut Function) {
    let flow = function.control_flow();
    let mut uses = None;
    let mut only_jumps = SecondaryMap::<Block, bool>::new();
    // Successors first, so that a run of empty blocks is crossed in one step. Skipping only
    // blocks that were already visited leaves an endless loop of empty blocks alone.
    for &block in flow.reverse_postorder().iter().rev() {
        // A parameter that is used further on needs this block to define it.
        let is_empty = function.first(block).is_none()
            && function.parameters(block).iter().all(|&parameter| {
                let is_passed_on = function
                    .terminator(block)
                    .uses()
                    .any(|used| used == parameter);
                uses.get_or_insert_with(|| UseCounts::new(function))[parameter]
                    == u32::from(is_passed_on)
            });
        for index in 0..function.terminator(block).edges.len() {
            let edge = &function.terminator(block).edges[index];
            if only_jumps[edge.block] {
                function.terminator_mut(block).edges[index] = edge_through(function, edge);
            }
        }
        if let Some(edge) = only_real_edge(function, block) {
            let jump = Terminator::jump(edge.clone()).at(function.terminator(block).origin);
            function.set_terminator(block, jump);
        }
        let terminator = function.terminator(block);
        only_jumps[block] =
            is_empty && terminator.exit == Exit::Jump && terminator.edges[0].block != block;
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
fn only_real_edge(function: &Function, block: Block) -> Option<&Edge> {
    let terminator = function.terminator(block);
    if !matches!(terminator.exit, Exit::Branch { .. } | Exit::Switch(_)) {
        return None;
    }
    let mut real = terminator
        .edges
        .iter()
        .filter(|edge| !function.is_dead_end(edge.block));
    let first = real.next().unwrap_or(&terminator.edges[0]);
    real.all(|other| other == first).then_some(first)
}

fn merge_chains(function: &mut Function) {
    let flow = function.control_flow();
    let mut is_merged = SecondaryMap::<Block, bool>::new();
    let mut substitution = Substitution::default();
    for &block in flow.reverse_postorder() {
        while !is_merged[block]
            && let Terminator {
                exit: Exit::Jump,
                edges,
                ..
            } = function.terminator(block)
            && flow.predecessors(edges[0].block).len() == 1
        {
            let next = edges[0].block;
            function
                .parameters(next)
                .iter()
                .zip(&edges[0].args)
                .for_each(|(&parameter, &arg)| substitution.replace(parameter, arg));
            while let Some(inst) = function.first(next) {
                function.move_to(inst, block, None);
            }
            let terminator = function.set_terminator(next, Terminator::unreachable());
            function.set_terminator(block, terminator);
            is_merged[next] = true;
        }
    }
    function.set_blocks(
        function
            .blocks()
            .iter()
            .copied()
            .filter(|&block| !is_merged[block])
            .collect(),
    );
    substitution.apply(function);
}
