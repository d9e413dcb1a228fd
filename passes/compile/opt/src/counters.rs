//! Counters, also called induction variables: parameters of a loop's header that grow by a number
//! in each round. Loop passes ask what follows a counter, and how far it goes.

use callpipe_ir::analysis::Loop;
use callpipe_ir::{Block, Builder, Exit, Function, Inst, Op, Value};

use crate::facts::Test;
use crate::preheaders::{is_invariant, last_common_block, preheader};

/// How many instructions deep an expression of a counter may be.
const DEPTH: u32 = 6;

/// The factor by which a value follows a counter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scale {
    Number(i128),
    /// It is not known until the loop starts.
    Invariant,
}

impl Scale {
    fn combine(self, other: Self, operation: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let (Self::Number(a), Self::Number(b)) = (self, other) else {
            return Some(Self::Invariant);
        };
        operation(a, b)
            .filter(|scale| scale.unsigned_abs() < 1 << 24)
            .map(Self::Number)
    }
}

pub struct Counter {
    pub each: Loop,
    pub preheader: Block,
    pub value: Value,
    pub start: Value,
    pub step: i128,
    /// The instruction that makes the next round's value.
    pub increment: Inst,
    pub next: Value,
}

/// How the value around an expression treats its overflow.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    /// It is as wide as a pointer, so wrapping does no harm.
    Full,
    SignExtended,
    ZeroExtended,
}

/// The loop's last test, as `next op bound`.
pub struct ExitTest {
    pub inst: Inst,
    pub op: Op,
    pub bound: Value,
    /// Whether the comparison is true for another round.
    pub continues_if_true: bool,
}

impl Counter {
    /// The counters of a loop that has a preheader.
    pub fn all_of(function: &Function, each: Loop) -> Vec<Self> {
        let (flow, header, preheader) = (
            function.control_flow(),
            function.loops().header(each),
            preheader(function, each),
        );
        let counter = |(position, &value): (usize, &Value)| {
            // The edge from the preheader is the first in reverse postorder.
            let mut incoming = function.incoming(&flow, header, position);
            let (start, next) = (incoming.next()?, incoming.next()?);
            let (Op::Add, &[previous, step]) = function.operation(next)? else {
                return None;
            };
            let (step, increment) = (function.as_number(step)?, function.defining_inst(next)?);
            let is_simple = previous == value
                && incoming.all(|other| other == next)
                && (1..1 << 20).contains(&step.unsigned_abs());
            is_simple.then_some(Counter {
                each,
                preheader,
                value,
                start,
                step,
                increment,
                next,
            })
        };
        function
            .parameters(header)
            .iter()
            .enumerate()
            .filter_map(counter)
            .collect()
    }

    /// The factor by which `value` follows the counter, if it is such a multiple plus an invariant.
    pub fn scale_of(&self, function: &Function, value: Value) -> Option<Scale> {
        self.scale_in(function, value, Width::Full, DEPTH)
    }

    fn scale_in(
        &self,
        function: &Function,
        value: Value,
        width: Width,
        depth: u32,
    ) -> Option<Scale> {
        if value == self.value {
            let is_exact = match width {
                Width::Full => true,
                Width::SignExtended => {
                    function[self.increment].no_signed_wrap
                        || self.counts_up_to_bound(function, Op::SLt)
                }
                Width::ZeroExtended => {
                    let starts_positive = function
                        .as_number(self.start)
                        .is_some_and(|start| start >= 0);
                    self.counts_up_to_bound(function, Op::ULt)
                        || starts_positive && self.counts_up_to_bound(function, Op::SLt)
                }
            };
            return is_exact.then_some(Scale::Number(1));
        } else if is_invariant(function, self.each, value) {
            return Some(Scale::Number(0));
        }
        let instruction = &function[function.defining_inst(value).filter(|_| depth > 0)?];
        let of = |index: usize, width| {
            self.scale_in(function, instruction.args[index], width, depth - 1)
        };
        let number = || function.as_number(instruction.args[1]);
        let is_invariant =
            |index: usize| is_invariant(function, self.each, instruction.args[index]);
        let times = |index, factor| of(index, width)?.combine(factor, i128::checked_mul);
        match (instruction.op, width) {
            (Op::SExt, Width::Full) => of(0, Width::SignExtended),

            (Op::ZExt, Width::Full) => of(0, Width::ZeroExtended),
            (_, Width::ZeroExtended) => None,
            (_, Width::SignExtended) if !instruction.no_signed_wrap => None,
            (Op::Add, _) => of(0, width)?.combine(of(1, width)?, i128::checked_add),
            (Op::Sub, _) => of(0, width)?.combine(of(1, width)?, i128::checked_sub),
            (Op::Mul, _) if is_invariant(1) => {
                times(0, number().map_or(Scale::Invariant, Scale::Number))
            }
            (Op::Mul, _) if is_invariant(0) => times(1, Scale::Invariant),
            (Op::Shl, _) => times(
                0,
                Scale::Number(1 << number().filter(|amount| (0..24).contains(amount))?),
            ),
            _ => None,
        }
    }

    /// Computes `value`, as wide as a pointer, for the round in which the counter is `count`.
    pub fn evaluate(&self, builder: &mut Builder, value: Value, count: Value) -> Value {
        self.evaluate_in(builder, value, count, Width::Full)
    }

    fn evaluate_in(
        &self,
        builder: &mut Builder,
        value: Value,
        count: Value,
        width: Width,
    ) -> Value {
        let pointer = builder.pointer_type();
        let made = builder
            .defining_inst(value)
            .filter(|_| !is_invariant(builder, self.each, value));
        let Some((op, args)) = made.map(|inst| (builder[inst].op, builder[inst].args.clone()))
        else {
            return builder.resize(
                if value == self.value { count } else { value },
                pointer,
                width != Width::ZeroExtended,
            );
        };
        match op {
            Op::SExt => self.evaluate_in(builder, args[0], count, Width::SignExtended),
            Op::ZExt => self.evaluate_in(builder, args[0], count, Width::ZeroExtended),
            _ => {
                let (left, right) = (
                    self.evaluate_in(builder, args[0], count, width),
                    self.evaluate_in(builder, args[1], count, width),
                );
                builder.binary(op, left, right)
            }
        }
    }

    pub fn exit_test(&self, function: &Function) -> Option<ExitTest> {
        let (loops, terminator) = (
            function.loops(),
            function.terminator(last_common_block(function, self.each)),
        );
        let inst = function.defining_inst(
            terminator
                .operand
                .filter(|_| matches!(terminator.exit, Exit::Branch { .. }))?,
        )?;
        let [first, second] =
            [0, 1].map(|edge| loops.contains(self.each, terminator.edges[edge].block));
        let (op, bound) = match (function[inst].op, &function[inst].args[..]) {
            (op, &[left, bound]) if left == self.next => (op, bound),
            (op, &[bound, right]) if right == self.next => (op.swapped()?, bound),
            _ => return None,
        };
        let op = if first {
            op.inverted().and(Some(op))?
        } else {
            op.inverted()?
        };
        (first != second && is_invariant(function, self.each, bound)).then_some(ExitTest {
            inst,
            op,
            bound,
            continues_if_true: first,
        })
    }

    /// Whether the counter goes up by one from below a bound, by the order `less`, and stops there.
    pub fn counts_up_to_bound(&self, function: &Function, less: Op) -> bool {
        self.exit_test(function).is_some_and(|test| {
            let holds = |op, left, right| {
                Test::new(function, op, left, right).in_block(function, self.preheader)
                    == Some(true)
            };
            self.step == 1
                && (test.op == less || test.op == Op::Ne)
                && holds(less, self.start, test.bound)
        })
    }

    /// Computes in the preheader how often the loop's test runs, if that is known and it is the only
    /// way out.
    pub fn rounds(&self, function: &mut Function) -> Option<Value> {
        let test = self.exit_test(function)?;
        let word = function.pointer_type();
        let is_guarded = Test::new(function, test.op, self.start, test.bound)
            .in_block(function, self.preheader)
            == Some(true);
        let cannot_wrap = function[self.increment].no_signed_wrap;
        // How far short of the bound the last round may start.
        let short = match (test.op, self.step) {
            (Op::Ne, 1 | -1) => 1,
            (Op::SLt | Op::ULt, 1) | (Op::SGt | Op::UGt, -1) if is_guarded => 1,
            (Op::SLt, 1..) | (Op::SGt, ..0) if is_guarded && cannot_wrap => 1,
            (Op::SLe, 1..) | (Op::SGe, ..0) if is_guarded && cannot_wrap => 0,
            _ => return None,
        };
        if function.type_of(self.value).bits() > word.bits() {
            return None;
        }
        let mut builder = function.at_end(self.preheader);
        let (low, high) = if self.step > 0 {
            (self.start, test.bound)
        } else {
            (test.bound, self.start)
        };
        let distance = builder.binary(Op::Sub, high, low);
        let distance = builder.binary_with(Op::Sub, distance, short);
        let distance = builder.resize(distance, word, false);
        let steps = builder.binary_with(Op::UDiv, distance, self.step.abs());
        Some(builder.binary_with(Op::Add, steps, 1))
    }
}
