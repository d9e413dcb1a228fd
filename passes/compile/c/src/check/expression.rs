//! Expressions other than operators on values: names, literals, members, `sizeof` and the like.

use callpipe_core::Diagnostic;

use super::Checker;
use super::scope::Meaning;
use crate::ast::{self, Designator, TypeName, UnaryOp};
use crate::headers;
use crate::lex::literal::Constant;
use crate::lex::{StringId, StringLiteral};
use crate::list::List;
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::report::{Failure, Fallible};
use crate::symbol::Symbol;
use crate::typed::{Definition, ExprId, ExprKind, GlobalId, GlobalScope};
use crate::types::{Class, FieldId, Length, TagId, Type, TypeKind};

impl Checker<'_> {
    /// Checks an expression, leaving one that designates an object as it is.
    pub(super) fn expression(&mut self, id: ast::ExprId) -> Fallible<ExprId> {
        let ast::Expr { kind, origin } = self.ast.exprs[id];
        self.origin = origin;
        match kind {
            ast::ExprKind::Name(name) => self.identifier(name),
            ast::ExprKind::Constant(id) => Ok(self.constant(self.unit.lexemes.constants[id])),
            ast::ExprKind::String(id) => Ok(self.string(id)),
            ast::ExprKind::Boolean(value) => Ok(self.number(value.into(), Type::BOOL)),
            ast::ExprKind::Nullptr => Ok(self.number(0, self.void_pointer)),
            ast::ExprKind::Unary(UnaryOp::Sizeof, operand) => self.size_of_expression(operand),
            ast::ExprKind::Unary(UnaryOp::Alignof, operand) => {
                self.alignment_of_expression(operand)
            }
            ast::ExprKind::Unary(op, operand) => self.unary(op, operand),
            ast::ExprKind::Binary(..) => self.binary_chain(id),
            ast::ExprKind::Assign {
                op, target, value, ..
            } => self.assignment(op, target, value),
            ast::ExprKind::Conditional(condition, then, otherwise) => {
                let condition = self.condition(condition)?;
                let truth = self.truth(condition);
                let then = self.operand_that(truth != Some(false), then)?;
                let otherwise = self.operand_that(truth != Some(true), otherwise)?;
                self.origin = origin;
                self.conditional(condition, then, otherwise)
            }
            ast::ExprKind::OrElse(first, second) => self.or_else(first, second),
            ast::ExprKind::Call(callee, arguments) => self.call(callee, arguments),
            ast::ExprKind::Index(array, index) => {
                let array = self.expression(array)?;
                let array = if self.class_of(array) == Class::Vector {
                    self.first_lane(array)
                } else {
                    self.value_of(array)?
                };
                let index = self.value(index)?;
                self.origin = origin;
                self.subscript(array, index)
            }
            ast::ExprKind::Member(record, name) => {
                let record = self.expression(record)?;
                self.origin = origin;
                self.member(record, name)
            }
            ast::ExprKind::Arrow(pointer, name) => {
                let pointer = self.value(pointer)?;
                self.origin = origin;
                self.arrow(pointer, name)
            }
            ast::ExprKind::Cast(name, operand) => self.with_type(name, |this, ty| {
                let value = this.value(operand)?;
                this.origin = origin;
                this.cast(value, ty)
            }),
            ast::ExprKind::SizeofType(name) => {
                let (ty, sizes) = self.type_name(name)?;
                let size = self.size_of(ty)?;
                Ok(if self.unit.number(size).is_some() {
                    size
                } else {
                    self.after(&sizes, size)
                })
            }
            ast::ExprKind::AlignofType(name) => self
                .type_name(name)
                .and_then(|(ty, _)| self.alignment_of(ty)),
            ast::ExprKind::CompoundLiteral(name, initializer) => {
                self.with_type(name, |this, ty| this.compound_literal(ty, initializer))
            }
            ast::ExprKind::Braces(_) | ast::ExprKind::Designated(..) => {
                self.fail("braces are not allowed here")
            }
            ast::ExprKind::Generic(value, associations) => {
                self.generic_selection(value, associations)
            }
            ast::ExprKind::Statements(items) => self.statement_expression(items),
            ast::ExprKind::LabelAddress(name) => self.label_address(name),
            ast::ExprKind::VaArg(list, name) => {
                self.with_type(name, |this, ty| this.va_arg(list, ty))
            }
            ast::ExprKind::ConvertVector(vector, name) => {
                self.with_type(name, |this, ty| this.convert_vector(vector, ty))
            }
            ast::ExprKind::Offsetof(name, designators) => self
                .type_name(name)
                .and_then(|(ty, _)| self.offset_of(ty, designators)),
            ast::ExprKind::TypesCompatible(one, other) => {
                let (one, other) = (self.type_name(one)?.0, self.type_name(other)?.0);
                Ok(self.int(self.unit.types.are_compatible_unqualified(one, other)))
            }
            ast::ExprKind::Choose(condition, then, otherwise) => {
                let (truth, _) =
                    self.integer_constant(condition, "the condition of `__builtin_choose_expr`")?;
                self.expression(if truth != 0 { then } else { otherwise })
            }
        }
    }

    /// Checks a construct that names a type, and has any array sizes in that computed first.
    fn with_type(
        &mut self,
        name: TypeName,
        check: impl FnOnce(&mut Self, Type) -> Fallible<ExprId>,
    ) -> Fallible<ExprId> {
        let (ty, mut sizes) = self.type_name(name)?;
        let outer = self.preparations.len();
        let expr = check(self, ty)?;
        sizes.extend(self.preparations.drain(outer..));
        if sizes.is_empty() || !self.designates(expr) {
            return Ok(self.after(&sizes, expr));
        }
        let address = self.address(expr);
        let address = self.after(&sizes, address);
        Ok(self.pointed_to(address))
    }

    /// Checks an operand that is not evaluated, so that what it mentions need not exist.
    pub(super) fn unevaluated(
        &mut self,
        check: impl FnOnce(&mut Self) -> Fallible<ExprId>,
    ) -> Fallible<ExprId> {
        let (references, origin) = (self.frame.references.len(), self.origin);
        let in_static_initializer = std::mem::take(&mut self.in_static_initializer);
        let expr = self.evaluated_if(false, check)?;
        (self.in_static_initializer, self.origin) = (in_static_initializer, origin);
        if !self.unit.types[self.type_of(expr)].is_variably_modified {
            self.frame.references.truncate(references);
        }
        Ok(expr)
    }

    /// The value of an operand that a constant condition may skip.
    #[inline]
    pub(super) fn operand_that(&mut self, runs: bool, operand: ast::ExprId) -> Fallible<ExprId> {
        self.reached_if(runs, |this| {
            this.evaluated_if(runs, |this| this.value(operand))
        })
    }

    /// Checks an operand. Unless it `runs`, what it would do wrong gets no warning.
    #[inline]
    fn evaluated_if(
        &mut self,
        runs: bool,
        check: impl FnOnce(&mut Self) -> Fallible<ExprId>,
    ) -> Fallible<ExprId> {
        if runs || !self.is_evaluated {
            return check(self);
        }
        let first = self.unit.exprs.len();
        self.is_evaluated = false;
        let expr = check(self);
        self.is_evaluated = true;
        self.unevaluated.push(first..self.unit.exprs.len());
        expr
    }

    /// A global that the source names.
    #[inline]
    pub(super) fn named_global(&mut self, global: GlobalId, name: Symbol) -> Fallible<ExprId> {
        if self.unit.globals[global].properties.is_unavailable {
            let error = self.error(format!("`{}` is unavailable", self.name(name)));
            let declaration = self.unit.globals[global].origin;
            return Err(error.note(declaration, "declared here").into());
        }
        Ok(self.global(global))
    }

    fn constant(
        &mut self,
        Constant {
            bits,
            ty,
            is_imaginary,
            is_bit_precise,
        }: Constant,
    ) -> ExprId {
        if is_bit_precise {
            let is_signed = self.unit.types.model.is_signed(ty);
            let width = (128 - bits.leading_zeros()).max(1) + u32::from(is_signed);
            let ty = self.unit.types.bit_precise(width, is_signed);
            return self.number(bits as i128, ty);
        }
        let value = self.number(bits as i128, Type::basic(ty));
        if !is_imaginary {
            return value;
        }
        let zero = self.number(0, Type::basic(ty));
        self.complex(zero, value)
    }

    #[inline]
    pub(super) fn global(&mut self, global: GlobalId) -> ExprId {
        self.frame.references.push(global);
        self.node(ExprKind::Global(global), self.unit.globals[global].ty)
    }

    fn string_global(&mut self, id: StringId, qualifiers: Qualifiers) -> GlobalId {
        let literal = &self.unit.lexemes.strings[id];
        let length =
            literal.bytes.len() as u64 / u64::from(self.unit.types.model.size(literal.element)) + 1;
        let ty = self.unit.types.array_of(
            Type::basic(literal.element).with(qualifiers),
            Length::Fixed(length),
        );
        self.new_global(None, ty, GlobalScope::Private, Definition::String(id))
    }

    pub(super) fn string(&mut self, id: StringId) -> ExprId {
        let global = self.strings[id].unwrap_or_else(|| self.string_global(id, Qualifiers::NONE));
        self.strings[id] = Some(global);
        self.global(global)
    }

    #[inline]
    fn identifier(&mut self, name: Symbol) -> Fallible<ExprId> {
        match self.scopes.meaning(name) {
            Meaning::Local(local) => Ok(self.local(local)),
            Meaning::Global(global) => {
                self.unit.globals[global].is_address_taken = true;
                self.named_global(global, name)
            }
            Meaning::Nested(id) => Ok(self.nested_function(id)),
            Meaning::Constant(value) => {
                Ok(self.node(self.unit.exprs[value].kind, self.type_of(value)))
            }
            Meaning::Allocated(pointer, ty) => {
                let pointer = self.read(pointer);
                Ok(self.node(ExprKind::Dereference(pointer), ty))
            }
            Meaning::Parameter(ty) => {
                let local = self.temporary(ty);
                Ok(self.local(local))
            }
            Meaning::Typedef(..) => self.fail(format!(
                "`{}` is a type, but an expression is expected here",
                self.name(name)
            )),
            Meaning::Broken => Err(Failure::REPORTED),
            Meaning::Undeclared => self.undeclared(name),
        }
    }

    #[cold]
    fn undeclared(&mut self, name: Symbol) -> Fallible<ExprId> {
        let text = self.name(name);
        if matches!(
            &text[..],
            "__func__" | "__FUNCTION__" | "__PRETTY_FUNCTION__"
        ) {
            return Ok(self.function_name());
        }
        if let Some(function) = text
            .strip_prefix("__builtin_")
            .and_then(|plain| self.library_function(plain))
        {
            return Ok(self.global(function));
        }
        let mut error =
            self.explain_undeclared(name, self.error(format!("`{text}` is not declared")));
        if let Some(local) = self
            .frame
            .locals
            .values()
            .rfind(|local| local.name == Some(name))
        {
            error = Diagnostic {
                help: None,
                ..error
            }
            .note(local.origin, "this declaration's scope has already ended");
        }
        self.scopes.bind(name, Meaning::Broken, self.origin);
        Err(error.into())
    }

    pub(super) fn explain_undeclared(&self, name: Symbol, error: Diagnostic) -> Diagnostic {
        let text = self.name(name);
        match headers::include_advice(&text).or_else(|| self.intrinsic_advice(name)) {
            Some(help) => error.help(help),
            None => error.suggest(
                &text,
                self.scopes
                    .visible()
                    .filter_map(|name| str::from_utf8(self.unit.lexemes.symbols.bytes(name)).ok()),
            ),
        }
    }

    /// `__func__` (C17 6.4.2.2).
    fn function_name(&mut self) -> ExprId {
        let global = self
            .function
            .as_ref()
            .and_then(|function| function.name_string)
            .unwrap_or_else(|| {
                let name = self.function.as_ref().map_or(&b""[..], |function| {
                    self.unit.lexemes.symbols.bytes(function.name)
                });
                let literal = StringLiteral {
                    element: crate::arithmetic::Basic::Char,
                    bytes: name.into(),
                };
                let id = self.unit.lexemes.strings.push(literal);
                self.string_global(id, Qualifiers::CONST)
            });
        if let Some(function) = &mut self.function {
            function.name_string = Some(global);
        }
        self.global(global)
    }

    fn subscript(&mut self, one: ExprId, other: ExprId) -> Fallible<ExprId> {
        let (pointer, index) = if self.class_of(other) == Class::Pointer {
            (other, one)
        } else {
            (one, other)
        };
        let Some(element) = self
            .unit
            .types
            .pointee(self.type_of(pointer))
            .filter(|&ty| self.unit.types.class(ty) != Class::Function)
        else {
            return self.fail(format!(
                "only an array or a pointer can be indexed, not `{}`",
                self.spell(self.type_of(pointer))
            ));
        };
        if self.class_of(index) != Class::Integer {
            return self.fail(format!(
                "an index must be an integer, not `{}`",
                self.spell(self.type_of(index))
            ));
        }
        let address = self.advance_pointer(BinaryOp::Add, pointer, index)?;
        Ok(self.node(ExprKind::Dereference(address), element))
    }

    fn arrow(&mut self, pointer: ExprId, name: Symbol) -> Fallible<ExprId> {
        let ty = self.type_of(pointer);
        if self
            .unit
            .types
            .pointee(ty)
            .is_none_or(|target| self.unit.types.record(target).is_none())
        {
            let error = self.error(format!(
                "`->` needs a pointer to a struct or union, not `{}`",
                self.spell(ty)
            ));
            return Err(if self.class_of(pointer) == Class::Record {
                error.help("use `.` instead")
            } else {
                error
            }
            .into());
        }
        let record = self.pointed_to(pointer);
        self.member(record, name)
    }

    fn member(&mut self, mut record: ExprId, name: Symbol) -> Fallible<ExprId> {
        loop {
            let whole = self.type_of(record);
            let id = self.find_member(whole, name)?;
            let field = self.unit.types.fields[id];
            let ty = self
                .unit
                .types
                .qualified(field.ty, whole.qualifiers().without(Qualifiers::ATOMIC));
            if let Some(base) = field.base {
                record = self.rebased(record, base);
            }
            record = self.node(ExprKind::Member(record, id), ty);
            if field.name.is_some() {
                return Ok(record);
            }
        }
    }

    /// The field of `ty` that is called `name`, or the anonymous one that holds it.
    #[inline]
    pub(super) fn find_member(&self, ty: Type, name: Symbol) -> Fallible<FieldId> {
        let tag = self.unit.types.record(ty);
        tag.and_then(|tag| self.unit.types.member(tag, name))
            .ok_or_else(|| self.missing_member(ty, tag, name).into())
    }

    #[cold]
    fn missing_member(&self, ty: Type, tag: Option<TagId>, name: Symbol) -> Diagnostic {
        let (types, name) = (&self.unit.types, self.name(name));
        let Some(tag) = tag else {
            let error = self.error(format!(
                "`.{name}` needs a struct or union, not `{}`",
                self.spell(ty)
            ));
            let is_pointer = types
                .pointee(ty)
                .is_some_and(|target| types.record(target).is_some());
            return if is_pointer {
                error.help(format!("this is a pointer, so write `->{name}`"))
            } else {
                error
            };
        };
        if !types[ty].is_complete {
            return self.incomplete("this object", ty);
        }
        let members: Vec<String> = types
            .member_names(tag)
            .into_iter()
            .map(|member| self.name(member))
            .collect();
        let error = self.error(format!(
            "`{}` has no member named `{name}`",
            self.spell(ty.unqualified())
        ));
        error.suggest(&name, members.iter().map(String::as_str))
    }

    /// The size in bytes. As in GNU C, that of `void` or a function is 1.
    pub(super) fn size_of(&mut self, ty: Type) -> Fallible<ExprId> {
        let data = self.unit.types[ty];
        if let Some(size) = self.unit.types.variable_size(ty) {
            return Ok(self.read(size));
        }
        if !data.is_complete && !matches!(data.class, Class::Void | Class::Function) {
            return self.fail(format!(
                "the size of `{}` is not known, because the type is incomplete",
                self.spell(ty)
            ));
        }
        Ok(self.size(data.size))
    }

    fn size_of_expression(&mut self, operand: ast::ExprId) -> Fallible<ExprId> {
        let operand = self.unevaluated(|this| this.expression(operand))?;
        if self.unit.bit_field(operand).is_some() {
            return self.fail("`sizeof` cannot be applied to a bit-field");
        }
        self.check_size_operand(operand);
        let size = self.size_of(self.type_of(operand))?;
        if self.unit.number(size).is_some() {
            return Ok(size);
        }
        // A variable-length array is evaluated after all (C17 6.5.3.4p2).
        let evaluated = self.evaluated(operand)?;
        Ok(self.after(&[evaluated], size))
    }

    fn alignment_of(&mut self, ty: Type) -> Fallible<ExprId> {
        if self.unit.types.class(ty) != Class::Array {
            self.size_of(ty)?;
        }
        Ok(self.size(self.unit.types.align(ty).into()))
    }

    /// GNU C's `__alignof__(object)`, which counts what the declaration asked for.
    fn alignment_of_expression(&mut self, operand: ast::ExprId) -> Fallible<ExprId> {
        let operand = self.unevaluated(|this| this.expression(operand))?;
        let declared = match self.unit.exprs[operand].kind {
            ExprKind::Local(local) => Some(self.frame.locals[local].align),
            ExprKind::Global(global) => self.unit.globals[global].properties.align,
            ExprKind::Member(_, field) => Some(self.unit.types.fields[field].align),
            _ => None,
        };
        match declared {
            Some(align) => Ok(self.size(align.into())),
            None => self.alignment_of(self.type_of(operand)),
        }
    }

    fn offset_of(&mut self, mut ty: Type, designators: List<Designator>) -> Fallible<ExprId> {
        let mut offset = self.size(0);
        for &designator in &self.ast.designators[designators] {
            let bytes = match (designator, self.unit.types[ty].kind) {
                (Designator::Member(name, _), _) => {
                    let mut bytes = 0;
                    loop {
                        let field = self.unit.types.fields[self.find_member(ty, name)?];
                        (ty, bytes) = (field.ty, bytes + field.offset);
                        if let Some(base) = field.base {
                            let base = self.read(base);
                            offset = self.operate(BinaryOp::Add, offset, base);
                        }
                        if field.bits.is_some() {
                            return self.fail("a bit-field has no offset in bytes");
                        } else if field.name.is_some() {
                            break self.size(bytes);
                        }
                    }
                }
                (Designator::Index(index), TypeKind::Array(element, _)) => {
                    ty = element;
                    let (index, size) = (self.value(index)?, self.size_of(element)?);
                    let index = self.cast(index, self.unit.types.size_type)?;
                    self.operate(BinaryOp::Multiply, index, size)
                }
                _ => return self.fail(format!("`{}` cannot be indexed here", self.spell(ty))),
            };
            offset = self.operate(BinaryOp::Add, offset, bytes);
        }
        Ok(offset)
    }

    /// C17 6.5.1.1.
    fn generic_selection(
        &mut self,
        value: ast::ExprId,
        associations: List<(Option<TypeName>, ast::ExprId)>,
    ) -> Fallible<ExprId> {
        let value = self.unevaluated(|this| this.value(value))?;
        let (controlling, associations) =
            (self.type_of(value), &self.ast.associations[associations]);
        let mut types: Vec<Option<Type>> = Vec::new();
        for &(name, _) in associations {
            let ty = name
                .map(|name| self.type_name(name))
                .transpose()?
                .map(|(ty, _)| ty);
            let clashes = |earlier: &Option<Type>| match (*earlier, ty) {
                (Some(earlier), Some(ty)) => self.unit.types.are_compatible(earlier, ty),
                (earlier, ty) => earlier == ty,
            };
            if types.iter().any(clashes) {
                return self.fail(format!(
                    "`_Generic` lists `{}` twice",
                    ty.map_or("default".into(), |ty| self.spell(ty))
                ));
            }
            types.push(ty);
        }
        let matching = types
            .iter()
            .position(|ty| ty.is_some_and(|ty| self.unit.types.are_compatible(ty, controlling)));
        let Some(chosen) = matching.or_else(|| types.iter().position(Option::is_none)) else {
            return self.fail(format!(
                "`_Generic` has no case for `{}` and no `default`",
                self.spell(controlling)
            ));
        };
        for (_, &(_, other)) in associations
            .iter()
            .enumerate()
            .filter(|&(index, _)| index != chosen)
        {
            self.unevaluated(|this| this.expression(other))?;
        }
        self.expression(associations[chosen].1)
    }
}
