//! Directives, macros and the search for headers.

use std::fs;

use callpipe_core::testing;

use crate::{assert_refused, compile, compile_with, target};

/// The output without line markers, on one line.
fn flatten(text: &str) -> String {
    let lines = text.lines().filter(|line| !line.starts_with("# "));
    lines
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

fn expand(options: &str, source: &str) -> String {
    flatten(
        &compile_with(
            "preprocess",
            &format!("[options.preprocess]\n{options}"),
            source,
        )
        .text(),
    )
}

#[test]
fn macros_are_replaced() {
    for (source, expected) in [
        ("#define a a b\n#define b a\na b", "a a a b"),
        ("#define f(x) x g\n#define g(x) f(x)\nf(1)(2)", "1 2 g"),
        ("#define f(x) [x]\nf\n(\n1\n) f f(f(2))", "[1] f [[2]]"),
        (
            "#define s(x) #x\ns( a  \"\\n\"\n+'\"' )",
            r#""a \"\\n\" +'\"'""#,
        ),
        (
            "#define j(a,b,c) a##b##c\nj(1,,3) j(,,) j(,x,) j(<,<,=)",
            "13 x <<=",
        ),
        ("#define e\n#define m -\n-m +e+ m>", "- - + + - >"),
        (
            "#define p(f,...) g(f,##__VA_ARGS__)\np(1) p(1,2,3)",
            "g(1) g(1,2,3)",
        ),
        ("#define p(rest...) rest\np(1,2)", "1,2"),
        (
            "#define e\n#define o(...) [__VA_OPT__(x __VA_ARGS__)]\no() o(e) o(1)",
            "[] [] [x 1]",
        ),
        (
            "#define o(a,...) a##__VA_OPT__(b)##c #__VA_OPT__(a  a)\no(x) o(x,1)",
            "xc \"\" xbc \"x x\"",
        ),
        ("#define f(x) x\nf(\n#ifdef f\n1\n#else\n2\n#endif\n)", "1"),
        (
            "#define x 1\n#pragma push_macro(\"x\")\n#undef x\nx\n#pragma pop_macro(\"x\")\nx",
            "x 1",
        ),
        (
            "#define P(x) _Pragma(#x) y\nP(pack(1))",
            "#pragma pack(1) y",
        ),
        (
            "__COUNTER__ __COUNTER__\n#line 40 \"a\\\\b.c\"\n__LINE__ __FILE__",
            r#"0 1 40 "a\\b.c""#,
        ),
    ] {
        assert_eq!(expand("", source), expected, "{source}");
    }
}

#[test]
fn splices_and_comments_can_be_anywhere() {
    for (source, expected) in [
        (
            "#def\\\nine A 1\\\r\n2\nA +\\\n= \"a\\\nb\" .\\\n..",
            "12 += \"ab\" ...",
        ),
        ("a/\\\n* x *\\\n/b // c\\\nd\ne/**/f/*/ */g", "a b e f g"),
        ("/* x\n*/ # /**/ define A /*\n*/ 1\nA", "1"),
        (
            "#if 0\n\"/*\"\ndon't\n/*\n#endif\n*/\nx \\\n#endif\n#else\ny\n#endif",
            "y",
        ),
        ("%:define A(x) %:x\nA(<:) <%", "\"<:\" <%"),
    ] {
        assert_eq!(expand("", source), expected, "{source}");
    }
    assert_eq!(expand("std = 'c17'", "??=define A ??(\nA ???)"), "[ ?]");
    assert_eq!(expand("", "??("), "??(");
}

#[test]
fn conditions_use_64_bits() {
    for condition in [
        "-1 > 0u && 0xffffffff + 1 == 0x100000000",
        "(0 && 1 / 0) == 0 && (1 ? 2 : 1 / 0) == 2",
        "(1 ? -1 : 0u) > 0 && -7 / 2 == -3 && -1 >> 70 == -1",
        "'a' == 97 && '\\377' == 255 && L'\\xffffffff' < 0",
        "defined __STDC__ && !defined(nothing) && !nothing",
        "__has_include(<stddef.h>) && !__has_include(\"none.h\")",
        "__has_attribute(__packed__) && !__has_attribute(naked) && __has_builtin(__builtin_clzll)",
    ] {
        assert_eq!(
            expand("", &format!("#if {condition}\nyes\n#endif")),
            "yes",
            "{condition}"
        );
    }
    assert_eq!(
        expand("", "#if 0\n#elifdef a\n#elifndef a\nyes\n#elif 1/0\n#endif"),
        "yes"
    );
}

#[test]
fn headers_are_searched_in_order_and_read_once_if_guarded() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
    for (folder, name, text) in [
        (
            &first,
            "both.h",
            "one\n#include_next <both.h>\n#include \"beside.h\"",
        ),
        (&first, "beside.h", "#pragma once\nbeside"),
        (
            &first,
            "guarded.h",
            "#ifndef G\n#define G\nguarded\n#endif\n",
        ),
        (&first, "leaky.h", "#ifndef L\n#define L\n#endif\nleaky"),
        (&first, "forced.h", "#define FORCED forced"),
        (&second, "both.h", "two"),
    ] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join(name), text).unwrap();
    }
    let options = format!(
        "include = [{first:?}, {second:?}]\nforce-include = ['forced.h']\ndefine = ['H=<leaky.h>', 'ONE', 'GONE']\nundefine = ['GONE']"
    );
    let source = "#include <both.h>\n#include <../first/beside.h>\n#include <guarded.h>\n#include <guarded.h>\n\
                  #undef G\n#include <guarded.h>\n#include H\n#include H\nFORCED ONE GONE";
    assert_eq!(
        expand(&options, source),
        "one two beside guarded guarded leaky leaky forced 1 GONE"
    );
}

#[test]
fn a_written_file_reads_back_with_the_same_places() {
    let run = compile(
        "preprocess",
        "#include <stddef.h>\n#undef unix\n\n\nsize_t unix = missing;",
    );
    let text = run.outputs.unwrap()[0].to_file(&run.session).unwrap();
    let again = testing::run(
        target("riscv64"),
        "passes = ['preprocess', 'lex', 'parse', 'check']",
        &[("out.i", text)],
    );
    assert_refused(&again, "test.c:5:15");
}

#[test]
fn assembly_keeps_its_comments_out_and_its_lines_right() {
    let source = "#define R a0\n# it's a comment\n  li R, 'a' // one\n  frobnicate R\n";
    let run = testing::run(
        target("riscv64"),
        "passes = ['preprocess']",
        &[("a.S", source)],
    );
    assert_eq!(flatten(&run.text()), "li a0, 'a' frobnicate a0");
    let run = testing::run(
        target("riscv64"),
        "passes = ['preprocess', 'parse-asm']",
        &[("a.S", source)],
    );
    assert_refused(&run, "a.S:4:3");
}

#[test]
fn wrong_directives_are_refused() {
    for (source, expected) in [
        ("#include <stdoi.h>", "did you mean `stdio.h`?"),
        ("#inclde <stdio.h>", "did you mean `include`?"),
        ("#if 1\n", "lacks its `#endif`"),
        ("#endif", "`#endif` without `#if`"),
        (
            "#if 1\n#else\n#else\n#endif",
            "nothing but `#endif` can follow",
        ),
        ("#if 1 / 0\n#endif", "division by zero"),
        ("#if 1.5\n#endif", "only integers"),
        ("#if (1\n#endif", "expected `)`"),
        ("#define f(a, a) a", "already has a parameter"),
        ("#define f(a) #b", "must be followed by one of"),
        ("#define f(a) a ##", "needs something on its right"),
        ("#define f(a) a ## +\nf(x)", "not one token"),
        (
            "#define f(a) a\nf(1, 2)",
            "takes 1 argument, but is given 2",
        ),
        ("#define f(a) a\nf(1", "lack their closing"),
        ("#error it's wrong", "#error it's wrong"),
        ("/* open", "never closed"),
    ] {
        assert_refused(&compile("preprocess", source), expected);
    }
}
