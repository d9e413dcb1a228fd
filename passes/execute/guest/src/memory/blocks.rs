//! What stands in for the module `mapping` in a browser, where all of callpipe has 4 GiB of
//! addresses and no page can be protected.
//!
//! The range is cut into chunks, and a table gives the host address of each that is in use. Chunks
//! that the guest has mapped side by side are kept in one block, so that any run of its bytes is a
//! slice. A block is not written to until pages are attached, so until then it costs only addresses.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;

use bitflags::bitflags;
use rustix::fd::BorrowedFd;

/// A position in a mapping.
pub(super) type Offset = u64;

const CHUNK: u64 = 128 << 20;

bitflags! {
    /// What an operating system would enforce. Here the page table alone does.
    pub(super) struct ProtFlags: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

pub(super) type MprotectFlags = ProtFlags;

pub(super) fn host_page() -> Offset {
    super::PAGE_SIZE
}

/// The address of the byte at `offset` from the chunk whose entry in the table is at `origin`.
///
/// # Safety
/// The table must be alive, and have an entry for the offset.
#[inline(always)]
pub(super) unsafe fn address_from(origin: *mut u8, offset: u64) -> *mut u8 {
    // SAFETY: as the caller has promised.
    let chunk = unsafe { *origin.cast::<*mut u8>().add((offset / CHUNK) as usize) };
    chunk.wrapping_add((offset % CHUNK) as usize)
}

#[derive(Debug)]
struct Block {
    chunks: Range<usize>,
    /// Only its capacity is used.
    room: Vec<u8>,
}

/// A range that has pages only where they have been attached.
#[derive(Debug)]
pub struct Mapping {
    size: u64,
    table: Box<[Cell<*mut u8>]>,
    blocks: RefCell<Vec<Block>>,
}

// SAFETY: the table points only into the blocks, which the mapping owns.
unsafe impl Send for Mapping {}

fn chunks_of(range: &Range<u64>) -> Range<usize> {
    (range.start / CHUNK) as usize..range.end.div_ceil(CHUNK) as usize
}

impl Mapping {
    pub(super) fn unreserved(size: u64) -> io::Result<Mapping> {
        Ok(Mapping {
            size,
            table: vec![Cell::default(); size.div_ceil(CHUNK) as usize].into(),
            blocks: RefCell::default(),
        })
    }

    /// `size` zero bytes for reading and writing.
    pub fn zeroed(size: usize) -> io::Result<Mapping> {
        let mut mapping = Mapping::unreserved(size as u64)?;
        mapping.make_room(0..size as u64)?;
        mapping.attach(0..size as u64, ProtFlags::all())?;
        Ok(mapping)
    }

    pub(super) fn is_reserved(&self) -> bool {
        false
    }

    fn allocate(&self, chunks: Range<usize>) -> io::Result<Block> {
        let size = self.size.min(chunks.len() as u64 * CHUNK);
        let mut room = Vec::new();
        room.try_reserve_exact(usize::try_from(size).map_err(io::Error::other)?)?;
        Ok(Block { chunks, room })
    }

    fn enter(&self, mut block: Block) {
        let start = block.room.as_mut_ptr();
        for (index, entry) in self.table[block.chunks.clone()].iter().enumerate() {
            entry.set(start.wrapping_add(index * CHUNK as usize));
        }
        self.blocks.borrow_mut().push(block);
    }

    /// Puts `range` into one block, and moves the blocks that it overlaps into that.
    pub(super) fn make_room(&mut self, range: Range<u64>) -> io::Result<()> {
        let wanted = chunks_of(&range);
        let overlaps = |it: &Block| it.chunks.start < wanted.end && wanted.start < it.chunks.end;
        let mut all = wanted.clone();
        for block in self.blocks.get_mut().iter().filter(|it| overlaps(it)) {
            all = all.start.min(block.chunks.start)..all.end.max(block.chunks.end);
        }
        if self.blocks.get_mut().iter().any(|it| it.chunks == all) {
            return Ok(());
        }
        let mut new = self.allocate(all)?;
        for old in self.blocks.get_mut().extract_if(.., |it| overlaps(it)) {
            let offset = (old.chunks.start - new.chunks.start) * CHUNK as usize;
            let size = old.chunks.len() * CHUNK as usize;
            // SAFETY: the old chunks are among the new. `&mut self` rules out references to them.
            unsafe { (new.room.as_mut_ptr().add(offset)).copy_from(old.room.as_ptr(), size) };
        }
        self.enter(new);
        Ok(())
    }

    /// Fills with zeros a range that has no pages. Nothing moves, so a chunk that is new here is a
    /// block of its own.
    pub(super) fn attach(&self, range: Range<u64>, _: ProtFlags) -> io::Result<()> {
        assert!(range.end <= self.size);
        for chunk in chunks_of(&range) {
            if self.table[chunk].get().is_null() {
                self.enter(self.allocate(chunk..chunk + 1)?);
            }
            let start = range.start.max(chunk as u64 * CHUNK);
            let end = range.end.min((chunk as u64 + 1) * CHUNK);
            // SAFETY: the bytes lie in this chunk, and nothing refers to them yet.
            unsafe { self.at(start).write_bytes(0, (end - start) as usize) };
        }
        Ok(())
    }

    /// How far the bytes from the start of `range` follow each other on the host too.
    pub(super) fn unbroken_end(&self, range: Range<u64>) -> u64 {
        let blocks = self.blocks.borrow();
        let first = (range.start / CHUNK) as usize;
        let block = blocks.iter().find(|it| it.chunks.contains(&first));
        block.map_or(range.start, |it| {
            range.end.min(it.chunks.end as u64 * CHUNK)
        })
    }

    /// The address of the byte at `offset`.
    #[inline]
    pub fn at(&self, offset: u64) -> *mut u8 {
        let chunk = self.table[(offset / CHUNK) as usize].get();
        chunk.wrapping_add((offset % CHUNK) as usize)
    }

    /// What [`address_from`] needs to count from `offset`, which must start a chunk.
    #[inline]
    pub(super) fn origin(&self, offset: u64) -> *mut u8 {
        let entries = &self.table[(offset / CHUNK) as usize..];
        entries.as_ptr().cast_mut().cast()
    }

    pub(super) fn replace(
        &mut self,
        _: Range<u64>,
        _: Option<(BorrowedFd, u64)>,
    ) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn protect(&mut self, _: Range<u64>, _: MprotectFlags) -> io::Result<()> {
        Ok(())
    }

    pub(super) fn populate(&mut self, _: Range<u64>) {}

    /// A browser takes no memory back, and pages are cleared when they are next attached.
    pub(super) fn discard(&mut self, _: Range<u64>) -> io::Result<()> {
        Ok(())
    }
}
