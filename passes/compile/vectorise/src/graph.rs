//! The work of one lane, as an acyclic graph with no branches.
//!
//! Each integer node knows its range, so that C's promotions to `int` can be undone. A comparison
//! gives a *mask*, which is -1 or 0 here, and becomes C's 1 or 0 only where it is used as a number.

use std::ops::Index;

use callpipe_analysis::Range;
use callpipe_ir::{Constant, Function, Lane, LaneOp, MemoryType, Op, Shape, Type, Value};
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A node. It is made after its operands, so the order of ids is one in which they can run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);
entity_impl!(Id);

/// The least and the greatest value of an integer, read as signed.
pub type Bounds = (i128, i128);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Number(i128),
    /// A value of the function that is the same in every lane.
    Uniform(Value),
    /// What the graph's owner writes out itself, such as a load or a store.
    Port(Port),
    /// The low bits of the operand. The node's bounds say how they extend.
    Low(u32),
    /// An operation whose low bits depend only on those of its operands, so any width will do.
    Wrapping(LaneOp),
    Shift(LaneOp),
    /// An operation that must work on lanes of this width.
    Exact(LaneOp, u32),
    /// A conversion to or from a float, of lanes of this width.
    Convert(LaneOp, u32),
    Freeze(u32),
    Bitcast,
    ByteSwap,
    /// What has no vector form. That matters only if it is used.
    Unsupported(Op),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Port {
    /// The owner's number for it.
    pub index: usize,
    /// The width of its lanes, unless it can have any.
    pub bits: Option<u32>,
    /// The width in which it wants each operand.
    pub operand_bits: SmallVec<[u32; 2]>,
    /// Whether it is written out even if nothing uses it.
    pub is_root: bool,
}

pub struct Node {
    pub kind: Kind,
    pub args: SmallVec<[Id; 3]>,
    pub ty: Type,
    pub bounds: Bounds,
    /// The width in which its operands come. Narrower lanes would cost a truncation.
    pub source_bits: u32,
    pub is_mask: bool,
    /// Whether it depends on no port.
    pub is_uniform: bool,
}

/// All that tells a node from another.
type Key = (Kind, SmallVec<[Id; 3]>, Type, Bounds);

#[derive(Default)]
pub struct Graph {
    pub nodes: PrimaryMap<Id, Node>,
    made: FxHashMap<Key, Id>,
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

/// All the numbers of this many bits.
pub fn bounds_of(bits: u32, is_signed: bool) -> Bounds {
    let bits = bits.min(64);
    match is_signed {
        true => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        false => (0, (1 << bits) - 1),
    }
}

/// What loading a `ty` can give.
pub fn loaded_bounds(ty: MemoryType) -> Bounds {
    bounds_of(
        ty.bytes() * 8,
        !matches!(ty, MemoryType::U8 | MemoryType::U16),
    )
}

pub fn is_within((low, high): Bounds, (least, most): Bounds) -> bool {
    least <= low && high <= most
}

/// The narrowest lane that holds all of `bounds`, when it is read in this way.
pub fn bits_for(bounds: Bounds, is_signed: bool) -> Option<u32> {
    [8, 16, 32, 64]
        .into_iter()
        .find(|&bits| is_within(bounds, bounds_of(bits, is_signed)))
}

fn hull(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

impl Graph {
    pub fn add(&mut self, kind: Kind, args: &[Id], ty: Type, bounds: Bounds) -> Id {
        let is_uniform =
            !matches!(kind, Kind::Port(_)) && args.iter().all(|&arg| self[arg].is_uniform);
        let source_bits = match kind {
            Kind::Number(_) | Kind::Uniform(_) => 8,
            Kind::Port(Port {
                bits: Some(bits), ..
            })
            | Kind::Exact(_, bits)
            | Kind::Freeze(bits) => bits,
            Kind::Port(_)
            | Kind::Convert(..)
            | Kind::Bitcast
            | Kind::ByteSwap
            | Kind::Unsupported(_) => ty.bits(),
            _ => self
                .source_bits(args)
                .max(bits_for(bounds, bounds.0 < 0).unwrap_or(64)),
        };
        let source_bits = source_bits.min(if matches!(kind, Kind::Exact(..) | Kind::Freeze(_)) {
            64
        } else {
            ty.bits()
        });
        let key = (kind.clone(), args.into(), ty, bounds);
        *self.made.entry(key).or_insert_with(|| {
            self.nodes.push(Node {
                kind,
                args: args.into(),
                ty,
                bounds,
                source_bits,
                is_mask: false,
                is_uniform,
            })
        })
    }

    fn source_bits(&self, ids: &[Id]) -> u32 {
        ids.iter().map(|&id| self[id].source_bits).fold(8, u32::max)
    }

    /// Adds a node that may be any `ty`.
    pub fn add_unbounded(&mut self, kind: Kind, args: &[Id], ty: Type) -> Id {
        self.add(kind, args, ty, bounds_of(ty.bits(), true))
    }

    fn add_mask(&mut self, kind: Kind, args: &[Id]) -> Id {
        let id = self.add(kind, args, Type::I32, (-1, 0));
        self.nodes[id].is_mask = true;
        id
    }

    pub fn number(&mut self, ty: Type, number: i128) -> Id {
        let number = ty.wrap(number);
        self.add(Kind::Number(number), &[], ty, (number, number))
    }

    pub fn as_number(&self, id: Id) -> Option<i128> {
        match self[id].kind {
            Kind::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The operation and operands of a node, for matching patterns.
    pub fn operation(&self, id: Id) -> Option<(LaneOp, &[Id])> {
        match self[id].kind {
            Kind::Wrapping(op) | Kind::Shift(op) | Kind::Exact(op, _) => Some((op, &self[id].args)),
            _ => None,
        }
    }

    pub fn uniform(&mut self, function: &Function, value: Value) -> Id {
        let ty = function.type_of(value);
        match function.as_constant(value) {
            _ if ty.is_vector() || Lane::of(ty).is_none() => self.unsupported(Op::Copy, ty),
            Some(Constant::Number(number)) => self.number(ty, number),
            Some(Constant::Undefined) => self.number(ty, 0),
            _ => self.add(Kind::Uniform(value), &[], ty, known_bounds(function, value)),
        }
    }

    pub fn unsupported(&mut self, op: Op, ty: Type) -> Id {
        self.add_unbounded(Kind::Unsupported(op), &[], ty)
    }

    /// Adds what the scalar operation `op` does, with a result of type `ty`.
    pub fn scalar(&mut self, op: Op, ty: Type, args: &[Id]) -> Id {
        let has_lanes = |ty: Type| !ty.is_vector() && Lane::of(ty).is_some();
        if !has_lanes(ty) || args.is_empty() || !args.iter().all(|&arg| has_lanes(self[arg].ty)) {
            return self.unsupported(op, ty);
        }
        if let Some(id) = self.on_masks(op, args) {
            return id;
        }
        let args: SmallVec<[_; 3]> = args.iter().map(|&arg| self.as_value(arg)).collect();
        let (a, b) = (args[0], args[args.len() - 1]);
        match (op, op.shape(), LaneOp::of(op)) {
            (Op::Freeze, ..) => self.add_unbounded(Kind::Freeze(ty.bits()), &args, ty),
            (Op::Bitcast, ..) => self.add_unbounded(Kind::Bitcast, &args, ty),
            (Op::ByteSwap, ..) => self.add_unbounded(Kind::ByteSwap, &args, ty),
            (Op::Popcount, ..) => self.popcount(a),
            (Op::PtrAdd, ..) => self.integer(Op::Add, a, b),
            (Op::SExt8, ..) => self.low(a, 8, true, ty),
            (Op::SExt16, ..) => self.low(a, 16, true, ty),
            (Op::SExt | Op::Trunc, ..) => self.low(a, 32, true, ty),
            (Op::ZExt, ..) => self.low(a, 32, false, ty),
            (Op::SDiv | Op::UDiv | Op::SRem | Op::URem, ..) => {
                (self.division(op, a, b)).unwrap_or_else(|| self.unsupported(op, ty))
            }
            (_, Shape::Int(2), Some(_)) => self.integer(op, a, b),
            (_, Shape::IntCompare | Shape::FloatCompare, Some(op)) => self.compare(op, a, b),
            (_, Shape::Float(_), Some(op)) => {
                self.add_unbounded(Kind::Exact(op, ty.bits()), &args, ty)
            }
            (_, Shape::Convert, Some(op)) => {
                // Signed 32-bit lanes are what processors convert best.
                let is_small = is_within(self[a].bounds, bounds_of(32, true));
                let kind = match op {
                    LaneOp::SToF if is_small => Kind::Convert(op, 32),
                    LaneOp::UToF if is_small && self[a].bounds.0 >= 0 => {
                        Kind::Convert(LaneOp::SToF, 32)
                    }
                    _ => Kind::Convert(op, self[a].ty.bits()),
                };
                self.add_unbounded(kind, &args, ty)
            }
            _ => self.unsupported(op, ty),
        }
    }

    /// `op`, if it can take masks as they are.
    fn on_masks(&mut self, op: Op, args: &[Id]) -> Option<Id> {
        let (a, b) = (args[0], args[args.len() - 1]);
        Some(match (op, self.as_number(b)) {
            (Op::Copy, _) => a,
            (Op::Select, _) => {
                let mask = self.truth(a);
                self.select(mask, args[1], b)
            }
            _ if !self[a].is_mask => return None,
            (Op::Freeze, _) => self.frozen(a),
            (Op::Ne, Some(0)) | (Op::And, Some(1)) => a,
            (Op::Eq, Some(0)) | (Op::Xor, Some(1)) => self.not(a),
            (Op::And | Op::Or | Op::Xor, _) if self[b].is_mask => self.logic(LaneOp::of(op)?, a, b),
            _ => return None,
        })
    }

    /// The low `bits` of `a`, extended to a `ty`.
    pub fn low(&mut self, a: Id, bits: u32, is_signed: bool, ty: Type) -> Id {
        let all = bounds_of(bits, is_signed);
        match is_within(self[a].bounds, all) {
            true if self[a].ty == ty => a,
            true => self.add(Kind::Low(bits), &[a], ty, self[a].bounds),
            false => self.add(Kind::Low(bits), &[a], ty, all),
        }
    }

    pub fn integer(&mut self, op: Op, a: Id, b: Id) -> Id {
        let ty = self[a].ty;
        if let Some(id) = self.integer_idiom(op, a, b) {
            return id;
        }
        let op = if op == Op::AShr && self[a].bounds.0 >= 0 {
            Op::LShr
        } else {
            op
        };
        let [left, right] =
            [a, b].map(|arg| Range::between(ty, self[arg].bounds.0, self[arg].bounds.1));
        let lane_op = LaneOp::of(op).expect("it is arithmetic");
        let kind = match op {
            Op::Shl | Op::LShr | Op::AShr => Kind::Shift(lane_op),
            Op::SMulHigh | Op::UMulHigh => Kind::Exact(lane_op, ty.bits()),
            _ => Kind::Wrapping(lane_op),
        };
        self.add(kind, &[a, b], ty, left.binary(op, right, false).signed())
    }

    /// The narrowest lanes in which `op` orders numbers within `bounds` rightly, and its form there.
    pub fn ordering(op: LaneOp, bounds: Bounds, ty: Type) -> (LaneOp, u32) {
        use LaneOp::*;
        let twins = [
            (SLt, ULt),
            (SLe, ULe),
            (SGt, UGt),
            (SGe, UGe),
            (SMin, UMin),
            (SMax, UMax),
        ];
        let (signed, unsigned) =
            (twins.into_iter().find(|twin| op == twin.0 || op == twin.1)).unwrap_or((op, op));
        // Sign extension keeps both orders.
        let signed_bits = bits_for(bounds, true).unwrap_or(64).min(ty.bits());
        match bits_for(bounds, false) {
            Some(bits) if bits < signed_bits => (unsigned, bits),
            Some(_) => (signed, signed_bits),
            None => (op, signed_bits),
        }
    }

    fn compare(&mut self, op: LaneOp, a: Id, b: Id) -> Id {
        let (op, bits) = match self[a].ty {
            ty if ty.is_float() => (op, ty.bits()),
            ty => Self::ordering(op, hull(self[a].bounds, self[b].bounds), ty),
        };
        self.add_mask(
            Kind::Exact(op, bits.max(self.source_bits(&[a, b]))),
            &[a, b],
        )
    }

    /// Adds a minimum or a maximum.
    pub fn extreme(&mut self, op: LaneOp, a: Id, b: Id) -> Id {
        let (left, right, ty) = (self[a].bounds, self[b].bounds, self[a].ty);
        let both = hull(left, right);
        let bounds = match op {
            LaneOp::UMin | LaneOp::UMax if both.0 < 0 => match op == LaneOp::UMin && right.0 >= 0 {
                true => (0, right.1),
                false => both,
            },
            LaneOp::SMin | LaneOp::UMin => (both.0, left.1.min(right.1)),
            _ => (left.0.max(right.0), both.1),
        };
        let (op, bits) = Self::ordering(op, both, ty);
        let id = self.add(
            Kind::Exact(op, bits.max(self.source_bits(&[a, b]))),
            &[a, b],
            ty,
            bounds,
        );
        self.saturation(id).unwrap_or(id)
    }

    /// The width of the lanes in which a mask is made.
    fn mask_bits(&self, mask: Id) -> u32 {
        self[mask].source_bits
    }

    /// The mask that is set where `id` is not zero.
    pub fn truth(&mut self, id: Id) -> Id {
        if self[id].is_mask {
            return id;
        }
        let zero = self.number(self[id].ty, 0);
        self.compare(LaneOp::Ne, id, zero)
    }

    /// `id` as the scalar code has it: 1 or 0 in the place of a mask.
    pub fn as_value(&mut self, id: Id) -> Id {
        if !self[id].is_mask {
            return id;
        }
        let one = self.number(Type::I32, 1);
        self.add(Kind::Wrapping(LaneOp::And), &[id, one], Type::I32, (0, 1))
    }

    pub fn frozen(&mut self, mask: Id) -> Id {
        self.add_mask(Kind::Freeze(self.mask_bits(mask)), &[mask])
    }

    pub fn not(&mut self, mask: Id) -> Id {
        let (bits, args) = (self.mask_bits(mask), self[mask].args.clone());
        let op = self.operation(mask).and_then(|(op, _)| op.scalar());
        match op.and_then(Op::inverted).and_then(LaneOp::of) {
            Some(inverted) => self.add_mask(Kind::Exact(inverted, bits), &args),
            None if op == Some(Op::Xor) && self.as_number(args[1]).is_some() => args[0],
            None => {
                let ones = self.number(Type::I32, -1);
                self.add_mask(Kind::Exact(LaneOp::Xor, bits), &[mask, ones])
            }
        }
    }

    /// `and`, `or` or `xor` of two masks.
    pub fn logic(&mut self, op: LaneOp, a: Id, b: Id) -> Id {
        let bits = self.mask_bits(a).min(self.mask_bits(b));
        self.add_mask(Kind::Exact(op, bits), &[a, b])
    }

    pub fn select(&mut self, mask: Id, a: Id, b: Id) -> Id {
        if a == b {
            return a;
        }
        if let Some(id) = self.select_idiom(mask, a, b) {
            return id;
        }
        let (a, b, ty) = (self.as_value(a), self.as_value(b), self[a].ty);
        match ty.is_float() {
            true => self.add_unbounded(Kind::Exact(LaneOp::Select, ty.bits()), &[mask, a, b], ty),
            false => {
                let bounds = hull(self[a].bounds, self[b].bounds);
                self.add(Kind::Wrapping(LaneOp::Select), &[mask, a, b], ty, bounds)
            }
        }
    }
}

/// What the few instructions before `value` say of it.
pub fn known_bounds(function: &Function, value: Value) -> Bounds {
    let ty = function.type_of(value);
    if ty.is_int() && function.is_non_negative(value) {
        return (0, function.known_bits(value).max() as i128);
    }
    let mut narrow = [MemoryType::S8, MemoryType::S16].into_iter();
    (narrow.find(|&narrow| ty == Type::I32 && function.fits(value, narrow)))
        .map_or(bounds_of(ty.bits(), true), loaded_bounds)
}

/// The number that `op` changes nothing with.
pub fn identity(op: LaneOp, lane: Lane) -> i128 {
    let (least, most) = bounds_of(lane.bits(), true);
    match (op, lane) {
        (LaneOp::Mul, _) => 1,
        (LaneOp::And | LaneOp::UMin, _) => -1,
        (LaneOp::SMin, _) => most,
        // As the bits of a float, this is -0.
        (LaneOp::SMax | LaneOp::FAdd, _) => least,
        (LaneOp::FMul, Lane::F32) => 1f32.to_bits().into(),
        (LaneOp::FMul, _) => 1f64.to_bits().into(),
        _ => 0,
    }
}
