//! The `skew` pass, or time skewing: takes a band of a grid through many steps of a stencil, while it
//! is in the cache.
//!
//! ```text
//!   for (t…) {                       for (tt…; tt += 32) for (ii…; ii += 24)
//!     for (i…) row(b, a, i);   =>      for (t = tt…) {
//!     for (i…) row(a, b, i);             for (i = ii - 2 * (t - tt); …) row(b, a, i);
//!   }                                    for (i = ii - 2 * (t - tt) - 1; …) row(a, b, i);
//!                                      }
//! ```
//!
//! A row needs the one after it from the *sweep* before, so each sweep covers a band that lies a
//! little further back than that of the last. A row's *place* is its number plus all those lags. Tiles
//! of places are legal if no access depends on one with a greater place (Wolf and Lam's condition).

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::Function;

use crate::driver::{Wanted, edit_nests};
use crate::lift::Refusal;
use crate::locality::{Stride, has_recurrence};
use crate::order::{keeps_order, stamp};
use crate::reshape::strip_mine;
use crate::sum::Sum;
use crate::tree::{
    Assumption, Loop, Nest, Node, Range, Reference, innermost_loops, references, replace_loops,
    shared_scalars, within,
};

ssa_pass!(
    "skew",
    "Time skewing: takes a band of a grid through many steps of a stencil while it is in the cache",
    run,
    Options
);

options! {
    /// The bytes of a tile, in all its arrays. A grid that is known to be no larger is left alone.
    cache: u32 = 512 << 10,
    /// The steps of time that a tile is taken through.
    steps: u16 = 32,
    /// The most rows that one sweep may lag behind the one before it.
    lag: u8 = 4,
}

/// The length that is taken for a row whose length is not known.
const ROW: i128 = 1024;

/// The most sweeps in one step of time.
const SWEEPS: usize = 12;

fn run(function: &mut Function, cx: &PassContext<Options>) {
    edit_nests(function, cx, &Wanted::NESTS, |nest, body| {
        skew_all(nest, &[], body, cx.options)
    });
}

fn skew_all(nest: &mut Nest, around: &[Range], nodes: &mut Vec<Node>, options: &Options) {
    replace_loops(nodes, &mut |mut each| {
        if is_stencil(nest, around, &each, options) {
            let name = nest.describe(each.var());
            match skew(nest, around, each.clone(), options) {
                Ok((tiled, shape)) => {
                    let text = format!(
                        "ran {} steps of {name} on each skewed tile of {shape}",
                        options.steps
                    );
                    nest.changed(each.origin, "skewed", text);
                    return vec![tiled];
                }
                Err(refusal) => nest.remark(each.origin, format!("did not skew {name}: {refusal}")),
            }
        }
        skew_all(nest, &within(around, &each.range), &mut each.body, options);
        vec![Node::Loop(each)]
    });
}

/// Whether each iteration of `time` streams through one large grid, reading neighbours of what it
/// writes, and has nothing to wait for but memory.
fn is_stencil(nest: &Nest, around: &[Range], time: &Loop, options: &Options) -> bool {
    let mut all = references(&time.body);
    all.retain(|it| it.loops.len() + 1 == time.height());
    let Some(depth) = time.height().checked_sub(2) else {
        return false;
    };
    let streams = |it: &Reference| {
        !it.moves_with(time.var()) && it.stride(it.loops[depth].var()) < Stride::Long
    };
    let row = |it: &Reference| Some(it.element.subscripts.last()? - it.loops[0].var());
    let are_neighbours = |a: &Reference, b: &Reference| {
        let distance = || row(a)?.distance_from(&row(b)?);
        a.element.array == b.element.array && distance().is_some_and(|it| it != 0)
    };
    let is_large = bytes_from(&time.body, 0, options.cache.into()) > options.cache.into();
    time.range.step == 1
        && !time.range.is_short()
        && is_large
        && all.iter().all(streams)
        && all.iter().any(|a| all.iter().any(|b| are_neighbours(a, b)))
        && (innermost_loops(&time.body, &within(around, &time.range)).iter())
            .all(|(inner, ranges)| !has_recurrence(nest, ranges, inner))
}

/// About how many bytes `nodes` access in the loops from `depth` inwards. A loop whose length is not
/// known counts as `unknown` iterations.
fn bytes_from(nodes: &[Node], depth: usize, unknown: i128) -> i128 {
    let mut sizes = Vec::new();
    for reference in references(nodes) {
        let moving =
            (reference.loops.iter().skip(depth)).filter(|it| reference.moves_with(it.var()));
        let lengths = moving.map(|it| it.range.most_iterations().unwrap_or(unknown));
        let array = reference.element.array;
        sizes.resize(sizes.len().max(array + 1), 0);
        sizes[array] = lengths
            .fold(reference.step.bytes(), i128::saturating_mul)
            .max(sizes[array]);
    }
    sizes.into_iter().fold(0, i128::saturating_add)
}

/// Gives the tiled nest, and the shape of a tile in words.
fn skew(
    nest: &mut Nest,
    around: &[Range],
    mut time: Loop,
    options: &Options,
) -> Result<(Node, String), Refusal> {
    time.body = sweeps(nest, around, &time)?;
    // The innermost loop is left whole for the vectoriser, unless there is no other.
    let has_planes =
        |sweep: &Node| matches!(&sweep.bodies()[0][..], [Node::Loop(it)] if it.height() > 1);
    let levels = if time.body.iter().all(has_planes) {
        2
    } else {
        1
    };
    let skews =
        (0..levels).map(|level| Skew::find(nest, around, &mut time, level, options.lag.into()));
    let skews = skews.collect::<Result<Vec<_>, _>>()?;

    let bytes = bytes_from(&time.body, levels, ROW);
    let fitting = i128::from(options.cache) / bytes.max(1);
    let steps = i128::from(options.steps.max(1));
    let strips = strip_mine(nest, &time.range.clone(), &mut time.range, steps);
    let elapsed = Sum::from(time.var()) - strips.var;
    let (mut ranges, mut shape) = (vec![strips], Vec::new());
    for (level, skew) in skews.iter().enumerate() {
        // A tile that is hardly wider than its slope would leave the cache at each step.
        let size = if levels == 2 {
            fitting.isqrt()
        } else {
            fitting
        }
        .max(4 * skew.slope)
        .max(1);
        let places = skew.places(nest, around, &mut time, level);
        let var = nest.add_tile_index(places.var);
        for (sweep, lag) in time.body.iter_mut().zip(&skew.lags) {
            let (range, first) = (
                &mut at_level(sweep, level).range,
                Sum::from(var) - *lag - &elapsed * skew.slope,
            );
            range.upper.push(&first + (size - 1));
            range.lower.push(first);
        }
        let upper = vec![&places.upper[0] + skew.slope * (steps - 1)];
        ranges.push(Range {
            var,
            upper,
            step: size,
            ..places
        });
        shape.push(size.to_string());
    }
    let wrap = |inner, range| Node::Loop(time.with(range, vec![inner]));
    let tiled = ranges
        .into_iter()
        .rev()
        .fold(Node::Loop(time.clone()), wrap);
    Ok((tiled, shape.join(" by ")))
}

/// The body of `time` as loops over rows. What writes just one row, as a boundary condition does,
/// becomes a loop of one iteration.
fn sweeps(nest: &mut Nest, around: &[Range], time: &Loop) -> Result<Vec<Node>, Refusal> {
    let first_row = |nodes: &[Node]| {
        let store = references(nodes)
            .into_iter()
            .find(|it| it.step.is_store())?;
        store.element.subscripts.last().cloned()
    };
    // Other statements stay with what follows them, up to a store.
    let parts: Vec<_> = (time.body)
        .split_inclusive(|node| first_row(std::slice::from_ref(node)).is_some())
        .collect();
    if parts.len() > SWEEPS {
        return Err("it has too many sweeps");
    }
    if !time.carried.is_empty() || !shared_scalars(&parts).is_empty() {
        return Err(SCALAR);
    }
    let mut sweeps = Vec::new();
    for part in parts {
        let row = first_row(part).ok_or(NO_SWEEP)?;
        sweeps.push(match part {
            [Node::Loop(each)] if row.has(each.var()) => part[0].clone(),
            _ if row
                .indices()
                .all(|var| around.iter().any(|it| it.var == var)) =>
            {
                let (lower, upper) = (vec![row.clone()], vec![row]);
                let range = Range {
                    var: nest.add_index(None),
                    lower,
                    upper,
                    step: 1,
                };
                Node::Loop(time.with(range, part.to_vec()))
            }
            _ => return Err(NO_SWEEP),
        });
    }
    Ok(sweeps)
}

const SCALAR: Refusal = "a scalar would have to outlive a tile";
const NO_SWEEP: Refusal = "a part of it is no sweep over the grid";

/// The loop that is `level` deep in a sweep.
fn at_level(sweep: &mut Node, level: usize) -> &mut Loop {
    match (sweep, level) {
        (Node::Loop(each), 0) => each,
        (Node::Loop(each), _) => at_level(&mut each.body[0], level - 1),
        _ => unreachable!("a sweep has a loop for each level"),
    }
}

/// At one level, the place of the iteration `i` of a sweep at the time `t` is `i + lag + slope * t`.
struct Skew {
    lags: Vec<i128>,
    slope: i128,
}

impl Skew {
    /// The least lags and slope that are legal.
    fn find(
        nest: &Nest,
        around: &[Range],
        time: &mut Loop,
        level: usize,
        most: i128,
    ) -> Result<Self, Refusal> {
        const FORBIDDEN: Refusal = "a dependence forbids it";
        let (now, inside) = (time.var(), within(around, &time.range));
        let place = |sweep: &mut Node, lag: i128, slope: i128| {
            let each = at_level(sweep, level);
            stamp(
                &mut each.body,
                &[Sum::from(now) * slope + each.range.var + lag],
            );
        };
        let mut lags: Vec<i128> = Vec::new();
        for position in 0..time.body.len() {
            let Loop { range, carried, .. } = at_level(&mut time.body[position], level);
            let is_inner = |var| !around.iter().any(|it| it.var == var);
            if !carried.is_empty() {
                return Err(SCALAR);
            } else if range.step != 1
                || range.bounds().count() != 2
                || range.bounds().any(|it| it.indices().any(is_inner))
            {
                return Err(NO_SWEEP);
            }
            let last = lags.last().copied().unwrap_or(0);
            let lag = (last..=last + most).find(|&lag| {
                place(&mut time.body[position], lag, 0);
                keeps_order(nest, &inside, &time.body[..=position])
            });
            lags.push(lag.ok_or(FORBIDDEN)?);
        }
        let last = lags[lags.len() - 1];
        let slope = (last..=last + most).find(|&slope| {
            for (sweep, &lag) in time.body.iter_mut().zip(&lags) {
                place(sweep, lag, slope);
            }
            keeps_order(nest, around, &[Node::Loop(time.clone())])
        });
        Ok(Self {
            slope: slope.ok_or(FORBIDDEN)?,
            lags,
        })
    }

    /// The places of one step of time. Where two ends cannot be compared, as 0 and `n - 1` cannot, the
    /// nest assumes that the longest sweep has the outer one.
    fn places(&self, nest: &mut Nest, around: &[Range], time: &mut Loop, level: usize) -> Range {
        let ranges: Vec<_> = (time.body.iter_mut().zip(&self.lags))
            .map(|(sweep, &lag)| at_level(sweep, level).range.shifted(lag))
            .collect();
        let longest = ranges
            .iter()
            .max_by_key(|it| it.most_iterations().unwrap_or(i128::MAX));
        let mut whole = longest.expect("there is a sweep").clone();
        for range in &ranges {
            for (end, own, outwards) in [
                (&mut whole.lower[0], &range.lower[0], -1),
                (&mut whole.upper[0], &range.upper[0], 1),
            ] {
                match own.distance_from(end) {
                    Some(distance) if distance * outwards > 0 => *end = own.clone(),
                    Some(_) => {}
                    None => nest.assume(Assumption {
                        around: around.to_vec(),
                        sum: (&*end - own) * outwards,
                    }),
                }
            }
        }
        whole
    }
}
