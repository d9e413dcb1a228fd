//! The pipeline `checked`: wrong programs are stopped and explained, and right ones are left alone.

use std::fs::{self, File};

use crate::support::{callpipe, program};
use crate::{Folder, assert_has, run};

const TARGETS: [&str; 2] = ["riscv64", "riscv32"];

#[test]
fn each_misuse_is_explained_at_its_line() {
    let source = fs::read_to_string(program("checked/wrong.c")).unwrap();
    let (mut cases, mut function) = (Vec::new(), "");
    for (number, line) in (1..).zip(source.lines()) {
        if let Some(rest) = line.strip_prefix("void ") {
            function = rest.split('(').next().unwrap();
        } else if let Some((_, phrases)) = line.split_once(" // ") {
            cases.push((function, number, phrases));
        }
    }
    // The comments must not reach the report, which quotes the source.
    let code = source
        .lines()
        .map(|line| line.split(" // ").next().unwrap());
    let calls = cases
        .iter()
        .map(|(name, ..)| format!("if (!strcmp(argv[1], \"{name}\")) {name}();\n"));
    let main = format!(
        "int main(int argc, char **argv) {{\n{}}}\n",
        String::from_iter(calls)
    );
    let text = code.collect::<Vec<_>>().join("\n") + "\n" + &main;
    let folder = Folder::with(&[("wrong.c", &text), ("input", &"long".repeat(20))]);
    let mut failures = String::new();
    for target in TARGETS {
        for &(function, line, phrases) in &cases {
            let ran = run(callpipe()
                .args([
                    "run",
                    "checked",
                    "--verify-each",
                    "--target",
                    target,
                    "wrong.c",
                    "--",
                    function,
                ])
                .stdin(File::open(folder.path("input")).unwrap())
                .current_dir(folder.path("")));
            let place = format!("wrong.c:{line}:");
            let missing =
                (phrases.split("; ").chain([&*place])).find(|phrase| !ran.errors.contains(phrase));
            if missing.is_some() || ![134, 139].contains(&ran.status) {
                failures += &format!(
                    "{function} on {target} exits {} without {missing:?}:\n{}\n",
                    ran.status, ran.errors
                );
            }
        }
    }
    assert!(cases.len() > 40 && failures.is_empty(), "{failures}");
}

#[test]
fn a_right_program_draws_no_report() {
    for arguments in [
        "--target riscv64",
        "--target riscv32",
        "-g --set lower.debug=locals",
    ] {
        let ran = run(callpipe()
            .args(["run", "checked", "--verify-each"])
            .args(arguments.split(' '))
            .arg(program("checked/right.c")));
        assert_eq!(
            (ran.status, &*ran.output, &*ran.errors),
            (0, "done\n", ""),
            "{arguments}"
        );
    }
}

#[test]
fn output_before_a_mistake_is_not_lost() {
    let source = "#include <stdio.h>
        int main(int count, char **words) {
            char few[2];
            printf(\"before\");
            (count > 1 ? words[count] : few)[2] = 0;
            printf(\"after\");
        }";
    let folder = Folder::with(&[("late.c", source)]);
    for (arguments, status) in [("", 134), ("-- null", 139)] {
        let ran = folder.callpipe(&format!("run checked late.c {arguments}"));
        ran.fails(status, &["late.c:5:"]);
        assert_eq!(ran.output, "before");
    }
}

#[test]
fn leaks_are_reported_by_place_and_leave_the_status_alone() {
    let source = "#include <stdlib.h>
        #include <string.h>
        void *kept;
        void **link(void *next) { void **node = malloc(16); *node = next; return node; }
        int main(void) {
            void **ring = link(NULL);
            *ring = link(ring);
            for (int i = 0; i < 3; i++) strdup(\"four\");
            kept = malloc(1000);
            return 7;
        }";
    let folder = Folder::with(&[("leak.c", source)]);
    for target in TARGETS {
        folder
            .callpipe(&format!("run checked leak.c --target {target}"))
            .fails(
                7,
                &[
                    "memory leak: 16 bytes in 1 block, allocated by `malloc`, in `link`",
                    "leak.c:7:",
                    "memory leak: 15 bytes in 3 blocks, allocated by `strdup`, in `main`",
                    "in all, 47 bytes in 5 blocks from 3 places",
                ],
            );
    }
}

#[test]
fn what_cannot_be_checked_is_named() {
    let folder = Folder::with(&[
        (
            "main.c",
            "int one(void), two(void); int main(void) { asm(\"nop\"); return one() + two(); }",
        ),
        ("one.s", ".globl one\none: li a0, 1\nret\n"),
        ("two.c", "int two(void) { return 2; }"),
        ("plain.c", "int main(void) { return 4; }"),
    ]);
    folder.callpipe("cc -c two.c").success();
    let phrases = [
        "inline assembly",
        "`one.s` reads and writes is not checked",
        "`two.o` reads",
    ];
    folder
        .callpipe("run checked main.c one.s two.o")
        .fails(3, &phrases);
    folder.callpipe("cc plain.c -o plain").success();
    folder
        .callpipe("run checked plain")
        .fails(4, &["no sign of memory checks"]);
    folder
        .callpipe("cc -shared -fPIC two.c -o libtwo.so")
        .success();
    folder
        .callpipe("run checked main.c one.s libtwo.so")
        .fails(1, &["need a static link"]);
}

#[test]
fn a_saved_program_needs_the_checker() {
    let source = "int main(int count, char **words) { int few[1]; return few[count]; }";
    let folder = Folder::with(&[("few.c", source)]);
    folder
        .callpipe("run checked -g few.c --until link -o few")
        .success();
    folder
        .callpipe("run fast few")
        .fails(126, &["callpipe run checked"]);
    let ran = folder.callpipe("run checked few --set execute.engine=interpreter");
    assert_has(&ran.errors, &["stack buffer overflow", "few.c:1", "`few`"]);
}
