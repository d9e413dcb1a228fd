//! Which anonymous pages of the host have never been used, so that a copy need not look at them.
//! Only Linux tells; elsewhere any page may have been.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use super::{Offset, PAGE_SIZE, host_page};

/// Linux's `pagemap`, which has a word for each page.
pub(super) struct Untouched(Option<File>);

/// The bits of that word for a page that is in memory, and for one that is swapped out.
const IN_USE: u64 = 3 << 62;

impl Untouched {
    pub fn new() -> Untouched {
        let map = File::open("/proc/self/pagemap").ok();
        Untouched(map.filter(|_| host_page() == PAGE_SIZE as Offset))
    }

    /// The offset of each page in `size` bytes from `start` that may have been used.
    pub fn others(&self, start: u64, size: u64) -> impl Iterator<Item = u64> {
        const AT_ONCE: u64 = 1 << 13;
        let (pages, mut words) = (size / PAGE_SIZE, Vec::new());
        (0..pages).step_by(AT_ONCE as usize).flat_map(move |first| {
            words.resize(AT_ONCE.min(pages - first) as usize, [0; 8]);
            let position = 8 * (start / PAGE_SIZE + first);
            let mut read = |mut map: &File| {
                map.seek(SeekFrom::Start(position))?;
                map.read_exact(words.as_flattened_mut())
            };
            let is_known = self.0.as_ref().is_some_and(|map| read(map).is_ok());
            let used = (first..).zip(&words);
            let used =
                used.filter(|&(_, &word)| !is_known || u64::from_ne_bytes(word) & IN_USE != 0);
            Vec::from_iter(used.map(|(page, _)| page * PAGE_SIZE))
        })
    }
}
