//! The programs in `tests/programs` check themselves, and abort if a check fails.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use callpipe_core::testing::peer;

use crate::assert_passes;

fn programs() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let programs: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "c"))
        .collect();
    assert!(!programs.is_empty());
    programs
}

#[test]
fn programs_pass_their_own_checks() {
    for path in programs() {
        let source = fs::read_to_string(&path).unwrap();
        for (target, pipeline) in [
            ("riscv64", "fast"),
            ("riscv64", "full"),
            ("riscv32", "fast"),
        ] {
            assert_passes(target, pipeline, path.to_str().unwrap(), &source);
        }
        if cfg!(all(target_arch = "x86_64", target_os = "linux")) {
            for pipeline in ["fast", "x86-64"] {
                assert_passes("x86_64", pipeline, path.to_str().unwrap(), &source);
            }
        }
    }
}

/// Shows that the checks themselves are right.
#[test]
fn gcc_agrees_with_the_programs() {
    let (Some(gcc), Some(qemu)) = (peer("riscv64-linux-gnu-gcc"), peer("qemu-riscv64")) else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("program");
    for path in programs() {
        let built = Command::new(&gcc)
            .args(["-w", "-static", "-o"])
            .args([&executable, &path])
            .args(["-lm", "-latomic"])
            .status();
        assert!(
            built.unwrap().success()
                && Command::new(&qemu)
                    .arg(&executable)
                    .status()
                    .unwrap()
                    .success(),
            "{}",
            path.display()
        );
    }
}

/// Each literal here is one object. gcc overwrites it as it goes, so it is not asked to agree.
#[test]
fn a_compound_literal_can_be_made_from_its_own_old_value() {
    let source = "
        struct point { int x, y; };
        int main(void) {
            struct point *last = &(struct point){ 5, 6 };
            int rounds = 0;
        again:
            last = &(struct point){ .y = last->y + 1 };
            if (++rounds < 3) goto again;
            int *pair = (int[]){ 1, 2 };
        swap:
            pair = (int[]){ pair[1], pair[0] };
            if (++rounds < 6) goto swap;
            return !(last->x == 0 && last->y == 9 && pair[0] == 2 && pair[1] == 1);
        }";
    for pipeline in ["fast", "full"] {
        assert_passes("riscv64", pipeline, "literal.c", source);
    }
}
