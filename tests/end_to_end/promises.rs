//! What the optimiser must remove from C, and what it must not assume.

use crate::{Folder, assert_has};

/// The IR that `full` makes of `source`.
fn optimised(source: &str) -> String {
    Folder::with(&[("a.c", source)])
        .callpipe("run full a.c --emit ir")
        .success()
}

#[test]
fn the_textbook_cases_are_optimised_away() {
    for (source, gone) in [
        (
            "int g(void); int f(void) { int x = 1; while (g()) if (x != 1) x = 2; return x; }",
            "ne ",
        ),
        (
            "int f(unsigned char a, unsigned b) { return a + b % 10 < 300 ? 7 : 8; }",
            "8\n",
        ),
        (
            "int f(int x) { if (x > 5 && x < 9) return x * 3 > 100; return 0; }",
            "mul",
        ),
        (
            "int f(int n) { int sum = 0; for (int i = 0; i < n; i++) sum += i; return sum; }",
            "%i: i32",
        ),
        (
            "void f(int *p, int *q, int c) { *p = 11; if (c) *q = 2; *p = 3; }",
            ", 11",
        ),
        (
            "#include <string.h>
            static void get(void *to, const void *from, size_t n) { memcpy(to, from, n); }
            long f(const char *p) { long x; get(&x, p, sizeof x); return x; }
            int g(const char *p) { int x; get(&x, p, sizeof x); return x; }",
            "memcpy(",
        ),
    ] {
        let text = optimised(source);
        assert!(
            !text.contains(gone),
            "`{gone}` remains of {source}:\n{text}"
        );
    }
}

#[test]
fn a_load_through_restrict_leaves_its_loop() {
    let is_hoisted = |qualifier: &str| {
        let text = optimised(&format!(
            "void f(int *a, int *{qualifier} k, int n) {{ for (int i = 0; i < n; i++) a[i] = *k + i; }}"
        ));
        let (before, _) = text.split_once("store").unwrap();
        before.rsplit_once("load").unwrap().1.contains("jump")
    };
    assert!(is_hoisted("restrict") && !is_hoisted(""));
}

#[test]
fn indexing_uses_zba() {
    let folder = Folder::with(&[("a.c", "long f(long *a, long i) { return a[i]; }")]);
    let text = folder.callpipe("run full a.c --march rv64gc_zba --emit assembly");
    assert_has(&text.success(), &["sh3add"]);
}

#[test]
fn an_endless_loop_stays() {
    for body in [
        "for (;;) { if (n == 1) return 0; n *= 2; }",
        "while (1) { if (n == 1) return 0; n *= 2; }",
        "again: if (n == 1) return 0; n *= 2; goto again;",
    ] {
        let source =
            format!("int f(unsigned n) {{ {body} }} int main(int c, char **v) {{ f(c + 1); }}");
        let ran = Folder::with(&[("a.c", &source)])
            .callpipe("run full a.c --set execute.max-instructions=100000");
        assert_eq!(ran.status, 124, "{body}");
    }
}

#[test]
fn a_function_is_not_known_by_its_name_alone() {
    let folder = Folder::with(&[
        (
            "main.c",
            "double log(double); unsigned long strlen(const char *); extern int calls;
            int main(void) { int before = calls; log(1); strlen(\"\"); return calls - before; }",
        ),
        (
            "own.c",
            "int calls; double log(double x) { return calls++; } unsigned long strlen(const char *s) { return calls++; }",
        ),
    ]);
    for pipeline in ["full", "small", "whole"] {
        assert_eq!(
            folder
                .callpipe(&format!("run {pipeline} main.c own.c"))
                .status,
            2,
            "{pipeline}"
        );
    }
}

#[test]
fn assembly_finds_the_static_of_its_own_file() {
    let folder = Folder::with(&[
        (
            "a.c",
            "static int counter __attribute__((used)) = 11; int other(void);
            int main(void) { int v; __asm__(\"lw %0, counter\" : \"=r\"(v)); return v + other(); }",
        ),
        (
            "b.c",
            "int counter = 22; int other(void) { return counter; }",
        ),
    ]);
    for files in ["a.c b.c", "b.c a.c"] {
        assert_eq!(folder.callpipe(&format!("run whole {files}")).status, 33);
    }
}
