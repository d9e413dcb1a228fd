//! Random loops over arrays that may overlap print the same with and without optimisation.
//!
//! The programs have no undefined behaviour: data is unsigned, and counters stay from 0 to 24.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::Folder;
use crate::host::any_target;

const PRELUDE: &str = r#"
#include <stdio.h>
unsigned words[256], total, x0 = 3;
unsigned char bytes[256];
unsigned short halves[16][32];
struct { unsigned long long wide; unsigned narrow; } pairs[128];
struct { unsigned low[1100], high[128]; } far_away;
#define far (*(typeof(far_away) *)where)
void *where = &far_away;
__attribute__((noinline)) static void touch(unsigned *p) { total += *p += 3; }
static unsigned pick(unsigned a, unsigned b) { return a > b && a < 200 ? a : b; }
"#;

const MAIN: &str = r#"
int main(void) {
    for (int round = 0; round < 12; round++) {
        for (int i = 0; i < 256; i++) bytes[i] = words[i] += i * 77 + round;
        unsigned long long hash = f(words + 40, words + 40 + round % 3, round * 2, round % 5) + total;
        for (int i = 0; i < 256; i++) hash = hash * 31 + words[i] + bytes[i] + halves[i % 16][i / 8] + pairs[i / 2].wide + pairs[i / 2].narrow + far.low[i] + far.high[i / 2];
        printf("%llx\n", hash);
    }
}
"#;

/// `#` stands for a counter: that of the loop around, or else a parameter.
fn place() -> impl Strategy<Value = String> {
    let index = select(
        &[
            "#",
            "#",
            "# + 1",
            "# + 3",
            "2 * #",
            "# * 3 + m",
            "30 - #",
            "n",
            "m + 1",
            "5",
            "# + n",
            "(unsigned)# + 2u",
            "x & 7",
            "# * (m & 3) + 1",
            "(unsigned)# * (m & 1u) + n",
        ][..],
    );
    let array = select(
        &[
            "p[@]",
            "q[@]",
            "words[@]",
            "bytes[@]",
            "halves[m][(@) & 31]",
            "pairs[@].wide",
            "pairs[@].narrow",
            "far.low[@]",
            "far.high[@]",
            "local[@]",
            "p[(@) - 9L]",
        ][..],
    );
    let scalar = select(&["x", "y", "c", "s", "total", "*p", "*q", "local[2]"][..]);
    prop_oneof![
        (array, index).prop_map(|(array, index)| array.replace('@', index)),
        scalar.prop_map(String::from)
    ]
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![4 => place(), 1 => select(&["#", "0", "1", "255", "4096", "0x80000000"][..]).prop_map(String::from)];
    let forms = [
        "(A + B)",
        "(A - B)",
        "(A * B)",
        "(A ^ B)",
        "(A & B)",
        "(A | B)",
        "(A >> 3)",
        "(A << 5)",
        "(A % 7)",
        "(A / 4)",
        "(A < B)",
        "(A == B)",
        "(A && B)",
        "(A ? B : 1)",
        "({ unsigned t = A & 63; t == 3 || t == 9 || t > 20 && t < 30 || t == 41 || t == 44; })",
        "({ int t = A; t >= -5 && t <= 77 ? 2 : t == 255 ? B : t > 4096u; })",
        "pick(A, B)",
        "(unsigned char)A",
        "(0u + (short)A)",
        "(0u + ((int)A >> 9))",
        "(A * 1ull << 33 | B)",
        "((int)A >= 3 & (int)A < 90)",
    ];
    leaf.prop_map(|leaf| format!("(0u + {leaf})"))
        .prop_recursive(3, 6, 2, move |inner| {
            (select(forms.to_vec()), inner.clone(), inner).prop_map(|(form, a, b)| {
                format!("(0u + {})", form.replace('A', &a).replace('B', &b))
            })
        })
}

fn statement() -> impl Strategy<Value = String> {
    let simple = prop_oneof![
        8 => (place(), select(&["=", "+=", "^="][..]), expression()).prop_map(|(place, op, value)| format!("{place} {op} {value};")),
        2 => (place(), select(&["0", "-1", "c", "words[#]", "local[#]", "bytes[# + 1]"][..])).prop_map(|(place, value)| format!("{place} = {value};")),
        1 => select(&["touch(p + #);", "touch(&y);", "if (x % 5 == 0) break;", "if (c & 2) continue;", "if (x % 61 == 0) return y;"][..]).prop_map(String::from),
    ];
    simple.prop_recursive(3, 10, 3, |inner| {
        let block = prop::collection::vec(inner, 1..4).prop_map(|statements| statements.join(" "));
        let ty = select(&["int", "int", "unsigned", "long", "unsigned long", "unsigned char", "short", "long long"][..]);
        let headers = [
            "I = 0; I < n; I++", "I = 0; I != n; I++", "I = m; I <= n; I++", "I = n; I > 0; I--", "I = 1; I < n; I += 2", "I = n; I > m; I--",
            "I = 0; I < 3; I++", "I = 0; I < 24; I++", "I = 20; I != 0; I -= 4", "I = 0; I < 1; I++", "I = n; I != 0; --I", "I = n; I--;", "I = m; I < n; I += 3",
        ];
        prop_oneof![
            3 => (ty, select(headers.to_vec()), block.clone()).prop_map(|(ty, header, body)| {
                let counter = format!("i{}", body.len());
                format!("for ({ty} {}) {{ {} }}", header.replace('I', &counter), body.replace('#', &counter))
            }),
            1 => (expression(), block.clone(), block.clone()).prop_map(|(test, a, b)| format!(
                "for (int state = m & 1, k = 0; k < n && state != 5; k++) switch (state) {{ \
                 case 0: if ({test}) state = 2; break; case 1: {a} state = 0; break; \
                 case 2: state = x & 4 ? 1 : 3; x += k; break; default: {b} state = y & 1 ? 5 : 2; }}"
            )),
            1 => (expression(), block.clone(), block).prop_map(|(test, a, b)| format!("if ({test}) {{ {a} }} else {{ {b} }}")),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 400, ..Config::default() })]

    #[test]
    fn optimising_changes_no_result(statements in prop::collection::vec(statement(), 1..6), target in any_target()) {
        let body: String = statements.iter().map(|each| format!("do {{ {} }} while (0);\n", each.replace('#', "m"))).collect();
        let function = format!(
            "__attribute__((noinline)) unsigned f(unsigned *p, unsigned *q, int n, int m) {{\n\
             unsigned x = x0, y = n, local[96] = {{1, 2, 3}}; unsigned char c = m; unsigned short s = 9;\n\
             {body}return x + y + c + s + local[2] + local[n]; }}"
        );
        let folder = Folder::with(&[("a.c", &[PRELUDE, &function, MAIN].concat())]);
        let optimising = if target == "x86_64" { "x86-64" } else { "full" };
        let [plain, optimised] = ["fast", optimising].map(|pipeline| folder.callpipe(&format!("run {pipeline} a.c --verify-each --target {target}")));
        prop_assert_eq!((plain.status, optimised.status), (0, 0), "{}{}", plain.errors, optimised.errors);
        prop_assert_eq!(plain.output, optimised.output);
    }
}
