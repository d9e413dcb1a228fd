//! The expression after `#if` (C17 6.10.1), in which every integer is 64 bits wide.

use super::Preprocessor;
use crate::arithmetic::{Basic, DataModel, wrap};
use crate::lex::literal;
use crate::operator::BinaryOp;
use crate::report::{Fallible, MAX_NESTING, fail};
use crate::token::{Token, TokenKind};

#[derive(Clone, Copy)]
struct Value {
    number: i128,
    is_signed: bool,
}

impl Value {
    fn new(number: i128, is_signed: bool) -> Self {
        Self {
            number: wrap(number, 64, is_signed),
            is_signed,
        }
    }

    fn truth(holds: bool) -> Self {
        Self::new(holds.into(), true)
    }
}

impl Preprocessor<'_> {
    pub(super) fn condition(&mut self) -> Fallible<bool> {
        Ok(self.constant_expression()? != 0)
    }

    pub(super) fn constant_expression(&mut self) -> Fallible<i128> {
        let next = self.next_expanded()?;
        self.refuse_pasted_space(next)?;
        let mut evaluator = Evaluator {
            preprocessor: self,
            next,
            depth: 0,
        };
        let value = evaluator.expression(true)?;
        evaluator.require(TokenKind::End, "an operator or the end of the line")?;
        Ok(value.number)
    }
}

/// Parses and evaluates at once. `live` is false in an operand that `&&`, `||` or `?:` skips.
struct Evaluator<'a, 'b> {
    preprocessor: &'a mut Preprocessor<'b>,
    next: Token,
    depth: usize,
}

impl Evaluator<'_, '_> {
    fn advance(&mut self) -> Fallible<()> {
        self.next = self.preprocessor.next_expanded()?;
        self.preprocessor.refuse_pasted_space(self.next)
    }

    fn require(&self, kind: TokenKind, what: &str) -> Fallible<()> {
        if self.next.kind == kind {
            Ok(())
        } else {
            fail(self.next.origin, format!("expected {what} in this `#if`"))
        }
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Fallible<Value>) -> Fallible<Value> {
        if self.depth == MAX_NESTING {
            return fail(
                self.next.origin,
                format!("the expression is nested more than {MAX_NESTING} deep"),
            );
        }
        self.depth += 1;
        self.advance()?;
        let value = parse(self)?;
        self.depth -= 1;
        Ok(value)
    }

    fn expression(&mut self, live: bool) -> Fallible<Value> {
        let mut value = self.conditional(live)?;
        while self.next.kind == TokenKind::Comma {
            value = self.nested(|this| this.conditional(live))?;
        }
        Ok(value)
    }

    fn conditional(&mut self, live: bool) -> Fallible<Value> {
        let condition = self.binary(1, live)?;
        if self.next.kind != TokenKind::Question {
            return Ok(condition);
        }
        let holds = condition.number != 0;
        let then = self.nested(|this| this.expression(live && holds))?;
        self.require(TokenKind::Colon, "`:`")?;
        let otherwise = self.nested(|this| this.conditional(live && !holds))?;
        Ok(Value::new(
            if holds { then.number } else { otherwise.number },
            then.is_signed && otherwise.is_signed,
        ))
    }

    fn binary(&mut self, weakest: u8, live: bool) -> Fallible<Value> {
        let mut left = self.unary(live)?;
        while let Some((mut op, precedence)) =
            BinaryOp::with_precedence(self.next.kind).filter(|&(_, own)| own >= weakest)
        {
            let origin = self.next.origin;
            let is_skipped = op
                == if left.number == 0 {
                    BinaryOp::And
                } else {
                    BinaryOp::Or
                };
            let mut right = self.nested(|this| this.binary(precedence + 1, live && !is_skipped))?;
            let is_signed = left.is_signed && (right.is_signed || op.is_shift());
            if !op.is_shift() {
                (left, right) = (
                    Value::new(left.number, is_signed),
                    Value::new(right.number, is_signed),
                );
            } else if right.number < 0 {
                // gcc shifts the other way.
                op = if op == BinaryOp::ShiftLeft {
                    BinaryOp::ShiftRight
                } else {
                    BinaryOp::ShiftLeft
                };
                right.number = -right.number;
            }
            left = match op.apply(left.number, right.number, 64, is_signed) {
                None if live => return fail(origin, "division by zero in this `#if`"),
                number => Value::new(
                    number.unwrap_or(0),
                    is_signed || op.is_comparison() || precedence <= 2,
                ),
            };
        }
        Ok(left)
    }

    fn unary(&mut self, live: bool) -> Fallible<Value> {
        let token = self.next;
        let Preprocessor {
            symbols,
            model,
            options,
            words,
            ..
        } = &*self.preprocessor;
        let value = match token.kind {
            TokenKind::Plus | TokenKind::Minus | TokenKind::Tilde | TokenKind::Bang => {
                let operand = self.nested(|this| this.unary(live))?;
                return Ok(match token.kind {
                    TokenKind::Minus => Value::new(-operand.number, operand.is_signed),
                    TokenKind::Tilde => Value::new(!operand.number, operand.is_signed),
                    TokenKind::Bang => Value::truth(operand.number == 0),
                    _ => operand,
                });
            }
            TokenKind::LeftParen => {
                let value = self.nested(|this| this.expression(live))?;
                self.require(TokenKind::RightParen, "`)`")?;
                value
            }
            TokenKind::Number => {
                let integer = literal::integer(token.spelling(symbols), token.origin)?;
                Value::new(
                    integer.value.into(),
                    !integer.is_unsigned && i64::try_from(integer.value).is_ok(),
                )
            }
            TokenKind::Character => character(token, token.spelling(symbols), model)?,
            TokenKind::Identifier if token.symbol() == words.defined => self.defined()?,
            TokenKind::Identifier => {
                Value::truth(options.std.is_c23() && token.spelling(symbols) == b"true")
            }
            _ => return fail(token.origin, "expected a number or a name in this `#if`"),
        };
        self.advance()?;
        Ok(value)
    }

    fn defined(&mut self) -> Fallible<Value> {
        self.next = self.preprocessor.next_unexpanded();
        let is_parenthesized = self.next.kind == TokenKind::LeftParen;
        if is_parenthesized {
            self.next = self.preprocessor.next_unexpanded();
        }
        self.require(TokenKind::Identifier, "a macro name after `defined`")?;
        let is_defined = self.preprocessor.macros.find(self.next.symbol()).is_some();
        if is_parenthesized {
            self.next = self.preprocessor.next_unexpanded();
            self.require(TokenKind::RightParen, "`)`")?;
        }
        Ok(Value::truth(is_defined))
    }
}

fn character(token: Token, spelling: &[u8], model: &DataModel) -> Fallible<Value> {
    let constant = literal::character(spelling, token.origin, model)?;
    // As in gcc, a plain one-character constant is as signed as `char`.
    let is_plain = spelling[0] == b'\'' && constant.bits < 256;
    Ok(Value::new(
        constant.bits as i128,
        model.is_signed(if is_plain { Basic::Char } else { constant.ty }),
    ))
}
