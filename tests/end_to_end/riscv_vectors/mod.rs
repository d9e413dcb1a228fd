//! RISC-V's vector extension, from C and assembly to the machine and its tools.

mod code;

use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, run};

const LOOPS: &str = include_str!("loops.c");
const LENGTHS: [u32; 3] = [128, 256, 512];

/// What the executable `a.out` prints under QEMU, where agnostic elements are spoilt.
fn under_qemu(folder: &Folder, bits: u32, vlen: u32) -> Option<String> {
    let processor =
        format!("rv{bits},v=true,vlen={vlen},vext_spec=v1.0,rvv_ta_all_1s=true,rvv_ma_all_1s=true");
    let mut qemu = Command::new(peer(&format!("qemu-riscv{bits}"))?);
    Some(run(qemu.args(["-cpu", &processor]).arg(folder.path("a.out"))).success())
}

/// Checks that `a.out` prints `expected` at each vector length, on both engines and under QEMU.
#[track_caller]
fn check_everywhere(folder: &Folder, bits: u32, expected: &str) {
    for vlen in LENGTHS {
        let command = format!("run fast a.out --target riscv{bits} --set execute.vlen={vlen}");
        let engine = match vlen {
            256 => "--set execute.engine=interpreter",
            _ => "",
        };
        let ours = folder.callpipe(&format!("{command} {engine}")).success();
        assert_eq!(ours, expected, "{vlen}");
        if let Some(theirs) = under_qemu(folder, bits, vlen) {
            assert_eq!(theirs, expected, "QEMU at {vlen}");
        }
    }
}

fn assembly(body: &str) -> Folder {
    let body = body.replace("; ", "\n");
    let text = format!(".globl _start\n_start:\n{body}\nli a7, 93\necall\n");
    Folder::with(&[("a.s", &text)])
}

#[test]
fn clangs_vector_code_runs() {
    let Some(clang) = peer("clang-19") else {
        return;
    };
    let folder = Folder::with(&[("a.c", LOOPS)]);
    let flags =
        "--target=riscv64-linux-gnu -march=rv64gcv -O3 -ffp-contract=off -fno-addrsig -S a.c";
    run(Command::new(clang)
        .args(flags.split(' '))
        .current_dir(folder.path("")))
    .success();
    assert!(folder.read("a.s").contains("vsetvli"));
    folder.callpipe("cc a.s").success();
    let expected = folder.callpipe("run fast a.c --set lower.contract=false");
    check_everywhere(&folder, 64, &expected.success());
}

#[test]
fn the_vector_length_is_an_option() {
    let folder = assembly("vsetvli a0, zero, e32, m2, ta, ma");
    let run = |options| folder.callpipe(&format!("run fast a.s {options}"));
    run("--march rv64gcv").fails(8, &[]);
    run("--march rv64gc_zve32x --set execute.vlen=1024").fails(64, &[]);
    run("--march rv64gcv --set execute.vlen=96").fails(1, &["power of two from 128"]);
    run("").fails(1, &["`vsetvli` needs the `v` extension"]);
}

#[test]
fn faults_are_precise() {
    let run = |body: &str| assembly(body).callpipe("run fast a.s --march rv64gcv");
    // The stack ends at 0x7fffff000.
    let near_the_end = "li a1, 0x7ffffeffb; vsetivli zero, 16, e8, m1, ta, ma";
    run(&format!("{near_the_end}; vle8.v v1, (a1)")).fails(139, &["load from 0x7fffff000"]);
    run(&format!("{near_the_end}; vle8ff.v v1, (a1); csrr a0, vl")).fails(5, &[]);
    run("vadd.vv v1, v2, v3").fails(132, &["illegal instruction"]);
    run("vsetivli zero, 4, e8, m2, ta, ma; vadd.vv v1, v2, v4").fails(132, &[]);
}

#[test]
fn a_signal_handler_leaves_the_vectors_alone() {
    let program = r#"
        #include <signal.h>
        static void spoil(int number) { asm volatile("vsetivli zero, 1, e8, m1, ta, ma; vmv.v.i v8, 0"); }
        int main(void) {
            long sum;
            signal(SIGUSR1, spoil);
            asm volatile("vsetivli zero, 4, e32, m1, ta, ma; vmv.v.i v8, 7");
            raise(SIGUSR1);
            asm volatile("vredsum.vs v8, v8, v8; vmv.x.s %0, v8" : "=r"(sum));
            return sum;
        }"#;
    let folder = Folder::with(&[("a.c", program)]);
    folder
        .callpipe("run fast a.c --march rv64gcv")
        .fails(35, &[]);
}

#[test]
fn traces_show_elements() {
    let body = "vsetivli zero, 3, e32, m1, ta, ma; vid.v v1; vfcvt.f.x.v v2, v1; vse32.v v2, (sp)";
    let phrases = ["v1 = [0 1 2]", "v2 = [0.0 1.0 2.0]", "3 elements to [0x"];
    (assembly(body).callpipe("run fast a.s --march rv64gcv --trace")).fails(0, &phrases);
}
