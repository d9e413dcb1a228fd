//! What a block computes when some of the values that it starts from are numbers.

use callpipe_ir::{Block, Function, Value, fold_constants};
use smallvec::SmallVec;

use crate::budget;

/// The number that `value` is, if that follows from those that `known` gives for the values that
/// the instructions of `block` do not compute.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @f(i32 %x) -> i32 {
///        %1: i32 = mul %x, %x
///        return %1
///      }",
/// )?;
/// let square = function.terminator(function.entry()).operand.unwrap();
/// assert_eq!(callpipe_analysis::evaluate_in_block(&function, function.entry(), square, &|_| Some(7)), Some(49));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn evaluate_in_block(
    function: &Function,
    block: Block,
    value: Value,
    known: &impl Fn(Value) -> Option<i128>,
) -> Option<i128> {
    evaluate_within(function, block, value, known, budget::EVALUATION_DEPTH)
}

fn evaluate_within(
    function: &Function,
    block: Block,
    value: Value,
    known: &impl Fn(Value) -> Option<i128>,
    depth: u32,
) -> Option<i128> {
    let Some(inst) = function
        .defining_inst(value)
        .filter(|&inst| function.block_of(inst) == block)
    else {
        return function.as_number(value).or_else(|| known(value));
    };
    let instruction = &function[inst];
    if depth == 0 || instruction.is_strict {
        return None;
    }
    let operands = instruction
        .args
        .iter()
        .map(|&arg| evaluate_within(function, block, arg, known, depth - 1));
    let numbers: SmallVec<[i128; 3]> = operands.collect::<Option<_>>()?;
    fold_constants(
        instruction.op,
        function.type_of(*instruction.args.last()?),
        function.type_of(value),
        &numbers,
    )
}
