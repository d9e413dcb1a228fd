//! `#include`: the search for a header, and the stack of open files (C17 6.10.2).
//!
//! Most headers are wrapped in `#ifndef GUARD … #endif`. Once that is seen, including the header
//! again while `GUARD` is defined does not even open it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::{Context, Diagnostic, Origin, SourceFile};
use rustc_hash::FxHashMap;

use super::scanner::{Scanner, replace_lone_returns, replace_trigraphs};
use super::{PreprocessOptions, Preprocessor};
use crate::headers;
use crate::report::{Fallible, fail};
use crate::symbol::Symbol;
use crate::token::{Token, TokenKind};

/// The folders that hold the C library's headers. A library crate provides this as a
/// [`Service`](callpipe_core::Service); they are searched after the compiler's own headers.
pub struct SystemIncludes(pub Vec<PathBuf>);

/// gcc's limit too.
const MAX_INCLUDE_DEPTH: usize = 200;
/// Headers that include each other twice can make exponential work within that depth.
const MAX_INCLUDED_BYTES: usize = 1 << 30;
/// What opening a file counts as, so that tiny files meet the limit quickly too.
const BYTES_PER_INCLUDE: usize = 1024;

struct Folder {
    path: PathBuf,
    is_system: bool,
}

pub(super) struct Includes {
    folders: Vec<Folder>,
    /// How many of the first folders serve only names in quotes.
    for_quotes: usize,
    /// The outcome of each probe, by path and whether it counts as the system's.
    probed: FxHashMap<(PathBuf, bool), Option<Arc<SourceFile>>>,
    /// The guard macro of each file that has one, by the file's first origin.
    pub guards: FxHashMap<Origin, Symbol>,
    /// The files that said `#pragma once`, by their lengths.
    once: FxHashMap<usize, Vec<Arc<SourceFile>>>,
    included_bytes: usize,
}

impl Includes {
    pub fn new(options: &PreprocessOptions, cx: &Context) -> Self {
        let mut system = options.system_include.clone();
        if options.compiler_includes {
            let platform = cx.target().optional_service::<callpipe_ir::Platform>();
            system.push(headers::FOLDER.into());
            system.extend(platform.and_then(|it| Some(it.extensions?.include_folder().into())));
        }
        if let Some(library) = cx
            .target()
            .optional_service::<SystemIncludes>()
            .filter(|_| options.standard_includes)
        {
            system.extend(library.0.iter().cloned());
        }
        system.extend(options.include_after.iter().cloned());
        // As in gcc, naming a system folder with `-I` does not move it.
        let user = options
            .include
            .iter()
            .filter(|path| !system.contains(path))
            .map(|path| (path, false));
        let mut folders: Vec<Folder> = Vec::new();
        for (path, is_system) in user.chain(system.iter().map(|path| (path, true))) {
            if folders.iter().all(|folder| folder.path != *path) {
                folders.push(Folder {
                    path: path.clone(),
                    is_system,
                });
            }
        }
        let for_quotes = options.quote_include.iter().map(|path| Folder {
            path: path.clone(),
            is_system: false,
        });
        folders.splice(..0, for_quotes);
        Self {
            folders,
            for_quotes: options.quote_include.len(),
            probed: FxHashMap::default(),
            guards: FxHashMap::default(),
            once: FxHashMap::default(),
            included_bytes: 0,
        }
    }

    pub fn say_once(&mut self, file: Arc<SourceFile>) {
        self.once.entry(file.bytes().len()).or_default().push(file);
    }

    fn has_said_once(&self, file: &SourceFile) -> bool {
        let mut candidates = self.once.get(&file.bytes().len()).into_iter().flatten();
        candidates.any(|seen| is_same_file(seen, file))
    }
}

/// What is known of a file while it is being read.
#[derive(Clone, Copy, Default)]
pub(super) struct OpenFile {
    /// Where `#include_next` starts to search.
    next_folder: usize,
    /// How many conditionals were open when it was entered.
    pub outer_conditionals: usize,
    /// Where a guard would have to be.
    pub first_token: Origin,
}

pub(super) struct HeaderName {
    name: String,
    is_quoted: bool,
    origin: Origin,
}

impl Preprocessor<'_> {
    /// Reads the operand of `#include` or `__has_include`, replacing macros if it needs that.
    pub(super) fn header_name(&mut self) -> Fallible<HeaderName> {
        let is_in_file = self.pending.is_empty() && self.scanner.skip_blanks();
        let mut origin = self.scanner.origin();
        let text = match is_in_file.then(|| self.scanner.header_name()).flatten() {
            Some(text) => text,
            None => {
                let first = self.next_expanded()?;
                origin = first.origin;
                let mut tokens = vec![first];
                while first.kind == TokenKind::Less
                    && !matches!(
                        tokens[tokens.len() - 1].kind,
                        TokenKind::Greater | TokenKind::End
                    )
                {
                    // As in gcc, the space before a macro is no part of the name.
                    let mut next = self.next_unexpanded();
                    let is_macro = next.kind == TokenKind::Identifier
                        && self.macros.find(next.symbol()).is_some();
                    if is_macro || next.kind == TokenKind::Greater {
                        next.flags &= !Token::LAYOUT;
                    }
                    self.push_back(next);
                    tokens.push(self.next_expanded()?);
                }
                self.spell(&tokens, false)
            }
        };
        match &text[..] {
            [b'"', name @ .., b'"'] | [b'<', name @ .., b'>'] if !name.is_empty() => {
                Ok(HeaderName {
                    name: String::from_utf8_lossy(name).into_owned(),
                    is_quoted: text[0] == b'"',
                    origin,
                })
            }
            _ => fail(
                origin,
                "expected a header's name, such as <stdio.h> or \"list.h\"",
            ),
        }
    }

    /// Finds a header, and the folder after the one that holds it.
    pub(super) fn find_header(
        &mut self,
        header: &HeaderName,
        next: bool,
    ) -> Fallible<Option<(Arc<SourceFile>, usize)>> {
        self.search(header, next, Self::probe)
    }

    /// Finds a file for `#embed`, whose bytes stay as they are.
    pub(super) fn find_resource(&mut self, name: &HeaderName) -> Fallible<Option<Arc<SourceFile>>> {
        let found = self.search(name, false, |this, path, is_system, name| {
            this.open(&path, is_system, name)
        })?;
        Ok(found.map(|(file, _)| file))
    }

    fn search(
        &mut self,
        header: &HeaderName,
        next: bool,
        probe: impl Fn(&mut Self, PathBuf, bool, &HeaderName) -> Fallible<Option<Arc<SourceFile>>>,
    ) -> Fallible<Option<(Arc<SourceFile>, usize)>> {
        let is_absolute = Path::new(&header.name).is_absolute();
        if is_absolute || header.is_quoted && !next {
            let current = &self.scanner.file;
            let beside = Path::new(current.name())
                .parent()
                .unwrap_or(Path::new(""))
                .join(&header.name);
            let is_system = current.is_system() && !is_absolute;
            if let Some(file) = probe(self, beside, is_system, header)? {
                return Ok(Some((file, self.file.next_folder)));
            }
        }
        let first = if header.is_quoted {
            0
        } else {
            self.includes.for_quotes
        };
        let first = first.max(if next { self.file.next_folder } else { 0 });
        for index in first..self.includes.folders.len() {
            let folder = &self.includes.folders[index];
            let (path, is_system) = (folder.path.join(&header.name), folder.is_system);
            if let Some(file) = probe(self, path, is_system, header)? {
                return Ok(Some((file, index + 1)));
            }
        }
        Ok(None)
    }

    fn probe(
        &mut self,
        path: PathBuf,
        is_system: bool,
        header: &HeaderName,
    ) -> Fallible<Option<Arc<SourceFile>>> {
        let key = (path, is_system);
        if let Some(known) = self.includes.probed.get(&key) {
            return Ok(known.clone());
        }
        let found = self.open(&key.0, is_system, header)?;
        let found = found.map(|file| self.normalised(file)).transpose()?;
        self.includes.probed.insert(key, found.clone());
        Ok(found)
    }

    fn open(
        &mut self,
        path: &Path,
        is_system: bool,
        header: &HeaderName,
    ) -> Fallible<Option<Arc<SourceFile>>> {
        let read = match is_system {
            true => self.cx.read_system_file(path),
            false => self.cx.read_file(path),
        };
        match read.as_ref().map_err(|error| (error.kind(), error)) {
            Ok(file) => Ok(Some(file.clone())),
            Err((ErrorKind::NotFound | ErrorKind::IsADirectory | ErrorKind::NotADirectory, _)) => {
                Ok(None)
            }
            Err((_, error)) => {
                self.reporter.stop();
                fail(
                    header.origin,
                    format!("cannot read `{}`: {error}", path.display()),
                )
            }
        }
    }

    /// The file after phase 1 of C17 5.1.1.2, which leaves nearly every file as it is.
    pub(super) fn normalised(&mut self, file: Arc<SourceFile>) -> Fallible<Arc<SourceFile>> {
        let has_trigraphs = !self.options.std.is_gnu() && !self.options.std.is_c23();
        let lines = replace_lone_returns(file.bytes());
        match has_trigraphs
            .then(|| replace_trigraphs(lines.as_deref().unwrap_or(file.bytes())))
            .flatten()
            .or(lines)
        {
            Some(text) => self.add_source(file.name(), text, file.is_system()),
            None => Ok(file),
        }
    }

    pub(super) fn include(&mut self, next: bool) -> Fallible<()> {
        let header = self.header_name()?;
        self.expect_line_end("include");
        self.end_directive();
        let Some((file, next_folder)) = self.find_header(&header, next)? else {
            // Whatever the header declares would be missed, so further errors would only mislead.
            self.reporter.stop();
            let error = Diagnostic::error(
                header.origin,
                format!("cannot find the header `{}`", header.name),
            );
            return Err(error
                .suggest(&header.name, headers::standard_names())
                .into());
        };
        let is_guarded = self
            .includes
            .guards
            .get(&file.origin(0))
            .is_some_and(|&guard| self.macros.find(guard).is_some());
        if is_guarded || self.includes.has_said_once(&file) {
            return Ok(());
        }
        self.includes.included_bytes += file.bytes().len() + BYTES_PER_INCLUDE;
        if self.suspended.len() >= MAX_INCLUDE_DEPTH {
            self.reporter.stop();
            let error = Diagnostic::error(
                header.origin,
                format!("`#include` is nested more than {MAX_INCLUDE_DEPTH} deep"),
            );
            return Err(error
                .help(
                    "a header that includes itself, even by way of others, needs an include guard",
                )
                .into());
        }
        if self.includes.included_bytes > MAX_INCLUDED_BYTES {
            self.reporter.stop();
            return fail(
                header.origin,
                "the included text grows past the limit of 1 GiB or a million files",
            );
        }
        self.enter_file(file, next_folder);
        Ok(())
    }

    pub(super) fn enter_file(&mut self, file: Arc<SourceFile>, next_folder: usize) {
        let mut scanner = Scanner::new(file, self.lexicon);
        scanner.skip_blanks();
        let open = OpenFile {
            next_folder,
            outer_conditionals: self.conditionals.len(),
            first_token: scanner.origin(),
        };
        self.suspended.push((
            std::mem::replace(&mut self.scanner, scanner),
            std::mem::replace(&mut self.file, open),
        ));
    }

    /// Closes the current file. Returns false if it was the last.
    pub(super) fn leave_file(&mut self) -> bool {
        if let Some(origin) = self.scanner.unclosed_comment {
            self.reporter.error(Diagnostic::error(
                origin,
                "this comment is never closed with `*/`",
            ));
        }
        for conditional in self.conditionals.split_off(self.file.outer_conditionals) {
            self.reporter.error(Diagnostic::error(
                conditional.origin,
                "this conditional lacks its `#endif`",
            ));
        }
        self.suspended
            .pop()
            .map(|outer| (self.scanner, self.file) = outer)
            .is_some()
    }
}

/// Two paths may lead to one file, and two files may hold the same text.
fn is_same_file(one: &SourceFile, other: &SourceFile) -> bool {
    one.name() == other.name()
        || one.bytes() == other.bytes()
            // A file that is built into callpipe has no place on disk.
            && same_file::is_same_file(one.name(), other.name()).unwrap_or(false)
}
