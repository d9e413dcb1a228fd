//! What the end-to-end tests and the benchmark share: the binary, the programs and the workloads.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub const GCC: &str = "riscv64-linux-gnu-gcc";

/// The binary under test, with a cache that is not the user's.
pub fn callpipe() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_callpipe"));
    command.env(
        "CALLPIPE_CACHE",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
    );
    command
}

/// A path under `tests/programs`.
pub fn program(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/programs")
        .join(path)
}

/// The files in `folder` that have one of these endings, sorted.
pub fn files_in(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .filter(|path| {
            endings
                .iter()
                .any(|ending| path.extension() == Some(ending.as_ref()))
        })
        .collect();
    files.sort();
    files
}

/// A real program: a driver of ours, and the library that it exercises.
pub struct Workload {
    pub driver: PathBuf,
    pub library: Vec<PathBuf>,
    /// `-I` and `-D` options, which every compiler takes.
    pub flags: Vec<String>,
}

impl Workload {
    pub fn named(name: &str) -> Self {
        let (package, folder, definitions, skipped): (_, _, &[&str], &[&str]) = match name {
            "lua" => (
                "lua-src",
                "lua-5.4.9",
                &["luai_makeseed(L)=1"],
                &["lua.c", "luac.c", "onelua.c"],
            ),
            "sqlite" => {
                let definitions = &[
                    "SQLITE_THREADSAFE=0",
                    "SQLITE_OMIT_LOAD_EXTENSION",
                    "SQLITE_OMIT_WAL",
                    "SQLITE_MAX_MMAP_SIZE=0",
                ];
                ("libsqlite3-sys", "sqlite3", definitions, &["wasm"])
            }
            "zlib" => ("libz-sys", "src/zlib", &[], &["gz"]),
            "bzip2" => (
                "bzip2-sys",
                "bzip2-1.0.8",
                &[],
                &["bzip2", "dlltest", "mk251", "spewG", "unzcrash"],
            ),
            _ => {
                return Self {
                    driver: program(&format!("workloads/{name}.c")),
                    library: Vec::new(),
                    flags: Vec::new(),
                };
            }
        };
        let folder = package_folder(package).join(folder);
        let mut library = files_in(&folder, &["c"]);
        library.retain(|file| {
            !skipped.iter().any(|start| {
                file.file_name()
                    .unwrap()
                    .to_string_lossy()
                    .starts_with(start)
            })
        });
        let flags = definitions
            .iter()
            .map(|definition| format!("-D{definition}"))
            .chain([format!("-I{}", folder.display())]);
        Self {
            driver: program(&format!("workloads/{name}.c")),
            library,
            flags: flags.collect(),
        }
    }

    /// Adds the options and all source files to a compiler's command line.
    pub fn add_to<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .args(&self.flags)
            .arg(&self.driver)
            .args(&self.library)
    }
}

/// Where cargo has unpacked a dependency.
pub fn package_folder(name: &str) -> PathBuf {
    static METADATA: OnceLock<serde_json::Value> = OnceLock::new();
    let metadata = METADATA.get_or_init(|| {
        let mut cargo = Command::new(env!("CARGO"));
        let output = cargo
            .args(["metadata", "--locked", "--format-version=1"])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    });
    let package = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|package| package["name"] == name)
        .unwrap();
    Path::new(package["manifest_path"].as_str().unwrap())
        .parent()
        .unwrap()
        .into()
}
