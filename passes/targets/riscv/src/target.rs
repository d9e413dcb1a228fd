//! The targets `riscv64` and `riscv32`: one back end, with the processor and ABI as data.

use callpipe_analysis::Costs;
use callpipe_core::{Error, Result, Service, Target, TargetDefinition, register};
use callpipe_ir::{Flattening, Platform, Type, VaList};

use crate::isa::{Extension, Isa, Xlen};

/// The family name under which passes and services register.
pub const FAMILY: &str = "riscv";

/// The stack pointer is always a multiple of this (psABI, "Integer Calling Convention").
pub const STACK_ALIGN: u32 = 16;

register!(TargetDefinition {
    name: "riscv64",
    family: FAMILY,
    pointer_bits: 64,
    resolve: resolve::<64>
});
register!(TargetDefinition {
    name: "riscv32",
    family: FAMILY,
    pointer_bits: 32,
    resolve: resolve::<32>
});
register!(Service::new(Some(FAMILY), &Processor::new));
register!(Service::new(Some(FAMILY), &platform));
register!(Service::new(Some(FAMILY), &costs));

/// The suffix of each ABI's name, with the extension that it needs and the widest float that it
/// passes in a floating-point register.
const FLOAT_ABIS: [(&str, Extension, u32); 3] = [
    ("d", Extension::D, 8),
    ("f", Extension::F, 4),
    ("", Extension::I, 0),
];

fn resolve<const BITS: u32>(march: Option<&str>, abi: Option<&str>) -> Result<(String, String)> {
    let march = march.map_or_else(|| format!("rv{BITS}gc"), str::to_owned);
    let isa: Isa = march.parse().map_err(Error::new)?;
    if isa.xlen.bits() != BITS {
        let other = isa.xlen.bits();
        return Err(Error::new(format!(
            "`{march}` is not a {BITS}-bit processor; add `--target riscv{other}`"
        )));
    }
    let base = if BITS == 64 { "lp64" } else { "ilp32" };
    let possible = FLOAT_ABIS.iter().filter(|(_, needs, _)| isa.has(*needs));
    let possible: Vec<_> = possible
        .map(|(suffix, ..)| format!("{base}{suffix}"))
        .collect();
    match abi.unwrap_or(&possible[0]) {
        abi if possible.iter().any(|possible| possible == abi) => Ok((march, abi.into())),
        abi => Err(Error::new(format!(
            "`{march}` cannot use the ABI `{abi}`, only {}",
            possible.join(", ")
        ))),
    }
}

/// What code generation needs to know of the target.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    /// The register width and extensions.
    pub isa: Isa,
    /// The bytes in the widest float that is passed in a floating-point register.
    pub float_abi_bytes: u32,
}

impl Processor {
    /// The processor and calling convention of `target`.
    pub fn new(target: &Target) -> Self {
        let abi = FLOAT_ABIS
            .iter()
            .find(|(suffix, ..)| target.abi.ends_with(suffix));
        Self {
            isa: target
                .march
                .parse()
                .expect("the target has checked its `march`"),
            float_abi_bytes: abi.map_or(0, |&(.., bytes)| bytes),
        }
    }

    /// The bytes in an integer register.
    pub fn word_bytes(self) -> u32 {
        self.isa.xlen.bits() / 8
    }

    /// The type of an address, which fills an integer register.
    pub fn word_type(self) -> Type {
        Type::int(self.isa.xlen.bits())
    }

    /// Whether values of `ty` live in floating-point registers.
    pub fn has_float(self, ty: Type) -> bool {
        match ty {
            Type::F32 => self.isa.has(Extension::F),
            Type::F64 => self.isa.has(Extension::D),
            _ => false,
        }
    }
}

fn costs(target: &Target) -> Costs {
    // Twelve bits, signed.
    let immediates = -2048..=2047;
    Costs {
        offsets: immediates.clone(),
        immediates,
        registers: 26,
        has_unaligned_access: true,
        has_byte_swap: Processor::new(target).isa.has(Extension::Zbb),
        vectors: crate::select::vector_unit(Processor::new(target)),
    }
}

fn platform(target: &Target) -> Platform {
    let processor = Processor::new(target);
    let in_hardware: Vec<_> = [Type::F32, Type::F64]
        .into_iter()
        .filter(|&ty| processor.has_float(ty))
        .collect();
    Platform {
        pointer_type: processor.word_type(),
        char_is_signed: false,
        long_double: Type::F128,
        has_int128: processor.isa.xlen == Xlen::Rv64,
        has_prefetch: false,
        frame_record: [-2, -1],
        sqrt_types: in_hardware.clone(),
        fma_types: in_hardware,
        max_align: STACK_ALIGN,
        array_align: 1,
        va_list: VaList::Pointer,
        extends_narrow_integers: true,
        flattening: Flattening::Scalars,
        register_pair: None,
        extensions: None,
        macros: macros(processor),
    }
}

/// The macros of the RISC-V C API.
fn macros(
    Processor {
        isa,
        float_abi_bytes,
    }: Processor,
) -> Vec<(String, String)> {
    let float_abi = match float_abi_bytes {
        8 => "float_abi_double",
        4 => "float_abi_single",
        _ => "float_abi_soft",
    };
    let features = [
        (Extension::I, float_abi),
        (Extension::I, "cmodel_medlow"),
        (Extension::I, "arch_test"),
        (Extension::Zmmul, "mul"),
        (Extension::M, "div"),
        (Extension::M, "muldiv"),
        (Extension::A, "atomic"),
        (Extension::F, "fdiv"),
        (Extension::F, "fsqrt"),
        (Extension::C, "compressed"),
    ];
    let features = features
        .into_iter()
        .filter(|&(needs, _)| isa.has(needs))
        .map(|(_, name)| (name, 1));
    let extensions = isa
        .extensions()
        .map(|extension| (extension.name(), extension.version_number()));
    let flen = [(Extension::D, 64), (Extension::F, 32)]
        .into_iter()
        .find(|&(needs, _)| isa.has(needs));
    let widths = [("xlen", isa.xlen.bits())]
        .into_iter()
        .chain(flen.map(|(_, bits)| ("flen", bits)));
    let widest = |narrow, wide| 32 * (u32::from(isa.has(narrow)) + u32::from(isa.has(wide)));
    let vectors = [
        ("vector", 1),
        ("v_min_vlen", isa.least_vector_length()),
        ("v_elen", widest(Extension::Zve32x, Extension::Zve64x)),
        ("v_elen_fp", widest(Extension::Zve32f, Extension::Zve64d)),
    ];
    let named = widths
        .chain(
            isa.has(Extension::Zve32x)
                .then_some(vectors)
                .into_iter()
                .flatten(),
        )
        .chain(features)
        .chain(extensions)
        .map(|(name, value)| (format!("__riscv_{name}"), value.to_string()));
    std::iter::once(("__riscv".into(), "1".into()))
        .chain(named)
        .collect()
}
