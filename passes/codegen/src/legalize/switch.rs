//! Turns a `switch` into jump tables where its cases are dense, and a binary search elsewhere.

use callpipe_ir::{Block, Builder, Case, Exit, Function, Op, Terminator, Type, Value};

/// With fewer cases, comparing is as quick as a table.
const FEWEST_TABLE_CASES: usize = 5;

/// A table may have this many entries for each case.
const ENTRIES_PER_CASE: i128 = 10;

/// Up to this many cases are tried one after another.
const MOST_CASES_IN_A_ROW: usize = 3;

struct Search<'a> {
    builder: Builder<'a>,
    value: Value,
    word: Type,
    targets: Vec<Block>,
    /// Whether the source promises that some case matches.
    is_exhaustive: bool,
    order: &'a mut Vec<Block>,
}

/// Replaces the terminator of `block`, whose edges have no arguments. New blocks go on `order`.
pub fn lower(function: &mut Function, block: Block, word: Type, order: &mut Vec<Block>) {
    let terminator = function.terminator(block).clone();
    let targets: Vec<_> = terminator.successors().collect();
    let (Exit::Switch(mut cases), Some(value)) = (terminator.exit, terminator.operand) else {
        return;
    };
    cases.retain(|case| targets[case.edge] != targets[0]);
    cases.dedup_by(|next, case| {
        let continues = targets[next.edge] == targets[case.edge] && next.low - 1 == case.high;
        case.high = if continues { next.high } else { case.high };
        continues
    });
    let is_exhaustive = function.first(targets[0]).is_none()
        && function.terminator(targets[0]).exit == Exit::Unreachable;
    Search {
        builder: function.at_end(block),
        value,
        word,
        targets,
        is_exhaustive,
        order,
    }
    .dispatch(&cases);
}

impl Search<'_> {
    fn dispatch(&mut self, cases: &[Case]) {
        let span = || i128::from(cases[cases.len() - 1].high) - i128::from(cases[0].low) + 1;
        if cases.len() >= FEWEST_TABLE_CASES && span() <= cases.len() as i128 * ENTRIES_PER_CASE {
            return self.table(cases);
        }
        if cases.len() <= MOST_CASES_IN_A_ROW {
            for case in cases {
                let matches = self.is_in(case.low, case.high).0;
                self.leave_if(matches, self.targets[case.edge]);
            }
            return self.builder.terminate(Terminator::jump(self.targets[0]));
        }
        let (low, high) = cases.split_at(cases.len() / 2);
        let (is_high, high_block) = (
            self.builder.binary_with(Op::SGe, self.value, high[0].low),
            self.builder.reserve_block(),
        );
        self.leave_if(is_high, high_block);
        self.dispatch(low);
        self.go_on_in(high_block);
        self.dispatch(high);
    }

    /// Whether the value is in a range, and its distance from the start.
    fn is_in(&mut self, low: i64, high: i64) -> (Value, Value) {
        if low == high {
            return (
                self.builder.binary_with(Op::Eq, self.value, low),
                self.value,
            );
        }
        let distance = if low == 0 {
            self.value
        } else {
            self.builder.binary_with(Op::Sub, self.value, low)
        };
        (
            self.builder
                .binary_with(Op::ULe, distance, i128::from(high) - i128::from(low)),
            distance,
        )
    }

    fn table(&mut self, cases: &[Case]) {
        // A few wasted entries cost less than subtracting the first case each time.
        let first = if (0..4).contains(&cases[0].low) {
            0
        } else {
            cases[0].low
        };
        let (is_inside, distance) = self.is_in(first, cases[cases.len() - 1].high);
        if !self.is_exhaustive {
            let inside = self.builder.reserve_block();
            self.builder
                .terminate(Terminator::branch(is_inside, inside, self.targets[0]));
            self.go_on_in(inside);
        }
        let index = self.builder.resize(distance, self.word, true);
        let ranges = cases.iter().map(|case| {
            (
                (case.low - first).into(),
                (case.high - first).into(),
                self.targets[case.edge],
            )
        });
        self.builder.terminate(Terminator::switch(
            index,
            self.word,
            ranges,
            self.targets[0],
        ));
    }

    fn leave_if(&mut self, condition: Value, target: Block) {
        let next = self.builder.reserve_block();
        self.builder
            .terminate(Terminator::branch(condition, target, next));
        self.go_on_in(next);
    }

    fn go_on_in(&mut self, block: Block) {
        self.order.push(block);
        self.builder.switch_to(block);
    }
}
