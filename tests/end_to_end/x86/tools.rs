//! `test`, `compare`, `tune`, `verify` and `snapshot`, with a program that runs on the host.

use serde_json::Value;

use crate::support::{callpipe, files_in, program};
use crate::{Folder, assert_has, run};

/// The last fails if its folder is not fresh for each run.
fn suite() -> Folder {
    Folder::with(&[
        (
            "suite/a.c",
            "int puts(const char *); int main(void) { puts(\"a\"); }",
        ),
        ("suite/a.expected", "a\n"),
        (
            "suite/b.c",
            "int main(void) { for (volatile int i = 0; i < 99999; i++) {} }",
        ),
        (
            "suite/c.c",
            "#include <stdio.h>\nint main(void) { return !fopen(\"new\", \"wx\"); }",
        ),
        ("hang/hang.c", "int main(void) { for (;;) {} }"),
    ])
}

#[test]
fn native_programs_are_timed_and_simulated_ones_counted() {
    let folder = suite();
    let compare = "compare full x86-64 --suite suite --runs 3";
    let text = folder
        .callpipe(&format!("{compare} --json r.json --html r.html"))
        .success();
    for report in [text, folder.read("r.html")] {
        assert_has(&report, &["run ms", "±", "cannot be compared"]);
    }
    for row in serde_json::from_str::<Vec<Value>>(&folder.read("r.json")).unwrap() {
        let is_native = row["pipeline"] == "x86-64";
        let times =
            ["least_run_seconds", "run_seconds", "most_run_seconds"].map(|key| row[key].as_f64());
        assert!(
            times.is_sorted() && (times[0] > Some(0.0)) == is_native,
            "{row}"
        );
        assert_eq!(row["instructions"].is_null(), is_native);
    }
    let ranked = folder.callpipe(&format!("{compare} --rank instructions"));
    ranked.fails(1, &["`x86-64` counts no instructions"]);
}

#[test]
fn a_native_program_is_limited_by_time() {
    let folder = suite();
    let ran = folder.callpipe("test x86-64 hang --max-seconds 0.1");
    assert_has(&ran.output, &["reached a limit", "0 passed, 1 failed"]);
    let ran = folder.callpipe("test x86-64 hang --max-instructions 5");
    ran.fails(2, &["`--max-instructions` does not apply"]);
}

#[test]
fn tuning_is_for_time_and_gives_a_native_pipeline() {
    let folder = suite();
    let ran = folder.callpipe("tune x86-64 --suite suite --budget 3 --runs 2 -o tuned.toml");
    assert_has(&ran.success(), &["3 candidates", "microseconds"]);
    assert_has(&folder.read("tuned.toml"), &["execute-native"]);
    assert_has(
        &folder.callpipe("test tuned.toml suite").success(),
        &["3 passed"],
    );
}

#[test]
fn verify_finds_no_fault_in_right_programs() {
    let verify = |arguments: &str, file| run(callpipe().args(arguments.split(' ')).arg(file));
    for case in files_in(&program("cases"), &["c"]) {
        verify("verify x86-64", case).fails(0, &["no fault found"]);
    }
    verify("verify x86-64 --each", program("verify/library.c")).fails(0, &["exits with 7"]);
    verify("verify x86-64", program("verify/convention.c")).fails(0, &["exits with 0"]);
}

#[test]
fn verify_blames_no_pass_for_undefined_behaviour_or_a_nan() {
    let with = |body: &str| {
        let source =
            format!("#include <stdio.h>\nint main(int count, char **words) {{\n{body}\n}}");
        Folder::with(&[("a.c", &source)]).callpipe("verify x86-64 a.c")
    };
    with("int a[2] = {0}; return a[count + 1];").fails(1, &["out-of-bounds", "a.c:3:"]);
    with("puts(words[count]);").fails(1, &["this call crashes", "a.c:3:"]);
    with("double x = count - 1; printf(\"%f\", x / x);").fails(0, &["no fault found"]);
    with("double x = 0; printf(\"%f\", x / x);").fails(0, &["no fault found"]);
}

#[test]
fn snapshots_hold_neither_times_nor_random_addresses() {
    let source = "#include <stdio.h>\n#include <time.h>
        int main(void) { int x; printf(\"%p %ld\\n\", &x, (long)clock()); fflush(stdout);
        return *(volatile int *)8; }";
    let folder = Folder::with(&[("a.c", source)]);
    folder
        .callpipe("snapshot check x86-64 a.c")
        .fails(1, &["new or changed"]);
    folder.callpipe("snapshot accept").success();
    folder.callpipe("snapshot check x86-64 a.c").success();
    assert_has(
        &folder.read("snapshots/a@behaviour.snap"),
        &["0x7ff", "139"],
    );
}
