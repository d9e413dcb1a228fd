//! The typed tree as an outline.

use std::fmt;

use callpipe_core::{Artifact, Json, Origin, Printer, Session};
use cranelift_entity::EntityRef;

use super::*;
use crate::outline::{Line, Outline};
use crate::types::Class;

impl Artifact for TypedAst {
    const KIND: &'static str = "typed-ast";
    const EXTENSION: &'static str = "tast";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        self.print_outline(out)
    }

    fn to_json(&self, session: &Session) -> Json {
        self.outline_json(session)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Global(GlobalId),
    Parameter(LocalId),
    Piece(Piece),
    Expr(ExprId),
    Stmt(StmtId),
    /// A line that only says what part its child plays.
    ExprAs(&'static str, ExprId),
    StmtAs(&'static str, StmtId),
}

/// A part, and the index of the function that it belongs to.
type Node = (Part, usize);

impl From<&ExprId> for Part {
    fn from(&id: &ExprId) -> Self {
        Part::Expr(id)
    }
}

impl From<&StmtId> for Part {
    fn from(&id: &StmtId) -> Self {
        Part::Stmt(id)
    }
}

impl Outline for TypedAst {
    type Node = Node;

    fn roots(&self) -> Vec<Node> {
        let shown = self
            .unit
            .globals
            .iter()
            .filter(|(_, global)| !matches!(global.definition, Definition::String(_)));
        shown
            .map(|(id, global)| {
                (
                    Part::Global(id),
                    if let Definition::Code(index) = global.definition {
                        index
                    } else {
                        0
                    },
                )
            })
            .collect()
    }

    fn line(&self, (part, function): Node) -> Line<Node> {
        let view = View {
            unit: &self.unit,
            function: self.functions.get(function),
        };
        let Line {
            kind,
            detail,
            constant_ty,
            ty,
            origin,
            children,
        } = view.line(part);
        Line {
            kind,
            detail,
            ty,
            constant_ty,
            origin,
            children: children
                .into_iter()
                .map(|child| (child, function))
                .collect(),
        }
    }
}

struct View<'a> {
    unit: &'a Unit,
    function: Option<&'a Function>,
}

impl View<'_> {
    fn frame(&self) -> &Frame {
        &self
            .function
            .expect("statements and locals belong to a function")
            .frame
    }

    fn name(&self, name: Option<Symbol>, number: usize) -> String {
        name.map_or_else(
            || format!("#{number}"),
            |name| self.unit.lexemes.symbols.text(name).into_owned(),
        )
    }

    fn typed(&self, line: Line<Part>, ty: Type) -> Line<Part> {
        Line {
            ty: Some(self.unit.spell(ty)),
            ..line
        }
    }

    fn local(&self, kind: &'static str, id: LocalId, origin: Origin) -> Line<Part> {
        let local = self.frame().locals[id];
        self.typed(
            Line::new(kind, origin).detail(self.name(local.name, id.index())),
            local.ty,
        )
    }

    fn pieces(&self, pieces: List<Piece>) -> impl Iterator<Item = Part> {
        self.unit.pieces[pieces].iter().copied().map(Part::Piece)
    }

    fn line(&self, part: Part) -> Line<Part> {
        match part {
            Part::Global(id) => self.global(id),
            Part::Parameter(id) => self.local("parameter", id, self.frame().locals[id].origin),
            Part::Piece(Piece {
                offset,
                bits,
                value,
            }) => {
                let bits = bits
                    .map(|bits| format!(", {} bits from bit {}", bits.width, bits.start))
                    .unwrap_or_default();
                Line::new("at", Origin::NONE)
                    .detail(format!("byte {offset}{bits}"))
                    .children([&value])
            }
            Part::Expr(id) => self.typed(self.expr(id), self.unit.type_of(id)),
            Part::Stmt(id) => self.stmt(self.unit.stmts[id]),
            Part::ExprAs(kind, id) => Line::new(kind, Origin::NONE).children([&id]),
            Part::StmtAs(kind, id) => Line::new(kind, Origin::NONE).children([&id]),
        }
    }

    fn global(&self, id: GlobalId) -> Line<Part> {
        let global = &self.unit.globals[id];
        let storage = if global.scope == GlobalScope::External {
            ""
        } else {
            "static "
        };
        let line = |kind| {
            Line::new(kind, global.origin).detail(format!(
                "{storage}{}",
                self.name(global.identifier, id.index())
            ))
        };
        let line = match (global.definition, self.function) {
            (Definition::Code(_), Some(function)) => {
                let mut line = line("function");
                if function.accesses_float_environment {
                    line.detail += " (accesses the floating-point environment)";
                }
                line.children(function.parameters.iter().copied().map(Part::Parameter))
                    .children([&function.body])
            }
            (Definition::Data(pieces), _) => line("object").children(self.pieces(pieces)),
            (Definition::Tentative, _) => line("object"),
            (Definition::Alias(_), _) => line("alias"),
            _ => line("declaration"),
        };
        self.typed(line, global.ty)
    }

    fn stmt(&self, Stmt { kind, origin }: Stmt) -> Line<Part> {
        let (unit, frame) = (self.unit, self.frame());
        let line = |kind| Line::new(kind, origin);
        let label =
            |kind, id: LabelId| line(kind).detail(self.name(frame.labels[id].name, id.index()));
        match kind {
            StmtKind::Expr(id) => self.line(Part::Expr(id)),
            StmtKind::Declare(id) => self.local("declare", id, origin),
            StmtKind::Initialize(id, pieces) => match unit.pieces[pieces] {
                [
                    Piece {
                        offset: 0,
                        bits: None,
                        value,
                    },
                ] => self.local("declare", id, origin).children([&value]),
                _ => self
                    .local("declare", id, origin)
                    .children(self.pieces(pieces)),
            },
            StmtKind::Guard(id) => line("on-leaving").children(&frame.guards[id].action),
            StmtKind::Block(list) => line("block").children(&unit.stmt_lists[list]),
            StmtKind::If(arms, otherwise) => line("if")
                .children(unit.arms[arms].iter().enumerate().flat_map(
                    |(index, &(condition, body))| {
                        [
                            if index == 0 {
                                Part::Expr(condition)
                            } else {
                                Part::ExprAs("else-if", condition)
                            },
                            Part::StmtAs("then", body),
                        ]
                    },
                ))
                .children(otherwise.map(|body| Part::StmtAs("else", body))),
            StmtKind::Loop(id) => {
                let Loop {
                    condition,
                    step,
                    body,
                    tests_first,
                    ..
                } = frame.loops[id];
                let condition = condition.map(|id| Part::ExprAs("while", id));
                line("loop")
                    .children(condition.filter(|_| tests_first))
                    .children([&body])
                    .children(step.map(|id| Part::ExprAs("step", id)))
                    .children(condition.filter(|_| !tests_first))
            }
            StmtKind::Switch(id) => line("switch")
                .children([&frame.switches[id].value])
                .children([&frame.switches[id].body]),
            StmtKind::Label(id) => label("label", id),
            StmtKind::Case(_, low, high) => line("case").children([&low]).children(&high),
            StmtKind::Default(_) => line("default"),
            StmtKind::Goto(id) => label("goto", id),
            StmtKind::Break(_) => line("break"),
            StmtKind::Continue(_) => line("continue"),
            StmtKind::ComputedGoto(target) => line("goto").children([&target]),
            StmtKind::Return(value) => line("return").children(&value),
            StmtKind::Asm(id) => line("asm")
                .detail(format!("{:?}", frame.asms[id].0.template))
                .children(&frame.asms[id].1),
        }
    }

    fn expr(&self, id: ExprId) -> Line<Part> {
        let unit = self.unit;
        let Expr { kind, ty, origin } = unit.exprs[id];
        let line = |kind| Line::new(kind, origin);
        match kind {
            ExprKind::Small(_) | ExprKind::Large(_) => {
                let number = unit.number(id).unwrap_or_default();
                line("constant").detail(match unit.types.class(ty) {
                    Class::Float => unit.types.format(ty).with_bits(number as u128).to_string(),
                    _ if unit.types[ty].is_signed => number.to_string(),
                    _ => (number as u128).to_string(),
                })
            }
            ExprKind::Local(local) => self.local("local", local, origin),
            ExprKind::Global(global) => match unit.string_literal(id) {
                Some(string) => line("string").detail(unit.lexemes.show_string(string)),
                None => line("global")
                    .detail(self.name(unit.globals[global].identifier, global.index())),
            },
            ExprKind::Dereference(pointer) => line("dereference").children([&pointer]),
            ExprKind::Member(record, id) => {
                let field = unit.types.fields[id];
                let name = field
                    .name
                    .map_or("(unnamed)".into(), |name| unit.lexemes.symbols.text(name));
                line("member")
                    .detail(format!(".{name} at byte {}", field.offset))
                    .children([&record])
            }
            ExprKind::Part {
                complex,
                is_imaginary,
            } => line(if is_imaginary {
                "imaginary-part"
            } else {
                "real-part"
            })
            .children([&complex]),
            ExprKind::Literal(_, pieces) => line("compound-literal").children(self.pieces(pieces)),
            ExprKind::Load(object) => line("load").children([&object]),
            ExprKind::Address(object) => line("address").children([&object]),
            ExprKind::LabelAddress(name) => line("label-address").detail(name.as_str()),
            ExprKind::Convert(operand) => line("convert").children([&operand]),
            ExprKind::Negate(operand) => line("unary").detail("-").children([&operand]),
            ExprKind::Complement(operand) => line("unary").detail("~").children([&operand]),
            ExprKind::Not(operand) => line("unary").detail("!").children([&operand]),
            ExprKind::Binary(op, left, right) => {
                line("binary").detail(op.text()).children([&left, &right])
            }
            ExprKind::Conditional(condition, then, otherwise) => {
                line("conditional").children([&condition, &then, &otherwise])
            }
            ExprKind::Complex(real, imaginary) => line("complex").children([&real, &imaginary]),
            ExprKind::Assign(target, value) => line("assign").children([&target, &value]),
            ExprKind::Update {
                target,
                value,
                gives_previous,
            } => line("update")
                .detail(if gives_previous { "postfix" } else { "" })
                .children([&target, &value]),
            ExprKind::Previous => line("previous-value"),
            ExprKind::Call(callee, arguments) => line("call")
                .children([&callee])
                .children(&unit.expr_lists[arguments]),
            ExprKind::Statements(list) => {
                line("statement-expression").children(&unit.stmt_lists[list])
            }
            ExprKind::Intrinsic(intrinsic, arguments) => {
                let name = match intrinsic {
                    Intrinsic::Operation(op) => op.name().into(),
                    Intrinsic::Atomic(op, ordering) => format!("{op} {ordering}"),
                    Intrinsic::Each(op) => format!("each {op}"),
                    Intrinsic::Shuffle => "shuffle".into(),
                    Intrinsic::Target(number) => {
                        let extensions = unit.extensions.expect("it has come from there");
                        extensions.intrinsic(number).name.into()
                    }
                    Intrinsic::Alloca => "alloca".into(),
                    Intrinsic::Expect(usual) => format!("expect {usual}"),
                    Intrinsic::Overflow(op) => format!("overflow {}", op.text()),
                    Intrinsic::VaArg => "va_arg".into(),
                    Intrinsic::Trap => "trap".into(),
                    Intrinsic::Unreachable => "unreachable".into(),
                };
                line("builtin")
                    .detail(name)
                    .children(&unit.expr_lists[arguments])
            }
        }
    }
}
