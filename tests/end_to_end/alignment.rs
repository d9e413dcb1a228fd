//! `-mstrict-align`, on a simulator that traps each misaligned access.

use crate::support::{Workload, callpipe};
use crate::{Folder, run};

const PROGRAM: &str = include_str!("../programs/misaligned.c");
const TRAP: &str = "--set execute.trap-misaligned=true";

#[test]
fn strictly_aligned_code_makes_no_misaligned_access() {
    let folder = Folder::with(&[("a.c", PROGRAM)]);
    for pipeline in ["fast", "full", "small"] {
        for target in ["riscv64", "riscv32", "riscv32 --march rv32im"] {
            let command = format!("run {pipeline} a.c --target {target}");
            folder.callpipe(&command).success();
            (folder.callpipe(&format!("{command} {TRAP}"))).fails(135, &["not aligned"]);
            (folder.callpipe(&format!("{command} --strict-align {TRAP}"))).success();
        }
    }
}

#[test]
fn the_last_option_of_cc_counts() {
    let folder = Folder::with(&[("a.c", PROGRAM)]);
    for (options, status) in [
        ("-mno-strict-align -mstrict-align", 0),
        ("-mstrict-align -mno-strict-align", 135),
    ] {
        folder.callpipe(&format!("cc -O2 a.c {options}")).success();
        (folder.callpipe(&format!("run fast a.out {TRAP}"))).fails(status, &[]);
        let macros = folder
            .callpipe(&format!("cc -E -dM a.c {options}"))
            .success();
        assert_eq!(macros.contains("__riscv_misaligned_avoid"), status == 0);
    }
    (folder.callpipe("cc -m64 -mstrict-align a.c")).fails(2, &["`-mstrict-align`", "x86-64"]);
    (folder.callpipe("run checked a.c --strict-align")).fails(1, &["memory checks"]);
}

#[test]
fn a_real_program_and_its_c_library_make_none() {
    let mut command = callpipe();
    command
        .args(["run", "full", "--strict-align"])
        .args(TRAP.split(' '));
    let output = run(Workload::named("zlib")
        .add_to(&mut command)
        .args(["--", "2"]))
    .success();
    assert_eq!(output, "zlib 200000 74916 387d9ad6\n");
}
