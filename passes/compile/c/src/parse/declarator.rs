//! Declarators (C17 6.7.6): the name being declared, and the `*`, `[]` and `()` around it.

use callpipe_core::Origin;
use smallvec::SmallVec;

use super::Parser;
use super::specifiers::qualifier;
use crate::ast::{DeclarationId, Declarator, Derivation, Specifiers};
use crate::list::List;
use crate::qualifiers::Qualifiers;
use crate::report::{Fallible, fail};
use crate::symbol::Symbol;
use crate::token::TokenKind::*;

/// Whether a declarator has a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    Required,
    Optional,
    Forbidden,
}

impl Declarator {
    pub(crate) fn bare(name: Option<Symbol>, origin: Origin) -> Self {
        Self {
            name,
            origin,
            derivations: List::default(),
            attributes: List::default(),
            asm_label: None,
            value: None,
        }
    }
}

impl Parser<'_> {
    /// declarator = derivations ("asm" "(" string ")")? attribute*
    pub(super) fn declarator(&mut self, naming: Naming) -> Fallible<Declarator> {
        let (derivations, attributes, depth) = (
            self.tree.derivations.open(),
            self.tree.attributes.open(),
            self.depth,
        );
        let mut declarator = self.derivations(naming)?;
        self.depth = depth;
        if naming == Naming::Required && self.eat(Asm) {
            declarator.asm_label = Some(self.parenthesized(Self::string)?);
        }
        self.attributes()?;
        declarator.derivations = self.tree.derivations.close(derivations);
        declarator.attributes = self.tree.attributes.close(attributes);
        Ok(declarator)
    }

    /// derivations = ("*" qualifier*)* (name | "(" derivations ")")? (array-suffix | function-suffix)*
    ///
    /// Suffixes bind tighter than stars, so they are pushed first. Each derivation counts as a
    /// level of nesting, since the type is that much deeper.
    fn derivations(&mut self, naming: Naming) -> Fallible<Declarator> {
        let mut pointers = SmallVec::<[Qualifiers; 8]>::new();
        self.attributes()?;
        while self.eat(Star) {
            self.deepen()?;
            pointers.push(self.qualifiers()?);
        }
        let origin = self.next.origin;
        let declarator = match self.next.kind {
            Identifier if naming != Naming::Forbidden => {
                Declarator::bare(Some(self.advance().symbol()), origin)
            }
            LeftParen if naming == Naming::Required || !self.at_parameters() => {
                self.parenthesized(|parser| parser.derivations(naming))?
            }
            kind if naming == Naming::Required
                && kind.is_keyword()
                && !self.starts_specifiers(self.next) =>
            {
                return fail(
                    origin,
                    format!(
                        "`{}` is a keyword, so it cannot be used as a name",
                        kind.text()
                    ),
                );
            }
            _ if naming == Naming::Required => return Err(self.expected("a name")),
            _ => Declarator::bare(None, origin),
        };
        loop {
            let derivation = match self.next.kind {
                LeftBracket if self.at_standard_attributes() => {
                    self.attributes()?;
                    continue;
                }
                LeftBracket => self.nested(Self::array_suffix)?,
                LeftParen => self.parenthesized(|parser| parser.scoped(Self::parameters))?,
                _ => break,
            };
            self.deepen()?;
            self.tree.derivations.push(derivation);
        }
        for &qualifiers in pointers.iter().rev() {
            self.tree.derivations.push(Derivation::Pointer(qualifiers));
        }
        Ok(declarator)
    }

    /// Where a name may be left out, tells `(int)` and `()` from `(*)` (C17 6.7.6.3p11).
    fn at_parameters(&self) -> bool {
        let mut distance = 1;
        while self.peek(distance).kind == Attribute {
            distance = self.group_end(distance + 1);
        }
        let token = self.peek(distance);
        matches!(token.kind, RightParen | Ellipsis) || self.starts_specifiers(token)
    }

    fn qualifiers(&mut self) -> Fallible<Qualifiers> {
        let mut qualifiers = Qualifiers::NONE;
        loop {
            self.attributes()?;
            let Some(next) = qualifier(self.next.kind) else {
                return Ok(qualifiers);
            };
            self.advance();
            qualifiers |= next;
        }
    }

    /// array-suffix = "[" "static"? qualifier* "static"? (assignment | "*")? "]"
    fn array_suffix(&mut self) -> Fallible<Derivation> {
        self.advance();
        let mut is_static = self.eat(Static);
        let qualifiers = self.qualifiers()?;
        is_static |= self.eat(Static);
        let is_star = self.peek(1).kind == RightBracket && self.eat(Star);
        let length = if self.at(RightBracket) && !is_static {
            None
        } else {
            Some(self.assignment()?)
        };
        self.expect(RightBracket)?;
        Ok(Derivation::Array {
            length,
            qualifiers,
            is_static,
            is_star,
        })
    }

    /// parameters = (parameter ("," parameter)* ("," "...")? | "..." | name ("," name)*)?
    fn parameters(&mut self) -> Fallible<Derivation> {
        let parameters = self.tree.parameters.open();
        let are_bare_names = self.at(Identifier)
            && !self.is_typedef_name(self.next)
            && matches!(self.peek(1).kind, Comma | RightParen);
        let has_prototype =
            !are_bare_names && (!self.at(RightParen) || self.lexemes.standard.is_c23());
        let (mut has_more, mut is_variadic) = (!self.at(RightParen), false);
        while has_more {
            if has_prototype && self.eat(Ellipsis) {
                is_variadic = true;
                break;
            }
            let parameter = if are_bare_names {
                self.bare_parameter()?
            } else {
                self.parameter()?
            };
            self.tree.parameters.push(parameter);
            has_more = self.eat(Comma);
        }
        Ok(Derivation::Function {
            parameters: self.tree.parameters.close(parameters),
            is_variadic,
            has_prototype,
        })
    }

    fn bare_parameter(&mut self) -> Fallible<DeclarationId> {
        let origin = self.next.origin;
        let name = self.identifier("the name of a parameter")?;
        Ok(self.single_declaration(
            Specifiers {
                origin,
                ..Specifiers::default()
            },
            Declarator::bare(Some(name), origin),
        ))
    }

    /// parameter = specifiers (declarator | abstract-declarator)
    fn parameter(&mut self) -> Fallible<DeclarationId> {
        if !self.starts_specifiers(self.next) && !self.at_standard_attributes() {
            return Err(if self.at(Identifier) {
                self.unknown_type().into()
            } else {
                self.expected("the type of a parameter")
            });
        }
        let specifiers = self.specifiers(true)?;
        let declarator = self.declarator(Naming::Optional)?;
        if let Some(name) = declarator.name {
            self.declare(name, false);
        }
        Ok(self.single_declaration(specifiers, declarator))
    }
}
