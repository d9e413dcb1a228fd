//! The pipeline `rars`. The expected outputs are those of RARS itself, or follow from its source.

use std::fs::File;

use super::{lines, run_program};
use crate::{Folder, Ran, run, support};

/// `call_(N)` makes a call, and `show(N)` prints with it and adds a blank.
const MACROS: &str = ".macro call_(%n); li a7, %n; ecall; .end_macro; \
                      .macro show(%n); call_(%n); li a0, ' '; call_(11); .end_macro; \
                      .macro show; show(1); .end_macro";

/// Runs a program that may use the macros, in a folder that it gives back.
fn run_with(options: &str, program: &str, input: &str) -> (Ran, Folder) {
    let main = lines(&format!(".include \"macros.s\"; {program}"));
    let folder = Folder::with(&[
        ("main.s", &main),
        ("macros.s", &lines(MACROS)),
        ("in", input),
    ]);
    let mut command = support::callpipe();
    command
        .args(["run", "rars", "main.s"])
        .args(options.split_whitespace());
    command.stdin(File::open(folder.path("in")).unwrap());
    (run(command.current_dir(folder.path(""))), folder)
}

#[track_caller]
fn shown(program: &str) -> String {
    run_with("", program, "").0.success()
}

#[test]
fn data_is_aligned_repeated_and_continued() {
    let program = ".data; .byte 1; w:; .WORD 010, 7:2; 9; s: .asciz \"\\u00e9\\t\"; .align 0; u: .half 1; \
                   .data 0x10010100; far: .word w; .extern e 8; .text; \
                   la a0, w; show(34); lw a0, w; show; la t0, w; lw a0, 8(t0); show; lw a0, 12(t0); show; \
                   la a0, s; show(4); la a0, u; show(34); lw a0, 0x10010100; show(34); \
                   li t0, -2; sw t0, e, t1; lui t1, %hi(e); lw a0, %lo(e)(t1); show(36); \
                   mv a0, sp; show(34); li a0, 3; call_(9); li a0, 1; call_(9); show(34)";
    let expected = "0x10010004 8 7 9 é\t 0x10010018 0x10010004 4294967294 0x7fffeffc 0x10040004 ";
    assert_eq!(shown(program), expected);
}

#[test]
fn each_use_of_a_macro_has_its_own_labels() {
    let program = ".eqv COUNTER s0; .macro say(%text, %times); .data; text: .string %text; .text; \
                   li COUNTER, %times; again: la a0, text; call_(4); addi COUNTER, COUNTER, -1; \
                   bnez COUNTER, again; .end_macro; say(\"a\", 2); say \"b\" 3; b end; say(\"c\", 1); end:";
    assert_eq!(shown(program), "aabbb");
    assert_eq!(
        shown(".macro show; show(34); .end_macro; show"),
        "0x00000000 "
    );
    run_program("run rars", ".macro m; m; .end_macro; m").fails(1, &["main.s:1:8", "use itself"]);
    run_program("run rars", ".macro m(%r); li %r, 1; .end_macro; m(q)")
        .fails(1, &["main.s:4", "`q`"]);
    run_program("run rars", ".include \"main.s\"").fails(1, &["already part"]);
    let doubling = (0..40).map(|level| format!("; .eqv n{} n{level} n{level}", level + 1));
    let doubling = format!("nop{}", String::from_iter(doubling));
    run_program("run rars", &doubling).fails(1, &["substitutions make more than"]);
}

#[test]
fn real_numbers_and_random_numbers_are_javas() {
    let program = ".data; f: .float 1.5, 1e7, 0.001, -100; d: .double 1.25e-4; .text; la s0, f; \
                   flw fa0, (s0); show(2); flw fa0, 4(s0); show(2); flw fa0, 8(s0); show(2); \
                   flw fa0, 12(s0); show(2); fld fa0, d, t0; show(3); fcvt.d.w ft0, zero; \
                   fdiv.d fa0, fa0, ft0; show(3); li a0, 1; li a1, 42; call_(40); \
                   call_(41); show; li a0, 1; li a1, 10; call_(42); show; li a0, 1; call_(44); show(3)";
    let expected = "1.5 1.0E7 0.001 -100.0 1.25E-4 Infinity -1170105035 3 0.6832234717598454 ";
    assert_eq!(shown(program), expected);
}

#[test]
fn input_comes_a_line_at_a_time() {
    let program = ".data; b: .space 9; .text; call_(5); show; call_(12); show; call_(7); show(3); \
                   la a0, b; li a1, 4; call_(8); show(4); la a0, b; li a1, 9; call_(8); show(4); call_(5)";
    let (ran, _) = run_with("", program, " -7 \r\nxyz\n2.5\nabcdef\nhi");
    assert_eq!(ran.output, "-7 120 2.5 abc hi\n ");
    ran.fails(
        159,
        &["expected an integer, but the input has ended", "main.s:"],
    );
}

#[test]
fn files_stay_in_the_sandbox() {
    let program = ".data; name: .asciz \"out\"; up: .asciz \"../../etc/hostname\"; b: .space 4; .text; \
                   la a0, name; li a1, 1; call_(1024); mv s0, a0; la a1, name; li a2, 3; call_(64); show; \
                   mv a0, s0; call_(57); la a0, name; li a1, 0; call_(1024); mv s0, a0; \
                   li a1, -2; li a2, 2; call_(62); show; mv a0, s0; la a1, b; li a2, 9; call_(63); show; \
                   la a0, b; show(4); la a0, up; li a1, 0; call_(1024); show";
    let (ran, folder) = run_with("", program, "");
    assert_eq!(
        (ran.success(), folder.read("out")),
        ("3 1 2 ut -1 ".into(), "out".into())
    );
}

#[test]
fn faults_are_explained() {
    for (program, status, phrases) in [
        (
            "main: nop; ret",
            139,
            &["main.s:2:1", "does not call `main`"][..],
        ),
        (
            "lw t0, 1(sp)",
            135,
            &["load from 0x7fffeffd, which is not aligned"],
        ),
        ("x: sw t0, x, t1", 139, &["not writable"]),
        (
            "f: addi sp, sp, -4; sw ra, (sp); jal f",
            139,
            &["stack overflow"],
        ),
        (
            "li a7, 55; ecall",
            159,
            &["main.s:2:1", "MessageDialog (call 55)"],
        ),
        ("li a7, 31; ecall", 159, &["MidiOut"]),
        ("li a7, 999; ecall", 159, &["no call 999"]),
        (
            "li a0, 5000000; li a7, 9; ecall",
            159,
            &["cannot give 5000000 bytes"],
        ),
        (".word 1", 1, &["put `.data` before"]),
        (".data; .asciiz \"x\"", 1, &["write `.string`"]),
        (".p2align 2; nop", 0, &["RARS ignores `.p2align`"]),
    ] {
        run_program("run rars", program).fails(status, phrases);
    }
}

#[test]
fn a_handler_gets_traps() {
    let program = "la t0, handler; csrw t0, utvec; csrsi ustatus, 1; lw t0, 8(zero); sw t0, 2(sp); \
                   call_(999); call_(10); handler: csrr a0, ucause; show; csrr a0, utval; show(34); \
                   csrr t0, uepc; addi t0, t0, 4; csrrw zero, uepc, t0; uret";
    assert_eq!(shown(program), "5 0x00000008 6 0x7fffeffe 8 0x00000000 ");
}

#[test]
fn the_settings_of_rars_have_options() {
    let late = ".globl main; li s0, 1; main: mv a0, s0; call_(93)";
    run_with("", late, "")
        .0
        .fails(1, &["load-rars.start-at-main"]);
    run_with("--set load-rars.start-at-main=true", late, "")
        .0
        .success();
    let changing = "lw t0, new; sw t0, old, t1; old: li a0, 1; call_(93); new: li a0, 2";
    let (changed, _) = run_with("--set load-rars.self-modifying-code=true", changing, "");
    assert_eq!(changed.status, 2);
    let arguments = run_with(
        "-- one two",
        "show; lw a0, 4(a1); show(4); lw a0, (sp); show",
        "",
    );
    assert_eq!(arguments.0.success(), "2 two 2 ");
    let wide =
        "li t0, 0x123456789; srli a0, t0, 4; show(34); li t0, 0x80000000; srli a0, t0, 32; show";
    assert_eq!(
        run_with("--target riscv64", wide, "").0.success(),
        "0x12345678 -1 "
    );
}

#[test]
fn the_clock_counts_milliseconds() {
    let program = "csrr s0, time; call_(30); mv s1, a0; li a0, 250; call_(32); rdtime a0; \
                   sub a0, a0, s0; show; call_(30); sub a0, a0, s1; show";
    assert_eq!(
        run_with("--repeatable", program, "").0.success(),
        "250 250 "
    );
}

#[test]
fn values_without_a_directive_are_words() {
    assert_eq!(shown(".data; n: 0x1234; .text; lw a0, n; show"), "4660 ");
}

#[test]
fn a_dword_is_aligned_as_a_word_unless_it_is_repeated() {
    let program = ".data; a: .byte 1; b: .dword 7; c: .dword 7:1; .byte 1; d: .double 1; .text; \
                   la s0, a; la a0, b; sub a0, a0, s0; show; la a0, c; sub a0, a0, s0; show; \
                   la a0, d; sub a0, a0, s0; show";
    assert_eq!(shown(program), "4 16 32 ");
}

#[test]
fn a_sign_ends_a_name() {
    let program = ".eqv FRAME 16; .eqv DOWN -FRAME; .macro less(%n); addi a0, a0, -%n; .end_macro; \
                   li a0, -FRAME; show; li a0, DOWN; less(FRAME); addi a0, a0-1; show";
    assert_eq!(shown(program), "-16 -33 ");
}

#[test]
fn fence_and_lui_take_the_numbers_that_they_do_in_rars() {
    let program = "fence 3, 3; fence 0, 15; lui a0, 0xfffffff0; show(34); lui a0, -1; show(34); \
                   auipc s0, 0; auipc a0, -1; sub a0, a0, s0; show";
    assert_eq!(shown(program), "0xffff0000 0xfffff000 -4092 ");
}
