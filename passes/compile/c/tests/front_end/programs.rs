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

/// gcc 12 has no `_BitInt`, so it is not asked to agree.
#[test]
fn bit_precise_integers_keep_their_widths() {
    let source = "
        #define CHECK(x) if (!(x)) __builtin_trap()
        #define IS(type, x) _Static_assert(_Generic(x, type: 1, default: 0))
        typedef unsigned _BitInt(3) u3;
        typedef _BitInt(37) s37;
        IS(u3, (u3)1 + (u3)1); IS(int, (u3)1 + 1); IS(s37, (s37)1 + 1u); IS(u3, 7uwb); IS(_BitInt(4), 7wb);
        IS(unsigned, (_BitInt(32))1 + 1u); IS(unsigned _BitInt(8), (_BitInt(8))1 + (unsigned _BitInt(8))1);
        _Static_assert(sizeof(u3) == 1 && sizeof(s37) == 8 && (u3)7 + (u3)2 == 1);
        struct { u3 part : 2; } bits = { 3 };
        __attribute__((noinline)) u3 next(u3 x) { return ++x; }
        int main(void) {
            volatile u3 small = 7;
            volatile s37 wide = -1;
            CHECK(next(small) == 0 && small + small == 6 && -small == 1 && ~small == 0 && small << 1 == 6);
            CHECK((s37)(1LL << 36) == -(1LL << 36) && wide >> 36 == -1 && (unsigned _BitInt(37))wide == (1LL << 37) - 1);
            union { unsigned char byte; u3 value; } spare = { 0xfa };
            CHECK(spare.value == 2 && bits.part + small == 2 && (double)wide == -1);
        }";
    for (target, pipeline) in [
        ("riscv64", "fast"),
        ("riscv64", "full"),
        ("riscv32", "full"),
    ] {
        assert_passes(target, pipeline, "a.c", source);
    }
}
