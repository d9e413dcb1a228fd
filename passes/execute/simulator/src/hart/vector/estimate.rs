//! `vfrec7` and `vfrsqrt7`: estimates that are right to seven bits.
//!
//! The V specification lists the seven bits for each of 128 intervals. Its tables hold the value
//! at the middle of each interval, rounded to nearest, so they are computed here.

use crate::float::{Environment, Format, Rounding, flag};

/// The biased exponent and the fraction of a finite number other than zero. The exponent of a
/// subnormal number goes below 1.
fn normalise<F: Format>(bits: u64) -> (i64, u64) {
    let magnitude = bits & !F::SIGN;
    let (exponent, shift) = match magnitude >> F::FRACTION_BITS {
        0 => {
            let shift = F::FRACTION_BITS - magnitude.ilog2();
            (1 - i64::from(shift), shift)
        }
        exponent => (exponent as i64, 0),
    };
    (exponent, (magnitude << shift) % F::MIN_NORMAL)
}

/// The estimate for a NaN, a zero or an infinity, which is the same for both functions.
fn of_special<F: Format>(bits: u64, environment: &mut Environment) -> Option<u64> {
    let (result, raised) = match bits & !F::SIGN {
        _ if F::is_signalling(bits) => (F::NAN, flag::INVALID),
        _ if F::is_nan(bits) => (F::NAN, 0),
        0 => (bits | F::INFINITY, flag::DIVIDE_BY_ZERO),
        magnitude if magnitude == F::INFINITY => (bits & F::SIGN, 0),
        _ => return None,
    };
    *environment.flags |= raised;
    Some(result)
}

pub(super) fn reciprocal<F: Format>(bits: u64, environment: &mut Environment) -> u64 {
    if let Some(result) = of_special::<F>(bits, environment) {
        return result;
    }
    let (sign, (exponent, fraction)) = (bits & F::SIGN, normalise::<F>(bits));
    let below = F::FRACTION_BITS - 7;
    let significand = ((1 << 17) / (257 + 2 * (fraction >> below))).div_ceil(2) << below;
    sign | match 2 * i64::from(F::BIAS) - 1 - exponent {
        subnormal @ ..=0 => significand >> (1 - subnormal),
        normal if exponent >= -1 => ((normal as u64 - 1) << F::FRACTION_BITS) + significand,
        _ => {
            *environment.flags |= flag::OVERFLOW | flag::INEXACT;
            let towards_zero = if sign == 0 {
                Rounding::Down
            } else {
                Rounding::Up
            };
            let stays_finite = [Rounding::TowardZero, towards_zero].contains(&environment.rounding);
            F::INFINITY - u64::from(stays_finite)
        }
    }
}

pub(super) fn reciprocal_root<F: Format>(bits: u64, environment: &mut Environment) -> u64 {
    if bits > F::SIGN && !F::is_nan(bits) {
        *environment.flags |= flag::INVALID;
        return F::NAN;
    } else if let Some(result) = of_special::<F>(bits, environment) {
        return result;
    }
    let (exponent, fraction) = normalise::<F>(bits);
    let middle = 129 + 2 * (fraction >> (F::FRACTION_BITS - 6));
    let significand = ((1 << (24 + (exponent & 1))) / middle).isqrt().div_ceil(2);
    let exponent = (3 * i64::from(F::BIAS) - 1 - exponent) as u64 / 2;
    ((exponent - 1) << F::FRACTION_BITS) + (significand << (F::FRACTION_BITS - 7))
}
