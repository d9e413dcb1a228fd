//! A throw-away view of the folders that a guest is granted.
//!
//! The guest works on copies, under the names of the originals, so that it can be run many times
//! and harm nothing. Copying everything first would be slow in a large folder. So the sandbox
//! calls [`View::fetch`] for each path that the guest names, and only that is copied.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::TempDir;

use crate::Guest;

/// The most that is copied for one run.
const MAX_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 100_000;

/// What a guest has made, changed or removed: each path, with what is there now in words.
pub type FileChanges = BTreeMap<String, String>;

/// Copies of a guest's folders, which are deleted when it is dropped.
#[derive(Debug)]
pub struct View {
    /// Holds each copy at the absolute path of its original.
    root: TempDir,
    /// Each granted folder as it was named, and free of links. The working directory is first.
    folders: Vec<(PathBuf, PathBuf)>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The originals that have been looked at, whether or not they exist.
    fetched: BTreeMap<PathBuf, Fetched>,
    bytes: u64,
    failure: Option<io::Error>,
}

impl State {
    fn is_partial(&self, original: &Path) -> bool {
        self.fetched.get(original).is_some_and(|it| it.is_partial)
    }
}

#[derive(Debug)]
struct Fetched {
    /// What [`describe`] said of the fresh copy.
    contents: Option<String>,
    /// Whether it is a folder that may have entries which are not copied yet.
    is_partial: bool,
}

impl View {
    /// A view of the working directory and the further folders of `guest`.
    pub fn of(guest: &Guest) -> io::Result<Self> {
        let further = guest.directories.iter().map(PathBuf::as_path);
        let granted = [guest.start()].into_iter().chain(further);
        let both_names = |folder: &Path| Ok((std::path::absolute(folder)?, folder.canonicalize()?));
        let view = Self {
            root: tempfile::tempdir()?,
            folders: granted.map(both_names).collect::<io::Result<_>>()?,
            state: Mutex::default(),
        };
        for (_, folder) in &view.folders {
            view.copy_entry(folder, &mut view.state.lock().unwrap())?;
        }
        Ok(view)
    }

    /// Where the copy of `original` is, given a path that is absolute and free of links.
    pub(crate) fn copy_of(&self, original: &Path) -> PathBuf {
        let relative = original.strip_prefix("/").unwrap_or(original);
        self.root.path().join(relative)
    }

    /// Copies what the guest knows as `path`, unless that has been done. Its parent must have been
    /// fetched. A folder comes without its entries, unless `is_whole`.
    pub fn fetch(&self, path: &Path, is_whole: bool) {
        let original = self.folders.iter().find_map(|(named, real)| {
            let within = path.strip_prefix(real).or(path.strip_prefix(named)).ok()?;
            Some(PathBuf::from_iter(
                real.components().chain(within.components()),
            ))
        });
        let Some(original) = original else {
            return;
        };
        self.attempt(|state| {
            // Below anything else the guest has had its way, and the original may be a link.
            if original.parent().is_some_and(|it| state.is_partial(it)) {
                self.copy_entry(&original, state)?;
            }
            if !is_whole {
                return Ok(());
            }
            // A folder that may be renamed needs all that is below it. A granted one stays put.
            let is_deep = !self.leads_to_a_grant(&original);
            self.copy_entries(&original, is_deep, state)
        });
    }

    /// Copies everything, for a guest that cannot say what it needs.
    pub(crate) fn fetch_all(&self) {
        for (_, folder) in &self.folders {
            self.attempt(|state| self.copy_entries(folder, true, state));
        }
    }

    /// The guest cannot be told of a failure, so the first is kept for [`View::changes`].
    fn attempt(&self, work: impl FnOnce(&mut State) -> io::Result<()>) {
        let mut state = self.state.lock().unwrap();
        if state.failure.is_none() {
            state.failure = work(&mut state).err();
        }
    }

    fn leads_to_a_grant(&self, original: &Path) -> bool {
        (self.folders.iter()).any(|(_, folder)| folder.starts_with(original))
    }

    fn copy_entries(&self, folder: &Path, is_deep: bool, state: &mut State) -> io::Result<()> {
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            if !state.is_partial(&folder) {
                continue;
            }
            for entry in fs::read_dir(&folder).into_iter().flatten() {
                let path = entry?.path();
                if path != self.root.path() {
                    self.copy_entry(&path, state)?;
                    folders.extend(is_deep.then_some(path));
                }
            }
            (state.fetched.entry(folder)).and_modify(|fetched| fetched.is_partial = false);
        }
        Ok(())
    }

    /// Copies a file or link, or makes an empty folder. What cannot be read is left out.
    fn copy_entry(&self, original: &Path, state: &mut State) -> io::Result<()> {
        if state.fetched.contains_key(original) {
            return Ok(());
        }
        let (copy, found) = (self.copy_of(original), original.symlink_metadata().ok());
        match &found {
            Some(found) if state.fetched.len() >= MAX_ENTRIES || is_too_large(found, state) => {
                return Err(io::Error::other(format!(
                    "a run may use at most {MAX_ENTRIES} files and 1 GiB of them, \
                     and `{}` is one too many",
                    original.display()
                )));
            }
            Some(found) if found.is_dir() => fs::create_dir_all(&copy)?,
            #[cfg(unix)]
            Some(found) if found.is_symlink() => symlink(original.read_link()?, &copy)?,
            Some(found) if found.is_file() && File::open(original).is_ok() => {
                state.bytes += fs::copy(original, &copy)?;
                File::open(&copy)?.set_modified(found.modified()?)?;
            }
            _ => {}
        }
        let fetched = Fetched {
            contents: describe(&copy)?,
            is_partial: found.is_some_and(|found| found.is_dir()),
        };
        state.fetched.insert(original.into(), fetched);
        Ok(())
    }

    /// What the guest has done to its files, with paths that start at its working directory.
    /// Fails if something that it asked for could not be copied.
    pub fn changes(&self) -> io::Result<FileChanges> {
        let state = self.state.lock().unwrap();
        if let Some(failure) = &state.failure {
            return Err(io::Error::new(failure.kind(), failure.to_string()));
        }
        let mut now = BTreeMap::from_iter(state.fetched.keys().map(|path| (path.clone(), None)));
        for copy in walk(self.root.path())? {
            let within = copy.strip_prefix(self.root.path()).unwrap_or(&copy);
            let original = Path::new("/").join(within);
            now.insert(original, describe(&copy)?);
        }
        let mut changes = FileChanges::new();
        for (path, contents) in now {
            let before = state.fetched.get(&path).and_then(|it| it.contents.as_ref());
            if contents.as_ref() != before && !self.leads_to_a_grant(&path) {
                let name = path.strip_prefix(&self.folders[0].1).unwrap_or(&path);
                let contents = contents.unwrap_or_else(|| "removed".into());
                changes.insert(name.display().to_string(), contents);
            }
        }
        Ok(changes)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // The walk unlocks the folders, which could otherwise not be emptied.
        let _ = walk(self.root.path());
    }
}

fn is_too_large(found: &Metadata, state: &State) -> bool {
    found.is_file() && state.bytes + found.len() > MAX_BYTES
}

/// Everything below `root`, with any permissions that the guest took away given back.
fn walk(root: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut all, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let kind = entry.file_type()?;
            #[cfg(unix)]
            if !kind.is_symlink() {
                fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700))?;
            }
            if kind.is_dir() {
                folders.push(entry.path());
            }
            all.push(entry.path());
        }
    }
    Ok(all)
}

/// Words that are the same for two entries just if their contents are.
fn describe(path: &Path) -> io::Result<Option<String>> {
    let Ok(found) = path.symlink_metadata() else {
        return Ok(None);
    };
    Ok(Some(if found.is_symlink() {
        format!("a link to `{}`", path.read_link()?.display())
    } else if found.is_file() {
        // A file with holes can be vast, and still take no room.
        let start = io::Read::take(File::open(path)?, MAX_BYTES);
        let hash = blake3::Hasher::new().update_reader(start)?.finalize();
        format!("{} bytes with the hash {:.16}", found.len(), hash.to_hex())
    } else {
        "a folder".into()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_named_is_copied_and_only_the_copies_change() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        fs::create_dir(home.join("sub")).unwrap();
        for name in ["kept", "edited", "gone", "unnamed", "sub/inner"] {
            fs::write(home.join(name), "old").unwrap();
        }
        symlink("sub", home.join("link")).unwrap();
        let guest = Guest {
            working_directory: Some(home.clone()),
            ..Guest::default()
        };
        let view = View::of(&guest).unwrap();
        let fetch = |name| {
            view.fetch(&home.join(name), true);
            view.copy_of(&home.join(name))
        };
        assert_eq!(fs::read(fetch("kept")).unwrap(), b"old");
        assert!(!view.copy_of(&home.join("unnamed")).exists());
        assert!(fetch("").join("unnamed").exists());
        assert!(!view.copy_of(&home.join("sub/inner")).exists());
        assert!(fetch("sub").join("inner").exists());
        fs::write(fetch("edited"), "newer").unwrap();
        fs::remove_file(fetch("gone")).unwrap();
        assert!(!fetch("gone").exists());
        fs::remove_file(fetch("link")).unwrap();
        fs::create_dir(fetch("link")).unwrap();
        assert!(!fetch("link/inner").exists());

        let changes = view.changes().unwrap();
        assert!(changes.keys().eq(["edited", "gone", "link"]), "{changes:?}");
        assert!(changes["edited"].starts_with("5 bytes") && changes["gone"] == "removed");
        assert_eq!(fs::read(home.join("edited")).unwrap(), b"old");
        assert!(home.join("gone").exists());
    }
}
