//! The edge between the engine and the file system: embedded files, input formats, safe writes.

use std::borrow::Cow;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Component, Path};
use std::sync::Arc;

use crate::host::{self, Host, IS_BROWSER};
use crate::{AnyArtifact, Context, Result, SourceFile};

/// Larger than any real source or archive, and a stop for `#include "/dev/zero"`.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// Files built into the binary, which appear under a folder such as `<libc>`.
pub struct Mount {
    /// The folder's name, in angle brackets so that it is no real path.
    pub folder: &'static str,
    /// Whether views fold the files away and warnings in them are dropped.
    pub is_system: bool,
    /// Reads a file, given its path inside the folder with `.` and `..` resolved.
    pub read: fn(&str) -> Option<Cow<'static, [u8]>>,
}

inventory::collect!(Mount);

/// Reads `path`, and says whether it lies in a system mount.
pub(crate) fn read(path: &Path) -> io::Result<(Cow<'static, [u8]>, bool)> {
    for mount in inventory::iter::<Mount> {
        if let Ok(inside) = path.strip_prefix(mount.folder) {
            let bytes = (mount.read)(&resolve_dots(inside)).ok_or(io::ErrorKind::NotFound)?;
            return Ok((bytes, mount.is_system));
        }
    }
    if IS_BROWSER {
        return Ok((host::read_file(path)?.into(), false));
    }
    let file = fs::File::open(path)?;
    let expected = file.metadata()?.len();
    let mut bytes = Vec::new();
    if expected <= MAX_FILE_BYTES {
        bytes.reserve_exact(expected as usize + 1);
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if expected.max(bytes.len() as u64) > MAX_FILE_BYTES {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            "a file is limited to 1 GiB",
        ));
    }
    Ok((bytes.into(), false))
}

fn resolve_dots(path: &Path) -> String {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => parts.push(part.to_string_lossy()),
            Component::ParentDir => drop(parts.pop()),
            _ => {}
        }
    }
    parts.join("/")
}

/// How a file given to a pipeline becomes an artifact.
#[derive(Debug)]
pub struct FileFormat {
    /// The kind of artifact that `read` makes.
    pub kind: &'static str,
    /// The endings of such files, without the dot.
    pub extensions: &'static [&'static str],
    /// Recognises the contents of a file whose ending no format claims.
    pub magic: Option<fn(&[u8]) -> bool>,
    /// Makes the artifact.
    pub read: fn(Arc<SourceFile>, &Context) -> Result<AnyArtifact>,
}

inventory::collect!(FileFormat);

impl FileFormat {
    /// Those that crates have registered, and then those that pipeline files have declared.
    fn each() -> impl Iterator<Item = &'static FileFormat> {
        inventory::iter::<FileFormat>().chain(crate::pipeline::sources::declared())
    }

    /// Every format, sorted by kind.
    pub fn all() -> Vec<&'static FileFormat> {
        let mut formats: Vec<_> = Self::each().collect();
        formats.sort_by_key(|format| format.kind);
        formats
    }

    /// The format that files of this artifact kind have.
    pub fn of_kind(kind: &str) -> Option<&'static FileFormat> {
        Self::each().find(|format| format.kind == kind)
    }

    /// The format that claims the ending of `path`.
    pub fn of_path(path: &Path) -> Option<&'static FileFormat> {
        let extension = path.extension()?.to_str()?;
        Self::each().find(|format| format.extensions.contains(&extension))
    }

    /// The format of `file`, by its ending or else by its contents.
    pub fn of_file(file: &SourceFile) -> Option<&'static FileFormat> {
        Self::of_path(Path::new(file.name())).or_else(|| {
            Self::all()
                .into_iter()
                .find(|format| format.magic.is_some_and(|is| is(file.bytes())))
        })
    }
}

/// Writes a file so that readers see the old contents or the new, never a part.
pub fn write_atomically(path: &Path, bytes: &[u8], executable: bool) -> io::Result<()> {
    if IS_BROWSER {
        (Host::get().write_file)(path, bytes);
        return Ok(());
    }
    // Renaming over a link, or over a device such as /dev/null, would replace it.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes);
    }
    let builder = &mut tempfile::Builder::new();
    #[cfg(not(unix))]
    let _ = executable;
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(
        if executable { 0o777 } else { 0o666 },
    ));
    let mut file = builder.tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
