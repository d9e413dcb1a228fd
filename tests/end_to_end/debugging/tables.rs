//! The DWARF tables, as other tools read them.

use callpipe_core::Target;
use callpipe_core::testing::{Run, run};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{INLINED, VARIABLES};
use crate::support::{GCC, Workload};
use crate::{Folder, assert_has};

/// The rules and the rest that compilers seldom write, and a branch at the edge of its reach.
const UNUSUAL: &str = r#"
        .cfi_sections .eh_frame, .debug_frame
        .file 1 "one.c"
        .file 2 "two.c"
        .globl _start
_start: .cfi_startproc
        .cfi_personality 0x1b, handler
        .cfi_lsda 0x1b, data
        .loc 1 10 2
        addi sp, sp, -32
        .cfi_adjust_cfa_offset 32
        .cfi_rel_offset ra, 8
        .cfi_offset fs0, 16
        .loc 2 900 0 is_stmt 0 discriminator 300
        call handler
        .cfi_remember_state
        .cfi_def_cfa s0, -16
        .cfi_register s1, t0
        .cfi_val_offset s2, -8
        .loc 2 3 1 prologue_end
        call handler
        .zero 70000
        .cfi_restore_state
        .cfi_undefined s3
        .cfi_same_value s4
        .cfi_escape 0x0e, 0x30
        .loc 1 11 is_stmt 1 epilogue_begin
        beqz a0, 1f
        .zero 252
1:      .cfi_restore ra, fs0
        ret
        .cfi_endproc
handler: .cfi_startproc simple
        .cfi_signal_frame
        .cfi_return_column t0
        nop
        .cfi_def_cfa sp, 0
        ret
        .cfi_endproc
        .data
data:   .word 0
"#;

/// What a linked program holds, and what its tables mean, however they are encoded.
fn meaning(folder: &Folder, object: &str, link_options: &str) -> Option<(Vec<u8>, Vec<String>)> {
    let tool = |line: &str| Some(folder.peer(&format!("riscv64-linux-gnu-{line}"))?.success());
    tool(&format!(
        "ld --unresolved-symbols=ignore-all {link_options} {object} -o linked"
    ))?;
    tool("objcopy -O binary -j .text -j .rodata linked image")?;
    let lines = folder
        .peer("llvm-dwarfdump-19 --debug-line linked")?
        .success();
    let rows = lines
        .lines()
        .filter(|row| row.starts_with("0x"))
        .map(String::from);
    // Entries are known by the addresses of their code, not by their own.
    let frames = tool("readelf --debug-dump=frames-interp linked")?;
    let frames = frames.lines().filter(|row| !row.contains(" CIE"));
    let frames = frames.map(|row| row.split("pc=").last().unwrap().to_owned());
    let image = std::fs::read(folder.path("image")).unwrap();
    Some((image, rows.chain(frames).collect()))
}

fn assert_same_as_gnu_as(folder: &Folder) -> Option<()> {
    folder.callpipe("as a.s -o ours.o").success();
    folder
        .peer("riscv64-linux-gnu-as -march=rv64gc a.s -o theirs.o")?
        .success();
    for options in ["--relax", "--no-relax"] {
        let (ours, theirs) = (
            meaning(folder, "ours.o", options)?,
            meaning(folder, "theirs.o", options)?,
        );
        assert!(ours.0 == theirs.0, "the code differs with {options}");
        assert!(theirs.1.len() > 10);
        assert_eq!(
            ours.1.iter().zip(&theirs.1).find(|rows| rows.0 != rows.1),
            None
        );
        assert_eq!(ours.1.len(), theirs.1.len());
    }
    Some(())
}

#[test]
fn unusual_directives_mean_what_they_do_to_gnu_as() {
    assert_same_as_gnu_as(&Folder::with(&[("a.s", UNUSUAL)]));
}

#[test]
fn the_assembly_of_gcc_means_what_it_does_to_gnu_as() {
    let zlib = Workload::named("zlib");
    let source = zlib
        .library
        .iter()
        .find(|path| path.ends_with("deflate.c"))
        .unwrap();
    let folder = Folder::with(&[]);
    std::fs::copy(source, folder.path("a.c")).unwrap();
    let (flags, own) = (zlib.flags.join(" "), source.parent().unwrap().display());
    let line = format!("{GCC} -O2 -g -fno-pie -fasynchronous-unwind-tables -S {flags} -I{own} a.c");
    if let Some(ran) = folder.peer(&line) {
        ran.success();
        assert_same_as_gnu_as(&folder);
    }
}

#[test]
fn checkers_find_nothing_wrong_and_optimised_code_is_unchanged() {
    for source in [VARIABLES, INLINED, "int main(void) {}"] {
        let folder = Folder::with(&[("a.c", source)]);
        for options in ["-O0", "-O2 -march=rv32gc", "-Os -funwind-tables", "-O2"] {
            folder.callpipe(&format!("cc -g {options} a.c")).success();
            if let Some(ran) = folder.peer("llvm-dwarfdump-19 --verify a.out") {
                let said = ran.success();
                assert!(
                    said.contains("Verifying unit: 1") && !said.contains("warning"),
                    "{said}"
                );
            }
            if let Some(ran) = folder.peer("riscv64-linux-gnu-readelf -w a.out") {
                assert_eq!(ran.errors, "");
            }
        }
        folder.callpipe("cc -O2 a.c -o plain").success();
        let code = |name| {
            folder
                .peer(&format!(
                    "riscv64-linux-gnu-objcopy -O binary -j .text {name} code"
                ))?
                .success();
            std::fs::read(folder.path("code")).ok()
        };
        assert!(code("a.out") == code("plain"));
    }
}

fn run_passes(passes: &str, name: &str, text: &str) -> Run {
    let target = Target::new("riscv64", None, None).unwrap();
    run(target, &format!("passes = [{passes}]"), &[(name, text)])
}

const ASSEMBLER: &str = r#""parse-asm", "asm-pass1", "asm-pass2""#;
const BACK_END: &str = r#""select", "regalloc-fast", "frame", "codegen", "asm-pass1", "asm-pass2""#;

/// What `-g` makes of [`VARIABLES`], as IR and as assembly.
fn texts() -> &'static [String; 2] {
    static TEXTS: std::sync::OnceLock<[String; 2]> = std::sync::OnceLock::new();
    TEXTS.get_or_init(|| {
        let folder = Folder::with(&[("a.c", VARIABLES)]);
        ["lower", "codegen"].map(|pass| {
            folder
                .callpipe(&format!("run fast a.c -g --until {pass} -o out"))
                .success();
            folder.read("out")
        })
    })
}

#[test]
fn ir_with_debug_information_reads_back() {
    let ir = &texts()[0];
    assert_has(ir, &["home 0 indirect $", "!scope 1 ", "debug type 0 {"]);
    let folder = Folder::with(&[("a.ir", ir)]);
    let unchanged = "passes = [\"remove-unused\"]\ntarget = \"riscv64\"";
    std::fs::write(folder.path("p.toml"), unchanged).unwrap();
    folder
        .callpipe("run p.toml a.ir --verify-each -o b.ir")
        .success();
    folder.callpipe("run p.toml b.ir -o c.ir").success();
    let described = |text: &str| {
        let is_debug = |line: &&str| {
            ["debug ", "  home ", "  !scope"]
                .iter()
                .any(|start| line.starts_with(start))
        };
        Vec::from_iter(text.lines().filter(is_debug).map(String::from))
    };
    assert_eq!(described(&folder.read("b.ir")), described(ir));
    assert_eq!(folder.read("c.ir"), folder.read("b.ir"));
    assert_eq!(folder.callpipe("run fast a.ir").success(), "387\n");
}

#[test]
fn mistakes_in_directives_are_refused_at_their_lines() {
    for (text, message) in [
        ("nop\n.loc 1 2", "no `.file` gives the number 1"),
        ("nop\n.file 2 \"a\"", "lower number 1"),
        (".file 1 \"a\"\n.file 1 \"b\"", "another file"),
        ("nop\n.cfi_endproc", "no `.cfi_startproc`"),
        ("nop\n.cfi_startproc", "no `.cfi_endproc`"),
        (
            ".cfi_startproc\n.cfi_offset ra, 3\n.cfi_endproc",
            "multiple of 4",
        ),
        (
            ".cfi_startproc\n.cfi_restore_state\n.cfi_endproc",
            "remember_state",
        ),
        (".cfi_startproc\n.cfi_window_save", "not supported"),
    ] {
        assert_has(
            &run_passes(ASSEMBLER, "a.s", text).messages,
            &["a.s:2:", message],
        );
    }
}

/// Puts one word of a text in the place of another, or removes it.
fn damage(text: &str, to: prop::sample::Index, from: prop::sample::Index, removes: bool) -> String {
    let mut words = Vec::from_iter(text.split_inclusive([' ', '\n', ',', ':']));
    words.retain(|&word| word != " ");
    let (to, from) = (to.index(words.len()), from.index(words.len()));
    words[to] = if removes { "" } else { words[from] };
    words.concat()
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_text_is_built_or_refused(to: prop::sample::Index, from: prop::sample::Index, removes: bool) {
        let [ir, assembly] = texts();
        for (passes, name, text) in [(BACK_END, "a.ir", &**ir), (ASSEMBLER, "a.s", assembly), (ASSEMBLER, "a.s", UNUSUAL)] {
            let ran = run_passes(passes, name, &damage(text, to, from, removes));
            prop_assert!(!ran.messages.contains("panicked"), "{}", ran.messages);
            prop_assert!(ran.outputs.is_some() || ran.messages.contains("error"));
        }
    }
}
