//! What a link starts from: the artifacts of the pipeline, and the libraries that options name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_asm::Object;
use callpipe_asm::object::elf_file_type;
use callpipe_core::{AnyArtifact, Artifact, Context, Error, Joined, Name, Result, SourceFile};
use rustc_hash::FxHashSet;

use crate::shared::is_shared_object;
use crate::{Archive, LibraryProvider, LinkOptions, Search, SharedObject};

/// One input of `link`.
#[derive(Clone)]
pub enum LinkInput {
    /// An object, which is always linked.
    Object(Object),
    /// An archive, whose members are linked only if they are needed.
    Archive(Archive),
    /// A shared object, which the output will ask the loader for.
    Shared(Box<SharedObject>),
}

impl Joined for LinkInput {
    const KINDS: &'static [&'static str] = &[Object::KIND, Archive::KIND, SharedObject::KIND];

    fn from_artifact(artifact: AnyArtifact) -> LinkInput {
        match artifact.kind() {
            Object::KIND => LinkInput::Object(artifact.expect()),
            Archive::KIND => LinkInput::Archive(artifact.expect()),
            _ => LinkInput::Shared(Box::new(artifact.expect())),
        }
    }
}

/// All that is to be linked.
#[derive(Clone)]
pub(crate) struct Inputs {
    pub files: Vec<LinkInput>,
    pub end_files: Vec<Object>,
    /// The names of the shared objects that count only if they are used.
    pub as_needed: FxHashSet<String>,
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
        Some(LinkInput::Shared(_)) | None => "a".into(),
    }
}

/// Adds what the options name, and opens up the archives that are wanted whole.
pub(crate) fn complete(
    given: Vec<LinkInput>,
    options: &LinkOptions,
    embedded: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Inputs> {
    let start_files = read_objects(&options.start_files, cx)?;
    let mut files: Vec<_> = start_files.into_iter().map(LinkInput::Object).collect();
    let mut whole: Vec<_> = options
        .whole_archives
        .iter()
        .map(|name| Name::new(name))
        .collect();
    for input in given {
        match input {
            // Each mention counts once, so an archive may also be given again in the usual way.
            LinkInput::Archive(archive)
                if let Some(mention) = whole.iter().position(|&name| name == archive.name) =>
            {
                whole.swap_remove(mention);
                files.extend(archive.objects()?.into_iter().map(LinkInput::Object));
            }
            input => files.push(input),
        }
    }
    let search = Search {
        folders: &options.search,
        sysroot: options.sysroot.as_deref(),
        is_static: options.is_static,
        sources: cx.sources(),
    };
    let mut as_needed: FxHashSet<_> = options.as_needed.iter().cloned().collect();
    for library in &options.libraries {
        let path = match search.library(library) {
            Some(path) => path,
            None if embedded.is_some_and(|embedded| embedded.stands_for(library)) => continue,
            None => return Err(search.missing(library)),
        };
        for found in search.open(&path)? {
            if found.is_as_needed || as_needed.contains(library) {
                as_needed.insert(found.file.name().into());
            }
            files.push(read(found.file, cx)?);
        }
    }
    Ok(Inputs {
        files,
        end_files: read_objects(&options.end_files, cx)?,
        as_needed,
    })
}

pub(crate) fn read_file(path: &Path, cx: &Context) -> Result<Arc<SourceFile>> {
    let file = cx.read_file(path);
    file.map_err(|why| Error::new(format!("cannot read `{}`: {why}", path.display())))
}

fn read_objects(paths: &[PathBuf], cx: &Context) -> Result<Vec<Object>> {
    let read_object = |path: &PathBuf| {
        let file = read_file(path, cx)?;
        Object::from_elf(Name::new(file.name()), file.bytes())
    };
    paths.iter().map(read_object).collect()
}

/// The contents decide, because some of glibc's `.a` files are objects.
fn read(file: Arc<SourceFile>, cx: &Context) -> Result<LinkInput> {
    if is_shared_object(file.bytes()) {
        Ok(LinkInput::Shared(Box::new(SharedObject::read(&file)?)))
    } else if elf_file_type(file.bytes()).is_some() {
        Object::from_elf(Name::new(file.name()), file.bytes()).map(LinkInput::Object)
    } else {
        Archive::read(file, cx.sources()).map(LinkInput::Archive)
    }
}
