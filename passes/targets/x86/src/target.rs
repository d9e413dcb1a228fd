//! The target `x86_64`: a processor with at least SSE2, and the System V ABI of Linux.

use callpipe_analysis::Costs;
use callpipe_core::{Error, Result, Service, Target, TargetDefinition, register};
use callpipe_ir::{Flattening, Platform, Type, VaList};

use crate::features::{Feature, Features};
use crate::select::vector_unit;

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
register!(Service::new(Some(FAMILY), &costs));
register!(Service::new(Some(FAMILY), &Features::of));

fn resolve(march: Option<&str>, abi: Option<&str>) -> Result<(String, String)> {
    let features: Features = march.unwrap_or(PROCESSOR).parse().map_err(Error::new)?;
    match abi.unwrap_or(ABI) {
        ABI => Ok((features.to_string(), ABI.into())),
        abi => Err(Error::new(format!(
            "`x86_64` cannot use the ABI `{abi}`, only {ABI}"
        ))),
    }
}

/// gcc's names for every processor.
const FEATURE_MACROS: [&str; 7] = [
    "__x86_64__",
    "__x86_64",
    "__amd64__",
    "__amd64",
    "__SSE_MATH__",
    "__SSE2_MATH__",
    "__code_model_small__",
];

/// gcc's older names for two floating types.
const TYPE_MACROS: [(&str, &str); 4] = [
    ("__float80", "long double"),
    ("__float128", "_Float128"),
    ("__SIZEOF_FLOAT80__", "16"),
    ("__SIZEOF_FLOAT128__", "16"),
];

fn costs(target: &Target) -> Costs {
    let immediates = i32::MIN.into()..=i32::MAX.into();
    Costs {
        offsets: immediates.clone(),
        immediates,
        registers: 14,
        has_unaligned_access: true,
        has_byte_swap: true,
        vectors: Some(vector_unit(Features::of(target))),
    }
}

fn platform(target: &Target) -> Platform {
    let macros = (FEATURE_MACROS.map(|name| (name, "1")).into_iter()).chain(TYPE_MACROS);
    Platform {
        pointer_type: Type::I64,
        char_is_signed: true,
        long_double: Type::F80,
        has_int128: true,
        has_prefetch: true,
        frame_record: [0, 1],
        sqrt_types: vec![Type::F32, Type::F64, Type::F80],
        fma_types: match Features::of(target).has(Feature::Fma) {
            true => vec![Type::F32, Type::F64],
            false => Vec::new(),
        },
        max_align: STACK_ALIGN,
        array_align: 16,
        va_list: VaList::SystemV,
        extends_narrow_integers: false,
        flattening: Flattening::Eightbytes,
        extensions: Some(&crate::intrinsics::X86),
        register_pair: Some("rdx:rax"),
        macros: macros
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    }
}
