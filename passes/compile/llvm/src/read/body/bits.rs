//! Integers of any width, and the casts between types.
//!
//! An integer sits in the low bits of its container, with zeros above. So an unsigned operation
//! needs no preparation, a signed one first extends its operands, and most results are masked.

use callpipe_core::Result;
use callpipe_ir::{self as ir, Op, Value};

use super::{Body, Parts, Typed};
use crate::read::types::{LIMB, Scalar, Type, container};

impl Body<'_, '_> {
    /// Clears all but the low `bits` of `value`.
    pub(super) fn wrap(&mut self, value: Value, bits: u32) -> Value {
        let (ty, mask) = (
            self.builder.type_of(value),
            (u128::MAX >> (128 - bits)) as i128,
        );
        match self.builder.as_number(value) {
            _ if bits >= ty.bits() => value,
            Some(number) => self.builder.number(ty, number & mask),
            None => self.builder.binary_with(Op::And, value, mask),
        }
    }

    /// Fills the container of an integer of `bits` with its sign.
    pub(super) fn signed(&mut self, value: Value, bits: u32) -> Value {
        let ty = self.builder.type_of(value);
        match (self.builder.as_number(value), bits) {
            _ if bits == ty.bits() => value,
            (Some(number), _) => (self.builder).number(ty, number << (128 - bits) >> (128 - bits)),
            (_, 8) if ty == ir::Type::I32 => self.builder.op(Op::SExt8, &[value]),
            (_, 16) if ty == ir::Type::I32 => self.builder.op(Op::SExt16, &[value]),
            _ => {
                let raised = self.builder.binary_with(Op::Shl, value, ty.bits() - bits);
                self.builder.binary_with(Op::AShr, raised, ty.bits() - bits)
            }
        }
    }

    /// An integer of `from` bits, extended or truncated to `to`.
    pub(super) fn resize(&mut self, value: Value, from: u32, to: u32, is_signed: bool) -> Value {
        if to >= from && !is_signed {
            return self.builder.resize(value, container(to), false);
        }
        let value = if to > from {
            self.signed(value, from)
        } else {
            value
        };
        let value = self.builder.resize(value, container(to), true);
        self.wrap(value, to)
    }

    /// Shifts by a number, which may be 0.
    pub(super) fn shift(&mut self, op: Op, value: Value, amount: u32) -> Value {
        match amount {
            0 => value,
            _ => self.builder.binary_with(op, value, amount),
        }
    }

    /// The bits of a scalar as an integer.
    pub(super) fn as_integer(&mut self, value: Value) -> Value {
        match self.builder.type_of(value) {
            ty if ty.is_int() => value,
            ir::Type::F80 => {
                self.through_memory(value, Scalar::Float(ir::Type::F80), Scalar::Int(80))
            }
            ty => self
                .builder
                .convert(Op::Bitcast, container(ty.bits()), value),
        }
    }

    /// The scalar with the bits of an integer.
    pub(super) fn with_bits(&mut self, scalar: Scalar, value: Value) -> Value {
        match scalar {
            Scalar::Int(_) => value,
            Scalar::Float(ir::Type::F80) => self.through_memory(value, Scalar::Int(80), scalar),
            Scalar::Float(ty) => self.builder.convert(Op::Bitcast, ty, value),
        }
    }

    /// Lays the integers `from` end to end, each `width` bits after the last, and cuts the scalars
    /// `to` out of those bits from `start` on. Bits that lie outside them are zero.
    pub(super) fn regroup(
        &mut self,
        (from, width): (&[Value], u32),
        mut start: i64,
        to: &[Scalar],
    ) -> Parts {
        let (mut parts, width) = (Parts::new(), i64::from(width));
        for &scalar in to {
            let (ty, end) = (container(scalar.bits()), start + i64::from(scalar.bits()));
            let (mut joined, mut covered) = (None, 0);
            let first = (start.max(0) / width) as usize;
            for (index, &value) in from.iter().enumerate().skip(first) {
                let place = index as i64 * width - start;
                if place >= end - start {
                    break;
                }
                let value = self.shift(Op::LShr, value, (-place).max(0) as u32);
                let value = self.builder.resize(value, ty, false);
                let value = self.shift(Op::Shl, value, place.max(0) as u32);
                joined = Some(joined.map_or(value, |low| self.builder.binary(Op::Or, low, value)));
                covered = place + width;
            }
            let mut value = joined.unwrap_or_else(|| self.builder.number(ty, 0));
            if covered > end - start {
                value = self.wrap(value, scalar.bits());
            }
            parts.push(self.with_bits(scalar, value));
            start = end;
        }
        parts
    }

    /// The bits of a scalar or a vector from `start` on, as a `to`, with zeros around them.
    pub(super) fn window(&mut self, value: &Typed, start: i64, to: &Type) -> Result<Parts> {
        let width = self.scalars(&value.ty)?[0].bits();
        let from = Parts::from_iter(value.parts.iter().map(|&part| self.as_integer(part)));
        Ok(self.regroup((&from, width), start, &self.scalars(to)?))
    }

    /// The same for an integer of `bits` that has copies of its sign above it.
    pub(super) fn signed_window(
        &mut self,
        (value, bits): (&Typed, u32),
        start: u32,
        to: &Type,
    ) -> Result<Parts> {
        let limbs = vec![Scalar::Int(LIMB); bits.div_ceil(LIMB) as usize];
        let width = self.scalars(&value.ty)?[0].bits();
        let mut limbs = self.regroup((&value.parts, width), 0, &limbs);
        let top = limbs.pop().expect("an integer has bits");
        let top = self.signed(top, (bits - 1) % LIMB + 1);
        let sign = self.builder.binary_with(Op::AShr, top, LIMB - 1);
        limbs.push(top);
        limbs.extend((0..=to.scalar_count() + 1).map(|_| sign));
        Ok(self.regroup((&limbs, LIMB), start.into(), &self.scalars(to)?))
    }

    pub(super) fn cast(&mut self, opcode: &str, value: Typed, to: Type) -> Result<Typed> {
        let from = &value.ty;
        let refused = |this: &Self| this.unsupported(format!("`{opcode}` from `{from}` to `{to}`"));
        let parts = match (opcode, from.lane().scalar().zip(to.lane().scalar())) {
            ("bitcast", _) if *from == to => value.parts.clone(),
            ("bitcast", _) if from.bits().is_some() && from.bits() == to.bits() => {
                self.window(&value, 0, &to)?
            }
            (_, Some(pair)) if from.with_lane(to.lane().clone()) == to => {
                let lanes = value
                    .parts
                    .iter()
                    .map(|&lane| self.convert(opcode, lane, pair));
                lanes.collect::<Option<_>>().ok_or_else(|| refused(self))?
            }
            _ => match (opcode, from, &to) {
                ("trunc" | "zext", Type::Int(_), Type::Int(_)) => self.window(&value, 0, &to)?,
                ("sext", &Type::Int(bits), Type::Int(_)) => {
                    self.signed_window((&value, bits), 0, &to)?
                }
                _ => return Err(refused(self)),
            },
        };
        Ok(Typed { ty: to, parts })
    }

    pub(super) fn convert(
        &mut self,
        opcode: &str,
        value: Value,
        pair: (Scalar, Scalar),
    ) -> Option<Value> {
        use Scalar::{Float, Int};
        Some(match (opcode, pair) {
            (
                "trunc" | "zext" | "sext" | "ptrtoint" | "ptrtoaddr" | "inttoptr",
                (Int(from), Int(to)),
            ) => self.resize(value, from, to, opcode == "sext"),
            ("fptrunc" | "fpext", (Float(_), Float(to))) => {
                self.builder.convert(Op::FConvert, to, value)
            }
            ("fptosi" | "fptoui", (Float(_), Int(to))) => {
                let is_signed = opcode == "fptosi" || to < container(to).bits();
                let op = if is_signed { Op::FToS } else { Op::FToU };
                let whole = self.builder.convert(op, container(to), value);
                self.wrap(whole, to)
            }
            ("sitofp", (Int(from), Float(to))) => {
                let value = self.signed(value, from);
                self.builder.convert(Op::SToF, to, value)
            }
            ("uitofp", (Int(_), Float(to))) => self.builder.convert(Op::UToF, to, value),
            _ => return None,
        })
    }
}
