//! What a path means, by the rules of Linux's `path_resolution(7)`.
//!
//! Those are the same for every name but the last. Whether that is followed, and what a `.`, a `..`
//! or a slash at the end does, depends on what the call is for.

use std::ffi::{OsStr, OsString};
#[cfg(not(target_family = "wasm"))]
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[cfg(target_family = "wasm")]
use rustix::ffi::OsStrExt;

use super::Sandbox;
use crate::errno::{Errno, Result, fail};

/// Linux's `MAXSYMLINKS`.
const MAX_LINKS: usize = 40;

/// What a call does with the last name of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Uses what is there, as `stat` does.
    Use {
        /// Whether a symbolic link stands for its target.
        follows: bool,
    },
    /// Opens a file, and creates it if need be.
    Create {
        /// Whether a symbolic link stands for its target.
        follows: bool,
    },
    /// Makes a folder.
    MakeFolder,
    /// Makes a hard or symbolic link.
    MakeLink,
    /// Removes a folder.
    RemoveFolder,
    /// Removes anything else.
    Unlink,
    /// Is the old name in a renaming.
    Move,
    /// Is the new one.
    MoveTo {
        /// Whether what moves is a folder.
        is_folder: bool,
    },
}

/// A folder that relative paths start from: the working directory, or one that is open.
#[derive(Clone, Debug)]
pub struct Start {
    /// Its resolved path, or the last that it had.
    pub path: PathBuf,
    /// Whether it has been removed. Another may have taken its path since.
    pub is_removed: bool,
}

impl From<PathBuf> for Start {
    fn from(path: PathBuf) -> Start {
        Start {
            path,
            is_removed: false,
        }
    }
}

impl Start {
    /// Follows a change of names: what was at `old` is now at `new`, or gone.
    pub(crate) fn follow(&mut self, old: &Path, new: Option<&Path>) {
        match (self.path.strip_prefix(old), new) {
            _ if self.is_removed => {}
            (Ok(within), Some(new)) => self.path = new.iter().chain(within).collect(),
            (Ok(_), None) => self.is_removed = true,
            (Err(_), _) => self.is_removed = new == Some(&self.path),
        }
    }
}

impl Sandbox {
    /// The absolute path, free of `.`, `..` and links, that `path` means in the folder `start`.
    pub(crate) fn resolve(
        &mut self,
        start: &Start,
        path: &[u8],
        purpose: Purpose,
    ) -> Result<PathBuf> {
        let (resolved, has_slash) = self.walk(start, path, purpose)?;
        let last = last_name(path);
        if let None | Some(b"." | b"..") = last {
            // Such a path leads to a folder, but is not the name by which its parent holds it.
            return match (purpose, last) {
                (Purpose::Use { .. } | Purpose::Create { .. }, _) => Ok(resolved),
                (Purpose::MakeFolder | Purpose::MakeLink, _) => fail(Errno::EXIST),
                (Purpose::Unlink, _) => fail(Errno::ISDIR),
                (Purpose::RemoveFolder, Some(b".")) => fail(Errno::INVAL),
                (Purpose::RemoveFolder, Some(_)) => fail(Errno::NOTEMPTY),
                _ => fail(Errno::BUSY),
            };
        }
        if !has_slash {
            return Ok(resolved);
        }
        // A slash asks for a folder, or for a name that is to become one.
        self.node(&resolved)?;
        match (purpose, self.is_folder(&resolved)) {
            (Purpose::MakeFolder | Purpose::MoveTo { is_folder: true }, _) => Ok(resolved),
            (Purpose::Create { .. }, _) => fail(Errno::ISDIR),
            (Purpose::MoveTo { .. }, _) => fail(Errno::NOTDIR),
            (Purpose::MakeLink, Ok(_)) => fail(Errno::EXIST),
            (_, Ok(true)) => Ok(resolved),
            (_, Ok(false)) => fail(Errno::NOTDIR),
            (_, Err(failure)) => Err(failure),
        }
    }

    /// The two paths of a renaming.
    pub(crate) fn resolve_move(
        &mut self,
        (old_start, old): (&Start, &[u8]),
        (new_start, new): (&Start, &[u8]),
    ) -> Result<(PathBuf, PathBuf)> {
        // Linux finds both folders before it looks at either last name.
        for (start, path) in [(old_start, old), (new_start, new)] {
            let (resolved, _) = self.walk(start, path, Purpose::Move)?;
            self.node(&resolved)?;
        }
        if let None | Some(b"." | b"..") = last_name(new) {
            return fail(Errno::BUSY);
        }
        let old = self.resolve(old_start, old, Purpose::Move)?;
        let is_folder = self.is_folder(&old)?;
        let new = self.resolve(new_start, new, Purpose::MoveTo { is_folder })?;
        Ok((old, new))
    }

    /// Goes through the names. Also says whether the last, after any links, has a slash behind it.
    fn walk(&mut self, start: &Start, path: &[u8], purpose: Purpose) -> Result<(PathBuf, bool)> {
        let mut resolved = start.path.clone();
        let mut pending = Vec::new();
        push_names(path, &mut pending, &mut resolved);
        if start.is_removed && !path.starts_with(b"/") {
            // Nothing is left in it but the way out.
            while pending.pop_if(|name| name == ".").is_some() {}
            if pending.pop().is_none_or(|name| name != "..") {
                return fail(Errno::NOENT);
            }
            resolved.pop();
        }
        let (mut links, mut has_slash) = (0, path.ends_with(b"/"));
        while let Some(name) = pending.pop() {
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
            self.fetch(&resolved, false);
            let follows = match purpose {
                Purpose::Use { follows } => follows || has_slash,
                Purpose::Create { follows } => follows && !has_slash,
                _ => false,
            };
            if (follows || !pending.is_empty())
                && let Some(target) = self.link_at(&resolved)?
            {
                links += 1;
                if links > MAX_LINKS {
                    return fail(Errno::LOOP);
                }
                let target = target.as_os_str().as_encoded_bytes();
                has_slash |= pending.is_empty() && target.ends_with(b"/");
                resolved.pop();
                push_names(target, &mut pending, &mut resolved);
            }
        }
        self.fetch(&resolved, true);
        Ok((resolved, has_slash))
    }
}

fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &OsStr> {
    let parts = path.split(|&byte| byte == b'/');
    parts.filter(|name| !name.is_empty()).map(OsStr::from_bytes)
}

fn last_name(path: &[u8]) -> Option<&[u8]> {
    names(path).next_back().map(OsStr::as_encoded_bytes)
}

/// Puts the names of `path` on a stack, the first on top. An absolute path starts from the root.
fn push_names(path: &[u8], pending: &mut Vec<OsString>, resolved: &mut PathBuf) {
    if path.starts_with(b"/") {
        *resolved = "/".into();
    }
    pending.extend(names(path).rev().map(OsStr::to_owned));
}
