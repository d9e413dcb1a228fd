//! `init --pass`, and the commands of the tutorials.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{Folder, assert_has, run};

#[test]
fn a_new_crate_depends_on_the_source_that_it_is_told() {
    let folder = Folder::with(&[]);
    folder
        .callpipe("init --pass my-pass --source https://example.org/callpipe --rev abc")
        .success();
    assert_has(
        &folder.read("my-pass/Cargo.toml"),
        &[r#"callpipe = { git = "https://example.org/callpipe", rev = "abc" }"#],
    );
    assert_has(
        &folder.read("my-pass/src/pass.rs"),
        &["About::new(\"my-pass\""],
    );
    folder
        .callpipe("init --pass my-pass")
        .fails(1, &["nothing was written"]);
    folder
        .callpipe("init --pass ../escape")
        .fails(2, &["cannot name a pass"]);
    folder
        .callpipe("init --pass dce")
        .fails(2, &["already a pass"]);
    folder
        .callpipe("init --pass other --source absent")
        .fails(2, &["source is not in `absent`"]);
}

/// A tutorial as one script. A Rust block is the pass, a TOML block its pipeline, and a C block the
/// file `program`.
fn script(page: &str, program: &str) -> String {
    let mut script = String::from("exec 2>&1\nset -eux\n");
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("rust", code) => script += &format!("cat >src/pass.rs <<'END'\n{code}END\n"),
            ("toml", code) => script += &format!("cat >pipeline.toml <<'END'\n{code}END\n"),
            ("c", code) => script += &format!("cat >{program} <<'END'\n{code}END\n"),
            ("sh", commands) => {
                for command in commands.lines() {
                    script += &match command.split_once("# fails") {
                        Some((command, _)) => format!("if {command}; then exit 1; fi\n"),
                        // The working tree is under test, whether or not it is committed.
                        None => {
                            command.replace("callpipe init", "callpipe init --source \"$SOURCE\"")
                                + "\n"
                        }
                    };
                }
            }
            _ => {}
        }
    }
    script
}

/// Follows a tutorial, and gives its folder and all that it printed.
fn follow(page: &str, program: &str) -> (Folder, String) {
    let folder = Folder::with(&[("bin/.keep", "")]);
    fs::copy(env!("CARGO_BIN_EXE_callpipe"), folder.path("bin/callpipe")).unwrap();
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = format!(
        "{}:{}",
        folder.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let ran = run(Command::new("sh")
        .args(["-c", &script(page, program)])
        .current_dir(folder.path(""))
        .env("PATH", path)
        .env("SOURCE", env!("CARGO_MANIFEST_DIR"))
        .env("CALLPIPE_CACHE", scratch.join("cache"))
        // There, the third-party crates are already built.
        .env("CARGO_TARGET_DIR", scratch.parent().unwrap()));
    assert_eq!(ran.status, 0, "{}", ran.output);
    (folder, ran.output)
}

#[test]
#[ignore = "compiles callpipe's own crates again, as another project's dependency"]
fn the_tutorial_works_as_written() {
    let (folder, output) = follow(include_str!("../../docs/tutorial.md"), "leap.c");
    assert_has(
        &output,
        &[
            "i32 = and %year, 3",
            "==> divisible on leap.c <==",
            "passed, 0 failed",
            "geometric mean",
        ],
    );
    let (_, blame) = output.rsplit_once("verify pipeline.toml").unwrap();
    assert_has(
        blame.split("\n+ sed").next().unwrap(),
        &["`divisible`", "`is_leap`"],
    );
    assert_has(&folder.read("divisible/report.html"), &["<svg"]);
}

#[test]
#[ignore = "compiles callpipe's own crates again, as another project's dependency"]
fn the_second_tutorial_works_as_written() {
    let (_, output) = follow(include_str!("../../docs/tutorial-loops.md"), "scale.c");
    assert_has(
        &output,
        &[
            "branch %up",
            "freeze %up",
            "this test leaves its loop",
            "passed, 0 failed",
            "hoist-tests.unswitched",
        ],
    );
}
