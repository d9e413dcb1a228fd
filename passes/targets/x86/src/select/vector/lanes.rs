//! Vectors from scalars, and scalars from vectors.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Register};
use callpipe_ir::{Lane, LaneOp, Type, Value, VectorType};
use iced_x86::Mnemonic::*;
use smallvec::smallvec;

use super::instructions::{by_width, unpack};
use super::{Format, Selector, XMM, computing};
use crate::backend::{Address, Arg, Operation, Shape};
use crate::features::Feature;

/// The float that has as many bits as a scalar for `lane`.
fn carrier(lane: Lane) -> Type {
    if lane.bits() == 64 {
        Type::F64
    } else {
        Type::F32
    }
}

impl Selector<'_> {
    /// An SSE register whose first lane is `scalar`.
    fn first_lane(&mut self, lane: Lane, scalar: Arg) -> Register {
        let word = match scalar {
            Arg::Register(float) if float.class() == Class::Float => return float,
            Arg::Register(word) => word,
            Arg::Memory(from) if lane.bits() >= 32 => return self.load(carrier(lane), from)[0],
            Arg::Memory(from) => self.load(lane.memory_type(), from)[0],
            _ => unreachable!("a lane is in a register or in memory"),
        };
        self.float_of_bits(carrier(lane), word)
    }

    /// A scalar for a lane, straight from memory if it has just been loaded.
    pub(super) fn lane_source(&mut self, lane: Lane, scalar: Value) -> Arg {
        let scalar = self.low_bits_of(scalar, lane.bits());
        match self.pending_load(scalar) {
            Some((ty, address)) if ty.bytes() >= lane.bytes() => self.address(address).into(),
            _ => self.register(scalar).into(),
        }
    }

    pub(super) fn splat(&mut self, ty: VectorType, scalar: Value) -> Parts {
        let (lane, bytes) = (ty.lane(), self.part_bytes(ty));
        if let Some(number) = self.ir.as_number(scalar) {
            return self.vector_literal(ty, number);
        }
        let source = self.lane_source(lane, scalar);
        let full = if self.has(Feature::Avx2) {
            let source = match source {
                Arg::Memory(_) => source,
                _ => self.first_lane(lane, source).into(),
            };
            let mnemonic = by_width(
                lane,
                [Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq],
            );
            self.packed(computing(mnemonic, bytes, &[source]).reading(lane.bytes() as u8))
        } else {
            let mut first = self.first_lane(lane, source);
            for narrow in [Lane::I8, Lane::I16] {
                if lane.bits() <= narrow.bits() {
                    first = self.two(unpack(narrow, false), XMM, first, first);
                }
            }
            self.one_with(Pshufd, XMM, first, by_width(lane, [0, 0, 0, 0b01_00_01_00]))
        };
        smallvec![full; self.vector_parts(ty)]
    }

    pub(super) fn iota(&mut self, ty: VectorType) -> Parts {
        let (format, count) = (self.format(ty), self.vector_parts(ty) as i128);
        let lanes = i128::from(ty.count()) / count;
        (0..count)
            .map(|part| self.constant_lanes(format, part * lanes..))
            .collect()
    }

    pub(super) fn pack(&mut self, ty: VectorType, scalars: &[Value]) -> Parts {
        let (format, lane) = (self.format(ty), ty.lane());
        let in_half = usize::from(XMM) / lane.bytes() as usize;
        let parts = scalars.chunks(scalars.len() / self.vector_parts(ty));
        let pack = |scalars: &[Value]| {
            let numbers = scalars.iter().map(|&it| self.ir.as_number(it));
            if let Some(numbers) = numbers.collect::<Option<Vec<_>>>() {
                return self.constant_lanes(format, numbers);
            }
            // Moving an integer into a register clears the rest.
            let is_zero = |&scalar: &Value| self.ir.as_number(scalar) == Some(0);
            if matches!(lane, Lane::I32 | Lane::I64)
                && scalars[1..].iter().all(is_zero)
                && format.bytes == XMM
            {
                let (word, mnemonic) = (
                    self.register(scalars[0]),
                    by_width(lane, [Movd, Movd, Movd, Movq]),
                );
                return self
                    .packed(computing(mnemonic, XMM, &[word.into()]).reading(lane.bytes() as u8));
            }
            let half = |scalars: &[Value]| {
                let sources = Vec::from_iter(scalars.iter().map(|&it| self.lane_source(lane, it)));
                self.pack_half(lane, &sources)
            };
            match scalars.chunks(in_half).map(half).collect::<Parts>()[..] {
                [low, high] => self.join_halves(low, high),
                ref only => only[0],
            }
        };
        parts.map(pack).collect()
    }

    /// A register that starts with `scalars`, of which there is a power of two, up to 16 bytes.
    pub(super) fn pack_half(&mut self, lane: Lane, scalars: &[Arg]) -> Register {
        if scalars.len() > 1 && !self.can_insert(lane) {
            let (low, high) = scalars.split_at(scalars.len() / 2);
            let width = Lane::int(low.len() as u32 * lane.bits());
            let (low, high) = (self.pack_half(lane, low), self.pack_half(lane, high));
            return self.two(unpack(width, false), XMM, low, high);
        }
        let mut vector = self.first_lane(lane, scalars[0]);
        for (index, &scalar) in (1..).zip(&scalars[1..]) {
            vector = self.insert_lane(lane, vector, index, scalar);
        }
        vector
    }

    pub(super) fn can_insert(&self, lane: Lane) -> bool {
        !lane.is_float() && (lane == Lane::I16 || self.has(Feature::Sse41))
    }

    pub(super) fn insert_lane(
        &mut self,
        lane: Lane,
        vector: Register,
        index: usize,
        scalar: Arg,
    ) -> Register {
        let mnemonic = by_width(lane, [Pinsrb, Pinsrw, Pinsrd, Pinsrq]);
        let args = [vector.into(), scalar, Arg::Literal(index as i32)];
        let insert = Operation::new(Shape::Update, mnemonic, XMM, &args);
        self.packed(insert.reading(lane.scalar().bytes() as u8))
    }

    pub(super) fn extract(&mut self, vector: Value, index: Value) -> Register {
        let (ty, parts) = (self.ir.vector_type_of(vector), self.parts(vector));
        let (lane, last) = (ty.lane(), ty.count() - 1);
        if let Some(index) = self.number(index) {
            return self.extract_lane(self.format(ty), &parts, index as u32 & last);
        }
        let copy = Address::of_slot(self.new_slot(ty.bytes().into(), lane.bytes()));
        self.store_parts(copy, ty, &parts);
        let index = self.register(index);
        let place = Address {
            index: Some(self.update(And, 4, index, last as i32)),
            scale: lane.bytes() as u8,
            ..copy
        };
        self.load(lane.memory_type(), place)[0]
    }

    pub(super) fn extract_lane(&mut self, f: Format, parts: &[Register], index: u32) -> Register {
        let (lane, offset) = (f.lane, index * f.lane.bytes());
        let position = (offset % u32::from(XMM) / lane.bytes()) as i32;
        let is_direct = match lane {
            Lane::F32 | Lane::F64 => return self.bytes_from(parts, f.bytes, offset),
            Lane::I16 => true,
            _ => self.has(Feature::Sse41) && (lane == Lane::I8 || position > 0),
        };
        if is_direct {
            let mnemonic = by_width(lane, [Pextrb, Pextrw, Pextrd, Pextrq]);
            let args = [self.half_at(parts, f.bytes, offset).into(), position.into()];
            let extract = computing(mnemonic, lane.scalar().bytes() as u8, &args);
            return self.compute(Class::Int, extract.reading(XMM));
        }
        if lane != Lane::I8 {
            let first = self.bytes_from(parts, f.bytes, offset);
            return self.bits_of(carrier(lane), first);
        }
        let pair = self.extract_lane(f.with(Lane::I16), parts, index / 2);
        match index % 2 {
            0 => self.extend(Movzx, 4, 1, pair),
            _ => self.update(Shr, 4, pair, 8),
        }
    }

    /// Integers may be joined in any order, so the upper half is joined to the lower until one is left.
    pub(super) fn reduce(&mut self, op: LaneOp, start: Value, vector: Value) -> Register {
        let (ty, mut parts) = (self.ir.vector_type_of(vector), self.parts(vector));
        let whole = self.format(ty);
        while parts.len() > 1 {
            let join = |pair: &[Register]| self.apply(op, whole, pair[0], pair[1]);
            parts = parts.chunks(2).map(join).collect();
        }
        let half = Format {
            bytes: XMM,
            ..whole
        };
        let (mut joined, mut bytes) = (parts[0], ty.bytes().min(whole.bytes.into()));
        while bytes > ty.lane().bytes() {
            bytes /= 2;
            let upper = self.bytes_from(&[joined], whole.bytes, bytes);
            joined = self.apply(op, half, joined, upper);
        }
        let is_neutral = matches!(op, LaneOp::Add | LaneOp::Or | LaneOp::Xor | LaneOp::UMax);
        if !is_neutral || self.number(start) != Some(0) {
            let start = self.lane_source(ty.lane(), start);
            let start = self.first_lane(ty.lane(), start);
            joined = self.apply(op, half, joined, start);
        }
        self.extract_lane(half, &[joined], 0)
    }
}
