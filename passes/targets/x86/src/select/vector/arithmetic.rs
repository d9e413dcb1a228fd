//! `each`, other than conversions: one instruction where there is one, and otherwise a sequence.

use callpipe_codegen::Register;
use callpipe_codegen::select::{Parts, Values};
use callpipe_ir::{Lane, LaneOp, Value};
use iced_x86::Mnemonic::{self, *};

use super::instructions::{by_width, instruction, uniform_shift, unpack};
use super::memory::Source;
use super::ranges::Range;
use super::{Format, Selector, XMM, computing};
use crate::backend::{Arg, Operation, Shape, fused_mnemonic};
use crate::features::Feature;

/// For `pshufd`: the odd lanes, each twice.
const ODD_LANES: i32 = 0b11_11_01_01;

/// A mask, and whether the lanes that are meant are those where it is clear.
type Mask = (Register, bool);

impl Selector<'_> {
    /// A register for each part of `value`, from its index.
    fn for_each_part(
        &mut self,
        value: Value,
        mut make: impl FnMut(&mut Self, usize) -> Register,
    ) -> Parts {
        let count = self.part_count(self.ir.type_of(value));
        (0..count).map(|index| make(self, index)).collect()
    }

    pub(super) fn each(&mut self, op: LaneOp, args: &[Value]) -> Parts {
        let (mut a, mut b) = (args[0], args[args.len() - 1]);
        let format = self.format(self.ir.vector_type_of(b));
        match op {
            LaneOp::Select => return self.each_select(format, args),
            LaneOp::FMulAdd => return self.each_multiply_add(format, args),
            LaneOp::Shl | LaneOp::LShr | LaneOp::AShr => return self.each_shift(op, format, a, b),
            LaneOp::Mul if let Some(products) = self.multiply_words(a, b) => return products,
            LaneOp::And => {
                for (inverted, kept) in [(a, b), (b, a)] {
                    if let Some((LaneOp::Xor, &[mask, ones])) = self.lane_operation(inverted)
                        && self.number(ones) == Some(-1)
                    {
                        let (masks, kept) = (self.parts(mask), self.parts(kept));
                        return self.for_each_part(b, |this, i| {
                            this.two(Pandn, format.bytes, masks[i], kept[i])
                        });
                    }
                }
            }
            // A count goes up by one where a mask is -1.
            LaneOp::Add => {
                for (count, step) in [(a, b), (b, a)] {
                    if let Some(mask) = self.ones_of_mask(step) {
                        return self.each(LaneOp::Sub, &[count, mask]);
                    }
                }
            }
            _ => {}
        }
        let single = match op {
            LaneOp::Mul => self.narrow_multiplication(format.lane, a, b),
            _ => None,
        };
        let single = single.or(instruction(op, format.lane, self.features));
        let is_commutative = |it| Operation::new(Shape::Update, it, XMM, &[]).is_commutative();
        if single.is_some_and(is_commutative) && self.pending_vector_load(a).is_some() {
            (a, b) = (b, a);
        }
        let (first, second) = (self.parts(a), self.vector_source(b));
        self.for_each_part(b, |this, index| match single {
            Some(mnemonic) if args.len() == 1 => {
                this.packed(computing(mnemonic, format.bytes, &[second.arg(index)]))
            }
            Some(mnemonic) => this.two(mnemonic, format.bytes, first[index], second.arg(index)),
            None => this.apply(op, format, first[index], second.parts[index]),
        })
    }

    /// The mask that is set where `value` is 1, and clear where it is 0.
    fn ones_of_mask(&self, value: Value) -> Option<Value> {
        let is = |value, number| self.ir.as_number(value) == Some(number);
        let is_mask = |range: Range| range.low >= -1 && range.high <= 0;
        match self.lane_operation(value)? {
            (LaneOp::Select, &[mask, one, zero]) if is(one, 1) && is(zero, 0) => Some(mask),
            (LaneOp::And, &[mask, one]) if is(one, 1) && is_mask(self.range(mask)) => Some(mask),
            _ => None,
        }
    }

    /// Without `pmulld`, the products in 32 bits of lanes that fit 16 with a sign.
    fn multiply_words(&mut self, a: Value, b: Value) -> Option<Parts> {
        let ty = self.ir.vector_type_of(a);
        if ty.lane() != Lane::I32 || self.has(Feature::Sse41) {
            return None;
        }
        let words = [self.as_words(a)?, self.as_words(b)?];
        let [a, b] = words.map(|it| self.narrow_parts(it, ty.with_lane(Lane::I16)));
        let part = |index: usize| {
            let [low, high] =
                [Pmullw, Pmulhw].map(|it| self.two(it, XMM, a[index / 2], b[index / 2]));
            self.two(unpack(Lane::I16, index % 2 == 1), XMM, low, high)
        };
        Some(
            (0..ty.bytes().div_ceil(XMM.into()) as usize)
                .map(part)
                .collect(),
        )
    }

    /// An instruction that multiplies the low halves of lanes, if those are all there is to them.
    fn narrow_multiplication(&self, lane: Lane, a: Value, b: Value) -> Option<Mnemonic> {
        let [a, b] = [a, b].map(|value| self.range(value));
        let both_fit = |half, is_signed| a.fits(half, is_signed) && b.fits(half, is_signed);
        match lane {
            // It adds the product of the upper halves, so one of those must be zero.
            Lane::I32 if both_fit(Lane::I16, true) && a.low.max(b.low) >= 0 => Some(Pmaddwd),
            Lane::I64 if both_fit(Lane::I32, false) => Some(Pmuludq),
            Lane::I64 if both_fit(Lane::I32, true) && self.has(Feature::Sse41) => Some(Pmuldq),
            _ => None,
        }
    }

    /// `op` in each lane of one register. One that takes a single operand ignores `b`.
    pub(super) fn apply(&mut self, op: LaneOp, f: Format, a: Register, b: Register) -> Register {
        use LaneOp::*;
        if let Some(mnemonic) = instruction(op, f.lane, self.features) {
            return self.two(mnemonic, f.bytes, a, b);
        }
        match op {
            _ if op.is_comparison() => match self.compare(op, f, a, b) {
                (mask, true) => self.with_constant(Xor, f.int(), mask, -1),
                (mask, false) => mask,
            },
            FNeg | FAbs | FCopySign => self.change_sign(op, f, a, b),
            Mul => self.multiply_lanes(f, a, b),
            SMulHigh | UMulHigh => self.multiply_lanes_high(op == SMulHigh, f, a, b),
            SMin | UMin | SMax | UMax => {
                let greater = if matches!(op, SMin | SMax) { SGt } else { UGt };
                let mask = self.compare(greater, f, a, b);
                match op {
                    SMax | UMax => self.blend(f, mask, a, b),
                    _ => self.blend(f, mask, b, a),
                }
            }
            Abs => {
                let signs = self.signs(f, a);
                let flipped = self.apply(Xor, f, a, signs);
                self.apply(Sub, f, flipped, signs)
            }
            UAddSat => {
                let room = self.with_constant(Xor, f, a, -1);
                let step = self.apply(UMin, f, b, room);
                self.apply(Add, f, a, step)
            }
            USubSat => {
                let larger = self.apply(UMax, f, a, b);
                self.apply(Sub, f, larger, b)
            }
            SAddSat | SSubSat => {
                // A result overflows if it has moved from `a` in another way than `b` asks.
                let wrapped = self.apply(if op == SAddSat { Add } else { Sub }, f, a, b);
                let (moved, asked) = match op {
                    SAddSat => (self.apply(SGt, f, a, wrapped), self.signs(f, b)),
                    _ => (self.apply(SGt, f, wrapped, a), self.signs(f, b)),
                };
                let overflows = self.apply(Xor, f, moved, asked);
                let end = if op == SAddSat {
                    f.sign() - 1
                } else {
                    f.sign()
                };
                let nearest = self.with_constant(Xor, f, asked, end);
                self.blend(f, (overflows, false), nearest, wrapped)
            }
            UAverage => {
                let (either, different) = (self.apply(Or, f, a, b), self.apply(Xor, f, a, b));
                let half = self.shift_lanes(LShr, f, different, 1.into());
                self.apply(Sub, f, either, half)
            }
            _ => unreachable!("the costs do not list `{op}`"),
        }
    }

    pub(super) fn with_constant(
        &mut self,
        op: LaneOp,
        f: Format,
        a: Register,
        n: i128,
    ) -> Register {
        let constant = self.repeated(f, n);
        self.apply(op, f, a, constant)
    }

    /// All ones in each negative lane.
    pub(super) fn signs(&mut self, f: Format, a: Register) -> Register {
        let zero = self.repeated(f, 0);
        self.apply(LaneOp::SGt, f, zero, a)
    }

    fn change_sign(&mut self, op: LaneOp, f: Format, a: Register, b: Register) -> Register {
        let (sign, rest) = (self.repeated(f, f.sign()), self.repeated(f, f.sign() - 1));
        let magnitude = self.two(Andps, f.bytes, a, rest);
        match op {
            LaneOp::FNeg => self.two(Xorps, f.bytes, a, sign),
            LaneOp::FAbs => magnitude,
            _ => {
                let sign = self.two(Andps, f.bytes, b, sign);
                self.two(Orps, f.bytes, magnitude, sign)
            }
        }
    }

    /// For integers the processor has only "equal" and the signed "greater".
    fn compare(&mut self, op: LaneOp, f: Format, a: Register, b: Register) -> Mask {
        use LaneOp::*;
        let opposite = |(mask, is_inverted): Mask| (mask, !is_inverted);
        if let Some(mnemonic) = instruction(op, f.lane, self.features) {
            return (self.two(mnemonic, f.bytes, a, b), false);
        }
        let mut floats = |a, b, predicate| {
            let mnemonic = if f.lane == Lane::F32 { Cmpps } else { Cmppd };
            (self.two_with(mnemonic, f.bytes, (a, b), predicate), false)
        };
        match op {
            FEq => floats(a, b, 0),
            FLt => floats(a, b, 1),
            FLe => floats(a, b, 2),
            FGt => floats(b, a, 1),
            FGe => floats(b, a, 2),
            FUnordered => floats(a, b, 3),
            FNe => floats(a, b, 4),
            Ne => opposite(self.compare(Eq, f, a, b)),
            SLt => self.compare(SGt, f, b, a),
            SLe => opposite(self.compare(SGt, f, a, b)),
            SGe => opposite(self.compare(SGt, f, b, a)),
            ULt => self.compare(UGt, f, b, a),
            UGe => self.compare(ULe, f, b, a),
            ULe if instruction(UMin, f.lane, self.features).is_some() => {
                let lesser = self.apply(UMin, f, a, b);
                self.compare(Eq, f, lesser, a)
            }
            ULe => opposite(self.compare(UGt, f, a, b)),
            UGt => {
                let [a, b] = [a, b].map(|it| self.with_constant(Xor, f, it, f.sign()));
                self.compare(SGt, f, a, b)
            }
            _ => (self.compare_by_halves(op, f, a, b), false),
        }
    }

    /// `eq` or `sgt` for lanes of 64 bits.
    fn compare_by_halves(&mut self, op: LaneOp, f: Format, a: Register, b: Register) -> Register {
        let equal = self.two(Pcmpeqd, f.bytes, a, b);
        if op == LaneOp::Eq {
            let swapped = self.one_with(Pshufd, f.bytes, equal, 0b10_11_00_01);
            return self.two(Pand, f.bytes, equal, swapped);
        }
        // Where the upper halves are equal, that of the difference is the borrow from the lower.
        let difference = self.two(Psubq, f.bytes, b, a);
        let by_lower = self.two(Pand, f.bytes, difference, equal);
        let by_upper = self.two(Pcmpgtd, f.bytes, a, b);
        let either = self.two(Por, f.bytes, by_lower, by_upper);
        self.one_with(Pshufd, f.bytes, either, ODD_LANES)
    }

    /// The lanes of `a` that the mask means, and otherwise those of `b`.
    pub(super) fn blend(&mut self, f: Format, mask: Mask, a: Register, b: Register) -> Register {
        let (mask, (a, b)) = (mask.0, if mask.1 { (b, a) } else { (a, b) });
        if self.has(Feature::Avx) {
            let mnemonic = by_width(f.lane, [Vpblendvb, Vpblendvb, Vblendvps, Vblendvpd]);
            return self.packed(computing(mnemonic, f.bytes, &[b, a, mask].map(Arg::from)));
        }
        let (a, b) = (self.two(Pand, XMM, a, mask), self.two(Pandn, XMM, mask, b));
        self.two(Por, XMM, a, b)
    }

    fn each_select(&mut self, f: Format, args: &[Value]) -> Parts {
        let [masks, a, b] = [0, 1, 2].map(|index| self.parts(args[index]));
        let comparison = match self.lane_operation(args[0]) {
            Some((op, &[left, right])) if op.is_comparison() => Some((op, left, right)),
            _ => None,
        };
        // `minps` is exactly `a < b ? a : b`, for NaNs and zeros too.
        let extremes = match (comparison, f.lane) {
            (Some((LaneOp::FLt | LaneOp::FGt, left, right)), Lane::F32 | Lane::F64)
                if [[left, right], [right, left]].contains(&[args[1], args[2]]) =>
            {
                let is_less = matches!(comparison, Some((LaneOp::FLt, ..))) == (left == args[1]);
                Some(
                    [[Maxps, Minps], [Maxpd, Minpd]][f.lane.bytes() as usize / 8][is_less as usize],
                )
            }
            _ => None,
        };
        if let Some(mnemonic) = extremes {
            return self.for_each_part(args[1], |this, i| this.two(mnemonic, f.bytes, a[i], b[i]));
        }
        // Asking again for a comparison emits nothing new, and tells if it is inverted.
        let comparison = comparison.filter(|_| self.is_private(args[0]));
        let comparison = comparison.map(|(op, left, right)| {
            let lane = self.ir.vector_type_of(left).lane();
            (op, f.with(lane), self.parts(left), self.parts(right))
        });
        let is_zero = [1, 2].map(|index| self.number(args[index]) == Some(0));
        self.for_each_part(args[1], |this, i| {
            let mask = match &comparison {
                Some((op, f, left, right)) => this.compare(*op, *f, left[i], right[i]),
                None => (masks[i], false),
            };
            match (is_zero, mask.1) {
                ([_, true], false) => this.two(Pand, f.bytes, mask.0, a[i]),
                ([_, true], true) => this.two(Pandn, f.bytes, mask.0, a[i]),
                ([true, _], false) => this.two(Pandn, f.bytes, mask.0, b[i]),
                ([true, _], true) => this.two(Pand, f.bytes, mask.0, b[i]),
                _ => this.blend(f, mask, a[i], b[i]),
            }
        })
    }

    fn each_multiply_add(&mut self, f: Format, args: &[Value]) -> Parts {
        let [(mut a, first), (mut b, second), (c, third)] =
            [0, 1, 2].map(|index| match self.lane_operation(args[index]) {
                Some((LaneOp::FNeg, &[negated])) => (negated, true),
                _ => (args[index], false),
            });
        if self.pending_vector_load(a).is_some() {
            (a, b) = (b, a);
        }
        let (a, b) = (self.parts(a), self.vector_source(b));
        let c = match b.is_in_memory() {
            true => Source::in_registers(self.parts(c)),
            false => self.vector_source(c),
        };
        let mnemonic = fused_mnemonic(first != second, third, true, f.lane == Lane::F64);
        self.for_each_part(args[0], |this, i| {
            let args = [a[i].into(), b.arg(i), c.arg(i)];
            this.packed(Operation::new(Shape::Fused, mnemonic, f.bytes, &args))
        })
    }

    fn multiply_lanes(&mut self, f: Format, a: Register, b: Register) -> Register {
        let bytes = f.bytes;
        if f.lane == Lane::I32 {
            let [even, odd] = self.wide_products(Pmuludq, bytes, a, b);
            return self.halves_of_products(bytes, even, odd, 0b10_00_10_00);
        }
        if f.lane == Lane::I8 {
            let low_bytes = self.repeated(f.with(Lane::I16), 0xff);
            let even = self.two(Pmullw, bytes, a, b);
            let even = self.two(Pand, bytes, even, low_bytes);
            let (a, b) = (
                self.two(Psrlw, bytes, a, 8),
                self.two(Pandn, bytes, low_bytes, b),
            );
            let odd = self.two(Pmullw, bytes, a, b);
            return self.two(Por, bytes, even, odd);
        }
        let [first, second] = [(a, b), (b, a)].map(|(one, other)| {
            let high = self.two(Psrlq, bytes, one, 32);
            self.two(Pmuludq, bytes, high, other)
        });
        let middle = self.two(Paddq, bytes, first, second);
        let (middle, low) = (
            self.two(Psllq, bytes, middle, 32),
            self.two(Pmuludq, bytes, a, b),
        );
        self.two(Paddq, bytes, low, middle)
    }

    /// The products in 64 bits of the even lanes of 32 bits, and those of the odd ones.
    fn wide_products(
        &mut self,
        how: Mnemonic,
        bytes: u8,
        a: Register,
        b: Register,
    ) -> [Register; 2] {
        let odd = [a, b].map(|it| self.one_with(Pshufd, bytes, it, ODD_LANES));
        [[a, b], odd].map(|[a, b]| self.two(how, bytes, a, b))
    }

    /// The halves of those that `picks` names for `shufps`, in the order of the lanes.
    fn halves_of_products(
        &mut self,
        bytes: u8,
        even: Register,
        odd: Register,
        picks: i32,
    ) -> Register {
        let halves = self.two_with(Shufps, bytes, (even, odd), picks);
        self.one_with(Pshufd, bytes, halves, 0b11_01_10_00)
    }

    /// For lanes of 32 bits.
    fn multiply_lanes_high(
        &mut self,
        is_signed: bool,
        f: Format,
        a: Register,
        b: Register,
    ) -> Register {
        let is_direct = is_signed && self.has(Feature::Sse41);
        let mnemonic = if is_direct { Pmuldq } else { Pmuludq };
        let [even, odd] = self.wide_products(mnemonic, f.bytes, a, b);
        let mut high = self.halves_of_products(f.bytes, even, odd, 0b11_01_11_01);
        if is_signed && !is_direct {
            // A negative factor has been taken for 2³² more than it is.
            for (factor, other) in [(a, b), (b, a)] {
                let signs = self.signs(f, factor);
                let excess = self.two(Pand, f.bytes, signs, other);
                high = self.two(Psubd, f.bytes, high, excess);
            }
        }
        high
    }

    fn each_shift(&mut self, op: LaneOp, f: Format, value: Value, amount: Value) -> Parts {
        let (values, amounts) = (self.parts(value), self.parts(amount));
        let count = match self.number(amount) {
            Some(bits) => Arg::Literal(bits as i32 & (f.lane.bits() as i32 - 1)),
            None if instruction(LaneOp::LShr, f.lane, self.features).is_some() => {
                return self.for_each_part(value, |this, i| {
                    if instruction(op, f.lane, this.features).is_some() {
                        return this.apply(op, f, values[i], amounts[i]);
                    }
                    let shift = |this: &mut Self, it| this.apply(LaneOp::LShr, f, it, amounts[i]);
                    this.shift_with_sign(f, values[i], shift)
                });
            }
            // All amounts are the same, and the processor reads 64 bits of the first.
            None if f.lane == Lane::I64 => amounts[0].into(),
            None => {
                let first = self.constant_lanes(Format { bytes: XMM, ..f }, [-1]);
                self.two(Pand, XMM, amounts[0], first).into()
            }
        };
        self.for_each_part(value, |this, i| this.shift_lanes(op, f, values[i], count))
    }

    /// An arithmetic shift, from a logical one.
    fn shift_with_sign(
        &mut self,
        f: Format,
        a: Register,
        shift: impl Fn(&mut Self, Register) -> Register,
    ) -> Register {
        let sign = self.repeated(f, f.sign());
        let (shifted, sign) = (shift(self, a), shift(self, sign));
        let flipped = self.apply(LaneOp::Xor, f, shifted, sign);
        self.apply(LaneOp::Sub, f, flipped, sign)
    }

    /// Shifts all lanes by a literal, or by the low word of an SSE register.
    pub(super) fn shift_lanes(
        &mut self,
        op: LaneOp,
        f: Format,
        a: Register,
        count: Arg,
    ) -> Register {
        if let Some(mnemonic) = uniform_shift(op, f.lane) {
            let shift = Operation::new(Shape::Update, mnemonic, f.bytes, &[a.into(), count]);
            return self.packed(shift.reading(XMM));
        }
        match (op, count) {
            (LaneOp::AShr, Arg::Literal(bits)) => {
                let shifted = self.shift_lanes(LaneOp::LShr, f, a, count);
                let flipped = self.with_constant(LaneOp::Xor, f, shifted, f.sign() >> bits);
                return self.with_constant(LaneOp::Sub, f, flipped, f.sign() >> bits);
            }
            (LaneOp::AShr, _) => {
                let shift = |this: &mut Self, it| this.shift_lanes(LaneOp::LShr, f, it, count);
                return self.shift_with_sign(f, a, shift);
            }
            _ => {}
        }
        // Bytes are shifted in pairs, and the bits that have crossed over are cleared.
        let words = f.with(Lane::I16);
        let kept = match count {
            Arg::Literal(bits) if op == LaneOp::Shl => self.repeated(f, 0xff << bits),
            Arg::Literal(bits) => self.repeated(f, 0xff >> bits),
            _ => {
                let inner = if op == LaneOp::Shl { 0xff00 } else { 0xff };
                let one = self.repeated(words, inner);
                let one = self.shift_lanes(op, words, one, count);
                let across = if op == LaneOp::Shl { Psrlw } else { Psllw };
                let other = self.two(across, f.bytes, one, 8);
                self.two(Por, f.bytes, one, other)
            }
        };
        let shifted = self.shift_lanes(op, words, a, count);
        self.two(Pand, f.bytes, shifted, kept)
    }
}
