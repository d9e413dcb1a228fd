//! The dialects of Venus and RARS, and the check of the calling convention.

mod convention;
mod rars;
mod venus;

use crate::{Folder, Ran, assert_has};

/// Runs `callpipe COMMAND main.s`, where `main.s` is `program`, with `;` for line ends.
fn run_program(command: &str, program: &str) -> Ran {
    let folder = Folder::with(&[("main.s", &lines(program))]);
    folder.callpipe(&format!("{command} main.s"))
}

fn lines(program: &str) -> String {
    program.replace("; ", "\n")
}

#[test]
fn the_demos_run_with_every_tool() {
    for dialect in ["venus", "rars"] {
        let folder = Folder::with(&[]);
        let run = |options: &str| folder.callpipe(&format!("run {dialect} {options}"));
        for options in ["", "--target riscv64", "--set execute.engine=interpreter"] {
            assert_eq!(run(options).success(), "sum = 42\n");
        }
        run("--check-convention").success();
        assert_has(&run("--trace").errors, &["addi", "bnez t1"]);
        assert_has(&run("--profile").errors, &["next"]);
        assert_has(&run("--emit process").success(), &["(RV32) for", "stack"]);
        run("--set execute.timing=five-stage --stats stats.json").success();
        let stats: serde_json::Value = serde_json::from_str(&folder.read("stats.json")).unwrap();
        assert!(stats["cycles"].as_u64() > stats["instructions"].as_u64());
        run("--set execute.max-instructions=9").fails(124, &["9 instructions have run"]);
    }
}

#[test]
fn suites_and_snapshots_work() {
    let program = lines("li a0 1; li a1 7; ecall; li a0 10; ecall");
    let folder = Folder::with(&[("suite/seven.s", &program), ("suite/seven.expected", "7")]);
    folder.callpipe("test venus suite").success();
    let check = "snapshot check venus suite/seven.s --snapshots kept";
    assert_eq!(folder.callpipe(check).status, 1);
    folder
        .callpipe("snapshot accept --snapshots kept")
        .success();
    folder.callpipe(check).success();
}

#[test]
fn a_program_in_the_wrong_dialect_is_told_the_right_one() {
    let programs = [
        (
            "venus",
            ".globl main; main: li a0, 1; li a1, 5; ecall; li a0, 10; ecall",
        ),
        ("venus", ".import other.s; main: nop"),
        (
            "rars",
            ".globl main; main: li a0, 5; li a7, 1; ecall; li a7, 10; ecall",
        ),
        (
            "rars",
            ".macro twice(%r); add %r, %r, %r; .end_macro; main: twice(t0)",
        ),
        (
            "full",
            ".globl main; .type main, @function; main: la a0, main; tail puts",
        ),
    ];
    for (right, program) in programs {
        for wrong in ["venus", "rars", "full"]
            .into_iter()
            .filter(|it| *it != right)
        {
            let advice = format!("use the pipeline `{right}`");
            run_program(&format!("run {wrong}"), program).fails(1, &[&advice, "main.s:"]);
        }
    }
    run_program("run full", "main: addi t0 t0 1").fails(1, &["pipeline `venus`"]);
    let scratch = "li a7 4; mv a1 a7; li a0 1; ecall; li a7 1; li a0 10; ecall";
    assert_eq!(run_program("run venus", scratch).success(), "4");
    // A slip in a program whose calls are right is only a slip.
    let slip = run_program("run venus", ".global main; main: li a0 10; ecall");
    slip.fails(1, &["write `.globl`"]);
    assert!(!slip.errors.contains("pipeline"));
}

#[test]
fn files_may_be_saved_in_any_way() {
    for (dialect, define, exit) in [
        ("venus", "#define CODE 7", "li a0 17\r\nli a1 CODE"),
        ("rars", ".eqv CODE 7", "li a7 93\r\nli a0 CODE"),
    ] {
        let folder = Folder::with(&[]);
        let start = format!("\u{feff}{define}\r\n{exit} # ");
        let bytes = [start.as_bytes(), b"\xb3\xcc\xd0\xf2\r\necall"].concat();
        std::fs::write(folder.path("main.S"), bytes).unwrap();
        assert_eq!(folder.callpipe(&format!("run {dialect} main.S")).status, 7);
    }
}

#[test]
fn mistakes_have_places_and_advice() {
    for (program, phrases) in [
        (
            "nop; addi t0 t7 1",
            &["main.s:2:9", "register, but found `t7`"][..],
        ),
        ("add t0 t0 1", &["main.s:1:1", "`addi` takes a number"]),
        ("addi t0 t0", &["`addi` needs another operand"]),
        ("mv t0 t1 t2", &["main.s:1:10", "too many operands"]),
        ("li T0 1", &["write `t0`"]),
        ("loop: j lop", &["main.s:1:9", "did you mean `loop`"]),
        ("x: nop; x: nop", &["main.s:2:1", "the first definition"]),
        ("x: addi t0 t0 x", &["`la` puts"]),
        ("nop; addi t0 t0 5000", &["main.s:2:1", "5000 does not fit"]),
        ("j 1f", &["no `1:` comes after"]),
        (".data; .string \"open", &["main.s:2:9", "never closed"]),
        (".data; .space 2000000000", &["the data must end before"]),
        ("# nothing", &["has no instructions"]),
    ] {
        run_program("run venus", program).fails(1, phrases);
        run_program("run rars", program).fails(1, phrases);
    }
}

#[test]
fn random_lines_never_crash_the_readers() {
    let words = "lw sw li la jalr csrw seq t0 sp f1 x 1 -0x80000000 1f 'a' \"s\" ( ) : x+1 - %hi %a \
                 .data .text .word .float .align .space .equ .eqv .macro .end_macro .extern #define";
    let words: Vec<_> = words.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(8);
    for dialect in ["venus", "rars"].repeat(40) {
        let mut line = |_| {
            let count = random.usize(1..5);
            let chosen = (0..count).map(|_| words[random.usize(..words.len())]);
            Vec::from_iter(chosen).join(" ") + "\n"
        };
        let program = String::from_iter((0..15).map(&mut line));
        let ran = run_program(&format!("run {dialect} --until link"), &program);
        assert!(
            ran.status <= 1 && !ran.errors.contains("panic"),
            "{program}{}",
            ran.errors
        );
    }
}

#[test]
fn the_linker_places_segments_where_it_is_told() {
    let program = ".globl _start; .data; n: .word 5; .text; _start: la t0, n; srli a0, t0, 24; \
                   lw t0, (t0); add a0, a0, t0; la t0, _start; srli t0, t0, 16; add a0, a0, t0; \
                   li a7, 93; ecall";
    let folder = Folder::with(&[("main.s", &lines(program))]);
    let run = |text: &str, options: &str| {
        folder.callpipe(&format!(
            "run fast main.s --set link.embedded-library=false --set link.text-address={text} \
             --set link.data-address=0x20000000 {options}"
        ))
    };
    assert_eq!(run("0x30000", "").status, 0x20 + 5 + 3);
    assert_eq!(run("0x40004", "").status, 0x20 + 5 + 4);
    run("0x20000000", "").fails(1, &["past the data"]);
    if let Some(qemu) = callpipe::engine::testing::peer("qemu-riscv64") {
        run("0x30000", "--until link -o main").success();
        let ran = crate::run(std::process::Command::new(qemu).arg(folder.path("main")));
        assert_eq!(ran.status, 0x20 + 5 + 3);
    }
}
