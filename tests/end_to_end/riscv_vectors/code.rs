//! The code that `select` and `vectorise` make for the vector extension.

use regex_lite::{Captures, Regex};

use super::{LENGTHS, LOOPS, check_everywhere, under_qemu};
use crate::Folder;
use crate::random_vectors::{self, Dialect};

#[test]
fn vectorised_loops_run_at_any_length() {
    let folder = Folder::with(&[("a.c", LOOPS)]);
    for bits in [64, 32] {
        let scalar = format!("run fast a.c --target riscv{bits} --set lower.contract=false");
        let expected = folder.callpipe(&scalar).success();
        for level in ["-O2", "-O3"] {
            let compile = format!("cc {level} -march=rv{bits}gcv -ffp-contract=off");
            folder.callpipe(&format!("{compile} -S a.c")).success();
            assert!(level == "-O2" || folder.read("a.s").contains("vsetvli"));
            folder.callpipe(&format!("{compile} a.s")).success();
            check_everywhere(&folder, bits, &expected);
        }
    }
}

/// `functions` with each vector type renamed, given its number of lanes and their type.
fn with_types(functions: &str, name: impl Fn(u32, &str) -> String) -> String {
    let types = Regex::new(r"\bv(\d+)([if]\d+)").unwrap();
    let rename = |found: &Captures| name(found[1].parse().unwrap(), &found[2]);
    types
        .replace_all(functions, rename)
        .replace("unaligned ", "")
}

/// `functions` with a variable in the place of each vector result, as before `ssa`.
fn with_variables(functions: &str) -> String {
    let results = Regex::new(r"(%v\d+): (nxv\w+) =").unwrap();
    let rewrite = |function: &str| {
        let (head, body) = function.split_once('\n').unwrap();
        let declare = |found: Captures| format!("  var {}: {}\n", &found[1], &found[2]);
        let variables: String = results.captures_iter(body).map(declare).collect();
        format!("{head}\n{variables}{}", results.replace_all(body, "$1 ="))
    };
    functions.split_inclusive("}\n").map(rewrite).collect()
}

/// `functions` with an empty body for each that truncates floats, which can crash QEMU 7.2.
fn without_truncation(functions: &str) -> String {
    let rewrite = |function: &str| match function.split_once('\n') {
        Some((head, body)) if body.contains("each fto") => format!("{head}\n  return\n}}\n"),
        _ => function.into(),
    };
    functions.split_inclusive("}\n").map(rewrite).collect()
}

/// A scalable type must do what the fixed one of that many lanes does, which becomes scalars.
#[test]
fn random_scalable_ir_does_what_its_lanes_do() {
    let seeds = std::env::var("CALLPIPE_SEEDS").map_or(25, |it| it.parse().unwrap());
    let batches = [(64, "i64", false), (64, "i64", true), (32, "i32", true)];
    for (batch, (bits, pointer, asks_qemu)) in (0..).zip(batches) {
        let seeds = batch * seeds..(batch + 1) * seeds;
        let [(driver, own), (_, wide)] = [pointer, "i64"].map(|pointer| {
            match random_vectors::program(seeds.clone(), Dialect::Scalable(pointer)) {
                (driver, functions) if asks_qemu => (driver, without_truncation(&functions)),
                program => program,
            }
        });
        let module = |functions: &str| format!("ir 2 riscv{bits} \"a\"\n{functions}");
        let scalable = with_types(&own, |count, lane| format!("nxv{count}{lane}"));
        // RV32 cannot saturate 64-bit lanes as scalars.
        let fixed = LENGTHS.map(|vlen| {
            let name = |count, lane: &str| format!("v{}{lane}", count * vlen / 128);
            format!("ir 2 riscv64 \"a\"\n{}", with_types(&wide, name))
        });
        let folder = Folder::with(&[
            ("main.c", &driver),
            ("ssa.ir", &module(&scalable)),
            ("variables.ir", &module(&with_variables(&scalable))),
            ("128.ir", &fixed[0]),
            ("256.ir", &fixed[1]),
            ("512.ir", &fixed[2]),
        ]);
        let target = format!("--target riscv{bits} --march rv{bits}gcv");
        let expected = LENGTHS.map(|vlen| {
            let command = format!("run fast main.c {vlen}.ir --march rv64gcv");
            folder.callpipe(&command).success()
        });
        for build in ["fast ssa.ir", "fast variables.ir", "full ssa.ir"] {
            let command = format!("run {build} main.c {target} --emit executable -o a.out");
            folder.callpipe(&command).success();
            for (vlen, expected) in LENGTHS.into_iter().zip(&expected) {
                let command = format!("run fast a.out {target} --set execute.vlen={vlen}");
                let ours = folder.callpipe(&command).success();
                let theirs = asks_qemu.then(|| under_qemu(&folder, bits, vlen));
                for output in [ours].into_iter().chain(theirs.flatten()) {
                    for (line, expected) in output.lines().zip(expected.lines()) {
                        assert_eq!(line, expected, "{build} on RV{bits} at {vlen}");
                    }
                    assert_eq!(output.len(), expected.len());
                }
            }
        }
    }
}

#[test]
fn what_has_no_instruction_is_refused_by_name() {
    for (body, phrase) in [
        ("%1: nxv32i64 = iota", "`nxv32i64` is not supported"),
        ("%1: nxv1i8 = iota", "`nxv1i8` is not supported"),
        (
            "%1: nxv4i32 = iota\n%2: i32 = reduce mul 1, %1",
            "`reduce mul` of a scalable vector",
        ),
        ("%1: nxv4i32 = vload unaligned i32 %p, 4", "not aligned"),
        (
            "%1: nxv32i32 = iota\n%2: nxv32i32 = gather i32 %p, %1",
            "an address for each lane",
        ),
    ] {
        let source = format!("ir 2 riscv64 \"a\"\nfunction @f(i64 %p) {{\n{body}\nreturn\n}}");
        let folder = Folder::with(&[("a.ir", &source)]);
        (folder.callpipe("run fast a.ir --march rv64gcv --emit assembly")).fails(1, &[phrase]);
    }
}
