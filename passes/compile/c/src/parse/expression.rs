//! Expressions (C17 6.5) and initialisers (C17 6.7.9).

use callpipe_core::Origin;

use super::Parser;
use crate::ast::{Designator, Expr, ExprId, ExprKind, UnaryOp};
use crate::lex::{ConstantId, StringId};
use crate::list::List;
use crate::operator::BinaryOp;
use crate::report::{Fallible, fail};
use crate::token::TokenKind::{self, *};

impl Parser<'_> {
    #[inline]
    pub(super) fn expr(&mut self, kind: ExprKind, origin: Origin) -> ExprId {
        self.tree.exprs.push(Expr { kind, origin })
    }

    /// expression = assignment ("," assignment)*
    pub(super) fn expression(&mut self) -> Fallible<ExprId> {
        let mut left = self.assignment()?;
        while self.at(Comma) {
            let origin = self.advance().origin;
            let right = self.assignment()?;
            left = self.expr(ExprKind::Binary(BinaryOp::Comma, left, right), origin);
        }
        Ok(left)
    }

    /// assignment = conditional (assignment-operator assignment)?
    pub(super) fn assignment(&mut self) -> Fallible<ExprId> {
        let target = self.conditional()?;
        let op = BinaryOp::of_assignment(self.next.kind);
        if op.is_none() && !self.at(Equal) {
            return Ok(target);
        }
        let origin = self.advance().origin;
        let value = self.nested(Self::assignment)?;
        Ok(self.expr(
            ExprKind::Assign {
                op,
                target,
                value,
                is_parenthesized: false,
            },
            origin,
        ))
    }

    /// conditional = binary ("?" expression? ":" conditional)?
    #[inline]
    pub(super) fn conditional(&mut self) -> Fallible<ExprId> {
        let condition = self.binary(1)?;
        if !self.at(Question) {
            return Ok(condition);
        }
        let origin = self.advance().origin;
        let then = if self.at(Colon) {
            None
        } else {
            Some(self.nested(Self::expression)?)
        };
        self.expect(Colon)?;
        let otherwise = self.nested(Self::conditional)?;
        let kind = then.map_or(ExprKind::OrElse(condition, otherwise), |then| {
            ExprKind::Conditional(condition, then, otherwise)
        });
        Ok(self.expr(kind, origin))
    }

    /// binary = unary (binary-operator unary)*, grouped by precedence climbing
    fn binary(&mut self, weakest: u8) -> Fallible<ExprId> {
        let mut left = self.unary()?;
        while let Some((op, precedence)) =
            BinaryOp::with_precedence(self.next.kind).filter(|&(_, own)| own >= weakest)
        {
            let origin = self.advance().origin;
            let right = self.binary(precedence + 1)?;
            left = self.expr(ExprKind::Binary(op, left, right), origin);
        }
        Ok(left)
    }

    fn at_parenthesized_type(&self) -> bool {
        self.at(LeftParen) && self.starts_type(self.peek(1))
    }

    /// unary = unary-operator unary | "(" type-name ")" unary | ("sizeof" | "_Alignof") "(" type-name ")"
    ///       | "&&" label | postfix
    fn unary(&mut self) -> Fallible<ExprId> {
        let origin = self.next.origin;
        let op = match self.next.kind {
            Identifier if !self.is_typedef_name(self.next) => {
                let name = self.advance().symbol();
                let name = self.expr(ExprKind::Name(name), origin);
                return self.postfix(name);
            }
            Plus => UnaryOp::Plus,
            Minus => UnaryOp::Negate,
            Tilde => UnaryOp::Complement,
            Bang => UnaryOp::Not,
            Ampersand => UnaryOp::AddressOf,
            Star => UnaryOp::Dereference,
            PlusPlus => UnaryOp::PreIncrement,
            MinusMinus => UnaryOp::PreDecrement,
            Sizeof => UnaryOp::Sizeof,
            Alignof => UnaryOp::Alignof,
            Real => UnaryOp::Real,
            Imag => UnaryOp::Imaginary,
            Extension => {
                self.advance();
                return self.nested(Self::unary);
            }
            AndAnd => {
                self.advance();
                let label = self.identifier("a label")?;
                return Ok(self.expr(ExprKind::LabelAddress(label), origin));
            }
            LeftParen if self.at_parenthesized_type() => return self.after_type_name(None, origin),
            _ => {
                let primary = self.primary()?;
                return self.postfix(primary);
            }
        };
        self.advance();
        if matches!(op, UnaryOp::Sizeof | UnaryOp::Alignof) && self.at_parenthesized_type() {
            return self.after_type_name(Some(op), origin);
        }
        let operand = self.nested(Self::unary)?;
        Ok(self.expr(ExprKind::Unary(op, operand), origin))
    }

    /// Parses `(type)` and what it begins: a compound literal, a cast, or the operand of `measure`.
    fn after_type_name(&mut self, measure: Option<UnaryOp>, origin: Origin) -> Fallible<ExprId> {
        let name = self.parenthesized(Self::type_name)?;
        let kind = match measure {
            _ if self.at(LeftBrace) => {
                let initializer = self.initializer()?;
                let literal = self.expr(ExprKind::CompoundLiteral(name, initializer), origin);
                let operand = self.postfix(literal)?;
                let Some(op) = measure else {
                    return Ok(operand);
                };
                ExprKind::Unary(op, operand)
            }
            Some(UnaryOp::Sizeof) => ExprKind::SizeofType(name),
            Some(_) => ExprKind::AlignofType(name),
            None => ExprKind::Cast(name, self.nested(Self::unary)?),
        };
        Ok(self.expr(kind, origin))
    }

    /// postfix = primary ("[" expression "]" | "(" arguments ")" | "." name | "->" name | "++" | "--")*
    #[inline]
    fn postfix(&mut self, mut operand: ExprId) -> Fallible<ExprId> {
        let depth = self.depth;
        while matches!(
            self.next.kind,
            LeftBracket | LeftParen | Dot | Arrow | PlusPlus | MinusMinus
        ) {
            self.deepen()?;
            let token = self.advance();
            let mut origin = token.origin;
            let kind = match token.kind {
                LeftBracket => {
                    let index = self.expression()?;
                    self.expect(RightBracket)?;
                    ExprKind::Index(operand, index)
                }
                LeftParen => {
                    origin = self.tree.exprs[operand].origin;
                    ExprKind::Call(operand, self.arguments()?)
                }
                Dot => ExprKind::Member(operand, self.identifier("the name of a member")?),
                Arrow => ExprKind::Arrow(operand, self.identifier("the name of a member")?),
                PlusPlus => ExprKind::Unary(UnaryOp::PostIncrement, operand),
                _ => ExprKind::Unary(UnaryOp::PostDecrement, operand),
            };
            operand = self.expr(kind, origin);
        }
        self.depth = depth;
        Ok(operand)
    }

    /// arguments = (assignment ("," assignment)*)? ")"
    fn arguments(&mut self) -> Fallible<List<ExprId>> {
        let arguments = self.tree.expr_lists.open();
        let mut has_more = !self.at(RightParen);
        while has_more {
            let argument = self.assignment()?;
            self.tree.expr_lists.push(argument);
            has_more = self.eat(Comma);
        }
        self.expect(RightParen)?;
        Ok(self.tree.expr_lists.close(arguments))
    }

    /// primary = constant | string | "(" expression ")" | "(" block ")" | generic-selection | builtin
    fn primary(&mut self) -> Fallible<ExprId> {
        let token = self.next;
        let kind = match token.kind {
            Constant => ExprKind::Constant(ConstantId::from_u32(self.advance().value)),
            String => ExprKind::String(StringId::from_u32(self.advance().value)),
            True | False => ExprKind::Boolean(self.advance().kind == True),
            Nullptr => {
                self.advance();
                ExprKind::Nullptr
            }
            LeftParen if self.peek(1).kind == LeftBrace => {
                ExprKind::Statements(self.parenthesized(Self::block)?.0)
            }
            LeftParen => {
                let inside = self.parenthesized(Self::expression)?;
                if let ExprKind::Assign {
                    is_parenthesized, ..
                } = &mut self.tree.exprs[inside].kind
                {
                    *is_parenthesized = true;
                }
                return Ok(inside);
            }
            Generic | VaArg | ConvertVector | Offsetof | TypesCompatible | ChooseExpr => {
                self.advance();
                self.parenthesized(|parser| parser.special_form(token.kind))?
            }
            Identifier => {
                let name = self.lexemes.symbols.text(token.symbol());
                return fail(
                    token.origin,
                    format!("`{name}` is a type, but an expression is expected here"),
                );
            }
            _ => return Err(self.expected("an expression")),
        };
        Ok(self.expr(kind, token.origin))
    }

    fn then_comma<T>(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        let first = rule(self)?;
        self.expect(Comma)?;
        Ok(first)
    }

    /// The operands of the forms that look like calls but take types or choose an operand.
    fn special_form(&mut self, keyword: TokenKind) -> Fallible<ExprKind> {
        Ok(match keyword {
            VaArg => ExprKind::VaArg(self.then_comma(Self::assignment)?, self.type_name()?),
            ConvertVector => {
                ExprKind::ConvertVector(self.then_comma(Self::assignment)?, self.type_name()?)
            }
            TypesCompatible => {
                ExprKind::TypesCompatible(self.then_comma(Self::type_name)?, self.type_name()?)
            }
            ChooseExpr => ExprKind::Choose(
                self.then_comma(Self::assignment)?,
                self.then_comma(Self::assignment)?,
                self.assignment()?,
            ),
            Offsetof => {
                let name = self.then_comma(Self::type_name)?;
                let first = self.member_designator()?;
                ExprKind::Offsetof(name, self.designators(Some(first))?)
            }
            _ => {
                let value = self.then_comma(Self::assignment)?;
                let associations = self.tree.associations.open();
                loop {
                    let name = if self.eat(Default) {
                        None
                    } else {
                        Some(self.type_name()?)
                    };
                    self.expect(Colon)?;
                    let result = self.assignment()?;
                    self.tree.associations.push((name, result));
                    if !self.eat(Comma) {
                        break ExprKind::Generic(value, self.tree.associations.close(associations));
                    }
                }
            }
        })
    }

    /// initializer = assignment | "{" (designated ("," designated)* ","?)? "}"
    pub(super) fn initializer(&mut self) -> Fallible<ExprId> {
        if !self.at(LeftBrace) {
            return self.assignment();
        }
        let origin = self.advance().origin;
        let items = self.tree.expr_lists.open();
        while !self.at(RightBrace) {
            let item = self.nested(Self::designated)?;
            self.tree.expr_lists.push(item);
            if !self.eat(Comma) {
                break;
            }
        }
        self.close_brace(origin)?;
        let items = self.tree.expr_lists.close(items);
        Ok(self.expr(ExprKind::Braces(items), origin))
    }

    /// designated = (designator+ "=" | name ":")? initializer
    fn designated(&mut self) -> Fallible<ExprId> {
        let origin = self.next.origin;
        let designators = match self.next.kind {
            Dot | LeftBracket => {
                let designators = self.designators(None)?;
                // GNU C lets `[3] value` go without the `=`.
                if !self.eat(Equal)
                    && !matches!(
                        self.tree.designators[designators],
                        [Designator::Index(_) | Designator::Range(..)]
                    )
                {
                    self.expect(Equal)?;
                }
                designators
            }
            Identifier if self.peek(1).kind == Colon => {
                let member = self.member_designator()?;
                self.advance();
                self.tree.designators.list(&[member])
            }
            _ => return self.initializer(),
        };
        let value = self.initializer()?;
        Ok(self.expr(ExprKind::Designated(designators, value), origin))
    }

    fn member_designator(&mut self) -> Fallible<Designator> {
        let origin = self.next.origin;
        Ok(Designator::Member(
            self.identifier("the name of a member")?,
            origin,
        ))
    }

    /// designator = "." name | "[" conditional ("..." conditional)? "]"
    fn designators(&mut self, mut next: Option<Designator>) -> Fallible<List<Designator>> {
        let designators = self.tree.designators.open();
        loop {
            if let Some(designator) = next {
                self.tree.designators.push(designator);
            }
            next = Some(if self.eat(Dot) {
                self.member_designator()?
            } else if self.eat(LeftBracket) {
                let first = self.conditional()?;
                let designator = if self.eat(Ellipsis) {
                    Designator::Range(first, self.conditional()?)
                } else {
                    Designator::Index(first)
                };
                self.expect(RightBracket)?;
                designator
            } else {
                return Ok(self.tree.designators.close(designators));
            });
        }
    }
}
