//! `snapshot`, and `run --diff`.

use std::fs;

use crate::support::{callpipe, files_in};
use crate::{Folder, assert_has, run};

const PROGRAM: &str =
    "#include <stdio.h>\nint main(void) {\n  int unused = 6 * getchar();\n  puts(__FILE__);\n}\n";
const PIPELINE: &str = "extends = 'fast'\n[[edit]]\nafter = 'switch'\ninsert = ['ssa', 'dce']\n";
const CHECK: &str = "snapshot check p.toml src/main.c --snapshots kept";

fn accepted() -> Folder {
    let folder = Folder::with(&[("src/main.c", PROGRAM), ("p.toml", PIPELINE)]);
    folder.callpipe(CHECK).fails(1, &["new or changed"]);
    assert!(files_in(&folder.path("kept"), &["snap"]).is_empty());
    folder
        .callpipe("snapshot accept --snapshots kept")
        .success();
    folder
}

#[test]
fn snapshots_are_stable_and_insta_reads_them() {
    let folder = accepted();
    for path in files_in(&folder.path("kept"), &["snap"]) {
        let text = fs::read_to_string(&path).unwrap();
        let snapshot = insta::Snapshot::from_file(&path).unwrap();
        assert!(
            text.ends_with(&format!("\n---\n{}\n", snapshot.as_text().unwrap())),
            "{}",
            path.display()
        );
        fs::write(
            path,
            format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
        )
        .unwrap();
    }
    fs::rename(folder.path("src"), folder.path("moved")).unwrap();
    let mut elsewhere = callpipe();
    elsewhere
        .args([
            "snapshot",
            "check",
            "../p.toml",
            "-j",
            "1",
            "--snapshots",
            ".",
        ])
        .arg(folder.path("moved/main.c"));
    run(elsewhere.current_dir(folder.path("kept"))).success();
}

#[test]
fn review_starts_at_the_first_change_and_speaks_of_behaviour() {
    let folder = accepted();
    folder
        .callpipe(&format!("{CHECK} --skip dce"))
        .fails(0, &["No stage has", "main@dce@main.c.snap"]);
    assert_eq!(
        folder
            .callpipe(&format!("{CHECK} --set asm-pass1.compress=false"))
            .status,
        1
    );
    let review = folder
        .callpipe("snapshot review --snapshots kept")
        .success();
    let start = "main: the first change is after `asm-pass1`, and the program's behaviour is the same\n==> asm-pass1 on main.c <==\n@@";
    assert!(review.starts_with(start), "{review}");
    folder
        .callpipe("snapshot reject --snapshots kept")
        .success();
    assert!(files_in(&folder.path("kept"), &["new"]).is_empty());

    fs::write(
        folder.path("src/main.c"),
        PROGRAM.replace("__FILE__", "\"other\""),
    )
    .unwrap();
    assert_eq!(folder.callpipe(CHECK).status, 1);
    let review = folder
        .callpipe("snapshot review --snapshots kept")
        .success();
    assert_has(
        &review,
        &[
            "after `preprocess`, and the program's behaviour CHANGED",
            "-  | main.c\n+  | other\n",
        ],
    );

    fs::write(folder.path("src/main.c"), PROGRAM).unwrap();
    folder.callpipe(CHECK).success();
    assert!(files_in(&folder.path("kept"), &["new"]).is_empty());
}

#[test]
fn a_diff_shows_only_what_a_pass_changed() {
    let ir = "ir 1 riscv64 \"f\"\nfunction @f(i32 %x) -> i32 {\n%1: i32 = mul %x, %x\n%2: i32 = add %x, 1\nreturn %2\n}\n";
    let folder = Folder::with(&[("f.ir", ir), ("p.toml", PIPELINE)]);
    let diff = folder.callpipe("run p.toml f.ir --diff=dce").success();
    let changed: Vec<_> = diff
        .lines()
        .filter(|line| line.starts_with(['=', '+', '-']))
        .collect();
    assert_eq!(changed, ["==> dce on f.ir <==", "-  %1: i32 = mul %x, %x"]);
    let all = folder.callpipe("run p.toml f.ir --diff").success();
    assert!(
        all.starts_with(&diff) && all.contains("==> regalloc-fast on f.ir <=="),
        "{all}"
    );
    folder
        .callpipe("run p.toml f.ir --diff=dcee")
        .fails(2, &["did you mean `dce`?"]);
}

#[test]
fn the_rust_samples_change_what_they_can_prove_and_no_more() {
    let source = "int sum(int n) { int s = 0; for (int i = 0; i < n; i++) s += i % 8; return s; }
                  int down(int n) { int s = 0; for (int i = 0; i > n; i--) s += i % 8; return s; }
                  int equal(int x, int y) { return x == 3 ? y * x : y + x; }";
    let folder = Folder::with(&[("f.c", source)]);
    for (pass, line) in [
        ("unsigned-division", "urem %i, 8"),
        ("propagate-equality", "mul nsw %y, 3"),
    ] {
        let diff = folder
            .callpipe(&format!(
                "run fast f.c --insert-after lower=ssa,{pass} --diff={pass}"
            ))
            .success();
        let added: Vec<_> = diff.lines().filter(|line| line.starts_with('+')).collect();
        assert!(
            matches!(added[..], [only] if only.ends_with(line)),
            "{diff}"
        );
    }
}
