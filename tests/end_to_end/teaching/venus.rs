//! The pipeline `venus`, and `callpipe venus`.

use super::{lines, run_program};
use crate::{Folder, assert_has};

/// A function that prints `a0` and a blank.
const SHOW: &str = "show: mv a1 a0; li a0 1; ecall; li a0 11; li a1 ' '; ecall; ret";

/// What a program prints with `jal show`.
#[track_caller]
fn shown(program: &str) -> String {
    run_program("run venus", &format!("{program}; li a0 10; ecall; {SHOW}")).success()
}

#[test]
fn data_and_operands_mean_what_they_do_in_venus() {
    let program = ".equ STEP LATER; .equ LATER 4; .data; b: .byte 1; w: .word 010 0b11 'a' w; .text; \
                   la a0 w; jal show; lw a0 w; jal show; la s0 w; lw a0 STEP s0; jal show; \
                   li t0 -5; sw t0 w+8 t1; lw a0, 8(s0); jal show; lw a0 w+12; jal show; \
                   li t1 3; sle a0 t0 t1; jal show; sgeu a0 t0 t1; jal show; seq a0 t0 t1; jal show; \
                   sne a0 t0 t1; jal show; li a0 2; 1: addi a0 a0 -1; bnez a0 1b; jal show";
    assert_eq!(shown(program), "268435457 10 3 -5 268435457 1 1 0 1 0 ");
}

#[test]
fn pseudo_instructions_expand_as_in_venus() {
    let dump = run_program("venus -d", "f: li t0 0x1000; LI t0 0xffffffff; call f").success();
    assert_eq!(
        dump,
        "0x000012B7\n0x00028293\n0xFFF00293\n0x00000097\n0xFF4080E7\n"
    );
}

#[test]
fn a_run_starts_and_ends_as_in_venus() {
    assert_eq!(run_program("run venus", "li a0 3").status, 3);
    assert_eq!(run_program("venus -ms 1", "li a0 3").status, 3);
    assert_eq!(
        run_program("venus", ".globl main; li a0 1; main: li a0 4; ret; nop").status,
        4
    );
    let exit = run_program("venus", "li a0 17; li a1 36; ecall");
    assert_eq!(
        (exit.status, &*exit.output),
        (36, "\nExited with error code 36\n")
    );
    assert_eq!(
        run_program("venus -n", "nop; ebreak; li a0 0").success(),
        "3"
    );
    run_program("venus -eoe", "li a0 0").fails(255, &["outside the code"]);
    run_program("venus", "l: j l").fails(255, &["500000 instructions", "main.s:1:4"]);
    run_program("run venus", "li t0 4000; jr t0").fails(139, &["jump to 0xfa0", "main.s:2:1"]);
    run_program("venus -t", "nop").fails(255, &["`-t` is not supported"]);

    let program = "mv s0 a1; jal show; lw a1 8(s0); li a0 5; ecall; jal show; \
                   lw a1 0(s0); li a0 4; ecall; li a0 34; mv a1 sp; ecall; li a0 10; ecall";
    let folder = Folder::with(&[("a.s", &lines(&format!("{program}; {SHOW}")))]);
    assert_eq!(
        folder.callpipe("venus a.s x -12").success(),
        "3 -12 a.s0x7FFFFFD4"
    );
}

#[test]
fn imported_files_keep_their_own_labels() {
    let main =
        format!(".import lib/a.s; .import lib/b.s; jal a; next: jal show; li a0 10; ecall; {SHOW}");
    let folder = Folder::with(&[
        ("main.s", &lines(&main)),
        (
            "lib/a.s",
            &lines(".import b.s; .globl a; a: j next; next: li a0 1; j b"),
        ),
        (
            "lib/b.s",
            &lines("#define N 20; .globl b; b: j next; next: addi a0 a0 N; #HOOK; ret"),
        ),
        ("local.s", &lines(".import lib/b.s; j next")),
    ]);
    assert_eq!(folder.callpipe("run venus main.s").success(), "21 ");
    let mut hooked = crate::support::callpipe();
    hooked.args(["venus", "main.s", "--def", "#HOOK=li a0 -1"]);
    assert_eq!(
        crate::run(hooked.current_dir(folder.path(""))).success(),
        "-1 "
    );
    let local = folder.callpipe("run venus local.s");
    local.fails(1, &["local.s:2:3", "lib/b.s:4:1", "add `.globl next`"]);
}

#[test]
fn memory_is_everywhere_but_between_the_heap_and_the_stack() {
    assert_eq!(
        shown("li t0 0x5000000; sw t0 0(t0); lw a0 0(t0); jal show"),
        "83886080 "
    );
    run_program("run venus", "sw t0 -8(sp)").fails(139, &["8 bytes below `sp`", "main.s:1:1"]);
    let far = "li t0 0x20000000; sw t0 0(t0); li a0 0";
    run_program("run venus --set load-venus.checked-instructions=0", far)
        .fails(139, &["between the end of the heap"]);
    run_program("venus -ahs", far).success();
    run_program("run venus", "f: addi sp sp -2000; sw ra 0(sp); jal f")
        .fails(139, &["stack overflow"]);
}

#[test]
fn a_store_to_code_takes_effect_even_after_translation() {
    let program = "li s0 600000; again: li a0 1; addi s0 s0 -1; bnez s0 again; bnez s1 end; \
                   lw t0 new; sw t0 again t1; li s1 1; li s0 9; j again; new: li a0 2; end:";
    assert_eq!(run_program("run venus", program).status, 2);
    run_program("venus -ms -1 -it", program).fails(255, &["which is in the code", "main.s:7:1"]);
}

#[test]
fn the_allocator_lays_out_and_reuses_blocks() {
    let call = |function, first, second| {
        format!("li a6 {function}; {first}; li a2 {second}; li a0 0x3CC; ecall")
    };
    let program = [
        call(1, "li a1 8", 0) + "; mv s0 a0; li t0 77; sw t0 4(s0); jal show",
        call(3, "mv a1 s0", 16) + "; mv s1 a0; lw a0 4(s1); jal show",
        call(2, "li a1 2", 4) + "; sub a0 a0 s0; jal show; lw a0 4(s0); jal show",
        call(4, "mv a1 s1", 0),
        call(5, "nop", 0) + "; jal show",
        call(1, "li a1 0", 0) + "; jal show; li a0 9; li a1 0; ecall; sub a0 a0 s1; jal show",
    ];
    assert_eq!(shown(&program.join("; ")), "268468272 77 0 0 1 0 16 ");
    let wrong = call(4, "li a1 64", 0) + "; li a0 99; ecall; li a0 10; ecall";
    run_program("run venus", &wrong)
        .fails(1, &["main.s:5: error: free of 0x00000040", "no ecall 99"]);
    assert_eq!(run_program("venus", &wrong).success(), "Invalid ecall 99");
}

#[test]
fn the_memory_checker_finds_overruns_stale_pointers_and_leaks() {
    let program = ".data; a: .word 1; .word 2; b: .word 3; .text; la t0 a; lw t1 4(t0); lw t1 8(t0); \
                   li a6 1; li a1 8; li a0 0x3CC; ecall; mv s0 a0; sw t1 4(s0); sw t1 12(s0); \
                   li a0 0x3CC; ecall; li a6 4; mv a1 s0; li a0 0x3CC; ecall; lw t1 0(s0); \
                   sb t1 -3(sp); li a0 0";
    let ran = run_program("venus -mc", program);
    ran.fails(
        0,
        &[
            "is 0 bytes after a block of size 8 in static.\n",
            "\tFile: main.s:8\n\tInstruction: lw t1 8(t0)\n",
            "is 4 bytes after a block of size 8 not alloc'd",
            "is 0 bytes inside a block of size 8 free'd",
            "is 3 bytes below sp",
            "In use at exit: 8 bytes in 1 blocks",
        ],
    );
    assert_eq!(ran.errors.matches("Invalid memory access").count(), 4);
    assert_has(
        &run_program("venus -mcv", program).errors,
        &["malloc: ptr=", "is lost"],
    );
    assert_eq!(
        run_program("run venus --set load-venus.memcheck=true", program).status,
        1
    );
}

#[test]
fn files_are_those_of_the_project() {
    let program = format!(
        ".data; name: .string \"../data/out\"; buffer: .space 9; .text; \
         la a1 name; li a2 4; li a0 13; ecall; mv s0 a0; jal show; \
         mv a1 s0; la a2 name; li a3 2; li a4 3; li a0 15; ecall; jal show; \
         mv a1 s0; la a2 buffer; li a3 8; li a0 14; ecall; jal show; \
         mv a1 s0; li a0 14; ecall; jal show; la a1 buffer; li a0 4; ecall; \
         mv a1 s0; li a0 16; ecall; jal show; li a0 10; ecall; {SHOW}"
    );
    let folder = Folder::with(&[
        ("project/src/main.s", &lines(&program)),
        ("project/run/main.s", &lines(&program)),
        ("project/data/out", "old"),
    ]);
    let refused = "-1 -1 -1 -1 -1 ";
    assert_eq!(
        folder
            .callpipe("venus -wd project/run project/run/main.s")
            .success(),
        refused
    );
    assert_eq!(folder.read("project/data/out"), "old");
    let beside = folder.callpipe("venus -wd project/run project/src/main.s");
    assert_eq!(beside.success(), "3 2 6 -1 ../dat0 ");
    assert_eq!(folder.read("project/data/out"), "../dat");
}

#[test]
fn coverage_has_a_line_for_each_instruction() {
    let program = lines("li a0 2; l: addi a0 a0 -1; bnez a0 l; j end; la t0 l; end:");
    let folder = Folder::with(&[("a.s", &program)]);
    folder.callpipe("venus -cf text -jcf json a.s").success();
    let expected = "0x00000000 a.s:1 1; 0x00000004 a.s:2 2; 0x00000008 a.s:3 2; \
                    0x0000000C a.s:4 1; 0x00000010 a.s:5 0; 0x00000014 a.s:5 0; ";
    assert_eq!(folder.read("text"), lines(expected));
    assert_has(
        &folder.read("json"),
        &[r#""4":{"pc":4,"loc":"a.s:2","count":2}"#],
    );
}

#[test]
fn every_number_names_the_one_control_register() {
    let program = "li t0 5; csrrw x0 0x51e t0; csrrsi a0 0x51e x2; jal show; csrrci a0 0x340 1; \
                   jal show; csrrs a0 0x51e x0; jal show";
    assert_eq!(shown(program), "5 7 6 ");
}

#[test]
fn pasted_blanks_are_blanks_outside_strings() {
    let program = ".data; s:\u{a0}.string \"\u{a0}\"; .text; \u{a0}\u{3000}lbu\u{a0}a0,\u{2003}s\u{200b}; jal show";
    assert_eq!(shown(program), "194 ");
}
