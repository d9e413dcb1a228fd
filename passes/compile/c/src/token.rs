//! The twelve-byte token that `preprocess`, `lex` and `parse` share.
//!
//! Preprocessing tokens and C tokens have one representation, so `lex` converts them in place.

use callpipe_core::Origin;

use crate::dialect::Standard;
use crate::symbol::{Symbol, Symbols};

macro_rules! token_kinds {
    (
        classes { $($(#[$doc:meta])* $class:ident $description:literal,)* }
        punctuators { $($punctuator:ident $mark:literal,)* }
        keywords { $($keyword:ident $word:literal $($alias:literal)*,)* }
    ) => {
        /// What sort of token this is. Each punctuator and keyword is a kind of its own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum TokenKind {
            $($(#[$doc])* $class,)*
            $(#[doc = concat!("`", $mark, "`")] $punctuator,)*
            $(#[doc = concat!("`", $word, "`")] $keyword,)*
        }

        impl TokenKind {
            /// The spelling of a punctuator or keyword, or the name of any other kind.
            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$class => $description,)*
                    $(Self::$punctuator => $mark,)*
                    $(Self::$keyword => $word,)*
                }
            }

            /// The punctuator with this spelling, or the keyword of any edition of C.
            pub(crate) fn spelled(text: &str) -> Option<Self> {
                match text {
                    $($mark => Some(Self::$punctuator),)*
                    $($word $(| $alias)* => Some(Self::$keyword),)*
                    _ => None,
                }
            }

            /// Whether this is an operator or a separator.
            pub fn is_punctuator(self) -> bool {
                matches!(self, $(Self::$punctuator)|*)
            }

            /// Whether this is a reserved word.
            pub fn is_keyword(self) -> bool {
                matches!(self, $(Self::$keyword)|*)
            }
        }

        const KEYWORDS: &[(&str, TokenKind)] =
            &[$(($word, TokenKind::$keyword), $(($alias, TokenKind::$keyword),)*)*];
    };
}

token_kinds! {
    classes {
        /// A name. Before `lex`, keywords are identifiers too.
        Identifier "identifier",
        /// A preprocessing number (C17 6.4.8), not yet decoded.
        Number "number",
        /// A character constant, not yet decoded.
        Character "character",
        /// A string literal, not yet decoded.
        QuotedText "string",
        /// A byte or an unclosed quotation that is no C token.
        Other "other",
        /// A `#pragma` line that a later pass acts on.
        Pragma "pragma",
        /// A decoded integer, floating or character constant.
        Constant "constant",
        /// A decoded string literal, joined with its neighbours.
        String "string",
        /// The end of the file, or of a directive's line.
        End "end of input",
        /// Inside the preprocessor: the `#` that opens a directive.
        Directive "#",
        /// In a macro's body: a use of the parameter whose number is the token's value.
        Parameter "parameter",
        /// In a macro's body: `__VA_OPT__`, covering as many tokens as its value says.
        VaOpt "__VA_OPT__",
        /// Inside the preprocessor: an empty operand of `##` (C17 6.10.3.3).
        Placemarker "placemarker",
        /// Inside the preprocessor: where a macro's replacement ends.
        MacroEnd "end of macro",
    }
    punctuators {
        LeftParen "(", RightParen ")", LeftBracket "[", RightBracket "]", LeftBrace "{", RightBrace "}",
        Dot ".", Arrow "->", PlusPlus "++", MinusMinus "--", Ampersand "&", Star "*", Plus "+", Minus "-",
        Tilde "~", Bang "!", Slash "/", Percent "%", ShiftLeft "<<", ShiftRight ">>", Less "<", Greater ">",
        LessEqual "<=", GreaterEqual ">=", EqualEqual "==", BangEqual "!=", Caret "^", Bar "|",
        AndAnd "&&", BarBar "||", Question "?", Colon ":", Semicolon ";", Ellipsis "...", Equal "=",
        StarEqual "*=", SlashEqual "/=", PercentEqual "%=", PlusEqual "+=", MinusEqual "-=",
        ShiftLeftEqual "<<=", ShiftRightEqual ">>=", AmpersandEqual "&=", CaretEqual "^=", BarEqual "|=",
        Comma ",", Hash "#", HashHash "##",
    }
    keywords {
        Alignas "_Alignas" "alignas", Alignof "_Alignof" "alignof" "__alignof" "__alignof__",
        Asm "asm" "__asm" "__asm__", Atomic "_Atomic", Attribute "__attribute__" "__attribute",
        Auto "auto", AutoType "__auto_type", BitInt "_BitInt", Bool "_Bool" "bool", Break "break",
        Case "case", Char "char", ChooseExpr "__builtin_choose_expr",
        Complex "_Complex" "__complex" "__complex__", Const "const" "__const" "__const__",
        Constexpr "constexpr", Continue "continue", Decimal "_Decimal32" "_Decimal64" "_Decimal128",
        Default "default", Do "do", Double "double", Else "else", Enum "enum", Extension "__extension__",
        Extern "extern", False "false", Float "float", Float16 "_Float16", Float32 "_Float32",
        Float32x "_Float32x", Float64 "_Float64", Float64x "_Float64x", Float128 "_Float128", For "for",
        Generic "_Generic", Goto "goto", If "if", Imag "__imag__" "__imag",
        Inline "inline" "__inline" "__inline__", Int "int", Int128 "__int128" "__int128__",
        Label "__label__", Long "long", Noreturn "_Noreturn", Nullptr "nullptr",
        Offsetof "__builtin_offsetof", ConvertVector "__builtin_convertvector",
        Real "__real__" "__real", Register "register",
        Restrict "restrict" "__restrict" "__restrict__", Return "return", Short "short",
        Signed "signed" "__signed" "__signed__", Sizeof "sizeof", Static "static",
        StaticAssert "_Static_assert" "static_assert", Struct "struct", Switch "switch",
        ThreadLocal "_Thread_local" "thread_local" "__thread", True "true", Typedef "typedef",
        Typeof "typeof" "__typeof" "__typeof__", TypeofUnqual "typeof_unqual" "__typeof_unqual" "__typeof_unqual__",
        TypesCompatible "__builtin_types_compatible_p", Union "union", Unsigned "unsigned",
        VaArg "__builtin_va_arg", Void "void", Volatile "volatile" "__volatile" "__volatile__", While "while",
    }
}

/// The words that `standard` reserves.
pub(crate) fn keywords(standard: Standard) -> impl Iterator<Item = (&'static str, TokenKind)> {
    KEYWORDS
        .iter()
        .copied()
        .filter(move |&(word, _)| match word {
            "asm" => standard.is_gnu(),
            "typeof" => standard.is_gnu() || standard.is_c23(),
            "inline" => standard.is_gnu() || !standard.is_c89(),
            "restrict" => !standard.is_c89(),
            "alignas" | "alignof" | "bool" | "constexpr" | "false" | "nullptr"
            | "static_assert" | "thread_local" | "true" | "typeof_unqual" => standard.is_c23(),
            _ => true,
        })
}

/// One token.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    /// What sort of token this is.
    pub kind: TokenKind,
    pub(crate) flags: u8,
    /// A [`Symbol`] for the kinds that have their own spelling, or the index of a decoded literal.
    pub(crate) value: u32,
    /// Where it came from.
    pub origin: Origin,
}

impl Token {
    /// White space comes before the token.
    pub(crate) const SPACED: u8 = 1;
    /// The token is the first on its line.
    pub(crate) const LINE_START: u8 = 2;
    /// The name was met inside its own macro's replacement and is never expanded (C17 6.10.3.4).
    pub(crate) const NO_EXPAND: u8 = 4;
    /// In a macro's body: `#` comes before this parameter.
    pub(crate) const STRINGIFY: u8 = 8;
    /// In a macro's body: `##` follows.
    pub(crate) const PASTE: u8 = 16;
    /// The punctuator is spelled as a digraph.
    pub(crate) const DIGRAPH: u8 = 32;
    /// The flags that describe the white space before a token.
    pub(crate) const LAYOUT: u8 = Self::SPACED | Self::LINE_START;

    pub(crate) fn new(kind: TokenKind, value: u32, origin: Origin) -> Self {
        Self {
            kind,
            flags: 0,
            value,
            origin,
        }
    }

    pub(crate) fn has(self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    /// The spelling of an identifier, a keyword or a literal that is not yet decoded.
    pub fn symbol(self) -> Symbol {
        Symbol::from_u32(self.value)
    }

    /// How a token other than a decoded literal was written.
    pub fn spelling(self, symbols: &Symbols) -> &[u8] {
        use TokenKind::*;
        match self.kind {
            Identifier | Number | Character | QuotedText | Other | Pragma => {
                symbols.bytes(self.symbol())
            }
            kind if kind.is_keyword() => symbols.bytes(self.symbol()),
            kind if !self.has(Self::DIGRAPH) => kind.text().as_bytes(),
            LeftBracket => b"<:",
            RightBracket => b":>",
            LeftBrace => b"<%",
            RightBrace => b"%>",
            HashHash => b"%:%:",
            _ => b"%:",
        }
    }
}
