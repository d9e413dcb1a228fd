//! The assembler's own rules and refusals.

use callpipe_asm::Object;
use callpipe_core::testing::run;
use callpipe_riscv::isa::{Op, Xlen};
use callpipe_riscv::syntax::constant_sequence;

use crate::{ASSEMBLE, Random, assemble, file_of, section, target};

fn data(text: &str) -> Vec<u8> {
    section(&assemble("rv64gc", &format!(".data\n{text}")), ".data")
        .bytes
        .clone()
}

#[test]
fn macros_and_conditionals_expand() {
    assert_eq!(
        data(".macro m a, b=2\n.byte \\a, \\b\n.endm\nm 1\nm b=4 a=3\nM 2 + 3 6"),
        [1, 2, 3, 4, 5, 6]
    );
    assert_eq!(
        data(".macro m all:vararg\n.irp x, \\all\n.byte \\x\n.endr\n.endm\nm 1, 2"),
        [1, 2]
    );
    assert_eq!(
        data(".macro m n\n.if \\n == 0\n.exitm\n.endif\n.byte \\n\nm \\n-1\n.endm\nm 3"),
        [3, 2, 1]
    );
    assert_eq!(
        data(".irpc d, 78\n.byte \\d\n.endr\n.ifc a,a\n.byte 1\n.else\n.byte 2\n.endif"),
        [7, 8, 1]
    );
    assert_eq!(data("n = 1\n.rept 3\n.byte n\nn = n * 2\n.endr"), [1, 2, 4]);
    assert_eq!(
        data("s: .ascii \"abc\"\nlength = . - s\n.if length == 3\n.byte length\n.endif"),
        b"abc\x03"
    );
    assert_eq!(
        data(".byte a\na = b + 1\nb = end - start\nstart: .space 4 - (. - start), 9\nend:"),
        [5, 9, 9, 9, 9]
    );
}

#[test]
fn files_as_people_save_them_give_the_same_bytes() {
    let clean = "start:\n  li a0, 1 # one\n  .rept 2\n  j start\n  .endr\n";
    let saved = b"\xEF\xBB\xBFstart:\r\n  li a0, 1 # \xD2\xBB\r\n  .rept 2\r\n  j start\r\n  .endr";
    let files = [clean.as_bytes(), saved]
        .map(|text| file_of(&run(target("rv64gc"), ASSEMBLE, &[("a.s", text)])));
    assert_eq!(files[0], files[1]);
}

#[test]
fn errors_name_their_place() {
    let cases = [
        ("addi a0, a0, 2048", "1:1", "-2048 to 2047"),
        ("add a0, a1", "1:11", "another operand"),
        ("addi a0, a0, a1", "1:14", "not a register"),
        ("nop\nadi a0, a0, 1", "2:1", "did you mean"),
        ("sh1add a0, a0, a1", "1:1", "`zba` extension"),
        ("x:\nx:", "2:1", "defined twice"),
        ("j 1f", "1:1", "no label `1:` after"),
        ("j .Lmissing", "1:1", "not defined"),
        ("a = b\nb = a", "1:1", "in terms of itself"),
        (".byte 256", "1:1", "does not fit"),
        (".bss\n.word 1", "2:1", "only zeros"),
        (".if 1", "1:1", "no `.endif`"),
        (".macro m\nm\n.endm\nm", "4:1", "nested more than"),
        (".rept 1 << 40\n.endr", "1:1", "more than 64 MiB"),
        (".zero 1 << 40", "1:1", "larger than"),
        ("a: .space 9 - (b - a)\nb:", "1:4", "depends on itself"),
        ("j far\n.zero 1 << 20\nfar:", "1:1", "bytes away"),
        (".altmacro", "1:1", "not supported"),
        ("# 40 \"a.s\"\nnop x", "40:5", "end of the statement"),
    ];
    for (text, place, message) in cases {
        let run = run(target("rv64gc"), ASSEMBLE, &[("a.s", text)]);
        let is_right =
            run.messages.contains(&format!("a.s:{place}")) && run.messages.contains(message);
        assert!(
            run.outputs.is_none() && is_right,
            "{text}\n{}",
            run.messages
        );
    }
}

#[test]
fn li_computes_any_constant() {
    let mut random = Random(2);
    for _ in 0..20_000 {
        let bits = (random.below(1 << 32) << 32 | random.below(1 << 32)) as i64;
        let value = (bits >> random.below(64) << random.below(64))
            .wrapping_add(random.pick(&[0, -1, 0x800, -0x801]));
        let computed = constant_sequence(value, Xlen::Rv64).into_iter().fold(
            0i64,
            |register, (op, immediate)| match op {
                Op::Lui => ((immediate << 12) as i32).into(),
                Op::Addiw => (register.wrapping_add(immediate) as i32).into(),
                Op::Slli => register << immediate,
                _ => register.wrapping_add(immediate),
            },
        );
        assert_eq!(computed, value);
    }
}

#[test]
fn scrambled_statements_are_assembled_or_refused_with_a_message() {
    let words: Vec<_> = "\n \n \n \n , , ( ) - + * / % << ' \" \\ : ; = # /* . 0 1 1f 1b 0x7fffffffffffffff a b a: b: 1: a0 sp %hi %lo \
        li la lw sw addi beqz j call c.j .word .byte .ascii .space .org .align .set .size .comm .globl .weak .section \
        .macro .endm .rept .endr .irp .if .else .endif .uleb128 .float .fill .option .bss"
        .split(' ')
        .collect();
    let mut random = Random(3);
    for _ in 0..3000 {
        let text = (0..1 + random.below(9))
            .map(|_| random.pick(&words))
            .collect::<Vec<_>>()
            .join(random.pick(&[" ", " ", ""]));
        let run = run(target("rv64gc"), ASSEMBLE, &[("a.s", &text)]);
        match run.outputs {
            Some(_) => assert!(
                run.text().starts_with("object")
                    && Object::from_elf("a.o".into(), &file_of(&run)).is_ok(),
                "{text:?}"
            ),
            None => assert!(
                run.messages.contains("a.s:") && !run.messages.contains("panic"),
                "{text:?}\n{}",
                run.messages
            ),
        }
    }
}
