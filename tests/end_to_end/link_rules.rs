//! The rules of GNU ld that programs count on without knowing it. Each value is what GNU ld gives.

use crate::{Folder, assert_has};

/// What the program that `cc` makes of these arguments prints.
#[track_caller]
fn output_of(folder: &Folder, arguments: &str) -> String {
    folder.callpipe(&format!("cc {arguments}")).success();
    folder.callpipe("run fast a.out").success()
}

#[test]
fn a_common_symbol_gives_way_to_a_variable_of_a_library() {
    let main = r#"
        int printf(const char *, ...), level, function, weak;
        int main(void) { printf("%d %d %d", level, function, weak); }"#;
    let folder = Folder::with(&[
        ("main.c", main),
        ("common.c", "int level;"),
        ("level.c", "int level = 3;"),
        ("function.c", "int function(void) { return 1; }"),
        ("weak.c", "__attribute__((weak)) int weak = 4;"),
        ("own.c", "int opterr; int main(void) { return opterr; }"),
        ("never.c", "__attribute__((nocommon)) int level;"),
    ]);
    for command in [
        "cc -fcommon -c main.c common.c level.c function.c weak.c never.c",
        "ar rcs all.a common.o function.o weak.o level.o",
        "cc -fPIC -shared level.c function.c weak.c -o all.so",
    ] {
        folder.callpipe(command).success();
    }
    assert_eq!(output_of(&folder, "main.o all.a"), "3 0 0");
    assert_eq!(output_of(&folder, "main.o ./all.so"), "3 0 0");
    folder.callpipe("cc -fcommon own.c").success();
    assert_eq!(folder.callpipe("run fast a.out").status, 1);
    folder
        .callpipe("cc main.o never.o level.o")
        .fails(1, &["`level` is defined twice"]);
}

#[test]
fn the_old_lists_of_constructors_run_in_their_own_order() {
    let source = r#"
        int putchar(int);
        #define SAY(name) static void name(void) { putchar(*#name); }
        SAY(a) SAY(b) SAY(c) SAY(d) SAY(e) SAY(x) SAY(y)
        #define LIST(name, in) static void (*name[])(void) __attribute__((used, section(in), aligned(8)))
        LIST(plain, ".ctors") = {e, d};
        LIST(third, ".ctors.65235") = {c};
        LIST(second, ".init_array.00200") = {b};
        LIST(first, ".ctors.65434") = {a};
        LIST(last, ".dtors") = {x, y};
        int main(void) { putchar('-'); }"#;
    let folder = Folder::with(&[("a.c", source)]);
    assert_eq!(output_of(&folder, "a.c"), "abcde-xy");
    assert_eq!(output_of(&folder, "-O2 -fPIE -pie a.c"), "abcde-xy");
}

#[test]
fn a_section_of_any_name_keeps_its_kind() {
    let source = r#"
        int printf(const char *, ...);
        int table[2] __attribute__((section("command_array"))) = {1, 2};
        _Thread_local int own __attribute__((section("per_thread"))) = 5;
        int main(void) { *(volatile int *)table = 7; printf("%d %d", table[0], own); }"#;
    let folder = Folder::with(&[("a.c", source)]);
    assert_eq!(output_of(&folder, "-fPIE -pie a.c"), "7 5");
}

#[test]
fn what_is_retained_stays_and_what_has_its_own_section_can_go() {
    let source = r#"
        __attribute__((used, retain)) static const char stamp[] = "kept-stamp";
        __attribute__((retain)) void kept_function(void) {}
        void missing(void);
        int idle(int n) { missing(); switch (n) { case 1: case 3: case 4: case 6: case 9: return 2; } return 0; }
        void (*idle_pointer)(void) = missing;
        int count = 1;
        int main(void) { return --count; }"#;
    let folder = Folder::with(&[("a.c", source)]);
    folder
        .callpipe("cc a.c")
        .fails(1, &["`missing` is not defined"]);
    for level in ["-O0 -g0", "-O2 -g"] {
        output_of(
            &folder,
            &format!("{level} -ffunction-sections -fdata-sections a.c"),
        );
        let bytes = std::fs::read(folder.path("a.out")).unwrap();
        assert_has(
            &String::from_utf8_lossy(&bytes),
            &["kept-stamp", "kept_function"],
        );
    }
}

#[test]
fn main_can_be_wrapped() {
    let source = r#"
        int puts(const char *), __real_main(void);
        int __wrap_main(void) { puts("set-up"); return __real_main(); }
        int main(void) { puts("main"); }"#;
    let folder = Folder::with(&[("a.c", source)]);
    for options in ["", "-fPIE -pie"] {
        let arguments = format!("{options} a.c -Wl,--wrap=main");
        assert_eq!(output_of(&folder, &arguments), "set-up\nmain\n");
    }
}

#[test]
fn an_archive_that_is_linked_whole_twice_defines_its_symbols_twice() {
    let folder = Folder::with(&[("main.c", "int main(void) {}"), ("part.c", "int part = 1;")]);
    folder.callpipe("cc -c part.c").success();
    folder.callpipe("ar rcs part.a part.o").success();
    folder
        .callpipe("cc main.c -Wl,--whole-archive part.a -Wl,--no-whole-archive part.a")
        .success();
    folder
        .callpipe("cc main.c -Wl,--whole-archive part.a part.a")
        .fails(1, &["`part` is defined twice"]);
}

/// What `readelf` says of `a.out`, if it is installed.
fn readelf(folder: &Folder, option: &str) -> Option<String> {
    let mut command = std::process::Command::new(callpipe_core::testing::peer("readelf")?);
    Some(crate::run(command.args(["-W", option]).arg(folder.path("a.out"))).success())
}

#[test]
fn the_latest_version_whose_pattern_matches_gets_the_name() {
    let script = "ONE { global: shape_*; shape_3d_exact; local: *; };
        TWO { global: shape_3d_**; other_[^a]; } ONE;";
    let source = "int shape_area, shape_3d_volume, shape_3d_exact, other_a, other_b;";
    let folder = Folder::with(&[("a.c", source), ("a.map", script)]);
    folder
        .callpipe("cc -fPIC -shared a.c -Wl,--version-script=a.map")
        .success();
    let Some(symbols) = readelf(&folder, "--dyn-syms") else {
        return;
    };
    let wanted = [
        "shape_area@@ONE",
        "shape_3d_volume@@TWO",
        "shape_3d_exact@@ONE",
        "other_b@@TWO",
    ];
    assert_has(&symbols, &wanted);
    assert!(!symbols.contains("other_a"), "{symbols}");
}

#[test]
fn a_shared_object_has_its_entry_point_and_its_own_helpers() {
    let folder = Folder::with(&[
        (
            "a.c",
            "_Complex double go(_Complex double a, _Complex double b) { return a * b; }",
        ),
        (
            "b.c",
            "int puts(const char *); void say(void) { puts(\"\"); }",
        ),
    ]);
    for target in ["x86_64", "riscv64"] {
        let link =
            format!("cc --target {target} -fPIC -shared -nostdlib -Wl,--no-undefined a.c -lgcc");
        folder
            .callpipe(&format!("{link} b.c"))
            .fails(1, &["`puts` is not defined"]);
        folder
            .callpipe(&format!("{link} -Wl,-e,gone"))
            .fails(1, &["the entry point `gone`"]);
        folder.callpipe(&format!("{link} -Wl,-e,go")).success();
        let Some(symbols) = readelf(&folder, "--dyn-syms") else {
            return;
        };
        assert!(!symbols.contains("__muldc3"), "{symbols}");
        let line = symbols.lines().find(|line| line.ends_with(" go")).unwrap();
        let address = line
            .split_whitespace()
            .nth(1)
            .unwrap()
            .trim_start_matches('0');
        assert_has(
            &readelf(&folder, "-h").unwrap(),
            &[&format!(" 0x{address}\n")],
        );
    }
}
