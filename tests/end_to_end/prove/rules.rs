//! `callpipe prove` with no files.

use super::{other_than, verdicts};
use crate::{Folder, assert_has};

fn with_rules(rewrites: &str) -> Folder {
    Folder::with(&[(
        "mine.toml",
        &format!(
            "target = 'riscv64'\npasses = ['mine']\n[rules.mine]\nrewrites = [\n{rewrites}\n]"
        ),
    )])
}

#[test]
fn right_rules_are_proved_at_every_width() {
    let folder = with_rules(
        "{ from = '(sub (or x y) (and x y))', to = '(xor x y)' },
         { from = '(urem x C)', to = '(and x (sub C 1))', if = '(eq (popcount C) 1)' },
         { from = '(ashr x C)', to = '(lshr x C)', if = '(non-negative x)' }",
    );
    folder
        .callpipe("prove mine.toml --json verdicts.json")
        .success();
    let verdicts = verdicts(&folder);
    assert_eq!(
        (verdicts.len(), other_than(&verdicts, &["proved"])),
        (3, vec![])
    );
}

#[test]
fn a_rule_that_boundary_values_pass_is_refuted() {
    let folder = with_rules(
        "{ from = '(eq (add (xor x 1518500249) 1859775393) 606105819)', to = '0', type = 'i32' }",
    );
    folder.callpipe("prove mine.toml").fails(
        1,
        &[
            "this rule of `mine` is wrong for i32",
            "mine.toml:5",
            "with x = ",
            "`from` returns 1",
            "`to` returns 0",
        ],
    );
}

#[test]
fn a_rule_that_is_too_hard_is_not_called_proved() {
    let folder =
        with_rules("{ from = '(udiv (udiv x y) z)', to = '(udiv (udiv x z) y)', type = 'i64' }");
    let output = folder
        .callpipe("prove mine.toml --json verdicts.json")
        .success();
    assert_has(&output, &["Not proved: `(udiv (udiv x y) z) => "]);
    assert_eq!(verdicts(&folder)[0].1, "tested only");
}

#[test]
fn having_no_rules_is_said() {
    let folder = Folder::with(&[("none.toml", "target = 'riscv64'\npasses = ['dce']")]);
    folder
        .callpipe("prove none.toml")
        .fails(2, &["has no rewrite rules", "--suite"]);
}

#[test]
fn the_built_in_rules_are_proved() {
    // These are theorems on rounding, which a SAT solver cannot find in the circuits.
    let only_tested = [
        "exact-reciprocal",
        "round-once",
        "round-once-with-constant",
        "round-once-from-constant",
    ];
    let folder = Folder::with(&[]);
    folder
        .callpipe("prove full --no-cache --json verdicts.json")
        .success();
    let expected = only_tested.map(|rule| (rule.to_owned(), "tested only".to_owned()));
    let verdicts = verdicts(&folder);
    assert_eq!(other_than(&verdicts, &["proved"]), expected);
    assert!(verdicts.len() > 100);
}
