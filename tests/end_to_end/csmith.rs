//! Csmith's random programs print the checksum that gcc's builds print under QEMU.

use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, run};

/// Of the first seeds, those whose programs end quickly with Csmith 2.3.
const SEEDS: [u32; 8] = [2001, 2002, 2003, 2004, 2005, 2006, 2007, 2008];

const HEADERS: &str = "-I/usr/include/csmith";

#[test]
fn seeded_programs_agree_with_gcc() {
    let peers = ["csmith", "riscv64-linux-gnu-gcc", "qemu-riscv64"].map(peer);
    let [Some(csmith), Some(gcc), Some(qemu)] = peers else {
        return;
    };
    let folder = Folder::with(&[]);
    let tool = |program, arguments: &str| {
        let mut command = Command::new(program);
        run(command
            .args(arguments.split(' '))
            .current_dir(folder.path("")))
        .success()
    };
    for seed in SEEDS {
        tool(&csmith, &format!("--seed {seed} -o a.c"));
        tool(&gcc, &format!("-w -static {HEADERS} a.c"));
        let expected = tool(&qemu, "a.out");
        for pipeline in ["fast", "full", "small"] {
            let ran = folder.callpipe(&format!("run {pipeline} a.c {HEADERS}"));
            assert_eq!(ran.success(), expected, "seed {seed}, {pipeline}");
        }
    }
}
