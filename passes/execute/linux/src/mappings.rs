//! The calls that change the memory map.

use std::ops::Range;
use std::rc::Rc;

use callpipe_guest::Limit;
use callpipe_guest::memory::{MapError, Memory, PAGE_SIZE, Permissions, SharedFile};
use rustix::fd::OwnedFd;
use rustix::fs::{FileType, fstat};

use super::descriptors::{Device, Stream, open};
use super::errno::{Errno, Failure, Result, fail};
use super::files::read_start;
use super::{Kernel, Stop};

const PROT_WRITE: u64 = 2;

/// Linux's usual `vm.mmap_min_addr`, which keeps null pointers faulting.
const LOWEST_MAPPING: u64 = 0x1_0000;

/// Where a process gets more memory, and what happens when it may have no more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heap {
    /// The first program break, from which `brk` grows upwards.
    pub start: u64,
    /// The address from which `mmap` works downwards.
    pub mappings_top: u64,
    /// The size that the stack is reported to have.
    pub stack_size: u64,
    /// Whether reaching the memory's limit stops the guest, instead of failing the call.
    pub limit_stops: bool,
}

/// How many mappings of code are remembered, and the largest file that is read to name their functions.
const MAX_CODE_MAPPINGS: usize = 256;
const MAX_CODE_FILE: u64 = 1 << 28;

/// Code that the guest has mapped from a file, as `ld.so` does with each library.
#[derive(Clone, Debug)]
pub(super) struct CodeMapping {
    pages: Range<u64>,
    offset: u64,
    file: Rc<OwnedFd>,
}

/// Such a mapping, with all that its file holds.
pub struct MappedCode {
    /// Where it starts.
    pub address: u64,
    /// The position in the file that is mapped there.
    pub offset: u64,
    /// The file's contents.
    pub file: Vec<u8>,
}

fn whole_pages(size: u64) -> Result {
    Ok(size
        .checked_next_multiple_of(PAGE_SIZE)
        .ok_or(Errno::NOMEM)?)
}

fn pages(address: u64, size: u64) -> Result<Range<u64>> {
    if !address.is_multiple_of(PAGE_SIZE) {
        return fail(Errno::INVAL);
    }
    Ok(address
        ..address
            .checked_add(whole_pages(size)?)
            .ok_or(Errno::NOMEM)?)
}

fn mapped_pages(memory: &Memory, address: u64, size: u64) -> Result<Range<u64>> {
    let range = pages(address, size)?;
    if memory.is_mapped(range.clone()) {
        Ok(range)
    } else {
        fail(Errno::NOMEM)
    }
}

impl Kernel {
    fn checked(&self, result: std::result::Result<(), MapError>) -> Result {
        match result {
            Ok(()) => Ok(0),
            Err(MapError::OverLimit) if self.heap.limit_stops => {
                Err(Failure::Stop(Stop::Limit(Limit::Memory)))
            }
            Err(_) => fail(Errno::NOMEM),
        }
    }

    /// The address of `size` free bytes, below the stack if possible.
    pub fn find_room(&self, memory: &Memory, size: u64) -> Option<u64> {
        let top = self.heap.mappings_top;
        let below = memory.find_free(LOWEST_MAPPING..top, size);
        // The last page stays unmapped: its addresses read as error numbers.
        below.or_else(|| {
            memory.find_free(
                top + 2 * self.heap.stack_size..memory.size() - PAGE_SIZE,
                size,
            )
        })
    }

    pub fn mapped_code(&self) -> impl Iterator<Item = MappedCode> {
        self.code_mappings.iter().filter_map(|mapping| {
            let size = fstat(&*mapping.file).ok()?.st_size as u64;
            let file = read_start(&mapping.file, size.min(MAX_CODE_FILE)).ok()?;
            Some(MappedCode {
                address: mapping.pages.start,
                offset: mapping.offset,
                file,
            })
        })
    }

    fn remember_code(&mut self, pages: Range<u64>, descriptor: u64, offset: u64) -> Option<()> {
        let file = self
            .descriptors
            .get(descriptor)
            .ok()
            .filter(|_| self.code_mappings.len() < MAX_CODE_MAPPINGS)?;
        let file = Rc::new(file.host()?.try_clone_to_owned().ok()?);
        self.code_mappings.push(CodeMapping {
            pages,
            offset,
            file,
        });
        Some(())
    }

    /// Returns the new break, which on failure is the old one.
    pub(super) fn brk(&mut self, memory: &mut Memory, wanted: u64) -> Result {
        if (self.heap.start..memory.size()).contains(&wanted) {
            let (old_end, new_end) = (whole_pages(self.program_break)?, whole_pages(wanted)?);
            let result = match new_end.cmp(&old_end) {
                std::cmp::Ordering::Equal => Ok(()),
                std::cmp::Ordering::Less => memory.unmap(new_end..old_end),
                _ if memory.is_free(old_end..new_end) => {
                    memory.map(old_end..new_end, Permissions::READ_WRITE)
                }
                _ => Err(MapError::BadRange),
            };
            match self.checked(result) {
                Ok(_) => self.program_break = wanted,
                Err(Failure::Error(_)) => {}
                stop => return stop,
            }
        }
        Ok(self.program_break)
    }

    pub(super) fn mmap(
        &mut self,
        memory: &mut Memory,
        [hint, size, protection, flags]: [u64; 4],
        descriptor: u64,
        offset: u64,
    ) -> Result {
        const SHARED: u64 = 1;
        const PRIVATE: u64 = 2;
        const FIXED: u64 = 0x10;
        const ANONYMOUS: u64 = 0x20;
        const GROWS_DOWN: u64 = 0x100;
        const FIXED_NOREPLACE: u64 = 0x10_0000;
        if size == 0 || flags & (SHARED | PRIVATE) == 0 || !offset.is_multiple_of(PAGE_SIZE) {
            return fail(Errno::INVAL);
        }
        if flags & GROWS_DOWN != 0 {
            return self.refuse("a mapping that grows down", Errno::INVAL);
        }
        let (mut is_copy, mut shared) = (false, None);
        if flags & ANONYMOUS == 0 {
            let file = self.descriptors.get(descriptor)?;
            let host = match &file.stream {
                _ if file.access_mode() == open::WRITE_ONLY => return fail(Errno::ACCESS),
                Stream::Device(Device::Zero) => None,
                Stream::File(_) | Stream::Inherited(_) if flags & SHARED == 0 => {
                    is_copy = true;
                    None
                }
                Stream::File(host) => Some(host.clone()),
                Stream::Inherited(host) => Some(host.try_clone_to_owned()?.into()),
                _ => return fail(Errno::NODEV),
            };
            if let Some(host) = host {
                let is_writable = file.access_mode() != open::READ_ONLY;
                if !FileType::from_raw_mode(fstat(&host)?.st_mode).is_file() {
                    return fail(Errno::NODEV);
                } else if protection & PROT_WRITE != 0 && !is_writable {
                    return fail(Errno::ACCESS);
                } else if offset > i64::MAX as u64 {
                    return fail(Errno::OVERFLOW);
                } else if !Memory::can_share_files() {
                    let what = "a shared mapping of a file, in a browser or with large pages";
                    return self.refuse(what, Errno::NODEV);
                }
                shared = Some(SharedFile {
                    file: host,
                    offset,
                    is_writable,
                });
            }
        }
        let size = whole_pages(size)?;
        if flags & SHARED != 0 && shared.is_none() && size <= memory.size() {
            if !Memory::can_share_files() {
                let what = "a shared mapping, in a browser or with large pages";
                return self.refuse(what, Errno::NODEV);
            }
            shared = Some(SharedFile::anonymous(size).map_err(|_| Errno::NOMEM)?);
        }
        let is_free = pages(hint, size).is_ok_and(|range| memory.is_free(range));
        let start = match flags & (FIXED | FIXED_NOREPLACE) {
            0 if is_free && hint >= LOWEST_MAPPING => hint,
            0 => self.find_room(memory, size).ok_or(Errno::NOMEM)?,
            _ if hint < LOWEST_MAPPING => return fail(Errno::PERM),
            FIXED => hint,
            _ if is_free => hint,
            _ => return fail(Errno::EXIST),
        };
        let range = pages(start, size)?;
        let permissions = Permissions::from_bits(protection);
        let has_file = flags & ANONYMOUS == 0 && (is_copy || shared.is_some());
        let at_first = if is_copy {
            Permissions::READ_WRITE
        } else {
            permissions
        };
        self.checked(memory.map(range.clone(), at_first))?;
        let filled = match shared {
            Some(file) => self.checked(memory.share_file(range.clone(), file)),
            None if is_copy => self
                .copy_file(memory, range.clone(), descriptor, offset)
                .and_then(|()| self.checked(memory.protect(range.clone(), permissions))),
            None => Ok(0),
        };
        if filled.is_err() {
            return self.checked(memory.unmap(range)).and(fail(Errno::NODEV));
        }
        if has_file && permissions.contains(Permissions::EXECUTE) {
            self.remember_code(range, descriptor, offset);
        }
        Ok(start)
    }

    fn copy_file(
        &mut self,
        memory: &mut Memory,
        range: Range<u64>,
        descriptor: u64,
        offset: u64,
    ) -> Result<()> {
        let mut next = range.start;
        while next < range.end {
            let position = Some(offset.wrapping_add(next - range.start));
            match self.read(memory, descriptor, next, range.end - next, position)? {
                0 => break,
                count => next += count,
            }
        }
        Ok(())
    }

    pub(super) fn munmap(&mut self, memory: &mut Memory, address: u64, size: u64) -> Result {
        let pages = pages(address, size)?;
        memory.unmap(pages.clone()).map_err(|_| Errno::INVAL)?;
        self.code_mappings
            .retain(|mapping| !pages.contains(&mapping.pages.start));
        Ok(0)
    }

    pub(super) fn mprotect(
        &self,
        memory: &mut Memory,
        address: u64,
        size: u64,
        protection: u64,
    ) -> Result {
        let range = pages(address, size)?;
        let files = memory.shared_files(range.clone());
        if range.is_empty() {
            Ok(0)
        } else if protection & PROT_WRITE != 0 && files.iter().any(|(_, file)| !file.is_writable) {
            fail(Errno::ACCESS)
        } else {
            self.checked(memory.protect(range, Permissions::from_bits(protection)))
        }
    }

    pub(super) fn mremap(
        &mut self,
        memory: &mut Memory,
        address: u64,
        old_size: u64,
        new_size: u64,
        flags: u64,
        target: u64,
    ) -> Result {
        const MAY_MOVE: u64 = 1;
        const MUST_MOVE: u64 = MAY_MOVE | 2;
        if flags > MUST_MOVE {
            return self.refuse(&format!("`mremap` with the flags {flags:#x}"), Errno::INVAL);
        }
        let (mut old, new) = (pages(address, old_size)?, pages(address, new_size)?);
        if old.is_empty() || new.is_empty() || ![0, MAY_MOVE, MUST_MOVE].contains(&flags) {
            return fail(Errno::INVAL);
        }
        let area = memory
            .areas(old.clone())
            .next()
            .filter(|area| area.range == old);
        let permissions = area.ok_or(Errno::FAULT)?.permissions;
        let file = match &memory.shared_files(old.clone())[..] {
            [] => None,
            [(pages, file)] if *pages == old => Some(file.clone()),
            _ => return fail(Errno::FAULT),
        };

        let size = new.end - new.start;
        let start = if flags == MUST_MOVE {
            let wanted = pages(target, size)?;
            if wanted.start < old.end && old.start < wanted.end || target < LOWEST_MAPPING {
                return fail(Errno::INVAL);
            }
            self.munmap(memory, target, size)?;
            target
        } else if new.end <= old.end || memory.is_free(old.end..new.end) {
            address
        } else {
            // Room to double in keeps a buffer that grows by small steps from moving at each.
            let room = self
                .find_room(memory, size.saturating_mul(2))
                .or_else(|| self.find_room(memory, size));
            room.filter(|_| flags == MAY_MOVE).ok_or(Errno::NOMEM)?
        };
        if new.end < old.end {
            self.checked(memory.unmap(new.end..old.end))?;
            old.end = new.end;
        }
        if start != address {
            self.checked(memory.relocate(old, start..start + size, permissions))?;
        } else if new.end > old.end {
            self.checked(memory.map(old.end..new.end, permissions))?;
        }
        if let Some(file) = file {
            self.checked(memory.share_file(start..start + size, file))?;
        }
        Ok(start)
    }

    pub(super) fn msync(&self, memory: &Memory, address: u64, size: u64, flags: u64) -> Result {
        const MS_SYNC: u64 = 4;
        let range = mapped_pages(memory, address, size)?;
        if flags & MS_SYNC != 0 {
            for (_, shared) in memory.shared_files(range) {
                rustix::fs::fsync(shared.file)?;
            }
        }
        Ok(0)
    }

    /// All advice is a hint except `MADV_DONTNEED`, after which pages read as zero unless they are
    /// a file's.
    pub(super) fn madvise(
        &self,
        memory: &mut Memory,
        address: u64,
        size: u64,
        advice: u64,
    ) -> Result {
        const MADV_DONTNEED: u64 = 4;
        let range = mapped_pages(memory, address, size)?;
        if advice == MADV_DONTNEED {
            let files = memory.shared_files(range.clone());
            for area in memory.areas(range).collect::<Vec<_>>() {
                if area.permissions.contains(Permissions::WRITE) {
                    self.checked(memory.map(area.range, area.permissions))?;
                }
            }
            for (pages, file) in files {
                self.checked(memory.share_file(pages, file))?;
            }
        }
        Ok(0)
    }
}
