//! `#embed`: a file's bytes as a list of numbers (C23 6.10.4).

use std::sync::Arc;

use callpipe_core::SourceFile;

use super::Preprocessor;
use crate::attribute::without_underscores;
use crate::report::{Fallible, fail};
use crate::token::{Token, TokenKind};

/// The operands of `#embed` or `__has_embed`.
#[derive(Default)]
pub(super) struct Resource {
    file: Option<Arc<SourceFile>>,
    limit: Option<usize>,
    prefix: Vec<Token>,
    suffix: Vec<Token>,
    if_empty: Vec<Token>,
    /// The first parameter that is not one of those.
    unknown: Option<Token>,
}

impl Resource {
    fn bytes(&self) -> Option<&[u8]> {
        let bytes = self.file.as_ref()?.raw_bytes();
        Some(&bytes[..bytes.len().min(self.limit.unwrap_or(usize::MAX))])
    }

    /// The value of `__has_embed`: not found, found or empty.
    pub fn status(&self) -> usize {
        match self.bytes() {
            _ if self.unknown.is_some() => 0,
            None => 0,
            Some([]) => 2,
            Some(_) => 1,
        }
    }
}

impl Preprocessor<'_> {
    pub(super) fn embed(&mut self, hash: Token) -> Fallible<()> {
        let resource = self.resource()?;
        self.expect_line_end("embed");
        if let Some(name) = resource.unknown {
            let text = self.symbols.text(name.symbol());
            return fail(name.origin, format!("`#embed` has no parameter `{text}`"));
        }
        let Some(bytes) = resource.bytes() else {
            return fail(hash.origin, "cannot find the file to embed");
        };
        self.effort.produced += 2 * bytes.len();
        self.count_work(0, hash.origin)?;
        let mut tokens = resource.if_empty.clone();
        if !bytes.is_empty() {
            let numbers: [_; 256] = std::array::from_fn(|byte| {
                let digits = self.symbols.intern(byte.to_string().as_bytes());
                Token::new(TokenKind::Number, digits.as_u32(), hash.origin)
            });
            let comma = Token::new(TokenKind::Comma, 0, hash.origin);
            tokens.clone_from(&resource.prefix);
            tokens.extend(
                bytes
                    .iter()
                    .flat_map(|&byte| [numbers[usize::from(byte)], comma]),
            );
            tokens.pop();
            tokens.extend(&resource.suffix);
        }
        if let Some(first) = tokens.first_mut() {
            first.flags |= Token::LINE_START;
        }
        // The directive may be among a macro's arguments, so its tokens are read like any others.
        self.end_directive();
        self.pending.extend(tokens.iter().rev());
        Ok(())
    }

    /// `header-name (name [:: name] [( tokens )])*`
    pub(super) fn resource(&mut self) -> Fallible<Resource> {
        let header = self.header_name()?;
        let mut resource = Resource {
            file: self.find_resource(&header)?,
            ..Resource::default()
        };
        loop {
            let name = self.next_expanded()?;
            if name.kind != TokenKind::Identifier {
                self.push_back(name);
                return Ok(resource);
            }
            let operand = self.parameter_operand()?;
            match (
                without_underscores(self.symbols.bytes(name.symbol())),
                operand,
            ) {
                (b"prefix", Some(tokens)) => resource.prefix = tokens,
                (b"suffix", Some(tokens)) => resource.suffix = tokens,
                (b"if_empty", Some(tokens)) => resource.if_empty = tokens,
                (b"limit", Some(tokens)) => {
                    self.push_back(Token::new(TokenKind::End, 0, name.origin));
                    self.pending.extend(tokens.iter().rev());
                    let Ok(limit) = self.constant_expression()?.try_into() else {
                        return fail(name.origin, "a limit cannot be negative");
                    };
                    resource.limit = Some(limit);
                }
                _ => resource.unknown = resource.unknown.or(Some(name)),
            }
        }
    }

    /// What stands in the parentheses after a parameter's name. A vendor's parameter has none.
    fn parameter_operand(&mut self) -> Fallible<Option<Vec<Token>>> {
        let open = self.next_expanded()?;
        if open.kind == TokenKind::Colon {
            self.next_expanded()?;
            return Ok(None);
        } else if open.kind != TokenKind::LeftParen {
            self.push_back(open);
            return Ok(None);
        }
        let (mut tokens, mut depth) = (Vec::new(), 0);
        loop {
            let token = self.next_expanded()?;
            match token.kind {
                TokenKind::RightParen if depth == 0 => return Ok(Some(tokens)),
                TokenKind::RightParen => depth -= 1,
                TokenKind::LeftParen => depth += 1,
                TokenKind::End => {
                    self.push_back(token);
                    return fail(open.origin, "this `(` lacks its `)`");
                }
                _ => {}
            }
            tokens.push(token);
        }
    }
}
