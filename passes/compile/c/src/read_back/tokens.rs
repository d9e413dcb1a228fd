//! Makes tokens from their kinds and texts, as the JSON form has them.

use callpipe_core::Origin;
use rustc_hash::FxHashMap;

use crate::arithmetic::{Basic, wrap};
use crate::lex::literal::{self, Constant};
use crate::lex::{Lexemes, StringId, StringLiteral, Tokens};
use crate::report::{Fallible, fail};
use crate::token::{Token, TokenKind};

pub struct TokenWriter {
    pub lexemes: Lexemes,
    tokens: Vec<Token>,
    /// Equal strings share their memory, as they do after `lex`.
    strings: FxHashMap<String, StringId>,
}

impl TokenWriter {
    pub fn new(lexemes: Lexemes) -> Self {
        let (tokens, strings) = Default::default();
        Self {
            lexemes,
            tokens,
            strings,
        }
    }

    pub fn finish(mut self, nowhere: Origin) -> Tokens {
        let end = self.tokens.last().map_or(nowhere, |last| last.origin);
        self.tokens.push(Token::new(TokenKind::End, 0, end));
        Tokens {
            tokens: self.tokens,
            lexemes: self.lexemes,
        }
    }

    pub fn token(&mut self, class: &str, text: &str, origin: Origin) -> Fallible<()> {
        let lexemes = &mut self.lexemes;
        let mut symbol = || lexemes.symbols.intern(text.as_bytes());
        let found = match class {
            "pragma" => {
                let text = symbol();
                return lexemes.read_pragma(text, origin, self.tokens.len());
            }
            "identifier" if !text.is_empty() => Some((TokenKind::Identifier, symbol().as_u32())),
            "keyword" => (TokenKind::spelled(text).filter(|it| it.is_keyword()))
                .map(|it| (it, symbol().as_u32())),
            "punctuator" => {
                (TokenKind::spelled(text).filter(|it| it.is_punctuator())).map(|it| (it, 0))
            }
            "string" => self.string(text, origin)?,
            _ => self.constant(class, text, origin)?.map(|constant| {
                (
                    TokenKind::Constant,
                    self.lexemes.constants.push(constant).as_u32(),
                )
            }),
        };
        let Some((kind, value)) = found else {
            return fail(
                origin,
                format!("`{text}` is no token of the kind `{class}`"),
            );
        };
        self.tokens.push(Token::new(kind, value, origin));
        Ok(())
    }

    fn string(&mut self, text: &str, origin: Origin) -> Fallible<Option<(TokenKind, u32)>> {
        if let Some(known) = self.strings.get(text) {
            return Ok(Some((TokenKind::String, known.as_u32())));
        }
        let Some((prefix @ ("" | "L" | "u" | "U" | "u8"), inside)) = quoted(text, '"') else {
            return Ok(None);
        };
        let element = literal::element_type(prefix.as_bytes(), &self.lexemes.model);
        let (size, mut bytes) = (self.lexemes.model.size(element), Vec::new());
        literal::decode(inside.as_bytes(), size, origin, |unit| {
            bytes.extend_from_slice(&unit.to_le_bytes()[..size as usize])
        })?;
        let bytes = bytes.into();
        let id = self.lexemes.strings.push(StringLiteral { element, bytes });
        self.strings.insert(text.into(), id);
        Ok(Some((TokenKind::String, id.as_u32())))
    }

    /// A `constant` is spelled as in C. With the name of a type as its class, it is a plain value.
    fn constant(&self, class: &str, text: &str, origin: Origin) -> Fallible<Option<Constant>> {
        let model = &self.lexemes.model;
        if class == "constant" && quoted(text, '\'').is_some() {
            return literal::character(text.as_bytes(), origin, model).map(Some);
        } else if class == "constant"
            && text.starts_with(|it: char| it == '.' || it.is_ascii_digit())
        {
            return literal::number(text.as_bytes(), origin, model).map(Some);
        }
        let value = text
            .strip_suffix('i')
            .or(text.strip_suffix("wb"))
            .unwrap_or(text);
        let of_type = |&(ty, _): &(Basic, _)| {
            let bits = if ty.is_float() {
                model.format(ty).parse(value)?.bits
            } else {
                let fits = |&it: &i128| {
                    ty.is_integer() && wrap(it, model.bits(ty), model.is_signed(ty)) == it
                };
                value.parse().ok().filter(fits)? as u128
            };
            let is_bit_precise = text.ends_with("wb");
            if is_bit_precise && (ty.is_float() || bits >> 64 != 0) {
                return None;
            }
            Some(Constant {
                bits,
                ty,
                is_imaginary: text.ends_with('i'),
                is_bit_precise,
            })
        };
        Ok(Basic::ALL.iter().find(|it| it.1 == class).and_then(of_type))
    }
}

/// The prefix of a literal and what its quotes hold, if the last is not escaped.
fn quoted(text: &str, quote: char) -> Option<(&str, &str)> {
    let (prefix, inside) = text.strip_suffix(quote)?.split_once(quote)?;
    let backslashes = inside.len() - inside.trim_end_matches('\\').len();
    backslashes.is_multiple_of(2).then_some((prefix, inside))
}
