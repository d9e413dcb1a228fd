//! The binary operators: their precedence, and what they do to integer constants.

use std::cmp::Ordering;

use crate::arithmetic::wrap;
use crate::token::TokenKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOp {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    Greater,
    LessEqual,
    GreaterEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Comma,
}

use BinaryOp::*;

impl BinaryOp {
    /// The operator that binds tighter than `?:` which `kind` spells, and how tightly, from 1.
    #[inline]
    pub fn with_precedence(kind: TokenKind) -> Option<(BinaryOp, u8)> {
        Some(match kind {
            TokenKind::Star => (Multiply, 10),
            TokenKind::Slash => (Divide, 10),
            TokenKind::Percent => (Remainder, 10),
            TokenKind::Plus => (Add, 9),
            TokenKind::Minus => (Subtract, 9),
            TokenKind::ShiftLeft => (ShiftLeft, 8),
            TokenKind::ShiftRight => (ShiftRight, 8),
            TokenKind::Less => (Less, 7),
            TokenKind::Greater => (Greater, 7),
            TokenKind::LessEqual => (LessEqual, 7),
            TokenKind::GreaterEqual => (GreaterEqual, 7),
            TokenKind::EqualEqual => (Equal, 6),
            TokenKind::BangEqual => (NotEqual, 6),
            TokenKind::Ampersand => (BitAnd, 5),
            TokenKind::Caret => (BitXor, 4),
            TokenKind::Bar => (BitOr, 3),
            TokenKind::AndAnd => (And, 2),
            TokenKind::BarBar => (Or, 1),
            _ => return None,
        })
    }

    /// The operator in a compound assignment such as `+=`.
    #[inline]
    pub fn of_assignment(kind: TokenKind) -> Option<BinaryOp> {
        Some(match kind {
            TokenKind::StarEqual => Multiply,
            TokenKind::SlashEqual => Divide,
            TokenKind::PercentEqual => Remainder,
            TokenKind::PlusEqual => Add,
            TokenKind::MinusEqual => Subtract,
            TokenKind::ShiftLeftEqual => ShiftLeft,
            TokenKind::ShiftRightEqual => ShiftRight,
            TokenKind::AmpersandEqual => BitAnd,
            TokenKind::CaretEqual => BitXor,
            TokenKind::BarEqual => BitOr,
            _ => return None,
        })
    }

    pub fn text(self) -> &'static str {
        [
            "*", "/", "%", "+", "-", "<<", ">>", "<", ">", "<=", ">=", "==", "!=", "&", "^", "|",
            "&&", "||", ",",
        ][self as usize]
    }

    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Less | Greater | LessEqual | GreaterEqual | Equal | NotEqual
        )
    }

    pub fn is_shift(self) -> bool {
        matches!(self, ShiftLeft | ShiftRight)
    }

    /// Whether this comparison holds for operands in `order`, which is `None` beside a NaN.
    pub fn holds(self, order: Option<Ordering>) -> bool {
        let Some(order) = order else {
            return self == NotEqual;
        };
        match self {
            Less => order.is_lt(),
            Greater => order.is_gt(),
            LessEqual => order.is_le(),
            GreaterEqual => order.is_ge(),
            Equal => order.is_eq(),
            _ => order.is_ne(),
        }
    }

    /// Applies the operator to integers of the given width, wrapping on overflow.
    /// Division by zero and a negative shift count have no value.
    pub fn apply(self, left: i128, right: i128, bits: u32, signed: bool) -> Option<i128> {
        let (unsigned_left, unsigned_right) = (left as u128, right as u128);
        let value = match self {
            Add => left.wrapping_add(right),
            Subtract => left.wrapping_sub(right),
            Multiply => left.wrapping_mul(right),
            Divide | Remainder if right == 0 => return None,
            Divide if signed => left.wrapping_div(right),
            Divide => (unsigned_left / unsigned_right) as i128,
            Remainder if signed => left.wrapping_rem(right),
            Remainder => (unsigned_left % unsigned_right) as i128,
            ShiftLeft | ShiftRight if right < 0 => return None,
            ShiftRight if signed => left >> right.min(127),
            ShiftLeft | ShiftRight if right >= 128 => 0,
            ShiftRight => (unsigned_left >> right) as i128,
            ShiftLeft => left << right,
            BitAnd => left & right,
            BitXor => left ^ right,
            BitOr => left | right,
            And => (left != 0 && right != 0).into(),
            Or => (left != 0 || right != 0).into(),
            Comma => right,
            _ if signed => self.holds(Some(left.cmp(&right))).into(),
            _ => self.holds(Some(unsigned_left.cmp(&unsigned_right))).into(),
        };
        Some(wrap(value, bits, signed))
    }
}
