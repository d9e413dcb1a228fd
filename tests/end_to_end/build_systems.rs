//! What real projects ask of `cc`, beyond compiling ordinary C.

use std::fs;

use serde_json::Value;

use crate::{Folder, assert_has, run, support};

#[test]
fn a_whole_build_takes_a_pipeline_and_gathers_its_statistics() {
    let folder = Folder::with(&[
        (
            "mine.toml",
            "extends = \"full\"\n[rules.long-way]\nrewrites = [{ from = \"(xor x 77)\", to = \"(sub (or x 77) (and x 77))\" }]\n\
                       [[edit]]\nafter = \"ssa\"\ninsert = [\"long-way\"]\n",
        ),
        ("a.c", "int f(int); int main(void) { return f(5); }"),
        ("b.c", "int f(int x) { return x ^ 77; }"),
    ]);
    for arguments in ["-c a.c", "-c b.c", "a.o b.o"] {
        let mut command = support::callpipe();
        command
            .arg("cc")
            .args(arguments.split(' '))
            .current_dir(folder.path(""));
        run(command
            .env("CALLPIPE_PIPELINE", "mine.toml")
            .env("CALLPIPE_STATS", "all.json"))
        .success();
    }
    assert_eq!(folder.callpipe("run fast a.out").status, 72);
    folder
        .callpipe("cc --pipeline mine.toml --stats all.json -c b.c")
        .success();
    let sums: Value = serde_json::from_str(&folder.read("all.json")).unwrap();
    let counters = sums["passes"]["long-way"]["counters"].as_object().unwrap();
    assert_eq!(
        (&sums["runs"], counters.values().next()),
        (&4.into(), Some(&2.into()))
    );

    folder
        .callpipe("cc --stats a.c -c b.c")
        .fails(1, &["holds something else"]);
    assert!(folder.read("a.c").starts_with("int f"));
}

#[test]
fn meson_libtool_and_zlib_find_the_words_that_they_look_for() {
    let folder = Folder::with(&[]);
    let says = |arguments| folder.callpipe(arguments).success();
    assert_has(
        &says("cc --version"),
        &["callpipe", "Free Software Foundation"],
    );
    assert_has(&folder.callpipe("cc -v").errors, &["gcc"]);
    assert_has(&says("cc -Wl,--version"), &["GNU"]);
    assert_has(&says("ar -h"), &["[D]", "[T]", "@<"]);
    assert_eq!(says("cc -m64 -print-multiarch"), "x86_64-linux-gnu\n");
}

#[test]
fn the_preprocessor_does_what_generators_count_on() {
    let folder = Folder::with(&[
        ("d/a.h", "angled\n"),
        ("quoted/d/a.h", "quoted\n"),
        (
            "name.c",
            "#define DIR d/\n#define F a.h\n#define N < DIR F >\n#include N\n#include \"d/a.h\"\n",
        ),
        (
            "indent.c",
            "#define USE(...) __VA_ARGS__\nUSE(first)\n  USE(second)\n",
        ),
    ]);
    let text = |arguments| folder.callpipe(&format!("cc -E -P {arguments}")).success();
    assert_eq!(text("-I. -iquote quoted -x c name.c"), "angled\nangled\n");
    fs::write(folder.path("other.c"), "#include <a.h>\n#include \"a.h\"\n").unwrap();
    assert_eq!(text("-Id -iquote quoted/d other.c"), "angled\nquoted\n");
    assert_eq!(text("indent.c"), "first\n  second\n");
}

#[test]
fn embed_gives_a_files_bytes_unchanged() {
    let program = "#include <stdio.h>
        #define TWO 1 + 1
        const unsigned char all[] = {
        #embed \"data\"
        }, some[] = {
        #embed \"data\" limit(TWO) prefix(7,) __suffix__(, 8)
        }, none[] = {
        #embed \"data\" limit(0) prefix(7,) if_empty(9)
        };
        #if __has_embed(\"data\") != __STDC_EMBED_FOUND__ || __has_embed(\"data\" limit(0)) != __STDC_EMBED_EMPTY__
        #error
        #elif __has_embed(\"gone\") || __has_embed(\"data\" vendor::thing(1))
        #error
        #endif
        #define SHOW(a) for (int i = 0; i < sizeof a; i++) printf(\"%d \", a[i]);
        int main(void) { SHOW(all) SHOW(some) SHOW(none) }";
    let folder = Folder::with(&[("a.c", program), ("b.c", "#embed \"gone\"\n")]);
    fs::write(folder.path("data"), [0xff, 0xfe, b'\r', 0]).unwrap();
    assert_eq!(
        folder.callpipe("run fast a.c").success(),
        "255 254 13 0 7 255 254 8 9 "
    );
    folder
        .callpipe("run fast b.c")
        .fails(1, &["cannot find the file to embed", "b.c:1:"]);
}

#[test]
fn dead_code_does_not_keep_an_inline_function() {
    let program = "void missing(void);
        static inline int helper(void) { missing(); return 0; }
        static inline int two(void) { return 2; }
        const char letters[] = {\"ab\"[1], \"ab\"[2], L\"\\1\"[0]};
        int main(void) {
            if (0) helper();
            if (1) {} else helper();
            int n = (0 && helper()) + (1 ? 1 : helper());
            goto inside;
            if (0) { inside: n += two(); }
            return n + letters[0] + letters[1] + letters[2];
        }";
    let folder = Folder::with(&[("a.c", program)]);
    folder.callpipe("cc -g a.c -Wl,--no-gc-sections").success();
    assert_eq!(folder.callpipe("run fast a.out").status, 102);
}

#[test]
fn a_kernels_instructions_assemble() {
    let lines = "sfence.vma\nsfence.vma a0\nsfence.vma a0, a1\ncsrr a0, stimecmp\ncsrw menvcfg, a0\n\
                 csrw pmpaddr63, a0\ncsrr a0, hpmcounter31\n";
    let folder = Folder::with(&[("a.s", lines)]);
    folder.callpipe("as a.s -o a.o").success();
    let words = [
        "12000073", "12050073", "12b50073", "14d02573", "30a51073", "3ef51073", "c1f02573",
    ];
    let text = folder.callpipe("objdump -d a.o").success();
    assert_has(&text, &words);
    assert_has(&text, &["sfence.vma", "pmpaddr63"]);
}
