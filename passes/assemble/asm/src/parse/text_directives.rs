//! The directives that decide what text is read: macros, repetitions and included files.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use callpipe_core::{Diagnostic, Error, Origin, Result, SourceFile};

use super::macros::{Macro, Parameter, substitute};
use super::operands::{Operands, Parsed, leading_word};
use super::reader::{Leaving, Reader, Text};
use super::statements::Statements;

/// Such a directive, with its operands.
pub(super) enum TextDirective {
    Define(Vec<u8>, Vec<Parameter>),
    Call(Rc<Macro>, Vec<Vec<u8>>),
    Purge(Vec<u8>),
    Repeat(usize),
    ForEach(Vec<u8>, Vec<Vec<u8>>),
    Include(String),
    IncludeBytes {
        name: String,
        skip: usize,
        count: Option<usize>,
    },
    Leave(Leaving),
    Error(String),
    Warning(String),
}

impl Operands<'_> {
    fn text(&mut self) -> Parsed<String> {
        Ok(String::from_utf8_lossy(&self.string()?).into_owned())
    }

    fn optional_count(&mut self) -> Parsed<Option<usize>> {
        self.eat(b',')
            .then(|| {
                self.constant_in(0, i32::MAX.into())
                    .map(|count| count as usize)
            })
            .transpose()
    }

    fn leading_name(&mut self) -> Parsed<Vec<u8>> {
        let name = self.word();
        if name.is_empty() {
            return Err(self.error("expected a name"));
        }
        self.eat(b',');
        Ok(name.to_vec())
    }

    /// Parses the operands of a directive that decides what text is read, if `directive` is one.
    pub(super) fn text_directive(&mut self, directive: &[u8]) -> Parsed<Option<TextDirective>> {
        Ok(Some(match directive {
            b".macro" => TextDirective::Define(
                self.leading_name()?.to_ascii_lowercase(),
                self.parameters()?,
            ),
            b".purgem" => TextDirective::Purge(self.leading_name()?.to_ascii_lowercase()),
            b".rept" | b".rep" => TextDirective::Repeat(self.constant_in(0, i64::MAX)? as usize),
            b".irp" | b".irpc" => {
                let name = self.leading_name()?;
                let mut values = vec![self.argument().to_vec()];
                while self.peek().is_some() {
                    values.push(self.argument().to_vec());
                }
                if directive == b".irpc" && !values[0].is_empty() {
                    values = values.concat().into_iter().map(|byte| vec![byte]).collect();
                }
                TextDirective::ForEach(name, values)
            }
            b".include" => TextDirective::Include(self.text()?),
            b".incbin" => TextDirective::IncludeBytes {
                name: self.text()?,
                skip: self.optional_count()?.unwrap_or(0),
                count: self.optional_count()?,
            },
            b".exitm" => TextDirective::Leave(Leaving::Macro),
            b".end" => {
                self.take_rest();
                TextDirective::Leave(Leaving::File)
            }
            b".err" => TextDirective::Error("`.err` was reached".into()),
            b".error" => TextDirective::Error(self.text()?),
            b".warning" | b".print" => TextDirective::Warning(self.text()?),
            b".endm" => TextDirective::Error("`.endm` has no `.macro` before it".into()),
            b".endr" => TextDirective::Error("`.endr` has no `.rept` or `.irp` before it".into()),
            _ => return Ok(None),
        }))
    }
}

/// The directives that open a kind of block, and the one that closes it.
struct Block(&'static [&'static str], &'static str);

const MACRO: Block = Block(&[".macro"], ".endm");
const REPETITION: Block = Block(&[".rept", ".rep", ".irp", ".irpc"], ".endr");

impl Block {
    /// Takes the statements up to the end of the block that has just been opened.
    fn body<'a>(
        &self,
        text: Text<'a>,
        statements: &mut Statements,
        origin: Origin,
    ) -> Result<Text<'a>> {
        let Block(openers, closer) = self;
        let start = statements.position;
        let mut depth = 0usize;
        for range in statements {
            let mut rest = text.bytes[range.clone()].trim_ascii_start();
            while let [b':', after_label @ ..] = &rest[leading_word(rest).len()..] {
                rest = after_label.trim_ascii_start();
            }
            let is =
                |directive: &&str| leading_word(rest).eq_ignore_ascii_case(directive.as_bytes());
            if openers.iter().any(is) {
                depth += 1;
            } else if is(closer) {
                let Some(outer) = depth.checked_sub(1) else {
                    return Ok(text.slice(start..range.end - rest.len()));
                };
                depth = outer;
            }
        }
        Err(Error::at(origin, format!("this block has no `{closer}`")))
    }
}

impl Reader<'_> {
    pub(super) fn carry_out(
        &mut self,
        directive: TextDirective,
        text: Text,
        statements: &mut Statements,
    ) -> Result<()> {
        let origin = self.scope.chunk.origin;
        match directive {
            TextDirective::Define(name, parameters) => {
                let body = MACRO.body(text, statements, origin)?.bytes.to_vec();
                let message = format!("the macro `{}` is already defined", name.escape_ascii());
                if let Some(first) = self.macros.insert(
                    name,
                    Rc::new(Macro {
                        parameters,
                        body,
                        origin,
                    }),
                ) {
                    self.report(
                        Diagnostic::error(origin, message)
                            .note(first.origin, "it was first defined here"),
                    )?;
                }
            }
            TextDirective::Call(called, arguments) => {
                let names = called
                    .parameters
                    .iter()
                    .map(|parameter| &parameter.name[..]);
                let bindings: Vec<_> = names.zip(arguments.iter().map(Vec::as_slice)).collect();
                self.macro_calls += 1;
                let open_conditionals = self.conditionals.depth();
                self.read_substituted(&called.body, &bindings, Some(self.macro_calls - 1), origin)?;
                if self
                    .leaving
                    .take_if(|leaving| *leaving == Leaving::Macro)
                    .is_some()
                {
                    self.conditionals.close_down_to(open_conditionals);
                }
            }
            TextDirective::Purge(name) => drop(self.macros.remove(&name)),
            TextDirective::Repeat(count) => {
                let body = REPETITION.body(text, statements, origin)?;
                self.spend(count.saturating_mul(body.bytes.len() + 1), origin)?;
                (0..count).try_for_each(|_| self.read(body))?;
            }
            TextDirective::ForEach(name, values) => {
                let body = REPETITION.body(text, statements, origin)?;
                for value in &values {
                    self.read_substituted(body.bytes, &[(&name, value)], None, origin)?;
                }
            }
            TextDirective::Include(name) => {
                let file = self.find_file(&name, origin)?;
                self.spend(file.bytes().len().max(256), origin)?;
                self.read_file(&file)?;
            }
            TextDirective::IncludeBytes { name, skip, count } => {
                let file = self.find_file(&name, origin)?;
                let bytes = file
                    .raw_bytes()
                    .get(skip..)
                    .and_then(|rest| rest.get(..count.unwrap_or(rest.len())));
                let bytes =
                    bytes.ok_or_else(|| Error::at(origin, format!("`{name}` is not that long")))?;
                if self.scope.chunk.bytes.len() + bytes.len()
                    > crate::layout::MAX_FILE_CONTENTS as usize
                {
                    return Err(Error::at(
                        origin,
                        "the data of one file is limited to 1 GiB",
                    ));
                }
                self.scope.chunk.bytes(bytes);
            }
            TextDirective::Leave(Leaving::Macro) if self.open_macros == 0 => {
                self.report(Diagnostic::error(origin, "`.exitm` is outside any macro"))?;
            }
            TextDirective::Leave(leaving) => self.leaving = Some(leaving),
            TextDirective::Error(message) => self.report(Diagnostic::error(origin, message))?,
            TextDirective::Warning(message) => {
                self.spend(1 << 16, origin)?;
                self.cx.report(Diagnostic::warning(origin, message));
            }
        }
        Ok(())
    }

    fn read_substituted(
        &mut self,
        body: &[u8],
        bindings: &[(&[u8], &[u8])],
        serial: Option<u64>,
        origin: Origin,
    ) -> Result<()> {
        let text = substitute(body, bindings, serial, self.generated_bytes_left);
        self.spend(
            text.as_ref()
                .map_or(usize::MAX, |text| text.len().max(body.len()) + 1),
            origin,
        )?;
        let is_macro = usize::from(serial.is_some());
        self.open_macros += is_macro;
        self.read(Text::generated(&text.unwrap_or_default(), origin))?;
        self.open_macros -= is_macro;
        Ok(())
    }

    /// Looks beside the including file, in the include folders, and in the working directory.
    fn find_file(&self, name: &str, origin: Origin) -> Result<Arc<SourceFile>> {
        let including = self
            .cx
            .sources()
            .place(origin)
            .map(|place| PathBuf::from(&*place.file));
        let beside = including.as_deref().and_then(Path::parent);
        let mut folders = beside
            .into_iter()
            .chain(self.include_folders.iter().map(PathBuf::as_path));
        let found = folders.find_map(|folder| self.cx.read_file(&folder.join(name)).ok());
        let found = found.map_or_else(|| self.cx.read_file(Path::new(name)), Ok);
        found.map_err(|why| Error::at(origin, format!("cannot read `{name}`: {why}")))
    }
}
