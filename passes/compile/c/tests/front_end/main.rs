//! Tests of the five passes, through the same pipelines that users run.

mod diagnostics;
mod forms;
mod limits;
mod preprocess;
mod programs;
mod properties;

use callpipe as _;
use callpipe_core::Target;
use callpipe_core::testing::{self, Run};

const PASSES: [&str; 5] = ["preprocess", "lex", "parse", "check", "lower"];

fn target(name: &str) -> Target {
    Target::new(name, None, None).expect("the target is built in")
}

/// Runs the passes up to `last` on `source`. `options` is the rest of the pipeline file.
fn compile_with(last: &str, options: &str, source: impl AsRef<[u8]>) -> Run {
    let count = PASSES
        .iter()
        .position(|&pass| pass == last)
        .expect("a pass of the front end")
        + 1;
    let pipeline = format!("passes = {:?}\n{options}", &PASSES[..count]);
    testing::run(target("riscv64"), &pipeline, &[("test.c", source)])
}

fn compile(last: &str, source: impl AsRef<[u8]>) -> Run {
    compile_with(last, "", source)
}

/// Asserts that the run failed with a message that contains `expected`.
#[track_caller]
fn assert_refused(run: &Run, expected: &str) {
    assert!(run.outputs.is_none(), "accepted, instead of: {expected}");
    assert!(
        run.messages.contains(expected),
        "wanted: {expected}\n{:.2000}",
        run.messages
    );
}

/// Builds and runs a program that checks itself, and asserts that it exits with status 0.
#[track_caller]
fn assert_passes(target_name: &str, pipeline: &str, name: &str, source: &str) {
    let run = testing::run(
        target(target_name),
        &format!("extends = {pipeline:?}"),
        &[(name, source)],
    );
    let mut statistics = callpipe_core::Statistics::new();
    run.outputs
        .iter()
        .flatten()
        .for_each(|outcome| outcome.statistics(&mut statistics));
    let status = statistics.get("exit_code").and_then(|code| code.as_i64());
    assert_eq!(
        status,
        Some(0),
        "{name} under `{pipeline}` on {target_name}:\n{}",
        run.messages
    );
}
