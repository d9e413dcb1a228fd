//! Real programs print what gcc's builds of them print.

use std::process::Command;

use callpipe_core::testing::peer;

use crate::host::NATIVE_PIPELINES;
use crate::support::{GCC, Workload, callpipe};
use crate::{Folder, run};

fn check(name: &str, size: &str, expected: &str) {
    let workload = Workload::named(name);
    let simulated = [
        "fast",
        "full",
        "fast --target riscv32",
        "full --target riscv32",
        "checked",
    ];
    for pipeline in simulated.iter().chain(NATIVE_PIPELINES) {
        let output = run(workload
            .add_to(callpipe().arg("run").args(pipeline.split(' ')))
            .args(["--", size]))
        .success();
        assert_eq!(output.trim_end(), expected, "{pipeline}");
    }
    if let (Some(gcc), Some(qemu)) = (peer(GCC), peer("qemu-riscv64")) {
        let folder = Folder::with(&[]);
        run(workload
            .add_to(&mut Command::new(gcc))
            .args(["-static", "-lm", "-o"])
            .arg(folder.path("program")))
        .success();
        assert_eq!(
            run(Command::new(qemu).arg(folder.path("program")).arg(size))
                .success()
                .trim_end(),
            expected,
            "gcc"
        );
    }
}

#[test]
fn lua() {
    check("lua", "2", "lua\t2\t2168681120");
}

#[test]
fn sqlite() {
    check("sqlite", "2", "sqlite 2000 f1454ec3");
}

#[test]
fn zlib() {
    check("zlib", "2", "zlib 200000 74916 387d9ad6");
}

#[test]
fn bzip2() {
    check("bzip2", "2", "bzip2 200000 54146 7ccd1607");
}

#[test]
fn nbody() {
    check("nbody", "2", "nbody 2000 -1.6624 -0.4169");
}
