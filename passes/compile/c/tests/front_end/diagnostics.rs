//! Invalid programs: one small case for each rule, with the heart of its message.

use crate::{assert_refused, compile, compile_with};

const AT_FILE_SCOPE: &[(&str, &str)] = &[
    ("int x = 09;", "cannot have the digit 9"),
    ("int x = 1.2.3;", "not a valid number"),
    ("int x = 99999999999999999999;", "too large"),
    ("char *s = \"open;", "closing \" is missing"),
    ("int x = 1；", "U+FF1B"),
    ("itn x;", "did you mean `int`?"),
    ("size_t x;", "#include <stddef.h>"),
    ("struct s { int a; }; s x;", "did you mean `struct s`?"),
    (
        "struct s { int a; }\nint main(void) {}",
        "expected `;` before `int`",
    ),
    ("int main(void) { if (1) {", "never closed"),
    ("long char c;", "do not make a type"),
    ("static extern int x;", "cannot be combined"),
    ("f() {}", "has no type"),
    ("int x; long x;", "as `long` here, but as `int` before"),
    ("int x = 1; int x = 2;", "defined twice"),
    ("int x; static int x;", "with and without `static`"),
    ("int f(char); int f();", "but as `int (char)` before"),
    (
        "int f(int); int f(a, b) int a, b; {}",
        "do not match the prototype",
    ),
    ("int f(void)[3];", "cannot return an array"),
    ("int a[2][];", "only the first `[]`"),
    ("int a[-1];", "cannot be negative"),
    ("const int n = 2; int a[n];", "must be an integer constant"),
    ("int y; int x = y;", "must be a constant"),
    ("int y; int x = (int)&y;", "must be a constant"),
    ("_Thread_local int y; int *x = &y;", "must be a constant"),
    ("int a[2] = { [2] = 1 };", "outside the array"),
    ("struct s; struct s x;", "incomplete type `struct s`"),
    ("struct s { struct s inner; };", "incomplete type"),
    (
        "struct s { int a; struct { int a; }; };",
        "two members named `a`",
    ),
    ("struct s { int a : 33; };", "from 1 to 32"),
    ("struct s { int n, a[], b; };", "must be the last member"),
    (
        "struct s { int a; }; union s x;",
        "cannot be used with `union`",
    ),
    ("enum { A, A };", "already declared"),
    ("_Alignas(3) int x;", "power of two"),
    (
        "_Static_assert(sizeof(int) == 2, \"small\");",
        "static assertion failed: \"small\"",
    ),
    (
        "int f(void) __attribute__((alias(\"g\")));",
        "does not define",
    ),
    (
        "int f(void) __attribute__((ifunc(\"g\")));",
        "does not define",
    ),
    ("_BitInt(65) x;", "from 2 to 64 bits"),
    (
        "void f(void) {\nint g(void) { return 1; }",
        "a `}` is missing above",
    ),
];

const IN_A_FUNCTION: &[(&str, &str)] = &[
    ("int count; cuont = 1;", "did you mean `count`?"),
    ("printf(\"\");", "#include <stdio.h>"),
    ("static int g(void) { return 1; }", "a `}` is missing above"),
    (
        "void g(int n, ...) {} void *q = g;",
        "variadic nested function",
    ),
    (
        "struct { int a[i]; } x, y; x = y;",
        "struct of variable length",
    ),
    (
        "{ __label__ l; int a[i]; void g(void) { goto l; } l:; }",
        "is not supported",
    ),
    ("if (1) int x;", "cannot be the body"),
    ("if (1); i++; else i--;", "no `if` just before"),
    ("1 = i;", "only a value"),
    ("const int c = 1; c++;", "`c` cannot be changed"),
    (
        "struct { const int a; } x, y; x = y;",
        "has a `const` member",
    ),
    ("p = 1;", "assigning `int` to `int *`"),
    ("long *l = p;", "incompatible pointer types"),
    ("i = s;", "assigning `struct s` to `int`"),
    ("i = (void)0;", "no value to use"),
    ("p + p;", "`+` cannot be applied to `int *` and `int *`"),
    ("1.5 % 2;", "fmod"),
    ("*i;", "only a pointer can be dereferenced"),
    ("i[0];", "only an array or a pointer"),
    ("s->first;", "use `.` instead"),
    ("(&s).first;", "write `->first`"),
    ("s.frist;", "did you mean `first`?"),
    ("&s.bits;", "no address"),
    ("register int r; &r;", "no address"),
    ("(double)p;", "cannot cast"),
    ("i ? p : 1.0;", "incompatible types `int *` and `double`"),
    ("if (s) {}", "a condition must be"),
    (
        "f(1);",
        "too few arguments: `f` takes 3 arguments, but is given 1",
    ),
    ("i();", "only a function can be called"),
    ("_Generic(i, long: 1);", "no case for `int`"),
    ("break;", "not inside a loop"),
    (
        "switch (i) { case 1 ... 3: case 2:; }",
        "already has a case",
    ),
    ("switch (i) { case i:; }", "must be an integer constant"),
    ("switch (i) { int a[i]; case 1:; }", "jumps into the scope"),
    (
        "goto in; ({ in: 1; });",
        "jumps into a statement expression",
    ),
    ("goto nowhere;", "no label `nowhere`"),
    ("twice: twice:;", "defined twice"),
    ("return 1;", "cannot have a value"),
    ("int a[i] = { 1 };", "cannot have an initial value"),
    (
        "__builtin_apply_args();",
        "`__builtin_apply_args` is not supported",
    ),
    (
        "__attribute__((target(\"bmi,avx512f\"))) void g(void);",
        "`target` is not supported",
    ),
    ("__builtin_va_arg_pack();", "only in an `extern inline`"),
    ("_Atomic long double x; x = 1;", "atomic access to"),
];

#[test]
fn invalid_declarations_are_refused() {
    for (source, expected) in AT_FILE_SCOPE {
        assert_refused(&compile("lower", source), expected);
    }
}

#[test]
fn invalid_statements_are_refused() {
    for (body, expected) in IN_A_FUNCTION {
        let source = format!(
            "struct s {{ int first, bits : 3; }}; void f(int i, int *p, struct s s) {{ {body} }}"
        );
        assert_refused(&compile("lower", source), expected);
    }
}

#[test]
fn each_error_is_reported_once_and_on_its_own_line() {
    let lines = |source| {
        let messages = compile("check", source).messages;
        let errors = messages
            .lines()
            .zip(messages.lines().skip(1))
            .filter(|(first, _)| first.starts_with("error"));
        errors
            .map(|(_, place)| place.split(':').nth(1).unwrap().parse().unwrap())
            .collect::<Vec<u32>>()
    };
    assert_eq!(
        lines("void f(int x) {\nx = 1\n\nx = ;\nfor (x = ; x; x++) {}\nx = (2;\n}"),
        [2, 4, 5, 6]
    );
    assert_eq!(
        lines("void f(void) {\nx = 1;\nx = 2;\nstruct no y;\ny.a = 1;\nif (z)\n*1;\n}"),
        [2, 4, 6, 7]
    );
}

#[test]
fn optional_warnings_find_likely_mistakes() {
    let warnings = |body: &str| {
        let source = format!(
            "#include <assert.h>\n#include <stdio.h>\n#include <stdlib.h>\nint f(int i) {{ {body} }}"
        );
        assert_eq!(compile("check", &source).messages, "");
        compile_with("check", "[options.check]\nwarnings = ['all']", source).messages
    };
    for (body, expected) in [
        (
            r#"return printf("%ld", i);"#,
            "`%ld` takes `long`, but is given `int`",
        ),
        (r#"return scanf("%d", i);"#, "is an `&` missing?"),
        (
            r#"double d; return scanf("%*s%f", &d);"#,
            "`%f` takes `float *`",
        ),
        (r#"return printf("%*d", i);"#, "no argument for `%*d`"),
        (
            r#"return printf("100%%", i);"#,
            "does not use this argument",
        ),
        ("if (i = 1) i++; return i;", "this condition assigns"),
        ("int spare; return i;", "`spare` is never used"),
        (
            "int sum; sum += i; return sum;",
            "`sum` is read, but never given a value",
        ),
        ("if (i) return 1;", "can reach its end"),
        ("for (;;) if (i) break;", "can reach its end"),
        ("switch (i) { case 0: return 1; }", "can reach its end"),
    ] {
        assert!(
            warnings(body).contains(expected),
            "{body}\n{}",
            warnings(body)
        );
    }
    for body in [
        r#"char s[9]; scanf("%8[^]]%hhx", s, s); return printf("%zu %.*s %p %c %Lf %x", sizeof i, i, s, s, *s, 1.0L, i);"#,
        "int a __attribute__((unused)), b; while ((b = i)) i--; return b;",
        "if (i) return 1; else abort();",
        "switch (i) { case 0: return 1; default: assert(0); }",
        "do { return 1; } while (0);",
        "while (1) {}",
    ] {
        assert_eq!(warnings(body), "", "{body}");
    }
}

#[test]
fn old_c_is_accepted_on_request() {
    let source = "f(a) { char *p = a; g(p); return; }";
    for options in [
        "[options.check]\npermissive = true",
        "[options.preprocess]\nstd = 'gnu89'",
    ] {
        let run = compile_with("lower", options, source);
        assert!(run.text().contains("call @g"));
        assert!(
            run.messages
                .contains("warning: the function `g` is called before"),
            "{}",
            run.messages
        );
    }
}

#[test]
fn suspect_code_gets_a_warning() {
    for (source, expected) in [
        (
            "char *f(const char *s) { return s; }",
            "`const` is discarded",
        ),
        ("int *f(void) { int x; return &x; }", "address of a local"),
        ("int f(int x) { return x / 0; }", "division by zero"),
        ("int a[1] = { 1, 2 };", "more initial values"),
        ("char c = 300;", "becomes 44"),
        ("char *s = \"\\d\";", "unknown escape"),
    ] {
        let run = compile("lower", source);
        assert!(
            run.outputs.is_some() && run.messages.contains(expected),
            "{source}\n{}",
            run.messages
        );
    }
}
