//! Seeded random programs.

use std::io::Write;
use std::process::{Command, Stdio};

use callpipe_core::testing::peer;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::{assert_passes, compile};

fn samples<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count)
        .map(|_| strategy.new_tree(&mut runner).unwrap().current())
        .collect()
}

const INTEGERS: &[&str] = &[
    "_Bool",
    "signed char",
    "char",
    "short",
    "unsigned short",
    "int",
    "unsigned",
    "long",
    "unsigned long long",
];

/// A constant expression that has no undefined behaviour. `V` wraps each leaf.
fn expression() -> impl Strategy<Value = String> {
    let number = prop_oneof![
        -3i64..4,
        any::<i16>().prop_map(i64::from),
        any::<i64>().prop_map(|number| number | 1)
    ];
    let leaf = (select(INTEGERS), number).prop_map(|(ty, number)| format!("V({ty}, {number}ll)"));
    leaf.prop_recursive(4, 16, 2, |inner| {
        let comparing = select(
            &[
                "&", "|", "^", "<", ">=", "==", "&&", "||", "+ 0u +", "- 0u -",
            ][..],
        );
        prop_oneof![
            (inner.clone(), comparing, inner.clone()).prop_map(|(a, op, b)| {
                match op.contains('u') {
                    true => format!("((unsigned){a} {op} (unsigned long long){b})"),
                    false => format!("({a} {op} {b})"),
                }
            }),
            (inner.clone(), select(&["/", "%", ">>"][..]), inner.clone())
                .prop_map(|(a, op, b)| format!("({a} {op} (({b} & 15) + 1))")),
            (inner.clone(), inner.clone(), inner.clone())
                .prop_map(|(a, b, c)| format!("({a} ? {b} : {c})")),
            (select(INTEGERS), inner.clone()).prop_map(|(ty, a)| format!("({ty})~{a}")),
            (inner.clone(), inner).prop_map(|(a, b)| format!("((float){a} < (double){b} / 3)")),
        ]
    })
}

#[test]
fn folding_agrees_with_running() {
    let expressions = samples(expression(), 400);
    let folded = expressions.join(",\n");
    let checks: String = expressions
        .iter()
        .enumerate()
        .map(|(index, each)| {
            format!("if (folded[{index}] != (long long){each}) __builtin_trap();\n")
        })
        .collect();
    let source = format!(
        "#define V(type, number) (type)number\nstatic long long folded[] = {{ {folded} }};\n\
         #undef V\n#define V(type, number) (volatile type){{ number }}\nint main(void) {{ {checks} }}"
    );
    for target in ["riscv64", "riscv32"] {
        assert_passes(target, "fast", "folding.c", &source);
    }
}

/// A struct or union called `NAME`, whose last member is `last`.
fn record() -> impl Strategy<Value = String> {
    let types = select(&[("char", 8), ("short", 16), ("int", 32), ("long", 64)][..]);
    let attribute = select(
        &[
            "",
            "",
            "",
            "",
            "__attribute__((packed))",
            "__attribute__((aligned(2)))",
            "__attribute__((aligned(16)))",
        ][..],
    );
    let member = (types, 0..6, 0..64u32, attribute.clone());
    let members = prop::collection::vec(member, 1..7).prop_map(|members| {
        let spell =
            |(index, ((ty, bits), form, width, attribute)): (usize, ((&str, u32), _, u32, _))| {
                match form {
                    0 => format!("{ty} : {};", if width < 32 { 0 } else { width % bits }),
                    1 => format!("{ty} m{index}[{}] {attribute};", width % 3 + 1),
                    2 => format!("{ty} m{index} {attribute};"),
                    _ => format!("{ty} m{index} : {} {attribute};", width % bits + 1),
                }
            };
        members
            .into_iter()
            .enumerate()
            .map(spell)
            .collect::<String>()
    });
    (select(&["", "", "1", "2", "4"][..]), select(&["struct", "struct", "union"][..]), attribute, members)
        .prop_map(|(pack, keyword, attribute, members)| format!("#pragma pack({pack})\ntypedef {keyword} {attribute} {{ {members} char last; }} NAME;\n"))
}

/// The two 64-bit targets lay records out alike.
#[test]
fn layouts_agree_with_gcc() {
    let peers = ["riscv64-linux-gnu-gcc", "x86_64-linux-gnu-gcc"].map(peer);
    peers.into_iter().flatten().for_each(check_layouts);
}

fn check_layouts(gcc: std::path::PathBuf) {
    let mut assertions = String::new();
    for (index, record) in samples(record(), 500).into_iter().enumerate() {
        let summary =
            "sizeof(NAME) * 1000000 + _Alignof(NAME) * 1000 + __builtin_offsetof(NAME, last)";
        let tree = compile("check", format!("{record}long summary = {summary};")).text();
        let ours = tree
            .split("constant ")
            .nth(1)
            .and_then(|rest| rest.split(' ').next())
            .unwrap();
        assertions += &format!("{record}_Static_assert({summary} == {ours}, {record:?});\n")
            .replace("NAME", &format!("record{index}"));
    }
    let mut child = Command::new(gcc)
        .args([
            "-w",
            "-Wno-packed-bitfield-compat",
            "-fsyntax-only",
            "-xc",
            "-",
        ])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(assertions.as_bytes())
        .unwrap();
    assert!(child.wait().unwrap().success());
}

/// Any panic, or any IR that does not verify, shows up as an internal error.
#[test]
fn damaged_programs_get_errors_and_not_crashes() {
    let programs = [
        include_str!("../programs/initializers.c"),
        include_str!("../programs/control.c"),
        include_str!("../programs/builtins.c"),
        include_str!("../programs/types.c"),
    ];
    let edit = (
        any::<prop::sample::Index>(),
        any::<prop::sample::Index>(),
        0..3,
    );
    for (program, edits) in samples(
        (select(programs.to_vec()), prop::collection::vec(edit, 1..3)),
        1500,
    ) {
        let program = program.replace("#include \"check.h\"", include_str!("../programs/check.h"));
        let mut words: Vec<&str> = program
            .split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .collect();
        for (at, from, kind) in edits {
            let (at, word) = (at.index(words.len()), *from.get(&words));
            match kind {
                0 => words[at] = word,
                1 => words.insert(at, word),
                _ => _ = words.remove(at),
            }
        }
        let run = compile("lower", words.concat());
        let is_explained = run.messages.contains("test.c:")
            && !run.messages.contains("panic")
            && !run.messages.contains("invalid IR");
        assert!(
            run.outputs.is_some() || is_explained,
            "{}\n{}",
            words.concat(),
            run.messages
        );
    }
}
