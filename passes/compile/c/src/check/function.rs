//! Function definitions (C17 6.9.1).

use callpipe_core::Origin;
use callpipe_ir::Attribute;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Checker;
use super::conversion::Purpose;
use super::declaration::Declared;
use super::object_size::SizeQuestion;
use super::scope::Meaning;
use super::statement::OpenSwitch;
use super::wrapper::Passed;
use crate::ast::{self, Derivation, Specifiers, Storage};
use crate::list::List;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{
    Definition, Frame, Function, GlobalId, GuardId, LabelId, LocalId, Piece, StmtKind,
};
use crate::types::{Class, Signature, Type};

/// What is known while a function's body is checked.
pub(super) struct FunctionState {
    pub global: GlobalId,
    pub name: Symbol,
    pub result: Type,
    pub is_variadic: bool,
    pub accesses_float_environment: bool,
    /// The body is GNU C's `extern inline`, and another file has the real definition.
    pub is_only_offered: bool,
    /// The body asks about the call that it is inlined into.
    pub needs_its_call: bool,
    /// In a copy of such a body, what the call has told it.
    pub passed: Option<Passed>,
    pub parameters: Vec<LocalId>,
    /// The uses of `__builtin_object_size` that wait for the end of the body.
    pub size_questions: Vec<SizeQuestion>,
    /// `__func__`, once it has been used.
    pub name_string: Option<GlobalId>,
    /// The innermost guard around the current point.
    pub guard: Option<GuardId>,
    pub break_to: Option<LabelId>,
    pub continue_to: Option<LabelId>,
    pub switch: Option<OpenSwitch>,
    pub labels: FxHashMap<Symbol, LabelId>,
    /// Those from `__label__`, innermost last.
    pub local_labels: Vec<(Symbol, LabelId)>,
    pub label_definitions: SecondaryMap<LabelId, Option<Origin>>,
    /// Each mention of a label by name, with the guard around it if it is a `goto`.
    pub label_uses: Vec<(LabelId, Origin, Option<Option<GuardId>>)>,
    /// How many preparations belong to constructs around the innermost statement expression.
    pub outer_preparations: usize,
    /// The locals that warnings may be about, and whether each has an initial value.
    pub watched_locals: Vec<(LocalId, bool)>,
    /// How many expressions there were at the last empty statement.
    pub at_last_empty: usize,
}

impl Checker<'_> {
    pub(super) fn state(&mut self) -> &mut FunctionState {
        self.function
            .as_mut()
            .expect("statements are only in functions")
    }

    pub(super) fn function_definition(&mut self, id: ast::FunctionId) -> Fallible<()> {
        let definition = &self.ast.functions[id];
        let ast::Declaration {
            specifiers,
            declarators,
        } = &self.ast.declarations[definition.declaration];
        let declarator = &self.ast.declarators[*declarators][0];
        let (
            Some(name),
            [
                Derivation::Function {
                    parameters,
                    is_variadic,
                    has_prototype,
                },
                rest @ ..,
            ],
        ) = (
            declarator.name,
            &self.ast.derivations[declarator.derivations],
        )
        else {
            unreachable!("the parser makes definitions only of named functions")
        };
        let base = self.base_type(specifiers)?;
        self.origin = declarator.origin;
        let base = self.vectorized(base, declarator.attributes)?;
        let result = self.derive(base, rest)?;
        if !self.unit.types[result].is_complete && self.unit.types.class(result) != Class::Void {
            return Err(self.incomplete("the function's result", result).into());
        }
        let mut signature = Signature {
            result,
            parameters: [].into(),
            is_variadic: false,
            has_prototype: false,
        };
        let requests = self.requests(&[specifiers.attributes, declarator.attributes])?;

        // The name is in scope before the parameters are, since one of them may hide it.
        let mut declared = Declared {
            name,
            ty: self.function_type(signature.clone())?,
            specifiers,
            declarator,
            requests,
        };
        let is_new = self.linked[name].is_none();
        let nested = match (&self.function, specifiers.storage) {
            (None, _) => None,
            (_, None | Some(Storage::Auto)) => {
                Some(self.declare_nested(name, declared.ty, true)?)
            }
            (_, Some(storage)) => {
                let error = self.error(format!(
                    "a function inside another cannot be `{}`",
                    storage.text()
                ));
                return Err(error
                    .help("if it is not meant to be inside, a `}` is missing above")
                    .into());
            }
        };
        let global = match nested {
            Some(id) => self.nested_global(id),
            None => self.link(&declared, true)?,
        };
        self.unit.globals[global].typedef = self.typedef_in(specifiers);

        let define = |this: &mut Self, chain: Option<LocalId>| {
            this.scoped(|this| {
                let (mut locals, body) = (Vec::new(), this.unit.stmt_lists.open());
                if *has_prototype {
                    let parameters = this.parameters(*parameters, *is_variadic, &mut locals)?;
                    signature = Signature {
                        result,
                        parameters,
                        is_variadic: *is_variadic,
                        has_prototype: true,
                    };
                } else {
                    locals =
                        this.old_style_parameters(*parameters, definition.old_style, global)?;
                }
                this.origin = declarator.origin;
                if *has_prototype || nested.is_some() || !this.has_prototype(global) {
                    declared.ty = this.function_type(signature)?;
                } else {
                    let earlier = this
                        .unit
                        .types
                        .signature(this.unit.globals[global].ty)
                        .cloned()
                        .expect("it has a prototype");
                    declared.ty = this.function_type(Signature { result, ..earlier })?;
                }
                if let Some(id) = nested {
                    this.retype_nested(id, declared.ty)?;
                    this.unit.globals[global]
                        .properties
                        .merge(declared.properties());
                } else {
                    if is_new {
                        this.unit.globals[global].ty = declared.ty;
                    }
                    this.redeclare(global, &declared, true)?;
                }
                this.emit_preparations(0);
                locals.splice(..0, chain);
                this.function_body(global, id, locals, None, body)
            })
        };
        if nested.is_some() {
            return self.inside(|this, chain| define(this, Some(chain)));
        }
        self.frame = Frame::default();
        let outcome = define(self, None);
        (self.function, self.frame) = (None, Frame::default());
        self.nesting.own = Default::default();
        self.watched_parameters.clear();
        self.array_parameters.clear();
        outcome
    }

    fn has_prototype(&self, function: GlobalId) -> bool {
        self.unit
            .types
            .signature(self.unit.globals[function].ty)
            .is_some_and(|signature| signature.has_prototype)
    }

    pub(super) fn function_body(
        &mut self,
        global: GlobalId,
        id: ast::FunctionId,
        parameters: Vec<LocalId>,
        passed: Option<Passed>,
        body: crate::list::Open,
    ) -> Fallible<()> {
        let definition = &self.ast.functions[id];
        let (name, ty) = (
            self.unit.globals[global]
                .identifier
                .expect("a function has a name"),
            self.unit.globals[global].ty,
        );
        let &Signature {
            result,
            is_variadic,
            ..
        } = self
            .unit
            .types
            .signature(ty)
            .expect("a function has a signature");
        let accesses_float_environment = definition.accesses_float_environment
            || self.options.rounding_math
            || self.unit.caution.rounding_math;
        self.function = Some(FunctionState {
            global,
            name,
            result,
            is_variadic,
            accesses_float_environment,
            is_only_offered: self.unit.globals[global].is_inline_only,
            needs_its_call: false,
            passed,
            parameters: parameters.clone(),
            size_questions: Vec::new(),
            name_string: None,
            guard: None,
            break_to: None,
            continue_to: None,
            switch: None,
            labels: FxHashMap::default(),
            local_labels: Vec::new(),
            label_definitions: SecondaryMap::new(),
            label_uses: Vec::new(),
            outer_preparations: 0,
            watched_locals: Vec::new(),
            at_last_empty: 0,
        });
        let (origin, first_expr, errors) = (
            self.origin,
            self.unit.exprs.next_key(),
            self.reporter.error_count(),
        );
        let first_stmt = self.unit.stmts.next_key();
        self.unevaluated.clear();
        let (start, parameter_count) = (self.scope_start(), self.frame.locals.len());
        self.items(definition.body)?;
        // C17 5.1.2.2.3.
        if result == Type::INT && self.unit.lexemes.symbols.bytes(name) == b"main" {
            self.origin = definition.end;
            let zero = self.int(0);
            self.emit(StmtKind::Return(Some(zero)));
        }
        self.origin = origin;
        let mut body = self.unit.stmt_lists.close(body);
        let prologue = self.prologue(first_expr)?;
        if !prologue.is_empty() {
            let all = [&prologue[..], &self.unit.stmt_lists[body]].concat();
            body = self.unit.stmt_lists.list(&all);
        }
        self.check_label_uses()?;
        self.origin = origin;
        let body = self.stmt(StmtKind::Block(body));
        if self.reporter.error_count() == errors {
            self.check_locals(first_expr, body);
            self.check_for_missing_return(body, definition.end);
        }
        let asked_sizes = self.answer_size_questions(first_expr, first_stmt);
        if self.set_aside_if_wrapper(global, id, asked_sizes) {
            return Ok(());
        }
        if self.unit.caution.no_loop_idioms {
            let attributes = &mut self.unit.globals[global].properties.attributes;
            attributes.insert(Attribute::NoLoopIdioms);
        }
        self.record_body(start, parameter_count);
        let function = Function {
            global,
            name: None,
            parameters,
            body,
            frame: std::mem::take(&mut self.frame),
            accesses_float_environment,
            end: definition.end,
        };
        if self.nesting.is_inside_another() {
            self.defer(function);
        } else {
            self.unit.globals[global].definition = Definition::Code(self.functions.len());
            self.functions.push(function);
        }
        Ok(())
    }

    pub(super) fn declare_parameter(
        &mut self,
        name: Option<Symbol>,
        ty: Type,
        specifiers: &Specifiers,
    ) -> Fallible<LocalId> {
        if !self.unit.types[ty].is_complete {
            return Err(self.incomplete("this parameter", ty).into());
        }
        self.require_fixed_size(ty)?;
        let local = self.named_local(name, ty, specifiers);
        name.map_or(Ok(()), |name| self.bind_new(name, Meaning::Local(local)))?;
        Ok(local)
    }

    /// `int f(a, b) char a; { … }`. Callers pass promoted arguments, unless they have seen a
    /// prototype, so a parameter may arrive in a wider type and be converted on entry.
    fn old_style_parameters(
        &mut self,
        names: List<ast::DeclarationId>,
        declarations: List<ast::DeclarationId>,
        global: GlobalId,
    ) -> Fallible<Vec<LocalId>> {
        let (ast, origin) = (self.ast, self.origin);
        let names: Vec<_> = ast.parameters[names]
            .iter()
            .map(|&id| {
                (
                    &ast.declarations[id].specifiers,
                    &ast.declarators[ast.declarations[id].declarators][0],
                )
            })
            .collect();
        for ast::Declaration {
            specifiers,
            declarators,
        } in ast.parameters[declarations]
            .iter()
            .map(|&id| &ast.declarations[id])
        {
            let base = self.base_type(specifiers)?;
            for declarator in &ast.declarators[*declarators] {
                let ty = self.parameter_type(specifiers, base, declarator)?;
                if declarator.value.is_some()
                    || names
                        .iter()
                        .all(|(_, listed)| listed.name != declarator.name)
                {
                    return self.fail("only the function's parameters can be declared here, and without initial values");
                }
                self.declare_parameter(declarator.name, ty, specifiers)?;
            }
        }
        let prototype = self
            .unit
            .types
            .signature(self.unit.globals[global].ty)
            .filter(|signature| signature.has_prototype && !self.nesting.is_inside_another())
            .cloned();
        let mismatch = |this: &Self| {
            this.error("the parameters do not match the prototype")
                .note(this.unit.globals[global].origin, "the prototype")
        };
        if prototype
            .as_ref()
            .is_some_and(|prototype| prototype.parameters.len() != names.len())
        {
            self.origin = origin;
            return Err(mismatch(self).into());
        }
        let mut incoming = Vec::new();
        for (index, &(specifiers, declarator)) in names.iter().enumerate() {
            self.origin = declarator.origin;
            if names[..index]
                .iter()
                .any(|(_, earlier)| earlier.name == declarator.name)
            {
                return self.fail("two parameters have this name");
            }
            let local = match declarator
                .name
                .and_then(|name| self.scopes.own(name))
                .map(|binding| binding.meaning)
            {
                Some(Meaning::Local(local)) => local,
                _ => {
                    let ty = self.base_type(specifiers)?;
                    self.declare_parameter(declarator.name, ty, specifiers)?
                }
            };
            let types = &self.unit.types;
            let own = types.value_type(self.frame.locals[local].ty);
            let passed = prototype
                .as_ref()
                .map_or(types.promoted_argument(own), |prototype| {
                    prototype.parameters[index]
                });
            if types.are_compatible(passed, own) {
                incoming.push(local);
                continue;
            }
            if !types.are_compatible(passed, types.promoted_argument(own)) {
                return Err(mismatch(self).into());
            }
            let argument = self.temporary(passed);
            let value = self.read(argument);
            let value = self.convert_for(Purpose::Initialization, value, own)?;
            let pieces = self.unit.pieces.list(&[Piece {
                offset: 0,
                bits: None,
                value,
            }]);
            self.emit(StmtKind::Initialize(local, pieces));
            incoming.push(argument);
        }
        Ok(incoming)
    }
}
