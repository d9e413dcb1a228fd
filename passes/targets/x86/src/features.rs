//! The extensions that a processor has beyond SSE2, and their spelling in `--march`.
//!
//! A name is a level of the psABI (section 3.1.1), a processor or `native`. Any number of `+FEATURE`
//! and `+no-FEATURE` may follow, as in `x86-64-v3+no-fma`.

use std::fmt;
use std::str::FromStr;

use callpipe_core::Target;

/// An extension of the instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `movddup`.
    Sse3,
    /// `pshufb` and `pabsd`.
    Ssse3,
    /// `pmulld`, `pmovzx`, and most minima and maxima.
    Sse41,
    /// `pcmpgtq`.
    Sse42,
    /// `popcnt`.
    Popcnt,
    /// Three operands, and registers of 32 bytes.
    Avx,
    /// Integers and shuffles in those registers.
    Avx2,
    /// Fused multiply-add.
    Fma,
    /// `tzcnt`, `andn` and `blsr`.
    Bmi,
    /// Shifts that leave their input and the flags alone.
    Bmi2,
    /// `lzcnt`.
    Lzcnt,
    /// Conversions of half-precision floats.
    F16c,
    /// Loads and stores that swap bytes, which only `asm` uses.
    Movbe,
    /// Rounds of AES.
    Aes,
    /// Multiplication without carries.
    Pclmul,
    /// Rounds of SHA-1 and SHA-256.
    Sha,
    /// Two chains of carries, which only `asm` uses.
    Adx,
    /// Random numbers.
    Rdrnd,
    /// Seeds for those.
    Rdseed,
    /// `crc32`.
    Crc32,
    /// `xgetbv`, and saving the registers.
    Xsave,
}

use Feature::*;

/// Each in order, with gcc's name for it and the ones that it brings along.
const FEATURES: [(Feature, &str, &[Feature]); 21] = [
    (Sse3, "sse3", &[]),
    (Ssse3, "ssse3", &[Sse3]),
    (Sse41, "sse4.1", &[Ssse3]),
    (Sse42, "sse4.2", &[Sse41, Crc32]),
    (Popcnt, "popcnt", &[]),
    (Avx, "avx", &[Sse42, Xsave]),
    (Avx2, "avx2", &[Avx]),
    (Fma, "fma", &[Avx]),
    (Bmi, "bmi", &[]),
    (Bmi2, "bmi2", &[]),
    (Lzcnt, "lzcnt", &[]),
    (F16c, "f16c", &[Avx]),
    (Movbe, "movbe", &[]),
    (Aes, "aes", &[]),
    (Pclmul, "pclmul", &[]),
    (Sha, "sha", &[]),
    (Adx, "adx", &[]),
    (Rdrnd, "rdrnd", &[]),
    (Rdseed, "rdseed", &[]),
    (Crc32, "crc32", &[]),
    (Xsave, "xsave", &[]),
];

impl Feature {
    /// Every extension.
    pub fn all() -> impl Iterator<Item = Self> {
        FEATURES.iter().map(|row| row.0)
    }

    /// gcc's name for it.
    pub fn name(self) -> &'static str {
        FEATURES[self as usize].1
    }

    /// The extension that gcc has this name for.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|feature| feature.name() == name)
    }
}

const V2: &[Feature] = &[Sse42, Popcnt];
const V3: &[Feature] = &[Avx2, Popcnt, Fma, Bmi, Bmi2, Lzcnt, F16c, Movbe];

/// The levels, lowest first.
const LEVELS: [(&str, &[Feature]); 3] = [("x86-64", &[]), ("x86-64-v2", V2), ("x86-64-v3", V3)];

/// gcc's names for processors. Those with AVX-512 are left out, since it changes how vectors are
/// passed.
#[rustfmt::skip]
const PROCESSORS: [(&str, &[Feature], &[Feature]); 10] = [
    ("nocona", &[], &[Sse3]),
    ("core2", &[], &[Ssse3]),
    ("nehalem corei7", V2, &[]),
    ("westmere", V2, &[Pclmul]),
    ("sandybridge", V2, &[Pclmul, Avx]),
    ("ivybridge", V2, &[Pclmul, F16c, Rdrnd]),
    ("haswell core-avx2", V3, &[Pclmul, Rdrnd]),
    ("broadwell", V3, &[Pclmul, Rdrnd, Adx, Rdseed]),
    ("skylake", V3, &[Pclmul, Rdrnd, Adx, Rdseed, Aes]),
    ("alderlake znver1 znver2 znver3", V3, &[Pclmul, Rdrnd, Adx, Rdseed, Aes, Sha]),
];

/// A set of extensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u32);

impl Features {
    /// Those that `target` may use.
    pub fn of(target: &Target) -> Self {
        (target.march.parse()).expect("the target has checked its `march`")
    }

    /// Whether `feature` is among them.
    pub fn has(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 != 0
    }

    /// What an option of gcc's attribute `target`, such as `no-avx`, appends to a `march`.
    pub fn option(word: &str) -> Option<String> {
        let name = word.strip_prefix("no-").unwrap_or(word);
        Some(match word {
            "mmx" | "sse" | "sse2" | "fxsr" | "prfchw" => String::new(),
            "sse4" => "+sse4.2".into(),
            "no-sse4" => "+no-sse4.1".into(),
            "abm" => "+lzcnt+popcnt".into(),
            _ if word.starts_with("no-avx512") => String::new(),
            _ => Feature::named(name).map(|_| format!("+{word}"))?,
        })
    }

    /// The size of the registers that vectors are computed in.
    pub fn vector_bytes(self) -> u8 {
        if self.has(Avx2) { 32 } else { 16 }
    }

    fn with(self, features: &[Feature]) -> Self {
        features.iter().fold(self, |all, &feature| {
            Self(all.0 | 1 << feature as u32).with(FEATURES[feature as usize].2)
        })
    }

    /// Without `feature`, and without those that build on it.
    fn without(self, feature: Feature) -> Self {
        let stays = |&own: &Feature| self.has(own) && !Self(0).with(&[own]).has(feature);
        let kept = Vec::from_iter(FEATURES.iter().map(|row| row.0).filter(stays));
        Self(0).with(&kept)
    }

    /// Those of the processor that callpipe runs on.
    #[cfg(target_arch = "x86_64")]
    pub fn of_host() -> Option<Self> {
        macro_rules! detected {
            ($($name:tt)*) => { [$(std::arch::is_x86_feature_detected!($name)),*] };
        }
        let found = detected!(
            "sse3" "ssse3" "sse4.1" "sse4.2" "popcnt" "avx" "avx2" "fma" "bmi1" "bmi2" "lzcnt"
            "f16c" "movbe" "aes" "pclmulqdq" "sha" "adx" "rdrand" "rdseed" "sse4.2" "xsave"
        );
        let mut features = Self(0).with(&Vec::from_iter(Feature::all()));
        for (row, is_found) in FEATURES.iter().zip(found) {
            if !is_found {
                features = features.without(row.0);
            }
        }
        Some(features)
    }

    /// Those of the processor that callpipe runs on.
    #[cfg(not(target_arch = "x86_64"))]
    pub fn of_host() -> Option<Self> {
        None
    }
}

impl FromStr for Features {
    type Err = String;

    fn from_str(march: &str) -> Result<Self, String> {
        let mut words = march.split('+');
        let base = words.next().unwrap_or_default();
        let levels = LEVELS.iter().map(|&(name, own)| (name, own, &[][..]));
        let mut known = levels.chain(PROCESSORS);
        let mut features = match known.find(|row| row.0.split(' ').any(|name| name == base)) {
            Some(row) => Self(0).with(row.1).with(row.2),
            None if base == "native" => {
                Self::of_host().ok_or("`native` needs a host whose processor is x86-64")?
            }
            None => {
                return Err(format!(
                    "`x86_64` cannot build for the processor `{base}`; \
                     use x86-64, x86-64-v2, x86-64-v3 or native"
                ));
            }
        };
        for word in words {
            let name = word.strip_prefix("no-").unwrap_or(word);
            features = match FEATURES.iter().find(|row| row.1 == name) {
                Some(row) if name == word => features.with(&[row.0]),
                Some(row) => features.without(row.0),
                None => {
                    let names = FEATURES.map(|row| row.1).join(", ");
                    return Err(format!("`{name}` is not among the extensions {names}"));
                }
            };
        }
        // As in gcc, since every processor with SSE4.2 has it.
        if features.has(Sse42) && !march.contains("+no-popcnt") {
            features = features.with(&[Popcnt]);
        }
        Ok(features)
    }
}

/// The one spelling of a set: the highest level in it, and then the rest. Unlike `native`, that
/// means the same on another machine.
impl fmt::Display for Features {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = LEVELS.iter().rfind(|row| self.with(row.1) == *self);
        let (name, implied) = level.expect("the first level needs nothing");
        out.write_str(name)?;
        for (feature, name, _) in FEATURES {
            let goes_without_saying =
                feature == Xsave && self.has(Avx) || feature == Crc32 && self.has(Sse42);
            if self.has(feature) && !Self(0).with(implied).has(feature) && !goes_without_saying {
                write!(out, "+{name}")?;
            }
        }
        if self.has(Sse42) && !self.has(Popcnt) {
            out.write_str("+no-popcnt")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Features;

    #[test]
    fn an_extension_comes_and_goes_with_those_around_it() {
        for (written, meant) in [
            ("haswell", "x86-64-v3+pclmul+rdrnd"),
            ("x86-64+ssse3", "x86-64+sse3+ssse3"),
            ("x86-64+fma", "x86-64-v2+avx+fma"),
            ("x86-64-v3+no-avx", "x86-64-v2+bmi+bmi2+lzcnt+movbe+xsave"),
            ("x86-64-v2+no-sse3+sse3", "x86-64+sse3+popcnt+crc32"),
        ] {
            let features: Features = written.parse().unwrap();
            assert_eq!(features.to_string(), meant);
            assert_eq!(meant.parse(), Ok(features));
        }
        assert!("x86-64-v4".parse::<Features>().is_err());
        assert!("x86-64+".parse::<Features>().is_err());
    }
}
