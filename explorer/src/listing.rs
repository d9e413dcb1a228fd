//! Cuts a text into the chunks that the page loads one at a time: a function, or some hundred lines.

use std::ops::Range;

use serde::Serialize;

use crate::code::{Code, Rows};
use crate::payload::{Blob, Payload};
use crate::places::{Place, Places, units};
use crate::text::Text;

const LINES_PER_CHUNK: usize = 400;

/// Source rows that are closer than this share an entry of [`Chunk::reach`].
const NEAR_ROWS: u32 = 64;

#[derive(Serialize)]
struct Line<'a> {
    text: String,
    /// Each column at which the origin changes, with the places of the new one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spans: Vec<(usize, Vec<Place>)>,
    #[serde(flatten)]
    code: Option<&'a Code>,
}

/// What the page knows of a chunk before it loads it.
#[derive(Serialize)]
struct Chunk {
    blob: Blob,
    lines: usize,
    function: Option<String>,
    /// A file with a first and last row, for all the places in the chunk.
    reach: Vec<[u32; 3]>,
    /// The lowest and highest address.
    addresses: Option<(u64, u64)>,
}

/// A text in chunks.
#[derive(Serialize)]
pub struct Listing {
    chunks: Vec<Chunk>,
    /// The highest count of any line.
    hottest: Option<u64>,
}

fn spans(text: &Text, line: Range<usize>, places: &Places) -> Vec<(usize, Vec<Place>)> {
    let (mut offset, mut column) = (line.start, 0);
    let spans = text.marks_of(line).map(|(start, origin)| {
        column += units(&text.bytes[std::mem::replace(&mut offset, start)..start]);
        (column, places.all_of(origin))
    });
    spans.skip_while(|(_, places)| places.is_empty()).collect()
}

fn reach(lines: &[Line]) -> Vec<[u32; 3]> {
    let spans = lines.iter().flat_map(|line| &line.spans);
    let mut places = Vec::from_iter(spans.flat_map(|(_, places)| places));
    places.sort_unstable();
    let stretches =
        places.chunk_by(|first, next| first[0] == next[0] && next[1] - first[1] < NEAR_ROWS);
    stretches
        .map(|all| [all[0][0], all[0][1], all[all.len() - 1][1]])
        .collect()
}

impl Listing {
    /// Adds the chunks of `text` to the payload.
    pub fn pack(text: &Text, code: &Rows, places: &Places, payload: &Payload) -> Self {
        let (mut chunks, mut rows) = (Vec::new(), 0..);
        for piece in text.pieces() {
            let ranges = Vec::from_iter(text.lines(piece.bytes));
            let size = piece
                .function
                .as_ref()
                .map_or(LINES_PER_CHUNK, |_| ranges.len());
            for ranges in ranges.chunks(size) {
                let lines = Vec::from_iter(ranges.iter().zip(&mut rows).map(|(range, row)| Line {
                    text: text.show(range.clone()).into(),
                    spans: spans(text, range.clone(), places),
                    code: code.get(&row),
                }));
                let addresses = lines.iter().filter_map(|line| line.code?.address);
                chunks.push(Chunk {
                    blob: payload.add(&lines),
                    lines: lines.len(),
                    function: piece.function.clone(),
                    reach: reach(&lines),
                    addresses: addresses.clone().min().zip(addresses.max()),
                });
            }
        }
        Self {
            chunks,
            hottest: code.values().filter_map(|code| code.count).max(),
        }
    }
}
