//! `callpipe prove`

mod rules;

use std::process::Command;

use callpipe_core::Json;
use callpipe_core::testing::peer;

use crate::{Folder, assert_has, run, support};

const PLANTED: &str = include_str!("planted.ir");

/// A pass that puts `after.ir` in the place of whatever it is given.
const SWAP: &str = "target = 'riscv64'
passes = ['swap']
[external.swap]
command = ['cat', 'after.ir']
input = 'ir'
output = 'ir'";

/// `text` with the choice at `index` for each `<<a|b|c>>`.
fn version(text: &str, index: usize) -> String {
    let mut parts = text.split("<<");
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |so_far, part| {
        let (choices, rest) = part.split_once(">>").unwrap();
        so_far + choices.split('|').nth(index).unwrap() + rest
    })
}

fn swapping(text: &str, index: usize) -> Folder {
    Folder::with(&[
        ("swap.toml", SWAP),
        ("before.ir", &version(text, 0)),
        ("after.ir", &version(text, index)),
    ])
}

/// Each function or rule in `verdicts.json`, with its verdict.
fn verdicts(folder: &Folder) -> Vec<(String, String)> {
    let json: Json = folder.read("verdicts.json").parse().unwrap();
    let row = |row: &Json| {
        let subject = row["function"].as_str().or(row["rule"].as_str());
        (
            subject.unwrap().into(),
            row["verdict"].as_str().unwrap().into(),
        )
    };
    json["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect()
}

fn other_than(verdicts: &[(String, String)], expected: &[&str]) -> Vec<(String, String)> {
    verdicts
        .iter()
        .filter(|(_, verdict)| !expected.contains(&verdict.as_str()))
        .cloned()
        .collect()
}

const PROVE_SWAP: &str = "prove swap.toml before.ir --allow-commands --json verdicts.json";

#[test]
fn planted_faults_are_found() {
    let folder = swapping(PLANTED, 1);
    assert_eq!(folder.callpipe(PROVE_SWAP).status, 1);
    let verdicts = verdicts(&folder);
    assert_eq!(verdicts.len(), PLANTED.matches("\nfunction ").count());
    assert_eq!(other_than(&verdicts, &["wrong"]), []);
}

#[test]
fn their_right_twins_are_not_blamed() {
    let folder = swapping(PLANTED, 2);
    folder.callpipe(PROVE_SWAP).success();
    let verdicts = verdicts(&folder);
    assert_eq!(verdicts.len(), PLANTED.matches("\nfunction ").count());
    assert_eq!(other_than(&verdicts, &["proved", "proved to a bound"]), []);
}

const AT_INT_MIN: &str = "ir 2 riscv64
function @is_positive(i32 %x) -> i32 {
  %minus: i32 = sub 0, %x
  %r: i32 = <<slt %minus, 0|sgt %x, 0>>
  return %r
}";

#[test]
fn a_fault_is_shown_and_can_be_saved() {
    let folder = swapping(AT_INT_MIN, 1);
    let ran = folder.callpipe("prove swap.toml before.ir --allow-commands --save case");
    ran.fails(
        1,
        &[
            "the pass `swap` changes what `is_positive` does",
            "with x = -2147483648",
            "before the pass, it returns 1",
            "after the pass, it returns 0",
        ],
    );
    assert_has(
        &ran.output,
        &["-  %r: i32 = slt %minus, 0", "+  %r: i32 = sgt %x, 0"],
    );
    folder
        .callpipe("prove case/pipeline.toml case/case.ir --allow-commands")
        .fails(1, &["x = -2147483648"]);
}

#[test]
fn a_wrong_copy_of_a_callee_is_found() {
    let text = "ir 2 riscv64
internal function @half(i32 %x) -> i32 {
  %r: i32 = sdiv %x, 2
  return %r
}
function @caller(i32 %x) -> i32 {
  %r: i32 = <<call @half(i32 %x)|ashr %x, 1|sdiv %x, 2>>
  return %r
}";
    swapping(text, 1)
        .callpipe(PROVE_SWAP)
        .fails(1, &["changes what `caller` does"]);
    let folder = swapping(text, 2);
    folder.callpipe(PROVE_SWAP).success();
    assert_eq!(verdicts(&folder), [("caller".into(), "proved".into())]);
}

#[test]
fn inlining_one_call_while_adding_another_is_no_fault() {
    let text = "ir 2 riscv64
internal function @get(i64 %p) -> i32 {
  store i32 %p, 1
  return 1
}
function @caller(i64 %p, i32 %c) -> i32 {
  branch %c, b1, b2
b1:
  <<%a: i32 = call @get(i64 %p)|store i32 %p, 1>>
  return 1
b2:
  <<store i32 %p, 1|%a: i32 = call @get(i64 %p)>>
  return 1
}";
    let folder = swapping(text, 1);
    folder.callpipe(PROVE_SWAP).success();
    assert_eq!(verdicts(&folder), [("caller".into(), "proved".into())]);
}

#[test]
fn a_fault_beyond_the_bound_is_not_called_proved() {
    let text = "ir 2 riscv64
function @f(i32 %n) -> i32 {
  jump b1(0, 1)
b1(%i: i32, %power: i32):
  %more: i32 = ult %i, %n
  %next: i32 = add %i, 1
  %tripled: i32 = mul %power, 3
  %is_rare: i32 = eq %power, -1010140999
  %spoilt: i32 = select %is_rare, 0, %tripled
  branch %more, b1(%next, <<%tripled|%spoilt>>), b2
b2:
  %r: i32 = eq %power, 0
  return %r
}";
    let folder = swapping(text, 1);
    let ran = folder.callpipe(PROVE_SWAP);
    assert_ne!(verdicts(&folder)[0].1, "proved", "{}", ran.output);
}

#[test]
fn a_slot_under_another_name_is_no_fault() {
    let text = "ir 2 riscv64
function @f() {
  slot $<<a|b>> size 4 align <<4|8>>
  store i32 $<<a|b>>, 1
  call @use(i64 $<<a|b>>)
  return
}";
    swapping(text, 1).callpipe(PROVE_SWAP).success();
}

#[test]
fn a_struct_is_passed_by_its_bytes() {
    let text = |stored| {
        format!(
            "ir 2 riscv64
function @f(i32 %x) {{
  slot $a size 4 align 4
  slot $b size 4 align 4
  store i32 $a, %x
  store i32 $b, {stored}
  call @use({{size 4 align 4}} $<<a|b>>)
  return
}}"
        )
    };
    swapping(&text("%x"), 1).callpipe(PROVE_SWAP).success();
    assert_eq!(swapping(&text("7"), 1).callpipe(PROVE_SWAP).status, 1);
}

#[test]
fn specialised_callbacks_and_footprints_raise_no_false_alarm() {
    for file in ["optimisations/specialise.c", "cases/what-callees-touch.c"] {
        let source = std::fs::read_to_string(crate::support::program(file)).unwrap();
        Folder::with(&[("a.c", &source)])
            .callpipe("prove full a.c")
            .success();
    }
}

#[test]
fn a_pass_may_use_at_once_what_it_finds_out() {
    let source = "#include <stdlib.h>
static void __attribute__((noinline)) leave(int status) { exit(status); }
int f(int x) { if (x) leave(1); return x + 1; }";
    let folder = Folder::with(&[("a.c", source)]);
    let output = folder
        .callpipe("prove full a.c --only infer-purity --json verdicts.json")
        .success();
    assert_has(
        &output,
        &["Not checked: what `infer-purity` did to symbols"],
    );
    assert_eq!(verdicts(&folder), [("f".into(), "proved".into())]);
}

const SUM: &str = "static int square(int x) { return x * x; }
int sum(const int *a, int n) { int total = 0; for (int i = 0; i < n; i++) total += square(a[i]) / 4; return total; }";

#[test]
fn the_summary_names_passes_that_never_fired() {
    let folder = Folder::with(&[("sum.c", SUM)]);
    let output = folder
        .callpipe("prove full sum.c --skip partial-unroll --json verdicts.json")
        .success();
    assert_has(
        &output,
        &[
            "changed  proved  proved to a bound  tested only",
            "Nothing is known of these",
            "unswitch",
        ],
    );
    assert_eq!(other_than(&verdicts(&folder), &["proved"]), []);
    assert_has(
        &folder.read("verdicts.json"),
        &["\"inline\"", "\"strength-reduce\""],
    );
}

#[test]
fn shards_share_out_the_changes() {
    let folder = Folder::with(&[
        ("suite/sum.c", SUM),
        (
            "suite/other.c",
            "int main(void) { int x = 2; return x - 2; }",
        ),
    ]);
    let check = |options: &str| {
        folder
            .callpipe(&format!(
                "prove full --suite suite --json verdicts.json {options}"
            ))
            .success();
        let mut verdicts = verdicts(&folder);
        verdicts.sort();
        verdicts
    };
    let mut parts = ["1/3", "2/3", "3/3"]
        .map(|shard| check(&format!("--shard {shard}")))
        .concat();
    parts.sort();
    assert_eq!(parts, check(""));
    assert_eq!(
        check("--only ssa --function main"),
        [("main".into(), "proved".into())]
    );
}

#[test]
fn verdicts_are_remembered_until_the_code_changes() {
    let folder = Folder::with(&[("sum.c", SUM)]);
    let prove = || {
        let mut command = support::callpipe();
        command
            .env("CALLPIPE_CACHE", folder.path("cache"))
            .current_dir(folder.path(""));
        run(command.args(["prove", "full", "sum.c", "--only", "ssa"])).success()
    };
    assert!(!prove().contains("remembered"));
    assert_has(&prove(), &["2 of the verdicts were remembered"]);
    std::fs::write(folder.path("sum.c"), SUM.replace("x * x", "x + x")).unwrap();
    assert_has(&prove(), &["1 of the verdicts were remembered"]);
}

#[test]
fn mistakes_in_the_options_are_named() {
    let folder = Folder::with(&[("sum.c", SUM)]);
    let prove = |options: &str| folder.callpipe(&format!("prove full sum.c --no-cache {options}"));
    prove("--only gnv").fails(2, &["no pass `gnv`", "gvn"]);
    prove("--only regalloc").fails(2, &["`callpipe verify`"]);
    prove("--json no/such.json").fails(2, &["cannot write"]);
    prove("--solver no-such-solver").fails(1, &["the solver `no-such-solver` cannot be run"]);
    prove("--solver true").fails(1, &["answers neither `sat` nor `unsat`"]);
    assert_has(
        &prove("--function summ").success(),
        &["Nothing is known of `summ`"],
    );
}

#[test]
fn a_part_of_the_suite_has_no_false_alarm() {
    let folder = Folder::with(&[]);
    folder
        .callpipe("prove full --suite --shard 2/12 --no-cache --json verdicts.json")
        .success();
    let verdicts = verdicts(&folder);
    let open = other_than(&verdicts, &["proved", "proved to a bound"]);
    assert!(
        verdicts.len() > 50 && open.len() * 5 < verdicts.len(),
        "{open:?}"
    );
}

#[test]
fn z3_finds_the_faults_too() {
    if peer("z3").is_none() {
        return;
    }
    let folder = swapping(AT_INT_MIN, 1);
    folder
        .callpipe(&format!("{PROVE_SWAP} --solver z3"))
        .fails(1, &["x = -2147483648"]);
}

#[test]
fn z3_agrees_with_the_embedded_solver() {
    if peer("z3").is_none() {
        return;
    }
    let folder = swapping(PLANTED, 2);
    folder
        .callpipe(&format!("{PROVE_SWAP} --queries queries"))
        .success();
    folder
        .callpipe("prove full --suite --shard 2/12 --queries queries")
        .success();
    let queries = support::files_in(&folder.path("queries"), &["smt2"])
        .into_iter()
        .map(|path| std::fs::read_to_string(path).unwrap());
    let answered = Vec::from_iter(
        queries
            .filter(|query| !query.contains(":status unknown"))
            .take(1500),
    );
    std::fs::write(folder.path("all.smt2"), answered.join("(reset)\n")).unwrap();
    let output = run(Command::new("z3")
        .arg("-t:1000")
        .arg(folder.path("all.smt2")))
    .success();
    let compared = answered
        .iter()
        .zip(output.lines())
        .filter(|(_, answer)| *answer != "unknown");
    let agreed = compared.inspect(|(query, answer)| {
        assert!(
            query.contains(&format!(":status {answer})")),
            "{answer}\n{query}"
        )
    });
    assert!(agreed.count() > 200);
}
