//! The spellings of one translation unit, each stored once and numbered densely.
//!
//! A token carries a [`Symbol`] instead of text. Because the numbers are dense, "is this name a
//! macro?" and "what does this name mean in the current scope?" are array lookups, and each
//! distinct literal is decoded only once.

use std::borrow::Cow;
use std::hash::BuildHasher;

use cranelift_entity::{EntityRef, entity_impl};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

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
    table: HashTable<(Key, Symbol)>,
}

/// How many bytes of a spelling a [`Key`] holds.
const HEAD: usize = 16;

/// The start and the length of a spelling. That is all of most spellings, and it takes no loop to
/// make, hash or compare.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed(4))]
struct Key {
    head: u128,
    length: u32,
}

impl Key {
    /// The key of the first `length` bytes of `text`.
    #[inline(always)]
    fn new(text: &[u8], length: usize) -> Key {
        static MASKS: [u128; HEAD + 1] = {
            let (mut masks, mut length) = ([0; HEAD + 1], 0);
            while length < HEAD {
                masks[length + 1] = masks[length] << 8 | 0xff;
                length += 1;
            }
            masks
        };
        let head = text.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; HEAD];
            padded[..text.len()].copy_from_slice(text);
            padded
        });
        Key {
            head: u128::from_le_bytes(head) & MASKS[length.min(HEAD)],
            length: length as u32,
        }
    }

    #[inline(always)]
    fn hash(self, spelling: &[u8]) -> u64 {
        // Both halves of the product, so that every byte reaches the bits that choose a bucket.
        let mix = |word: u64| {
            let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let tail = match spelling.len() > HEAD {
            true => FxBuildHasher.hash_one(&spelling[HEAD..]),
            false => 0,
        };
        mix(mix(self.head as u64 ^ tail) ^ (self.head >> 64) as u64)
    }
}

fn spelling_of<'a>(symbol: Symbol, text: &'a [u8], bounds: &[u32]) -> &'a [u8] {
    &text[bounds[symbol.index()] as usize..bounds[symbol.index() + 1] as usize]
}

impl Symbols {
    /// Makes an empty table with room for the names in the usual standard headers.
    pub(crate) fn new() -> Self {
        Self {
            text: Vec::with_capacity(1 << 16),
            bounds: vec![0],
            table: HashTable::with_capacity(3584),
        }
    }

    /// Returns the one symbol that stands for `spelling`.
    pub(crate) fn intern(&mut self, spelling: &[u8]) -> Symbol {
        self.intern_start(spelling, spelling.len())
    }

    /// [`Symbols::intern`] for the first `length` bytes of `text`. It is quicker if more follow.
    #[inline(always)]
    pub(crate) fn intern_start(&mut self, text: &[u8], length: usize) -> Symbol {
        let (key, spelling) = (Key::new(text, length), &text[..length]);
        (self.look_up(key, spelling)).unwrap_or_else(|| self.insert(key, spelling))
    }

    #[inline(always)]
    fn look_up(&self, key: Key, spelling: &[u8]) -> Option<Symbol> {
        let hash = key.hash(spelling);
        let found = if spelling.len() <= HEAD {
            self.table.find(hash, |&(known, _)| known == key)
        } else {
            self.table.find(hash, |&(known, symbol)| {
                known == key && self.bytes(symbol) == spelling
            })
        };
        found.map(|&(_, symbol)| symbol)
    }

    #[inline(never)]
    fn insert(&mut self, key: Key, spelling: &[u8]) -> Symbol {
        let symbol = Symbol::new(self.count());
        self.text.extend_from_slice(spelling);
        self.bounds.push(self.text.len() as u32);
        self.table
            .insert_unique(key.hash(spelling), (key, symbol), |&(key, symbol)| {
                key.hash(spelling_of(symbol, &self.text, &self.bounds))
            });
        symbol
    }

    /// The symbol for `spelling`, if the unit contains it anywhere.
    pub fn find(&self, spelling: &str) -> Option<Symbol> {
        let spelling = spelling.as_bytes();
        self.look_up(Key::new(spelling, spelling.len()), spelling)
    }

    /// The bytes that `symbol` stands for.
    pub fn bytes(&self, symbol: Symbol) -> &[u8] {
        spelling_of(symbol, &self.text, &self.bounds)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_depends_on_every_byte_of_its_spelling_and_on_none_after() {
        let mut symbols = Symbols::new();
        let mut seen = Vec::new();
        for length in 1..40 {
            for last in [0, b'a', b'b'] {
                let spelling = [vec![b'a'; length - 1], vec![last]].concat();
                let symbol = symbols.intern(&spelling);
                let followed = [&spelling[..], &[b'z'; 20]].concat();
                assert_eq!(symbols.intern_start(&followed, length), symbol);
                assert_eq!(symbols.bytes(symbol), spelling);
                assert!(!seen.contains(&symbol));
                seen.push(symbol);
            }
        }
    }
}
