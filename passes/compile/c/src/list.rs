//! Lists of tree nodes that cost no allocation each.
//!
//! All lists of one element type lie end to end in a [`Pool`]. Lists nest while they are being
//! built (a call inside a call's arguments), so elements wait on a stack until their list closes.

use std::marker::PhantomData;
use std::ops::Index;

/// A run of elements in a [`Pool`].
pub(crate) struct List<T> {
    start: u32,
    length: u32,
    element: PhantomData<T>,
}

impl<T> Clone for List<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<T> {}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self {
            start: 0,
            length: 0,
            element: PhantomData,
        }
    }
}

impl<T> List<T> {
    pub fn is_empty(self) -> bool {
        self.length == 0
    }
}

/// Where an unfinished list begins.
pub(crate) struct Open(usize);

pub(crate) struct Pool<T> {
    closed: Vec<T>,
    waiting: Vec<T>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self {
            closed: Vec::new(),
            waiting: Vec::new(),
        }
    }
}

impl<T: Copy> Pool<T> {
    pub fn open(&self) -> Open {
        Open(self.waiting.len())
    }

    /// Adds to the innermost open list.
    pub fn push(&mut self, element: T) {
        self.waiting.push(element);
    }

    /// Adds the elements of a finished list to the innermost open one.
    pub fn push_all(&mut self, list: List<T>) {
        self.waiting
            .extend_from_slice(&self.closed[list.start as usize..][..list.length as usize]);
    }

    /// The elements pushed since `open`.
    pub fn pushed(&self, open: &Open) -> &[T] {
        &self.waiting[open.0..]
    }

    #[inline]
    pub fn close(&mut self, open: Open) -> List<T> {
        let list = List {
            start: self.closed.len() as u32,
            length: self.pushed(&open).len() as u32,
            element: PhantomData,
        };
        if !list.is_empty() {
            self.closed.extend(self.waiting.drain(open.0..));
        }
        list
    }

    pub fn list(&mut self, elements: &[T]) -> List<T> {
        let list = List {
            start: self.closed.len() as u32,
            length: elements.len() as u32,
            element: PhantomData,
        };
        self.closed.extend_from_slice(elements);
        list
    }
}

impl<T> Index<List<T>> for Pool<T> {
    type Output = [T];

    fn index(&self, list: List<T>) -> &[T] {
        &self.closed[list.start as usize..][..list.length as usize]
    }
}
