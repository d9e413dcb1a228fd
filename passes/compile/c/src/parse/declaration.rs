//! Declarations and function definitions (C17 6.7, 6.9).

use callpipe_core::Diagnostic;

use super::Parser;
use super::declarator::Naming;
use crate::ast::{
    BaseType, Declaration, DeclarationId, Declarator, Derivation, Function, Specifiers, StmtId,
    StmtKind, Storage, TypeName,
};
use crate::list::List;
use crate::report::Fallible;
use crate::token::TokenKind::*;

impl<'a> Parser<'a> {
    /// Whether a declaration comes next. `name name` is one whose type is unknown.
    pub(super) fn at_declaration(&self) -> bool {
        self.starts_specifiers(self.next)
            || self.at(StaticAssert)
            || self.at_standard_attributes()
            || self.at(Identifier)
                && self.peek(1).kind == Identifier
                && !self.peek(1).has(crate::token::Token::LINE_START)
    }

    /// external-declaration = declaration | function-definition | asm | ";"
    pub(super) fn external_declaration(&mut self) -> Fallible<StmtId> {
        while self.eat(Extension) {}
        let origin = self.next.origin;
        let kind = match self.next.kind {
            Asm => self.asm()?,
            Semicolon => {
                self.advance();
                StmtKind::Empty
            }
            Identifier | Star | LeftParen => return self.declaration(true),
            _ if self.at_declaration() => return self.declaration(true),
            If | For | While | Do | Switch | Return | Else => {
                let error = Diagnostic::error(
                    origin,
                    format!(
                        "`{}` can only be used inside a function",
                        self.next.kind.text()
                    ),
                );
                return Err(error.help("look for one `}` too many above").into());
            }
            _ => return Err(self.expected("a declaration")),
        };
        Ok(self.stmt(kind, origin))
    }

    /// declaration = specifiers (init-declarator ("," init-declarator)*)? ";" | static-assert
    pub(super) fn declaration(&mut self, at_file_scope: bool) -> Fallible<StmtId> {
        if self.at(StaticAssert) {
            return self.static_assert();
        }
        let mut specifiers = self.specifiers(at_file_scope)?;
        if let Some(pragma) = self.lexemes.pragmas.settings_at(self.position).target {
            specifiers.attributes = self.with_target(pragma, specifiers.attributes);
        }
        let declarators = self.tree.declarators.open();
        let mut has_more = !self.at_declaration_end(specifiers);
        while has_more {
            let mut declarator = self.declarator(Naming::Required)?;
            if let Some(name) = declarator.name {
                self.declare(name, specifiers.storage == Some(Storage::Typedef));
            }
            if self.tree.declarators.pushed(&declarators).is_empty()
                && let Some(parameters) = self.defined_parameters(declarator)
            {
                self.first_nested =
                    (!at_file_scope).then(|| self.first_nested.unwrap_or(declarator.origin));
                return self.function_definition(specifiers, declarator, parameters);
            }
            if self.eat(Equal) {
                declarator.value = Some(self.initializer()?);
            }
            self.tree.declarators.push(declarator);
            has_more = self.eat(Comma);
        }
        self.expect(Semicolon)?;
        let declarators = self.tree.declarators.close(declarators);
        let declaration = self.tree.declarations.push(Declaration {
            specifiers,
            declarators,
        });
        Ok(self.stmt(StmtKind::Declaration(declaration), specifiers.origin))
    }

    /// Whether no declarator follows, as in `struct s { … };` or the same without its `;`.
    fn at_declaration_end(&self, specifiers: Specifiers) -> bool {
        self.at(Semicolon)
            || matches!(specifiers.base, BaseType::Tag(_))
                && !self.at(Identifier)
                && self.starts_specifiers(self.next)
    }

    /// The parameters of `declarator`, if it turns out to head a function definition.
    fn defined_parameters(&self, declarator: Declarator) -> Option<List<DeclarationId>> {
        let &Derivation::Function {
            parameters,
            has_prototype,
            ..
        } = self.tree.derivations[declarator.derivations].first()?
        else {
            return None;
        };
        let is_old_style =
            !has_prototype && !parameters.is_empty() && self.starts_specifiers(self.next);
        (self.at(LeftBrace) || is_old_style).then_some(parameters)
    }

    /// function-definition = specifiers declarator declaration* block
    fn function_definition(
        &mut self,
        specifiers: Specifiers,
        declarator: Declarator,
        parameters: List<DeclarationId>,
    ) -> Fallible<StmtId> {
        let declaration = self.single_declaration(specifiers, declarator);

        let function = self.scoped(|parser| {
            for index in 0..parser.tree.parameters[parameters].len() {
                let parameter = parser.tree.declarations[parser.tree.parameters[parameters][index]];
                if let Some(name) = parser.tree.declarators[parameter.declarators][0].name {
                    parser.declare(name, false);
                }
            }
            let old_style = parser.tree.parameters.open();
            while parser.starts_specifiers(parser.next) {
                let statement = parser.declaration(false)?;
                if let StmtKind::Declaration(declaration) = parser.tree.stmts[statement].kind {
                    parser.tree.parameters.push(declaration);
                }
            }
            let old_style = parser.tree.parameters.close(old_style);
            if let Some(&(_, is_on)) = parser.take_float_pragmas(parser.position + 1).last() {
                parser.accesses_float_environment = is_on;
            }
            let (body, end) = parser.block()?;
            // A pragma in the body ends with its block (C17 7.6.1p2). Letting one that is on cover
            // the whole function only denies the optimiser some liberties.
            let inner = parser.take_float_pragmas(parser.position);
            let accesses_float_environment =
                parser.accesses_float_environment || inner.iter().any(|&(_, is_on)| is_on);
            Ok(Function {
                declaration,
                old_style,
                body,
                accesses_float_environment,
                end,
            })
        })?;
        let function = self.tree.functions.push(function);
        Ok(self.stmt(StmtKind::Function(function), specifiers.origin))
    }

    /// Takes the `FENV_ACCESS` pragmas that stand before a token with an index below `end`.
    fn take_float_pragmas(&mut self, end: usize) -> &'a [(usize, bool)] {
        let count = self.float_pragmas.partition_point(|&(next, _)| next < end);
        let (taken, rest) = self.float_pragmas.split_at(count);
        self.float_pragmas = rest;
        taken
    }

    pub(super) fn single_declaration(
        &mut self,
        specifiers: Specifiers,
        declarator: Declarator,
    ) -> DeclarationId {
        let declarators = self.tree.declarators.list(&[declarator]);
        self.tree.declarations.push(Declaration {
            specifiers,
            declarators,
        })
    }

    /// type-name = specifiers abstract-declarator
    pub(super) fn type_name(&mut self) -> Fallible<TypeName> {
        if !self.starts_type(self.next) {
            return Err(self.expected("a type"));
        }
        let specifiers = self.specifiers(false)?;
        let declarator = self.declarator(Naming::Forbidden)?;
        Ok(self.single_declaration(specifiers, declarator))
    }

    /// static-assert = "_Static_assert" "(" conditional ("," string)? ")" ";"
    fn static_assert(&mut self) -> Fallible<StmtId> {
        let origin = self.advance().origin;
        let kind = self.parenthesized(|parser| {
            Ok(StmtKind::StaticAssert(
                parser.conditional()?,
                if parser.eat(Comma) {
                    Some(parser.string()?)
                } else {
                    None
                },
            ))
        })?;
        self.expect(Semicolon)?;
        Ok(self.stmt(kind, origin))
    }

    /// member-declaration = specifiers (member ("," member)*)? ";" | static-assert | ";"
    ///
    /// member = declarator | declarator? ":" conditional
    pub(super) fn member_declaration(&mut self) -> Fallible<StmtId> {
        while self.eat(Extension) {}
        let origin = self.next.origin;
        match self.next.kind {
            StaticAssert => return self.static_assert(),
            Semicolon => {
                self.advance();
                return Ok(self.stmt(StmtKind::Empty, origin));
            }
            Identifier if !self.is_typedef_name(self.next) => {
                return Err(self.unknown_type().into());
            }
            _ if !self.at_declaration() => return Err(self.expected("the type of a member")),
            _ => {}
        }
        let specifiers = self.specifiers(true)?;
        let declarators = self.tree.declarators.open();
        let mut has_more = !self.at_declaration_end(specifiers);
        while has_more {
            let mut declarator = self.declarator(if self.at(Colon) {
                Naming::Forbidden
            } else {
                Naming::Required
            })?;
            if self.eat(Colon) {
                declarator.value = Some(self.conditional()?);
                declarator.attributes = self.more_attributes(declarator.attributes)?;
            }
            self.tree.declarators.push(declarator);
            has_more = self.eat(Comma);
        }
        if self.at(Equal) {
            let error =
                Diagnostic::error(self.next.origin, "a member cannot have an initial value");
            return Err(error
                .help("give the value where a variable of this type is declared")
                .into());
        }
        if !self.at(RightBrace) {
            self.expect(Semicolon)?;
        }
        let declarators = self.tree.declarators.close(declarators);
        let declaration = self.tree.declarations.push(Declaration {
            specifiers,
            declarators,
        });
        Ok(self.stmt(StmtKind::Declaration(declaration), origin))
    }
}
