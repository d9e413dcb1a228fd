//! Where translated code is put together, and where it runs from.
#![allow(unsafe_code)]

use std::io;

use callpipe_guest::memory::{Mapping, PAGE_SIZE};
use dynasmrt::SimpleAssembler;
use rustix::mm::MprotectFlags;

/// The size of the buffer. When it fills, everything is translated afresh.
pub(super) const CAPACITY: u32 = 128 << 20;

/// Room for the largest region: none of its instructions comes near a kilobyte.
const REGION_ROOM: u32 = 1024 * super::region::MAX_INSTRUCTIONS as u32;

/// Regions start at a multiple of this.
const ALIGNMENT: u32 = 16;

/// Code under construction, which knows the offset in the buffer that it is meant for.
pub(super) struct Draft {
    pub ops: SimpleAssembler,
    start: u32,
}

impl Draft {
    pub fn new(start: u32) -> Draft {
        Draft {
            ops: SimpleAssembler::new(),
            start,
        }
    }

    /// The offset of the next instruction.
    pub fn here(&self) -> u32 {
        self.start + self.ops.ops.len() as u32
    }

    /// Points the jump or call that ends at `end`, and has a 32-bit distance, at `target`.
    pub fn aim(&mut self, end: u32, target: u32) {
        let index = (end - self.start) as usize;
        self.ops.ops[index - 4..index].copy_from_slice(&target.wrapping_sub(end).to_le_bytes());
    }

    /// Points the jump or call that was just written at `target`.
    pub fn aim_last(&mut self, target: u32) {
        self.aim(self.here(), target);
    }

    /// Points the jump that ends at `end` at the next instruction.
    pub fn land(&mut self, end: u32) {
        self.aim(end, self.here());
    }
}

/// Executable memory. No page of it is ever writable and executable at once.
pub(super) struct CodeBuffer {
    mapping: Mapping,
    end: u32,
}

impl CodeBuffer {
    pub fn new() -> io::Result<CodeBuffer> {
        Ok(CodeBuffer {
            mapping: Mapping::reserve(CAPACITY as usize)?,
            end: 0,
        })
    }

    /// The host address of offset 0.
    pub fn base(&self) -> u64 {
        self.mapping.at(0) as u64
    }

    /// The offset at which the next code will go.
    pub fn end(&self) -> u32 {
        self.end
    }

    pub fn is_nearly_full(&self) -> bool {
        CAPACITY - self.end < REGION_ROOM
    }

    pub fn truncate(&mut self, end: u32) {
        self.end = end;
    }

    /// Appends a draft, and points each jump of `links`, given by its end, at a new target.
    pub fn install(&mut self, draft: &Draft, links: &[(u32, u32)]) -> io::Result<()> {
        assert!(
            draft.start == self.end
                && links
                    .iter()
                    .all(|link| (4..=draft.here()).contains(&link.0))
        );
        let first = links.iter().map(|link| link.0 - 4).fold(self.end, u32::min) as usize;
        let page = PAGE_SIZE as usize;
        let pages = first - first % page..(draft.here() as usize).next_multiple_of(page);
        self.mapping
            .protect(pages.clone(), MprotectFlags::READ | MprotectFlags::WRITE)?;
        let write = |offset: u32, bytes: &[u8]| {
            // SAFETY: everything written lies in `pages`, which `protect` found to be in the
            // mapping and made writable. No translated code runs meanwhile.
            unsafe {
                self.mapping
                    .at(offset as usize)
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            }
        };
        write(self.end, &draft.ops.ops);
        for &(end, target) in links {
            write(end - 4, &target.wrapping_sub(end).to_le_bytes());
        }
        self.end = draft.here().next_multiple_of(ALIGNMENT);
        self.mapping
            .protect(pages, MprotectFlags::READ | MprotectFlags::EXEC)
    }
}
