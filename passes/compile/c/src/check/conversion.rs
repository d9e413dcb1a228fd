//! The conversions that C makes by itself, and casts (C17 6.3, 6.5.4, 6.5.16.1).

use callpipe_core::Diagnostic;

use super::Checker;
use crate::arithmetic::wrap;
use crate::ast;
use crate::qualifiers::Qualifiers;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{Base, Definition, ExprId, ExprKind, Piece, Static};
use crate::types::{Class, FieldId, Type, TypeKind};
use crate::warning::Warning;

/// Why a value is converted as if by assignment.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Assignment,
    Initialization,
    Return,
    /// Counted from 1, with the function's name if it has one.
    Argument(usize, Option<Symbol>),
}

impl Checker<'_> {
    /// Checks an expression whose value is wanted.
    #[inline]
    pub(super) fn value(&mut self, id: ast::ExprId) -> Fallible<ExprId> {
        let expr = self.expression(id)?;
        self.value_of(expr)
    }

    #[inline]
    pub(super) fn designates(&self, expr: ExprId) -> bool {
        use ExprKind::*;
        matches!(
            self.unit.exprs[expr].kind,
            Local(_) | Global(_) | Dereference(_) | Member(..) | Part { .. } | Literal(..)
        )
    }

    /// Reads an object, or turns an array or function into a pointer (C17 6.3.2.1).
    #[inline]
    pub(super) fn value_of(&mut self, expr: ExprId) -> Fallible<ExprId> {
        if !self.designates(expr) {
            return Ok(expr);
        }
        let ty = self.type_of(expr);
        self.origin = self.unit.exprs[expr].origin;
        let data = &self.unit.types[ty];
        match data.kind {
            TypeKind::Array(element, _) => return Ok(self.address_as(expr, element)),
            TypeKind::Function(_) => return Ok(self.address(expr)),
            TypeKind::Record(_) if data.is_variably_modified => self.require_fixed_size(ty)?,
            _ if !data.is_complete && data.class != Class::Void => {
                return Err(self.incomplete("this value", ty).into());
            }
            _ => {}
        }
        if (ty.is(Qualifiers::CONST) || self.in_static_initializer)
            && let Some(known) = self.known_contents(expr)
        {
            return Ok(known);
        }
        self.check_atomic_access(ty)?;
        let value = self.load(expr);
        Ok(self.narrowed(value, expr))
    }

    /// Gives `value`, which `object` holds, the type that a bit-field's width calls for.
    #[inline]
    pub(super) fn narrowed(&mut self, value: ExprId, object: ExprId) -> ExprId {
        let Some(bits) = self.unit.bit_field(object) else {
            return value;
        };
        let data = self.unit.types[self.type_of(value)];
        let ty = match u32::from(bits.width) {
            _ if matches!(data.kind, TypeKind::BitInt(..)) => return value,
            width if width == data.bits || data.bits < 32 => return value,
            ..32 => Type::INT,
            32 => Type::basic(
                self.unit
                    .types
                    .model
                    .integer(32, data.is_signed)
                    .expect("`int` has 32 bits"),
            ),
            _ => self
                .unit
                .types
                .intern(TypeKind::Narrowed(data.basic, bits.width)),
        };
        self.convert(value, ty)
    }

    /// The value of a `constexpr` object, or, where gcc accepts one as a constant, of a `const` one.
    fn known_contents(&mut self, object: ExprId) -> Option<ExprId> {
        let ty = self.unit.types.value_type(self.type_of(object));
        if self.type_of(object).is(Qualifiers::VOLATILE) || self.unit.bit_field(object).is_some() {
            return None;
        }
        if let ExprKind::Local(local) = self.unit.exprs[object].kind {
            return self.frame.locals[local]
                .constant
                .filter(|_| self.in_static_initializer);
        }
        if !self.in_static_initializer && !self.unit.lexemes.standard.is_c23() {
            return None;
        }
        let Static::Address(Base::Global(global), offset) = self.unit.static_address(object)?
        else {
            return None;
        };
        let global = &self.unit.globals[global];
        if let (Definition::String(string), true) = (global.definition, self.in_static_initializer)
        {
            let (literal, data) = (&self.unit.lexemes.strings[string], self.unit.types[ty]);
            if ty != Type::basic(literal.element) || offset % data.size as i64 != 0 {
                return None;
            }
            let index = usize::try_from(offset / data.size as i64).ok()?;
            let unit = literal.units(data.size as usize).chain([0]).nth(index)?;
            return Some(self.number(wrap(unit.into(), data.bits, data.is_signed), ty));
        }
        let is_settled =
            global.ty.is(Qualifiers::CONST) && (self.in_static_initializer || global.is_constexpr);
        let Definition::Data(pieces) = global.definition else {
            return None;
        };
        let pieces = &self.unit.pieces[pieces];
        let piece = pieces[pieces
            .binary_search_by_key(&(offset as u64), |piece| piece.offset)
            .ok()?];
        (is_settled && piece.bits.is_none() && self.type_of(piece.value) == ty)
            .then_some(piece.value)
    }

    pub(super) fn incomplete(&self, subject: &str, ty: Type) -> Diagnostic {
        let error = self.error(format!(
            "{subject} has the incomplete type `{}`",
            self.spell(ty)
        ));
        match self.unit.types[ty].kind {
            TypeKind::Record(tag) => error.note(
                self.unit.types.tags[tag].origin,
                "it is declared here, but its members are not known yet",
            ),
            _ => error,
        }
    }

    #[inline]
    pub(super) fn promote(&mut self, value: ExprId) -> ExprId {
        self.convert(value, self.unit.types.promoted(self.type_of(value)))
    }

    /// Checks that a value can be tested for being nonzero.
    #[inline]
    pub(super) fn as_condition(&mut self, value: ExprId) -> Fallible<ExprId> {
        match self.class_of(value) {
            Class::Integer | Class::Float | Class::Pointer => Ok(value),
            Class::Complex => Ok(self.convert(value, Type::BOOL)),
            _ => self.fail(format!(
                "a condition must be a number or a pointer, not `{}`",
                self.spell(self.type_of(value))
            )),
        }
    }

    pub(super) fn condition(&mut self, id: ast::ExprId) -> Fallible<ExprId> {
        let value = self.value(id)?;
        self.as_condition(value)
    }

    /// Checks an expression that is to come out as a number if it can.
    pub(super) fn folded_value(&mut self, id: ast::ExprId) -> Fallible<ExprId> {
        let outer = std::mem::replace(&mut self.in_integer_constant, true);
        let value = self.value(id);
        self.in_integer_constant = outer;
        value
    }

    /// Checks an integer constant expression. `what` names it in the error.
    pub(super) fn integer_constant(
        &mut self,
        id: ast::ExprId,
        what: &str,
    ) -> Fallible<(i128, ExprId)> {
        let value = self.folded_value(id)?;
        match self.as_integer(value) {
            Some(number) => Ok((number, value)),
            None => crate::report::fail(
                self.ast.exprs[id].origin,
                format!("{what} must be an integer constant"),
            ),
        }
    }

    /// C17 6.3.2.3p3.
    pub(super) fn is_null_constant(&self, value: ExprId) -> bool {
        self.unit.number(value) == Some(0)
            && (self.class_of(value) == Class::Integer || self.type_of(value) == self.void_pointer)
    }

    /// Converts `value` as if by assignment to an object of type `to`.
    #[inline]
    pub(super) fn convert_for(
        &mut self,
        purpose: Purpose,
        value: ExprId,
        to: Type,
    ) -> Fallible<ExprId> {
        let to = self.unit.types.value_type(to);
        if self.type_of(value) == to {
            Ok(value)
        } else {
            self.convert_differing_for(purpose, value, to)
        }
    }

    fn convert_differing_for(
        &mut self,
        purpose: Purpose,
        value: ExprId,
        to: Type,
    ) -> Fallible<ExprId> {
        let from = self.type_of(value);
        match (self.unit.types.class(to), self.unit.types.class(from)) {
            (Class::Integer, Class::Integer) => self.warn_of_overflow(value, to),
            (target, source) if target.is_arithmetic() && source.is_arithmetic() => {}
            (Class::Integer, Class::Pointer) if self.unit.types.is_bool(to) => {}
            (Class::Pointer, _) if self.is_null_constant(value) => {}
            (Class::Pointer, Class::Pointer) => self.check_pointer_assignment(purpose, from, to)?,
            (Class::Pointer, Class::Integer) => {
                let error = self.mismatch(purpose, from, to);
                self.outdated(
                    Warning::IntConversion,
                    error.help(
                        "an integer does not become a pointer without a cast; is an `&` missing?",
                    ),
                )?;
            }
            (Class::Integer, Class::Pointer) => {
                let is_string =
                    self.unit.string_literal(value).is_some() && self.unit.types[to].size == 1;
                let help = match is_string {
                    true => {
                        "double quotes make a string; one character is written in single quotes"
                    }
                    false => {
                        "a pointer does not become an integer without a cast; is a `*` missing?"
                    }
                };
                self.outdated(
                    Warning::IntConversion,
                    self.mismatch(purpose, from, to).help(help),
                )?;
            }
            (_, Class::Void) => {
                return self.fail("this expression has the type `void`, so it has no value to use");
            }
            _ => {
                let member = self
                    .unit
                    .types
                    .transparent_members(to)
                    .find(|&field| self.suits_member(value, field));
                return match member.filter(|_| matches!(purpose, Purpose::Argument(..))) {
                    Some(field) => Ok(self.wrap_in_union(value, field, to)),
                    None => Err(self.mismatch(purpose, from, to).into()),
                };
            }
        }
        Ok(self.convert(value, to))
    }

    /// Warns of a constant that fits the target neither as a signed nor as an unsigned number.
    fn warn_of_overflow(&mut self, value: ExprId, to: Type) {
        let data = self.unit.types[to];
        if let Some(number) = self.unit.number(value)
            && wrap(number, data.bits, true)
                != wrap(number, self.unit.types[self.type_of(value)].bits, true)
            && [true, false]
                .into_iter()
                .all(|signed| wrap(number, data.bits, signed) != number)
            && !self.unit.types.is_bool(to)
            && self.is_evaluated
        {
            self.warn_of(
                Warning::Overflow,
                format!(
                    "{number} does not fit in `{}`, and becomes {}",
                    self.spell(to),
                    wrap(number, data.bits, data.is_signed)
                ),
            );
        }
    }

    fn describe(&self, purpose: Purpose, from: Type, to: Type) -> String {
        let (from, to) = (self.spell(from), self.spell(to));
        match purpose {
            Purpose::Assignment => format!("assigning `{from}` to `{to}`"),
            Purpose::Initialization => format!("initialising `{to}` with `{from}`"),
            Purpose::Return => format!("returning `{from}` from a function that returns `{to}`"),
            Purpose::Argument(number, function) => {
                let function = function
                    .map(|name| format!(" of `{}`", self.name(name)))
                    .unwrap_or_default();
                format!("passing `{from}` as argument {number}{function}, which takes `{to}`")
            }
        }
    }

    fn mismatch(&self, purpose: Purpose, from: Type, to: Type) -> Diagnostic {
        self.error(format!(
            "incompatible types when {}",
            self.describe(purpose, from, to)
        ))
    }

    fn check_pointer_assignment(&mut self, purpose: Purpose, from: Type, to: Type) -> Fallible<()> {
        let types = &self.unit.types;
        let (Some(source), Some(target)) = (types.pointee(from), types.pointee(to)) else {
            return Ok(());
        };
        let (one, other) = (types[source], types[target]);
        // gcc lets `char *` and `unsigned char *` mix, and says so only under -Wall.
        let differ_in_sign = one.class == Class::Integer
            && other.class == Class::Integer
            && one.basic.to_unsigned() == other.basic.to_unsigned();
        let agree = source.is(Qualifiers::ATOMIC) == target.is(Qualifiers::ATOMIC)
            && (differ_in_sign || types.are_compatible_unqualified(source, target));
        if !agree && one.class != Class::Void && other.class != Class::Void {
            return self.outdated(
                Warning::IncompatiblePointerTypes,
                self.error(format!(
                    "incompatible pointer types when {}",
                    self.describe(purpose, from, to)
                )),
            );
        }
        if let Some(lost) = source
            .qualifiers()
            .without(target.qualifiers() | Qualifiers::ATOMIC)
            .words()
            .next()
        {
            self.warn_of(
                Warning::DiscardedQualifiers,
                format!(
                    "`{lost}` is discarded when {}",
                    self.describe(purpose, from, to)
                ),
            );
        }
        Ok(())
    }

    fn suits_member(&self, value: ExprId, field: FieldId) -> bool {
        let types = &self.unit.types;
        let (from, to) = (self.type_of(value), types.fields[field].ty);
        match (types.pointee(from), types.pointee(to)) {
            (_, Some(_)) if self.is_null_constant(value) => true,
            (Some(source), Some(target)) => {
                types.are_compatible_unqualified(source, target)
                    || [source, target]
                        .iter()
                        .any(|&ty| types.class(ty) == Class::Void)
            }
            _ => types.are_compatible_unqualified(from, to),
        }
    }

    fn wrap_in_union(&mut self, value: ExprId, field: FieldId, union: Type) -> ExprId {
        let field = self.unit.types.fields[field];
        let value = self.convert(value, self.unit.types.value_type(field.ty));
        self.literal_value(
            union,
            &[Piece {
                offset: 0,
                bits: field.bits,
                value,
            }],
        )
    }

    pub(super) fn cast(&mut self, value: ExprId, to: Type) -> Fallible<ExprId> {
        let types = &self.unit.types;
        let (from, to) = (self.type_of(value), types.value_type(to));
        let is_allowed = match (types.class(to), types.class(from)) {
            (Class::Void, _) => true,
            (Class::Vector, _) | (_, Class::Vector) if from != to => {
                return self.reinterpret(value, to);
            }
            (Class::Vector, _) => true,
            (Class::Pointer, source) => matches!(source, Class::Pointer | Class::Integer),
            (target, Class::Pointer) if target.is_arithmetic() => target == Class::Integer,
            (Class::Record, _) if from != to => {
                // GNU C casts a value to a union that has a member of its type.
                let mut fields = types
                    .record(to)
                    .into_iter()
                    .flat_map(|tag| types.fields_of(tag));
                match fields.find(|&id| {
                    types.fields[id].is_in_union
                        && types.are_compatible_unqualified(types.fields[id].ty, from)
                }) {
                    Some(field) => return Ok(self.wrap_in_union(value, field, to)),
                    None => false,
                }
            }
            (Class::Record, _) => true,
            (target, source) => {
                target.is_arithmetic() && source.is_arithmetic() && types[to].is_complete
            }
        };
        if is_allowed {
            Ok(self.convert(value, to))
        } else {
            self.fail(format!(
                "cannot cast `{}` to `{}`",
                self.spell(from),
                self.spell(to)
            ))
        }
    }
}
