//! The copy of an address space that `fork` makes.

use std::ops::Range;

use super::untouched::Untouched;
use super::{Access, MapError, Memory, PAGE_SIZE, Permissions, reserved_offsets};

/// What is left of `whole` without some disjoint parts of it.
fn gaps(whole: Range<u64>, parts: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|part| (part.start, part.end));
    let starts = [whole.start]
        .into_iter()
        .chain(parts.iter().map(|part| part.end));
    let ends = parts.iter().map(|part| part.start).chain([whole.end]);
    starts.zip(ends).map(|(start, end)| start..end).collect()
}

impl Memory {
    /// A memory with the same map and contents. Only the pages of shared files stay common to both.
    pub fn fork(&mut self) -> Result<Memory, MapError> {
        let mut copy = Memory::new(self.size.ilog2()).map_err(|_| MapError::HostRefused)?;
        self.copy_into(&mut copy)?;
        Ok(copy)
    }

    pub(super) fn copy_into(&mut self, copy: &mut Memory) -> Result<(), MapError> {
        let (untouched, vast) = (Untouched::new(), self.on_demand.clone());
        if !vast.is_empty() {
            copy.map_on_demand(vast.clone())?;
            self.copy_pages(vast.clone(), copy, &untouched)?;
        }
        for range in &self.withheld {
            copy.withhold(range.clone())?;
        }
        let rest = gaps(0..self.size, self.withheld.iter().cloned().chain([vast]));
        for area in Vec::from_iter(rest.into_iter().flat_map(|gap| self.areas(gap))) {
            let (range, permissions) = (area.range, area.permissions);
            copy.map(range.clone(), Permissions::READ_WRITE)?;
            // Pages that allow no access may hold something all the same.
            let is_shut = permissions == Permissions::NONE;
            let limit = std::mem::replace(&mut self.limit, u64::MAX);
            let opened = match is_shut {
                true => self.protect(range.clone(), Permissions::READ),
                false => Ok(()),
            };
            self.limit = limit;
            let copied = opened.and_then(|()| self.copy_private(range.clone(), copy, &untouched));
            if is_shut {
                self.protect(range.clone(), permissions)?;
            }
            copied?;
            copy.protect(range, permissions)?;
        }
        for (pages, file) in self.shared_files(0..self.size) {
            copy.share_file(pages, file)?;
        }
        copy.limit = self.limit;
        Ok(())
    }

    /// Copies the parts of `range` that show no file.
    fn copy_private(
        &self,
        range: Range<u64>,
        copy: &mut Memory,
        untouched: &Untouched,
    ) -> Result<(), MapError> {
        let files = self.shared_files(range.clone()).into_iter();
        let mut private = gaps(range, files.map(|(pages, _)| pages)).into_iter();
        private.try_for_each(|gap| self.copy_pages(gap, copy, untouched))
    }

    /// Leaves out pages of zeros, so that the copy takes no more room than the original.
    fn copy_pages(
        &self,
        range: Range<u64>,
        copy: &mut Memory,
        untouched: &Untouched,
    ) -> Result<(), MapError> {
        const ZEROS: [u8; PAGE_SIZE as usize] = [0; _];
        let host_start = self.reservation.at(reserved_offsets(&range).start) as u64;
        for offset in untouched.others(host_start, range.end - range.start) {
            let page = range.start + offset;
            // SAFETY: `self` is alive.
            if unsafe { self.window().allows(page, 1, Access::Read) }
                && let Ok(bytes) = self.bytes(page, PAGE_SIZE)
                && bytes != ZEROS
            {
                (copy.write(page, bytes)).map_err(|_| MapError::HostRefused)?;
            }
        }
        Ok(())
    }
}
