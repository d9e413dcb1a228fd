//! The macros whose replacement is computed at each use, such as `__LINE__` and `__has_include`.

use std::fmt::Write;
use std::time::UNIX_EPOCH;

use callpipe_core::{Context, Origin};

use super::Preprocessor;
use super::macros::Form;
use super::scanner::Scanner;
use crate::attribute::{self, AttributeKind};
use crate::builtin;
use crate::report::{Fallible, MAX_NESTING, fail};
use crate::token::{Token, TokenKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dynamic {
    File,
    FileName,
    BaseFile,
    Line,
    Counter,
    IncludeLevel,
    Date,
    Time,
    Timestamp,
    Pragma,
    HasInclude { next: bool },
    HasEmbed,
    HasAttribute,
    HasStandardAttribute,
    HasBuiltin,
}

const DYNAMIC_MACROS: &[(&str, Dynamic)] = &[
    ("__FILE__", Dynamic::File),
    ("__FILE_NAME__", Dynamic::FileName),
    ("__BASE_FILE__", Dynamic::BaseFile),
    ("__LINE__", Dynamic::Line),
    ("__COUNTER__", Dynamic::Counter),
    ("__INCLUDE_LEVEL__", Dynamic::IncludeLevel),
    ("__DATE__", Dynamic::Date),
    ("__TIME__", Dynamic::Time),
    ("__TIMESTAMP__", Dynamic::Timestamp),
    ("_Pragma", Dynamic::Pragma),
    ("__has_include", Dynamic::HasInclude { next: false }),
    ("__has_include_next", Dynamic::HasInclude { next: true }),
    ("__has_embed", Dynamic::HasEmbed),
    ("__has_attribute", Dynamic::HasAttribute),
    ("__has_c_attribute", Dynamic::HasStandardAttribute),
    ("__has_builtin", Dynamic::HasBuiltin),
];

impl Preprocessor<'_> {
    pub(super) fn define_dynamic_macros(&mut self) {
        for &(name, dynamic) in DYNAMIC_MACROS {
            let name = self.symbols.intern(name.as_bytes());
            self.macros
                .define(name, Form::Dynamic(dynamic), 0, Origin::NONE);
        }
    }

    /// Pushes back the value of the macro `name`. Returns false if it is to wait for a rescan.
    pub(super) fn expand_dynamic(&mut self, dynamic: Dynamic, name: Token) -> Fallible<bool> {
        let place = || {
            self.cx
                .sources()
                .place(name.origin)
                .expect("every scanned token has a place")
        };
        let number = |value: usize| (TokenKind::Number, value.to_string());
        let string = |text: &str| (TokenKind::QuotedText, quote(text));
        let (kind, text) = match dynamic {
            Dynamic::File => string(&place().file),
            Dynamic::FileName => string(place().file.rsplit('/').next().unwrap_or_default()),
            Dynamic::BaseFile => string(self.main_file.name()),
            Dynamic::Line => number(place().line as usize),
            Dynamic::IncludeLevel => number(self.suspended.len()),
            Dynamic::Counter => {
                self.counter += 1;
                number(self.counter as usize - 1)
            }
            Dynamic::Date => string(&date(build_time(self.cx))),
            Dynamic::Time => string(&time(build_time(self.cx))),
            Dynamic::Timestamp => {
                self.cx.forbid_caching();
                let modified = modification_time(self.scanner.file.name());
                string(&modified.map_or("??? ??? ?? ??:??:?? ????".into(), timestamp))
            }
            // A pragma takes effect where the argument is used, and may be stringified instead.
            Dynamic::Pragma if self.argument_depth > 0 || self.scanner.in_directive => {
                return Ok(false);
            }
            Dynamic::Pragma => {
                return self
                    .parenthesized(name, |this| this.pragma_operator(name))
                    .map(|pragma| {
                        self.pending.extend(pragma);
                        true
                    });
            }
            Dynamic::HasInclude { next } => {
                let header = self.parenthesized(name, Self::header_name)?;
                number(self.find_header(&header, next)?.is_some().into())
            }
            Dynamic::HasEmbed => number(self.parenthesized(name, Self::resource)?.status()),
            Dynamic::HasAttribute | Dynamic::HasStandardAttribute | Dynamic::HasBuiltin => {
                let (is_scoped, word) = self.parenthesized(name, Self::feature_name)?;
                let word = self.symbols.text(word.symbol());
                number(match dynamic {
                    Dynamic::HasBuiltin => {
                        let own = self.extensions.filter(|_| word.starts_with("__builtin_"));
                        let is_own = || own.is_some_and(|it| it.find(word.as_bytes()).is_some());
                        (builtin::exists(&word) || is_own()).into()
                    }
                    Dynamic::HasStandardAttribute if !is_scoped => {
                        attribute::standard_version(&word)
                    }
                    _ => AttributeKind::named(word.as_bytes())
                        .is_some_and(|kind| {
                            kind != AttributeKind::Unsupported
                                && (kind != AttributeKind::Target || self.extensions.is_some())
                        })
                        .into(),
                })
            }
        };
        let value = self.symbols.intern(text.as_bytes()).as_u32();
        self.push_back(Token::new(kind, value, name.origin));
        Ok(true)
    }

    fn parenthesized<T>(
        &mut self,
        name: Token,
        operand: impl FnOnce(&mut Self) -> Fallible<T>,
    ) -> Fallible<T> {
        if self.argument_depth >= MAX_NESTING {
            self.reporter.stop();
            return fail(
                name.origin,
                format!("macro calls are nested more than {MAX_NESTING} deep"),
            );
        }
        self.argument_depth += 1;
        let outcome = self
            .operator_token(TokenKind::LeftParen)
            .and_then(|_| operand(self));
        self.argument_depth -= 1;
        let value = outcome?;
        self.operator_token(TokenKind::RightParen)?;
        Ok(value)
    }

    fn operator_token(&mut self, kind: TokenKind) -> Fallible<Token> {
        let token = self.next_expanded()?;
        if token.kind != kind {
            self.push_back(token);
            let wanted = if kind.is_punctuator() {
                format!("`{}`", kind.text())
            } else {
                kind.text().into()
            };
            return fail(token.origin, format!("expected {wanted} here"));
        }
        Ok(token)
    }

    /// `name` or `gnu::name`. Tells which it was.
    fn feature_name(&mut self) -> Fallible<(bool, Token)> {
        let first = self.operator_token(TokenKind::Identifier)?;
        let next = self.next_unexpanded();
        if next.kind != TokenKind::Colon {
            self.push_back(next);
            return Ok((false, first));
        }
        self.operator_token(TokenKind::Colon)?;
        Ok((true, self.operator_token(TokenKind::Identifier)?))
    }

    /// `_Pragma("text")` acts as `#pragma text` (C17 6.10.9).
    fn pragma_operator(&mut self, name: Token) -> Fallible<Option<Token>> {
        let literal = self.operator_token(TokenKind::QuotedText)?;
        let spelling = literal.spelling(&self.symbols);
        let mut bytes = spelling[..spelling.len() - 1]
            .iter()
            .copied()
            .skip_while(|&byte| byte != b'"')
            .skip(1)
            .peekable();
        let mut text = Vec::new();
        while let Some(byte) = bytes.next() {
            text.push(
                bytes
                    .next_if(|next| byte == b'\\' && matches!(next, b'"' | b'\\'))
                    .unwrap_or(byte),
            );
        }
        let scanner = Scanner::new(self.add_source("<pragma>", text, true)?, self.lexicon);
        let outer = std::mem::replace(&mut self.scanner, scanner);
        let tokens = self.rest_of_line();
        self.scanner = outer;
        Ok(self.pragma(&tokens, name.origin))
    }
}

/// Writes `text` as a C string literal.
pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\0'..'\x20' => _ = write!(quoted, "\\{:03o}", character as u8),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

/// Seconds since 1970. `SOURCE_DATE_EPOCH` overrides the clock, for reproducible builds.
fn build_time(cx: &Context) -> u64 {
    cx.forbid_caching();
    let fixed = std::env::var("SOURCE_DATE_EPOCH")
        .ok()
        .and_then(|text| text.parse::<u32>().ok());
    fixed.map_or_else(|| callpipe_core::host::now().as_secs(), u64::from)
}

fn modification_time(path: &str) -> Option<u64> {
    let modified = std::fs::metadata(path).ok()?.modified().ok()?;
    let seconds = modified.duration_since(UNIX_EPOCH).ok()?.as_secs();
    u32::try_from(seconds).ok().map(u64::from)
}

/// The UTC date and time in the form "Sat Jan  2 15:04:05 2027".
fn timestamp(seconds: u64) -> String {
    const DAYS: [&str; 7] = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"];
    let (weekday, date) = (DAYS[(seconds / 86_400 % 7) as usize], date(seconds));
    let (day, year) = date.split_at("Jan  2".len());
    format!("{weekday} {day} {}{year}", time(seconds))
}

fn time(seconds: u64) -> String {
    let (hours, minutes) = (seconds / 3600 % 24, seconds / 60 % 60);
    format!("{hours:02}:{minutes:02}:{:02}", seconds % 60)
}

/// The UTC date in the form "Jan  2 2027".
fn date(seconds: u64) -> String {
    const MONTHS: [&str; 12] = [
        "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
    ];
    let (mut day, mut month, mut year) = (seconds / 86_400, 0, 1970u64);
    loop {
        let is_leap =
            year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let length = [
            31,
            28 + u64::from(is_leap),
            31,
            30,
            31,
            30,
            31,
            31,
            30,
            31,
            30,
            31,
        ][month];
        if day < length {
            return format!("{} {:2} {year}", MONTHS[month], day + 1);
        }
        day -= length;
        (month, year) = if month == 11 {
            (0, year + 1)
        } else {
            (month + 1, year)
        };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn dates_count_leap_days() {
        assert_eq!(super::date(0), "Jan  1 1970");
        assert_eq!(super::date(1_709_164_800), "Feb 29 2024");
        assert_eq!(super::timestamp(1_709_168_461), "Thu Feb 29 01:01:01 2024");
    }
}
