//! callpipe as a WebAssembly module. `page/module.js` is the other side of its interface.
//!
//! For any other target the crate is empty.
#![cfg(target_family = "wasm")]

mod built;
#[path = "../../src/builtin.rs"]
mod builtin;
mod host;
mod request;

// These are named only so that their passes are linked.
use {
    callpipe_asm as _, callpipe_c as _, callpipe_checked as _, callpipe_codegen as _,
    callpipe_experimental as _, callpipe_libc as _, callpipe_link as _, callpipe_llvm as _,
    callpipe_lto as _, callpipe_native as _, callpipe_nests as _, callpipe_opt as _,
    callpipe_profile as _, callpipe_riscv as _, callpipe_rules as _, callpipe_teaching as _,
    callpipe_vectorise as _, callpipe_x86 as _, callpipe_y86 as _,
};
