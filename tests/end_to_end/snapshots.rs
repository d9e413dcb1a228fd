//! Every stage of a few small programs, fixed in `snapshots/`. Review changes with
//! `cargo insta review`.

use crate::run;
use crate::support::{callpipe, program};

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
fn check_stages(pipeline: &str, stages: &[&str], name: &str, files: &[&str], status: i32) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(format!("../../snapshots/{name}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let _bound = settings.bind_to_scope();
    for (number, stage) in (1..).zip(stages) {
        let mut command = callpipe();
        let ran = run(command
            .args(["run", pipeline, "--repeatable", "--emit", stage])
            .args(files)
            .current_dir(program("snapshots")));
        assert_eq!(
            ran.status,
            if stage.starts_with("execute") {
                status
            } else {
                0
            },
            "{}",
            ran.errors
        );
        insta::assert_snapshot!(format!("{number:02}-{stage}"), ran.output);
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

/// The stages before `select` differ from those above only in the sizes of a few types.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn on_x86_64() {
    let stages = [&STAGES[7..14], &["execute-native"]].concat();
    check_stages("x86-64", &stages, "x86-64-hello", &["hello.c"], 0);
    check_stages("x86-64", &stages, "x86-64-recursion", &["recursion.c"], 55);
}
