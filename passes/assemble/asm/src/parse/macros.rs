//! Macros. As in GNU as they work on text: `\name` is replaced, and the result is parsed afresh.

use std::io::Write;

use callpipe_core::Origin;

use super::operands::{Operands, Parsed, is_name_byte, leading_word};
use super::statements::{character_end, comment_end, string_end};

pub(super) struct Parameter {
    pub name: Vec<u8>,
    default: Vec<u8>,
    is_required: bool,
    /// Whether it takes all the remaining arguments, commas included.
    is_variadic: bool,
}

pub(super) struct Macro {
    pub parameters: Vec<Parameter>,
    pub body: Vec<u8>,
    pub origin: Origin,
}

/// The length of the argument that starts `text`. Outside parentheses it ends at a comma, or at a
/// blank that has no operator beside it.
fn argument_length(text: &[u8]) -> usize {
    let is_operator = |byte: &u8| b"+-*/<>|&^=!".contains(byte);
    let (mut end, mut depth) = (0, 0usize);
    loop {
        end = match text[end..] {
            [] => return end,
            [b',', ..] if depth == 0 => return end,
            [b'"', ..] => string_end(text, end),
            [b'\'', ..] => character_end(text, end),
            [b'/', b'*', ..] => comment_end(text, end).unwrap_or(text.len()),
            [b' ' | b'\t' | b'\r', ..] if depth == 0 => {
                let after = text[end..].trim_ascii_start();
                let continues = text[..end].last().is_some_and(is_operator)
                    || after.first().is_some_and(is_operator);
                if !continues || after.starts_with(b"/*") {
                    return end;
                }
                text.len() - after.len()
            }
            [byte, ..] => {
                depth =
                    (depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
                end + 1
            }
        };
    }
}

impl<'a> Operands<'a> {
    /// Takes a macro's argument, without its quotes, and the comma after it.
    pub(super) fn argument(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let argument = &rest[..argument_length(rest)];
        self.advance(argument.len());
        self.eat(b',');
        match argument {
            [b'"', inner @ .., b'"'] if string_end(argument, 0) == argument.len() => inner,
            _ => argument,
        }
    }

    /// parameters = (name (":req" | ":vararg")? ("=" default)? ","?)*
    pub(super) fn parameters(&mut self) -> Parsed<Vec<Parameter>> {
        let mut parameters = Vec::new();
        while self.peek().is_some() {
            let name = self.word().to_vec();
            if name.is_empty() {
                return Err(self.error("expected the name of a parameter"));
            }
            let qualifier = if self.eat(b':') {
                Some(self.word())
            } else {
                None
            };
            let (is_required, is_variadic) =
                (qualifier == Some(b"req"), qualifier == Some(b"vararg"));
            if qualifier.is_some() && !is_required && !is_variadic {
                return Err(self.error("expected `req` or `vararg` after `:`"));
            }
            let default = if self.eat(b'=') {
                self.argument().to_vec()
            } else {
                Vec::new()
            };
            self.eat(b',');
            parameters.push(Parameter {
                name,
                default,
                is_required,
                is_variadic,
            });
        }
        Ok(parameters)
    }

    /// Takes the arguments of a call, given by position or as `name=value`, and gives each
    /// parameter's value.
    pub(super) fn arguments(&mut self, parameters: &[Parameter]) -> Parsed<Vec<Vec<u8>>> {
        let mut values = vec![&b""[..]; parameters.len()];
        let mut next = 0;
        while self.peek().is_some() {
            let start = self.position();
            let word = self.word();
            let is_named = !self.rest().starts_with(b"==") && self.eat(b'=');
            let index = match parameters
                .iter()
                .position(|parameter| is_named && parameter.name == word)
            {
                Some(index) => index,
                None => {
                    self.rewind(start);
                    next += 1;
                    next - 1
                }
            };
            let parameter = parameters
                .get(index)
                .ok_or_else(|| self.error("too many arguments for this macro"))?;
            values[index] = if parameter.is_variadic {
                self.take_rest()
            } else {
                self.argument()
            };
        }
        let value_of = |(parameter, value): (&Parameter, &[u8])| match value {
            [] if parameter.is_required => Err(self.error(format!(
                "the argument `{}` is missing",
                parameter.name.escape_ascii()
            ))),
            [] => Ok(parameter.default.clone()),
            _ => Ok(value.to_vec()),
        };
        parameters.iter().zip(values).map(value_of).collect()
    }
}

/// Replaces each `\name` by its value and `\@` by `serial`, and deletes `\()`. `None` if the result
/// would be longer than `limit`.
pub(super) fn substitute(
    body: &[u8],
    bindings: &[(&[u8], &[u8])],
    serial: Option<u64>,
    limit: usize,
) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(body.len());
    let mut rest = body;
    while let Some(backslash) = memchr::memchr(b'\\', rest) {
        text.extend_from_slice(&rest[..backslash]);
        rest = &rest[backslash + 1..];
        match (rest, serial) {
            ([b'(', b')', after @ ..], _) => rest = after,
            ([b'@', after @ ..], Some(serial)) => {
                write!(text, "{serial}").expect("writing to a vector cannot fail");
                rest = after;
            }
            ([first, ..], _) if is_name_byte(*first) => match bindings
                .iter()
                .find(|(name, _)| *name == leading_word(rest))
            {
                Some((name, value)) => {
                    text.extend_from_slice(value);
                    rest = &rest[name.len()..];
                }
                None => text.push(b'\\'),
            },
            _ => text.push(b'\\'),
        }
        if text.len() > limit {
            return None;
        }
    }
    text.extend_from_slice(rest);
    Some(text)
}
