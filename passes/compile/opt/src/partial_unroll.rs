//! The `partial-unroll` pass: gives a counted loop several bodies for each step and test.
//!
//! A new loop does several iterations for each test, for as long as that many are left. The old
//! loop then does the remainder. `fold` turns the steps between the bodies into offsets, so the
//! pass belongs after `strength-reduce`.
//!
//! ```text
//!   do f(i); while (++i < n);      =>     for (; i < n - 1; i += 2) { f(i); f(i + 1); }
//!                                         for (; i < n; i++) f(i);
//! ```
//!
//! The new loop runs while the variable is short of a *limit*, which lies all but one of its steps
//! before the bound. Unless computing the limit wraps, that implies each test that is left out.
//! If the trip count is known to be a multiple of the bodies, there is no limit and no remainder.

use callpipe_analysis::transform::{Cloner, can_clone};
use callpipe_analysis::{
    ExitTest, InductionVariable, Loop, Operand, PassContext, TripCount, options, ssa_pass,
};
use callpipe_core::Name;
use callpipe_ir::{Block, Constant, Edge, Exit, Function, Op, Slot, Terminator, Value};

ssa_pass!(
    "partial-unroll",
    "Partial and runtime unrolling: repeats the body of a counted loop, with a loop for the remainder",
    run,
    Options
);

options! {
    /// The most bodies for each test, in a loop that needs a remainder.
    factor: usize = 4,
    /// The same in a loop that needs none.
    exact_factor: usize = 8,
    /// The most instructions in all those bodies together.
    size: usize = 128,
    /// The least share of a loop's instructions, in percent, that must be steps and its test.
    overhead: usize = 8,
    /// The most edges out of a loop. One with several is often a search, which ends early.
    exits: usize = 1,
}

struct Plan {
    /// The header first.
    blocks: Vec<Block>,
    variable: InductionVariable,
    /// The variable's place among the header's parameters.
    position: usize,
    test: ExitTest,
    /// The comparison that holds while the variable is short of its limit.
    order: Op,
    bodies: usize,
    needs_remainder: bool,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let loops = function.loops();
    let plans: Vec<_> = loops
        .all()
        .filter_map(|each| plan(function, each, cx))
        .collect();
    if plans.is_empty() {
        return;
    }
    let guards: Vec<_> = plans
        .iter()
        .map(|plan| plan.needs_remainder.then(|| add_guards(function, plan)))
        .collect();
    let originals = plans.iter().flat_map(|plan| plan.blocks.iter().copied());
    let mut cloner = Cloner::new(function, originals);
    for (plan, guards) in plans.iter().zip(guards) {
        let origin = cloner.terminator(plan.test.block).origin;
        if let Some((last_guard, limit)) = guards {
            cx.changed(origin, "with-remainder", || {
                format!(
                    "made {} bodies of this loop, and one for the remainder",
                    plan.bodies
                )
            });
            let header = add_unrolled_loop(&mut cloner, plan, limit);
            cloner.terminator_mut(last_guard).edges[0].block = header;
        } else {
            cx.changed(origin, "exact", || {
                format!("made {} bodies of this loop", plan.bodies)
            });
            let own = (plan.blocks[0], plan.test.block);
            let (_, latch) = chain_copies(&mut cloner, plan, Some(own), plan.bodies - 1);
            cloner.terminator_mut(latch).edges[1 - plan.test.exit].block = plan.blocks[0];
        }
    }
    cloner.finish();
}

fn plan(function: &Function, each: Loop, cx: &PassContext<Options>) -> Option<Plan> {
    let (loops, options) = (function.loops(), cx.options);
    let blocks = loops.blocks(each);
    if loops.height(each) > 1
        || blocks.len() > options.size
        || function.back_edges(each).count() > 1
        || function.exits(each).len() > options.exits
        || function
            .loop_insts(each)
            // The vectoriser has made its loops as long as pays.
            .any(|inst| function[inst].op == Op::Call || function[inst].lane_access().is_some())
        || !blocks.iter().all(|&block| can_clone(function, block))
    {
        return None;
    }
    let (latch, _) = function.back_edges(each).next()?;
    let variables = InductionVariable::all_of(function, each);
    let (variable, test, order) = variables.iter().find_map(|variable| {
        let test = variable
            .exit_test(function)
            .filter(|test| test.block == latch)?;
        let order = match (test.op, variable.step > 0) {
            (Op::Ne, true) => Op::SLt,
            (Op::Ne, false) => Op::SGt,
            (Op::SLt | Op::SLe | Op::ULt | Op::ULe, true)
            | (Op::SGt | Op::SGe | Op::UGt | Op::UGe, false) => test.op,
            _ => return None,
        };
        Some((*variable, test, order))
    })?;

    // `Costs` takes the step of a pointer for a free offset.
    let is_pointer = |it: &&InductionVariable| function[it.increment].op == Op::PtrAdd;
    let size =
        cx.costs.size_of_blocks(function, blocks) + variables.iter().filter(is_pointer).count();
    let overhead = variables.len() + 1;
    let known = known_iterations(function, &variable, &test);
    let expected = known.or(measured_iterations(function, &test));
    let room = options.size / size;
    let inexact = (options.factor.min(room)).min(expected.map_or(usize::MAX, |count| count / 2));
    // A body fewer is a fair price for having no remainder.
    let divisor = known.and_then(|count| {
        let factors = inexact.saturating_sub(1).max(2)..=options.exact_factor.min(room).min(count);
        factors.rev().find(|&factor| count.is_multiple_of(factor))
    });
    let bodies = divisor.unwrap_or(inexact);
    (bodies > 1 && overhead * 100 >= options.overhead.saturating_mul(size)).then_some(Plan {
        blocks: blocks.to_vec(),
        variable,
        position: function.parameter_position(blocks[0], variable.value)?,
        test,
        order,
        bodies,
        needs_remainder: divisor.is_none(),
    })
}

/// How often the loop runs, if its bound is a number of steps from its start.
fn known_iterations(
    function: &Function,
    variable: &InductionVariable,
    test: &ExitTest,
) -> Option<usize> {
    if let (Op::Ne, true, Operand::Value(bound)) = (test.op, test.tests_next, test.bound) {
        let (start, end) = (
            place_of(function, variable.start),
            place_of(function, bound),
        );
        let distance = Some(end.1 - start.1).filter(|distance| distance.abs() < 1 << 30)?;
        let count = usize::try_from(distance / variable.step).ok()?;
        return (start.0 == end.0 && distance % variable.step == 0 && count > 0).then_some(count);
    }
    let count =
        TripCount::of(function, variable.each).filter(|count| count.test.block == test.block)?;
    usize::try_from(count.constant_back_edges(function)?)
        .ok()?
        .checked_add(1)
}

#[derive(PartialEq)]
enum Base {
    Symbol(Name),
    Slot(Slot),
    Value(Value),
}

/// What an address starts from, and its distance from that.
fn place_of(function: &Function, address: Value) -> (Base, i128) {
    let (base, offset) = function.base_and_offset(address);
    let (base, more) = match function.as_constant(base) {
        Some(Constant::Symbol(name, more)) => (Base::Symbol(name), more),
        Some(Constant::Slot(slot, more)) => (Base::Slot(slot), more),
        _ => (Base::Value(base), 0),
    };
    (base, i128::from(offset) + i128::from(more))
}

/// How often the loop runs for each entry, if its edges have weights.
fn measured_iterations(function: &Function, test: &ExitTest) -> Option<usize> {
    let edges = &function.terminator(test.block).edges;
    let (leaving, staying) = (edges[test.exit].weight, edges[1 - test.exit].weight);
    Some(1 + staying.checked_div(leaving)? as usize)
}

/// Computes the limit before the loop, and tests that it lies between the start and the bound.
/// Returns the block whose first edge is taken if it does, and the limit.
fn add_guards(function: &mut Function, plan: &Plan) -> (Block, Value) {
    let InductionVariable {
        entry: (from, edge),
        value,
        start,
        step,
        increment,
        ..
    } = plan.variable;
    let (first, second) = (
        function.split_edge(from, edge as usize),
        function.add_block(),
    );
    let to_loop = function.terminator(first).edges[0].clone();
    let (ty, add) = (function.type_of(value), function[increment].op);
    let bound = plan.test.bound.to_value(function, ty);
    let origin = function.terminator(plan.test.block).origin;

    let mut builder = function.at_end(first);
    builder.origin = origin;
    let limit = builder.binary_with(add, bound, -step * (plan.bodies as i128 - 1));
    let guards = [
        (first, start, limit, second.into()),
        (second, limit, bound, to_loop.clone()),
    ];
    for (block, earlier, later, onward) in guards {
        builder.switch_to(block);
        let holds = builder.binary(plan.order, earlier, later);
        // The program may stop before it tests these values itself.
        let frozen = builder.op(Op::Freeze, &[holds]);
        builder.terminate(Terminator {
            exit: Exit::Branch { likely: Some(true) },
            ..Terminator::branch(frozen, onward, to_loop.clone())
        });
    }
    (second, limit)
}

/// Adds `count` copies of the loop, each of which the one before leads to without a test. `before` is
/// the header and latch of a body that goes first. Returns the first header and the last latch.
fn chain_copies(
    cloner: &mut Cloner,
    plan: &Plan,
    before: Option<(Block, Block)>,
    count: usize,
) -> (Block, Block) {
    let (header, latch, back_edge) = (plan.blocks[0], plan.test.block, 1 - plan.test.exit);
    let place = before.map_or(plan.variable.entry.0, |_| {
        plan.blocks[plan.blocks.len() - 1]
    });
    let copies = (0..count).map(|_| cloner.copy_all(&plan.blocks, place));
    let bodies: Vec<_> = before
        .into_iter()
        .chain(copies.map(|copy| (copy[&header], copy[&latch])))
        .collect();
    for pair in bodies.windows(2) {
        let terminator = cloner.terminator_mut(pair[0].1);
        terminator.edges[back_edge].block = pair[1].0;
        terminator.always_take(back_edge);
    }
    (bodies[0].0, bodies[bodies.len() - 1].1)
}

/// Adds the loop that runs up to the limit, and returns its header. It leaves by the old test, for
/// the old loop or the old exit.
fn add_unrolled_loop(cloner: &mut Cloner, plan: &Plan, limit: Value) -> Block {
    let (header, back_edge) = (plan.blocks[0], 1 - plan.test.exit);
    let (first, last) = chain_copies(cloner, plan, None, plan.bodies);
    let (mut old_test, after) = (cloner.terminator(last).clone(), cloner.add_block());
    let (origin, again) = (
        old_test.origin,
        Edge::new(first, old_test.edges[back_edge].args.clone()),
    );
    old_test.edges[back_edge].block = header;
    // A comparison is free only beside its branch.
    if let Some(inst) = old_test
        .operand
        .and_then(|tested| cloner.defining_inst(tested))
        && let comparison = cloner[inst].clone()
        && comparison.op.is_comparison()
    {
        old_test.operand = Some(cloner.at_end(after).op(comparison.op, &comparison.args));
    }
    cloner.set_terminator(after, old_test);
    let is_short = cloner
        .at_end(last)
        .binary(plan.order, again.args[plan.position], limit);
    cloner.set_terminator(last, Terminator::branch(is_short, again, after).at(origin));
    first
}
