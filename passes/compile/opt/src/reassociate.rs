//! The `reassociate` pass: regroups a chain of one associative operation on integers.
//!
//! The terms that a loop does not change are combined before it, and numbers at once. The term that
//! is ready last is taken last, so that a pipelined processor combines the others while it waits.
//!
//! ```text
//!   for (…) sum = ((sum + a) + p[i]) + b;      =>     t = a + b;  for (…) sum = (p[i] + t) + sum;
//! ```
//!
//! The new order may overflow where the old one did not, so it has no `nsw`. The pass is best run
//! after those that need it.

use callpipe_analysis::{InductionVariable, Loop, PassContext, User, options, ssa_pass};
use callpipe_ir::{Block, Function, Inst, Op, Type, Value, evaluate};
use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

ssa_pass!(
    "reassociate",
    "Regroups sums and bitwise chains, to hoist their invariant part and shorten their critical path",
    run,
    Options
);

options! {
    /// The most terms of one chain.
    terms: usize = 16,
}

/// What an iteration hands to the next is late, since all else can run ahead of it.
const CARRIED_DELAY: u32 = 16;

type Terms = SmallVec<[Value; 8]>;

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let (flow, loops) = (function.control_flow(), function.loops());
    let mut ready = SecondaryMap::<Value, u32>::new();
    for &block in flow.reverse_postorder() {
        if let Some(each) = loops.headed_by(block) {
            for &parameter in function.parameters(block) {
                if InductionVariable::new(function, each, parameter).is_none() {
                    ready[parameter] = CARRIED_DELAY;
                }
            }
        }
        let each = loops.innermost(block);
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            let mut times = Times {
                ready: &mut ready,
                each,
            };
            times.note(function, inst, cx);
            if let Some(chain) = Chain::ending_at(function, inst, cx.options.terms) {
                chain.regroup(function, &mut times, cx);
            }
        }
    }
}

/// The cycle at which each value is ready, counted within the loop in hand.
struct Times<'a> {
    ready: &'a mut SecondaryMap<Value, u32>,
    each: Option<Loop>,
}

impl Times<'_> {
    fn is_invariant(&self, function: &Function, value: Value) -> bool {
        function.is_constant(value)
            || self
                .each
                .is_some_and(|each| function.is_invariant(each, value))
    }

    fn of(&self, function: &Function, value: Value) -> u32 {
        match self.is_invariant(function, value) {
            true => 0,
            false => self.ready[value],
        }
    }

    fn note(&mut self, function: &Function, inst: Inst, cx: &PassContext<Options>) {
        if let Some(result) = function[inst].result {
            let operands = function[inst]
                .args
                .iter()
                .map(|&arg| self.of(function, arg));
            let latency = cx.costs.latency(function, inst);
            self.ready[result] = operands.max().unwrap_or(0).saturating_add(latency);
        }
    }
}

/// A tree of one operation in one block, of which only the last result is used elsewhere.
struct Chain {
    op: Op,
    /// Each before its operands.
    links: SmallVec<[Inst; 8]>,
    /// From left to right.
    terms: Terms,
}

impl Chain {
    fn ending_at(function: &Function, last: Inst, most_terms: usize) -> Option<Self> {
        let (op, block, result) = (
            function[last].op,
            function.block_of(last),
            function[last].result?,
        );
        if !matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor)
            || function.type_of(result) == Type::I128
        {
            return None;
        }
        let is_alike = |inst: Inst| function[inst].op == op && function.block_of(inst) == block;
        let is_inner = |value| match function.users(value)[..] {
            [User::Inst(user)] => {
                is_alike(user) && function[user].args[0] != function[user].args[1]
            }
            _ => false,
        };
        let link = |value| {
            function
                .defining_inst(value)
                .filter(|&inst| is_alike(inst) && !is_rotation(function, inst) && is_inner(value))
        };
        if function[last].args.iter().all(|&arg| link(arg).is_none()) || is_inner(result) {
            return None;
        }
        let (mut links, mut terms): (SmallVec<_>, _) = (smallvec![last], Terms::new());
        let mut waiting: Terms = function[last].args.iter().rev().copied().collect();
        while let Some(value) = waiting.pop() {
            match link(value) {
                Some(inst) if links.len() + 1 < most_terms => {
                    links.push(inst);
                    waiting.extend(function[inst].args.iter().rev().copied());
                }
                _ => terms.push(value),
            }
        }
        Some(Self { op, links, terms })
    }

    fn regroup(self, function: &mut Function, times: &mut Times, cx: &PassContext<Options>) {
        let (last, op) = (self.links[0], self.op);
        let (origin, ty) = (function[last].origin, function.type_of(self.terms[0]));
        let (mut numbers, mut invariants, mut varying) = (Vec::new(), Terms::new(), Terms::new());
        for &term in &self.terms {
            match function.as_number(term) {
                Some(number) => numbers.push(number),
                None if times.each.is_some() && times.is_invariant(function, term) => {
                    invariants.push(term)
                }
                None => varying.push(term),
            }
        }
        let before_loop = (times.each).and_then(|each| block_before(function, each, last));
        let hoists =
            before_loop.is_some() && !invariants.is_empty() && invariants.len() + numbers.len() > 1;
        let joins_numbers = numbers.len() > 1;
        let combine =
            |a, b| evaluate(op, ty, ty, &[a, b]).expect("these operations always have a value");
        let number = numbers.into_iter().reduce(combine);
        let mut fixed = invariants;
        fixed.extend(number.map(|number| function.number(ty, number)));
        let Some(latest) =
            (0..varying.len()).max_by_key(|&index| times.of(function, varying[index]))
        else {
            return;
        };
        let latest = varying.remove(latest);

        if let (true, Some(block)) = (hoists, before_loop) {
            cx.changed(origin, "hoisted", || {
                "a part of this is now computed before the loop".into()
            });
            let mut builder = function.at_end(block);
            builder.origin = origin;
            let joined = fixed.into_iter().reduce(|a, b| builder.binary(op, a, b));
            fixed = joined.into_iter().collect();
        } else if joins_numbers {
            cx.changed(origin, "numbers", || {
                "the numbers of this are now one".into()
            });
        } else {
            let step = cx.costs.latency(function, last);
            let rest = varying
                .iter()
                .chain(&fixed)
                .map(|&term| times.of(function, term));
            let others = rest
                .reduce(|a, b| a.max(b).saturating_add(step))
                .unwrap_or(0);
            let new = others.max(times.of(function, latest)).saturating_add(step);
            // A last number is often a part of the instruction that uses the result.
            let ends_in_number = function.as_number(function[last].args[1]).is_some();
            if ends_in_number
                || function[last]
                    .result
                    .is_none_or(|it| new >= times.ready[it])
            {
                return;
            }
            cx.changed(origin, "shortened", || {
                "this now waits less for its last term".into()
            });
        }
        // With one varying term there is nothing to overlap, and constants belong on the right.
        let order: Terms = match varying.is_empty() && function.is_constant(fixed[0]) {
            true => [latest].into_iter().chain(fixed).collect(),
            false => varying.into_iter().chain(fixed).chain([latest]).collect(),
        };
        self.rebuild(function, &order, times, cx);
    }

    fn rebuild(
        &self,
        function: &mut Function,
        order: &[Value],
        times: &mut Times,
        cx: &PassContext<Options>,
    ) {
        let (last, mut value) = (self.links[0], order[0]);
        for &term in &order[1..] {
            let place = earliest_place(function, last, [value, term]);
            let origin = function[last].origin;
            let mut builder = function.before(place);
            builder.origin = origin;
            value = builder.binary(self.op, value, term);
            let added = function.previous(place).expect("it has just been added");
            times.note(function, added, cx);
        }
        function.replace(last, value);
        for &link in &self.links[1..] {
            function.remove(link);
        }
    }
}

/// Where an instruction on `operands` may go: as far before `last` as they and a limit allow, so that
/// terms do not pile up in registers.
fn earliest_place(function: &Function, last: Inst, operands: [Value; 2]) -> Inst {
    const REACH: usize = 64;
    let is_passed = |inst: &Inst| {
        !function[*inst]
            .result
            .is_some_and(|it| operands.contains(&it))
    };
    let earlier = std::iter::successors(Some(last), |&inst| {
        function.previous(inst).filter(is_passed)
    });
    earlier.take(REACH).last().unwrap_or(last)
}

/// The one block from which `each` is entered, if `inst` runs in every iteration and so is worth a
/// register. It need not be a preheader, as a chain has no effect.
fn block_before(function: &Function, each: Loop, inst: Inst) -> Option<Block> {
    let mut entries = function.entries(each);
    let (block, _) = entries.next()?;
    let always_runs = (function.dominators())
        .dominates(function.block_of(inst), function.last_common_block(each));
    (always_runs && entries.next().is_none()).then_some(block)
}

/// Whether `inst` joins the two halves of a rotation, which `select` must find together.
fn is_rotation(function: &Function, inst: Inst) -> bool {
    matches!(
        [0, 1].map(|index| function.operation(function[inst].args[index])),
        [Some((Op::Shl, [a, _])), Some((Op::LShr, [b, _]))]
            | [Some((Op::LShr, [a, _])), Some((Op::Shl, [b, _]))] if a == b
    )
}
