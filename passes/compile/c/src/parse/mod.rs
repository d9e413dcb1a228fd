//! The `parse` pass: recursive descent over C's grammar, with one function for each rule.
//!
//! `a * b;` is a declaration if `a` names a type and a product otherwise, so the parser tracks
//! which names are typedefs in scope. It knows nothing else about meaning.

mod attribute;
mod declaration;
mod declarator;
mod expression;
mod specifiers;
mod statement;

use callpipe_core::{
    About, Context, Diagnostic, NoOptions, Origin, Pass, Registration, Result, register,
};
use cranelift_entity::EntityRef;

use crate::ast::{Ast, StmtId, Tree};
use crate::builtin::PREDEFINED_TYPES;
use crate::lex::{Lexemes, StringId, Tokens};
use crate::report::{Failure, Fallible, MAX_NESTING, Reporter, fail};
use crate::symbol::Symbol;
use crate::token::{Token, TokenKind};

/// The `parse` pass.
pub struct Parse;

impl Pass for Parse {
    const ABOUT: About = About::new("parse", "Builds the syntax tree");
    type In = Tokens;
    type Out = Ast;
    type Options = NoOptions;

    fn run(Tokens { tokens, lexemes }: Tokens, _: &NoOptions, cx: &Context) -> Result<Ast> {
        let mut parser = Parser {
            tokens: &tokens,
            position: 0,
            next: tokens[0],
            lexemes: &lexemes,
            tree: Tree {
                caution: lexemes.pragmas.caution,
                ..Tree::default()
            },
            is_typedef: vec![false; lexemes.symbols.count()],
            changed_names: Vec::new(),
            float_pragmas: &lexemes.pragmas.float_access,
            accesses_float_environment: false,
            first_nested: None,
            depth: 0,
            reporter: Reporter::new(cx),
        };
        // Reserving untouched memory is free, and saves copying the largest arenas as they grow.
        parser.tree.exprs.reserve(tokens.len() / 2);
        parser.tree.stmts.reserve(tokens.len() / 6);
        for name in PREDEFINED_TYPES
            .iter()
            .filter_map(|name| lexemes.symbols.find(name))
        {
            parser.declare(name, true);
        }
        let outcome = parser.translation_unit();
        parser.reporter.finish(outcome)?;
        Ok(Ast {
            tree: parser.tree,
            lexemes,
        })
    }
}

register!(Registration::pass::<Parse>());

struct Parser<'a> {
    tokens: &'a [Token],
    position: usize,
    /// `tokens[position]`.
    next: Token,
    lexemes: &'a Lexemes,
    tree: Tree,
    /// By symbol: whether the name is a typedef in the current scope.
    is_typedef: Vec<bool>,
    /// The entries of `is_typedef` that the open scopes have flipped.
    changed_names: Vec<Symbol>,
    /// The `FENV_ACCESS` pragmas after the last function.
    float_pragmas: &'a [(usize, bool)],
    /// What the last of them outside a function has said.
    accesses_float_environment: bool,
    /// The first function inside the current one, which may only be there for want of a `}`.
    first_nested: Option<Origin>,
    depth: usize,
    reporter: Reporter<'a>,
}

impl Parser<'_> {
    /// translation-unit = external-declaration*
    fn translation_unit(&mut self) -> Fallible<()> {
        let items = self.tree.stmt_lists.open();
        while !self.at(TokenKind::End) {
            if self.at(TokenKind::RightBrace) {
                let origin = self.advance().origin;
                self.reporter
                    .recover(Diagnostic::error(origin, "this `}` has no `{` to close").into())?;
            } else {
                self.item(Self::external_declaration)?;
            }
        }
        self.tree.items = self.tree.stmt_lists.close(items);
        self.tree.end = self.next.origin;
        Ok(())
    }

    /// Adds what `rule` parses to the open list of statements. After an error, skips the item.
    #[inline]
    fn item(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<StmtId>) -> Fallible<()> {
        let (start, depth) = (self.position, self.depth);
        match rule(self) {
            Ok(item) => self.tree.stmt_lists.push(item),
            Err(failure) => {
                self.reporter.recover(failure)?;
                self.depth = depth;
                self.skip_item(start);
            }
        }
        Ok(())
    }

    /// Skips to the `;` or `}` that ends the broken item which began at token `start`.
    #[cold]
    fn skip_item(&mut self, start: usize) {
        let failed_at = self.position;
        let is_loop = self.tokens[start].kind == TokenKind::For;
        let (mut braces, mut parentheses) = (0usize, 0usize);
        (self.position, self.next) = (start, self.tokens[start]);
        loop {
            match self.next.kind {
                TokenKind::End => return,
                TokenKind::RightBrace if braces == 0 => return,
                TokenKind::RightBrace => braces -= 1,
                TokenKind::LeftBrace => braces += 1,
                TokenKind::LeftParen => parentheses += 1,
                TokenKind::RightParen => parentheses = parentheses.saturating_sub(1),
                _ => {}
            }
            let ends_item = match self.advance().kind {
                TokenKind::Semicolon => !is_loop || parentheses == 0,
                TokenKind::RightBrace => self.next.has(Token::LINE_START),
                _ => false,
            };
            if ends_item && braces == 0 && self.position > failed_at && !self.at(TokenKind::Else) {
                return;
            }
        }
    }

    #[inline]
    fn at(&self, kind: TokenKind) -> bool {
        self.next.kind == kind
    }

    /// The token `distance` after the next one.
    #[inline]
    fn peek(&self, distance: usize) -> Token {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    /// Takes the next token. `End` is never used up.
    #[inline]
    fn advance(&mut self) -> Token {
        let token = self.next;
        if let Some(&next) = self.tokens.get(self.position + 1) {
            (self.position, self.next) = (self.position + 1, next);
        }
        token
    }

    #[inline]
    fn eat(&mut self, kind: TokenKind) -> bool {
        let found = self.at(kind);
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    fn expect(&mut self, kind: TokenKind) -> Fallible<()> {
        if self.eat(kind) {
            Ok(())
        } else {
            self.missing(kind)
        }
    }

    /// Reports a missing token just after the one before, which may be lines above the next.
    #[cold]
    fn missing(&mut self, kind: TokenKind) -> Fallible<()> {
        let previous = self.tokens[self.position.saturating_sub(1)];
        let is_literal = matches!(previous.kind, TokenKind::Constant | TokenKind::String);
        let end = previous.origin.advance(if is_literal {
            0
        } else {
            previous.spelling(&self.lexemes.symbols).len()
        });
        let error = Diagnostic::error(
            end,
            format!("expected `{}` before {}", kind.text(), self.describe_next()),
        );
        // A semicolon forgotten at the end of a line leaves the rest of the program intact.
        if kind == TokenKind::Semicolon
            && (self.next.has(Token::LINE_START) || self.at(TokenKind::RightBrace))
        {
            return self.reporter.recover(error.into());
        }
        Err(error.into())
    }

    fn describe_next(&self) -> String {
        match self.next.kind {
            TokenKind::End => "the end of the file".into(),
            TokenKind::String => "this string".into(),
            _ => format!("`{}`", self.lexemes.show_token(self.next).1),
        }
    }

    #[cold]
    fn expected(&self, what: &str) -> Failure {
        Diagnostic::error(
            self.next.origin,
            format!("expected {what} before {}", self.describe_next()),
        )
        .into()
    }

    /// Takes the `}` that matches the `{` at `open`.
    fn close_brace(&mut self, open: Origin) -> Fallible<Origin> {
        if self.at(TokenKind::End) {
            self.reporter.stop();
            let last = self.tokens[self.position.saturating_sub(1)].origin;
            let error = match self.first_nested {
                Some(function) => {
                    Diagnostic::error(function, "a `}` is missing above this function")
                }
                None => Diagnostic::error(last, "expected `}` before the end of the file"),
            };
            return Err(error.note(open, "this `{` is never closed").into());
        }
        let origin = self.next.origin;
        self.expect(TokenKind::RightBrace)?;
        Ok(origin)
    }

    fn identifier(&mut self, what: &str) -> Fallible<Symbol> {
        if self.at(TokenKind::Identifier) {
            Ok(self.advance().symbol())
        } else {
            Err(self.expected(what))
        }
    }

    fn string(&mut self) -> Fallible<StringId> {
        if self.at(TokenKind::String) {
            Ok(StringId::from_u32(self.advance().value))
        } else {
            Err(self.expected("a string"))
        }
    }

    #[inline]
    fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        self.expect(TokenKind::LeftParen)?;
        let inside = self.nested(rule)?;
        self.expect(TokenKind::RightParen)?;
        Ok(inside)
    }

    /// Runs a rule that can reach itself. This bounds the depth of every later walk of the tree.
    #[inline]
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        self.deepen()?;
        let inside = rule(self)?;
        self.depth -= 1;
        Ok(inside)
    }

    #[inline]
    fn deepen(&mut self) -> Fallible<()> {
        if self.depth == MAX_NESTING {
            self.reporter.stop();
            return fail(
                self.next.origin,
                format!("the program is nested more than {MAX_NESTING} levels deep here"),
            );
        }
        self.depth += 1;
        Ok(())
    }

    #[inline]
    fn scoped<T>(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        let outer = self.changed_names.len();
        let inside = rule(self);
        for name in self.changed_names.drain(outer..) {
            self.is_typedef[name.index()] ^= true;
        }
        inside
    }

    fn declare(&mut self, name: Symbol, is_typedef: bool) {
        if std::mem::replace(&mut self.is_typedef[name.index()], is_typedef) != is_typedef {
            self.changed_names.push(name);
        }
    }

    #[inline]
    fn is_typedef_name(&self, token: Token) -> bool {
        token.kind == TokenKind::Identifier && self.is_typedef[token.symbol().index()]
    }
}
