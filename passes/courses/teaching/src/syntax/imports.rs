//! Venus's substitutions: `#define`, `#undef` and `.import`.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use callpipe_core::{Context, Error, Origin, Result, SourceFile};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lex::{self, Line, Token};
use super::{Budget, ParseVenusOptions, Source, Unit, recover};

/// The words that are replaced, each by tokens that need no more replacing.
#[derive(Clone, Default)]
pub(super) struct Definitions(pub FxHashMap<Rc<str>, Line>);

impl Definitions {
    pub fn substitute(&self, line: &[Token], budget: &mut Budget, cx: &Context) -> Result<Line> {
        let mut result = Line::new();
        for token in line {
            match self.0.get(&token.text) {
                Some(body) => {
                    budget.spend(body.len(), token.origin, cx)?;
                    result.extend(body.iter().map(|part| part.at(token.origin)));
                }
                None => result.push(token.clone()),
            }
        }
        Ok(result)
    }
}

struct Reader<'a> {
    options: &'a ParseVenusOptions,
    cx: &'a Context<'a>,
    budget: Budget,
    waiting: VecDeque<Arc<SourceFile>>,
    /// A file is one unit, however many others import it and by whichever paths.
    seen: FxHashSet<PathBuf>,
}

/// The given files, and then all that they import.
pub(super) fn read(
    sources: &[Source],
    options: &ParseVenusOptions,
    cx: &Context,
) -> Result<Vec<Unit>> {
    let mut predefined = Definitions::default();
    for definition in &options.define {
        let wrong = || Error::new(format!("`{definition}` must have the form WORD=TEXT"));
        let (word, text) = definition.split_once('=').ok_or_else(wrong)?;
        let body = lex::tokens(text.as_bytes(), Origin::NONE).map_err(|_| wrong())?;
        predefined.0.insert(word.into(), body.0);
    }
    let mut reader = Reader {
        options,
        cx,
        budget: Budget::default(),
        waiting: VecDeque::new(),
        seen: FxHashSet::default(),
    };
    sources.iter().for_each(|it| reader.add(it.0.clone()));
    let mut units = Vec::new();
    while let Some(file) = reader.waiting.pop_front() {
        let (mut definitions, mut lines) = (predefined.clone(), Vec::new());
        for (text, origin) in lex::lines(&file) {
            let line = reader.line(text, origin, &mut definitions);
            let imported = line.and_then(|line| {
                let result = reader.import(lex::split_labels(&line).1, &file);
                lines.push(line);
                result
            });
            recover(imported, cx)?;
        }
        units.push(Unit { file, lines });
    }
    Ok(units)
}

/// A path that is the same for every name of a file.
pub(super) fn identity(file: &SourceFile) -> PathBuf {
    let path = Path::new(file.name());
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Reads the file that `token` names as `path`.
pub(super) fn open(path: &Path, token: &Token, cx: &Context) -> Result<Arc<SourceFile>> {
    let cannot = |why| token.error(format!("cannot read `{}`: {why}", path.display()));
    cx.read_file(path).map_err(cannot)
}

impl Reader<'_> {
    fn add(&mut self, file: Arc<SourceFile>) {
        if self.seen.insert(identity(&file)) {
            self.waiting.push_back(file);
        }
    }

    fn line(&mut self, text: &[u8], origin: Origin, definitions: &mut Definitions) -> Result<Line> {
        let (mut line, comment) = lex::tokens(text, origin)?;
        let origin = origin.advance(comment);
        let comment = &text[comment..];
        let word = comment.split(u8::is_ascii_whitespace).next();
        let word = word.unwrap_or_default();
        // To other assemblers these are comments, and one may be just that: `#define what's next`.
        let operands = || {
            lex::tokens(&comment[word.len()..], origin)
                .unwrap_or_default()
                .0
        };
        match word {
            b"#define" if line.is_empty() => {
                if let [name, body @ ..] = &operands()[..] {
                    let body = definitions.substitute(body, &mut self.budget, self.cx)?;
                    definitions.0.insert(name.text.clone(), body);
                }
            }
            b"#undef" if line.is_empty() => {
                for name in operands() {
                    definitions.0.remove(&name.text);
                }
            }
            b"#endif" if line.is_empty() && comment.trim_ascii() == word => {
                return Err(Error::at(origin, "`#if` and `#endif` are not supported"));
            }
            // Graders define a comment such as `#MALLOC_RETURN_HOOK`, to put an instruction there.
            _ => {
                let text: Rc<str> = String::from_utf8_lossy(word).into();
                if !text.is_empty() && definitions.0.contains_key(&text) {
                    line.push(Token { text, origin });
                }
            }
        }
        let (labels, rest) = lex::split_labels(&line);
        let rest = definitions.substitute(rest, &mut self.budget, self.cx)?;
        Ok([labels.as_flattened(), &rest].concat())
    }

    fn import(&mut self, statement: &[Token], importer: &SourceFile) -> Result<()> {
        let name = match statement {
            [directive, name] if directive.is(".import") => name,
            [directive, ..] if directive.is(".import") => {
                return Err(directive.error("`.import` takes the name of one file"));
            }
            _ => return Ok(()),
        };
        let path = match name.text.strip_prefix('<') {
            Some(rest) => Path::new(&self.options.import_folder).join(rest.trim_end_matches('>')),
            None => Path::new(importer.name()).with_file_name(name.text.trim_matches(['"', '\''])),
        };
        self.add(open(&path, name, self.cx)?);
        Ok(())
    }
}
