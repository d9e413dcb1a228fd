//! What RARS takes from Java and programs can see: how real numbers print, and random numbers.
//! Both are fixed by the specification of Java's library.

use std::fmt::LowerExp;

/// `Float.toString` and `Double.toString`: the shortest digits that read back as the number, with
/// an exponent unless it is from 0.001 up to ten million.
pub(super) fn real(number: impl LowerExp) -> String {
    let text = format!("{number:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return text.replace("inf", "Infinity");
    };
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let digits = mantissa.replace(['-', '.'], "");
    let pointed = |whole: usize| {
        let digits = format!("{digits:0<0$}", whole + 1);
        format!("{sign}{}.{}", &digits[..whole], &digits[whole..])
    };
    match exponent.parse::<isize>() {
        Ok(exponent @ 0..7) => pointed(exponent as usize + 1),
        Ok(exponent @ -3..0) => format!("{sign}0.{}{digits}", "0".repeat(!exponent as usize)),
        _ => format!("{}E{exponent}", pointed(1)),
    }
}

/// `java.util.Random`: a linear congruential generator of 48 bits.
pub(super) struct Random(u64);

impl Random {
    const MULTIPLIER: u64 = 0x5_deec_e66d;

    pub fn new(seed: u64) -> Random {
        Random(seed ^ Random::MULTIPLIER)
    }

    pub fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Random::MULTIPLIER).wrapping_add(11) % (1 << 48);
        self.0 >> (48 - count)
    }

    /// A number below `bound`, which is from 1 to 2^31 - 1.
    pub fn below(&mut self, bound: u64) -> u64 {
        if bound.is_power_of_two() {
            return (bound * self.bits(31)) >> 31;
        }
        loop {
            // The last, incomplete stretch would favour small numbers.
            let drawn = self.bits(31);
            if drawn - drawn % bound + bound <= 1 << 31 {
                return drawn % bound;
            }
        }
    }

    pub fn float(&mut self) -> f32 {
        self.bits(24) as f32 / (1 << 24) as f32
    }

    pub fn double(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1_u64 << 53) as f64
    }
}
