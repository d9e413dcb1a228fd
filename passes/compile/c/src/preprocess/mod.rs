//! The `preprocess` pass: source bytes become preprocessing tokens, with directives carried out
//! and macros replaced (C17 5.1.1.2, phases 1 to 4).
//!
//! Each file is scanned once, and its tokens go straight to the output unless they name a macro.

mod artifact;
mod condition;
mod directive;
mod dynamic;
mod embed;
mod expand;
mod include;
mod listing;
mod macros;
mod pragma;
mod predefined;
pub(crate) mod scanner;
pub(crate) mod shape;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use callpipe_asm::{AsmSource, pasted_space};
use callpipe_core::{
    About, Context, Diagnostic, Error, ExpansionWriter, Origin, Pass, Printer, Registration,
    Result, SourceFile, register,
};
use callpipe_ir::Platform;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::artifact::{AsmCppSource, CSource, PpTokens};
pub use self::include::SystemIncludes;

use self::directive::Conditional;
use self::expand::Effort;
use self::include::{Includes, OpenFile};
use self::macros::{MacroId, Macros};
use self::scanner::Scanner;
use self::shape::Lexicon;
use crate::arithmetic::DataModel;
use crate::dialect::Standard;
use crate::report::{Fallible, Reporter};
use crate::symbol::{Symbol, Symbols};
use crate::token::{Token, TokenKind};
use crate::warning::{Treatment, Warning, WarningControl};

/// The options of `preprocess`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct PreprocessOptions {
    /// Folders to search first, but only for `"name"`, as with `-iquote`.
    pub quote_include: Vec<PathBuf>,
    /// Folders to search for headers, as with `-I`.
    pub include: Vec<PathBuf>,
    /// Folders to search after those, whose headers count as the system's, as with `-isystem`.
    pub system_include: Vec<PathBuf>,
    /// System folders to search last of all, as with `-idirafter`.
    pub include_after: Vec<PathBuf>,
    /// Macros to define, each `NAME` or `NAME=VALUE`, as with `-D`.
    pub define: Vec<String>,
    /// Macros to undefine after that, as with `-U`.
    pub undefine: Vec<String>,
    /// Files to include before the first line, as with `-include`.
    pub force_include: Vec<PathBuf>,
    /// Whether to search the compiler's own headers, such as `stddef.h`.
    pub compiler_includes: bool,
    /// Whether to search the C library's headers. `-nostdinc` is this and `compiler-includes` off.
    pub standard_includes: bool,
    /// The language standard, as with `-std`. It holds for the later passes too.
    pub std: Standard,
    /// Whether `char` is signed, as with `-fsigned-char`; by default as on the target. It holds for the later passes too.
    pub signed_char: Option<bool>,
    /// Makes a warning `ignored`, a `warning` or an `error`, as `#pragma GCC diagnostic` would before
    /// the first line: `{ format = "error" }` is `-Werror=format`. It holds for the later passes too.
    pub diagnostics: BTreeMap<Warning, Treatment>,
    /// Whether defining `_FORTIFY_SOURCE` also defines `__OPTIMIZE__`, without which the C library's
    /// headers add no checks.
    pub fortify: bool,
    /// Whether the text form is the macros that are defined at the end, as with `-dM`.
    pub list_macros: bool,
}

impl Default for PreprocessOptions {
    fn default() -> Self {
        Self {
            quote_include: Vec::new(),
            include: Vec::new(),
            system_include: Vec::new(),
            include_after: Vec::new(),
            define: Vec::new(),
            undefine: Vec::new(),
            force_include: Vec::new(),
            compiler_includes: true,
            standard_includes: true,
            signed_char: None,
            std: Standard::default(),
            diagnostics: BTreeMap::new(),
            fortify: true,
            list_macros: false,
        }
    }
}

/// The `preprocess` pass for C.
pub struct Preprocess;

impl Pass for Preprocess {
    const ABOUT: About = About::new(
        "preprocess",
        "Includes headers, chooses `#if` branches and replaces macros",
    );
    type In = CSource;
    type Out = PpTokens;
    type Options = PreprocessOptions;

    fn run(source: CSource, options: &PreprocessOptions, cx: &Context) -> Result<PpTokens> {
        preprocess(source.0, false, options, cx)
    }
}

register!(Registration::pass::<Preprocess>());

/// The `preprocess` pass for `.S` files. Line markers keep the assembler's places right.
pub struct PreprocessAssembly;

impl Pass for PreprocessAssembly {
    const ABOUT: About = Preprocess::ABOUT;
    type In = AsmCppSource;
    type Out = AsmSource;
    type Options = PreprocessOptions;

    fn run(source: AsmCppSource, options: &PreprocessOptions, cx: &Context) -> Result<AsmSource> {
        let mut text = Printer::complete(cx.session());
        preprocess(source.0.clone(), true, options, cx)?
            .write(&mut text, true)
            .expect("printing to memory cannot fail");
        let file = cx
            .sources()
            .add(source.0.name(), text.into_bytes(), source.0.is_system());
        Ok(AsmSource {
            file: file.map_err(|error| Error::new(error.to_string()))?,
        })
    }
}

register!(Registration::pass::<PreprocessAssembly>());

fn preprocess(
    file: Arc<SourceFile>,
    assembly: bool,
    options: &PreprocessOptions,
    cx: &Context,
) -> Result<PpTokens> {
    let platform = cx.target().service::<Platform>()?;
    let lexicon = Lexicon::new(options.std, assembly);
    let mut symbols = directive::first_symbols();
    let mut preprocessor = Preprocessor {
        cx,
        options,
        model: DataModel {
            char_is_signed: options.signed_char.unwrap_or(platform.char_is_signed),
            ..DataModel::new(platform)
        },
        lexicon,
        words: Words::new(&mut symbols),
        symbols,
        reporter: Reporter::new(cx),
        expansions: cx.sources().expansion_writer(),
        scanner: Scanner::new(file.clone(), lexicon),
        file: OpenFile::default(),
        suspended: Vec::new(),
        includes: Includes::new(options, cx),
        conditionals: Vec::new(),
        macros: Macros::default(),
        saved_macros: Vec::new(),
        extensions: platform.extensions,
        processors: Vec::new(),
        poisoned: FxHashSet::default(),
        warnings: WarningControl::new(&options.diagnostics),
        pending: Vec::new(),
        spare_buffers: Vec::new(),
        argument_depth: 0,
        effort: Effort::default(),
        counter: 0,
        // Real C has about one token for every eight bytes.
        output: Vec::with_capacity(file.bytes().len() / 8 + 4096),
        main_file: file,
    };
    let outcome = preprocessor
        .start(platform)
        .and_then(|()| preprocessor.run());
    let macros = options.list_macros.then(|| preprocessor.list_macros());
    preprocessor.reporter.finish(outcome)?;
    Ok(PpTokens {
        macros,
        tokens: preprocessor.output,
        symbols: preprocessor.symbols,
        standard: options.std,
        model: preprocessor.model,
        warnings: WarningControl::new(&options.diagnostics),
    })
}

/// The identifiers that mean something to the preprocessor inside a line.
struct Words {
    defined: Symbol,
    va_args: Symbol,
    va_opt: Symbol,
    fortify_source: Symbol,
}

impl Words {
    fn new(symbols: &mut Symbols) -> Self {
        Self {
            defined: symbols.intern(b"defined"),
            va_args: symbols.intern(b"__VA_ARGS__"),
            va_opt: symbols.intern(b"__VA_OPT__"),
            fortify_source: symbols.intern(b"_FORTIFY_SOURCE"),
        }
    }
}

struct Preprocessor<'a> {
    cx: &'a Context<'a>,
    options: &'a PreprocessOptions,
    model: DataModel,
    lexicon: Lexicon,
    words: Words,
    symbols: Symbols,
    reporter: Reporter<'a>,
    expansions: ExpansionWriter<'a>,
    main_file: Arc<SourceFile>,
    scanner: Scanner,
    file: OpenFile,
    /// The files that wait for an `#include` to finish, outermost first.
    suspended: Vec<(Scanner, OpenFile)>,
    includes: Includes,
    conditionals: Vec<Conditional>,
    extensions: Option<&'static dyn callpipe_ir::Extensions>,
    /// The processors that `#pragma GCC push_options` has saved, and then the one in force.
    processors: Vec<String>,
    macros: Macros,
    /// What `#pragma push_macro` put aside.
    saved_macros: Vec<(Symbol, Option<MacroId>)>,
    /// The names that `#pragma GCC poison` has forbidden.
    poisoned: FxHashSet<Symbol>,
    warnings: WarningControl,
    /// Tokens to read before the scanner's, the next one last.
    pending: Vec<Token>,
    spare_buffers: Vec<Vec<Token>>,
    argument_depth: usize,
    effort: Effort,
    /// The next value of `__COUNTER__`.
    counter: u32,
    output: Vec<Token>,
}

impl Preprocessor<'_> {
    fn run(&mut self) -> Fallible<()> {
        loop {
            if self.pending.is_empty() && self.poisoned.is_empty() {
                self.copy_plain_tokens();
            }
            let outcome = match self.next_expanded() {
                Ok(token) => match token.kind {
                    TokenKind::Directive => self.directive(token),
                    TokenKind::End if self.leave_file() => Ok(()),
                    TokenKind::End => {
                        self.output.push(token);
                        return Ok(());
                    }
                    _ => {
                        self.effort.produced += 1;
                        self.output.push(token);
                        continue;
                    }
                },
                Err(failure) => Err(failure),
            };
            outcome.or_else(|failure| self.reporter.recover(failure))?;
        }
    }

    /// Moves tokens from the file to the output, up to one that needs attention. Most tokens go
    /// this way, so it is a loop of its own that keeps them in registers.
    #[inline(never)]
    fn copy_plain_tokens(&mut self) {
        loop {
            let token = self.scanner.next(&mut self.symbols);
            let is_macro =
                token.kind == TokenKind::Identifier && self.macros.find(token.symbol()).is_some();
            if is_macro || matches!(token.kind, TokenKind::Directive | TokenKind::End) {
                return self.pending.push(token);
            }
            self.output.push(token);
        }
    }

    /// The next token of the file, as it is written.
    #[inline]
    fn scan(&mut self) -> Token {
        let token = self.scanner.next(&mut self.symbols);
        if !self.poisoned.is_empty() {
            self.refuse_poisoned(token);
        }
        token
    }

    /// Refuses a name with a pasted space in it, which in a directive would pass for another name.
    fn refuse_pasted_space(&self, token: Token) -> Fallible<()> {
        match token.kind {
            TokenKind::Identifier | TokenKind::Number => {
                let place = |offset| token.origin.advance(offset);
                pasted_space(token.spelling(&self.symbols), place)
                    .map_or(Ok(()), |error| Err(error.into()))
            }
            _ => Ok(()),
        }
    }

    /// Makes text that is in no file readable like one.
    fn add_source(
        &mut self,
        name: &str,
        text: Vec<u8>,
        is_system: bool,
    ) -> Fallible<Arc<SourceFile>> {
        self.cx
            .sources()
            .add(name, text, is_system)
            .map_err(|error| {
                self.reporter.stop();
                Diagnostic::error(Origin::NONE, error.to_string()).into()
            })
    }
}
