//! How many iterations may run at once, and what must be checked before the loop to know that.
//!
//! The vector loop makes one access for all its lanes before it makes the next. So the *first* of
//! two accesses, from a later iteration, overtakes the *second* from an earlier one. That is wrong if
//! they overlap and one of them is a store.

use callpipe_analysis::transform::expand;
use callpipe_analysis::{Aliases, Polynomial};
use callpipe_ir::{Builder, Function, Op, Value};

use super::Refusal;
use super::streams::{Form, Stream, Streams};

/// A processor forwards a store only to a load that lies within it. After this many iterations the
/// store has reached the cache, and that no longer matters.
const FORWARDING_ITERATIONS: i128 = 128;

/// The bytes from `base + low` up to `base + high`, which move on by `step` in each iteration.
pub struct Span {
    base: Polynomial,
    step: Polynomial,
    low: i128,
    high: i128,
    is_masked: bool,
}

#[derive(PartialEq)]
pub enum Check {
    /// Two accesses have the same step. `distance` must not lie from `low` up to `high` plus one
    /// step for each lane, counted in the direction of the step.
    Distance {
        distance: Polynomial,
        step: i128,
        low: i128,
        high: i128,
    },
    /// The spans of these numbers do not overlap in the whole loop.
    Apart(usize, usize),
    /// A step is not so short that a store of this many bytes meets itself.
    Moves(Polynomial, i128),
}

pub struct Dependences {
    /// The most lanes that are safe.
    pub most_lanes: u32,
    pub checks: Vec<Check>,
    spans: Vec<Span>,
}

/// With `first` this many iterations ahead or more, the two run in the wrong order. It is 0 where
/// the vector loop has exchanged them.
fn least_lead(streams: &[Stream], first: usize, second: usize) -> i128 {
    i128::from(first < second || streams[first].paths.1 & streams[second].paths.1 == 0)
}

/// Where `second - first` must lie for the two to overlap in one iteration, counted along `step`.
fn overlap(first: &Stream, second: &Stream, step: i128) -> (i128, i128) {
    let offset = (second.offset - first.offset) * step.signum();
    let (behind, ahead) = if step > 0 {
        (second, first)
    } else {
        (first, second)
    };
    (1 - behind.bytes() - offset, ahead.bytes() - offset)
}

/// The least lead, from `least` on, at which two accesses that keep pace overlap.
fn first_conflict(first: &Stream, second: &Stream, step: i128, least: i128) -> Option<i128> {
    let (low, high) = overlap(first, second, step);
    // They overlap if `low + lead * step <= 0 < high + lead * step`.
    let lead = ((-high).div_euclid(step.abs()) + 1).max(least);
    (low + lead * step.abs() <= 0).then_some(lead)
}

/// Moves to the top of the body each load that reads what an earlier store is about to overwrite.
pub fn hoist_loads(streams: &mut [Stream]) {
    for index in 0..streams.len() {
        let load = &streams[index];
        let (Form::Contiguous | Form::Reversed, false, false, Some(step)) = (
            load.form,
            load.is_store,
            load.is_masked,
            load.step.as_number(),
        ) else {
            continue;
        };
        let mut stores = streams[..index]
            .iter()
            .filter(|it| it.is_store && it.keeps_pace_with(load));
        if stores.any(|store| first_conflict(store, load, step, 1).is_some()) {
            streams[index].place = -1;
        }
    }
}

impl Dependences {
    pub fn new(
        function: &Function,
        aliases: &Aliases,
        streams: &[Stream],
    ) -> Result<Self, Refusal> {
        let mut this = Self {
            most_lanes: u32::MAX,
            checks: Vec::new(),
            spans: Vec::new(),
        };
        for later in 0..streams.len() {
            let Stream { is_store, step, .. } = &streams[later];
            let moves = Check::Moves(step.clone(), streams[later].bytes());
            if *is_store && step.as_number().is_none() && !this.checks.contains(&moves) {
                this.checks.push(moves);
            }
            for earlier in 0..later {
                let mut pair = [earlier, later];
                pair.sort_by_key(|&index| streams[index].place);
                let [first, second] = pair.map(|index| &streams[index]);
                if (first.is_store || second.is_store)
                    && Streams::may_alias(function, aliases, first, second)
                {
                    this.add(first, second, least_lead(streams, pair[0], pair[1]))?;
                }
            }
        }
        if this.most_lanes < 2 {
            return Err("an iteration uses memory that the one before it wrote".into());
        }
        Ok(this)
    }

    fn add(&mut self, first: &Stream, second: &Stream, least: i128) -> Result<(), Refusal> {
        if first.is_gather() || second.is_gather() {
            return Err("a store may change what an indexed load reads".into());
        }
        let step = first.step.as_number().filter(|_| first.step == second.step);
        match (step, second.base.minus(&first.base)) {
            (Some(step), _) if first.base == second.base => {
                if let Some(lead) = first_conflict(first, second, step, least) {
                    let lanes = match !first.is_store && lead < FORWARDING_ITERATIONS {
                        true => lead & -lead,
                        false => lead,
                    };
                    self.most_lanes = self.most_lanes.min(lanes.try_into().unwrap_or(u32::MAX));
                }
            }
            (Some(step), Some(distance)) => {
                let (low, high) = overlap(first, second, step);
                let (low, high) = (low + least * step.abs(), high - step.abs());
                for check in &mut self.checks {
                    if let Check::Distance {
                        distance: other,
                        step: its_step,
                        low: its_low,
                        high: its_high,
                    } = check
                        && (&*other, *its_step) == (&distance, step)
                    {
                        (*its_low, *its_high) = (low.min(*its_low), high.max(*its_high));
                        return Ok(());
                    }
                }
                self.checks.push(Check::Distance {
                    distance,
                    step,
                    low,
                    high,
                });
            }
            // The store is checked to move.
            _ if first.is_same_place(second) && least == 1 => {}
            _ => {
                let [a, b] = [self.span_of(first)?, self.span_of(second)?];
                if a == b {
                    return Err("two accesses with an unknown stride may meet".into());
                }
                let check = Check::Apart(a.min(b), a.max(b));
                if !self.checks.contains(&check) {
                    self.checks.push(check);
                }
            }
        }
        Ok(())
    }

    /// The number of a span that holds `stream`.
    fn span_of(&mut self, stream: &Stream) -> Result<usize, Refusal> {
        if stream.is_masked && stream.step.as_number().is_none() {
            return Err("an access under a condition has an unknown stride".into());
        }
        let (low, high) = (stream.offset, stream.offset + stream.bytes());
        // Rows of one array that are far apart are better told apart.
        let is_near = |span: &Span| {
            (&span.base, &span.step) == (&stream.base, &stream.step)
                && (stream.step.as_number().is_none() || (span.low - low).abs() <= 64)
        };
        let index = self.spans.iter().position(is_near).unwrap_or_else(|| {
            let (base, step) = (stream.base.clone(), stream.step.clone());
            self.spans.push(Span {
                base,
                step,
                low,
                high,
                is_masked: false,
            });
            self.spans.len() - 1
        });
        let span = &mut self.spans[index];
        (span.low, span.high) = (span.low.min(low), span.high.max(high));
        span.is_masked |= stream.is_masked;
        Ok(index)
    }

    /// Adds the checks as `conditions`, for a loop of `iterations` that are run `lanes` at a time.
    pub fn expand(
        &self,
        code: &mut Builder,
        iterations: Value,
        lanes: Value,
        conditions: &mut Vec<Value>,
    ) {
        let ty = code.pointer_type();
        let spans: Vec<_> = self
            .spans
            .iter()
            .map(|it| it.expand(code, iterations, conditions))
            .collect();
        if code.as_number(lanes).is_none() && self.most_lanes < u32::MAX {
            conditions.push(code.binary_with(Op::ULe, lanes, self.most_lanes));
        }
        for check in &self.checks {
            conditions.push(match *check {
                Check::Distance {
                    ref distance,
                    step,
                    low,
                    high,
                } => {
                    let distance = expand(code, distance, ty, &[]);
                    let along = code.binary_with(Op::Mul, distance, step.signum());
                    let past_low = code.binary_with(Op::Sub, along, low);
                    let reach = code.binary_with(Op::Mul, lanes, step.abs());
                    let length = code.binary_with(Op::Add, reach, high - low);
                    code.binary(Op::UGe, past_low, length)
                }
                Check::Apart(a, b) => {
                    let [below, above] =
                        [(a, b), (b, a)].map(|(a, b)| code.binary(Op::ULe, spans[a].1, spans[b].0));
                    code.binary(Op::Or, below, above)
                }
                Check::Moves(ref step, bytes) => {
                    let step = expand(code, step, ty, &[]);
                    let shifted = code.binary_with(Op::Add, step, bytes - 1);
                    code.binary_with(Op::UGe, shifted, 2 * bytes - 1)
                }
            });
        }
    }
}

impl Span {
    /// Its lowest address in the whole loop, and the one after its highest.
    fn expand(
        &self,
        code: &mut Builder,
        iterations: Value,
        conditions: &mut Vec<Value>,
    ) -> (Value, Value) {
        let ty = code.pointer_type();
        let [first, step] = [&self.base, &self.step].map(|part| expand(code, part, ty, &[]));
        let steps = code.binary_with(Op::Sub, iterations, 1);
        let travel = code.binary(Op::Mul, steps, step);
        let last = code.binary(Op::PtrAdd, first, travel);
        let (lowest, highest) = match self.step.as_number() {
            Some(0..) => (first, last),
            Some(_) => (last, first),
            None => {
                let rises = code.binary(Op::ULe, first, last);
                let [low, high] = [[first, last], [last, first]]
                    .map(|[a, b]| code.op(Op::Select, &[rises, a, b]));
                (low, high)
            }
        };
        let ends = (
            code.offset(lowest, self.low as i64),
            code.offset(highest, self.high as i64),
        );
        // Under a condition, the addresses need not all exist, and could go round the end of memory.
        if let (true, Some(step)) = (
            self.is_masked,
            self.step.as_number().filter(|&step| step != 0),
        ) {
            conditions.push(code.binary_with(
                Op::ULt,
                iterations,
                (1 << (ty.bits() - 1)) / step.abs(),
            ));
            conditions.push(code.binary(Op::ULt, ends.0, ends.1));
        }
        ends
    }
}
