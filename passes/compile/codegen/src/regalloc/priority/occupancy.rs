//! A set of registers for each position of a function.
//!
//! Each stretch of positions also keeps the union of its sets, so that asking about a long live
//! range does not visit every position.

use std::ops::Range;

use crate::RegisterSet;

const STRETCH: usize = 64;

#[derive(Clone)]
pub struct Occupancy {
    pub at: Vec<RegisterSet>,
    stretches: Vec<RegisterSet>,
}

impl Occupancy {
    pub fn new(position_bound: u32) -> Self {
        let positions = position_bound as usize;
        Self {
            at: vec![RegisterSet::default(); positions],
            stretches: vec![RegisterSet::default(); positions.div_ceil(STRETCH)],
        }
    }

    pub fn add(&mut self, ranges: &[Range<u32>], registers: RegisterSet) {
        for range in ranges {
            let (start, end) = (range.start as usize, range.end as usize);
            let stretches = &mut self.stretches[start / STRETCH..end.div_ceil(STRETCH)];
            for set in self.at[start..end].iter_mut().chain(stretches) {
                *set = set.union(registers);
            }
        }
    }

    pub fn union_over(&self, ranges: &[Range<u32>]) -> RegisterSet {
        let parts = ranges.iter().flat_map(|range| {
            let (start, end) = (range.start as usize, range.end as usize);
            let (first, last) = (start.div_ceil(STRETCH), end / STRETCH);
            if first < last {
                [
                    &self.at[start..first * STRETCH],
                    &self.stretches[first..last],
                    &self.at[last * STRETCH..end],
                ]
            } else {
                [&self.at[start..end], &[], &[]]
            }
        });
        parts
            .flatten()
            .copied()
            .fold(RegisterSet::default(), RegisterSet::union)
    }
}
