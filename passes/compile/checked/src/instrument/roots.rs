//! Keeps pointer variables where the search for leaks can see them.
//!
//! A register is reused once its variable is no longer needed, and a block that only the variable
//! pointed to would then seem lost if the program called `exit`. So the frame keeps a copy, from
//! the point where the function may come to make a call.

use callpipe_ir::{Block, Function, Inst, Op, Slot, Value};
use indexmap::IndexMap;

use super::decisions::is_undefined;
use super::locals::{after, at, keep, word_slot};

/// Adds the copies, and gives the slot that holds them all. The frame puts a large slot last, which
/// leaves the short offsets to spilled values.
pub fn keep_pointers_in_sight(function: &mut Function) -> Option<Slot> {
    let (start, dominators) = (before_calls(function)?, function.dominators());
    let mut assignments = IndexMap::<Value, Vec<Inst>>::new();
    for inst in function.all_insts() {
        if let Some(variable) = function[inst].result
            && function.is_variable(variable)
            && function.name_of(variable).is_some()
            && function.type_of(variable) == function.pointer_type()
            && may_change_block(function, inst, variable)
        {
            assignments.entry(variable).or_default().push(inst);
        }
    }
    assignments.retain(|_, insts| insts.iter().any(|&inst| may_give_pointer(function, inst)));
    if assignments.is_empty() {
        return None;
    }
    let copies = word_slot(function, assignments.len());
    for (index, (variable, insts)) in assignments.into_iter().enumerate() {
        let (late, early): (Vec<_>, Vec<_>) = (insts.into_iter())
            .partition(|&inst| dominators.dominates(start, function.block_of(inst)));
        for inst in late {
            keep(&mut after(function, inst), (copies, index), variable);
        }
        if let Some(&inst) = early.first() {
            let (first, origin) = (function.first(start), function[inst].origin);
            let mut builder = at(function, start, first, origin);
            keep(&mut builder, (copies, index), variable);
        }
    }
    Some(copies)
}

/// The last block outside any loop that dominates all calls, if there are any.
fn before_calls(function: &Function) -> Option<Block> {
    let (dominators, loops) = (function.dominators(), function.loops());
    let has_call = |&block: &Block| (function.insts(block)).any(|it| function[it].op == Op::Call);
    let calling = dominators.preorder().iter().copied().filter(has_call);
    let common = calling.reduce(|a, b| dominators.common(a, b));
    let mut above = std::iter::successors(common, |&block| dominators.parent(block));
    above.find(|&block| loops.innermost(block).is_none() || block == function.entry())
}

/// Whether an assignment may make `variable` point to another block. One that only steps does not.
fn may_change_block(function: &Function, inst: Inst, variable: Value) -> bool {
    let (op, args) = (function[inst].op, &function[inst].args);
    // `p++` adds to a copy of `p`.
    let is_own =
        |value| value == variable || function.operation(value) == Some((Op::Copy, &[variable]));
    match op {
        Op::Copy => !is_undefined(function, args[0]),
        Op::PtrAdd | Op::Add => !is_own(args[0]),
        _ => true,
    }
}

/// Counters and sizes are as wide as pointers, but most show that they are none.
fn may_give_pointer(function: &Function, inst: Inst) -> bool {
    match function[inst].op {
        Op::Copy => function.as_number(function[inst].args[0]).is_none(),
        op => !matches!(op, Op::SExt | Op::ZExt | Op::FToS | Op::FToU),
    }
}
