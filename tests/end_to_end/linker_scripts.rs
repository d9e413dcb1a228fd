//! Linker scripts, partial links and thin archives.

use std::fs;
use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, assert_has, run};

const FIRMWARE: &str = "
.section vectors
.globl reset
reset: call work
.text
.globl work
work: lla a0, value
    lla a1, buffer
    lla a2, stack_top
    ret
.section .table.b, \"a\"
second: .word 2
.section .table.a, \"a\"
first: .word 1
.data
.balign 8
value: .dword 7
.bss
.balign 16
buffer: .zero 100
.section .junk, \"a\"
junk: .word 9
";

const SCRIPT: &str = "/* Code in ROM; data is copied from there to RAM. */
OUTPUT_ARCH(\"riscv\")
ENTRY(reset)
MEMORY { rom (rx) : ORIGIN = 0x20000000, LENGTH = 64K
         ram (w!x) : org = 0x80000000, len = 1M }
stack_size = DEFINED(stack_size) ? stack_size : 1 << 10;
SECTIONS {
  .text : { KEEP(*(vectors)) . = 0x40; *(.text .text.*) . = ALIGN(64); } > rom =0x01020304
  .table : ALIGN(16) { table = .; *(SORT(.table.*)) LONG(SIZEOF(.data)) BYTE(-1) table_end = .; } > rom
  .data : { data_start = .; *(.data*) data_end = .; } > ram AT> rom
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { *(.bss COMMON) . += stack_size; PROVIDE(stack_top = .); PROVIDE(unused = .); } > ram
  ram_end = ORIGIN(ram) + LENGTH(ram);
  ASSERT(table_end - table == 13, \"the table has changed\")
  /DISCARD/ : { *(.junk) }
}
";

fn firmware() -> Folder {
    let folder = Folder::with(&[("a.s", FIRMWARE), ("a.ld", SCRIPT)]);
    folder.callpipe("as -mno-relax a.s -o a.o").success();
    folder
}

#[test]
fn a_script_places_things_where_gnu_ld_does() {
    let folder = firmware();
    let arguments = "--defsym stack_size=512 -T a.ld a.o -o";
    let results = |name: &str| {
        folder
            .callpipe(&format!("objcopy -O binary {name} image"))
            .success();
        let symbols = folder.callpipe(&format!("nm {name}")).success();
        // The letters differ: here every symbol that a script defines is absolute.
        let symbols = symbols
            .lines()
            .map(|line| format!("{} {}\n", &line[..16], &line[19..]));
        (
            String::from_iter(symbols),
            fs::read(folder.path("image")).unwrap(),
        )
    };
    folder.callpipe(&format!("ld {arguments} ours")).success();
    let (symbols, image) = results("ours");
    assert_has(
        &symbols,
        &[
            "20000040 work",
            "20000080 first",
            "80000000 value",
            "80000274 stack_top",
        ],
    );
    assert!(
        !symbols.contains("unused") && !symbols.contains("junk"),
        "{symbols}"
    );
    assert_eq!(image[8..12], [1, 2, 3, 4]);
    assert_eq!(
        image[0x80..0x8d],
        [1, 0, 0, 0, 2, 0, 0, 0, 8, 0, 0, 0, 0xff]
    );
    if let Some(gnu) = peer("riscv64-linux-gnu-ld") {
        let mut command = Command::new(gnu);
        command.args(arguments.split(' ')).arg("theirs");
        run(command.current_dir(folder.path(""))).success();
        assert_eq!((symbols, image), results("theirs"));
    }
}

#[test]
fn a_c_program_runs_under_a_script_that_names_little() {
    let program = "#include <stdio.h>
        __attribute__((section(\"plugins\"), used)) static const int plugin = 5;
        extern const int plugins_start[], plugins_end[];
        _Thread_local int own = 3;
        int started;
        __attribute__((constructor)) static void start(void) { started = 1; }
        int main(void) { printf(\"%d %d %d %d\", (int)(plugins_end - plugins_start), *plugins_start, own, started); }";
    let script = "SECTIONS { . = 0x200000 + SIZEOF_HEADERS; .text : { *(.text*) }
        .rodata : { *(.rodata*) . = ALIGN(4); plugins_start = .; *(plugins) plugins_end = .; }
        . = ALIGN(CONSTANT(MAXPAGESIZE)); .tdata : { *(.tdata*) } .data : { *(.data*) } }";
    let folder = Folder::with(&[("a.c", program), ("a.ld", script)]);
    for options in ["-O2", "-O0 --target riscv32"] {
        folder
            .callpipe(&format!("cc {options} a.c -T a.ld"))
            .success();
        let target = options.split_once(' ').map_or("", |it| it.1);
        assert_eq!(
            folder
                .callpipe(&format!("run fast a.out {target}"))
                .success(),
            "1 5 3 1"
        );
    }
}

#[test]
fn a_wrong_script_is_refused_at_its_place() {
    let folder = firmware();
    let sections = |text: &str| format!("stack_top = 0x100;\nSECTIONS {{ {text} }}");
    for (script, phrase) in [
        (
            SCRIPT.replace("1M", "100"),
            "overflows the region `ram` by 1040 bytes",
        ),
        (SCRIPT.replace("== 13", "== 12"), "the table has changed"),
        (SCRIPT.replace("0x40", "4"), "moves `.` backwards"),
        (
            SCRIPT.replace("> ram AT", "> flash AT"),
            "no memory region `flash`",
        ),
        (
            SCRIPT.replace("MEMORY", "PHDRS"),
            "`PHDRS` is not supported",
        ),
        (
            sections(".text : { *(.text) } x = 1 / 0;"),
            "divides by zero",
        ),
        (sections("x = nowhere;"), "no symbol `nowhere`"),
        (sections("work = 1;"), "an object defines `work` too"),
        (
            sections(&format!("x = {}1;", "(".repeat(9000))),
            "limited to 500",
        ),
    ] {
        fs::write(folder.path("b.ld"), script).unwrap();
        folder
            .callpipe("ld -T b.ld a.o")
            .fails(1, &[phrase, "b.ld:"]);
    }
    for (script, phrase) in [
        (".text 0 : { *(.text) } .data 8 : { *(.data) }", "overlap"),
        (".text : { *(.text) . += SIZEOF(.text); }", "never settle"),
        (".text : { *(.text) . += 1 << 40; }", "limited to 1 GiB"),
    ] {
        fs::write(folder.path("b.ld"), sections(script)).unwrap();
        folder.callpipe("ld -T b.ld a.o").fails(1, &[phrase]);
    }
    assert!(!folder.path("a.out").exists());
}

#[test]
fn partial_links_and_thin_archives_link_again() {
    let folder = Folder::with(&[
        ("a.c", "static int n = 1; __attribute__((weak)) int pick(void) { return 0; } int b(void), c(void);
                 int main(void) { return n + pick() + b() + c(); }"),
        ("b.c", "static int n = 20; int pick(void) { return 2; } int b(void) { return n; }"),
        ("c.c", "int c(void) { return 100; }"),
        ("out/.keep", ""),
    ]);
    for arguments in [
        "cc -g -O1 -c a.c b.c c.c",
        "cc -r a.o b.o -o ab.o",
        "ar rcT inner.a c.o",
        "ar rcT out/libc2.a inner.a",
        "cc ab.o out/libc2.a",
    ] {
        folder.callpipe(arguments).success();
    }
    assert_eq!(folder.callpipe("nm -u ab.o").success().trim(), "U c");
    assert_eq!(
        folder.callpipe("ar t out/libc2.a").success(),
        "out/../c.o\n"
    );
    assert_eq!(folder.callpipe("run fast a.out").status, 123);
    if let Some(gcc) = peer("riscv64-linux-gnu-gcc") {
        let arguments = ["-static", "ab.o", "out/libc2.a"];
        run(Command::new(gcc)
            .args(arguments)
            .current_dir(folder.path("")))
        .success();
        assert_eq!(folder.callpipe("run fast a.out").status, 123);
    }
    fs::remove_file(folder.path("c.o")).unwrap();
    folder
        .callpipe("cc ab.o inner.a")
        .fails(1, &["its member `c.o`"]);
}
