//! The C front end: five passes from source text to three-address code.
//!
//! | Pass | Makes | Decides |
//! |---|---|---|
//! | [`Preprocess`] | [`PpTokens`] | which text counts, and what each macro stands for |
//! | [`Lex`] | [`Tokens`] | keywords, and the value and type of each literal |
//! | [`Parse`] | [`Ast`] | the structure |
//! | [`Check`] | [`TypedAst`] | every name, type, conversion, constant and layout |
//! | [`Lower`] | [`callpipe_ir::Module`] | control flow, and what lives in memory |
//!
//! The crate knows no instruction set. What C leaves to the target comes from the service
//! [`callpipe_ir::Platform`].

mod arithmetic;
mod ast;
mod attribute;
mod builtin;
mod check;
mod dialect;
mod float;
mod headers;
mod lex;
mod list;
mod lower;
mod operator;
mod outline;
mod parse;
mod preprocess;
mod qualifiers;
mod read_back;
mod report;
mod symbol;
mod token;
mod typed;
mod types;
mod warning;

pub use ast::Ast;
pub use check::{Check, CheckOptions};
pub use dialect::Standard;
pub use lex::{Lex, Tokens};
pub use lower::{DebugLevel, Lower, LowerOptions};
pub use parse::Parse;
pub use preprocess::{
    AsmCppSource, CSource, PpTokens, Preprocess, PreprocessAssembly, PreprocessOptions,
    SystemIncludes,
};
pub use symbol::{Symbol, Symbols};
pub use token::{Token, TokenKind};
pub use typed::TypedAst;
pub use warning::{Habit, Treatment, Warning};
