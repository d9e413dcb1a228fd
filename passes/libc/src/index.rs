//! Which source file defines which symbol.
//!
//! `index.txt` has a line for each member of the library: its path, a colon, and the symbols that
//! it defines on any target. A test compiles every member and checks the lines.

static TEXT: &str = include_str!("../index.txt");

/// For each symbol in order: the start and length in `TEXT` of its name, then of its member's path.
static SYMBOLS: &[[u32; 4]] = include!(concat!(env!("OUT_DIR"), "/symbols.rs"));

pub(crate) fn member_defining(symbol: &str) -> Option<&'static str> {
    let slice = |start: u32, length: u32| &TEXT[start as usize..][..length as usize];
    let found = SYMBOLS.binary_search_by_key(&symbol, |&[start, length, ..]| slice(start, length));
    let [.., start, length] = SYMBOLS[found.ok()?];
    Some(slice(start, length))
}

/// The path of each member of the library, with the symbols that the index says it defines.
pub fn members() -> impl Iterator<Item = (&'static str, impl Iterator<Item = &'static str>)> {
    TEXT.lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(path, symbols)| (path, symbols.split_whitespace()))
}
