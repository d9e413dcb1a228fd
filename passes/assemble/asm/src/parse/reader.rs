//! Carries out statements one after another.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use callpipe_core::{Context, Diagnostic, Error, Origin, Result, SourceFile};
use rustc_hash::FxHashMap;

use super::conditionals::Conditionals;
use super::expression::decimal;
use super::macros::Macro;
use super::operands::{Operands, Parsed, SyntaxError};
use super::scope::Scope;
use super::statements::{Statements, code_ranges};
use super::text_directives::TextDirective;
use crate::source::obey_line_markers;
use crate::{AssemblerService, Chunk, InstructionSet, Operation, pasted_space};

const MAX_ERRORS: usize = 20;

/// How deeply macros, repetitions and included files may nest.
const MAX_DEPTH: usize = 1000;

/// How much text they may produce in all, and how many statements a file that uses them may have.
const MAX_GENERATED_BYTES: usize = 64 << 20;
const MAX_STATEMENTS: usize = 1 << 23;

/// Text to be read, and where it came from.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub bytes: &'a [u8],
    origin: Origin,
    /// Whether the text is in no file, so that all of it has the same origin.
    is_generated: bool,
}

impl<'a> Text<'a> {
    pub fn generated(bytes: &'a [u8], origin: Origin) -> Text<'a> {
        Text {
            bytes,
            origin,
            is_generated: true,
        }
    }

    pub fn origin_at(&self, position: usize) -> Origin {
        if self.is_generated {
            self.origin
        } else {
            self.origin.advance(position)
        }
    }

    fn pasted_space_in(&self, statement: Range<usize>) -> Option<Diagnostic> {
        code_ranges(self.bytes, statement)
            .into_iter()
            .find_map(|code| {
                let start = code.start;
                pasted_space(&self.bytes[code], |offset| self.origin_at(start + offset))
            })
    }

    pub fn slice(&self, range: Range<usize>) -> Text<'a> {
        Text {
            origin: self.origin_at(range.start),
            bytes: &self.bytes[range],
            ..*self
        }
    }
}

/// What a statement leaves for the reader to do.
enum Next {
    Continue,
    Expand(TextDirective),
    Unknown(Range<usize>),
}

/// Why the reader is giving up the text that it is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    Macro,
    File,
}

pub(super) struct Reader<'a> {
    pub cx: &'a Context<'a>,
    pub include_folders: &'a [PathBuf],
    pub scope: Scope,
    pub conditionals: Conditionals,
    pub macros: FxHashMap<Vec<u8>, Rc<Macro>>,
    pub macro_calls: u64,
    pub open_macros: usize,
    pub leaving: Option<Leaving>,
    pub generated_bytes_left: usize,
    instruction_set: &'a dyn InstructionSet,
    depth: usize,
    errors: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        chunk: Chunk,
        include_folders: &'a [PathBuf],
        cx: &'a Context<'a>,
    ) -> Result<Reader<'a>> {
        let instruction_set = AssemblerService::of(cx.target())?;
        Ok(Reader {
            cx,
            include_folders,
            scope: Scope::new(chunk, instruction_set.default_mode()),
            conditionals: Conditionals::default(),
            macros: FxHashMap::default(),
            macro_calls: 0,
            open_macros: 0,
            leaving: None,
            generated_bytes_left: MAX_GENERATED_BYTES,
            instruction_set,
            depth: 0,
            errors: 0,
        })
    }

    pub fn finish(self) -> Result<Chunk> {
        if self.errors > 0 {
            return Err(Error::reported());
        }
        if let Some(origin) = self.conditionals.unclosed() {
            return Err(Error::at(origin, "this `.if` has no `.endif`"));
        }
        Ok(self.scope.finish())
    }

    /// Reports an error and goes on, unless there have been too many.
    pub fn report(&mut self, diagnostic: Diagnostic) -> Result<()> {
        self.cx.report(diagnostic);
        self.errors += 1;
        if self.errors < MAX_ERRORS {
            Ok(())
        } else {
            Err(Error::reported())
        }
    }

    /// Accounts for text that a macro, a repetition or an included file adds.
    pub fn spend(&mut self, bytes: usize, origin: Origin) -> Result<()> {
        let message = || {
            format!(
                "macros, repetitions and included files produce more than {} MiB of text",
                MAX_GENERATED_BYTES >> 20
            )
        };
        self.generated_bytes_left = self
            .generated_bytes_left
            .checked_sub(bytes)
            .ok_or_else(|| Error::at(origin, message()))?;
        Ok(())
    }

    pub fn read_file(&mut self, file: &SourceFile) -> Result<()> {
        obey_line_markers(file);
        self.read(Text {
            bytes: file.bytes(),
            origin: file.origin(0),
            is_generated: false,
        })
    }

    pub fn read(&mut self, text: Text) -> Result<()> {
        if self.depth == MAX_DEPTH {
            let message = format!(
                "macros, repetitions and included files are nested more than {MAX_DEPTH} deep"
            );
            return Err(Error::at(self.scope.chunk.origin, message));
        }
        if self.depth > 0 && self.scope.chunk.statements.len() > MAX_STATEMENTS {
            let message =
                format!("macros and repetitions make more than {MAX_STATEMENTS} statements");
            return Err(Error::at(self.scope.chunk.origin, message));
        }
        self.depth += 1;
        let mut statements = Statements {
            text: text.bytes,
            position: 0,
        };
        let is_ascii = text.bytes.is_ascii();
        while self.leaving.is_none()
            && let Some(range) = statements.next()
        {
            if !is_ascii && let Some(error) = text.pasted_space_in(range.clone()) {
                self.report(error)?;
                continue;
            }
            let diagnostic = match self.statement(text, range.clone()) {
                Ok(Next::Continue) => continue,
                Ok(Next::Expand(directive)) => {
                    self.carry_out(directive, text, &mut statements)?;
                    continue;
                }
                Ok(Next::Unknown(word)) => self.unknown(text, word),
                Err(SyntaxError { position, message }) => {
                    Diagnostic::error(text.origin_at(position), message)
                }
            };
            let statement = String::from_utf8_lossy(text.bytes[range].trim_ascii());
            self.report(match text.is_generated {
                true => diagnostic.note(Origin::NONE, format!("in the statement `{statement}`")),
                false => diagnostic,
            })?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn unknown(&self, text: Text, word: Range<usize>) -> Diagnostic {
        let origin = text.origin_at(word.start);
        let word = String::from_utf8_lossy(&text.bytes[word]);
        if word.starts_with('.') {
            return Diagnostic::error(
                origin,
                format!("the directive `{word}` is unknown or not supported"),
            );
        }
        Diagnostic::error(origin, format!("unknown instruction `{word}`"))
            .suggest(&word, self.instruction_set.mnemonics())
    }

    /// statement = (label ":")* (name "=" expression | (directive | macro | mnemonic) operands)?
    #[inline]
    fn statement(&mut self, text: Text, range: Range<usize>) -> Parsed<Next> {
        let mut operands = Operands::new(&text.bytes[..range.end], range.start, &mut self.scope);
        let is_skipping = self.conditionals.is_skipping();
        let (start, word) = loop {
            let start = operands.position();
            let word = match operands.peek() {
                None => return Ok(Next::Continue),
                Some(b'"') if !is_skipping => operands.name()?.as_str().as_bytes(),
                Some(_) => operands.word(),
            };
            operands.chunk().origin = text.origin_at(start);
            if !operands.eat(b':') {
                break (start, word);
            }
            match decimal(word) {
                _ if is_skipping => {}
                Some(number) => operands.scope.define_numeric_label(number),
                None => {
                    let name = operands.intern(word)?;
                    operands.scope.define_label(name.into());
                }
            }
        };

        let lowered;
        let is_assignment = operands.peek() == Some(b'=');
        let word = if !is_assignment && word.iter().any(u8::is_ascii_uppercase) {
            lowered = word.to_ascii_lowercase();
            &lowered[..]
        } else {
            word
        };
        if !is_assignment && let Some(result) = self.conditionals.directive(word, &mut operands) {
            return result.map(|()| Next::Continue);
        }
        if is_skipping {
            return Ok(Next::Continue);
        }

        let mode = operands.scope.mode;
        let result = if word.is_empty() {
            operands
                .expect_end()
                .map_err(|error| match operands.peek() {
                    Some(b'/') => error,
                    _ => operands.error("expected a label, an instruction or a directive"),
                })
        } else if operands.eat(b'=') {
            operands
                .intern(word)
                .and_then(|name| operands.assignment(name))
        } else if let Some(called) = self.macros.get(word) {
            let arguments = operands.arguments(&called.parameters)?;
            return Ok(Next::Expand(TextDirective::Call(called.clone(), arguments)));
        } else if word[0] != b'.' {
            let Some(instruction) = self.instruction_set.parse(word, &mut operands, mode) else {
                return Ok(Next::Unknown(start..start + word.len()));
            };
            instruction.map(|instruction| operands.chunk().instruction(instruction))
        } else if let Some(result) = operands
            .debug_directive(word, &text.bytes[start..range.end], self.instruction_set)
            .or_else(|| operands.data_directive(word, self.instruction_set))
            .or_else(|| operands.symbol_directive(word))
            .or_else(|| operands.section_directive(word))
            .or_else(|| self.instruction_set.parse_directive(word, &mut operands))
        {
            result
        } else if let Some(directive) = operands.text_directive(word)? {
            return operands.expect_end().map(|()| Next::Expand(directive));
        } else {
            return Ok(Next::Unknown(start..start + word.len()));
        };
        if operands.scope.mode != mode {
            let mode = operands.scope.mode;
            operands.chunk().push(Operation::Mode(mode));
        }
        result?;
        operands.expect_end().map(|()| Next::Continue)
    }
}
