//! The `check` pass: gives every name its meaning and every expression its type, and enforces the
//! standard's constraints, in one walk over the syntax tree.
//!
//! An error abandons the statement or declarator that holds it, and the walk goes on with the next.

mod asm;
mod atomic;
mod attributes;
mod build;
mod builtin;
mod call;
mod complex;
mod conversion;
mod declaration;
mod expression;
mod format;
mod function;
mod initializer;
mod linkage;
mod nested;
mod object_size;
mod operators;
mod pieces;
mod scope;
mod statement;
mod tags;
mod target;
mod type_names;
mod variable_records;
mod variadic;
mod vector;
mod warnings;
mod wide_product;
mod wrapper;

use std::ops::Range;
use std::sync::OnceLock;

use callpipe_core::{About, Context, Diagnostic, Origin, Pass, Registration, Result, register};
use callpipe_ir::Platform;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::function::FunctionState;
use self::nested::Nesting;
use self::scope::{Meaning, Scopes};
use self::wrapper::Wrappers;
use crate::arithmetic::Basic;
use crate::ast::{self, Ast};
use crate::builtin::PREDEFINED_TYPES;
use crate::lex::StringId;
use crate::report::{Fallible, Reporter};
use crate::symbol::Symbol;
use crate::typed::{ExprId, Frame, Function, GlobalId, LocalId, Piece, TypedAst, Unit};
use crate::types::{Type, Types};
use crate::warning::Warning;

/// The options of `check`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct CheckOptions {
    /// Accept old C with a warning, as with `-fpermissive`: implicit `int`, calls to undeclared
    /// functions, and mixing pointers with integers or with other pointers.
    pub permissive: bool,
    /// Let several files define the same uninitialised variable, as with `-fcommon`.
    pub common: bool,
    /// Take every function to change the rounding mode or test the floating-point exceptions, as
    /// with `-frounding-math` or `#pragma STDC FENV_ACCESS ON`.
    pub rounding_math: bool,
    /// Warn of each `cleanup`, which with gcc's `-fexceptions` would also run when the stack unwinds.
    pub exceptions: bool,
    /// The names that are not to be taken for the C library's functions, as with
    /// `-fno-builtin-NAME`. `*` stands for all.
    pub no_builtin: Vec<String>,
    /// Further warnings to give, as with `-W`: `all`, `extra`, or single ones such as `vla`.
    pub warnings: Vec<Warning>,
}

/// The `check` pass.
pub struct Check;

impl Pass for Check {
    const ABOUT: About = About::new(
        "check",
        "Resolves names, works out types and makes conversions explicit",
    );
    type In = Ast;
    type Out = TypedAst;
    type Options = CheckOptions;

    fn run(
        Ast { mut lexemes, tree }: Ast,
        options: &CheckOptions,
        cx: &Context,
    ) -> Result<TypedAst> {
        let platform = cx.target().service::<Platform>()?;
        let mut types = Types::new(lexemes.model);
        let void_pointer = types.pointer_to(Type::VOID);
        let va_list = variadic::list_type(platform.va_list, &mut types, &mut lexemes.symbols);
        let mut checker = Checker {
            ast: &tree,
            options,
            platform,
            turned_on: warnings::turned_on(&options.warnings),
            watched_parameters: Vec::new(),
            array_parameters: Vec::new(),
            asked_for: lexemes.warnings.asked_for().collect(),
            reporter: Reporter::new(cx),
            scopes: Scopes::new(lexemes.symbols.count()),
            void_pointer,
            va_list,
            unit: Unit {
                always_inlined: Default::default(),
                names: vec![OnceLock::new(); lexemes.symbols.count()],
                source: cx
                    .sources()
                    .locate(tree.end)
                    .map(|(file, _)| file.name().to_owned())
                    .unwrap_or_default(),
                caution: tree.caution,
                extensions: platform.extensions,
                lexemes,
                types,
                globals: Default::default(),
                exprs: Default::default(),
                stmts: Default::default(),
                numbers: Default::default(),
                expr_lists: Default::default(),
                stmt_lists: Default::default(),
                arms: Default::default(),
                pieces: Default::default(),
                assembly: Vec::new(),
                declarations: Default::default(),
            },
            functions: Vec::new(),
            linked: SecondaryMap::new(),
            library: FxHashMap::default(),
            implicit: Vec::new(),
            unreached: Vec::new(),
            wrappers: Wrappers::default(),
            strings: SecondaryMap::new(),
            frame: Frame::default(),
            function: None,
            nesting: Nesting::default(),
            preparations: Vec::new(),
            pieces: Vec::new(),
            chain: Vec::new(),
            inferred: None,
            effects: 0,
            is_evaluated: true,
            unevaluated: Vec::new(),
            in_static_initializer: false,
            in_integer_constant: false,
            in_prototype: false,
            origin: Origin::NONE,
        };
        checker.unit.exprs.reserve(2 * tree.exprs.len());
        checker.unit.stmts.reserve(tree.stmts.len());
        let outcome = checker.translation_unit();
        checker.reporter.finish(outcome)?;
        Ok(TypedAst {
            unit: checker.unit,
            functions: checker.functions,
        })
    }
}

register!(Registration::pass::<Check>());

struct Checker<'a> {
    ast: &'a ast::Tree,
    options: &'a CheckOptions,
    platform: &'a Platform,
    turned_on: Vec<bool>,
    /// The current function's parameters that are meant to be used, and those written as arrays.
    watched_parameters: Vec<LocalId>,
    array_parameters: Vec<LocalId>,
    /// The warnings that a pragma or `preprocess.diagnostics` asks for somewhere.
    asked_for: Vec<Warning>,
    reporter: Reporter<'a>,
    unit: Unit,
    functions: Vec<Function>,
    scopes: Scopes,
    void_pointer: Type,
    va_list: Type,
    /// The global that each name with linkage stands for, whether or not it is in scope.
    linked: SecondaryMap<Symbol, Option<GlobalId>>,
    /// The library functions that builtins and complex arithmetic call.
    library: FxHashMap<Symbol, GlobalId>,
    /// The functions that have been called but not yet declared.
    implicit: Vec<GlobalId>,
    /// The inline functions that dead code mentions.
    unreached: Vec<GlobalId>,
    wrappers: Wrappers,
    strings: SecondaryMap<StringId, Option<GlobalId>>,
    /// The current function's tables. Outside one, only unevaluated operands put anything there.
    frame: Frame,
    function: Option<FunctionState>,
    nesting: Nesting,
    /// Assignments that must run before the construct being checked, such as those that compute
    /// the sizes of variable-length arrays.
    preparations: Vec<ExprId>,
    /// The pieces of the initialisers in progress.
    pieces: Vec<Piece>,
    /// The operators that wait for their left operands.
    chain: Vec<ast::ExprId>,
    /// The initial value that an inferred type came from, so that it is checked only once.
    inferred: Option<(ast::ExprId, ExprId)>,
    /// Counts calls and assignments, to tell whether an operand has any.
    effects: usize,
    /// False in an operand that never runs, as that of `sizeof` or the second of `0 && x`.
    is_evaluated: bool,
    /// The nodes of the outermost such operands in the current function, in order.
    unevaluated: Vec<Range<usize>>,
    in_static_initializer: bool,
    /// The expression is, or as an array's length may be, an integer constant expression.
    in_integer_constant: bool,
    /// The parameters being declared are not those of a definition.
    in_prototype: bool,
    /// The place of the construct being checked, which new nodes and errors get.
    origin: Origin,
}

impl Checker<'_> {
    fn translation_unit(&mut self) -> Fallible<()> {
        let types = [
            self.va_list,
            Type::basic(Basic::Int128),
            Type::basic(Basic::UnsignedInt128),
        ];
        for (name, ty) in PREDEFINED_TYPES.into_iter().zip(types) {
            if let Some(name) = self.unit.lexemes.symbols.find(name) {
                self.scopes
                    .bind(name, Meaning::Typedef(ty, None), Origin::NONE);
            }
        }
        let ast = self.ast;
        for &item in &ast.stmt_lists[ast.items] {
            self.item(item)?;
        }
        self.finish_unit()?;
        self.check_for_unused_functions();
        Ok(())
    }

    /// Runs `check`. If it fails, reports that and gives `None`, unless it is time to stop.
    #[inline]
    fn attempt<T>(&mut self, check: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<Option<T>> {
        let modes = (self.in_static_initializer, self.in_prototype);
        let lengths = (self.chain.len(), self.pieces.len(), self.preparations.len());
        check(self).map(Some).or_else(|failure| {
            (self.in_static_initializer, self.in_prototype) = modes;
            self.chain.truncate(lengths.0);
            self.pieces.truncate(lengths.1);
            self.preparations.truncate(lengths.2);
            self.reporter.recover(failure).map(|()| None)
        })
    }

    #[cold]
    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.origin, message)
    }

    #[cold]
    fn fail<T>(&self, message: impl Into<String>) -> Fallible<T> {
        Err(self.error(message).into())
    }

    #[cold]
    fn warn(&mut self, message: impl Into<String>) {
        self.reporter
            .warn(Diagnostic::warning(self.origin, message));
    }

    /// A warning that gcc does not give, and so must not fail a build that has `-Werror`.
    #[cold]
    fn caution(&mut self, message: &str) {
        let warning = Diagnostic::warning(self.origin, message);
        self.reporter.warn(Diagnostic {
            stays_warning: true,
            ..warning
        });
    }

    fn name(&self, symbol: Symbol) -> String {
        self.unit.lexemes.symbols.text(symbol).into_owned()
    }

    fn spell(&self, ty: Type) -> String {
        self.unit.spell(ty)
    }
}
