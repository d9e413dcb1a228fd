//! Suites: folders of programs, each with the behaviour that is expected of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use callpipe_core::{
    Diagnostic, Error, FileFormat, Guest, Origin, Pipeline, Result, Sources, Target,
};
use callpipe_driver::gnu::ProgramFlags;
use serde::Deserialize;
use tempfile::TempDir;
use toml::Spanned;

use crate::behaviour::{Aspect, ExpectedOutput};
use crate::training::Training;
use crate::{Shard, cannot, strays};

pub(crate) const DESCRIPTION: &str = "program.toml";

/// The kinds of file that are only ever parts of a program.
const PARTS: [&str; 2] = ["object", "archive"];

/// A program, and what it should do.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The name of its folder, or of its file without the ending.
    pub name: String,
    /// What goes into the pipeline.
    pub files: Vec<PathBuf>,
    pub(crate) flags: ProgramFlags,
    pub(crate) arguments: Vec<String>,
    pub(crate) input: Vec<u8>,
    /// The folder of which it gets a copy to run in.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) expected_output: Option<ExpectedOutput>,
    /// The file that that came from.
    pub(crate) expected_file: Option<PathBuf>,
    pub(crate) exit_code: u8,
    pub(crate) may_vary: Vec<Aspect>,
    pub(crate) rejected: bool,
    pub(crate) training: Option<Training>,
}

impl Program {
    /// A program of which only the files are known.
    pub fn of_files(files: Vec<PathBuf>) -> Self {
        Self {
            files,
            ..Self::default()
        }
    }

    /// `pipeline` with this program's flags.
    pub fn configured(&self, pipeline: &Pipeline, target: &Target) -> Result<Pipeline> {
        let mut pipeline = pipeline.clone();
        self.flags.apply(&mut pipeline, target)?;
        Ok(pipeline)
    }

    /// Gives `guest` this program's arguments, input and folder. One that has no folder gets an
    /// empty one, which lasts as long as the result.
    pub fn set_up(&self, guest: &mut Guest) -> io::Result<Option<TempDir>> {
        let empty = self.folder.is_none().then(tempfile::tempdir).transpose()?;
        guest.arguments = self.arguments.iter().map(Into::into).collect();
        guest.input = Some(self.input.clone());
        guest.working_directory = empty
            .as_ref()
            .map(|empty| empty.path().into())
            .or_else(|| self.folder.clone());
        Ok(empty)
    }

    /// Whether the suite asks more of it than to exit with 0.
    pub(crate) fn has_expectation(&self) -> bool {
        self.exit_code != 0 || (self.expected_output.as_ref()).is_some_and(|it| !it.is_empty())
    }

    /// The same, expecting the output in the first of `paths` that exists.
    fn expecting(mut self, paths: [PathBuf; 2], sources: &Sources) -> Result<Self> {
        for path in paths {
            match sources.read(&path, false) {
                Ok(file) => self.expected_output = Some(ExpectedOutput::of(&file)),
                Err(why) if why.kind() == io::ErrorKind::NotFound => continue,
                Err(why) => return Err(cannot("read", &path, why)),
            }
            self.expected_file = Some(path);
            break;
        }
        Ok(self)
    }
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
    exit_code: Option<u8>,
    #[serde(default)]
    may_vary: Vec<Spanned<Aspect>>,
    #[serde(default)]
    rejected: bool,
    training: Option<TrainingDescription>,
}

/// Its table `[training]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TrainingDescription {
    #[serde(default)]
    arguments: Vec<String>,
    stdin: Option<Spanned<String>>,
}

/// Programs, sorted by name.
#[derive(Clone, Debug)]
pub struct Suite {
    /// The programs.
    pub programs: Vec<Program>,
    /// The subfolders that hold further programs, which are not part of it.
    pub left_out: Vec<PathBuf>,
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
                let program = Program {
                    name: path
                        .file_stem()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into(),
                    files: vec![path.clone()],
                    ..Program::default()
                };
                let expected = [
                    path.with_added_extension("expected"),
                    path.with_extension("expected"),
                ];
                programs.push(program.expecting(expected, sources)?);
            }
        }
        if programs.is_empty() {
            let message = format!("there are no programs in `{}`", folder.display());
            let help = "a program is a source file, or a subfolder with a `program.toml`";
            return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
        }
        let left_out = strays::check(&entries, &programs)?;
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
        Ok(Self { programs, left_out })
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
            ..self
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

pub(crate) fn is_source(path: &Path) -> bool {
    path.is_file() && FileFormat::of_path(path).is_some_and(|format| !PARTS.contains(&format.kind))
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
    let read_input = |name: &Option<Spanned<String>>| -> Result<Vec<u8>> {
        let input = name.as_ref().map(open).transpose()?;
        Ok(input.map_or_else(Vec::new, |input| input.raw_bytes().into()))
    };
    let training = match description.training {
        Some(TrainingDescription { arguments, stdin }) => Some(Training {
            arguments,
            input: read_input(&stdin)?,
        }),
        None => None,
    };
    let words = Vec::from_iter(description.flags.iter().map(|it| it.get_ref().as_str()));
    let flags = ProgramFlags::new(&words, folder).map_err(|(index, error)| {
        let message = error.into_diagnostic().map(|it| it.message);
        Error::at(
            file.origin(description.flags[index].span().start),
            message.unwrap_or_default(),
        )
    })?;
    let program = Program {
        name: name.to_string_lossy().into(),
        files,
        flags,
        arguments: description.arguments,
        input: read_input(&description.stdin)?,
        training,
        folder: Some(folder.into()),
        exit_code: description.exit_code.unwrap_or(0),
        may_vary: description
            .may_vary
            .iter()
            .map(|it| *it.get_ref())
            .collect(),
        rejected: description.rejected,
        ..Program::default()
    };
    let program = program.expecting(expected, sources)?;
    for aspect in &description.may_vary {
        let fixer = match aspect.get_ref() {
            Aspect::Stdout if program.expected_output.is_some() => "a `.expected` file",
            Aspect::ExitCode if description.exit_code.is_some() => "`exit_code`",
            _ => continue,
        };
        let message = format!("this cannot vary, since {fixer} fixes it");
        return Err(Error::at(file.origin(aspect.span().start), message));
    }
    Ok(program)
}
