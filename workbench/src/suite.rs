//! Suites: folders of programs, each with the behaviour that is expected of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use callpipe_core::pipeline::Setting;
use callpipe_core::{Diagnostic, Error, FileFormat, Origin, Result, SourceFile, Sources};
use serde::Deserialize;
use toml::Spanned;

use crate::{Shard, cannot};

const DESCRIPTION: &str = "program.toml";

/// The kinds of file that are only ever parts of a program.
const PARTS: [&str; 2] = ["object", "archive"];

/// A program, and what it should do.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The name of its folder, or of its file without the ending.
    pub name: String,
    /// What goes into the pipeline.
    pub files: Vec<PathBuf>,
    /// Its flags, as settings of the named passes.
    pub(crate) settings: Vec<(&'static str, Setting)>,
    pub(crate) arguments: Vec<String>,
    pub(crate) input: Vec<u8>,
    /// The folder of which it gets a copy to run in.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) expected_output: Option<Vec<u8>>,
    pub(crate) exit_code: u8,
    pub(crate) rejected: bool,
}

/// A `program.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    files: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    flags: Vec<Spanned<String>>,
    #[serde(default)]
    arguments: Vec<String>,
    stdin: Option<Spanned<String>>,
    #[serde(default)]
    exit_code: u8,
    #[serde(default)]
    rejected: bool,
}

/// Programs, sorted by name.
#[derive(Clone, Debug)]
pub struct Suite {
    /// The programs.
    pub programs: Vec<Program>,
}

impl Suite {
    /// Each source file in `folder` is a program, and so is each subfolder with a `program.toml`.
    pub fn read(folder: &Path, sources: &Sources) -> Result<Self> {
        let mut programs = Vec::new();
        let entries = entries(folder)?;
        for path in &entries {
            if path.join(DESCRIPTION).is_file() {
                programs.push(read_folder(path, sources)?);
            } else if is_source(path) {
                programs.push(Program {
                    name: path
                        .file_stem()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into(),
                    files: vec![path.clone()],
                    expected_output: read_first(
                        [
                            path.with_added_extension("expected"),
                            path.with_extension("expected"),
                        ],
                        sources,
                    )?,
                    ..Program::default()
                });
            }
        }
        if programs.is_empty() {
            let message = format!("there are no programs in `{}`", folder.display());
            let help = "a program is a source file, or a subfolder with a `program.toml`";
            return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
        }
        programs.sort_by(|a, b| a.name.cmp(&b.name));
        // `sum.c` and `sum.s` keep their endings, to be told apart.
        let namesakes = programs
            .chunk_by_mut(|a, b| a.name == b.name)
            .filter(|alike| alike.len() > 1);
        for program in namesakes
            .flatten()
            .filter(|program| program.folder.is_none())
        {
            program.name = program.files[0]
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into();
        }
        Ok(Self { programs })
    }

    /// Leaves out the programs that must not build, which have nothing to measure.
    pub fn measurable(mut self) -> Result<Self> {
        self.programs.retain(|program| !program.rejected);
        if self.programs.is_empty() {
            return Err(Error::new(
                "every program of the suite is `rejected`, so there is nothing to measure",
            ));
        }
        Ok(self)
    }

    /// One shard's programs.
    pub fn share(self, shard: Shard) -> Result<Self> {
        let total = self.programs.len();
        if shard.count > total {
            return Err(Error::new(format!(
                "{total} programs cannot be split into {} shards",
                shard.count
            )));
        }
        Ok(Self {
            programs: shard.share(self.programs).collect(),
        })
    }
}

/// What `folder` holds besides hidden files, sorted.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|why| cannot("read the folder", folder, why))?;
    paths.retain(|path: &PathBuf| {
        !path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    Ok(paths)
}

fn is_source(path: &Path) -> bool {
    path.is_file() && FileFormat::of_path(path).is_some_and(|format| !PARTS.contains(&format.kind))
}

fn read_first<const N: usize>(paths: [PathBuf; N], sources: &Sources) -> Result<Option<Vec<u8>>> {
    for path in paths {
        match sources.read(&path, false) {
            Ok(file) => return Ok(Some(file.raw_bytes().into())),
            Err(why) if why.kind() == io::ErrorKind::NotFound => {}
            Err(why) => return Err(cannot("read", &path, why)),
        }
    }
    Ok(None)
}

fn read_folder(folder: &Path, sources: &Sources) -> Result<Program> {
    let path = folder.join(DESCRIPTION);
    let file = sources
        .read(&path, false)
        .map_err(|why| cannot("read", &path, why))?;
    let description: Description =
        toml::from_str(&String::from_utf8_lossy(file.bytes())).map_err(|why| {
            let offset = why
                .span()
                .map_or(0, |span| span.start.min(file.bytes().len()));
            Error::at(file.origin(offset), why.message())
        })?;
    let open = |name: &Spanned<String>| {
        let path = folder.join(name.get_ref());
        sources.read(&path, false).map_err(|why| {
            Error::at(
                file.origin(name.span().start),
                format!("cannot read `{}`: {why}", path.display()),
            )
        })
    };
    let files: Vec<PathBuf> = match &description.files {
        Some(names) => names
            .iter()
            .map(|name| Ok(open(name)?.name().into()))
            .collect::<Result<_>>()?,
        None => entries(folder)?
            .into_iter()
            .filter(|path| is_source(path))
            .collect(),
    };
    if files.is_empty() {
        return Err(Error::at(file.origin(0), "this program has no files"));
    }
    let name = folder.file_name().unwrap_or_default();
    let expected =
        [folder.join(name), folder.into()].map(|path| path.with_added_extension("expected"));
    let input = description.stdin.as_ref().map(open).transpose()?;
    Ok(Program {
        name: name.to_string_lossy().into(),
        files,
        settings: settings(&description.flags, folder, &file)?,
        arguments: description.arguments,
        input: input
            .map(|input| input.raw_bytes().into())
            .unwrap_or_default(),
        folder: Some(folder.into()),
        expected_output: read_first(expected, sources)?,
        exit_code: description.exit_code,
        rejected: description.rejected,
    })
}

/// Reads gcc's flags, whose value may be attached or the next word.
fn settings(
    flags: &[Spanned<String>],
    folder: &Path,
    file: &SourceFile,
) -> Result<Vec<(&'static str, Setting)>> {
    const FLAGS: [(&str, &str, &str); 6] = [
        ("-I", "preprocess", "include"),
        ("-D", "preprocess", "define"),
        ("-U", "preprocess", "undefine"),
        ("-std=", "preprocess", "std"),
        ("-L", "link", "search"),
        ("-l", "link", "libraries"),
    ];
    let mut settings = Vec::new();
    let mut words = flags.iter();
    while let Some(word) = words.next() {
        let (text, origin) = (word.get_ref(), file.origin(word.span().start));
        let Some(&(flag, pass, key)) = FLAGS.iter().find(|(flag, ..)| text.starts_with(flag))
        else {
            let help = "the flags here are -I, -D, -U, -L, -l and -std=";
            return Err(Diagnostic::error(origin, format!("unknown flag `{text}`"))
                .help(help)
                .into());
        };
        let value = match &text[flag.len()..] {
            "" => words
                .next()
                .ok_or_else(|| Error::at(origin, format!("`{flag}` needs a value")))?
                .get_ref(),
            attached => attached,
        };
        settings.push((
            pass,
            match flag {
                "-I" | "-L" => Setting::append(key, folder.join(value).to_string_lossy()),
                "-std=" => Setting::new(key, value),
                _ => Setting::append(key, value),
            },
        ));
    }
    Ok(settings)
}
