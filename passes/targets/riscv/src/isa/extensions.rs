//! Which instructions a processor has: its register width and its extensions.

use std::fmt;
use std::str::FromStr;

/// The width of the integer registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Xlen {
    /// 32-bit registers.
    Rv32,
    /// 64-bit registers.
    Rv64,
}

impl Xlen {
    /// The width with that many bits: RV32 for 32, and otherwise RV64.
    pub fn from_bits(bits: u32) -> Xlen {
        if bits == 32 { Xlen::Rv32 } else { Xlen::Rv64 }
    }

    /// 32 or 64.
    pub fn bits(self) -> u32 {
        match self {
            Xlen::Rv32 => 32,
            Xlen::Rv64 => 64,
        }
    }
}

/// The base instruction set or one of its standard extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extension {
    /// The base integer instructions.
    I,
    /// Division, and with it [`Extension::Zmmul`].
    M,
    /// Atomic memory operations.
    A,
    /// Single-precision floating point.
    F,
    /// Double-precision floating point.
    D,
    /// 16-bit encodings.
    C,
    /// Vectors.
    V,
    /// Conditional zeroing.
    Zicond,
    /// Control and status registers.
    Zicsr,
    /// The instruction-fetch fence.
    Zifencei,
    /// Multiplication.
    Zmmul,
    /// Address generation.
    Zba,
    /// Basic bit manipulation.
    Zbb,
    /// Single-bit operations.
    Zbs,
    /// [`Extension::Zve32x`] with `float`.
    Zve32f,
    /// The part of V for integers of up to 32 bits.
    Zve32x,
    /// [`Extension::Zve64f`] with `double`.
    Zve64d,
    /// [`Extension::Zve64x`] with `float`.
    Zve64f,
    /// The part of V for integers.
    Zve64x,
    /// Vector registers of at least 1024 bits.
    Zvl1024b,
    /// Vector registers of at least 128 bits.
    Zvl128b,
    /// Vector registers of at least 2048 bits.
    Zvl2048b,
    /// Vector registers of at least 256 bits.
    Zvl256b,
    /// Vector registers of at least 32 bits.
    Zvl32b,
    /// Vector registers of at least 4096 bits.
    Zvl4096b,
    /// Vector registers of at least 512 bits.
    Zvl512b,
    /// Vector registers of at least 64 bits.
    Zvl64b,
}

/// Names and versions, in the canonical order of the manual's "ISA Extension Naming Conventions".
const EXTENSIONS: [(Extension, &str, &str); 27] = [
    (Extension::I, "i", "2p1"),
    (Extension::M, "m", "2p0"),
    (Extension::A, "a", "2p1"),
    (Extension::F, "f", "2p2"),
    (Extension::D, "d", "2p2"),
    (Extension::C, "c", "2p0"),
    (Extension::V, "v", "1p0"),
    (Extension::Zicond, "zicond", "1p0"),
    (Extension::Zicsr, "zicsr", "2p0"),
    (Extension::Zifencei, "zifencei", "2p0"),
    (Extension::Zmmul, "zmmul", "1p0"),
    (Extension::Zba, "zba", "1p0"),
    (Extension::Zbb, "zbb", "1p0"),
    (Extension::Zbs, "zbs", "1p0"),
    (Extension::Zve32f, "zve32f", "1p0"),
    (Extension::Zve32x, "zve32x", "1p0"),
    (Extension::Zve64d, "zve64d", "1p0"),
    (Extension::Zve64f, "zve64f", "1p0"),
    (Extension::Zve64x, "zve64x", "1p0"),
    (Extension::Zvl1024b, "zvl1024b", "1p0"),
    (Extension::Zvl128b, "zvl128b", "1p0"),
    (Extension::Zvl2048b, "zvl2048b", "1p0"),
    (Extension::Zvl256b, "zvl256b", "1p0"),
    (Extension::Zvl32b, "zvl32b", "1p0"),
    (Extension::Zvl4096b, "zvl4096b", "1p0"),
    (Extension::Zvl512b, "zvl512b", "1p0"),
    (Extension::Zvl64b, "zvl64b", "1p0"),
];

/// The promises of a vector length, from 32 bits up.
const VECTOR_LENGTHS: [Extension; 8] = {
    use Extension::*;
    [
        Zvl32b, Zvl64b, Zvl128b, Zvl256b, Zvl512b, Zvl1024b, Zvl2048b, Zvl4096b,
    ]
};

/// Newer names for parts of A and C, which compilers list beside the whole.
const PARTS: [(&str, Extension); 5] = [
    ("zaamo", Extension::A),
    ("zalrsc", Extension::A),
    ("zca", Extension::C),
    ("zcd", Extension::C),
    ("zcf", Extension::C),
];

impl Extension {
    /// The name as `-march` spells it.
    pub fn name(self) -> &'static str {
        EXTENSIONS[self as usize].1
    }

    /// The version as the C API's test macros give it: a million times major, a thousand times minor.
    pub fn version_number(self) -> u32 {
        let digit = |index: usize| u32::from(EXTENSIONS[self as usize].2.as_bytes()[index] - b'0');
        digit(0) * 1_000_000 + digit(2) * 1000
    }

    /// The extension that `-march` spells so.
    pub fn from_name(name: &str) -> Option<Extension> {
        EXTENSIONS.iter().find(|row| row.1 == name).map(|row| row.0)
    }
}

/// A register width and a set of extensions.
///
/// ```
/// use callpipe_riscv::isa::{Extension, Isa};
/// let isa: Isa = "rv64gc_zbb".parse().unwrap();
/// assert!(isa.has(Extension::D) && isa.has(Extension::Zbb) && !isa.has(Extension::Zba));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Isa {
    /// The width of the integer registers.
    pub xlen: Xlen,
    extensions: u32,
}

impl Isa {
    /// The base integer instruction set alone.
    pub fn base(xlen: Xlen) -> Isa {
        Isa {
            xlen,
            extensions: 1 << Extension::I as u32,
        }
    }

    /// Whether the extension is present.
    pub fn has(self, extension: Extension) -> bool {
        self.extensions & (1 << extension as u32) != 0
    }

    /// Adds an extension and those that it implies.
    pub fn with(mut self, extension: Extension) -> Isa {
        use Extension::*;
        self.extensions |= 1 << extension as u32;
        let implied: &[Extension] = match extension {
            M => &[Zmmul],
            D => &[F],
            F => &[Zicsr],
            V => &[Zve64d, Zvl128b],
            Zve64d => &[Zve64f, D],
            Zve64f => &[Zve64x, Zve32f],
            Zve64x => &[Zve32x, Zvl64b],
            Zve32f => &[Zve32x, F],
            Zve32x => &[Zicsr, Zvl32b],
            _ => match VECTOR_LENGTHS
                .iter()
                .position(|&length| length == extension)
            {
                Some(index) => &VECTOR_LENGTHS[index.saturating_sub(1)..index],
                None => &[],
            },
        };
        implied.iter().copied().fold(self, Isa::with)
    }

    /// The bits that a vector register has at least, or 0 if there are none.
    pub fn least_vector_length(self) -> u32 {
        let index = VECTOR_LENGTHS.iter().rposition(|&length| self.has(length));
        index.map_or(0, |index| 32 << index)
    }

    /// Removes an extension.
    pub fn without(mut self, extension: Extension) -> Isa {
        self.extensions &= !(1 << extension as u32);
        self
    }

    /// The extensions that are present, in canonical order.
    pub fn extensions(self) -> impl Iterator<Item = Extension> {
        EXTENSIONS
            .iter()
            .map(|row| row.0)
            .filter(move |&extension| self.has(extension))
    }

    /// The whole value as a number, for places that must not know RISC-V.
    pub fn to_bits(self) -> u32 {
        self.extensions | (self.xlen as u32) << 31
    }

    /// The inverse of [`Isa::to_bits`].
    pub fn from_bits(bits: u32) -> Isa {
        let xlen = if bits >> 31 == 0 {
            Xlen::Rv32
        } else {
            Xlen::Rv64
        };
        Isa {
            xlen,
            extensions: bits & (u32::MAX >> 1),
        }
    }

    fn with_named(self, name: &str) -> Result<Isa, String> {
        use Extension::*;
        match name {
            "g" => Ok([M, A, D, Zifencei].into_iter().fold(self, Isa::with)),
            "b" => Ok([Zba, Zbb, Zbs].into_iter().fold(self, Isa::with)),
            _ => match Extension::from_name(name) {
                Some(extension) => Ok(self.with(extension)),
                None if PARTS
                    .iter()
                    .any(|&(part, whole)| part == name && self.has(whole)) =>
                {
                    Ok(self)
                }
                None => Err(format!("the RISC-V extension `{name}` is not supported")),
            },
        }
    }
}

/// The length of the long name that `text` starts with. It may hold digits, as `zve32x` does, but
/// those at its end are a version.
fn name_length(text: &str) -> usize {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric());
    let word = &text[..end.unwrap_or(text.len())];
    (1..word.len())
        .find(|&length| skip_version(&word[length..]).is_empty())
        .unwrap_or(word.len())
}

/// Skips a version such as `2` or `2p1`.
fn skip_version(text: &str) -> &str {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = text.trim_start_matches(is_digit);
    match rest.strip_prefix('p') {
        Some(minor) if rest.len() < text.len() && minor.starts_with(is_digit) => {
            minor.trim_start_matches(is_digit)
        }
        _ => rest,
    }
}

impl FromStr for Isa {
    type Err = String;

    /// Parses a `-march` string such as `rv32im` or `rv64i2p1_m2p0_zba1p0`.
    fn from_str(march: &str) -> Result<Isa, String> {
        let march = march.to_ascii_lowercase();
        let (xlen, mut rest) = match march.split_at_checked(4) {
            Some(("rv32", rest)) => (Xlen::Rv32, rest),
            Some(("rv64", rest)) => (Xlen::Rv64, rest),
            _ => return Err(format!("`{march}` must start with `rv32` or `rv64`")),
        };
        if !rest.starts_with(['i', 'g']) {
            return Err(format!(
                "the first extension of `{march}` must be `i` or `g`"
            ));
        }
        let mut isa = Isa::base(xlen);
        while let Some(first) = rest.chars().next() {
            let length = match first {
                'z' | 'x' | 's' => name_length(rest),
                _ => first.len_utf8(),
            };
            isa = isa.with_named(&rest[..length])?;
            rest = skip_version(&rest[length..]).trim_start_matches('_');
        }
        Ok(isa)
    }
}

impl fmt::Display for Isa {
    /// Writes the canonical string with versions, as ELF attributes record it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rv{}", self.xlen.bits())?;
        for extension in self.extensions() {
            let (_, name, version) = EXTENSIONS[extension as usize];
            let separator = if extension == Extension::I { "" } else { "_" };
            write!(f, "{separator}{name}{version}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_canonical_string_parses_back() {
        let isa: Isa = "rv32gcv_zicond_zba_zvl256b".parse().unwrap();
        assert_eq!(isa.to_string().parse(), Ok(isa));
        assert_eq!(Isa::from_bits(isa.to_bits()), isa);
    }

    #[test]
    fn unsupported_extensions_are_named() {
        assert!("rv64gch".parse::<Isa>().unwrap_err().contains("`h`"));
        assert!("rv64gc_zfh".parse::<Isa>().unwrap_err().contains("`zfh`"));
    }
}
