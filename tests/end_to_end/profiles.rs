//! Profile-guided optimisation, from the training run to the build that uses it.

use serde_json::{Value, json};

use crate::host::{IS_X86_HOST, NATIVE_PIPELINES};
use crate::{Folder, assert_has};

const PROGRAM: &str = r#"#include <stdio.h>
#include <stdlib.h>
static int square(int x) { return x * x; }
static int negate(int x) { return -x; }
int (*operations[])(int) = {square, negate};
int apply(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += operations[i % 10 == 0](i % 100);
    return sum;
}
int unused(int x) { return x > 0 ? 1 : 2; }
int main(int argc, char **argv) {
    printf("%d\n", apply(atoi(argv[1])));
    exit(0);
}
"#;

const OUTPUT: &str = "2994000\n";

fn lines(profile: &str) -> Vec<Value> {
    let lines = profile.lines().map(serde_json::from_str);
    lines.collect::<Result<_, _>>().unwrap()
}

fn trained() -> Folder {
    let folder = Folder::with(&[("a.c", PROGRAM)]);
    let ran = folder.callpipe("run full a.c --profile-out p -- 1000");
    assert_eq!(ran.success(), OUTPUT);
    folder
}

#[test]
fn counts_are_exact_and_the_same_for_every_pipeline_and_target() {
    let folder = trained();
    let first = lines(&folder.read("p"));
    let of = |name| first.iter().find(|line| line["function"] == name).unwrap();
    assert_eq!(of("apply")["edges"], json!([1000, 1]));
    let targets = json!([{"calls": 1000, "targets": {"negate": 100, "square": 900}}]);
    assert_eq!(of("apply")["indirect"], targets);
    let calls = ["square", "negate", "unused", "main"].map(|name| &of(name)["calls"]);
    assert_eq!(calls, [900, 100, 0, 1]);

    let others = ["fast -g", "small", "whole", "full --target riscv32"];
    for pipeline in others.iter().chain(NATIVE_PIPELINES) {
        let command = format!("run {pipeline} a.c --verify-each --profile-out q -- 1000");
        assert_eq!(folder.callpipe(&command).success(), OUTPUT);
        assert_eq!(lines(&folder.read("q")), first, "{pipeline}");
    }
}

#[test]
fn a_profile_becomes_weights_and_promotes_the_usual_target() {
    let folder = trained();
    let ir = (folder.callpipe("run full a.c --profile-use p --emit profile-use")).success();
    let expected = ["profile calls 900 hot ", "weight 1000000", "call @square("];
    assert_has(&ir, &expected);
    assert!(!ir.contains("call @negate("), "{ir}");
    for pipeline in ["fast", "full", "small"].iter().chain(NATIVE_PIPELINES) {
        let command = format!("run {pipeline} a.c --verify-each --profile-use p -- 1000");
        let ran = folder.callpipe(&command);
        assert_eq!((&*ran.errors, &*ran.output), ("", OUTPUT), "{pipeline}");
    }
    let remarks = folder.callpipe("run full a.c --profile-use p --remarks --until inline");
    remarks.fails(0, &["900 of 1000 calls", "inlined `square`"]);
}

#[test]
fn a_changed_function_is_reported_and_the_others_keep_their_counts() {
    let folder = trained();
    let changed = PROGRAM.replace("    return sum;", "    return sum < 0 ? 0 : sum;");
    std::fs::write(folder.path("a.c"), changed + "void added(void) {}\n").unwrap();
    let ran = folder.callpipe("run full a.c --profile-use p --emit profile-use");
    let said = ["`apply` no longer matches", "a.c:6", "nothing for `added`"];
    ran.fails(0, &said);
    assert!(ran.output.contains("profile calls 900") && !ran.output.contains("weight"));

    let cc = |options| folder.callpipe(&format!("cc -c a.c -fprofile-use=p {options}"));
    cc("-Werror").fails(0, &said);
    cc("-Werror=coverage-mismatch").fails(1, &said);
    assert_eq!(cc("-Wno-coverage-mismatch -Wno-missing-profile").errors, "");
}

#[test]
fn profiles_that_cannot_be_used_are_explained() {
    let folder = trained();
    let good = folder.read("p");
    let with = |text: &str| {
        std::fs::write(folder.path("q"), text).unwrap();
        folder.callpipe("cc -O2 -S -o - a.c -fprofile-use=q")
    };
    let saved_on_windows = format!("\u{feff}{}", good.trim_end().replace('\n', "\r\n"));
    assert_eq!(with(&saved_on_windows).success(), with(&good).success());
    with(&good[..good.len() - 9]).fails(1, &["not a line of a callpipe profile", "q:5"]);
    with(&good.replace("\"profile\":1", "\"profile\":2")).fails(1, &["version 2", "q:1"]);
    with("").fails(0, &["nothing for `a.c`"]);
    let huge = good.replace("[1000,1]", &format!("[{0},{0}]", u64::MAX));
    with(&huge.repeat(2)).success();

    (folder.callpipe("cc -c a.c -fprofile-use")).fails(0, &["no profile", "callpipe.profile"]);
    (folder.callpipe("run full a.c --profile-use none")).fails(2, &["no profile `none`"]);
    (folder.callpipe("cc -c a.c -fprofile-use -fprofile-generate")).fails(2, &["exclude"]);
    (folder.callpipe("run full a.c --profile-out a.c")).fails(2, &["a.c"]);
    // Without its argument, the program crashes.
    (folder.callpipe("run full a.c --profile-out p")).fails(1, &["there is no profile"]);
    assert_eq!(folder.read("p"), good);
}

#[test]
fn runs_of_an_instrumented_program_add_up() {
    let folder = Folder::with(&[("a.c", PROGRAM)]);
    let calls = |option: &str| {
        let ir = folder.callpipe(&format!(
            "run full a.c --profile-use {option} --emit profile-use"
        ));
        assert_has(&ir.success(), &["profile calls 1800 "]);
    };
    for (option, path) in [("", "."), ("=new/p", "new/p"), ("=folder/", "folder")] {
        (folder.callpipe(&format!("cc -O2 -c a.c -fprofile-generate{option}"))).success();
        folder.callpipe("cc a.o").success();
        for _ in 0..2 {
            let ran = folder.callpipe("run fast a.out -- 1000");
            assert_eq!((&*ran.errors, &*ran.output), ("", OUTPUT));
        }
        calls(path);
    }
    if IS_X86_HOST {
        (folder.callpipe("cc -m64 -O2 a.c -fprofile-generate=host")).success();
        for _ in 0..2 {
            crate::run(std::process::Command::new(folder.path("a.out")).arg("1000")).success();
        }
        calls("host");
    }
}

#[test]
fn compare_trains_on_one_input_and_measures_on_another() {
    let description = "arguments = ['1000']\n[training]\narguments = ['300']\n";
    let folder = Folder::with(&[
        ("suite/a/a.c", PROGRAM),
        ("suite/a/a.expected", OUTPUT),
        ("suite/a/program.toml", description),
        ("suite/b.c", "int main(void) {}"),
    ]);
    let ran = folder.callpipe("compare full --train --suite suite --runs 2 --json rows");
    ran.fails(0, &["left out: b."]);
    let rows: Value = serde_json::from_str(&folder.read("rows")).unwrap();
    assert_eq!(rows[1]["pipeline"], "full+profile");
    assert_eq!(rows[1]["counters"]["profile-use.promoted"], 1);
    assert!(rows[1]["instructions"].as_u64() < rows[0]["instructions"].as_u64());
    (folder.callpipe("compare full --train")).fails(2, &["`[training]`"]);
}
