//! What a link starts from: the artifacts of the pipeline, and the libraries that options name.

use std::path::{Path, PathBuf};

use callpipe_asm::Object;
use callpipe_asm::object::elf_file_type;
use callpipe_core::{
    AnyArtifact, Artifact, Context, Diagnostic, Error, Joined, Name, Origin, Result,
};

use crate::{Archive, LibraryProvider, LinkOptions};

/// One input of `link`.
pub enum LinkInput {
    /// An object, which is always linked.
    Object(Object),
    /// An archive, whose members are linked only if they are needed.
    Archive(Archive),
}

impl Joined for LinkInput {
    const KINDS: &'static [&'static str] = &[Object::KIND, Archive::KIND];

    fn from_artifact(artifact: AnyArtifact) -> LinkInput {
        artifact.downcast().map_or_else(
            |other| LinkInput::Archive(other.expect()),
            LinkInput::Object,
        )
    }
}

/// A file's name without its folder and its ending.
pub(crate) fn stem(file: Name) -> String {
    Path::new(file.as_str())
        .file_stem()
        .map_or_else(|| "a".into(), |stem| stem.to_string_lossy().into_owned())
}

/// A program is named after its first file.
pub(crate) fn program_name(inputs: &[LinkInput]) -> String {
    match inputs.first() {
        Some(LinkInput::Object(object)) => stem(object.name),
        Some(LinkInput::Archive(archive)) => stem(archive.name),
        None => "a".into(),
    }
}

/// Adds what the options name, and opens up the archives that are wanted whole.
pub(crate) fn complete(
    given: Vec<LinkInput>,
    options: &LinkOptions,
    embedded: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Vec<LinkInput>> {
    let start_files = read_objects(&options.start_files, cx)?;
    let mut inputs: Vec<_> = start_files.into_iter().map(LinkInput::Object).collect();
    let mut whole: Vec<_> = options
        .whole_archives
        .iter()
        .map(|name| Name::new(name))
        .collect();
    for input in given {
        match input {
            // An archive that is given again has nothing more to add.
            LinkInput::Archive(archive) if whole.contains(&archive.name) => {
                whole.retain(|&name| name != archive.name);
                inputs.extend(archive.objects()?.into_iter().map(LinkInput::Object));
            }
            input => inputs.push(input),
        }
    }
    for library in &options.libraries {
        match find_library(library, &options.search) {
            Some(path) => inputs.push(read(&path, cx)?),
            None if embedded.is_some_and(|embedded| embedded.stands_for(library)) => {}
            None => {
                let message = format!("cannot find `{}` for `-l{library}`", file_name(library));
                return Err(Diagnostic::error(Origin::NONE, message)
                    .help("name its folder with `-L`; shared libraries are not supported")
                    .into());
            }
        }
    }
    Ok(inputs)
}

/// The file that `-lNAME` means, in the first of `folders` that has it.
pub fn find_library(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let file_name = file_name(name);
    folders
        .iter()
        .map(|folder| folder.join(&file_name))
        .find(|path| path.is_file())
}

fn file_name(library: &str) -> String {
    library
        .strip_prefix(':')
        .map_or_else(|| format!("lib{library}.a"), String::from)
}

pub(crate) fn read_objects(paths: &[PathBuf], cx: &Context) -> Result<Vec<Object>> {
    let read_object = |path: &PathBuf| match read(path, cx)? {
        LinkInput::Object(object) => Ok(object),
        LinkInput::Archive(_) => Err(Error::new(format!("`{}` is not an object", path.display()))),
    };
    paths.iter().map(read_object).collect()
}

/// The contents decide, because some of glibc's `.a` files are objects.
fn read(path: &Path, cx: &Context) -> Result<LinkInput> {
    let file = cx.read_file(path);
    let file =
        file.map_err(|why| Error::new(format!("cannot read `{}`: {why}", path.display())))?;
    if elf_file_type(file.bytes()).is_some() {
        Object::from_elf(Name::new(file.name()), file.bytes()).map(LinkInput::Object)
    } else {
        Archive::read(file).map(LinkInput::Archive)
    }
}
