//! Function calls (C17 6.5.2.2).

use callpipe_core::{Diagnostic, Severity};
use callpipe_ir::{Attribute, InlineAsm};
use smallvec::SmallVec;

use super::Checker;
use super::conversion::Purpose;
use super::scope::Meaning;
use crate::arithmetic::Basic;
use crate::ast;
use crate::builtin::{self, Builtin, Prototype};
use crate::list::List;
use crate::qualifiers::Qualifiers;
use crate::report::{Fallible, counted};
use crate::symbol::Symbol;
use crate::typed::{Definition, ExprId, ExprKind, GlobalId, GlobalScope, StmtKind};
use crate::types::{Class, Signature, Type, TypeKind};
use crate::warning::{Treatment, Warning};

pub(super) type Arguments = SmallVec<[ExprId; 8]>;

impl Checker<'_> {
    pub(super) fn call(
        &mut self,
        callee: ast::ExprId,
        arguments: List<ast::ExprId>,
    ) -> Fallible<ExprId> {
        let (origin, arguments) = (self.origin, &self.ast.expr_lists[arguments]);
        let mut function = None;
        if let ast::ExprKind::Name(name) = self.ast.exprs[callee].kind {
            if matches!(self.scopes.meaning(name), Meaning::Undeclared)
                && let Some(call) = self.intrinsic_call(name, arguments)?
            {
                return Ok(call);
            }
            if let Some(builtin) = self.builtin_named(name)? {
                return self.builtin(builtin, name, arguments);
            }
            if matches!(self.scopes.meaning(name), Meaning::Undeclared) {
                self.declare_implicitly(name)?;
            }
            match self.scopes.meaning(name) {
                Meaning::Global(global) => function = Some(self.named_global(global, name)?),
                Meaning::Nested(id) => {
                    let arguments = self.values(arguments)?;
                    return self.call_nested(id, &arguments);
                }
                _ => {}
            }
        }
        let callee = function.map_or_else(|| self.expression(callee), Ok)?;
        let callee = self.value_of(callee)?;
        self.origin = origin;
        let arguments = self.values(arguments)?;
        self.call_with(callee, &arguments)
    }

    pub(super) fn values(&mut self, arguments: &[ast::ExprId]) -> Fallible<Arguments> {
        let (origin, mut values) = (self.origin, Arguments::new());
        for &argument in arguments {
            if !self.expand_argument_pack(argument, &mut values) {
                values.push(self.value(argument)?);
            }
        }
        self.origin = origin;
        Ok(values)
    }

    /// Whether the options let `name` mean the C library's function.
    fn may_be_builtin(&self, name: Symbol) -> bool {
        let spelling = self.unit.lexemes.symbols.bytes(name);
        !(self.options.no_builtin.iter()).any(|it| it == "*" || it.as_bytes() == spelling)
    }

    fn is_from_system_header(&self, name: Symbol) -> bool {
        matches!(self.scopes.meaning(name), Meaning::Global(global)
            if self.reporter.context.sources().is_system(self.unit.globals[global].origin))
    }

    fn builtin_named(&self, name: Symbol) -> Fallible<Option<Builtin>> {
        let spelling = self.unit.lexemes.symbols.bytes(name);
        let is_undefined = match self.scopes.meaning(name) {
            Meaning::Global(global) => {
                matches!(self.unit.globals[global].definition, Definition::None)
            }
            meaning => matches!(meaning, Meaning::Undeclared),
        };
        match spelling {
            _ if !is_undefined => Ok(None),
            b"alloca" if self.may_be_builtin(name) => Ok(Some(Builtin::Alloca)),
            b"creal" | b"crealf" | b"creall" | b"cimag" | b"cimagf" | b"cimagl" | b"conj"
            | b"conjf" | b"conjl"
                if self.may_be_builtin(name) && self.is_from_system_header(name) =>
            {
                Ok(Some(Builtin::Library))
            }
            _ if !builtin::is_reserved(spelling) => Ok(None),
            _ => match Builtin::named(&self.name(name)) {
                None if matches!(self.scopes.meaning(name), Meaning::Undeclared) => {
                    self.fail(format!(
                        "the built-in function `{}` is not supported",
                        self.name(name)
                    ))
                }
                builtin => Ok(builtin),
            },
        }
    }

    /// C90 declared an unknown function as `int name()`. Like gcc, we know the library's types.
    #[cold]
    fn declare_implicitly(&mut self, name: Symbol) -> Fallible<()> {
        let (text, advice) = (self.name(name), self.intrinsic_advice(name));
        self.scopes.bind(name, Meaning::Broken, self.origin);
        if self.linked[name].is_none() || !self.options.permissive {
            let error = self.error(format!(
                "the function `{text}` is called before it is declared"
            ));
            let error = self.explain_undeclared(name, error);
            let help = advice
                .or(error.help.clone())
                .unwrap_or("define it, or put its prototype, above this call".into());
            self.outdated(Warning::ImplicitFunctionDeclaration, error.help(help))?;
        }
        let global = self.linked[name]
            .or_else(|| self.library_function(&text))
            .unwrap_or_else(|| {
                let ty = self.unit.types.function(Signature {
                    result: Type::INT,
                    parameters: [].into(),
                    is_variadic: false,
                    has_prototype: false,
                });
                let global =
                    self.new_global(Some(name), ty, GlobalScope::External, Definition::None);
                self.linked[name] = Some(global);
                self.implicit.push(global);
                global
            });
        self.scopes.bind(name, Meaning::Global(global), self.origin);
        Ok(())
    }

    pub(super) fn library_function(&mut self, name: &str) -> Option<GlobalId> {
        builtin::library_prototype(name).map(|prototype| self.runtime_function(name, prototype))
    }

    /// Declares a function of the C library or the compiler's runtime, outside every scope.
    pub(super) fn runtime_function(
        &mut self,
        name: &str,
        Prototype { letters, float }: Prototype,
    ) -> GlobalId {
        let name = self.unit.lexemes.symbols.intern(name.as_bytes());
        if let Some(&global) = self.library.get(&name) {
            return global;
        }
        let va_list = self.va_list_parameter();
        let types = &mut self.unit.types;
        let mut listed = letters
            .trim_end_matches('.')
            .chars()
            .map(|letter| match letter {
                'i' => Type::INT,
                'l' => Type::basic(Basic::Long),
                'L' => Type::basic(Basic::LongLong),
                'D' => Type::basic(Basic::LongDouble),
                'z' => types.size_type,
                'a' => va_list,
                'x' => Type::basic(float),
                'c' => types.intern(TypeKind::Complex(float)),
                'p' => self.void_pointer,
                'P' => types.pointer_to(Type::VOID.with(Qualifiers::CONST)),
                's' => types.pointer_to(Type::CHAR),
                'S' => types.pointer_to(Type::CHAR.with(Qualifiers::CONST)),
                'I' => types.pointer_to(Type::INT),
                'X' => types.pointer_to(Type::basic(float)),
                _ => Type::VOID,
            });
        let result = listed.next().unwrap_or(Type::VOID);
        let signature = Signature {
            result,
            parameters: listed.collect(),
            is_variadic: letters.ends_with('.'),
            has_prototype: true,
        };
        let ty = types.function(signature);
        let global = self.new_global(Some(name), ty, GlobalScope::External, Definition::None);
        self.unit.globals[global]
            .properties
            .attributes
            .insert(Attribute::Library);
        self.library.insert(name, global);
        global
    }

    pub(super) fn call_with(&mut self, callee: ExprId, arguments: &[ExprId]) -> Fallible<ExprId> {
        let (origin, types) = (self.origin, &self.unit.types);
        let Some(TypeKind::Function(id)) = types
            .pointee(self.type_of(callee))
            .map(|function| types[function].kind)
        else {
            return self.fail(format!(
                "only a function can be called, not `{}`",
                self.spell(self.type_of(callee))
            ));
        };
        let global = self
            .unit
            .direct_callee(callee)
            .map(|global| &self.unit.globals[global]);
        let name = global.and_then(|global| global.identifier);
        let is_external = global.is_some_and(|global| global.scope == GlobalScope::External);
        self.frame.returns_twice |= global.is_some_and(|global| {
            global
                .properties
                .attributes
                .contains(Attribute::ReturnsTwice)
        });

        let Signature {
            result,
            ref parameters,
            is_variadic,
            has_prototype,
        } = types.signatures[id];
        if arguments.len() < parameters.len()
            || arguments.len() > parameters.len() && has_prototype && !is_variadic
        {
            let error =
                self.wrong_argument_count(name, parameters.len(), is_variadic, arguments.len());
            return Err(global
                .into_iter()
                .fold(error, |error, global| {
                    error.note(global.origin, "declared here")
                })
                .into());
        }
        if !types[result].is_complete && types.class(result) != Class::Void {
            return Err(self.incomplete("the function's result", result).into());
        }
        let converted = self.unit.expr_lists.open();
        for (index, &argument) in arguments.iter().enumerate() {
            self.origin = self.unit.exprs[argument].origin;
            let parameter = self.unit.types.signatures[id]
                .parameters
                .get(index)
                .copied();
            let ty = parameter
                .unwrap_or_else(|| self.unit.types.promoted_argument(self.type_of(argument)));
            if !self.unit.types[ty].is_complete {
                return Err(self
                    .incomplete(&format!("argument {}", index + 1), ty)
                    .into());
            }
            let argument = self.convert_for(Purpose::Argument(index + 1, name), argument, ty)?;
            self.unit.expr_lists.push(argument);
        }
        let arguments = self.unit.expr_lists.close(converted);
        (self.origin, self.effects) = (origin, self.effects + 1);
        if let Some(name) = name
            && is_variadic
            && is_external
            && (self.warns_of(Warning::Format) || self.warns_of(Warning::FormatSecurity))
            && self.may_be_builtin(name)
        {
            let format = self.unit.types.signatures[id]
                .parameters
                .len()
                .saturating_sub(1);
            self.check_format(
                name,
                &Arguments::from_slice(&self.unit.expr_lists[arguments][format..]),
            );
        }
        let Some(function) = self.unit.direct_callee(callee) else {
            return Ok(self.node(ExprKind::Call(callee, arguments), result));
        };
        let (callee, arguments) = self
            .redirect_to_copy(function, arguments)
            .unwrap_or((callee, arguments));
        let call = self.node(ExprKind::Call(callee, arguments), result);
        Ok(match self.objection_to(function) {
            Some(objection) => self.after(&[objection], call),
            None => call,
        })
    }

    /// The attributes `error` and `warning` object only to the calls that optimisation leaves. So
    /// each call gets an `asm` statement with a directive, which speaks if it reaches the assembler.
    fn objection_to(&mut self, function: GlobalId) -> Option<ExprId> {
        let global = &self.unit.globals[function];
        let (severity, text) = global.properties.objection?;
        let warnings = &self.unit.lexemes.warnings;
        let directive = match (
            severity,
            warnings.at(Warning::AttributeWarning, self.origin),
        ) {
            (Severity::Error, _) | (_, Some(Treatment::Error)) => ".error",
            (_, Some(Treatment::Ignored)) => return None,
            _ => ".warning",
        };
        let (name, text) = (self.name(global.identifier?), self.unit.text(text));
        let mut template = format!("{directive} \"`{name}` is called: ");
        for byte in text.bytes() {
            match byte {
                b'"' | b'\\' | b'%' | ..b' ' | 0x7f.. => template += &format!("\\{byte:03o}"),
                _ => template.push(byte.into()),
            }
        }
        let asm = InlineAsm {
            template: template + "\"",
            operands: Vec::new(),
            clobbers: Vec::new(),
        };
        let asm = self.frame.asms.push((asm, Vec::new()));
        let statement = self.stmt(StmtKind::Asm(asm));
        let statements = self.unit.stmt_lists.list(&[statement]);
        Some(self.node(ExprKind::Statements(statements), Type::VOID))
    }

    pub(super) fn wrong_argument_count(
        &self,
        name: Option<Symbol>,
        wanted: usize,
        or_more: bool,
        given: usize,
    ) -> Diagnostic {
        let function = name.map_or("this function".into(), |name| {
            format!("`{}`", self.name(name))
        });
        let amount = if given < wanted { "few" } else { "many" };
        let at_least = if or_more { "at least " } else { "" };
        self.error(format!(
            "too {amount} arguments: {function} takes {at_least}{}, but is given {given}",
            counted(wanted, "argument")
        ))
    }
}
