//! The options, pragmas and attributes of `cc` that change what a program does, or whether it builds.

use std::process::Command;

use callpipe_core::testing::peer;

use crate::host::{IS_X86_HOST, NATIVE_GCC};
use crate::{Folder, Ran, assert_has, run, support};

/// Builds `source` with these options, and gives its exit status.
#[track_caller]
fn status_of(options: &str, source: &str) -> i32 {
    let folder = Folder::with(&[("a.c", source)]);
    folder.callpipe(&format!("cc {options} a.c")).success();
    folder.callpipe("run fast a.out").status
}

fn compile(options: &str, source: &str) -> Ran {
    Folder::with(&[("a.c", source)]).callpipe(&format!("cc {options} -S -o - a.c"))
}

#[test]
fn strict_aliasing_starts_at_o2() {
    let source = "__attribute__((noinline)) int f(int *i, float *x) { *i = 1; *x = 0; return *i; }
        int main(void) { int v, *volatile p = &v; return f(p, (float *)p); }";
    for options in ["-O", "-O1", "-Og", "-O2 -O1", "-fno-strict-aliasing -O2"] {
        assert_eq!(status_of(options, source), 0, "{options}");
    }
    for options in ["-O1 -O2", "-fstrict-aliasing -O1"] {
        assert_eq!(status_of(options, source), 1, "{options}");
    }
}

#[test]
fn iso_c_does_not_contract() {
    let source = "double f(double a, double b, double c) { return a * b + c; }";
    let fuses = |options| compile(options, source).success().contains("fmadd");
    assert!(
        fuses("-O2") && fuses("-O2 -std=c11 -std=gnu11") && fuses("-ffp-contract=fast -std=c11")
    );
    assert!(!fuses("-O2 -std=c11") && !fuses("-O2 -ansi"));
}

#[test]
fn a_loop_can_be_kept_from_becoming_a_call() {
    let source = "void fill(char *p, long n) { for (long i = 0; i < n; i++) p[i] = 1; }";
    let calls = |options, source: &str| compile(options, source).success().contains("memset");
    for options in [
        "-O2",
        "-O2 -fno-builtin -fbuiltin",
        "-O2 -ffreestanding -fhosted",
    ] {
        assert!(calls(options, source), "{options}");
    }
    assert!(!calls("-O2 -fno-tree-loop-distribute-patterns", source) && !calls("-O1", source));
    let attribute = "__attribute__((optimize(\"-fno-tree-loop-distribute-patterns\")))";
    assert!(!calls("-O2", &format!("{attribute} {source}")));
    assert!(!calls("-O2 -ffreestanding", source) && !calls("-O2 -fno-builtin", source));
}

#[test]
fn medany_code_runs_at_a_high_address() {
    let source = "extern int other; extern int nowhere __attribute__((weak)); static int own = 2;
        int pick(int n) { switch (n) { case 0: return own++; case 1: return other; case 2: return own * 3;
            case 3: return other * 5; case 4: return 9; case 5: return own - other; } return 0; }
        void _start(void) {
            volatile double scale = 1.5;
            register long status __asm__(\"a0\") = pick(3) + pick(2) + (&nowhere != 0) + (int)(scale * 2.7);
            __asm__ volatile(\"li a7, 93; ecall\" : : \"r\"(status));
        }";
    let folder = Folder::with(&[("a.c", source), ("b.c", "int other = 4;")]);
    let line =
        "run fast a.o b.o --set link.embedded-library=false --set link.text-address=2147483648";
    for level in ["-O0", "-O2"] {
        folder
            .callpipe(&format!("cc {level} -mcmodel=medany -c a.c b.c"))
            .success();
        folder.callpipe(line).fails(30, &[]);
    }
    folder
        .callpipe("cc -mcmodel=medany -mcmodel=medlow -c a.c b.c")
        .success();
    folder.callpipe(line).fails(1, &["the reference to"]);
}

#[test]
fn predefined_macros_tell_how_the_file_is_compiled() {
    let macros = |options: &str| compile(&format!("{options} -E -dM"), "").success();
    assert_has(
        &macros("-O0"),
        &[
            "__NO_INLINE__",
            "__STDC_HOSTED__ 1",
            "__riscv_cmodel_medlow",
        ],
    );
    let optimizes = |options| macros(options).contains("__OPTIMIZE__");
    assert!(optimizes("-O2 -D_FORTIFY_SOURCE=2") && !optimizes("-O2 -O0 -D_FORTIFY_SOURCE=2"));
    assert!(!optimizes("-O2") && !optimizes("-O2 -D_FORTIFY_SOURCE=0"));
    let others = macros("-Os -ffreestanding -mcmodel=medany");
    assert_has(
        &others,
        &["__OPTIMIZE_SIZE__", "__STDC_HOSTED__ 0", "_medany"],
    );
    assert!(!others.contains("medlow") && !others.contains("__NO_INLINE__"));
    assert_has(
        &macros("-m64 -fstack-protector-strong"),
        &["__SSP_STRONG__ 3"],
    );
    let promises = "#ifndef __STDC_NO_THREADS__\n#include <threads.h>\n#endif
        _Static_assert(sizeof __TIMESTAMP__ == sizeof \"Sat Jan  2 15:04:05 2027\", \"\");";
    compile("", promises).success();
}

#[test]
fn options_and_pragmas_decide_whether_a_warning_stops_the_build() {
    let unused = "void f(void) { int idle; }\n";
    let narrowed = "char c = 300;\n";
    let pragma = |words: &str| format!("#pragma GCC diagnostic {words}\n");
    let (push, pop) = (pragma("push"), pragma("pop"));
    let ignored = pragma("ignored \"-Wunused-variable\"");
    let within = "void f(void) { _Pragma(\"GCC diagnostic push\") _Pragma(\"GCC diagnostic ignored \\\"-Wunused\\\"\")
        int idle; _Pragma(\"GCC diagnostic pop\") }";
    let (silent, warns, stops) = (None, Some(0), Some(1));
    for (options, source, expected) in [
        ("-Werror=unused-variable", unused.into(), stops),
        ("-Werror=unused", unused.into(), stops),
        (
            "-Werror=unused-variable -Wno-unused-variable",
            unused.into(),
            silent,
        ),
        ("-Werror=unused-variable -w", unused.into(), silent),
        ("-Wno-error=unused-variable", unused.into(), silent),
        (
            "-Wall -Werror -Wno-error=unused-variable",
            unused.into(),
            warns,
        ),
        (
            "-Wall -Werror",
            format!("{push}{ignored}{unused}{pop}"),
            silent,
        ),
        (
            "-Wall -Werror",
            format!("{push}{ignored}{pop}{unused}"),
            stops,
        ),
        ("-Wall -Werror", format!("{unused}{ignored}"), stops),
        ("-Wall -Werror", within.into(), silent),
        ("", pragma("error \"-Wunused-variable\"") + unused, stops),
        (
            "-Werror",
            pragma("warning \"-Wunused-variable\"") + unused,
            warns,
        ),
        ("-Werror=overflow", narrowed.into(), stops),
        ("-Werror -Wno-overflow", narrowed.into(), silent),
        (
            "-Werror -Wno-attributes",
            "int x __attribute__((unheard_of));".into(),
            silent,
        ),
        ("-Werror -Wno-multichar", "int x = 'ab';".into(), silent),
        ("-Werror -Wno-error=cpp", "#warning soon".into(), warns),
        (
            "-Werror",
            pragma("ignored \"-Wcpp\"") + "#warning soon",
            silent,
        ),
        ("-Werror", "#pragma message \"hello\"".into(), warns),
        (
            "",
            pragma("warning \"-Wint-conversion\"") + "char *p = 1;",
            warns,
        ),
        (
            "-std=gnu89 -Werror=implicit-int",
            "f(void) {}".into(),
            stops,
        ),
        ("-Werror=vla", "void f(int n) { int a[n]; }".into(), stops),
        (
            "-Werror=format-security",
            "int printf(const char *, ...); void f(char *s) { printf(s); }".into(),
            stops,
        ),
        ("-Werror=shadow", String::new(), warns),
    ] {
        let ran = compile(options, &source);
        let found = (!ran.errors.is_empty()).then_some(ran.status);
        assert_eq!(found, expected, "{options}\n{source}\n{}", ran.errors);
    }
}

#[test]
fn the_options_of_one_tool_govern_only_its_own_warnings() {
    let folder = Folder::with(&[
        ("c.c", "char c = 300; int main(void) {}"),
        ("as.s", ".warning \"soon\""),
        ("ld.s", ".section .note.GNU-stack, \"x\""),
        ("main.c", "int main(void) {}"),
    ]);
    for (arguments, status) in [
        ("-Wl,--fatal-warnings -Wa,--fatal-warnings c.c", 0),
        ("-Wl,--fatal-warnings main.c as.s", 0),
        ("-Wl,--fatal-warnings main.c ld.s", 1),
        ("-Wa,--fatal-warnings main.c as.s", 1),
        ("-Wa,--fatal-warnings main.c ld.s", 0),
        ("-Wa,-W -Werror c.c", 1),
    ] {
        let ran = folder.callpipe(&format!("cc {arguments}"));
        assert!(
            ran.status == status && !ran.errors.is_empty(),
            "{arguments}\n{}",
            ran.errors
        );
    }
    assert_eq!(folder.callpipe("cc -Wa,-W main.c as.s").errors, "");
}

#[test]
fn what_never_runs_and_what_is_not_the_library_gets_no_warning() {
    let source = "int printf(const char *, ...);
        long f(void) { long *p, unset; (void)unset; printf(\"%p\", 16UL);
            return sizeof *p + sizeof(1 / 0) + (sizeof(int) > 4 ? 1 << 40 : 0) + (0 && 1 % 0); }";
    for options in ["-ffreestanding", "-fno-builtin", "-fno-builtin-printf"] {
        compile(&format!("-Wall -Werror {options}"), source).success();
    }
    compile("-Wall -Werror -fno-builtin-memcpy", source).fails(1, &["`%p` takes"]);
}

#[test]
fn a_forbidden_function_may_be_called_only_by_code_that_is_optimised_away() {
    let declarations = "void bad(void) __attribute__((error(\"100% \\\"wrong\\\"\"))), odd(void) __attribute__((warning(\"odd\")));
        static inline void check(int n) { if (n > 8) bad(); }\n";
    let with = |options, body: &str| {
        compile(
            options,
            &format!("{declarations}void f(int n) {{ {body} }}"),
        )
    };
    with("", "bad();").fails(1, &["`bad` is called: 100% \"wrong\"", "a.c:3:"]);
    with("-O2", "check(n);").fails(1, &["`bad` is called"]);
    with("-O2", "check(4);").success();
    with("", "if (sizeof n > 8) bad(); (void)(0 && (bad(), 1));").success();
    with("", "odd();").fails(0, &["warning: `odd` is called: odd"]);
    with("-Werror -Wno-attribute-warning", "odd();").success();
}

#[test]
fn what_cannot_be_obeyed_is_refused() {
    for (source, phrase) in [
        (
            "#pragma GCC poison gets\nint gets;",
            "`gets` has been forbidden",
        ),
        (
            "#pragma GCC poison gets\n#define READ gets",
            "`gets` has been forbidden",
        ),
        (
            "#pragma GCC target(\"general-regs-only\")",
            "is not supported",
        ),
        ("#pragma STDC FENV_ROUND FE_UPWARD", "is not supported"),
        ("#pragma GCC optimize(\"-fshort-enums\")", "`-fshort-enums`"),
        (
            "__attribute__((optimize(\"trapv\"))) void f(void);",
            "`trapv`",
        ),
        (
            "__attribute__((zero_call_used_regs(\"all\"))) void f(void);",
            "is not supported",
        ),
        (
            "extern int old __attribute__((unavailable)); int *p = &old;",
            "`old` is unavailable",
        ),
    ] {
        compile("", source).fails(1, &[phrase]);
    }
    compile("", "#define READ gets\n#pragma GCC poison gets\nint READ;").success();
    let foreign = "struct [[other::packed]] s { char c; int i; }; _Static_assert(sizeof(struct s) == 8, \"\");";
    compile("", foreign).fails(0, &["`packed` is ignored"]);
    compile("-fdiagnostics-format=json", "").fails(2, &["`-fdiagnostics-format=json`"]);
    compile("-m64 -mcmodel=medany", "").fails(2, &["not supported for x86-64"]);
}

#[test]
fn headers_are_told_apart_by_where_they_are() {
    let api = "#pragma once\n#include \"own.h\"\n";
    let folder = Folder::with(&[
        ("a/api.h", api),
        ("b/api.h", api),
        ("a/own.h", "first\n"),
        ("b/own.h", "second\n"),
        (
            "main.c",
            "#include \"a/api.h\"\n#include \"b/api.h\"\n#include \"b/../a/api.h\"\n",
        ),
        ("system.h", "#pragma GCC system_header\nchar c = 300;\n"),
        ("user.c", "#include \"system.h\"\n"),
    ]);
    assert_eq!(
        folder.callpipe("cc -E -P main.c").success(),
        "first\nsecond\n"
    );
    folder.callpipe("cc -Werror -c user.c").success();
}

#[test]
fn a_pasted_space_is_named_where_it_stands() {
    for (name, text, place) in [
        ("a.c", "int~x;", ":1:4"),
        ("a.c", "~int x;", ":1:1"),
        ("a.c", "int x = 1~+ 2;", ":1:10"),
        ("a.c", "#include~<stdio.h>", ":1:9"),
        ("a.c", "#define N~5", ":1:10"),
        ("a.c", "#ifdef N~\n#endif", ":1:9"),
        ("a.c", "#if 1 && N~\n#endif", ":1:11"),
        ("a.c", "#if 0\n#endif~", ":2:7"),
        ("a.c", "#pragma~once", ":1:8"),
        ("a.s", "li~a0, 1", ":1:3"),
        ("a.s", "~main: ret", ":1:1"),
        ("a.s", "call main~# go", ":1:10"),
    ] {
        Folder::with(&[(name, &text.replace('~', "\u{a0}"))])
            .callpipe(&format!("cc -c {name}"))
            .fails(1, &["no-break space", place]);
    }
    for (name, text) in [
        ("a.c", "char *s = \"~\"; // ~"),
        ("a.s", ".ascii \"~\" /* ~ */ # ~"),
    ] {
        Folder::with(&[(name, &text.replace('~', "\u{a0}"))])
            .callpipe(&format!("cc -c {name}"))
            .success();
    }
}

/// Builds a program for the host, with its glibc, unless it has none.
fn build_for_host(folder: &Folder, arguments: &str) -> Option<impl Fn(&str) -> Ran + use<>> {
    if !IS_X86_HOST || peer(NATIVE_GCC).is_none() {
        return None;
    }
    folder
        .callpipe(&format!("cc -m64 --sysroot / {arguments}"))
        .success();
    let program = folder.path("a.out");
    Some(move |arguments: &str| run(Command::new(&program).args(arguments.split_whitespace())))
}

#[test]
fn fortified_functions_stop_overflows_and_nothing_else() {
    let source = std::fs::read_to_string(support::program("fortified.c")).unwrap();
    let folder = Folder::with(&[("a.c", &source)]);
    // Each level stops the overflows up to this number.
    for (options, level, count) in [("-O1 -g", 1, 9), ("-Os", 2, 10), ("-O2", 3, 12)] {
        let arguments = format!("-Wall -Werror {options} -D_FORTIFY_SOURCE={level} a.c");
        let check = |run: &dyn Fn(&str) -> Ran| {
            for case in 1..=12 {
                assert_eq!(run(&format!("{case} 7")).success(), "done\n", "{arguments}");
            }
            for case in 1..=count {
                let ran = run(&format!("{case} 40"));
                assert!(
                    ran.status != 0 && ran.output.is_empty(),
                    "{arguments}: {case}"
                );
                assert_has(&ran.errors, &["buffer overflow detected"]);
            }
            assert_eq!(run("0 40").success(), "done\n", "{arguments}");
        };
        folder.callpipe(&format!("cc {arguments}")).success();
        check(&|words| folder.callpipe(&format!("run fast a.out -- {words}")));
        if let Some(run) = build_for_host(&folder, &arguments) {
            check(&run);
        }
    }
}

#[test]
fn x86_64_code_can_be_unwound_and_left_unguarded() {
    let source = r#"
        #include <execinfo.h>
        __attribute__((no_stack_protector, noinline)) long swap_canary(long new) {
            long old;
            __asm__ volatile("movq %%fs:40, %0; movq %1, %%fs:40" : "=&r"(old) : "r"(new));
            return old;
        }
        int inner(void) { void *frames[16]; return backtrace(frames, 16); }
        int main(void) { swap_canary(swap_canary(42)); return inner(); }"#;
    let folder = Folder::with(&[("a.c", source)]);
    for (options, frames) in [("", 5), ("-fno-asynchronous-unwind-tables", 1)] {
        let Some(run) = build_for_host(&folder, &format!("-fstack-protector-all {options} a.c"))
        else {
            return;
        };
        assert_eq!(run("").status, frames);
    }
}

#[test]
fn each_operand_of_asm_gets_a_register_of_its_own() {
    let source = r#"
        __attribute__((noinline)) int join(int high, int low, int more) {
            __asm__("movl $0, %%eax; movb %b1, %h0; addl %2, %0" : "+Q"(low) : "Q"(high), "dS"(more) : "rax");
            return low;
        }
        __attribute__((noinline)) int early(int a, int b) {
            int sum;
            __asm__("movl %1, %0; addl %2, %0; addl %1, %0" : "=&a"(sum) : "r"(a), "Q"(b));
            return sum;
        }
        int main(void) { return join(0x12, 0x34, 1) != 0x1235 || early(3, 4) != 10; }"#;
    let folder = Folder::with(&[("a.c", source)]);
    for pipeline in crate::host::NATIVE_PIPELINES {
        folder.callpipe(&format!("run {pipeline} a.c")).success();
    }
    compile(
        "-m64",
        "void f(int a, int b) { __asm__(\"\" : : \"a\"(a), \"a\"(b)); }",
    )
    .fails(1, &["need the same register"]);
}
