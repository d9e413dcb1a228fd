//! The `thread-jumps` pass: sends an edge past a test whose answer is known along that edge.
//!
//! The few instructions before the test are copied for the edge. An edge that brings the result of a
//! comparison gets a copy of the test too, which can then branch on the comparison itself.
//!
//! ```text
//!   jump b1(0)
//! b1(%found: i32):           =>     jump b3
//!   branch %found, b2, b3
//! ```

use callpipe_analysis::transform::{Cloner, can_clone};
use callpipe_analysis::{Comparison, PassContext, Ranges, evaluate_in_block, options, ssa_pass};
use callpipe_ir::{Block, Constant, Exit, Function, Shape, Value};
use cranelift_entity::SecondaryMap;

ssa_pass!(
    "thread-jumps",
    "Jump threading: skips tests whose answer is known along one edge",
    run,
    Options
);

options! {
    /// The most instructions that are copied to skip one test.
    copied: usize = 6,
    /// With more edges into a block than this, only the numbers that they bring are looked at.
    edges: usize = 32,
}

/// Values from a run of threaded blocks need a parameter in each later block of the run.
const LONGEST_RUN: u32 = 3;

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let (flow, dominators) = (function.control_flow(), function.dominators());
    let mut threads = Vec::new();
    // For a threaded block, how many of those right above it in the dominator tree are too, plus one.
    let mut run_length = SecondaryMap::<Block, u32>::new();
    for &block in flow.reverse_postorder() {
        let edges = flow.predecessors(block);
        // Going past a loop's header would give the loop a second way in.
        let is_header = || {
            edges
                .iter()
                .any(|&(from, _)| dominators.dominates(block, from))
        };
        let tests = matches!(
            function.terminator(block).exit,
            Exit::Branch { .. } | Exit::Switch(_)
        );
        let above = dominators
            .parent(block)
            .map_or(0, |parent| run_length[parent]);
        if edges.len() < 2
            || above == LONGEST_RUN
            || !tests
            || is_header()
            || cx
                .costs
                .size_within(function, block, cx.options.copied)
                .is_none()
            || !can_clone(function, block)
        {
            continue;
        }
        // What is known along an edge could change if its own block is being bypassed.
        let open = edges.iter().filter(|&&(from, _)| run_length[from] == 0);
        let mut known: Vec<_> = open
            .filter_map(|&edge| {
                let taken = edge_taken(function, block, edge, edges.len() <= cx.options.edges);
                (taken.is_some() || brings_comparison(function, block, edge, cx))
                    .then_some((taken, edge))
            })
            .collect();
        known.sort_by_key(|&(taken, _)| taken);
        if !known.is_empty() {
            cx.changed(function.terminator(block).origin, "threaded", || {
                "some ways to this test now skip it".into()
            });
            run_length[block] = above + 1;
            threads.push((block, known));
        }
    }
    if threads.is_empty() {
        return;
    }
    let mut cloner = Cloner::new(function, threads.iter().map(|&(block, _)| block));
    for (block, known) in threads {
        for alike in known.chunk_by(|a, b| a.0.is_some() && a.0 == b.0) {
            let (taken, (last_from, _)) = alike[alike.len() - 1];
            let copy = cloner.copy(block, last_from);
            if let Some(taken) = taken {
                cloner.terminator_mut(copy).always_take(taken);
            }
            for &(_, (from, edge)) in alike {
                cloner.terminator_mut(from).edges[edge as usize].block = copy;
            }
        }
    }
    cloner.finish();
}

/// Whether `block` only branches on a comparison that was made just before the jump to it.
fn brings_comparison(
    function: &Function,
    block: Block,
    (from, _): (Block, u32),
    cx: &PassContext<Options>,
) -> bool {
    let (jump, branch) = (function.terminator(from), function.terminator(block));
    let position = branch
        .condition()
        .and_then(|tested| function.parameter_position(block, tested));
    jump.exit == Exit::Jump
        && position
            .and_then(|position| function.defining_inst(jump.edges[0].args[position]))
            .is_some_and(|made| {
                function[made].op.is_comparison() && function.block_of(made) == from
            })
        && cx.costs.size_within(function, block, 1).is_some()
}

/// The edge by which `block` is left when it is entered by `entry`, if that is known.
fn edge_taken(
    function: &Function,
    block: Block,
    entry: (Block, u32),
    searches: bool,
) -> Option<usize> {
    let args = &function.terminator(entry.0).edges[entry.1 as usize].args;
    let incoming = |value: Value| {
        function
            .parameter_position(block, value)
            .map_or(value, |position| args[position])
    };
    let terminator = function.terminator(block);
    let operand = terminator.operand?;
    if let Some(number) = evaluate_in_block(function, block, operand, &|value| {
        function.as_number(incoming(value))
    }) {
        return terminator.edge_taken(number);
    }
    let condition = terminator.condition()?;
    if let Some(Constant::Slot(..)) = function.as_constant(incoming(condition)) {
        return Some(0);
    } else if !searches {
        return None;
    }
    let test = match function.operation(condition) {
        // A comparison from an earlier block was made with that time's parameters, not this edge's.
        Some((op, &[left, right]))
            if op.shape() == Shape::IntCompare
                && function.defining_block(condition) == Some(block) =>
        {
            Comparison::new(function, op, incoming(left), incoming(right))
        }
        _ => Comparison::of_condition(function, incoming(condition)),
    };
    Ranges::on_edge(function, entry)
        .decide(function, test)
        .map(|answer| usize::from(!answer))
}
