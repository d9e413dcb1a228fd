//! Where things came from.
//!
//! Every token, node and instruction needs a place, so a place must be small. All files of a run
//! share one 31-bit address space, and an [`Origin`] is an address in it. The other half of the
//! 32 bits numbers the tokens that macros produced, each with the place of its spelling and of
//! the macro's use. Lines and columns are worked out only when a person asks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::{fmt, io};

use encoding_rs::{Encoding, UTF_8};
use rustc_hash::FxHashMap;

use crate::{Name, files};

const FIRST_EXPANSION: u32 = 1 << 31;

/// From here on the numbers stand for inlined calls. There are never this many expansions.
const FIRST_INLINING: u32 = 3 << 30;

/// Expansions are reserved this many at a time, so that threads rarely meet at the lock.
const EXPANSIONS_PER_CHUNK: usize = 1024;

/// A byte of a source file, or a token that a macro produced.
///
/// The number depends on the order in which threads opened files; print a [`Place`] instead.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Origin(u32);

impl Origin {
    /// The origin of something that no source text stands for.
    pub const NONE: Origin = Origin(0);

    /// Whether this is [`Origin::NONE`].
    pub fn is_none(self) -> bool {
        self == Self::NONE
    }

    /// Whether a macro produced the token.
    pub fn is_expansion(self) -> bool {
        self.0 >= FIRST_EXPANSION
    }

    /// The origin `bytes` further on in the same file. An expanded token stays as it is.
    pub fn advance(self, bytes: usize) -> Origin {
        if self.is_none() || self.is_expansion() {
            self
        } else {
            Origin(self.0 + bytes as u32)
        }
    }
}

/// The two places of a token that a macro produced.
#[derive(Clone, Copy, Debug)]
pub struct Expansion {
    /// Where the token is written, in the macro's definition.
    pub spelling: Origin,
    /// The macro's name where it is used; itself an expansion if macros nest.
    pub call_site: Origin,
}

/// A call that has been replaced by a copy of the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inlining {
    /// The function's symbol.
    pub function: Name,
    /// The call.
    pub call: Origin,
}

/// An origin as a person reads it, after `#line` directives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file's name.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
    /// The column in bytes, from 1.
    pub column: u32,
    /// Whether the place is in a system header.
    pub is_system: bool,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}", self.file, self.line, self.column)
    }
}

struct LineMarker {
    file: Arc<str>,
    line: u32,
    is_system: bool,
}

/// The bytes of one file, text or binary.
pub struct SourceFile {
    name: Arc<str>,
    bytes: Cow<'static, [u8]>,
    /// The length of the byte order mark, or zero.
    mark_length: usize,
    /// The file as it is stored, if `bytes` had to be decoded from that.
    encoded: Option<Cow<'static, [u8]>>,
    start: u32,
    is_system: bool,
    line_starts: OnceLock<Vec<u32>>,
    line_markers: RwLock<BTreeMap<u32, LineMarker>>,
}

impl SourceFile {
    /// The path as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text: without a byte order mark, and decoded if that mark was one of UTF-16. Any other
    /// bytes stay as they are, so that a string in a legacy encoding reaches the program.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.mark_length..]
    }

    /// The contents exactly as they are stored, for files that are not text.
    pub fn raw_bytes(&self) -> &[u8] {
        self.encoded.as_ref().unwrap_or(&self.bytes)
    }

    /// Whether the file belongs to the system rather than to the user.
    pub fn is_system(&self) -> bool {
        self.is_system
    }

    /// The origin of the byte at `offset`, which may be the file's length.
    pub fn origin(&self, offset: usize) -> Origin {
        Origin(self.start + offset as u32)
    }

    /// The reverse of [`SourceFile::origin`].
    pub(crate) fn offset_of(&self, origin: Origin) -> Option<usize> {
        let offset = origin.0.checked_sub(self.start)? as usize;
        (offset <= self.bytes.len()).then_some(offset)
    }

    pub(crate) fn has_line_markers(&self) -> bool {
        !self.line_markers.read().unwrap().is_empty()
    }

    /// Declares that the line which starts at `offset` is `line` of `file`, as `#line` does.
    pub fn set_line(&self, offset: usize, file: &str, line: u32, is_system: bool) {
        let marker = LineMarker {
            file: file.into(),
            line,
            is_system,
        };
        self.line_markers
            .write()
            .unwrap()
            .insert(offset as u32, marker);
    }

    /// The place of the byte at `offset`.
    pub fn place(&self, offset: usize) -> Place {
        let (index, line_start) = self.line_at(offset);
        let column = (offset - line_start) as u32 + 1;
        let markers = self.line_markers.read().unwrap();
        let (file, line, is_system) = match markers.range(..=offset as u32).next_back() {
            Some((&start, marker)) => {
                let lines_since = index - self.line_at(start as usize).0;
                (
                    &marker.file,
                    marker.line.saturating_add(lines_since),
                    marker.is_system,
                )
            }
            None => (&self.name, index + 1, self.is_system),
        };
        Place {
            file: file.clone(),
            line,
            column,
            is_system,
        }
    }

    /// The text of the line that holds `offset`, without its ending.
    pub fn line_text(&self, offset: usize) -> &[u8] {
        let rest = &self.bytes()[self.line_at(offset).1..];
        let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
        line.strip_suffix(b"\r").unwrap_or(line)
    }

    /// The index and the first offset of the physical line that holds `offset`.
    fn line_at(&self, offset: usize) -> (u32, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let after_newlines = memchr::memchr_iter(b'\n', self.bytes()).map(|at| at as u32 + 1);
            std::iter::once(0).chain(after_newlines).collect()
        });
        let index = starts.partition_point(|&start| start as usize <= offset) - 1;
        (index as u32, starts[index] as usize)
    }
}

impl fmt::Debug for SourceFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "SourceFile({:?})", self.name)
    }
}

/// Every file and macro expansion of a run, shared by all its threads.
#[derive(Default)]
pub struct Sources {
    files: RwLock<Vec<Arc<SourceFile>>>,
    by_path: Mutex<FxHashMap<(PathBuf, bool), Arc<SourceFile>>>,
    expansions: RwLock<Vec<Arc<[AtomicU64]>>>,
    inlinings: RwLock<Vec<Inlining>>,
}

impl Sources {
    /// Adds text that is not on disk. Fails once the run holds 2 GiB of source.
    pub fn add(
        &self,
        name: &str,
        bytes: impl Into<Cow<'static, [u8]>>,
        is_system: bool,
    ) -> io::Result<Arc<SourceFile>> {
        let stored = bytes.into();
        let (bytes, mark_length, encoded) = match Encoding::for_bom(&stored) {
            None => (stored, 0, None),
            Some((encoding, length)) if encoding == UTF_8 => (stored, length, None),
            Some((encoding, _)) => {
                let text = encoding.decode(&stored).0.into_owned();
                (text.into_bytes().into(), 0, Some(stored))
            }
        };
        let mut files = self.files.write().unwrap();
        // One address past each file's end belongs to it too, for "unexpected end of file".
        let start = files
            .last()
            .map_or(1, |last| last.start + last.bytes.len() as u32 + 1);
        if u64::from(start) + bytes.len() as u64 >= u64::from(FIRST_EXPANSION) {
            return Err(io::Error::other(
                "the files of one run are limited to 2 GiB in all",
            ));
        }
        let file = Arc::new(SourceFile {
            name: name.into(),
            mark_length,
            encoded,
            bytes,
            start,
            is_system,
            line_starts: OnceLock::new(),
            line_markers: RwLock::default(),
        });
        files.push(file.clone());
        Ok(file)
    }

    /// Reads a file from disk or from a [`Mount`](crate::Mount), once for the whole run.
    /// Passes call [`Context::read_file`](crate::Context::read_file) instead.
    pub fn read(&self, path: &Path, is_system: bool) -> io::Result<Arc<SourceFile>> {
        let key = (path.to_owned(), is_system);
        if let Some(file) = self.by_path.lock().unwrap().get(&key) {
            return Ok(file.clone());
        }
        let (bytes, mount_is_system) = files::read(path)?;
        let file = self.add(&path.to_string_lossy(), bytes, is_system || mount_is_system)?;
        Ok(self
            .by_path
            .lock()
            .unwrap()
            .entry(key)
            .or_insert(file)
            .clone())
    }

    /// The paths of all files read so far.
    pub fn paths_read(&self) -> Vec<PathBuf> {
        self.by_path
            .lock()
            .unwrap()
            .keys()
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// The files read so far, in the order in which they were opened.
    pub fn files_read(&self) -> Vec<Arc<SourceFile>> {
        let mut files: Vec<_> = self.by_path.lock().unwrap().values().cloned().collect();
        files.sort_by_key(|file| file.start);
        files
    }

    /// The two places of `origin`, if a macro produced it.
    pub fn expansion(&self, mut origin: Origin) -> Option<Expansion> {
        while let Some((_, original)) = self.inlining(origin) {
            origin = original;
        }
        self.record(origin)
    }

    /// If `origin` is that of inlined code: the outermost call that brought it here, and the origin
    /// that it had in that call's function.
    pub fn inlining(&self, origin: Origin) -> Option<(Inlining, Origin)> {
        let record = self.record(origin)?;
        let index = record.spelling.0.checked_sub(FIRST_INLINING)? as usize;
        Some((self.inlinings.read().unwrap()[index], record.call_site))
    }

    fn record(&self, origin: Origin) -> Option<Expansion> {
        let index = origin.0.checked_sub(FIRST_EXPANSION)? as usize;
        let chunks = self.expansions.read().unwrap();
        let both =
            chunks.get(index / EXPANSIONS_PER_CHUNK)?[index % EXPANSIONS_PER_CHUNK].load(Relaxed);
        Some(Expansion {
            spelling: Origin(both as u32),
            call_site: Origin((both >> 32) as u32),
        })
    }

    /// `origin` itself, or for an expanded token the outermost macro use.
    pub(crate) fn outermost(&self, mut origin: Origin) -> Origin {
        while let Some(expansion) = self.record(origin) {
            origin = expansion.call_site;
        }
        origin
    }

    /// The file and offset of `origin`; for an expanded token, those of the outermost macro use.
    pub fn locate(&self, origin: Origin) -> Option<(Arc<SourceFile>, usize)> {
        let origin = self.outermost(origin);
        let files = self.files.read().unwrap();
        let file = &files[files
            .partition_point(|file| file.start <= origin.0)
            .checked_sub(1)?];
        Some((
            file.clone(),
            ((origin.0 - file.start) as usize).min(file.bytes().len()),
        ))
    }

    /// The place of `origin`; for an expanded token, that of the outermost macro use.
    pub fn place(&self, origin: Origin) -> Option<Place> {
        self.locate(origin).map(|(file, offset)| file.place(offset))
    }

    /// Whether `origin` lies in a system header. A system macro used in the user's file does not.
    pub fn is_system(&self, origin: Origin) -> bool {
        self.locate(origin).is_some_and(|(file, offset)| {
            let markers = file.line_markers.read().unwrap();
            let marker = markers.range(..=offset as u32).next_back();
            marker.map_or(file.is_system, |(_, marker)| marker.is_system)
        })
    }

    /// Starts recording macro expansions on this thread.
    pub fn expansion_writer(&self) -> ExpansionWriter<'_> {
        ExpansionWriter {
            sources: self,
            chunk: Arc::new([]),
            first: 0,
            used: 0,
        }
    }
}

/// Hands out origins for the tokens that macros produce.
pub struct ExpansionWriter<'a> {
    sources: &'a Sources,
    chunk: Arc<[AtomicU64]>,
    first: u32,
    used: usize,
}

impl ExpansionWriter<'_> {
    /// The origin of a token written at `spelling`, produced by the macro used at `call_site`.
    #[inline]
    pub fn expand(&mut self, spelling: Origin, call_site: Origin) -> Origin {
        if self.used == self.chunk.len() && !self.reserve_chunk() {
            return call_site;
        }
        self.chunk[self.used].store(
            u64::from(call_site.0) << 32 | u64::from(spelling.0),
            Relaxed,
        );
        let origin = Origin(self.first + self.used as u32);
        self.used += 1;
        origin
    }

    /// A function that gives the origin of a copy of some code, made by `inlining`. The copy has the
    /// place of the original, and [`Sources::inlining`] tells how it came about.
    pub fn inline(&mut self, inlining: Inlining) -> impl FnMut(Origin) -> Origin {
        let mut inlinings = self.sources.inlinings.write().unwrap();
        let marker = Origin(FIRST_INLINING + inlinings.len() as u32);
        inlinings.push(inlining);
        move |origin| match origin {
            Origin::NONE => origin,
            _ => self.expand(marker, origin),
        }
    }

    #[cold]
    fn reserve_chunk(&mut self) -> bool {
        // 512 MiB of trail. Past that a token keeps only the place of its macro's use.
        const MAX_CHUNKS: usize = (1 << 26) / EXPANSIONS_PER_CHUNK;
        let mut chunks = self.sources.expansions.write().unwrap();
        if chunks.len() == MAX_CHUNKS {
            return false;
        }
        self.first = FIRST_EXPANSION + (chunks.len() * EXPANSIONS_PER_CHUNK) as u32;
        self.chunk = (0..EXPANSIONS_PER_CHUNK)
            .map(|_| AtomicU64::new(0))
            .collect();
        self.used = 0;
        chunks.push(self.chunk.clone());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf_16_is_decoded_and_other_bytes_stay() {
        let cases: [(&[u8], &[u8]); 4] = [
            (b"\xFF\xFEa\0\xE9\0", "a\u{e9}".as_bytes()),
            (b"\xFE\xFF\0a\0\xE9", "a\u{e9}".as_bytes()),
            (b"\xEF\xBB\xBFa\xD6\xD0", b"a\xD6\xD0"),
            (b"a\xD6\xD0", b"a\xD6\xD0"),
        ];
        for (stored, text) in cases {
            let file = Sources::default().add("a.c", stored, false).unwrap();
            assert_eq!((file.raw_bytes(), file.bytes()), (stored, text));
        }
    }

    #[test]
    fn places_follow_line_markers_and_macro_uses() {
        let sources = Sources::default();
        let file = sources
            .add("a.c", &b"\xEF\xBB\xBFone\r\ntwo\nthree\nfour"[..], false)
            .unwrap();
        let place = |origin| sources.place(origin).unwrap().to_string();
        assert_eq!(place(file.origin(6)), "a.c:2:2");
        file.set_line(9, "b.h", 40, true);
        assert_eq!(place(file.origin(15)), "b.h:41:1");
        let expanded = sources
            .expansion_writer()
            .expand(file.origin(15), file.origin(1));
        assert_eq!(place(expanded), "a.c:1:2");
        assert!(!sources.is_system(expanded) && sources.is_system(file.origin(15)));
        assert_eq!(sources.place(Origin::NONE), None);
    }
}
