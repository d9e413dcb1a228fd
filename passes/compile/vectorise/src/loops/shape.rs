//! Which loops have the control flow that the vectoriser needs, and how often they run.

use callpipe_analysis::{ExitTest, InductionVariable, Loop, TripCount, User};
use callpipe_ir::{Block, Builder, Effect, Exit, Function, Header, Inst, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Refusal;
use crate::expansions::Math;

/// Predicates take time quadratic in the blocks.
const MOST_BLOCKS: usize = 32;

/// A set of the ways through the body, as a truth table over its first six branches.
pub type Paths = u64;

/// The ways on which each of those branches takes its first edge.
const FIRST_EDGE: [Paths; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// An innermost loop that is left only at its end, by the test of an induction variable.
pub struct Shape {
    pub each: Loop,
    /// Each after those that lead to it, so the header is first and the latch last.
    pub blocks: Vec<Block>,
    pub variable: InductionVariable,
    pub test: ExitTest,
    /// For each block, the ways on which it is sure to run, and those on which it may.
    pub paths: FxHashMap<Block, (Paths, Paths)>,
    /// How often it runs, if that is a number.
    pub iterations: Option<u64>,
    pub calls: FxHashMap<Inst, Math>,
}

/// `licm` leaves in a loop what costs nothing there, such as the extension of its bound.
pub fn hoist_bound(function: &mut Function, each: Loop) {
    let test = function
        .terminator(function.last_common_block(each))
        .operand;
    let (Some((_, args)), Some(preheader)) = (
        test.and_then(|test| function.operation(test)),
        function.preheader(each),
    ) else {
        return;
    };
    for arg in SmallVec::<[_; 2]>::from_slice(args) {
        if let Some(inst) = function.defining_inst(arg)
            && matches!(
                function[inst].op,
                Op::SExt | Op::ZExt | Op::Trunc | Op::PtrAdd
            )
            && !function.is_invariant(each, arg)
            && (function[inst].args.iter()).all(|&it| function.is_invariant(each, it))
        {
            function.move_to(inst, preheader, None);
        }
    }
}

impl Shape {
    pub fn new(function: &Function, header: &Header, each: Loop) -> Result<Self, Refusal> {
        let (flow, mut blocks) = (
            function.control_flow(),
            function.loops().blocks(each).to_vec(),
        );
        if blocks.len() > MOST_BLOCKS {
            return Err("it has too many branches".into());
        }
        blocks.sort_by_key(|&block| flow.position(block));
        let latch = blocks[blocks.len() - 1];
        let mut calls = FxHashMap::default();
        for inst in function.loop_insts(each) {
            match function[inst].op {
                Op::Call => {
                    let known = Math::called_by(function, header, inst);
                    calls.insert(inst, known.ok_or("it has a call")?);
                }
                Op::Load | Op::Store if function[inst].access().is_some_and(|it| it.is_plain()) => {
                }
                op if function[inst].effect() > Effect::Traps => {
                    return Err(format!("its `{op}` must run as it is written").into());
                }
                _ => {}
            }
        }
        if function.exits(each).iter().any(|&(from, _)| from != latch) {
            return Err("it can end in the middle of an iteration".into());
        }
        let mut variables = InductionVariable::all_of(function, each).into_iter();
        let (variable, test) = variables
            .find_map(|variable| {
                let test = variable
                    .exit_test(function)
                    .filter(|test| test.block == latch)?;
                let nears_bound = match test.op {
                    Op::SLt | Op::SLe | Op::ULt | Op::ULe => variable.step > 0,
                    Op::SGt | Op::SGe | Op::UGt | Op::UGe => variable.step < 0,
                    op => op == Op::Ne,
                };
                let fits =
                    function.type_of(variable.value).bits() <= function.pointer_type().bits();
                (nears_bound && fits).then_some((variable, test))
            })
            .ok_or("its trip count is not known before it starts")?;
        let count = TripCount::of(function, each).and_then(|it| it.constant_back_edges(function));
        Ok(Self {
            each,
            paths: paths(function, &blocks).ok_or("it has a `switch`, or a jump backwards")?,
            blocks,
            variable,
            test,
            iterations: count.and_then(|count| count.checked_add(1)),
            calls,
        })
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    /// Whether `block` runs in every iteration.
    pub fn always_runs(&self, block: Block) -> bool {
        self.paths[&block].0 == Paths::MAX
    }

    /// What each parameter of the header is in the next iteration.
    pub fn nexts<'a>(&self, function: &'a Function) -> &'a [Value] {
        &function.terminator(self.test.block).edges[1 - self.test.exit].args
    }

    /// Whether code after the loop uses any of its values but [those](Shape::nexts).
    pub fn leaks_values(&self, function: &Function) -> bool {
        let is_outside = |user: &User| !self.blocks.contains(&user.block(function));
        let leaving = &function.terminator(self.test.block).edges[self.test.exit].args;
        let is_used =
            |value| leaving.contains(&value) || function.users(value).iter().any(is_outside);
        let mut values = (self.blocks.iter()).flat_map(|&block| function.values_defined_in(block));
        values.any(|value| !self.nexts(function).contains(&value) && is_used(value))
    }

    /// Adds code that counts the iterations, as wide as an address. The count is right if all the
    /// `conditions` hold that it adds, or else it is 0.
    pub fn expand_iterations(&self, code: &mut Builder, conditions: &mut Vec<Value>) -> Value {
        let (InductionVariable { start, step, .. }, op) = (self.variable, self.test.op);
        let (ty, pointer) = (code.type_of(start), code.pointer_type());
        if let Some(count) = self.iterations {
            return code.number(pointer, count);
        }
        let bound = self.test.bound.to_value(code, ty);
        let (low, high) = if step > 0 {
            (start, bound)
        } else {
            (bound, start)
        };
        let distance = code.binary(Op::Sub, high, low);
        let is_inclusive = matches!(op, Op::SLe | Op::ULe | Op::SGe | Op::UGe);
        if op == Op::Ne {
            let rest = code.binary_with(Op::URem, distance, step.abs());
            conditions.push(code.binary_with(Op::Eq, rest, 0));
            conditions.push(code.binary_with(Op::Ne, distance, 0));
        } else {
            conditions.push(code.binary(op, start, bound));
            let may_wrap = !code[self.variable.increment].no_signed_wrap
                || matches!(op, Op::ULt | Op::ULe | Op::UGt | Op::UGe);
            if may_wrap && (is_inclusive || step.abs() > 1) {
                let beyond = code.binary_with(Op::Add, bound, step);
                conditions.push(code.binary(op, bound, beyond));
            }
        }
        let last = code.binary_with(Op::Sub, distance, !is_inclusive);
        let steps = code.binary_with(Op::UDiv, last, step.abs());
        let steps = code.resize(steps, pointer, false);
        code.binary_with(Op::Add, steps, 1 + i32::from(!self.test.tests_next))
    }
}

fn paths(function: &Function, blocks: &[Block]) -> Option<FxHashMap<Block, (Paths, Paths)>> {
    let (dominators, (&latch, rest)) = (function.dominators(), blocks.split_last()?);
    let mut paths = FxHashMap::from_iter([(blocks[0], (Paths::MAX, Paths::MAX))]);
    let mut first_edges = FIRST_EDGE.into_iter();
    for (position, block) in rest.iter().enumerate() {
        let ((sure, possible), terminator) = (paths[block], function.terminator(*block));
        let shares = match terminator.exit {
            Exit::Jump => [(sure, possible); 2],
            Exit::Branch { .. } => match first_edges.next() {
                Some(first) => [first, !first].map(|ways| (sure & ways, possible & ways)),
                None => [(0, possible); 2],
            },
            _ => return None,
        };
        for (to, (sure, possible)) in terminator.successors().zip(shares) {
            if blocks[..=position].contains(&to) {
                return None;
            }
            let ways = paths.entry(to).or_default();
            ways.0 |= if dominators.dominates(to, latch) {
                Paths::MAX
            } else {
                sure
            };
            ways.1 |= possible;
        }
    }
    Some(paths)
}
