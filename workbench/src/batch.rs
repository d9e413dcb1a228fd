//! Runs many trials on every core, shows progress, and takes up an interrupted run.
//!
//! Each finished trial is noted in the cache with the hashes of the files that it read, and the
//! notes are removed when the whole batch is done. So only a run that was cut short is ever reused.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use callpipe_core::{Cache, CacheKey, Sources, thread_count, with_own_thread};
use indicatif::{ProgressBar, ProgressStyle};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{Row, Trial};

/// A long run of trials.
pub struct Batch {
    progress: ProgressBar,
    cache: Option<Cache>,
    name: String,
    noted: Mutex<FxHashSet<CacheKey>>,
    resumed: AtomicUsize,
}

#[derive(Serialize, Deserialize)]
struct Note {
    row: Row,
    files: Vec<(PathBuf, Option<String>)>,
}

impl Batch {
    /// A batch that keeps its notes in `cache`, apart from those of batches with another `name`,
    /// which may be running too. Progress shows if standard error is a terminal.
    pub fn new(cache: Option<Cache>, name: String) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left {msg}");
        Self {
            progress: ProgressBar::new(0).with_style(style.expect("the template is valid")),
            cache,
            name,
            noted: Mutex::default(),
            resumed: AtomicUsize::new(0),
        }
    }

    /// The row of each trial, in order.
    pub fn run(&self, trials: &[Trial]) -> Vec<Row> {
        self.progress.inc_length(trials.len() as u64);
        in_parallel(trials, |trial| {
            let sources = Arc::default();
            let row = self.recall_or(trial, &sources, || trial.run(&sources, Vec::new(), &[]));
            self.progress.inc(1);
            row
        })
    }

    /// Ends the batch, and says how many rows came from an interrupted one.
    pub fn finish(self) -> usize {
        self.progress.finish_and_clear();
        if let Some(cache) = &self.cache {
            for &key in self.noted.lock().unwrap().iter() {
                cache.remove(key);
            }
        }
        self.resumed.load(Relaxed)
    }

    pub(crate) fn progress(&self) -> &ProgressBar {
        &self.progress
    }

    /// The row that an interrupted batch noted, or else the one from `run`, which reads `sources`.
    pub(crate) fn recall_or(
        &self,
        trial: &Trial,
        sources: &Sources,
        run: impl FnOnce() -> Row,
    ) -> Row {
        // Nothing tells us which files a command depends on.
        let cache = match &self.cache {
            Some(cache)
                if !trial.subject.pipeline.starts_commands() && trial.subject.peer.is_none() =>
            {
                cache
            }
            _ => return run(),
        };
        let key = CacheKey::new([
            &self.name,
            &trial.subject.name,
            &trial.subject.to_toml(),
            &format!("{:?}", trial.program),
            &data_stamp(trial),
        ]);
        let is_new = self.noted.lock().unwrap().insert(key);
        let note = cache
            .get(key)
            .and_then(|bytes| serde_json::from_slice::<Note>(&bytes).ok());
        let now = Sources::default();
        if let Some(note) = note.filter(|note| {
            note.files
                .iter()
                .all(|(path, old)| hash(path, &now) == *old)
        }) {
            self.resumed.fetch_add(is_new.into(), Relaxed);
            return note.row;
        }
        let row = run();
        let on_disk = sources
            .paths_read()
            .into_iter()
            .filter(|path| path.exists());
        let files = on_disk
            .map(|path| (path.clone(), hash(&path, sources)))
            .collect();
        let note = Note { row, files };
        if let Ok(bytes) = serde_json::to_vec(&note) {
            cache.put(key, &bytes);
        }
        note.row
    }
}

fn hash(path: &std::path::Path, sources: &Sources) -> Option<String> {
    let file = sources.read(path, false).ok()?;
    Some(blake3::hash(file.raw_bytes()).to_string())
}

/// The name, size and time of each file in the program's folder, any of which it may open.
fn data_stamp(trial: &Trial) -> String {
    let mut stamp = String::new();
    let mut folders = Vec::from_iter(trial.program.folder.clone());
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(data) if data.is_dir() => folders.push(entry.path()),
                data => {
                    stamp += &format!(
                        "{:?}",
                        (entry.path(), data.map(|data| (data.len(), data.modified())))
                    )
                }
            }
        }
    }
    stamp
}

/// Maps `items` on every core, each on one thread from start to end so that its time is its own.
pub(crate) fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    let take_items = || {
        while let Some((item, result)) = items.iter().zip(&results).nth(next.fetch_add(1, Relaxed))
        {
            *result.lock().unwrap() = Some(work(item));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread_count().min(items.len()) {
            scope.spawn(|| with_own_thread(take_items));
        }
    });
    results
        .into_iter()
        .filter_map(|result| result.into_inner().unwrap())
        .collect()
}
