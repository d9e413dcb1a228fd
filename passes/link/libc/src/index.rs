//! Which source file defines which symbol.
//!
//! `index.txt` has a line for each member of the library: its path, a colon, and the symbols that
//! it defines on any target. A test compiles every member and checks the lines.
//!
//! A member in a folder that is named for a family of targets serves only that family, and there
//! takes the place of any shared member that defines the same symbols.

/// The families of targets that have the library.
const FAMILIES: [&str; 2] = ["riscv", "x86"];

static TEXT: &str = include_str!("../index.txt");

/// For each symbol in order: the start and length in `TEXT` of its name, then of its member's path.
static SYMBOLS: &[[u32; 4]] = include!(concat!(env!("OUT_DIR"), "/symbols.rs"));

/// The one family that a member serves, or `None` if it is shared.
pub fn family_of(path: &str) -> Option<&str> {
    path.split('/').find(|folder| FAMILIES.contains(folder))
}

/// The path of the member that defines `symbol` for a family of targets.
pub fn member_defining(symbol: &str, family: &str) -> Option<&'static str> {
    let slice = |start: u32, length: u32| &TEXT[start as usize..][..length as usize];
    let first = SYMBOLS.partition_point(|&[start, length, ..]| slice(start, length) < symbol);
    SYMBOLS[first..]
        .iter()
        .take_while(|&&[start, length, ..]| slice(start, length) == symbol)
        .map(|&[.., start, length]| slice(start, length))
        .filter(|path| family_of(path).is_none_or(|own| own == family))
        .max_by_key(|path| family_of(path).is_some())
}

/// The path of each member of the library, with the symbols that the index says it defines.
pub fn members() -> impl Iterator<Item = (&'static str, impl Iterator<Item = &'static str>)> {
    TEXT.lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(path, symbols)| (path, symbols.split_whitespace()))
}
