//! The code that x86-64 gets for vector IR.

use std::ops::Range;

use super::processors::runnable;
use crate::gnu_vectors::check_operations;
use crate::random_vectors::{self, Dialect};
use crate::{Folder, assert_has};

/// RISC-V without vectors runs what `scalarise` makes.
fn agrees_with_scalarise(seeds: Range<u64>) {
    let (driver, functions) = random_vectors::program(seeds.clone(), Dialect::Fixed);
    let folder = Folder::with(&[
        ("main.c", &driver),
        ("lanes.ir", &format!("ir 2 riscv64 \"a\"\n{functions}")),
        ("vectors.ir", &format!("ir 2 x86_64 \"a\"\n{functions}")),
    ]);
    let expected = folder.callpipe("run fast main.c lanes.ir").success();
    for march in runnable(&["x86-64", "x86-64-v2", "x86-64-v2+avx", "x86-64-v3"]) {
        for pipeline in ["fast --target x86_64", "x86-64"] {
            let arguments = format!("run {pipeline} --march {march} main.c vectors.ir");
            let output = folder.callpipe(&arguments).success();
            for (line, expected) in output.lines().zip(expected.lines()) {
                assert_eq!(line, expected, "{arguments}, from seed {}", seeds.start);
            }
            assert_eq!(output.lines().count(), seeds.clone().count());
        }
    }
}

#[test]
fn random_vector_ir_does_what_its_lanes_do() {
    agrees_with_scalarise(0..100);
}

#[test]
fn gnu_vectors_agree_with_their_lanes() {
    for (march, lanes) in runnable(&["x86-64", "x86-64-v3"]).into_iter().zip([4, 16]) {
        check_operations(&format!("x86-64 --march {march}"), lanes);
    }
    check_operations("fast --target x86_64", 8);
}

#[test]
fn common_patterns_get_their_instructions() {
    let source = "ir 2 x86_64 \"a\"
        function @dot(i64 %p, i64 %q) -> i32 {
          %1: v16i16 = vload u16 %p, 2
          %2: v16i16 = vload u16 %q, 2
          %3: v16i32 = each sext %1
          %4: v16i32 = each sext %2
          %5: v16i32 = each mul %3, %4
          %6: v16i32 = each add %5, 1
          %7: i32 = reduce add 0, %6
          return %7
        }
        function @clamp(i64 %p, i64 %q) {
          %1: v32i8 = vload u8 %p, 1
          %2: v32i16 = each zext %1
          %3: v32i16 = each sub %2, 9
          %4: v32i16 = each smax %3, 0
          %5: v32i16 = each smin %4, 255
          %6: v32i8 = each trunc %5
          vstore u8 %q, 1, %6
          return
        }";
    let folder = Folder::with(&[("a.ir", source)]);
    let emit = "run x86-64 --march x86-64-v3 a.ir --emit assembly";
    let text = folder.callpipe(emit).success();
    let wanted = [
        "vpmaddwd",
        "vpmovzxbw 16(%rdi), %ymm",
        "vpackuswb",
        "vzeroupper",
    ];
    assert_has(&text, &wanted);
    assert!(!text.contains("vpmul") && !text.contains("vpmin"), "{text}");
}

/// The instructions of the one function in `source` for `x86-64-v3`, but for those on its frame.
fn instructions(source: &str) -> Vec<String> {
    let source = format!(
        "typedef float Wide __attribute__((vector_size(32))), Half __attribute__((vector_size(16)));
         {source}"
    );
    let emit = "run x86-64 --march x86-64-v3 a.c --emit assembly";
    let text = Folder::with(&[("a.c", &source)]).callpipe(emit).success();
    let words = text.lines().filter_map(|it| it.split_whitespace().next());
    let is_instruction = |word: &&str| !word.starts_with('.') && !word.ends_with([':', 'q']);
    words.filter(is_instruction).map(Into::into).collect()
}

#[test]
fn a_vector_passes_through_calls_in_its_register() {
    for ty in ["Wide", "Half"] {
        let code = instructions(&format!("{ty} f({ty} a, {ty} b) {{ return a + b; }}"));
        assert_eq!(code, ["vaddps", "ret"]);
        let code = instructions(&format!(
            "{ty} g({ty}), f({ty} a);\n{ty} f({ty} a) {{ return -g(a * a); }}"
        ));
        assert_eq!(code, ["vmulps", "call", "vmovups", "vxorps", "ret"]);
    }
}

#[test]
fn upper_halves_are_cleared_for_code_that_takes_none() {
    let code = instructions(
        "int g(Half); int f(Wide *p, Half h) { *p += *p; int n = g(h); *p *= *p; return n; }",
    );
    let after = code.windows(2).filter(|pair| pair[0] == "vzeroupper");
    assert_eq!(Vec::from_iter(after.map(|pair| &pair[1])), ["call", "ret"]);
}

#[test]
fn verify_refuses_a_ymm_register_only_where_ir_meets_machine_code() {
    let vector = "typedef int vector __attribute__((vector_size(32)));\nvector twice(vector);\n";
    let caller = format!("{vector}int main(void) {{ return twice((vector){{ 0 }} + 21)[7]; }}");
    let callee = format!("{vector}vector twice(vector v) {{ return v + v; }}");
    let folder = Folder::with(&[("caller.c", &caller), ("callee.c", &callee)]);
    for march in runnable(&["x86-64-v3"]) {
        let compile = format!("cc --target=x86_64 -march={march} -c caller.c callee.c");
        folder.callpipe(&compile).success();
        let verify = |files| folder.callpipe(&format!("verify x86-64 --march {march} {files}"));
        verify("caller.c callee.c").fails(0, &["exits with 42"]);
        verify("caller.c callee.o").fails(1, &["a vector of 32 bytes", "caller.c:3"]);
        verify("caller.o callee.c").fails(1, &["a vector of 32 bytes", "callee.c:3"]);
    }
}
