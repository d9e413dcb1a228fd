//! What a link starts from: the artifacts of the pipeline, and the libraries that options name.

use std::io::ErrorKind;
use std::path::Path;

use callpipe_asm::Object;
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

pub(crate) fn find_libraries(
    options: &LinkOptions,
    embedded: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Vec<LinkInput>> {
    let mut found = Vec::new();
    for library in &options.libraries {
        let file_name = library
            .strip_prefix(':')
            .map_or_else(|| format!("lib{library}.a"), String::from);
        let mut attempts = options
            .search
            .iter()
            .map(|folder| cx.read_file(&folder.join(&file_name)));
        match attempts.find(|attempt| {
            !attempt
                .as_ref()
                .is_err_and(|why| why.kind() == ErrorKind::NotFound)
        }) {
            Some(Ok(file)) if file_name.ends_with(".o") => found.push(LinkInput::Object(
                Object::from_elf(Name::new(file.name()), file.bytes())?,
            )),
            Some(Ok(file)) => found.push(LinkInput::Archive(Archive::read(file)?)),
            Some(Err(why)) => return Err(Error::new(format!("cannot read `{file_name}`: {why}"))),
            None if embedded.is_some_and(|embedded| embedded.stands_for(library)) => {}
            None => {
                let error = Diagnostic::error(
                    Origin::NONE,
                    format!("cannot find `{file_name}` for `-l{library}`"),
                );
                return Err(error
                    .help("name its folder with `-L`; shared libraries are not supported")
                    .into());
            }
        }
    }
    Ok(found)
}
