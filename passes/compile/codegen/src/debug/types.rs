//! The entries for types (DWARF 5, chapter 5).

use callpipe_core::Name;
use callpipe_ir::debug::{Encoding, Member, Qualifier, Type, TypeId};
use gimli::constants::*;

use super::entry::{Entry, Field, Shape};
use super::{Dwarf, shared_label};

fn label_of(ty: TypeId) -> Name {
    shared_label(format_args!("type{ty}"))
}

/// A reference to a type. `void` is written by leaving that out.
pub fn reference(ty: impl Into<Option<TypeId>>) -> Field<'static> {
    (ty.into()).map_or(Field::Absent, |ty| Field::Reference(label_of(ty).into()))
}

fn name_field(name: impl Into<Option<Name>>) -> Field<'static> {
    (name.into()).map_or(Field::Absent, |name| Field::Text(name.as_str()))
}

fn number_field(number: Option<u64>) -> Field<'static> {
    number.map_or(Field::Absent, Field::Number)
}

fn member(member: &Member) -> Entry<'static> {
    let (ty, name) = (reference(member.ty), name_field(member.name));
    match member.bits {
        None => Entry::new(Shape::Member, [ty, Field::Number(member.offset), name]),
        Some((start, width)) => {
            let first = member.offset.wrapping_mul(8).wrapping_add(start.into());
            let [first, width] = [first, width.into()].map(Field::Number);
            Entry::new(Shape::BitField, [ty, first, width, name])
        }
    }
}

impl Dwarf<'_> {
    pub(super) fn types(&self) -> impl Iterator<Item = Entry<'static>> {
        (0..)
            .zip(&self.unit.types)
            .map(|(id, ty)| self.ty(ty).at(label_of(id)))
    }

    pub(super) fn pointer_to(&self, target: Field<'static>) -> Entry<'static> {
        Entry::new(
            Shape::Pointer,
            [Field::Number(self.address_size.into()), target],
        )
    }

    fn ty(&self, ty: &Type) -> Entry<'static> {
        match *ty {
            Type::Base {
                name,
                size,
                encoding,
            } => {
                let encoding = match encoding {
                    Encoding::Boolean => DW_ATE_boolean,
                    Encoding::Signed => DW_ATE_signed,
                    Encoding::Unsigned => DW_ATE_unsigned,
                    Encoding::SignedCharacter => DW_ATE_signed_char,
                    Encoding::UnsignedCharacter => DW_ATE_unsigned_char,
                    Encoding::Float => DW_ATE_float,
                    Encoding::Complex => DW_ATE_complex_float,
                };
                let [size, encoding] = [size, encoding.0.into()].map(Field::Number);
                Entry::new(Shape::Base, [name_field(name), size, encoding])
            }
            Type::Pointer(target) => self.pointer_to(reference(target)),
            Type::Qualified(qualifier, of) => {
                let shape = match qualifier {
                    Qualifier::Const => Shape::Const,
                    Qualifier::Volatile => Shape::Volatile,
                    Qualifier::Restrict => Shape::Restrict,
                    Qualifier::Atomic => Shape::Atomic,
                };
                Entry::new(shape, [reference(of)])
            }
            Type::Typedef { name, of } => {
                Entry::new(Shape::Typedef, [name_field(name), reference(of)])
            }
            Type::Array { of, length } => Entry::new(Shape::Array, [reference(of)])
                .with([Entry::new(Shape::Length, [number_field(length)])]),
            Type::Record {
                name,
                is_union,
                size,
                ref members,
            } => {
                let shape = if is_union {
                    Shape::Union
                } else {
                    Shape::Struct
                };
                let fields = [
                    Field::Flag(size.is_none()),
                    name_field(name),
                    number_field(size),
                ];
                Entry::new(shape, fields).with(members.iter().map(member))
            }
            Type::Enum {
                name,
                of,
                size,
                ref values,
            } => {
                let enumerator = |&(name, value): &(Name, i64)| {
                    Entry::new(Shape::Enumerator, [name_field(name), Field::Signed(value)])
                };
                Entry::new(
                    Shape::Enum,
                    [reference(of), Field::Number(size), name_field(name)],
                )
                .with(values.iter().map(enumerator))
            }
            Type::Function {
                result,
                ref parameters,
                is_variadic,
            } => {
                let listed = parameters.iter().flatten();
                let has_more = is_variadic || parameters.is_none();
                Entry::new(
                    Shape::FunctionType,
                    [Field::Flag(parameters.is_some()), reference(result)],
                )
                .with(listed.map(|&ty| Entry::new(Shape::ParameterType, [reference(ty)])))
                .with(has_more.then(|| Entry::new(Shape::MoreParameters, [])))
            }
        }
    }
}
