//! What `preprocess` takes and makes, and how tokens become the text of a `.i` file.

use std::fmt::{self, Write};
use std::sync::Arc;

use callpipe_core::{
    AnyArtifact, Artifact, FileFormat, Json, Place, Printer, Session, SourceFile, Sources, register,
};
use serde_json::json;

use super::dynamic::quote;
use super::shape::{Lexicon, measure};
use crate::arithmetic::DataModel;
use crate::dialect::Standard;
use crate::symbol::Symbols;
use crate::token::{Token, TokenKind};
use crate::warning::WarningControl;

macro_rules! source_artifact {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $extensions:expr) => {
        $(#[$doc])*
        pub struct $name(pub Arc<SourceFile>);

        impl Artifact for $name {
            const KIND: &'static str = $kind;
            const EXTENSION: &'static str = $extensions[0];

            fn print(&self, out: &mut Printer) -> fmt::Result {
                out.write_bytes(self.0.bytes());
                Ok(())
            }

            fn to_json(&self, _: &Session) -> Json {
                json!({ "file": self.0.name(), "text": String::from_utf8_lossy(self.0.bytes()) })
            }
        }

        register!(FileFormat {
            kind: $kind,
            extensions: &$extensions,
            magic: None,
            read: |file, _| Ok(AnyArtifact::new($name(file))),
        });
    };
}

source_artifact!(
    /// A C file as it was saved.
    CSource, "c-source", ["c", "i"]
);
source_artifact!(
    /// An assembly file that uses the C preprocessor.
    AsmCppSource, "asm-cpp-source", ["S", "sx"]
);

/// A translation unit after preprocessing.
pub struct PpTokens {
    pub(crate) tokens: Vec<Token>,
    pub(crate) symbols: Symbols,
    pub(crate) standard: Standard,
    pub(crate) model: DataModel,
    /// What the options say of warnings, before any pragma.
    pub(crate) warnings: WarningControl,
    /// What to print instead of the tokens, if the macros have been asked for.
    pub(crate) macros: Option<Vec<u8>>,
}

impl PpTokens {
    /// The tokens, without the one that marks the end.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens[..self.tokens.len() - 1]
    }

    /// The spellings that the tokens refer to.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// Writes each token on its source line, with a line marker wherever the lines jump.
    pub(super) fn write(&self, out: &mut Printer, assembly: bool) -> fmt::Result {
        /// A gap of more lines than this gets a line marker instead.
        const MAX_BLANK_LINES: u32 = 8;
        let lexicon = Lexicon::new(self.standard, assembly);
        let mut line: Option<Place> = None;
        let mut previous: Option<Token> = None;
        let mut is_folded = false;
        for &token in self.tokens() {
            let starts_line = token.has(Token::LINE_START)
                || token.kind == TokenKind::Pragma
                || previous.is_none_or(|previous| previous.kind == TokenKind::Pragma);
            let before = previous.replace(token);
            if let Some(place) = starts_line
                .then(|| out.sources().place(token.origin))
                .flatten()
            {
                is_folded = place.is_system && out.folds();
                if is_folded {
                    continue;
                }
                let gap = line
                    .as_ref()
                    .filter(|last| last.file == place.file)
                    .and_then(|last| place.line.checked_sub(last.line));
                match gap {
                    Some(gap @ 1..=MAX_BLANK_LINES) => {
                        (0..gap).try_for_each(|_| out.write_char('\n'))?
                    }
                    _ => {
                        out.write_str(if line.is_some() { "\n" } else { "" })?;
                        writeln!(
                            out,
                            "# {} {}{}",
                            place.line,
                            quote(&place.file),
                            if place.is_system { " 3" } else { "" }
                        )?;
                    }
                }
                write!(out, "{:1$}", "", indentation(token, out.sources()).min(200))?;
                line = Some(place);
            } else if is_folded {
                continue;
            } else if token.has(Token::SPACED)
                || before.is_some_and(|before| self.would_join(before, token, lexicon))
            {
                out.write_char(' ')?;
            }
            out.mark(token.origin);
            if token.kind == TokenKind::Pragma {
                out.write_str(if assembly { "# " } else { "#pragma " })?;
            }
            out.write_bytes(token.spelling(&self.symbols));
        }
        out.write_str(if line.is_some() { "\n" } else { "" })
    }

    /// Whether two tokens that a macro brought together would be read back as something else.
    fn would_join(&self, first: Token, second: Token, lexicon: Lexicon) -> bool {
        let (left, right) = (
            first.spelling(&self.symbols),
            second.spelling(&self.symbols),
        );
        match (left, right[0]) {
            (b"/", b'/' | b'*') | (b".", b'.') => true,
            _ if matches!(first.kind, TokenKind::QuotedText | TokenKind::Other) => false,
            _ => measure(&[left, right].concat(), lexicon).length != left.len(),
        }
    }
}

/// The column at which the first token of a line is printed. That of a macro's argument would move
/// the line's start to where the argument stood.
fn indentation(token: Token, sources: &Sources) -> usize {
    let Some((file, offset)) = sources.locate(token.origin) else {
        return 0;
    };
    let before = file
        .line_text(offset)
        .iter()
        .take(file.place(offset).column as usize - 1);
    match before.clone().any(|&byte| byte == b'/') {
        true => before.count(),
        false => before.take_while(|byte| byte.is_ascii_whitespace()).count(),
    }
}

impl Artifact for PpTokens {
    const KIND: &'static str = "pp-tokens";
    const EXTENSION: &'static str = "i";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        let Some(macros) = &self.macros else {
            return self.write(out, false);
        };
        out.write_bytes(macros);
        Ok(())
    }

    fn to_json(&self, session: &Session) -> Json {
        let describe = |token: &Token| {
            json!({
                "kind": if token.kind.is_punctuator() { "punctuator" } else { token.kind.text() },
                "text": String::from_utf8_lossy(token.spelling(&self.symbols)),
                "spaced": token.has(Token::LAYOUT),
                "place": session.sources().place(token.origin).map(|place| place.to_string()),
            })
        };
        json!({ "tokens": self.tokens().iter().map(describe).collect::<Json>() })
    }
}
