//! Venus's check of the calling convention, and the strict one.

use super::{lines, run_program};
use crate::Folder;

const BAD: &str = "li t0 1; jal f; mv a0 t0; li a0 10; ecall; f: li s0 5; ret";

#[test]
fn venus_checks_jumps_to_global_labels_in_its_own_words() {
    let ran = run_program("venus -cc", &format!("{BAD}; .globl f"));
    let expected = "[CC Violation]: (PC=0x00000014) Setting of a saved register (s0) which has not been saved! main.s:6 f: li s0 5; \
                    [CC Violation]: (PC=0x00000018) Save register s0 not correctly restored before return! Expected 0x00000000, Actual 0x00000005. main.s:7 ret; \
                    [CC Violation]: (PC=0x00000008) Usage of unset register t0! main.s:3 mv a0 t0; \
                    Found 3 warnings!; ";
    assert_eq!((ran.status, ran.errors), (255, lines(expected)));
    run_program("venus -cc", BAD).fails(0, &["Found 0 warnings!"]);

    let pair = ".globl f; jal f; mv a0 a1; j end; f: li a1 0; ret; end:";
    run_program("venus -cc", pair).fails(255, &["unset register a1"]);
    run_program("venus -cc --retToAllA", pair).success();
}

#[test]
fn the_strict_check_follows_every_call() {
    for call in ["jal f", "call f", "la t1 f; jalr t1"] {
        let program = BAD.replace("jal f", call);
        let phrases = [
            "`s0` is overwritten before it is saved",
            "`s0` is not restored: it was 0x0 at the call, and is 0x5",
            "`t0` is read after a call",
            "the last call was here",
        ];
        run_program("run venus --check-convention", &program).fails(1, &phrases);
        run_program("venus --check-convention", &program).fails(255, &phrases);
    }
    let forgets_ra = "jal f; j end; f: jal g; bnez a0 end; li a0 1; ret; g: li a0 0; ret; end:";
    run_program("run rars --check-convention", forgets_ra).fails(1, &["main.s:6:1", "`ra`"]);
    let real = "jal f; j end; f: fcvt.d.w fs1 zero; ret; end:";
    run_program("run rars --check-convention", real).fails(1, &["`fs1` is overwritten"]);
}

#[test]
fn the_strict_check_blames_only_hand_written_code() {
    let main = "#include <setjmp.h>\n#include <stdio.h>\njmp_buf back; int apply(int (*)(int), int);\n\
                int leave(int x) { if (x) longjmp(back, 1); return 4; }\n\
                int main(void) { if (!setjmp(back)) apply(leave, 1); printf(\"%d\", apply(leave, 0)); }";
    let apply = ".globl apply; apply: addi sp, sp, -16; sd ra, 8(sp); sd s0, 0(sp); li KEPT, 3; \
                 mv t1, a0; mv a0, a1; jalr t1; add a0, a0, KEPT; ld s0, 0(sp); ld ra, 8(sp); \
                 addi sp, sp, 16; ret";
    let folder = Folder::with(&[
        ("main.c", main),
        ("good.s", &lines(&apply.replace("KEPT", "s0"))),
        ("bad.s", &lines(&apply.replace("KEPT", "t5"))),
    ]);
    let run = |file| folder.callpipe(&format!("run full main.c {file} --check-convention"));
    assert_eq!(run("good.s").success(), "7");
    run("bad.s").fails(1, &["bad.s:9:1", "`t5` is read after a call"]);
}
