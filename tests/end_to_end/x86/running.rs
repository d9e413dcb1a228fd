//! `run` with `execute-native`. The tests of the crate `callpipe-native` try its sandbox.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use callpipe::engine::testing::peer;

use crate::support::{callpipe, program};
use crate::{Folder, assert_has, run};

const CRASH: &str = "#include <stdio.h>
#include <string.h>
static int length(const char *text) { return strlen(text) + 1; }
int main(int count, char **words) {
    if (count == 1) return 2 * length(words[1]);
    if (count == 2) return 10 / (count - 2);
    puts(\"started\"), fflush(stdout);
    for (;;) {}
}";

#[test]
fn each_general_pipeline_runs_natively_and_counts_nothing() {
    let folder = Folder::with(&[]);
    for pipeline in ["x86-64", "fast", "full", "whole", "small"] {
        let plan = folder
            .callpipe(&format!("plan {pipeline} --target x86_64"))
            .success();
        assert!(
            plan.contains("  execute-native ") && !plan.contains("  load "),
            "{plan}"
        );
        let ran = folder.callpipe(&format!(
            "run {pipeline} --target x86_64 --stats stats.json"
        ));
        assert_has(&ran.success(), &["add up to 41"]);
        assert_has(
            &folder.read("stats.json"),
            &["\"instructions\": null", "\"run_seconds\": "],
        );
    }
}

#[test]
fn what_needs_the_simulator_is_refused_by_name() {
    let timed = "extends = 'fast'\n[options.execute]\ntiming = 'five-stage'\n";
    let folder = Folder::with(&[("timed.toml", timed)]);
    for (arguments, name) in [
        ("x86-64 --trace", "`--trace`"),
        ("x86-64 --gdb 0", "`--gdb`"),
        ("x86-64 --profile", "`--profile`"),
        ("x86-64 --set execute.timing=five-stage", "execute.timing"),
        ("timed.toml --target x86_64", "`timing`"),
        ("checked --target x86_64", "`instrument`"),
    ] {
        folder
            .callpipe(&format!("run {arguments}"))
            .fails(2, &[name]);
    }
}

#[test]
fn a_crash_or_a_limit_names_its_line() {
    let folder = Folder::with(&[("crash.c", CRASH)]);
    let ran = |more: &str| folder.callpipe(&format!("run fast --target x86_64 crash.c {more}"));
    ran("").fails(
        139,
        &[
            "in `strlen`, called from `length`",
            "crash.c:3:",
            "crash.c:5:",
        ],
    );
    ran("-- a").fails(136, &["division by zero", "crash.c:6:"]);
    ran("--set execute-native.max-seconds=0.1 -- a b").fails(124, &["max-seconds"]);
}

#[test]
fn string_functions_agree_with_plain_loops_up_to_a_pages_edge() {
    let mut command = callpipe();
    command.args(["cc", "--target", "x86_64", "-O2", "-fno-builtin"]);
    let folder = Folder::with(&[]);
    let edges = folder.path("edges");
    run(command
        .arg(program("x86/string-edges.c"))
        .arg("-o")
        .arg(&edges))
    .success();
    assert_eq!(run(&mut Command::new(edges)).success(), "");
}

#[test]
fn the_program_dies_with_callpipe() {
    let folder = Folder::with(&[("crash.c", CRASH)]);
    let mut command = callpipe();
    command.args(["run", "x86-64", "crash.c", "--", "a", "b"]);
    // Killed, callpipe cannot remove the program's `/tmp`.
    command
        .current_dir(folder.path(""))
        .env("TMPDIR", folder.path(""));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut text).unwrap();
    child.kill().and(child.wait()).unwrap();
    // The pipe ends only when the program, which holds its other end, is gone too.
    output.read_to_string(&mut text).unwrap();
    assert_eq!(text, "started\n");
}

#[test]
fn a_dynamic_program_of_gcc_finds_its_library() {
    let Some(gcc) = peer("gcc") else { return };
    let folder = Folder::with(&[
        (
            "bin/main.c",
            "int answer(void); int main(void) { return answer(); }",
        ),
        ("bin/answer.c", "int answer(void) { return 42; }"),
        ("work/empty", ""),
    ]);
    for arguments in [
        "-shared -fPIC answer.c -o libanswer.so",
        "main.c -L. -lanswer -Wl,-rpath,$ORIGIN",
    ] {
        run(Command::new(&gcc)
            .args(arguments.split(' '))
            .current_dir(folder.path("bin")))
        .success();
    }
    let with = |pipeline| {
        run(callpipe()
            .args(["run", pipeline, "../bin/a.out"])
            .current_dir(folder.path("work")))
    };
    with("x86-64").fails(42, &[]);
    with("full").fails(1, &["the pipeline `x86-64`"]);
}

/// A process has one tracer at most, so under another callpipe cannot confine its program.
#[test]
fn where_it_cannot_be_confined_a_program_runs_only_on_request() {
    const PEEK: &str = r#"#include <stdio.h>
        int main(void) { printf("%d %d\n", !!fopen("peek.c", "r"), !!fopen("../secret", "r")); }"#;
    let Some(strace) = peer("strace") else { return };
    let folder = Folder::with(&[("work/peek.c", PEEK), ("secret", "")]);
    let traced = |more: &[&str]| {
        let (mut command, plain) = (Command::new(&strace), callpipe());
        command.args(["-f", "--seccomp-bpf", "-e", "trace=none", "-o", "log"]);
        command.envs(
            plain
                .get_envs()
                .filter_map(|(key, value)| Some((key, value?))),
        );
        command
            .arg(plain.get_program())
            .args(["run", "x86-64", "peek.c"])
            .args(more);
        run(command.current_dir(folder.path("work")))
    };
    let refused = traced(&[]);
    refused.fails(1, &["cannot confine", "ptrace", "--allow-commands"]);
    assert_eq!(refused.output, "");
    // Landlock alone still keeps the file from it.
    let allowed = traced(&["--allow-commands"]);
    allowed.fails(0, &["without ptrace"]);
    assert_eq!(allowed.output, "1 0\n");
}

#[test]
fn a_program_gets_the_libraries_that_it_was_just_linked_with() {
    let folder = Folder::with(&[
        ("answer.c", "int answer(void) { return 42; }"),
        (
            "suite/a/main.c",
            "int answer(void); int main(void) { return answer(); }",
        ),
        (
            "suite/a/program.toml",
            "flags = ['-L.', '-lanswer']\nexit_code = 42",
        ),
    ]);
    folder
        .callpipe("cc -m64 -shared -fPIC answer.c -o suite/a/libanswer.so")
        .success();
    folder
        .callpipe("run x86-64 suite/a/main.c -Lsuite/a -lanswer")
        .fails(42, &[]);
    assert_has(
        &folder
            .callpipe("compare x86-64 --suite suite --runs 2")
            .success(),
        &["1/1"],
    );
}
