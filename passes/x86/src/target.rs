//! The target `x86_64`: the baseline processor with SSE2, and the System V ABI of Linux.

use callpipe_core::{Error, Result, Service, Target, TargetDefinition, register};
use callpipe_ir::{Platform, Type, VaList};

/// The family name under which passes and services register.
pub const FAMILY: &str = "x86";

/// The stack pointer is a multiple of this before every call (psABI 3.2.2).
pub const STACK_ALIGN: u32 = 16;

const PROCESSOR: &str = "x86-64";
const ABI: &str = "sysv";

register!(TargetDefinition {
    name: "x86_64",
    family: FAMILY,
    pointer_bits: 64,
    resolve
});
register!(Service::new(Some(FAMILY), &platform));

fn resolve(march: Option<&str>, abi: Option<&str>) -> Result<(String, String)> {
    match (march.unwrap_or(PROCESSOR), abi.unwrap_or(ABI)) {
        (PROCESSOR, ABI) => Ok((PROCESSOR.into(), ABI.into())),
        (PROCESSOR, abi) => Err(Error::new(format!(
            "`x86_64` cannot use the ABI `{abi}`, only {ABI}"
        ))),
        (march, _) => Err(Error::new(format!(
            "`x86_64` cannot build for the processor `{march}`, only {PROCESSOR}"
        ))),
    }
}

fn platform(_: &Target) -> Platform {
    let macros = ["__x86_64__", "__x86_64", "__amd64__", "__amd64"];
    Platform {
        pointer_type: Type::I64,
        char_is_signed: true,
        long_double: Type::F128,
        has_int128: true,
        hardware_floats: Vec::new(),
        max_align: STACK_ALIGN,
        va_list: VaList::Pointer,
        macros: macros.map(|name| (name.into(), "1".into())).into(),
    }
}
