//! The syntax tree: what the program says, before any name or type has a meaning.
//!
//! Nodes are small `Copy` values in arenas, and refer to each other by index.

mod print;

use callpipe_core::Origin;
use callpipe_ir::Visibility;
use cranelift_entity::{PrimaryMap, entity_impl};

use crate::arithmetic::Basic;
use crate::attribute::AttributeKind;
use crate::dialect::Caution;
use crate::lex::{ConstantId, Lexemes, StringId};
use crate::list::{List, Pool};
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::symbol::Symbol;

/// A parsed translation unit.
pub struct Ast {
    pub(crate) lexemes: Lexemes,
    pub(crate) tree: Tree,
}

#[derive(Default)]
pub(crate) struct Tree {
    /// The external declarations, in order.
    pub items: List<StmtId>,
    /// The end of the main file.
    pub end: Origin,
    /// What the pragmas and attributes ask for together.
    pub caution: Caution,
    pub exprs: PrimaryMap<ExprId, Expr>,
    pub stmts: PrimaryMap<StmtId, Stmt>,
    pub declarations: PrimaryMap<DeclarationId, Declaration>,
    pub tags: PrimaryMap<TagId, Tag>,
    pub functions: PrimaryMap<FunctionId, Function>,
    pub asms: PrimaryMap<AsmId, Asm>,
    pub expr_lists: Pool<ExprId>,
    pub stmt_lists: Pool<StmtId>,
    pub parameters: Pool<DeclarationId>,
    pub declarators: Pool<Declarator>,
    pub derivations: Pool<Derivation>,
    pub attributes: Pool<Attribute>,
    pub arms: Pool<(ExprId, StmtId)>,
    pub associations: Pool<(Option<TypeName>, ExprId)>,
    pub designators: Pool<Designator>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ExprId(u32);
entity_impl!(ExprId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StmtId(u32);
entity_impl!(StmtId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DeclarationId(u32);
entity_impl!(DeclarationId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TagId(u32);
entity_impl!(TagId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FunctionId(u32);
entity_impl!(FunctionId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct AsmId(u32);
entity_impl!(AsmId);

/// A declaration with one declarator, which has no name.
pub(crate) type TypeName = DeclarationId;

#[derive(Clone, Copy)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    /// The place of its operator, or of its first token.
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum ExprKind {
    Name(Symbol),
    Constant(ConstantId),
    String(StringId),
    Boolean(bool),
    Nullptr,
    Unary(UnaryOp, ExprId),
    Binary(BinaryOp, ExprId, ExprId),
    /// `is_parenthesized` says that `if ((a = b))` is meant.
    Assign {
        op: Option<BinaryOp>,
        target: ExprId,
        value: ExprId,
        is_parenthesized: bool,
    },
    Conditional(ExprId, ExprId, ExprId),
    /// GNU's `a ?: b`.
    OrElse(ExprId, ExprId),
    Call(ExprId, List<ExprId>),
    Index(ExprId, ExprId),
    Member(ExprId, Symbol),
    Arrow(ExprId, Symbol),
    Cast(TypeName, ExprId),
    SizeofType(TypeName),
    AlignofType(TypeName),
    CompoundLiteral(TypeName, ExprId),
    /// An initialiser list. It and `Designated` appear only where an initialiser may.
    Braces(List<ExprId>),
    Designated(List<Designator>, ExprId),
    Generic(ExprId, List<(Option<TypeName>, ExprId)>),
    /// GNU's `({ … })`.
    Statements(List<StmtId>),
    /// GNU's `&&label`.
    LabelAddress(Symbol),
    VaArg(ExprId, TypeName),
    ConvertVector(ExprId, TypeName),
    Offsetof(TypeName, List<Designator>),
    TypesCompatible(TypeName, TypeName),
    Choose(ExprId, ExprId, ExprId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Plus,
    Negate,
    Complement,
    Not,
    AddressOf,
    Dereference,
    PreIncrement,
    PreDecrement,
    PostIncrement,
    PostDecrement,
    Sizeof,
    Alignof,
    Real,
    Imaginary,
}

impl UnaryOp {
    pub fn text(self) -> &'static str {
        [
            "+", "-", "~", "!", "&", "*", "++", "--", "++", "--", "sizeof", "_Alignof", "__real__",
            "__imag__",
        ][self as usize]
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Designator {
    Member(Symbol, Origin),
    Index(ExprId),
    /// GNU's `[first ... last]`.
    Range(ExprId, ExprId),
}

#[derive(Clone, Copy)]
pub(crate) struct Stmt {
    pub kind: StmtKind,
    pub origin: Origin,
}

/// A statement, or anything else that can stand in a block, a struct or a file. A label is an item
/// of its own before the statement that it marks, so a thousand `case`s in a row do not nest.
#[derive(Clone, Copy)]
pub(crate) enum StmtKind {
    Empty,
    Expr(ExprId),
    Declaration(DeclarationId),
    Function(FunctionId),
    StaticAssert(ExprId, Option<StringId>),
    Block(List<StmtId>),
    /// The arms of `if … else if …`, flat however many there are, and the final `else`.
    If(List<(ExprId, StmtId)>, Option<StmtId>),
    Switch(ExprId, StmtId),
    While(ExprId, StmtId),
    DoWhile(StmtId, ExprId),
    For {
        first: StmtId,
        condition: Option<ExprId>,
        step: Option<ExprId>,
        body: StmtId,
    },
    Label(Symbol),
    /// With a second expression, GNU's `case low ... high`.
    Case(ExprId, Option<ExprId>),
    Default,
    /// GNU's `__label__ name;`.
    LocalLabel(Symbol),
    Goto(Symbol),
    ComputedGoto(ExprId),
    Break,
    Continue,
    Return(Option<ExprId>),
    Asm(AsmId),
}

#[derive(Clone, Copy)]
pub(crate) struct Declaration {
    pub specifiers: Specifiers,
    pub declarators: List<Declarator>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Specifiers {
    pub base: BaseType,
    pub qualifiers: Qualifiers,
    pub storage: Option<Storage>,
    pub is_thread_local: bool,
    pub is_constexpr: bool,
    pub is_inline: bool,
    pub is_noreturn: bool,
    /// The `#pragma GCC visibility` in force.
    pub visibility: Option<Visibility>,
    pub attributes: List<Attribute>,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Typedef,
    Extern,
    Static,
    Auto,
    Register,
}

impl Storage {
    pub fn text(self) -> &'static str {
        ["typedef", "extern", "static", "auto", "register"][self as usize]
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) enum BaseType {
    /// No type is written, which old C takes for `int`.
    #[default]
    Missing,
    Basic(Basic),
    Complex(Basic),
    BitInt {
        width: ExprId,
        is_signed: bool,
    },
    Typedef(Symbol),
    Tag(TagId),
    TypeofExpr {
        expr: ExprId,
        unqualified: bool,
    },
    TypeofType {
        name: TypeName,
        unqualified: bool,
    },
    Atomic(TypeName),
    /// `__auto_type`, or C23's `auto`: the type of the initialiser.
    Inferred,
}

#[derive(Clone, Copy)]
pub(crate) struct Declarator {
    pub name: Option<Symbol>,
    /// The place of the name, or of where it would be.
    pub origin: Origin,
    /// Read from the name outwards: `*a[3]` is an array of pointers.
    pub derivations: List<Derivation>,
    pub attributes: List<Attribute>,
    pub asm_label: Option<StringId>,
    /// The initialiser, or in a struct the width of a bit-field.
    pub value: Option<ExprId>,
}

#[derive(Clone, Copy)]
pub(crate) enum Derivation {
    Pointer(Qualifiers),
    /// Qualifiers, `static` and `[*]` are for parameters only.
    Array {
        length: Option<ExprId>,
        qualifiers: Qualifiers,
        is_static: bool,
        is_star: bool,
    },
    /// Without a prototype, any parameters are the bare names of an old-style definition.
    Function {
        parameters: List<DeclarationId>,
        is_variadic: bool,
        has_prototype: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Attribute {
    pub kind: AttributeKind,
    pub name: Symbol,
    pub arguments: List<ExprId>,
    /// It is `_Alignas`, which has more rules than the attribute `aligned`.
    pub is_alignas: bool,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TagKind {
    Struct,
    Union,
    Enum,
}

impl TagKind {
    pub fn text(self) -> &'static str {
        ["struct", "union", "enum"][self as usize]
    }
}

/// A `struct`, `union` or `enum` specifier.
pub(crate) struct Tag {
    pub kind: TagKind,
    pub name: Option<Symbol>,
    pub body: TagBody,
    /// C23's `enum e : type`.
    pub underlying: Option<TypeName>,
    pub attributes: List<Attribute>,
    /// The `#pragma pack` in force.
    pub pack: Option<u8>,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum TagBody {
    None,
    Members(List<StmtId>),
    /// Each has a name, and perhaps a value.
    Enumerators(List<Declarator>),
}

pub(crate) struct Function {
    pub declaration: DeclarationId,
    /// The declarations between an old-style definition's `)` and `{`.
    pub old_style: List<DeclarationId>,
    pub body: List<StmtId>,
    /// `#pragma STDC FENV_ACCESS` is on for some of the body.
    pub accesses_float_environment: bool,
    /// The place of the closing brace.
    pub end: Origin,
}

pub(crate) struct Asm {
    pub template: StringId,
    /// It has a colon, so `%` in the template is special.
    pub is_extended: bool,
    pub outputs: Vec<AsmOperand>,
    pub inputs: Vec<AsmOperand>,
    pub clobbers: Vec<StringId>,
    /// Where `asm goto` may jump to.
    pub labels: Vec<Symbol>,
}

#[derive(Clone, Copy)]
pub(crate) struct AsmOperand {
    pub name: Option<Symbol>,
    pub constraint: StringId,
    pub value: ExprId,
}
