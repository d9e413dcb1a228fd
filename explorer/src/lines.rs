//! Lines with their places and code, in the form that `page/unpack.js` reads.
//!
//! A large program has millions of lines, most of which differ from an earlier one only in the
//! numbers of values, blocks and addresses. Deflate cannot see that. So those numbers are taken out
//! of the text and written as differences, and each sort of data goes into a column of its own:
//!
//! | Column | Holds |
//! |---|---|
//! | text | The lines, with a control character wherever another column has something to add |
//! | numbers | The numbers that were taken out |
//! | places | The places of each stretch of a line, each relative to the last |
//! | notes | For each line a byte of flags, and the address and count that they announce |
//!
//! All numbers are LEB128, and signed ones are zigzag-coded first. A blob holds several [`Lines`].
//! It starts with how many, and the sizes of the columns of each; then come all the text columns,
//! all the number columns and so on.

use std::io::Write;
use std::ops::Range;

use callpipe_core::Origin;
use serde::Serialize;

use crate::code::Code;
use crate::payload::{Blob, Payload};
use crate::places::{Memo, Place, units};

// The control characters of the text.
/// The next character stands for itself.
const ESCAPE: u8 = 0;
/// A decimal number, relative to the last that followed the same character.
const NUMBER: u8 = 1;
/// A stretch starts, whose places come next.
const STRETCH: u8 = 2;
/// `FILE:LINE:COLUMN` of the stretch.
const OWN_PLACE: u8 = 3;
/// At least four hexadecimal digits, relative to the last such address.
const ADDRESS: u8 = 4;
/// Hexadecimal digits, relative to that address.
const TARGET: u8 = 5;

// The flags of a line.
const HAS_ADDRESS: u8 = 1;
const HAS_COUNT: u8 = 2;
const IS_ESTIMATE: u8 = 4;
const IS_COMPILED: u8 = 8;
const SHOWS_BITS: u8 = 16;
pub const IS_ADDED: u8 = 32;
pub const IS_REMOVED: u8 = 64;
pub const STARTS_HUNK: u8 = 128;

/// The page inflates a whole blob to get at any of its lines.
const BLOB_BYTES: usize = 512 << 10;

fn unsigned(column: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        column.push(number as u8 | 0x80);
        number >>= 7;
    }
    column.push(number as u8);
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

/// Writes the way from `last` to `number`, which becomes the last.
fn difference(column: &mut Vec<u8>, last: &mut u64, number: u64) {
    let last = std::mem::replace(last, number);
    unsigned(column, zigzag(number.wrapping_sub(last) as i64));
}

/// The number that `text` starts with and its length, if it is a word of its own, has no needless
/// zeros beyond `width` digits, and is exact in JavaScript.
fn number_at(text: &[u8], radix: u32, width: usize) -> Option<(u64, usize)> {
    let (mut number, mut length) = (0, 0);
    for &byte in text.iter().take_while(|byte| byte.is_ascii_alphanumeric()) {
        if length == 12 || byte.is_ascii_uppercase() {
            return None;
        }
        number = number * u64::from(radix) + u64::from(char::from(byte).to_digit(radix)?);
        length += 1;
    }
    (length == width || length > width && text[0] != b'0').then_some((number, length))
}

/// Some lines, which can be decoded without any others.
#[derive(Default)]
pub struct Lines {
    text: Vec<u8>,
    numbers: Vec<u8>,
    places: Vec<u8>,
    notes: Vec<u8>,
    /// How many there are.
    pub count: usize,
    /// After `%`, `b`, `v` and `_`.
    last_numbers: [u64; 4],
    last_shown_address: u64,
    /// In the source, and in a macro's definition.
    last_places: [Place; 2],
    last_address: u64,
    last_count: u64,
}

impl Lines {
    /// Adds a line, given its marks with their offsets. `note` hears of each place.
    pub fn push(
        &mut self,
        line: &[u8],
        marks: impl Iterator<Item = (usize, Origin)>,
        memo: &mut Memo,
        mut note: impl FnMut(Place),
    ) {
        let (mut written, mut has_begun) = (0, false);
        for (offset, origin) in marks {
            let (offset, [own, spelling]) = (offset.min(line.len()), memo.both_of(origin));
            if own.is_none() && !has_begun || offset < written {
                continue;
            }
            self.write_text(line, written..offset);
            self.text.push(STRETCH);
            let advance = units(&line[written..offset]) as i64;
            (written, has_begun) = (offset, true);
            let Some(own) = own else {
                self.places.push(0);
                continue;
            };
            self.write_place(0, own, advance, spelling.is_some());
            note(own);
            if let Some(spelling) = spelling {
                self.write_place(1, spelling, advance, false);
                note(spelling);
            }
            if offset == 0 {
                written = self.write_own_place(line, own, memo);
            }
        }
        self.write_text(line, written..line.len());
        self.text.push(b'\n');
        self.count += 1;
    }

    /// Says what else is known of the line that was added last. Each line needs one call.
    pub fn annotate(&mut self, flags: u8, code: &Code) {
        let flag = |flag, holds| if holds { flag } else { 0 };
        self.notes.push(
            flags
                | flag(HAS_ADDRESS, code.address.is_some())
                | flag(HAS_COUNT, code.count.is_some())
                | flag(IS_ESTIMATE, code.estimate)
                | flag(IS_COMPILED, code.compiled)
                | flag(SHOWS_BITS, code.bits.is_some()),
        );
        if let Some(address) = code.address {
            difference(&mut self.notes, &mut self.last_address, address);
            unsigned(&mut self.notes, code.instructions.into());
        }
        if let Some(count) = code.count {
            difference(&mut self.notes, &mut self.last_count, count);
        }
    }

    /// Within a row, a place most often moves as far as the text has, by `advance`.
    fn write_place(&mut self, which: usize, place: Place, advance: i64, has_another: bool) {
        let last = std::mem::replace(&mut self.last_places[which], place);
        let [files, rows, columns] = [0, 1, 2].map(|it| i64::from(place[it]) - i64::from(last[it]));
        let has_moved = files != 0 || rows != 0;
        let distance = if has_moved { rows } else { columns - advance };
        let tag = 2 * u64::from(has_moved) + u64::from(has_another);
        unsigned(&mut self.places, 1 + tag + 4 * zigzag(distance));
        if has_moved {
            let column = 2 * u64::from(place[2]) + u64::from(files != 0);
            unsigned(&mut self.places, column);
        }
        if files != 0 {
            unsigned(&mut self.places, place[0].into());
        }
    }

    /// Each line of a list of tokens starts with its place. Gives how much of the line that is.
    fn write_own_place(
        &mut self,
        line: &[u8],
        [file, row, column]: Place,
        memo: &mut Memo,
    ) -> usize {
        let Some(rest) = line.strip_prefix(memo.name_of(file).as_bytes()) else {
            return 0;
        };
        let start = self.text.len();
        write!(self.text, ":{}:{} ", row + 1, column + 1).expect("it is written to memory");
        let (length, is_there) = (
            self.text.len() - start,
            rest.starts_with(&self.text[start..]),
        );
        self.text.truncate(start);
        if !is_there {
            return 0;
        }
        self.text.push(OWN_PLACE);
        line.len() - rest.len() + length - 1
    }

    /// Writes a part of a line. Any choice of numbers to take out would give the same line back.
    fn write_text(&mut self, line: &[u8], Range { mut start, end }: Range<usize>) {
        if start == 0
            && let Some(rest) = line[..end].strip_prefix(b"    ")
            && let Some((address, length)) = number_at(rest, 16, 4)
        {
            self.text.extend_from_slice(&line[..4]);
            self.text.push(ADDRESS);
            difference(&mut self.numbers, &mut self.last_shown_address, address);
            start = 4 + length;
        }
        let mut at = start;
        while let Some(skipped) =
            (line[at..end].iter()).position(|&it| it <= TARGET || it.is_ascii_digit())
        {
            at += skipped;
            let (before, rest) = (&line[..at], &line[at..end]);
            let series = match before {
                [.., b'%'] => Some(0),
                [b'b'] | [.., b' ' | b'(' | b'[', b'b'] => Some(1),
                [.., b' ' | b'(' | b'[', b'v'] => Some(2),
                [.., b'0'..=b'9', b'_'] => Some(3),
                _ => None,
            };
            let (kept, control, length) = if rest[0] <= TARGET {
                self.text.extend_from_slice(&line[start..at]);
                self.text.extend([ESCAPE, rest[0]]);
                (start, at) = (at + 1, at + 1);
                continue;
            } else if let Some(series) = series
                && let Some((number, length)) = number_at(rest, 10, 1)
            {
                difference(&mut self.numbers, &mut self.last_numbers[series], number);
                (0, NUMBER, length)
            } else if let Some(digits) = rest.strip_prefix(b"0x")
                && let Some((target, length)) = number_at(digits, 16, 1)
                && digits[length..].starts_with(b" <")
            {
                difference(&mut self.numbers, &mut { self.last_shown_address }, target);
                (2, TARGET, length)
            } else {
                at += rest.iter().take_while(|it| it.is_ascii_digit()).count();
                continue;
            };
            self.text.extend_from_slice(&line[start..at + kept]);
            self.text.push(control);
            at += kept + length;
            start = at;
        }
        self.text.extend_from_slice(&line[start..end]);
    }

    fn columns(&self) -> [&[u8]; 4] {
        [&self.text, &self.numbers, &self.places, &self.notes]
    }
}

/// Where some [`Lines`] are: their blob, and their position in it.
#[derive(Clone, Copy, Serialize)]
pub struct Stored(Blob, usize);

/// Adds `all` to the payload, and says where each went.
pub fn store<'a>(all: impl Iterator<Item = &'a Lines>, payload: &Payload) -> Vec<Stored> {
    let (mut all, mut stored) = (all.peekable(), Vec::new());
    while all.peek().is_some() {
        let (mut group, mut size) = (Vec::new(), 0);
        while let Some(lines) = all.next_if(|_| size < BLOB_BYTES) {
            size += lines.columns().map(<[u8]>::len).iter().sum::<usize>();
            group.push(lines.columns());
        }
        let mut bytes = Vec::with_capacity(size + 16 * group.len());
        unsigned(&mut bytes, group.len() as u64);
        for column in group.as_flattened() {
            unsigned(&mut bytes, column.len() as u64);
        }
        for column in 0..4 {
            for columns in &group {
                bytes.extend_from_slice(columns[column]);
            }
        }
        let blob = payload.add_bytes(bytes);
        stored.extend((0..group.len()).map(|position| Stored(blob, position)));
    }
    stored
}
