//! How often each instruction has run, and the sums of that by function, source line, loop and block.
//! The counts are exact: nothing is sampled.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use callpipe_guest::memory::{Memory, PAGE_SIZE};
use callpipe_guest::{Profile, Stretch};
use callpipe_load::{SourceMap, Symbols};
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{Step, Watcher};
use rustc_hash::FxHashMap;

use crate::flow::{Part, Transfers};

/// Instructions start at even addresses.
const PLACES_PER_PAGE: usize = PAGE_SIZE as usize / 2;

/// A [`Watcher`] that counts the runs of each instruction.
#[derive(Default)]
pub struct Counts {
    /// For each page of code, the index of its first counter.
    pages: FxHashMap<u64, usize>,
    counters: Vec<u64>,
    /// The entry of `pages` that was last used.
    latest: Option<(u64, usize)>,
    transfers: Transfers,
}

impl Watcher for Counts {
    #[inline]
    fn retired(&mut self, step: &Step, hart: &Hart, _: &Memory) -> ControlFlow<()> {
        let page = step.address / PAGE_SIZE;
        let first = match self.latest {
            Some((latest, first)) if latest == page => first,
            _ => self.turn_to(page),
        };
        let counter = &mut self.counters[first + (step.address % PAGE_SIZE / 2) as usize];
        self.transfers.note(step, hart.pc, *counter == 0);
        *counter += 1;
        ControlFlow::Continue(())
    }
}

impl Counts {
    #[inline(never)]
    fn turn_to(&mut self, page: u64) -> usize {
        let first = *self.pages.entry(page).or_insert_with(|| {
            let first = self.counters.len();
            self.counters.resize(first + PLACES_PER_PAGE, 0);
            first
        });
        self.latest = Some((page, first));
        first
    }

    /// The address and count of each instruction that has run, in the order of the addresses.
    pub fn by_address(&self) -> Vec<(u64, u64)> {
        let counts = self.pages.iter().flat_map(|(&page, &first)| {
            let counters = self.counters[first..][..PLACES_PER_PAGE].iter().copied();
            (page * PAGE_SIZE..).step_by(2).zip(counters)
        });
        let mut counts = Vec::from_iter(counts.filter(|&(_, count)| count > 0));
        counts.sort_unstable();
        counts
    }

    /// The sums. Inlined code counts for the function that it came from, where that is known.
    pub fn profile(&self, symbols: &Symbols, map: &SourceMap) -> Profile {
        let addresses = self.by_address();
        let (mut functions, mut lines) = (BTreeMap::new(), BTreeMap::new());
        let function_at = |address| {
            let inlined = map.inlined_function_at(address).map(|name| name.as_str());
            inlined.or_else(|| symbols.name_at(address)).unwrap_or("?")
        };
        for &(address, count) in &addresses {
            *functions.entry(function_at(address)).or_default() += count;
            if let Some(line) = map.line_at(address) {
                lines
                    .entry(line)
                    .or_insert_with(|| (map.text_at(address), 0))
                    .1 += count;
            }
        }
        let describe = |mut parts: Vec<Part>| {
            parts.sort_by_key(|part| (std::cmp::Reverse(part.instructions), part.address));
            Vec::from_iter(parts.into_iter().map(|part| Stretch {
                address: part.address,
                function: function_at(part.address).into(),
                line: map.line_at(part.address),
                runs: part.runs,
                entries: part.entries,
                instructions: part.instructions,
            }))
        };
        let (blocks, loops) = self.transfers.blocks_and_loops(&addresses);
        let mut profile = Profile {
            addresses,
            loops: describe(loops),
            blocks: describe(blocks),
            functions: (functions.into_iter())
                .map(|(name, count)| (name.into(), count))
                .collect(),
            lines: (lines.into_iter())
                .map(|(line, (text, count))| (line, text, count))
                .collect(),
        };
        profile
            .functions
            .sort_by_key(|row| std::cmp::Reverse(row.1));
        profile.lines.sort_by_key(|row| std::cmp::Reverse(row.2));
        profile
    }
}
