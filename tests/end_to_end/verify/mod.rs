//! `callpipe verify` passes right programs, and tells undefined behaviour from a wrong pass.

mod faults;
mod planted;

use crate::support::{Workload, callpipe, files_in, program};
use crate::{Folder, run};

#[test]
fn the_built_in_pipelines_are_right_on_the_cases() {
    for arguments in ["fast", "full", "whole", "small", "full --target riscv32"] {
        let endings: &[_] = if arguments.contains("riscv32") {
            &["c"]
        } else {
            &["c", "s"]
        };
        for case in files_in(&program("cases"), endings) {
            let ran = run(callpipe()
                .arg("verify")
                .args(arguments.split(' '))
                .arg(&case));
            assert_eq!(
                ran.status,
                0,
                "{arguments} {}: {}",
                case.display(),
                ran.errors
            );
        }
    }
}

#[test]
fn the_built_in_pipelines_are_right_on_the_workloads() {
    for name in ["lua", "sqlite", "zlib", "bzip2", "nbody"] {
        for pipeline in ["fast", "whole"] {
            let mut command = callpipe();
            Workload::named(name).add_to(command.args(["verify", pipeline]));
            run(command.args(["--", "1"])).fails(0, &["no fault found"]);
        }
    }
}

#[test]
fn interpreted_code_and_the_library_call_each_other() {
    for target in ["", "--target riscv32", "--target riscv32 --march rv32i"] {
        let mut command = callpipe();
        command
            .args(["verify", "full", "--each"])
            .args(target.split_whitespace());
        run(command.arg(program("verify/library.c"))).fails(0, &["no fault found", "exits with 7"]);
    }
}

#[test]
fn undefined_behaviour_is_named_with_its_line() {
    let cases = [
        ("int x = 2147483647;", "x += argc;", "signed overflow"),
        ("int x = -2147483647 - 1;", "x /= -argc;", "signed overflow"),
        ("int x = 1;", "x /= argc - 1;", "division by zero"),
        (
            "int x;",
            "if (x) puts(\"set\");",
            "uninitialised variable `x`",
        ),
        (
            "int a[2]; a[0] = 1;",
            "if (a[argc]) puts(\"set\");",
            "uninitialised memory",
        ),
        (
            "int *p = malloc(8);",
            "printf(\"%d\", *p);",
            "uninitialised memory",
        ),
        (
            "int a[2] = {0}, b[2] = {0};",
            "b[0] = a[argc + 1];",
            "offset 8 of `a`, which has 8",
        ),
        ("static char s[3];", "s[-argc] = 1;", "offset -1"),
        ("char *p = malloc(5);", "p[4 + argc] = 0;", "out-of-bounds"),
        (
            "char *p = malloc(5); free(p);",
            "*p = 0;",
            "lifetime has ended",
        ),
        (
            "char *p = malloc(5); free(p);",
            "free(p);",
            "freed a second time",
        ),
        ("int *p = 0;", "*p = 1;", "null pointer"),
        ("char *p = (char *)64;", "puts(p);", "this call crashes"),
        (
            "int x = 31;",
            "if (1 << (x + argc)) puts(\"set\");",
            "no defined result",
        ),
    ];
    for (setting, statement, words) in cases {
        let source = format!(
            "#include <stdio.h>\n#include <stdlib.h>\nint main(int argc, char **argv) {{\n{setting}\n{statement}\n}}\n"
        );
        Folder::with(&[("a.c", &source)])
            .callpipe("verify full a.c")
            .fails(1, &["undefined behaviour in `main`", words, "a.c:5:"]);
    }
}

#[test]
fn undefined_values_that_nothing_uses_are_allowed() {
    let source = "ir 1 riscv64 \"a.c\"
        function @first(i32 %a, i32 %b) -> i32 {
          %hoisted: i32 = add nsw %a, 2147483647
          %masked: i32 = and %b, 0
          %result: i32 = select %masked, %hoisted, %a
          return %result
        }
        function @main() -> i32 {
          %1: i32 = call @first(i32 5, i32 undef)
          return %1
        }\n";
    let used = source.replace("%hoisted, %a", "%a, %hoisted");
    let folder = Folder::with(&[("a.ir", source), ("used.ir", &used)]);
    folder
        .callpipe("verify fast a.ir")
        .fails(0, &["exits with 5"]);
    folder
        .callpipe("verify fast used.ir")
        .fails(1, &["signed overflow", "used.ir:3:"]);
}

#[test]
fn what_cannot_be_verified_is_refused() {
    let folder = Folder::with(&[
        (
            "address.c",
            "#include <stdio.h>\nint main(void) { int x[9]; printf(\"%p %p\", x, main); }",
        ),
        ("endless.c", "int main(void) { for (;;); }"),
        ("deep.c", "int main(void) { return main() + 1; }"),
        (
            "round.c",
            "#include <fenv.h>\nint main(void) { fesetround(FE_UPWARD); }",
        ),
    ]);
    folder
        .callpipe("verify full address.c")
        .fails(1, &["no pass can be blamed"]);
    folder
        .callpipe("verify fast endless.c --max-steps 100000")
        .fails(1, &["has not ended"]);
    folder
        .callpipe("verify fast deep.c")
        .fails(1, &["overflows its stack"]);
    folder
        .callpipe("verify fast round.c")
        .fails(1, &["`fesetround`"]);
}

#[test]
fn memory_checks_are_refused_rather_than_blamed() {
    let verify = |options: &[&str]| {
        let mut command = callpipe();
        command.args(["verify", "checked"]).args(options);
        run(command.arg(program("workloads/hello.c")))
    };
    verify(&[]).fails(2, &["`--skip instrument`"]);
    verify(&["--skip", "instrument"]).fails(0, &["no fault found"]);
}

#[test]
fn the_program_gets_its_arguments_and_input() {
    let source = "#include <stdio.h>\nint main(int argc, char **argv) { return getchar() + argc; }";
    let folder = Folder::with(&[("a.c", source), ("in.txt", "A")]);
    folder
        .callpipe("verify full a.c --stdin in.txt -- x y")
        .fails(0, &["exits with 68"]);
}

#[test]
fn each_run_has_the_users_files_as_they_were_and_leaves_them_so() {
    let program = r#"#include <stdio.h>
        int main(void) {
            FILE *ledger = fopen("ledger", "a+");
            fputs("entry\n", ledger);
            printf("%ld %d %d", ftell(ledger), remove("../other/gone"), rename("sub", "moved"));
            return fgetc(fopen("moved/deep/file", "r")) != 'x';
        }"#;
    let folder = Folder::with(&[
        ("work/a.c", program),
        ("work/ledger", "old\n"),
        ("work/sub/deep/file", "x"),
        ("other/gone", "kept"),
    ]);
    let native = cfg!(all(target_os = "linux", target_arch = "x86_64")).then_some("verify x86-64");
    for command in ["verify full", "snapshot check fast"]
        .into_iter()
        .chain(native)
    {
        let arguments = command.split(' ').chain(["a.c", "--dir", "../other"]);
        let ran = run(callpipe().args(arguments).current_dir(folder.path("work")));
        if command.starts_with("verify") {
            ran.fails(
                0,
                &["the same 6 bytes, changes 8 files alike, and exits with 0"],
            );
        } else {
            assert!(
                folder
                    .read("work/snapshots/a@behaviour.snap.new")
                    .contains("| 10 0 0")
            );
        }
        let files = ["work/ledger", "work/sub/deep/file", "other/gone"];
        assert_eq!(files.map(|name| folder.read(name)), ["old\n", "x", "kept"]);
    }
}

#[test]
fn a_pass_that_changes_only_a_written_file_is_blamed() {
    let pipeline = "extends = 'full'\n\
        [external.spoil]\ncommand = ['sed', 's/31337/42424/']\ninput = 'ir'\noutput = 'ir'\n\
        [[edit]]\nafter = 'ssa'\ninsert = ['spoil']";
    let program =
        "#include <stdio.h>\nint main(void) { fprintf(fopen(\"out\", \"w\"), \"%d\", 31337); }";
    let folder = Folder::with(&[("a.c", program), ("spoil.toml", pipeline)]);
    folder
        .callpipe("verify spoil.toml a.c --allow-commands")
        .fails(1, &["the pass `spoil`", "the file \"out\" is 5 bytes"]);
    assert!(!folder.path("out").exists());
}

#[test]
fn a_suite_is_verified_program_by_program() {
    let folder = Folder::with(&[
        (
            "suite/a-wrong.c",
            "int main(void) { int a[2]; return a[1] ? 1 : 0; }",
        ),
        (
            "suite/reads/program.toml",
            "arguments = ['2']\nstdin = 'input'",
        ),
        ("suite/reads/input", "x"),
        (
            "suite/reads/main.c",
            "#include <stdio.h>\nint main(int n, char **v) { return 1 / (getchar() == 'x' && *v[1] == '2') - 1; }",
        ),
    ]);
    let said = [
        "reads: no fault found",
        "1 of 2 programs verified",
        "not verified: a-wrong",
    ];
    folder.callpipe("verify full --suite suite").fails(1, &said);
    folder
        .callpipe("verify full --suite suite -- 3")
        .fails(2, &["their own arguments"]);
}
