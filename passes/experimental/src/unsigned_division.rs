//! Makes a signed division unsigned where neither operand can be negative, so that dividing by a
//! power of two becomes a plain shift.
//!
//! A forward analysis keeps the set of values that are not negative. It learns from operations and
//! from branches, and follows arguments into block parameters, so it proves `%i` below.
//!
//! ```text
//!   jump b1(0)                      jump b1(0)
//! b1(%i: i32):                    b1(%i: i32):
//!   %1: i32 = srem %i, 8    =>      %1: i32 = urem %i, 8
//!   %2: i32 = add nsw %i, 1         %2: i32 = add nsw %i, 1
//!   jump b1(%2)                     jump b1(%2)
//! ```

use std::collections::BTreeSet;

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::analysis::{Dataflow, Direction, Solution};
use callpipe_ir::{Block, Exit, Function, Header, Inst, Module, Op, SSA, Value};

/// Each block holds a set of values, so memory grows with the product of the two.
const MAX_BLOCKS_TIMES_VALUES: usize = 1 << 24;

/// The pass `unsigned-division`.
pub struct UnsignedDivision;

register!(Registration::function_pass::<UnsignedDivision>());

impl FunctionPass for UnsignedDivision {
    const ABOUT: About = About::new(
        "unsigned-division",
        "Sample: divides without signs where no operand can be negative",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        if function.blocks().len() * function.value_bound() > MAX_BLOCKS_TIMES_VALUES {
            cx.remark(function.origin, || "too large to analyse".into());
            return Ok(());
        }
        let solution = Solution::new(function, &NotNegative);
        for inst in function.all_insts().collect::<Vec<_>>() {
            let unsigned = match function[inst].op {
                Op::SDiv => Op::UDiv,
                Op::SRem => Op::URem,
                _ => continue,
            };
            // A value never changes within its block, so what holds at the end holds here.
            if let Some(known) = solution.at_end(function.block_of(inst))
                && function[inst]
                    .args
                    .iter()
                    .all(|&arg| holds(function, known, arg))
            {
                function.instruction_mut(inst).op = unsigned;
                cx.remark(function[inst].origin, || {
                    "neither operand can be negative".into()
                });
            }
        }
        Ok(())
    }
}

type Known = BTreeSet<Value>;

fn holds(function: &Function, known: &Known, value: Value) -> bool {
    known.contains(&value) || function.as_number(value).is_some_and(|number| number >= 0)
}

fn result_holds(function: &Function, known: &Known, inst: Inst) -> bool {
    let instruction = &function[inst];
    let arg = |index: usize| holds(function, known, instruction.args[index]);
    match instruction.op {
        Op::ZExt => true,
        Op::Copy | Op::SExt | Op::AShr | Op::LShr | Op::SRem | Op::URem | Op::UDiv => arg(0),
        Op::And => arg(0) || arg(1),
        Op::Or | Op::Xor | Op::SDiv => arg(0) && arg(1),
        Op::Add | Op::Mul => instruction.no_signed_wrap && arg(0) && arg(1),
        _ => false,
    }
}

fn set(known: &mut Known, value: Value, holds: bool) {
    if holds {
        known.insert(value);
    } else {
        known.remove(&value);
    }
}

struct NotNegative;

impl Dataflow for NotNegative {
    type Fact = Known;
    const DIRECTION: Direction = Direction::Forward;

    fn boundary(&self) -> Known {
        Known::new()
    }

    fn join(&self, known: &mut Known, other: &Known) {
        known.retain(|value| other.contains(value));
    }

    fn across_block(&self, function: &Function, block: Block, known: &mut Known) {
        for inst in function.insts(block) {
            if let Some(result) = function[inst].result {
                set(known, result, result_holds(function, known, inst));
            }
        }
    }

    fn across_edge(&self, function: &Function, from: Block, edge: usize, known: &mut Known) {
        let end = function.terminator(from);
        if let Exit::Branch { .. } = end.exit
            && let Some((op, &[value, bound])) = end.operand.and_then(|it| function.operation(it))
            && matches!((op, edge), (Op::SGt | Op::SGe, 0) | (Op::SLt | Op::SLe, 1))
            && holds(function, known, bound)
        {
            known.insert(value);
        }
        // All arguments are read before any parameter is set.
        let edge = &end.edges[edge];
        let args: Vec<_> = edge
            .args
            .iter()
            .map(|&arg| holds(function, known, arg))
            .collect();
        for (&parameter, holds) in function.parameters(edge.block).iter().zip(args) {
            set(known, parameter, holds);
        }
    }
}
