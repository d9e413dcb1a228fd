//! `test`, `compare` and `tune`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use callpipe_core::testing::peer;
use serde_json::Value;

use crate::support::{GCC, callpipe, files_in};
use crate::{Folder, assert_has, run};

const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n";

/// Three programs with work that an optimiser can save.
fn small_suite() -> Folder {
    let program = |n: u32| {
        format!(
            "static int square(int x) {{ return x * x; }}
             int main(void) {{
                 int sum = 0;
                 for (int i = 0; i < {n}; i++) sum += square(i) * (3 + 4) + square(i);
                 return sum != {};
             }}",
            (0..n).map(|i| 8 * i * i).sum::<u32>()
        )
    };
    let plain =
        "extends = 'fast'\n[[edit]]\nafter = 'lower'\ninsert = ['ssa', 'fold', 'inline', 'dce']\n";
    Folder::with(&[
        ("suite/a.c", &program(100)),
        ("suite/b.c", &program(200)),
        ("suite/c.c", &program(300)),
        ("plain.toml", plain),
    ])
}

/// The rows of `--json`, without the times, which never repeat.
fn rows(folder: &Folder, file: &str) -> Vec<Value> {
    let mut rows: Vec<Value> = serde_json::from_str(&folder.read(file)).unwrap();
    rows.iter_mut().for_each(|row| {
        let seconds = row["compile_seconds"].take().as_f64();
        assert_eq!(seconds > Some(0.0), row["correct"] == true);
        let [least, most] =
            ["least", "most"].map(|end| row[format!("{end}_compile_seconds")].take());
        assert!(least.as_f64() <= seconds && seconds <= most.as_f64());
    });
    rows
}

#[test]
fn each_way_to_fail_is_named() {
    let folder = Folder::with(&[
        ("suite/right.c", HELLO),
        ("suite/right.c.expected", "hello\n"),
        ("suite/misprint.c", HELLO),
        ("suite/misprint.expected", "help\n"),
        ("suite/status.c", "int main(void) { return 3; }"),
        ("suite/endless.c", "int main(void) { for (;;); }"),
        (
            "suite/crash.c",
            "int main(void) { return *(volatile int *)0; }",
        ),
        ("suite/broken.c", "int main(void) { return x; }"),
        ("suite/accepted/program.toml", "rejected = true"),
        ("suite/accepted/main.c", HELLO),
        ("suite/refused/program.toml", "rejected = true"),
        ("suite/refused/main.c", "int main(void) { return }"),
    ]);
    let ran = folder.callpipe("test fast suite --max-instructions 100000");
    assert_eq!(ran.status, 1, "{}", ran.errors);
    assert_has(
        &ran.output,
        &[
            "FAIL misprint: prints the wrong line 1\n    expected \"help\\n\"\n       found \"hello\\n\"",
            "FAIL status: exits with status 3, not 0",
            "FAIL endless: reached a limit",
            "FAIL crash: exits with status 139",
            "broken.c:1:25",
            "FAIL accepted: builds, but should be rejected",
            "2 passed, 6 failed",
        ],
    );
}

#[test]
fn a_program_folder_has_flags_arguments_input_and_files_of_its_own() {
    let description = "\u{feff}files = ['main.c']\r\nflags = ['-I', 'headers', '-DSTATUS=7']\r\n\
                       arguments = ['one']\r\nstdin = 'input.txt'\r\nexit_code = 7";
    let main = r#"#include <local.h>
        int main(int count, char **words) {
            printf("%s %c %c\n", words[1], getchar(), fgetc(fopen("data.txt", "r")));
            fputs("spoilt", fopen("data.txt", "w"));
            return STATUS;
        }"#;
    let folder = Folder::with(&[
        ("suite/p/program.toml", description),
        ("suite/p/main.c", main),
        ("suite/p/unlisted.c", "not C"),
        ("suite/p/headers/local.h", "#include <stdio.h>"),
        ("suite/p/input.txt", "i"),
        ("suite/p/data.txt", "d"),
        ("suite/p.expected", "one i d\n"),
    ]);
    assert_has(
        &folder.callpipe("test fast suite").success(),
        &["1 passed, 0 failed"],
    );
    assert_eq!(folder.read("suite/p/data.txt"), "d");
}

#[test]
fn a_bad_suite_is_refused_at_its_place() {
    for (description, phrase) in [
        ("\nexit-code = 1", "unknown field `exit-code`"),
        ("\nflags = ['-O2']", "`-O2` is not for a program to choose"),
        (
            "\nflags = ['-w', '-fnested']",
            "`-fnested` is not supported",
        ),
        ("\nfiles = ['absent.c']", "cannot read"),
        ("\nmay_vary = ['time']", "`stderr`"),
        ("exit_code = 1\nmay_vary = ['exit_code']", "cannot vary"),
    ] {
        let folder = Folder::with(&[
            ("suite/p/program.toml", description),
            ("suite/p/main.c", HELLO),
        ]);
        folder
            .callpipe("test fast suite")
            .fails(1, &["program.toml:2:", phrase]);
    }
    Folder::with(&[])
        .callpipe("test fast .")
        .fails(1, &["there are no programs"]);
}

#[test]
fn the_built_in_suite_passes_on_both_targets() {
    let folder = Folder::with(&[]);
    let count = files_in(&built_in_suite(), &["expected"]).len();
    for pipeline in [
        "fast",
        "full",
        "full --target riscv32",
        "full --insert-after ssa=propagate-equality,unsigned-division",
    ] {
        let ran = folder.callpipe(&format!("test {pipeline}"));
        assert_has(&ran.output, &[&format!("{count} passed, 0 failed")]);
    }
}

fn built_in_suite() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("workbench/suite")
}

#[test]
fn the_built_in_suite_expects_what_gcc_gives() {
    let (Some(gcc), Some(qemu)) = (peer(GCC), peer("qemu-riscv64")) else {
        return;
    };
    let folder = Folder::with(&[]);
    for expected in files_in(&built_in_suite(), &["expected"]) {
        let own_folder = expected.with_extension("");
        let sources = match own_folder.is_dir() {
            true => files_in(&own_folder, &["c"]),
            false => vec![expected.with_extension("c")],
        };
        run(Command::new(&gcc)
            .args(sources)
            .args(["-static", "-lm", "-o"])
            .arg(folder.path("program")))
        .success();
        let expected = std::fs::read_to_string(expected).unwrap();
        assert_eq!(
            run(Command::new(&qemu).arg(folder.path("program"))).success(),
            expected
        );
    }
}

#[test]
fn counts_repeat_and_agree_with_a_single_run() {
    let folder = small_suite();
    let table = folder
        .callpipe("compare fast full --suite suite --json 1.json --csv r.csv --html r.html")
        .success();
    assert_has(
        &table,
        &[
            "own instructions",
            "own code bytes",
            "compile ms",
            "geometric mean",
            "0/3, 3 unchecked",
            "Left unchecked: a, b, c.",
        ],
    );
    folder
        .callpipe("compare fast full --suite suite --json 2.json -j 1")
        .success();
    let first = rows(&folder, "1.json");
    assert_eq!(first, rows(&folder, "2.json"));
    assert!(first[3]["instructions"].as_u64() < first[0]["instructions"].as_u64());

    folder
        .callpipe("run fast suite/a.c --repeatable --stats stats.json")
        .success();
    let stats: Value = serde_json::from_str(&folder.read("stats.json")).unwrap();
    for key in ["instructions", "library_instructions", "text_bytes"] {
        assert_eq!(first[0][key], stats[key]);
    }
    assert_has(
        &folder.read("r.csv"),
        &[&format!("\nfast,a,true,{},", stats["instructions"])],
    );
    assert_has(&folder.read("r.html"), &["<svg", "<td>full</td>"]);
    folder
        .callpipe("compare fast --suite suite --csv suite/a.c")
        .fails(2, &["would overwrite an input"]);
}

#[test]
fn a_wrong_result_gets_no_score() {
    let folder = Folder::with(&[
        (
            "suite/p.c",
            "#ifndef STATUS\n#define STATUS 0\n#endif\nint main(void) { return STATUS; }",
        ),
        (
            "wrong.toml",
            "extends = 'fast'\noptions.preprocess.define = ['STATUS=1']",
        ),
    ]);
    folder
        .callpipe("compare fast wrong.toml --suite suite --json r.json")
        .fails(1, &["FAIL p under wrong.toml"]);
    let rows = rows(&folder, "r.json");
    assert_eq!(
        (&rows[0]["correct"], &rows[1]["correct"]),
        (&true.into(), &false.into())
    );
    assert!(rows[1]["instructions"].is_null() && rows[1]["text_bytes"].is_null());
}

/// A pipeline under which `VALUE` is 2, and not 1.
const SPOILT: &str = "extends = 'fast'\noptions.preprocess.define = ['VALUE=2']";

fn with_value(body: &str) -> String {
    format!(
        "#include <stdio.h>\n#ifndef VALUE\n#define VALUE 1\n#endif\nint main(void) {{ {body} }}"
    )
}

#[test]
fn pipelines_must_agree_on_all_that_a_program_shows() {
    for (body, aspect, complaint) in [
        (r#"printf("%d", VALUE);"#, "stdout", "standard output"),
        (
            r#"fprintf(stderr, "%099d", VALUE);"#,
            "stderr",
            "standard error",
        ),
        (
            r#"fprintf(fopen("new", "w"), "%d", VALUE);"#,
            "files",
            "the file \"new\"",
        ),
        (
            r#"if (VALUE == 2) remove("data");"#,
            "files",
            "found removed",
        ),
        ("return VALUE - 1;", "exit_code", "status 1, not 0"),
    ] {
        let folder = Folder::with(&[
            ("suite/p/program.toml", ""),
            ("suite/p/main.c", &with_value(body)),
            ("suite/p/data", "old"),
            ("spoilt.toml", SPOILT),
        ]);
        let command = "compare fast spoilt.toml --suite suite --runs 2";
        folder
            .callpipe(command)
            .fails(1, &["FAIL p under spoilt.toml", complaint]);
        assert!(folder.path("suite/p/data").exists() && !folder.path("suite/p/new").exists());
        std::fs::write(
            folder.path("suite/p/program.toml"),
            format!("may_vary = ['{aspect}']"),
        )
        .unwrap();
        assert_has(&folder.callpipe(command).success(), &["0/1, 1 unchecked"]);
    }
}

#[test]
fn output_is_checked_only_once_there_is_something_to_hold_it_to() {
    let program = with_value(r#"fprintf(stderr, "%d", VALUE);"#);
    let folder = Folder::with(&[("suite/p.c", &program), ("spoilt.toml", SPOILT)]);
    assert_has(
        &folder.callpipe("test fast suite").success(),
        &["Left unchecked: p."],
    );
    for pipeline in ["fast", "full", "spoilt.toml"] {
        let alone = folder.callpipe(&format!(
            "compare {pipeline} --suite suite --json {pipeline}.json"
        ));
        assert_has(&alone.success(), &["0/1, 1 unchecked"]);
    }
    let both = folder
        .callpipe("compare --merge fast.json full.json")
        .success();
    assert!(
        both.contains("1/1") && !both.contains("unchecked"),
        "{both}"
    );
    folder
        .callpipe("compare --merge fast.json spoilt.toml.json")
        .fails(
            1,
            &[
                "disagrees with `fast` on standard error",
                "expected \"1\"",
                "found \"2\"",
            ],
        );
}

#[test]
fn tuning_drops_a_candidate_that_shows_something_else() {
    // It does less work where it is wrong.
    let program = with_value(r#"for (int i = VALUE; i < 3; i++) fputc('.', stderr);"#);
    let files = ["suite/a.c", "suite/b.c", "suite/c.c"].map(|name| (name, program.as_str()));
    let folder = Folder::with(&[&files[..], &[("spoilt.toml", SPOILT)]].concat());
    let ran = folder.callpipe("tune fast --suite suite --merge spoilt.toml -o best.toml");
    assert_has(
        &ran.errors,
        &["1 candidates got a program wrong", "standard error"],
    );
    assert!(!ran.success().contains("unchecked") && !folder.read("best.toml").contains("VALUE"));
}

#[test]
fn a_file_that_would_take_no_part_stops_the_suite() {
    let base = [
        ("suite/a.c", HELLO),
        ("suite/p/program.toml", ""),
        ("suite/p/main.c", HELLO),
    ];
    for (stray, complaint) in [
        ("suite/A.expected", "expected output of no program"),
        ("suite/a.expected.txt", "expected output of no program"),
        ("suite/p/main.expected", "expected output of no program"),
        ("suite/answers/a.expected", "expected output of no program"),
        ("suite/q/main.c", "would be skipped"),
        ("suite/group/q/main.s", "would be skipped"),
        ("suite/b.cpp", "would be skipped"),
    ] {
        let folder = Folder::with(&[&base[..], &[(stray, "")]].concat());
        folder
            .callpipe("test fast suite")
            .fails(1, &[stray, complaint]);
    }
    let sharing = Folder::with(&[
        ("suite/a.c", "#include \"common/included.c\""),
        ("suite/common/included.c", HELLO),
        ("suite/p/program.toml", "files = ['../common/listed.c']"),
        ("suite/common/listed.c", HELLO),
        ("suite/.drafts/b.c", ""),
        ("suite/README.md", ""),
        ("suite/a.expected", "hello\n"),
        ("suite/a.x86-64.expected", ""),
        ("suite/others/a.c", HELLO),
        ("suite/others/b.c", HELLO),
    ]);
    sharing
        .callpipe("test fast suite")
        .fails(0, &["`suite/others` are not run"]);
    assert_has(
        &sharing.callpipe("test fast suite").success(),
        &["2 passed"],
    );
}

#[test]
fn an_expected_file_may_be_saved_in_any_form_but_output_is_exact() {
    let utf_16 = "\u{feff}a\r\nb\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    let cases: [(&[u8], &str, i32); 8] = [
        (b"\xEF\xBB\xBFa\r\nb\r\n", r"a\nb\n", 0),
        (&Vec::from_iter(utf_16), r"a\nb\n", 0),
        (b"a\r\nb", r"a\nb\n", 0),
        (b"a\r\n", r"a\r\n", 0),
        (b"a\n", r"a\r\n", 1),
        (b"a\n", "a", 1),
        (b"a\n", r"a\n\n", 1),
        (b"", r"\n", 1),
    ];
    for (expected, printed, status) in cases {
        let folder =
            Folder::with(&[("suite/a.c", &with_value(&format!("printf(\"{printed}\");")))]);
        std::fs::write(folder.path("suite/a.expected"), expected).unwrap();
        assert_eq!(
            folder.callpipe("test fast suite").status,
            status,
            "{expected:?} {printed}"
        );
    }
}

#[test]
fn ablation_leaves_out_each_pass_that_can_go() {
    let folder = small_suite();
    let ran = folder.callpipe("compare plain.toml --ablate --suite suite");
    assert_has(&ran.errors, &["they stay in: ssa", "frame"]);
    assert_has(
        &ran.success(),
        &["without fold", "without inline", "without dce"],
    );
}

#[test]
fn shards_merge_into_the_whole() {
    let folder = small_suite();
    for options in [
        "--json whole.json",
        "--shard 1/2 --json 1.json",
        "--shard 2/2 --json 2.json",
    ] {
        folder
            .callpipe(&format!("compare full fast --suite suite {options}"))
            .success();
    }
    folder
        .callpipe("compare --merge 2.json 1.json --json merged.json")
        .success();
    assert_eq!(rows(&folder, "merged.json"), rows(&folder, "whole.json"));
    folder
        .callpipe("compare --merge 2.json")
        .fails(1, &["the shard 1/2 is missing"]);
    folder
        .callpipe("compare --merge 1.json 2.json 2.json")
        .fails(1, &["measured twice"]);
    folder
        .callpipe("compare fast --shard 0/2")
        .fails(2, &["K from 1 to N"]);
}

#[test]
fn an_interrupted_run_resumes_but_notices_edits() {
    let bare = |body| {
        format!(
            "#include \"status.h\"\nvoid _start(void) {{ {body} asm(\"li a0, \" STATUS \"; li a7, 93; ecall\"); }}"
        )
    };
    for (status, resumes) in [("0", true), ("1", false)] {
        let header = |status| format!("#define STATUS \"{status}\"\n");
        let folder = Folder::with(&[
            ("suite/a.c", &bare("")),
            ("suite/b.c", &bare("for (;;);")),
            ("suite/status.h", &header("0")),
        ]);
        let mut command = callpipe();
        command
            .args("test fast suite -j 1 --set link.embedded-library=false --max-instructions 1000000000000".split(' '))
            .env("CALLPIPE_CACHE", folder.path("cache"))
            .current_dir(folder.path(""));
        let notes = || files_in(&folder.path("cache"), &["callpipe-cache"]).len();
        std::fs::create_dir(folder.path("cache")).unwrap();
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        let start = Instant::now();
        while notes() == 0 && start.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        child.wait().unwrap();

        std::fs::write(folder.path("suite/b.c"), bare("")).unwrap();
        std::fs::write(folder.path("suite/status.h"), header(status)).unwrap();
        let ran = run(command.stdout(Stdio::piped()));
        assert_eq!(
            ran.errors.contains("interrupted"),
            resumes,
            "{}",
            ran.errors
        );
        assert_has(
            &ran.output,
            &[if resumes { "2 passed" } else { "2 failed" }],
        );
        assert_eq!(notes(), 0);
    }
}

#[test]
fn tuning_repeats_and_writes_a_pipeline_with_the_gain_that_it_reports() {
    let folder = small_suite();
    let report = folder
        .callpipe("tune plain.toml --suite suite --budget 60 -o tuned.toml")
        .success();
    assert_has(&report, &["60 candidates", "training: -", "held-out: -"]);
    folder
        .callpipe("tune plain.toml --suite suite --budget 60 -o again.toml -j 1")
        .success();
    assert_eq!(folder.read("tuned.toml"), folder.read("again.toml"));

    // The search starts from kept IR, and `compare` from the source.
    folder
        .callpipe("compare tuned.toml --suite suite --json r.json")
        .success();
    let counts: Vec<_> = rows(&folder, "r.json")
        .iter()
        .map(|row| row["instructions"].as_f64().unwrap())
        .collect();
    assert_has(
        &report,
        &[
            &format!(
                "to {:.0}, the geometric mean of 2",
                (counts[0] * counts[1]).sqrt()
            ),
            &format!("to {}, the geometric mean of 1", counts[2]),
        ],
    );
}

#[test]
fn merging_searches_keeps_the_best() {
    let folder = small_suite();
    let training_mean = |options: &str| -> u64 {
        let report = folder
            .callpipe(&format!("tune plain.toml --suite suite {options}"))
            .success();
        report
            .split(" to ")
            .nth(1)
            .unwrap()
            .split(',')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let means = [1, 2]
        .map(|shard| training_mean(&format!("--budget 30 --shard {shard}/2 -o {shard}.toml")));
    assert_eq!(
        training_mean("--merge 1.toml 2.toml -o best.toml"),
        means[0].min(means[1])
    );
}
