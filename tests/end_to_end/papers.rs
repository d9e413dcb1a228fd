//! Measuring as papers do: other compilers, a program's own flags, functions, and tables.

use callpipe_core::testing::peer;
use serde_json::Value;

use crate::Folder;

const SUM: &str = r#"#include <stdio.h>
#include "local.h"
__attribute__((noinline)) static int sum(int n, int k) {
    int total = 0;
    for (int i = 0; i < n; i++) total += i ^ (k * k + FIRST);
    return total;
}
int main(int count, char **words) { printf("%d\n", sum(LENGTH * count, count)); }
"#;

fn suite() -> Folder {
    Folder::with(&[
        (
            "suite/p/program.toml",
            "flags = ['-D', 'LENGTH=1000', '-Iheaders']\n[training]\narguments = ['x']",
        ),
        ("suite/p/main.c", SUM),
        ("suite/p/headers/local.h", "#define FIRST 4"),
    ])
}

fn rows(folder: &Folder) -> Vec<Value> {
    serde_json::from_str(&folder.read("r.json")).unwrap()
}

#[test]
fn another_compiler_is_counted_with_the_same_library() {
    let folder = suite();
    let command = "compare full gcc:-O0 gcc:-O2 --suite suite --json r.json --runs 2";
    folder.callpipe(command).fails(2, &["--allow-commands"]);
    let absent = folder.callpipe("compare full no-such-cc:-O2 --allow-commands");
    absent.fails(2, &["there is no `no-such-cc`"]);
    if peer("riscv64-linux-gnu-gcc").is_none() {
        return;
    }
    let ran = folder.callpipe(&format!("{command} --allow-commands"));
    assert!(
        ran.success()
            .contains("gcc:-O2 is: riscv64-linux-gnu-gcc -march=rv64gc")
    );
    let rows = rows(&folder);
    let count = |row: usize, key: &str| rows[row][key].as_u64().unwrap();
    assert!(count(1, "instructions") > 2 * count(2, "instructions"));
    assert_eq!(
        count(0, "library_instructions"),
        count(2, "library_instructions")
    );
    assert!(rows[2]["compile_seconds"].as_f64().unwrap() > 0.0);
    let broken = folder.callpipe("compare full gcc:-fnested --suite suite --allow-commands");
    broken.fails(1, &["-fnested"]);
}

#[test]
fn a_program_has_any_flag_of_cc() {
    let source =
        "int main(int count) { int unused; return FORCED + (count + 0x7fffffff > count); }";
    let test = |flags: &str| {
        let folder = Folder::with(&[
            (
                "suite/p/program.toml",
                &format!("flags = ['-include', 'forced.h', {flags}]"),
            ),
            (
                "suite/p/main.c",
                &source.replace("(int count)", "(int count, char **words)"),
            ),
            ("suite/p/forced.h", "#define FORCED 0"),
        ]);
        folder.callpipe("test full suite").status
    };
    assert_eq!(test("'-fwrapv', '-fno-inline', '-g', '-lm', '-Wall'"), 0);
    assert_eq!(test("'-fwrapv', '-Wall', '-Werror'"), 1);
    assert_eq!(test("'-fwrapv', '-lnone'"), 1);
}

#[test]
fn the_functions_add_up_to_the_program() {
    let folder = suite();
    let reports = "--json r.json --csv r.csv --markdown r.md --latex r.tex";
    let text = folder
        .callpipe(&format!(
            "compare fast full --suite suite --by-function --runs 2 {reports}"
        ))
        .success();
    assert!(
        text.contains("p: sum") && folder.read("r.md").contains("| p: sum |"),
        "{text}"
    );
    assert!(
        folder.read("r.tex").contains("p: sum & ")
            && folder.read("r.csv").contains("\nfull,p,sum,")
    );
    for row in rows(&folder) {
        let count = |it: &Value, key: &str| it[key].as_u64().unwrap();
        let functions = row["functions"].as_object().unwrap().values();
        let own = count(&row, "instructions") - count(&row, "library_instructions");
        assert_eq!(
            functions.map(|it| count(it, "instructions")).sum::<u64>(),
            own
        );
    }
    let full = &rows(&folder)[1];
    assert!(full["counters"]["licm.hoisted"].is_u64());
    assert_eq!(
        full["functions"]["sum"]["counters"]["licm.hoisted"],
        full["counters"]["licm.hoisted"]
    );
    let merged = folder.callpipe("compare --merge r.json").success();
    assert_eq!(merged, text);
}

#[test]
fn one_program_can_be_tuned_for() {
    let folder = suite();
    let tune = |what: &str| folder.callpipe(&format!("tune fast {what} --budget 20 -o t.toml"));
    assert!(
        tune("--suite suite --program p")
            .success()
            .contains("held-out: ")
    );
    let alone = tune("suite/p/main.c -DLENGTH=9 -Isuite/p/headers").success();
    assert!(alone.contains("Nothing was held out"), "{alone}");
    tune("--suite suite").fails(1, &["--program NAME"]);
    tune("--suite suite --program q").fails(2, &["no program `q`"]);
}
