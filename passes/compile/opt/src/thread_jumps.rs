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

use callpipe_ir::{Block, Constant, Exit, Function, Header, Value, evaluate};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::duplicate::{Copier, cost_within};
use crate::facts::Test;

crate::simple_pass!(
    "thread-jumps",
    "Skips tests whose answer is known along one edge",
    run
);

/// The most instructions that are copied to skip one test.
const MOST_COPIED: usize = 6;

/// Following more edges into one block than this is left to tests of numbers alone.
const MOST_EDGES_SEARCHED: usize = 32;

/// Values from a run of threaded blocks need a parameter in each later block of the run.
const LONGEST_RUN: u32 = 3;

fn run(function: &mut Function, _: &Header) {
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
            || cost_within(function, block, MOST_COPIED).is_none()
        {
            continue;
        }
        // What is known along an edge could change if its own block is being bypassed.
        let open = edges.iter().filter(|&&(from, _)| run_length[from] == 0);
        let mut known: Vec<_> = open
            .filter_map(|&edge| {
                let taken = edge_taken(function, block, edge, edges.len() <= MOST_EDGES_SEARCHED);
                (taken.is_some() || brings_comparison(function, block, edge))
                    .then_some((taken, edge))
            })
            .collect();
        known.sort_by_key(|&(taken, _)| taken);
        if !known.is_empty() {
            run_length[block] = above + 1;
            threads.push((block, known));
        }
    }
    if threads.is_empty() {
        return;
    }
    let mut copier = Copier::new(function, threads.iter().map(|&(block, _)| block));
    for (block, known) in threads {
        for alike in known.chunk_by(|a, b| a.0.is_some() && a.0 == b.0) {
            let (taken, (last_from, _)) = alike[alike.len() - 1];
            let copy = copier.copy(block, last_from);
            if let Some(taken) = taken {
                copier.function.terminator_mut(copy).always_take(taken);
            }
            alike.iter().for_each(|&(_, (from, edge))| {
                copier.function.terminator_mut(from).edges[edge as usize].block = copy
            });
        }
    }
    copier.finish();
}

/// Whether `block` only branches on a comparison that was made just before the jump to it.
fn brings_comparison(function: &Function, block: Block, (from, _): (Block, u32)) -> bool {
    let (jump, branch) = (function.terminator(from), function.terminator(block));
    let position = branch
        .operand
        .and_then(|tested| function.parameter_position(block, tested));
    let made = position
        .filter(|_| jump.exit == Exit::Jump && matches!(branch.exit, Exit::Branch { .. }))
        .and_then(|position| function.defining_inst(jump.edges[0].args[position]));
    made.is_some_and(|made| function[made].op.is_comparison() && function.block_of(made) == from)
        && cost_within(function, block, 1).is_some()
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
    if let Some(number) = number_of(
        function,
        block,
        operand,
        &|value| function.as_number(incoming(value)),
        3,
    ) {
        return terminator.edge_taken(number);
    }
    if !matches!(terminator.exit, Exit::Branch { .. }) {
        return None;
    } else if let Some(Constant::Slot(..)) = function.as_constant(incoming(operand)) {
        return Some(0);
    }
    // A comparison from an earlier block was made with that round's parameters, not this edge's.
    let is_local = function
        .defining_inst(operand)
        .is_none_or(|inst| function.block_of(inst) == block);
    let test = Test::of_condition(function, operand, |value| {
        if is_local { incoming(value) } else { value }
    });
    searches
        .then(|| test.on_edge(function, entry))?
        .map(|answer| usize::from(!answer))
}

/// The number that `value` is, if that follows from those that `incoming` gives for the
/// values that `block` does not compute.
pub(crate) fn number_of(
    function: &Function,
    block: Block,
    value: Value,
    incoming: &impl Fn(Value) -> Option<i128>,
    depth: u32,
) -> Option<i128> {
    let Some(inst) = function
        .defining_inst(value)
        .filter(|&inst| depth > 0 && function.block_of(inst) == block)
    else {
        return incoming(value);
    };
    let args = &function[inst].args;
    let numbers: SmallVec<[i128; 3]> = args
        .iter()
        .map(|&arg| number_of(function, block, arg, incoming, depth - 1))
        .collect::<Option<_>>()?;
    evaluate(
        function[inst].op,
        function.type_of(*args.last()?),
        function.type_of(value),
        &numbers,
    )
}
