//! When two types count as the same, and what two declarations of one thing say together (C17 6.2.7).

use super::{Length, Signature, Type, TypeKind, Types};

impl Types {
    pub fn are_compatible(&self, one: Type, other: Type) -> bool {
        one.qualifiers() == other.qualifiers() && self.are_compatible_unqualified(one, other)
    }

    /// As [`Types::are_compatible`], apart from the outermost qualifiers.
    pub fn are_compatible_unqualified(&self, one: Type, other: Type) -> bool {
        match (self[one].kind, self[other].kind) {
            (one, other) if one == other => true,
            (TypeKind::Pointer(one), TypeKind::Pointer(other)) => self.are_compatible(one, other),
            (TypeKind::Array(_, Length::Fixed(one)), TypeKind::Array(_, Length::Fixed(other)))
                if one != other =>
            {
                false
            }
            (TypeKind::Array(one, _), TypeKind::Array(other, _)) => {
                self.are_compatible_unqualified(one, other)
            }
            (TypeKind::Function(one), TypeKind::Function(other)) => {
                self.signatures_agree(&self.signatures[one], &self.signatures[other])
            }
            (TypeKind::Enum(_), TypeKind::Basic(_)) | (TypeKind::Basic(_), TypeKind::Enum(_)) => {
                self[one].basic == self[other].basic
            }
            _ => false,
        }
    }

    /// C17 6.7.6.3p15.
    fn signatures_agree(&self, one: &Signature, other: &Signature) -> bool {
        let suits_unprototyped_calls = |signature: &Signature| {
            !signature.is_variadic
                && signature.parameters.iter().all(|&parameter| {
                    self.are_compatible(parameter, self.promoted_argument(parameter))
                })
        };
        self.are_compatible(one.result, other.result)
            && if one.has_prototype && other.has_prototype {
                one.is_variadic == other.is_variadic
                    && one.parameters.len() == other.parameters.len()
                    && one
                        .parameters
                        .iter()
                        .zip(&other.parameters)
                        .all(|(&one, &other)| self.parameters_agree(one, other))
            } else {
                suits_unprototyped_calls(one) && suits_unprototyped_calls(other)
            }
    }

    fn parameters_agree(&self, one: Type, other: Type) -> bool {
        let holds = |union, ty| {
            self.transparent_members(union)
                .any(|field| self.are_compatible_unqualified(self.fields[field].ty, ty))
        };
        self.are_compatible(one, other) || holds(one, other) || holds(other, one)
    }

    /// The type that has what either of two compatible types knows.
    pub fn composite(&mut self, one: Type, other: Type) -> Type {
        match (self[one].kind, self[other].kind) {
            (first, second) if first == second => one,
            (TypeKind::Pointer(first), TypeKind::Pointer(second)) => {
                let target = self.composite(first, second);
                self.pointer_to(target).with(one.qualifiers())
            }
            (TypeKind::Array(first, first_length), TypeKind::Array(second, second_length)) => {
                let element = self.composite(first, second);
                let length = match (first_length, second_length) {
                    (Length::Unknown, length) => length,
                    (_, Length::Fixed(_)) if self.variable_size(element).is_none() => second_length,
                    (length, _) => length,
                };
                self.array_of(element, length)
            }
            (TypeKind::Function(first), TypeKind::Function(second)) => {
                let (mut first, mut second) = (
                    self.signatures[first].clone(),
                    self.signatures[second].clone(),
                );
                if !first.has_prototype {
                    std::mem::swap(&mut first, &mut second);
                }
                first.result = self.composite(first.result, second.result);
                for (parameter, &other) in first.parameters.iter_mut().zip(&second.parameters) {
                    *parameter = self.composite(*parameter, other);
                }
                self.function(first)
            }
            _ => one,
        }
    }
}
