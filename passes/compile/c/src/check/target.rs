//! The target's intrinsics, and the attribute `target`. The target has the table; no header declares them.

use callpipe_core::Name;
use callpipe_ir::{Extensions, IntrinsicType, Lane};

use super::Checker;
use super::conversion::Purpose;
use super::scope::Meaning;
use crate::arithmetic::Basic;
use crate::ast;
use crate::qualifiers::Qualifiers;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{ExprId, Intrinsic};
use crate::types::{Type, TypeKind};

fn basic(lane: Lane) -> Basic {
    match lane {
        Lane::I8 => Basic::SignedChar,
        Lane::I16 => Basic::Short,
        Lane::I32 => Basic::Int,
        Lane::I64 => Basic::LongLong,
        Lane::F32 => Basic::Float,
        Lane::F64 => Basic::Double,
    }
}

impl Checker<'_> {
    /// The processor that the strings of a `target` attribute make of `earlier`, or of the unit's.
    pub(super) fn extended_processor(
        &self,
        earlier: Option<Name>,
        options: &[ast::ExprId],
    ) -> Fallible<Name> {
        let Some(extensions) = self.platform.extensions else {
            return self.fail("`target` is not supported for this processor");
        };
        let own = &self.reporter.context.target().march;
        let mut march = earlier.map_or(own.clone(), |name| name.to_string());
        for &option in options {
            let ast::ExprKind::String(text) = self.ast.exprs[option].kind else {
                return self.fail("the attribute `target` takes strings");
            };
            let extended = extensions.extend(&march, &self.unit.text(text));
            march = extended.map_err(|why| self.error(why))?;
        }
        Ok(Name::new(&march))
    }

    /// The number of the intrinsic `name`, and whether it is known without a further `#include`.
    fn find_intrinsic(&self, name: Symbol) -> Option<(&'static dyn Extensions, u16, bool)> {
        let (extensions, symbols) = (self.platform.extensions?, &self.unit.lexemes.symbols);
        if !matches!(self.scopes.meaning(name), Meaning::Undeclared) {
            return None;
        }
        let spelling = symbols.bytes(name);
        let is_declared = |name| !matches!(self.scopes.meaning(name), Meaning::Undeclared);
        let is_known = spelling.starts_with(b"__builtin_")
            || symbols.find(extensions.header().1).is_some_and(is_declared);
        Some((extensions, extensions.find(spelling)?, is_known))
    }

    /// Says how to use `name`, if it is an intrinsic.
    pub(super) fn intrinsic_advice(&self, name: Symbol) -> Option<String> {
        let (extensions, _, is_known) = self.find_intrinsic(name)?;
        let (name, header) = (self.name(name), extensions.header().0);
        Some(match is_known {
            true => format!("`{name}` is an intrinsic, which can only be called"),
            false => format!("`{name}` is an intrinsic: add `#include <{header}>`"),
        })
    }

    /// The call, if `name` is an intrinsic.
    pub(super) fn intrinsic_call(
        &mut self,
        name: Symbol,
        written: &[ast::ExprId],
    ) -> Fallible<Option<ExprId>> {
        // Most programs thus never have the target read its table.
        if crate::builtin::exists(&self.name(name)) {
            return Ok(None);
        }
        let Some((extensions, number, true)) = self.find_intrinsic(name) else {
            return Ok(None);
        };
        let (declared, origin) = (extensions.intrinsic(number), self.origin);
        let mut arguments = self.values(written)?;
        let wanted = declared.parameters.len();
        if arguments.len() != wanted {
            let error = self.wrong_argument_count(Some(name), wanted, false, arguments.len());
            return Err(error.into());
        }
        for (index, (argument, &ty)) in arguments.iter_mut().zip(&declared.parameters).enumerate() {
            self.origin = self.unit.exprs[*argument].origin;
            *argument = match self.constant_argument(*argument, ty) {
                Some(Ok(number)) => self.int(number),
                Some(Err(what)) => {
                    let (position, name) = (index + 1, declared.name);
                    return self.fail(format!("argument {position} of `{name}` must be {what}"));
                }
                None => {
                    let ty = self.intrinsic_type(ty);
                    self.convert_for(Purpose::Argument(index + 1, Some(name)), *argument, ty)?
                }
            };
        }
        self.origin = origin;
        let result = self.intrinsic_type(declared.result);
        Ok(Some(self.intrinsic(
            Intrinsic::Target(number),
            &arguments,
            result,
        )))
    }

    /// For a parameter that takes only constants, the number to pass or else what it takes.
    fn constant_argument(&self, value: ExprId, ty: IntrinsicType) -> Option<Result<u32, String>> {
        let number = self.as_integer(value).and_then(|it| u32::try_from(it).ok());
        Some(match ty {
            IntrinsicType::Below(end) => (number.filter(|&number| number < end))
                .ok_or_else(|| format!("an integer constant from 0 to {}", end - 1)),
            IntrinsicType::OneOf(numbers) => (number.filter(|it| numbers.contains(it)))
                .ok_or_else(|| format!("an integer constant among {numbers:?}")),
            IntrinsicType::Word(words) => {
                let text = self.unit.string_literal(value).map(|it| self.unit.text(it));
                let index = words.iter().position(|&it| Some(it) == text.as_deref());
                (index.map(|index| index as u32))
                    .ok_or_else(|| format!("a string literal among {}", words.join(", ")))
            }
            _ => return None,
        })
    }

    fn intrinsic_type(&mut self, ty: IntrinsicType) -> Type {
        let types = &mut self.unit.types;
        match ty {
            IntrinsicType::Signed(lane) => Type::basic(basic(lane)),
            IntrinsicType::Unsigned(lane) => Type::basic(basic(lane).to_unsigned()),
            IntrinsicType::Vector(ty) => {
                types.intern(TypeKind::Vector(basic(ty.lane()), ty.count() as u16))
            }
            IntrinsicType::Pointer { is_written: true } => self.void_pointer,
            IntrinsicType::Pointer { .. } => types.pointer_to(Type::VOID.with(Qualifiers::CONST)),
            _ => Type::VOID,
        }
    }
}
