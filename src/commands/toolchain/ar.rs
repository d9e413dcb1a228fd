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

The modifier v names each member that is touched. The modifiers c, s, u and D are accepted.";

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
        .find(|&letter| !"-rqdtxpscuvD".contains(letter))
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
    operate(
        operation,
        Path::new(&archive),
        &files,
        letters.contains('v'),
    )?;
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
            _ => operate('s', Path::new(&word), &[], false)?,
        }
        has_archive = true;
    }
    has_archive
        .then_some(0)
        .ok_or_else(|| Failure::usage(Error::new("`ranlib` needs an archive")))
}

fn read(path: &Path, sources: &Sources) -> Result<Arc<SourceFile>> {
    let file = sources.read(path, false);
    file.map_err(|why| Error::new(format!("cannot read `{}`: {why}", path.display())))
}

/// Folders are dropped, so extracting a member can write nowhere but the working directory.
fn member_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn operate(operation: char, path: &Path, files: &[String], is_verbose: bool) -> Result<()> {
    // The archive may be replaced, but not the files that go into it.
    let (old, added) = (Sources::default(), Sources::default());
    let mut members = match operation {
        'r' | 'q' if !path.exists() => Vec::new(),
        _ => Archive::read(read(path, &old)?)?.member_files()?,
    };
    let tell = |action: char, name: &str| {
        if is_verbose {
            console::print(format!("{action} - {name}\n"))
        } else {
            Ok(())
        }
    };
    let position = |members: &[Member], file: &str| {
        let found = members
            .iter()
            .position(|(name, _)| name == member_name(file));
        found.ok_or_else(|| Error::new(format!("`{}` has no member `{file}`", path.display())))
    };
    match operation {
        'r' | 'q' => {
            // Each old member is replaced at most once, so `a/util.o` and `b/util.o` both stay.
            let mut replaceable: Vec<_> = members
                .iter()
                .map(|(name, _)| (operation == 'r').then(|| name.clone()))
                .collect();
            for file in files {
                let member = (
                    member_name(file).to_owned(),
                    read(Path::new(file), &added)?.raw_bytes().to_vec(),
                );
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
                    't' => console::print(format!("{name}\n")),
                    'p' => console::print(bytes),
                    _ => console::write_file(Path::new(member_name(name)), bytes, false, &old)
                        .and_then(|()| tell('x', name)),
                });
        }
    }
    console::write_file(path, &Archive::file_of(members)?, false, &added)
}
