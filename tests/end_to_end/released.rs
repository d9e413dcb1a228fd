//! Files that version 0.1.0 wrote must keep opening. Those in `tests/released` came from that
//! binary, and are never written again.

use std::path::{Path, PathBuf};

use crate::support::{callpipe, files_in, program};
use crate::{Folder, Ran, assert_has, run};

const OUTPUT: &str = include_str!("../released/features.expected");
const IS_X86: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

fn released(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released")
        .join(path)
}

/// Runs callpipe in a folder of the fixtures, with arguments that blanks separate.
fn callpipe_in(folder: &str, arguments: &str) -> Ran {
    run(callpipe()
        .args(arguments.split(' '))
        .current_dir(released(folder)))
}

#[test]
fn ir_text_runs() {
    for file in files_in(&released("ir"), &["ir"]) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let (target, _) = name.split_once('-').unwrap();
        if target == "x86_64" && !IS_X86 {
            continue;
        }
        for pipeline in ["fast", "full"] {
            let command = format!("run {pipeline} {name} --target {target} --verify-each");
            assert_eq!(callpipe_in("ir", &command).success(), OUTPUT, "{command}");
        }
    }
}

#[test]
fn ir_in_json_runs() {
    for file in files_in(&released("ir"), &["json"]) {
        let pipeline = format!(
            "extends = 'full'
             external.old = {{ command = ['cat', {file:?}], input = 'ir', output = 'ir', format = 'json', removes = ['ssa'] }}
             edit = [{{ after = 'lower', insert = ['old'] }}]"
        );
        let folder = Folder::with(&[("old.toml", &pipeline), ("empty.c", "int unused;")]);
        let ran = folder.callpipe("run old.toml empty.c --allow-commands --verify-each");
        assert_eq!(ran.success(), OUTPUT, "{}", file.display());
    }
}

#[test]
fn plans_and_tuned_pipelines_run() {
    let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join("pipelines/demo");
    for plan in files_in(&released("plans"), &["toml"]) {
        let name = plan.file_stem().unwrap().to_str().unwrap();
        let source = match name {
            "x86-64" if !IS_X86 => continue,
            "venus" | "rars" => demo.join(format!("{name}.s")),
            "y86" => demo.join("sum.ys"),
            _ => program("snapshots/hello.c"),
        };
        let output =
            |pipeline: &Path| run(callpipe().arg("run").args([pipeline, &source])).success();
        let today = if name == "tuned" { "full" } else { name };
        assert_eq!(output(&plan), output(Path::new(today)), "{name}");
    }
}

#[test]
fn shard_results_merge() {
    let table = callpipe_in("results", "compare --merge compare-1.json compare-2.json").success();
    assert_has(
        &table,
        &["sum3", "3/3", "unchecked whether the pipelines agree"],
    );

    let folder = Folder::with(&[]);
    let merge = "tune full --suite suite --merge tune-1.toml tune-2.toml -o";
    let mut command = callpipe();
    command.args(merge.split(' ')).arg(folder.path("best.toml"));
    let ran = run(command.current_dir(released("results")));
    assert_eq!(ran.errors, "");
    assert_has(&ran.success(), &["2 candidates"]);
}

#[test]
fn snapshots_are_reviewed_and_checked() {
    let folder = Folder::with(&[]);
    for file in files_in(&released("snapshots"), &["c", "snap", "pending"]) {
        let name = file.file_name().unwrap().to_str().unwrap();
        // Under its real name, `cargo insta` would take a pending file for one of its own.
        std::fs::copy(&file, folder.path(&name.replace(".pending", ".new"))).unwrap();
    }
    let review = || folder.callpipe("snapshot review --snapshots .").success();
    assert_has(
        &review(),
        &["hello: the first change is after `preprocess`", "return 4"],
    );
    // The text of a stage may have changed since, but not what the program does.
    folder
        .callpipe("snapshot check fast hello.c --snapshots .")
        .fails(1, &["behaviour is the same"]);
    assert!(!review().contains("==> preprocess"));
}

#[test]
fn the_version_of_the_ir_is_no_change_to_a_snapshot() {
    let code = "ir 1 riscv64 \"a\"\n\nfunction @f() {\n  return\n}\n";
    let folder = Folder::with(&[
        ("a.ir", code),
        ("a@dce@a.ir.snap", &format!("---\nsource: a\n---\n{code}")),
        ("p.toml", "target = \"riscv64\"\npasses = [\"dce\"]"),
    ]);
    folder
        .callpipe("snapshot check p.toml a.ir --snapshots .")
        .success();
}
