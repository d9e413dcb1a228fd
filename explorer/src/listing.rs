//! Cuts a text into the chunks that the page loads one at a time: a function, or some hundred lines.

use serde::Serialize;

use crate::code::Code;
use crate::lines::{self, Lines, Stored};
use crate::payload::Payload;
use crate::places::{Memo, Places};
use crate::text::Text;

const LINES_PER_CHUNK: usize = 400;

/// Source rows that are closer than this share an entry of [`Outline::reach`].
const NEAR_ROWS: u32 = 64;

/// What the page knows of a chunk before it loads it.
#[derive(Clone, Serialize)]
struct Outline {
    lines: usize,
    function: Option<String>,
    /// A file with a first and last row, for all the places in the chunk.
    reach: Vec<[u32; 3]>,
    /// The lowest and highest address.
    addresses: Option<(u64, u64)>,
}

#[derive(Clone, Serialize)]
struct Chunk {
    stored: Stored,
    #[serde(flatten)]
    outline: Outline,
}

/// A text in chunks.
#[derive(Clone, Serialize)]
pub struct Listing {
    chunks: Vec<Chunk>,
    /// The highest count of any line.
    hottest: Option<u64>,
}

fn reach(mut rows: Vec<[u32; 2]>) -> Vec<[u32; 3]> {
    rows.sort_unstable();
    let stretches =
        rows.chunk_by(|first, next| first[0] == next[0] && next[1] - first[1] < NEAR_ROWS);
    stretches
        .map(|all| [all[0][0], all[0][1], all[all.len() - 1][1]])
        .collect()
}

impl Listing {
    /// Adds the chunks of `text` to the payload. `code` is by row, as far as it goes.
    pub fn pack(text: &Text, code: &[Code], places: &Places, payload: &Payload) -> Self {
        let (mut memo, mut marks) = (Memo::new(places), text.marks());
        let (mut outlines, mut all) = (Vec::new(), Vec::new());
        for piece in text.pieces() {
            let size = match piece.function {
                Some(_) => piece.rows.len(),
                None => LINES_PER_CHUNK,
            };
            for first in piece.rows.clone().step_by(size) {
                let rows = first..piece.rows.end.min(first + size);
                let (mut lines, mut reached) = (Lines::default(), Vec::new());
                for row in rows.clone() {
                    lines.push(
                        text.line(row),
                        marks.of(row),
                        &mut memo,
                        |[file, row, _]| {
                            if reached.last() != Some(&[file, row]) {
                                reached.push([file, row]);
                            }
                        },
                    );
                    lines.annotate(0, code.get(row).unwrap_or(&Code::default()));
                }
                let addresses = rows.filter_map(|row| code.get(row)?.address);
                outlines.push(Outline {
                    lines: lines.count,
                    function: piece.function.clone(),
                    reach: reach(reached),
                    addresses: addresses.clone().min().zip(addresses.max()),
                });
                all.push(lines);
            }
        }
        let chunks = lines::store(all.iter(), payload).into_iter().zip(outlines);
        Self {
            chunks: Vec::from_iter(chunks.map(|(stored, outline)| Chunk { stored, outline })),
            hottest: code.iter().filter_map(|code| code.count).max(),
        }
    }
}
