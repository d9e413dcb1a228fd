//! `objdump`, `readelf`, `nm`, `size`, `objcopy` and `strip`, beside GNU's.

use std::fs;
use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, assert_has, run};

const PROGRAM: &str = "#include <stdio.h>
int count = 3, zeros[9];
static const char word[] = \"word\";
__attribute__((weak)) int twice(int n) {
    return 2 * n;
}
int main(void) { puts(word); return twice(count) + zeros[0]; }
";

fn built() -> Folder {
    let folder = Folder::with(&[("a.c", PROGRAM)]);
    for arguments in [
        "cc -g -c a.c",
        "cc -g a.c -o program",
        "cc -g -c a.c -o x86.o --target x86_64",
        "cc -g -c a.c -o small.o --target riscv32",
        "cc -fPIC -shared a.c -o liba.so",
        "ar rc liba.a a.o",
    ] {
        folder.callpipe(arguments).success();
    }
    folder
}

#[test]
fn tables_say_what_gnus_say() {
    let folder = built();
    let words = |text: String| Vec::from_iter(text.split_whitespace().map(String::from));
    for (tool, options) in [
        ("nm", ""),
        ("nm", "-nS --defined-only"),
        ("nm", "-gP"),
        ("size", "-t"),
        ("objdump", "-t"),
        ("objdump", "-s -j .rodata"),
        ("readelf", "-x .rodata"),
    ] {
        let Some(gnu) = peer(&format!("riscv64-linux-gnu-{tool}")) else {
            return;
        };
        for file in ["a.o", "small.o", "program"] {
            let mut command = Command::new(&gnu);
            command
                .args(options.split_whitespace())
                .arg(file)
                .env("LC_ALL", "C");
            let theirs = run(command.current_dir(folder.path(""))).success();
            let ours = folder
                .callpipe(&format!("{tool} {options} {file}"))
                .success();
            assert_eq!(words(ours), words(theirs), "{tool} {options} {file}");
        }
    }
}

#[test]
fn disassembly_names_callees_and_shows_the_source() {
    let folder = built();
    let dump = |arguments: &str| folder.callpipe(&format!("objdump {arguments}")).success();
    assert_has(
        &dump("-d x86.o"),
        &["<main>:", "<puts>", "<twice>", "<count>"],
    );
    assert_has(&dump("-dr a.o"), &["<puts>", "R_RISCV_CALL_PLT\tputs"]);
    assert_has(&dump("-d liba.so"), &["<puts@plt>:", "<puts@plt>\n"]);
    for file in ["a.o", "x86.o", "small.o", "program"] {
        let text = dump(&format!("-Sl --disassemble=twice {file}"));
        assert_has(&text, &["<twice>:", "a.c:5\n    return 2 * n;\n"]);
        assert!(!text.contains("<main>:"), "{text}");
    }
    assert_has(&folder.callpipe("show liba.so").success(), &["<puts@plt>"]);
    let headers = folder.callpipe("readelf -aW liba.so").success();
    assert_has(
        &headers,
        &[
            "DYN (Shared object file)",
            ".dynsym",
            "LOAD",
            "R_RISCV_JUMP_SLOT",
        ],
    );
    assert_has(
        &folder.callpipe("nm liba.a").success(),
        &["\na.o:\n", " W twice\n", " U puts\n"],
    );
}

/// This took minutes when each line was looked for from the start of its file.
#[test]
fn a_long_source_is_listed_in_linear_time() {
    let comment = "// A line that makes the file long.\n".repeat(500_000);
    let functions = (0..3000).map(|number| format!("int f{number}(void) {{ return 0; }}\n"));
    let folder = Folder::with(&[("long.c", &(comment + &String::from_iter(functions)))]);
    (folder.callpipe("cc -g -ffunction-sections -c long.c")).success();
    let start = std::time::Instant::now();
    let listing = folder.callpipe("objdump -dS long.o").success();
    assert!(start.elapsed().as_secs() < 10);
    assert_has(&listing, &["<f2999>:\nint f2999(void) { return 0; }\n"]);
}

#[test]
fn copies_lose_only_what_they_are_asked_to() {
    let folder = built();
    let size = |name| fs::metadata(folder.path(name)).unwrap().len();
    folder.callpipe("strip program -o stripped").success();
    assert!(size("stripped") < size("program"));
    folder.callpipe("nm stripped").fails(0, &["has no symbols"]);
    let ran = folder.callpipe("run fast stripped");
    assert_eq!((ran.status, &ran.output[..]), (6, "word\n"));

    folder.callpipe("strip --strip-unneeded liba.a").success();
    folder
        .callpipe("objcopy -g -L count --redefine-sym twice=double_it a.o b.o")
        .success();
    assert_has(
        &folder.callpipe("nm b.o").success(),
        &[" d count\n", " W double_it\n"],
    );
    for file in ["liba.a", "b.o"] {
        assert!(
            !folder
                .callpipe(&format!("readelf -S {file}"))
                .success()
                .contains(".debug")
        );
        assert_eq!(folder.callpipe(&format!("run fast {file}")).status, 6);
    }
    folder
        .callpipe("objcopy -O binary -j .rodata a.o text")
        .success();
    assert_eq!(folder.read("text"), "word\0");
    folder
        .callpipe("objcopy -N puts a.o c.o")
        .fails(1, &["a relocation uses `puts`"]);
    assert!(!folder.path("c.o").exists());
}

#[test]
fn damaged_files_never_make_a_tool_panic() {
    let folder = built();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..40 {
        let mut bytes = fs::read(folder.path(["x86.o", "liba.so"][round % 2])).unwrap();
        for _ in 0..12 {
            // The headers of the sections are at the end.
            let place = bytes.len() - 1 - random.usize(..bytes.len().min(2000));
            bytes[place] = *random.choice(&[0, 1, 0x80, 0xff]).unwrap();
        }
        fs::write(folder.path("bad"), bytes).unwrap();
        for tool in [
            "objdump -xsSRT",
            "readelf -a",
            "nm -S",
            "size",
            "strip -o out",
        ] {
            let ran = folder.callpipe(&format!("{tool} bad"));
            assert!(ran.status <= 1, "{tool}, round {round}: {}", ran.errors);
        }
    }
    folder
        .callpipe("nm a.c")
        .fails(1, &["`a.c` is not an ELF file"]);
    folder
        .callpipe("objdump -d -M intel a.o")
        .fails(2, &["intel"]);
}
