//! What the tests of x86-64 need of the host, which runs their programs itself.

use proptest::strategy::Strategy;

/// The gcc for x86-64, whose programs the host runs as they are.
pub const NATIVE_GCC: &str = "x86_64-linux-gnu-gcc";

/// Whether `execute-native` can run programs here.
pub const IS_X86_HOST: bool = cfg!(all(target_arch = "x86_64", target_os = "linux"));

/// The unoptimised and the optimised pipeline for x86-64, if their programs can run here.
pub const NATIVE_PIPELINES: &[&str] = match IS_X86_HOST {
    true => &["fast --target x86_64", "x86-64"],
    false => &[],
};

/// One of the targets whose programs can run here.
pub fn any_target() -> impl Strategy<Value = &'static str> {
    let targets = &["riscv64", "riscv32", "x86_64"];
    proptest::sample::select(&targets[..2 + usize::from(IS_X86_HOST)])
}
