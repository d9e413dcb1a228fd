//! Describes a struct, union, vector or complex number to the target's calling convention.
//!
//! A convention looks at the scalars inside an aggregate. The two kinds of [`Flattening`] disagree
//! about which scalars a bit-field, a vector or an array of no length counts as. Where the ABI's
//! text is silent, these are gcc's answers.

use std::sync::Arc;

use callpipe_ir::{Aggregate, Flattening, MemoryType};
use rustc_hash::FxHashSet;

use crate::arithmetic::Basic;
use crate::types::{BitRange, Class, Field, Length, Type, TypeKind, Types};

const EIGHTBYTE: u64 = 8;

pub(super) fn aggregate(types: &Types, ty: Type) -> Arc<Aggregate> {
    let mut flattener = Flattener::new(types);
    if types[ty].size <= Aggregate::MAX_FLATTENED {
        flattener.object(ty, 0);
    }
    Arc::new(Aggregate {
        size: types[ty].size,
        align: types.align(types.value_type(ty)),
        fields: flattener.fields,
        is_opaque: flattener.is_opaque,
        is_complex: types.class(ty) == Class::Complex,
    })
}

fn is_misaligned(offset: u32, ty: MemoryType) -> bool {
    !offset.is_multiple_of(ty.bytes().next_power_of_two())
}

struct Flattener<'a> {
    types: &'a Types,
    by_eightbytes: bool,
    fields: Vec<(u32, MemoryType)>,
    is_opaque: bool,
    /// The members of unions that have been listed, each with its offset. Nested unions would
    /// otherwise have exponentially many.
    seen: FxHashSet<(Type, u64)>,
}

impl<'a> Flattener<'a> {
    fn new(types: &'a Types) -> Self {
        Self {
            types,
            by_eightbytes: types.model.flattening == Flattening::Eightbytes,
            fields: Vec::new(),
            is_opaque: false,
            seen: FxHashSet::default(),
        }
    }

    fn scalar(&mut self, ty: MemoryType, offset: u64) {
        self.fields.push((offset as u32, ty));
    }

    fn object(&mut self, ty: Type, offset: u64) {
        let types = self.types;
        match types[ty].kind {
            TypeKind::Array(_, Length::Unknown) => self.is_opaque |= !self.by_eightbytes,
            TypeKind::Array(element, _) if types[ty].size == 0 => self.empty_array(element, offset),
            _ if types[ty].size == 0 => {}
            TypeKind::Array(element, _) => self.array(element, types[ty].size, offset),
            TypeKind::Complex(part) => self.array(Type::basic(part), types[ty].size, offset),
            TypeKind::Vector(lane, count) => self.vector(lane, count, offset),
            TypeKind::Record(tag) => {
                for field in types.fields_of(tag) {
                    self.member(&types.fields[field], offset + types.fields[field].offset);
                }
            }
            _ => self
                .fields
                .extend(types.memory_type(ty).map(|ty| (offset as u32, ty))),
        }
    }

    fn array(&mut self, element: Type, size: u64, offset: u64) {
        self.object(element, offset);
        let (after_first, step) = (self.fields.len(), self.types[element].size);
        for index in 1..size / step {
            self.object(element, offset + index * step);
        }
        // Only the first element can send an array to memory by being misaligned.
        for (offset, ty) in &mut self.fields[after_first..] {
            if self.by_eightbytes && is_misaligned(*offset, *ty) {
                *ty = MemoryType::U8;
            }
        }
    }

    /// An array of no length that starts inside an eightbyte classes it as its element would.
    fn empty_array(&mut self, element: Type, offset: u64) {
        let within = offset % EIGHTBYTE;
        if !self.by_eightbytes || within == 0 || self.types[element].size > Aggregate::MAX_FLATTENED
        {
            return;
        }
        let mut first = Flattener::new(self.types);
        first.object(element, within);
        for (at, ty) in first.fields {
            self.is_opaque |= is_misaligned(at, ty);
            if u64::from(at) < EIGHTBYTE && !ty.value_type().is_float() {
                self.scalar(MemoryType::U8, offset - within);
            }
        }
    }

    fn vector(&mut self, lane: Basic, count: u16, offset: u64) {
        let size = self.types.model.size(lane) * u32::from(count);
        match size {
            // A vector of one float has no register, nor has one that is wider than they are.
            _ if !self.by_eightbytes || lane.is_float() && count == 1 => self.is_opaque = true,
            1 | 2 | 4 => self.scalar(MemoryType::int(size, false), offset),
            8 => self.scalar(MemoryType::F64, offset),
            16 => self.scalar(MemoryType::F128, offset),
            _ => self.is_opaque = true,
        }
    }

    fn member(&mut self, field: &Field, offset: u64) {
        self.is_opaque |= field.is_in_union && !self.by_eightbytes;
        let is_new = |this: &mut Self| !field.is_in_union || this.seen.insert((field.ty, offset));
        match field.bits {
            None if is_new(self) => self.object(field.ty, offset),
            None => {}
            Some(bits) if self.by_eightbytes && !field.is_in_union => self.cover(bits, offset),
            Some(BitRange { width: 0, .. }) if !self.by_eightbytes => {}
            Some(BitRange { width, .. }) => {
                let bytes = u32::from(width).div_ceil(8).next_power_of_two();
                self.scalar(
                    MemoryType::int(bytes, self.types[field.ty].is_signed),
                    offset,
                );
            }
        }
    }

    /// Lists a byte in each eightbyte that a bit-field touches.
    fn cover(&mut self, bits: BitRange, offset: u64) {
        if bits.width > 0 {
            let last = offset + (u64::from(bits.start) + u64::from(bits.width) - 1) / 8;
            for eightbyte in offset / EIGHTBYTE..=last / EIGHTBYTE {
                self.scalar(MemoryType::U8, offset.max(eightbyte * EIGHTBYTE));
            }
        }
    }
}
