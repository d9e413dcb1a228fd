//! How often each instruction has run, and the sums of that by function and by source line.
//! The counts are exact: nothing is sampled.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;

use callpipe_core::Json;
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::hart::Hart;
use crate::memory::{Memory, PAGE_SIZE};
use crate::source_map::{SourceLine, SourceMap};
use crate::stepping::{Step, Watcher};
use crate::symbols::Symbols;

/// The most functions, and the most lines, that the text form lists.
const MOST_ROWS: usize = 30;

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
}

impl Watcher for Counts {
    #[inline]
    fn retired(&mut self, step: &Step, _: &Hart, _: &Memory) -> ControlFlow<()> {
        let page = step.address / PAGE_SIZE;
        let first = match self.latest {
            Some((latest, first)) if latest == page => first,
            _ => self.turn_to(page),
        };
        self.counters[first + (step.address % PAGE_SIZE / 2) as usize] += 1;
        ControlFlow::Continue(())
    }
}

impl Counts {
    fn turn_to(&mut self, page: u64) -> usize {
        let first = *self.pages.entry(page).or_insert(self.counters.len());
        self.counters.resize(self.pages.len() * PLACES_PER_PAGE, 0);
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
}

/// Where a program's instructions were spent.
#[derive(Clone, Debug)]
pub struct Profile {
    /// See [`Counts::by_address`].
    pub addresses: Vec<(u64, u64)>,
    /// Each function with its own instructions, not those of its callees; the most first.
    pub functions: Vec<(String, u64)>,
    /// Each source line with its text, where that is known, and its instructions; the most first.
    pub lines: Vec<(SourceLine, Option<String>, u64)>,
}

impl Profile {
    pub(crate) fn new(counts: &Counts, symbols: &Symbols, map: &SourceMap) -> Profile {
        let addresses = counts.by_address();
        let (mut functions, mut lines) = (BTreeMap::new(), BTreeMap::new());
        for &(address, count) in &addresses {
            *functions
                .entry(symbols.name_at(address).unwrap_or("?"))
                .or_default() += count;
            if let Some(line) = map.line_at(address) {
                lines
                    .entry(line)
                    .or_insert_with(|| (map.text_at(address), 0))
                    .1 += count;
            }
        }
        let mut profile = Profile {
            addresses,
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

    pub(crate) fn to_json(&self) -> Json {
        let functions = (self.functions.iter())
            .map(|(name, count)| json!({ "function": name, "instructions": count }));
        let lines = self.lines.iter().map(
            |(at, _, count)| json!({ "file": &*at.file, "line": at.line, "instructions": count }),
        );
        json!({ "functions": Json::from_iter(functions), "lines": Json::from_iter(lines) })
    }

    fn write_table(
        &self,
        out: &mut fmt::Formatter<'_>,
        what: &str,
        rows: Vec<(String, u64)>,
    ) -> fmt::Result {
        let total: u64 = self.functions.iter().map(|row| row.1).sum();
        let (shown, rest) = rows.split_at(rows.len().min(MOST_ROWS));
        let others = (
            format!("({} more)", rest.len()),
            rest.iter().map(|row| row.1).sum(),
        );
        writeln!(out, "{:>14}  {:>6}  {what}", "instructions", "share")?;
        for (name, count) in shown
            .iter()
            .chain(Some(&others).filter(|_| !rest.is_empty()))
        {
            let share = 100.0 * *count as f64 / total as f64;
            writeln!(out, "{count:>14}  {share:>5.1}%  {}", name.trim_end())?;
        }
        Ok(())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_table(out, "function", self.functions.clone())?;
        if self.lines.is_empty() {
            return Ok(());
        }
        let places = self
            .lines
            .iter()
            .take(MOST_ROWS)
            .map(|row| row.0.to_string().len());
        let width = places.max().unwrap_or(0).min(60);
        let lines = self.lines.iter().map(|(line, text, count)| {
            let text = text.as_deref().unwrap_or_default();
            (format!("{:<width$}  {text:.80}", line.to_string()), *count)
        });
        writeln!(out)?;
        self.write_table(out, "line", lines.collect())
    }
}
