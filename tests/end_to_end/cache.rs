//! The cache of users' objects, which must never change what a run does.

use std::fs;

use serde_json::Value;

use crate::{Folder, Ran};

const MAIN: &str = "#include \"value.h\"\nint main(void) { return VALUE; }\n";

/// Runs with a cache that starts empty, and says whether `parse` was skipped for every file.
fn run(folder: &Folder, arguments: &str) -> (Ran, bool) {
    let ran = crate::run(
        crate::support::callpipe()
            .args(["run", "--stats", "stats.json"])
            .args(arguments.split_whitespace())
            .env("CALLPIPE_CACHE", folder.path("cache"))
            .current_dir(folder.path("")),
    );
    let statistics: Value = serde_json::from_str(&folder.read("stats.json")).unwrap();
    let mut passes = statistics["passes"].as_array().unwrap().iter();
    let parse = passes.find(|pass| pass["name"] == "parse").unwrap();
    (ran, parse["cached"] == true)
}

#[test]
fn any_change_to_what_decides_an_object_is_a_miss() {
    let folder = Folder::with(&[
        ("main.c", MAIN),
        ("far/value.h", "#define VALUE 1\n"),
        ("near/other.h", ""),
    ]);
    let check = |options: &str, status, is_cached| {
        let (ran, was_cached) = run(&folder, &format!("full main.c -Inear -Ifar {options}"));
        assert_eq!((ran.status, was_cached), (status, is_cached), "{options}");
    };
    let write = |name, text: &str| fs::write(folder.path(name), text).unwrap();
    check("", 1, false);
    check("", 1, true);
    for options in [
        "--no-cache",
        "--verify-each",
        "--remarks",
        "-DX",
        "--skip inline",
        "--set lower.wrapv=true",
        "--march rv64g",
    ] {
        check(options, 1, false);
    }
    write("far/value.h", "#define VALUE 2\n");
    check("", 2, false);
    write("near/value.h", "#define VALUE 3\n");
    check("", 3, false);
    check("", 3, true);
    fs::remove_file(folder.path("near/value.h")).unwrap();
    check("", 2, false);
    write("main.c", &MAIN.replace("VALUE", "VALUE + 5"));
    check("", 7, false);
    write("far/value.h", "#define VALUE (__TIME__[2] - ':')\n");
    check("", 5, false);
    check("", 5, false);
}

#[test]
fn a_hit_gives_the_same_program_and_messages() {
    let folder = Folder::with(&[
        (
            "crash.h",
            "static int peek(volatile int *p) {\n  return *p;\n}\n",
        ),
        (
            "crash.c",
            "#include <stdio.h>\n#include \"crash.h\"\nint main(void) {\n  puts(\"hi\");\n  return peek(0);\n}\n",
        ),
        (
            "moved.c",
            "#line 70 \"grammar.y\"\nint main(void) { return *(volatile int *)0; }\n",
        ),
        (
            "macro.c",
            "#include <stdio.h>\n#define SHOW(x) printf(\"%s\", NULL, x)\nint main(void) {\n  SHOW(1);\n}\n",
        ),
        ("warns.c", "#warning careful\nint main(void) {}\n"),
    ]);
    for (arguments, phrase, is_cached) in [
        ("fast crash.c", "crash.h:2:", true),
        ("fast moved.c", "grammar.y:70:", false),
        ("fast warns.c", "careful", true),
        ("checked macro.c", "expanded from the macro `SHOW`", true),
        ("full crash.c --emit link", "main", true),
    ] {
        let [(cold, _), (warm, was_cached)] = [(); 2].map(|()| run(&folder, arguments));
        assert_eq!(
            (warm.status, &warm.output, &warm.errors),
            (cold.status, &cold.output, &cold.errors)
        );
        assert_eq!(was_cached, is_cached, "{arguments}");
        assert!((warm.output + &warm.errors).contains(phrase), "{arguments}");
    }
    run(&folder, "full crash.c --until link -o warm");
    run(&folder, "full crash.c --until link -o cold --no-cache");
    assert!(fs::read(folder.path("warm")).unwrap() == fs::read(folder.path("cold")).unwrap());
}

#[test]
fn a_hit_gives_the_same_rule_for_make() {
    let folder = Folder::with(&[
        ("main.c", MAIN),
        ("value.h", "#include \"old.h\"\n"),
        ("old.h", "#define VALUE 1\n"),
    ]);
    let rule = || {
        folder.callpipe("cc -c -MD main.c").success();
        folder.read("main.d")
    };
    assert_eq!(
        [rule(), rule()],
        ["main.o: main.c \\\n value.h \\\n old.h\n"; 2]
    );
    fs::write(folder.path("value.h"), "#define VALUE 2\n").unwrap();
    assert_eq!(rule(), "main.o: main.c \\\n value.h\n");
}
