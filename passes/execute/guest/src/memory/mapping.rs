//! A range of host address space, set aside whole and opened a few pages at a time.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};

use rustix::mm::{self, MapFlags};
pub(super) use rustix::mm::{MprotectFlags, ProtFlags};
pub(super) use rustix::param::page_size as host_page;

use super::unreserved::Claim;

/// A position in a mapping.
pub(super) type Offset = usize;

/// The address of the byte at `offset` from `origin`.
///
/// # Safety
/// Both must lie in one mapping.
#[inline(always)]
pub(super) unsafe fn address_from(origin: *mut u8, offset: u64) -> *mut u8 {
    // SAFETY: as the caller has promised.
    unsafe { origin.add(offset as usize) }
}

/// Anonymous host pages. They cost nothing until they are touched, and read as zero at first.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    size: usize,
    /// Present if the range is not reserved, and has pages only where they have been attached.
    claim: Option<Claim>,
    /// The file behind the pages that are in use, if there is one, and the offset of its start.
    #[cfg(target_os = "linux")]
    shared: Option<(std::os::fd::OwnedFd, usize)>,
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
        Ok(Mapping {
            start,
            size,
            claim: None,
            #[cfg(target_os = "linux")]
            shared: None,
        })
    }

    /// A range of `size` bytes that takes no address space until pages are attached to it.
    pub(super) fn unreserved(size: usize) -> io::Result<Mapping> {
        let claim = Claim::new(size)?;
        Ok(Mapping {
            start: NonNull::new(claim.start()).ok_or(io::ErrorKind::OutOfMemory)?,
            size,
            claim: Some(claim),
            #[cfg(target_os = "linux")]
            shared: None,
        })
    }

    pub(super) fn is_reserved(&self) -> bool {
        self.claim.is_none()
    }

    /// Maps pages in a part of an unreserved range that has none.
    pub(super) fn attach(&self, range: Range<usize>, protection: ProtFlags) -> io::Result<()> {
        assert!(range.end <= self.size);
        let wanted = self.at(range.start).cast();
        // SAFETY: the address is only a hint, so no existing memory is affected. If the kernel has
        // put the pages elsewhere, nothing refers to them yet.
        unsafe {
            let start = mm::mmap_anonymous(wanted, range.len(), protection, FLAGS)?;
            if start != wanted {
                mm::munmap(start, range.len())?;
                return Err(io::ErrorKind::AddrInUse.into());
            }
        }
        Ok(())
    }

    /// Replaces whole host pages with inaccessible ones: a file's from an offset on, or else zeros.
    pub(super) fn replace(
        &mut self,
        range: Range<usize>,
        file: Option<(BorrowedFd, u64)>,
    ) -> io::Result<()> {
        assert!(range.end <= self.size);
        let (start, size, none) = (self.at(range.start).cast(), range.len(), ProtFlags::empty());
        let shared = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the pages are this mapping's own, and `&mut self` rules out references to them.
        unsafe {
            match file {
                Some((file, offset)) => mm::mmap(start, size, none, shared, file, offset),
                None => mm::mmap_anonymous(start, size, none, FLAGS | MapFlags::FIXED),
            }
        }?;
        Ok(())
    }

    /// Puts the empty `file` behind `range`, which must hold all pages that will be used.
    #[cfg(target_os = "linux")]
    pub fn share(&mut self, range: Range<usize>, file: std::os::fd::OwnedFd) -> io::Result<()> {
        assert!(range.end <= self.size);
        rustix::fs::ftruncate(&file, range.len() as u64)?;
        let flags = MapFlags::SHARED | MapFlags::NORESERVE | MapFlags::FIXED;
        let start = self.at(range.start).cast();
        // SAFETY: the pages are this mapping's own, and `&mut self` rules out references to them.
        unsafe { mm::mmap(start, range.len(), ProtFlags::empty(), flags, &file, 0) }?;
        self.shared = Some((file, range.start));
        Ok(())
    }

    /// The address of the byte at `offset`.
    #[inline]
    pub fn at(&self, offset: usize) -> *mut u8 {
        self.start.as_ptr().wrapping_add(offset)
    }

    /// What [`address_from`] needs to count from `offset`.
    #[inline]
    pub(super) fn origin(&self, offset: usize) -> *mut u8 {
        self.at(offset)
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
        #[cfg(target_os = "linux")]
        if let Some((file, start)) = &self.shared {
            use rustix::fs::{FallocateFlags as Flags, fallocate};
            let (offset, size) = ((range.start - start) as u64, range.len() as u64);
            fallocate(file, Flags::PUNCH_HOLE | Flags::KEEP_SIZE, offset, size)?;
            return self.protect(range, MprotectFlags::empty());
        }
        if self.is_reserved() {
            return self.replace(range, None);
        }
        // SAFETY: the pages are this mapping's own, and `&mut self` rules out references to them.
        Ok(unsafe { mm::munmap(self.at(range.start).cast(), range.len()) }?)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is exactly the range that was mapped or claimed, and its owner is going away.
        // A failure would only leak address space.
        let _ = unsafe { mm::munmap(self.at(0).cast(), self.size) };
    }
}
