//! Open folders, which stand in for those of `cap-std`, and the tree that they are part of.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use crate::fd::{AsFd, BorrowedFd, OwnedFd};
use crate::fs::{OFlags, status};
use crate::io::Errno;
use crate::node::{Contents, Node};

/// The folders that a guest has. It starts in the first.
pub const FOLDERS: [&str; 2] = ["/work", "/tmp"];

static ROOT: Mutex<Option<Node>> = Mutex::new(None);

/// Starts again with only these files, in the first of [`FOLDERS`].
pub fn reset<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> io::Result<()> {
    let root = Node::folder(0o755);
    let folders = FOLDERS.map(|_| Node::folder(0o755));
    for (path, folder) in FOLDERS.iter().zip(&folders) {
        root.link(path[1..].as_ref(), folder)?;
    }
    for (name, bytes) in files {
        let file = Node::new(Contents::File(bytes.into()), 0o644);
        folders[0].link(name.as_ref(), &file)?;
    }
    *ROOT.lock().unwrap() = Some(root);
    Ok(())
}

fn walk(start: &Node, path: &Path) -> Result<Node, Errno> {
    (path.components()).try_fold(start.clone(), |node, component| match component {
        Component::Normal(name) => node.child(name),
        Component::ParentDir => Err(Errno::ACCESS),
        _ => Ok(node),
    })
}

#[derive(Debug)]
pub struct Dir(OwnedFd);

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        &self.0
    }
}

/// Here every folder may be opened, so the authority to do so holds nothing.
pub struct AmbientAuthority;

pub fn ambient_authority() -> AmbientAuthority {
    AmbientAuthority
}

impl Dir {
    fn of(node: Node) -> io::Result<Dir> {
        node.state().entries()?;
        Ok(Dir(OwnedFd::new(node, OFlags::RDONLY)))
    }

    fn find(&self, path: impl AsRef<Path>) -> Result<Node, Errno> {
        walk(self.0.node(), path.as_ref())
    }

    pub fn open_ambient_dir(path: &Path, _: AmbientAuthority) -> io::Result<Dir> {
        let root = ROOT.lock().unwrap().clone().ok_or(Errno::NOENT)?;
        Dir::of(walk(&root, path)?)
    }

    pub fn open_dir(&self, path: &Path) -> io::Result<Dir> {
        Dir::of(self.find(path)?)
    }

    pub fn try_clone(&self) -> io::Result<Dir> {
        Ok(Dir(self.0.clone()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.find(path).is_ok()
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.find(path).is_ok_and(|node| node.is_folder())
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> io::Result<Metadata> {
        Ok(Metadata(self.find(path)?))
    }

    pub fn symlink_metadata(&self, path: impl AsRef<Path>) -> io::Result<Metadata> {
        self.metadata(path)
    }

    pub fn set_permissions(&self, path: impl AsRef<Path>, new: Permissions) -> io::Result<()> {
        self.find(path)?.state().permissions = new.0 & 0o7777;
        Ok(())
    }

    pub fn read_link_contents(&self, _: &Path) -> io::Result<PathBuf> {
        Err(Errno::INVAL.into())
    }

    /// Fails as Linux does on a file system without symbolic links.
    pub fn symlink(&self, _: impl AsRef<Path>, _: impl AsRef<Path>) -> io::Result<()> {
        Err(Errno::PERM.into())
    }
}

pub struct Metadata(Node);

impl Metadata {
    pub fn is_dir(&self) -> bool {
        self.0.is_folder()
    }

    pub fn permissions(&self) -> Permissions {
        Permissions(status(&self.0).st_mode)
    }
}

pub struct Permissions(u32);

impl Permissions {
    pub fn from_mode(mode: u32) -> Permissions {
        Permissions(mode)
    }

    pub fn mode(&self) -> u32 {
        self.0
    }

    pub fn set_mode(&mut self, mode: u32) {
        self.0 = mode;
    }
}
