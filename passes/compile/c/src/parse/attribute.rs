//! Attributes, in GNU's syntax and C23's. Those that cannot affect the program are dropped here.

use callpipe_core::Diagnostic;

use callpipe_core::Origin;

use super::Parser;
use crate::ast::{self, ExprId, ExprKind};
use crate::attribute::{AttributeKind, standard_version, without_underscores};
use crate::lex::{ConstantId, StringId};
use crate::list::List;
use crate::report::{Fallible, fail};
use crate::symbol::Symbol;
use crate::token::Token;
use crate::token::TokenKind::{self, *};
use crate::warning::Warning;

impl Parser<'_> {
    #[inline]
    pub(super) fn at_standard_attributes(&self) -> bool {
        self.at(LeftBracket) && self.peek(1).kind == LeftBracket
    }

    /// How many tokens the `[[…]]` groups that come next cover.
    pub(super) fn standard_attributes_length(&self) -> usize {
        let mut distance = 0;
        while self.peek(distance).kind == LeftBracket {
            distance = self.group_end(distance);
        }
        distance
    }

    /// The distance to just after the bracketed group that opens at `distance`.
    pub(super) fn group_end(&self, mut distance: usize) -> usize {
        let mut depth = 0;
        loop {
            match self.peek(distance).kind {
                LeftParen | LeftBracket => depth += 1,
                RightParen | RightBracket => depth -= 1,
                End => return distance,
                _ => {}
            }
            distance += 1;
            if depth <= 0 {
                return distance;
            }
        }
    }

    /// Adds the attributes that come next, if any, to the open list.
    #[inline]
    pub(super) fn attributes(&mut self) -> Fallible<()> {
        loop {
            if self.eat(Attribute) {
                self.attribute_list(LeftParen, RightParen)?;
            } else if self.at_standard_attributes() {
                self.attribute_list(LeftBracket, RightBracket)?;
            } else {
                return Ok(());
            }
        }
    }

    /// `list` followed by the attributes that come next.
    pub(super) fn more_attributes(
        &mut self,
        list: List<ast::Attribute>,
    ) -> Fallible<List<ast::Attribute>> {
        let all = self.tree.attributes.open();
        self.tree.attributes.push_all(list);
        self.attributes()?;
        Ok(self.tree.attributes.close(all))
    }

    /// Skips the attributes of a statement, label or enumerator, where all are only advice.
    #[inline]
    pub(super) fn ignored_attributes(&mut self) -> Fallible<()> {
        if matches!(self.next.kind, Attribute | LeftBracket) {
            self.more_attributes(List::default())?;
        }
        Ok(())
    }

    /// attribute-list = open open attribute? ("," attribute?)* close close
    fn attribute_list(&mut self, open: TokenKind, close: TokenKind) -> Fallible<()> {
        self.expect(open)?;
        self.expect(open)?;
        loop {
            if self.at(Identifier) || self.next.kind.is_keyword() {
                self.attribute(open == LeftBracket)?;
            }
            if !self.eat(Comma) {
                self.expect(close)?;
                return self.expect(close);
            }
        }
    }

    /// attribute = (prefix "::")? name ("(" arguments ")")?
    fn attribute(&mut self, is_bracketed: bool) -> Fallible<()> {
        let mut token = self.advance();
        // In brackets, GNU's attributes need their prefix, and another compiler's mean nothing.
        let first = self.lexemes.symbols.text(token.symbol());
        let mut is_ours = !is_bracketed || standard_version(&first) != 0;
        if self.eat(Colon) {
            is_ours = without_underscores(first.as_bytes()) == b"gnu";
            self.expect(Colon)?;
            if !self.at(Identifier) && !self.next.kind.is_keyword() {
                return Err(self.expected("the name of an attribute"));
            }
            token = self.advance();
        }
        let (name, origin) = (token.symbol(), token.origin);
        let symbols = &self.lexemes.symbols;
        let kind = if is_ours {
            AttributeKind::named(symbols.bytes(name))
        } else {
            None
        };
        match kind {
            Some(AttributeKind::Unsupported) => {
                return fail(
                    origin,
                    format!("the attribute `{}` is not supported", symbols.text(name)),
                );
            }
            Some(AttributeKind::Hint) => {}
            Some(AttributeKind::Optimize) => self.optimize_arguments(token)?,
            Some(kind) => {
                let arguments = if self.at(LeftParen) {
                    self.parenthesized(Self::attribute_arguments)?
                } else {
                    List::default()
                };
                self.tree.attributes.push(ast::Attribute {
                    kind,
                    name,
                    arguments,
                    is_alignas: false,
                    origin,
                });
                return Ok(());
            }
            None => {
                let message = format!("the unknown attribute `{}` is ignored", symbols.text(name));
                let treatment = self.lexemes.warnings.at(Warning::Attributes, origin);
                let warning = Diagnostic::warning(origin, message);
                self.reporter
                    .warn_of(Warning::Attributes, treatment, warning);
            }
        }
        if self.at(LeftParen) {
            (0..self.group_end(0)).for_each(|_| _ = self.advance());
        }
        Ok(())
    }

    /// `attributes`, after the one that a `#pragma GCC target` stands for.
    pub(super) fn with_target(
        &mut self,
        (name, options, origin): (Symbol, StringId, Origin),
        attributes: List<ast::Attribute>,
    ) -> List<ast::Attribute> {
        let options = self.expr(ExprKind::String(options), origin);
        let target = ast::Attribute {
            kind: AttributeKind::Target,
            name,
            arguments: self.tree.expr_lists.list(&[options]),
            is_alignas: false,
            origin,
        };
        let all = [&[target], &self.tree.attributes[attributes]].concat();
        self.tree.attributes.list(&all)
    }

    /// Reads the options of `optimize` without moving past them.
    fn optimize_arguments(&mut self, attribute: Token) -> Fallible<()> {
        for distance in 0..self.group_end(0) {
            let token = self.peek(distance);
            let text = match token.kind {
                String => self.lexemes.strings[StringId::from_u32(token.value)]
                    .bytes
                    .escape_ascii()
                    .to_string(),
                Constant => self.lexemes.constants[ConstantId::from_u32(token.value)]
                    .bits
                    .to_string(),
                _ => continue,
            };
            self.tree.caution.read_options(&text, attribute.origin)?;
            // This was the only way to say it before gcc 11.
            if text.contains("no-stack-protector") {
                self.tree.attributes.push(ast::Attribute {
                    kind: AttributeKind::NoStackProtector,
                    name: attribute.symbol(),
                    arguments: List::default(),
                    is_alignas: false,
                    origin: attribute.origin,
                });
            }
        }
        Ok(())
    }

    /// An argument may be a bare word, as in `mode(byte)`, even if a typedef has that name.
    fn attribute_arguments(&mut self) -> Fallible<List<ExprId>> {
        let arguments = self.tree.expr_lists.open();
        let mut has_more = !self.at(RightParen);
        while has_more {
            let argument = if self.is_typedef_name(self.next) {
                let word = self.advance();
                self.expr(ExprKind::Name(word.symbol()), word.origin)
            } else {
                self.assignment()?
            };
            self.tree.expr_lists.push(argument);
            has_more = self.eat(Comma);
        }
        Ok(self.tree.expr_lists.close(arguments))
    }
}
