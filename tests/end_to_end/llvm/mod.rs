//! LLVM IR, in and out.

mod numbers;
mod peers;

use std::fs;

use callpipe::engine::{Sources, Target};
use callpipe::ir::Position;

use crate::host::NATIVE_PIPELINES;
use crate::support::{callpipe, program};
use crate::{Folder, assert_has, run};

fn sample(name: &str) -> String {
    fs::read_to_string(program("llvm").join(name)).unwrap()
}

/// An unoptimised and an optimised pipeline for each target whose programs can run here.
fn pipelines() -> impl Iterator<Item = &'static str> {
    ["fast", "full"]
        .into_iter()
        .chain(NATIVE_PIPELINES.iter().copied())
}

fn target_of(pipeline: &str) -> &'static str {
    if pipeline.contains("x86") {
        "x86_64"
    } else {
        "riscv64"
    }
}

#[test]
fn values_of_every_shape_are_computed() {
    let saved_on_windows = format!(
        "\u{feff}{}",
        sample("values.ll").trim_end().replace('\n', "\r\n")
    );
    let folder = Folder::with(&[("a.ll", &sample("values.ll")), ("b.ll", &saved_on_windows)]);
    let expected = sample("values.expected");
    for pipeline in pipelines().chain(["small", "whole", "peak", "checked"]) {
        let ran = folder.callpipe(&format!("run {pipeline} --verify-each a.ll"));
        assert_eq!(ran.success(), expected, "{pipeline}");
    }
    assert_eq!(folder.callpipe("run fast b.ll").success(), expected);
    folder.callpipe("cc -O2 -fPIE -pie a.ll -o a").success();
    assert_eq!(folder.callpipe("run fast a").success(), expected);
    folder.callpipe("verify full a.ll").success();
}

#[test]
fn what_is_written_reads_back() {
    let folder = Folder::with(&[
        ("a.c", &sample("calls.c")),
        ("b.c", &format!("#define CALLEE\n{}", sample("calls.c"))),
    ]);
    for pipeline in pipelines() {
        for name in ["a", "b"] {
            let words = format!("run {pipeline} {name}.c --emit ir --format llvm -o {name}.ll");
            folder.callpipe(&words).success();
        }
        for files in ["a.ll b.c", "a.c b.ll"] {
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
fn the_written_form() {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("../../../snapshots/llvm");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let words = "run small loop.c --emit ssa --format llvm".split(' ');
    let text = run(callpipe().args(words).current_dir(program("snapshots"))).success();
    settings.bind(|| insta::assert_snapshot!("loop", text));
}

fn translated(text: &str) -> String {
    let folder = Folder::with(&[("a.ll", text)]);
    folder
        .callpipe("run fast --target x86_64 a.ll --emit read-llvm")
        .success()
}

#[test]
fn poison_is_frozen_before_it_reaches_memory() {
    let ir = translated(
        "define void @f(ptr %p, i32 %x) {
           %local = alloca i32
           %sum = add nsw i32 %x, 1
           store i32 %sum, ptr %local
           %again = load i32, ptr %local
           store i32 %x, ptr %p
           store i32 %again, ptr %p
           ret void
         }",
    );
    assert_has(&ir, &["add nsw %x, 1", "store i32 %p, %x"]);
    assert_eq!(
        (ir.matches("freeze").count(), ir.matches("store").count()),
        (1, 2),
        "{ir}"
    );
}

#[test]
fn a_loop_is_endless_unless_it_must_progress() {
    let spin = |attribute: &str, attachment: &str| {
        let ir = translated(&format!(
            "define void @f() {attribute} {{\n br label %top\ntop:\n br label %top{attachment}\n}}\n\
             !0 = distinct !{{!0, !1}}\n!1 = !{{!\"llvm.loop.mustprogress\"}}\n"
        ));
        ir.contains("endless")
    };
    assert!(spin("", "") && !spin("mustprogress", "") && !spin("", ", !llvm.loop !0"));
}

#[test]
fn what_is_lacking_is_refused_by_name_and_line() {
    let in_function =
        |line: &str| format!("declare void @g()\ndefine void @f(ptr %p) {{\n{line}\n ret void\n}}");
    let on_third_line = |line: &str| format!("\n\n{line}");
    let nested = format!(
        "@a = external global {}i8{}",
        "[1 x ".repeat(300),
        "]".repeat(300)
    );
    for (text, phrase) in [
        (in_function("%x = load half, ptr %p"), "`half`"),
        (
            in_function("%x = load <vscale x 4 x i32>, ptr %p"),
            "scalable vector",
        ),
        (
            in_function("%x = load [5000 x i8], ptr %p"),
            "more than 4096 scalars",
        ),
        (in_function("%x = udiv i256 1, 1"), "`udiv` of `i256`"),
        (in_function("musttail call void @g()"), "`musttail`"),
        (in_function("call swiftcc void @g()"), "`swiftcc`"),
        (in_function("call void @g(ptr nest %p)"), "`nest`"),
        (
            in_function("invoke void @g() to label %a unwind label %a\na:"),
            "exception",
        ),
        (
            in_function("call void @llvm.odd()") + "\ndeclare void @llvm.odd()",
            "`llvm.odd`",
        ),
        (
            in_function("%x = add i32 %p, 1"),
            "expected `i32`, found `ptr`",
        ),
        (in_function("%x = add i32 %y, 1"), "`%y` is not defined"),
        (
            on_third_line("target triple = \"aarch64-linux-gnu\""),
            "aarch64",
        ),
        (
            on_third_line("target triple = \"riscv64-apple-macosx\""),
            "apple",
        ),
        (on_third_line("target datalayout = \"E\""), "data layout"),
        (
            on_third_line("!0 = !{i32 1, !\"target-abi\", !\"lp64\"}"),
            "`lp64`",
        ),
        (on_third_line("@a = ifunc void (), ptr @b"), "`ifunc`"),
        (on_third_line("@a = global i8* null"), "typed pointer"),
        (on_third_line("attributes #0 = { strictfp }"), "`strictfp`"),
        (
            on_third_line("%t = type { %t } \n@a = external global %t"),
            "nested more than",
        ),
        (on_third_line(&nested), "nested more than"),
    ] {
        let ran = Folder::with(&[("a.ll", &text)]).callpipe("run fast a.ll");
        ran.fails(1, &[phrase, "a.ll:3:"]);
    }
}

#[test]
fn a_format_must_exist_and_suit_the_kind() {
    let pipeline = "extends = \"fast\"\n[external.x]\ncommand = [\"cat\"]\ninput = \"assembly\"\noutput = \"assembly\"\n";
    let folder = Folder::with(&[
        ("a.c", "int main(void) {}"),
        ("kind.toml", &format!("{pipeline}format = \"llvm\"")),
        ("name.toml", &format!("{pipeline}format = \"mlir\"")),
    ]);
    for (words, phrase) in [
        (
            "run fast a.c --emit select --format llvm",
            "cannot be written as `llvm`",
        ),
        ("run fast a.c --emit ir --format mlir", "json, llvm, text"),
        (
            "run fast a.c --emit ir --format llvm --target riscv32",
            "`riscv32`",
        ),
        ("plan kind.toml", "neither `input` nor `output`"),
        ("plan name.toml", "unknown format `mlir`"),
    ] {
        let ran = folder.callpipe(words);
        assert_ne!(ran.status, 0, "{words}");
        assert_has(&ran.errors, &[phrase]);
    }
}

#[test]
fn damaged_text_gives_valid_ir_or_an_error_with_a_place() {
    let text = sample("values.ll");
    let words = Vec::from_iter(text.split_inclusive([' ', '\n', '(', ',']));
    let targets = ["riscv64", "x86_64"].map(|name| Target::new(name, None, None).unwrap());
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(19), 0);
    let rounds = 4000;
    for round in 0..rounds {
        let mut damaged = words.clone();
        for _ in 0..random.usize(1..3) {
            let (place, other) = (
                random.usize(..damaged.len()),
                words[random.usize(..words.len())],
            );
            // A word that begins alike is most often of the same kind, and so gets past the parser.
            let alike = words
                .iter()
                .filter(|word| word.bytes().next() == damaged[place].bytes().next());
            match random.u8(..16) {
                0 => damaged.truncate(place + 1),
                1 => damaged[place] = "",
                2 => damaged.insert(place, other),
                3 => damaged[place] = other,
                _ => damaged[place] = random.choice(Vec::from_iter(alike)).unwrap_or(&other),
            }
        }
        let file = Sources::default()
            .add("a.ll", damaged.concat().into_bytes(), false)
            .unwrap();
        match callpipe::llvm::read(&file, &targets[round % 2], Position::Absolute) {
            Ok(module) => {
                module
                    .functions
                    .iter()
                    .for_each(|function| function.verify().unwrap());
                accepted += 1;
            }
            Err(error) => assert!(!error.into_diagnostic().unwrap().origin.is_none()),
        }
    }
    assert!(0 < accepted && accepted < rounds);
}
