//! What the interpreter knows of memory besides its bytes: which bits are undefined, and which
//! object each stored pointer belongs to.
//!
//! Machine code writes memory without telling. So the shadow also keeps the bytes that it describes,
//! and says nothing about those that have changed since.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::objects::ObjectId;

const PAGE: usize = 1024;

/// Pointers are tracked at addresses that are a multiple of this.
const POINTER_ALIGN: usize = 4;

struct Page {
    bytes: [u8; PAGE],
    undefined: [u8; PAGE],
    pointers: [Option<ObjectId>; PAGE / POINTER_ALIGN],
}

#[derive(Default)]
pub struct Shadow {
    pages: FxHashMap<u64, Box<Page>>,
}

/// Cuts `size` bytes at `address` into pages: each with its number, the range within it, and the
/// range within the whole.
fn pieces(address: u64, size: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let next = address + done as u64;
        let start = next as usize % PAGE;
        let length = (size - done).min(PAGE - start);
        done += length;
        (length > 0).then(|| {
            (
                next / PAGE as u64,
                start..start + length,
                done - length..done,
            )
        })
    })
}

impl Shadow {
    /// Records that `bytes` were written, with the undefined bits that `undefined` gives for each
    /// offset. `pointer` is the object that they point into, if they are one pointer.
    #[inline]
    pub fn write(
        &mut self,
        address: u64,
        bytes: &[u8],
        undefined: impl Fn(usize) -> u8,
        pointer: Option<ObjectId>,
    ) {
        for (number, inside, part) in pieces(address, bytes.len()) {
            let page = self.pages.entry(number).or_insert_with(|| {
                Box::new(Page {
                    bytes: [0; PAGE],
                    undefined: [0; PAGE],
                    pointers: [None; PAGE / POINTER_ALIGN],
                })
            });
            let first = inside.start / POINTER_ALIGN;
            page.pointers[first..inside.end.div_ceil(POINTER_ALIGN)].fill(None);
            if part.start == 0 && inside.start.is_multiple_of(POINTER_ALIGN) {
                page.pointers[first] = pointer;
            }
            page.bytes[inside.clone()].copy_from_slice(&bytes[part.clone()]);
            for (mask, offset) in page.undefined[inside].iter_mut().zip(part) {
                *mask = undefined(offset);
            }
        }
    }

    /// The undefined bits of up to 16 `bytes` that were just read, and the object that they point into.
    #[inline]
    pub fn read(&self, address: u64, bytes: &[u8]) -> (u128, Option<ObjectId>) {
        let (mut undefined, mut pointer) = ([0; 16], None);
        for (number, inside, part) in pieces(address, bytes.len()) {
            let page = self.pages.get(&number);
            let Some(page) = page.filter(|page| page.bytes[inside.clone()] == bytes[part.clone()])
            else {
                return (0, None);
            };
            if part.start == 0 && inside.start.is_multiple_of(POINTER_ALIGN) {
                pointer = page.pointers[inside.start / POINTER_ALIGN];
            }
            undefined[part].copy_from_slice(&page.undefined[inside]);
        }
        (u128::from_le_bytes(undefined), pointer)
    }

    /// Records that `bytes` were copied, a `word` at a time so that pointers stay whole.
    pub fn copy(&mut self, to: u64, from: u64, bytes: &[u8], word: usize) {
        for (offset, bytes) in (0..).step_by(word).zip(bytes.chunks(word)) {
            let (undefined, pointer) = self.read(from + offset, bytes);
            let undefined = undefined.to_le_bytes();
            self.write(to + offset, bytes, |offset| undefined[offset], pointer);
        }
    }
}
