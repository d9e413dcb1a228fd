//! Runs the commands of the guides, and compares what they print with what the guides show.

use std::path::Path;
use std::process::Command;

use crate::{Folder, run};

/// Whether a line is as shown. A run of `?` stands for any number.
fn is_line(shown: &str, actual: &str) -> bool {
    let Some((before, after)) = shown.split_once('?') else {
        return shown == actual;
    };
    let Some(rest) = actual.strip_prefix(before) else {
        return false;
    };
    let digits = rest
        .bytes()
        .take_while(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    (1..=digits.count()).any(|count| is_line(after.trim_start_matches('?'), &rest[count..]))
}

/// Whether the output is as shown. `...` stands for any lines.
fn is_output(shown: &[&str], actual: &[&str]) -> bool {
    match (shown, actual) {
        ([], _) => actual.is_empty(),
        (["...", rest @ ..], _) => {
            (0..=actual.len()).any(|skipped| is_output(rest, &actual[skipped..]))
        }
        ([line, rest @ ..], [first, others @ ..]) => {
            is_line(line, first) && is_output(rest, others)
        }
        (_, []) => false,
    }
}

/// A block of C, assembly or TOML is the file that its first line names, and a `console` block is run.
fn follow(guide: &str) {
    let folder = Folder::with(&[]);
    let binaries = Path::new(env!("CARGO_BIN_EXE_callpipe")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("c" | "asm" | "toml", code) => {
                let name = code.split_whitespace().nth(1).unwrap();
                std::fs::write(folder.path(name), code).unwrap();
            }
            ("console", session) => {
                for step in session.strip_prefix("$ ").unwrap().split("\n$ ") {
                    let lines: Vec<_> = step.lines().collect();
                    let output = run(Command::new("sh")
                        .args(["-c", &format!("exec 2>&1\n{}", lines[0])])
                        .current_dir(folder.path(""))
                        .env("PATH", &path)
                        .env(
                            "CALLPIPE_CACHE",
                            Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
                        ))
                    .output;
                    let actual: Vec<_> = output.lines().collect();
                    assert!(
                        is_output(&lines[1..], &actual),
                        "the guide has\n{step}\nbut it prints\n{output}"
                    );
                    commands += 1;
                }
            }
            _ => {}
        }
    }
    assert!(commands > 0);
}

#[test]
fn cs61c() {
    follow(include_str!("../../docs/cs61c.md"));
}

#[test]
fn checked() {
    follow(include_str!("../../docs/checked.md"));
}

#[test]
fn instructions() {
    follow(include_str!("../../docs/instructions.md"));
}

#[test]
fn rules() {
    follow(include_str!("../../docs/rules.md"));
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn x86_64() {
    follow(include_str!("../../docs/x86-64.md"));
}
