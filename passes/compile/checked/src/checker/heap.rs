//! The checked heap. Each block lies in a *cell*, with marked bytes on both sides.
//!
//! A freed block stays marked, in *quarantine*, until so much more has been freed that a stale
//! pointer to it is unlikely to be left. Only then is its cell used again.

use std::collections::VecDeque;
use std::ops::{Index, Range};

use callpipe_machine::hart::Fault;
use callpipe_machine::linux::{Kernel, Reply};
use callpipe_machine::memory::{Memory, MemoryFault, PAGE_SIZE, Permissions};
use callpipe_machine::{Ending, Limit, Linux};
use rustc_hash::FxHashMap;

use super::stacks::StackId;
use crate::shadow::{self, Mark, UNSET};

const ALIGNMENT: u64 = 16;

/// Small cells are cut from mappings of this size.
const ARENA: u64 = 8 << 20;

/// How far beyond the last cell of an arena the shadow is marked.
const MARKED_AHEAD: u64 = 64 << 10;

/// A larger cell is a mapping of its own, whose shadow stays untouched but for the edges.
const LARGEST_SMALL: u64 = ARENA / 4;

/// The first blocks get a wide gap, so that in a small program even a far overflow lands in one.
const FIRST_BLOCKS: u64 = 1024;
const WIDE_GAP: u64 = 4096;
const NARROW_GAP: u64 = 32;

/// A larger block counts as set, and is not watched for races. Programs that take so much often use
/// little of it, and marking it would make the host provide three times its size.
pub const LARGEST_TRACKED: u64 = 32 << 20;

const QUARANTINE: u64 = 16 << 20;

/// The way to more memory.
pub struct Pages<'a> {
    kernel: &'a mut Kernel,
    memory: &'a mut Memory,
}

impl<'a> Pages<'a> {
    pub fn new(linux: &'a mut Linux, memory: &'a mut Memory) -> Self {
        let kernel = &mut linux.kernel;
        Pages { kernel, memory }
    }

    /// Maps as the program itself would, and so within its limits.
    fn map(&mut self, size: u64) -> Result<Option<u64>, Ending> {
        const MMAP: u64 = 222;
        const READ_WRITE: u64 = 3;
        const PRIVATE_ANONYMOUS: u64 = 0x22;
        let arguments = [0, size, READ_WRITE, PRIVATE_ANONYMOUS, u64::MAX, 0];
        match self.kernel.call(self.memory, MMAP, arguments) {
            Reply::Value(start) => Ok(u64::try_from(start).ok()),
            _ => Err(Ending::Limit(Limit::Memory)),
        }
    }
}

/// What `malloc` has given out.
#[derive(Clone)]
pub struct Block {
    pub start: u64,
    pub size: u64,
    pub made: StackId,
    pub freed: Option<StackId>,
    cell: Range<u64>,
}

fn is_small(cell: &Range<u64>) -> bool {
    cell.end - cell.start <= LARGEST_SMALL
}

/// The memory that a cell holds while in quarantine. A large one holds only addresses.
fn weight(cell: &Range<u64>) -> u64 {
    match is_small(cell) {
        true => cell.end - cell.start,
        false => QUARANTINE / 64,
    }
}

/// The number of a block. The gap before each block holds it, which spares `free` a search.
#[derive(Clone, Copy)]
pub struct BlockId(usize);

impl Index<BlockId> for Heap {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        self.blocks[id.0]
            .as_ref()
            .expect("the block is living or in quarantine")
    }
}

#[derive(Clone, Default)]
pub struct Heap {
    /// The living blocks and those in quarantine.
    blocks: Vec<Option<Block>>,
    unused_ids: Vec<BlockId>,
    /// Each has its cell again, since its record has long left the processor's cache when it leaves.
    quarantine: VecDeque<(BlockId, Range<u64>)>,
    quarantined_bytes: u64,
    /// The starts of free cells, by size.
    free_cells: FxHashMap<u64, Vec<u64>>,
    arenas: Vec<u64>,
    /// What is left of the last arena.
    unused: Range<u64>,
    marked_end: u64,
    blocks_made: u64,
    /// Whether new blocks count as set.
    pub omits_unset: bool,
    /// The shadow of a byte that is set.
    pub clean: u8,
}

/// Four sizes for each power of two, so that cells of few sizes serve all requests.
fn cell_size_for(bytes: u64) -> u64 {
    bytes.next_multiple_of(ALIGNMENT.max(1 << bytes.ilog2() >> 2))
}

fn copy(memory: &mut Memory, to: u64, from: u64, size: u64) -> Result<(), MemoryFault> {
    let mut buffer = [0; 1024];
    for done in (0..size).step_by(buffer.len()) {
        let part = &mut buffer[..(size - done).min(1024) as usize];
        part.copy_from_slice(memory.bytes(from + done, part.len() as u64)?);
        memory.write(to + done, part)?;
    }
    Ok(())
}

impl Heap {
    /// Every block, in no order.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().flatten()
    }

    /// All the memory that the heap has mapped.
    pub fn mappings(&self) -> impl Iterator<Item = Range<u64>> {
        let large = self.blocks().filter(|block| !is_small(&block.cell));
        let arenas = self.arenas.iter().map(|&start| start..start + ARENA);
        arenas.chain(large.map(|block| block.cell.clone()))
    }

    /// The living block that starts there.
    pub fn living(&self, start: u64, memory: &Memory) -> Option<BlockId> {
        let is_it = |&index: &usize| matches!(self.blocks.get(index), Some(Some(block)) if block.start == start && block.freed.is_none());
        // Code without checks may have overwritten the number.
        let noted = memory
            .load(start.wrapping_sub(8), 4)
            .ok()
            .map(|it| it as usize);
        (noted.into_iter().chain(0..self.blocks.len()).find(is_it)).map(BlockId)
    }

    /// A new block, or `None` if there is no memory for it.
    pub fn allocate(
        &mut self,
        size: u64,
        alignment: u64,
        is_zeroed: bool,
        made: StackId,
        pages: &mut Pages,
    ) -> Result<Option<u64>, Ending> {
        let alignment = alignment.max(ALIGNMENT);
        if size.saturating_add(alignment) >= shadow::mirror_bit(pages.memory.size()) - ARENA {
            return Ok(None);
        }
        self.blocks_made += 1;
        let gap = match self.blocks_made {
            ..=FIRST_BLOCKS => WIDE_GAP,
            _ => (size / 8).clamp(NARROW_GAP, WIDE_GAP),
        };
        let needed = gap + (alignment - ALIGNMENT) + size + gap;
        let mut cell = self.find_cell(needed, pages)?;
        if cell.is_none() {
            self.shorten_quarantine(0, pages.memory);
            cell = self.find_cell(needed, pages)?;
        }
        let (Some(cell), memory) = (cell, &mut *pages.memory) else {
            return Ok(None);
        };
        let start = (cell.start + gap / ALIGNMENT * ALIGNMENT).next_multiple_of(alignment);
        shadow::mark(memory, cell.start..start, Mark::Gap);
        shadow::mark(memory, start + size..cell.end, Mark::Gap);
        let is_unset = !is_zeroed && !self.omits_unset && size <= LARGEST_TRACKED;
        if (is_unset || needed <= LARGEST_SMALL)
            && let Ok(bytes) = memory.bytes_mut(start, size)
        {
            bytes.fill(if is_zeroed { 0 } else { UNSET });
        }
        if is_unset {
            shadow::leave_unset(memory, start..start + size, made.as_source());
        } else if needed <= LARGEST_SMALL || self.clean != 0 && size <= LARGEST_TRACKED {
            shadow::fill(memory, start..start + size, self.clean);
        }
        let id = self.unused_ids.pop().unwrap_or_else(|| {
            self.blocks.push(None);
            BlockId(self.blocks.len() - 1)
        });
        _ = memory.store(start - 8, 4, id.0 as u64);
        self.blocks[id.0] = Some(Block {
            start,
            size,
            made,
            freed: None,
            cell,
        });
        Ok(Some(start))
    }

    fn find_cell(&mut self, needed: u64, pages: &mut Pages) -> Result<Option<Range<u64>>, Ending> {
        if needed > LARGEST_SMALL {
            let size = needed.next_multiple_of(PAGE_SIZE);
            return Ok(pages.map(size)?.map(|start| start..start + size));
        }
        let size = cell_size_for(needed);
        if let Some(start) = self.free_cells.get_mut(&size).and_then(Vec::pop) {
            return Ok(Some(start..start + size));
        }
        if self.unused.end - self.unused.start < size {
            let Some(start) = pages.map(ARENA)? else {
                return Ok(None);
            };
            self.arenas.push(start);
            self.unused = start..start + ARENA;
            self.marked_end = start;
        }
        self.unused.start += size;
        if self.marked_end < self.unused.start + MARKED_AHEAD {
            let end = self.unused.end.min(self.unused.start + 2 * MARKED_AHEAD);
            shadow::mark(pages.memory, self.marked_end..end, Mark::Gap);
            self.marked_end = end;
        }
        Ok(Some(self.unused.start - size..self.unused.start))
    }

    /// Always moves the block, so that a pointer that still points to the old one is caught.
    pub fn reallocate(
        &mut self,
        id: BlockId,
        size: u64,
        stack: StackId,
        pages: &mut Pages,
    ) -> Result<Option<u64>, Ending> {
        let Some(new) = self.allocate(size, ALIGNMENT, false, stack, pages)? else {
            return Ok(None);
        };
        let (kept, memory) = (self[id].size.min(size), &mut *pages.memory);
        let old = self[id].start;
        let mirror = shadow::mirror_bit(memory.size());
        let mut parts = vec![(new, old)];
        if !self.omits_unset {
            parts.push((new ^ mirror, old ^ mirror));
            if shadow::first_unset(memory, old, kept).is_some() {
                parts.push((
                    shadow::source_of(memory, new),
                    shadow::source_of(memory, old),
                ));
            }
        }
        for (to, from) in parts {
            // Only the program's own `mprotect` can make this fail.
            copy(memory, to, from, kept).map_err(|fault| Ending::Fault(Fault::Memory(fault)))?;
        }
        self.free(id, stack, memory);
        Ok(Some(new))
    }

    /// Frees a living block.
    pub fn free(&mut self, id: BlockId, freed: StackId, memory: &mut Memory) {
        let block = self.blocks[id.0].as_mut().expect("it is living");
        block.freed = Some(freed);
        // Pages that allow nothing take no memory, and any use of them faults.
        if is_small(&block.cell) || memory.map(block.cell.clone(), Permissions::NONE).is_err() {
            shadow::mark(memory, block.start..block.start + block.size, Mark::Freed);
        }
        self.quarantined_bytes += weight(&block.cell);
        self.quarantine.push_back((id, block.cell.clone()));
        self.shorten_quarantine(QUARANTINE, memory);
    }

    fn shorten_quarantine(&mut self, most: u64, memory: &mut Memory) {
        while self.quarantined_bytes > most
            && let Some((id, cell)) = self.quarantine.pop_front()
        {
            self.blocks[id.0] = None;
            self.unused_ids.push(id);
            self.quarantined_bytes -= weight(&cell);
            if is_small(&cell) {
                let cells = self.free_cells.entry(cell.end - cell.start).or_default();
                cells.push(cell.start);
            } else {
                // Addresses whose marks cannot be cleared must not be used again.
                _ = shadow::forget(memory, cell.clone()).and_then(|()| memory.unmap(cell));
            }
        }
    }
}
