//! Tells the crate two things that `cfg` alone cannot say briefly or at all.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(translator, tail_calls)");
    let is = |name, value| var(name).is_ok_and(|actual| actual == value);
    // The translator writes x86-64 code and handles Linux's signals.
    if is("CARGO_CFG_TARGET_ARCH", "x86_64") && is("CARGO_CFG_TARGET_OS", "linux") {
        println!("cargo::rustc-cfg=translator");
    }
    // Only an optimised build turns the interpreter's last calls into jumps, and not for WebAssembly.
    if !is("OPT_LEVEL", "0") && !is("CARGO_CFG_TARGET_FAMILY", "wasm") {
        println!("cargo::rustc-cfg=tail_calls");
    }
}
