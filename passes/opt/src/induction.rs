//! The `strength-reduce` pass: steps a pointer through an array instead of indexing it.
//!
//! A *counter* is a parameter of a loop's header that grows by a number each round. An address
//! that is a multiple of a counter plus something invariant becomes a counter of its own. If the
//! old counter is then used only to end the loop, the test moves to the new one.
//!
//! ```text
//!   for (i = 0; i < n; i++) sum += a[i];      =>     for (p = a; p < a + n; p++) sum += *p;
//! ```

use callpipe_ir::analysis::{Loop, UseCounts};
use callpipe_ir::{Block, Builder, Exit, Function, Header, Inst, Op, Value};
use rustc_hash::FxHashMap;

use crate::facts::Test;
use crate::preheaders::{add_preheaders, is_invariant, last_common_block, preheader};

crate::simple_pass!(
    "strength-reduce",
    "Replaces indexing in loops with pointers that step",
    run
);

/// Each new counter takes a register for the whole loop.
const MOST_NEW_COUNTERS: usize = 8;

const DEPTH: u32 = 6;

fn run(function: &mut Function, _: &Header) {
    if function.loops().all().len() > 0 {
        add_preheaders(function);
        let loops = function.loops();
        let depth = |&each: &Loop| loops.depth(loops.header(each));
        let mut deepest_first: Vec<_> = loops.all().collect();
        deepest_first.sort_by_key(|each| std::cmp::Reverse(depth(each)));
        // Reducing a loop changes only how the counters of the loops around it are used.
        for level in deepest_first.chunk_by(|a, b| depth(a) == depth(b)) {
            let uses = UseCounts::new(function);
            for &each in level {
                counters(function, each)
                    .into_iter()
                    .for_each(|counter| counter.reduce(function, &uses));
            }
        }
    }
}

struct Counter {
    each: Loop,
    preheader: Block,
    value: Value,
    start: Value,
    step: i128,
    /// The instruction that makes the next round's value.
    increment: Inst,
    next: Value,
}

fn counters(function: &Function, each: Loop) -> Vec<Counter> {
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
            && step.unsigned_abs() < 1 << 20;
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

/// How the value around an expression treats its overflow.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    /// It is as wide as a pointer, so wrapping does no harm.
    Full,
    SignExtended,
    ZeroExtended,
}

/// The loop's last test, as `next op bound`.
struct ExitTest {
    inst: Inst,
    op: Op,
    bound: Value,
    /// Whether the comparison is true for another round.
    continues_if_true: bool,
}

impl Counter {
    /// The factor by which `value` follows the counter, if it is such a multiple plus an invariant.
    fn scale_in(
        &self,
        function: &Function,
        value: Value,
        width: Width,
        depth: u32,
    ) -> Option<i128> {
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
            return is_exact.then_some(1);
        } else if is_invariant(function, self.each, value) {
            return Some(0);
        }
        let instruction = &function[function.defining_inst(value).filter(|_| depth > 0)?];
        let of = |index: usize, width| {
            self.scale_in(function, instruction.args[index], width, depth - 1)
        };
        let number = || function.as_number(instruction.args[1]);
        let scale = match (instruction.op, width) {
            (Op::SExt, Width::Full) => of(0, Width::SignExtended)?,
            (Op::ZExt, Width::Full) => of(0, Width::ZeroExtended)?,
            _ if width == Width::ZeroExtended
                || width == Width::SignExtended && !instruction.no_signed_wrap =>
            {
                return None;
            }
            (Op::Add, _) => of(0, width)? + of(1, width)?,
            (Op::Sub, _) => of(0, width)? - of(1, width)?,
            (Op::Mul, _) => of(0, width)?.checked_mul(number()?)?,
            (Op::Shl, _) => of(0, width)? << number().filter(|amount| (0..24).contains(amount))?,
            _ => return None,
        };
        (scale.unsigned_abs() < 1 << 24).then_some(scale)
    }

    /// Computes `value`, as wide as a pointer, for the round in which the counter is `count`.
    fn evaluate(&self, builder: &mut Builder, value: Value, count: Value, width: Width) -> Value {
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
            Op::SExt => self.evaluate(builder, args[0], count, Width::SignExtended),
            Op::ZExt => self.evaluate(builder, args[0], count, Width::ZeroExtended),
            _ => {
                let (left, right) = (
                    self.evaluate(builder, args[0], count, width),
                    self.evaluate(builder, args[1], count, width),
                );
                builder.binary(op, left, right)
            }
        }
    }

    fn exit_test(&self, function: &Function) -> Option<ExitTest> {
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
    fn counts_up_to_bound(&self, function: &Function, less: Op) -> bool {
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

    fn reduce(&self, function: &mut Function, uses: &UseCounts) {
        let (dominators, loops) = (function.dominators(), function.loops());
        let last_common = last_common_block(function, self.each);
        let mut addresses = Vec::new();
        for inst in loops
            .blocks(self.each)
            .iter()
            .flat_map(|&block| function.insts(block))
        {
            let Some(&address) = function[inst]
                .args
                .first()
                .filter(|_| function[inst].access().is_some())
            else {
                continue;
            };
            let base = match function.operation(address) {
                Some((Op::Add, &[base, offset])) if function.as_number(offset).is_some() => base,
                _ => address,
            };
            // Stepping costs an instruction in every round, so the address must have cost that too.
            let is_worth_it = function.defining_inst(base).is_some_and(|made| {
                base != self.next && dominators.dominates(function.block_of(made), last_common)
            });
            if let Some(scale) = self
                .scale_in(function, base, Width::Full, DEPTH)
                .filter(|&scale| scale != 0 && is_worth_it)
            {
                addresses.push((base, scale));
            }
        }
        addresses.sort_unstable();
        addresses.dedup();
        if addresses.is_empty() || addresses.len() > MOST_NEW_COUNTERS {
            return;
        }

        let only_ends_loop = self.is_only_for(function, uses, &addresses);
        // One `add` for each address is no dearer than one step, unless the counter can go too.
        addresses.retain(|&(_, scale)| only_ends_loop || scale.abs() != 1);
        let test = self
            .exit_test(function)
            .filter(|_| only_ends_loop)
            .and_then(|test| {
                Some((
                    self.pointer_test(function, &test, addresses.first()?.1)?,
                    test,
                ))
            });
        let mut builder = function.at_end(self.preheader);
        let starts: Vec<_> = addresses
            .iter()
            .map(|&(address, _)| self.evaluate(&mut builder, address, self.start, Width::Full))
            .collect();
        let end = test
            .as_ref()
            .map(|(_, test)| self.evaluate(&mut builder, addresses[0].0, test.bound, Width::Full));
        let nexts: Vec<_> = addresses
            .iter()
            .zip(starts)
            .map(|(&(address, scale), start)| {
                self.add_pointer(
                    function,
                    (address, scale),
                    start,
                    test.as_ref().map(|(_, test)| test.inst),
                )
            })
            .collect();
        if let (Some((op, test)), Some(end)) = (test, end) {
            function.rewrite(
                test.inst,
                if test.continues_if_true {
                    op
                } else {
                    op.inverted().unwrap_or(op)
                },
                &[nexts[0], end],
            );
        }
    }

    /// Whether nothing but `addresses`, the exit test and its own increment uses the counter.
    fn is_only_for(
        &self,
        function: &Function,
        uses: &UseCounts,
        addresses: &[(Value, i128)],
    ) -> bool {
        let back_edges = function
            .control_flow()
            .predecessors(function.loops().header(self.each))
            .len() as u32
            - 1;
        let tested = self
            .exit_test(function)
            .and_then(|test| function[test.inst].result)
            .is_some_and(|result| uses[result] == 1);
        let mut freed = FxHashMap::from_iter([(self.next, back_edges + u32::from(tested))]);
        let mut work: Vec<_> = addresses.iter().map(|&(address, _)| address).collect();
        work.extend((uses[self.next] == freed[&self.next]).then_some(self.next));
        while let Some(dead) = work.pop() {
            for &arg in function
                .operation(dead)
                .into_iter()
                .flat_map(|(_, args)| args)
            {
                let count = freed.entry(arg).or_default();
                *count += 1;
                let is_listed = addresses.iter().any(|&(address, _)| address == arg);
                work.extend(
                    (*count == uses[arg] && !is_listed && !is_invariant(function, self.each, arg))
                        .then_some(arg),
                );
            }
        }
        freed.get(&self.value) == Some(&uses[self.value])
    }

    /// The comparison of pointers that is true exactly when `test` is.
    fn pointer_test(&self, function: &Function, test: &ExitTest, scale: i128) -> Option<Op> {
        if self.counts_up_to_bound(function, Op::SLt) || self.counts_up_to_bound(function, Op::ULt)
        {
            return self.end_is_in_reach(function, test).then_some(Op::Ne);
        }
        // A narrow count times a small scale cannot overflow a pointer, so the order is kept.
        let is_narrow = function.type_of(self.value).bits() < function.pointer_type().bits()
            && function[self.increment].no_signed_wrap;
        match test.op {
            Op::Ne
                if is_narrow
                    || function.type_of(self.value) == function.pointer_type()
                        && scale.abs() == 1 =>
            {
                Some(Op::Ne)
            }
            Op::SLt | Op::SLe | Op::SGt | Op::SGe if is_narrow => {
                if scale > 0 {
                    Some(test.op)
                } else {
                    test.op.swapped()
                }
            }
            _ => None,
        }
    }

    /// Whether the pointer cannot wrap around memory and meet its end before the counter does. A
    /// loop with another way out may have a bound far beyond its array.
    fn end_is_in_reach(&self, function: &Function, test: &ExitTest) -> bool {
        let loops = function.loops();
        let blocks = loops.blocks(self.each).iter().copied();
        let ways_out = |block| {
            let edges = function
                .terminator(block)
                .successors()
                .filter(|&to| !loops.contains(self.each, to));
            edges.count()
                + function
                    .insts(block)
                    .filter(|&inst| function[inst].op == Op::Call)
                    .count()
        };
        let is_small = |value| {
            function
                .as_number(value)
                .is_some_and(|number| number.unsigned_abs() < 1 << 7)
        };
        function.type_of(self.value).bits() < function.pointer_type().bits()
            || is_small(self.start) && is_small(test.bound)
            || blocks.map(ways_out).sum::<usize>() == 1
    }

    /// Makes `address` a parameter of the header, and returns its value for the next round. That is
    /// made as late as `test` allows, so that both can share a register.
    fn add_pointer(
        &self,
        function: &mut Function,
        (address, scale): (Value, i128),
        start: Value,
        test: Option<Inst>,
    ) -> Value {
        let header = function.loops().header(self.each);
        let pointer = function.add_parameter(header, function.pointer_type());
        let last = last_common_block(function, self.each);
        let mut builder = match test {
            Some(test) => function.before(test),
            None => function.at_end(last),
        };
        let next = builder.binary_with(Op::Add, pointer, self.step * scale);
        for &(from, edge) in function.control_flow().predecessors(header) {
            function
                .edge_args_mut(from, edge as usize)
                .push(if from == self.preheader { start } else { next });
        }
        let made = function
            .defining_inst(address)
            .expect("an address is the result of an instruction");
        function.rewrite(made, Op::Copy, &[pointer]);
        next
    }
}
