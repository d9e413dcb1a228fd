//! Small programs with the output that gcc and QEMU give, and programs that must be refused.

use std::fs;
use std::path::Path;

use callpipe_core::testing::peer;

use crate::host::{IS_X86_HOST, NATIVE_PIPELINES};
use crate::support::{callpipe, files_in, program};
use crate::{Folder, run};

/// Runs each program in `folder` that has one of `endings`, and compares its output.
pub fn check_all(folder: &str, endings: &[&str], arguments: &str) {
    let failures: Vec<_> = files_in(&program(folder), endings)
        .iter()
        .filter_map(|case| failure(case, arguments))
        .collect();
    assert!(
        failures.is_empty(),
        "with `{arguments}`:\n{}",
        failures.join("\n")
    );
}

/// A few cases show plain `char` or `long double`, and have a second output for x86-64.
pub fn expected_output(case: &Path, arguments: &str) -> String {
    (arguments.contains("x86").then_some("x86-64.expected"))
        .into_iter()
        .chain(["expected"])
        .find_map(|ending| fs::read_to_string(case.with_extension(ending)).ok())
        .unwrap_or_default()
}

fn failure(case: &Path, arguments: &str) -> Option<String> {
    let ran = run(callpipe()
        .arg("run")
        .args(arguments.split(' '))
        .arg("--verify-each")
        .arg(case));
    let expected = expected_output(case, arguments);
    (ran.status != 0 || ran.output != expected).then(|| {
        format!(
            "{} exits {}:\n{}{}",
            case.display(),
            ran.status,
            ran.output,
            ran.errors
        )
    })
}

#[test]
fn unoptimised() {
    check_all("cases", &["c", "s"], "fast");
}

#[test]
fn optimised() {
    check_all("cases", &["c", "s"], "full");
}

#[test]
fn for_size_and_as_a_whole() {
    check_all("cases", &["c", "s"], "small");
    check_all("cases", &["c", "s"], "whole");
}

#[test]
fn with_vectors_and_loop_nests() {
    check_all("cases", &["c"], "peak --march rv64gcv");
    if IS_X86_HOST {
        check_all("cases", &["c"], "peak-x86-64 --march native");
    }
}

#[test]
fn merging_keeps_private_names_apart_and_lets_strong_definitions_win() {
    let first = "static int x = 1; __attribute__((weak)) int w(void) { return 0; } int b(void); int main(void) { return x++ + w() + b() + *\"\\10\"; }";
    let second = "int x = 2; int w(void) { return 4; } int b(void) { return x + *\"\\20\"; }";
    let folder = Folder::with(&[("a.c", first), ("b.c", second), ("c.c", "int x = 3;")]);
    assert_eq!(
        folder.callpipe("run whole a.c b.c --verify-each").status,
        31
    );
    assert!(
        !folder
            .callpipe("run whole a.c b.c --emit ir")
            .success()
            .contains("call")
    );
    folder
        .callpipe("run whole a.c b.c c.c")
        .fails(1, &["`x` is defined twice", "b.c:1:", "c.c:1:"]);
}

#[test]
fn corners_of_the_optimiser() {
    for arguments in ["fast", "full", "small", "full --target riscv32"] {
        check_all("corners", &["c"], arguments);
    }
}

#[test]
fn on_rv32() {
    check_all("cases", &["c"], "fast --target riscv32");
    check_all("cases", &["c"], "full --target riscv32");
}

#[test]
fn on_x86_64() {
    for pipeline in NATIVE_PIPELINES {
        check_all("cases", &["c"], pipeline);
        check_all("corners", &["c"], pipeline);
    }
    if IS_X86_HOST {
        check_all("cases", &["c"], "x86-64 --replace regalloc=regalloc-fast");
        check_all("cases", &["c"], "x86-64 --march native");
        let arguments = "fast --target x86_64 --replace regalloc-fast=regalloc";
        check_all("cases", &["c"], arguments);
    }
}

#[test]
fn as_the_lecture_shows_it() {
    check_all("cases", &["c"], "cs61c");
}

#[test]
fn with_memory_checks() {
    check_all("cases", &["c"], "checked");
    check_all("cases", &["c"], "checked --target riscv32");
}

#[test]
fn in_the_interpreter() {
    check_all(
        "cases",
        &["c", "s"],
        "full --set execute.engine=interpreter",
    );
}

#[test]
fn with_the_allocators_exchanged() {
    check_all("cases", &["c"], "full --replace regalloc=regalloc-fast");
    check_all("cases", &["c"], "fast --replace regalloc-fast=regalloc");
}

#[test]
fn on_other_processors() {
    check_all("cases", &["c"], "full --march rv64gc_zba_zbb_zbs_zicond");
    check_all("cases", &["c"], "full --target riscv32 --march rv32i");
}

#[test]
fn under_qemu() {
    for target in ["riscv64", "riscv32"] {
        let Some(qemu) = peer(&format!("qemu-{target}")) else {
            continue;
        };
        let folder = Folder::with(&[]);
        for case in files_in(&program("cases"), &["c"]) {
            run(callpipe()
                .args(["run", "full", "--target", target, "--until", "link", "-o"])
                .arg(folder.path("program"))
                .arg(&case))
            .success();
            let output =
                run(std::process::Command::new(&qemu).arg(folder.path("program"))).success();
            assert_eq!(
                output,
                fs::read_to_string(case.with_extension("expected")).unwrap(),
                "{}",
                case.display()
            );
        }
    }
}

#[test]
fn printed_ir_and_assembly_run_the_same() {
    let folder = Folder::with(&[]);
    for case in files_in(&program("cases"), &["c"]) {
        for (stage, file) in [
            ("preprocess", "case.i"),
            ("lower", "case.ir"),
            ("ir", "case.ir"),
            ("codegen", "case.s"),
        ] {
            run(callpipe()
                .args(["run", "full", "--until", stage, "-o"])
                .arg(folder.path(file))
                .arg(&case))
            .success();
            let output = folder.callpipe(&format!("run fast {file}")).success();
            assert_eq!(
                output,
                fs::read_to_string(case.with_extension("expected")).unwrap(),
                "{} after {stage}",
                case.display()
            );
        }
    }
}

#[test]
fn invalid_programs_are_refused_at_the_marked_line() {
    for case in files_in(&program("cases/invalid"), &["c", "s"]) {
        let line = fs::read_to_string(&case)
            .unwrap()
            .lines()
            .position(|line| line.contains("ERROR"))
            .unwrap()
            + 1;
        run(callpipe().args(["run", "fast"]).arg(&case))
            .fails(1, &[&format!("{}:{line}:", case.display())]);
    }
}
