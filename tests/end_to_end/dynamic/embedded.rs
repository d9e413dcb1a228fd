//! Programs and libraries that the pass `load` binds to the embedded C library.

use super::{EXPECTED, project};
use crate::{Folder, assert_has};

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
