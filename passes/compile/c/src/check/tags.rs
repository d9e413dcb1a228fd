//! Struct, union and enum specifiers (C17 6.7.2.1 to 6.7.2.3).

use super::Checker;
use super::attributes::Requests;
use super::scope::Meaning;
use crate::arithmetic::{Basic, wrap};
use crate::ast::{self, BaseType, Declarator, StmtKind, TagBody, TagKind};
use crate::list::List;
use crate::report::Fallible;
use crate::types::{Class, Layout, Length, TagId, Type, TypeKind};

impl Checker<'_> {
    /// `stands_alone` is for `struct s;`, which makes a new type even if an outer scope has one.
    pub(super) fn tag_specifier(&mut self, id: ast::TagId, stands_alone: bool) -> Fallible<Type> {
        let written = &self.ast.tags[id];
        let has_body = !matches!(written.body, TagBody::None);
        self.origin = written.origin;
        let visible = written.name.and_then(|name| self.scopes.tag(name));
        let tag = match visible.filter(|&(_, is_own)| is_own || !(has_body || stands_alone)) {
            Some((tag, _)) => tag,
            None => self.new_tag(written),
        };
        let (known, ty) = (&self.unit.types.tags[tag], self.unit.types.tag_type(tag));
        if known.kind != written.kind || known.has_body && has_body {
            let problem = if known.kind == written.kind {
                "is already defined".into()
            } else {
                format!("cannot be used with `{}`", written.kind.text())
            };
            return Err(self
                .error(format!("`{}` {problem}", self.spell(ty)))
                .note(known.origin, "declared here")
                .into());
        }
        if let Some(underlying) = written.underlying {
            let (underlying, _) = self.type_name(underlying)?;
            if self.unit.types.class(underlying) != Class::Integer {
                return self.fail("the underlying type of an enum must be an integer type");
            }
            self.unit
                .types
                .complete_enum(tag, self.unit.types[underlying].basic);
        }
        if has_body {
            let known = &mut self.unit.types.tags[tag];
            (known.has_body, known.origin) = (true, written.origin);
            let requests = self.requests(&[written.attributes])?;
            match written.body {
                TagBody::Members(members) => {
                    self.define_record(tag, written, members, &requests)?
                }
                TagBody::Enumerators(enumerators) => {
                    self.define_enum(tag, enumerators, &requests)?
                }
                TagBody::None => {}
            }
        }
        Ok(ty)
    }

    fn new_tag(&mut self, written: &ast::Tag) -> TagId {
        let tag = self
            .unit
            .types
            .declare_tag(written.kind, written.name, written.origin);
        if let Some(name) = written.name {
            self.scopes.bind_tag(name, tag);
            if self.in_prototype {
                self.warn(format!(
                    "`{} {}` is first declared in a parameter list, so nothing outside can see it",
                    written.kind.text(),
                    self.name(name)
                ));
            }
        }
        tag
    }

    fn define_record(
        &mut self,
        tag: TagId,
        written: &ast::Tag,
        members: List<ast::StmtId>,
        requests: &Requests,
    ) -> Fallible<()> {
        let mut layout = Layout::new(written.kind, written.pack, requests.align);
        for &member in &self.ast.stmt_lists[members] {
            self.attempt(|this| match this.ast.stmts[member].kind {
                StmtKind::Declaration(declaration) => {
                    this.member_declaration(declaration, requests.is_packed, &mut layout)
                }
                _ => this.statement(member),
            })?;
        }
        self.origin = written.origin;
        if layout.size() > self.unit.types.max_size().into() {
            return self.fail("this type is too large for the target");
        }
        if self.has_variable_size(&layout) {
            let align = layout.align;
            self.unit.types.tags[tag].variable_size = Some(self.close_part(&mut layout, align)?);
        }
        self.unit.types.tags[tag].is_transparent =
            requests.is_transparent && written.kind == TagKind::Union;
        match self
            .unit
            .types
            .complete_record(tag, &layout, requests.may_alias)
        {
            Some(name) => self.fail(format!("there are two members named `{}`", self.name(name))),
            None => Ok(()),
        }
    }

    fn member_declaration(
        &mut self,
        id: ast::DeclarationId,
        is_packed: bool,
        layout: &mut Layout,
    ) -> Fallible<()> {
        let ast::Declaration {
            specifiers,
            declarators,
        } = &self.ast.declarations[id];
        let base = self.base_type(specifiers)?;
        if specifiers.storage.is_some() || specifiers.is_thread_local || specifiers.is_inline {
            return self.fail("a member cannot have a storage class");
        }
        let anonymous = [Declarator::bare(None, specifiers.origin)];
        let declarators = match specifiers.base {
            _ if !declarators.is_empty() => &self.ast.declarators[*declarators],
            BaseType::Tag(tag)
                if self.ast.tags[tag].name.is_none()
                    && self.unit.types.class(base) == Class::Record =>
            {
                &anonymous
            }
            _ => {
                self.warn("this declaration declares no member");
                &[]
            }
        };
        for declarator in declarators {
            let ty = self.declared_type(base, declarator)?;
            let requests = self.requests(&[specifiers.attributes, declarator.attributes])?;
            let ty = self.apply_mode(ty, &requests)?;
            self.check_member(ty, layout)?;
            let width = declarator
                .value
                .map(|width| self.bit_width(width, ty, declarator))
                .transpose()?;
            // A run of bit-fields is laid out together, from one base.
            let continues_run =
                width.is_some() && layout.fields.last().is_some_and(|it| it.bits.is_some());
            if self.has_variable_size(layout) && !continues_run {
                let natural = if is_packed || requests.is_packed {
                    1
                } else {
                    self.unit.types.align(ty)
                };
                let align = layout.limited(natural.max(requests.align.unwrap_or(1)));
                layout.base = Some(self.close_part(layout, align)?);
            }
            layout.place(
                declarator.name,
                (ty, self.typedef_in(specifiers)),
                width,
                is_packed || requests.is_packed,
                requests.align,
                &self.unit.types,
            );
        }
        Ok(())
    }

    fn check_member(&self, ty: Type, layout: &Layout) -> Fallible<()> {
        let types = &self.unit.types;
        if layout
            .fields
            .last()
            .is_some_and(|last| !types[last.ty].is_complete)
        {
            return self.fail("an array without a length must be the last member");
        }
        match types[ty].kind {
            TypeKind::Function(_) => Err(self
                .error("a member cannot be a function")
                .help("it can be a pointer to one")
                .into()),
            TypeKind::Array(_, Length::Unknown)
                if layout.fields.last().is_some_and(|last| !last.is_in_union) =>
            {
                Ok(())
            }
            _ if types[ty].is_complete => Ok(()),
            _ => Err(self.incomplete("this member", ty).into()),
        }
    }

    fn bit_width(&mut self, width: ast::ExprId, ty: Type, declarator: &Declarator) -> Fallible<u8> {
        let (width, _) = self.integer_constant(width, "the width of a bit-field")?;
        let data = self.unit.types[ty];
        if data.class != Class::Integer || ty.is(crate::qualifiers::Qualifiers::ATOMIC) {
            return self.fail(format!(
                "a bit-field must have an integer type, not `{}`",
                self.spell(ty)
            ));
        }
        let allowed = i128::from(declarator.name.is_some())..=if self.unit.types.is_bool(ty) {
            1
        } else {
            data.bits.into()
        };
        if !allowed.contains(&width) {
            return self.fail(format!(
                "the width of this bit-field must be from {} to {}",
                allowed.start(),
                allowed.end()
            ));
        }
        Ok(width as u8)
    }

    /// As in gcc, an enum is the narrowest of `unsigned int`, `int` and wider types that suffices.
    fn define_enum(
        &mut self,
        tag: TagId,
        enumerators: List<Declarator>,
        requests: &Requests,
    ) -> Fallible<()> {
        let (ty, model) = (self.unit.types.tag_type(tag), self.unit.types.model);
        let is_fixed = self.unit.types[ty].is_complete;
        let (mut next, mut lowest, mut highest, mut wide) = (0, 0, 0, Vec::new());
        for enumerator in &self.ast.declarators[enumerators] {
            let value = match enumerator.value {
                Some(value) => {
                    self.integer_constant(value, "the value of an enumerator")?
                        .0
                }
                None => next,
            };
            self.origin = enumerator.origin;
            let own_type = match [
                Basic::Int,
                Basic::UnsignedInt,
                Basic::LongLong,
                Basic::UnsignedLongLong,
            ]
            .map(|basic| if is_fixed { ty } else { Type::basic(basic) })
            .into_iter()
            .find(|&ty| {
                wrap(
                    value,
                    self.unit.types[ty].bits,
                    self.unit.types[ty].is_signed,
                ) == value
            }) {
                Some(ty) => ty,
                None => return self.fail("the value of this enumerator is out of range"),
            };
            let constant = self.number(value, own_type);
            wide.extend((own_type != Type::INT).then_some(constant));
            let name = enumerator.name.expect("the parser requires a name");
            self.bind_new(name, Meaning::Constant(constant))?;
            (self.unit.declarations.enumerators).push((tag, name, value as i64));
            (next, lowest, highest) = (value + 1, lowest.min(value), highest.max(value));
        }
        if !is_fixed {
            let narrowest = requests
                .mode_bits()
                .unwrap_or(if requests.is_packed { 8 } else { 32 });
            let holds = |bits: u32| {
                [lowest, highest]
                    .iter()
                    .all(|&value| wrap(value, bits, lowest < 0) == value)
            };
            let bits = [8, 16, 32, 64]
                .into_iter()
                .find(|&bits| bits >= narrowest && holds(bits));
            let Some(underlying) = bits.and_then(|bits| model.integer(bits, lowest < 0)) else {
                return self.fail("no integer type holds all the values of this enum");
            };
            self.unit.types.complete_enum(tag, underlying);
        }
        wide.into_iter()
            .for_each(|constant| self.unit.exprs[constant].ty = ty);
        Ok(())
    }
}
