//! External passes that stand for one stage, or for the front end of another language.

use std::path::Path;

use callpipe_core::testing::peer;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::cases::expected_output;
use crate::support::{callpipe, files_in, program};
use crate::{Folder, Ran, run};

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/passes/experimental/python");

fn table(name: &str, command: &str, (input, output): (&str, &str)) -> String {
    format!(
        "[external.{name}]\ncommand = {command}\ninput = '{input}'\noutput = '{output}'\nformat = 'json'\n"
    )
}

fn run_on(folder: &Folder, pipeline: &str, case: &Path, options: &[&str]) -> Ran {
    let mut command = callpipe();
    run(command
        .arg("run")
        .arg(folder.path(pipeline))
        .arg(case)
        .arg("--allow-commands")
        .args(options))
}

#[test]
fn each_form_comes_back_as_it_went_out() {
    let mut pipeline = String::from("extends = 'full'\n");
    for (after, kind) in [
        ("lex", "tokens"),
        ("parse", "ast"),
        ("select", "machine-ir"),
        ("frame", "machine-ir"),
    ] {
        pipeline += &format!("[[edit]]\nafter = '{after}'\ninsert = ['cat-{after}']\n");
        pipeline += &table(&format!("cat-{after}"), "['cat']", (kind, kind));
    }
    let folder = Folder::with(&[("cat.toml", &pipeline)]);
    let cases = files_in(&program("cases"), &["c"]);
    cases.par_iter().enumerate().for_each(|(index, case)| {
        let target = ["riscv64", "x86_64"][index % 2];
        let emit = |kind: &str, skipped: &str| {
            let skips = skipped
                .split_whitespace()
                .map(|it| format!(" --skip cat-{it}"));
            let options = format!(
                "--target {target} --emit {kind}{}",
                String::from_iter(skips)
            );
            run_on(
                &folder,
                "cat.toml",
                case,
                &Vec::from_iter(options.split(' ')),
            )
        };
        let tree = emit("typed-ast", "");
        let is_same = tree.errors.contains("cannot carry `#pragma")
            || tree.success() == emit("typed-ast", "lex parse").output;
        assert!(is_same, "the tree of {} differs", case.display());
        let is_same = emit("assembly", "lex parse").success()
            == emit("assembly", "lex parse select frame").output;
        assert!(is_same, "the code of {} differs", case.display());
    });
}

/// Runs `main.c` with `made` in the place of what the passes from `first` to `last` make.
fn with_stage(first: &str, last: &str, kinds: (&str, &str), made: &Value, source: &str) -> Ran {
    let mut pipeline =
        format!("extends = 'fast'\n[[edit]]\nreplace = '{last}'\ninsert = ['mine']\n");
    if first != last {
        pipeline += &format!("[[edit]]\nremove = '{first}'\n");
    }
    pipeline += &table("mine", "['cat', 'made.json']", kinds);
    let folder = Folder::with(&[
        ("p.toml", &pipeline),
        ("made.json", &made.to_string()),
        ("main.c", source),
    ]);
    folder.callpipe("run p.toml main.c --allow-commands")
}

#[test]
fn a_lexer_may_be_external() {
    let lex = |value: Value| {
        let token = |(kind, text)| json!({ "kind": kind, "text": text });
        let start = [
            ("keyword", "int"),
            ("identifier", "main"),
            ("punctuator", "("),
            ("punctuator", ")"),
        ];
        let mut tokens = Vec::from(start.map(token));
        tokens.extend([
            token(("punctuator", "{")),
            token(("keyword", "return")),
            value,
        ]);
        tokens.extend([("punctuator", ";"), ("punctuator", "}")].map(token));
        with_stage(
            "preprocess",
            "lex",
            ("c-source", "tokens"),
            &json!({ "tokens": tokens }),
            "\n  here",
        )
    };
    assert_eq!(
        lex(json!({ "kind": "constant", "text": "0x2au" })).status,
        42
    );
    assert_eq!(lex(json!({ "kind": "long", "text": "7" })).status, 7);
    lex(json!({ "kind": "int", "text": "4294967296" })).fails(1, &["no token of the kind `int`"]);
    lex(json!({ "kind": "identifier", "text": "x", "place": "main.c:2:3" }))
        .fails(1, &["main.c:2:3", "`x`"]);
}

fn returning_a_product() -> Value {
    json!([
        { "kind": "function", "detail": "int main" },
        { "parent": 0, "kind": "parameters" },
        { "parent": 0, "kind": "block" },
        { "parent": 2, "kind": "return" },
        { "parent": 3, "kind": "binary", "detail": "*" },
        { "parent": 4, "kind": "binary", "detail": "+" },
        { "parent": 5, "kind": "constant", "detail": "1" },
        { "parent": 5, "kind": "constant", "detail": "2" },
        { "parent": 4, "kind": "constant", "detail": "5" },
    ])
}

fn with_tree(nodes: Value, source: &str) -> Ran {
    with_stage(
        "parse",
        "parse",
        ("tokens", "ast"),
        &json!({ "nodes": nodes }),
        source,
    )
}

#[test]
fn a_parser_may_be_external() {
    assert_eq!(with_tree(returning_a_product(), "").status, 15);
    let mut lame = returning_a_product();
    lame.as_array_mut().unwrap().pop();
    with_tree(lame, "").fails(1, &["node 4, a `binary`", "returned invalid `ast`"]);
    with_tree(returning_a_product(), "#pragma pack(1)")
        .fails(1, &["main.c:1:", "cannot carry `#pragma pack"]);
}

#[test]
fn an_instruction_selector_may_be_external() {
    let select = |op: &str, role: &str| {
        let code = json!([
            { "kind": "pure", "op": op, "operands": [{ "register": "v1", "role": role }], "immediate": 9 },
            { "kind": "return", "op": "ret", "operands": [{ "register": "v1", "role": "use", "fixed": "a0" }] },
        ]);
        let made = json!({ "functions": [{ "name": "main", "blocks": [{ "name": "start", "code": code }] }] });
        with_stage(
            "select",
            "select",
            ("ir", "machine-ir"),
            &made,
            "int main(void) {}",
        )
    };
    assert_eq!(select("li", "def").status, 9);
    select("lj", "def").fails(1, &["in `main`, in `start`, instruction 0", "\"lj\""]);
    select("li", "use").fails(1, &["no `li` of this kind"]);
}

#[test]
fn the_sample_register_allocator_gives_right_code() {
    let allocator = |command: &str| {
        let table = table("mine", command, ("machine-ir", "machine-ir"));
        format!(
            "extends = 'fast'\nedit = [{{ after = 'lower', insert = ['ssa'] }}, {{ replace = 'regalloc-fast', insert = ['mine'] }}]\n{table}provides = ['allocated']"
        )
    };
    let spilling = allocator(&format!("['python3', '{PYTHON}/spill_all.py']"));
    let folder = Folder::with(&[
        ("idle.toml", &allocator("['cat']")),
        ("spill.toml", &spilling),
    ]);
    let cases = files_in(&program("cases"), &["c"]);
    run_on(&folder, "idle.toml", &cases[0], &[])
        .fails(1, &["does not have the property `allocated`"]);
    if peer("python3").is_some() {
        cases.par_iter().step_by(5).for_each(|case| {
            assert_eq!(
                run_on(&folder, "spill.toml", case, &[]).success(),
                expected_output(case, "")
            );
        });
    }
}

#[test]
fn a_pipeline_declares_a_kind_of_source() {
    let pipeline = "extends = 'fast'\n[sources.shout]\nendings = ['sh1']\n\
                    [external.quiet]\ncommand = ['tr', 'A-Z', 'a-z']\ninput = 'shout'\noutput = 'c-source'\n\
                    [[edit]]\nbefore = 'preprocess'\ninsert = ['quiet']";
    let folder = Folder::with(&[
        ("p.toml", pipeline),
        ("taken.toml", &pipeline.replace("sh1", "c")),
        (
            "suite/a.sh1",
            "INT PUTS(CONST CHAR *); INT MAIN(VOID) { PUTS(\"HI\"); }",
        ),
        ("suite/a.expected", "hi\n"),
    ]);
    assert_eq!(
        folder
            .callpipe("run p.toml suite/a.sh1 --allow-commands")
            .success(),
        "hi\n"
    );
    assert!(
        folder
            .callpipe("test p.toml suite --allow-commands")
            .success()
            .contains("1 passed")
    );
    let saved = folder
        .callpipe("plan p.toml suite/a.sh1 --format toml")
        .success();
    let replay = Folder::with(&[("p.toml", &saved)]);
    assert_eq!(
        replay.callpipe("run p.toml --allow-commands").success(),
        "hi\n"
    );
    folder
        .callpipe("run fast suite/a.sh1")
        .fails(1, &["cannot tell what kind"]);
    folder
        .callpipe("run taken.toml")
        .fails(2, &["taken.toml:3:", "already `c-source`"]);
}

#[test]
fn bril_runs() {
    if peer("python3").is_none() {
        return;
    }
    let source = "\u{feff}# The mean of the first n squares.\r
        @square(x: int): int { y: int = mul x x; ret y; }
        @main(n: int, scale: float) {
          one: int = const 1; i: int = const 0; sum: int = const 0;
          cells: ptr<int> = alloc n;
        .loop:
          more: bool = lt i n;
          br more .body .done;
        .body:
          cell: ptr<int> = ptradd cells i;
          i: int = add i one;
          s: int = call @square i;
          store cell s;
          back: int = load cell;
          sum: int = add sum back;
          jmp .loop;
        .done:
          free cells;
          mean: int = div sum n;
          tiny: float = const -2.5e-11;
          tiny: float = fmul tiny scale;
          print mean more scale tiny;
        }";
    let folder = Folder::with(&[("a.bril", source), ("b.bril", "@main {\n  speculate;\n}")]);
    let bril =
        |rest: &str| folder.callpipe(&format!("run {PYTHON}/bril.toml --allow-commands {rest}"));
    assert_eq!(
        bril("a.bril -- 4 0.5").success(),
        "7 false 0.50000000000000000 -1.25000000000000005e-11\n"
    );
    bril("b.bril").fails(1, &["line 2: `speculate`"]);
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_tree_is_refused_or_runs(
        index in 0..9usize,
        key in prop::sample::select(&["kind", "detail", "parent"][..]),
        value in prop_oneof![
            (0..12).prop_map(Value::from),
            prop::sample::select(&["", "if", "type", "member", "asm", "struct", "(no", "é", "declaration", "."][..]).prop_map(Value::from),
        ],
    ) {
        let mut nodes = returning_a_product();
        nodes[index][key] = value;
        let ran = with_tree(nodes, "");
        prop_assert!(!ran.errors.contains("panicked") && (ran.status != 1 || ran.errors.contains("error")));
    }
}
