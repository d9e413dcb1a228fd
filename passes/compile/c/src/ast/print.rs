//! The syntax tree as an outline.

use std::fmt;

use callpipe_core::{Artifact, Json, Origin, Printer, Session};

use super::*;
use crate::outline::{Line, Outline};

impl Artifact for Ast {
    const KIND: &'static str = "ast";
    const EXTENSION: &'static str = "ast";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        self.print_outline(out)
    }

    fn to_json(&self, session: &Session) -> Json {
        Outline::outline_json(self, session)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Node {
    Expr(ExprId),
    Stmt(StmtId),
    /// With the part that it plays, such as "parameter".
    Declaration(&'static str, DeclarationId),
    Declarator(&'static str, Declarator),
    Derivation(Derivation),
    Attribute(Attribute),
    Designator(Designator),
    Tag(TagId),
    Body(List<StmtId>),
    Association(Option<TypeName>, ExprId),
    /// A line that only says what part its child plays.
    ExprAs(&'static str, ExprId),
    StmtAs(&'static str, StmtId),
    Operand(&'static str, AsmOperand),
    /// A string that is no expression, with the part that it plays.
    Text(&'static str, StringId),
    /// A label of `asm goto`.
    Target(crate::symbol::Symbol),
    /// A line that only says something of its parent.
    Remark(&'static str),
}

impl From<&ExprId> for Node {
    fn from(&id: &ExprId) -> Self {
        Node::Expr(id)
    }
}

impl From<&StmtId> for Node {
    fn from(&id: &StmtId) -> Self {
        Node::Stmt(id)
    }
}

fn type_name(name: TypeName) -> Node {
    Node::Declaration("type", name)
}

impl Outline for Ast {
    type Node = Node;

    fn roots(&self) -> Vec<Node> {
        self.tree.stmt_lists[self.tree.items]
            .iter()
            .map(Node::from)
            .collect()
    }

    fn line(&self, node: Node) -> Line<Node> {
        let tree = &self.tree;
        let line = |kind| Line::new(kind, Origin::NONE);
        match node {
            Node::Expr(id) => self.expr_line(tree.exprs[id]),
            Node::Stmt(id) => self.stmt_line(tree.stmts[id]),
            Node::Declaration(kind, id) => self.declaration_line(kind, tree.declarations[id]),
            Node::Declarator(kind, declarator) => Line::new(kind, declarator.origin)
                .detail(
                    declarator
                        .name
                        .map_or("(unnamed)".into(), |name| self.name(name)),
                )
                .children(self.declarator_parts(declarator)),
            Node::Derivation(Derivation::Pointer(qualifiers)) => {
                line("pointer").detail(qualifiers.words().collect::<Vec<_>>().join(" "))
            }
            Node::Derivation(Derivation::Array {
                length,
                qualifiers,
                is_static,
                is_star,
            }) => {
                let words = (is_static.then_some("static").into_iter()).chain(qualifiers.words());
                let words = Vec::from_iter(words.chain(is_star.then_some("*")));
                line("array").detail(words.join(" ")).children(&length)
            }
            Node::Derivation(Derivation::Function {
                parameters,
                is_variadic,
                ..
            }) => line("parameters")
                .detail(if is_variadic { "and ..." } else { "" })
                .children(
                    tree.parameters[parameters]
                        .iter()
                        .map(|&id| Node::Declaration("parameter", id)),
                ),
            Node::Attribute(attribute) => Line::new("attribute", attribute.origin)
                .detail(match attribute.kind {
                    _ if attribute.is_alignas => "_Alignas".into(),
                    AttributeKind::NoStackProtector => "no_stack_protector".into(),
                    _ => self.name(attribute.name),
                })
                .children(&tree.expr_lists[attribute.arguments]),
            Node::Designator(Designator::Member(name, origin)) => {
                Line::new("at-member", origin).detail(self.name(name))
            }
            Node::Designator(Designator::Index(index)) => line("at-index").children([&index]),
            Node::Designator(Designator::Range(first, last)) => {
                line("at-range").children([&first, &last])
            }
            Node::Tag(id) => self.tag_line(&tree.tags[id]),
            Node::Text(kind, id) => line(kind).detail(self.lexemes.show_string(id)),
            Node::Target(label) => line("target").detail(self.name(label)),
            Node::Remark(kind) => line(kind),
            Node::Body(list) => line("block").children(&tree.stmt_lists[list]),
            Node::Association(name, value) => line("association")
                .children(name.map(type_name))
                .children([&value]),
            Node::ExprAs(kind, id) => line(kind).children([&id]),
            Node::StmtAs(kind, id) => line(kind).children([&id]),
            Node::Operand(kind, operand) => line(kind)
                .detail(
                    (operand.name).map_or(String::new(), |name| format!("[{}] ", self.name(name)))
                        + &self.lexemes.show_string(operand.constraint),
                )
                .children([&operand.value]),
        }
    }
}

impl Ast {
    fn name(&self, symbol: Symbol) -> String {
        self.lexemes.symbols.text(symbol).into_owned()
    }

    fn tag_line(&self, tag: &Tag) -> Line<Node> {
        let tree = &self.tree;
        let line = |kind| {
            let attributes = tree.attributes[tag.attributes].iter().copied();
            Line::new(kind, Origin::NONE)
                .children(attributes.map(Node::Attribute))
                .children(tag.underlying.map(type_name))
        };
        match tag.body {
            TagBody::Enumerators(list) => line("enumerators").children(
                (tree.declarators[list].iter()).map(|&one| Node::Declarator("enumerator", one)),
            ),
            TagBody::Members(list) => line("members").children(&tree.stmt_lists[list]),
            TagBody::None => line("no-members"),
        }
    }

    fn declarator_parts(&self, declarator: Declarator) -> impl Iterator<Item = Node> {
        let derivations = self.tree.derivations[declarator.derivations]
            .iter()
            .copied()
            .map(Node::Derivation);
        let attributes = self.tree.attributes[declarator.attributes]
            .iter()
            .copied()
            .map(Node::Attribute);
        derivations
            .chain(declarator.asm_label.map(|it| Node::Text("asm-label", it)))
            .chain(attributes)
            .chain(declarator.value.map(|value| Node::ExprAs("value", value)))
    }

    fn declaration_line(
        &self,
        kind: &'static str,
        Declaration {
            specifiers,
            declarators,
        }: Declaration,
    ) -> Line<Node> {
        let flags = [
            (specifiers.is_thread_local, "_Thread_local"),
            (specifiers.is_constexpr, "constexpr"),
            (specifiers.is_inline, "inline"),
            (specifiers.is_noreturn, "_Noreturn"),
        ];
        let flags = flags
            .into_iter()
            .filter_map(|(is_set, word)| is_set.then_some(word));
        let words = specifiers
            .storage
            .map(Storage::text)
            .into_iter()
            .chain(flags)
            .chain(specifiers.qualifiers.words());
        let mut words: Vec<String> = words.map(String::from).collect();
        let typeof_word = |unqualified| {
            if unqualified {
                "typeof_unqual"
            } else {
                "typeof"
            }
        };
        let (base, child) = match specifiers.base {
            BaseType::Missing => ("(no type)".into(), None),
            BaseType::Basic(basic) => (basic.name().into(), None),
            BaseType::Complex(basic) => (format!("_Complex {}", basic.name()), None),
            BaseType::Typedef(name) => (self.name(name), None),
            BaseType::Tag(id) => {
                let tag = &self.tree.tags[id];
                let name = tag.name.map_or("(unnamed)".into(), |name| self.name(name));
                let has_more = !matches!(tag.body, TagBody::None)
                    || tag.underlying.is_some()
                    || !self.tree.attributes[tag.attributes].is_empty();
                (
                    format!("{} {name}", tag.kind.text()),
                    has_more.then_some(Node::Tag(id)),
                )
            }
            BaseType::TypeofExpr { expr, unqualified } => {
                (typeof_word(unqualified).into(), Some(Node::Expr(expr)))
            }
            BaseType::TypeofType { name, unqualified } => {
                (typeof_word(unqualified).into(), Some(type_name(name)))
            }
            BaseType::BitInt { width, is_signed } => {
                let words = if is_signed {
                    "_BitInt"
                } else {
                    "unsigned _BitInt"
                };
                (words.into(), Some(Node::Expr(width)))
            }
            BaseType::Atomic(name) => ("_Atomic".into(), Some(type_name(name))),
            BaseType::Inferred => ("__auto_type".into(), None),
        };
        words.push(base);
        let attributes = self.tree.attributes[specifiers.attributes]
            .iter()
            .copied()
            .map(Node::Attribute);
        let line = Line::new(kind, specifiers.origin)
            .children(child)
            .children(attributes);
        match self.tree.declarators[declarators] {
            // A lone declarator shares its specifiers' line.
            [declarator] => {
                words.extend(declarator.name.map(|name| self.name(name)));
                line.children(self.declarator_parts(declarator))
            }
            ref several => line.children(
                several
                    .iter()
                    .map(|&one| Node::Declarator("declarator", one)),
            ),
        }
        .detail(words.join(" "))
    }

    fn stmt_line(&self, Stmt { kind, origin }: Stmt) -> Line<Node> {
        let tree = &self.tree;
        let line = |kind| Line::new(kind, origin);
        match kind {
            StmtKind::Empty => line("empty"),
            StmtKind::Expr(id) => self.expr_line(tree.exprs[id]),
            StmtKind::Declaration(id) => {
                self.declaration_line("declaration", tree.declarations[id])
            }
            StmtKind::Function(id) => {
                let function = &tree.functions[id];
                self.declaration_line("function", tree.declarations[function.declaration])
                    .children(
                        tree.parameters[function.old_style]
                            .iter()
                            .map(|&id| Node::Declaration("declaration", id)),
                    )
                    .children([Node::Body(function.body)])
            }
            StmtKind::StaticAssert(condition, message) => line("static-assert")
                .children([&condition])
                .children(message.map(|it| Node::Text("message", it))),
            StmtKind::Block(list) => line("block").children(&tree.stmt_lists[list]),
            StmtKind::If(arms, otherwise) => line("if")
                .children(tree.arms[arms].iter().enumerate().flat_map(
                    |(index, &(condition, body))| {
                        [
                            if index == 0 {
                                Node::Expr(condition)
                            } else {
                                Node::ExprAs("else-if", condition)
                            },
                            Node::StmtAs("then", body),
                        ]
                    },
                ))
                .children(otherwise.map(|body| Node::StmtAs("else", body))),
            StmtKind::Switch(value, body) => line("switch").children([&value]).children([&body]),
            StmtKind::While(condition, body) => {
                line("while").children([&condition]).children([&body])
            }
            StmtKind::DoWhile(body, condition) => {
                line("do").children([Node::Stmt(body), Node::ExprAs("while", condition)])
            }
            StmtKind::For {
                first,
                condition,
                step,
                body,
            } => line("for")
                .children([&first])
                .children(condition.map(|id| Node::ExprAs("while", id)))
                .children(step.map(|id| Node::ExprAs("step", id)))
                .children([&body]),
            StmtKind::Label(name) => line("label").detail(self.name(name)),
            StmtKind::Case(low, high) => line("case").children([&low]).children(&high),
            StmtKind::Default => line("default"),
            StmtKind::LocalLabel(name) => line("local-label").detail(self.name(name)),
            StmtKind::Goto(name) => line("goto").detail(self.name(name)),
            StmtKind::ComputedGoto(target) => line("goto").children([&target]),
            StmtKind::Break => line("break"),
            StmtKind::Continue => line("continue"),
            StmtKind::Return(value) => line("return").children(&value),
            StmtKind::Asm(id) => {
                let asm = &tree.asms[id];
                line("asm")
                    .detail(self.lexemes.show_string(asm.template))
                    .children(
                        asm.outputs
                            .iter()
                            .map(|&operand| Node::Operand("output", operand)),
                    )
                    .children(
                        asm.inputs
                            .iter()
                            .map(|&operand| Node::Operand("input", operand)),
                    )
                    .children(asm.clobbers.iter().map(|&it| Node::Text("clobber", it)))
                    .children(asm.labels.iter().map(|&it| Node::Target(it)))
                    .children(asm.is_extended.then_some(Node::Remark("extended")))
            }
        }
    }

    fn expr_line(&self, Expr { kind, origin }: Expr) -> Line<Node> {
        let tree = &self.tree;
        let line = |kind| Line::new(kind, origin);
        let designators = |list| tree.designators[list].iter().copied().map(Node::Designator);
        match kind {
            ExprKind::Name(name) => line("name").detail(self.name(name)),
            ExprKind::Constant(id) => Line {
                constant_ty: Some(self.lexemes.constants[id].ty.name()),
                ..line("constant").detail(self.lexemes.show_constant(id))
            },
            ExprKind::String(id) => line("string").detail(self.lexemes.show_string(id)),
            ExprKind::Boolean(value) => line("constant").detail(value.to_string()),
            ExprKind::Nullptr => line("constant").detail("nullptr"),
            ExprKind::Unary(op @ (UnaryOp::PostIncrement | UnaryOp::PostDecrement), operand) => {
                line("postfix").detail(op.text()).children([&operand])
            }
            ExprKind::Unary(op, operand) => line("unary").detail(op.text()).children([&operand]),
            ExprKind::Binary(op, left, right) => {
                line("binary").detail(op.text()).children([&left, &right])
            }
            ExprKind::Assign {
                op, target, value, ..
            } => line("assign")
                .detail(format!("{}=", op.map_or("", BinaryOp::text)))
                .children([&target, &value]),
            ExprKind::Conditional(condition, then, otherwise) => {
                line("conditional").children([&condition, &then, &otherwise])
            }
            ExprKind::OrElse(first, second) => {
                line("binary").detail("?:").children([&first, &second])
            }
            ExprKind::Call(callee, arguments) => line("call")
                .children([&callee])
                .children(&tree.expr_lists[arguments]),
            ExprKind::Index(array, index) => line("index").children([&array, &index]),
            ExprKind::Member(base, name) => line("member")
                .detail(format!(".{}", self.name(name)))
                .children([&base]),
            ExprKind::Arrow(base, name) => line("member")
                .detail(format!("->{}", self.name(name)))
                .children([&base]),
            ExprKind::Cast(name, operand) => {
                line("cast").children([type_name(name), Node::Expr(operand)])
            }
            ExprKind::SizeofType(name) => line("sizeof").children([type_name(name)]),
            ExprKind::AlignofType(name) => line("alignof").children([type_name(name)]),
            ExprKind::CompoundLiteral(name, list) => {
                line("compound-literal").children([type_name(name), Node::Expr(list)])
            }
            ExprKind::Braces(list) => line("braces").children(&tree.expr_lists[list]),
            ExprKind::Designated(list, value) => line("designated")
                .children(designators(list))
                .children([&value]),
            ExprKind::Generic(value, list) => line("generic").children([&value]).children(
                tree.associations[list]
                    .iter()
                    .map(|&(name, value)| Node::Association(name, value)),
            ),
            ExprKind::Statements(list) => {
                line("statement-expression").children(&tree.stmt_lists[list])
            }
            ExprKind::LabelAddress(name) => line("label-address").detail(self.name(name)),
            ExprKind::VaArg(list, name) => {
                line("va-arg").children([Node::Expr(list), type_name(name)])
            }
            ExprKind::ConvertVector(vector, name) => {
                line("convert-vector").children([Node::Expr(vector), type_name(name)])
            }
            ExprKind::Offsetof(name, list) => line("offsetof")
                .children([type_name(name)])
                .children(designators(list)),
            ExprKind::TypesCompatible(one, other) => {
                line("types-compatible").children([one, other].map(type_name))
            }
            ExprKind::Choose(condition, then, otherwise) => {
                line("choose").children([&condition, &then, &otherwise])
            }
        }
    }
}
