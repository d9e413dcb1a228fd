//! The typed tree: the program with nothing left implicit.
//!
//! Every name is resolved and every expression has a type. Reading an object, converting a value
//! and scaling an index are nodes of their own, and constant expressions are folded. Whatever can
//! be said in terms of simpler things is: `p->m` is a member of a dereference, complex arithmetic
//! is real arithmetic, and an initialiser is a sorted list of offsets and values.

mod constant;
mod declarations;
mod print;

use std::sync::OnceLock;

use callpipe_core::{Module, Name, Origin, Severity};
use callpipe_ir::{self as ir, Op, Ordering};
use cranelift_entity::{PrimaryMap, entity_impl};

pub(crate) use self::constant::{Base, Static};
pub(crate) use self::declarations::{Declarations, Named, Scope, Storage, TypedefId};
use crate::dialect::Caution;
use crate::lex::{Lexemes, StringId};
use crate::list::{List, Pool};
use crate::operator::BinaryOp;
use crate::symbol::Symbol;
use crate::types::{BitRange, FieldId, Type, Types};

/// A checked translation unit.
pub struct TypedAst {
    pub(crate) unit: Unit,
    pub(crate) functions: Vec<Function>,
}

impl Module for TypedAst {
    type Header = Unit;
    type Function = Function;

    /// Leaves out the inline functions that nothing uses.
    fn split(mut self) -> (Unit, Vec<Function>) {
        self.functions.retain(|function| function.name.is_some());
        let always_inlined = self.functions.iter().filter(|function| {
            self.unit.globals[function.global]
                .properties
                .attributes
                .contains(ir::Attribute::AlwaysInline)
        });
        self.unit.always_inlined = always_inlined
            .map(|function| (function.global, function.clone()))
            .collect();
        (self.unit, self.functions)
    }

    fn join(unit: Unit, functions: Vec<Function>) -> Self {
        Self { unit, functions }
    }

    fn function_name(function: &Function) -> Option<Name> {
        function.name
    }
}

/// What the functions of a [`TypedAst`] share.
pub struct Unit {
    pub(crate) source: String,
    /// Once the functions are split off, a copy of each that its callers must take in.
    pub(crate) always_inlined: rustc_hash::FxHashMap<GlobalId, Function>,
    pub(crate) lexemes: Lexemes,
    pub(crate) caution: Caution,
    pub(crate) types: Types,
    pub(crate) extensions: Option<&'static dyn ir::Extensions>,
    pub(crate) globals: PrimaryMap<GlobalId, Global>,
    pub(crate) exprs: PrimaryMap<ExprId, Expr>,
    pub(crate) stmts: PrimaryMap<StmtId, Stmt>,
    /// The constants that do not fit in a node.
    pub(crate) numbers: PrimaryMap<NumberId, i128>,
    pub(crate) expr_lists: Pool<ExprId>,
    pub(crate) stmt_lists: Pool<StmtId>,
    pub(crate) arms: Pool<(ExprId, StmtId)>,
    pub(crate) pieces: Pool<Piece>,
    /// By symbol, the names that `lower` has interned so far.
    pub(crate) names: Vec<OnceLock<Name>>,
    /// The `asm` declarations outside functions.
    pub(crate) assembly: Vec<(String, Origin)>,
    pub(crate) declarations: Declarations,
}

macro_rules! indices {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) struct $name(u32);
        entity_impl!($name);
    )*};
}

indices!(ExprId StmtId NumberId GlobalId LocalId LabelId GuardId LoopId SwitchId AsmId);

/// A function, an object of static or thread storage duration, or a string literal.
pub(crate) struct Global {
    /// The name in the source.
    pub identifier: Option<Symbol>,
    /// The name for the linker. It is set once the unit is known to need the global.
    pub name: Option<Name>,
    pub ty: Type,
    /// See [`Named::typedef`].
    pub typedef: Option<TypedefId>,
    pub scope: GlobalScope,
    pub definition: Definition,
    pub is_thread_local: bool,
    pub is_constexpr: bool,
    /// Some declaration says `inline`.
    pub is_inline: bool,
    /// Some declaration at file scope lacks `inline` or has `extern` (C17 6.7.4p7).
    pub needs_external_definition: bool,
    /// The body is for inlining only; another file has the definition.
    pub is_inline_only: bool,
    /// It is mentioned other than as the function of a call.
    pub is_address_taken: bool,
    pub properties: Properties,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum GlobalScope {
    External,
    Internal,
    /// A static local, a literal, or anything else without linkage.
    Private,
}

#[derive(Clone, Copy)]
pub(crate) enum Definition {
    None,
    /// Declared without an initialiser or `extern` (C17 6.9.2).
    Tentative,
    Data(List<Piece>),
    String(StringId),
    /// The index of the function.
    Code(usize),
    Alias(Symbol),
}

/// What attributes and `asm` labels say about a global.
#[derive(Clone, Copy, Default)]
pub(crate) struct Properties {
    pub attributes: ir::Attributes,
    pub visibility: Option<ir::Visibility>,
    pub align: Option<u32>,
    pub asm_label: Option<StringId>,
    pub section: Option<StringId>,
    /// The processor that the attribute `target` asks for.
    pub march: Option<Name>,
    pub constructor: Option<u16>,
    pub destructor: Option<u16>,
    pub is_weak: bool,
    /// It is only another name for the symbol of its `asm_label`, by which that need not exist.
    pub is_weak_reference: bool,
    /// The name of the function that the loader asks for its address.
    pub resolver: Option<StringId>,
    pub is_common: bool,
    pub is_never_common: bool,
    pub is_gnu_inline: bool,
    pub is_unavailable: bool,
    pub may_be_unused: bool,
    /// What the attribute `error` or `warning` has to say of a call.
    pub objection: Option<(Severity, StringId)>,
    /// From `alloc_size`, the indices of the arguments whose product is the size of the result.
    pub size_arguments: Option<(u8, Option<u8>)>,
}

/// A part of an object's first value. An initialiser's pieces are sorted and do not overlap, and
/// whatever they leave out is zero.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub offset: u64,
    pub bits: Option<BitRange>,
    pub value: ExprId,
}

/// One function of a [`TypedAst`].
#[derive(Clone)]
pub struct Function {
    pub(crate) global: GlobalId,
    /// The name for the linker, if the function is to be emitted.
    pub(crate) name: Option<Name>,
    pub(crate) parameters: Vec<LocalId>,
    pub(crate) body: StmtId,
    pub(crate) frame: Frame,
    /// It may change the rounding mode or test the exceptions (C17 7.6.1), so each floating-point
    /// operation must happen where it is written.
    pub(crate) accesses_float_environment: bool,
    /// The place of the closing brace.
    pub(crate) end: Origin,
}

/// The things that a function's statements refer to by number.
#[derive(Clone, Default)]
pub(crate) struct Frame {
    pub locals: PrimaryMap<LocalId, Local>,
    pub labels: PrimaryMap<LabelId, Label>,
    pub guards: PrimaryMap<GuardId, Guard>,
    pub loops: PrimaryMap<LoopId, Loop>,
    pub switches: PrimaryMap<SwitchId, Switch>,
    pub asms: PrimaryMap<AsmId, (ir::InlineAsm, Vec<ExprId>)>,
    /// The globals that it mentions.
    pub references: Vec<GlobalId>,
    /// What it does last, however it returns.
    pub on_return: Vec<ExprId>,
    /// It calls `setjmp` or the like.
    pub returns_twice: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Local {
    /// `None` for a temporary.
    pub name: Option<Symbol>,
    pub ty: Type,
    /// See [`Named::typedef`].
    pub typedef: Option<TypedefId>,
    pub align: u32,
    pub is_address_taken: bool,
    /// Code that does not name it may use it, from the start of its function on.
    pub is_reached_unseen: bool,
    pub is_register: bool,
    /// The register that `asm("name")` asks for.
    pub asm_label: Option<StringId>,
    /// Its value, if it is `const` and that is a constant.
    pub constant: Option<ExprId>,
    pub origin: Origin,
}

/// A place that control can jump to: a label, a `case`, or where `break` or `continue` leads.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub name: Option<Symbol>,
    /// Its symbol, if its address is taken.
    pub address: Option<Name>,
    /// The innermost guard around it.
    pub guard: Option<GuardId>,
}

/// Something to do on every way out of the rest of a block: call a `cleanup` function, or free a
/// variable-length array.
#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub action: Option<ExprId>,
    /// The guard around it, which always has a lower number.
    pub parent: Option<GuardId>,
    /// What it is, if no jump may enter its region.
    pub barrier: Option<&'static str>,
    pub origin: Origin,
}

impl Frame {
    /// `guard` and those around it, innermost first.
    pub fn guards_from(&self, guard: Option<GuardId>) -> impl Iterator<Item = GuardId> {
        std::iter::successors(guard, |&guard| self.guards[guard].parent)
    }

    /// The innermost guard around both places.
    pub fn common_guard(
        &self,
        mut one: Option<GuardId>,
        mut other: Option<GuardId>,
    ) -> Option<GuardId> {
        while one != other {
            let deeper = if one?.as_u32() > other?.as_u32() {
                &mut one
            } else {
                &mut other
            };
            *deeper = self.guards[(*deeper)?].parent;
        }
        one
    }
}

#[derive(Clone)]
pub(crate) struct Loop {
    pub condition: Option<ExprId>,
    pub step: Option<ExprId>,
    pub body: StmtId,
    /// False for `do`.
    pub tests_first: bool,
    pub next: LabelId,
    pub exit: LabelId,
}

#[derive(Clone)]
pub(crate) struct Switch {
    pub value: ExprId,
    /// Inclusive ranges.
    pub cases: Vec<(i128, i128, LabelId)>,
    pub default: Option<LabelId>,
    pub body: StmtId,
    pub exit: LabelId,
}

#[derive(Clone, Copy)]
pub(crate) struct Stmt {
    pub kind: StmtKind,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum StmtKind {
    Expr(ExprId),
    Declare(LocalId),
    Initialize(LocalId, List<Piece>),
    /// The guard holds from here to the end of the block.
    Guard(GuardId),
    Block(List<StmtId>),
    If(List<(ExprId, StmtId)>, Option<StmtId>),
    Loop(LoopId),
    Switch(SwitchId),
    Label(LabelId),
    Case(LabelId, ExprId, Option<ExprId>),
    Default(LabelId),
    Goto(LabelId),
    Break(LabelId),
    Continue(LabelId),
    ComputedGoto(ExprId),
    Return(Option<ExprId>),
    Asm(AsmId),
}

#[derive(Clone, Copy)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum ExprKind {
    /// An integer or pointer constant, or the bits of a floating one.
    Small(i32),
    Large(NumberId),

    // These designate objects or functions.
    Local(LocalId),
    Global(GlobalId),
    Dereference(ExprId),
    /// Of an object, or of a value such as a call's.
    Member(ExprId, FieldId),
    /// The real or the imaginary part, likewise.
    Part {
        complex: ExprId,
        is_imaginary: bool,
    },
    /// A compound literal: initialises the local, and designates it.
    Literal(LocalId, List<Piece>),

    /// The value of an object.
    Load(ExprId),
    Address(ExprId),
    LabelAddress(Name),
    Convert(ExprId),
    Negate(ExprId),
    Complement(ExprId),
    Not(ExprId),
    /// The operands of arithmetic and comparisons have one type, except that a pointer is added to
    /// a number of bytes.
    Binary(BinaryOp, ExprId, ExprId),
    Conditional(ExprId, ExprId, ExprId),
    Complex(ExprId, ExprId),
    Assign(ExprId, ExprId),
    /// Stores `value`, in which [`ExprKind::Previous`] is what `target` held.
    Update {
        target: ExprId,
        value: ExprId,
        gives_previous: bool,
    },
    Previous,
    Call(ExprId, List<ExprId>),
    /// A block, whose last statement gives the value unless the type is `void`.
    Statements(List<StmtId>),
    Intrinsic(Intrinsic, List<ExprId>),
}

#[derive(Clone, Copy)]
pub(crate) enum Intrinsic {
    /// An operation of the IR, applied to the arguments.
    Operation(Op),
    /// A load, store or read-modify-write of the IR, through the first argument.
    Atomic(Op, Ordering),
    /// An operation of the IR on each lane. A scalar argument stands for a vector of it.
    Each(ir::LaneOp),
    /// Takes two vectors, and for each lane of the result the number of one of theirs.
    Shuffle,
    /// The target's intrinsic of this number.
    Target(u16),
    /// Takes a size and an alignment.
    Alloca,
    /// Its argument, which is usually zero or usually not.
    Expect(bool),
    /// Applies the operator to two arguments, stores in the third, and tells whether it overflowed.
    Overflow(BinaryOp),
    VaArg,
    Trap,
    Unreachable,
}

impl Unit {
    #[inline]
    pub(crate) fn type_of(&self, expr: ExprId) -> Type {
        self.exprs[expr].ty
    }

    /// The value of an integer or pointer constant, or the bits of a floating one.
    #[inline]
    pub(crate) fn number(&self, expr: ExprId) -> Option<i128> {
        match self.exprs[expr].kind {
            ExprKind::Small(number) => Some(number.into()),
            ExprKind::Large(id) => Some(self.numbers[id]),
            _ => None,
        }
    }

    /// The place of a bit-field within its first byte.
    #[inline]
    pub(crate) fn bit_field(&self, expr: ExprId) -> Option<BitRange> {
        if let ExprKind::Member(_, field) = self.exprs[expr].kind {
            self.types.fields[field].bits
        } else {
            None
        }
    }

    /// The bytes of the string literal that `expr` designates, loads or points to.
    pub(crate) fn string_literal(&self, expr: ExprId) -> Option<StringId> {
        match self.exprs[expr].kind {
            ExprKind::Load(inner) | ExprKind::Address(inner) => self.string_literal(inner),
            ExprKind::Global(id)
                if let Definition::String(string) = self.globals[id].definition =>
            {
                Some(string)
            }
            _ => None,
        }
    }

    /// The function that `callee` names, unless it is computed.
    #[inline]
    pub(crate) fn direct_callee(&self, callee: ExprId) -> Option<GlobalId> {
        let ExprKind::Address(function) = self.exprs[callee].kind else {
            return None;
        };
        if let ExprKind::Global(global) = self.exprs[function].kind {
            Some(global)
        } else {
            None
        }
    }

    pub(crate) fn never_returns(&self, callee: ExprId) -> bool {
        self.direct_callee(callee).is_some_and(|function| {
            self.globals[function]
                .properties
                .attributes
                .contains(ir::Attribute::NoReturn)
        })
    }

    pub(crate) fn text(&self, string: StringId) -> String {
        String::from_utf8_lossy(&self.lexemes.strings[string].bytes).into_owned()
    }

    pub(crate) fn spell(&self, ty: Type) -> String {
        self.types.spell(ty, &self.lexemes.symbols)
    }
}
