//! Random loops that can mostly be vectorised print the same with and without that.
//!
//! Each runs with arrays that are apart and that overlap by a little, and for odd trip counts. No
//! arithmetic overflows a signed type, and floats stay finite.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::Folder;

/// The processors that have vectors, as options of `run`.
const MACHINES: &[&str] = &[
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    "x86-64",
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    "peak-x86-64",
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    "peak-x86-64 --march native",
    "full --march rv64gcv",
    "peak --march rv64gcv",
    "peak --march rv64gcv --set execute.vlen=512",
];

const INTEGERS: [&str; 7] = [
    "unsigned char",
    "signed char",
    "unsigned short",
    "short",
    "unsigned",
    "int",
    "unsigned long",
];

/// Integer operations, each of which is safe on any `int`.
const INTEGER_FORMS: &[&str] = &[
    "(int)(0u + A + B)",
    "(int)(0u + A - B)",
    "(int)(1u * A * B)",
    "(A ^ B)",
    "(A & B)",
    "(A | B)",
    "(A >> 3)",
    "(int)(1u * A << 5)",
    "(A >> (B & 7))",
    "(int)(1u * A >> (B & 31))",
    "(A / 255)",
    "(A % 7)",
    "(A / 4)",
    "((short)A / 256)",
    "((signed char)A % 8)",
    "(int)(1l * A * B / 64)",
    "(int)__builtin_bswap32(A)",
    "__builtin_popcount(A)",
    "__builtin_popcountl((unsigned short)A)",
    "(int)(1u * A / 10)",
    "(A < B)",
    "(A == B)",
    "(A > 9 && B < 50)",
    "(A & 1 || B > 3)",
    "(A & 4 ? B : 7)",
    "min(A, B)",
    "max(A, B)",
    "min_unsigned(A, B)",
    "clamp(A, 0, 255)",
    "clamp((short)A + (short)B, -32768, 32767)",
    "min((u8)A + (u8)B, 255)",
    "max((u8)A - (u8)B, 0)",
    "abs((u8)A - (u8)B)",
    "abs(A >> 1)",
    "((u8)A + (u8)B + 1 >> 1)",
    "((short)A * (short)B >> 16)",
    "((u8)A * (u8)B / 255)",
    "(u8)A",
    "(signed char)A",
    "(short)A",
    "(unsigned short)A",
    "(int)(1l * A * B >> 20)",
    "(int)((short)A * 0.75f)",
    "(A * 0.5 > B)",
    "(int)(1ul * A + (1ul << 40) >> 9)",
];

const FLOAT_FORMS: &[&str] = &[
    "(A + B)",
    "(A - B)",
    "(A * 0.3f + B)",
    "(A / (1 + __builtin_fabs(B)))",
    "(A < B ? A : B)",
    "(A > 2 ? B : -A)",
    "(float)(A * 0.7)",
    "(A == B)",
    "floor(A * 0.3)",
    "ceilf(A)",
    "trunc(-A)",
    "roundf(A)",
    "fmin(A, B)",
    "fmaxf(A, -B)",
];

const PRELUDE: &str = r#"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
typedef unsigned char u8;
static inline int min(int a, int b) { return a < b ? a : b; }
static inline int max(int a, int b) { return a > b ? a : b; }
static inline int min_unsigned(unsigned a, unsigned b) { return a <= b ? a : b; }
static inline int clamp(int a, int low, int high) { return a < low ? low : a > high ? high : a; }
int table[16] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
static unsigned long word(const void *from, int i) { unsigned long w; __builtin_memcpy(&w, (char *)from + 8 * i, 8); return w; }
static unsigned long bits(double number) { return word(&number, 0); }
"#;

/// Runs `f` on its arrays, and prints a hash of all that it may have changed.
const DRIVER: &str = r#"
static void try_F(void) {
    static const int counts[] = {0, 1, 7, 16, 33, 64, 70, 131}, gaps[] = {700, 0, 1, -1, 5, -16, 700, 40, 700};
    static T data[2200];
    unsigned long hash = 0, seed = 1;
    for (int round = 0; round < 18; round++) {
        for (int i = 0; i < 2200; i++) {
            seed = seed * 6364136223846793005 + 1;
            data[i] = (T)0.5 ? (T)(signed char)(seed >> 56) / 4 : (T)(seed >> 33 >> (i & 8 ? 0 : 24));
            if (i < 700) other#[i] = (U)0.5 ? (U)(signed char)(seed >> 48) : (U)(seed >> 30);
        }
        hash = hash * 31 + F(data + 100, data + 100 + gaps[round % 9], counts[round % 8], round % 3 + 1);
        for (int i = 0; i < sizeof data / 8; i++) hash = hash * 31 + word(data, i);
        for (int i = 0; i < sizeof other# / 8; i++) hash = hash * 31 + word(other#, i);
    }
    printf("F %lx\n", hash);
}
"#;

fn place() -> impl Strategy<Value = String> {
    let usual = select(&["p[i]", "q[i]", "other#[i]"][..]).prop_map(String::from);
    let index = select(
        &[
            "i + 1",
            "i + 3",
            "i - 1",
            "i - 8",
            "2 * i",
            "2 * i + 1",
            "3 * i + 2",
            "4 * i",
            "200 - i",
            "i * m",
            "i + m",
            "m",
        ][..],
    );
    let other = (select(&["p[@]", "q[@]", "other#[8 + (@)]"][..]), index)
        .prop_map(|(array, index)| array.replace('@', index));
    prop_oneof![3 => usual, 1 => other]
}

fn expression(is_float: bool) -> impl Strategy<Value = String> {
    let scalar = select(
        &[
            "m",
            "3",
            "200",
            "i",
            "previous",
            "table[(int)other#[i] & 15]",
        ][..],
    )
    .prop_map(String::from);
    let (ty, forms) = if is_float {
        ("T", FLOAT_FORMS)
    } else {
        ("int", INTEGER_FORMS)
    };
    let leaf = prop_oneof![5 => place(), 1 => scalar].prop_map(move |leaf| format!("({ty}){leaf}"));
    leaf.prop_recursive(3, 5, 2, move |inner| {
        (select(forms), inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}

fn statement(is_float: bool) -> impl Strategy<Value = String> {
    let forms = select(if is_float {
        &[
            "P = X;",
            "P = X;",
            "P = X;",
            "sum += X;",
            "previous = X;",
            "if (X > 1) P = Y;",
            "if (X < 0) P = Y; else P = 2;",
        ][..]
    } else {
        &[
            "P = X;",
            "P = X;",
            "P = X;",
            "P ^= X;",
            "total += X;",
            "small += X;",
            "total ^= X;",
            "least = min(least, X);",
            "previous = X;",
            "last = X;",
            "if (X == 3) last = m;",
            "if (X & 1) P = Y;",
            "if (X > 9) P = Y; else P = 2;",
            "if (X & 2) total += Y;",
            "if (X & 1) { if (Y > 5) P = 1; } else if (Y & 2) P = 3;",
            "p[2 * i] = X; p[2 * i + 1] = Y;",
            "p[3 * i] = X; p[3 * i + 1] = q[3 * i]; p[3 * i + 2] = Y;",
        ][..]
    });
    (forms, place(), expression(is_float), expression(is_float))
        .prop_map(|(form, place, x, y)| form.replace('P', &place).replace('X', &x).replace('Y', &y))
}

/// A function `F` with one loop, and its driver.
fn kernel() -> impl Strategy<Value = String> {
    let headers = select(
        &[
            "int i = 0; i < n; i++",
            "int i = 0; i < n; i++",
            "long i = m; i <= n; i++",
            "long i = n; i > 0; i--",
            "int i = 0; i < 100; i++",
            "int i = 1; i < n; i += 2",
            "long i = 0; i != n; i++",
            "int i = ({ int j = 0; do q[j] = m; while (++j < n / 2); j; }); i < n; i++",
            "int i = 0; i < 4; i++",
            "int i = 0; i < 8; i++",
        ][..],
    );
    let types = prop_oneof![
        4 => (select(&INTEGERS[..]), select(&INTEGERS[..]), Just(false)),
        1 => (select(&["float", "double"][..]), select(&["float", "double", "short"][..]), Just(true)),
    ];
    (types, headers).prop_flat_map(|((own, other, is_float), header)| {
        prop::collection::vec(statement(is_float), 1..3).prop_map(move |body| {
            // A float that is stored as a `short` must fit, and one that feeds itself must not grow.
            let body = match is_float {
                true => body.join(" ").replace("other#[i] =", "p[i] =").replace("other#[8 + (", "q[8 + ("),
                false => body.join(" "),
            };
            format!(
                "#define T {own}\n#define U {other}\nU other#[700];\n\
                 __attribute__((noinline)) unsigned long F(T *p, T *q, int n, int m) {{\n\
                 unsigned total = 1; u8 small = 2; int least = 99, last = 0; T previous = 5, sum = 0;\n\
                 for ({header}) {{ {body} }}\n\
                 return total + small + 3ul * least + 5ul * last + bits(previous) + bits(sum); }}\n{DRIVER}#undef T\n#undef U\n"
            )
        })
    })
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() })]

    #[test]
    fn vectorising_changes_no_result(kernels in prop::collection::vec(kernel(), 1..40)) {
        let (mut source, mut calls) = (PRELUDE.to_string(), String::new());
        for (index, kernel) in kernels.iter().enumerate() {
            source += &kernel.replace("other#", &format!("other{index}")).replace('F', &format!("f{index}"));
            write!(calls, "try_f{index}(); ").unwrap();
        }
        let folder = Folder::with(&[("a.c", &format!("{source}int main(void) {{ {calls}}}"))]);
        for machine in MACHINES {
            let skipped = if machine.starts_with("peak") { "--skip vectorise --skip slp" } else { "--skip vectorise" };
            let [scalar, vector] = [skipped, "--verify-each"]
                .map(|more| folder.callpipe(&format!("run {machine} a.c {more}")));
            prop_assert_eq!((scalar.status, vector.status), (0, 0), "{}{}", scalar.errors, vector.errors);
            prop_assert_eq!(scalar.output, vector.output, "on {}", machine);
        }
    }
}
