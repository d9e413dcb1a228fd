//! IR text: what is read prints the same, and what is wrong is refused at its line.

use callpipe_core::testing::{Run, run};
use callpipe_core::{About, Context, NoOptions, Pass, Registration, Result, Target, register};
use callpipe_ir::Module;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

struct Unchanged;

register!(Registration::pass::<Unchanged>());

impl Pass for Unchanged {
    const ABOUT: About = About::new("unchanged", "Does nothing");
    type In = Module;
    type Out = Module;
    type Options = NoOptions;

    fn run(module: Module, _: &NoOptions, _: &Context) -> Result<Module> {
        Ok(module)
    }
}

fn read(text: impl AsRef<[u8]>) -> Run {
    run(
        Target::custom("riscv64", "none", 64, "", ""),
        "passes = [\"unchanged\"]",
        &[("a.ir", text)],
    )
}

/// Every form of the present version. Each later callpipe must still read these files.
const EVERY_FORM: &str = include_str!("version-2.ir");
const VERSION_1: &str = include_str!("version-1.ir");

#[test]
fn version_1_is_migrated() {
    assert_eq!(
        read(VERSION_1).text(),
        VERSION_1.replacen("ir 1", "ir 2", 1)
    );
    let spinning = read("ir 1 riscv64\nfunction @f() {\njump b1\nb1:\njump b1\n}").text();
    assert!(spinning.contains("b1:\n  endless\n"), "{spinning}");
}

#[test]
fn every_form_prints_as_it_was_read() {
    assert_eq!(read(EVERY_FORM).text(), EVERY_FORM);
}

#[test]
fn line_endings_comments_and_a_byte_order_mark_change_nothing() {
    let saved = format!(
        "\u{feff}{}",
        EVERY_FORM.trim_end().replace('\n', " ; note\r\n")
    );
    assert_eq!(read(saved).text(), EVERY_FORM);
}

#[test]
fn mistakes_are_refused_at_their_line() {
    let mistakes = [
        ("%1: i32 = add %x, %y", "`%y` is not defined"),
        ("%1: i64 = add %x, 1", "operand 1 is i32, not i64"),
        ("%1: i32 = add %1, 1", "not defined on every path"),
        ("%1: i32 = add %x", "wrong number of operands"),
        ("%1: i32 = add %x, 99999999999", "not a valid operand"),
        ("%1: f32 = sext %x", "cannot take that operand"),
        ("%1: i32 = plus %x, 1", "expected an operation"),
        ("%x = copy 1", "declared with `var`"),
        ("jump nowhere\nb1:", "`nowhere` is not defined"),
        ("jump b1\nb1(%y: i32):", "do not fit the block's parameters"),
    ];
    for (line, complaint) in mistakes {
        let messages = read(format!(
            "ir 2 riscv64\nfunction @f(i32 %x) -> i32 {{\n{line}\nreturn %x\n}}"
        ))
        .messages;
        assert!(
            messages.contains(complaint) && messages.contains("a.ir:3:"),
            "{line}: {messages}"
        );
    }
    assert!(read("ir 3 riscv64").messages.contains("version 3"));
    assert!(
        read("ir 1 riscv32")
            .messages
            .contains("made for the target `riscv32`")
    );
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_text_is_refused_or_prints_stably(to: prop::sample::Index, from: prop::sample::Index, removes: bool) {
        let mut words: Vec<_> = EVERY_FORM.split_inclusive([' ', '\n', '(', '{']).collect();
        let (to, from) = (to.index(words.len()), from.index(words.len()));
        words[to] = if removes { "" } else { words[from] };
        let first = read(words.concat());
        prop_assert!(!first.messages.contains("panicked"), "{}", first.messages);
        if first.outputs.is_some() {
            prop_assert_eq!(read(first.text()).text(), first.text());
        }
    }
}
