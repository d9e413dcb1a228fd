//! Use lists that stay true through edits, and the journal of edits that keeps them so.
//!
//! A function has no lists until one is asked for, so code that is not optimised pays nothing. From
//! then on, each mutator notes in the journal which instruction or terminator it touched. The next
//! question adds those to the lists of their operands. Nothing is taken off a list until it is read,
//! when the entries that no longer use the value are dropped.

use std::sync::Mutex;

use cranelift_entity::{EntityRef, EntitySet};
use smallvec::SmallVec;

use super::{Block, Constant, Function, Inst, Value};
use crate::Header;
use crate::analysis::User;

const END: u32 = u32::MAX;

#[derive(Clone, Default)]
struct Lists {
    /// For each value, the first of its `entries`.
    heads: Vec<u32>,
    /// A user, and the next entry of the same list.
    entries: Vec<(User, u32)>,
    edits: Vec<User>,
    /// How many of `edits` the lists reflect.
    listed: usize,
    /// The others, so that a user is noted once however often it is touched.
    unlisted_insts: EntitySet<Inst>,
    unlisted_blocks: EntitySet<Block>,
    /// What has mentioned a variable since they were last removed.
    with_variables: Vec<User>,
}

/// The point at which a pass last had nothing left to do.
#[derive(Clone, Copy)]
struct Bookmark {
    name: &'static str,
    revision: u64,
    header_revision: u64,
    /// The length of the journal, if there was one.
    edits: Option<usize>,
}

/// The lock lets a question bring the lists up to date through a shared reference.
#[derive(Default)]
pub(super) struct Journal {
    lists: Mutex<Option<Box<Lists>>>,
    bookmarks: Vec<Bookmark>,
}

impl Clone for Journal {
    fn clone(&self) -> Self {
        Self {
            lists: Mutex::new(self.lists.lock().unwrap().clone()),
            bookmarks: self.bookmarks.clone(),
        }
    }
}

impl Journal {
    #[inline]
    pub fn note(&mut self, user: User) {
        if let Ok(Some(lists)) = self.lists.get_mut() {
            let is_new = match user {
                User::Inst(inst) => lists.unlisted_insts.insert(inst),
                User::Terminator(block) => lists.unlisted_blocks.insert(block),
            };
            if is_new {
                lists.edits.push(user);
            }
        }
    }
}

impl Lists {
    fn new(function: &Function) -> Box<Self> {
        let mut lists = Box::new(Self {
            heads: vec![END; function.value_bound()],
            entries: Vec::with_capacity(2 * function.inst_bound()),
            ..Self::default()
        });
        for user in function.every_user() {
            lists.add(function, user);
        }
        lists
    }

    fn catch_up(&mut self, function: &Function) {
        self.heads.resize(function.value_bound(), END);
        while let Some(&user) = self.edits.get(self.listed) {
            self.listed += 1;
            match user {
                User::Inst(inst) => self.unlisted_insts.remove(inst),
                User::Terminator(block) => self.unlisted_blocks.remove(block),
            };
            self.add(function, user);
        }
    }

    #[inline]
    fn add(&mut self, function: &Function, user: User) {
        let mut has_variable = false;
        let mut add = |value: Value| {
            has_variable |= function.is_variable(value);
            let head = &mut self.heads[value.index()];
            let is_first = (self.entries.get(*head as usize)).is_some_and(|first| first.0 == user);
            if !is_first && function.has_use_list(value) {
                let next = std::mem::replace(head, self.entries.len() as u32);
                self.entries.push((user, next));
            }
        };
        match user {
            User::Inst(inst) => {
                function[inst].args.iter().copied().for_each(add);
                has_variable |= function[inst]
                    .result
                    .is_some_and(|it| function.is_variable(it));
            }
            User::Terminator(block) => function.terminator(block).uses().for_each(&mut add),
        }
        if has_variable {
            self.with_variables.push(user);
        }
    }

    fn read(&mut self, function: &Function, value: Value) -> SmallVec<[User; 8]> {
        let mut users = SmallVec::new();
        let (mut previous, mut next) = (None::<usize>, self.heads[value.index()]);
        while let Some(&(user, further)) = self.entries.get(next as usize) {
            if function.is_present(user) && function.takes(user, value) {
                users.push(user);
                previous = Some(next as usize);
            } else {
                match previous {
                    Some(previous) => self.entries[previous].1 = further,
                    None => self.heads[value.index()] = further,
                }
            }
            next = further;
        }
        if users.len() > 1 {
            users.sort_unstable();
            users.dedup();
        }
        users
    }
}

/// Uses.
impl Function {
    /// The instructions and terminators that use `value` now, each once.
    ///
    /// Numbers have no lists, so for those it searches the function.
    ///
    /// ```
    /// use callpipe_ir::analysis::User;
    ///
    /// let mut function = callpipe_ir::Function::parse(
    ///     "function @square(i32 %x, i32 %y) -> i32 {
    ///        %1: i32 = mul %x, %x
    ///        return %1
    ///      }",
    /// )?;
    /// let &[x, y] = function.parameters(function.entry()) else { panic!() };
    /// assert!(matches!(function.users(x)[..], [User::Inst(_)]));
    ///
    /// function.replace_uses(x, y);
    /// assert!(function.users(x).is_empty());
    /// assert_eq!(function.users(y).len(), 1);
    /// # Ok::<(), callpipe_core::Error>(())
    /// ```
    pub fn users(&self, value: Value) -> SmallVec<[User; 8]> {
        if !self.has_use_list(value) {
            return (self.every_user().filter(|&user| self.takes(user, value))).collect();
        }
        self.with_lists(|lists| lists.read(self, value))
    }

    /// Makes all that uses `old` use `new`.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        self.hand_over(old, new);
        for user in self.users(old) {
            user.replace(self, old, new);
        }
    }

    /// Notes under `name` that a pass has dealt with the function as it now stands.
    pub fn set_bookmark(&mut self, name: &'static str, header: &Header) {
        let has_lists = matches!(self.journal.lists.get_mut(), Ok(Some(_)));
        let bookmark = Bookmark {
            name,
            revision: self.revision,
            header_revision: header.revision,
            edits: has_lists.then(|| self.with_lists(|lists| lists.edits.len())),
        };
        let bookmarks = &mut self.journal.bookmarks;
        match bookmarks.iter_mut().find(|old| old.name == name) {
            Some(old) => *old = bookmark,
            None => bookmarks.push(bookmark),
        }
    }

    /// Whether neither the function nor the header has been edited since a bookmark was set.
    pub fn is_at_bookmark(&self, name: &'static str, header: &Header) -> bool {
        self.bookmark(name, header)
            .is_some_and(|bookmark| bookmark.revision == self.revision)
    }

    /// What has been added or changed since a bookmark was set. Gives `None` if anything may have:
    /// there is no such bookmark, or the header has changed.
    pub fn edits_since(&self, name: &'static str, header: &Header) -> Option<SmallVec<[User; 8]>> {
        self.with_lists(|lists| {
            let edits = lists.edits[self.bookmark(name, header)?.edits?..].iter();
            Some(
                edits
                    .copied()
                    .filter(|&user| self.is_present(user))
                    .collect(),
            )
        })
    }

    /// For each block, whether it may mention a variable. The caller must then remove them all.
    pub(crate) fn take_blocks_with_variables(&mut self) -> Vec<bool> {
        let has_lists = matches!(self.journal.lists.get_mut(), Ok(Some(_)));
        let mut blocks = vec![!has_lists; self.block_bound()];
        if has_lists {
            for user in self.with_lists(|lists| std::mem::take(&mut lists.with_variables)) {
                if self.is_present(user) {
                    blocks[user.block(self).index()] = true;
                }
            }
        }
        blocks
    }

    fn bookmark(&self, name: &'static str, header: &Header) -> Option<&Bookmark> {
        let mut bookmarks = self.journal.bookmarks.iter();
        bookmarks.find(|each| each.name == name && each.header_revision == header.revision)
    }

    fn with_lists<T>(&self, ask: impl FnOnce(&mut Lists) -> T) -> T {
        let mut lists = self.journal.lists.lock().unwrap();
        let lists = lists.get_or_insert_with(|| Lists::new(self));
        lists.catch_up(self);
        ask(lists)
    }

    #[inline]
    fn has_use_list(&self, value: Value) -> bool {
        !matches!(
            self.as_constant(value),
            Some(Constant::Number(_) | Constant::Undefined)
        )
    }

    fn every_user(&self) -> impl Iterator<Item = User> + '_ {
        let terminators = self.blocks.keys().map(User::Terminator);
        let all = self.insts.keys().map(User::Inst).chain(terminators);
        all.filter(|&user| self.is_present(user))
    }

    #[inline]
    fn is_present(&self, user: User) -> bool {
        let block = match user {
            User::Inst(inst) => self.insts[inst].block.expand(),
            User::Terminator(block) => Some(block),
        };
        block.is_some_and(|block| !self.is_dropped(block))
    }

    #[inline]
    fn takes(&self, user: User, value: Value) -> bool {
        match user {
            User::Inst(inst) => self[inst].args.contains(&value),
            User::Terminator(block) => self.terminator(block).uses().any(|used| used == value),
        }
    }
}
