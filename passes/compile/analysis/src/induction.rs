//! Induction variables: the parameters of a loop's header that grow by a number in each iteration.

use callpipe_ir::analysis::Loop;
use callpipe_ir::{Block, Function, Inst, Op, Value};

use crate::{Comparison, Operand, Ranges};

/// A basic induction variable of a loop with one way in.
///
/// ```
/// use callpipe_analysis::{InductionVariable, Operand};
///
/// let function = callpipe_ir::Function::parse(
///     "function @f() {
///        jump b1(0)
///      b1(%i: i32):
///        %next: i32 = add nsw %i, 2
///        %done: i32 = sge %next, 100
///        branch %done, b2, b1(%next)
///      b2:
///        return
///      }",
/// )?;
/// let each = function.loops().all().next().unwrap();
/// let [i] = &InductionVariable::all_of(&function, each)[..] else { panic!() };
/// let test = i.exit_test(&function).unwrap();
/// assert_eq!((i.step, test.op, test.bound), (2, callpipe_ir::Op::SLt, Operand::Number(100)));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InductionVariable {
    /// Its loop.
    pub each: Loop,
    /// The edge into the loop.
    pub entry: (Block, u32),
    /// The parameter.
    pub value: Value,
    /// Its value in the first iteration.
    pub start: Value,
    /// What each iteration adds. It is not 0.
    pub step: i128,
    /// The instruction that adds it.
    pub increment: Inst,
    /// The value for the next iteration.
    pub next: Value,
}

/// A branch that runs in each iteration, and leaves the loop unless `variable op bound`.
#[derive(Clone, Copy, Debug)]
pub struct ExitTest {
    /// The block that it ends.
    pub block: Block,
    /// The index of its edge that leaves.
    pub exit: usize,
    /// The comparison that holds for staying.
    pub op: Op,
    /// An invariant.
    pub bound: Operand,
    /// Whether it tests the variable after the step, as a rotated loop does, and not before.
    pub tests_next: bool,
}

impl InductionVariable {
    /// The induction variables of a loop, in the order of the header's parameters.
    pub fn all_of(function: &Function, each: Loop) -> Vec<Self> {
        let parameters = function.parameters(function.loops().header(each));
        parameters
            .iter()
            .filter_map(|&value| Self::new(function, each, value))
            .collect()
    }

    /// The induction variable that `value` is, if it is one.
    pub fn new(function: &Function, each: Loop, value: Value) -> Option<Self> {
        let (entry, start, next) = recurrence(function, each, value)?;
        let (Op::Add | Op::PtrAdd, &[previous, step]) = function.operation(next)? else {
            return None;
        };
        let (step, increment) = (function.as_number(step)?, function.defining_inst(next)?);
        // A modest step keeps all arithmetic on it from overflowing.
        let is_simple = previous == value && (1..1 << 20).contains(&step.unsigned_abs());
        is_simple.then_some(Self {
            each,
            entry,
            value,
            start,
            step,
            increment,
            next,
        })
    }

    /// The test of this variable at the end of the loop, or else in its header.
    pub fn exit_test(&self, function: &Function) -> Option<ExitTest> {
        let loops = function.loops();
        let test_in = |block: Block| {
            let edges = &function.terminator(block).edges;
            let exit = edges
                .iter()
                .position(|edge| !loops.contains(self.each, edge.block))?;
            let staying = Comparison::on_edge(function, (block, u32::from(exit == 0)))?;
            let Comparison {
                op,
                left,
                right: bound,
            } = staying.about(self.next).or(staying.about(self.value))?;
            let is_invariant =
                !matches!(bound, Operand::Value(bound) if !function.is_invariant(self.each, bound));
            is_invariant.then_some(ExitTest {
                block,
                exit,
                op,
                bound,
                tests_next: left == self.next,
            })
        };
        test_in(function.last_common_block(self.each)).or_else(|| test_in(loops.header(self.each)))
    }

    /// Whether the loop is entered only if `start op bound`.
    pub fn is_guarded(&self, function: &Function, op: Op, bound: Operand) -> bool {
        let guard = match bound {
            Operand::Value(bound) => Comparison::new(function, op, self.start, bound),
            Operand::Number(_) => Comparison {
                op,
                left: self.start,
                right: bound,
            },
        };
        Ranges::on_edge(function, self.entry).decide(function, guard) == Some(true)
    }

    /// Whether it goes up by one to a bound, by the order `less`, and stops there. Then it does
    /// not wrap in that order.
    pub fn counts_up_to_bound(&self, function: &Function, less: Op) -> bool {
        self.step == 1
            && self.exit_test(function).is_some_and(|test| match test.op {
                op if op == less && !test.tests_next => true,
                op => (op == less || op == Op::Ne) && self.is_guarded(function, less, test.bound),
            })
    }
}

/// For a parameter of a loop's header: the one edge into the loop, what that brings, and what all
/// the back edges bring.
pub(crate) fn recurrence(
    function: &Function,
    each: Loop,
    value: Value,
) -> Option<((Block, u32), Value, Value)> {
    let position = function.parameter_position(function.defining_block(value)?, value)?;
    let arg =
        |(from, edge): (Block, u32)| function.terminator(from).edges[edge as usize].args[position];
    if function.defining_block(value) != Some(function.loops().header(each)) {
        return None;
    }
    let (mut entries, mut nexts) = (function.entries(each), function.back_edges(each).map(arg));
    let (entry, next) = (entries.next()?, nexts.next()?);
    (entries.next().is_none() && nexts.all(|other| other == next))
        .then(|| (entry, arg(entry), next))
}
