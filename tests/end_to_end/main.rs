//! Tests that use the `callpipe` binary as a user would.

mod alignment;
mod analyses;
mod binutils;
mod build_systems;
mod cache;
mod calling_convention;
mod cases;
mod checked;
mod commands;
mod concurrency;
mod csmith;
mod damaged_pipelines;
mod debugging;
mod dynamic;
mod explorer;
mod external;
mod gnu_vectors;
mod guides;
mod host;
mod instructions;
mod limits;
mod link_rules;
mod link_time;
mod linker_scripts;
mod llvm;
mod manual;
mod obeyed;
mod optimisations;
mod papers;
mod profiles;
mod promises;
mod prove;
mod python;
mod random_loops;
mod random_nests;
mod random_vectors;
mod released;
mod riscv_vectors;
mod rules;
mod snapshots;
mod stages;
mod suites;
#[path = "../support/mod.rs"]
mod support;
mod teaching;
mod terminal;
mod timing;
mod toolchain;
mod tutorial;
mod user_snapshots;
mod vector_loops;
mod verify;
mod warnings;
mod workloads;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod x86;
mod y86;

use std::process::Command;

/// What a command printed, and its exit status.
struct Ran {
    status: i32,
    output: String,
    errors: String,
}

impl Ran {
    /// The output of a command that must succeed.
    #[track_caller]
    fn success(self) -> String {
        assert_eq!(self.status, 0, "{}", self.errors);
        self.output
    }

    /// Checks that the command ended with `status` and said each of `phrases`.
    #[track_caller]
    fn fails(&self, status: i32, phrases: &[&str]) {
        assert_eq!(self.status, status, "{}", self.errors);
        assert_has(&self.errors, phrases);
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is missing from:\n{text}");
    }
}

fn run(command: &mut Command) -> Ran {
    let done = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        status: done.status.code().unwrap_or(-1),
        output: text(&done.stdout),
        errors: text(&done.stderr),
    }
}

/// A new folder in which to run commands.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs callpipe here, with arguments that blanks separate.
    fn callpipe(&self, arguments: &str) -> Ran {
        run(support::callpipe()
            .args(arguments.split_whitespace())
            .current_dir(self.0.path()))
    }
}
