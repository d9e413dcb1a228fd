//! Reads a profile: a line of JSON for each function of each run. `runtime.c` writes the lines.

use std::collections::BTreeMap;
use std::path::Path;

use callpipe_core::{Error, Name, Result, SourceFile};
use callpipe_ir::Header;
use rustc_hash::FxHashMap;
use serde::Deserialize;

/// The version of the format. Every later callpipe must read what this one writes.
pub const VERSION: u32 = 1;

/// What a profile calls the module's file. It has no folder, so a build may move.
pub fn file_name(header: &Header) -> String {
    let name = Path::new(&header.source).file_name().unwrap_or_default();
    name.to_string_lossy().into()
}

#[derive(Deserialize)]
struct Version {
    profile: u32,
}

/// What was counted in one function.
#[derive(Deserialize)]
pub struct Record {
    file: String,
    function: Name,
    pub shape: u32,
    pub calls: u64,
    pub edges: Vec<u64>,
    pub indirect: Vec<IndirectCall>,
}

/// What was counted at one call through a pointer.
#[derive(Deserialize)]
pub struct IndirectCall {
    pub calls: u64,
    /// The most frequent callees among the functions of the same file.
    pub targets: BTreeMap<String, u64>,
}

impl Record {
    fn fits(&self, other: &Self) -> bool {
        let outline = |it: &Self| (it.shape, it.edges.len(), it.indirect.len());
        outline(self) == outline(other)
    }

    fn add(&mut self, other: Self) {
        let add = |sum: &mut u64, count: u64| *sum = sum.saturating_add(count);
        add(&mut self.calls, other.calls);
        for (sum, count) in self.edges.iter_mut().zip(other.edges) {
            add(sum, count);
        }
        for (sum, call) in self.indirect.iter_mut().zip(other.indirect) {
            add(&mut sum.calls, call.calls);
            for (target, count) in call.targets {
                add(sum.targets.entry(target).or_default(), count);
            }
        }
    }
}

/// The sums of all runs: by file, then by function, and then one for each shape that it has had.
pub struct Counts(FxHashMap<String, FxHashMap<Name, Vec<Record>>>);

impl Counts {
    pub fn read(file: &SourceFile) -> Result<Self> {
        let (mut counts, mut start) = (Self(FxHashMap::default()), 0);
        for line in file.bytes().split_inclusive(|&byte| byte == b'\n') {
            if !line.trim_ascii().is_empty() {
                let record = read_line(line).map_err(|why| Error::at(file.origin(start), why))?;
                counts.add(record);
            }
            start += line.len();
        }
        Ok(counts)
    }

    fn add(&mut self, record: Record) {
        let functions = self.0.entry(record.file.clone()).or_default();
        let shapes = functions.entry(record.function).or_default();
        match shapes.iter_mut().find(|known| known.fits(&record)) {
            Some(known) => known.add(record),
            None => shapes.push(record),
        }
    }

    pub fn of_file(&self, name: &str) -> Option<&FxHashMap<Name, Vec<Record>>> {
        self.0.get(name)
    }

    /// The least count among the largest ones that make up `share` of the sum of all.
    pub fn hot_count(&self, share: f64) -> u64 {
        let records = self.0.values().flat_map(|file| file.values()).flatten();
        let each = records.flat_map(|record| record.edges.iter().chain([&record.calls]));
        let mut counts = Vec::from_iter(each.copied().filter(|&count| count > 0));
        counts.sort_unstable();
        let total: f64 = counts.iter().map(|&count| count as f64).sum();
        let mut left_out = 0.0;
        let first_hot = counts.into_iter().find(|&count| {
            left_out += count as f64;
            left_out > total * (1.0 - share)
        });
        first_hot.unwrap_or(u64::MAX)
    }
}

fn read_line(line: &[u8]) -> Result<Record, String> {
    let damaged = |why: serde_json::Error| {
        let why = why.to_string();
        let (why, _place) = why.split_once(" at line").unwrap_or((&why, ""));
        format!("this is not a line of a callpipe profile: {why}")
    };
    match serde_json::from_slice::<Version>(line).map_err(damaged)? {
        Version { profile: VERSION } => serde_json::from_slice(line).map_err(damaged),
        Version { profile } => Err(format!(
            "this profile has version {profile}; callpipe reads version {VERSION}"
        )),
    }
}
