//! Turns `FILE:LINE:COLUMN`, as an external pass hands it back, into an origin again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Origin, SourceFile, Sources};

/// Finds places in the files that a run has read.
pub struct Places {
    /// Each file with the offset of each of its lines, once that is needed.
    files: FxHashMap<String, (Arc<SourceFile>, Vec<usize>)>,
}

impl Places {
    /// For the files that `sources` has read so far.
    pub fn new(sources: &Sources) -> Self {
        let files = sources.files_read().into_iter();
        Self {
            files: (files.map(|file| (file.name().into(), (file, Vec::new())))).collect(),
        }
    }

    /// The origin of `place`, if there is such a place.
    pub fn origin(&mut self, place: &str) -> Option<Origin> {
        let mut parts = place.rsplitn(3, ':');
        let mut index = || parts.next()?.parse::<usize>().ok()?.checked_sub(1);
        let (column, line) = (index()?, index()?);
        let (file, starts) = self.files.get_mut(parts.next()?)?;
        if starts.is_empty() {
            let ends = file.bytes().iter().enumerate().filter(|it| *it.1 == b'\n');
            starts.extend([0].into_iter().chain(ends.map(|(offset, _)| offset + 1)));
        }
        let offset = starts.get(line)?.checked_add(column)?;
        (offset <= file.bytes().len()).then(|| file.origin(offset))
    }
}
