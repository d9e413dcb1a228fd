//! An interval of integers, and arithmetic on it.

use std::fmt;

use callpipe_ir::{Op, Type};

/// The least and the greatest, both included.
type Interval = (i128, i128);

/// What an integer of up to 64 bits can be: an interval when it is read as signed, and another when
/// it is read as unsigned. It lies in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    ty: Type,
    signed: Interval,
    unsigned: Interval,
}

fn intersect(a: Interval, b: Interval) -> Interval {
    (a.0.max(b.0), a.1.min(b.1))
}

fn hull(a: Interval, b: Interval) -> Interval {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The interval of `combine`, which must be monotonic in each operand.
fn corners(a: Interval, b: Interval, combine: fn(i128, i128) -> Option<i128>) -> Option<Interval> {
    let [p, q, r, s] = [
        combine(a.0, b.0)?,
        combine(a.0, b.1)?,
        combine(a.1, b.0)?,
        combine(a.1, b.1)?,
    ];
    Some((p.min(q).min(r).min(s), p.max(q).max(r).max(s)))
}

impl Range {
    /// Every value of `ty`.
    pub fn full(ty: Type) -> Self {
        let half = 1 << (ty.bits() - 1);
        Self {
            ty,
            signed: (-half, half - 1),
            unsigned: (0, 2 * half - 1),
        }
    }

    /// The numbers from `low` to `high`, each wrapped to `ty`.
    pub fn between(ty: Type, low: i128, high: i128) -> Self {
        let full = Self::full(ty);
        let wrapped = |start: i128, all: Interval| match high.checked_sub(low) {
            Some(length) if length <= all.1 - start => (start, start + length),
            _ => all,
        };
        Self {
            ty,
            signed: wrapped(ty.wrap(low), full.signed),
            unsigned: wrapped(ty.unsigned(low) as i128, full.unsigned),
        }
    }

    /// The least and greatest value, read as signed.
    pub fn signed(self) -> (i128, i128) {
        self.signed
    }

    /// The least and greatest value, read as unsigned.
    pub fn unsigned(self) -> (i128, i128) {
        self.unsigned
    }

    /// Whether `number` may be in it.
    pub fn contains(self, number: i128) -> bool {
        let (signed, unsigned) = (self.ty.wrap(number), self.ty.unsigned(number) as i128);
        (self.signed.0..=self.signed.1).contains(&signed)
            && (self.unsigned.0..=self.unsigned.1).contains(&unsigned)
    }

    /// A range that holds both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            signed: hull(self.signed, other.signed),
            unsigned: hull(self.unsigned, other.unsigned),
            ..self
        }
    }

    /// A range that holds what both do. If nothing is in both, the code that asks never runs, and
    /// any answer will do.
    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        let (signed, unsigned) = (
            intersect(self.signed, other.signed),
            intersect(self.unsigned, other.unsigned),
        );
        if signed.0 > signed.1 || unsigned.0 > unsigned.1 {
            return self;
        }
        // Each reading may now say more about the other.
        let signed_again = intersect(
            signed,
            Self::between(self.ty, unsigned.0, unsigned.1).signed,
        );
        let unsigned_again = intersect(
            unsigned,
            Self::between(self.ty, signed.0, signed.1).unsigned,
        );
        if signed_again.0 > signed_again.1 || unsigned_again.0 > unsigned_again.1 {
            return self;
        }
        Self {
            signed: signed_again,
            unsigned: unsigned_again,
            ..self
        }
    }

    /// The part of it for which `self op other` can hold.
    #[must_use]
    pub fn satisfying(self, op: Op, other: Self) -> Self {
        let mut bounds = Self::full(self.ty);
        match op {
            Op::Eq => bounds = other,
            Op::SLt | Op::SLe => bounds.signed.1 = other.signed.1 - i128::from(op == Op::SLt),
            Op::SGt | Op::SGe => bounds.signed.0 = other.signed.0 + i128::from(op == Op::SGt),
            Op::ULt | Op::ULe => bounds.unsigned.1 = other.unsigned.1 - i128::from(op == Op::ULt),
            Op::UGt | Op::UGe => bounds.unsigned.0 = other.unsigned.0 + i128::from(op == Op::UGt),
            Op::Ne if other.signed.0 == other.signed.1 => {
                let without = |(low, high): Interval, number| {
                    (
                        low + i128::from(low == number),
                        high - i128::from(high == number),
                    )
                };
                bounds.signed = without(self.signed, other.signed.0);
                bounds.unsigned = without(self.unsigned, other.unsigned.0);
            }
            _ => {}
        }
        self.intersection(bounds)
    }

    /// The range of `self op other`. With `no_signed_wrap`, results that would overflow are left out.
    pub fn binary(self, op: Op, other: Self, no_signed_wrap: bool) -> Self {
        let (ty, full) = (self.ty, Self::full(self.ty));
        let of = |interval: Option<Interval>| {
            interval.map_or(full, |(low, high)| Self::between(ty, low, high))
        };
        let (a, b) = (self.unsigned, other.unsigned);
        let is_shift = b.1 < ty.bits().into();
        // One less than the next power of two.
        let ones = |number: i128| (number as u128 + 1).next_power_of_two() as i128 - 1;
        of(match op {
            Op::Add | Op::Sub | Op::Mul => {
                let combine = match op {
                    Op::Add => i128::checked_add,
                    Op::Sub => i128::checked_sub,
                    _ => i128::checked_mul,
                };
                let mut signed = corners(self.signed, other.signed, combine);
                if no_signed_wrap {
                    signed = signed
                        .map(|exact| intersect(exact, full.signed))
                        .filter(|(low, high)| low <= high);
                }
                return of(signed).intersection(of(corners(a, b, combine)));
            }
            Op::And => Some((0, a.1.min(b.1))),
            Op::Or => Some((a.0.max(b.0), ones(a.1.max(b.1)))),
            Op::Xor => Some((0, ones(a.1.max(b.1)))),
            Op::Shl if is_shift => corners(a, b, |x, amount| x.checked_mul(1 << amount)),
            Op::LShr if is_shift => corners(a, b, |x, amount| Some(x >> amount)),
            Op::LShr => Some((0, a.1)),
            Op::AShr if is_shift => corners(self.signed, b, |x, amount| Some(x >> amount)),
            Op::UDiv => corners(a, (b.0.max(1), b.1.max(1)), i128::checked_div),
            Op::SDiv if other.signed.0 > 0 => corners(self.signed, other.signed, i128::checked_div),
            Op::URem => Some((0, a.1.min(b.1.max(1) - 1))),
            Op::SRem => {
                let most = other.signed.0.abs().max(other.signed.1.abs()).max(1) - 1;
                Some((self.signed.0.clamp(-most, 0), self.signed.1.clamp(0, most)))
            }
            _ => None,
        })
    }

    /// The range of a conversion of it to the integer type `to`.
    pub fn converted(self, op: Op, to: Type) -> Self {
        let [signed, unsigned] =
            [self.signed, self.unsigned].map(|(low, high)| Self::between(to, low, high));
        match op {
            Op::SExt => signed,
            Op::ZExt => unsigned,
            _ => signed.intersection(unsigned),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |(low, high): Interval| high - low;
        let (low, high) = if length(self.signed) <= length(self.unsigned) {
            self.signed
        } else {
            self.unsigned
        };
        write!(out, "{low} to {high}")
    }
}

#[cfg(test)]
mod tests {
    use callpipe_ir::{Shape, evaluate};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A range near an edge of either reading, and a number in it.
    fn member(ty: Type) -> impl Strategy<Value = (Range, i128)> {
        let edges = prop::sample::select(vec![0, 20, 1 << 16, 1 << 31, 1 << 32, 1 << 63]);
        let reach = || prop::sample::select(vec![0, 1, 2, 7, 1 << 30, 1 << 62]);
        (edges, -9..9i128, reach(), reach()).prop_map(
            move |(edge, step, below, above): (i128, _, i128, i128)| {
                let number = edge + step;
                (
                    Range::between(ty, number - below, number + above),
                    ty.wrap(number),
                )
            },
        )
    }

    fn pair() -> impl Strategy<Value = ((Range, i128), (Range, i128))> {
        prop::sample::select(vec![Type::I32, Type::I64])
            .prop_flat_map(|ty| (member(ty), member(ty)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_result_is_in_the_range_of_its_operation(((left, x), (right, y)) in pair()) {
            let ty = left.ty;
            prop_assert!(left.contains(x) && left.union(right).contains(y));
            for &op in Op::ALL {
                match op.shape() {
                    Shape::Int(2) if let Some(result) = evaluate(op, ty, ty, &[x, y]) => {
                        let is_exact = evaluate(op, Type::I128, Type::I128, &[x, y]) == Some(result);
                        prop_assert!(left.binary(op, right, is_exact).contains(result), "{op}");
                    }
                    Shape::IntCompare if evaluate(op, ty, Type::I32, &[x, y]) == Some(1) => {
                        prop_assert!(left.satisfying(op, right).contains(x), "{op}");
                    }
                    _ => {}
                }
            }
            let conversions: &[_] = if ty == Type::I32 { &[(Op::SExt, Type::I64), (Op::ZExt, Type::I64)] } else { &[(Op::Trunc, Type::I32)] };
            for &(op, to) in conversions {
                prop_assert!(left.converted(op, to).contains(evaluate(op, ty, to, &[x]).unwrap()), "{op}");
            }
        }
    }
}
