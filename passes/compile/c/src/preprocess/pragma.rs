//! The pragmas that belong to the preprocessor. Any other becomes a token, for `lex` to read.

use callpipe_core::{Diagnostic, Origin};

use super::Preprocessor;
use crate::lex::literal::narrow_text;
use crate::lex::pragma::target_options;
use crate::token::{Token, TokenKind};

impl Preprocessor<'_> {
    /// Acts on the pragma that `tokens` spell, and gives the token that is left of it, if any.
    pub(super) fn pragma(&mut self, tokens: &[Token], origin: Origin) -> Option<Token> {
        let word = |index: usize| {
            tokens
                .get(index)
                .map_or(&b""[..], |token| token.spelling(&self.symbols))
        };
        let operand = tokens
            .iter()
            .find_map(|&token| narrow_text(token, &self.symbols));
        for &token in tokens.iter().take(2) {
            if let Err(failure) = self.refuse_pasted_space(token) {
                _ = self.reporter.recover(failure);
            }
        }
        match (word(0), word(1), operand) {
            (b"once", ..) => self.includes.say_once(self.scanner.file.clone()),
            (b"push_macro", _, Some(name)) => {
                let name = self.symbols.intern(name.as_bytes());
                self.saved_macros.push((name, self.macros.find(name)));
            }
            (b"pop_macro", _, Some(name)) => {
                let name = self.symbols.intern(name.as_bytes());
                let index = self
                    .saved_macros
                    .iter()
                    .rposition(|&(saved, _)| saved == name)?;
                self.macros.by_name[name] = self.saved_macros.remove(index).1.into();
            }
            (b"GCC", b"error", Some(message)) => {
                self.reporter.error(Diagnostic::error(origin, message))
            }
            (b"GCC", b"warning", Some(message)) => {
                self.reporter.warn(Diagnostic::warning(origin, message));
            }
            (b"message", _, Some(message)) => self.reporter.warn(Diagnostic {
                stays_warning: true,
                ..Diagnostic::warning(origin, message)
            }),
            (b"GCC", b"poison", _) => self.poison(&tokens[2..]),
            (b"GCC", b"system_header", _) => self.become_system_header(),
            (b"GCC", b"diagnostic", option) => {
                let action = String::from_utf8_lossy(word(2));
                self.warnings.obey(&action, &option.unwrap_or_default());
                return Some(self.pragma_token(tokens, origin));
            }
            (
                b"GCC",
                action @ (b"target" | b"push_options" | b"pop_options" | b"reset_options"),
                _,
            ) => {
                let (action, token) = (action.to_vec(), self.pragma_token(tokens, origin));
                self.change_processor(&action, token);
                return Some(token);
            }
            _ => return Some(self.pragma_token(tokens, origin)),
        }
        None
    }

    fn pragma_token(&mut self, tokens: &[Token], origin: Origin) -> Token {
        let text = self.spell(tokens, false);
        let text = self.symbols.intern(&text);
        Token::new(TokenKind::Pragma, text.as_u32(), origin)
    }

    /// Keeps macros such as `__AVX2__` true of the processor that the pragmas ask for.
    fn change_processor(&mut self, action: &[u8], pragma: Token) {
        let own = &self.cx.target().march;
        let old = self.processors.last().unwrap_or(own).clone();
        let new = match (action, self.extensions) {
            (b"push_options", _) => {
                self.processors
                    .resize(self.processors.len().max(1) + 1, old);
                return;
            }
            (b"pop_options", _) => {
                self.processors.pop();
                self.processors.last().unwrap_or(own).clone()
            }
            (b"reset_options", _) => own.clone(),
            (_, extensions) => {
                let options = target_options(&self.symbols.text(pragma.symbol()));
                let unknown =
                    || Err("`#pragma GCC target` is not supported for this processor".into());
                match extensions.map_or_else(unknown, |it| it.extend(&old, &options)) {
                    Ok(march) => march,
                    Err(why) => return self.reporter.error(Diagnostic::error(pragma.origin, why)),
                }
            }
        };
        if let Some(extensions) = self.extensions {
            let one = self.macros.find(self.symbols.intern(b"__STDC__"));
            for (march, definition) in [(&old, None), (&new, one)] {
                for name in extensions.macros(march) {
                    self.macros.by_name[self.symbols.intern(name.as_bytes())] = definition.into();
                }
            }
        }
        self.processors.pop();
        self.processors.push(new);
    }

    fn poison(&mut self, names: &[Token]) {
        for name in names {
            if name.kind != TokenKind::Identifier {
                let message = "`#pragma GCC poison` takes only names";
                return self.reporter.error(Diagnostic::error(name.origin, message));
            }
            self.poisoned.insert(name.symbol());
            self.macros.by_name[name.symbol()] = None.into();
        }
    }

    /// Only what is written after the pragma counts, not what an earlier macro expands to.
    #[cold]
    pub(super) fn refuse_poisoned(&mut self, token: Token) {
        if token.kind == TokenKind::Identifier && self.poisoned.contains(&token.symbol()) {
            let name = self.symbols.text(token.symbol());
            let message = format!("`{name}` has been forbidden by `#pragma GCC poison`");
            self.reporter
                .error(Diagnostic::error(token.origin, message));
        }
    }

    /// Counts the rest of the current file as the system's, unless it is the main one.
    fn become_system_header(&mut self) {
        let (file, offset) = (&self.scanner.file, self.scanner.offset);
        if !self.suspended.is_empty() {
            let place = file.place(offset);
            file.set_line(offset, &place.file, place.line, true);
        }
    }
}
