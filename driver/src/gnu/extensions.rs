//! gcc's `-m` options for the extensions of x86-64.

use super::arguments::is_among;

/// These have the same names in `--march`.
const NAMES: &str = "sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma bmi bmi2 lzcnt f16c movbe aes
    pclmul sha adx rdrnd rdseed crc32 xsave";

/// What `word` appends to the name of the processor, if it is such an option.
pub fn x86_extensions(word: &str) -> Option<String> {
    let choice = match word.strip_prefix("-m")? {
        "abm" => return Some("+lzcnt+popcnt".into()),
        "sse4" => "sse4.2",
        "no-sse4" => "no-sse4.1",
        choice => choice,
    };
    is_among(choice.strip_prefix("no-").unwrap_or(choice), NAMES).then(|| format!("+{choice}"))
}
