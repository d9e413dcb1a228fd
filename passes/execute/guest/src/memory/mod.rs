//! Guest memory: one flat range of host address space for each guest.
//!
//! A guest address is an offset into the range, so an access needs no translation, only a check.
//! The check exists twice over. A table with a byte of [`Permissions`] for each page serves Rust
//! code: the interpreter and the system calls. The host's own page protection, kept equal to the
//! table, serves translated code, which learns of a bad access from a signal.
//!
//! ```text
//!   -REACH                 0               size                    +REACH
//!      | never accessible  |  guest pages   |    never accessible     |
//! ```
//!
//! The margins let translated code skip the range check for any address that is known to be near:
//! if it is wrong, it lands in a margin and faults. Nothing here knows an instruction set.
//!
//! The whole range is reserved where the host allows that, and is otherwise only claimed. A
//! browser has too few addresses even for that, so there an access is translated; see `blocks.rs`.
#![allow(unsafe_code)]

mod areas;
mod copy;
mod files;
#[cfg_attr(target_family = "wasm", path = "blocks.rs")]
mod mapping;
#[cfg(not(target_family = "wasm"))]
mod unreserved;
mod untouched;

use std::ops::Range;
use std::{io, ptr, slice};

use areas::Areas;
pub use areas::{Area, Permissions};
use files::FileView;
pub use files::SharedFile;
pub use mapping::Mapping;
use mapping::{MprotectFlags, Offset, ProtFlags, host_page};

/// The size of a guest page.
pub const PAGE_SIZE: u64 = 4096;

/// The size of a 64-bit guest's address space: 32 GiB.
pub const ADDRESS_SPACE: u64 = 1 << 35;

/// How far the reservation extends on either side of guest address 0. A 47-bit host has room for
/// about 500 guests at once.
pub const REACH: u64 = 4 * ADDRESS_SPACE;

/// What a guest was doing with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Loading.
    Read,
    /// Storing.
    Write,
    /// Fetching an instruction.
    Execute,
}

impl Access {
    #[inline]
    const fn needs(self) -> Permissions {
        match self {
            Access::Read => Permissions::READ,
            Access::Write => Permissions::WRITE,
            Access::Execute => Permissions::EXECUTE,
        }
    }
}

/// An access that the page's permissions do not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryFault {
    /// The first byte that could not be accessed.
    pub address: u64,
    /// The kind of access.
    pub access: Access,
}

/// Why the memory map could not be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapError {
    /// The range is not whole pages of the address space, or should be mapped and is not.
    BadRange,
    /// The guest would have more memory than its limit.
    OverLimit,
    /// The host has no more to give, or the map is in too many pieces.
    HostRefused,
}

/// One guest's address space.
#[derive(Debug)]
pub struct Memory {
    reservation: Mapping,
    /// A byte of `Permissions` for each page of `ADDRESS_SPACE`. A page with any is readable on
    /// the host, and one with `WRITE` is writable.
    page_table: Mapping,
    size: u64,
    areas: Areas,
    file_views: Vec<FileView>,
    /// Where, if the range is not reserved, pages are attached only when they are first used.
    /// Until then the table has none.
    on_demand: Range<u64>,
    /// See [`Memory::withhold`].
    withheld: Vec<Range<u64>>,
    used: u64,
    limit: u64,
    code_version: u64,
}

impl Memory {
    /// An empty address space for a guest with pointers of that width.
    pub fn new(pointer_bits: u32) -> io::Result<Memory> {
        let reserved = Offset::try_from(2 * REACH).map_err(io::Error::other)?;
        #[cfg(target_family = "wasm")]
        let reservation = Mapping::unreserved(reserved);
        #[cfg(not(target_family = "wasm"))]
        let reservation = match Mapping::reserve(reserved) {
            Err(_) if cfg!(target_os = "linux") && host_page() == PAGE_SIZE as usize => {
                Mapping::unreserved(reserved)
            }
            reservation => reservation,
        };
        Memory::within(reservation?, pointer_bits)
    }

    fn within(reservation: Mapping, pointer_bits: u32) -> io::Result<Memory> {
        Ok(Memory {
            reservation,
            page_table: Mapping::zeroed((ADDRESS_SPACE / PAGE_SIZE) as usize)?,
            size: Memory::size_for(pointer_bits),
            areas: Areas::default(),
            file_views: Vec::new(),
            on_demand: 0..0,
            withheld: Vec::new(),
            used: 0,
            limit: u64::MAX,
            code_version: 0,
        })
    }

    /// An empty 64-bit address space whose pages are those of the empty `file`, at their own
    /// offsets. Another process may map that too, but must not run while this is in use.
    #[cfg(target_os = "linux")]
    pub fn shared(file: std::os::fd::OwnedFd) -> io::Result<Memory> {
        let mut memory = Memory::within(Mapping::reserve(2 * REACH as usize)?, 64)?;
        (memory.reservation).share(reserved_offsets(&(0..ADDRESS_SPACE)), file)?;
        Ok(memory)
    }

    /// The number of addresses that a guest with pointers of that width has.
    pub fn size_for(pointer_bits: u32) -> u64 {
        1 << pointer_bits.min(ADDRESS_SPACE.ilog2())
    }

    /// The first address beyond the address space.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The number of bytes that the guest can access.
    pub fn used(&self) -> u64 {
        self.used
    }

    /// The most that [`Memory::used`] may become.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Refuses from now on any change that would take [`Memory::used`] above `limit`.
    pub fn set_limit(&mut self, limit: u64) {
        self.limit = limit;
    }

    /// A number that changes whenever decoded or translated code may have become stale.
    #[inline]
    pub fn code_version(&self) -> u64 {
        self.code_version
    }

    /// Declares that instructions may have been overwritten.
    pub fn invalidate_code(&mut self) {
        self.code_version += 1;
    }

    /// The mapped parts of `range`, highest first.
    pub fn areas(&self, range: Range<u64>) -> impl Iterator<Item = Area> {
        self.areas.within(range)
    }

    /// The highest address in `range` at which `size` bytes are unmapped.
    pub fn find_free(&self, range: Range<u64>, size: u64) -> Option<u64> {
        self.areas.highest_gap(range, size)
    }

    /// Whether `range` is in the address space and none of it is mapped.
    pub fn is_free(&self, range: Range<u64>) -> bool {
        range.end <= self.size && self.areas(range).next().is_none()
    }

    /// Whether all of `range` is mapped, with whatever permissions.
    pub fn is_mapped(&self, range: Range<u64>) -> bool {
        let sizes = self.areas(range.clone()).map(|area| length(&area.range));
        sizes.sum::<u64>() == length(&range)
    }

    /// Maps zeroed pages in place of whatever was there.
    pub fn map(&mut self, range: Range<u64>, permissions: Permissions) -> Result<(), MapError> {
        self.used_after(&range, permissions)?;
        self.unmap(range.clone())?;
        #[cfg(target_family = "wasm")]
        self.join_neighbours(&range)?;
        if !self.reservation.is_reserved() {
            let attached = (self.reservation).attach(reserved_offsets(&range), ProtFlags::empty());
            attached.map_err(|_| MapError::HostRefused)?;
        }
        self.set_permissions(range, permissions)
    }

    /// Makes room for `range` right beside whatever the guest can use on either side of it.
    #[cfg(target_family = "wasm")]
    fn join_neighbours(&mut self, range: &Range<u64>) -> Result<(), MapError> {
        let is_used = |address: u64| {
            let area = self.areas(address..address + 1).next();
            area.is_some() && !self.withheld.iter().any(|it| it.contains(&address))
        };
        let start = range.start.checked_sub(1).filter(|&before| is_used(before));
        let whole = start.unwrap_or(range.start)..range.end + u64::from(is_used(range.end));
        (self.reservation.make_room(reserved_offsets(&whole))).map_err(|_| MapError::HostRefused)
    }

    /// Maps a vast range for reading and writing, of which little will be used. Where the host's
    /// address space is short, a page takes some only then, and faults if there is none.
    pub fn map_on_demand(&mut self, range: Range<u64>) -> Result<(), MapError> {
        if self.reservation.is_reserved() {
            self.on_demand = range.clone();
            return self.map(range, Permissions::READ_WRITE);
        }
        let used = self.used_after(&range, Permissions::READ_WRITE)?;
        self.unmap(range.clone())?;
        self.areas.set(range.clone(), Some(Permissions::READ_WRITE));
        (self.used, self.on_demand) = (used, range);
        Ok(())
    }

    /// Makes a vast free range count as mapped, though it has no pages and is never to be used.
    pub fn withhold(&mut self, range: Range<u64>) -> Result<(), MapError> {
        self.used_after(&range, Permissions::NONE)?;
        if !self.is_free(range.clone()) {
            return Err(MapError::BadRange);
        }
        self.areas.set(range.clone(), Some(Permissions::NONE));
        self.withheld.push(range);
        Ok(())
    }

    /// Attaches the page of `address` and the next few, if they are waiting for that.
    #[cold]
    fn attach_on_demand(&self, address: u64, access: Access) -> bool {
        const AT_ONCE: u64 = 64 * PAGE_SIZE;
        if self.reservation.is_reserved()
            || !self.on_demand.contains(&address)
            || access == Access::Execute
        {
            return false;
        }
        let first = address - address % PAGE_SIZE;
        let is_waiting = |page: &u64| {
            let area = self.areas(*page..page + PAGE_SIZE).next();
            // SAFETY: `self` is alive.
            !unsafe { self.window().allows(*page, 1, Access::Read) }
                && area.is_some_and(|area| area.permissions == Permissions::READ_WRITE)
        };
        let candidates =
            (first..self.on_demand.end.min(first + AT_ONCE)).step_by(PAGE_SIZE as usize);
        let count = candidates.take_while(is_waiting).count();
        let offsets = reserved_offsets(&(first..first + count as u64 * PAGE_SIZE));
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        if count == 0 || self.reservation.attach(offsets, protection).is_err() {
            return false;
        }
        let entries = self.page_table.at((first / PAGE_SIZE) as Offset);
        // SAFETY: the table covers the address space. Nothing keeps a reference into it, and a
        // `Memory` is not shared between threads.
        unsafe { entries.write_bytes(Permissions::READ_WRITE.0, count) };
        true
    }

    /// Changes the permissions of mapped pages and keeps their contents.
    pub fn protect(&mut self, range: Range<u64>, permissions: Permissions) -> Result<(), MapError> {
        if !self.is_mapped(range.clone()) {
            return Err(MapError::BadRange);
        }
        self.set_permissions(range, permissions)
    }

    /// Unmaps whichever of these pages are mapped.
    pub fn unmap(&mut self, range: Range<u64>) -> Result<(), MapError> {
        let used = self.used_after(&range, Permissions::NONE)?;
        for area in self.areas(range.clone()).collect::<Vec<_>>() {
            self.record(&area.range, Permissions::NONE);
            self.discard(&area.range)
                .map_err(|_| MapError::HostRefused)?;
        }
        self.forget_files(&range);
        self.areas.set(range, None);
        self.used = used;
        Ok(())
    }

    /// Moves the mapped pages of `old` to the start of the free range `new`, and maps all of that.
    pub fn relocate(
        &mut self,
        old: Range<u64>,
        new: Range<u64>,
        permissions: Permissions,
    ) -> Result<(), MapError> {
        if !self.is_free(new.clone()) || length(&new) < length(&old) {
            return Err(MapError::BadRange);
        }
        self.protect(old.clone(), permissions | Permissions::READ)?;
        // The old pages are on their way out, so they do not count against the limit.
        let limit = self.limit;
        self.limit = limit.saturating_add(length(&old));
        let mapped = self.map(new.clone(), Permissions::READ_WRITE);
        self.limit = limit;
        mapped?;
        let [from, to] =
            [&old, &new].map(|range| self.reservation.at(reserved_offsets(range).start));
        // SAFETY: `old` was just made readable, and `new`, which is no smaller, was just mapped
        // writable where nothing was.
        unsafe { ptr::copy_nonoverlapping(from, to, length(&old) as usize) };
        self.unmap(old)?;
        self.protect(new, permissions)
    }

    fn set_permissions(&mut self, range: Range<u64>, new: Permissions) -> Result<(), MapError> {
        let used = self.used_after(&range, new)?;
        // A host page that holds several guest pages must allow whatever any of them does.
        let protection = if new.contains(Permissions::WRITE) || host_page() != PAGE_SIZE as Offset {
            MprotectFlags::READ | MprotectFlags::WRITE
        } else if new == Permissions::NONE {
            MprotectFlags::empty()
        } else {
            MprotectFlags::READ
        };
        if (self.reservation.protect(pages_around(&range), protection)).is_err() {
            // The host may have changed some of the pages, so the table can promise nothing.
            self.record(&range, Permissions::NONE);
            return Err(MapError::HostRefused);
        }
        self.record(&range, new);
        self.areas.set(range, Some(new));
        self.used = used;
        Ok(())
    }

    /// Checks a change of permissions, and returns what `used` would become.
    fn used_after(&self, range: &Range<u64>, new: Permissions) -> Result<u64, MapError> {
        let whole_pages = (range.start | range.end).is_multiple_of(PAGE_SIZE);
        if !whole_pages || range.is_empty() || range.end > self.size {
            return Err(MapError::BadRange);
        }
        if self.areas.are_too_many_for(range) {
            return Err(MapError::HostRefused);
        }
        let cost = |range: &Range<u64>, permissions| match permissions {
            Permissions::NONE => 0,
            _ => length(range),
        };
        let old = self.areas(range.clone());
        let freed: u64 = old.map(|area| cost(&area.range, area.permissions)).sum();
        let used = self.used - freed + cost(range, new);
        if used > self.used.max(self.limit) {
            return Err(MapError::OverLimit);
        }
        Ok(used)
    }

    /// Writes the page table for a range that `used_after` has accepted.
    fn record(&mut self, range: &Range<u64>, permissions: Permissions) {
        let holds_code = |area: Area| area.permissions.contains(Permissions::EXECUTE);
        if self.areas(range.clone()).any(holds_code) {
            self.invalidate_code();
        }
        let first = self.page_table.at((range.start / PAGE_SIZE) as Offset);
        // SAFETY: the range lies in the address space, all of which the table covers.
        unsafe { first.write_bytes(permissions.0, (length(range) / PAGE_SIZE) as usize) };
    }

    /// Makes mapped pages read as zero when they are next mapped.
    fn discard(&mut self, range: &Range<u64>) -> io::Result<()> {
        let Range { start, end } = reserved_offsets(range);
        let inner_start = start.next_multiple_of(host_page()).min(end);
        let inner_end = (end - end % host_page()).max(inner_start);
        for edge in [start..inner_start, inner_end..end] {
            // SAFETY: an edge is empty unless host pages are larger than the guest's, and then
            // every mapped page is writable on the host.
            unsafe { self.reservation.at(edge.start).write_bytes(0, edge.count()) };
        }
        if inner_start < inner_end {
            self.reservation.discard(inner_start..inner_end)?;
        }
        Ok(())
    }

    #[inline]
    fn check(&self, address: u64, size: u64, access: Access) -> Result<*mut u8, MemoryFault> {
        let window = self.window();
        // SAFETY: `self` is alive.
        if matches!(size, 1 | 2 | 4 | 8) && unsafe { window.allows(address, size as u8, access) } {
            // SAFETY: the same, and the address is allowed.
            return Ok(unsafe { window.at(address) });
        }
        self.check_pages(address, size, access)
    }

    fn check_pages(&self, address: u64, size: u64, access: Access) -> Result<*mut u8, MemoryFault> {
        let window = self.window();
        let mut next = address;
        while next - address < size {
            // SAFETY: `self` is alive.
            if !unsafe { window.allows(next, 1, access) } && !self.attach_on_demand(next, access) {
                return Err(MemoryFault {
                    address: next,
                    access,
                });
            }
            next = (next | (PAGE_SIZE - 1)) + 1;
        }
        if size == 0 {
            return Ok(ptr::dangling_mut());
        }
        // Pages that were attached on demand may lie apart on the host.
        #[cfg(target_family = "wasm")]
        match (self.reservation).unbroken_end(reserved_offsets(&(address..address + size))) - REACH
        {
            end if end < address + size => {
                return Err(MemoryFault {
                    address: end,
                    access,
                });
            }
            _ => {}
        }
        // SAFETY: `self` is alive, and the address is allowed.
        Ok(unsafe { window.at(address) })
    }

    #[inline]
    fn slice(&self, address: u64, size: u64, access: Access) -> Result<&[u8], MemoryFault> {
        let start = self.check(address, size, access)?;
        // SAFETY: every page is readable, and stays so and unchanged while `self` is borrowed.
        Ok(unsafe { slice::from_raw_parts(start, size as usize) })
    }

    /// The `size` bytes at `address`, if the guest may read them.
    #[inline]
    pub fn bytes(&self, address: u64, size: u64) -> Result<&[u8], MemoryFault> {
        self.slice(address, size, Access::Read)
    }

    /// The `size` bytes at `address`, if the guest may execute them.
    #[inline]
    pub fn code(&self, address: u64, size: u64) -> Result<&[u8], MemoryFault> {
        self.slice(address, size, Access::Execute)
    }

    /// The `size` bytes at `address`, if the guest may write them.
    #[inline]
    pub fn bytes_mut(&mut self, address: u64, size: u64) -> Result<&mut [u8], MemoryFault> {
        let start = self.check(address, size, Access::Write)?;
        // SAFETY: every page is writable, and `self` is borrowed exclusively.
        Ok(unsafe { slice::from_raw_parts_mut(start, size as usize) })
    }

    /// Copies `bytes` to `address`; all of them or, on a fault, none.
    #[inline]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.bytes_mut(address, bytes.len() as u64)?
            .copy_from_slice(bytes);
        Ok(())
    }

    /// [`Memory::write`] for many pages that have not been touched yet.
    pub fn write_fresh(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.check(address, bytes.len() as u64, Access::Write)?;
        if bytes.len() as u64 > 2 * PAGE_SIZE {
            self.reservation
                .populate(pages_around(&(address..address + bytes.len() as u64)));
        }
        self.write(address, bytes)
    }

    /// Loads a little-endian number of up to 8 bytes, zero-extended. Any alignment will do.
    #[inline]
    pub fn load(&self, address: u64, size: u64) -> Result<u64, MemoryFault> {
        let mut value = [0; 8];
        value[..size as usize].copy_from_slice(self.bytes(address, size)?);
        Ok(u64::from_le_bytes(value))
    }

    /// Stores the low `size` bytes of `value`, little-endian. Any alignment will do.
    #[inline]
    pub fn store(&mut self, address: u64, size: u64, value: u64) -> Result<(), MemoryFault> {
        self.write(address, &value.to_le_bytes()[..size as usize])
    }

    /// The string at `address` without its terminator, cut off after `limit` bytes.
    pub fn c_string(&self, address: u64, limit: u64) -> Result<&[u8], MemoryFault> {
        let mut size = 0;
        while size < limit && self.bytes(address + size, 1)? != [0] {
            size += 1;
        }
        self.bytes(address, size)
    }

    /// A way in for an engine, which must not keep it beyond this memory's life.
    #[inline]
    pub fn window(&self) -> Window {
        Window {
            base: self.reservation.origin(REACH as Offset),
            page_table: self.page_table.at(0),
        }
    }
}

/// The two pointers that an engine keeps in host registers for its loads and stores.
#[derive(Clone, Copy)]
pub struct Window {
    /// The host address of guest address 0. In a browser it is only for [`Window::at`].
    pub base: *mut u8,
    page_table: *const u8,
}

impl Window {
    /// The host address of a guest's.
    ///
    /// # Safety
    /// The [`Memory`] must be alive, and allow an access there.
    #[inline(always)]
    pub unsafe fn at(self, address: u64) -> *mut u8 {
        // SAFETY: as the caller has promised.
        unsafe { mapping::address_from(self.base, address) }
    }

    /// Whether the access is allowed and aligned. Being aligned, it lies within one page.
    ///
    /// # Safety
    /// The [`Memory`] must be alive.
    #[inline(always)]
    pub unsafe fn allows(self, address: u64, size: u8, access: Access) -> bool {
        address & (!(ADDRESS_SPACE - 1) | (u64::from(size) - 1)) == 0
            // SAFETY: the table covers `ADDRESS_SPACE`.
            && unsafe { *self.page_table.add((address / PAGE_SIZE) as usize) } & access.needs().0 != 0
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

fn reserved_offsets(range: &Range<u64>) -> Range<Offset> {
    (REACH + range.start) as Offset..(REACH + range.end) as Offset
}

/// The offsets of the host pages that hold `range`.
fn pages_around(range: &Range<u64>) -> Range<Offset> {
    let Range { start, end } = reserved_offsets(range);
    start - start % host_page()..end.next_multiple_of(host_page())
}

#[cfg(test)]
mod tests {
    use super::*;

    const RW: Permissions = Permissions::READ_WRITE;

    #[test]
    fn a_store_across_a_boundary_changes_nothing() {
        let mut memory = Memory::new(64).unwrap();
        memory.map(0x1000..0x2000, RW).unwrap();
        let fault = memory.store(0x1ffc, 8, u64::MAX).unwrap_err();
        assert_eq!((fault.address, fault.access), (0x2000, Access::Write));
        assert_eq!(memory.load(0x1ffc, 4), Ok(0));
    }

    #[test]
    fn a_guest_cannot_use_up_the_hosts_mappings() {
        let mut memory = Memory::new(64).unwrap();
        let page = |index: u64| 2 * index * PAGE_SIZE..(2 * index + 1) * PAGE_SIZE;
        let refused = (0..20_000)
            .find(|&index| memory.map(page(index), RW).is_err())
            .unwrap();
        memory.unmap(page(0)).unwrap();
        assert_eq!(memory.map(page(refused), RW), Ok(()));
    }

    #[test]
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    fn memory_works_without_a_reservation() {
        let new = || Memory::within(Mapping::unreserved(2 * REACH as usize).unwrap(), 64).unwrap();
        let (mut memory, mut other) = (new(), new());
        for (memory, value) in [(&mut memory, 7), (&mut other, 8)] {
            memory.map(0x1000..0x4000, RW).unwrap();
            memory.store(0x2000, 1, value).unwrap();
        }
        memory.relocate(0x2000..0x3000, 0x8000..0xa000, RW).unwrap();
        assert_eq!(memory.load(0x8000, 1), Ok(7));
        assert!(memory.load(0x2000, 1).is_err());
        assert_eq!(other.load(0x2000, 1), Ok(8));

        memory.map_on_demand(1 << 33..1 << 34).unwrap();
        let far = (1 << 34) - 0x100_0004;
        memory.store(far, 8, u64::MAX).unwrap();
        assert_eq!(memory.load(far - 4, 8), Ok(u64::MAX << 32));
        assert_eq!(memory.bytes(far - 0x10_0000, 1), Ok(&[0][..]));
        assert!(memory.load(1 << 34, 1).is_err() && memory.code(far, 2).is_err());

        let shared = SharedFile::anonymous(0x1000).unwrap();
        memory.share_file(0x9000..0xa000, shared).unwrap();
        let mut copy = new();
        memory.copy_into(&mut copy).unwrap();
        assert_eq!(
            (copy.load(far, 8), copy.used()),
            (Ok(u64::MAX), memory.used())
        );
        copy.store(0x8000, 1, 1).unwrap();
        copy.store(0x9000, 1, 2).unwrap();
        assert_eq!(
            (memory.load(0x8000, 1), memory.load(0x9000, 1)),
            (Ok(7), Ok(2))
        );
    }

    #[test]
    fn wild_addresses_are_not_masked() {
        let mut memory = Memory::new(64).unwrap();
        memory.map(0x1000..0x2000, RW).unwrap();
        for address in [ADDRESS_SPACE + 0x1000, 1 << 63 | 0x1000, u64::MAX] {
            assert!(memory.load(address, 8).is_err());
        }
        assert!(memory.bytes(0x1000, u64::MAX).is_err());
    }

    #[test]
    fn protection_keeps_contents_and_mapping_clears_them() {
        let mut memory = Memory::new(32).unwrap();
        memory.map(0x1000..0x4000, RW).unwrap();
        memory.store(0x2000, 1, 7).unwrap();
        memory.protect(0x2000..0x3000, Permissions::NONE).unwrap();
        assert_eq!(
            (memory.areas(0..0x8000).count(), memory.used()),
            (3, 0x2000)
        );
        memory.protect(0x2000..0x3000, RW).unwrap();
        assert_eq!(
            (memory.areas(0..0x8000).count(), memory.load(0x2000, 1)),
            (1, Ok(7))
        );
        memory.map(0x2000..0x3000, RW).unwrap();
        assert_eq!(memory.load(0x2000, 1), Ok(0));
        assert_eq!(memory.find_free(0..0x4000, 0x1000), Some(0));
        assert_eq!(memory.find_free(0..0x4000, 0x2000), None);
    }
}
