//! Describes a struct, union, vector or complex number to the target's calling convention.
//!
//! A convention looks at the scalars inside an aggregate. The two kinds of [`Flattening`] disagree
//! about which scalars a bit-field, a vector or an array counts as. Where the ABI's text is silent,
//! these are gcc's answers.

use std::sync::Arc;

use callpipe_ir::{Aggregate, Flattening, MemoryType};
use rustc_hash::FxHashMap;

use crate::arithmetic::Basic;
use crate::types::{BitRange, Class, Field, Length, Type, TypeKind, Types};

const EIGHTBYTE: u64 = 8;

pub(super) fn aggregate(types: &Types, ty: Type) -> Arc<Aggregate> {
    let mut flattener = Flattener {
        types,
        by_eightbytes: types.model.flattening == Flattening::Eightbytes,
        found: Scalars::default(),
        known: FxHashMap::default(),
    };
    if types[ty].size <= Aggregate::MAX_FLATTENED {
        flattener.object(ty, 0);
    }
    if flattener.found.has_wide_vector {
        flattener.found.settle_wide_vector(types[ty].size);
    }
    Arc::new(Aggregate {
        size: types[ty].size,
        align: types.align(types.value_type(ty)),
        fields: flattener.found.fields,
        is_opaque: flattener.found.is_opaque
            || flattener.found.has_empty_obstacle && !is_like_a_float(types, ty),
        is_complex: types.class(ty) == Class::Complex,
    })
}

/// What has been found in an object, as [`Aggregate`] lists it.
#[derive(Clone, Default)]
struct Scalars {
    fields: Vec<(u32, MemoryType)>,
    is_opaque: bool,
    /// It has an empty union, or an array of no size. RISC-V's psABI says to skip these, but the
    /// code that gcc makes gives up on them, and that is the code to agree with.
    has_empty_obstacle: bool,
    /// It has a vector of 32 bytes, which `fields` does not list yet.
    has_wide_vector: bool,
}

impl Scalars {
    fn add(&mut self, ty: MemoryType, offset: u64) {
        if !self.fields.contains(&(offset as u32, ty)) {
            self.fields.push((offset as u32, ty));
        }
    }

    fn merge(&mut self, other: &Scalars) {
        self.is_opaque |= other.is_opaque;
        self.has_empty_obstacle |= other.has_empty_obstacle;
        self.has_wide_vector |= other.has_wide_vector;
        (other.fields.iter()).for_each(|&(offset, ty)| self.add(ty, offset.into()));
    }

    /// A vector of 32 bytes has a register if it fills the object, and any other members of a union
    /// would be at the start of such a register too. It is listed as `f128`s at 0 and 8.
    fn settle_wide_vector(&mut self, size: u64) {
        let is_at_start = |&(offset, ty): &(u32, MemoryType)| match ty {
            MemoryType::F32 => offset == 0 || offset == 4,
            _ => offset == 0 && matches!(ty, MemoryType::F64 | MemoryType::F128),
        };
        self.is_opaque |= size != 32 || !self.fields.iter().all(is_at_start);
        self.fields = vec![(0, MemoryType::F128), (8, MemoryType::F128)];
    }

    /// Whether an `f80` shares its place with scalars that do not make integers of both its halves.
    /// That sends a member to memory, whatever the rest of the union around it holds.
    fn splits_extended(&self) -> bool {
        let has = |wanted| self.fields.iter().any(|&(_, ty)| ty == wanted);
        let is_integer = |offset| self.class_at(offset) == Some(MemoryType::U8);
        has(MemoryType::F80)
            && self.fields.len() > 1
            && !(has(MemoryType::I128) || is_integer(0) && is_integer(EIGHTBYTE))
    }

    /// A small scalar of the class that the fields give to the eightbyte around `offset`.
    fn class_at(&self, offset: u64) -> Option<MemoryType> {
        let are_floats = (self.fields.iter())
            .filter(|&&(at, _)| u64::from(at) / EIGHTBYTE == offset / EIGHTBYTE)
            .map(|(_, ty)| ty.value_type().is_float())
            .reduce(|all, is_float| all && is_float)?;
        Some(match are_floats {
            true => MemoryType::F32,
            false => MemoryType::U8,
        })
    }
}

/// Whether gcc classifies a bit-field as the integer that holds it, which may then be misaligned.
fn is_like_an_integer(field: &Field, BitRange { start, width }: BitRange) -> bool {
    let position = field.offset * 8 + u64::from(start);
    field.is_in_union
        || field.align > 1 && width.is_power_of_two() && position.is_multiple_of(width.into())
}

/// Whether one float or complex number fills the type, in which case gcc passes it as that.
fn is_like_a_float(types: &Types, ty: Type) -> bool {
    let (size, mut part, mut align) = (types[ty].size, ty, u32::MAX);
    loop {
        align = align.min(types.align(part));
        let inner = match types[part].kind {
            TypeKind::Array(element, Length::Fixed(1)) => Some(element),
            TypeKind::Record(tag) if !types.is_union(part) => (types.fields_of(tag))
                .map(|field| types.fields[field].ty)
                .find(|&member| types[member].size == size),
            _ => None,
        };
        match inner {
            Some(inner) => part = inner,
            None => break,
        }
    }
    let is_float = matches!(types.class(part), Class::Float | Class::Complex);
    is_float && align >= types.align(part)
}

struct Flattener<'a> {
    types: &'a Types,
    by_eightbytes: bool,
    found: Scalars,
    /// What each type holds at each offset. Nested unions would otherwise take exponential time.
    known: FxHashMap<(Type, u64), Scalars>,
}

impl Flattener<'_> {
    fn object(&mut self, ty: Type, offset: u64) {
        let (types, size) = (self.types, self.types[ty].size);
        match types[ty].kind {
            TypeKind::Array(_, Length::Unknown) => self.found.is_opaque |= !self.by_eightbytes,
            kind if size == 0
                && !self.by_eightbytes
                && (matches!(kind, TypeKind::Array(..)) || types.is_union(ty)) =>
            {
                self.found.has_empty_obstacle = true
            }
            // What has no size can still class an eightbyte that it starts inside.
            _ if size == 0 && self.by_eightbytes && offset.is_multiple_of(EIGHTBYTE) => {}
            TypeKind::Array(element, _) if size == 0 => self.empty_array(element, offset),
            TypeKind::Array(element, _) if self.by_eightbytes => self.array(element, size, offset),
            TypeKind::Array(element, _) => self.repeat(element, size, offset),
            TypeKind::Complex(part) => self.repeat(Type::basic(part), size, offset),
            TypeKind::Vector(lane, count) => self.vector(lane, count, offset),
            TypeKind::Record(tag) => {
                for field in types.fields_of(tag) {
                    self.member(&types.fields[field], offset + types.fields[field].offset);
                }
            }
            // A float may share a struct with an integer, and a pointer is none.
            _ if types.class(ty) == Class::Pointer && !self.by_eightbytes => {
                self.found.is_opaque = true
            }
            _ => (types.memory_type(ty).into_iter()).for_each(|ty| self.found.add(ty, offset)),
        }
    }

    /// The scalars of one object, without adding them to those found.
    fn apart(&mut self, ty: Type, offset: u64) -> Scalars {
        if !self.known.contains_key(&(ty, offset)) {
            let outer = std::mem::take(&mut self.found);
            self.object(ty, offset);
            let inner = std::mem::replace(&mut self.found, outer);
            self.known.insert((ty, offset), inner);
        }
        self.known[&(ty, offset)].clone()
    }

    fn repeat(&mut self, element: Type, size: u64, offset: u64) {
        let step = self.types[element].size;
        (0..size / step).for_each(|index| self.object(element, offset + index * step));
    }

    /// Only the first element of an array is classified. If that lies within one eightbyte, any
    /// others that the array reaches get the same class.
    fn array(&mut self, element: Type, size: u64, offset: u64) {
        let last_of = |size: u64| (offset + size - 1) / EIGHTBYTE;
        let first = self.apart(element, offset);
        self.found.merge(&first);
        if let Some(ty) = first.class_at(offset)
            && last_of(self.types[element].size) == offset / EIGHTBYTE
        {
            for eightbyte in offset / EIGHTBYTE + 1..=last_of(size) {
                self.found.add(ty, eightbyte * EIGHTBYTE);
            }
        }
    }

    /// An array of no length counts as that part of an element which is in the same eightbyte.
    fn empty_array(&mut self, element: Type, offset: u64) {
        let within = offset % EIGHTBYTE;
        if within + self.types[element].size > 2 * EIGHTBYTE {
            self.found.is_opaque = true;
            return;
        }
        let first = self.apart(element, within);
        let is_misaligned = |&(offset, ty): &(u32, MemoryType)| offset % ty.bytes() != 0;
        self.found.is_opaque |= first.is_opaque || first.fields.iter().any(is_misaligned);
        if let Some(ty) = first.class_at(within) {
            self.found.add(ty, offset - within);
        }
    }

    fn vector(&mut self, lane: Basic, count: u16, offset: u64) {
        let size = self.types.model.size(lane) * u32::from(count);
        match size {
            // A vector of one float has no register, nor has one that is wider than they are.
            _ if !self.by_eightbytes || lane.is_float() && count == 1 => {
                self.found.is_opaque = true
            }
            1 | 2 | 4 => self.found.add(MemoryType::int(size, false), offset),
            8 => self.found.add(MemoryType::F64, offset),
            16 => self.found.add(MemoryType::F128, offset),
            32 if self.types.model.size(lane) <= 8 => self.found.has_wide_vector = true,
            _ => self.found.is_opaque = true,
        }
    }

    fn member(&mut self, field: &Field, offset: u64) {
        self.found.is_opaque |= field.is_in_union && !self.by_eightbytes;
        match field.bits {
            None if field.is_in_union || self.types[field.ty].size == 0 => {
                let scalars = self.apart(field.ty, offset);
                self.found.merge(&scalars);
                self.found.is_opaque |= scalars.splits_extended();
            }
            None => self.object(field.ty, offset),
            Some(BitRange { width: 0, .. }) if self.by_eightbytes && field.is_in_union => {
                self.found.add(MemoryType::U8, offset - offset % EIGHTBYTE)
            }
            Some(BitRange { width: 0, .. }) => {}
            Some(bits) if self.by_eightbytes && !is_like_an_integer(field, bits) => {
                self.cover(bits, offset)
            }
            Some(BitRange { width, .. }) => {
                let bytes = u32::from(width).div_ceil(8).next_power_of_two();
                let ty = MemoryType::int(bytes, self.types[field.ty].is_signed);
                // Not `add`: two bit-fields in one byte are two scalars.
                self.found.fields.push((offset as u32, ty));
            }
        }
    }

    /// Lists a byte in each eightbyte that a bit-field touches.
    fn cover(&mut self, bits: BitRange, offset: u64) {
        let last = offset + (u64::from(bits.start) + u64::from(bits.width) - 1) / 8;
        for eightbyte in offset / EIGHTBYTE..=last / EIGHTBYTE {
            (self.found).add(MemoryType::U8, offset.max(eightbyte * EIGHTBYTE));
        }
    }
}
