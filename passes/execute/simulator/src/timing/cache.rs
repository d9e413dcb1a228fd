//! A set-associative cache that evicts the least recently used line.
//!
//! It holds only tags. A store that misses brings its line in, and writing a line back costs nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Misses;

/// The tags of more lines than this would take over 128 MiB.
const MOST_LINES: u64 = 1 << 24;

/// Each access may look at every way.
const MOST_WAYS: u64 = 1024;

/// No address has this line number.
const EMPTY: u64 = u64::MAX;

/// The dimensions of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", default, deny_unknown_fields)]
pub struct CacheShape {
    /// The bytes that it holds.
    pub size: u64,
    /// The bytes of one line.
    pub line: u64,
    /// The lines of one set; 1 makes it direct-mapped.
    pub ways: u64,
    /// The cycles that a miss adds.
    pub miss_cycles: u16,
}

impl Default for CacheShape {
    fn default() -> Self {
        Self {
            size: 16 << 10,
            line: 64,
            ways: 4,
            miss_cycles: 20,
        }
    }
}

pub struct Cache {
    shape: CacheShape,
    line_bits: u32,
    set_mask: u64,
    /// The line numbers in each set, the most recently used first.
    lines: Vec<u64>,
    /// Where the line of the latest fetch starts.
    fetched: u64,
    pub misses: Misses,
}

impl Cache {
    pub fn new(shape: CacheShape) -> Result<Self, String> {
        let CacheShape {
            size, line, ways, ..
        } = shape;
        if !line.is_power_of_two() || line < 4 {
            return Err(format!(
                "`line` must be a power of two from 4 up, not {line}"
            ));
        } else if !(1..=MOST_WAYS).contains(&ways) || size / line > MOST_LINES {
            return Err(format!(
                "there can be 1 to {MOST_WAYS} `ways`, and at most {MOST_LINES} lines"
            ));
        }
        let sets = size / line / ways;
        if !sets.is_power_of_two() || sets * ways * line != size {
            return Err(format!(
                "`size` must be `line` times `ways` times a power of two, not {size}"
            ));
        }
        let lines = vec![EMPTY; (sets * ways) as usize];
        Ok(Self {
            shape,
            line_bits: line.ilog2(),
            set_mask: sets - 1,
            lines,
            fetched: EMPTY,
            misses: Misses::default(),
        })
    }

    /// The cycles that an access waits. One that spans lines is an access to each.
    #[inline(always)]
    pub fn access(&mut self, address: u64, bytes: u8) -> u64 {
        let [first, last] =
            [address, address + u64::from(bytes) - 1].map(|address| address >> self.line_bits);
        // Most accesses find their line the most recent of its set, and then nothing changes.
        if first == last && self.lines[self.set_of(first)] == first {
            self.misses.count(true);
            return 0;
        }
        self.touch_all(first, last)
    }

    /// The same for a cache that sees only fetches, most of which stay in the line of the last.
    #[inline(always)]
    pub fn fetch(&mut self, address: u64, bytes: u8) -> u64 {
        let last = address + u64::from(bytes) - 1;
        if (self.fetched ^ address | self.fetched ^ last) < self.shape.line {
            self.misses.count(true);
            return 0;
        }
        self.fetched = last & !(self.shape.line - 1);
        self.access(address, bytes)
    }

    #[inline(never)]
    fn touch_all(&mut self, first: u64, last: u64) -> u64 {
        (first..last + 1).map(|line| self.touch(line)).sum()
    }

    /// Where the set of `line` starts.
    #[inline(always)]
    fn set_of(&self, line: u64) -> usize {
        ((line & self.set_mask) * self.shape.ways) as usize
    }

    fn touch(&mut self, line: u64) -> u64 {
        let (start, ways) = (self.set_of(line), self.shape.ways as usize);
        let set = &mut self.lines[start..][..ways];
        // Each line moves back one place, as far as where this one was.
        let mut moving = line;
        let way = set.iter_mut().position(|held| {
            moving = std::mem::replace(held, moving);
            moving == line
        });
        self.misses.count(way.is_some());
        way.map_or(self.shape.miss_cycles.into(), |_| 0)
    }
}
