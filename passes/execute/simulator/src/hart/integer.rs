//! Integer operations, written once for both widths.

/// An operation on two integers. Those that need one ignore the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Integer {
    Add,
    Subtract,
    And,
    Or,
    Xor,
    Less,
    LessUnsigned,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Multiply,
    MultiplyHigh,
    /// Signed by unsigned.
    MultiplyHighMixed,
    MultiplyHighUnsigned,
    Divide,
    DivideUnsigned,
    Remainder,
    RemainderUnsigned,
    /// `(a << n) + b`.
    ShiftAdd(u8),
    /// `(a << n) + b`, of the low 32 bits of `a`.
    ShiftWordAdd(u8),
    /// `a << b`, of the low 32 bits of `a`.
    ShiftWordLeft,
    AndNot,
    OrNot,
    XorNot,
    Minimum,
    MinimumUnsigned,
    Maximum,
    MaximumUnsigned,
    RotateLeft,
    RotateRight,
    LeadingZeros,
    TrailingZeros,
    CountOnes,
    ExtendByte,
    ExtendHalf,
    ZeroExtendHalf,
    /// Each byte that is not zero becomes all ones.
    FillBytes,
    ReverseBytes,
    ClearBit,
    ExtractBit,
    InvertBit,
    SetBit,
    ZeroIfZero,
    ZeroUnlessZero,
}

macro_rules! at_width {
    ($name:ident, $unsigned:ident, $signed:ident, $double:ident) => {
        #[inline(always)]
        fn $name(operation: Integer, a: $unsigned, b: $unsigned) -> $unsigned {
            let (signed_a, signed_b) = (a as $signed, b as $signed);
            let high = |a: $double, b: $double| (a.wrapping_mul(b) >> $unsigned::BITS) as $unsigned;
            let amount = b as u32 % $unsigned::BITS;
            let low_word = a as u32 as $unsigned;
            match operation {
                Integer::Add => a.wrapping_add(b),
                Integer::Subtract => a.wrapping_sub(b),
                Integer::And => a & b,
                Integer::Or => a | b,
                Integer::Xor => a ^ b,
                Integer::Less => (signed_a < signed_b).into(),
                Integer::LessUnsigned => (a < b).into(),
                Integer::ShiftLeft => a << amount,
                Integer::ShiftRight => a >> amount,
                Integer::ShiftRightSigned => (signed_a >> amount) as $unsigned,
                Integer::Multiply => a.wrapping_mul(b),
                Integer::MultiplyHigh => high(signed_a.into(), signed_b.into()),
                Integer::MultiplyHighMixed => high(signed_a.into(), b.into()),
                Integer::MultiplyHighUnsigned => high(a.into(), b.into()),
                // Division never traps: see "Division Operations" in the manual's "M" chapter.
                Integer::Divide if b == 0 => $unsigned::MAX,
                Integer::Divide => signed_a.wrapping_div(signed_b) as $unsigned,
                Integer::DivideUnsigned => a.checked_div(b).unwrap_or($unsigned::MAX),
                Integer::Remainder if b == 0 => a,
                Integer::Remainder => signed_a.wrapping_rem(signed_b) as $unsigned,
                Integer::RemainderUnsigned => a.checked_rem(b).unwrap_or(a),
                Integer::ShiftAdd(shift) => (a << shift).wrapping_add(b),
                Integer::ShiftWordAdd(shift) => (low_word << shift).wrapping_add(b),
                Integer::ShiftWordLeft => low_word << amount,
                Integer::AndNot => a & !b,
                Integer::OrNot => a | !b,
                Integer::XorNot => a ^ !b,
                Integer::Minimum => signed_a.min(signed_b) as $unsigned,
                Integer::MinimumUnsigned => a.min(b),
                Integer::Maximum => signed_a.max(signed_b) as $unsigned,
                Integer::MaximumUnsigned => a.max(b),
                Integer::RotateLeft => a.rotate_left(amount),
                Integer::RotateRight => a.rotate_right(amount),
                Integer::LeadingZeros => a.leading_zeros().into(),
                Integer::TrailingZeros => a.trailing_zeros().into(),
                Integer::CountOnes => a.count_ones().into(),
                Integer::ExtendByte => a as i8 as $unsigned,
                Integer::ExtendHalf => a as i16 as $unsigned,
                Integer::ZeroExtendHalf => a & 0xffff,
                Integer::FillBytes => $unsigned::from_le_bytes(
                    a.to_le_bytes().map(|byte| if byte == 0 { 0 } else { 0xff }),
                ),
                Integer::ReverseBytes => a.swap_bytes(),
                Integer::ClearBit => a & !(1 << amount),
                Integer::ExtractBit => a >> amount & 1,
                Integer::InvertBit => a ^ 1 << amount,
                Integer::SetBit => a | 1 << amount,
                Integer::ZeroIfZero => {
                    if b == 0 {
                        0
                    } else {
                        a
                    }
                }
                Integer::ZeroUnlessZero => {
                    if b == 0 {
                        a
                    } else {
                        0
                    }
                }
            }
        }
    };
}

at_width!(on_words, u32, i32, i64);
at_width!(on_doublewords, u64, i64, i128);

impl Integer {
    /// The result; if `word`, that of the low 32 bits, sign-extended.
    #[inline(always)]
    pub fn apply(self, word: bool, a: u64, b: u64) -> u64 {
        if word {
            on_words(self, a as u32, b as u32) as i32 as u64
        } else {
            on_doublewords(self, a, b)
        }
    }

    /// Whether the two widths can disagree about operands that are sign-extended words.
    pub const fn depends_on_width(self) -> bool {
        use Integer::*;
        !matches!(
            self,
            And | Or
                | Xor
                | AndNot
                | OrNot
                | XorNot
                | Less
                | LessUnsigned
                | Minimum
                | MinimumUnsigned
                | Maximum
                | MaximumUnsigned
                | ZeroIfZero
                | ZeroUnlessZero
        )
    }
}
