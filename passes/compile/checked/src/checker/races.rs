//! Finds data races, and knows who holds each lock.
//!
//! When the first thread is made, every set byte of the variables and blocks gets the shadow
//! `WATCHED`. That sends each access to the run-time part, which passes on the first of its kind since
//! the thread last released anything. Until then, nothing here costs anything.
//!
//! Each word remembers a few accesses. A new one races with an old one to the same bytes if either
//! writes, and the old one does not happen before it.

use std::ops::Range;

use callpipe_core::Note;
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::{Memory, PAGE_SIZE};
use rustc_hash::FxHashMap;

use super::Checker;
use super::clocks::{Clocks, Epoch};
use super::heap::LARGEST_TRACKED;
use super::objects::Object;
use super::report::{Finding, Touch};
use super::stacks::StackId;
use crate::shadow::{self, WATCHED};

const WORD: u64 = 8;

/// How many accesses a word remembers.
const KEPT: usize = 3;

/// The history of more pages than this is forgotten, which bounds it to some 400 MiB.
const MAX_PAGES: usize = 1 << 14;

/// The kinds of synchronisation, as in `checks.h`.
pub const RELEASE: u64 = 0;
pub const ACQUIRE: u64 = 1;
const RELAXED_STORE: u64 = 2;
const RELAXED_LOAD: u64 = 3;
const FENCE: u64 = 4;
const LOCK: u64 = 5;
const UNLOCK: u64 = 6;

#[derive(Clone, Copy, Default)]
pub struct Access {
    epoch: Epoch,
    place: StackId,
    /// A bit for each byte of the word; none if this is no access.
    bytes: u8,
    is_write: bool,
}

type Page = [[Access; KEPT]; (PAGE_SIZE / WORD) as usize];

struct Holder {
    lock: u64,
    thread: u32,
    place: StackId,
}

#[derive(Default)]
pub struct Races {
    pub clocks: Clocks,
    pages: FxHashMap<u64, Box<Page>>,
    holders: FxHashMap<u64, Vec<Holder>>,
    /// Counts the epochs of all threads together.
    epochs: u32,
}

/// The words that `range` touches, each with a bit for the bytes that it does.
fn words(range: Range<u64>) -> impl Iterator<Item = (u64, u8)> {
    let starts = (range.start - range.start % WORD..range.end).step_by(WORD as usize);
    starts.map(move |word| {
        let (first, end) = (
            range.start.saturating_sub(word),
            (range.end - word).min(WORD),
        );
        (word, ((1_u16 << end) - (1 << first)) as u8)
    })
}

fn index_in_page(word: u64) -> usize {
    (word % PAGE_SIZE / WORD) as usize
}

impl Races {
    /// Records an access, unless it races: then gives the other, and the first byte of both.
    fn access(&mut self, thread: u32, touch: Touch, place: StackId) -> Result<(), (Access, u64)> {
        if self.pages.len() > MAX_PAGES {
            self.pages.clear();
        }
        let ((epoch, clock), is_write) = (self.clocks.now(thread), touch.is_write);
        for (word, bytes) in words(touch.start..touch.start + touch.size) {
            let page = (self.pages.entry(word / PAGE_SIZE))
                .or_insert_with(|| Box::new([[Access::default(); KEPT]; _]));
            let (kept, mut new) = (&mut page[index_in_page(word)], bytes);
            for old in kept.iter_mut().filter(|old| old.bytes != 0) {
                let shared = old.bytes & bytes;
                if !clock.has_seen(old.epoch) {
                    if shared != 0 && (is_write || old.is_write) {
                        return Err((*old, word + u64::from(shared.trailing_zeros())));
                    }
                } else if (old.epoch, old.place, old.is_write) == (epoch, place, is_write) {
                    new |= std::mem::take(&mut old.bytes);
                } else if is_write || !old.is_write {
                    // Whatever would race with the old access there races with the new one too.
                    old.bytes &= !bytes;
                }
            }
            let worth =
                |old: &&mut Access| (old.bytes != 0, old.is_write, !clock.has_seen(old.epoch));
            *kept.iter_mut().min_by_key(worth).expect("some are kept") = Access {
                epoch,
                place,
                bytes: new,
                is_write,
            };
        }
        Ok(())
    }

    /// Forgets the accesses to memory that is to serve anew, and gives one that `thread` has not seen.
    pub fn forget(&mut self, range: Range<u64>, thread: u32) -> Option<(Access, u64)> {
        if self.pages.is_empty() {
            return None;
        }
        let (clock, mut unseen) = (self.clocks.now(thread).1, None);
        for number in range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE) {
            let Some(page) = self.pages.get_mut(&number) else {
                continue;
            };
            let start = number * PAGE_SIZE;
            for (word, _) in words(start.max(range.start)..range.end.min(start + PAGE_SIZE)) {
                let mut old = std::mem::take(&mut page[index_in_page(word)]).into_iter();
                let found = old.find(|old| old.bytes != 0 && !clock.has_seen(old.epoch));
                unseen = unseen.or(found.map(|old| (old, word)));
            }
        }
        unseen
    }
}

impl Checker<'_> {
    /// Starts to look at every access, just before the first thread is made.
    pub(super) fn watch(&mut self, memory: &mut Memory) {
        let variables = self.declared.iter().copied().chain(self.locals(memory));
        let living = self.heap.blocks().filter(|block| block.freed.is_none());
        let blocks = living.map(|block| (block.start, block.size));
        let all = Vec::from_iter(variables.map(|it| (it.start, it.size)).chain(blocks));
        let mirror = shadow::mirror_bit(memory.size());
        for (start, size) in all {
            // Nothing can race on a constant.
            if size <= LARGEST_TRACKED
                && memory.bytes_mut(start, size).is_ok()
                && let Ok(shadows) = memory.bytes_mut(start ^ mirror, size)
            {
                for shadow in shadows.iter_mut().filter(|shadow| **shadow == 0) {
                    *shadow = WATCHED;
                }
            }
        }
        self.heap.clean = WATCHED;
    }

    /// `caller` is the return address of the test's call, if the run-time part knows it.
    pub(super) fn observe(
        &mut self,
        touch: Touch,
        caller: u64,
        hart: &Hart,
        memory: &Memory,
    ) -> Result<(), Finding> {
        if self.stopped.is_some() || memory.bytes(touch.start, touch.size).is_err() {
            return Ok(());
        }
        let place =
            (self.stacks.of_call(caller)).unwrap_or_else(|| self.stacks.record(hart, memory));
        let verb = if touch.is_write { "writes" } else { "reads" };
        (self.races.access(hart.thread, touch, place))
            .map_err(|race| self.explain_race(race, verb, hart, memory))
    }

    /// To free a block is to write all of it.
    pub(super) fn observe_free(
        &mut self,
        block: Range<u64>,
        hart: &Hart,
        memory: &Memory,
    ) -> Result<(), Finding> {
        match self.races.forget(block, hart.thread) {
            Some(race) if self.stopped.is_none() => {
                Err(self.explain_race(race, "frees", hart, memory))
            }
            _ => Ok(()),
        }
    }

    /// For `UNLOCK`, `other` is the object that is released.
    pub(super) fn synchronise(
        &mut self,
        [kind, object, other]: [u64; 3],
        hart: &Hart,
        memory: &mut Memory,
    ) {
        let (races, thread) = (&mut self.races, hart.thread);
        match kind {
            RELEASE | RELAXED_STORE => races.clocks.release(thread, object, kind != RELEASE),
            ACQUIRE | RELAXED_LOAD => races.clocks.acquire(thread, object, kind != ACQUIRE),
            FENCE => races.clocks.fence(thread),
            LOCK => {
                races.clocks.acquire(thread, object, false);
                let (lock, place) = (object, self.stacks.record(hart, memory));
                let holders = races.holders.entry(lock).or_default();
                holders.push(Holder {
                    lock,
                    thread,
                    place,
                });
            }
            UNLOCK => {
                races.clocks.release(thread, other, false);
                if let Some(holders) = races.holders.get_mut(&object).filter(|it| !it.is_empty()) {
                    holders.remove(
                        holders
                            .iter()
                            .rposition(|it| it.thread == thread)
                            .unwrap_or(0),
                    );
                }
            }
            _ => {}
        }
        if matches!(kind, RELEASE | FENCE | UNLOCK) || !self.threads.has_stamp(memory) {
            races.epochs = races.epochs.wrapping_add(1);
            self.threads.set_stamp(races.epochs << 8 | 1 << 31, memory);
        }
    }

    fn explain_race(
        &self,
        (other, address): (Access, u64),
        verb: &str,
        hart: &Hart,
        memory: &Memory,
    ) -> Finding {
        let object = self.object_holding(address, memory);
        let name = (object.as_ref()).map_or("memory".into(), |object| object.name(memory));
        let (own, rival) = (hart.thread + 1, self.races.clocks.owner(other.epoch) + 1);
        let done = if other.is_write { "written" } else { "read" };
        let mut finding = Finding::new(
            "data race",
            format!(
                "thread {own} {verb} {name}, which thread {rival} has {done}, and nothing orders the two"
            ),
            "hold one mutex around both, make the variable `_Atomic`, or join the other thread first",
        );
        finding.notes = (self.stacks).notes(
            other.place,
            &format!("thread {rival} has {done} it"),
            memory,
        );
        finding.notes.extend(
            object
                .iter()
                .flat_map(|object| self.history(object, memory)),
        );
        finding
    }

    fn object_holding(&self, address: u64, memory: &Memory) -> Option<Object> {
        (self.object_near(address, memory)).filter(|object| object.addresses().contains(&address))
    }

    /// Says who holds the lock with that word.
    pub(super) fn describe_holders(&self, lock: u64, memory: &Memory) -> Vec<Note> {
        let describe = |&Holder {
                            lock,
                            thread,
                            place,
                        }: &Holder| {
            let name = match self.object_holding(lock, memory) {
                Some(object) => format!("that lock, in {},", object.name(memory)),
                None => "that lock".into(),
            };
            let happened = format!("{name} is held by thread {}, which took it", thread + 1);
            self.stacks.notes(place, &happened, memory).remove(0)
        };
        (self
            .races
            .holders
            .get(&lock)
            .into_iter()
            .flatten()
            .map(describe))
        .collect()
    }
}
