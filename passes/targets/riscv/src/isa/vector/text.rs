//! Vector instructions as text.

use std::fmt;

use super::{Operand, Row, VectorOp, VectorType};
use crate::isa;

/// The names of `v0` to `v31`.
pub const REGISTER_NAMES: [&str; 32] = [
    "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14",
    "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27",
    "v28", "v29", "v30", "v31",
];

/// The names of the values of LMUL, from the least.
pub const GROUPINGS: [&str; 7] = ["mf8", "mf4", "mf2", "m1", "m2", "m4", "m8"];

/// The number of a vector register.
pub fn parse_register(name: &[u8]) -> Option<u8> {
    (0..32).find(|&number| REGISTER_NAMES[usize::from(number)].as_bytes() == name)
}

impl fmt::Display for VectorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grouping = GROUPINGS[(self.grouping + 3) as usize];
        let tail = if self.tail_agnostic { "ta" } else { "tu" };
        let mask = if self.mask_agnostic { "ma" } else { "mu" };
        write!(f, "e{}, {grouping}, {tail}, {mask}", self.width)
    }
}

impl Operand {
    /// How it is written when it has that value, if at all.
    pub fn text(self, value: i32) -> Option<String> {
        use Operand::*;
        let register = value as usize % 32;
        Some(match self {
            Vd | Vs1 | Vs2 | Sources | All | V0 => REGISTER_NAMES[register].into(),
            Rd | Rs1 | Rs2 => isa::REGISTER_NAMES[register].into(),
            Fd | Fs1 => isa::FLOAT_REGISTER_NAMES[register].into(),
            Base => format!("({})", isa::REGISTER_NAMES[register]),
            Signed | Unsigned | SignedPlusOne | Zero => value.to_string(),
            Mask if value == 1 => return None,
            Mask => "v0.t".into(),
            Type | ShortType => match VectorType::from_bits(value as u64) {
                Some(ty) => ty.to_string(),
                None => value.to_string(),
            },
        })
    }
}

impl Row {
    /// The text of the instruction with these values for its operands.
    pub fn text(&self, values: &[i32]) -> String {
        let operands = self.operands.iter().zip(values);
        let operands = Vec::from_iter(operands.filter_map(|(operand, &value)| operand.text(value)));
        format!("{:7} {}", self.mnemonic, operands.join(", "))
    }
}

/// The text of a vector instruction under its own mnemonic.
pub fn text(word: u32) -> Option<String> {
    let row = VectorOp::decode(word)?.row();
    Some(row.text(&row.extract(word)))
}

/// The same, but as an alias if there is one that needs fewer operands.
pub fn familiar_text(word: u32) -> Option<String> {
    let real = VectorOp::decode(word)?.row();
    let row = VectorOp::all().map(VectorOp::row).find(|row| {
        row.is_alias
            && row.operands.len() < real.operands.len()
            && row.encode(&row.extract(word)) == word
    });
    Some(row.unwrap_or(real)).map(|row| row.text(&row.extract(word)))
}
