//! Records where this callpipe came from, so that `init --pass` can depend on the same one.

use std::path::Path;
use std::process::Command;

/// All that goes into the binary.
const SOURCES: [&str; 7] = [
    "Cargo.toml",
    "Cargo.lock",
    "core",
    "passes",
    "pipelines",
    "src",
    "workbench",
];

fn git(arguments: &[&str]) -> Option<String> {
    let done = Command::new("git")
        .arg("--no-optional-locks")
        .args(arguments)
        .output()
        .ok()?;
    done.status
        .success()
        .then(|| String::from_utf8_lossy(&done.stdout).trim().into())
}

/// The commit, if this folder is the top of a repository and the sources are as committed.
fn revision() -> Option<String> {
    git(&["rev-parse", "--show-prefix"]).filter(String::is_empty)?;
    watch(&git(&["rev-parse", "--git-path", "logs/HEAD"])?);
    git(&[&["status", "--porcelain", "--"][..], &SOURCES].concat()).filter(String::is_empty)?;
    git(&["rev-parse", "HEAD"])
}

fn watch(path: &str) {
    // Cargo would take a missing file for one that always changes.
    if Path::new(path).exists() {
        println!("cargo::rerun-if-changed={path}");
    }
}

fn main() {
    SOURCES.into_iter().for_each(watch);
    // `cargo package` leaves this file in what it publishes.
    if Path::new("Cargo.toml.orig").exists() {
        println!("cargo::rustc-env=CALLPIPE_IS_PUBLISHED=1");
    } else if let Some(revision) = revision() {
        println!("cargo::rustc-env=CALLPIPE_REVISION={revision}");
    }
}
