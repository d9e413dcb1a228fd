//! `-march`, and the extensions that it permits.

use crate::{Folder, assert_has};

/// Those of `processors` whose programs the host can run.
pub fn runnable(processors: &[&'static str]) -> Vec<&'static str> {
    use std::arch::is_x86_feature_detected as has;
    let has_all = has!("avx2") && has!("fma") && has!("bmi2") && has!("lzcnt");
    let can_run = |&name: &&str| has_all || name == "x86-64";
    processors.iter().copied().filter(can_run).collect()
}

const SOURCE: &str = "
    double line(double a, double x, double b) { return a * x - b; }
    int bits(unsigned long x) { return __builtin_popcountl(x) + __builtin_clzl(x); }
    long shift(long x, long y, int n) { return x >> n & ~y; }";

#[test]
fn each_option_permits_its_instructions() {
    let folder = Folder::with(&[("a.c", SOURCE)]);
    for (options, wanted, unwanted) in [
        ("-m64", " mulsd __popcountdi2 bsr", "vmul popcntq sarx andn"),
        ("-march=x86-64-v2", "popcntq", "vmul lzcnt"),
        ("-march=x86-64-v3", "vfmsub lzcnt sarx andn", "mulsd"),
        ("-march=x86-64-v3 -ffp-contract=off", "vmulsd", "vfm"),
        ("-mno-avx -march=x86-64-v3", "mulsd sarx", "vmul vfm"),
        ("-m64 -mavx2 -mbmi", "vmulsd popcntq andn", "vfm sarx"),
        (
            "-m64 -march=haswell -mno-popcnt",
            "__popcountdi2",
            "popcntq",
        ),
    ] {
        let text = folder.callpipe(&format!("cc -O2 -S -o - a.c {options}"));
        let text = text.success();
        assert_has(&text, &Vec::from_iter(wanted.split_whitespace()));
        let is_there = |word| text.contains(word);
        assert!(!unwanted.split(' ').any(is_there), "{options}: {text}");
    }
}

#[test]
fn what_is_not_known_is_refused_by_name() {
    let folder = Folder::with(&[("a.c", SOURCE)]);
    for (arguments, name) in [
        ("cc -c a.c -march=x86-64-v4", "`x86-64-v4`"),
        ("cc -c a.c -m64 -mavx512f", "`-mavx512f`"),
        ("cc -c a.c -mavx2", "not supported for RISC-V"),
        ("run x86-64 a.c --march x86-64+sse5", "`sse5`"),
    ] {
        folder.callpipe(arguments).fails(2, &[name]);
    }
}

/// No processor of the last fifteen years has 3DNow.
#[test]
fn an_instruction_that_the_host_lacks_is_explained() {
    let folder = Folder::with(&[
        (
            "old.c",
            r#"int main(void) { __asm__(".byte 0x0f, 0x0e"); }"#,
        ),
        ("trap.c", "int main(void) { __builtin_trap(); }"),
    ]);
    (folder.callpipe("run x86-64 old.c")).fails(132, &["needs a processor with D3NOW", "-march"]);
    let trapped = folder.callpipe("run x86-64 trap.c");
    trapped.fails(132, &["illegal instruction"]);
    assert!(!trapped.errors.contains("-march"));
}
