//! `cc`, `as`, `ld` and `ar`, as Make and people use them.

use std::fs;
use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, run, support};

const HELLO: &str = "#include <stdio.h>\nint main(void) { printf(\"hello %d\\n\", 6 * 7); }\n";

/// The exit status of the program that `cc` makes of these arguments.
#[track_caller]
fn status_of(folder: &Folder, arguments: &str) -> i32 {
    folder.callpipe(&format!("cc {arguments}")).success();
    folder.callpipe("run fast a.out").status
}

#[cfg(unix)]
#[test]
fn make_builds_a_project_and_rebuilds_what_a_header_touches() {
    let Some(make) = peer("make") else { return };
    let makefile = "\
CFLAGS = -O2 -g -Wall -Wextra -Werror -std=c11 -MMD -MP -Iinclude
program: main.o libshapes.a
\t$(CC) -o $@ main.o -L. -Wl,--start-group -lshapes -lm -Wl,--end-group
libshapes.a: area.o twice.o seven.o
\t$(AR) rcs $@ $^
\t./callpipe-ranlib $@
-include *.d
";
    let folder = Folder::with(&[
        ("Makefile", makefile),
        ("include/side.h", "#define SIDE 3\n"),
        (
            "area.c",
            "#include \"side.h\"\nint area(void) { return SIDE * SIDE; }\n",
        ),
        (
            "twice.S",
            "#define ARGUMENT a0\n.globl twice\ntwice: add a0, ARGUMENT, ARGUMENT\nret\n",
        ),
        ("seven.s", ".globl seven\nseven: li a0, 7\nret\n"),
        (
            "main.c",
            "#include <stdio.h>\nint area(void), twice(int), seven(void);\nint main(void) { printf(\"%d\", twice(area()) + seven()); }\n",
        ),
    ]);
    let callpipe = support::callpipe();
    for tool in ["cc", "as", "ar", "ranlib"] {
        std::os::unix::fs::symlink(
            callpipe.get_program(),
            folder.path(&format!("callpipe-{tool}")),
        )
        .unwrap();
    }
    let build = || {
        run(Command::new(&make)
            .args([
                "-j2",
                "CC=./callpipe-cc",
                "AS=./callpipe-as",
                "AR=./callpipe-ar",
            ])
            .envs(
                callpipe
                    .get_envs()
                    .map(|(name, value)| (name, value.unwrap())),
            )
            .current_dir(folder.path("")))
        .success()
    };
    build();
    assert_eq!(folder.callpipe("run fast program").success(), "25");

    fs::write(folder.path("include/side.h"), "#define SIDE 4\n").unwrap();
    let commands = build();
    assert!(
        commands.contains("area.c") && !commands.contains("main.c"),
        "{commands}"
    );
    assert_eq!(folder.callpipe("run fast program").success(), "39");
}

#[test]
fn each_tool_takes_the_last_ones_output() {
    let folder = Folder::with(&[("hello.c", HELLO)]);
    for (march, emulation) in [("rv64gc", "elf64lriscv"), ("rv32gc", "elf32lriscv")] {
        for command in [
            format!("cc -march={march} -E hello.c -o step.i"),
            format!("cc -march={march} -O2 -S step.i"),
            format!("as -march={march} step.s -o step.o"),
            format!("ld -m {emulation} step.o -lc -o hello -Map hello.map"),
        ] {
            folder.callpipe(&command).success();
        }
        assert_eq!(folder.callpipe("run fast hello").success(), "hello 42\n");
    }
    assert!(folder.read("hello.map").contains("main"));
    folder
        .callpipe("ld -m elf32lriscv step.o")
        .fails(1, &["_start"]);

    folder.callpipe("cc -save-temps hello.c").success();
    assert!(folder.read("hello.i").contains("6 * 7") && folder.read("hello.s").contains("main:"));
    assert_eq!(status_of(&folder, "hello.o"), 0);
}

#[test]
fn options_act_in_order_and_from_response_files() {
    let folder = Folder::with(&[
        ("value.txt", "A B __STDC_HOSTED__\n"),
        ("outer", "\u{feff}-UA \"-DA=one two\"\r\n@inner"),
        ("inner", "-DB=1 -UB -ffreestanding"),
        ("loop", "@loop"),
        (
            "wrap.c",
            "volatile int x = __INT_MAX__;\nint main(void) { int y = x; return y + 1L != y + 1; }",
        ),
        (
            "copy.c",
            "#include <string.h>\nvoid f(int *a, int *b) { memcpy(a, b, 4); }",
        ),
    ]);
    let expanded = folder
        .callpipe("cc -Werror -E -P @outer -x c value.txt")
        .success();
    assert_eq!(expanded.trim(), "one two B 0");
    folder.callpipe("cc @loop").fails(2, &["response files"]);
    assert_eq!(status_of(&folder, "-O2 -fwrapv wrap.c"), 1);
    assert_eq!(status_of(&folder, "-Os -fwrapv wrap.c"), 1);
    let calls = |options| {
        folder
            .callpipe(&format!("cc -O2 {options} -S -o - copy.c"))
            .success()
            .contains("memcpy")
    };
    assert!(!calls("") && calls("-fno-builtin") && calls("-O0"));
}

#[test]
fn the_first_library_that_defines_a_name_wins() {
    let folder = Folder::with(&[
        (
            "main.c",
            "int value(void), bonus;\nint main(void) { return value() + bonus; }",
        ),
        ("one.c", "int value(void) { return 1; }"),
        ("two.c", "int value(void) { return 2; }"),
        (
            "bonus.c",
            "extern int bonus;\n__attribute__((constructor)) static void give(void) { bonus = 10; }",
        ),
    ]);
    folder
        .callpipe("cc -c main.c one.c two.c bonus.c")
        .success();
    for name in ["one", "two", "bonus"] {
        folder
            .callpipe(&format!("ar cr lib{name}.a {name}.o"))
            .success();
    }
    assert_eq!(status_of(&folder, "main.o -lone libtwo.a -lbonus -L."), 1);
    assert_eq!(status_of(&folder, "main.o -L. libtwo.a -lone"), 2);
    assert_eq!(
        status_of(
            &folder,
            "main.o -L. -Wl,--whole-archive -lbonus -Wl,--no-whole-archive -lone -ltwo"
        ),
        11
    );
    folder
        .callpipe("cc main.o -lthree")
        .fails(1, &["libthree.a"]);
}

#[test]
fn dependency_rules_name_each_header() {
    let folder = Folder::with(&[
        (
            "src/a.c",
            "#include <stddef.h>\n#include <system.h>\n#include \"my $1.h\"\nint main(void) {}\n",
        ),
        ("src/my $1.h", ""),
        ("sys/system.h", ""),
    ]);
    let cc = |options: &str| {
        folder
            .callpipe(&format!("cc -isystem sys src/a.c {options}"))
            .success()
    };
    let own = "src/a.c \\\n src/my\\ $$1.h\n";
    assert_eq!(cc("-MM"), format!("a.o: {own}"));
    assert_eq!(
        cc("-M -MT x"),
        "x: src/a.c \\\n sys/system.h \\\n src/my\\ $$1.h\n"
    );
    cc("-MMD -MP -c -o src/b.o");
    assert_eq!(
        folder.read("src/b.d"),
        format!("src/b.o: {own}src/my\\ $$1.h:\n")
    );
    cc("-Wp,-MMD,rule -o program");
    assert_eq!(folder.read("rule"), format!("program: {own}"));
}

#[test]
fn warnings_can_be_chosen_hidden_and_made_errors() {
    let folder = Folder::with(&[
        ("a.c", "int main(void) { int idle; }"),
        ("old.c", "main() { return abs(-3); }"),
    ]);
    let says = |options: &str| {
        folder
            .callpipe(&format!("cc -fsyntax-only a.c {options}"))
            .errors
            .contains("idle")
    };
    assert!(says("-Wall") && !says("") && !says("-Wall -w") && !says("-Wno-unused-variable -Wall"));
    folder
        .callpipe("cc -Wall -Werror -c a.c")
        .fails(1, &["a.c:1:", "treated as errors"]);
    assert!(!folder.path("a.o").exists());
    folder
        .callpipe("cc -gdwarf-4 -Werror -c a.c")
        .fails(0, &["only DWARF 5"]);
    folder.callpipe("cc old.c").fails(1, &["old.c:1:"]);
    assert_eq!(status_of(&folder, "-fpermissive old.c"), 3);
}

#[test]
fn code_on_the_stack_runs_only_if_the_link_allows_it() {
    let source = "int main(void) {
        #ifdef __riscv
            volatile unsigned code[] = { 0x02a00513, 0x00008067 }; // li a0, 42; ret
            asm volatile(\"fence.i\" ::: \"memory\");
        #else
            volatile unsigned char code[] = { 0xb8, 42, 0, 0, 0, 0xc3 }; // movl $42, %eax; ret
        #endif
            return ((int (*)(void))code)();
        }";
    let folder = Folder::with(&[("a.c", source)]);
    let host = cfg!(all(target_os = "linux", target_arch = "x86_64")).then_some("x86_64");
    for target in ["riscv64", "riscv32"].into_iter().chain(host) {
        for (flags, status) in [
            ("", 139),
            ("-z execstack", 42),
            ("-Wl,-z,execstack,-z,noexecstack", 139),
        ] {
            let arguments = format!("--target={target} {flags} a.c");
            folder.callpipe(&format!("cc {arguments}")).success();
            let ran = folder.callpipe(&format!("run fast --target {target} a.out"));
            assert_eq!(ran.status, status, "{arguments}: {}", ran.errors);
        }
    }
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let folder = Folder::with(&[("a.c", HELLO), ("b.c", "")]);
    for (arguments, phrase) in [
        ("-static-pie", "`-static-pie`"),
        ("-m32", "`--target=riscv32`"),
        ("-fshort-enums", "`-fshort-enums`"),
        ("-Wl,--emit-relocs", "`--emit-relocs`"),
        ("main.cpp", "C++"),
        ("-x c++", "C++"),
        ("-std=c42", "c42"),
        ("-c b.c -o x.o", "`-o` names one file"),
        ("--sysroot .", "has no C library"),
        ("-o", "needs a value"),
    ] {
        folder
            .callpipe(&format!("cc a.c {arguments}"))
            .fails(2, &[phrase]);
    }
    for arguments in ["cc a.c -o a.c", "cc -c a.c -o a.c", "cc -c a.c -MD -MF a.c"] {
        folder.callpipe(arguments).fails(1, &["overwrite an input"]);
    }
    assert_eq!(folder.read("a.c"), HELLO);
}

#[test]
fn ar_adds_replaces_deletes_and_extracts() {
    let folder = Folder::with(&[
        ("a/x", "first"),
        ("b/x", "second"),
        ("c/x", "third"),
        ("a-rather-long-name.txt", "long"),
    ]);
    let ar = |arguments: &str| folder.callpipe(&format!("ar {arguments}")).success();
    ar("rc lib.a a/x b/x");
    ar("-q lib.a a-rather-long-name.txt");
    assert_eq!(ar("rv lib.a c/x"), "r - c/x\n");
    assert_eq!(ar("t lib.a"), "x\nx\na-rather-long-name.txt\n");
    assert_eq!(ar("p lib.a"), "thirdsecondlong");
    ar("d lib.a x");
    ar("x lib.a x");
    assert_eq!(folder.read("x"), "second");
    folder.callpipe("ar d lib.a y").fails(1, &["no member `y`"]);
    folder
        .callpipe("ar r x lib.a")
        .fails(1, &["cannot use the archive `x`"]);
    assert_eq!(folder.read("x"), "second");
}

#[test]
fn a_sysroot_gives_glibc() {
    let (Some(_), Some(qemu)) = (peer(support::GCC), peer("qemu-riscv64")) else {
        return;
    };
    let source = "#include <gnu/libc-version.h>\n#include <limits.h>\n#include <math.h>\n#include <stdio.h>\n\
        int main(int count, char **words) { printf(\"%.1s %.3Lf %d\\n\", gnu_get_libc_version(), cbrtl(count + 7), PATH_MAX); }";
    let folder = Folder::with(&[("a.c", source)]);
    let expected = "2 2.000 4096\n";
    folder
        .callpipe("cc -O2 -static --sysroot=/usr/riscv64-linux-gnu a.c -lm")
        .success();
    assert_eq!(
        run(Command::new(qemu).arg(folder.path("a.out"))).success(),
        expected
    );
    assert_eq!(
        folder.callpipe("run fast a.c --sysroot / -lm").success(),
        expected
    );
}

#[test]
fn code_is_writable_and_data_runs_only_on_request() {
    let source = "unsigned code[] = {0x00700513 /* li a0, 7 */, 0x00008067 /* ret */};
        int main(void) { *(volatile char *)main = 0; __asm__(\"fence.i\"); return ((int (*)(void))code)(); }";
    let folder = Folder::with(&[("a.c", source)]);
    for (options, status) in [("", 139), ("-Wl,-N", 7)] {
        folder.callpipe(&format!("cc a.c {options}")).success();
        assert_eq!(folder.callpipe("run fast a.out").status, status);
    }
}
