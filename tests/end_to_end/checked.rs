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
fn beginners_mistakes_are_explained_at_their_lines() {
    const HEADERS: &str =
        "#include <limits.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";
    let all = fs::read_to_string(program("checked/beginners.txt")).unwrap();
    let (mut failures, programs) = (String::new(), Vec::from_iter(all.split("\n== ").skip(1)));
    for (name, source) in programs.iter().filter_map(|it| it.split_once('\n')) {
        let source = format!("{HEADERS}{source}\n");
        let mut lines = (1..).zip(source.lines());
        let marked = lines.find_map(|(number, line)| Some((number, line.split_once(" // ")?.1)));
        let (line, phrases) = marked.unwrap();
        let folder = Folder::with(&[
            ("first.c", &source.replace(phrases, "")),
            ("input", "Alexandria-the-Great x\n"),
        ]);
        for target in TARGETS {
            let ran = run(callpipe()
                .args([
                    "run",
                    "checked",
                    "--verify-each",
                    "--target",
                    target,
                    "first.c",
                ])
                .stdin(File::open(folder.path("input")).unwrap())
                .current_dir(folder.path("")));
            // The compiler's warnings come first.
            let start = ran
                .errors
                .find("error: ")
                .or(ran.errors.find("memory leak"));
            let (report, place) = (
                &ran.errors[start.unwrap_or(0)..],
                format!("first.c:{line}:"),
            );
            if !phrases
                .split("; ")
                .chain([&*place])
                .all(|phrase| report.contains(phrase))
            {
                failures += &format!("{name} on {target}:\n{}\n", ran.errors);
            }
        }
    }
    assert!(programs.len() == 40 && failures.is_empty(), "{failures}");
}

#[test]
fn each_family_of_checks_can_be_turned_off() {
    let cases = [
        (
            "memory",
            "char *p = calloc(4, 1); n = p[3 + n]; free(p);",
            "heap buffer overflow",
        ),
        ("leaks", "malloc(n);", "memory leak"),
        (
            "bounds",
            "struct { int a[2], b; } s = {0}; s.a[n + 1] = 1;",
            "index out of bounds",
        ),
        (
            "overlap",
            "char s[9] = \"abc\"; memcpy(s + n, s, 3);",
            "overlapping copy",
        ),
        ("overflow", "n += 2147483647;", "signed overflow"),
        ("division", "n /= n - 1;", "division by zero"),
        ("shifts", "n = 1u << 32 * n;", "invalid shift"),
        ("conversions", "n = 1e10 * n;", "conversion out of range"),
        (
            "unset",
            "int *p = malloc(8), a[2]; n = p[1] ? abs(a[n]) : 0; free(p);",
            "uninitialised value",
        ),
    ];
    for (family, statement, report) in cases {
        let source = format!(
            "#include <stdlib.h>\n#include <string.h>\nint main(int n, char **v) {{ {statement} }}"
        );
        let folder = Folder::with(&[("one.c", &source)]);
        for (other, ..) in cases {
            let ran = folder.callpipe(&format!("run checked one.c --set instrument.{other}=false"));
            match other == family {
                true => assert!(
                    ran.status == 0 && !ran.errors.contains(report),
                    "{}",
                    ran.errors
                ),
                false => assert_has(&ran.errors, &[report]),
            }
        }
    }
}

#[test]
fn code_that_is_compiled_to_wrap_around_may() {
    let source =
        "int main(int n, char **v) { return (n << 31) + -n * 2 + (-n << 1) != 2147483644; }";
    let folder = Folder::with(&[("wraps.c", source)]);
    folder
        .callpipe("run checked wraps.c")
        .fails(134, &["-fwrapv"]);
    folder
        .callpipe("run checked wraps.c --set lower.wrapv=true")
        .success();
}

/// The tests in the program must fire for just the operands that the interpreter refuses.
#[test]
fn arithmetic_is_refused_from_the_first_wrong_operand() {
    let source = fs::read_to_string(program("checked/edges.c")).unwrap();
    let count = source.matches("\n    EDGE(").count();
    for target in TARGETS {
        let checked = |wrong: usize| {
            run(callpipe()
                .args(["run", "checked", "--target", target])
                .arg(program("checked/edges.c"))
                .args(["--", &wrong.to_string()]))
        };
        let reached: usize = checked(0).success().trim().parse().unwrap();
        assert!(reached == count || target == "riscv32" && reached > 30);
        for wrong in 1..=reached {
            let ran = checked(wrong);
            assert_eq!(ran.status, 134, "{wrong} on {target}: {}", ran.errors);
        }
    }
}

#[test]
fn races_and_deadlocks_are_reported_with_the_lines_of_both_threads() {
    let path = program("checked/threads_wrong.c");
    let source = fs::read_to_string(&path).unwrap();
    let cases: [(_, &[_]); _] = [
        (
            "counter",
            &[
                "data race in `count`",
                "thread 3 reads the global variable `total`",
                "thread 2 has written",
            ],
        ),
        (
            "two_locks",
            &["data race", "a block of 8 bytes", "allocated by `malloc`"],
        ),
        (
            "loop_variable",
            &["data race", "the local variable `index`"],
        ),
        ("freed", &["data race in `free`", "thread 1 frees"]),
        ("readers", &["data race"]),
        ("relaxed", &["data race"]),
        (
            "in_library",
            &["data race in `strlen`", "written it by `sprintf`"],
        ),
        (
            "crossed",
            &[
                "deadlock",
                "`second`, is held by thread 3",
                "`first`, is held by thread 2",
            ],
        ),
        ("never_unlocked", &["deadlock", "is held by thread 2"]),
        ("lent", &["stack buffer overflow", "`pair`"]),
    ];
    let checked = |options: &[&str], name| {
        run(callpipe()
            .args(["run", "checked"])
            .args(options)
            .arg(&path)
            .args(["--", name]))
    };
    for (name, phrases) in cases {
        for target in TARGETS {
            let ran = checked(&["--target", target], name);
            assert_has(&ran.errors, phrases);
            for (number, line) in (1..).zip(source.lines()) {
                if line
                    .split_once(" // ")
                    .is_some_and(|(_, names)| names.contains(name))
                {
                    assert_has(&ran.errors, &[&format!("threads_wrong.c:{number}:")]);
                }
            }
        }
    }
    checked(&["--set", "instrument.races=false"], "counter").success();
}

#[test]
fn printing_unset_bytes_draws_a_warning() {
    let source = "#include <stdio.h>
        int main(void) { char line[4]; line[0] = 'a'; fwrite(line, 1, 4, stdout); fclose(stdout); }";
    let folder = Folder::with(&[("print.c", source)]);
    let ran = callpipe()
        .args(["run", "checked", "print.c"])
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    assert_has(
        &String::from_utf8_lossy(&ran.stderr),
        &["never set", "`line`"],
    );
}

#[test]
fn a_right_program_draws_no_report() {
    for arguments in [
        "--target riscv64",
        "--target riscv32",
        "-g --set lower.debug=locals",
        "--set instrument.unset=false --set instrument.races=false",
    ] {
        for name in [
            "checked/right.c",
            "checked/right_values.c",
            "checked/threads_right.c",
        ] {
            let ran = run(callpipe()
                .args([
                    "run",
                    "checked",
                    "--verify-each",
                    "--set",
                    "check.warnings=[]",
                ])
                .args(arguments.split(' '))
                .arg(program(name)));
            assert_eq!(
                (ran.status, &*ran.output, &*ran.errors),
                (0, "done\n", ""),
                "{name} {arguments}"
            );
        }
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
fn what_main_leaves_on_the_stack_hides_no_leak_of_a_saved_program() {
    let source = "#include <stdlib.h>
        int main(void) { char *a = malloc(1), *b = malloc(2), *c = malloc(4), *d = malloc(8); }";
    let folder = Folder::with(&[("lost.c", source)]);
    (folder.callpipe("run checked lost.c --until link -o lost")).success();
    (folder.callpipe("run checked lost")).fails(0, &["in all, 15 bytes in 4 blocks"]);
}

#[test]
fn a_variable_keeps_its_block_wherever_it_was_assigned() {
    let source = "#include <stdlib.h>
        void end(char *given, long count) {
            char *early = 0, *next = given;
            if (count > 0) early = given + count, given = 0;
            while (*next++) {}
            if (count < 0) return;
            switch (count) {
            case 1:;
                char *late = malloc(5);
            default:
                exit(0);
            }
        }
        int main(int count, char **words) { end(calloc(9, 1), count); }";
    let ran = Folder::with(&[("kept.c", source)]).callpipe("run checked kept.c");
    assert!(
        ran.status == 0 && !ran.errors.contains("leak"),
        "{}",
        ran.errors
    );
}

#[test]
fn copies_of_every_short_size_are_checked_to_the_last_byte() {
    let folder = Folder::with(&[]);
    for target in TARGETS {
        let mut build = callpipe();
        build.args(["run", "checked", "--until=link", "--target", target, "-o"]);
        run(build
            .arg(folder.path("copies"))
            .arg(program("checked/copies.c")))
        .success();
        let ran =
            |rest: &str| folder.callpipe(&format!("run checked copies --target {target} {rest}"));
        assert_eq!(ran("").success(), "done\n");
        for size in [1, 3, 4, 7, 9, 16, 17, 33, 70] {
            for (mistake, report) in [
                ("read", "it reads"),
                ("write", "it writes"),
                ("fill", "it writes"),
                ("compare", "it reads"),
                ("unset", "uninitialised value"),
            ] {
                ran(&format!("-- {mistake} {size}")).fails(134, &[report]);
            }
        }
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
    assert_has(
        &ran.errors,
        &["stack buffer overflow in `main`", "few.c:1", "`few`"],
    );
}
