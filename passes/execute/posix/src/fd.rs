//! Open files.

use std::io;
use std::sync::{Arc, Mutex};

use crate::fs::OFlags;
use crate::node::Node;

/// An open file. Its clones share its position.
#[derive(Clone, Debug)]
pub struct OwnedFd {
    node: Node,
    cursor: Arc<Mutex<Cursor>>,
}

#[derive(Debug)]
pub(crate) struct Cursor {
    pub position: u64,
    pub flags: OFlags,
}

pub type BorrowedFd<'a> = &'a OwnedFd;

impl OwnedFd {
    pub(crate) fn new(node: Node, flags: OFlags) -> OwnedFd {
        let cursor = Arc::new(Mutex::new(Cursor { position: 0, flags }));
        OwnedFd { node, cursor }
    }

    pub(crate) fn node(&self) -> &Node {
        &self.node
    }

    pub(crate) fn cursor(&self) -> std::sync::MutexGuard<'_, Cursor> {
        self.cursor.lock().unwrap()
    }

    pub fn try_clone_to_owned(&self) -> io::Result<OwnedFd> {
        Ok(self.clone())
    }
}

pub trait AsFd {
    fn as_fd(&self) -> BorrowedFd<'_>;
}

impl AsFd for OwnedFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self
    }
}

impl<T: AsFd> AsFd for &T {
    fn as_fd(&self) -> BorrowedFd<'_> {
        T::as_fd(self)
    }
}

impl<T: AsFd> AsFd for Arc<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        T::as_fd(self)
    }
}
