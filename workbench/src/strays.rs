//! Finds the files of a suite that were meant to take part in it, and would not.
//!
//! A misnamed expected file or a source in the wrong place makes a suite pass that tests less than
//! its author believes. A subfolder with several programs and nothing expected of them is taken for
//! a collection that is kept there on purpose.

use std::fs;
use std::path::{Path, PathBuf};

use callpipe_core::{Diagnostic, Error, Origin, Result};
use rustc_hash::FxHashSet;

use crate::Program;
use crate::suite::{DESCRIPTION, entries, is_source};

/// How the names of sources end, in any case, whether or not a pass takes them. Windows hides the
/// `.txt` that its editor adds.
const SOURCE_ENDINGS: [&str; 8] = [
    ".c", ".s", ".asm", ".cc", ".cpp", ".cxx", ".c.txt", ".s.txt",
];
const EXPECTED_ENDINGS: [&str; 2] = [".expected", ".expected.txt"];

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let name = name_of(path).to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

fn refusal(path: &Path, what: &str, help: &str) -> Error {
    let message = format!("`{}` {what}", path.display());
    Diagnostic::error(Origin::NONE, message).help(help).into()
}

/// Refuses the first stray among the entries of a suite's folder, or below them. Gives the
/// subfolders that are collections of their own.
pub fn check(top: &[PathBuf], programs: &[Program]) -> Result<Vec<PathBuf>> {
    let folders: FxHashSet<_> = programs.iter().flat_map(|it| &it.folder).collect();
    let read = programs
        .iter()
        .flat_map(|it| it.files.iter().chain(&it.expected_file));
    let used: FxHashSet<_> = read.filter_map(|path| path.canonicalize().ok()).collect();
    let is_used = |path: &Path| path.canonicalize().is_ok_and(|real| used.contains(&real));

    let (mut loose, mut collections) = (Vec::new(), Vec::new());
    for entry in top.iter().filter(|entry| !folders.contains(entry)) {
        let files = files_below(entry)?;
        if is_collection(&files) {
            collections.push(entry.clone());
        } else {
            loose.extend(files);
        }
    }

    let is_skipped = |path: &&PathBuf| looks_like_source(path) && !is_used(path);
    let mut skipped = Vec::from_iter(loose.iter().filter(is_skipped));
    if !skipped.is_empty() {
        let included = included_names(&used, &loose);
        skipped.retain(|path| !included.contains(&name_of(path)));
    }
    if let Some(path) = skipped.first() {
        let help = "a program is a source file that callpipe reads, or a subfolder with a \
                    `program.toml`; to leave this out, start its name or its folder's with a dot";
        return Err(refusal(
            path,
            "is part of no program, and would be skipped",
            help,
        ));
    }

    // A program's own folder may hold any data, but one that expects nothing has a misnamed file.
    for program in programs.iter().filter(|it| it.expected_file.is_none()) {
        if let Some(folder) = &program.folder {
            loose.extend(entries(folder)?);
        }
    }
    // Beside `NAME.expected`, such a file as `NAME.x86-64.expected` is a variant for other tools.
    let is_variant = |path: &Path| {
        let tagged = path.with_extension("");
        !looks_like_source(&tagged)
            && !has_ending(&tagged, &EXPECTED_ENDINGS)
            && is_used(&tagged.with_extension("expected"))
    };
    let is_stray = |path: &&PathBuf| {
        has_ending(path, &EXPECTED_ENDINGS) && !is_used(path) && !is_variant(path)
    };
    let help =
        "the output of `NAME.c`, or of the subfolder `NAME`, goes in one file `NAME.expected`";
    match loose.iter().find(is_stray) {
        Some(path) => Err(refusal(path, "is the expected output of no program", help)),
        None => Ok(collections),
    }
}

fn looks_like_source(path: &Path) -> bool {
    is_source(path) || has_ending(path, &SOURCE_ENDINGS)
}

/// `path` itself, or the files in the folder that it is.
fn files_below(path: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut work) = (Vec::new(), vec![path.to_owned()]);
    while let Some(next) = work.pop() {
        // Further down, a link to a folder could lead round in a circle.
        if next.is_dir() && (next == path || !next.is_symlink()) {
            work.extend(entries(&next)?);
        } else {
            files.push(next);
        }
    }
    files.sort();
    Ok(files)
}

fn is_collection(files: &[PathBuf]) -> bool {
    let expects =
        |path: &PathBuf| has_ending(path, &EXPECTED_ENDINGS) || path.ends_with(DESCRIPTION);
    let has_main = |path: &&PathBuf| looks_like_source(path) && text_of(path).contains("main(");
    !files.iter().any(expects) && files.iter().filter(has_main).count() > 1
}

fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

/// The last names of the paths that the programs' files, or shared ones, include.
fn included_names(used: &FxHashSet<PathBuf>, loose: &[PathBuf]) -> FxHashSet<String> {
    let shared = loose
        .iter()
        .filter(|path| is_source(path) || has_ending(path, &[".h"]));
    let mut names = FxHashSet::default();
    for text in used.iter().chain(shared).map(|path| text_of(path)) {
        let rests = text.lines().filter_map(|line| line.split_once("include"));
        let paths = rests.filter_map(|(_, rest)| rest.split(['"', '<', '>']).nth(1));
        names.extend(paths.map(|path| name_of(Path::new(path))));
    }
    names
}
