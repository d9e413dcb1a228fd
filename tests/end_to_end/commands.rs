//! The command line, and pipeline files.

use crate::{Folder, assert_has};

const DEMO_OUTPUT: &str = "The first six primes add up to 41, in 6 additions.\n";
const SQUARE: &str = "static int square(int x) { return x * x; }\nint main(int argc, char **argv) { return square(argc + 2); }\n";

#[test]
fn the_demo_runs_built_in_and_from_the_files_that_init_writes() {
    let folder = Folder::with(&[]);
    assert_eq!(folder.callpipe("run full").success(), DEMO_OUTPUT);
    folder.callpipe("init lab").success();
    assert_eq!(
        folder.callpipe("run lab/pipelines/fast.toml").success(),
        DEMO_OUTPUT
    );
}

#[test]
fn init_keeps_edited_files() {
    let folder = Folder::with(&[("pipelines/fast.toml", "mine")]);
    folder
        .callpipe("init")
        .fails(1, &["fast.toml", "nothing was written"]);
    assert_eq!(folder.read("pipelines/fast.toml"), "mine");
    assert!(!folder.path("pipelines/full.toml").exists());
}

#[test]
fn the_program_gets_its_arguments_environment_and_files() {
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include "greeting.h"
        int main(int argc, char **argv) {
            char word[16];
            fscanf(fopen(argv[1], "r"), "%15s", word);
            printf("%s %s %s %d %d\n", GREETING, word, getenv("WHO"), COUNT, getenv("PATH") == NULL);
            return 7;
        }"#;
    let folder = Folder::with(&[
        ("a.c", source),
        ("include/greeting.h", "#define GREETING \"hello\""),
        ("data.txt", "dear"),
    ]);
    let ran = folder.callpipe("run fast a.c -I include -DCOUNT=3 -lm --env WHO=reader -- data.txt");
    assert_eq!(
        (ran.status, ran.output.as_str(), ran.errors.as_str()),
        (7, "hello dear reader 3 1\n", "")
    );
}

#[test]
fn objects_archives_and_executables_are_inputs_too() {
    let archiver = "extends = \"fast\"\n[[edit]]\nreplace = \"link\"\ninsert = [\"archive\"]\n[[edit]]\nremove = \"load\"\n[[edit]]\nremove = \"execute\"";
    let folder = Folder::with(&[
        (
            "main.c",
            "int five(void); int main(void) { return five(); }",
        ),
        ("five.c", "int five(void) { return 5; }"),
        ("ar.toml", archiver),
    ]);
    folder
        .callpipe("run full main.c --until asm-pass2 -o main.o")
        .success();
    folder.callpipe("run ar.toml five.c -o libfive.a").success();
    folder
        .callpipe("run full main.o -L . -lfive --until link -o program")
        .success();
    assert_eq!(folder.callpipe("run full main.o libfive.a").status, 5);
    assert_eq!(folder.callpipe("run full program").status, 5);
    for file in ["main.o", "libfive.a", "program"] {
        assert!(
            folder
                .callpipe(&format!("show {file}"))
                .success()
                .contains("five"),
            "{file}"
        );
    }
}

#[test]
fn edits_on_the_command_line_and_in_files_change_the_code() {
    let experiment = "extends = \"full\"\n[options.inline]\nthreshold = 0\ncalled-once = 0\n";
    let folder = Folder::with(&[("a.c", SQUARE), ("experiment.toml", experiment)]);
    let calls = |arguments: &str| {
        folder
            .callpipe(&format!("run {arguments} a.c --emit ir"))
            .success()
            .contains("call @square")
    };
    assert!(!calls("full") && calls("fast") && calls("experiment.toml"));
    assert!(calls("full --skip inline") && calls("full --set inline.caller-limit=0"));
    assert!(
        !calls("experiment.toml --set inline.threshold=9")
            && !calls("fast --insert-after lower=ssa,inline")
    );
}

#[test]
fn remarks_can_be_those_of_some_passes() {
    let folder = Folder::with(&[("a.c", SQUARE)]);
    let remarks =
        |which: &str| folder.callpipe(&format!("run full --remarks{which} a.c --until ir"));
    let [all, some, others] = ["", "=sccp,inline", "=sccp"].map(|which| remarks(which).errors);
    assert!(some.contains("inlined") && some.len() < all.len() && !others.contains("inlined"));
    remarks("=inlin").fails(2, &["did you mean `inline`"]);
}

#[test]
fn a_pipeline_that_extends_two_has_the_edits_of_both() {
    let without = |pass| format!("extends = 'full'\n[[edit]]\nremove = '{pass}'");
    let folder = Folder::with(&[
        ("a.c", SQUARE),
        ("one.toml", &without("inline")),
        ("other.toml", &without("library-calls")),
        ("both.toml", "extends = ['one.toml', 'other.toml']"),
    ]);
    for pass in ["inline", "library-calls"] {
        let command = format!("run both.toml a.c --emit {pass}");
        folder.callpipe(&command).fails(2, &[pass]);
    }
    folder.callpipe("run both.toml a.c --emit gvn").success();
}

#[test]
fn a_wrong_pipeline_is_refused_with_its_line_and_a_suggestion() {
    let refuses = |pipeline: &str, phrases: &[&str]| {
        Folder::with(&[("p.toml", pipeline)])
            .callpipe("run p.toml")
            .fails(2, phrases)
    };
    refuses(
        "extends = \"full\"\n[[edit]]\nafter = \"ssa\"\ninsert = [\"flod\"]",
        &["p.toml:4:", "did you mean `fold`"],
    );
    refuses(
        "extends = \"full\"\n[options.inline]\ntreshold = 1",
        &["p.toml:3:1", "did you mean `threshold`"],
    );
    refuses(
        "extends = \"full\"\n[options.inline]\nthreshold = \"big\"",
        &["p.toml:3:1", "inline.threshold"],
    );
    refuses(
        "extend = \"full\"",
        &["p.toml:1:1", "did you mean `extends`"],
    );
    refuses("extends = \"p.toml\"", &["circle"]);
    refuses(
        "passes = [\"a\"]\n[groups.a]\npasses = [\"a\"]",
        &["contains itself"],
    );
    refuses("passes = [", &["p.toml:1:"]);
}

#[test]
fn a_wrong_order_names_the_missing_pass() {
    let folder = Folder::with(&[]);
    folder
        .callpipe("run full --skip ssa")
        .fails(2, &["add `ssa`"]);
    folder
        .callpipe("run full --skip check")
        .fails(2, &["add `check`"]);
    folder
        .callpipe("run full --skip lower")
        .fails(2, &["add `lower`"]);
    folder
        .callpipe("run full --skip regalloc")
        .fails(2, &["`regalloc` or `regalloc-fast`"]);

    folder
        .callpipe("run fast --insert-after frame=frame")
        .fails(2, &["framed"]);
    folder
        .callpipe("run fast --set inline.threshold=1")
        .fails(2, &["does not use `inline`"]);
}

#[test]
fn a_printed_plan_replays_exactly() {
    let folder = Folder::with(&[("a.c", SQUARE)]);
    let edited = "full a.c --skip fold#1 --set inline.threshold=3 --target riscv32 -DX";
    let plan = folder
        .callpipe(&format!("plan {edited} --format toml"))
        .success();
    let elsewhere = Folder::with(&[("plan.toml", &plan)]);
    assert_eq!(
        elsewhere.callpipe("plan plan.toml --format toml").success(),
        plan
    );
    assert_eq!(elsewhere.callpipe("run plan.toml").status, 9);
    assert!(
        folder
            .callpipe("plan fast a.c --format dot")
            .success()
            .starts_with("digraph")
    );
}

#[test]
fn statistics_and_intermediates_are_written() {
    let folder = Folder::with(&[("a.c", SQUARE)]);
    assert_eq!(
        folder
            .callpipe("run full a.c --stats stats.json --save-temps temps")
            .status,
        9
    );
    let stats: serde_json::Value = serde_json::from_str(&folder.read("stats.json")).unwrap();
    assert_eq!(
        (&stats["exit_code"], &stats["passes"][0]["name"]),
        (&9.into(), &"preprocess".into())
    );
    assert!(
        stats["instructions"].as_u64() > stats["library_instructions"].as_u64()
            && stats["text_bytes"].as_u64() > Some(0)
    );
    assert_eq!(folder.callpipe("run fast temps/06-lower.1-a.ir").status, 9);
}

#[test]
fn every_kind_has_a_json_form() {
    let folder = Folder::with(&[("a.c", "int main(void) { return 0; }")]);
    for kind in [
        "pp-tokens",
        "tokens",
        "ast",
        "typed-ast",
        "ir",
        "machine-ir",
        "assembly",
        "layout",
        "object",
        "executable",
        "process",
        "outcome",
    ] {
        let json: serde_json::Value = serde_json::from_str(
            &folder
                .callpipe(&format!("run full a.c --emit {kind} --format json"))
                .success(),
        )
        .unwrap();
        assert!(json.is_object() || json.is_array(), "{kind}");
    }
}

#[test]
fn the_bytes_are_the_same_for_any_thread_count() {
    let folder = Folder::with(&[]);
    let source = crate::support::program("cases/struct-passing.c");
    let built = [1, 5].map(|jobs| {
        folder
            .callpipe(&format!(
                "run full {} -j {jobs} --no-cache --until link -o program",
                source.display()
            ))
            .success();
        std::fs::read(folder.path("program")).unwrap()
    });
    assert!(built[0] == built[1]);
}

#[test]
fn an_output_never_replaces_an_input() {
    let folder = Folder::with(&[("a.c", "#include \"a.h\""), ("a.h", SQUARE)]);
    folder
        .callpipe("run full a.c --until codegen -o ./a.c")
        .fails(2, &["overwrite an input"]);
    folder
        .callpipe("run full a.c --until codegen -o a.h")
        .fails(1, &["overwrite an input"]);
    assert_eq!(folder.read("a.h"), SQUARE);
}

#[test]
fn a_crash_names_the_fault_the_function_and_the_line() {
    let source = "__attribute__((noinline)) int peek(int *p) {\n  return *p;\n}\nint main(int argc, char **argv) { return peek((int *)argv[1]); }";
    let folder = Folder::with(&[
        ("crash.c", source),
        ("spin.c", "int main(void) { for (;;); }"),
    ]);
    for pipeline in ["fast", "full", "full --set execute.engine=interpreter"] {
        folder
            .callpipe(&format!("run {pipeline} crash.c"))
            .fails(128 + 11, &["segmentation fault", "peek", "crash.c:2:"]);
        folder
            .callpipe(&format!(
                "run {pipeline} spin.c --set execute.max-instructions=100000"
            ))
            .fails(124, &["spin.c:1:"]);
    }
}

#[test]
fn ir_that_is_read_back_is_known_to_be_in_ssa_form() {
    let folder = Folder::with(&[
        (
            "a.c",
            "int f(int n) { int s = 0; while (n) s += n--; return s; }",
        ),
        ("gvn.toml", "target = 'riscv64'\npasses = ['gvn']"),
    ]);
    folder
        .callpipe("run full a.c --until lower -o before.ir")
        .success();
    folder
        .callpipe("run full a.c --until ssa -o after.ir")
        .success();
    assert_has(
        &folder.callpipe("run gvn.toml after.ir --emit ir").success(),
        &["function @f"],
    );
    folder
        .callpipe("run gvn.toml before.ir --emit ir")
        .fails(2, &["`ssa`"]);
}

#[test]
fn sources_in_utf_16_are_read() {
    let folder = Folder::with(&[]);
    let save = |name, text: &str, encode: fn(u16) -> [u8; 2]| {
        let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
        std::fs::write(folder.path(name), Vec::from_iter(units.flat_map(encode))).unwrap();
    };
    save("a.h", "#define WORD \"caf\u{e9}\"\r\n", u16::to_be_bytes);
    let program = "#include <stdio.h>\r\n#include \"a.h\"\r\nint main(void) { puts(WORD); }";
    save("a.c", program, u16::to_le_bytes);
    assert_eq!(folder.callpipe("run full a.c").success(), "caf\u{e9}\n");
}

#[test]
fn disjoint_scopes_share_the_stack_in_a_deep_recursion() {
    let source = include_str!("../programs/cases/disjoint-scopes.c");
    let folder = Folder::with(&[("deep.c", source)]);
    for pipeline in ["fast", "full", "small", "full --target riscv32"] {
        let ran = folder.callpipe(&format!("run {pipeline} deep.c -- deep"));
        assert_eq!(ran.success(), "7000 309 102\n201 332 7\n");
    }
}
