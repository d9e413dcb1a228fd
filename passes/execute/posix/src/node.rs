//! Files and folders in memory.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::fs::Timespec;
use crate::io::{Errno, Result};

pub const UMASK: u32 = 0o022;

/// Files share the module's 4 GiB with the compiler and the guest.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub enum Contents {
    File(Vec<u8>),
    Folder(BTreeMap<OsString, Node>),
    /// The standard stream with this number.
    Stream(u8),
}

#[derive(Debug)]
pub struct State {
    pub contents: Contents,
    pub number: u64,
    pub permissions: u32,
    pub links: u64,
    pub accessed: Timespec,
    pub modified: Timespec,
}

/// What Unix calls an inode.
#[derive(Clone, Debug)]
pub struct Node(Arc<Mutex<State>>);

impl Node {
    pub fn new(contents: Contents, permissions: u32) -> Node {
        static NUMBERS: AtomicU64 = AtomicU64::new(2);
        let state = State {
            contents,
            number: NUMBERS.fetch_add(1, Relaxed),
            permissions: permissions & !UMASK,
            links: 0,
            accessed: Timespec::now(),
            modified: Timespec::now(),
        };
        Node(Arc::new(state.into()))
    }

    pub fn folder(permissions: u32) -> Node {
        Node::new(Contents::Folder(BTreeMap::new()), permissions)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn is(&self, other: &Node) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn is_folder(&self) -> bool {
        self.state().entries().is_ok()
    }

    /// Whether `other` is this node or lies below it.
    pub fn holds(&self, other: &Node) -> bool {
        self.is(other)
            || (self.state().entries()).is_ok_and(|all| all.values().any(|it| it.holds(other)))
    }

    pub fn child(&self, name: &OsStr) -> Result<Node> {
        let found = self.state().entries()?.get(name).cloned();
        let itself = (name == ".").then(|| self.clone());
        found.or(itself).ok_or(Errno::NOENT)
    }

    /// Gives `node` a name in this folder, which must be new.
    pub fn link(&self, name: &OsStr, node: &Node) -> Result<()> {
        if name == "\0" {
            return Err(Errno::INVAL);
        } else if self.child(name).is_ok() {
            return Err(Errno::EXIST);
        }
        self.state().entries()?.insert(name.into(), node.clone());
        node.state().links += 1;
        Ok(())
    }

    pub fn unlink(&self, name: &OsStr) -> Result<()> {
        let node = self.state().entries()?.remove(name).ok_or(Errno::INVAL)?;
        node.state().links -= 1;
        Ok(())
    }
}

impl State {
    pub fn entries(&mut self) -> Result<&mut BTreeMap<OsString, Node>> {
        match &mut self.contents {
            Contents::Folder(entries) => Ok(entries),
            _ => Err(Errno::NOTDIR),
        }
    }

    pub fn bytes(&mut self) -> Result<&mut Vec<u8>> {
        match &mut self.contents {
            Contents::File(bytes) => Ok(bytes),
            Contents::Folder(_) => Err(Errno::ISDIR),
            Contents::Stream(_) => Err(Errno::SPIPE),
        }
    }

    pub fn resize(&mut self, size: u64) -> Result<&mut Vec<u8>> {
        if size > MAX_FILE_BYTES {
            return Err(Errno::FBIG);
        }
        self.modified = Timespec::now();
        let bytes = self.bytes()?;
        bytes.resize(size as usize, 0);
        Ok(bytes)
    }
}
