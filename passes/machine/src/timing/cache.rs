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
    set_mask: u64,
    /// The line numbers in each set, the most recently used first.
    lines: Vec<u64>,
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
            set_mask: sets - 1,
            lines,
            misses: Misses::default(),
        })
    }

    /// The cycles that an access waits. One that spans lines is an access to each.
    #[inline]
    pub fn access(&mut self, address: u64, bytes: u8) -> u64 {
        let line_of = |address: u64| address >> self.shape.line.trailing_zeros();
        let lines = line_of(address)..line_of(address + u64::from(bytes) - 1) + 1;
        lines.map(|line| self.touch(line)).sum()
    }

    #[inline]
    fn touch(&mut self, line: u64) -> u64 {
        let ways = self.shape.ways as usize;
        let set = &mut self.lines[(line & self.set_mask) as usize * ways..][..ways];
        let way = set.iter().position(|&held| held == line);
        if way != Some(0) {
            set.copy_within(..way.unwrap_or(ways - 1), 1);
            set[0] = line;
        }
        self.misses.count(way.is_some());
        way.map_or(self.shape.miss_cycles.into(), |_| 0)
    }
}
