//! Works out what must be checked before a transformed nest may run in place of the original.
//!
//! There are four kinds of check:
//!
//! 1. The parameters are small enough that no sum overflows 64 bits.
//! 2. The loops are long enough for the new nest to pay.
//! 3. The nest's assumptions hold, such as that each column is within its row.
//! 4. No array that is written overlaps another.
//!
//! Each is left out if it can be proved, from the bounds of the loops or from the branches that
//! lead to the nest. So a pass does not check again what the one before it has.

use callpipe_analysis::Comparison;
use callpipe_ir::{Block, Exit, Function, Type};

use crate::lift::{Lifted, Refusal};
use crate::solver::System;
use crate::sum::{Sum, Var};
use crate::tree::{Assumption, Node, Range, references, visit};

/// The limits that parameters may be given, as powers of two. There are few, so that a later pass
/// will want the same one.
const LIMITS: [i32; 4] = [31, 24, 16, 10];

/// The dominators whose branches are looked at.
const GUARDS: usize = 64;

/// The pairs of arrays that may be compared at run time.
const PAIRS: usize = 40;

#[derive(Default)]
pub struct Checks {
    /// Each is a parameter and a number, and must not be negative.
    pub limits: Vec<Sum>,
    /// One of them, if there is any, must not be negative.
    pub lengths: Vec<Sum>,
    /// Each must not be negative.
    pub conditions: Vec<Sum>,
    /// The arrays that must not overlap.
    pub pairs: Vec<[usize; 2]>,
    /// For each of those, the bytes that are accessed.
    pub extents: Vec<Extent>,
}

/// From the least of `starts`, up to the greatest of `ends`.
#[derive(Clone, Default)]
pub struct Extent {
    pub starts: Vec<Sum>,
    pub ends: Vec<Sum>,
}

impl Checks {
    /// `original` is the tree as it was lifted.
    pub fn new(lifted: &mut Lifted, original: &[Node]) -> Result<Self, Refusal> {
        let mut checks = Self {
            pairs: doubtful_pairs(lifted),
            extents: vec![Extent::default(); lifted.reader.nest.arrays.len()],
            ..Self::default()
        };
        if checks.pairs.len() > PAIRS {
            return Err("too many of its arrays may overlap");
        }
        let mut pending = lifted.reader.nest.assumptions.clone();
        for reference in references(original) {
            let (array, offset) = (reference.element.array, &reference.element.offset);
            if checks.pairs.iter().any(|pair| pair.contains(&array)) {
                let (around, extent) = (reference.ranges(), &mut checks.extents[array]);
                keep_least(&mut extent.starts, least(offset, &around, &mut pending), 1);
                let end = -least(&-(offset + reference.step.bytes()), &around, &mut pending);
                keep_least(&mut extent.ends, end, -1);
            }
        }
        let assumed = pending.clone();
        let known = known_before(lifted);
        while let Some(Assumption { around, sum }) = pending.pop() {
            let mut inside = known.clone();
            for constraint in around.iter().flat_map(Range::constraints) {
                inside.require(&constraint);
            }
            if !inside.implies(&sum) {
                let lowest = least(&sum, &around, &mut pending);
                if !known.allows(&lowest) {
                    return Err("an index may wrap round, or leave its row");
                } else if !known.implies(&lowest) {
                    keep_least(&mut checks.conditions, lowest, 1);
                }
            }
        }

        let lengths = &lifted.reader.nest.lengths;
        if !lengths.iter().any(|length| known.implies(length)) {
            for length in lengths {
                keep_least(&mut checks.lengths, length.clone(), -1);
            }
        }

        let fits = |&power: &i32| {
            let mut sizes = Sizes {
                parameter: 2f64.powi(power),
                indices: Vec::new(),
            };
            let extents = checks
                .extents
                .iter()
                .flat_map(|it| it.starts.iter().chain(&it.ends));
            sizes.fit_nodes(original)
                && sizes.fit_nodes(&lifted.body)
                && (extents
                    .chain(&checks.conditions)
                    .chain(&checks.lengths)
                    .chain(assumed.iter().map(|it| &it.sum)))
                .all(|sum| sizes.fit(sum))
        };
        let limit = 1
            << LIMITS
                .into_iter()
                .find(fits)
                .ok_or("its addresses may overflow")?;
        for parameter in (0..lifted.reader.nest.parameters.len() as u16).map(Var::Parameter) {
            let sides = [Sum::from(limit) + parameter, Sum::from(limit) - parameter];
            checks
                .limits
                .extend(sides.into_iter().filter(|side| !known.implies(side)));
        }
        Ok(checks)
    }

    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
            && self.limits.is_empty()
            && self.conditions.is_empty()
            && self.pairs.is_empty()
    }

    /// What they are for, in a remark.
    pub fn describe(&self) -> String {
        let overlap = match self.pairs.len() {
            0 => None,
            1 => Some("2 arrays do not overlap".to_string()),
            count => Some(format!("{count} pairs of arrays do not overlap")),
        };
        let has_others = !self.limits.is_empty() || !self.conditions.is_empty();
        let length = (!self.lengths.is_empty()).then(|| "its loops are long enough".into());
        let range = has_others.then(|| "the indices are in range".into());
        let parts: Vec<_> = [length, overlap, range].into_iter().flatten().collect();
        match &parts[..] {
            [first, second, third] => format!("{first}, {second} and {third}"),
            _ => parts.join(" and "),
        }
    }
}

/// A sum of parameters that `sum` is never below within the loops `around`. Where that depends on
/// the sign of a stride, `assumptions` gains one.
pub fn least(sum: &Sum, around: &[Range], assumptions: &mut Vec<Assumption>) -> Sum {
    // Of several bounds, that of a tile would overshoot in the last tile. It names an inner loop.
    let depth = |bound: &&Sum| around.iter().rposition(|range| bound.has(range.var));
    around.iter().rev().fold(sum.clone(), |sum, range| {
        let slope = sum.slope(range.var);
        let Some(sign) = slope.leading().map(|term| term.1.signum()) else {
            return sum;
        };
        if slope.as_number().is_none() {
            assumptions.push(Assumption {
                around: around.to_vec(),
                sum: slope * sign,
            });
        }
        let bounds = if sign > 0 { &range.lower } else { &range.upper };
        sum.substitute(
            range.var,
            bounds.iter().min_by_key(depth).expect("a loop has bounds"),
        )
    })
}

/// Adds `new` to `sums`, unless one of them is a number less. With a `sign` of -1, that is more.
fn keep_least(sums: &mut Vec<Sum>, new: Sum, sign: i128) {
    match sums
        .iter_mut()
        .find_map(|old| Some((new.distance_from(old)?, old)))
    {
        Some((distance, old)) if distance * sign < 0 => *old = new,
        Some(_) => {}
        None => sums.push(new),
    }
}

fn doubtful_pairs(lifted: &Lifted) -> Vec<[usize; 2]> {
    let (arrays, mut pairs) = (&lifted.reader.nest.arrays, Vec::new());
    for (a, first) in &lifted.locations {
        for (b, second) in &lifted.locations {
            if a < b
                && (arrays[*a].is_written || arrays[*b].is_written)
                && !lifted
                    .reader
                    .aliases
                    .are_in_different_objects(first, second)
                && !pairs.contains(&[*a, *b])
            {
                pairs.push([*a, *b]);
            }
        }
    }
    pairs
}

/// `block` and the nearest of its dominators.
fn guards(function: &Function, block: Block) -> impl Iterator<Item = Block> {
    let dominators = function.dominators();
    std::iter::successors(Some(block), move |&block| dominators.parent(block)).take(GUARDS)
}

/// Whether `block` is reached only against a `likely`, as the original of a checked nest is.
pub fn is_unlikely(function: &Function, block: Block) -> bool {
    let flow = function.control_flow();
    let is_against = |&(from, edge): &(Block, u32)| {
        function.terminator(from).exit
            == Exit::Branch {
                likely: Some(edge != 0),
            }
    };
    guards(function, block)
        .any(|guard| guard != function.entry() && flow.predecessors(guard).iter().all(is_against))
}

/// What the types of the parameters, and the branches that lead to the nest, say of them.
fn known_before(lifted: &mut Lifted) -> System {
    let (function, mut known) = (lifted.reader.function, System::default());
    for (number, &value) in (0..).zip(&lifted.reader.nest.parameters) {
        if function.type_of(value) == Type::I32 {
            known.require(&(Sum::from(i128::from(i32::MAX)) - Var::Parameter(number)));
            known.require(&(Sum::from(Var::Parameter(number)) - i128::from(i32::MIN)));
        }
    }
    let flow = function.control_flow();
    for guard in guards(function, lifted.head) {
        if let &[edge] = flow.predecessors(guard)
            && let Some(test) = Comparison::on_edge(function, edge)
        {
            for fact in lifted.reader.facts(test) {
                known.require(&fact);
            }
        }
    }
    known
}

/// How far from 0 the unknowns can be.
struct Sizes {
    parameter: f64,
    indices: Vec<(Var, f64)>,
}

impl Sizes {
    fn of(&self, sum: &Sum) -> f64 {
        let of_var = |var: &Var| {
            let found = self.indices.iter().filter(|(other, _)| other == var);
            found
                .map(|it| it.1)
                .reduce(f64::max)
                .unwrap_or(self.parameter)
        };
        let terms = sum.terms().iter();
        terms
            .map(|term| term.1.abs() as f64 * term.0.iter().map(of_var).product::<f64>())
            .sum()
    }

    /// It leaves room for adding an address.
    fn fit(&self, sum: &Sum) -> bool {
        self.of(sum) < 2f64.powi(61)
    }

    fn fit_nodes(&mut self, nodes: &[Node]) -> bool {
        let mut all_fit = true;
        visit(nodes, &mut |node| match node {
            Node::Loop(each) => {
                let size = each
                    .range
                    .bounds()
                    .map(|bound| self.of(bound))
                    .fold(0.0, f64::max);
                self.indices
                    .push((each.var(), size + each.range.step as f64));
                all_fit &= self.fit(&each.var().into());
            }
            Node::Step(step) => all_fit &= step.element.iter().all(|it| self.fit(&it.offset)),
            Node::If(_) => {}
        });
        all_fit
    }
}
