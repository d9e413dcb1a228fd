//! Hands out the addresses of a new process.

use std::ops::Range;

use callpipe_guest::memory::{Memory, PAGE_SIZE, Permissions};
use callpipe_riscv::isa::Xlen;

use super::Layout;
use super::image::Image;
use crate::process::Segment;

/// The segments so far.
pub(super) struct Space {
    pub xlen: Xlen,
    pub segments: Vec<Segment>,
    /// The address below which the next library goes.
    next: u64,
}

impl Space {
    /// A space with nothing but a stack.
    pub fn new(xlen: Xlen, layout: &Layout, stack_permissions: Permissions) -> Space {
        let stack = layout.stack_top - layout.stack_size..layout.stack_top;
        Space {
            xlen,
            segments: vec![Segment::zeroed("stack", stack, stack_permissions)],
            next: layout.mappings_top,
        }
    }

    pub fn word(&self) -> u64 {
        (self.xlen.bits() / 8).into()
    }

    fn add(&mut self, segment: Segment) -> Result<(), String> {
        let addresses = &segment.addresses;
        let overlaps = |other: &Segment| {
            other.addresses.start < addresses.end && addresses.start < other.addresses.end
        };
        let problem = if addresses.end > Memory::size_for(self.xlen.bits()) - PAGE_SIZE {
            "ends beyond the address space"
        } else if self.segments.iter().any(overlaps) {
            "overlaps another, or the stack"
        } else {
            self.segments.push(segment);
            return Ok(());
        };
        Err(format!("the segment at {:#x} {problem}", addresses.start))
    }

    /// Adds the segments of the file with that number, each `bias` from where it was linked for.
    pub fn map_at(&mut self, image: &Image, file: usize, bias: u64) -> Result<(), String> {
        image.segments.iter().try_for_each(|segment| {
            let Range { start, end } = segment.addresses;
            let addresses = bias.saturating_add(start)..bias.saturating_add(end);
            self.add(Segment {
                addresses,
                file: Some(file),
                ..segment.clone()
            })
        })
    }

    /// Finds room as `mmap` would, below all that has been handed out.
    fn reserve(&mut self, size: u64, alignment: u64) -> Result<u64, String> {
        let start = self
            .next
            .checked_sub(size)
            .map(|start| start - start % alignment.max(PAGE_SIZE));
        self.next = start
            .filter(|&start| start > 0)
            .ok_or("it does not fit in the address space")?;
        Ok(self.next)
    }

    /// Adds the segments of a library wherever there is room, and gives their bias.
    pub fn map(&mut self, image: &Image, file: usize) -> Result<u64, String> {
        let step = image.movable_by.filter(|_| image.xlen == self.xlen);
        let bias = self.reserve(
            image.end(),
            step.ok_or("it is not a shared object for this processor")?,
        )?;
        self.map_at(image, file, bias).map(|()| bias)
    }

    /// Adds a segment of zeros for the loader to write in, and gives its address.
    pub fn allocate(
        &mut self,
        name: &'static str,
        size: u64,
        alignment: u64,
    ) -> Result<u64, String> {
        let start = self.reserve(size, alignment)?;
        self.add(Segment::zeroed(
            name,
            start..start + size,
            Permissions::READ_WRITE,
        ))
        .map(|()| start)
    }
}
