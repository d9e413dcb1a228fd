//! Macro replacement (C17 6.10.3).
//!
//! A replacement is pushed back in front of the remaining input and read again, which finds the
//! macros inside it. A marker under the pushed tokens says where it ends. Until that marker is
//! read the macro is *active*, and its own name is flagged so that it is never replaced. Each
//! level of nesting makes one more macro active, and there are only so many: expansion ends.

use std::ops::Range;

use callpipe_core::{Diagnostic, Origin};
use smallvec::SmallVec;

use super::Preprocessor;
use super::macros::{Form, MacroId};
use super::scanner::make_token;
use super::shape::measure;
use crate::report::{Fallible, MAX_NESTING, fail};
use crate::token::{Token, TokenKind};

/// Expansion ends, but may grow exponentially first. This bounds its memory: the tokens that one
/// use of a macro moves about, and those that all uses leave in the output.
const MAX_TOKENS: usize = 1 << 25;
/// This bounds its time: the tokens that all uses move about. SQLite needs a 250th of it.
const MAX_MOVED_TOKENS: usize = 1 << 28;
/// `#` and `##` can likewise double a spelling at every level.
const MAX_SPELLING_BYTES: usize = 1 << 29;

/// The counts of tokens that those limits apply to.
#[derive(Default)]
pub(super) struct Effort {
    moved: usize,
    /// How many had been moved when the outermost macro in progress was met.
    moved_before_use: usize,
    pub produced: usize,
}

/// One use of a macro. Its arguments are ranges of `tokens`.
struct Invocation {
    origin: Origin,
    tokens: Vec<Token>,
    arguments: SmallVec<[Argument; 4]>,
    /// The number of the `...` parameter.
    variadic: Option<usize>,
    /// Nothing was given for `...`, not even a comma.
    variadic_is_absent: bool,
}

struct Argument {
    written: Range<usize>,
    expanded: Option<Range<usize>>,
}

impl Preprocessor<'_> {
    /// The next token without replacing macros: pushed-back tokens first, then the file.
    #[inline(always)]
    pub(super) fn next_unexpanded(&mut self) -> Token {
        while let Some(token) = self.pending.pop() {
            if token.kind != TokenKind::MacroEnd {
                return token;
            }
            self.macros.definitions[MacroId::from_u32(token.value)].is_active = false;
        }
        self.scan()
    }

    /// The next token that is not a macro to be replaced.
    #[inline(always)]
    pub(super) fn next_expanded(&mut self) -> Fallible<Token> {
        // A replacement takes over the white space before the macro's name, even if it is empty.
        let mut layout = 0;
        loop {
            let mut token = self.next_unexpanded();
            token.flags |= layout;
            if token.kind != TokenKind::Identifier {
                return Ok(token);
            }
            match self.expandable(&mut token) {
                Some(id) if self.expand(id, token)? => layout = token.flags & Token::LAYOUT,
                _ => return Ok(token),
            }
        }
    }

    /// The macro that the identifier `name` invokes. Flags it for good if that macro is active.
    #[inline(always)]
    fn expandable(&self, name: &mut Token) -> Option<MacroId> {
        let id = self.macros.find(name.symbol())?;
        if self.macros.definitions[id].is_active {
            name.flags |= Token::NO_EXPAND;
        }
        (!name.has(Token::NO_EXPAND)).then_some(id)
    }

    /// Pushes back the replacement for `name`. Returns false if the name stands for itself.
    #[inline(never)]
    fn expand(&mut self, id: MacroId, name: Token) -> Fallible<bool> {
        // Inside a replacement or an argument, at least the mark of its end is pending.
        if self.pending.is_empty() {
            self.effort.moved_before_use = self.effort.moved;
        }
        let definition = &self.macros.definitions[id];
        let (form, body, is_literal) = (
            definition.form,
            definition.body.clone(),
            definition.is_literal,
        );
        match form {
            Form::Dynamic(dynamic) => return self.expand_dynamic(dynamic, name),
            Form::Object if is_literal => {
                self.count_work(body.len(), name.origin)?;
                self.activate(id);
                for &token in self.macros.bodies[body].iter().rev() {
                    self.pending.push(Token {
                        origin: self.expansions.expand(token.origin, name.origin),
                        ..token
                    });
                }
                return Ok(true);
            }
            Form::Object => {}
            Form::Function { .. } => {
                let next = self.next_unexpanded();
                if next.kind != TokenKind::LeftParen {
                    self.push_back(next);
                    return Ok(false);
                }
            }
        }

        let mut call = Invocation {
            origin: name.origin,
            tokens: self.buffer(),
            arguments: SmallVec::new(),
            variadic: None,
            variadic_is_absent: false,
        };
        if let Form::Function {
            parameters,
            variadic,
        } = form
        {
            call.variadic = variadic.then(|| parameters as usize - 1);
            self.collect_arguments(&mut call, name)?;
            self.match_arguments(&mut call, parameters as usize, name, id)?;
        }
        let mut replacement = self.buffer();
        self.substitute(body, &mut call, &mut replacement)?;
        self.activate(id);
        self.pending.extend(
            replacement
                .iter()
                .rev()
                .filter(|token| token.kind != TokenKind::Placemarker),
        );
        self.spare_buffers.extend([replacement, call.tokens]);
        Ok(true)
    }

    pub(super) fn push_back(&mut self, token: Token) {
        self.pending.push(token);
    }

    fn activate(&mut self, id: MacroId) {
        self.macros.definitions[id].is_active = true;
        self.pending
            .push(Token::new(TokenKind::MacroEnd, id.as_u32(), Origin::NONE));
    }

    fn buffer(&mut self) -> Vec<Token> {
        let mut buffer = self.spare_buffers.pop().unwrap_or_default();
        buffer.clear();
        buffer
    }

    pub(super) fn count_work(&mut self, tokens: usize, origin: Origin) -> Fallible<()> {
        let effort = &mut self.effort;
        effort.moved += tokens + 1;
        if effort.moved - effort.moved_before_use + effort.produced > MAX_TOKENS
            || effort.moved > MAX_MOVED_TOKENS
            || self.symbols.size() > MAX_SPELLING_BYTES
        {
            self.reporter.stop();
            let limit = format!(
                "{} million tokens, {} million steps or {} MiB",
                MAX_TOKENS >> 20,
                MAX_MOVED_TOKENS >> 20,
                MAX_SPELLING_BYTES >> 20
            );
            return fail(
                origin,
                format!("macro expansion grows past the limit of {limit}"),
            );
        }
        Ok(())
    }

    /// Reads up to the closing `)`, splitting at the commas outside parentheses.
    fn collect_arguments(&mut self, call: &mut Invocation, name: Token) -> Fallible<()> {
        let (mut depth, mut start) = (0usize, 0);
        loop {
            let mut token = self.next_unexpanded();
            match token.kind {
                TokenKind::Comma if call.variadic == Some(call.arguments.len()) => {}
                TokenKind::Comma | TokenKind::RightParen if depth == 0 => {
                    call.arguments.push(Argument {
                        written: start..call.tokens.len(),
                        expanded: None,
                    });
                    start = call.tokens.len();
                    if token.kind == TokenKind::RightParen {
                        return self.count_work(call.tokens.len(), name.origin);
                    }
                    continue;
                }
                TokenKind::LeftParen => depth += 1,
                TokenKind::RightParen => depth -= 1,
                TokenKind::Identifier => _ = self.expandable(&mut token),
                TokenKind::Directive => {
                    self.directive(token)?;
                    continue;
                }
                TokenKind::End => {
                    self.push_back(token);
                    let name = self.symbols.text(name.symbol());
                    return fail(
                        call.origin,
                        format!("the arguments of the macro `{name}` lack their closing `)`"),
                    );
                }
                _ => {}
            }
            if token.has(Token::LINE_START) {
                token.flags = token.flags & !Token::LINE_START | Token::SPACED;
            }
            call.tokens.push(token);
        }
    }

    fn match_arguments(
        &self,
        call: &mut Invocation,
        parameters: usize,
        name: Token,
        id: MacroId,
    ) -> Fallible<()> {
        let is_empty_list = call.arguments.len() == 1 && call.tokens.is_empty();
        if parameters == 0 && is_empty_list {
            return Ok(());
        }
        if call.variadic == Some(call.arguments.len()) {
            call.arguments.push(Argument {
                written: 0..0,
                expanded: None,
            });
            call.variadic_is_absent = true;
        }
        call.variadic_is_absent |= is_empty_list && self.options.std.is_gnu();
        if call.arguments.len() == parameters {
            return Ok(());
        }
        let message = format!(
            "the macro `{}` takes {}{}, but is given {}",
            self.symbols.text(name.symbol()),
            if call.variadic.is_some() {
                "at least "
            } else {
                ""
            },
            crate::report::counted(call.variadic.unwrap_or(parameters), "argument"),
            call.arguments.len(),
        );
        Err(Diagnostic::error(name.origin, message)
            .note(self.macros.definitions[id].origin, "defined here")
            .into())
    }

    /// An argument with its own macros replaced, as if it were all the input (C17 6.10.3.1).
    fn expanded_argument(
        &mut self,
        call: &mut Invocation,
        number: usize,
    ) -> Fallible<Range<usize>> {
        let Argument { written, expanded } = &mut call.arguments[number];
        if let Some(expanded) = expanded {
            return Ok(expanded.clone());
        }
        let is_macro = |token: &Token| {
            token.kind == TokenKind::Identifier && self.macros.find(token.symbol()).is_some()
        };
        if !call.tokens[written.clone()].iter().any(is_macro) {
            return Ok(expanded.insert(written.clone()).clone());
        }
        if self.argument_depth == MAX_NESTING {
            self.reporter.stop();
            return fail(
                call.origin,
                format!("macro calls are nested more than {MAX_NESTING} deep"),
            );
        }
        self.argument_depth += 1;
        self.push_back(Token::new(TokenKind::End, 0, call.origin));
        self.pending
            .extend(call.tokens[written.clone()].iter().rev());
        let start = call.tokens.len();
        loop {
            match self.next_expanded() {
                Ok(token) if token.kind == TokenKind::End => break,
                Ok(token) => call.tokens.push(token),
                Err(error) => self.reporter.recover(error)?,
            }
        }
        self.argument_depth -= 1;
        Ok(expanded.insert(start..call.tokens.len()).clone())
    }

    /// Appends `body` to `out` with the parameters replaced and `#` and `##` applied.
    fn substitute(
        &mut self,
        body: Range<usize>,
        call: &mut Invocation,
        out: &mut Vec<Token>,
    ) -> Fallible<()> {
        let (mut index, mut pasting, mut layout) = (body.start, false, 0);
        while index < body.end {
            let token = self.macros.bodies[index];
            index += 1;
            let start = out.len();
            let is_operand = pasting || token.has(Token::PASTE | Token::STRINGIFY);
            match token.kind {
                TokenKind::Parameter => {
                    let number = token.value as usize;
                    let range = match is_operand {
                        true => call.arguments[number].written.clone(),
                        false => self.expanded_argument(call, number)?,
                    };
                    // GNU C: in `, ## __VA_ARGS__` nothing is pasted, and the comma goes if they are absent.
                    if pasting
                        && call.variadic == Some(number)
                        && out[start - 1].kind == TokenKind::Comma
                    {
                        if call.variadic_is_absent {
                            out[start - 1].kind = TokenKind::Placemarker;
                        }
                        pasting = false;
                    }
                    out.extend_from_slice(&call.tokens[range]);
                }
                TokenKind::VaOpt => {
                    let contents = index..index + token.value as usize;
                    index = contents.end;
                    if !self
                        .expanded_argument(call, call.arguments.len() - 1)?
                        .is_empty()
                    {
                        self.substitute(contents, call, out)?;
                    }
                }
                _ => out.push(Token {
                    flags: token.flags & !Token::PASTE,
                    origin: self.expansions.expand(token.origin, call.origin),
                    ..token
                }),
            }
            self.count_work(out.len() - start, call.origin)?;
            if token.has(Token::STRINGIFY) {
                let origin = self.expansions.expand(token.origin, call.origin);
                let string = self.stringify(&out[start..], origin);
                out.truncate(start);
                out.push(string);
            } else if out.len() == start && is_operand {
                out.push(Token::new(TokenKind::Placemarker, 0, call.origin));
            }
            layout |= token.flags & Token::SPACED;
            if let Some(first) = out.get_mut(start) {
                first.flags = first.flags & !Token::LAYOUT | std::mem::take(&mut layout);
            }
            if pasting {
                self.paste(out, start, call.origin);
            }
            pasting = token.has(Token::PASTE);
        }
        Ok(())
    }

    /// Joins `tokens[right]` to the token before it (C17 6.10.3.3).
    fn paste(&mut self, tokens: &mut Vec<Token>, right: usize, call: Origin) {
        let (first, second) = (tokens[right - 1], tokens[right]);
        let mut joined = match (first.kind, second.kind) {
            (TokenKind::Placemarker, _) => second,
            (_, TokenKind::Placemarker) => first,
            _ => {
                let mut text = SmallVec::<[u8; 64]>::from_slice(first.spelling(&self.symbols));
                text.extend_from_slice(second.spelling(&self.symbols));
                let shape = measure(&text, self.lexicon);
                if shape.length != text.len() || shape.kind == TokenKind::Other {
                    tokens[right].flags &= !Token::LAYOUT;
                    if !self.lexicon.assembly {
                        let text = String::from_utf8_lossy(&text);
                        self.reporter.error(Diagnostic::error(
                            call,
                            format!("`##` gives `{text}`, which is not one token"),
                        ));
                    }
                    return;
                }
                make_token(shape, &text, first.origin, &mut self.symbols)
            }
        };
        joined.flags = joined.flags & !Token::LAYOUT | first.flags & Token::LAYOUT;
        tokens[right - 1] = joined;
        tokens.remove(right);
    }

    /// Spells `tokens` with one space wherever the source had white space between them.
    pub(super) fn spell(&self, tokens: &[Token], escape_literals: bool) -> Vec<u8> {
        let mut text = Vec::new();
        for token in tokens
            .iter()
            .filter(|token| token.kind != TokenKind::Placemarker)
        {
            if token.has(Token::LAYOUT) && !text.is_empty() {
                text.push(b' ');
            }
            let escaped = escape_literals
                && matches!(token.kind, TokenKind::QuotedText | TokenKind::Character);
            for &byte in token.spelling(&self.symbols) {
                if escaped && matches!(byte, b'"' | b'\\') {
                    text.push(b'\\');
                }
                text.push(byte);
            }
        }
        text
    }

    /// The `#` operator (C17 6.10.3.2).
    fn stringify(&mut self, tokens: &[Token], origin: Origin) -> Token {
        let mut text = self.spell(tokens, true);
        // A stray backslash at the end would escape the closing quote.
        if text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
            text.pop();
        }
        let literal = [b"\"", &text[..], b"\""].concat();
        Token::new(
            TokenKind::QuotedText,
            self.symbols.intern(&literal).as_u32(),
            origin,
        )
    }
}
