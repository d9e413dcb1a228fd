//! Puts the vector loops before the scalar one, which stays for the remainder and as the fallback.
//!
//! ```text
//!   if (enough iterations && no overlap) {
//!       while (32 are left) …;
//!       while (8 are left) …;
//!       if (none is left) goto done;
//!   }
//!   the scalar loop, from where those stopped
//! done:
//! ```
//!
//! With scalable vectors, one iteration under a mask takes the place of the second loop, and leaves none.

use callpipe_analysis::transform::{expand, merge_blocks, read_through_variable};
use callpipe_ir::{
    Block, Builder, Edge, Exit, Function, Inst, Op, Shape, Terminator, Value, VectorType,
    fold_constants,
};
use cranelift_entity::EntityRef;

use super::Plan;
use super::body::Carried;
use super::stage::Stage;

/// Fewer iterations than this are done sooner one by one than under a mask.
const FEWEST_MASKED: u32 = 8;

/// The part of the iterations that a stage runs.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    /// As many whole vectors as there are.
    Bulk,
    /// The same, of what a wider stage has left.
    Remainder,
    /// All that are left, which are fewer than the lanes.
    Rest,
}

/// An edge that skips the scalar loop, with what that loop's values are along it.
pub struct Bypass {
    block: Block,
    values: Vec<(Value, Value)>,
}

/// Goes on in a new block if all `conditions` hold.
fn require(code: &mut Builder, conditions: &mut Vec<Value>, otherwise: &Edge) {
    for condition in conditions.drain(..) {
        // The program may never have looked at these values.
        let (frozen, next) = (code.op(Op::Freeze, &[condition]), code.add_block());
        code.terminate(Terminator {
            exit: Exit::Branch { likely: Some(true) },
            ..Terminator::branch(frozen, next, otherwise.clone())
        });
        code.switch_to(next);
    }
}

/// The function is not in SSA form again until the bypass has been [repaired](repair).
pub fn build(function: &mut Function, plan: &Plan, shapes: &[VectorType]) -> Option<Bypass> {
    let ((from, edge), test) = (plan.shape.variable.entry, plan.shape.test);
    let guard = function.split_edge(from, edge as usize);
    let starts = function.terminator(guard).edges[0].args.to_vec();
    let fallback = function.split_edge(guard, 0).into();
    let (pointer, mut conditions) = (function.pointer_type(), Vec::new());
    let mut code = function.at_end(guard);
    code.origin = plan.origin;

    let iterations = plan.shape.expand_iterations(&mut code, &mut conditions);
    let iterations = code.op(Op::Freeze, &[iterations]);
    let available = code.binary_with(Op::Sub, iterations, plan.needs_last_iteration);
    let [most, least] = [shapes[0], shapes[shapes.len() - 1]].map(|shape| code.lane_count(shape));
    let least = match plan.masks_remainder {
        true => code.number(pointer, shapes[0].count().min(FEWEST_MASKED)),
        false => least,
    };
    let enough = code.binary_with(Op::Add, least, plan.needs_last_iteration);
    conditions.push(code.binary(Op::UGe, iterations, enough));
    require(&mut code, &mut conditions, &fallback);
    for &factor in &plan.streams.unit_strides {
        let stride = expand(&mut code, &factor.into(), pointer, &[]);
        conditions.push(code.binary_with(Op::Eq, stride, 1));
    }
    plan.dependences
        .expand(&mut code, iterations, most, &mut conditions);
    require(&mut code, &mut conditions, &fallback);

    let (mut done, mut state) = (code.number(pointer, 0), starts);
    let stages = shapes.iter().copied().zip([Share::Bulk, Share::Remainder]);
    for stage in stages.chain(plan.masks_remainder.then_some((shapes[0], Share::Rest))) {
        (done, state) = add_stage(&mut code, plan, stage, available, done, state);
    }
    let nexts = plan.shape.nexts(&code).to_vec();
    for (position, carried) in plan.body.carried.iter().enumerate() {
        if let Carried::Induction(step) = carried {
            let ty = code.type_of(state[position]);
            let (step, count) = (
                expand(&mut code, step, ty, &[]),
                code.resize(done, ty, false),
            );
            let gained = code.binary(Op::Mul, count, step);
            let is_address = matches!(code.operation(nexts[position]), Some((Op::PtrAdd, _)));
            state[position] = code.binary(
                if is_address { Op::PtrAdd } else { Op::Add },
                state[position],
                gained,
            );
        }
    }
    // Later passes should not take the remainder for a long loop.
    let mut weights = [2, 2];
    weights[test.exit] = 1;
    code.terminator_mut(test.block).set_weights(&weights);

    let remainder = Edge::new(plan.shape.header(), state.iter().copied());
    if plan.needs_last_iteration {
        code.terminate(Terminator::jump(remainder));
        return None;
    }
    let (exit, block) = (code.split_edge(test.block, test.exit), code.add_block());
    let is_short = code.binary(Op::Ne, done, iterations);
    code.terminate(Terminator::branch(is_short, remainder, block));
    code.switch_to(block);
    code.terminate(Terminator::jump(exit));
    Some(Bypass {
        block,
        values: nexts.into_iter().zip(state).collect(),
    })
}

/// Adds one vector loop, and returns how many iterations are done after it, and their state.
fn add_stage(
    code: &mut Builder,
    plan: &Plan,
    (shape, share): (VectorType, Share),
    available: Value,
    done: Value,
    state: Vec<Value>,
) -> (Value, Vec<Value>) {
    let pointer = code.pointer_type();
    let (lanes, zero) = (code.lane_count(shape), code.number(pointer, 0));
    let (left, multiples) = (
        code.binary(Op::Sub, available, done),
        code.binary(Op::Sub, zero, lanes),
    );
    let (count, done_after, limit) = if share == Share::Rest {
        (left, available, Some(left))
    } else {
        let count = code.binary(Op::And, left, multiples);
        (count, code.binary(Op::Add, done, count), None)
    };
    let mut stage = Stage::write(code, plan, shape, (done, limit), state.clone());
    for block in [stage.before, stage.body, stage.after] {
        code.place_block(block);
    }
    let (join, mut joined, mut skipping, mut leaving) =
        (code.add_block(), state, Vec::new(), Vec::new());
    for (value, &changed) in joined
        .iter_mut()
        .zip(&stage.state)
        .filter(|(old, new)| *old != *new)
    {
        skipping.push(*value);
        leaving.push(changed);
        let ty = code.type_of(changed);
        *value = code.add_parameter(join, ty);
    }
    code.terminate(Terminator::branch(
        count,
        stage.before,
        Edge::new(join, skipping),
    ));
    code.switch_to(stage.body);
    if share == Share::Rest {
        code.terminate(Terminator::jump(stage.after));
    } else {
        let (_, more) =
            stage.add_parameter(code, count, |code, left| code.binary(Op::Sub, left, lanes));
        let mut again = Terminator::branch(more, Edge::new(stage.body, stage.nexts), stage.after);
        if share == Share::Remainder {
            again.set_weights(&[1, 1]);
        }
        code.terminate(again);
    }
    code.switch_to(stage.before);
    code.terminate(Terminator::jump(Edge::new(stage.body, stage.starts)));
    code.switch_to(stage.after);
    code.terminate(Terminator::jump(Edge::new(join, leaving)));
    code.switch_to(join);
    (done_after, joined)
}

/// Makes what follows each loop read its results through variables, which both ways there assign.
/// Removing those variables gives SSA form again.
pub fn repair(function: &mut Function, bypasses: &[(&Plan, Bypass)]) {
    let mut variables = Vec::new();
    // One loop's results may be another's, so all are assigned before any use is changed.
    for (plan, bypass) in bypasses {
        let blocks = &plan.shape.blocks;
        for (position, &(value, resumed)) in bypass.values.iter().enumerate() {
            let is_inside = function
                .defining_block(value)
                .is_some_and(|block| blocks.contains(&block));
            if is_inside
                && bypass.values[..position]
                    .iter()
                    .all(|other| other.0 != value)
            {
                let variable = read_through_variable(function, value, &[]);
                function
                    .at_end(plan.shape.test.block)
                    .assign(variable, value);
                function.at_end(bypass.block).assign(variable, resumed);
                variables.push((blocks, value, variable));
            }
        }
    }
    for (blocks, value, variable) in variables {
        for user in function.users(value) {
            if !blocks.contains(&user.block(function)) {
                user.replace(function, value, variable);
            }
        }
    }
    function.remove_variables();
}

/// The code from the instruction `first_new` on is written for any count and any start. This folds
/// what numbers decide, which often includes whether there is a remainder.
pub fn tidy(function: &mut Function, first_new: usize) {
    for inst in (first_new..function.inst_bound()).map(Inst::new) {
        if !function.is_removed(inst)
            && let Some(value) = folded(function, inst)
        {
            function.replace(inst, value);
        }
    }
    for block in function.blocks().to_vec() {
        let terminator = function.terminator(block);
        let number = terminator.condition().and_then(|it| function.as_number(it));
        if let Some(edge) = number.and_then(|number| terminator.edge_taken(number)) {
            function.terminator_mut(block).always_take(edge);
        }
    }
    function.remove_unreachable_blocks();
    merge_blocks(function);
}

fn folded(function: &mut Function, inst: Inst) -> Option<Value> {
    let (op, args) = (function[inst].op, function[inst].args.clone());
    let (ty, (&left, &right)) = (
        function.type_of(function[inst].result?),
        args.first().zip(args.last())?,
    );
    match (op, function.as_number(left), function.as_number(right)) {
        _ if !ty.is_int() => None,
        (Op::Freeze, Some(_), _) | (Op::Mul, Some(0), _) => Some(left),
        (Op::Add | Op::PtrAdd | Op::Sub, _, Some(0)) | (Op::Mul | Op::UDiv, _, Some(1)) => {
            Some(left)
        }
        (Op::Add, Some(0), _) => Some(right),
        (Op::Ne, ..) if left == right => Some(function.number(ty, 0)),
        (_, Some(a), Some(b)) if matches!(op.shape(), Shape::Int(2) | Shape::IntCompare) => {
            let number = fold_constants(op, function.type_of(left), ty, &[a, b])?;
            Some(function.number(ty, number))
        }
        (Op::Trunc, Some(number), _) => Some(function.number(ty, ty.wrap(number))),
        _ => None,
    }
}
