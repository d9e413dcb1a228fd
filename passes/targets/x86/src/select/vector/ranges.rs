//! How large the lanes of a vector can be. The instructions that narrow lanes saturate, and the
//! quickest multiplications read half of each lane, so both are exact only for small numbers.

use callpipe_ir::{Lane, LaneOp, Op, Value};

use super::Selector;

/// How many operations deep a value is looked into.
const DEPTH: u32 = 6;

/// The least and the greatest that any lane may be, as signed numbers.
#[derive(Clone, Copy)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    /// All that a `lane` holds.
    pub fn of(lane: Lane, is_signed: bool) -> Self {
        let end = 1 << (lane.bits() - u32::from(is_signed));
        Self::new(if is_signed { -end } else { 0 }, end - 1)
    }

    fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub fn fits(self, lane: Lane, is_signed: bool) -> bool {
        let all = Self::of(lane, is_signed);
        all.low <= self.low && self.high <= all.high
    }

    fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }
}

impl Selector<'_> {
    /// For a vector of integers.
    pub(super) fn range(&self, value: Value) -> Range {
        self.range_within(value, DEPTH)
    }

    fn range_within(&self, value: Value, depth: u32) -> Range {
        let lane = self.ir.vector_type_of(value).lane();
        let found = match (self.ir.as_number(value), self.look_through(value)) {
            (Some(number), _) => Some(Range::new(number, number)),
            (_, Some((Op::Splat, &[scalar]))) => self.range_of_scalar(scalar),
            _ if depth > 0 => self.range_of_operation(value, lane, depth - 1),
            _ => None,
        };
        (found.filter(|range| range.fits(lane, true))).unwrap_or(Range::of(lane, true))
    }

    fn range_of_scalar(&self, scalar: Value) -> Option<Range> {
        match self.ir.operation(scalar)? {
            (Op::SExt16, _) => Some(Range::of(Lane::I16, true)),
            (Op::SExt, _) => Some(Range::of(Lane::I32, true)),
            _ => Some(Range::new(0, self.ir.known_bits(scalar).max() as i128)),
        }
    }

    /// As if no lane overflowed.
    fn range_of_operation(&self, value: Value, lane: Lane, depth: u32) -> Option<Range> {
        use LaneOp::*;
        let (op, args) = self.lane_operation(value)?;
        if op.is_comparison() {
            return Some(Range::new(-1, 0));
        }
        let last = args[args.len() - 1];
        let from = self.ir.vector_type_of(last).lane();
        if from.is_float() {
            return None;
        }
        let b = self.range_within(last, depth);
        let a = match args {
            [.., first, _] => self.range_within(*first, depth),
            _ => b,
        };
        let bits = (b.low == b.high && (0..lane.bits().into()).contains(&b.low)).then_some(b.low);
        let is_natural = a.low >= 0 && b.low >= 0;
        Some(match op {
            ZExt if a.low < 0 => Range::of(from, false),
            SExt | ZExt | Trunc => a,
            Select => a.union(b),
            Add => Range::new(a.low + b.low, a.high + b.high),
            Sub => Range::new(a.low - b.high, a.high - b.low),
            Mul => {
                let ends = [a.low, a.high].map(|it| [it * b.low, it * b.high]);
                let ends = ends.as_flattened().iter();
                Range::new(*ends.clone().min()?, *ends.max()?)
            }
            Shl => Range::new(a.low << bits?, a.high << bits?),
            LShr if a.low < 0 => Range::new(0, Range::of(lane, false).high >> bits?),
            LShr | AShr => Range::new(a.low >> bits?, a.high >> bits?),
            SMin => Range::new(a.low.min(b.low), a.high.min(b.high)),
            SMax => Range::new(a.low.max(b.low), a.high.max(b.high)),
            Abs => Range::new(0, a.high.max(-a.low)),
            And | UMin if is_natural => Range::new(0, a.high.min(b.high)),
            And | UMin if a.low >= 0 => Range::new(0, a.high),
            And | UMin if b.low >= 0 => Range::new(0, b.high),
            And | Or | Xor => {
                let both = a.union(b);
                let end = (both.high.max(!both.low) as u128 + 1).next_power_of_two() as i128;
                Range::new(if is_natural { 0 } else { -end }, end - 1)
            }
            _ => return None,
        })
    }

    /// `value` from before it was clamped to the ends of `range`.
    pub(super) fn unclamped(&self, value: Value, range: Range) -> Value {
        let inner = |&value: &Value| {
            let (op, &[a, b]) = self.lane_operation(value)? else {
                return None;
            };
            let (inner, end) = if self.ir.is_constant(a) {
                (b, a)
            } else {
                (a, b)
            };
            let end = self.ir.as_number(end)?;
            let is_clamp = match op {
                LaneOp::SMax => end == range.low,
                LaneOp::SMin => end == range.high,
                LaneOp::UMin => end == range.high && self.range(inner).low >= 0,
                _ => false,
            };
            is_clamp.then_some(inner)
        };
        let outermost_first = std::iter::successors(Some(value), inner);
        outermost_first.take(3).last().unwrap_or(value)
    }
}
