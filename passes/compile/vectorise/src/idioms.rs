//! Finds what C spells in several steps, and a vector unit does in one.

use callpipe_ir::{LaneOp, Op, Type};

use crate::graph::{Graph, Id, Kind, bits_for, bounds_of, is_within};

impl Graph {
    /// A choice that is a logical operation, a magnitude, a minimum or a maximum.
    pub fn select_idiom(&mut self, mask: Id, a: Id, b: Id) -> Option<Id> {
        if self[a].is_mask || self[b].is_mask {
            let (mask, a, b) = if self[a].is_mask {
                (mask, a, b)
            } else {
                (self.not(mask), b, a)
            };
            let (op, mask) = match self.as_number(b)? {
                0 => (LaneOp::And, mask),
                1 => (LaneOp::Or, self.not(mask)),
                _ => return None,
            };
            // The scalar code may not have looked at it.
            let a = self.frozen(a);
            return Some(self.logic(op, mask, a));
        }
        let (op, &[x, y]) = self.operation(mask)? else {
            return None;
        };
        let (is_less, is_strict, [min, max]) = match op {
            LaneOp::SLt | LaneOp::SLe | LaneOp::SGt | LaneOp::SGe => (
                matches!(op, LaneOp::SLt | LaneOp::SLe),
                matches!(op, LaneOp::SLt | LaneOp::SGt),
                [LaneOp::SMin, LaneOp::SMax],
            ),
            LaneOp::ULt | LaneOp::ULe | LaneOp::UGt | LaneOp::UGe => (
                matches!(op, LaneOp::ULt | LaneOp::ULe),
                matches!(op, LaneOp::ULt | LaneOp::UGt),
                [LaneOp::UMin, LaneOp::UMax],
            ),
            _ => return None,
        };
        // From here on the choice is `x < y ? below : above`, or the same with `<=`.
        let (below, above) = if is_less { (a, b) } else { (b, a) };
        let is_limit = |graph: &Self, limit: Id| {
            let beside = if is_less == is_strict { -1 } else { 1 };
            let numbers = graph.as_number(limit).zip(graph.as_number(y));
            limit == y
                || graph[limit].ty == graph[y].ty
                    && numbers.is_some_and(|(limit, y)| {
                        limit == y + beside && (min == LaneOp::SMin || limit.min(y) >= 0)
                    })
        };
        if below == x && is_limit(self, above) {
            return Some(self.extreme(min, x, above));
        } else if above == x && is_limit(self, below) {
            return Some(self.extreme(max, x, below));
        } else if min == LaneOp::UMin {
            return None;
        }
        // A clamp tests the same value twice.
        for (outer, inner, limit, clamped) in [(max, min, below, above), (min, max, above, below)] {
            if let Some((op, &[value, other])) = self.operation(clamped)
                && (op, value) == (inner, x)
                && is_limit(self, limit)
                && let Some((limit_number, other)) =
                    self.as_number(limit).zip(self.as_number(other))
                && (limit_number < other) == (outer == max)
            {
                return Some(self.extreme(outer, clamped, limit));
            }
        }
        let zero = self.number(self[x].ty, 0);
        let is = |id, args: [Id; 2]| self.operation(id) == Some((LaneOp::Sub, &args[..]));
        if above == x && is_limit(self, zero) && is(below, [zero, x]) {
            Some(self.magnitude(x))
        } else if is(below, [y, x]) && is(above, [x, y]) {
            self.distance(x, y)
        } else {
            None
        }
    }

    pub fn magnitude(&mut self, x: Id) -> Id {
        if let Some((LaneOp::Sub, &[a, b])) = self.operation(x)
            && let Some(distance) = self.distance(a, b)
        {
            return distance;
        }
        let ((low, high), ty) = (self[x].bounds, self[x].ty);
        let kind = Kind::Exact(LaneOp::Abs, bits_for((low, high), true).unwrap_or(64));
        match low == bounds_of(ty.bits(), true).0 {
            true => self.add_unbounded(kind, &[x], ty),
            false => self.add(kind, &[x], ty, (0, high.max(-low))),
        }
    }

    /// How far apart two narrow numbers are. That needs no more bits than they have.
    fn distance(&mut self, a: Id, b: Id) -> Option<Id> {
        let (left, right) = (self[a].bounds, self[b].bounds);
        let most = (left.1 - right.0).max(right.1 - left.0);
        (most <= u16::MAX.into()).then(|| {
            let args = [LaneOp::SMax, LaneOp::SMin].map(|op| self.extreme(op, a, b));
            self.add(Kind::Wrapping(LaneOp::Sub), &args, self[a].ty, (0, most))
        })
    }

    /// A sum or difference of narrow numbers that `clamp` keeps within their type.
    pub fn saturation(&mut self, clamp: Id) -> Option<Id> {
        let (mut inner, mut limits) = (clamp, (None, None));
        while let Some((op, &[value, limit])) = self.operation(inner)
            && let Some(limit) = self.as_number(limit)
        {
            let is_signed = self[value].bounds.0 >= 0 && limit >= 0;
            match op {
                LaneOp::SMax if limits.0.is_none() => limits.0 = Some(limit),
                LaneOp::SMin if limits.1.is_none() => limits.1 = Some(limit),
                LaneOp::UMin if limits.1.is_none() && is_signed => limits.1 = Some(limit),
                _ => break,
            }
            inner = value;
        }
        let (op, &[a, b]) = self.operation(inner)? else {
            return None;
        };
        let (low, high) = self[inner].bounds;
        for (bits, is_signed) in [(8, false), (8, true), (16, false), (16, true)] {
            let all = bounds_of(bits, is_signed);
            let saturating = match (op, is_signed) {
                (LaneOp::Add, true) => LaneOp::SAddSat,
                (LaneOp::Add, false) => LaneOp::UAddSat,
                (LaneOp::Sub, true) => LaneOp::SSubSat,
                (LaneOp::Sub, false) => LaneOp::USubSat,
                _ => return None,
            };
            if [a, b].iter().all(|&arg| is_within(self[arg].bounds, all))
                && limits.0.map_or(low >= all.0, |limit| limit == all.0)
                && limits.1.map_or(high <= all.1, |limit| limit == all.1)
            {
                return Some(self.add(Kind::Exact(saturating, bits), &[a, b], self[a].ty, all));
            }
        }
        None
    }

    /// A mask that is an extension, a magnitude without a branch, an average or a high product.
    pub fn integer_idiom(&mut self, op: Op, a: Id, b: Id) -> Option<Id> {
        let (ty, inner) = (
            self[a].ty,
            self.operation(a).map(|(op, args)| (op, args.to_vec())),
        );
        let inner = inner.as_ref().map(|(op, args)| (*op, &args[..]));
        match (op, self.as_number(b), inner) {
            (Op::Mul, Some(factor @ 2..), _) if factor.count_ones() == 1 => {
                Some(self.with_number(Op::Shl, a, factor.ilog2().into()))
            }
            (Op::And, Some(0xff), _) => Some(self.low(a, 8, false, ty)),
            (Op::And, Some(0xffff), _) => Some(self.low(a, 16, false, ty)),
            (Op::Sub, _, Some((LaneOp::Xor, &[x, sign] | &[sign, x]))) if sign == b => {
                let (LaneOp::AShr, &[shifted, amount]) = self.operation(sign)? else {
                    return None;
                };
                let is_sign = shifted == x && self.as_number(amount)? == (ty.bits() - 1).into();
                is_sign.then(|| self.magnitude(x))
            }
            (Op::LShr | Op::AShr, Some(1), Some((LaneOp::Add, &[sum, last]))) => {
                let (LaneOp::Add, &[first, second]) = self.operation(sum)? else {
                    return None;
                };
                let mut terms = vec![first, second, last];
                terms.remove(
                    terms
                        .iter()
                        .position(|&term| self.as_number(term) == Some(1))?,
                );
                let bits = self.common_bits(&terms, false).filter(|&bits| bits <= 16)?;
                Some(self.add(
                    Kind::Exact(LaneOp::UAverage, bits),
                    &terms,
                    ty,
                    bounds_of(bits, false),
                ))
            }
            (Op::LShr | Op::AShr, Some(16), Some((LaneOp::Mul, factors))) if ty == Type::I32 => {
                let is_signed = op == Op::AShr && self[a].bounds.0 < 0;
                self.common_bits(factors, is_signed)
                    .filter(|&bits| bits <= 16)?;
                let high = if is_signed {
                    LaneOp::SMulHigh
                } else {
                    LaneOp::UMulHigh
                };
                Some(self.add(Kind::Exact(high, 16), factors, ty, bounds_of(16, is_signed)))
            }
            _ => None,
        }
    }

    fn common_bits(&self, ids: &[Id], is_signed: bool) -> Option<u32> {
        ids.iter().try_fold(8, |bits, &id| {
            Some(bits_for(self[id].bounds, is_signed)?.max(bits))
        })
    }
}
