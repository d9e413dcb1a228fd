//! The targets for which LLVM IR is read and written, and LLVM's names for them.

use callpipe_core::{Diagnostic, Origin, Result, Target};
use callpipe_riscv::target::Processor;
use callpipe_x86::features::Features;

/// A target, with what its calling convention depends on. Both have addresses of 64 bits.
#[derive(Clone, Copy)]
pub enum Machine {
    Riscv(Processor),
    X86(Features),
}

impl Machine {
    pub fn of(target: &Target) -> Result<Self> {
        match target.name {
            "riscv64" => Ok(Self::Riscv(Processor::new(target))),
            "x86_64" => Ok(Self::X86(Features::of(target))),
            name => {
                let message = format!("LLVM IR is not supported for the target `{name}`");
                Err(Diagnostic::error(Origin::NONE, message)
                    .help("it is for riscv64 and x86_64")
                    .into())
            }
        }
    }

    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86(_))
    }

    pub fn triple(self) -> &'static str {
        match self {
            Self::Riscv(_) => "riscv64-unknown-linux-gnu",
            Self::X86(_) => "x86_64-unknown-linux-gnu",
        }
    }

    /// The sizes and alignments of types, as LLVM 18 and later state them.
    pub fn data_layout(self) -> &'static str {
        match self {
            Self::Riscv(_) => "e-m:e-p:64:64-i64:64-i128:128-n32:64-S128",
            Self::X86(_) => {
                "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
            }
        }
    }

    /// The size of a `va_list`.
    pub fn va_list_bytes(self) -> u64 {
        if self.is_x86() { 24 } else { 8 }
    }
}
