//! Skips the compilation of a file when nothing that decides its result has changed.
//!
//! Which headers a file needs is known only after compiling it. So the key covers what is known
//! before (the file, the passes, their options and the target), and the entry lists every file that
//! the passes then tried to read. It counts only if each attempt would end the same way now. That
//! includes the failed ones, since a new header may hide one further along the search path.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::Input;
use super::replay::KeptWarning;
use super::schedule::{Link, links};
use super::stage::Work;
use crate::{
    AnyArtifact, Cache, CacheKey, Counters, Diagnostic, Name, Origin, SourceFile, Sources,
    Statistics, Target,
};

/// How the disk cache holds one kind of artifact. A plan caches the last such kind on each file's
/// way to a join.
pub struct CacheFormat {
    /// The kind of artifact.
    pub kind: &'static str,
    /// Its bytes, and apart from them its origins, whose numbers mean nothing in another run.
    pub save: fn(&AnyArtifact) -> Option<Saved>,
    /// The reverse of `save`.
    pub load: fn(Saved) -> Option<AnyArtifact>,
}

/// Each is kept with whole lines of source, so a flood of them would fill the cache.
const MAX_WARNINGS: usize = 200;

type Saved = (Vec<u8>, Vec<Origin>);

inventory::collect!(CacheFormat);

/// What the passes have taken from outside while they worked on one file.
#[derive(Default)]
pub(crate) struct Influences {
    attempts: Vec<Attempt>,
    /// The files of the attempts that succeeded.
    files: Vec<Arc<SourceFile>>,
    /// Something else, such as the clock, has had a say.
    pub is_unrepeatable: bool,
}

pub(crate) type SharedInfluences = Arc<Mutex<Influences>>;

#[derive(Serialize, Deserialize)]
struct Attempt {
    path: PathBuf,
    is_system: bool,
    outcome: Outcome,
}

/// The hash of the contents, or the kind of error.
type Outcome = Result<[u8; blake3::OUT_LEN], String>;

fn outcome(read: &io::Result<Arc<SourceFile>>) -> Outcome {
    match read {
        Ok(file) => Ok(blake3::hash(file.raw_bytes()).into()),
        Err(why) => Err(why.kind().to_string()),
    }
}

impl Influences {
    pub fn record(&mut self, path: PathBuf, is_system: bool, read: &io::Result<Arc<SourceFile>>) {
        self.attempts.push(Attempt {
            path,
            is_system,
            outcome: outcome(read),
        });
        self.files.extend(read.as_ref().ok().cloned());
    }
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    attempts: Vec<Attempt>,
    /// Each origin as a file and an offset. The input is file 0, and those that were read follow.
    places: Vec<Option<(usize, usize)>>,
    /// JSON, which postcard cannot read back by itself.
    statistics: String,
    counters: Vec<Vec<(&'a str, u64)>>,
    warnings: Vec<KeptWarning>,
    artifact: &'a [u8],
}

/// All that comes of compiling one file.
pub(super) struct Product {
    pub artifact: AnyArtifact,
    pub statistics: Statistics,
    /// Those of each pass, in the order of the chain.
    pub counters: Vec<Counters>,
    pub warnings: Vec<Diagnostic>,
}

/// The part of one file's chain whose result can be cached.
pub(super) struct Reusable<'a> {
    cache: &'a Cache,
    pub input: &'a Input,
    format: &'static CacheFormat,
    key: CacheKey,
    /// How many links of the chain it covers.
    pub length: usize,
}

impl<'a> Reusable<'a> {
    pub fn find(
        cache: &'a Cache,
        input: &'a Input,
        chain: &[Link],
        target: &Target,
    ) -> Option<Self> {
        let (last, format) = chain
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, (_, form))| {
                Some((
                    index,
                    inventory::iter::<CacheFormat>().find(|format| format.kind == form.makes)?,
                ))
            })?;
        let mut passes = target.parts_to_toml();
        describe(&chain[..=last], &mut passes)?;
        let facts = [
            target.name,
            &target.march,
            &target.abi,
            &passes,
            input.format.kind,
            input.file.name(),
        ];
        let key = CacheKey::new(
            facts
                .map(str::as_bytes)
                .into_iter()
                .chain([input.file.raw_bytes()]),
        );
        Some(Self {
            cache,
            input,
            format,
            key,
            length: last + 1,
        })
    }

    /// The contents of the entry, if there is one and it still holds.
    pub fn load(&self, sources: &Sources) -> Option<Product> {
        let bytes = self.cache.get(self.key)?;
        let entry: Entry = postcard::from_bytes(&bytes).ok()?;
        let mut files = vec![self.input.file.clone()];
        // Stopping at the first difference opens only files that compiling is about to open too.
        for attempt in &entry.attempts {
            let read = sources.read(&attempt.path, attempt.is_system);
            if outcome(&read) != attempt.outcome {
                return None;
            }
            files.extend(read.ok());
        }
        let origin = |place: &Option<(usize, usize)>| {
            place.map_or(Origin::NONE, |(file, offset)| files[file].origin(offset))
        };
        let artifact = (self.format.load)((
            entry.artifact.to_vec(),
            entry.places.iter().map(origin).collect(),
        ))?;
        let counters = entry.counters.iter().map(|sums| {
            let mut counters = Counters::default();
            for &(counter, amount) in sums {
                counters.add(Name::new(counter).as_str(), amount);
            }
            counters
        });
        Some(Product {
            artifact,
            statistics: serde_json::from_str(&entry.statistics).ok()?,
            counters: counters.collect(),
            warnings: Vec::from_iter(entry.warnings.iter().map(|it| it.restore(sources))),
        })
    }

    /// Stores `product`, unless another run could not restore all of it.
    pub fn save(&self, product: &Product, influences: Influences, sources: &Sources) -> Option<()> {
        if influences.is_unrepeatable || product.warnings.len() > MAX_WARNINGS {
            return None;
        }
        let (bytes, origins) = (self.format.save)(&product.artifact)?;
        let files: Vec<_> = [&self.input.file]
            .into_iter()
            .chain(&influences.files)
            .collect();
        let entry = Entry {
            places: places(&origins, &files, sources)?,
            attempts: influences.attempts,
            statistics: serde_json::to_string(&product.statistics).ok()?,
            counters: product
                .counters
                .iter()
                .map(|counters| counters.iter().collect())
                .collect(),
            warnings: Vec::from_iter(
                product
                    .warnings
                    .iter()
                    .map(|it| KeptWarning::new(it, sources)),
            ),
            artifact: &bytes,
        };
        self.cache
            .put(self.key, &postcard::to_allocvec(&entry).ok()?);
        Some(())
    }
}

/// Writes down the passes with their options. An external command has no such description.
fn describe(chain: &[Link], text: &mut String) -> Option<()> {
    for (stage, form) in chain {
        if let Some(declared) = &stage.declared {
            if declared.table.runs_other_code {
                return None;
            }
            *text += &declared.toml;
        }
        match &form.work {
            _ if stage.external.is_some() => return None,
            Work::Pass { pass, .. } => *text += &format!("{:?} {}\n", stage.name, pass.options),
            Work::Repeat { stages, rounds } => {
                *text += &format!("repeat {rounds}\n");
                describe(&links(stages), text)?;
                *text += "end\n";
            }
        }
    }
    Some(())
}

/// Fails if an origin is in text that a pass made up, or in a file whose lines one renumbered.
fn places(
    origins: &[Origin],
    files: &[&Arc<SourceFile>],
    sources: &Sources,
) -> Option<Vec<Option<(usize, usize)>>> {
    let mut places = Vec::with_capacity(origins.len());
    // Neighbours are nearly always in the same file.
    let mut recent = None::<usize>;
    for &origin in origins {
        let origin = sources.outermost(origin);
        if origin.is_none() {
            places.push(None);
            continue;
        }
        let holds_it = |&index: &usize| files[index].offset_of(origin).is_some();
        let file = recent.filter(holds_it).or_else(|| {
            (0..files.len())
                .find(holds_it)
                .filter(|&index| !files[index].has_line_markers())
        })?;
        recent = Some(file);
        places.push(Some((file, files[file].offset_of(origin)?)));
    }
    Some(places)
}
