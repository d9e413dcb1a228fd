//! Which ranges of a guest's addresses are mapped, and for what.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{BitOr, Range};

/// What a guest may do with a page. The bits are those of `PROT_READ` and its kin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permissions(pub(super) u8);

impl Permissions {
    /// Nothing.
    pub const NONE: Permissions = Permissions(0);
    /// Loading.
    pub const READ: Permissions = Permissions(1);
    /// Storing.
    pub const WRITE: Permissions = Permissions(2);
    /// Fetching instructions.
    pub const EXECUTE: Permissions = Permissions(4);
    /// Loading and storing.
    pub const READ_WRITE: Permissions = Permissions(3);

    /// Permissions from three flags. A page that can be used at all can be read.
    pub fn new(read: bool, write: bool, execute: bool) -> Permissions {
        let read = read || write || execute;
        Permissions(u8::from(read) | u8::from(write) << 1 | u8::from(execute) << 2)
    }

    /// Permissions from the bits that `mmap` takes.
    pub fn from_bits(bits: u64) -> Permissions {
        Permissions::new(bits & 1 != 0, bits & 2 != 0, bits & 4 != 0)
    }

    /// The bits that `mmap` takes.
    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether everything that `other` allows is allowed.
    pub fn contains(self, other: Permissions) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Permissions {
    type Output = Permissions;

    fn bitor(self, other: Permissions) -> Permissions {
        Permissions(self.0 | other.0)
    }
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let letter = |bit: u8, letter| if self.0 & bit == 0 { '-' } else { letter };
        write!(f, "{}{}{}", letter(1, 'r'), letter(2, 'w'), letter(4, 'x'))
    }
}

/// Consecutive mapped pages with the same permissions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Area {
    /// The addresses.
    pub range: Range<u64>,
    /// What the guest may do with them.
    pub permissions: Permissions,
}

/// Disjoint areas by their first address. Equal neighbours are merged, which keeps searches short.
#[derive(Debug, Default)]
pub(super) struct Areas(BTreeMap<u64, Area>);

impl Areas {
    /// Each area is one of the host's too. Linux allows a process 65,530, for all its guests.
    const MAX: usize = 8192;

    /// Whether there are too many areas to change `range`, which might split one.
    pub fn are_too_many_for(&self, range: &Range<u64>) -> bool {
        let is_whole = || {
            self.0
                .get(&range.start)
                .is_some_and(|area| area.range == *range)
        };
        self.0.len() >= Areas::MAX && !is_whole()
    }
    /// The parts of areas that lie within `range`, highest first.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Area> {
        let Range { start, end } = range;
        let below_end = self.0.range(..end).rev().map(|(_, area)| area);
        below_end
            .take_while(move |area| area.range.end > start && start < end)
            .map(move |area| Area {
                range: area.range.start.max(start)..area.range.end.min(end),
                permissions: area.permissions,
            })
    }

    /// Maps `range` with these permissions, or unmaps it, whatever was there.
    pub fn set(&mut self, mut range: Range<u64>, permissions: Option<Permissions>) {
        self.split_at(range.start);
        self.split_at(range.end);
        self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
        let Some(permissions) = permissions else {
            return;
        };
        let alike = |area: &&Area| area.permissions == permissions;
        if let Some(above) = self.0.get(&range.end).filter(alike).cloned() {
            self.0.remove(&range.end);
            range.end = above.range.end;
        }
        let below = self
            .0
            .range(..range.start)
            .next_back()
            .map(|(_, area)| area);
        if let Some(below) = below.filter(alike).filter(|a| a.range.end == range.start) {
            range.start = below.range.start;
        }
        self.0.insert(range.start, Area { range, permissions });
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, lower)) = self.0.range_mut(..address).next_back()
            && lower.range.end > address
        {
            let mut upper = lower.clone();
            lower.range.end = address;
            upper.range.start = address;
            self.0.insert(address, upper);
        }
    }

    /// The highest start for `size` unmapped bytes within `range`.
    pub fn highest_gap(&self, range: Range<u64>, size: u64) -> Option<u64> {
        let mut top = range.end;
        for area in self.within(range.clone()) {
            if top - area.range.end >= size {
                break;
            }
            top = area.range.start;
        }
        top.checked_sub(size).filter(|&start| start >= range.start)
    }
}
