//! The code that x86-64 gets for vector IR.

use std::ops::Range;

use super::processors::runnable;
use super::random_vectors;
use crate::gnu_vectors::check_operations;
use crate::{Folder, assert_has};

/// Calls each function, and prints a checksum of what it wrote.
const DRIVER: &str = r#"
#include <stdio.h>
#include <string.h>
typedef void function(const char *, char *, int);
extern function NAMES;
static function *const functions[] = {NAMES};
static union { char bytes[4096]; float floats[1024]; double doubles[512]; } in;
static char out[16384];
static volatile double busy[8];
void clobber(void) { for (int i = 1; i < 8; i++) busy[i] = busy[i - 1] * 1.5 + busy[i]; }
int main(void) {
    unsigned long long state = 1;
    for (int i = 0; i < 4096; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        in.bytes[i] = i & 64 ? state >> 40 : "\0\0\0\xff\xff\x80\x7f\1"[state >> 61];
    }
    for (int i = 0; i < 512; i += 3) {
        if (i & 1) in.doubles[i] = (signed char)in.bytes[i] / 7.0;
        else in.floats[2 * i] = in.floats[2 * i + 1] = (signed char)in.bytes[i] * 3.3f;
    }
    for (unsigned i = 0; i < sizeof functions / sizeof *functions; i++) {
        memset(out, 0x55, sizeof out);
        functions[i](in.bytes, out, 3);
        state = 0;
        for (int j = 0; j < 16384; j++) state = state * 31 + (unsigned char)out[j];
        printf("%u %llx\n", i, state);
    }
}"#;

/// RISC-V without vectors runs what `scalarise` makes.
fn agrees_with_scalarise(seeds: Range<u64>) {
    let functions = String::from_iter(seeds.clone().map(random_vectors::function));
    let names = Vec::from_iter(seeds.clone().map(|seed| format!("f{seed}"))).join(", ");
    let folder = Folder::with(&[
        ("main.c", &DRIVER.replace("NAMES", &names)),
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
