//! Which code belongs to the C library, whose instructions are counted apart.

use std::ops::Range;

/// Disjoint ranges of addresses, in order.
#[derive(Clone, Debug, Default)]
pub struct LibraryCode(Vec<Range<u64>>);

impl LibraryCode {
    /// Joins ranges that are given in any order.
    pub fn new(ranges: impl IntoIterator<Item = Range<u64>>) -> LibraryCode {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        LibraryCode(ranges)
    }

    /// Whether the instruction at `address` is the library's.
    pub fn contains(&self, address: u64) -> bool {
        self.stretch(address).0
    }

    /// Whether `address` is the library's, and the range around it with the same answer.
    pub(crate) fn stretch(&self, address: u64) -> (bool, Range<u64>) {
        let index = self.0.partition_point(|range| range.end <= address);
        match self.0.get(index) {
            Some(range) if range.start <= address => (true, range.clone()),
            above => {
                let start = self.0[..index].last().map_or(0, |below| below.end);
                (false, start..above.map_or(u64::MAX, |above| above.start))
            }
        }
    }
}
