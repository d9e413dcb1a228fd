//! The heap: `sbrk`, and the allocator that Venus has in place of a C library.
//!
//! Blocks lie where Venus puts them, each after room for a header and with no alignment. What is
//! known about them is kept here, out of the program's reach. As in Venus, free blocks are split
//! and never joined.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use callpipe_machine::memory::{Memory, PAGE_SIZE, Permissions};
use callpipe_machine::{Ending, Limit};

use crate::host::{Halt, Served};

const HEADER: u64 = 24;

/// What a stretch of memory is, for the memory checker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Static,
    Break,
    Live,
    Freed,
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    /// The size that was asked for.
    pub size: u64,
    pub used_as: Use,
    room: u64,
}

pub(super) struct Heap {
    pub end: u64,
    pub blocks: BTreeMap<u64, Block>,
    /// The room and the address of each block that can be used again.
    free: BTreeSet<(u64, u64)>,
    /// Whether blocks are kept apart and never used again, so that every stray access shows.
    is_checked: bool,
    has_started: bool,
    pub live: u64,
}

impl Heap {
    /// An empty heap; for the memory checker, with the program's own data.
    pub fn new(start: u64, items: Option<&Vec<Range<u64>>>) -> Heap {
        let mut heap = Heap {
            end: start,
            blocks: BTreeMap::new(),
            free: BTreeSet::new(),
            is_checked: items.is_some(),
            has_started: false,
            live: 0,
        };
        for item in items.into_iter().flatten() {
            heap.record(item.start, item.end - item.start, 0, Use::Static);
        }
        heap
    }

    fn record(&mut self, address: u64, size: u64, room: u64, used_as: Use) {
        let block = Block {
            size,
            used_as,
            room,
        };
        self.blocks.insert(address, block);
    }

    /// Moves the end up, and gives the old one; `None` if it would reach the stack.
    fn grow(&mut self, size: u64, stack: u64, memory: &mut Memory) -> Served<Option<u64>> {
        let (old, new) = (self.end, self.end + size);
        if new >= stack.min(memory.size()) {
            return Ok(None);
        }
        let pages = old.next_multiple_of(PAGE_SIZE)..new.next_multiple_of(PAGE_SIZE);
        // The program may have touched some of them already.
        let mut edges = vec![pages.end];
        edges.extend(
            memory
                .areas(pages.clone())
                .flat_map(|it| [it.range.end, it.range.start]),
        );
        edges.push(pages.start);
        for &[end, start] in edges
            .as_chunks()
            .0
            .iter()
            .filter(|[end, start]| start < end)
        {
            (memory.map(start..end, Permissions::READ_WRITE))
                .map_err(|_| Halt::End(Ending::Limit(Limit::Memory)))?;
        }
        self.end = new;
        Ok(Some(old))
    }

    pub fn sbrk(&mut self, size: u64, stack: u64, memory: &mut Memory) -> Served<Option<u64>> {
        let old = self.grow(size, stack, memory)?;
        if let Some(old) = old.filter(|_| self.is_checked && size > 0) {
            // Programs may count on one piece following another.
            let last = self.blocks.last_key_value();
            let joined = last.filter(|&(at, it)| it.used_as == Use::Break && at + it.size == old);
            let start = joined.map_or(old, |(&start, _)| start);
            self.record(start, self.end - start, 0, Use::Break);
        }
        Ok(old)
    }

    /// The address of a new block, or 0.
    pub fn allocate(&mut self, size: i32, stack: u64, memory: &mut Memory) -> Served<u64> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.grow(HEADER, stack, memory)?;
        }
        let Ok(size @ 1..) = u64::try_from(size) else {
            return Ok(0);
        };
        let (address, room) = match self.free.range((size, 0)..).next() {
            Some(&(room, address)) => {
                self.free.remove(&(room, address));
                match room.checked_sub(size + HEADER) {
                    Some(rest @ 2..) => {
                        self.free.insert((rest, address + size + HEADER));
                        (address, size)
                    }
                    _ => (address, room),
                }
            }
            None => {
                let margin = if self.is_checked { size } else { 0 };
                match self.grow(HEADER + size + 2 * margin, stack, memory)? {
                    Some(start) => (start + HEADER + margin, size),
                    None => return Ok(0),
                }
            }
        };
        self.record(address, size, room, Use::Live);
        self.live += 1;
        Ok(address)
    }

    /// The size of a live block, or why there is none at that address.
    pub fn size_of(&self, address: u64) -> Result<u64, &'static str> {
        match self.blocks.get(&address) {
            Some(block) if block.used_as == Use::Live => Ok(block.size),
            Some(block) if block.used_as == Use::Freed => Err("has been freed already"),
            _ => Err("did not come from malloc"),
        }
    }

    /// Frees a block that [`Heap::size_of`] has found.
    pub fn free(&mut self, address: u64) {
        let block = self.blocks.get_mut(&address).expect("the block is live");
        block.used_as = Use::Freed;
        self.live -= 1;
        if !self.is_checked {
            self.free.insert((block.room, address));
        }
    }
}
