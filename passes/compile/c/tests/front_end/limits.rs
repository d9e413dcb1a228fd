//! Long programs compile, and runaway ones are refused.

use crate::{assert_refused, compile};

fn repeat(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn long_chains_compile() {
    for operator in ["+", "&&", "||", ",", "==", "* 2.0 +"] {
        let source = format!(
            "int f(int x) {{ if (x {0}) return x {0}; }}",
            format!("{operator} x ").repeat(20_000)
        );
        assert!(compile("lower", source).outputs.is_some(), "{operator}");
    }
    let arms = repeat(5_000, |arm| format!("if (x == {arm}) return {arm}; else "));
    let cases = repeat(20_000, |case| format!("case {case}: "));
    let source = format!("int f(int x) {{ {arms} switch (x) {cases} return 1; }}");
    assert!(compile("lower", source).text().contains("return 4999"));
}

#[test]
fn long_initialisers_compile_in_any_order() {
    let forwards = format!(
        "int a[] = {{ {} }}; _Static_assert(sizeof a == 800000);",
        "1,".repeat(200_000)
    );
    let backwards = format!(
        "int a[] = {{ {} }};",
        repeat(50_000, |index| format!("[{}] = 1,", 50_000 - index))
    );
    let sparse = "char a[1ul << 32] = { [(1ul << 32) - 1] = 1 };".to_owned();
    for source in [forwards, backwards, sparse] {
        assert!(compile("lower", source).outputs.is_some());
    }
}

#[test]
fn nesting_has_a_limit() {
    let nests = [
        ("(", "x", ")"),
        ("-(", "x", ")"),
        ("x ? x : ", "x", ""),
        ("f(", "x", ")"),
        ("({", "x", ";})"),
        ("x + (int)", "x", ""),
    ];
    for (open, inner, close) in nests {
        let source = |depth| {
            format!(
                "int f(int x) {{ return {}{inner}{}; }}",
                open.repeat(depth),
                close.repeat(depth)
            )
        };
        assert!(compile("lower", source(1_000)).outputs.is_some(), "{open}");
        if !open.contains('+') {
            assert_refused(&compile("lower", source(100_000)), "nested more than");
        }
    }
    let deep = |text: &str| text.repeat(100_000);
    for source in [
        format!("void f(void) {}", deep("{")),
        format!("int {}x;", deep("*")),
        format!("int x{};", deep("[1]")),
        format!("int x = {};", deep("{")),
        deep("struct {"),
        format!("#if {}\n#endif", deep("(")),
        format!(
            "#define f(x) x\n{}{}",
            "f(".repeat(3_000),
            ")".repeat(3_000)
        ),
    ] {
        assert_refused(&compile("lower", source), "nested more than");
    }
}

#[test]
fn many_modest_expansions_may_move_more_than_one_large_one() {
    let call = format!("{}{}{}", "id(".repeat(20), "x ".repeat(500), ")".repeat(20));
    let source = format!(
        "#define id(x) x\n#define skip(x)\n#define use(x) skip(x)\n#define all use({call})\n{}",
        "all\n".repeat(1_800)
    );
    let run = compile("preprocess", source);
    assert!(run.outputs.is_some(), "{}", run.messages);
}

#[test]
fn growth_has_a_limit() {
    let doubling = repeat(60, |level| {
        format!("#define m{} m{level} m{level}\n", level + 1)
    });
    assert_refused(
        &compile("preprocess", format!("#define m0\n{doubling}m60")),
        "grows past the limit",
    );
    assert_refused(
        &compile("check", "int a[] = { [0 ... 1 << 30] = 1 };"),
        "longer than the limit",
    );
    assert_refused(&compile("check", "int a[1ul << 62];"), "too large");

    let sum = format!(
        "void f(_Complex double z) {{ z{}; }}",
        " + z".repeat(100_000)
    );
    assert_refused(&compile("lower", sum), "complex or vector operations");

    let folder = tempfile::tempdir().unwrap();
    let header = folder.path().join("self.h");
    std::fs::write(&header, "#include \"self.h\"").unwrap();
    assert_refused(
        &compile("preprocess", format!("#include {header:?}")),
        "include guard",
    );
}
