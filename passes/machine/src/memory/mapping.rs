//! A range of host address space, reserved whole and opened a few pages at a time.

use std::io;
use std::ops::Range;
use std::ptr::{self, NonNull};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

/// Anonymous host pages. They cost nothing until they are touched, and read as zero at first.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: a mapping owns its pages, as a `Box` owns its allocation.
unsafe impl Send for Mapping {}

const FLAGS: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

impl Mapping {
    /// Reserves `size` bytes that cannot be accessed yet.
    pub fn reserve(size: usize) -> io::Result<Mapping> {
        Mapping::new(size, ProtFlags::empty())
    }

    /// Maps `size` zero bytes for reading and writing.
    pub fn zeroed(size: usize) -> io::Result<Mapping> {
        Mapping::new(size, ProtFlags::READ | ProtFlags::WRITE)
    }

    fn new(size: usize, protection: ProtFlags) -> io::Result<Mapping> {
        // SAFETY: the kernel picks an unused address, so no existing memory is affected.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), size, protection, FLAGS) }?;
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Mapping { start, size })
    }

    /// The address of the byte at `offset`.
    pub fn at(&self, offset: usize) -> *mut u8 {
        self.start.as_ptr().wrapping_add(offset)
    }

    /// Sets how the whole host pages in `range` may be used.
    pub fn protect(&mut self, range: Range<usize>, protection: MprotectFlags) -> io::Result<()> {
        assert!(range.end <= self.size);
        // SAFETY: the pages are this mapping's own, and `&mut self` rules out references to them.
        Ok(unsafe { mm::mprotect(self.at(range.start).cast(), range.len(), protection) }?)
    }

    /// Has writable pages allocated in one call rather than a fault each, where the host can.
    pub fn populate(&mut self, range: Range<usize>) {
        assert!(range.end <= self.size);
        #[cfg(target_os = "linux")]
        // SAFETY: the pages are this mapping's own, and their contents do not change.
        let _ = unsafe {
            mm::madvise(
                self.at(range.start).cast(),
                range.len(),
                mm::Advice::LinuxPopulateWrite,
            )
        };
    }

    /// Gives the whole host pages in `range` back to the system and makes them inaccessible.
    pub fn discard(&mut self, range: Range<usize>) -> io::Result<()> {
        assert!(range.end <= self.size);
        let (start, flags) = (self.at(range.start).cast(), FLAGS | MapFlags::FIXED);
        // SAFETY: the pages are this mapping's own, and `&mut self` rules out references to them.
        unsafe { mm::mmap_anonymous(start, range.len(), ProtFlags::empty(), flags) }?;
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is exactly the range that `new` mapped, and its owner is going away.
        // A failure would only leak address space.
        let _ = unsafe { mm::munmap(self.at(0).cast(), self.size) };
    }
}
