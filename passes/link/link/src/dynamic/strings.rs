//! The names that the loader's tables refer to by their offsets.

use callpipe_core::Name;
use rustc_hash::FxHashMap;

/// The contents of `.dynstr`, after its first byte, which is the empty string.
#[derive(Default)]
pub(super) struct Strings {
    bytes: Vec<u8>,
    offsets: FxHashMap<Name, u32>,
}

impl Strings {
    pub fn add(&mut self, text: &str) -> u32 {
        *self.offsets.entry(Name::new(text)).or_insert_with(|| {
            let offset = 1 + self.bytes.len() as u32;
            self.bytes.extend(text.bytes().chain([0]));
            offset
        })
    }

    pub fn into_bytes(self) -> Vec<u8> {
        [vec![0], self.bytes].concat()
    }
}
