//! Position-independent code, shared objects and loading, on our machine and beside GNU's tools.

use std::fs;
use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, Ran, assert_has, run, support};

const SYSROOT: &str = "/usr/riscv64-linux-gnu";

const EXPECTED: &str =
    "library starts\n35 10 12 9 8 500 4 -1 13 6 2 8\ncircle 1 1\nlibrary stops\n";

/// A folder with the project in `tests/programs/dynamic`, and these files.
fn project(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(files);
    for entry in fs::read_dir(support::program("dynamic")).unwrap().flatten() {
        fs::copy(entry.path(), folder.path("").join(entry.file_name())).unwrap();
    }
    folder
}

fn has_gnu_tools() -> bool {
    peer(support::GCC).is_some() && peer("qemu-riscv64").is_some()
}

impl Folder {
    /// Runs a command whose words blanks separate. `cc` is ours, `sys-cc` is ours with glibc, and
    /// `gnu-NAME` is GNU's cross tool.
    fn tool(&self, line: &str) -> Ran {
        let (name, arguments) = line.split_once(' ').unwrap();
        let mut command = match name {
            "sys-cc" => return self.callpipe(&format!("cc --sysroot {SYSROOT} {arguments}")),
            "cc" | "ld" | "ar" | "run" | "show" => return self.callpipe(line),
            _ => Command::new(name.replace("gnu-", "riscv64-linux-gnu-")),
        };
        let callpipe = support::callpipe();
        command.envs(
            callpipe
                .get_envs()
                .map(|(name, value)| (name, value.unwrap())),
        );
        run(command
            .args(arguments.split_whitespace())
            .current_dir(self.path("")))
    }

    /// Runs commands that must succeed and say nothing.
    #[track_caller]
    fn build(&self, lines: &[&str]) {
        for line in lines {
            let ran = self.tool(line);
            assert!(
                ran.status == 0 && ran.errors.is_empty(),
                "{line}\n{}",
                ran.errors
            );
        }
    }

    /// What a program for glibc prints, which must be the same under QEMU and on our machine.
    #[track_caller]
    fn output_with_glibc(&self, program: &str) -> String {
        let output = self
            .tool(&format!("qemu-riscv64 -L {SYSROOT} {program}"))
            .success();
        assert_eq!(
            self.callpipe(&format!("run fast {program} --sysroot {SYSROOT}"))
                .success(),
            output
        );
        output
    }
}

#[test]
fn a_program_and_its_library_share_the_embedded_c_library() {
    let folder = project(&[]);
    for (both, program) in [
        ("-O0", ""),
        ("-O2", ""),
        ("-O2", "-fPIE -pie"),
        ("-Os", "-fPIC -Wl,-z,now"),
        ("-O2 -march=rv32gc", ""),
        ("-O0 -march=rv32gc", "-fpie -pie"),
    ] {
        folder.build(&[
            &format!("cc {both} -fPIC -shared shapes.c -o libshapes.so"),
            &format!("cc {both} {program} main.c -L. -lshapes -Wl,-rpath,$ORIGIN"),
        ]);
        assert_eq!(
            folder.callpipe("run fast a.out").success(),
            EXPECTED,
            "{both} {program}"
        );
    }
}

#[test]
fn a_pipeline_makes_a_library_and_shows_how_it_is_loaded() {
    let pipeline = "extends = \"full\"\n[[edit]]\nreplace = \"link\"\ninsert = [\"link-shared\"]\n\
        [[edit]]\nremove = \"load\"\n[[edit]]\nremove = \"execute\"\n[options.lower]\nposition = \"library\"\n";
    let folder = project(&[("library.toml", pipeline)]);
    folder.build(&[
        "run library.toml shapes.c --until ir -o shapes.ir",
        "run library.toml shapes.ir -o libshapes.so",
    ]);
    assert_has(
        &folder.read("shapes.ir"),
        &["position library", "interposable"],
    );
    assert_eq!(
        folder.callpipe("run full main.c libshapes.so").success(),
        EXPECTED
    );

    let shown = folder.callpipe("show libshapes.so").success();
    assert_has(
        &shown,
        &[
            "shared-object",
            "needs callpipe-libc.so",
            "exported",
            "R_RISCV_JUMP_SLOT",
            "malloc@plt",
        ],
    );
    let process = folder
        .callpipe("run full main.c -L. -lshapes --emit process")
        .success();
    assert_has(
        &process,
        &[
            "text of libshapes.so",
            "text of callpipe-libc.so",
            "nowhere: it is optional",
        ],
    );
    for words in [
        ["libshapes.so", "call", "greeting", "main"],
        ["main", "copy", "sides", "libshapes.so"],
    ] {
        let is_it = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            fields.get(1..4) == Some(&words[..3]) && fields.last() == words.last()
        };
        assert!(
            process.lines().any(is_it),
            "{words:?} is missing from:\n{process}"
        );
    }
    folder.callpipe("run full main.c libshapes.so -- 0").fails(
        139,
        &["in `follow`", "from `crash`", "from `main`", "main.c:"],
    );
}

#[test]
fn a_crash_in_a_library_names_its_source_line() {
    let folder = project(&[]);
    folder.build(&[
        "cc -g -fPIC -shared shapes.c -o libshapes.so",
        "cc -g -fPIE -pie main.c ./libshapes.so",
    ]);
    folder
        .callpipe("run fast a.out -- 0")
        .fails(139, &["in `follow`", "shapes.c:", "main.c:17"]);
}

#[test]
fn replacing_a_library_changes_the_program() {
    let folder = Folder::with(&[
        (
            "main.c",
            "int value(void);\nint main(void) { return value(); }",
        ),
        ("one.c", "int value(void) { return 1; }"),
        (
            "two.c",
            "#include <stdio.h>\nint value(void) { return printf(\"%.1f\", 2.5); }",
        ),
        ("none.c", "int other;"),
        ("bin/keep", ""),
        ("lib/keep", ""),
    ]);
    let library =
        |source: &str| folder.build(&[&format!("cc -fPIC -shared {source} -o lib/libvalue.so")]);
    library("one.c");
    folder.build(&[
        "cc main.c -Llib -lvalue -Wl,-rpath=$ORIGIN/../lib -o bin/near",
        "cc main.c -Llib -lvalue -o bin/far",
    ]);
    assert_eq!(folder.callpipe("run fast bin/near").status, 1);
    library("two.c");
    let ran = folder.callpipe("run fast bin/near");
    assert_eq!((ran.status, &ran.output[..]), (3, "2.5"));
    folder
        .callpipe("run fast bin/far")
        .fails(1, &["cannot find the library `libvalue.so`"]);
    assert_eq!(
        folder
            .callpipe("run fast bin/far --env LD_LIBRARY_PATH=lib")
            .status,
        3
    );
    library("none.c");
    folder
        .callpipe("run fast bin/near")
        .fails(1, &["`value`, which no library defines"]);
}

#[test]
fn options_decide_what_is_exported_replaced_and_needed() {
    let folder = Folder::with(&[
        (
            "lib.c",
            "int inner(void) { return 1; }\n__attribute__((visibility(\"default\"))) int outer(void) { return inner(); }",
        ),
        (
            "main.c",
            "int outer(void);\nint inner(void) { return 2; }\nint main(void) { return outer(); }",
        ),
        (
            "only.map",
            "\u{feff}/* public */\r\n{ global: out*; # no more\r\nlocal: *; };",
        ),
        (
            "wrap.c",
            "int __real_outer(void);\nint __wrap_outer(void) { return __real_outer() + 10; }",
        ),
        (
            "noisy.c",
            "int puts(const char *);\n__attribute__((constructor)) static void f(void) { puts(\"here\"); }",
        ),
        (
            "libboth.so",
            "OUTPUT_FORMAT(elf64-littleriscv)\r\nGROUP ( libx.so, AS_NEEDED ( -lnoisy ) )",
        ),
    ]);
    let run_main = |options: &str| {
        folder.build(&[&format!("cc main.c -L. -Wl,-rpath,. {options}")]);
        let ran = folder.callpipe("run fast a.out");
        (ran.status, ran.output)
    };
    for (options, status) in [
        ("-fvisibility=hidden", 1),
        ("-fno-semantic-interposition", 1),
        ("-Wl,-Bsymbolic", 1),
        ("-Wl,--version-script,only.map", 1),
        ("-O0", 2),
        ("", 2),
    ] {
        folder.build(&[&format!("cc -O2 -fPIC -shared lib.c -o libx.so {options}")]);
        assert_eq!(run_main("-lx").0, status, "{options}");
    }
    assert_eq!(run_main("wrap.c -lx -Wl,--wrap=outer").0, 12);
    folder.build(&["cc -fPIC -shared noisy.c -o libnoisy.so"]);
    assert_eq!(run_main("-lx -lnoisy").1, "here\n");
    assert_eq!(run_main("-Wl,--as-needed -lx -lnoisy"), (2, String::new()));
    assert_eq!(run_main("-lboth"), (2, String::new()));
}

#[test]
fn macros_tell_how_a_file_is_compiled() {
    let folder = Folder::with(&[(
        "a.c",
        "#define F( a, ... ) a /* no */ + \\\n #a\n#define GONE\n#undef GONE\n#define EMPTY\nint x;",
    )]);
    let macros = |options: &str| {
        folder
            .callpipe(&format!("cc -E -dM a.c {options}"))
            .success()
    };
    let plain = macros("-fPIC -fno-PIC");
    assert_has(
        &plain,
        &[
            "#define F(a,...) a + #a\n",
            "#define EMPTY \n",
            "#define __riscv_xlen 64\n",
        ],
    );
    assert!(
        ["GONE", "int x", "__PIC__", "__OPTIMIZE__"]
            .iter()
            .all(|text| !plain.contains(text))
    );
    assert_has(
        &macros("-Os -fpie"),
        &["__PIC__ 1", "__PIE__ 1", "__OPTIMIZE_SIZE__ 1"],
    );
    let library = macros("-O2 -fPIC");
    assert!(library.contains("__PIC__ 2") && !library.contains("__PIE__"));
}

#[test]
fn link_errors_say_where_and_why() {
    let folder = Folder::with(&[
        (
            "main.c",
            "int value(void);\nint main(void) {\n  return value();\n}",
        ),
        ("one.c", "int count;\nint value(void) { return count; }"),
        ("two.c", "\n\nint value(void) { return 2; }"),
        (
            "uses.c",
            "int missing(void);\nint value(void) { return missing(); }",
        ),
        ("loop.so", "INPUT(loop.so)"),
        ("layout.ld", "SECTIONS { }"),
        ("bad.map", "V1 { global: value }"),
    ]);
    folder.build(&[
        "cc -c one.c",
        "ar rc libone.a one.o",
        "cc -fPIC -shared uses.c -o libuses.so",
    ]);
    for (arguments, status, phrases) in [
        ("main.c", 1, &["main.c:3:", "`value` is not defined"][..]),
        (
            "main.c one.c two.c",
            1,
            &["one.c:2:", "two.c:3:", "defined twice"],
        ),
        (
            "libone.a main.c",
            0,
            &["`libone.a` is given too early", "`value`"],
        ),
        ("-shared one.c", 1, &["one.c:2:", "`count`", "-fPIC"]),
        ("-pie main.c one.c", 1, &["one.c:2:", "-fPIE"]),
        (
            "-fPIC -shared uses.c -Wl,--no-undefined",
            1,
            &["uses.c:2:", "`missing` is not defined"],
        ),
        (
            "main.c libuses.so",
            1,
            &["`missing` is not defined", "`libuses.so` uses it"],
        ),
        ("-static main.c libuses.so", 1, &["the link is static"]),
        ("main.c loop.so", 1, &["more than 100 linker scripts"]),
        (
            "main.c layout.ld",
            1,
            &["layout.ld:1:", "`SECTIONS` is not supported"],
        ),
        (
            "-fPIC -shared one.c -Wl,--version-script=bad.map",
            1,
            &["bad.map:1:", "expected"],
        ),
        (
            "-fPIC -shared one.c -L. -luses -o libuses.so",
            1,
            &["overwrite an input"],
        ),
        (
            "-fPIC -shared one.c -Wl,-Map,one.c",
            1,
            &["overwrite an input"],
        ),
    ] {
        folder
            .callpipe(&format!("cc {arguments}"))
            .fails(status, phrases);
    }
}

#[test]
fn files_link_both_ways_with_gnu_ld() {
    if !has_gnu_tools() {
        return;
    }
    let folder = project(&[]);
    let pairs = [
        ["sys-cc", "sys-cc"],
        ["sys-cc", "gnu-gcc"],
        ["gnu-gcc", "sys-cc"],
    ];
    for ([compiler, linker], [_, library_linker]) in pairs
        .into_iter()
        .zip([pairs[0], pairs[2], pairs[1]])
        .chain([(pairs[1], pairs[1]), (pairs[2], pairs[2])])
    {
        folder.build(&[
            &format!("{compiler} -O2 -fPIC -c shapes.c"),
            &format!("{library_linker} -shared shapes.o -o libshapes.so"),
        ]);
        for (compiling, linking) in [
            ("-fno-pie", "-no-pie"),
            ("-fPIE", "-pie -Wl,-z,now -Wl,--build-id"),
        ] {
            folder.build(&[
                &format!("{compiler} -O2 {compiling} -c main.c"),
                &format!("{linker} {linking} main.o -L. -lshapes -Wl,-rpath,$ORIGIN"),
                "gnu-readelf -aW --debug-dump=frames a.out libshapes.so main.o shapes.o",
                "gnu-objdump -dxRT a.out libshapes.so",
            ]);
            assert_eq!(
                folder.output_with_glibc("a.out"),
                EXPECTED,
                "{compiler} {linker} {linking}"
            );
        }
    }
    folder
        .callpipe("run fast a.out")
        .fails(1, &["ld-linux", "--sysroot"]);
    folder
        .callpipe(&format!("run fast a.out --sysroot {SYSROOT} -- 0"))
        .fails(139, &["in `follow", "from `crash`", "from `main`"]);

    folder.build(&[
        "sys-cc -O2 -fPIC -Dgreeting=unused -S shapes.c",
        "gnu-as shapes.s -o shapes.o",
        "ar rc libours.a shapes.o",
        "gnu-ar rc libgnu.a shapes.o",
    ]);
    for link in [
        "gnu-gcc -static main.o libours.a",
        "sys-cc -static main.o libgnu.a",
    ] {
        folder.build(&[link, "gnu-readelf -aW a.out libours.a"]);
        assert_eq!(
            folder.output_with_glibc("a.out"),
            EXPECTED.replace("6 2 8", "6 1 8")
        );
    }
}

#[test]
fn glibc_opens_libraries_and_keeps_their_old_versions() {
    if !has_gnu_tools() {
        return;
    }
    let main = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        extern char **environ;
        int host(void) { return 40; }
        int main(void) {
            void *library = dlopen("./libnew.so", RTLD_LAZY);
            int (*new)(void) = dlsym(library, "value"), (*old)(void) = dlvsym(library, "value", "V1");
            printf("%d %d %d %d", old(), new(), !dlsym(library, "old_value"), environ != 0);
        }"#;
    let library = r#"int host(void);
        static _Thread_local int two = 2;
        int old_value(void) { return 1; }
        int new_value(void) { return host() + two++; }
        __asm__(".symver old_value, value@V1\n.symver new_value, value@@V2");"#;
    let folder = Folder::with(&[
        ("main.c", main),
        ("new.c", library),
        (
            "new.map",
            "V1 { global: value; local: *; };\nV2 { value; } V1;",
        ),
        (
            "user.c",
            "int value(void);\nint host(void) { return 0; }\nint main(void) { __builtin_printf(\"%d\", value()); }",
        ),
    ]);
    folder.build(&[
        "sys-cc -fPIC -shared new.c -Wl,--version-script=new.map -o libnew.so",
        "sys-cc -rdynamic main.c -ldl",
    ]);
    assert_eq!(folder.output_with_glibc("a.out"), "1 42 1 1");
    for linker in ["gnu-gcc", "sys-cc"] {
        folder.build(&[&format!("{linker} user.c -L. -lnew -Wl,-rpath,$ORIGIN")]);
        assert_eq!(folder.output_with_glibc("a.out"), "2");
        assert_has(
            &folder.callpipe("show a.out").success(),
            &["value@V2", "printf@GLIBC_"],
        );
    }
}

#[test]
fn a_sysroot_and_the_programs_own_files_can_only_be_read() {
    if !has_gnu_tools() {
        return;
    }
    let source = r#"#include <errno.h>
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include <unistd.h>
        int main(int count, char **words) {
            for (int index = 1; index < count; index++) {
                int file = open(words[index], O_RDONLY);
                int changes = (open(words[index], O_RDWR) >= 0) + (open(words[index], O_TRUNC) >= 0) + !fchmod(file, 0)
                    + !futimens(file, 0) + !link(words[index], "mine") + !unlink(words[index]);
                printf("%d%d ", file >= 0, changes);
            }
            printf("%d", mkdir("/new", 0777) && errno == EROFS);
        }"#;
    let folder = Folder::with(&[
        ("a.c", source),
        ("root/include/stdio.h", "text"),
        ("root/lib/keep", ""),
        ("work/keep", ""),
    ]);
    for name in ["libc.so.6", "ld-linux-riscv64-lp64d.so.1"] {
        fs::copy(
            format!("{SYSROOT}/lib/{name}"),
            folder.path(&format!("root/lib/{name}")),
        )
        .unwrap();
    }
    folder.build(&["sys-cc a.c"]);
    let mut command = support::callpipe();
    command.args(
        "run fast ../a.out --sysroot ../root -- /include/stdio.h ../a.out ../a.c /etc/passwd"
            .split(' '),
    );
    assert_eq!(
        run(command.current_dir(folder.path("work"))).success(),
        "10 10 00 00 1"
    );
    assert_eq!(folder.read("root/include/stdio.h"), "text");
}

#[test]
fn a_program_can_write_to_itself_through_a_pipe() {
    if !has_gnu_tools() {
        return;
    }
    let source = r#"#include <fcntl.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            int ends[2];
            char text[4] = "";
            pipe(ends);
            fcntl(ends[0], F_SETFL, O_NONBLOCK);
            printf("%ld ", read(ends[0], text, 3));
            write(ends[1], "hi", 2);
            close(ends[1]);
            read(ends[0], text, 3);
            printf("%s %ld", text, read(ends[0], text, 3));
        }"#;
    let folder = Folder::with(&[("a.c", source)]);
    folder.build(&["sys-cc a.c"]);
    assert_eq!(folder.output_with_glibc("a.out"), "-1 hi 0");
}

#[test]
fn unwinding_and_debugging_information_survive_the_link() {
    if !has_gnu_tools() {
        return;
    }
    let source = "#include <stdio.h>\n#include <unwind.h>\nint frames;\n\
        int unused(int x) { return puts(\"gone\") + x; }\n\
        static _Unwind_Reason_Code count(struct _Unwind_Context *c, void *p) { frames++; return 0; }\n\
        __attribute__((noinline)) int dive(int depth) { return depth ? dive(depth - 1) + getchar() : _Unwind_Backtrace(count, 0); }\n\
        int main(void) { dive(0); int first = frames; dive(5); printf(\"%d\", frames - 2 * first); }";
    let folder = Folder::with(&[("a.c", source)]);
    for (dwarf, linking) in [(5, "-pie"), (4, "-static")] {
        folder.build(&[
            &format!("gnu-gcc -O1 -gdwarf-{dwarf} -funwind-tables -ffunction-sections -c a.c"),
            &format!("sys-cc {linking} a.o"),
            "gnu-readelf --debug-dump=info,line,frames,Ranges a.out",
        ]);
        assert_eq!(folder.output_with_glibc("a.out"), "5");
        let symbols = folder.tool("gnu-nm a.out").success();
        assert!(!symbols.contains(" unused"));
        let dive = symbols
            .lines()
            .find_map(|line| line.strip_suffix(" T dive"))
            .unwrap();
        assert_has(
            &folder.tool(&format!("gnu-addr2line -f {dive}")).success(),
            &["dive", "a.c:6"],
        );
    }
}

#[cfg(unix)]
#[test]
fn make_and_cmake_build_a_project_with_both_kinds_of_library() {
    let expected = EXPECTED.replace("library stops", "metres\nlibrary stops");
    for (system, has_sysroot) in [
        ("make", false),
        ("make", true),
        ("cmake", false),
        ("cmake", true),
    ] {
        if peer(system).is_none() || has_sysroot && !has_gnu_tools() {
            continue;
        }
        let folder = project(&[]);
        for link in ["callpipe-cc", "callpipe-ar", "callpipe-ranlib"] {
            std::os::unix::fs::symlink(support::callpipe().get_program(), folder.path(link))
                .unwrap();
        }
        let [cc, ar, ranlib] = ["cc", "ar", "ranlib"]
            .map(|tool| format!("{}-{tool}", folder.path("callpipe").display()));
        let program = if system == "make" {
            let sysroot = if has_sysroot {
                format!("SYSROOT=--sysroot={SYSROOT}")
            } else {
                String::new()
            };
            folder.build(&[&format!("make -j2 CC={cc} AR={ar} {sysroot}")]);
            "program"
        } else {
            let sysroot = if has_sysroot {
                format!("-DCMAKE_SYSROOT={SYSROOT}")
            } else {
                String::new()
            };
            folder.build(&[
                &format!("cmake -B build -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER={cc} -DCMAKE_AR={ar} -DCMAKE_RANLIB={ranlib} {sysroot}"),
                "cmake --build build -j2",
            ]);
            "build/program"
        };
        let output = match has_sysroot {
            true => folder.output_with_glibc(program),
            false => folder.callpipe(&format!("run fast {program}")).success(),
        };
        assert_eq!(output, expected, "{system}");
    }
}

#[test]
fn damaged_files_get_an_error_and_never_a_crash() {
    let folder = project(&[]);
    folder.build(&[
        "cc -O2 -fPIC -c shapes.c main.c",
        "ar rc good.a main.o",
        "cc -shared shapes.o -o libshapes.so",
        "cc main.o libshapes.so -Wl,-rpath,. -o program",
    ]);
    let mut random = fastrand::Rng::with_seed(4);
    let rounds = std::env::var("CALLPIPE_SEEDS").map_or(25, |count| count.parse().unwrap());
    let mut refusals = 0;
    for (name, commands) in [
        ("shapes.o", &["cc -shared shapes.o", "show shapes.o"][..]),
        (
            "good.a",
            &["cc -Wl,-u,main good.a libshapes.so", "ar t good.a"],
        ),
        (
            "libshapes.so",
            &[
                "cc main.o libshapes.so",
                "run fast program --emit process",
                "show libshapes.so",
            ],
        ),
        (
            "program",
            &["run fast program --emit process", "show program"],
        ),
    ] {
        let good = fs::read(folder.path(name)).unwrap();
        for round in 0..rounds {
            let mut bytes = good.clone();
            // Padding and code say nothing about the structure, so the changes go next to other bytes.
            let places: Vec<_> = (0..bytes.len() - 8)
                .filter(|&place| bytes[place] != 0)
                .collect();
            for _ in 0..random.usize(1..8) {
                let (value, place) = (
                    random.u8(..),
                    places[random.usize(..places.len())] + random.usize(..8),
                );
                bytes[place] = [value, 0, 0xff, bytes[place] ^ 1][random.usize(..4)];
            }
            if round % 10 == 0 {
                bytes.truncate(random.usize(..bytes.len()));
            }
            fs::write(folder.path(name), bytes).unwrap();
            for command in commands {
                let Ran { status, errors, .. } = folder.callpipe(command);
                let is_clean = status == 0 || matches!(status, 1 | 2) && errors.contains("error");
                assert!(
                    is_clean && !errors.contains("panicked"),
                    "{command}, round {round}: {status}\n{errors}"
                );
                refusals += usize::from(status != 0);
            }
        }
        fs::write(folder.path(name), good).unwrap();
    }
    assert!(refusals >= rounds);
}

#[test]
fn interrupted_and_concurrent_links_leave_a_whole_file() {
    let folder = project(&[]);
    let line = "cc -O2 -fPIC -shared shapes.c -o libshapes.so";
    let start = || {
        support::callpipe()
            .args(line.split(' '))
            .current_dir(folder.path(""))
            .spawn()
            .unwrap()
    };
    folder.build(&[line]);
    let started = std::time::Instant::now();
    folder.build(&[line]);
    let (duration, good) = (
        started.elapsed(),
        fs::read(folder.path("libshapes.so")).unwrap(),
    );
    for tenths in 0..12 {
        let (mut killed, mut rival) = (start(), start());
        std::thread::sleep(duration * tenths / 8);
        killed.kill().unwrap();
        killed.wait().unwrap();
        while rival.try_wait().unwrap().is_none() {
            assert!(fs::read(folder.path("libshapes.so")).unwrap() == good);
        }
        assert!(rival.wait().unwrap().success());
    }
    assert_eq!(
        folder.callpipe("run full main.c libshapes.so").success(),
        EXPECTED
    );
}
