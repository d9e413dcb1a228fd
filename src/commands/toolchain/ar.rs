//! `callpipe ar` and `callpipe ranlib`.
//!
//! Members are kept byte for byte and need not be objects, so no pipeline runs. An archive is
//! always written with its index, and without dates or owners.

use std::path::Path;
use std::sync::Arc;

use callpipe_core::{Error, Result, SourceFile, Sources};
use callpipe_driver::gnu::{Arguments, is_option, unsupported};
use callpipe_link::Archive;

use super::{VERSION, Words, answer};
use crate::console::{self, Failure, Status};

const HELP: &str = "Usage: callpipe ar OPERATION[MODIFIER...] ARCHIVE [FILE...]
       callpipe ranlib ARCHIVE...

  r  Replace or add members      t  List members
  q  Add members at the end      x  Extract members
  d  Delete members              p  Print members
  s  Write the index, as ranlib does

  [v]  Name each member that is touched
  [T]  Make a thin archive, which holds only the paths of its members
  [c], [s], [u], [D], [P]  Accepted
  @<FILE>  Read more words from FILE";

type Member = (String, Vec<u8>);

pub fn run(words: &Words, sources: &Arc<Sources>) -> Status {
    let mut arguments = Arguments::new(&words.words, sources)
        .map_err(Failure::usage)?
        .peekable();
    let mut letters = arguments.next().unwrap_or_default();
    while let Some(more) = arguments.next_if(|word| is_option(word)) {
        letters += &more;
    }
    match letters.as_str() {
        "--version" | "-V" => return answer(VERSION),
        "--help" | "-h" => return answer(HELP),
        _ if letters.starts_with("--") => return Err(Failure::usage(unsupported(&letters))),
        _ => {}
    }
    if let Some(letter) = letters
        .chars()
        .find(|&letter| !"-rqdtxpscuvDTP".contains(letter))
    {
        return Err(Failure::usage(unsupported(&letter.to_string())));
    }
    let operations: Vec<_> = letters
        .chars()
        .filter(|&letter| "rqdtxp".contains(letter))
        .collect();
    let (operation, archive) = match (&operations[..], arguments.next()) {
        (&[operation], Some(archive)) => (operation, archive),
        ([], Some(archive)) if letters.contains('s') => ('s', archive),
        _ => {
            return Err(Failure::usage(Error::new(
                "`ar` needs one operation and an archive, as in `ar rcs libname.a file.o`",
            )));
        }
    };
    let files: Vec<_> = arguments.collect();
    operate(operation, Path::new(&archive), &files, &letters)?;
    Ok(0)
}

pub fn ranlib(words: &Words, sources: &Arc<Sources>) -> Status {
    let mut has_archive = false;
    for word in Arguments::new(&words.words, sources).map_err(Failure::usage)? {
        match word.as_str() {
            "--version" | "-v" | "-V" => return answer(VERSION),
            "--help" | "-h" => return answer(HELP),
            "-D" => continue,
            _ if is_option(&word) => return Err(Failure::usage(unsupported(&word))),
            _ => operate('s', Path::new(&word), &[], "")?,
        }
        has_archive = true;
    }
    has_archive
        .then_some(0)
        .ok_or_else(|| Failure::usage(Error::new("`ranlib` needs an archive")))
}

pub(super) fn read(path: &Path, sources: &Sources) -> Result<Arc<SourceFile>> {
    let file = sources.read(path, false);
    file.map_err(|why| Error::new(format!("cannot read `{}`: {why}", path.display())))
}

/// Folders are dropped, so extracting a member can write nowhere but the working directory.
fn member_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// How a thin archive refers to a file.
fn path_from(archive: &Path, file: &Path) -> String {
    let folder_of = |path: &Path| path.with_file_name(".").canonicalize().ok();
    let relative = || {
        pathdiff::diff_paths(
            folder_of(file)?.join(file.file_name()?),
            folder_of(archive)?,
        )
    };
    let path = if file.is_absolute() { None } else { relative() };
    path.as_deref().unwrap_or(file).to_string_lossy().into()
}

fn operate(operation: char, path: &Path, files: &[String], modifiers: &str) -> Result<()> {
    // The archive may be replaced, but not the files that go into it.
    let (old, added) = (Sources::default(), Sources::default());
    let (mut members, is_thin) = match operation {
        'r' | 'q' if !path.exists() => (Vec::new(), modifiers.contains('T')),
        _ => {
            let archive = Archive::read(read(path, &old)?, &old)?;
            (archive.member_files()?, archive.is_thin)
        }
    };
    if is_thin && operation == 'x' || !is_thin && modifiers.contains('T') {
        let (name, not) = (path.display(), if is_thin { "" } else { " not" });
        return Err(Error::new(format!(
            "that cannot be done: `{name}` is{not} a thin archive"
        )));
    }
    let stored_name = |file: &str| match is_thin {
        true => path_from(path, Path::new(file)),
        false => member_name(file).to_owned(),
    };
    let tell = |action: char, name: &str| {
        if modifiers.contains('v') {
            console::print(format!("{action} - {name}\n"))
        } else {
            Ok(())
        }
    };
    let position = |members: &[Member], file: &str| {
        let found = members
            .iter()
            .position(|(name, _)| *name == stored_name(file));
        found.ok_or_else(|| Error::new(format!("`{}` has no member `{file}`", path.display())))
    };
    match operation {
        'r' | 'q' => {
            // Each old member is replaced at most once, so `a/util.o` and `b/util.o` both stay.
            let mut replaceable: Vec<_> = members
                .iter()
                .map(|(name, _)| (operation == 'r').then(|| name.clone()))
                .collect();
            let mut new = Vec::new();
            for file in files {
                let contents = read(Path::new(file), &added)?;
                // A thin archive cannot point into another, so it takes over that one's members.
                if is_thin && Archive::is_archive(contents.raw_bytes()) {
                    let inner = Archive::read(contents, &added)?;
                    if !inner.is_thin {
                        return Err(Error::new(format!(
                            "a thin archive cannot hold `{file}`, which is not thin"
                        )));
                    }
                    for (name, bytes) in inner.member_files()? {
                        let member = Path::new(file).with_file_name(name);
                        new.push((file, (path_from(path, &member), bytes)));
                    }
                } else {
                    new.push((file, (stored_name(file), contents.raw_bytes().to_vec())));
                }
            }
            for (file, member) in new {
                let old = replaceable
                    .iter_mut()
                    .position(|name| name.take_if(|name| *name == member.0).is_some());
                match old {
                    Some(index) => members[index] = member,
                    None => members.push(member),
                }
                tell(if old.is_some() { 'r' } else { 'a' }, file)?;
            }
        }
        'd' => {
            for file in files {
                members.remove(position(&members, file)?);
                tell('d', file)?;
            }
        }
        's' => {}
        _ => {
            let mut chosen: Vec<_> = files
                .iter()
                .map(|file| position(&members, file))
                .collect::<Result<_>>()?;
            if files.is_empty() {
                chosen.extend(0..members.len());
            }
            return chosen
                .into_iter()
                .map(|index| &members[index])
                .try_for_each(|(name, bytes)| match operation {
                    't' if is_thin => {
                        console::print(format!("{}\n", path.with_file_name(name).display()))
                    }
                    't' => console::print(format!("{name}\n")),
                    'p' => console::print(bytes),
                    _ => console::write_file(Path::new(member_name(name)), bytes, false, &old)
                        .and_then(|()| tell('x', name)),
                });
        }
    }
    console::write_file(path, &Archive::file_of(members, is_thin)?, false, &added)
}
