//! What clang and rustc make, and what LLVM's tools make of ours.

use std::path::Path;
use std::process::Command;

use callpipe_core::testing::peer;

use super::{pipelines, sample, target_of};
use crate::host::IS_X86_HOST;
use crate::{Folder, run};

/// Runs a peer in the folder, with arguments that blanks separate.
pub fn tool(folder: &Folder, program: &Path, arguments: &str) {
    let mut command = Command::new(program);
    run(command
        .args(arguments.split_whitespace())
        .current_dir(folder.path("")))
    .success();
}

/// The options with which clang makes LLVM IR for `pipeline`, using our library's headers.
fn clang_options(folder: &Folder, pipeline: &str) -> String {
    let target = target_of(pipeline);
    let headers = folder
        .callpipe(&format!("headers include --target {target}"))
        .success();
    format!("--target={target}-linux-gnu -nostdlibinc {headers} -S -emit-llvm")
}

/// Both halves of the program that passes everything.
fn caller_and_callee() -> Folder {
    let callee = format!("#define CALLEE\n{}", sample("calls.c"));
    Folder::with(&[("a.c", &sample("calls.c")), ("b.c", &callee)])
}

#[test]
fn code_from_clang_calls_and_is_called_by_ours() {
    let Some(clang) = peer("clang-19") else {
        return;
    };
    let folder = caller_and_callee();
    for (pipeline, level) in pipelines().zip(["-O2", "-O0", "-O0 -g", "-O3"]) {
        tool(
            &folder,
            &clang,
            &format!("{} {level} a.c b.c", clang_options(&folder, pipeline)),
        );
        for files in ["a.ll b.c", "a.c b.ll", "a.ll b.ll"] {
            let ran = folder.callpipe(&format!("run {pipeline} {files}"));
            assert_eq!(
                ran.success(),
                sample("calls.expected"),
                "{pipeline} {files}"
            );
        }
    }
}

#[test]
fn llc_compiles_ours_with_the_same_convention() {
    let Some(llc) = peer("llc-19") else { return };
    let folder = caller_and_callee();
    for pipeline in pipelines() {
        for (through_llvm, other) in [("a.c", "b.c"), ("b.c", "a.c")] {
            let words = format!("run {pipeline} {through_llvm} --emit ir --format llvm -o x.ll");
            folder.callpipe(&words).success();
            tool(&folder, &llc, "-filetype=obj x.ll");
            let ran = folder.callpipe(&format!("run {pipeline} x.o {other}"));
            assert_eq!(
                ran.success(),
                sample("calls.expected"),
                "{pipeline} {through_llvm}"
            );
        }
    }
}

#[test]
fn opt_and_llc_stand_in_a_pipeline() {
    let (Some(_), Some(_)) = (peer("opt-19"), peer("llc-19")) else {
        return;
    };
    let with_opt = r#"
        extends = "full"
        edit = [{ after = "ssa", insert = ["opt"] }]
        [external.opt]
        command = ["opt-19", "-O2", "-S"]
        input = "ir"
        output = "ir"
        format = "llvm""#;
    let with_llc = r#"
        passes = ["preprocess", "lex", "parse", "check", "lower", "llc", "link", "load", "execute"]
        target = "riscv64"
        [external.llc]
        command = ["llc-19", "-filetype=obj"]
        input = "ir"
        output = "object"
        format = "llvm""#;
    let folder = caller_and_callee();
    for pipeline in [with_opt, with_llc] {
        std::fs::write(folder.path("p.toml"), pipeline).unwrap();
        let ran = folder.callpipe("run p.toml --allow-commands a.c b.c");
        assert_eq!(ran.success(), sample("calls.expected"));
    }
}

#[test]
fn a_program_in_cpp() {
    let Some(clang) = peer("clang-19") else {
        return;
    };
    let folder = Folder::with(&[("a.cpp", &sample("shapes.cpp"))]);
    for (pipeline, level) in pipelines().zip(["-O0", "-O2", "-O2", "-O0"]) {
        let options = clang_options(&folder, pipeline);
        tool(
            &folder,
            &clang,
            &format!("{options} {level} -fno-exceptions -fno-rtti a.cpp"),
        );
        let ran = folder.callpipe(&format!("run {pipeline} a.ll"));
        assert_eq!(ran.success(), sample("shapes.expected"), "{pipeline}");
    }
}

#[test]
fn a_program_in_rust() {
    let (true, Some(rustc)) = (IS_X86_HOST, peer("rustc")) else {
        return;
    };
    let folder = Folder::with(&[("a.rs", &sample("words.rs"))]);
    let options = "--edition 2024 -C panic=abort -C lto --crate-type staticlib --emit llvm-ir,link";
    for (level, pipeline) in [(0, "fast --target x86_64"), (3, "x86-64")] {
        tool(
            &folder,
            &rustc,
            &format!("{options} -C opt-level={level} a.rs"),
        );
        let ran = folder.callpipe(&format!("run {pipeline} a.ll"));
        assert_eq!(ran.success(), sample("words.expected"), "{pipeline}");
    }
}
