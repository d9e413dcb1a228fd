//! RARS's substitutions: `.eqv`, `.include` and `.macro`.
//!
//! `.eqv` and `.include` act as the text is read, and so also within the definition of a macro.
//! Each argument of a macro is one token. A use means the latest macro with that name and as many.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use callpipe_core::{Context, Diagnostic, Error, ExpansionWriter, Origin, Result, SourceFile};
use rustc_hash::{FxHashMap, FxHashSet};

use super::imports::{Definitions, identity, open};
use super::lex::{self, Line, Token, split_labels};
use super::{Budget, Source, Unit, recover};

/// How deeply macros, and included files, may nest.
const MAX_DEPTH: usize = 200;

struct Macro {
    name: Token,
    parameters: Line,
    body: Vec<Line>,
    /// The labels of the body, which each use gets its own copies of.
    labels: FxHashSet<Rc<str>>,
}

struct Reader<'a> {
    cx: &'a Context<'a>,
    budget: &'a mut Budget,
    origins: ExpansionWriter<'a>,
    definitions: Definitions,
    macros: FxHashMap<Rc<str>, Vec<Rc<Macro>>>,
    /// The macro whose `.end_macro` is still to come.
    open: Option<Macro>,
    uses: usize,
    included: FxHashSet<PathBuf>,
    lines: Vec<Line>,
}

/// A unit for each of the given files.
pub(super) fn read(sources: &[Source], cx: &Context) -> Result<Vec<Unit>> {
    let mut budget = Budget::default();
    let read_unit = |Source(file): &Source| {
        let mut reader = Reader {
            cx,
            budget: &mut budget,
            origins: cx.sources().expansion_writer(),
            definitions: Definitions::default(),
            macros: FxHashMap::default(),
            open: None,
            uses: 0,
            included: FxHashSet::from_iter([identity(file)]),
            lines: Vec::new(),
        };
        reader.file(file, 0)?;
        if let Some(open) = reader.open {
            return Err(open.name.error("this macro has no `.end_macro`"));
        }
        let (file, lines) = (file.clone(), reader.lines);
        Ok(Unit { file, lines })
    };
    sources.iter().map(read_unit).collect()
}

/// The tokens, without a pair of parentheses around them all.
fn unwrapped(tokens: &[Token]) -> &[Token] {
    match tokens {
        [open, inside @ .., close] if open.is("(") && close.is(")") => inside,
        _ => tokens,
    }
}

impl Reader<'_> {
    fn file(&mut self, file: &SourceFile, depth: usize) -> Result<()> {
        for (text, origin) in lex::lines(file) {
            let line = lex::tokens(text, origin);
            let result = line.and_then(|(line, _)| self.line(&line, file, depth));
            recover(result, self.cx)?;
        }
        Ok(())
    }

    fn line(&mut self, line: &[Token], file: &SourceFile, depth: usize) -> Result<()> {
        let (labels, statement) = split_labels(line);
        let directive = statement.first().map(|it| it.text.to_ascii_lowercase());
        let Some(directive @ (".eqv" | ".include" | ".macro" | ".end_macro")) =
            directive.as_deref()
        else {
            let line = self.substitute(line)?;
            return self.add(line);
        };
        self.add(labels.as_flattened().to_vec())?;
        let wrong = |message: &str| Err(statement[0].error(format!("`{directive}` {message}")));
        match (directive, &statement[1..]) {
            (".eqv", [name, body @ ..]) if name.is_word() && !body.is_empty() => {
                let body = self.substitute(body)?;
                self.definitions.0.insert(name.text.clone(), body);
            }
            (".eqv", _) => return wrong("takes a name and the text that it stands for"),
            (".include", _) if depth == MAX_DEPTH => return wrong("is nested too deeply"),
            (".include", [name]) if name.text.starts_with('"') => {
                let path = Path::new(file.name()).with_file_name(name.text.trim_matches('"'));
                let included = open(&path, name, self.cx)?;
                if !self.included.insert(identity(&included)) {
                    return Err(name.error("this file is already part of the program"));
                }
                self.file(&included, depth + 1)?;
            }
            (".include", _) => return wrong("takes the name of a file, in double quotes"),
            (".macro", _) if self.open.is_some() => return wrong("cannot be within a macro"),
            (".macro", [name, parameters @ ..]) if name.is_word() => {
                self.open = Some(Macro {
                    name: name.clone(),
                    parameters: unwrapped(parameters).to_vec(),
                    body: Vec::new(),
                    labels: FxHashSet::default(),
                });
                let is_wrong = |it: &&Token| !it.text.starts_with(['%', '$']);
                if let Some(parameter) = unwrapped(parameters).iter().find(is_wrong) {
                    return Err(parameter.error("the name of a parameter starts with `%`"));
                }
            }
            (".macro", _) => return wrong("needs a name"),
            _ => match self.open.take() {
                Some(done) => {
                    let name = done.name.text.clone();
                    self.macros.entry(name).or_default().push(done.into());
                }
                None => return wrong("has no `.macro`"),
            },
        }
        Ok(())
    }

    /// In RARS a sign ends a name, so what follows one is replaced too.
    fn substitute(&mut self, line: &[Token]) -> Result<Line> {
        let mut result = Line::new();
        for token in line {
            let (signed, name) = token.split_after_sign().unwrap_or(("", &token.text));
            let Some(body) = self.definitions.0.get(name) else {
                result.push(token.clone());
                continue;
            };
            self.budget.spend(body.len(), token.origin, self.cx)?;
            let first = result.len();
            result.extend(body.iter().map(|part| part.at(token.origin)));
            result[first].text = format!("{signed}{}", body[0].text).into();
        }
        Ok(result)
    }

    /// Adds a line to the open macro, or else to the unit.
    fn add(&mut self, line: Line) -> Result<()> {
        let Some(open) = &mut self.open else {
            return self.expand(line, 0);
        };
        let labels = split_labels(&line).0.iter().map(|[name, _]| &name.text);
        let is_name = |text: &&Rc<str>| !text.starts_with(|first: char| first.is_ascii_digit());
        open.labels.extend(labels.filter(is_name).cloned());
        open.body.push(line);
        Ok(())
    }

    fn expand(&mut self, line: Line, depth: usize) -> Result<()> {
        let (labels, statement) = split_labels(&line);
        let Some((called, arguments)) = self.macro_of(statement) else {
            self.lines.push(line);
            return Ok(());
        };
        let call = statement[0].origin;
        if depth == MAX_DEPTH {
            let message = format!("macros nest more than {MAX_DEPTH} deep; one may use itself");
            self.cx
                .report(Diagnostic::error(called.name.origin, message));
            return Err(Error::reported());
        }
        self.lines.push(labels.as_flattened().to_vec());
        let suffix = self.uses;
        self.uses += 1;
        for written in &called.body {
            self.budget.spend(written.len() + 1, call, self.cx)?;
            let line = (written.iter())
                .map(|token| self.instantiate(token, &called, arguments, suffix, call))
                .collect();
            self.expand(line, depth + 1)?;
        }
        Ok(())
    }

    /// The macro that a statement uses, and its arguments.
    fn macro_of<'t>(&self, statement: &'t [Token]) -> Option<(Rc<Macro>, &'t [Token])> {
        let (name, arguments) = statement.split_first()?;
        let (mut named, arguments) = (self.macros.get(&name.text)?.iter(), unwrapped(arguments));
        let found = named.rfind(|it| it.parameters.len() == arguments.len())?;
        Some((found.clone(), arguments))
    }

    fn instantiate(
        &mut self,
        token: &Token,
        called: &Macro,
        arguments: &[Token],
        suffix: usize,
        call: Origin,
    ) -> Token {
        let mut parameters = called.parameters.iter();
        let (signed, name) = token.split_after_sign().unwrap_or(("", &token.text));
        let text = match parameters.position(|parameter| parameter.is(name)) {
            Some(index) => format!("{signed}{}", arguments[index].text).into(),
            None if called.labels.contains(&token.text) => {
                format!("{}_M{suffix}", token.text).into()
            }
            None => token.text.clone(),
        };
        let origin = self.origins.expand(token.origin, call);
        Token { text, origin }
    }
}
