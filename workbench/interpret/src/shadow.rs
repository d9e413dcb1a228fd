//! What the interpreter knows of memory besides its bytes: which bits are undefined, and which
//! object each stored pointer belongs to.
//!
//! Machine code writes memory without telling. So the shadow also keeps the bytes that it describes,
//! and says nothing about those that have changed since.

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

impl Page {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self {
            bytes: [0; PAGE],
            undefined: [0; PAGE],
            pointers: [None; PAGE / POINTER_ALIGN],
        })
    }
}

#[derive(Default)]
pub struct Shadow {
    pages: FxHashMap<u64, Box<Page>>,
}

impl Shadow {
    /// Records that `bytes` were written, with the undefined bits that `undefined` gives for each
    /// offset. `pointer` is the object that they point into, if they are one pointer.
    #[inline(always)]
    pub fn write(
        &mut self,
        address: u64,
        bytes: &[u8],
        undefined: impl Fn(usize) -> u8,
        pointer: Option<ObjectId>,
    ) {
        if address as usize % PAGE + bytes.len() <= PAGE {
            return self.write_in_page(address, bytes, undefined, pointer);
        }
        let mut done = 0;
        while done < bytes.len() {
            let next = address + done as u64;
            let end = bytes.len().min(done + PAGE - next as usize % PAGE);
            self.write_in_page(
                next,
                &bytes[done..end],
                |offset| undefined(done + offset),
                None,
            );
            done = end;
        }
    }

    #[inline(always)]
    fn write_in_page(
        &mut self,
        address: u64,
        bytes: &[u8],
        undefined: impl Fn(usize) -> u8,
        pointer: Option<ObjectId>,
    ) {
        let page = self
            .pages
            .entry(address / PAGE as u64)
            .or_insert_with(Page::new);
        let start = address as usize % PAGE;
        let first = start / POINTER_ALIGN;
        page.pointers[first..(start + bytes.len()).div_ceil(POINTER_ALIGN)].fill(None);
        if pointer.is_some() && start.is_multiple_of(POINTER_ALIGN) {
            page.pointers[first] = pointer;
        }
        page.bytes[start..][..bytes.len()].copy_from_slice(bytes);
        for (offset, mask) in page.undefined[start..][..bytes.len()]
            .iter_mut()
            .enumerate()
        {
            *mask = undefined(offset);
        }
    }

    /// The undefined bits of up to 16 `bytes` that were just read, and the object that they point
    /// into. A misaligned read across two pages counts as defined.
    #[inline(always)]
    pub fn read(&self, address: u64, bytes: &[u8]) -> (u128, Option<ObjectId>) {
        let start = address as usize % PAGE;
        let page = self.pages.get(&(address / PAGE as u64));
        let Some(page) = page.filter(|page| page.bytes[start..].starts_with(bytes)) else {
            return (0, None);
        };
        let mut undefined = [0; 16];
        undefined[..bytes.len()].copy_from_slice(&page.undefined[start..][..bytes.len()]);
        let pointer = if start.is_multiple_of(POINTER_ALIGN) {
            page.pointers[start / POINTER_ALIGN]
        } else {
            None
        };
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
