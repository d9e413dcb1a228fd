//! Rewrites a function with only what has a counterpart in LLVM.

use callpipe_analysis::transform::scalarise;
use callpipe_ir::{Block, Exit, Function, Op, Terminator};

use super::variadic::expand_va_arg;
use crate::machine::Machine;

/// LLVM's `switch` lists single values. A range of more than this many becomes a test.
const MAX_LISTED: u64 = 64;

/// The result is in SSA form, and has no vector and no `va_arg`. An edge with arguments is the only
/// one between its two blocks, since a `phi` tells edges apart by the blocks that they leave.
pub fn prepare(function: &Function, machine: Machine) -> Function {
    let mut function = function.clone();
    scalarise(&mut function, 1);
    function.remove_variables();
    for inst in Vec::from_iter(function.all_insts()) {
        if matches!(function[inst].op, Op::VaArg | Op::VaArgAggregate) {
            expand_va_arg(&mut function, inst, machine);
        }
    }
    for block in function.blocks().to_vec() {
        let terminator = function.terminator(block).clone();
        let may_repeat = match (&terminator.exit, &terminator.edges[..]) {
            (Exit::Branch { .. }, [first, second]) => first.block == second.block,
            (exit, _) => *exit != Exit::Jump,
        };
        for (index, edge) in terminator.edges.iter().enumerate() {
            if may_repeat && !edge.args.is_empty() {
                function.split_edge(block, index);
            }
        }
        test_wide_ranges(&mut function, block);
    }
    function
}

fn test_wide_ranges(function: &mut Function, block: Block) {
    let mut switch = function.terminator(block).clone();
    let (Exit::Switch(cases), Some(value)) = (&mut switch.exit, switch.operand) else {
        return;
    };
    let mut builder = function.at_end(block);
    for case in cases.extract_if(.., |case| case.high.abs_diff(case.low) >= MAX_LISTED) {
        let (is_within, _) = builder.is_in_range(value, case.low, case.high);
        let next = builder.add_block();
        builder.terminate(Terminator::branch(
            is_within,
            switch.edges[case.edge].clone(),
            next,
        ));
        builder.switch_to(next);
    }
    builder.terminate(switch);
}
