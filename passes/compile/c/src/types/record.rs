//! The members of structs and unions, and where each lies.
//!
//! The rules are those of the System V ABIs. A member starts at the next multiple of its
//! alignment. A bit-field starts at the next free bit, unless it would then cross a boundary of
//! its declared type.

use cranelift_entity::entity_impl;

use super::{Class, TagId, Type, TypeData, TypeKind, Types};
use crate::ast::TagKind;
use crate::qualifiers::Qualifiers;
use crate::symbol::Symbol;
use crate::typed::{LocalId, TypedefId};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FieldId(u32);
entity_impl!(FieldId);

/// The bits of a bit-field, counted from the low bit of the byte where it starts.
#[derive(Clone, Copy)]
pub(crate) struct BitRange {
    pub start: u8,
    pub width: u8,
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// `None` for padding bits, and for an anonymous struct or union.
    pub name: Option<Symbol>,
    pub ty: Type,
    /// The typedef that its declaration starts with.
    pub typedef: Option<TypedefId>,
    /// After a member of variable length, the local that holds what `offset` counts from.
    pub base: Option<LocalId>,
    pub offset: u64,
    pub bits: Option<BitRange>,
    pub align: u32,
    pub is_in_union: bool,
}

impl Field {
    /// Whether it is an unnamed bit-field, which initialisers skip.
    pub fn is_padding(&self) -> bool {
        self.name.is_none() && self.bits.is_some()
    }
}

/// A struct or union whose members are being placed.
pub(crate) struct Layout {
    pub is_union: bool,
    /// The local that holds the size of the members before those that `size_in_bits` counts.
    pub base: Option<LocalId>,
    /// The limit that `#pragma pack` puts on alignments.
    pack: Option<u32>,
    size_in_bits: u128,
    pub align: u32,
    pub fields: Vec<Field>,
}

impl Layout {
    pub fn new(kind: TagKind, pack: Option<u8>, align: Option<u32>) -> Self {
        Self {
            is_union: kind == TagKind::Union,
            base: None,
            pack: pack.map(u32::from),
            size_in_bits: 0,
            align: align.unwrap_or(1),
            fields: Vec::new(),
        }
    }

    pub fn place(
        &mut self,
        name: Option<Symbol>,
        (ty, typedef): (Type, Option<TypedefId>),
        width: Option<u8>,
        is_packed: bool,
        requested: Option<u32>,
        types: &Types,
    ) {
        let in_bits = |bytes: u32| u128::from(bytes) * 8;
        let pack = self.limited(u32::MAX);
        let limited = |align: u32| align.min(pack);
        let (unit, type_bits) = (in_bits(types.align(ty)), u128::from(types[ty].size) * 8);
        let align =
            limited(
                requested
                    .unwrap_or(1)
                    .max(if is_packed { 1 } else { types.align(ty) }),
            );
        let free = if self.is_union { 0 } else { self.size_in_bits };
        let start = match width.map(u128::from) {
            None => free.next_multiple_of(in_bits(align)),
            Some(0) => free.next_multiple_of(unit),
            Some(width) => {
                let free = requested.map_or(free, |requested| {
                    free.next_multiple_of(in_bits(limited(requested)))
                });
                let crosses = (free % unit + width).div_ceil(unit) > type_bits / unit;
                if crosses && !is_packed && self.pack.is_none() {
                    free.next_multiple_of(unit)
                } else {
                    free
                }
            }
        };
        let bits = width.map(|width| BitRange {
            start: (start % 8) as u8,
            width,
        });
        let field = Field {
            name,
            ty,
            typedef,
            base: self.base.filter(|_| !self.is_union),
            offset: (start / 8) as u64,
            bits,
            align,
            is_in_union: self.is_union,
        };
        self.size_in_bits = self
            .size_in_bits
            .max(start + width.map_or(type_bits, u128::from));
        if !field.is_padding() {
            // In gcc, `#pragma pack` outranks `packed` in what a bit-field asks of its struct.
            let by_type = if width.is_some() && self.pack.is_some() {
                limited(types.align(ty))
            } else {
                1
            };
            self.align = self.align.max(align).max(by_type);
        }
        self.fields.push(field);
    }

    pub fn limited(&self, align: u32) -> u32 {
        align.min(self.pack.unwrap_or(u32::MAX))
    }

    /// The bytes that have been filled so far. Counting then starts again.
    pub fn take_size(&mut self) -> u64 {
        std::mem::take(&mut self.size_in_bits).div_ceil(8) as u64
    }

    pub fn size(&self) -> u128 {
        self.size_in_bits
            .div_ceil(8)
            .next_multiple_of(self.align.into())
    }
}

impl Types {
    /// Completes a struct or union. Returns the name of a member that it has twice, if any.
    pub fn complete_record(
        &mut self,
        tag: TagId,
        layout: &Layout,
        may_alias: bool,
    ) -> Option<Symbol> {
        let (first, mut duplicate) = (self.fields.len() as u32, None);
        for &field in &layout.fields {
            let id = self.fields.push(field);
            let nested = self
                .record(field.ty)
                .filter(|_| field.name.is_none())
                .map(|inner| self.member_names(inner));
            for name in field.name.into_iter().chain(nested.into_iter().flatten()) {
                duplicate = duplicate.or(self.members.insert((tag, name), id).map(|_| name));
            }
            self.tags[tag].has_const_member |= self.is_read_only(field.ty);
            self.tags[tag].has_volatile_member |= self.has_volatile_part(field.ty);
        }
        self.tags[tag].fields = first..self.fields.len() as u32;
        let model = self[self.tag_type(tag)];
        self.complete(
            tag,
            TypeData {
                class: Class::Record,
                is_variably_modified: layout
                    .fields
                    .iter()
                    .any(|it| self[it.ty].is_variably_modified),
                size: layout.size() as u64,
                align: layout.align,
                may_alias,
                ..model
            },
        );
        duplicate
    }

    #[inline]
    pub fn record(&self, ty: Type) -> Option<TagId> {
        if let TypeKind::Record(tag) = self[ty].kind {
            Some(tag)
        } else {
            None
        }
    }

    pub fn is_union(&self, ty: Type) -> bool {
        self.record(ty)
            .is_some_and(|tag| self.tags[tag].kind == TagKind::Union)
    }

    /// Whether `ty` is `const` or has a member that is.
    pub fn is_read_only(&self, ty: Type) -> bool {
        ty.is(Qualifiers::CONST)
            || match self[ty].kind {
                TypeKind::Record(tag) => self.tags[tag].has_const_member,
                TypeKind::Array(element, _) => self.is_read_only(element),
                _ => false,
            }
    }

    /// Whether `ty` is `volatile` or has a member that is.
    pub fn has_volatile_part(&self, ty: Type) -> bool {
        ty.is(Qualifiers::VOLATILE)
            || match self[ty].kind {
                TypeKind::Record(tag) => self.tags[tag].has_volatile_member,
                TypeKind::Array(element, _) => self.has_volatile_part(element),
                _ => false,
            }
    }

    pub fn fields_of(&self, tag: TagId) -> impl ExactSizeIterator<Item = FieldId> + use<> {
        self.tags[tag].fields.clone().map(FieldId::from_u32)
    }

    /// The field called `name`, or the anonymous member that holds it.
    #[inline]
    pub fn member(&self, tag: TagId, name: Symbol) -> Option<FieldId> {
        self.members.get(&(tag, name)).copied()
    }

    /// The names of all members, with those inside anonymous ones.
    pub fn member_names(&self, tag: TagId) -> Vec<Symbol> {
        let names = |field: &Field| match field.name {
            Some(name) => vec![name],
            None => self
                .record(field.ty)
                .map_or_else(Vec::new, |inner| self.member_names(inner)),
        };
        self.fields_of(tag)
            .flat_map(|id| names(&self.fields[id]))
            .collect()
    }

    /// The members of `ty` if it is a transparent union, and otherwise nothing.
    pub fn transparent_members(&self, ty: Type) -> impl Iterator<Item = FieldId> + use<> {
        self.record(ty)
            .filter(|&tag| self.tags[tag].is_transparent)
            .map(|tag| self.fields_of(tag))
            .into_iter()
            .flatten()
    }
}
