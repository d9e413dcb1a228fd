//! The `slp` pass: finds the same work done on neighbouring data, and does it in one vector.
//!
//! This is *superword-level parallelism* (Larsen and Amarasinghe, 2000). It starts from stores that
//! lie side by side, or from the terms of a long sum, and follows their operands for as long as all
//! lanes have the same operation.
//!
//! ```text
//!   a[0] = b[0] * k;  a[1] = b[1] * k;
//!   a[2] = b[2] * k;  a[3] = b[3] * k;      =>     a[0..4] = b[0..4] * splat(k);
//! ```

mod tree;

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use callpipe_analysis::{Aliases, PassContext, Polynomial, User, VectorUnit, options, ssa_pass};
use callpipe_ir::{Block, Function, Inst, Lane, LaneOp, Op, Value};
use rustc_hash::FxHashMap;

use tree::{Root, Tree, place_of};

ssa_pass!(
    "slp",
    "SLP vectorisation: joins the same operations on neighbouring data in straight-line code",
    run,
    Options
);

options! {
    /// Lets sums of floats be rounded in another order, as `-ffast-math` does.
    reassociate: bool = false,
    /// The most that vector code may cost, in percent of the scalar code that it replaces.
    threshold: u32 = 75,
    /// The most instructions that a load or store is moved past.
    reach: usize = 400,
}

/// Each store is compared with this many of the latest arrays, and of their latest stores.
const WINDOW: usize = 32;

/// The fewest and the most terms of a sum.
const TERMS: RangeInclusive<usize> = 4..=128;

/// What all attempts in one block share.
struct Scope<'a, 'b> {
    block: Block,
    positions: FxHashMap<Inst, usize>,
    aliases: &'a OnceCell<Aliases<'b>>,
    unit: &'a VectorUnit,
    cx: &'a PassContext<'b, Options>,
}

/// Stores of one type, each with its offset from one address.
struct Array {
    base: Polynomial,
    lane: Lane,
    stores: Vec<(i128, Inst)>,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    // Straight-line code has a fixed number of lanes.
    let Some(unit) = cx.costs.vectors.as_ref().filter(|unit| !unit.is_scalable) else {
        return;
    };
    let aliases = OnceCell::new();
    for block in function.blocks().to_vec() {
        let count = |ops: &[Op]| {
            function
                .insts(block)
                .filter(|&inst| ops.contains(&function[inst].op))
                .count()
        };
        let (stores, sums) = (count(&[Op::Store]), count(&[Op::Add, Op::FAdd]));
        if stores < 2 && sums + 1 < *TERMS.start() {
            continue;
        }
        let insts: Vec<_> = function.insts(block).collect();
        let positions = insts.iter().copied().zip(0..).collect();
        let scope = Scope {
            block,
            positions,
            aliases: &aliases,
            unit,
            cx,
        };
        for run in adjacent_stores(function, &insts) {
            scope.join_stores(function, &run);
        }
        for &inst in insts.iter().rev() {
            if !function.is_removed(inst) {
                scope.join_terms(function, inst);
            }
        }
    }
}

/// The runs of stores in which each writes just after the one before.
fn adjacent_stores(function: &mut Function, insts: &[Inst]) -> Vec<Vec<Inst>> {
    let mut arrays = Vec::<Array>::new();
    for &inst in insts {
        let access = function[inst]
            .access()
            .filter(|it| it.is_plain() && function[inst].op == Op::Store);
        let Some(lane) = access.and_then(|it| Lane::of(it.ty)) else {
            continue;
        };
        let (offset, base) = place_of(function, inst);
        // A second store to one place starts afresh.
        let known = arrays
            .iter_mut()
            .rev()
            .take(WINDOW)
            .find(|it| (&it.base, it.lane) == (&base, lane));
        match known.filter(|it| {
            it.stores
                .iter()
                .rev()
                .take(WINDOW)
                .all(|other| other.0 != offset)
        }) {
            Some(array) => array.stores.push((offset, inst)),
            None => arrays.push(Array {
                base,
                lane,
                stores: vec![(offset, inst)],
            }),
        }
    }
    let mut runs = Vec::new();
    for Array {
        lane, mut stores, ..
    } in arrays
    {
        stores.sort_by_key(|it| it.0);
        let adjacent = stores.chunk_by(|a, b| b.0 - a.0 == lane.bytes().into());
        runs.extend(
            adjacent
                .filter(|run| run.len() > 1)
                .map(|run| run.iter().map(|it| it.1).collect()),
        );
    }
    runs
}

impl Scope<'_, '_> {
    fn join_stores(&self, function: &mut Function, mut run: &[Inst]) {
        let bytes = function[run[0]].access().map_or(1, |it| it.ty.bytes());
        while run.len() > 1 {
            let most = run.len().min((self.unit.register_bytes / bytes) as usize);
            let origin = function[run[0]].origin;
            let mut counts = (1..=most.ilog2()).rev().map(|power| 1 << power);
            let taken =
                counts.find(|&count| Tree::replace(function, self, Root::Stores(&run[..count])));
            if let Some(count) = taken {
                self.cx.changed(origin, "stores", || {
                    format!("made one vector of {count} stores and what they store")
                });
            }
            run = &run[taken.unwrap_or(1)..];
        }
    }

    /// Joins the terms of the sum that ends at `last`.
    fn join_terms(&self, function: &mut Function, last: Inst) {
        let (op, origin) = (function[last].op, function[last].origin);
        let is_link = |inst: Inst| {
            function[inst].op == op
                && !function[inst].is_strict
                && function.block_of(inst) == self.block
        };
        let only_user = |value: Value| match function.users(value)[..] {
            [User::Inst(user)]
                if function[user]
                    .args
                    .iter()
                    .filter(|&&arg| arg == value)
                    .count()
                    == 1 =>
            {
                Some(user)
            }
            _ => None,
        };
        let is_sum = op == Op::Add || op == Op::FAdd && self.cx.options.reassociate;
        if !is_sum
            || !is_link(last)
            || function[last]
                .result
                .and_then(only_user)
                .is_some_and(is_link)
        {
            return;
        }
        let (mut terms, mut work) = (Vec::new(), function[last].args.to_vec());
        while let Some(value) = work.pop() {
            match function.defining_inst(value) {
                Some(inst)
                    if is_link(inst)
                        && only_user(value).is_some()
                        && terms.len() + work.len() < *TERMS.end() =>
                {
                    work.extend(&function[inst].args)
                }
                _ => terms.push(value),
            }
        }
        let op_of = |value| function.operation(value).map(|(op, _)| op);
        let commonest = terms.iter().filter_map(|&it| op_of(it)).max_by_key(|&op| {
            terms
                .iter()
                .filter(|&&other| op_of(other) == Some(op))
                .count()
        });
        let (mut alike, mut others): (Vec<_>, Vec<_>) = terms
            .into_iter()
            .partition(|&it| commonest.is_some() && op_of(it) == commonest);
        if alike.len() < *TERMS.start() || Lane::of(function.type_of(alike[0])).is_none() {
            return;
        }
        alike.sort_by_key(|&it| {
            function
                .defining_inst(it)
                .and_then(|inst| self.positions.get(&inst))
        });
        others.extend(alike.drain(1 << alike.len().min(32).ilog2()..));
        let op = LaneOp::of(op).expect("it adds");
        if Tree::replace(
            function,
            self,
            Root::Sum {
                last,
                op,
                terms: &alike,
                others: &others,
            },
        ) {
            self.cx.changed(origin, "sums", || {
                format!("made one vector of {} terms of this sum", alike.len())
            });
        }
    }
}
