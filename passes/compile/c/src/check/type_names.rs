//! From specifiers and declarators to types (C17 6.7.2 to 6.7.7).

use smallvec::SmallVec;

use super::Checker;
use super::build::Setup;
use super::scope::Meaning;
use crate::arithmetic::Basic;
use crate::ast::{self, BaseType, Declarator, Derivation, Specifiers, Storage, TypeName};
use crate::list::List;
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::report::{Failure, Fallible};
use crate::typed::LocalId;
use crate::types::{Class, Length, MAX_BIT_INT, Signature, Type, TypeKind};
use crate::warning::Warning;

impl Checker<'_> {
    /// The type, and the assignments that compute any array sizes in it.
    pub(super) fn type_name(&mut self, name: TypeName) -> Fallible<(Type, Setup)> {
        let (origin, outer) = (self.origin, self.preparations.len());
        let ast::Declaration {
            specifiers,
            declarators,
        } = self.ast.declarations[name];
        let declarator = &self.ast.declarators[declarators][0];
        if specifiers.storage.is_some() || specifiers.is_thread_local {
            return self.fail("a type name cannot have a storage class");
        }
        let base = self.base_type(&specifiers)?;
        let mut ty = self.declared_type(base, declarator)?;
        if !specifiers.attributes.is_empty() || !declarator.attributes.is_empty() {
            let requests = self.requests(&[specifiers.attributes, declarator.attributes])?;
            ty = self.apply_to_typedef(ty, &requests)?;
        }
        self.origin = origin;
        Ok((ty, self.preparations.drain(outer..).collect()))
    }

    pub(super) fn base_type(&mut self, specifiers: &Specifiers) -> Fallible<Type> {
        self.origin = specifiers.origin;
        let ty = match specifiers.base {
            BaseType::Basic(basic) => Type::basic(basic),
            BaseType::Complex(basic) => self.unit.types.intern(TypeKind::Complex(basic)),
            BaseType::BitInt { width, is_signed } => {
                let (width, _) = self.integer_constant(width, "the width of a `_BitInt`")?;
                let least = 1 + i128::from(is_signed);
                if !(least..=MAX_BIT_INT.into()).contains(&width) {
                    return self.fail(format!(
                        "this `_BitInt` must have from {least} to {MAX_BIT_INT} bits"
                    ));
                }
                self.unit.types.bit_precise(width as u32, is_signed)
            }
            BaseType::Missing => {
                let error = self
                    .error("this declaration has no type")
                    .help("old C assumed `int`; write the type");
                self.outdated(Warning::ImplicitInt, error)
                    .map(|()| Type::INT)?
            }
            BaseType::Typedef(name) => match self.scopes.meaning(name) {
                Meaning::Typedef(ty, _) => ty,
                Meaning::Broken => return Err(Failure::REPORTED),
                _ => return self.fail(format!("`{}` is not a type here", self.name(name))),
            },
            BaseType::Tag(tag) => self.tag_specifier(tag, false)?,
            BaseType::TypeofExpr { expr, unqualified } => {
                let operand = self.unevaluated(|this| this.expression(expr))?;
                let ty = self.type_of(operand);
                if self.unit.bit_field(operand).is_some() {
                    return self.fail("`typeof` cannot be applied to a bit-field");
                }
                if self.unit.types[ty].is_variably_modified {
                    let evaluated = self.evaluated(operand)?;
                    self.preparations.push(evaluated);
                }
                if unqualified {
                    self.unit.types.stripped(ty)
                } else {
                    ty
                }
            }
            BaseType::TypeofType { name, unqualified } => {
                let (ty, sizes) = self.type_name(name)?;
                self.preparations.extend(sizes);
                if unqualified {
                    self.unit.types.stripped(ty)
                } else {
                    ty
                }
            }
            BaseType::Atomic(name) => self
                .type_name(name)
                .and_then(|(ty, _)| self.qualify(ty, Qualifiers::ATOMIC))?,
            BaseType::Inferred => {
                return self.fail(
                    "a type can be inferred only for a plain variable with an initial value",
                );
            }
        };
        if matches!(
            self.unit.types[ty].basic,
            Basic::Int128 | Basic::UnsignedInt128
        ) && !self.unit.types.model.has_int128
        {
            return self.fail("`__int128` is not supported on this target");
        }
        let ty = self.vectorized(ty, specifiers.attributes)?;
        self.qualify(ty, specifiers.qualifiers)
    }

    #[inline]
    fn qualify(&mut self, ty: Type, qualifiers: Qualifiers) -> Fallible<Type> {
        let class = self.unit.types.class(ty);
        if qualifiers.contains(Qualifiers::ATOMIC)
            && matches!(class, Class::Array | Class::Function)
        {
            return self.fail("an array or function type cannot be `_Atomic`");
        }
        if qualifiers.contains(Qualifiers::RESTRICT)
            && !matches!(class, Class::Pointer | Class::Array)
        {
            return self.fail("only a pointer can be `restrict`");
        }
        Ok(self.unit.types.qualified(ty, qualifiers))
    }

    pub(super) fn declared_type(&mut self, base: Type, declarator: &Declarator) -> Fallible<Type> {
        self.origin = declarator.origin;
        let base = self.vectorized(base, declarator.attributes)?;
        self.derive(base, &self.ast.derivations[declarator.derivations])
    }

    /// Applies derivations, the one furthest from the name first.
    pub(super) fn derive(&mut self, mut ty: Type, derivations: &[Derivation]) -> Fallible<Type> {
        let origin = self.origin;
        for &derivation in derivations.iter().rev() {
            ty = match derivation {
                Derivation::Pointer(qualifiers) => self.unit.types.pointer_to(ty).with(qualifiers),
                Derivation::Array {
                    qualifiers,
                    is_static,
                    ..
                } if is_static || qualifiers != Qualifiers::NONE => {
                    return self.fail(
                        "`static` and qualifiers are allowed only in the first `[]` of a parameter",
                    );
                }
                Derivation::Array {
                    length, is_star, ..
                } => self.array_type(ty, length, is_star)?,
                Derivation::Function {
                    parameters,
                    is_variadic,
                    has_prototype,
                } => {
                    if !has_prototype && !parameters.is_empty() {
                        let error = self.error("the parameters of a declaration need types");
                        self.outdated(Warning::DeclarationMissingParameterType, error)?;
                    }
                    let outer = (
                        std::mem::replace(&mut self.in_prototype, true),
                        self.preparations.len(),
                    );
                    let listed = if has_prototype {
                        parameters
                    } else {
                        List::default()
                    };
                    let parameters =
                        self.scoped(|this| this.parameters(listed, is_variadic, &mut Vec::new()))?;
                    self.preparations.truncate(outer.1);
                    (self.in_prototype, self.origin) = (outer.0, origin);
                    self.function_type(Signature {
                        result: ty,
                        parameters,
                        is_variadic,
                        has_prototype,
                    })?
                }
            };
            self.origin = origin;
        }
        Ok(ty)
    }

    pub(super) fn function_type(&mut self, signature: Signature) -> Fallible<Type> {
        match self.unit.types.class(signature.result) {
            Class::Array => Err(self
                .error("a function cannot return an array")
                .help("return a pointer or a struct")
                .into()),
            Class::Function => Err(self
                .error("a function cannot return a function")
                .help("return a pointer to it")
                .into()),
            _ if let Err(refusal) = self.require_fixed_size(signature.result) => Err(refusal),
            _ => Ok(self.unit.types.function(Signature {
                result: self.unit.types.value_type(signature.result),
                ..signature
            })),
        }
    }

    fn array_type(
        &mut self,
        element: Type,
        length: Option<ast::ExprId>,
        is_star: bool,
    ) -> Fallible<Type> {
        let data = self.unit.types[element];
        if !data.is_complete {
            let error = self.error(format!(
                "an array cannot have elements of the type `{}`, whose size is unknown",
                self.spell(element)
            ));
            return Err(if data.class == Class::Array {
                error.help("only the first `[]` may be left empty")
            } else {
                error
            }
            .into());
        }
        if !data
            .size
            .is_multiple_of(self.unit.types.align(element).into())
        {
            return self.fail("an array's elements cannot be aligned to more than their size");
        }
        let length = match length {
            Some(length) => self.array_length(element, length)?,
            None if is_star && self.in_prototype => {
                Length::Variable(self.temporary(self.unit.types.size_type))
            }
            None if is_star => return self.fail("`[*]` is allowed only in a prototype"),
            None => Length::Unknown,
        };
        Ok(self.unit.types.array_of(element, length))
    }

    fn array_length(&mut self, element: Type, length: ast::ExprId) -> Fallible<Length> {
        let length = self.folded_value(length)?;
        if self.class_of(length) != Class::Integer {
            return self.fail(format!(
                "the length of an array must be an integer, not `{}`",
                self.spell(self.type_of(length))
            ));
        }
        match self.unit.number(length) {
            Some(..0) => self.fail("the length of an array cannot be negative"),
            Some(count) if self.unit.types.variable_size(element).is_none() => {
                self.fixed_length(element, count as u128)
            }
            _ if self.function.is_none() && self.scopes.at_file_scope() => {
                let error = self
                    .error("the length of an array outside a function must be an integer constant");
                Err(error
                    .help("a `const` variable does not count; use `#define` or an `enum`")
                    .into())
            }
            _ => {
                self.warn_of(Warning::Vla, "this array has a variable length");
                let (count, stride) = (
                    self.convert(length, self.unit.types.size_type),
                    self.size_of(element)?,
                );
                let (bytes, size) = (
                    self.operate(BinaryOp::Multiply, count, stride),
                    self.temporary(self.unit.types.size_type),
                );
                let assignment = self.write(size, bytes);
                self.preparations.push(assignment);
                Ok(Length::Variable(size))
            }
        }
    }

    pub(super) fn fixed_length(&self, element: Type, count: u128) -> Fallible<Length> {
        if count.saturating_mul(self.unit.types[element].size.max(1).into())
            > self.unit.types.max_size().into()
        {
            return self.fail("this array is too large for the target");
        }
        Ok(Length::Fixed(count as u64))
    }

    /// The type of a parameter, in which an array or function is a pointer (C17 6.7.6.3p7).
    pub(super) fn parameter_type(
        &mut self,
        specifiers: &Specifiers,
        base: Type,
        declarator: &Declarator,
    ) -> Fallible<Type> {
        self.origin = declarator.origin;
        if specifiers
            .storage
            .is_some_and(|storage| storage != Storage::Register)
            || specifiers.is_thread_local
        {
            return self.fail("the only storage class that a parameter can have is `register`");
        }
        let mut derivations =
            SmallVec::<[Derivation; 4]>::from_slice(&self.ast.derivations[declarator.derivations]);
        let mut qualifiers = Qualifiers::NONE;
        if let Some(Derivation::Array {
            qualifiers: written,
            is_static,
            ..
        }) = derivations.first_mut()
        {
            (qualifiers, *is_static) = (std::mem::take(written), false);
        }
        let base = self.vectorized(base, declarator.attributes)?;
        let ty = self.derive(base, &derivations)?;
        let ty = match self.unit.types[ty].kind {
            TypeKind::Array(element, _) => self.unit.types.pointer_to(element).with(qualifiers),
            TypeKind::Function(_) => self.unit.types.pointer_to(ty),
            _ => ty,
        };
        let requests = self.requests(&[specifiers.attributes, declarator.attributes])?;
        self.apply_mode(ty, &requests)
    }

    /// Declares the parameters of a prototype. Those of a definition are added to `locals`.
    pub(super) fn parameters(
        &mut self,
        list: List<ast::DeclarationId>,
        is_variadic: bool,
        locals: &mut Vec<LocalId>,
    ) -> Fallible<Box<[Type]>> {
        let list = &self.ast.parameters[list];
        let mut types = Vec::with_capacity(list.len());
        for &id in list {
            let ast::Declaration {
                specifiers,
                declarators,
            } = &self.ast.declarations[id];
            let (base, declarator) = (
                self.base_type(specifiers)?,
                &self.ast.declarators[*declarators][0],
            );
            let ty = self.parameter_type(specifiers, base, declarator)?;
            if self.unit.types.class(ty) == Class::Void {
                if list.len() == 1 && !is_variadic && declarator.name.is_none() && ty == Type::VOID
                {
                    break;
                }
                return self.fail(
                    "a parameter cannot have the type `void`; `(void)` alone means no parameters",
                );
            }
            types.push(self.unit.types.value_type(ty));
            if !self.in_prototype {
                let local = self.declare_parameter(declarator.name, ty, specifiers)?;
                self.watch_parameter(local, specifiers, declarator);
                locals.push(local);
            } else if let Some(name) = declarator.name {
                self.bind_new(name, Meaning::Parameter(ty))?;
            }
        }
        Ok(types.into())
    }
}
