//! Links small programs and runs them under QEMU. Each exits with a number that it has computed.

use callpipe_core::testing::{Run, peer, run};

use crate::{ASSEMBLE, Random, file_of, run_peer, target};

const START: &str = "
        .globl  _start
_start: lla     gp, __global_pointer$
        call    main
        li      a7, 93
        ecall
        .globl  main
";

fn link(march: &str, options: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Run {
    let pipeline = format!(
        "passes = [\"parse-asm\", \"asm-pass1\", \"asm-pass2\", \"link\"]\n[options.link]\n{options}"
    );
    run(target(march), &pipeline, files)
}

/// Checks the exit status on both widths, with and without relaxation. `main` follows [`START`].
fn check(main: &str, others: &[&str], status: i32) {
    let main = format!("{START}{main}");
    let files: Vec<_> = ["a.s", "b.s", "c.s"]
        .into_iter()
        .zip([&main[..]].into_iter().chain(others.iter().copied()))
        .collect();
    for (march, qemu) in [("rv64gc", "qemu-riscv64"), ("rv32gc", "qemu-riscv32")] {
        for options in ["relax = true", "relax = false"] {
            let executable = file_of(&link(march, options, &files));
            if let Some(qemu) = peer(qemu) {
                assert_eq!(
                    run_peer(&qemu, &[], &executable).0.status.code(),
                    Some(status),
                    "{march} {options}"
                );
            }
        }
    }
}

#[test]
fn strong_beats_common_beats_weak() {
    let main = ".weak a, b, missing\n.comm b2, 4\nmain: lw a0, a\nlw a1, b\nadd a0, a0, a1\nlla a1, missing\nadd a0, a0, a1\nret\n.data\na: .word 1\nb: .word 2";
    check(
        main,
        &[".comm a, 4\n.comm b, 4", ".globl a\n.data\na: .word 40"],
        40,
    );
}

#[test]
fn a_weak_reference_needs_no_definition() {
    check(
        "main: lla a0, maybe + 9\nret\n.weakref maybe, missing",
        &[],
        9,
    );
}

#[test]
fn one_copy_of_a_comdat_group_is_kept() {
    let copy = |value| {
        format!(".section .text.f, \"axG\", @progbits, f, comdat\n.globl f\nf: li a0, {value}\nret")
    };
    check("main: tail f", &[&copy(7), &copy(8)], 7);
}

#[test]
fn constructors_are_sorted_by_priority() {
    let main = "main: lla a1, __init_array_start\nlla a2, __init_array_end\nli a0, 0
        1: lw a3, (a1)\nslli a0, a0, 2\nadd a0, a0, a3\naddi a1, a1, 4\nbne a1, a2, 1b\nret
        .section .init_array\n.word 3\n.section .init_array.00200\n.word 2";
    check(main, &[".section .init_array.00101\n.word 1"], 0b01_10_11);
}

#[test]
fn thread_local_offsets_agree_with_the_got() {
    let main = "main: li tp, 0\nla.tls.ie a0, late\nlui a1, %tprel_hi(late)\nadd a1, a1, tp, %tprel_add(late)
        addi a1, a1, %tprel_lo(late)\nadd a0, a0, a1\nlga a2, one\nlw a2, (a2)\nadd a0, a0, a2\nlla a1, early\nret
        .section .tdata\nearly: .word 1\n.section .tbss\n.balign 16\nlate: .zero 4\n.data\none: .word 1";
    check(main, &[], 33);
}

#[test]
fn distances_and_alignment_follow_relaxation() {
    let main = "main: mv s1, ra\n.Lbase: call f\ncall f\nlw a0, table\nlla a1, .Lbase\nadd a1, a1, a0\njr a1\nunimp
        .balign 16\n.Lcase: auipc a0, 0\nandi a0, a0, 15\naddi a0, a0, 5\njr s1\nf: ret\n.section .rodata\ntable: .word .Lcase - .Lbase";
    check(main, &[], 5);
}

#[test]
fn an_indexed_upper_part_is_not_made_relative_to_gp() {
    let main = "main: li a0, 4\nlui t0, %hi(x)\nadd t0, t0, a0\nlw a0, %lo(x)(t0)\nlui t1, %hi(y)\nlw a1, %lo(y)(t1)
        add a0, a0, a1\nret\n.data\nx: .word 1, 20\ny: .word 3";
    check(main, &[], 23);
    let view = link("rv64gc", "", &[("a.s", format!("{START}{main}"))]).text();
    assert!(
        view.contains("a1, -2040(gp)")
            && view.contains("a0, 0(t0)")
            && view.contains("R_RISCV_JAL "),
        "{view}"
    );
}

#[test]
fn only_needed_members_and_sections_are_linked() {
    let members = [
        (
            "f.s",
            ".globl f\nf: tail g\n.section .text.dead\ncall nowhere",
        ),
        ("g.s", ".globl g\ng: ret"),
        ("h.s", ".globl main\nmain: ret"),
    ];
    let archive = file_of(&run(
        target("rv64gc"),
        r#"passes = ["parse-asm", "asm-pass1", "asm-pass2", "archive"]"#,
        &members,
    ));
    let files = [
        ("lib.a", archive),
        ("a.s", format!("{START}main: tail f").into_bytes()),
    ];
    let view = link("rv64gc", "", &files).text();
    assert!(
        view.contains("lib.a(g.o)") && !view.contains("h.o") && !view.contains(".text.dead"),
        "{view}"
    );
    assert!(
        link("rv64gc", "gc-sections = false", &files)
            .messages
            .contains("`nowhere` is not defined")
    );
}

#[test]
fn errors_name_the_source_lines() {
    let messages = link(
        "rv64gc",
        "",
        &[
            ("a.s", format!("{START}main: call helper")),
            ("b.s", "nop\nhelper: ret".into()),
        ],
    )
    .messages;
    assert!(
        messages.contains("a.s:8:7") && messages.contains("b.s:2:1") && messages.contains(".globl"),
        "{messages}"
    );
    let messages = link(
        "rv64gc",
        "",
        &[
            ("a.s", format!("{START}main: ret")),
            ("b.s", ".globl main\nmain: ret".into()),
        ],
    )
    .messages;
    assert!(
        messages.contains("defined twice")
            && messages.contains("a.s:8:1")
            && messages.contains("b.s:2:1"),
        "{messages}"
    );
    let narrow = file_of(&run(target("rv32gc"), ASSEMBLE, &[("a.s", "nop")]));
    assert!(
        link("rv64gc", "", &[("a.o", narrow)])
            .messages
            .contains("its ABI is `ilp32d`")
    );
}

#[test]
fn references_and_definitions_must_agree_on_being_thread_local() {
    for (reference, section, is_refused) in [
        ("la.tls.ie", ".tdata", false),
        ("la.tls.ie", ".data", true),
        ("la", ".tdata", true),
    ] {
        let files = [
            ("a.s", format!("{START}main: {reference} a0, x")),
            ("b.s", format!(".section {section}\n.globl x\nx: .word 1")),
        ];
        let run = link("rv64gc", "", &files);
        assert_eq!(
            (run.outputs.is_none(), run.messages.contains("thread-local")),
            (is_refused, is_refused),
            "{}",
            run.messages
        );
    }
}

#[test]
fn damaged_objects_are_linked_or_refused_with_a_message() {
    let text = format!(
        "{START}main: lw a0, x\n.balign 16\nlga a1, x\nbeqz a0, main\nret\n.data\nx: .word main\n.comm c, 8"
    );
    let object = file_of(&run(target("rv64gc"), ASSEMBLE, &[("a.s", text)]));
    let mut random = Random(4);
    for _ in 0..3000 {
        let mut damaged = object.clone();
        for _ in 0..2 {
            damaged[random.below(object.len())] = random.pick(&[0, 1, 2, 3, 8, 19, 24, 43, 0xff]);
        }
        let run = link("rv64gc", "", &[("a.o", damaged)]);
        match run.outputs {
            Some(_) => assert!(run.text().starts_with("executable")),
            None => assert!(
                run.messages.contains("error") && !run.messages.contains("panic"),
                "{}",
                run.messages
            ),
        }
    }
}
