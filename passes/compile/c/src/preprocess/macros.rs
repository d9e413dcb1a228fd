//! The table of macros, and `#define` and `#undef`, which edit it (C17 6.10.3).
//!
//! A body is stored ready for substitution: parameters are numbers, and the operators `#` and `##`
//! are flags on their operands.

use std::ops::Range;

use callpipe_core::{Diagnostic, Origin};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use smallvec::SmallVec;

use super::Preprocessor;
use super::dynamic::Dynamic;
use super::scanner::Scanner;
use crate::report::{Fallible, fail};
use crate::symbol::Symbol;
use crate::token::{Token, TokenKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct MacroId(u32);
entity_impl!(MacroId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Object,
    /// `parameters` counts `...` too.
    Function {
        parameters: u32,
        variadic: bool,
    },
    Dynamic(Dynamic),
}

pub(super) struct Macro {
    pub form: Form,
    /// A range of [`Macros::bodies`].
    pub body: Range<usize>,
    /// The body has no parameters and no `##`, so it is its own replacement.
    pub is_literal: bool,
    /// Its replacement is being rescanned, during which its name is not expanded.
    pub is_active: bool,
    pub origin: Origin,
}

#[derive(Default)]
pub(super) struct Macros {
    pub by_name: SecondaryMap<Symbol, PackedOption<MacroId>>,
    pub definitions: PrimaryMap<MacroId, Macro>,
    pub bodies: Vec<Token>,
}

impl Macros {
    #[inline]
    pub fn find(&self, name: Symbol) -> Option<MacroId> {
        self.by_name[name].expand()
    }

    /// Defines `name` with the body that begins at `start` and runs to the end of `bodies`.
    pub fn define(&mut self, name: Symbol, form: Form, start: usize, origin: Origin) -> MacroId {
        let is_literal = self.bodies[start..].iter().all(|token| {
            !token.has(Token::PASTE)
                && !matches!(token.kind, TokenKind::Parameter | TokenKind::VaOpt)
        });
        let body = start..self.bodies.len();
        let id = self.definitions.push(Macro {
            form,
            body,
            is_literal,
            is_active: false,
            origin,
        });
        self.by_name[name] = id.into();
        id
    }

    /// Whether one definition may silently replace the other (C17 6.10.3p2).
    fn are_identical(&self, one: MacroId, other: MacroId) -> bool {
        let body = |id: MacroId| {
            self.bodies[self.definitions[id].body.clone()]
                .iter()
                .map(|token| (token.kind, token.flags, token.value))
        };
        self.definitions[one].form == self.definitions[other].form && body(one).eq(body(other))
    }
}

type Parameters = SmallVec<[Symbol; 8]>;

/// gcc's own limit. Parameters are searched in turn, so the count has to be bounded.
const MAX_PARAMETERS: usize = 65_535;

impl Preprocessor<'_> {
    pub(super) fn macro_name(&mut self, directive: &str) -> Fallible<Token> {
        let name = self.scan();
        self.refuse_pasted_space(name)?;
        if name.kind != TokenKind::Identifier {
            return fail(
                name.origin,
                format!("`#{directive}` needs a macro name, which must be an identifier"),
            );
        }
        Ok(name)
    }

    fn definable_name(&mut self, directive: &str) -> Fallible<Token> {
        let name = self.macro_name(directive)?;
        if name.symbol() == self.words.defined {
            return fail(name.origin, "`defined` cannot be used as a macro name");
        }
        Ok(name)
    }

    pub(super) fn undefine(&mut self) -> Fallible<()> {
        let name = self.definable_name("undef")?;
        self.macros.by_name[name.symbol()] = None.into();
        self.expect_line_end("undef");
        Ok(())
    }

    pub(super) fn define(&mut self) -> Fallible<()> {
        let name = self.definable_name("define")?;
        let mut parameters = Parameters::new();
        let mut first = self.scan();
        let mut form = Form::Object;
        if first.kind == TokenKind::LeftParen && !first.has(Token::SPACED) {
            let variadic = self.parameters(&mut parameters)?;
            form = Form::Function {
                parameters: parameters.len() as u32,
                variadic,
            };
            first = self.scan();
        }
        first.flags &= !Token::LAYOUT;
        let start = self.macros.bodies.len();
        self.body(first, form, &parameters, false)?;

        let previous = self.macros.find(name.symbol());
        let id = self.macros.define(name.symbol(), form, start, name.origin);
        if let Some(previous) =
            previous.filter(|&previous| !self.macros.are_identical(previous, id))
        {
            let message = format!(
                "`{}` is redefined with a different body",
                self.symbols.text(name.symbol())
            );
            let earlier = self.macros.definitions[previous].origin;
            self.reporter.warn(
                Diagnostic::warning(name.origin, message).note(earlier, "the earlier definition"),
            );
        }
        if name.symbol() == self.words.fortify_source
            && self.options.fortify
            && first.spelling(&self.symbols) != b"0"
        {
            self.claim_to_optimize()?;
        }
        Ok(())
    }

    /// Defines `__OPTIMIZE__`. It is left undefined otherwise, because programs that test it count
    /// on particular foldings of gcc's, and fail to link without them.
    fn claim_to_optimize(&mut self) -> Fallible<()> {
        let text = self.add_source("<built-in>", b"__OPTIMIZE__ 1\n".into(), true)?;
        let mut scanner = Scanner::new(text, self.lexicon);
        scanner.in_directive = true;
        let outer = std::mem::replace(&mut self.scanner, scanner);
        let outcome = self.define();
        self.scanner = outer;
        outcome
    }

    /// Reads a parameter list after its `(`, and tells whether it ends in `...`.
    fn parameters(&mut self, parameters: &mut Parameters) -> Fallible<bool> {
        loop {
            let token = self.scan();
            self.refuse_pasted_space(token)?;
            let mut next = match token.kind {
                TokenKind::RightParen if parameters.is_empty() => return Ok(false),
                TokenKind::Ellipsis => {
                    parameters.push(self.words.va_args);
                    token
                }
                TokenKind::Identifier if parameters.contains(&token.symbol()) => {
                    let name = self.symbols.text(token.symbol());
                    return fail(
                        token.origin,
                        format!("the macro already has a parameter named `{name}`"),
                    );
                }
                TokenKind::Identifier if parameters.len() == MAX_PARAMETERS => {
                    return fail(
                        token.origin,
                        format!("a macro can have at most {MAX_PARAMETERS} parameters"),
                    );
                }
                TokenKind::Identifier => {
                    parameters.push(token.symbol());
                    self.scan()
                }
                _ => return fail(token.origin, "expected the name of a macro parameter"),
            };
            let variadic = next.kind == TokenKind::Ellipsis;
            if variadic {
                next = self.scan();
            }
            match next.kind {
                TokenKind::RightParen => return Ok(variadic),
                TokenKind::Comma if !variadic => {}
                _ => return fail(next.origin, "expected `)` to close the macro's parameters"),
            }
        }
    }

    /// Stores tokens from `first` to the end of the line, or to the `)` that closes `__VA_OPT__`.
    fn body(
        &mut self,
        first: Token,
        form: Form,
        parameters: &[Symbol],
        in_va_opt: bool,
    ) -> Fallible<()> {
        let variadic = matches!(form, Form::Function { variadic: true, .. });
        let (mut next, mut depth) = (first, 0u32);
        let mut last: Option<usize> = None;
        loop {
            let mut token = next;
            match token.kind {
                TokenKind::End if in_va_opt => {
                    return fail(token.origin, "`__VA_OPT__` lacks its closing `)`");
                }
                TokenKind::End => break,
                TokenKind::RightParen if in_va_opt && depth == 0 => break,
                TokenKind::RightParen => depth = depth.saturating_sub(1),
                TokenKind::LeftParen => depth += 1,
                _ => {}
            }
            next = self.scan();
            if token.kind == TokenKind::HashHash {
                let Some(left) = last else {
                    return fail(token.origin, "`##` needs something on its left");
                };
                self.macros.bodies[left].flags |= Token::PASTE;
                continue;
            }
            let is_va_opt = |token: Token| variadic && token.symbol() == self.words.va_opt;
            let parameter =
                |token: Token| parameters.iter().position(|&name| name == token.symbol());
            if token.kind == TokenKind::Hash && form != Form::Object {
                if next.kind == TokenKind::Identifier
                    && (parameter(next).is_some() || is_va_opt(next))
                {
                    token = Token {
                        flags: token.flags & Token::LAYOUT | Token::STRINGIFY,
                        ..next
                    };
                    next = self.scanner.next(&mut self.symbols);
                } else if !self.lexicon.assembly {
                    return fail(
                        token.origin,
                        "`#` must be followed by one of the macro's parameters",
                    );
                }
            }
            let index = self.macros.bodies.len();
            last = Some(index);
            if token.kind == TokenKind::Identifier {
                if let Some(number) = parameter(token) {
                    (token.kind, token.value) = (TokenKind::Parameter, number as u32);
                } else if is_va_opt(token) {
                    token.kind = TokenKind::VaOpt;
                }
            }
            self.macros.bodies.push(token);
            if token.kind == TokenKind::VaOpt {
                if in_va_opt || next.kind != TokenKind::LeftParen {
                    return fail(
                        token.origin,
                        "`__VA_OPT__` must be followed by `(` and cannot be nested",
                    );
                }
                let first = self.scan();
                self.body(first, form, parameters, true)?;
                self.macros.bodies[index].value = (self.macros.bodies.len() - index - 1) as u32;
                next = self.scan();
            }
        }
        match last.map(|index| self.macros.bodies[index]) {
            Some(token) if token.has(Token::PASTE) => {
                fail(token.origin, "`##` needs something on its right")
            }
            _ => Ok(()),
        }
    }
}
