//! The memory map of a process, as `/proc/PID/maps` gives it.

use std::ops::Range;

use callpipe_guest::memory::Permissions;

use super::tracee::Tracee;

/// Consecutive pages of one file, or of none.
pub struct Mapping {
    pub addresses: Range<u64>,
    pub permissions: Permissions,
    /// Where they start in the file.
    pub offset: u64,
    /// The file, a word such as `[stack]`, or nothing.
    pub name: String,
}

/// In order of address; none if the process has ended.
pub fn mappings(tracee: &Tracee) -> Vec<Mapping> {
    let parse = |line: &str| {
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let letters = fields.next()?;
        let [read, write, execute] = ['r', 'w', 'x'].map(|letter| letters.contains(letter));
        Some(Mapping {
            addresses: number(start)?..number(end)?,
            permissions: Permissions::new(read, write, execute),
            offset: number(fields.next()?)?,
            name: fields.nth(2).unwrap_or_default().trim_start().into(),
        })
    };
    let text = std::fs::read(tracee.proc_file("maps")).unwrap_or_default();
    String::from_utf8_lossy(&text)
        .lines()
        .filter_map(parse)
        .collect()
}
