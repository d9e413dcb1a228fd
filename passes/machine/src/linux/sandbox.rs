//! The file system that a guest sees.
//!
//! It holds the working directory and each granted folder at their host paths, a private `/tmp`
//! and a few devices. The folders that lead down to those exist but hold nothing else.
//!
//! A path is resolved here a name at a time, symbolic links included, in the guest's own name
//! space. That gives `..` and absolute links their usual meaning, but safety does not rest on it:
//! the folder that holds the last name is opened through `cap-std`, which cannot leave the granted
//! folder, and the callers never let the host follow that last name.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use callpipe_core::Guest;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use tempfile::TempDir;

use super::descriptors::Device;
use super::errno::{Errno, Result, fail};

/// Linux's `MAXSYMLINKS`.
const MAX_LINKS: usize = 40;

const TEMPORARY: &str = "/tmp";

const DEVICES: [(&str, Device); 4] = [
    ("/dev/null", Device::Null),
    ("/dev/zero", Device::Zero),
    ("/dev/random", Device::Random),
    ("/dev/urandom", Device::Random),
];

/// The names of descriptors 0, 1 and 2.
const STREAMS: [&str; 3] = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// A name in a granted folder, which need not exist.
#[derive(Debug)]
pub(super) struct Entry {
    pub folder: Dir,
    /// One component: never `..`, and `.` for the granted folder itself.
    pub name: OsString,
}

/// What a resolved path stands for.
#[derive(Debug)]
pub(super) enum Node {
    Entry(Entry),
    Device(Device),
    Descriptor(u64),
    /// A folder that only leads to others.
    Passage,
}

#[derive(Debug)]
struct Grant {
    path: PathBuf,
    folder: Dir,
}

#[derive(Debug)]
pub(super) struct Sandbox {
    pub current: PathBuf,
    grants: Vec<Grant>,
    /// The host folder behind `/tmp`, made when it is first needed.
    temporary: Option<TempDir>,
}

impl Sandbox {
    pub fn new(guest: &Guest) -> io::Result<Sandbox> {
        let start = guest.working_directory.as_deref().unwrap_or(Path::new("."));
        let mut grants = Vec::new();
        for given in std::iter::once(start).chain(guest.directories.iter().map(PathBuf::as_path)) {
            let explain = |error: io::Error| {
                let message = format!("cannot open the folder `{}`: {error}", given.display());
                io::Error::new(error.kind(), message)
            };
            let real = given.canonicalize().map_err(explain)?;
            // A folder that was named through a symbolic link is known by that name too.
            let alias = std::path::absolute(given)?;
            let is_alias = alias != real && alias.components().all(|c| c != Component::ParentDir);
            for path in std::iter::once(real).chain(is_alias.then_some(alias)) {
                let folder = Dir::open_ambient_dir(given, ambient_authority()).map_err(explain)?;
                grants.push(Grant { path, folder });
            }
        }
        Ok(Sandbox {
            current: grants[0].path.clone(),
            grants,
            temporary: None,
        })
    }

    /// The absolute path, free of `.`, `..` and links, that `path` means in the folder `start`.
    pub fn resolve(&mut self, start: &Path, path: &[u8], follow_last: bool) -> Result<PathBuf> {
        let mut resolved = start.to_owned();
        let mut names = Vec::new();
        push_names(path, &mut names, &mut resolved);
        let mut links = 0;
        while let Some(name) = names.pop() {
            if name == "." || name == ".." {
                if !self.is_folder(&resolved)? {
                    return fail(Errno::NOTDIR);
                }
                if name == ".." {
                    resolved.pop();
                }
                continue;
            }
            resolved.push(name);
            if (follow_last || !names.is_empty())
                && let Some((folder, within)) = self.grant_of(&resolved)?
                && let Ok(target) = folder.read_link_contents(within)
            {
                links += 1;
                if links > MAX_LINKS {
                    return fail(Errno::LOOP);
                }
                resolved.pop();
                push_names(target.as_os_str().as_bytes(), &mut names, &mut resolved);
            }
        }
        // A trailing slash asks for a folder, or for a name that can become one.
        if path.ends_with(b"/") && matches!(self.is_folder(&resolved), Ok(false)) {
            return fail(Errno::NOTDIR);
        }
        Ok(resolved)
    }

    /// What is at a resolved path.
    pub fn node(&mut self, path: &Path) -> Result<Node> {
        if let Some(&(_, device)) = DEVICES.iter().find(|(name, _)| path == *name) {
            return Ok(Node::Device(device));
        }
        if let Some(descriptor) = STREAMS.iter().position(|name| path == *name) {
            return Ok(Node::Descriptor(descriptor as u64));
        }
        let Some((granted, within)) = self.grant_of(path)? else {
            let is_passage = !self.passage_names(path).is_empty();
            return if is_passage {
                Ok(Node::Passage)
            } else {
                fail(Errno::NOENT)
            };
        };
        let folder = match within.parent().filter(|parent| *parent != "") {
            Some(parent) => granted.open_dir(parent)?,
            None => granted.try_clone()?,
        };
        let name = within.file_name().unwrap_or(OsStr::new(".")).to_owned();
        Ok(Node::Entry(Entry { folder, name }))
    }

    /// The entry at a resolved path, for a call that changes it.
    pub fn entry(&mut self, path: &Path) -> Result<Entry> {
        match self.node(path)? {
            Node::Entry(entry) => Ok(entry),
            _ => fail(Errno::ACCESS),
        }
    }

    pub fn is_folder(&mut self, path: &Path) -> Result<bool> {
        Ok(match self.node(path)? {
            Node::Entry(entry) => entry.folder.symlink_metadata(entry.name)?.is_dir(),
            Node::Passage => true,
            Node::Device(_) | Node::Descriptor(_) => false,
        })
    }

    /// The names in `path` that lead to something that the guest can see.
    pub fn passage_names(&self, path: &Path) -> Vec<OsString> {
        let fixed = DEVICES
            .iter()
            .map(|row| row.0)
            .chain(STREAMS)
            .chain([TEMPORARY]);
        let ends = fixed
            .map(Path::new)
            .chain(self.grants.iter().map(|grant| &*grant.path));
        let mut names: Vec<OsString> = ends
            .filter_map(|end| Some(end.strip_prefix(path).ok()?.iter().next()?.to_owned()))
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// The granted folder that holds `path`, and the path within it.
    fn grant_of<'a>(&mut self, path: &'a Path) -> Result<Option<(&Dir, &'a Path)>> {
        // The user's folders come first in the list, so they win over the private `/tmp`.
        let find = |grants: &[Grant]| grants.iter().position(|g| path.starts_with(&g.path));
        let leads_to_grant = |grant: &Grant| grant.path.starts_with(path) && path != TEMPORARY;
        let index = match find(&self.grants) {
            Some(index) if self.grants[index].path != Path::new(TEMPORARY) => index,
            Some(index) if self.temporary.is_none() => index,
            _ if !path.starts_with(TEMPORARY) || self.grants.iter().any(leads_to_grant) => {
                return Ok(None);
            }
            Some(index) => index,
            None => self.make_temporary()?,
        };
        let grant = &self.grants[index];
        let within = path.strip_prefix(&grant.path).map_err(|_| Errno::NOENT)?;
        Ok(Some((&grant.folder, within)))
    }

    fn make_temporary(&mut self) -> io::Result<usize> {
        use std::os::unix::fs::PermissionsExt;
        let mut builder = tempfile::Builder::new();
        let private = std::fs::Permissions::from_mode(0o700);
        let host = builder.prefix("callpipe-").permissions(private).tempdir()?;
        let folder = Dir::open_ambient_dir(host.path(), ambient_authority())?;
        self.temporary = Some(host);
        self.grants.push(Grant {
            path: TEMPORARY.into(),
            folder,
        });
        Ok(self.grants.len() - 1)
    }
}

/// Puts the names of `path` on a stack, the first on top. An absolute path starts from the root.
fn push_names(path: &[u8], names: &mut Vec<OsString>, resolved: &mut PathBuf) {
    if path.starts_with(b"/") {
        *resolved = "/".into();
    }
    let parts = path
        .rsplit(|&byte| byte == b'/')
        .filter(|name| !name.is_empty());
    names.extend(parts.map(|name| OsStr::from_bytes(name).to_owned()));
}
