//! GNU C's vectors, on each target.

use crate::support::{callpipe, program};
use crate::{Folder, assert_has, run};

/// Runs the program that checks each operation, for vectors of so many lanes.
pub fn check_operations(arguments: &str, lanes: u32) {
    let ran = run(callpipe()
        .args(format!("run {arguments} -D N={lanes}").split(' '))
        .arg(program("vectors/gnu.c")));
    assert_eq!(ran.output, "", "{arguments}, {lanes} lanes");
    ran.success();
}

#[test]
fn operations_agree_with_their_lanes() {
    check_operations("fast --target riscv32", 2);
    check_operations("full --verify-each", 4);
    check_operations("checked", 1);
}

#[test]
fn a_vector_is_a_value_once_optimised() {
    let source = "
        typedef int V __attribute__((vector_size(16)));
        typedef struct { V low, high; } Pair;
        static Pair step(Pair pair) { return (Pair){pair.high, pair.low + pair.high}; }
        int f(const V *p, int n, int x) {
            Pair pair = {{x, x, x, x}, *p};
            const V reverse = {3, 2, 1, 0};
            while (n--) pair = step(pair);
            return __builtin_shuffle(pair.low, reverse)[x & 0] + pair.high[1];
        }";
    let folder = Folder::with(&[("a.c", source)]);
    let text = folder.callpipe("run x86-64 a.c --emit sink").success();
    assert_has(&text, &["splat", "each add", "extract"]);
    assert!(!text.contains("store"), "{text}");
}

#[test]
fn the_builtins_refuse_what_does_not_fit() {
    for (expression, message) in [
        ("__builtin_shufflevector(a, 1, 0)", "two vectors"),
        ("__builtin_shufflevector(a)", "two vectors"),
        ("__builtin_shufflevector(a, a, 0, 1, 2)", "power of two"),
        ("__builtin_shufflevector(a, a, 8)", "from -1 to 7"),
        ("__builtin_shufflevector(a, a, a[0])", "constant"),
        ("__builtin_convertvector(a, int)", "as many elements"),
        ("a % a", "`%`"),
    ] {
        let source = format!(
            "typedef float V __attribute__((vector_size(16)));\nvoid f(V a) {{ {expression}; }}"
        );
        (Folder::with(&[("a.c", &source)]).callpipe("cc -c a.c")).fails(1, &[message, "a.c:2:"]);
    }
}
