//! `-flto`, and the pipeline `whole`.

use std::process::Command;

use callpipe_core::testing::peer;

use crate::host::IS_X86_HOST;
use crate::support::GCC;
use crate::{Folder, run};

const FILES: &[(&str, &str)] = &[
    (
        "main.c",
        "int twice(int), plain(int), from_assembly(void); extern int scale;
         __attribute__((weak)) int replaced(void) { return 100; }
         int for_plain(int x) { return x + 1; }
         int for_assembly(void) { return 4; }
         int main(void) { return twice(scale) + plain(1) + from_assembly() + replaced(); }",
    ),
    (
        "twice.c",
        "int scale = 3; static int n;
         __attribute__((constructor)) static void first(void) { n = 2; }
         int twice(int x) { return n * x; }",
    ),
    (
        "unneeded.c",
        "#include <stdlib.h>\n__attribute__((constructor)) void unneeded(void) { exit(1); }",
    ),
    (
        "plain.c",
        "int for_plain(int); int plain(int x) { return for_plain(x); } int replaced(void) { return 8; }",
    ),
    (
        "part.s",
        ".globl from_assembly\nfrom_assembly: tail for_assembly\n",
    ),
];

const STATUS: i32 = 2 * 3 + 2 + 4 + 8;

/// Whether the symbols of `a.out` have that name. Only a link with `-g` could have it elsewhere.
fn has_symbol(folder: &Folder, name: &str) -> bool {
    let (bytes, name) = (
        std::fs::read(folder.path("a.out")).unwrap(),
        format!("\0{name}\0"),
    );
    bytes.windows(name.len()).any(|it| it == name.as_bytes())
}

/// Links quietly, and gives the program's exit status.
fn status_of(folder: &Folder, arguments: &str) -> i32 {
    let ran = folder.callpipe(&format!("cc {arguments}"));
    assert_eq!((ran.status, &*ran.errors), (0, ""), "{arguments}");
    folder.callpipe("run fast a.out").status
}

fn with_objects(options: &str) -> Folder {
    let folder = Folder::with(FILES);
    for command in [
        &format!("cc -O2 -flto {options} -c main.c twice.c unneeded.c"),
        "cc -O2 -c plain.c part.s",
        "ar rc libparts.a unneeded.o twice.o plain.o",
    ] {
        folder.callpipe(command).success();
    }
    folder
}

#[test]
fn objects_and_archives_are_optimised_together_beside_ordinary_code() {
    let folder = with_objects("");
    for (arguments, has_twice) in [
        ("main.o part.o -L. -lparts", false),
        ("-O2 -flto main.c twice.c plain.o part.s", false),
        ("main.o part.o libparts.a -fno-lto", true),
        ("main.o part.o libparts.a -u twice", true),
        (
            "main.o part.o libparts.a -pie -rdynamic -fno-lto -flto",
            true,
        ),
    ] {
        if arguments.contains("-pie") {
            folder.callpipe("cc -O2 -flto -fPIE -c main.c").success();
            (folder.callpipe("cc -O2 -flto -fPIE -c twice.c")).success();
            folder.callpipe("ar r libparts.a twice.o").success();
        }
        assert_eq!(status_of(&folder, arguments), STATUS, "{arguments}");
        assert_eq!(has_symbol(&folder, "twice"), has_twice, "{arguments}");
        assert!(!has_symbol(&folder, ".callpipe.ir"));
    }
}

#[test]
fn other_linkers_use_the_ordinary_code() {
    let (folder, Some(gcc)) = (with_objects(""), peer(GCC)) else {
        return;
    };
    let arguments = ["-static", "main.o", "part.o", "libparts.a"];
    run(Command::new(gcc)
        .args(arguments)
        .current_dir(folder.path("")))
    .success();
    assert_eq!(folder.callpipe("run fast a.out").status, STATUS);
    assert!(!has_symbol(&folder, ".callpipe.ir"));
}

#[test]
fn whole_keeps_what_other_inputs_use() {
    let folder = with_objects("-fno-lto");
    for others in ["plain.o part.s", "part.o -L. -lparts"] {
        let command = format!("run whole main.c twice.c {others} --verify-each");
        assert_eq!(folder.callpipe(&command).status, STATUS);
        (folder.callpipe(&format!("{command} --until link -o a.out"))).success();
        // The archive has another `twice`, and which members are needed is not known yet.
        assert_eq!(has_symbol(&folder, "twice"), others.contains("-l"));
    }
    // An object may be linked with anything.
    (folder.callpipe("run whole main.c twice.c --until asm-pass2 -o both.o")).success();
    assert_eq!(status_of(&folder, "both.o plain.o part.o"), STATUS);
}

#[test]
fn the_c_library_still_sees_the_programs_own_functions() {
    let source = "#include <string.h>\nstatic char pool[9];
        void *malloc(size_t size) { return pool; }
        int main(void) { char *volatile copy = strdup(\"a\"); return copy == pool; }";
    let folder = Folder::with(&[("a.c", source)]);
    assert_eq!(folder.callpipe("run whole a.c").status, 1);
    assert_eq!(status_of(&folder, "-O2 -flto a.c"), 1);
}

#[test]
fn the_first_weak_definition_still_wins() {
    let weak = |value| format!("__attribute__((weak)) int f(void) {{ return {value}; }}");
    let main = "int f(void); int main(void) { return f(); }";
    let folder = Folder::with(&[("main.c", main), ("a.c", &weak(1)), ("b.c", &weak(2))]);
    folder.callpipe("cc -O2 -flto -c main.c b.c").success();
    folder.callpipe("cc -O2 -c a.c").success();
    assert_eq!(status_of(&folder, "main.o a.o b.o"), 1);
    assert_eq!(status_of(&folder, "main.o b.o a.o"), 2);
}

#[test]
fn a_shared_library_keeps_its_exports() {
    let folder = Folder::with(&[
        (
            "api.c",
            "int helper(void); int api(void) { return helper(); }",
        ),
        (
            "helper.c",
            "__attribute__((visibility(\"hidden\"))) int helper(void) { return 7; }",
        ),
        ("main.c", "int api(void); int main(void) { return api(); }"),
    ]);
    (folder.callpipe("cc -O2 -flto -fPIC -shared api.c helper.c")).success();
    assert!(has_symbol(&folder, "api") && !has_symbol(&folder, "helper"));
    std::fs::rename(folder.path("a.out"), folder.path("libapi.so")).unwrap();
    assert_eq!(
        status_of(&folder, "-O2 -flto main.c -L. -lapi -Wl,-rpath,$ORIGIN"),
        7
    );
}

#[test]
fn each_file_keeps_its_options_and_its_lines() {
    let crash = "int crash(int *p) {\n  char buffer[32] = {*p};\n  return ((volatile char *)buffer)[*p];\n}";
    let main = "int crash(int *); int *volatile p;\nint main(void) { return crash(p); }";
    let folder = Folder::with(&[("crash.c", crash), ("main.c", main)]);
    (folder.callpipe("cc -O2 -flto -g -c crash.c main.c")).success();
    std::fs::rename(folder.path("crash.c"), folder.path("moved.c")).unwrap();
    folder.callpipe("cc main.o crash.o").success();
    (folder.callpipe("run fast a.out")).fails(139, &["crash.c:2"]);
    if IS_X86_HOST {
        (folder.callpipe("cc -m64 -O2 -flto -c main.c")).success();
        (folder.callpipe("cc -m64 -O2 -flto -c moved.c -fstack-protector-all")).success();
        folder.callpipe("cc -m64 main.o moved.o").success();
        assert!(has_symbol(&folder, "__stack_chk_fail"));
    }
}

#[test]
fn what_cannot_be_optimised_is_linked_as_it_is() {
    let folder = with_objects("");
    let link = |options: &str, warning| {
        (folder.callpipe(&format!("cc main.o part.o libparts.a {options}"))).fails(0, &[warning]);
        assert_eq!(folder.callpipe("run fast a.out").status, STATUS);
    };
    link("-Wl,--wrap=other", "`--wrap`");
    let good = std::fs::read(folder.path("main.o")).unwrap();
    let label = good.windows(9).position(|it| it == b"\"exports\"").unwrap();
    let module = label + good[label..].iter().position(|&it| it == 0).unwrap();
    for (place, warning) in [(label + 14, "does not fit"), (module + 40, "damaged")] {
        let mut damaged = good.clone();
        damaged[place] ^= 1;
        std::fs::write(folder.path("main.o"), damaged).unwrap();
        link("", warning);
    }
}
