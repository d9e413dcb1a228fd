//! The parts of the manual that are written from the product.

use std::fmt::Write;
use std::path::Path;

use callpipe::ir::Op;

use crate::Folder;

/// Compares what follows the first line of `generated` in a page, or with `UPDATE_DOCS` set, writes it.
fn check_ending(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let (start, _) = text.split_once(generated.lines().next().unwrap()).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(&path, [start, generated].concat()).unwrap();
    }
    assert!(
        text[start.len()..] == *generated,
        "{page} is out of date; run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn the_list_of_passes_is_current() {
    let folder = Folder::with(&[]);
    let list = folder.callpipe("passes").success();
    let mut page = String::from("## Every pass\n");
    for name in list.lines().filter_map(|line| line.split(' ').next()) {
        if !page.contains(&format!("### {name}\n")) {
            write!(
                page,
                "\n### {name}\n\n```text\n{}```\n",
                folder.callpipe(&format!("passes {name}")).success()
            )
            .unwrap();
        }
    }
    check_ending("docs/passes.md", &page);
}

#[test]
fn the_list_of_operations_is_current() {
    let rows = Op::ALL
        .iter()
        .map(|op| format!("| `{op}` | {} |\n", op.description()));
    check_ending(
        "docs/ir.md",
        &format!(
            "## Operations\n\n| Operation | Result |\n|---|---|\n{}",
            rows.collect::<String>()
        ),
    );
}

#[test]
fn the_notices_name_every_crate_in_the_binary() {
    let arguments = "tree --locked --package callpipe --edges normal,no-proc-macro --prefix none --target x86_64-unknown-linux-gnu";
    let tree =
        crate::run(std::process::Command::new(env!("CARGO")).args(arguments.split(' '))).success();
    let notices = Folder::with(&[]).callpipe("licenses").success();
    let names = tree
        .lines()
        .filter_map(|line| line.split(' ').next())
        .filter(|name| !name.starts_with("callpipe"));
    let missing: Vec<_> = names
        .filter(|name| !notices.contains(&format!("| {name} |")))
        .collect();
    assert!(missing.is_empty(), "NOTICES.md lacks {missing:?}");
    assert!(notices.contains("picolibc"));
}

#[test]
fn the_guide_to_machine_passes_quotes_the_sample_and_its_test() {
    let guide = include_str!("../../docs/writing-machine-passes.md");
    let sample = include_str!("../../passes/experimental/src/machine_cse.rs");
    let blocks = Vec::from_iter(guide.split("```rust\n").skip(1));
    assert!(!blocks.is_empty());
    for block in blocks {
        let (code, _) = block.split_once("```").unwrap();
        assert!(sample.contains(code), "the sample lacks\n{code}");
    }
    assert!(guide.contains(include_str!("../passes/machine-cse/same-sum.ir")));
}
