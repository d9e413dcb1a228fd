//! The spellings of one translation unit, each stored once and numbered densely.
//!
//! A token carries a [`Symbol`] instead of text. Because the numbers are dense, "is this name a
//! macro?" and "what does this name mean in the current scope?" are array lookups, and each
//! distinct literal is decoded only once.

use std::borrow::Cow;
use std::hash::Hasher;

use cranelift_entity::{EntityRef, entity_impl};
use hashbrown::HashTable;
use rustc_hash::FxHasher;

/// An identifier, number or literal as it is spelled in the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol(u32);
entity_impl!(Symbol, "symbol");

/// The table that turns spellings into [`Symbol`]s and back.
#[derive(Clone)]
pub struct Symbols {
    text: Vec<u8>,
    /// Symbol `n` is `text[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<u32>,
    table: HashTable<Entry>,
}

/// Repeats the spelling's place, so that a lookup touches only the table and the text.
#[derive(Clone, Copy)]
struct Entry {
    symbol: Symbol,
    start: u32,
    end: u32,
}

impl Entry {
    fn spelling(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}

fn hash(spelling: &[u8]) -> u64 {
    let mut hasher = FxHasher::default();
    hasher.write(spelling);
    hasher.finish()
}

impl Symbols {
    /// Makes an empty table with room for the names in the usual standard headers.
    pub(crate) fn new() -> Self {
        Self {
            text: Vec::with_capacity(1 << 15),
            bounds: vec![0],
            table: HashTable::with_capacity(1792),
        }
    }

    /// Returns the one symbol that stands for `spelling`.
    #[inline]
    pub(crate) fn intern(&mut self, spelling: &[u8]) -> Symbol {
        let code = hash(spelling);
        match self
            .table
            .find(code, |entry| entry.spelling(&self.text) == spelling)
        {
            Some(entry) => entry.symbol,
            None => self.insert(code, spelling),
        }
    }

    #[inline(never)]
    fn insert(&mut self, code: u64, spelling: &[u8]) -> Symbol {
        let symbol = Symbol::new(self.count());
        let start = self.text.len() as u32;
        self.text.extend_from_slice(spelling);
        let end = self.text.len() as u32;
        self.bounds.push(end);
        self.table
            .insert_unique(code, Entry { symbol, start, end }, |entry| {
                hash(entry.spelling(&self.text))
            });
        symbol
    }

    /// The symbol for `spelling`, if the unit contains it anywhere.
    pub fn find(&self, spelling: &str) -> Option<Symbol> {
        let spelling = spelling.as_bytes();
        let entry = self.table.find(hash(spelling), |entry| {
            entry.spelling(&self.text) == spelling
        })?;
        Some(entry.symbol)
    }

    /// The bytes that `symbol` stands for.
    pub fn bytes(&self, symbol: Symbol) -> &[u8] {
        &self.text[self.bounds[symbol.index()] as usize..self.bounds[symbol.index() + 1] as usize]
    }

    /// The spelling of `symbol`, for people.
    pub fn text(&self, symbol: Symbol) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(symbol))
    }

    /// How many symbols there are.
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// How many bytes all spellings take together.
    pub(crate) fn size(&self) -> usize {
        self.text.len()
    }
}
