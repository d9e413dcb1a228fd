//! `load` and `execute` in a pipeline, on small programs in assembly language.

use callpipe_core::testing::{self, Run};
use callpipe_core::{Guest, Target};
use callpipe_link::Executable;
use callpipe_machine::{Layout, Outcome, Process};

const TARGETS: [&str; 2] = ["riscv64", "riscv32"];

const HELLO: &str = "
    .globl _start
_start:
    li a0, 1
    lla a1, text
    li a2, 3
    li a7, 64
    ecall
    lw a0, 0(sp)
    li a7, 93
    ecall
    .data
text: .ascii \"hi\\n\"
";

/// Assembles and links, and then runs the passes listed in `rest`.
fn run(target: &str, source: &str, rest: &str) -> Run {
    let link = "{ pass = 'link', embedded-library = false, relax = false }";
    let pipeline = format!("passes = ['parse-asm', 'asm-pass1', 'asm-pass2', {link}, {rest}]");
    testing::run(
        Target::new(target, None, None).unwrap(),
        &pipeline,
        &[("a.s", source)],
    )
}

fn outcome(run: &Run) -> &Outcome {
    run.outputs.as_ref().expect(&run.messages)[0]
        .downcast_ref()
        .unwrap()
}

#[test]
fn a_program_writes_and_exits_with_its_argument_count() {
    for target in TARGETS {
        let run = run(target, HELLO, "'load', 'execute'");
        assert_eq!(
            run.text(),
            "standard output\n  | hi\nexit status   1\ninstructions  9\n"
        );
        assert_eq!(outcome(&run).library_instructions, Some(0));
    }
}

#[test]
fn the_process_shows_its_map_stack_and_registers() {
    let text = run("riscv32", HELLO, "'load'").text();
    for part in [
        "r-x  text",
        "7f7ff000-7ffff000  rw-  stack",
        "argc        1",
        "AT_PAGESZ   4096",
        "_start",
    ] {
        assert!(text.contains(part), "{part} in\n{text}");
    }
}

#[test]
fn a_crash_names_the_fault_the_function_and_the_lines() {
    let source = ".globl _start\n_start:\n jal poke\n ebreak\npoke:\n nop\n sw a0, 8(zero)\n";
    for target in TARGETS {
        let run = run(target, source, "'load', 'execute'");
        assert_eq!(
            (outcome(&run).exit_code, outcome(&run).instructions.unwrap()),
            (139, 2)
        );
        for part in [
            "segmentation fault in `poke`: store to 0x8",
            "a.s:7:",
            "called from `_start`",
        ] {
            assert!(run.messages.contains(part), "{part} in\n{}", run.messages);
        }
    }
}

#[test]
fn the_instruction_limit_is_exact() {
    let source = ".globl _start\n_start:\n addi a0, a0, 1\n j _start\n";
    let run = run(
        "riscv64",
        source,
        "'load', { pass = 'execute', max-instructions = 1000001 }",
    );
    assert_eq!(
        (outcome(&run).exit_code, outcome(&run).instructions.unwrap()),
        (124, 1_000_001)
    );
    assert!(run.messages.contains("a.s:4:"), "{}", run.messages);
}

#[test]
fn calls_that_never_return_and_deep_recursion_outlast_the_host_stack() {
    let source = "
    .globl _start
_start:
    li a0, 300000
1:  addi a0, a0, -1
    beqz a0, 2f
    jal 1b
2:  li a1, 300000
    jal down
    srli a0, a0, 12
    li a7, 93
    ecall
down:
    beqz a1, 3f
    addi sp, sp, -16
    sw ra, 0(sp)
    addi a1, a1, -1
    jal down
    addi a0, a0, 1
    lw ra, 0(sp)
    addi sp, sp, 16
3:  ret
";
    for target in TARGETS {
        assert_eq!(
            u32::from(outcome(&run(target, source, "'load', 'execute'")).exit_code),
            300_000 >> 12
        );
    }
}

#[test]
fn damaged_executables_are_refused() {
    let run = run("riscv64", HELLO, "");
    let good = &run.outputs.as_ref().unwrap()[0]
        .downcast_ref::<Executable>()
        .unwrap()
        .bytes;
    let refusal = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = good.clone();
        change(&mut bytes);
        let error = Process::load(
            Executable::foreign("bad", bytes),
            &Guest::default(),
            Layout::linux,
        )
        .err();
        error.unwrap().into_diagnostic().unwrap().message
    };
    assert!(refusal(&|bytes| bytes.truncate(70)).contains("cannot load `bad`: it is damaged"));
    assert!(refusal(&|bytes| bytes[18] = 183).contains("not a program for little-endian RISC-V"));
    assert!(refusal(&|bytes| bytes[18] = 62).contains("the pipeline `x86-64` runs"));
    // The first program header starts at 64, with its type; its address is at 80.
    assert!(refusal(&|bytes| bytes[64] = 3).contains("dynamically linked"));
    assert!(refusal(&|bytes| bytes[80..88].fill(0xff)).contains("beyond the address space"));
}
