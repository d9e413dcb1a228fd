//! What each artifact looks like, and how lean the IR is.

use callpipe_ir::Linkage;

use crate::{compile, compile_with};

const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hi\" \"!\"); }\n";

#[test]
fn views_fold_system_headers_away() {
    assert_eq!(
        compile("preprocess", HELLO).text(),
        "# 2 \"test.c\"\nint main(void) { puts(\"hi\" \"!\"); }\n"
    );
    let tokens = compile("lex", HELLO).text();
    assert_eq!(tokens.lines().count(), 12);
    assert!(
        tokens.contains("test.c:2:23          string      \"hi!\""),
        "{tokens}"
    );
    assert_eq!(
        compile("parse", HELLO).text(),
        "function int main\n  parameters\n    parameter void\n  block\n    call\n      name puts\n      string \"hi!\"\n"
    );
}

#[test]
fn the_typed_tree_shows_every_conversion() {
    let expected = "\
function f : double (char, int *)
  parameter c : char
  parameter p : int *
  block
    return
      convert : double
        binary + : int
          convert : int
            load : char
              local c : char
          load : int
            dereference : int
              binary + : int *
                load : int *
                  local p : int *
                constant 8 : long
";
    assert_eq!(
        compile("check", "double f(char c, int *p) { return c + p[1 + 1]; }").text(),
        expected
    );
}

#[test]
fn json_trees_name_each_parent() {
    let run = compile("check", "int x = 1 + 2;");
    let json = run.outputs.unwrap()[0].to_json(&run.session);
    let nodes = json["nodes"].as_array().unwrap();
    assert_eq!(
        nodes
            .iter()
            .map(|node| node["parent"].as_u64())
            .collect::<Vec<_>>(),
        [None, Some(0), Some(1)]
    );
    assert_eq!(
        (&nodes[2]["detail"], &nodes[2]["type"], &nodes[2]["place"]),
        (&"3".into(), &"int".into(), &"test.c:1:11".into())
    );
}

#[test]
fn saved_files_give_the_same_code_however_they_were_saved() {
    let clean = "#define TWO \\\n 2\n// note\nchar *s = \"a\\\nb\";\nint f(void) { return TWO; }\n";
    let expected = compile("lower", clean).text();
    let gbk = [&b"/* \xd6\xd0\xce\xc4 */"[..], clean.as_bytes()].concat();
    for variant in [
        clean.replace('\n', "\r\n").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        format!("\u{FEFF}{clean}").into_bytes(),
        clean.trim_end().into(),
        gbk,
    ] {
        assert_eq!(compile("lower", variant).text(), expected);
    }
}

#[test]
fn scalars_stay_out_of_memory_and_conditions_branch() {
    let ir = compile(
        "lower",
        "int f(int a, int b) { int n = 0; while (a && !b) n += a--; return n; }",
    )
    .text();
    assert!(
        !ir.contains("load")
            && !ir.contains("store")
            && !ir.contains(" ne ")
            && !ir.contains(" eq "),
        "{ir}"
    );
}

#[test]
fn only_what_is_needed_is_emitted() {
    let source = "void never(void); static inline void unused(void) { never(); }
                  static inline int used(void) { return sizeof \"dropped\"; }
                  int f(void) { if (0) never(); return used(); }";
    let ir = compile("lower", source).text();
    assert!(ir.contains("@used() -> i32"), "{ir}");
    assert!(
        !ir.contains("unused") && !ir.contains("dropped") && !ir.contains("call @never"),
        "{ir}"
    );
}

#[test]
fn an_inline_definition_serves_calls_but_not_addresses() {
    let defines = |user: &str| {
        let run = compile(
            "lower",
            format!("inline int one(void) {{ return 1; }} {user}"),
        );
        let module = run.outputs.as_ref().unwrap()[0]
            .downcast_ref::<callpipe_ir::Module>()
            .unwrap();
        module.header.symbols[&callpipe_core::Name::new("one")].linkage
    };
    assert_eq!(defines("int f(void) { return one(); }"), Linkage::Internal);
    assert_eq!(defines("int (*f)(void) = one;"), Linkage::InlineOnly);
    assert_eq!(defines("extern int one(void);"), Linkage::External);
}

#[test]
fn options_take_back_the_promises_to_the_optimiser() {
    let source = "double f(int *p, double x) { return (*p + 1) + x * x; }";
    let plain = compile("lower", source).text();
    for (option, mark) in [
        ("wrapv = true", "nsw"),
        ("contract = false", "fma"),
        ("strict-aliasing = false", "alias"),
    ] {
        let ir = compile_with("lower", &format!("[options.lower]\n{option}"), source).text();
        assert!(
            plain.contains(mark) && !ir.contains(mark),
            "{option}\n{plain}\n{ir}"
        );
    }
    assert!(
        !compile("lower", format!("#pragma STDC FP_CONTRACT OFF\n{source}"))
            .text()
            .contains("fma")
    );
}

#[test]
fn folding_keeps_what_the_float_environment_shows() {
    let is_folded = |options: &str, source: &str| {
        let text = crate::compile_with("check", options, source).text();
        let (_, last) = text.rsplit_once("return").unwrap();
        last.trim_start().starts_with("constant")
    };
    let on = "\n#pragma STDC FENV_ACCESS ON\n";
    let off = "\n#pragma STDC FENV_ACCESS OFF\n";
    let returning = |value: &str| format!("double f(void) {{ return {value}; }}");
    for value in [
        "-1 / 0.0",
        "1e308 * 10",
        "0 / 0.0",
        "(float)1e300",
        "__builtin_nan(\"\") < 1",
    ] {
        assert!(!is_folded("", &returning(value)), "{value}");
    }
    for value in ["1.0 / 3", "1.0 - 1.0", "(float)0.1", "(float)16777217"] {
        let function = returning(value);
        assert!(is_folded("", &function), "{value}");
        assert!(!is_folded("", &format!("{on}{function}")), "{value}");
        let option = "[options.check]\nrounding-math = true";
        assert!(!is_folded(option, &function), "{value}");
    }

    let third = returning("1.0 / 3");
    assert!(is_folded("", &format!("{on}{off}{third}")));
    assert!(is_folded("", &format!("void g(void) {{{on}}}{third}")));
    assert!(!is_folded(
        "",
        &format!("{on}void g(void) {{{off}}}{third}")
    ));
    assert!(!is_folded("", &third.replace('{', &format!("{{{on}"))));

    let constants = "static double x = 1 / 0.0, y = 1.0 / 3; int a[(int)2.5] = {1, 2};
        switch (*a) { case (int)1.5: return 2; }";
    assert!(is_folded(
        "",
        &format!("{on}double f(void) {{ {constants} }}")
    ));
}
