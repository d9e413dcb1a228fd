//! What baseline code has counted.

use rustc_hash::{FxHashMap, FxHashSet};

/// What one baseline block counts. It lies in the frame's data.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Counters {
    /// The runs that are left until the block is hot.
    pub left: u32,
    /// How often its branch was not taken, or its indirect jump had a new target.
    pub other: u32,
    /// The last target of its indirect jump; or how often optimised code has left at its branch.
    pub detail: u64,
}

/// A baseline block.
#[derive(Clone, Copy)]
pub(super) struct Record {
    /// The address after its last instruction.
    pub end_pc: u64,
    pub in_library: bool,
    /// The offset of its code, which counts first. A jump to better code may replace that part.
    pub head: u32,
    /// The offset after that part.
    pub body: u32,
    /// The distance of its [`Counters`] from `rbp`.
    pub counters: i32,
    /// Its runs before `left` was last set.
    pub earlier_runs: u64,
    /// How often it has left to say that it is hot, and how often a region was then made for it.
    pub alarms: u32,
    pub promotions: u8,
    /// Whether it has become hot although its head led to optimised code, whose guards sent it back.
    pub is_cautious: bool,
    /// The latest optimised region that holds the block or leaves for it.
    pub owner: Option<u32>,
}

#[derive(Default)]
pub(super) struct Profile {
    pub blocks: FxHashMap<u64, Record>,
    /// The targets that indirect jumps were the first to have, by the distance of their counters.
    pub targets: FxHashMap<i32, Vec<u64>>,
    /// The targets of direct calls.
    pub functions: FxHashSet<u64>,
    /// For each optimised region, the hot addresses that it was made from.
    pub roots: Vec<Vec<u64>>,
}

impl Record {
    pub fn runs(&self, counters: Counters, threshold: u32) -> u64 {
        self.earlier_runs + u64::from(threshold.wrapping_sub(counters.left))
    }

    /// Lets the block become hot again.
    pub fn restart(&mut self, counters: &mut Counters, threshold: u32) {
        (self.earlier_runs, counters.left) = (self.runs(*counters, threshold), threshold);
    }
}
