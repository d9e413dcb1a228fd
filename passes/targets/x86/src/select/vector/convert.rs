//! Conversions of lanes. One that changes their width changes the number of registers too.

use callpipe_codegen::Register;
use callpipe_codegen::select::{Parts, Values};
use callpipe_ir::{Lane, LaneOp, Value, VectorType};
use iced_x86::Mnemonic::{self, *};

use super::instructions::{extend, unpack};
use super::ranges::Range;
use super::shuffle::SWAP_MIDDLE_QUARTERS;
use super::{Format, Selector, XMM, computing};
use crate::features::Feature;

impl Selector<'_> {
    pub(super) fn convert_vector(&mut self, op: LaneOp, to: VectorType, value: Value) -> Parts {
        let from = self.ir.vector_type_of(value);
        let op = match op {
            LaneOp::UToF if self.range(value).low >= 0 => LaneOp::SToF,
            _ => op,
        };
        match (op, from.lane(), to.lane()) {
            (LaneOp::SExt | LaneOp::ZExt, ..) => self.extend_lanes(value, to, op == LaneOp::SExt),
            (LaneOp::Trunc, ..) => self.truncate_lanes(value, to.lane()),
            (LaneOp::UToF, ..) => self.unsigned_lanes_to_floats(value, to),
            (LaneOp::FConvert, _, Lane::F64) => self.widening(Cvtps2pd, value, to),
            (LaneOp::SToF, _, Lane::F64) => self.widening(Cvtdq2pd, value, to),
            (LaneOp::FConvert, ..) => self.narrow_doubles(Cvtpd2ps, value),
            (_, Lane::F64, _) => self.narrow_doubles(Cvttpd2dq, value),
            _ => {
                let mnemonic = if op == LaneOp::SToF {
                    Cvtdq2ps
                } else {
                    Cvttps2dq
                };
                let (source, bytes) = (self.vector_source(value), self.part_bytes(to));
                (0..source.parts.len())
                    .map(|index| self.packed(computing(mnemonic, bytes, &[source.arg(index)])))
                    .collect()
            }
        }
    }

    /// Applies an instruction that makes a whole register from the start of another, or from memory.
    fn widening(&mut self, mnemonic: Mnemonic, value: Value, to: VectorType) -> Parts {
        let (from, bytes) = (self.ir.vector_type_of(value), self.part_bytes(to));
        let load = self.pending_vector_load(value);
        let Some(address) = load.filter(|_| to.bytes() >= XMM.into()) else {
            let parts = self.parts(value);
            return self.widen_parts(mnemonic, &parts, from, to);
        };
        let (address, count) = (self.address(address), self.vector_parts(to) as u32);
        let step = from.bytes() / count;
        let load = |index| {
            let from = address.plus(index * step).into();
            self.packed(computing(mnemonic, bytes, &[from]).reading(step as u8))
        };
        (0..count).map(load).collect()
    }

    fn widen_parts(
        &mut self,
        mnemonic: Mnemonic,
        parts: &[Register],
        from: VectorType,
        to: VectorType,
    ) -> Parts {
        let (count, bytes) = (self.vector_parts(to) as u32, self.part_bytes(to));
        let widen = |index| {
            let offset = index * from.bytes() / count;
            let source = self.bytes_from(parts, self.part_bytes(from), offset);
            self.packed(computing(mnemonic, bytes, &[source.into()]).reading(XMM))
        };
        (0..count).map(widen).collect()
    }

    pub(super) fn extend_lanes(&mut self, value: Value, to: VectorType, is_signed: bool) -> Parts {
        let mut from = self.ir.vector_type_of(value);
        if self.has(Feature::Sse41) {
            return self.widening(extend(from.lane(), to.lane(), is_signed), value, to);
        }
        // Each step doubles the width, by interleaving the lanes with their upper halves.
        let mut parts = self.parts(value);
        while from != to {
            let format = self.format(from);
            from = from.with_lane(Lane::int(2 * from.lane().bits()));
            let double = |index: usize| {
                let part = parts[index / 2];
                let upper = match is_signed {
                    true => self.signs(format, part),
                    false => self.repeated(format, 0),
                };
                self.two(unpack(format.lane, index % 2 == 1), XMM, part, upper)
            };
            parts = (0..from.bytes().div_ceil(XMM.into()) as usize)
                .map(double)
                .collect();
        }
        parts
    }

    fn truncate_lanes(&mut self, mut value: Value, to: Lane) -> Parts {
        let (mut ty, range) = (self.ir.vector_type_of(value), self.range(value));
        let is_signed = range.fits(to, true);
        let fits = is_signed || range.fits(to, false);
        // SSE2 cannot narrow to 16 bits without a sign.
        let lacks_it = to == Lane::I16 && !is_signed && !self.has(Feature::Sse41);
        if fits && !lacks_it && ty.lane() != Lane::I64 {
            value = self.unclamped(value, Range::of(to, is_signed));
        }
        let (mut parts, mut is_masked) = (self.parts(value), fits);
        while ty.lane() != to {
            let (format, half) = (self.format(ty), Lane::int(ty.lane().bits() / 2));
            if ty.lane() != Lane::I64 {
                for part in &mut parts {
                    if lacks_it {
                        *part = self.two(Pslld, XMM, *part, 16);
                        *part = self.two(Psrad, XMM, *part, 16);
                    } else if !is_masked {
                        let mask = Range::of(to, false).high;
                        *part = self.with_constant(LaneOp::And, format, *part, mask);
                    }
                }
                is_masked = true;
            }
            let mnemonic = match half {
                Lane::I32 => Shufps,
                Lane::I16 if is_signed || lacks_it || half != to => Packssdw,
                Lane::I16 => Packusdw,
                _ if is_signed => Packsswb,
                _ => Packuswb,
            };
            parts = self.halve(mnemonic, format.bytes, &parts);
            ty = ty.with_lane(half);
        }
        parts
    }

    /// Applies an instruction that makes one register from two, with lanes of half the width.
    fn halve(&mut self, mnemonic: Mnemonic, bytes: u8, parts: &[Register]) -> Parts {
        let join = |this: &mut Self, bytes, a, b| match mnemonic {
            Shufps => this.two_with(Shufps, bytes, (a, b), 0b10_00_10_00),
            _ => this.two(mnemonic, bytes, a, b),
        };
        let pair = |pair: &[Register]| match (pair, bytes) {
            (&[a, b], XMM) => join(self, XMM, a, b),
            (&[a, b], _) => {
                let joined = join(self, bytes, a, b);
                self.one_with(Vpermq, bytes, joined, SWAP_MIDDLE_QUARTERS)
            }
            (_, XMM) => join(self, XMM, pair[0], pair[0]),
            _ => {
                let upper = self.upper_half(pair[0]);
                join(self, XMM, pair[0], upper)
            }
        };
        parts.chunks(2).map(pair).collect()
    }

    /// Applies an instruction that makes half a register from a whole one of doubles.
    fn narrow_doubles(&mut self, mnemonic: Mnemonic, value: Value) -> Parts {
        let bytes = self.part_bytes(self.ir.vector_type_of(value));
        let halves: Parts = (self.parts(value).into_iter())
            .map(|part| self.packed(computing(mnemonic, XMM, &[part.into()]).reading(bytes)))
            .collect();
        let join = |pair: &[Register]| match (pair, bytes) {
            (&[low, high], XMM) => self.two(Punpcklqdq, XMM, low, high),
            (&[low, high], _) => self.join_halves(low, high),
            _ => pair[0],
        };
        halves.chunks(2).map(join).collect()
    }

    /// The processor converts only signed integers. Both ways here round just once.
    fn unsigned_lanes_to_floats(&mut self, value: Value, to: VectorType) -> Parts {
        let (from, mut parts) = (self.ir.vector_type_of(value), self.parts(value));
        let (ints, floats): (Format, Format) = (self.format(from), self.format(to));
        if to.lane() == Lane::F64 {
            for part in &mut parts {
                *part = self.with_constant(LaneOp::Xor, ints, *part, ints.sign());
            }
            let bias = (ints.sign() as f64).to_bits().into();
            return (self.widen_parts(Cvtdq2pd, &parts, from, to).into_iter())
                .map(|part| self.with_constant(LaneOp::FAdd, floats, part, bias))
                .collect();
        }
        for part in &mut parts {
            let halves = [
                self.two(Psrld, ints.bytes, *part, 16),
                self.with_constant(LaneOp::And, ints, *part, 0xffff),
            ];
            let [high, low] =
                halves.map(|half| self.packed(computing(Cvtdq2ps, ints.bytes, &[half.into()])));
            let high = self.with_constant(LaneOp::FMul, floats, high, 65536f32.to_bits().into());
            *part = self.apply(LaneOp::FAdd, floats, high, low);
        }
        parts
    }
}
