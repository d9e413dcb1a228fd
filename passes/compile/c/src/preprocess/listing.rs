//! The list of macros that `-dM` prints. A definition is read again from where it was written.

use super::Preprocessor;
use super::macros::Form;
use super::scanner::Scanner;
use crate::token::{Token, TokenKind};

impl Preprocessor<'_> {
    /// A `#define` line for each macro that is defined now, in the order of their names.
    pub(super) fn list_macros(&mut self) -> Vec<u8> {
        let mut lines = Vec::new();
        for id in self.macros.by_name.values().filter_map(|id| id.expand()) {
            let definition = &self.macros.definitions[id];
            let place = self.cx.sources().locate(definition.origin);
            let Some((file, offset)) =
                place.filter(|_| !matches!(definition.form, Form::Dynamic(_)))
            else {
                continue;
            };
            let mut scanner = Scanner::new(file, self.lexicon);
            (scanner.offset, scanner.in_directive) = (offset, true);
            let mut line = b"#define ".to_vec();
            line.extend(scanner.next(&mut self.symbols).spelling(&self.symbols));
            let (mut in_parameters, mut is_first) = (definition.form != Form::Object, true);
            loop {
                let token = scanner.next(&mut self.symbols);
                if !in_parameters && (std::mem::take(&mut is_first) || token.has(Token::SPACED)) {
                    line.push(b' ');
                }
                if token.kind == TokenKind::End {
                    break;
                }
                line.extend(token.spelling(&self.symbols));
                in_parameters &= token.kind != TokenKind::RightParen;
            }
            line.push(b'\n');
            lines.push(line);
        }
        lines.sort_unstable();
        lines.concat()
    }
}
