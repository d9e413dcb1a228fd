//! Trip counts: how often a loop runs.

use callpipe_ir::analysis::Loop;
use callpipe_ir::{Block, Builder, Definition, Function, Inst, Op, Type, Value, fold_constants};
use smallvec::SmallVec;

use crate::{ExitTest, InductionVariable, budget};

/// How often a loop goes round before the test of one induction variable ends it.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @f() {
///        jump b1(0)
///      b1(%i: i32):
///        %next: i32 = add nsw %i, 3
///        %more: i32 = slt %next, 10
///        branch %more, b1(%next), b2
///      b2:
///        return
///      }",
/// )?;
/// let each = function.loops().all().next().unwrap();
/// let count = callpipe_analysis::TripCount::of(&function, each).unwrap();
/// assert_eq!(count.constant_back_edges(&function), Some(3));
/// assert!(count.is_exact);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TripCount {
    /// The variable that counts.
    pub variable: InductionVariable,
    /// Its test.
    pub test: ExitTest,
    /// Whether that is the only edge out of the loop. If not, the count is an upper bound.
    pub is_exact: bool,
    /// Whether the variable is known to start on the near side of its bound.
    is_guarded: bool,
}

impl TripCount {
    /// The trip count of a loop, if it has a closed form.
    pub fn of(function: &Function, each: Loop) -> Option<Self> {
        let counted = |variable: InductionVariable| {
            let test = variable.exit_test(function)?;
            let cannot_wrap = function[variable.increment].no_signed_wrap;
            let is_guarded =
                test.op == Op::Ne || variable.is_guarded(function, test.op, test.bound);
            let meets_bound = match (test.op, variable.step) {
                (Op::SLt | Op::SLe, 1..) | (Op::SGt | Op::SGe, ..0) if cannot_wrap => true,
                (Op::Ne, 1 | -1) => true,
                (Op::SLt | Op::ULt, 1) | (Op::SGt | Op::UGt, -1) => is_guarded || !test.tests_next,
                _ => false,
            };
            (meets_bound && function.type_of(variable.value) != Type::I128).then(|| Self {
                variable,
                test,
                is_exact: function.exits(each).len() == 1,
                is_guarded,
            })
        };
        InductionVariable::all_of(function, each)
            .into_iter()
            .find_map(counted)
    }

    /// How far short of the bound the last value that passes the test may be.
    fn shortfall(&self) -> i128 {
        i128::from(!matches!(self.test.op, Op::SLe | Op::SGe))
    }

    /// How often a back edge is taken, if that is a number. The header runs once more.
    pub fn constant_back_edges(&self, function: &Function) -> Option<u64> {
        let InductionVariable {
            value, start, step, ..
        } = self.variable;
        let (ty, start, bound) = (
            function.type_of(value),
            function.as_number(start)?,
            self.test.bound.number()?,
        );
        if !self.is_guarded {
            return Some(0);
        }
        let distance = ty.unsigned((bound - start) * step.signum() - self.shortfall());
        let count = distance / step.unsigned_abs() + u128::from(!self.test.tests_next);
        Some(ty.unsigned(count as i128) as u64)
    }

    /// Adds code, for a place just before the loop, that computes how often a back edge is taken.
    /// The result is unsigned, and has the variable's type.
    pub fn expand_back_edges(&self, builder: &mut Builder) -> Value {
        let InductionVariable {
            value, start, step, ..
        } = self.variable;
        let ty = builder.type_of(value);
        let bound = self.test.bound.to_value(builder, ty);
        let (low, high) = if step > 0 {
            (start, bound)
        } else {
            (bound, start)
        };
        let distance = builder.binary(Op::Sub, high, low);
        let distance = builder.binary_with(Op::Sub, distance, self.shortfall());
        let steps = builder.binary_with(Op::UDiv, distance, step.abs());
        let count = builder.binary_with(Op::Add, steps, !self.test.tests_next);
        if self.is_guarded {
            return count;
        }
        let (is_entered, zero) = (
            builder.binary(self.test.op, start, bound),
            builder.number(ty, 0),
        );
        builder.op(Op::Select, &[is_entered, count, zero])
    }
}

/// A trip count that is found by running a loop's test on its constants. That needs no closed form,
/// so it also counts a loop that shifts, or whose variable is a `char`.
pub struct SimulatedTripCount {
    /// The one back edge, whose branch is the test.
    pub back_edge: (Block, usize),
    /// How often the header runs, unless the loop is left in another way.
    pub iterations: usize,
    /// The instructions that narrow a variable, as for a `char`, and never change it.
    pub idle_masks: Vec<Inst>,
}

impl SimulatedTripCount {
    /// Counts a loop with one back edge, if its test starts from the same numbers on every way in.
    pub fn of(function: &Function, each: Loop) -> Option<Self> {
        let loops = function.loops();
        let (header, mut back_edges) = (loops.header(each), function.back_edges(each));
        let (Some((latch, back_edge)), None) = (back_edges.next(), back_edges.next()) else {
            return None;
        };
        let (terminator, back_edge) = (function.terminator(latch), back_edge as usize);
        let condition = terminator.condition()?;
        let mut entries = (function.entries(each))
            .map(|(from, edge)| &function.terminator(from).edges[edge as usize].args);
        let starts = entries.next()?;
        let nexts = &terminator.edges[back_edge].args;
        if loops.contains(each, terminator.edges[1 - back_edge].block) {
            return None;
        }

        let mut slice = Slice {
            function,
            header,
            steps: SmallVec::new(),
            positions: SmallVec::new(),
        };
        slice.add(condition, budget::SIMULATED_INSTRUCTIONS)?;
        let mut index = 0;
        while let Some(&position) = slice.positions.get(index) {
            slice.add(nexts[position], budget::SIMULATED_INSTRUCTIONS)?;
            index += 1;
        }
        if entries.any(|other| slice.positions.iter().any(|&at| other[at] != starts[at])) {
            return None;
        }
        let is_mask = |&step: &Inst| matches!(function[step].op, Op::And | Op::SExt8 | Op::SExt16);
        let mut idle_masks: Vec<_> = slice.steps.iter().copied().filter(is_mask).collect();
        let number = |known: &[(Value, i128)], value| {
            let found = known.iter().find(|&&(other, _)| other == value);
            found
                .map(|&(_, number)| number)
                .or_else(|| function.as_number(value))
        };
        let (mut known, mut last) = (Vec::new(), Vec::new());
        for iteration in 1..=budget::SIMULATED_ITERATIONS {
            let args = if iteration == 1 { starts } else { nexts };
            std::mem::swap(&mut known, &mut last);
            known.clear();
            for &position in &slice.positions {
                known.push((
                    function.parameters(header)[position],
                    number(&last, args[position])?,
                ));
            }
            for &step in &slice.steps {
                let (args, result) = (&function[step].args, function[step].result?);
                let numbers: SmallVec<[_; 3]> = args
                    .iter()
                    .map(|&arg| number(&known, arg))
                    .collect::<Option<_>>()?;
                let (from, to) = (function.type_of(*args.last()?), function.type_of(result));
                let answer = fold_constants(function[step].op, from, to, &numbers)?;
                idle_masks.retain(|&mask| mask != step || answer == numbers[0]);
                known.push((result, answer));
            }
            if terminator.edge_taken(number(&known, condition)?) != Some(back_edge) {
                return Some(Self {
                    back_edge: (latch, back_edge),
                    iterations: iteration,
                    idle_masks,
                });
            }
        }
        None
    }
}

/// The instructions and header parameters that a loop's test depends on.
struct Slice<'a> {
    function: &'a Function,
    header: Block,
    /// Each after its operands.
    steps: SmallVec<[Inst; 8]>,
    /// Positions among the header's parameters.
    positions: SmallVec<[usize; 4]>,
}

impl Slice<'_> {
    fn add(&mut self, value: Value, depth: usize) -> Option<()> {
        let function = self.function;
        match function.definition(value) {
            Definition::Result(inst) if !self.steps.contains(&inst) => {
                if depth == 0
                    || self.steps.len() >= budget::SIMULATED_INSTRUCTIONS
                    || function[inst].is_strict
                {
                    return None;
                }
                for &arg in &function[inst].args {
                    self.add(arg, depth - 1)?;
                }
                self.steps.push(inst);
            }
            Definition::Parameter(_) => {
                let position = function.parameter_position(self.header, value)?;
                if !self.positions.contains(&position) {
                    self.positions.push(position);
                }
            }
            _ => {}
        }
        Some(())
    }
}
