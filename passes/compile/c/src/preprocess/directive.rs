//! The lines that begin with `#` (C17 6.10): conditionals, line control and errors.

use callpipe_core::{Diagnostic, Origin};

use super::Preprocessor;
use crate::lex::literal::narrow_text;
use crate::report::{Fallible, fail};
use crate::symbol::{Symbol, Symbols};
use crate::token::{Token, TokenKind};
use crate::warning::Warning;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Test {
    Expression,
    Defined,
    Undefined,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Directive {
    Define,
    Undef,
    If(Test),
    Elif(Test),
    Else,
    Endif,
    Include { next: bool },
    Line,
    Error,
    Warning,
    Pragma,
    Ident,
    Embed,
}

const DIRECTIVES: &[(&str, Directive)] = &[
    ("define", Directive::Define),
    ("endif", Directive::Endif),
    ("if", Directive::If(Test::Expression)),
    ("ifdef", Directive::If(Test::Defined)),
    ("ifndef", Directive::If(Test::Undefined)),
    ("else", Directive::Else),
    ("include", Directive::Include { next: false }),
    ("undef", Directive::Undef),
    ("elif", Directive::Elif(Test::Expression)),
    ("elifdef", Directive::Elif(Test::Defined)),
    ("elifndef", Directive::Elif(Test::Undefined)),
    ("include_next", Directive::Include { next: true }),
    ("line", Directive::Line),
    ("error", Directive::Error),
    ("warning", Directive::Warning),
    ("pragma", Directive::Pragma),
    ("ident", Directive::Ident),
    ("sccs", Directive::Ident),
    ("embed", Directive::Embed),
];

/// A table that starts with the directives' names, so that a name's symbol is its row.
pub(super) fn first_symbols() -> Symbols {
    let mut symbols = Symbols::new();
    for (name, _) in DIRECTIVES {
        symbols.intern(name.as_bytes());
    }
    symbols
}

/// An `#if` whose `#endif` has not been reached.
pub(super) struct Conditional {
    pub origin: Origin,
    /// One of its groups has been chosen.
    is_decided: bool,
    has_else: bool,
    /// The macro it tests, while it may be the file's include guard.
    guard: Option<Symbol>,
}

impl Preprocessor<'_> {
    /// Carries out the directive that `hash` opens, and moves to the end of its line.
    pub(super) fn directive(&mut self, hash: Token) -> Fallible<()> {
        self.scanner.in_directive = true;
        let outcome = self.dispatch(hash);
        self.end_directive();
        outcome
    }

    pub(super) fn end_directive(&mut self) {
        if self.scanner.in_directive {
            while !self.pending.is_empty() {
                self.next_unexpanded();
            }
            self.scanner.skip_line();
            self.scanner.in_directive = false;
        }
    }

    pub(super) fn expect_line_end(&mut self, directive: &str) {
        let extra = self.next_unexpanded();
        if extra.kind != TokenKind::End {
            self.reporter.warn(Diagnostic::warning(
                extra.origin,
                format!("extra text after `#{directive}` is ignored"),
            ));
        }
    }

    fn directive_named(&self, name: Token) -> Option<Directive> {
        let row = DIRECTIVES.get(name.value as usize)?;
        (name.kind == TokenKind::Identifier).then_some(row.1)
    }

    fn dispatch(&mut self, hash: Token) -> Fallible<()> {
        let name = self.scan();
        let Some(directive) = self.directive_named(name) else {
            if !self.lexicon.assembly {
                self.refuse_pasted_space(name)?;
            }
            return match name.kind {
                TokenKind::End => Ok(()),
                // In assembly, `#` also starts a comment.
                _ if self.lexicon.assembly => Ok(()),
                TokenKind::Number => self.line_control(name),
                _ => {
                    let word = String::from_utf8_lossy(name.spelling(&self.symbols));
                    let error =
                        Diagnostic::error(name.origin, format!("unknown directive `#{word}`"));
                    Err(error
                        .suggest(&word, DIRECTIVES.iter().map(|&(known, _)| known))
                        .into())
                }
            };
        };
        match directive {
            Directive::Define => self.define(),
            Directive::Undef => self.undefine(),
            Directive::Include { next } => self.include(next),
            Directive::If(test) => self.open_conditional(test, hash.origin),
            Directive::Elif(_) | Directive::Else | Directive::Endif => {
                if self.conditionals.len() == self.file.outer_conditionals {
                    return fail(
                        name.origin,
                        format!("`#{}` without `#if`", self.symbols.text(name.symbol())),
                    );
                }
                if self.continue_conditional(directive, name.origin)? {
                    Ok(())
                } else {
                    self.skip_groups()
                }
            }
            Directive::Line => self
                .next_expanded()
                .and_then(|number| self.line_control(number)),
            Directive::Error => fail(hash.origin, format!("#error {}", self.rest_as_text())),
            Directive::Warning => {
                let message = format!("#warning {}", self.rest_as_text());
                let warning = Diagnostic::warning(hash.origin, message);
                self.reporter
                    .treat(Warning::Cpp, self.warnings.now(Warning::Cpp), warning);
                Ok(())
            }
            Directive::Pragma => {
                let tokens = self.rest_of_line();
                let pragma = self.pragma(&tokens, hash.origin);
                self.output.extend(pragma);
                Ok(())
            }
            Directive::Ident => Ok(()),
            Directive::Embed => self.embed(hash),
        }
    }

    pub(super) fn rest_of_line(&mut self) -> Vec<Token> {
        std::iter::repeat_with(|| self.scanner.next(&mut self.symbols))
            .take_while(|token| token.kind != TokenKind::End)
            .collect()
    }

    fn rest_as_text(&mut self) -> String {
        let tokens = self.rest_of_line();
        String::from_utf8_lossy(&self.spell(&tokens, false))
            .trim_end()
            .to_owned()
    }

    /// Evaluates a condition. Also returns the macro, if all it asks is that one is undefined.
    fn test(&mut self, test: Test) -> Fallible<(bool, Option<Symbol>)> {
        let outcome = match test {
            Test::Expression => self.condition().map(|holds| (holds, None)),
            _ => self.macro_name("ifdef").map(|name| {
                self.expect_line_end(if test == Test::Defined {
                    "ifdef"
                } else {
                    "ifndef"
                });
                let is_defined = self.macros.find(name.symbol()).is_some();
                (
                    is_defined == (test == Test::Defined),
                    (test == Test::Undefined).then_some(name.symbol()),
                )
            }),
        };
        // A wrong condition counts as false, so that its `#endif` still matches.
        outcome.or_else(|failure| self.reporter.recover(failure).map(|()| (false, None)))
    }

    fn open_conditional(&mut self, test: Test, origin: Origin) -> Fallible<()> {
        let (holds, undefined) = self.test(test)?;
        let guard = undefined.filter(|_| origin == self.file.first_token);
        self.conditionals.push(Conditional {
            origin,
            is_decided: holds,
            has_else: false,
            guard,
        });
        if holds { Ok(()) } else { self.skip_groups() }
    }

    /// Handles `#elif`, `#else` or `#endif`, and tells whether the lines after it are wanted.
    fn continue_conditional(&mut self, directive: Directive, origin: Origin) -> Fallible<bool> {
        let mut conditional = self
            .conditionals
            .pop()
            .expect("callers check that a conditional is open");
        if directive == Directive::Endif {
            self.end_directive();
            if let Some(guard) = conditional.guard.filter(|_| !self.scanner.skip_blanks()) {
                self.includes
                    .guards
                    .insert(self.scanner.file.origin(0), guard);
            }
            return Ok(true);
        }
        if conditional.has_else {
            let error = Diagnostic::error(origin, "nothing but `#endif` can follow `#else`");
            self.reporter
                .error(error.note(conditional.origin, "the conditional begins here"));
        }
        let holds = match directive {
            _ if conditional.is_decided => false,
            Directive::Elif(test) => self.test(test)?.0,
            _ => true,
        };
        conditional.is_decided |= holds;
        conditional.has_else |= directive == Directive::Else;
        self.conditionals.push(Conditional {
            guard: None,
            ..conditional
        });
        Ok(holds)
    }

    /// Skips to the innermost conditional's chosen group or its end. Only directive names are read.
    fn skip_groups(&mut self) -> Fallible<()> {
        let mut depth = 0usize;
        loop {
            self.end_directive();
            if self.scanner.skip_to_directive().is_none() {
                return Ok(());
            }
            let name = self.scan();
            match self.directive_named(name) {
                Some(Directive::If(_)) => depth += 1,
                Some(Directive::Endif) if depth > 0 => depth -= 1,
                Some(directive @ (Directive::Elif(_) | Directive::Else | Directive::Endif))
                    if depth == 0 && self.continue_conditional(directive, name.origin)? =>
                {
                    return Ok(());
                }
                // It may be meant as the `#endif`.
                None if !self.lexicon.assembly => self.refuse_pasted_space(name)?,
                _ => {}
            }
        }
    }

    /// `#line 12 "file"`, or the `# 12 "file" 3` of a `.i` file, where 3 marks a system header.
    fn line_control(&mut self, number: Token) -> Fallible<()> {
        let digits = String::from_utf8_lossy(number.spelling(&self.symbols));
        let Some(line) = digits
            .parse::<u32>()
            .ok()
            .filter(|_| number.kind == TokenKind::Number)
        else {
            return fail(
                number.origin,
                "`#line` needs a line number in decimal digits",
            );
        };
        let mut place = self.scanner.file.place(self.scanner.offset);
        let name = self.next_expanded()?;
        if name.kind != TokenKind::End {
            let Some(text) = narrow_text(name, &self.symbols) else {
                return fail(
                    name.origin,
                    "the file name after `#line` must be in double quotes",
                );
            };
            place.file = text.into();
            place.is_system = self.scanner.file.is_system()
                || self
                    .rest_of_line()
                    .iter()
                    .any(|flag| flag.spelling(&self.symbols) == b"3");
        }
        self.end_directive();
        let file = &self.scanner.file;
        if self.scanner.offset < file.bytes().len() {
            file.set_line(self.scanner.offset + 1, &place.file, line, place.is_system);
        }
        Ok(())
    }
}
