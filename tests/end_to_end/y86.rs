//! The pipeline `y86`. The expected bytes and cycles were worked out from the book.

use crate::{Folder, Ran, assert_has};

const DEMO: &str = include_str!("../../pipelines/demo/sum.ys");

const REPORT: &str = "\
Stopped in 21 steps at PC = 0x1d.  Status 'HLT', CC Z=1 S=0 O=0
Changes to registers:
%rax:\t0x0000000000000000\t0x000000000000002a
%rsp:\t0x0000000000000000\t0x0000000000000100
%rdi:\t0x0000000000000000\t0x0000000000000060

Changes to memory:
0x00f8:\t0x0000000000000000\t0x000000000000001d
";

fn run(lines: &str, options: &str) -> Ran {
    Folder::with(&[("a.ys", &lines.replace("; ", "\n"))])
        .callpipe(&format!("run y86 a.ys {options}"))
}

#[test]
fn the_report_is_the_same_from_source_or_listing_however_saved() {
    let windows = format!("\u{feff}{}", DEMO.trim_end().replace('\n', "\r\n"));
    let folder = Folder::with(&[("a.ys", DEMO), ("b.ys", &windows)]);
    for name in ["a", "b"] {
        folder
            .callpipe(&format!("run y86 {name}.ys --until y86-pass2 -o {name}.yo"))
            .success();
    }
    assert_eq!(folder.read("a.yo"), folder.read("b.yo"));
    for file in ["", "a.ys", "b.ys", "a.yo"] {
        assert_eq!(
            folder.callpipe(&format!("run y86 {file}")).success(),
            REPORT
        );
    }
}

#[test]
fn the_listing_has_each_form() {
    let source = "# top; a: rmmovq %r8, -8(%rbp); mrmovq a, %rcx; cmovge %r14,%rax // x; .word -2; .align 16; .pos 0x1000; ; pushq %rsi";
    let listing = [
        "                            | # top",
        "0x000: 4085f8ffffffffffffff | a: rmmovq %r8, -8(%rbp)",
        "0x00a: 501f0000000000000000 | mrmovq a, %rcx",
        "0x014: 25e0                 | cmovge %r14,%rax // x",
        "0x016: feff                 | .word -2",
        "0x020:                      | .align 16",
        "0x1000:                      | .pos 0x1000",
        "                             | ",
        "0x1000: a06f                 | pushq %rsi\n",
    ];
    assert_eq!(
        run(source, "--emit y86-pass2").success(),
        listing.join("\n")
    );
}

#[test]
fn flags_and_the_stack_pointer_follow_the_book() {
    let overflow =
        "irmovq 0x7fffffffffffffff, %rax; iaddq 1, %rax; cmovl %rax, %rbx; cmovg %rax, %rcx";
    let report = run(overflow, "").success();
    assert_has(&report, &["Z=0 S=1 O=1", "%rcx"]);
    assert!(!report.contains("%rbx"));
    let own = "irmovq 0x100, %rsp; pushq %rsp; popq %rax; irmovq 7, %rbx; pushq %rbx; popq %rsp";
    assert_has(
        &run(own, "").success(),
        &[
            "%rax:\t0x0000000000000000\t0x0000000000000100",
            "%rsp:\t0x0000000000000000\t0x0000000000000007",
        ],
    );
}

#[test]
fn pipe_loses_cycles_to_loads_jumps_and_returns() {
    // Three loads are used at once, two jumps fall through, and one `ret` runs.
    run(DEMO, "--set execute.timing=five-stage")
        .fails(0, &["CPI: 31 cycles/21 instructions = 1.48"]);
    run(DEMO, "--trace").fails(0, &["call 0x1e", "%rsp = 0xf8, [0xf8] = 0x1d", "a.ys:4"]);
}

#[test]
fn faults_and_errors_name_their_line_and_never_exit_0() {
    let pushed = run("nop; pushq %rax", "");
    pushed.fails(139, &["invalid stack address", "a.ys:2"]);
    assert_has(
        &pushed.output,
        &[
            "PC = 0x1, Invalid stack address 0xfffffffffffffff8",
            "'ADR'",
        ],
    );
    run(".byte 0xf0", "").fails(132, &["invalid instruction f0"]);
    run("jmp 0x7fffffffffffffff", "").fails(139, &["invalid instruction address"]);
    run("l: jmp l", "").fails(124, &["10000 steps"]);
    run("irmovl 1, %rax; addq %rax %rbx; popq %r15", "")
        .fails(1, &["did you mean `irmovq`", "a.ys:2:11", "a.ys:3:6"]);
    run("loop: jmp lop", "").fails(1, &["did you mean `loop`"]);
    run("a:; a:", "").fails(1, &["defined twice"]);
    run(".pos 0x2000; nop", "").fails(1, &["load.memory"]);
    run("nop; .align -1", "").fails(1, &["beyond the last address"]);
    run(".text; li a0, 1", "").fails(1, &["`venus`"]);
    Folder::with(&[("a.ys", DEMO)])
        .callpipe("run full a.ys")
        .fails(2, &["`y86`"]);
}

#[test]
fn suites_and_snapshots_work() {
    let folder = Folder::with(&[
        ("s/a.ys", DEMO),
        ("s/a.expected", REPORT),
        ("t/a.ys", DEMO),
        ("t/a.expected", "other"),
    ]);
    folder.callpipe("test y86 s").success();
    assert_eq!(folder.callpipe("test y86 t").status, 1);
    let check = "snapshot check y86 s/a.ys --snapshots kept";
    assert_eq!(folder.callpipe(check).status, 1);
    folder
        .callpipe("snapshot accept --snapshots kept")
        .success();
    folder.callpipe(check).success();
    std::fs::write(folder.path("s/a.ys"), DEMO.replace("30", "31")).unwrap();
    folder.callpipe(check).fails(1, &["behaviour CHANGED"]);
}
