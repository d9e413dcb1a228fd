//! Finds the files that `-l` and linker scripts name.
//!
//! A library need not be one: glibc's `libc.so` is a short script that lists the real files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::{Diagnostic, Error, Origin, Result, SourceFile, Sources};

use crate::script::{Word, Words};

/// Scripts may name others, and so one another.
const MAX_SCRIPTS: usize = 100;

/// Where and how to look.
pub struct Search<'a> {
    /// The folders of `-L`.
    pub folders: &'a [PathBuf],
    /// Where a script's absolute paths are tried first.
    pub sysroot: Option<&'a Path>,
    /// Whether to pass over shared libraries.
    pub is_static: bool,
    /// What reads the files.
    pub sources: &'a Sources,
}

/// A file to link.
pub struct Found {
    /// An object, an archive or a shared object, by its first bytes.
    pub file: Arc<SourceFile>,
    /// Whether a script said `AS_NEEDED` of it.
    pub is_as_needed: bool,
}

impl Search<'_> {
    fn file_names(&self, library: &str) -> Vec<String> {
        let endings = if self.is_static {
            &["a"][..]
        } else {
            &["so", "a"]
        };
        match library.strip_prefix(':') {
            Some(name) => vec![name.into()],
            None => endings
                .iter()
                .map(|ending| format!("lib{library}.{ending}"))
                .collect(),
        }
    }

    /// The file that `-lNAME` means, in the first folder that has one.
    pub fn library(&self, name: &str) -> Option<PathBuf> {
        let names = self.file_names(name);
        self.folders
            .iter()
            .flat_map(|folder| names.iter().map(|name| folder.join(name)))
            .find(|path| path.is_file())
    }

    /// The error for a library that is in no folder.
    pub fn missing(&self, name: &str) -> Error {
        let names = self.file_names(name).join("` or `");
        Diagnostic::error(
            Origin::NONE,
            format!("cannot find `{names}` for `-l{name}`"),
        )
        .help("name its folder with `-L`")
        .into()
    }

    /// The file at `path`, or if that is a script, the files that it names.
    pub fn open(&self, path: &Path) -> Result<Vec<Found>> {
        let (mut found, mut pending, mut scripts) = (Vec::new(), vec![(path.to_owned(), false)], 0);
        while let Some((path, is_as_needed)) = pending.pop() {
            let problem = |why: &dyn std::fmt::Display| {
                Error::new(format!("cannot read `{}`: {why}", path.display()))
            };
            let file = self
                .sources
                .read(&path, false)
                .map_err(|why| problem(&why))?;
            if file.bytes().starts_with(&object::elf::ELFMAG) || file.bytes().starts_with(b"!<") {
                found.push(Found { file, is_as_needed });
                continue;
            }
            scripts += 1;
            if file.bytes().is_empty() || file.bytes().contains(&0) {
                return Err(problem(
                    &"it is not an object, a library or a linker script",
                ));
            } else if scripts > MAX_SCRIPTS {
                return Err(problem(&format!(
                    "it leads to more than {MAX_SCRIPTS} linker scripts"
                )));
            }
            for (word, says_as_needed) in listed_files(&file)?.into_iter().rev() {
                pending.push((self.listed(word, &path)?, is_as_needed || says_as_needed));
            }
        }
        Ok(found)
    }

    /// The file that a word of a script means.
    fn listed(&self, word: Word, script: &Path) -> Result<PathBuf> {
        let found = match word.text.strip_prefix("-l") {
            Some(name) => self.library(name),
            // A cross toolchain's scripts hold paths of the host, so those are tried too.
            None if word.text.starts_with('/') => {
                let in_sysroot = self.sysroot.map(|root| root.join(&word.text[1..]));
                in_sysroot
                    .into_iter()
                    .chain([word.text.into()])
                    .find(|path| path.is_file())
            }
            None => [script.with_file_name(word.text), word.text.into()]
                .into_iter()
                .find(|path| path.is_file())
                .or_else(|| self.library(&format!(":{}", word.text))),
        };
        found.ok_or_else(|| Error::at(word.origin, format!("cannot find `{}`", word.text)))
    }
}

/// The files of a script's `INPUT` and `GROUP` commands, each with whether it is in `AS_NEEDED`.
fn listed_files(script: &SourceFile) -> Result<Vec<(Word<'_>, bool)>> {
    let (mut words, mut files) = (Words::of(script, b"(),;")?, Vec::new());
    while !words.is_empty() {
        let command = words.name()?;
        let lists_files = match command.text {
            "INPUT" | "GROUP" => true,
            // Each file is checked against the target anyway.
            "OUTPUT_FORMAT" | "OUTPUT_ARCH" => false,
            other => {
                let message = format!("`{other}` is not supported in a linker script");
                let help =
                    "a script among the inputs may only name files; give any other with `-T`";
                return Err(Diagnostic::error(command.origin, message).help(help).into());
            }
        };
        words.expect("(")?;
        let mut depth = 1_usize;
        while depth > 0 {
            if words.eat(")") {
                depth -= 1;
            } else if words.eat("AS_NEEDED") {
                words.expect("(")?;
                depth += 1;
            } else if !words.eat(",") {
                let name = words.name()?;
                files.extend(lists_files.then_some((name, depth > 1)));
            }
        }
        words.eat(";");
    }
    Ok(files)
}
