//! The `strength-reduce` pass: steps a pointer through an array instead of indexing it.
//!
//! An address that is a multiple of a loop's counter plus something invariant becomes a counter of
//! its own. If the old counter is then used only to end the loop, the test moves to the new one.
//!
//! ```text
//!   for (i = 0; i < n; i++) sum += a[i];      =>     for (p = a; p < a + n; p++) sum += *p;
//! ```

use callpipe_ir::analysis::{Loop, UseCounts};
use callpipe_ir::{Builder, Function, Header, Inst, Op, Value};
use rustc_hash::FxHashMap;

use crate::counters::{Counter, ExitTest, Scale};
use crate::preheaders::{add_preheaders, is_invariant, last_common_block};

crate::simple_pass!(
    "strength-reduce",
    "Replaces indexing in loops with pointers that step",
    run
);

/// Each new counter takes a register for the whole loop.
const MOST_NEW_COUNTERS: usize = 8;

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
                Counter::all_of(function, each)
                    .into_iter()
                    .for_each(|counter| counter.reduce(function, &uses));
            }
        }
    }
}

impl Counter {
    fn reduce(&self, function: &mut Function, uses: &UseCounts) {
        let (dominators, loops) = (function.dominators(), function.loops());
        let last_common = last_common_block(function, self.each);
        let mut addresses = Vec::new();
        for inst in loops
            .blocks(self.each)
            .iter()
            .flat_map(|&block| function.insts(block))
        {
            let instruction = &function[inst];
            let base = match instruction.op {
                // An unsigned index may wrap, so it is stepped by itself, to save a multiplication.
                Op::ZExt => instruction.args[0],
                _ if instruction.access().is_some() => {
                    function.base_and_offset(instruction.args[0]).0
                }
                _ => continue,
            };
            // Stepping costs an instruction in every round, so the address must have cost that too.
            let is_worth_it = |scale: &Scale| {
                let is_in_every_round =
                    |made| dominators.dominates(function.block_of(made), last_common);
                base != self.next
                    && function.type_of(base).bits() <= function.pointer_type().bits()
                    && function.defining_inst(base).is_some_and(is_in_every_round)
                    && match scale {
                        Scale::Number(scale) => *scale != 0 && instruction.op != Op::ZExt,
                        Scale::Invariant => true,
                    }
            };
            let scale = self.scale_of(function, base).filter(is_worth_it);
            addresses.extend(scale.map(|scale| (base, scale)));
        }
        addresses.sort_unstable_by_key(|&(address, scale)| (scale == Scale::Invariant, address));
        addresses.dedup();
        if addresses.is_empty() || addresses.len() > MOST_NEW_COUNTERS {
            return;
        }

        let only_ends_loop = self.is_only_for(function, uses, &addresses);
        // One `add` for each address is no dearer than one step, unless the counter can go too.
        addresses.retain(|&(_, scale)| only_ends_loop || !matches!(scale, Scale::Number(1 | -1)));
        let test = self
            .exit_test(function)
            .filter(|_| only_ends_loop)
            .and_then(|test| {
                let &(_, Scale::Number(scale)) = addresses.first()? else {
                    return None;
                };
                Some((self.pointer_test(function, &test, scale)?, test))
            });
        let mut builder = function.at_end(self.preheader);
        let walks: Vec<_> = addresses
            .iter()
            .map(|&(address, scale)| self.start_and_step(&mut builder, address, scale))
            .collect();
        let end = test
            .as_ref()
            .map(|(_, test)| self.evaluate(&mut builder, addresses[0].0, test.bound));
        let before = test.as_ref().map(|(_, test)| test.inst);
        let nexts: Vec<_> = addresses
            .iter()
            .zip(walks)
            .map(|(&(address, _), walk)| self.add_pointer(function, address, walk, before))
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

    fn start_and_step(&self, builder: &mut Builder, address: Value, scale: Scale) -> [Value; 2] {
        let (word, ty) = (builder.pointer_type(), builder.type_of(address));
        let start = self.evaluate(builder, address, self.start);
        let step = match scale {
            Scale::Number(scale) => builder.number(word, self.step * scale),
            Scale::Invariant => {
                let second_count = builder.binary_with(Op::Add, self.start, self.step);
                let second = self.evaluate(builder, address, second_count);
                builder.binary(Op::Sub, second, start)
            }
        };
        [start, step].map(|wide| builder.resize(wide, ty, true))
    }

    /// Whether nothing but `addresses`, the exit test and its own increment uses the counter.
    fn is_only_for(
        &self,
        function: &Function,
        uses: &UseCounts,
        addresses: &[(Value, Scale)],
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
        address: Value,
        [start, step]: [Value; 2],
        test: Option<Inst>,
    ) -> Value {
        let header = function.loops().header(self.each);
        let pointer = function.add_parameter(header, function.type_of(address));
        let last = last_common_block(function, self.each);
        let mut builder = match test {
            Some(test) => function.before(test),
            None => function.at_end(last),
        };
        let next = builder.binary(Op::Add, pointer, step);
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
