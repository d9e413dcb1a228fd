//! Passes that are other programs.

use std::path::Path;

use callpipe_core::testing::peer;

use crate::{Folder, Ran, assert_has, run, support};

const PROGRAM: &str = "int main(void) {\n  int x = 20;\n  return x + x + 2;\n}\n";

/// Runs `PROGRAM` with the pass `mine`, whose table ends in `table`, after the pass `after`.
fn with_pass(after: &str, kind: &str, table: &str, options: &str) -> (Folder, Ran) {
    let pipeline = format!(
        "extends = 'fast'
         edit = [{{ after = 'lower', insert = ['ssa'] }}, {{ after = '{after}', insert = ['mine'] }}]
         [external.mine]
         input = '{kind}'
         output = '{kind}'
         {table}"
    );
    let folder = Folder::with(&[
        ("main.c", PROGRAM),
        ("work/p.toml", &pipeline),
        ("work/edit.sed", "s/20/30/g"),
    ]);
    let ran = folder.callpipe(&format!("run work/p.toml main.c {options}"));
    (folder, ran)
}

fn with_ir_pass(table: &str) -> Ran {
    with_pass("ssa", "ir", table, "--allow-commands").1
}

#[test]
fn commands_need_consent() {
    let (folder, ran) = with_pass("ssa", "ir", "command = ['tee', 'ran']", "");
    ran.fails(
        2,
        &["the pass `mine` starts the command", "--allow-commands"],
    );
    for command in [
        "test work/p.toml",
        "compare work/p.toml",
        "tune work/p.toml -o t.toml",
        "snapshot check work/p.toml",
    ] {
        folder.callpipe(command).fails(2, &["--allow-commands"]);
    }
    let replay = folder
        .callpipe("plan work/p.toml main.c --format toml")
        .success();
    assert!(!folder.path("work/ran").exists());
    std::fs::write(folder.path("replay.toml"), replay).unwrap();
    assert_eq!(
        folder.callpipe("run replay.toml --allow-commands").status,
        42
    );
    assert_has(&folder.read("work/ran"), &["function @main"]);
}

#[test]
fn a_command_edits_each_text_form_from_the_folder_of_its_pipeline() {
    for (after, kind) in [
        ("preprocess", "pp-tokens"),
        ("ssa", "ir"),
        ("codegen", "assembly"),
    ] {
        let (_, ran) = with_pass(
            after,
            kind,
            "command = ['sed', '-f', 'edit.sed']",
            "--allow-commands",
        );
        assert_eq!(ran.status, 62, "{kind}: {}", ran.errors);
    }
}

#[test]
fn each_failure_names_the_pass() {
    let cases: [(&str, &[&str]); 8] = [
        (
            "command = ['sh', '-c', 'echo oh dear >&2; exit 3']",
            &["failed (exit status: 3)", "oh dear"],
        ),
        ("command = ['sh', '-c', 'kill -SEGV $$']", &["SIGSEGV"]),
        (
            "command = ['sh', '-c', 'echo busy >&2; sleep 100; cat']\ntimeout = 1",
            &["did not finish", "busy"],
        ),
        (
            "command = ['no-such-program']",
            &["cannot run `no-such-program`"],
        ),
        ("command = ['true', '{output}']", &["did not write"]),
        (
            "command = ['echo', '[1']\nformat = 'json'",
            &["returned invalid `ir`", "line 2"],
        ),
        (
            "command = ['sed', 's/return .*/return %lost/']",
            &["returned invalid `ir`", "`%lost` is not defined"],
        ),
        (
            r"command = ['sed', 's/^function @main.*/&\n var %v: i32\n %v = copy 1/']",
            &["the property `ssa`"],
        ),
    ];
    for (table, phrases) in cases {
        with_ir_pass(table).fails(1, &[phrases, &["the pass `mine`"]].concat());
    }
}

#[test]
fn a_wrong_table_is_refused_at_its_place() {
    with_ir_pass("comand = ['cat']").fails(2, &["p.toml:6:", "did you mean `command`?"]);
    with_ir_pass("command = []").fails(2, &["p.toml:3:", "`command` is empty"]);
    with_ir_pass("command = ['cat']\nformat = 'xml'").fails(2, &["p.toml:7:", "`xml`"]);
    with_pass("check", "typed-ast", "command = ['cat']", "")
        .1
        .fails(2, &["`typed-ast` cannot be read back"]);
}

#[test]
fn json_keeps_behaviour_and_source_places() {
    let pipeline = "extends = 'full'
        external.mine = { command = ['cat'], input = 'ir', output = 'ir', format = 'json' }
        edit = [{ after = 'lower', insert = ['mine'] }, { before = 'select', insert = ['mine'] }]";
    let folder = Folder::with(&[
        ("p.toml", pipeline),
        (
            "crash.c",
            "int *volatile p;\nint main(void) {\n  return *p;\n}\n",
        ),
    ]);
    folder
        .callpipe("run p.toml crash.c --allow-commands")
        .fails(139, &["crash.c:3:"]);
    let mut command = support::callpipe();
    run(command
        .args(["test", "--allow-commands"])
        .arg(folder.path("p.toml"))
        .arg(support::program("cases")))
    .success();
}

#[test]
fn the_python_sample_reuses_a_product() {
    if peer("python3").is_none() {
        return;
    }
    let source =
        "int f(int x, int y) { return x * y + y * x; }\nint main(void) { return f(3, 7); }";
    let folder = Folder::with(&[("main.c", source)]);
    let sample = |option: &str| {
        let pipeline =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("passes/experimental/python/local-cse.toml");
        run(support::callpipe()
            .arg("run")
            .arg(pipeline)
            .arg(folder.path("main.c"))
            .args(["--allow-commands", option]))
    };
    assert_has(
        &sample("--diff=local-cse").success(),
        &["-  %2: i32 = mul nsw %y, %x", "+  %2: i32 = copy %1"],
    );
    assert_eq!(sample("--verify-each").status, 42);
}

#[test]
fn binutils_and_qemu_stand_in() {
    if [
        "riscv64-linux-gnu-as",
        "riscv64-linux-gnu-ld",
        "qemu-riscv64",
    ]
    .into_iter()
    .any(|tool| peer(tool).is_none())
    {
        return;
    }
    let page = include_str!("../../docs/external.md");
    let pipeline = page
        .split("```toml\n")
        .find(|block| block.contains("gnu-ld"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let folder = Folder::with(&[
        ("gnu.toml", pipeline),
        ("suite/p/program.toml", "exit_code = 42"),
        ("suite/p/main.c", PROGRAM),
        (
            "suite/p/start.s",
            ".globl _start\n_start: call main\nli a7, 93\necall\n",
        ),
    ]);
    let ran = folder.callpipe("run gnu.toml suite/p/main.c suite/p/start.s --allow-commands");
    assert_eq!(ran.status, 42, "{}", ran.errors);
    assert_has(
        &folder
            .callpipe("test gnu.toml suite --allow-commands")
            .success(),
        &["1 passed"],
    );
}
