//! Csmith's random programs print the checksum that gcc's builds print.

use std::path::Path;
use std::process::Command;

use callpipe_core::testing::peer;

use crate::host::{IS_X86_HOST, NATIVE_GCC, NATIVE_PIPELINES};
use crate::support::GCC;
use crate::{Folder, run};

/// Of the first seeds, those whose programs end quickly with Csmith 2.3.
const SEEDS: [u32; 8] = [2001, 2002, 2003, 2004, 2005, 2006, 2007, 2008];

const HEADERS: &str = "-I/usr/include/csmith";

/// Runs a peer in the folder, with arguments that blanks separate.
fn tool(folder: &Folder, program: &Path, arguments: &str) -> String {
    run(Command::new(program)
        .args(arguments.split_whitespace())
        .current_dir(folder.path("")))
    .success()
}

/// Without an `emulator`, the host runs what `gcc` builds.
fn compare(gcc: &Path, emulator: Option<&Path>, pipelines: &[&str]) {
    let Some(csmith) = peer("csmith") else { return };
    let folder = Folder::with(&[]);
    for seed in SEEDS {
        tool(&folder, &csmith, &format!("--seed {seed} -o a.c"));
        tool(&folder, gcc, &format!("-w -static {HEADERS} a.c"));
        let expected = match emulator {
            Some(emulator) => tool(&folder, emulator, "a.out"),
            None => tool(&folder, &folder.path("a.out"), ""),
        };
        for pipeline in pipelines {
            let ran = folder.callpipe(&format!("run {pipeline} a.c {HEADERS}"));
            assert_eq!(ran.success(), expected, "seed {seed}, {pipeline}");
        }
    }
}

#[test]
fn seeded_programs_agree_with_gcc() {
    if let (Some(gcc), Some(qemu)) = (peer(GCC), peer("qemu-riscv64")) {
        compare(&gcc, Some(&qemu), &["fast", "full", "small"]);
    }
}

#[test]
fn seeded_programs_agree_with_gcc_on_x86_64() {
    if IS_X86_HOST && let Some(gcc) = peer(NATIVE_GCC) {
        compare(&gcc, None, NATIVE_PIPELINES);
    }
}
