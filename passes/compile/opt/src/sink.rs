//! The `sink` pass: moves a computation down to where it is used, so that paths which do not need
//! it skip it. It never moves one into a loop.
//!
//! ```text
//!   t = x * y; if (c) f(t);      =>     if (c) f(x * y);
//! ```
//!
//! It also moves the step of an induction variable after the last use of the old value, so that both
//! can live in one register.

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::{Block, Definition, Effect, Function, Inst, Op, Value};
use cranelift_entity::SecondaryMap;

ssa_pass!(
    "sink",
    "Code sinking: moves computations to the branch that needs them",
    run,
    Options
);

options! {
    /// The most instructions that the step of an induction variable moves past.
    step_distance: usize = 64,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let (flow, dominators, loops) = (
        function.control_flow(),
        function.dominators(),
        function.loops(),
    );
    // The deepest block that dominates all uses seen so far. Going backwards, that is all of them.
    let mut needed_in = SecondaryMap::<Value, Option<Block>>::with_capacity(function.value_bound());
    let note = |needed_in: &mut SecondaryMap<Value, Option<Block>>,
                function: &Function,
                value: Value,
                block: Block| {
        if function.defining_inst(value).is_some() {
            needed_in[value] =
                Some(needed_in[value].map_or(block, |other| dominators.common(other, block)));
        }
    };
    for &block in flow.reverse_postorder().iter().rev() {
        for used in function.terminator(block).uses() {
            note(&mut needed_in, function, used, block);
        }
        let mut is_before_write = false;
        let mut cursor = function.last(block);
        while let Some(inst) = cursor {
            cursor = function.previous(inst);
            let effect = function.effect(inst, cx.header);
            is_before_write |= effect == Effect::Writes && !function[inst].op.is_inert();
            let mut target = function[inst]
                .result
                .and_then(|result| needed_in[result])
                .unwrap_or(block);
            // A load may go only to a successor that nothing else leads to, where memory is the same.
            let is_allowed = |target: Block| {
                let is_in_no_new_loop = loops
                    .innermost(target)
                    .is_none_or(|each| loops.contains(each, block));
                let follows_directly =
                    matches!(*flow.predecessors(target), [(only, _)] if only == block);
                is_in_no_new_loop
                    && flow.predecessors(target).len() == 1
                    && (effect <= Effect::Traps || follows_directly && !is_before_write)
            };
            while target != block && !is_allowed(target) {
                target = dominators.parent(target).unwrap_or(block);
            }
            if target != block
                && !lengthens_lives(
                    function,
                    inst,
                    loops.innermost(target) != loops.innermost(block),
                )
            {
                cx.changed(function[inst].origin, "sunk", || {
                    "moved this to where it is needed".into()
                });
                function.move_to(inst, target, function.first(target));
            }
            for &arg in &function[inst].args {
                note(&mut needed_in, function, arg, function.block_of(inst));
            }
        }
    }
    for index in 0..function.blocks().len() {
        delay_steps(function, function.blocks()[index], cx.options.step_distance);
    }
}

/// Out of a loop, an operand's old value would have to be kept beside its new one in every iteration.
fn lengthens_lives(function: &Function, inst: Inst, leaves_loop: bool) -> bool {
    leaves_loop
        && function[inst]
            .args
            .iter()
            .any(|&arg| !function.is_constant(arg) && function.defining_inst(arg).is_none())
}

/// Moves each `add` of a number to a parameter down to just before its first use in `block`.
fn delay_steps(function: &mut Function, block: Block, furthest: usize) {
    let is_step = |&inst: &Inst| {
        let args = &function[inst].args;
        matches!(function[inst].op, Op::Add | Op::PtrAdd)
            && function.as_number(args[1]).is_some()
            && matches!(function.definition(args[0]), Definition::Parameter(_))
    };
    for step in function.insts(block).filter(is_step).collect::<Vec<_>>() {
        let (old, new) = (function[step].args[0], function[step].result);
        let later =
            std::iter::successors(function.next(step), |&inst| function.next(inst)).take(furthest);
        let before_first_use =
            later.take_while(|&inst| function[inst].args.iter().all(|&arg| Some(arg) != new));
        let reads_old = |&arg: &Value| {
            arg == old
                || matches!(function.operation(arg), Some((Op::Add | Op::PtrAdd | Op::SExt, &[inner, ..])) if inner == old)
        };
        if let Some(last_reader) = before_first_use
            .filter(|&inst| function[inst].args.iter().any(reads_old))
            .last()
        {
            function.move_to(step, block, function.next(last_reader));
        }
    }
}
