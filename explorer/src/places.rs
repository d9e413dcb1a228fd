//! Origins as the page knows them.
//!
//! The page shows files as they were saved, so `#line` plays no part; and it counts columns as
//! JavaScript does, in UTF-16 units. System headers are folded away, and have no places.

use std::hash::BuildHasher;
use std::sync::{Arc, RwLock};

use callpipe_core::{Origin, SourceFile, Sources};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// The number of a file, and a row and column in it, all from 0.
pub type Place = [u32; 3];

/// How long `bytes` are in the page.
pub fn units(bytes: &[u8]) -> usize {
    if bytes.is_ascii() {
        return bytes.len();
    }
    let valid = |text: &str| text.encode_utf16().count();
    let chunks = bytes.utf8_chunks();
    chunks
        .map(|chunk| valid(chunk.valid()) + chunk.invalid().len().min(1))
        .sum()
}

struct File {
    source: Arc<SourceFile>,
    line_starts: Vec<usize>,
    /// Offsets with the units before them, so that a long line need not be counted from its start.
    /// A file of ASCII has none.
    milestones: Vec<(usize, usize)>,
}

impl File {
    fn new(source: Arc<SourceFile>) -> Self {
        const MILESTONE_BYTES: usize = 64;
        let bytes = source.bytes();
        let mut line_starts = vec![0];
        line_starts.extend(memchr::memchr_iter(b'\n', bytes).map(|end| end + 1));
        let mut milestones = Vec::new();
        if !bytes.is_ascii() {
            milestones.push((0, 0));
            for (offset, &byte) in bytes.iter().enumerate() {
                let (last, before) = milestones[milestones.len() - 1];
                if offset >= last + MILESTONE_BYTES && byte.is_ascii() {
                    milestones.push((offset, before + units(&bytes[last..offset])));
                }
            }
        }
        Self {
            source,
            line_starts,
            milestones,
        }
    }

    fn units_before(&self, offset: usize) -> usize {
        if self.milestones.is_empty() {
            return offset;
        }
        let (last, before) =
            self.milestones[self.milestones.partition_point(|it| it.0 <= offset) - 1];
        before + units(&self.source.bytes()[last..offset])
    }

    fn place(&self, number: usize, offset: usize) -> Place {
        let row = self.line_starts.partition_point(|&start| start <= offset) - 1;
        let column = self.units_before(offset) - self.units_before(self.line_starts[row]);
        [number, row, column].map(|part| part as u32)
    }
}

/// Numbers files as places in them are first asked for.
pub struct Places<'a> {
    sources: &'a Sources,
    /// By the origin of the first byte.
    files: RwLock<IndexMap<Origin, File, FxBuildHasher>>,
}

impl<'a> Places<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self {
            sources,
            files: RwLock::default(),
        }
    }

    /// The place of `origin`; for a token of a macro, that of the macro's use.
    pub fn of(&self, origin: Origin) -> Option<Place> {
        let (source, offset) = self
            .sources
            .locate(origin)
            .filter(|(file, _)| !file.is_system())?;
        let key = source.origin(0);
        if let Some((number, _, file)) = self.files.read().unwrap().get_full(&key) {
            return Some(file.place(number, offset));
        }
        let mut files = self.files.write().unwrap();
        let entry = files.entry(key);
        let number = entry.index();
        Some(
            entry
                .or_insert_with(|| File::new(source))
                .place(number, offset),
        )
    }

    /// The place of `origin`, and for a token of a macro also its place in the definition.
    pub fn both_of(&self, origin: Origin) -> [Option<Place>; 2] {
        let Some(own) = self.of(origin) else {
            return [None; 2];
        };
        let expansion = self.sources.expansion(origin);
        let spelling = expansion.and_then(|it| self.of(it.spelling));
        [Some(own), spelling.filter(|&place| place != own)]
    }

    /// The start of a line, from 1, of the file that has this name.
    pub fn named(&self, name: &str, line: u64) -> Option<Place> {
        let files = self.files.read().unwrap();
        let number = files.values().position(|file| file.source.name() == name)?;
        Some([number as u32, u32::try_from(line).ok()?.checked_sub(1)?, 0])
    }

    /// The files, in the order of their numbers.
    pub fn files(&self) -> Vec<Arc<SourceFile>> {
        let files = self.files.read().unwrap();
        files.values().map(|file| file.source.clone()).collect()
    }
}

/// Remembers the latest answers of [`Places::both_of`], which takes several locks. Most origins
/// are asked for again soon.
pub struct Memo<'a> {
    places: &'a Places<'a>,
    recent: Vec<(Origin, [Option<Place>; 2])>,
    latest_file: Option<(u32, Arc<SourceFile>)>,
}

impl<'a> Memo<'a> {
    const SIZE: usize = 512;

    pub fn new(places: &'a Places<'a>) -> Self {
        let recent = vec![(Origin::NONE, [None; 2]); Self::SIZE];
        Self {
            places,
            recent,
            latest_file: None,
        }
    }

    /// The name of the file that has this number.
    pub fn name_of(&mut self, number: u32) -> &str {
        self.latest_file.take_if(|latest| latest.0 != number);
        let latest = (self.latest_file).get_or_insert_with(|| {
            let files = self.places.files.read().unwrap();
            (number, files[number as usize].source.clone())
        });
        latest.1.name()
    }

    pub fn both_of(&mut self, origin: Origin) -> [Option<Place>; 2] {
        let entry = &mut self.recent[FxBuildHasher.hash_one(origin) as usize % Self::SIZE];
        if entry.0 != origin {
            *entry = (origin, self.places.both_of(origin));
        }
        entry.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_those_of_the_decoded_line() {
        let line = ["é😀 ".repeat(40).as_bytes(), b"\xd6\xd0\xf0\x9f x"].concat();
        let sources = Sources::default();
        let file = sources
            .add("a.c", [b"\xc3\xa9\r\n", &line[..]].concat(), false)
            .unwrap();
        let column = String::from_utf8_lossy(&line).encode_utf16().count() as u32 - 1;
        let last = file.origin(file.bytes().len() - 1);
        assert_eq!(Places::new(&sources).of(last), Some([0, 1, column]));
    }
}
