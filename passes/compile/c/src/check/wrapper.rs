//! Inline functions that ask about their own call, as those behind `_FORTIFY_SOURCE` do:
//!
//! ```c
//! extern inline __attribute__((always_inline, gnu_inline))
//! int sprintf(char *text, const char *format, ...) {
//!     return __sprintf_chk(text, 1, __builtin_object_size(text, 1), format, __builtin_va_arg_pack());
//! }
//! ```
//!
//! gcc answers both builtins after inlining. Here such a *wrapper* is set aside, and each call goes
//! to a private copy that takes the answers as further parameters: the sizes, and then the variadic
//! arguments. So nothing after `check` has to know of them, and they work without `inline` too.

use callpipe_ir::Attribute;
use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::Checker;
use super::call::Arguments;
use super::object_size::Measure;
use crate::ast::{self, Derivation};
use crate::builtin::Builtin;
use crate::list::List;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{Definition, ExprId, Frame, Global, GlobalId, GlobalScope, LocalId};
use crate::types::{Signature, Type};

/// The index of a parameter, and which size of the object behind it is wanted.
pub(super) type AskedSize = (usize, Measure);

#[derive(Clone)]
struct Wrapper {
    definition: ast::FunctionId,
    sizes: Vec<AskedSize>,
}

#[derive(Default)]
pub(super) struct Wrappers {
    by_function: FxHashMap<GlobalId, Wrapper>,
    /// The copy of each wrapper for each list of types of variadic arguments.
    copies: FxHashMap<(GlobalId, Vec<Type>), GlobalId>,
    /// The copies whose bodies are still to be checked, each after its wrapper.
    unchecked: Vec<(GlobalId, GlobalId)>,
}

/// The further parameters of a copy.
pub(super) struct Passed {
    definition: ast::FunctionId,
    pub sizes: Vec<(AskedSize, LocalId)>,
    variadic: Vec<LocalId>,
}

impl Checker<'_> {
    /// Tells whether the body that has just been checked is a wrapper, and so cannot stand as it is.
    /// Unless it must be inlined, it was only an offer, and calls go to the external definition.
    pub(super) fn set_aside_if_wrapper(
        &mut self,
        function: GlobalId,
        definition: ast::FunctionId,
        sizes: Vec<AskedSize>,
    ) -> bool {
        if !self.state().is_only_offered {
            return false;
        }
        // A body that calls the external definition under its own name would seem to be recursive.
        let symbol = self.symbol_of(function);
        let wraps_itself = (self.frame.references.iter()).any(|&other| {
            self.unit.globals[other].scope == GlobalScope::External
                && self.symbol_of(other) == symbol
        });
        if !self.state().needs_its_call && sizes.is_empty() && !wraps_itself {
            return false;
        }
        let global = &mut self.unit.globals[function];
        global.is_inline_only = false;
        let has_prototype =
            (self.unit.types.signature(global.ty)).is_some_and(|it| it.has_prototype);
        if has_prototype
            && global
                .properties
                .attributes
                .contains(Attribute::AlwaysInline)
        {
            let wrapper = Wrapper { definition, sizes };
            self.wrappers.by_function.insert(function, wrapper);
        }
        true
    }

    /// What the linker calls a global that has linkage.
    fn symbol_of(&self, global: GlobalId) -> Option<&[u8]> {
        let (global, lexemes) = (&self.unit.globals[global], &self.unit.lexemes);
        match global.properties.asm_label {
            Some(label) => Some(&lexemes.strings[label].bytes),
            None => global.identifier.map(|name| lexemes.symbols.bytes(name)),
        }
    }

    /// If `function` is a wrapper, the callee and the arguments of a call of its copy.
    pub(super) fn redirect_to_copy(
        &mut self,
        function: GlobalId,
        arguments: List<ExprId>,
    ) -> Option<(ExprId, List<ExprId>)> {
        let wrapper = self.wrappers.by_function.get(&function)?.clone();
        let global = &self.unit.globals[function];
        // A copy uses only the wrappers before its own, so the copying comes to an end.
        let within = self.function.as_ref()?.passed.as_ref();
        if within.is_some_and(|it| it.definition.index() <= wrapper.definition.index())
            || !matches!(global.definition, Definition::None)
        {
            return None;
        }
        let signature = self.unit.types.signature(global.ty)?.clone();
        let mut arguments = self.unit.expr_lists[arguments].to_vec();
        let variadic = arguments.split_off(signature.parameters.len().min(arguments.len()));
        for &(index, measure) in &wrapper.sizes {
            let size = self.ask_size(*arguments.get(index)?, measure);
            arguments.push(size);
        }
        let types = variadic.iter().map(|&value| self.type_of(value)).collect();
        arguments.extend(variadic);

        let key = (function, types);
        let copy = match self.wrappers.copies.get(&key) {
            Some(&copy) => copy,
            None => {
                let copy = self.declare_copy(function, signature.result, &arguments);
                self.wrappers.copies.insert(key, copy);
                copy
            }
        };
        let copy = self.global(copy);
        Some((self.address(copy), self.unit.expr_lists.list(&arguments)))
    }

    fn declare_copy(&mut self, function: GlobalId, result: Type, arguments: &[ExprId]) -> GlobalId {
        let signature = Signature {
            result,
            parameters: arguments.iter().map(|&value| self.type_of(value)).collect(),
            is_variadic: false,
            has_prototype: true,
        };
        let ty = self.unit.types.function(signature);
        let Global {
            identifier,
            properties,
            origin,
            ..
        } = self.unit.globals[function];
        let id = self.new_global(identifier, ty, GlobalScope::Private, Definition::None);
        let copy = &mut self.unit.globals[id];
        copy.properties.attributes = properties.attributes;
        (copy.is_inline, copy.origin) = (true, origin);
        self.wrappers.unchecked.push((function, id));
        id
    }

    /// Gives the copies their bodies. At the end of the unit, no local name can get in their way.
    pub(super) fn check_wrapper_copies(&mut self) -> Fallible<()> {
        while let Some((function, copy)) = self.wrappers.unchecked.pop() {
            let wrapper = self.wrappers.by_function[&function].clone();
            self.frame = Frame::default();
            self.attempt(|this| this.scoped(|this| this.check_copy(copy, wrapper)))?;
            self.function = None;
        }
        Ok(())
    }

    fn check_copy(&mut self, copy: GlobalId, wrapper: Wrapper) -> Fallible<()> {
        let declaration =
            &self.ast.declarations[self.ast.functions[wrapper.definition].declaration];
        let declarator = &self.ast.declarators[declaration.declarators][0];
        let Derivation::Function {
            parameters,
            is_variadic,
            ..
        } = self.ast.derivations[declarator.derivations][0]
        else {
            unreachable!("the parser makes definitions only of functions")
        };
        let (mut locals, body) = (Vec::new(), self.unit.stmt_lists.open());
        self.parameters(parameters, is_variadic, &mut locals)?;
        self.origin = declarator.origin;

        let signature = self.unit.types.signature(self.unit.globals[copy].ty);
        let types = signature.expect("a copy is a function").parameters.clone();
        let further: Vec<_> = (types.iter().skip(locals.len()))
            .map(|&ty| self.temporary(ty))
            .collect();
        let passed = Passed {
            definition: wrapper.definition,
            variadic: further.iter().copied().skip(wrapper.sizes.len()).collect(),
            sizes: wrapper.sizes.into_iter().zip(further.clone()).collect(),
        };
        locals.extend(further);
        self.emit_preparations(0);
        self.function_body(copy, wrapper.definition, locals, Some(passed), body)
    }

    /// In a copy, adds the variadic arguments to `values` if `argument` is `__builtin_va_arg_pack()`.
    pub(super) fn expand_argument_pack(
        &mut self,
        argument: ast::ExprId,
        values: &mut Arguments,
    ) -> bool {
        if let Some(passed) = self.function.as_ref().and_then(|it| it.passed.as_ref())
            && let ast::ExprKind::Call(callee, _) = self.ast.exprs[argument].kind
            && let ast::ExprKind::Name(name) = self.ast.exprs[callee].kind
            && matches!(Builtin::named(&self.name(name)), Some(Builtin::VaPack))
        {
            for local in passed.variadic.clone() {
                values.push(self.read(local));
            }
            return true;
        }
        false
    }

    /// `__builtin_va_arg_pack_len`, or a `__builtin_va_arg_pack` that has not been expanded.
    pub(super) fn argument_pack(&mut self, builtin: Builtin, name: Symbol) -> Fallible<ExprId> {
        let problem = match &mut self.function {
            Some(function) if function.is_only_offered => {
                function.needs_its_call = true;
                return Ok(self.int(0));
            }
            Some(function) if let Some(passed) = &function.passed => match builtin {
                Builtin::VaPackLength => {
                    let count = passed.variadic.len() as u32;
                    return Ok(self.int(count));
                }
                _ => "can only be the last argument of a call",
            },
            _ => "is supported only in an `extern inline` function with `gnu_inline`",
        };
        self.fail(format!("`{}` {problem}", self.name(name)))
    }
}
