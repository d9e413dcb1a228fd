//! `-mstrict-align`

use callpipe_core::pipeline::Setting;

use crate::{Flag, Role};

/// What makes a RISC-V program, with its C library, do without misaligned accesses.
pub fn strict_alignment() -> [(Role, Setting); 3] {
    [
        // The RISC-V C API's way to tell the source.
        Flag::Define.setting("__riscv_misaligned_avoid"),
        (
            Role::InstructionSelector,
            Setting::new("strict-align", true),
        ),
        (Role::Linker, Setting::new("strict-align", true)),
    ]
}
