//! C's types (C17 6.2.5), interned so that a type is one number.
//!
//! The low bits of a [`Type`] are its qualifiers, so adding or dropping one needs no lookup.

mod compatibility;
mod record;
mod spelling;

use std::ops::Range;

use callpipe_core::Origin;
use callpipe_ir::MemoryType;
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

pub(crate) use self::record::{BitRange, Field, FieldId, Layout};
use crate::arithmetic::{Basic, DataModel};
use crate::ast::TagKind;
use crate::float::Format;
use crate::qualifiers::Qualifiers;
use crate::symbol::Symbol;
use crate::typed::LocalId;

/// `BITINT_MAXWIDTH`, at the least that C23 allows.
pub(crate) const MAX_BIT_INT: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Type(u32);

impl Type {
    const QUALIFIER_BITS: u32 = 4;
    pub const VOID: Type = Type::basic(Basic::Void);
    pub const BOOL: Type = Type::basic(Basic::Bool);
    pub const CHAR: Type = Type::basic(Basic::Char);
    pub const INT: Type = Type::basic(Basic::Int);
    pub const DOUBLE: Type = Type::basic(Basic::Double);

    /// The basic types come first in the table, in their own order.
    pub const fn basic(basic: Basic) -> Type {
        Type((basic as u32) << Self::QUALIFIER_BITS)
    }

    fn index(self) -> usize {
        (self.0 >> Self::QUALIFIER_BITS) as usize
    }

    /// An array has the qualifiers of its elements.
    pub fn qualifiers(self) -> Qualifiers {
        Qualifiers(self.0 as u8 & 0xF)
    }

    pub fn is(self, qualifier: Qualifiers) -> bool {
        self.qualifiers().contains(qualifier)
    }

    /// Whether each access has to happen as it is written.
    pub fn is_observable(self) -> bool {
        self.is(Qualifiers::VOLATILE) || self.is(Qualifiers::ATOMIC)
    }

    pub fn unqualified(self) -> Type {
        Type(self.0 & !0xF)
    }

    /// Adds qualifiers to a type that is no array. [`Types::qualified`] takes any type.
    pub fn with(self, qualifiers: Qualifiers) -> Type {
        Type(self.0 | u32::from(qualifiers.0))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TypeKind {
    Basic(Basic),
    /// The value of a bit-field wider than `int`, on which gcc computes in just that many bits.
    Narrowed(Basic, u8),
    /// C23's `_BitInt`, with the type that it is stored as.
    BitInt(Basic, u8),
    Complex(Basic),
    /// GNU C's vector of so many lanes.
    Vector(Basic, u16),
    Pointer(Type),
    Array(Type, Length),
    Function(SignatureId),
    /// A struct or union.
    Record(TagId),
    Enum(TagId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Length {
    Fixed(u64),
    Unknown,
    /// The local holds the whole array's size in bytes.
    Variable(LocalId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SignatureId(u32);
entity_impl!(SignatureId);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub result: Type,
    /// Adjusted and unqualified. Empty without a prototype.
    pub parameters: Box<[Type]>,
    pub is_variadic: bool,
    pub has_prototype: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TagId(u32);
entity_impl!(TagId);

/// A struct, union or enum.
pub(crate) struct Tag {
    pub kind: TagKind,
    pub name: Option<Symbol>,
    /// The typedef that names one without a tag, for messages.
    pub alias: Option<Symbol>,
    pub origin: Origin,
    /// Its `{` has been seen.
    pub has_body: bool,
    pub has_const_member: bool,
    pub has_volatile_member: bool,
    /// An argument may have the type of any member of this union.
    pub is_transparent: bool,
    /// The local that holds its size, if a member has a variable length.
    pub variable_size: Option<LocalId>,
    fields: Range<u32>,
    /// The type itself, then any variants that attributes made of it.
    types: Vec<Type>,
}

/// The kinds of type that the rules for operators tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Void,
    Integer,
    Float,
    Complex,
    Vector,
    Pointer,
    Array,
    Function,
    Record,
}

impl Class {
    pub fn is_real(self) -> bool {
        matches!(self, Class::Integer | Class::Float)
    }

    pub fn is_arithmetic(self) -> bool {
        matches!(self, Class::Integer | Class::Float | Class::Complex)
    }

    pub fn is_scalar(self) -> bool {
        self.is_arithmetic() || self == Class::Pointer
    }

    /// Whether a value is always kept in memory.
    pub fn is_aggregate(self) -> bool {
        matches!(
            self,
            Class::Complex | Class::Vector | Class::Array | Class::Record
        )
    }
}

#[derive(Clone, Copy)]
pub(crate) struct TypeData {
    pub kind: TypeKind,
    pub class: Class,
    /// For an arithmetic type, the real type that represents it; for a pointer, `size_t`'s.
    pub basic: Basic,
    /// For an integer or a pointer, how many bits its values have.
    pub bits: u32,
    pub is_signed: bool,
    pub is_complete: bool,
    /// It is, or is derived from, a variable-length array.
    pub is_variably_modified: bool,
    pub may_alias: bool,
    /// The size in bytes, unless it is incomplete or a variable-length array.
    pub size: u64,
    align: u32,
    /// This type without the attributes of a typedef.
    plain: Type,
}

pub(crate) struct Types {
    pub model: DataModel,
    pub size_type: Type,
    pub difference_type: Type,
    pub signatures: PrimaryMap<SignatureId, Signature>,
    pub tags: PrimaryMap<TagId, Tag>,
    pub fields: PrimaryMap<FieldId, Field>,
    data: Vec<TypeData>,
    derived: FxHashMap<TypeKind, Type>,
    functions: FxHashMap<Signature, Type>,
    /// The field that is, or anonymously holds, each named member.
    members: FxHashMap<(TagId, Symbol), FieldId>,
}

impl std::ops::Index<Type> for Types {
    type Output = TypeData;

    #[inline]
    fn index(&self, ty: Type) -> &TypeData {
        &self.data[ty.index()]
    }
}

impl Types {
    pub fn new(model: DataModel) -> Self {
        let mut types = Self {
            model,
            size_type: Type::basic(model.size_type()),
            difference_type: Type::basic(model.difference()),
            signatures: PrimaryMap::new(),
            tags: PrimaryMap::new(),
            fields: PrimaryMap::new(),
            data: Vec::with_capacity(256),
            derived: FxHashMap::default(),
            functions: FxHashMap::default(),
            members: FxHashMap::default(),
        };
        for (basic, _) in Basic::ALL {
            types.add(TypeKind::Basic(basic));
        }
        types
    }

    fn push(&mut self, data: TypeData) -> Type {
        self.data.push(data);
        Type((self.data.len() as u32 - 1) << Type::QUALIFIER_BITS)
    }

    fn describe_basic(&self, basic: Basic) -> TypeData {
        let size = self.model.size(basic);
        TypeData {
            kind: TypeKind::Basic(basic),
            class: match basic {
                Basic::Void => Class::Void,
                _ if basic.is_float() => Class::Float,
                _ => Class::Integer,
            },
            basic,
            bits: size * 8,
            is_signed: self.model.is_signed(basic),
            is_complete: basic != Basic::Void,
            is_variably_modified: false,
            may_alias: false,
            size: size.into(),
            align: size,
            plain: Type::basic(basic),
        }
    }

    fn add(&mut self, kind: TypeKind) -> Type {
        let opaque = |class| TypeData {
            class,
            ..self.describe_basic(Basic::Void)
        };
        let data = match kind {
            TypeKind::Basic(basic) => self.describe_basic(basic),
            TypeKind::Narrowed(basic, bits) | TypeKind::BitInt(basic, bits) => TypeData {
                bits: bits.into(),
                ..self.describe_basic(basic)
            },
            TypeKind::Complex(basic) => {
                let part = self.describe_basic(basic);
                TypeData {
                    class: Class::Complex,
                    size: 2 * part.size,
                    ..part
                }
            }
            TypeKind::Vector(basic, lanes) => {
                let size = self.model.size(basic) * u32::from(lanes);
                TypeData {
                    class: Class::Vector,
                    size: size.into(),
                    align: size,
                    ..self.describe_basic(basic)
                }
            }
            TypeKind::Pointer(target) => TypeData {
                class: Class::Pointer,
                is_variably_modified: self[target].is_variably_modified,
                ..self.describe_basic(self.model.size_type())
            },
            TypeKind::Array(element, length) => TypeData {
                is_complete: length != Length::Unknown,
                is_variably_modified: matches!(length, Length::Variable(_))
                    || self[element].is_variably_modified,
                size: if let Length::Fixed(count) = length {
                    count.saturating_mul(self[element].size)
                } else {
                    0
                },
                align: self.align(element),
                ..opaque(Class::Array)
            },
            TypeKind::Function(_) => opaque(Class::Function),
            TypeKind::Record(_) => opaque(Class::Record),
            TypeKind::Enum(_) => TypeData {
                is_complete: false,
                ..self.describe_basic(Basic::UnsignedInt)
            },
        };
        let plain = Type((self.data.len() as u32) << Type::QUALIFIER_BITS);
        self.push(TypeData {
            kind,
            plain,
            ..data
        })
    }

    pub fn intern(&mut self, kind: TypeKind) -> Type {
        if let Some(&ty) = self.derived.get(&kind) {
            return ty;
        }
        let ty = self.add(kind);
        self.derived.insert(kind, ty);
        ty
    }

    pub fn pointer_to(&mut self, target: Type) -> Type {
        self.intern(TypeKind::Pointer(target))
    }

    pub fn array_of(&mut self, element: Type, length: Length) -> Type {
        self.intern(TypeKind::Array(element, length))
            .with(element.qualifiers())
    }

    pub fn function(&mut self, signature: Signature) -> Type {
        if let Some(&ty) = self.functions.get(&signature) {
            return ty;
        }
        let id = self.signatures.push(signature.clone());
        let ty = self.add(TypeKind::Function(id));
        self.functions.insert(signature, ty);
        ty
    }

    /// Makes a new, incomplete struct, union or enum.
    pub fn declare_tag(&mut self, kind: TagKind, name: Option<Symbol>, origin: Origin) -> TagId {
        let id = self.tags.next_key();
        let types = vec![self.add(if kind == TagKind::Enum {
            TypeKind::Enum(id)
        } else {
            TypeKind::Record(id)
        })];
        self.tags.push(Tag {
            kind,
            name,
            alias: None,
            origin,
            has_body: false,
            has_const_member: false,
            has_volatile_member: false,
            is_transparent: false,
            variable_size: None,
            fields: 0..0,
            types,
        })
    }

    pub fn tag_type(&self, tag: TagId) -> Type {
        self.tags[tag].types[0]
    }

    /// Gives a tag's type and its variants the representation `model`.
    fn complete(&mut self, tag: TagId, model: TypeData) {
        for &ty in &self.tags[tag].types {
            let data = &mut self.data[ty.index()];
            let align = if data.plain == ty {
                model.align
            } else {
                model.align.max(data.align)
            };
            *data = TypeData {
                kind: data.kind,
                plain: data.plain,
                may_alias: data.may_alias || model.may_alias,
                align,
                is_complete: true,
                ..model
            };
        }
    }

    pub fn complete_enum(&mut self, tag: TagId, underlying: Basic) {
        self.complete(tag, self.describe_basic(underlying));
    }

    /// `ty` as a typedef with `aligned` or `may_alias` makes it: compatible, but accessed otherwise.
    pub fn variant(&mut self, ty: Type, align: Option<u32>, may_alias: bool) -> Type {
        let data = self[ty];
        let variant = self.push(TypeData {
            align: align.unwrap_or(data.align),
            may_alias: may_alias || data.may_alias,
            ..data
        });
        if let TypeKind::Record(tag) | TypeKind::Enum(tag) = data.kind {
            self.tags[tag].types.push(variant);
        }
        variant.with(ty.qualifiers())
    }

    /// The type of the value of an object of type `ty` (C17 6.3.2.1p2).
    #[inline]
    pub fn value_type(&self, ty: Type) -> Type {
        self[ty].plain
    }

    /// Qualifying an array qualifies its elements (C17 6.7.3p10).
    #[inline]
    pub fn qualified(&mut self, ty: Type, qualifiers: Qualifiers) -> Type {
        match self[ty].kind {
            _ if ty.is(qualifiers) => ty,
            TypeKind::Array(element, length) => {
                let element = self.qualified(element, qualifiers);
                let array = self.array_of(element, length);
                if self[ty].align == self[array].align {
                    array
                } else {
                    self.variant(array, Some(self[ty].align), false)
                }
            }
            TypeKind::Function(_) => ty,
            _ => ty.with(qualifiers),
        }
    }

    /// `ty` without qualifiers, even on its elements.
    pub fn stripped(&mut self, ty: Type) -> Type {
        let TypeKind::Array(element, length) = self[ty].kind else {
            return ty.unqualified();
        };
        let element = self.stripped(element);
        self.array_of(element, length)
    }

    #[inline]
    pub fn class(&self, ty: Type) -> Class {
        self[ty].class
    }

    /// The alignment in bytes. A small atomic object is aligned to its size, as in gcc.
    #[inline]
    pub fn align(&self, ty: Type) -> u32 {
        let data = &self[ty];
        let is_word = ty.is(Qualifiers::ATOMIC)
            && data.class != Class::Array
            && data.size.is_power_of_two()
            && data.size <= 16;
        if is_word {
            data.align.max(data.size as u32)
        } else {
            data.align
        }
    }

    /// The alignment that the ABI promises to a variable because it is a large array, or else 1.
    #[inline]
    pub fn array_align(&self, ty: Type) -> u32 {
        let least = self.model.array_align;
        match self[ty].class == Class::Array && self[ty].size >= least.into() {
            true => least,
            false => 1,
        }
    }

    pub fn is_bool(&self, ty: Type) -> bool {
        self[ty].basic == Basic::Bool
    }

    pub fn format(&self, ty: Type) -> Format {
        self.model.format(self[ty].basic)
    }

    /// The IR's type for a value. An aggregate is handled by its address.
    #[inline]
    pub fn ir_type(&self, ty: Type) -> callpipe_ir::Type {
        match self[ty].class {
            Class::Integer => callpipe_ir::Type::int((self[ty].size as u32 * 8).max(32)),
            Class::Float => self.format(ty).ir_type(),
            _ => callpipe_ir::Type::int(self.model.pointer_bits),
        }
    }

    /// What a load or store of `ty` moves, unless it is an aggregate.
    #[inline]
    pub fn memory_type(&self, ty: Type) -> Option<MemoryType> {
        match self[ty].class {
            Class::Integer | Class::Pointer => {
                Some(MemoryType::int(self[ty].size as u32, self[ty].is_signed))
            }
            Class::Float => Some(self.ir_type(ty).into()),
            _ => None,
        }
    }

    #[inline]
    pub fn pointee(&self, ty: Type) -> Option<Type> {
        if let TypeKind::Pointer(target) = self[ty].kind {
            Some(target)
        } else {
            None
        }
    }

    /// The type in the IR of a vector, unless its lanes are wider than the IR's.
    #[inline]
    pub fn ir_vector(&self, ty: Type) -> Option<callpipe_ir::VectorType> {
        let TypeKind::Vector(lane, count) = self[ty].kind else {
            return None;
        };
        let lane = callpipe_ir::Lane::of(self.memory_type(Type::basic(lane))?)?;
        Some(callpipe_ir::VectorType::fixed(lane, count.into()))
    }

    /// The type and the number of the elements of an array or vector.
    pub fn elements(&self, ty: Type) -> Option<(Type, Length)> {
        match self[ty].kind {
            TypeKind::Array(element, length) => Some((element, length)),
            TypeKind::Vector(lane, count) => Some((Type::basic(lane), Length::Fixed(count.into()))),
            _ => None,
        }
    }

    pub fn signature(&self, function: Type) -> Option<&Signature> {
        if let TypeKind::Function(id) = self[function].kind {
            Some(&self.signatures[id])
        } else {
            None
        }
    }

    /// The local that holds the size of a variable-length array, or of a struct with one.
    pub fn variable_size(&self, ty: Type) -> Option<LocalId> {
        match self[ty].kind {
            TypeKind::Array(_, Length::Variable(size)) => Some(size),
            TypeKind::Record(tag) => self.tags[tag].variable_size,
            _ => None,
        }
    }

    /// `_BitInt(bits)`, which is stored as the smallest standard type that holds it.
    pub fn bit_precise(&mut self, bits: u32, is_signed: bool) -> Type {
        let stored = self
            .model
            .integer(bits.next_power_of_two().max(8), is_signed);
        self.intern(TypeKind::BitInt(
            stored.expect("no wider one is allowed"),
            bits as u8,
        ))
    }

    pub fn is_bit_precise(&self, ty: Type) -> bool {
        matches!(self[ty].kind, TypeKind::BitInt(..))
    }

    /// The largest size of an object: that which a pointer difference can span.
    pub fn max_size(&self) -> u64 {
        self.model.max(self.model.difference()) as u64
    }

    /// The integer promotions (C17 6.3.1.1p2).
    #[inline]
    pub fn promoted(&self, ty: Type) -> Type {
        let data = &self[ty];
        match data.kind {
            _ if data.class != Class::Integer => ty,
            TypeKind::Narrowed(..) | TypeKind::BitInt(..) => ty,
            _ => Type::basic(data.basic.max(Basic::Int)),
        }
    }

    /// The default argument promotions (C17 6.5.2.2p6).
    pub fn promoted_argument(&self, ty: Type) -> Type {
        if self[ty].kind == TypeKind::Basic(Basic::Float) {
            Type::DOUBLE
        } else {
            self.promoted(ty)
        }
    }

    /// The usual arithmetic conversions of two real types (C17 6.3.1.8).
    #[inline]
    pub fn common_real(&self, left: Type, right: Type) -> Type {
        let (left, right) = (self.promoted(left), self.promoted(right));
        let (one, other) = (&self[left], &self[right]);
        let higher = one.basic.max(other.basic);
        if left == right || higher.is_float() {
            return if one.basic == higher { left } else { right };
        }
        if one.bits != other.bits {
            return if one.bits > other.bits { left } else { right };
        }
        if one.bits < self.model.bits(higher)
            || self.is_bit_precise(left) && self.is_bit_precise(right)
        {
            return if one.is_signed { right } else { left };
        }
        // A standard type outranks a `_BitInt` of its width (C23 6.3.1.1).
        let higher = match (one.kind, other.kind) {
            (TypeKind::BitInt(..), _) => other.basic,
            (_, TypeKind::BitInt(..)) => one.basic,
            _ => higher,
        };
        Type::basic(if one.is_signed && other.is_signed {
            higher
        } else {
            higher.to_unsigned()
        })
    }
}
