//! Loop interchange, for loops that are not yet rotated. The code stays where it is, and the two
//! loops exchange their induction variables.

use callpipe_analysis::transform::{add_induction_variable, add_preheaders};
use callpipe_analysis::{Aliases, Dependence, Loop, Order, ScalarEvolution, TripCount};
use callpipe_analysis::{PassContext, ssa_pass};
use callpipe_ir::{Function, Op, Value};

ssa_pass!("swap-loops", "Interchanges loops to walk along rows", run);

fn run(function: &mut Function, cx: &PassContext) {
    add_preheaders(function);
    let loops = function.loops();
    for inner in loops.all() {
        if let Some(outer) = loops.parent(inner).filter(|&it| loops.height(it) == 2)
            && let Some(i) = simple_count(function, outer, outer)
            && let Some(j) = simple_count(function, outer, inner)
            && is_perfect_nest(function, outer, inner)
            && short_strides(function, outer, outer) > short_strides(function, outer, inner)
            && let aliases = Aliases::new(function, cx.header)
            && let Some(dependences) = Dependence::all_in(function, &aliases, outer)
            && (dependences.iter()).all(|it| it.directions != [Order::Earlier, Order::Later])
        {
            let origin = function.terminator(j.test.block).origin;
            cx.changed(origin, "swapped", || "this is now the outer loop".into());
            function.forget_values();
            count_like(function, outer, i, j);
            count_like(function, outer, j, i);
        }
    }
}

/// The count of a `for (…; i < n; i++)` whose range is the same throughout `nest`, and which leaves
/// no value behind.
fn simple_count(function: &Function, nest: Loop, each: Loop) -> Option<TripCount> {
    let count = TripCount::of(function, each)?;
    let (variable, test) = (count.variable, count.test);
    let (_, compared) = function.operation(function.terminator(test.block).condition()?)?;
    let is_fixed = |&end: &Value| end == variable.value || function.is_invariant(nest, end);
    let is_simple = count.is_exact
        && (variable.step, test.op, test.tests_next) == (1, Op::SLt, false)
        && function.parameters(test.block) == [variable.value]
        && function.insts(test.block).count() == 1
        && !function.is_live_out(each, variable.value)
        && compared.iter().chain([&variable.start]).all(is_fixed);
    is_simple.then_some(count)
}

/// Whether `outer` has nothing of its own but a comparison, a branch and a step.
fn is_perfect_nest(function: &Function, outer: Loop, inner: Loop) -> bool {
    let (loops, mut work) = (function.loops(), 0);
    for &block in loops.blocks(outer) {
        if !loops.contains(inner, block) {
            work += function.insts(block).count() + function.terminator(block).edges.len() - 1;
        }
    }
    work == 3
}

/// How many accesses of `nest` stay close from one iteration of `each` to the next.
fn short_strides(function: &Function, nest: Loop, each: Loop) -> usize {
    let evolution = ScalarEvolution::new(function, nest);
    (function.loop_insts(nest))
        .filter(|&inst| function[inst].access().is_some())
        .filter_map(|inst| evolution.stride(function[inst].args[0], each))
        .filter(|stride| stride.abs() <= 8)
        .count()
}

/// Makes the loop of `place` count through the range of `model`, and supply its variable.
fn count_like(function: &mut Function, nest: Loop, place: TripCount, model: TripCount) {
    let ty = function.type_of(model.variable.value);
    let bound = model.test.bound.to_value(function, ty);
    let one = function.number(ty, 1);
    // The inner loop's range may be undefined where the outer loop would not have run.
    let mut preheader = function.at_end(function.preheader(nest).expect("each loop has one"));
    let [start, bound] = [model.variable.start, bound].map(|end| preheader.op(Op::Freeze, &[end]));
    let (value, _) = add_induction_variable(function, place.variable.each, start, |code, value| {
        code.binary_no_wrap(Op::Add, value, one)
    });
    let comparison = function.first(place.test.block).expect("it holds the test");
    function.rewrite(
        comparison,
        [Op::SGe, Op::SLt][place.test.exit],
        &[value, bound],
    );
    function.replace_uses(model.variable.value, value);
}
