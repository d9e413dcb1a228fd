//! Declarations of typedefs, functions and objects (C17 6.7).

use callpipe_ir::Op;

use super::Checker;
use super::attributes::Requests;
use super::scope::Meaning;
use crate::ast::{self, BaseType, Declarator, Specifiers, Storage};
use crate::qualifiers::Qualifiers;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{
    Definition, ExprId, GlobalId, GlobalScope, Intrinsic, Local, LocalId, Named, Piece, StmtKind,
};
use crate::types::{Class, Type, TypeKind};

/// One declarator with all that its declaration says about it.
pub(super) struct Declared<'a> {
    pub name: Symbol,
    pub ty: Type,
    pub specifiers: &'a Specifiers,
    pub declarator: &'a Declarator,
    pub requests: Requests,
}

impl Checker<'_> {
    pub(super) fn declaration(&mut self, id: ast::DeclarationId) -> Fallible<()> {
        let ast::Declaration {
            specifiers,
            declarators,
        } = &self.ast.declarations[id];
        let declarators = &self.ast.declarators[*declarators];
        if declarators.is_empty() {
            return self.declaration_without_names(specifiers);
        }
        let base = self.attempt(|this| match (specifiers.base, declarators) {
            (
                BaseType::Inferred,
                &[
                    Declarator {
                        value: Some(value),
                        derivations,
                        ..
                    },
                ],
            ) if derivations.is_empty() => {
                let is_static = this.scopes.at_file_scope()
                    || specifiers.storage == Some(Storage::Static)
                    || specifiers.is_constexpr;
                let outer = std::mem::replace(&mut this.in_static_initializer, is_static);
                let checked = this.value(value)?;
                (this.in_static_initializer, this.inferred) = (outer, Some((value, checked)));
                Ok(this.type_of(checked).with(specifiers.qualifiers))
            }
            _ => this.base_type(specifiers),
        })?;
        for declarator in declarators {
            let name = declarator.name.expect("the parser requires a name");
            let outcome = base.map_or(Ok(None), |base| {
                self.attempt(|this| this.declarator(name, base, specifiers, declarator))
            })?;
            if outcome.is_none() && self.scopes.own(name).is_none() {
                self.scopes.bind(name, Meaning::Broken, declarator.origin);
            }
        }
        Ok(())
    }

    fn declaration_without_names(&mut self, specifiers: &Specifiers) -> Fallible<()> {
        match specifiers.base {
            BaseType::Tag(tag) => self
                .tag_specifier(
                    tag,
                    specifiers.qualifiers == Qualifiers::NONE && specifiers.storage.is_none(),
                )
                .map(|_| {
                    // A struct may have members of variable length.
                    if let Some(outer) = self.function.as_ref().map(|it| it.outer_preparations) {
                        self.emit_preparations(outer);
                    }
                }),
            // `__attribute__((fallthrough));`
            BaseType::Missing if specifiers.storage.is_none() => {
                self.note_empty_statement();
                Ok(())
            }
            _ => {
                self.warn("this declaration declares nothing");
                Ok(())
            }
        }
    }

    fn declarator(
        &mut self,
        name: Symbol,
        base: Type,
        specifiers: &Specifiers,
        declarator: &Declarator,
    ) -> Fallible<()> {
        let outer = self
            .function
            .as_ref()
            .map_or(0, |function| function.outer_preparations);
        let mut ty = self.declared_type(base, declarator)?;
        let requests = self.requests(&[specifiers.attributes, declarator.attributes])?;
        if self.unit.types[ty].is_variably_modified {
            if self.scopes.at_file_scope() || specifiers.storage == Some(Storage::Extern) {
                return self.fail("a type of variable length is allowed only for a local variable");
            }
            self.emit_preparations(outer);
            self.guard(None, Some("the scope of a type of variable length"));
        }
        if specifiers.storage == Some(Storage::Typedef) {
            return self.typedef(Declared {
                name,
                ty,
                specifiers,
                declarator,
                requests,
            });
        }
        if specifiers.is_constexpr {
            ty = self.unit.types.qualified(ty, Qualifiers::CONST);
        }
        let declared = Declared {
            name,
            ty: self.apply_mode(ty, &requests)?,
            specifiers,
            declarator,
            requests,
        };
        if self.unit.types.class(ty) == Class::Function {
            if declarator.value.is_some() {
                return self.fail("a function cannot have an initial value");
            }
            if specifiers.storage == Some(Storage::Auto) && self.function.is_some() {
                return self.declare_nested(name, declared.ty, false).map(drop);
            }
            let global = self.link(&declared, true)?;
            return self.redeclare(global, &declared, false);
        }
        if declared
            .requests
            .alignas
            .is_some_and(|align| align < self.unit.types.align(ty))
        {
            return self.fail("`_Alignas` cannot ask for less than the type's own alignment");
        }
        if self.unit.types.class(ty) == Class::Void && specifiers.storage != Some(Storage::Extern) {
            return self.fail("a variable cannot have the type `void`");
        }
        if specifiers.is_constexpr && declarator.value.is_none() {
            return self.fail("a `constexpr` variable needs a value");
        }
        match specifiers.storage {
            _ if self.scopes.at_file_scope() => self.linked_object(&declared),
            Some(Storage::Extern) => self.linked_object(&declared),
            storage if storage == Some(Storage::Static) || specifiers.is_constexpr => {
                self.static_local(&declared)
            }
            _ if specifiers.is_thread_local => {
                self.fail("a thread-local variable in a function must be `static` or `extern`")
            }
            _ => self.automatic(&declared, outer),
        }
    }

    /// Turns the preparations after the first `outer` into statements.
    pub(super) fn emit_preparations(&mut self, outer: usize) {
        for preparation in self.preparations.split_off(outer) {
            self.emit(StmtKind::Expr(preparation));
        }
    }

    fn typedef(
        &mut self,
        Declared {
            name,
            ty,
            specifiers,
            declarator,
            requests,
        }: Declared,
    ) -> Fallible<()> {
        if declarator.value.is_some() {
            return self.fail("a typedef cannot have an initial value");
        }
        let ty = self.apply_to_typedef(ty, &requests)?;
        let typedef = self.typedef_in(specifiers);
        let types = &mut self.unit.types;
        if let TypeKind::Record(tag) | TypeKind::Enum(tag) = types[ty].kind {
            types.tags[tag].alias.get_or_insert(name);
        }
        match self.scopes.own(name).map(|earlier| earlier.meaning) {
            // A typedef may be repeated (C17 6.7p3).
            Some(Meaning::Typedef(earlier, _))
                if types.are_compatible(earlier, ty) && !types[ty].is_variably_modified =>
            {
                Ok(())
            }
            _ => {
                let id = self.unit.declarations.typedefs.push(Named {
                    name,
                    ty,
                    typedef,
                    origin: declarator.origin,
                });
                self.bind_new(name, Meaning::Typedef(ty, Some(id)))
            }
        }
    }

    fn linked_object(&mut self, declared: &Declared) -> Fallible<()> {
        let Declared {
            specifiers,
            declarator,
            ..
        } = declared;
        if declarator.value.is_some() && !self.scopes.at_file_scope() {
            return self
                .fail("an `extern` variable inside a function cannot have an initial value");
        }
        let global = self.link(declared, false)?;
        self.unit.globals[global].typedef = self.typedef_in(specifiers);
        self.redeclare(global, declared, declarator.value.is_some())?;
        if specifiers.storage != Some(Storage::Extern)
            && matches!(self.unit.globals[global].definition, Definition::None)
        {
            self.unit.globals[global].definition = Definition::Tentative;
        }
        declarator
            .value
            .map_or(Ok(()), |value| self.initialize_global(global, value))
    }

    fn static_local(&mut self, declared: &Declared) -> Fallible<()> {
        let &Declared {
            name,
            ty,
            specifiers,
            declarator,
            ..
        } = declared;
        if self.unit.types.variable_size(ty).is_some() {
            return self.fail("the length of a `static` array must be an integer constant");
        }
        let id = self.new_global(Some(name), ty, GlobalScope::Private, Definition::Tentative);
        self.unit.globals[id].typedef = self.typedef_in(specifiers);
        let global = &mut self.unit.globals[id];
        (global.is_thread_local, global.is_constexpr) =
            (specifiers.is_thread_local, specifiers.is_constexpr);
        global.properties = declared.properties();
        self.bind_new(name, Meaning::Global(id))?;
        match declarator.value {
            Some(value) => self.initialize_global(id, value),
            None => self.require_complete(name, ty),
        }
    }

    pub(super) fn require_complete(&self, name: Symbol, ty: Type) -> Fallible<()> {
        match self.unit.types.class(ty) {
            _ if self.unit.types[ty].is_complete => Ok(()),
            Class::Array => self.fail(format!(
                "the array `{}` needs a length or an initial value",
                self.name(name)
            )),
            _ => Err(self
                .incomplete(&format!("`{}`", self.name(name)), ty)
                .into()),
        }
    }

    pub(super) fn initialize_global(&mut self, id: GlobalId, value: ast::ExprId) -> Fallible<()> {
        let outer = std::mem::replace(&mut self.in_static_initializer, true);
        let (ty, pieces) = self.initializer(self.unit.globals[id].ty, value)?;
        self.in_static_initializer = outer;
        let global = &mut self.unit.globals[id];
        (global.ty, global.definition) = (ty, Definition::Data(pieces));
        Ok(())
    }

    pub(super) fn named_local(
        &mut self,
        name: Option<Symbol>,
        ty: Type,
        specifiers: &Specifiers,
    ) -> LocalId {
        let (id, typedef) = (self.temporary(ty), self.typedef_in(specifiers));
        let local = &mut self.frame.locals[id];
        *local = Local {
            name,
            typedef,
            is_register: specifiers.storage == Some(Storage::Register),
            ..*local
        };
        id
    }

    fn automatic(&mut self, declared: &Declared, outer: usize) -> Fallible<()> {
        let &Declared {
            name,
            ty,
            specifiers,
            declarator,
            ref requests,
        } = declared;
        let align = self.unit.types.align(ty).max(requests.align.unwrap_or(1));
        let object = if self.unit.types.variable_size(ty).is_some() {
            self.allocate(declared, align)?
        } else {
            if declarator.value.is_none() {
                self.require_complete(name, ty)?;
            }
            let id = self.named_local(Some(name), ty, specifiers);
            (self.frame.locals[id].align, self.frame.locals[id].asm_label) =
                (align, declarator.asm_label);
            self.bind_new(name, Meaning::Local(id))?;
            let statement = match declarator.value {
                Some(value) => {
                    let (ty, pieces) = self.initializer(ty, value)?;
                    self.emit_preparations(outer);
                    self.frame.locals[id].ty = ty;
                    if let [Piece { value, .. }] = self.unit.pieces[pieces]
                        && self.unit.number(value).is_some()
                        && self.type_of(value) == ty.unqualified()
                    {
                        self.frame.locals[id].constant = Some(value);
                    }
                    StmtKind::Initialize(id, pieces)
                }
                None => StmtKind::Declare(id),
            };
            self.origin = declarator.origin;
            self.emit(statement);
            if requests.cleanup.is_none() {
                if !requests.may_be_unused {
                    self.state()
                        .watched_locals
                        .push((id, declarator.value.is_some()));
                }
                return Ok(());
            }
            self.local(id)
        };
        if let Some(function) = requests.cleanup {
            if self.options.exceptions {
                self.caution(
                    "despite `-fexceptions`, this cleanup does not run when the stack unwinds",
                );
            }
            let (function, address) = (self.value(function)?, self.address(object));
            let call = self.call_with(function, &[address])?;
            self.guard(Some(call), None);
        }
        Ok(())
    }

    /// A variable-length array is taken from the stack, and given back on leaving its scope.
    fn allocate(&mut self, declared: &Declared, align: u32) -> Fallible<ExprId> {
        let is_empty = |value| matches!(self.ast.exprs[value].kind, ast::ExprKind::Braces(items) if items.is_empty());
        if !declared.declarator.value.is_none_or(is_empty) {
            let error = self.error("an array of variable length cannot have an initial value");
            return Err(error
                .help("`= {}` sets it to zeros; for a constant length, use `#define` or an `enum`")
                .into());
        }
        let (saved, array) = (
            self.temporary(self.void_pointer),
            self.named_local(Some(declared.name), self.void_pointer, declared.specifiers),
        );
        let (size, align) = (self.size_of(declared.ty)?, self.size(align.into()));
        let top = self.operation(Op::StackSave, &[], self.void_pointer);
        let space = self.intrinsic(Intrinsic::Alloca, &[size, align], self.void_pointer);
        for (local, value) in [(saved, top), (array, space)] {
            let assignment = self.write(local, value);
            self.emit(StmtKind::Expr(assignment));
        }
        let (top, start) = (self.read(saved), self.read(array));
        let restore = self.operation(Op::StackRestore, &[top], Type::VOID);
        self.guard(Some(restore), None);
        if declared.declarator.value.is_some() {
            let zero = self.size(0);
            let clear = self.operation(Op::MemSet, &[start, zero, size], Type::VOID);
            self.emit(StmtKind::Expr(clear));
        }
        self.bind_new(declared.name, Meaning::Allocated(array, declared.ty))?;
        Ok(self.node(crate::typed::ExprKind::Dereference(start), declared.ty))
    }

    /// What `alloca` takes lasts until the function returns, so the variable-length arrays that lie
    /// above it on the stack must too.
    pub(super) fn keep_stack(&mut self) {
        use crate::typed::ExprKind;
        let innermost = self.function.as_ref().and_then(|state| state.guard);
        for guard in self.frame.guards_from(innermost).collect::<Vec<_>>() {
            self.frame.guards[guard].action.take_if(|action| {
                matches!(
                    self.unit.exprs[*action].kind,
                    ExprKind::Intrinsic(Intrinsic::Operation(Op::StackRestore), _)
                )
            });
        }
    }

    pub(super) fn static_assert(
        &mut self,
        condition: ast::ExprId,
        message: Option<crate::lex::StringId>,
    ) -> Fallible<()> {
        let origin = self.origin;
        if self
            .integer_constant(condition, "the condition of a static assertion")?
            .0
            != 0
        {
            return Ok(());
        }
        let message = message
            .map(|message| format!(": {}", self.unit.lexemes.show_string(message)))
            .unwrap_or_default();
        crate::report::fail(origin, format!("static assertion failed{message}"))
    }
}
