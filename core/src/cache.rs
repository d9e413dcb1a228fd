//! The disk cache.
//!
//! An entry is a file named after its key, holding a checksum and the bytes. The cache only ever
//! saves time: a damaged entry is a miss, and a failed write is ignored.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs, io};

use crate::files::write_atomically;
use crate::host::{self, IS_BROWSER};

const MAX_BYTES: u64 = 1 << 30;

/// The name of a cache entry: a hash of all that decides its contents, this binary included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CacheKey(blake3::Hash);

impl CacheKey {
    /// Names the shared library that holds callpipe, where the running program is another. Call it
    /// before any key is made.
    pub fn set_binary(path: PathBuf) {
        _ = BINARY.set(path);
    }

    /// The key for these facts, in this order.
    pub fn new<T: AsRef<[u8]>>(facts: impl IntoIterator<Item = T>) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(build_id().as_bytes());
        for fact in facts {
            hasher
                .update(&(fact.as_ref().len() as u64).to_le_bytes())
                .update(fact.as_ref());
        }
        Self(hasher.finalize())
    }
}

static BINARY: OnceLock<PathBuf> = OnceLock::new();

/// Tells this binary from any other build without reading its megabytes.
fn build_id() -> &'static str {
    static ID: OnceLock<String> = OnceLock::new();
    if IS_BROWSER {
        // There the cache lasts only as long as the page.
        return "";
    }
    ID.get_or_init(|| {
        let identify = || -> io::Result<String> {
            let path = BINARY.get().cloned().map_or_else(env::current_exe, Ok)?;
            let metadata = fs::metadata(&path)?;
            Ok(format!(
                "{path:?} {} {:?}",
                metadata.len(),
                metadata.modified()?
            ))
        };
        // A binary that cannot find itself must not trust what another one stored.
        identify().unwrap_or_else(|_| format!("{:?}", host::now()))
    })
}

/// A folder of cached results, safe to share between processes.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// The user's cache: `$CALLPIPE_CACHE`, or `callpipe` in `$XDG_CACHE_HOME` or `~/.cache`.
    pub fn of_user() -> Option<Self> {
        if IS_BROWSER {
            return Some(Self::at("<cache>".into()));
        }
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let caches =
            || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        variable("CALLPIPE_CACHE")
            .or_else(|| Some(caches()?.join("callpipe")))
            .map(Self::at)
    }

    /// The cache in `folder`, which need not exist yet.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    fn path(&self, key: CacheKey) -> PathBuf {
        self.folder
            .join(format!("{}.{ENTRY_EXTENSION}", key.0.to_hex()))
    }

    /// The bytes stored under `key`, if they are there and whole.
    pub fn get(&self, key: CacheKey) -> Option<Vec<u8>> {
        let mut entry = host::read_file(&self.path(key)).ok()?;
        let checksum = entry.split_off(entry.len().checked_sub(blake3::OUT_LEN)?);
        (blake3::keyed_hash(key.0.as_bytes(), &entry) == checksum[..]).then_some(entry)
    }

    /// Stores `bytes` under `key`.
    pub fn put(&self, key: CacheKey, bytes: &[u8]) {
        let checksum = blake3::keyed_hash(key.0.as_bytes(), bytes);
        let entry = [bytes, checksum.as_bytes()].concat();
        let _ = fs::create_dir_all(&self.folder);
        let _ = write_atomically(&self.path(key), &entry, false);
        // Listing the folder is slow, so do it about once for every 16 MiB or 256 entries written.
        if usize::from(key.0.as_bytes()[0]) <= bytes.len() >> 16 {
            let _ = self.shrink_to(MAX_BYTES);
        }
    }

    /// Forgets what is stored under `key`.
    pub fn remove(&self, key: CacheKey) {
        let _ = fs::remove_file(self.path(key));
    }

    /// Removes the oldest entries past `limit`. Other files in the folder are left alone.
    fn shrink_to(&self, limit: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path
                .extension()
                .is_some_and(|extension| extension == ENTRY_EXTENSION)
            {
                let metadata = fs::metadata(&path)?;
                entries.push((metadata.modified()?, metadata.len(), path));
            }
        }
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > limit {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

const ENTRY_EXTENSION: &str = "callpipe-cache";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_is_a_miss_and_shrinking_spares_other_files() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().into());
        let (first, second) = (CacheKey::new(["a", "bc"]), CacheKey::new(["ab", "c"]));
        cache.put(first, b"one");
        cache.put(second, b"two");
        assert_eq!(cache.get(first).unwrap(), b"one");
        fs::write(cache.path(first), [0; 40]).unwrap();
        assert_eq!(cache.get(first), None);

        fs::write(folder.path().join("notes.txt"), "mine").unwrap();
        cache.shrink_to(0).unwrap();
        assert_eq!(cache.get(second), None);
        assert!(folder.path().join("notes.txt").exists());
    }
}
