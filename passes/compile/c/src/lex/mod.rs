//! The `lex` pass: preprocessing tokens become C tokens (C17 5.1.1.2, phases 5 to 7).
//!
//! Keywords are told from names, constants are decoded and adjacent strings are joined. The work
//! is done in place, and a spelling that recurs is decoded only the first time.

pub(crate) mod literal;
pub(crate) mod pragma;

use std::fmt::{self, Write};
use std::hint::select_unpredictable;

use callpipe_asm::pasted_space;
use callpipe_core::{
    About, Artifact, Context, Diagnostic, Json, NoOptions, Pass, Printer, Registration, Result,
    Session, register,
};
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use serde_json::json;

use self::literal::Constant;
use self::pragma::Pragmas;
use crate::arithmetic::{Basic, DataModel};
use crate::dialect::Standard;
use crate::preprocess::PpTokens;
use crate::preprocess::scanner::decode_universal_names;
use crate::report::{Fallible, Reporter, fail};
use crate::symbol::Symbols;
use crate::token::{Token, TokenKind, keywords};
use crate::warning::{Warning, WarningControl};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ConstantId(u32);
entity_impl!(ConstantId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StringId(u32);
entity_impl!(StringId);

pub(crate) struct StringLiteral {
    pub element: Basic,
    /// The elements in little-endian order, without the terminating zero.
    pub bytes: Box<[u8]>,
}

impl StringLiteral {
    /// The elements, given the size of one.
    pub fn units(&self, size: usize) -> impl Iterator<Item = u32> {
        self.bytes.chunks(size).map(|unit| {
            unit.iter()
                .rev()
                .fold(0, |code, &byte| code << 8 | u32::from(byte))
        })
    }
}

/// What a unit's tokens, and later its trees, refer to by number.
pub(crate) struct Lexemes {
    pub symbols: Symbols,
    pub constants: PrimaryMap<ConstantId, Constant>,
    pub strings: PrimaryMap<StringId, StringLiteral>,
    pub pragmas: Pragmas,
    pub warnings: WarningControl,
    pub standard: Standard,
    pub model: DataModel,
}

impl Lexemes {
    /// With no constant, string or pragma yet.
    pub fn new(
        symbols: Symbols,
        warnings: WarningControl,
        standard: Standard,
        model: DataModel,
    ) -> Self {
        let (constants, strings, pragmas) = Default::default();
        Self {
            symbols,
            constants,
            strings,
            pragmas,
            warnings,
            standard,
            model,
        }
    }

    pub fn show_constant(&self, id: ConstantId) -> String {
        let Constant {
            bits,
            ty,
            is_imaginary,
            is_bit_precise,
        } = self.constants[id];
        let value = if ty.is_float() {
            self.model.format(ty).with_bits(bits).to_string()
        } else {
            (bits as i128).to_string()
        };
        value + if is_imaginary { "i" } else { "" } + if is_bit_precise { "wb" } else { "" }
    }

    /// The string as a literal of C.
    pub fn show_string(&self, id: StringId) -> String {
        let string = &self.strings[id];
        let is_its =
            |prefix: &&str| literal::element_type(prefix.as_bytes(), &self.model) == string.element;
        let prefix = ["", "L", "u", "U"]
            .into_iter()
            .find(is_its)
            .unwrap_or_default();
        let (mut text, mut follows_number) = (format!("{prefix}\""), false);
        for unit in string.units(self.model.size(string.element) as usize) {
            let start = text.len();
            match char::from_u32(unit) {
                // It would be read as one more digit of the escape before it.
                Some(digit) if follows_number && digit.is_ascii_hexdigit() => {
                    text += &format!("\\x{unit:02x}")
                }
                Some(ascii) if ascii.is_ascii() => {
                    text.extend((ascii as u8).escape_ascii().map(char::from))
                }
                Some(letter) if !prefix.is_empty() && letter.is_alphanumeric() => text.push(letter),
                _ => text += &format!("\\x{unit:02x}"),
            }
            follows_number = text[start..].starts_with("\\x");
        }
        text + "\""
    }

    /// A token's class and its text.
    pub fn show_token(&self, token: Token) -> (&'static str, String) {
        let spelling = || String::from_utf8_lossy(token.spelling(&self.symbols)).into_owned();
        match token.kind {
            TokenKind::Constant => {
                let id = ConstantId::from_u32(token.value);
                (self.constants[id].ty.name(), self.show_constant(id))
            }
            TokenKind::String => ("string", self.show_string(StringId::from_u32(token.value))),
            kind if kind.is_keyword() => ("keyword", spelling()),
            kind if kind.is_punctuator() => ("punctuator", spelling()),
            kind => (kind.text(), spelling()),
        }
    }
}

/// A translation unit as the tokens of C's grammar.
pub struct Tokens {
    /// The last one is `End`.
    pub(crate) tokens: Vec<Token>,
    pub(crate) lexemes: Lexemes,
}

impl Artifact for Tokens {
    const KIND: &'static str = "tokens";
    const EXTENSION: &'static str = "tokens";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        for &token in &self.tokens[..self.tokens.len() - 1] {
            if let Some(place) = out
                .sources()
                .place(token.origin)
                .filter(|place| !(place.is_system && out.folds()))
            {
                let (class, text) = self.lexemes.show_token(token);
                out.mark(token.origin);
                writeln!(out, "{:<20} {class:<11} {text}", place.to_string())?;
            }
        }
        Ok(())
    }

    fn to_json(&self, session: &Session) -> Json {
        let describe = |(kind, text): (&str, String), origin| {
            let place = session.sources().place(origin).map(|it| it.to_string());
            json!({ "kind": kind, "text": text, "place": place })
        };
        let (mut all, mut pragmas) = (Vec::new(), self.lexemes.pragmas.obeyed.iter().peekable());
        for (index, &token) in self.tokens.iter().enumerate() {
            while let Some(&(_, text, origin)) = pragmas.next_if(|it| it.0 == index) {
                all.push(describe(
                    ("pragma", self.lexemes.symbols.text(text).into()),
                    origin,
                ));
            }
            if token.kind != TokenKind::End {
                all.push(describe(self.lexemes.show_token(token), token.origin));
            }
        }
        json!({ "tokens": all })
    }
}

/// The `lex` pass.
pub struct Lex;

impl Pass for Lex {
    const ABOUT: About = About::new(
        "lex",
        "Tells keywords from names, decodes constants and joins adjacent strings",
    );
    type In = PpTokens;
    type Out = Tokens;
    type Options = NoOptions;

    fn run(
        PpTokens {
            mut tokens,
            symbols,
            standard,
            model,
            warnings,
            ..
        }: PpTokens,
        _: &NoOptions,
        cx: &Context,
    ) -> Result<Tokens> {
        let mut meanings = vec![None; symbols.count()];
        for (word, kind) in keywords(standard) {
            if let Some(symbol) = symbols.find(word) {
                meanings[symbol.index()] = Some((kind, symbol.as_u32()));
            }
        }
        let lexemes = Lexemes::new(symbols, warnings, standard, model);
        let mut lexer = Lexer {
            lexemes,
            meanings,
            reporter: Reporter::new(cx),
        };
        let outcome = lexer.convert(&mut tokens);
        lexer.reporter.finish(outcome)?;
        Ok(Tokens {
            tokens,
            lexemes: lexer.lexemes,
        })
    }
}

register!(Registration::pass::<Lex>());

struct Lexer<'a> {
    lexemes: Lexemes,
    /// The kind and value of the token that each spelling has been found to make.
    meanings: Vec<Option<(TokenKind, u32)>>,
    reporter: Reporter<'a>,
}

impl Lexer<'_> {
    fn convert(&mut self, tokens: &mut Vec<Token>) -> Fallible<()> {
        let (mut read, mut written, mut covered) = (0, 0, 0);
        while let Some(&token) = tokens.get(read) {
            read += 1;
            // Names and punctuators alternate unpredictably, so one path serves both.
            let known = self.meanings[token.value as usize];
            let is_punctuator = token.kind.is_punctuator()
                & !matches!(token.kind, TokenKind::Hash | TokenKind::HashHash);
            let is_word = matches!(
                token.kind,
                TokenKind::Identifier | TokenKind::Number | TokenKind::Character
            );
            if is_punctuator | is_word & known.is_some() {
                let (kind, value) =
                    select_unpredictable(is_word, known, None).unwrap_or((token.kind, token.value));
                tokens[written] = Token {
                    kind,
                    value,
                    ..token
                };
                written += 1;
                continue;
            }
            let meaning = match token.kind {
                TokenKind::QuotedText if tokens[read].kind == TokenKind::QuotedText => {
                    let first = read - 1;
                    read += tokens[read..]
                        .iter()
                        .take_while(|token| token.kind == TokenKind::QuotedText)
                        .count();
                    self.string(&tokens[first..read])
                }
                TokenKind::Identifier
                | TokenKind::Number
                | TokenKind::Character
                | TokenKind::QuotedText => known.map_or_else(|| self.first_use(token), Ok),
                TokenKind::Pragma => {
                    self.cover(&tokens[std::mem::replace(&mut covered, written)..written]);
                    self.lexemes
                        .read_pragma(token.symbol(), token.origin, written)
                        .or_else(|failure| self.reporter.recover(failure))?;
                    continue;
                }
                TokenKind::Other | TokenKind::Hash | TokenKind::HashHash => self.stray(token),
                kind => Ok((kind, token.value)),
            };
            match meaning {
                Ok((kind, value)) => {
                    tokens[written] = Token {
                        kind,
                        value,
                        ..token
                    };
                    written += 1;
                }
                Err(failure) => self.reporter.recover(failure)?,
            }
        }
        tokens.truncate(written);
        self.cover(&tokens[covered..]);
        Ok(())
    }

    /// Records which `#pragma GCC diagnostic` governs the tokens since the last pragma.
    fn cover(&mut self, tokens: &[Token]) {
        let origins = tokens.iter().map(|token| token.origin);
        self.lexemes.warnings.cover(origins);
    }

    #[inline(never)]
    fn first_use(&mut self, token: Token) -> Fallible<(TokenKind, u32)> {
        let Lexemes { symbols, model, .. } = &self.lexemes;
        let spelling = token.spelling(symbols);
        let meaning = match token.kind {
            TokenKind::Identifier if spelling.is_ascii() && !spelling.contains(&b'\\') => {
                (token.kind, token.value)
            }
            TokenKind::Identifier => self.extended_identifier(token)?,
            TokenKind::Number if !spelling.is_ascii() => {
                self.extended_identifier(token)?;
                return fail(token.origin, "a name cannot start with a digit");
            }
            TokenKind::QuotedText => self.string(&[token])?,
            TokenKind::Number => {
                let constant = literal::number(spelling, token.origin, model)?;
                (
                    TokenKind::Constant,
                    self.lexemes.constants.push(constant).as_u32(),
                )
            }
            _ => {
                let constant = literal::character(spelling, token.origin, model)?;
                self.warn_of_unknown_escape(token);
                if constant.bits as i128 > 255 && token.spelling(&self.lexemes.symbols)[0] == b'\''
                {
                    let warning = Diagnostic::warning(
                        token.origin,
                        "this character constant holds more than one byte",
                    );
                    self.reporter.warn_of(
                        Warning::Multichar,
                        self.lexemes.warnings.now(Warning::Multichar),
                        warning.help("a string needs double quotes"),
                    );
                }
                (
                    TokenKind::Constant,
                    self.lexemes.constants.push(constant).as_u32(),
                )
            }
        };
        self.meanings[token.symbol().index()] = Some(meaning);
        Ok(meaning)
    }

    fn extended_identifier(&mut self, token: Token) -> Fallible<(TokenKind, u32)> {
        let spelling = token.spelling(&self.lexemes.symbols);
        if let Some(error) = pasted_space(spelling, |offset| token.origin.advance(offset)) {
            return Err(error.into());
        }
        let decoded = decode_universal_names(spelling);
        let Some(name) = decoded.and_then(|bytes| String::from_utf8(bytes).ok()) else {
            return fail(
                token.origin,
                "this name holds bytes or escapes that are not UTF-8 characters",
            );
        };
        // Typographic quotes, full-width punctuation and odd spaces arrive by copy and paste.
        let is_punctuation = |character: &char| {
            character.is_whitespace()
                || !character.is_alphanumeric()
                    && matches!(character, '\u{80}'..='\u{FF}' | '\u{2000}'..='\u{2BFF}' | '\u{3000}'..='\u{303F}' | '\u{FE00}'..='\u{FFFF}')
        };
        if let Some(stray) = name.chars().find(is_punctuation) {
            let message = format!(
                "stray `{stray}` (U+{:04X}) in the program",
                u32::from(stray)
            );
            return Err(Diagnostic::error(token.origin, message)
                .help("C's punctuation is plain ASCII; retype it")
                .into());
        }
        Ok((
            TokenKind::Identifier,
            self.lexemes.symbols.intern(name.as_bytes()).as_u32(),
        ))
    }

    fn stray<T>(&self, token: Token) -> Fallible<T> {
        let spelling = token.spelling(&self.lexemes.symbols);
        match spelling.iter().find(|byte| matches!(byte, b'"' | b'\'')) {
            Some(&quote) => fail(
                token.origin,
                format!(
                    "the closing {} is missing from this line",
                    char::from(quote)
                ),
            ),
            None if spelling == b"\\" => fail(token.origin, "stray `\\` in the program"),
            None => fail(
                token.origin,
                format!("stray `{}` in the program", spelling.escape_ascii()),
            ),
        }
    }

    fn warn_of_unknown_escape(&mut self, token: Token) {
        if let Some(letter) = literal::unknown_escape(token.spelling(&self.lexemes.symbols)) {
            let warning = Diagnostic::warning(
                token.origin,
                format!("unknown escape sequence `\\{letter}`"),
            );
            self.reporter
                .warn(warning.help("write `\\\\` for a backslash"));
        }
    }

    /// Joins adjacent literals, which all take the encoding of any that has one (C17 6.4.5p5).
    fn string(&mut self, pieces: &[Token]) -> Fallible<(TokenKind, u32)> {
        pieces
            .iter()
            .for_each(|&piece| self.warn_of_unknown_escape(piece));
        let Lexemes {
            symbols,
            model,
            strings,
            ..
        } = &mut self.lexemes;
        let split = |piece: &Token| literal::split_quoted(piece.spelling(symbols));
        let mut prefixes = pieces
            .iter()
            .map(|piece| split(piece).0)
            .filter(|prefix| !prefix.is_empty());
        let prefix = prefixes.next().unwrap_or_default();
        if prefixes.any(|other| other != prefix) {
            return fail(
                pieces[0].origin,
                "strings with different encoding prefixes cannot be joined",
            );
        }
        let element = literal::element_type(prefix, model);
        let size = model.size(element);
        let mut bytes = Vec::with_capacity(split(&pieces[0]).1.len());
        for piece in pieces {
            literal::decode(split(piece).1, size, piece.origin, |unit| match size {
                1 => bytes.push(unit as u8),
                _ => bytes.extend_from_slice(&unit.to_le_bytes()[..size as usize]),
            })?;
        }
        Ok((
            TokenKind::String,
            strings
                .push(StringLiteral {
                    element,
                    bytes: bytes.into(),
                })
                .as_u32(),
        ))
    }
}
