//! `va_list` and the builtins of `<stdarg.h>` (C17 7.16).
//!
//! The IR's operations take the address of the list's state. That state is the `va_list` itself,
//! or its one element where the target makes `va_list` an array.

use callpipe_core::Origin;
use callpipe_ir::{Op, VaList};

use super::Checker;
use crate::arithmetic::Basic;
use crate::ast::{self, TagKind};
use crate::builtin::Builtin;
use crate::report::Fallible;
use crate::symbol::{Symbol, Symbols};
use crate::typed::{ExprId, Intrinsic};
use crate::types::{Class, Layout, Length, Type, Types};

/// The type `__builtin_va_list`.
pub(super) fn list_type(layout: VaList, types: &mut Types, symbols: &mut Symbols) -> Type {
    let (offset, area) = (
        Type::basic(Basic::UnsignedInt),
        types.pointer_to(Type::VOID),
    );
    let members = match layout {
        VaList::Pointer => return area,
        VaList::SystemV => [
            ("gp_offset", offset),
            ("fp_offset", offset),
            ("overflow_arg_area", area),
            ("reg_save_area", area),
        ],
    };
    let mut record = Layout::new(TagKind::Struct, None, None);
    for (name, ty) in members {
        let name = symbols.intern(name.as_bytes());
        record.place(Some(name), (ty, None), None, false, None, types);
    }
    let name = symbols.intern(b"__va_list_tag");
    let tag = types.declare_tag(TagKind::Struct, Some(name), Origin::NONE);
    types.complete_record(tag, &record, false);
    types.array_of(types.tag_type(tag), Length::Fixed(1))
}

impl Checker<'_> {
    /// The type of a parameter that is declared as a `va_list`.
    pub(super) fn va_list_parameter(&mut self) -> Type {
        match self.unit.types.elements(self.va_list) {
            Some((state, _)) => self.unit.types.pointer_to(state),
            None => self.va_list,
        }
    }

    /// The object that holds the state of the `va_list` that `list` names.
    fn list_state(&mut self, list: ast::ExprId) -> Fallible<ExprId> {
        let (origin, written) = (self.origin, self.expression(list)?);
        let (state, expected) = match self.unit.types.elements(self.va_list) {
            Some((expected, _)) => {
                let value = self.value_of(written)?;
                let is_pointer = self.class_of(value) == Class::Pointer;
                (is_pointer.then(|| self.pointed_to(value)), expected)
            }
            None => (Some(written), self.va_list),
        };
        let Some(state) =
            state.filter(|&state| self.unit.types.value_type(self.type_of(state)) == expected)
        else {
            return self.not_a_list(written);
        };
        self.origin = origin;
        Ok(state)
    }

    /// The same, for a builtin that changes the state.
    fn list_address(&mut self, list: ast::ExprId) -> Fallible<ExprId> {
        let state = self.list_state(list)?;
        if !self.is_lvalue(state) {
            return self.not_a_list(state);
        }
        Ok(self.address(state))
    }

    fn not_a_list(&self, list: ExprId) -> Fallible<ExprId> {
        self.fail(format!(
            "expected a variable of the type `va_list`, not `{}`",
            self.spell(self.type_of(list))
        ))
    }

    /// `va_start` or `va_copy`.
    pub(super) fn start_arguments(
        &mut self,
        builtin: Builtin,
        name: Symbol,
        written: &[ast::ExprId],
    ) -> Fallible<ExprId> {
        let [list] = self.leading(name, written)?;
        let list = self.list_address(list)?;
        if matches!(builtin, Builtin::VaCopy) {
            let [_, source] = self.leading(name, written)?;
            let source = self.list_state(source)?;
            let (source, target) = (self.value_of(source)?, self.pointed_to(list));
            let copied = self.store(target, source);
            return Ok(self.convert(copied, Type::VOID));
        }
        if !self
            .function
            .as_ref()
            .is_some_and(|function| function.is_variadic)
        {
            return self
                .fail("`va_start` can only be used in a function whose parameters end in `...`");
        }
        Ok(self.operation(Op::VaStart, &[list], Type::VOID))
    }

    pub(super) fn va_arg(&mut self, list: ast::ExprId, ty: Type) -> Fallible<ExprId> {
        let (list, ty) = (self.list_address(list)?, self.unit.types.value_type(ty));
        if !self.unit.types[ty].is_complete || self.unit.types.class(ty) == Class::Array {
            return self.fail(format!(
                "`va_arg` cannot fetch the type `{}`",
                self.spell(ty)
            ));
        }
        let passed = self.unit.types.promoted_argument(ty);
        if self.unit.types[passed].size != self.unit.types[ty].size {
            self.warn(format!(
                "`{}` is passed through `...` as `{}`, so `va_arg` should ask for that",
                self.spell(ty),
                self.spell(passed)
            ));
        }
        let value = self.intrinsic(Intrinsic::VaArg, &[list], passed);
        Ok(self.convert(value, ty))
    }
}
