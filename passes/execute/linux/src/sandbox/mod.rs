//! The file system that a guest sees.
//!
//! It holds the working directory and each granted folder at their host paths, a private `/tmp`
//! and a few devices. The program and its libraries are there too, read-only. The folders that lead
//! down to those exist but hold nothing else, unless there is a sysroot: that lies, read-only,
//! behind all the rest. Of the host's own root, only the folders of libraries are shown.
//!
//! A path is resolved here a name at a time, symbolic links included, in the guest's own name
//! space. That gives `..` and absolute links their usual meaning, but safety does not rest on it:
//! the folder that holds the last name is opened through `cap-std`, which cannot leave the granted
//! folder, and the callers never let the host follow that last name.

#[cfg(not(target_family = "wasm"))]
mod host;
mod programs;
mod resolve;
#[cfg_attr(target_family = "wasm", path = "in_memory.rs")]
mod temporary;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use callpipe_core::host::IS_BROWSER;
use callpipe_core::{Guest, View};
#[cfg(not(target_family = "wasm"))]
use cap_std::{ambient_authority, fs::Dir};
#[cfg(target_family = "wasm")]
use rustix::folder::{Dir, ambient_authority};

use crate::descriptors::Device;
use crate::errno::{Errno, Result, fail};
#[cfg(not(target_family = "wasm"))]
pub use host::{HostPath, Reach};
pub use programs::Program;
pub use resolve::{Purpose, Start};
use temporary::Temporary;

const TEMPORARY: &str = "/tmp";

/// The link through which a program, and `ld.so` for `$ORIGIN`, learns its own path.
pub const OWN_PATH: &str = "/proc/self/exe";

/// What `ld.so` needs of the host, when that is the sysroot.
const LIBRARY_FOLDERS: [&str; 6] = [
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/etc/alternatives",
];
const LIBRARY_CACHE: &str = "/etc/ld.so.cache";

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
    pub is_read_only: bool,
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

#[derive(Clone, Debug)]
struct Grant {
    /// Where the guest sees it.
    path: PathBuf,
    /// Where it is on the host, free of links.
    host: PathBuf,
    folder: Arc<Dir>,
    is_read_only: bool,
}

impl Grant {
    fn open(path: &Path, host: &Path, is_read_only: bool) -> io::Result<Grant> {
        Ok(Grant {
            path: path.into(),
            host: if IS_BROWSER {
                host.into()
            } else {
                host.canonicalize()?
            },
            folder: Dir::open_ambient_dir(host, ambient_authority())?.into(),
            is_read_only,
        })
    }
}

/// The files of one guest.
#[derive(Clone, Debug)]
pub struct Sandbox {
    pub(super) current: Start,
    /// What [`OWN_PATH`] leads to.
    pub program: Option<PathBuf>,
    grants: Vec<Grant>,
    /// The single files that the guest may read, each with its host path free of links.
    files: Vec<(PathBuf, PathBuf)>,
    sysroot: Option<Grant>,
    /// The host folder behind `/tmp`, made when it is first needed.
    temporary: Option<Arc<Temporary>>,
    view: Option<Arc<View>>,
}

impl Sandbox {
    /// What `guest` is granted.
    pub fn new(guest: &Guest) -> io::Result<Sandbox> {
        let start = guest.start();
        let mut grants = Vec::new();
        for given in std::iter::once(start).chain(guest.directories.iter().map(PathBuf::as_path)) {
            if IS_BROWSER {
                grants.push(Grant::open(given, given, false)?);
                continue;
            }
            let explain = |error: io::Error| {
                let message = format!("cannot open the folder `{}`: {error}", given.display());
                io::Error::new(error.kind(), message)
            };
            let real = given.canonicalize().map_err(explain)?;
            // A folder that was named through a symbolic link is known by that name too.
            let alias = std::path::absolute(given)?;
            let is_alias = alias != real && alias.components().all(|c| c != Component::ParentDir);
            let host = guest.host_folder(given).map_err(explain)?;
            for path in std::iter::once(real).chain(is_alias.then_some(alias)) {
                grants.push(Grant::open(&path, &host, false).map_err(explain)?);
            }
        }
        let mut sandbox = Sandbox {
            current: grants[0].path.clone().into(),
            program: None,
            grants,
            files: Vec::new(),
            sysroot: None,
            temporary: None,
            view: guest.view.clone(),
        };
        if let Some(root) = &guest.sysroot {
            sandbox.show_system(root)?;
        }
        Ok(sandbox)
    }

    fn all_grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.iter().chain(&self.sysroot)
    }

    /// Makes `root` the sysroot.
    pub fn show_system(&mut self, root: &Path) -> io::Result<()> {
        let root = Grant::open(Path::new("/"), root, true)?;
        if root.host != root.path {
            self.sysroot = Some(root);
            return Ok(());
        }
        let folders = LIBRARY_FOLDERS.map(Path::new).into_iter();
        let present = folders.filter_map(|folder| Grant::open(folder, folder, true).ok());
        self.grants.extend(present);
        self.show_files(&[LIBRARY_CACHE.into()]);
        Ok(())
    }

    /// Lets the guest learn the path of its program, and read `files` at their host paths.
    pub fn show_program(&mut self, path: &Path, files: &[PathBuf]) {
        self.program = Some(path.into());
        self.show_files(files);
    }

    fn show_files(&mut self, files: &[PathBuf]) {
        let with_host = |file: &PathBuf| Some((file.clone(), file.canonicalize().ok()?));
        self.files.extend(files.iter().filter_map(with_host));
    }

    /// A throw-away view copies only what the guest names, so it must hear of every path.
    fn fetch(&self, path: &Path, is_whole: bool) {
        if let Some(view) = &self.view {
            view.fetch(path, is_whole);
        }
    }

    /// What the symbolic link at a resolved path holds, if there is one.
    fn link_at(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        if path == OWN_PATH {
            return Ok(self.program.clone());
        }
        Ok(self
            .folder_of(path)?
            .and_then(|(folder, within, _)| folder.read_link_contents(within).ok()))
    }

    /// What is at a resolved path.
    pub(super) fn node(&mut self, path: &Path) -> Result<Node> {
        if let Some(&(_, device)) = DEVICES.iter().find(|(name, _)| path == *name) {
            return Ok(Node::Device(device));
        }
        if let Some(descriptor) = STREAMS.iter().position(|name| path == *name) {
            return Ok(Node::Descriptor(descriptor as u64));
        }
        let Some((granted, within, is_read_only)) = self.folder_of(path)? else {
            if let Some((_, host)) = self.files.iter().find(|(file, _)| file == path)
                && let (Some(folder), Some(name)) = (host.parent(), host.file_name())
            {
                let folder = Dir::open_ambient_dir(folder, ambient_authority())?;
                return Ok(Node::Entry(Entry {
                    folder,
                    name: name.into(),
                    is_read_only: true,
                }));
            }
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
        Ok(Node::Entry(Entry {
            folder,
            name,
            is_read_only,
        }))
    }

    /// The entry at a resolved path, for a call that changes it.
    pub(super) fn entry(&mut self, path: &Path) -> Result<Entry> {
        match self.node(path)? {
            Node::Entry(entry) if entry.is_read_only => fail(Errno::ROFS),
            Node::Entry(entry) => Ok(entry),
            _ => fail(Errno::ACCESS),
        }
    }

    pub(super) fn is_folder(&mut self, path: &Path) -> Result<bool> {
        Ok(match self.node(path)? {
            Node::Entry(entry) => entry.folder.symlink_metadata(entry.name)?.is_dir(),
            Node::Passage => true,
            Node::Device(_) | Node::Descriptor(_) => false,
        })
    }

    /// The names in `path` that lead to something that the guest can see.
    pub(super) fn passage_names(&self, path: &Path) -> Vec<OsString> {
        let fixed = DEVICES
            .iter()
            .map(|row| row.0)
            .chain(STREAMS)
            .chain([TEMPORARY]);
        let ends = fixed
            .map(Path::new)
            .chain(self.grants.iter().map(|grant| &*grant.path))
            .chain(self.files.iter().map(|(file, _)| &**file));
        let mut names: Vec<OsString> = ends
            .filter_map(|end| Some(end.strip_prefix(path).ok()?.iter().next()?.to_owned()))
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// The host folder that holds `path`, the path within it, and whether it is read-only.
    fn folder_of<'a>(&mut self, path: &'a Path) -> Result<Option<(&Dir, &'a Path, bool)>> {
        if let Some(index) = self.grant_of(path)? {
            let grant = &self.grants[index];
            let within = path.strip_prefix(&grant.path).map_err(|_| Errno::NOENT)?;
            return Ok(Some((&grant.folder, within, grant.is_read_only)));
        }
        let sysroot = self.sysroot.as_ref().map(|root| &root.folder);
        let (Some(sysroot), Ok(within)) = (sysroot, path.strip_prefix("/")) else {
            return Ok(None);
        };
        let is_hidden = self.files.iter().any(|(file, _)| file == path)
            || !self.passage_names(path).is_empty() && within != "" && !sysroot.is_dir(within);
        Ok((!is_hidden).then_some((sysroot, within, true)))
    }

    /// The index of the granted folder that holds `path`.
    fn grant_of(&mut self, path: &Path) -> Result<Option<usize>> {
        // The user's folders come first in the list, so they win over the private `/tmp`.
        let find = |grants: &[Grant]| grants.iter().position(|g| path.starts_with(&g.path));
        let mut ends = self
            .grants
            .iter()
            .map(|grant| &grant.path)
            .chain(self.files.iter().map(|(file, _)| file));
        let leads_on = path != TEMPORARY && ends.any(|end| end.starts_with(path));
        let index = match find(&self.grants) {
            Some(index) if self.grants[index].path != Path::new(TEMPORARY) => index,
            Some(index) if self.temporary.is_none() => index,
            _ if !path.starts_with(TEMPORARY) || leads_on => {
                return Ok(None);
            }
            Some(index) => index,
            None => self.make_temporary()?,
        };
        Ok(Some(index))
    }

    /// Makes `/tmp` now, so that every clone has the same one.
    pub(super) fn prepare_for_sharing(&mut self) -> io::Result<()> {
        if self.temporary.is_none() && !self.grants.iter().any(|it| it.path == *TEMPORARY) {
            self.make_temporary()?;
        }
        Ok(())
    }

    fn make_temporary(&mut self) -> io::Result<usize> {
        let host = Temporary::new()?;
        let grant = Grant::open(Path::new(TEMPORARY), host.path(), false)?;
        self.grants.push(grant);
        self.temporary = Some(host.into());
        Ok(self.grants.len() - 1)
    }
}
