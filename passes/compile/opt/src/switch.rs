//! The `switch` pass: chooses how a `switch` finds its case. Dense cases get a jump table, many cases
//! with one target get a test of a bit, and the rest get a binary search.
//!
//! A table stays a `switch`, behind a test of its range and with no default. Without this pass,
//! `select` tries the cases one after another.
//!
//! If the edges have weights, a case that takes most of the runs is tested first, cases that are tried
//! in turn start with the likeliest, and a search halves the weight instead of the number of cases.
//!
//! ```text
//!   case 'a': case 'e': case 'i': f();      =>     if (c - 'a' <= 8u && 0x111 >> c - 'a' & 1) f();
//! ```

use callpipe_analysis::options;
use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use callpipe_ir::{
    Block, Builder, Case, Edge, Exit, Function, Header, Module, Op, Terminator, Value,
};

/// A table may have this many entries for each case. `select` takes none that is much sparser.
const ENTRIES_PER_CASE: i128 = 10;

struct Switch;

options! {
    /// The fewest cases that get a jump table.
    table: usize = 5,
    /// The fewest cases with one target that get a test of a bit.
    bit_test: usize = 4,
    /// The fewest cases that get a binary search. Fewer are tried one after another.
    search: usize = 4,
    /// A case is tested before all others if it is measured at this many runs in 100, or more.
    peel: u64 = 60,
}

register!(Registration::function_pass::<Switch>());

impl FunctionPass for Switch {
    const ABOUT: About = About::new(
        "switch",
        "Switch lowering: makes each `switch` a jump table, a test of a bit or a binary search",
    );
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        let is_open = |function: &Function, block| {
            matches!(function.terminator(block).exit, Exit::Switch(_))
                && !function.is_jump_table(block)
        };
        if function
            .blocks()
            .iter()
            .any(|&block| is_open(function, block))
        {
            // Unoptimised pipelines have this pass too, and their variables must stay visible.
            function.keeping_homes(|function| {
                let mut order = Vec::new();
                for block in function.blocks().to_vec() {
                    order.push(block);
                    if is_open(function, block) {
                        lower(function, block, options, cx, &mut order);
                    }
                }
                function.set_blocks(order);
                function.remove_unreachable_blocks();
            });
        }
        Ok(())
    }
}

struct Search<'a> {
    builder: Builder<'a>,
    options: &'a Options,
    cx: &'a Context<'a>,
    value: Value,
    /// The first is the default.
    edges: &'a [Edge],
    /// For each edge, the weight of one of its cases; all 0 if they are not known.
    weights: Vec<u64>,
    order: &'a mut Vec<Block>,
}

/// Replaces the terminator of `block`. New blocks go on `order`.
fn lower(
    function: &mut Function,
    block: Block,
    options: &Options,
    cx: &Context,
    order: &mut Vec<Block>,
) {
    let is_measured = function.terminator(block).is_measured();
    let Terminator {
        exit: Exit::Switch(mut cases),
        operand: Some(value),
        edges,
        ..
    } = function.terminator(block).clone()
    else {
        return;
    };
    // `simplify-cfg` may have sent several edges to one place.
    let mut firsts = rustc_hash::FxHashMap::from_iter([((edges[0].block, &edges[0].args), 0)]);
    for case in &mut cases {
        case.edge = *firsts
            .entry((edges[case.edge].block, &edges[case.edge].args))
            .or_insert(case.edge);
    }
    cases.retain(|case| case.edge != 0);
    cases.dedup_by(|next, case| {
        let continues = next.edge == case.edge && next.low - 1 == case.high;
        case.high = if continues { next.high } else { case.high };
        continues
    });
    let mut weights = vec![0; edges.len()];
    if is_measured {
        for edge in &edges {
            if let Some(&first) = firsts.get(&(edge.block, &edge.args)) {
                weights[first] += u64::from(edge.weight);
            }
        }
        let mut shares = vec![0; edges.len()];
        cases.iter().for_each(|case| shares[case.edge] += 1);
        for (weight, shares) in weights.iter_mut().zip(shares) {
            *weight = weight.div_ceil(shares.max(1));
        }
    }
    let default = weights[0];
    let mut search = Search {
        builder: function.at_end(block),
        options,
        cx,
        value,
        edges: &edges,
        weights,
        order,
    };
    search.peel(&mut cases, default);
    search.dispatch(&cases, default);
}

/// Where a method takes `default`, that is the weight with which the default is reached from there.
impl Search<'_> {
    fn weight(&self, cases: &[Case]) -> u64 {
        cases.iter().map(|case| self.weights[case.edge]).sum()
    }

    /// Tests for the case that takes most of the runs, if there is one, and takes it out of `cases`.
    fn peel(&mut self, cases: &mut Vec<Case>, default: u64) {
        let total = self.weight(cases) + default;
        let least = (total / 100).saturating_mul(self.options.peel).max(1);
        let usual = (cases.iter()).position(|case| self.weights[case.edge] >= least);
        if let Some(usual) = usual {
            self.cx.changed(self.builder.origin, "peeled", || {
                "the usual case is tested first".into()
            });
            let case = cases.remove(usual);
            self.try_case(case, total - self.weights[case.edge]);
        }
    }

    fn try_case(&mut self, case: Case, rest: u64) {
        let matches = self.builder.is_in_range(self.value, case.low, case.high).0;
        let weights = [self.weights[case.edge], rest];
        self.leave_if(matches, self.edges[case.edge].clone(), weights);
    }

    fn dispatch(&mut self, cases: &[Case], default: u64) {
        let (Some(first), Some(last)) = (cases.first(), cases.last()) else {
            return self
                .builder
                .terminate(Terminator::jump(self.edges[0].clone()));
        };
        let (count, span) = (
            cases.len(),
            i128::from(last.high) - i128::from(first.low) + 1,
        );
        let fits_a_word = span < self.builder.pointer_type().bits().into();
        if count >= self.options.bit_test
            && fits_a_word
            && cases.iter().all(|case| case.edge == first.edge)
        {
            self.cx.changed(self.builder.origin, "bit-tests", || {
                format!("one test of a bit serves {count} cases")
            });
            self.bit_test(cases, default);
        } else if count >= self.options.table && span <= count as i128 * ENTRIES_PER_CASE {
            self.cx.changed(self.builder.origin, "tables", || {
                format!("a jump table serves {count} cases")
            });
            self.table(cases, default);
        } else if count >= self.options.search.max(2) {
            self.cx.count("halvings", 1);
            self.halve(cases, default);
        } else {
            let (mut cases, mut rest) = (cases.to_vec(), self.weight(cases) + default);
            cases.sort_by_key(|case| std::cmp::Reverse(self.weights[case.edge]));
            for case in cases {
                rest -= self.weights[case.edge];
                self.try_case(case, rest);
            }
            self.dispatch(&[], default);
        }
    }

    /// How many cases go into the lower half. Each half gets at least an eighth of them, which keeps
    /// the search short for the values that the training run did not see.
    fn middle(&self, cases: &[Case]) -> usize {
        let (total, mut below) = (self.weight(cases), 0);
        let median = cases.iter().position(|case| {
            below += self.weights[case.edge];
            2 * below > total + self.weights[case.edge]
        });
        let margin = cases.len().div_ceil(8);
        match total {
            0 => cases.len() / 2,
            _ => (median.unwrap_or(cases.len())).clamp(margin, cases.len() - margin),
        }
    }

    fn halve(&mut self, cases: &[Case], default: u64) {
        let (low, high) = cases.split_at(self.middle(cases));
        let default = default.div_ceil(2);
        let is_high = self.builder.binary_with(Op::SGe, self.value, high[0].low);
        let high_block = self.builder.reserve_block();
        let weights = [high, low].map(|half| self.weight(half) + default);
        self.leave_if(is_high, high_block.into(), weights);
        self.dispatch(low, default);
        self.go_on_in(high_block);
        self.dispatch(high, default);
    }

    /// Goes to the default unless the value is in a range, and returns its place there as a word.
    fn index_within(&mut self, low: i64, high: i64, weights: [u64; 2]) -> Value {
        let (is_inside, distance) = self.builder.is_in_range(self.value, low, high);
        if !self.builder.is_dead_end(self.edges[0].block) {
            let inside = self.builder.reserve_block();
            self.branch(is_inside, [inside.into(), self.edges[0].clone()], weights);
            self.go_on_in(inside);
        }
        let word = self.builder.pointer_type();
        if low == high {
            self.builder.number(word, 0)
        } else {
            self.builder.resize(distance, word, true)
        }
    }

    fn bit_test(&mut self, cases: &[Case], default: u64) {
        let (first, found, missed) = (cases[0].low, self.weight(cases), default.div_ceil(2));
        let index = self.index_within(first, cases[cases.len() - 1].high, [found + missed, missed]);
        let members = cases.iter().flat_map(|case| case.low..=case.high);
        let word = self.builder.pointer_type();
        let mask = self.builder.number(
            word,
            members.map(|member| 1 << (member - first)).sum::<i128>(),
        );
        let shifted = self.builder.binary(Op::LShr, mask, index);
        let bit = self.builder.binary_with(Op::And, shifted, 1);
        let edges = [cases[0].edge, 0].map(|edge| self.edges[edge].clone());
        self.branch(bit, edges, [found, missed]);
    }

    fn table(&mut self, cases: &[Case], default: u64) {
        // A few wasted entries cost less than subtracting the first case each time.
        let first = if (0..4).contains(&cases[0].low) {
            0
        } else {
            cases[0].low
        };
        let (found, missed) = (self.weight(cases), default.div_ceil(2));
        let index = self.index_within(first, cases[cases.len() - 1].high, [found + missed, missed]);
        let mut weights = vec![0];
        let never = self.builder.reserve_block();
        let mut table = Terminator::jump(never);
        let (mut entries, mut positions) = (Vec::<Case>::new(), rustc_hash::FxHashMap::default());
        let mut add = |entries: &mut Vec<Case>, low, high, edge: usize| {
            let position = *positions.entry(edge).or_insert_with(|| {
                table.edges.push(self.edges[edge].clone());
                weights.push(0);
                table.edges.len() - 1
            });
            weights[position] = match edge {
                0 => missed,
                _ => weights[position] + self.weights[edge],
            };
            let edge = position;
            entries.push(Case { low, high, edge });
        };
        for case in cases {
            let (gap, low) = (
                entries.last().map_or(0, |last| last.high + 1),
                case.low - first,
            );
            if gap < low {
                add(&mut entries, gap, low - 1, 0);
            }
            add(&mut entries, low, case.high - first, case.edge);
        }
        (table.exit, table.operand) = (Exit::Switch(entries), Some(index));
        table.set_weights(&weights);
        self.builder.terminate(table);
        self.order.push(never);
    }

    fn branch(&mut self, condition: Value, [if_true, if_false]: [Edge; 2], weights: [u64; 2]) {
        let mut branch = Terminator::branch(condition, if_true, if_false);
        branch.set_weights(&weights);
        self.builder.terminate(branch);
    }

    fn leave_if(&mut self, condition: Value, edge: Edge, weights: [u64; 2]) {
        let next = self.builder.reserve_block();
        self.branch(condition, [edge, next.into()], weights);
        self.go_on_in(next);
    }

    fn go_on_in(&mut self, block: Block) {
        self.order.push(block);
        self.builder.switch_to(block);
    }
}
