//! Every stage of a few small programs, fixed in `snapshots/`. Review changes with
//! `cargo insta review`.

use crate::support::{callpipe, program};
use crate::{Folder, run};

/// The last use of each pass, or the last artifact of each kind, in the order of `full`.
const STAGES: [&str; 16] = [
    "preprocess",
    "lex",
    "parse",
    "check",
    "lower",
    "ssa",
    "ir",
    "select",
    "regalloc",
    "frame",
    "codegen",
    "asm-pass1",
    "asm-pass2",
    "link",
    "load",
    "execute",
];

fn check(name: &str, files: &[&str], status: i32) {
    check_stages("full", &STAGES, name, files, status);
}

/// A snapshot shows that a form changed, not that it is right, so the exit status is checked too.
fn check_stages(pipeline: &str, stages: &[&str], name: &str, arguments: &[&str], status: i32) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(format!("../../snapshots/{name}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let _bound = settings.bind_to_scope();
    let command = |words: &[&str]| {
        let mut command = callpipe();
        run(command
            .args(words)
            .args(arguments)
            .current_dir(program("snapshots")))
    };
    // From `link` on, `--emit` has figures that the C library decides, and `snapshot` has none.
    let folder = Folder::with(&[]);
    let place = folder.path("").display().to_string();
    command(&["snapshot", "check", pipeline, "--snapshots", &place]).fails(1, &["are new"]);
    let recorded = |stage: &str| {
        let (first, _) = arguments[0].split_once('.').unwrap();
        let text = folder.read(&format!("{first}@{stage}.snap.new"));
        text.split_once("\n---\n").unwrap().1.to_owned()
    };
    assert!(recorded("behaviour").ends_with(&format!("exit status {status}\n")));
    for (number, &stage) in (1..).zip(stages) {
        let text = match stage {
            "link" | "load" => recorded(stage),
            "execute" | "execute-native" => recorded("behaviour"),
            _ => command(&["run", pipeline, "--emit", stage]).success(),
        };
        insta::assert_snapshot!(format!("{number:02}-{stage}"), text);
    }
}

#[test]
fn hello_world() {
    check("hello", &["hello.c"], 0);
}

#[test]
fn a_loop() {
    check("loop", &["loop.c"], 45);
}

#[test]
fn a_switch() {
    check("switch", &["switch.c"], 28);
}

#[test]
fn recursion() {
    check("recursion", &["recursion.c"], 55);
}

#[test]
fn a_struct() {
    check("struct", &["struct.c"], 4);
}

#[test]
fn two_files_with_a_shared_global() {
    check("shared-global", &["counter-main.c", "counter.c"], 42);
}

/// With no C library and no compiler at work, every address and byte can be fixed.
#[test]
fn without_the_library() {
    let arguments = ["start.s", "total.s", "--set", "link.embedded-library=false"];
    check_stages("full", &STAGES[13..], "freestanding", &arguments, 42);
}

#[test]
fn a_snapshot_does_not_depend_on_which_library_code_is_linked() {
    let folder = Folder::with(&[(
        "a.c",
        "int puts(const char *); int main(void) { puts(\"a\"); }",
    )]);
    folder
        .callpipe("snapshot check full a.c")
        .fails(1, &["are new"]);
    folder.callpipe("snapshot accept").success();
    let larger = r#"snapshot check full a.c --set link.undefined=["printf","qsort"]"#;
    folder.callpipe(larger).success();
}

/// The stages before `select` differ from those above only in the sizes of a few types.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn on_x86_64() {
    let stages = [&STAGES[7..14], &["execute-native"]].concat();
    check_stages("x86-64", &stages, "x86-64-hello", &["hello.c"], 0);
    check_stages("x86-64", &stages, "x86-64-recursion", &["recursion.c"], 55);
}
