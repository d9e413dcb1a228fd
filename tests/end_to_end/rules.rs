//! Passes that are rewrite rules in a pipeline file.

use callpipe::rules::{Rule, read_rules};
use callpipe_core::pipeline::Node;
use callpipe_core::testing::{self, Run};
use callpipe_core::{Sources, Target};
use callpipe_ir::Type;

use crate::{Folder, assert_has};

/// Runs the pass that `rewrites` make, and `dce`, on the body of a function.
fn run(rewrites: &str, body: &str) -> Run {
    let pipeline = format!("passes = ['mine', 'dce']\n[rules.mine]\nrewrites = [\n{rewrites}\n]");
    let module = format!(
        "ir 2 riscv64\nfunction @f(i32 %a, i32 %b, i64 %p, i128 %w, f64 %d) {{\n{}\nreturn\n}}",
        body.replace("; ", "\n")
    );
    let target = Target::new("riscv64", None, None).unwrap();
    testing::run(target, &pipeline, &[("f.ir", module)])
}

/// The instructions that are left of `body`, whose last one must define `%r`.
#[track_caller]
fn rewritten(rewrites: &str, body: &str) -> String {
    let ty = body
        .split("%r: ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    let text = run(rewrites, &format!("{body}; store {ty} %p, %r")).text();
    let lines = text.lines().filter_map(|line| line.strip_prefix("  "));
    let lines = lines.filter(|&line| line != "return").map(|line| {
        let shown = line.split_once(" = ").or(line.split_once(", "));
        shown.unwrap().1
    });
    Vec::from_iter(lines).join("; ")
}

#[track_caller]
fn check(rewrites: &str, cases: &[(&str, Option<&str>)]) {
    for (body, expected) in cases {
        let expected = expected.map_or_else(|| rewritten("", body), String::from);
        assert_eq!(rewritten(rewrites, body), expected, "{body}");
    }
}

#[test]
fn operands_match_both_ways_and_a_name_is_one_value() {
    check(
        "{ from = '(sub (or x y) (and x y))', to = '(xor x y)' },
         { from = '(and (slt x y) (sge x y))', to = '0' }",
        &[
            (
                "%1: i32 = or %a, %b; %2: i32 = and %b, %a; %r: i32 = sub %1, %2",
                Some("xor %a, %b; %r"),
            ),
            (
                "%1: i32 = or %a, %b; %2: i32 = and %a, %a; %r: i32 = sub %1, %2",
                None,
            ),
            (
                "%1: i32 = or %a, %b; %2: i32 = and %a, %b; %r: i32 = sub %2, %1",
                None,
            ),
            (
                "%1: i32 = sge %a, %b; %2: i32 = sgt %b, %a; %r: i32 = and %1, %2",
                Some("0"),
            ),
            (
                "%1: i32 = sge %a, %b; %2: i32 = slt %b, %a; %r: i32 = and %1, %2",
                None,
            ),
        ],
    );
}

#[test]
fn constants_are_folded_and_an_undefined_one_stops_the_rule() {
    check(
        "{ from = '(urem x C)', to = '(and x (sub C 1))', if = '(eq (popcount C) 1)' },
         { from = '(udiv x C)', to = '(lshr x (log2 C))' },
         { from = '(and (shl x N) (shl -1 N))', to = '(shl x N)' },
         { from = '(lshr x (sub (width x) 1))', to = '(slt x 0)' }",
        &[
            ("%r: i32 = urem %a, 8", Some("and %a, 7; %r")),
            ("%r: i32 = urem %a, 6", None),
            ("%r: i32 = urem %a, %b", None),
            ("%r: i128 = urem %w, 8", None),
            (
                "%r: i128 = udiv %w, 18446744073709551616",
                Some("lshr %w, 64; %r"),
            ),
            ("%r: i32 = udiv %a, 12", None),
            (
                "%1: i32 = shl %a, 4; %r: i32 = and %1, -16",
                Some("shl %a, 4; %1"),
            ),
            ("%1: i32 = shl %a, 4; %r: i32 = and %1, -32", None),
            ("%r: i32 = lshr %a, 31", Some("slt %a, 0; %r")),
            ("%r: i64 = lshr %p, 63", None),
        ],
    );
}

#[test]
fn nsw_is_needed_where_it_is_written_and_kept_only_there() {
    check(
        "{ from = '(sgt (add nsw x 1) x)', to = '1' },
         { from = '(sub nsw x 1)', to = '(add nsw x -1)' },
         { from = '(sub x 2)', to = '(add x -2)' },
         { from = '(xor (add x y) -1)', to = '(sub -1 (add x y))' }",
        &[
            ("%1: i32 = add nsw %a, 1; %r: i32 = sgt %1, %a", Some("1")),
            ("%1: i32 = add %a, 1; %r: i32 = sgt %1, %a", None),
            ("%r: i32 = sub nsw %a, 1", Some("add nsw %a, -1; %r")),
            ("%r: i32 = sub nsw %a, 2", Some("add %a, -2; %r")),
            (
                "%s: i32 = add %a, %b; %r: i32 = xor %s, -1",
                Some("add %a, %b; sub -1, %s; %r"),
            ),
            (
                "%s: i32 = add nsw %a, %b; %r: i32 = xor %s, -1",
                Some("add %a, %b; sub -1, %1; %r"),
            ),
        ],
    );
}

#[test]
fn types_limit_a_rule() {
    check(
        "{ from = '(eq x -1)', to = '(eq (add x 1) 0)', type = 'i64' },
         { from = '(trunc (sext x))', to = 'x' },
         { from = '(ne (zext x) C)', to = '(ne x (trunc C))', if = '(eq (zext (trunc:x C)) C)' },
         { from = '(fmul x 2.0)', to = '(fadd x x)', type = ['f32', 'f64'] }",
        &[
            ("%r: i32 = eq %p, -1", Some("add %p, 1; eq %1, 0; %r")),
            ("%r: i32 = eq %a, -1", None),
            ("%1: i128 = sext %a; %r: i32 = trunc %1", Some("%a")),
            ("%1: i128 = sext %a; %r: i64 = trunc %1", None),
            (
                "%1: i64 = zext %a; %r: i32 = ne %1, 4294967295",
                Some("ne %a, -1; %r"),
            ),
            ("%1: i64 = zext %a; %r: i32 = ne %1, -1", None),
            ("%r: f64 = fmul %d, 2.0", Some("fadd %d, %d; %r")),
            ("%r: f64 = fmul strict %d, 2.0", None),
        ],
    );
}

#[test]
fn conditions_ask_the_analyses_and_the_target() {
    check(
        "{ from = '(ashr x C)', to = '(lshr x C)', if = '(non-negative x)' },
         { from = '(or x C)', to = '(xor x C)', if = '(and (known-zero x C) (not (immediate C)))' },
         { from = '(sub 0 (sub x y))', to = '(sub y x)', if = '(single-use (sub x y))' }",
        &[
            (
                "%1: i32 = and %a, 255; %r: i32 = ashr %1, 2",
                Some("and %a, 255; lshr %1, 2; %r"),
            ),
            ("%r: i32 = ashr %a, 2", None),
            (
                "%1: i32 = and %a, 255; %r: i32 = or %1, 4096",
                Some("and %a, 255; xor %1, 4096; %r"),
            ),
            ("%1: i32 = and %a, 255; %r: i32 = or %1, 256", None),
            ("%r: i32 = or %a, 4096", None),
            (
                "%1: i32 = sub %a, %b; %r: i32 = sub 0, %1",
                Some("sub %b, %a; %r"),
            ),
            (
                "%1: i32 = sub %a, %b; store i32 %p, %1; %r: i32 = sub 0, %1",
                None,
            ),
        ],
    );
}

#[test]
fn the_first_rule_wins_and_results_are_rewritten_in_turn() {
    check(
        "{ from = '(mul x 3)', to = '(add (mul x 2) x)' },
         { from = '(mul x C)', to = '(shl x (log2 C))' },
         { from = '(mul x 2)', to = '(add x x)' },
         { from = '(sgt|ugt x y)', to = '(slt|ult y x)' }",
        &[
            ("%r: i32 = mul 3, %a", Some("shl %a, 1; add %1, %a; %r")),
            ("%r: i32 = ugt %a, %b", Some("ult %b, %a; %r")),
            ("%r: i32 = slt %a, %b", None),
        ],
    );
}

/// Checks that a rule is refused with `message`, which points at the text after `§`.
#[track_caller]
fn refused(rule: &str, message: &str) {
    let before = &rule[..rule.find('§').unwrap()];
    let (line, column) = (
        4 + before.matches('\n').count(),
        before.split('\n').next_back().unwrap().len() + 1,
    );
    let ran = run(&rule.replace('§', ""), "");
    assert!(ran.outputs.is_none(), "{rule}");
    assert_has(
        &ran.messages,
        &[message, &format!("pipeline.toml:{line}:{column}\n")],
    );
}

#[test]
fn errors_point_into_the_rule() {
    for (from, to, message) in [
        ("(§addd x y)", "x", "did you mean `add`?"),
        ("§(add x (sub x y)", "x", "never closed"),
        ("(add x y)§)", "x", "expected the end"),
        ("(§add x)", "x", "takes 2 operands, not 1"),
        ("(add x y)", "(add x §z)", "`z` is not in `from`"),
        ("(add x §1.5)", "x", "expected an integer, found a float"),
        ("(add x §1x)", "x", "neither a name nor a number"),
        ("(add x §é-)", "x", "cannot be a name"),
        ("(add x §y:i8)", "x", "unknown type `i8`"),
        ("(eq x:i64 0)", "§x", "expected i32, found i64"),
        ("(and §nsw x y)", "x", "cannot have `nsw`"),
        ("(§load x)", "x", "cannot have `load`"),
        ("(§freeze x)", "x", "cannot have `freeze`"),
        ("§x", "x", "must be an operation"),
        ("(§add x (sub C 1))", "x", "nothing gives it a value"),
        ("(add x y)", "(trunc (§sext x))", "nothing decides a type"),
        ("(§sext x)", "x", "no types suit"),
        (
            "(add|or x 0)",
            "(§add|or|xor x 0)",
            "expected 2 choices, found 3",
        ),
        ("(ptradd x y)", "(§ptradd y x)", "must start from a name"),
        ("(mul x y)", "(shl x (log2 §y))", "expected a constant"),
    ] {
        refused(&format!("{{ from = '{from}', to = '{to}' }}"), message);
    }
    for (rest, message) in [
        ("§when = '1'", "unknown key `when`"),
        ("type = §'f32'", "does not have this type"),
        ("type = §'int'", "`int` is not a type"),
        ("if = '(§eq x 0)'", "expected a constant"),
        ("if = '(§non-negativ x)'", "did you mean `non-negative`?"),
        ("if = '(non-negative §C)'", "expected a lower-case name"),
        ("if = '(single-use (§or x C))'", "as `from` has it"),
        ("if = \"(and\\t(ne C 0) §D)\"", "expected a condition"),
        (
            "if = '''\r\n(and (ne C 0)\r\n  (ne §D 0))'''",
            "`D` is not in `from`",
        ),
    ] {
        refused(
            &format!("{{ from = '(add x C)', to = '(add C x)', {rest} }}"),
            message,
        );
    }
    refused("§{ from = '(add x y)' }", "needs `from` and `to`");
    let deep = format!("{}§{}", "(fneg ".repeat(8), "(fneg ".repeat(100_000));
    refused(
        &format!("{{ to = 'x', from = '{deep}' }}"),
        "nest at most 8 deep",
    );
    let twice =
        "{ name = 'n', to = 'x', from = '(or x 0)' }, { name = 'n', to = 'x', from = '§(or x x)' }";
    refused(twice, "already a rule `n`");
}

#[test]
fn boundary_values_refute_wrong_rules() {
    for (from, to, condition, counterexample) in [
        (
            "(sdiv x 2)",
            "(ashr x 1)",
            "",
            "x = -1, `from` gives 0 but `to` gives -1",
        ),
        ("(sgt (add x 1) x)", "1", "", "x = 2147483647"),
        (
            "(sub nsw x C)",
            "(add nsw x (sub 0 C))",
            "",
            "C = -2147483648",
        ),
        (
            "(sub 0 x)",
            "(sdiv x -1)",
            "",
            "`to` has undefined behaviour",
        ),
        (
            "(select (ne c 0) (ne x 0) 0)",
            "(and (ne c 0) (ne x 0))",
            "",
            "x = poison",
        ),
        (
            "(select c 0 (and x 0))",
            "(and x 0)",
            "(non-negative x)",
            "x is poison",
        ),
        (
            "(lshr x C)",
            "(ashr x C)",
            "(or (non-negative x) (single-use x))",
            "x = -1",
        ),
        ("(and x 0xffffffff)", "x", "", "wrong for i64"),
        ("(fadd x 0.0)", "x", "", "x = -0.0"),
        ("(feq x x)", "1", "", "x = NaN"),
    ] {
        let condition = match condition {
            "" => String::new(),
            text => format!(", if = '{text}'"),
        };
        refused(
            &format!("{{ from = '§{from}', to = '{to}'{condition} }}"),
            counterexample,
        );
    }
}

#[test]
fn rules_that_undo_each_other_are_named() {
    let ran = run(
        "{ name = 'first', from = '(mul x 2)', to = '(add x x)' },
         { name = 'there', from = '(add x x)', to = '(shl x 1)' },
         { name = 'back', from = '(shl x 1)', to = '(add x x)' }",
        "%1: i32 = mul %a, 2",
    );
    assert_has(
        &ran.messages,
        &["the rules `there` and `back` undo each other", "f.ir:3"],
    );
    let ran = run(
        "{ name = 'grow', from = '(or x y)', to = '(or (or x y) y)' }",
        "%1: i32 = or %a, %b",
    );
    assert_has(
        &ran.messages,
        &["the rule `grow` applies to its own result for ever"],
    );
}

#[test]
fn instances_are_valid_functions_for_each_type() {
    let text = "rewrites = [{ from = '(sext (udiv x C))', to = '(zext (lshr x (log2 C)))', if = '(non-negative x)' }]";
    let file = Sources::default().add("rules.toml", text.as_bytes(), false);
    let rules: Vec<Rule> = Node::read(&file.unwrap(), read_rules).unwrap();
    let instances = rules[0].instances(Type::I64);
    let types = Vec::from_iter(instances.iter().map(|instance| &*instance.types));
    assert_eq!(
        types[..3],
        ["i32 to i64", "i32 to i64, x is poison", "i32 to i128"]
    );
    assert_eq!(types.len(), 6);
    for instance in instances {
        instance.before.verify().unwrap();
        instance.after.verify().unwrap();
        assert_eq!(instance.constants, [1]);
    }
}

fn experiment() -> Folder {
    let base = "extends = 'fast'
        edit = [{ after = 'lower', insert = ['ssa', 'tidy'] }]
        groups.tidy = { passes = ['masks', 'dce'], repeat = 2 }
        [rules.masks]
        rewrites = [
          { name = 'or-minus-and', from = '(sub (or x y) (and x y))', to = '(xor x y)' },
          { from = '(xor x x)', to = '0' },
        ]";
    let program = "int main(void) {
        unsigned sum = 0;
        for (unsigned i = 0; i < 1000; i++) sum += (i | sum) - (i & sum) == (i ^ sum);
        return sum != 1000;
    }";
    Folder::with(&[
        ("base.toml", base),
        ("p.toml", "extends = 'base.toml'"),
        ("suite/a.c", program),
    ])
}

#[test]
fn uses_are_counted_through_saved_pipelines_and_the_cache() {
    let folder = experiment();
    let uses = |arguments: &str| {
        folder
            .callpipe(&format!("run {arguments} --stats stats.json"))
            .success();
        let statistics: serde_json::Value =
            serde_json::from_str(&folder.read("stats.json")).unwrap();
        let mut passes = statistics["passes"].as_array().unwrap().iter();
        let masks = passes.find(|pass| pass["name"] == "masks").unwrap();
        masks["counters"].to_string()
    };
    assert_eq!(uses("p.toml suite/a.c"), r#"{"or-minus-and":1}"#);
    let saved = folder
        .callpipe("plan p.toml suite/a.c --format toml")
        .success();
    std::fs::write(folder.path("saved.toml"), &saved).unwrap();
    assert_eq!(uses("saved.toml"), r#"{"or-minus-and":1}"#);

    let renamed = "extends = 'base.toml'\n[rules.masks]
        rewrites = [{ name = 'other', from = '(sub (or x y) (and x y))', to = '(xor x y)' }]";
    std::fs::write(folder.path("p.toml"), renamed).unwrap();
    assert_eq!(uses("p.toml suite/a.c"), r#"{"other":1}"#);

    let ran = folder.callpipe("run p.toml suite/a.c --set masks.without=['othr']");
    ran.fails(2, &["did you mean `other`?"]);
    let ran = folder.callpipe("run p.toml suite/a.c --skip ssa");
    ran.fails(2, &["`masks`", "ssa"]);
    std::fs::write(
        folder.path("p.toml"),
        "extends = 'full'\nrules.fold.rewrites = []",
    )
    .unwrap();
    folder
        .callpipe("run p.toml")
        .fails(2, &["already a pass or group named `fold`"]);
}

#[test]
fn ablation_weighs_each_rule() {
    let folder = experiment();
    folder
        .callpipe("compare p.toml --ablate --suite suite --json rows.json")
        .success();
    let results: serde_json::Value = serde_json::from_str(&folder.read("rows.json")).unwrap();
    let rows = results.get("rows").unwrap_or(&results).as_array().unwrap();
    let instructions = |ending: &str| {
        let row = rows
            .iter()
            .find(|row| row["pipeline"].as_str().unwrap().ends_with(ending));
        row.unwrap()["instructions"].as_u64().unwrap()
    };
    let whole = rows[0]["instructions"].as_u64().unwrap();
    assert!(instructions("without masks: or-minus-and") >= whole + 2000);
    assert_eq!(instructions("without masks: (xor x x) => 0"), whole);
}

#[test]
fn the_other_commands_take_a_pass_of_rules() {
    let folder = experiment();
    for copy in ["suite/b.c", "suite/c.c"] {
        std::fs::copy(folder.path("suite/a.c"), folder.path(copy)).unwrap();
    }
    folder.callpipe("verify p.toml suite/a.c").success();
    folder
        .callpipe("explore p.toml suite/a.c -o page.html")
        .success();
    folder
        .callpipe("tune p.toml --suite suite --budget 8 -o tuned.toml")
        .success();
    assert_has(&folder.read("tuned.toml"), &["or-minus-and"]);
    folder.callpipe("run tuned.toml suite/a.c").success();
    let check = "snapshot check p.toml suite/a.c --snapshots kept";
    assert_eq!(folder.callpipe(check).status, 1);
    folder
        .callpipe("snapshot accept --snapshots kept")
        .success();
    folder.callpipe(check).success();
}
